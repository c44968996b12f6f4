//! The least machine that has each kind of state: stored, unstored, a waiting caller and a timer.

use ottla_coordinator::{BadRecord, Machine, Step, Stored, Ticket};
use ottla_metadata::Image;
use ottla_platform::Instant;

#[derive(Default)]
pub struct Counter {
    pub total: u64,
    /// The steps that added to it since it was loaded. No record holds this.
    pub additions: u32,
    /// They are told the total after the next addition.
    pub watchers: Vec<Ticket>,
    /// When it adds one by itself.
    pub tick_at: Option<Instant>,
}

impl Counter {
    pub fn add(&mut self, amount: u64, step: &mut Step<'_, Self>) -> u64 {
        self.apply(&Add(amount));
        step.records.push(Add(amount));
        self.additions += 1;
        step.replies.extend(self.watchers.drain(..).map(|ticket| (ticket, self.total)));
        self.total
    }
}

impl Machine for Counter {
    type Record = Add;
    type Reply = u64;

    fn apply(&mut self, Add(amount): &Add) {
        self.total += amount;
    }

    fn on_loaded(&mut self, _: &mut Step<'_, Self>) {}

    /// Adds the number of versions that have passed.
    fn on_metadata(&mut self, before: &Image, step: &mut Step<'_, Self>) {
        if step.image.version > before.version {
            self.add(step.image.version - before.version, step);
        }
    }

    fn next_deadline(&self) -> Option<Instant> {
        self.tick_at
    }

    fn on_deadline(&mut self, step: &mut Step<'_, Self>) {
        self.tick_at = None;
        self.add(1, step);
    }
}

pub struct Add(u64);

impl Stored for Add {
    fn encode_key(&self, key: &mut Vec<u8>) {
        key.extend(b"add");
    }

    fn encode_value(&self, value: &mut Vec<u8>) -> bool {
        value.extend(self.0.to_be_bytes());
        true
    }

    fn decode(key: &[u8], value: Option<&[u8]>) -> Result<Option<Self>, BadRecord> {
        if key != b"add" {
            return Ok(None);
        }
        let amount = value.and_then(|value| value.try_into().ok());
        Ok(Some(Self(u64::from_be_bytes(amount.ok_or(BadRecord("it holds no amount"))?))))
    }
}
