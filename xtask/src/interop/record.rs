//! Records as the drivers spell them, and a sample with every odd shape in it.

use std::fmt::{self, Write};
use std::time::{SystemTime, UNIX_EPOCH};

/// How many partitions [`sample`] fills.
pub const PARTITIONS: usize = 3;
/// How many records [`sample`] has for each partition: enough for several batches.
pub const PER_PARTITION: usize = 100;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub partition: usize,
    pub timestamp: i64,
    /// The key, the value and the headers. Tests only ever compare them.
    pub content: String,
}

impl Record {
    pub fn new(partition: usize, timestamp: i64, key: Option<&[u8]>, value: Option<&[u8]>) -> Self {
        Self { partition, timestamp, content: format!("{}:{}", hex(key), hex(value)) }
    }

    pub fn with_header(mut self, name: &str, value: Option<&[u8]>) -> Self {
        self.content += &format!(":{name}:{}", hex(value));
        self
    }

    pub fn parse(word: &str) -> Option<Self> {
        let (partition, rest) = word.split_once(':')?;
        let (timestamp, content) = rest.split_once(':')?;
        let (partition, timestamp) = (partition.parse().ok()?, timestamp.parse().ok()?);
        Some(Self { partition, timestamp, content: content.to_owned() })
    }
}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.partition, self.timestamp, self.content)
    }
}

/// Milliseconds since 1970.
pub fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
}

/// Records for the partitions in turn, from an hour ago. Their timestamps rise on the whole but
/// often step back, and the greatest is not the last.
pub fn sample() -> Vec<Record> {
    let start = now() - 3_600_000;
    (0..PARTITIONS * PER_PARTITION)
        .map(|number| {
            let (partition, index) = (number % PARTITIONS, number / PARTITIONS);
            let timestamp = start + 1000 * (index as i64 ^ 3);
            let text = format!("record {number} ünïcödé ").repeat(index % 20).into_bytes();
            let binary: Vec<u8> = (0..=255).cycle().skip(number).take(300).collect();
            let shapes = [Some(&text[..]), None, Some(&binary), Some(&[])];
            // kafka-python will not send a record with neither.
            let key = shapes[index % 4];
            let value = shapes[index / 4 % 4].or(key.is_none().then_some(&text[..]));

            // Clients send a batch as it is if compression does not shrink it, and a batch may
            // be a single record.
            let record = Record::new(partition, timestamp, key, value)
                .with_header("padding", Some(&[b'.'; 300]));
            match index % 3 {
                0 => record,
                1 => record.with_header("empty", Some(&[])),
                _ => record.with_header("twice", Some(&binary)).with_header("twice", Some(b"2")),
            }
        })
        .collect()
}

/// The records that go to one partition, in the order of their offsets.
pub fn of_partition(records: &[Record], partition: usize) -> Vec<&Record> {
    records.iter().filter(|record| record.partition == partition).collect()
}

fn hex(bytes: Option<&[u8]>) -> String {
    let Some(bytes) = bytes else { return "-".to_owned() };
    bytes.iter().fold(String::new(), |mut hex, byte| {
        let _ = write!(hex, "{byte:02x}");
        hex
    })
}
