//! The values of records.

use rand::seq::IndexedRandom;
use rand::{Rng, RngCore};

/// What values hold, and the size of each in bytes.
#[derive(Clone, Copy, Debug)]
pub enum Values {
    Random(usize),
    /// Varied events from a web shop. None is shorter than its fields, which take about 150 bytes.
    Json(usize),
}

const EVENTS: [&str; 7] = ["view", "view", "view", "click", "search", "add_to_cart", "purchase"];
const COUNTRIES: [&str; 10] = ["US", "US", "DE", "IN", "BR", "GB", "JP", "FR", "NG", "CA"];
const DEVICES: [&str; 4] = ["android", "iphone", "desktop", "tablet"];
const WORDS: [&str; 16] = [
    "red", "wool", "garden", "lamp", "kettle", "running", "shoes", "oak", "table", "kids", "rain",
    "coat", "steel", "bottle", "travel", "bag",
];

impl Values {
    pub(super) fn next(self, random: &mut impl RngCore) -> Vec<u8> {
        match self {
            Self::Random(size) => {
                let mut value = vec![0; size];
                random.fill_bytes(&mut value);
                value
            }
            Self::Json(size) => event(size, random).into_bytes(),
        }
    }
}

fn event(size: usize, random: &mut impl Rng) -> String {
    const END: &str = "\"}";
    let mut event = format!(
        r#"{{"time":{},"user":{},"session":"{:08x}","event":"{}","country":"{}","device":"{}","item":{},"price":{:.2},"query":""#,
        1_800_000_000_000_u64 + random.random_range(0..5_000),
        random.random_range(1..2_000_000),
        random.random::<u32>(),
        pick(&EVENTS, random),
        pick(&COUNTRIES, random),
        pick(&DEVICES, random),
        random.random_range(1..50_000),
        random.random_range(1.0..300.0),
    );
    let fields = event.len();
    while event.len() < size {
        event.extend([pick(&WORDS, random), " "]);
    }
    event.truncate(size.saturating_sub(END.len()).max(fields));
    event + END
}

fn pick(words: &[&'static str], random: &mut impl Rng) -> &'static str {
    words.choose(random).copied().unwrap_or_default()
}
