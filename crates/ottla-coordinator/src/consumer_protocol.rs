//! What classic consumers put in the opaque bytes of JoinGroup and SyncGroup.
//!
//! Each version only appends fields, so a newer one than we know is read as the newest that we do.

use std::sync::Arc;

use bytes::Bytes;

use crate::BadRecord;
use crate::primitives::{Reader, Writer};

/// The protocol type of the groups whose members speak this.
pub const PROTOCOL_TYPE: &str = "consumer";

const NEWEST_VERSION: i16 = 3;

/// The topics and partitions that one message may name, together. Two bytes of a message can
/// become a topic, so its length is too loose a bound on memory.
const MAX_ELEMENTS: usize = 500_000;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Subscription {
    /// At most the newest that we know. The member can read an assignment of this version.
    pub version: i16,
    pub topics: Vec<Arc<str>>,
    pub user_data: Option<Bytes>,
    /// From version 1.
    pub owned: Vec<TopicPartitions>,
    /// From version 2.
    pub generation: Option<i32>,
    /// From version 3. Never empty.
    pub rack_id: Option<Arc<str>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Assignment {
    pub version: i16,
    pub partitions: Vec<TopicPartitions>,
    pub user_data: Option<Bytes>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicPartitions {
    pub topic: Arc<str>,
    pub partitions: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the consumer's metadata is malformed: {0}")]
pub struct Malformed(&'static str);

impl From<BadRecord> for Malformed {
    fn from(BadRecord(reason): BadRecord) -> Self {
        Self(reason)
    }
}

impl Subscription {
    pub fn decode(bytes: &[u8]) -> Result<Self, Malformed> {
        let (version, mut r) = open(bytes)?;
        Ok(Self {
            version,
            topics: r.array(Reader::string)?,
            user_data: r.nullable_bytes()?,
            owned: if version >= 1 { r.array(TopicPartitions::read)? } else { Vec::new() },
            generation: if version >= 2 { Some(r.i32()?).filter(|&id| id >= 0) } else { None },
            rack_id: if version >= 3 { r.nullable_string()? } else { None }
                .filter(|rack| !rack.is_empty()),
        })
    }

    /// Reads no further than the topics, which is all that Kafka asks of a member of a classic
    /// group when it decides which offsets are in use.
    pub fn decode_topics(bytes: &[u8]) -> Result<Vec<Arc<str>>, Malformed> {
        Ok(open(bytes)?.1.array(Reader::string)?)
    }

    /// Leaves out what its version has no room for.
    pub fn encode(&self) -> Bytes {
        write(self.version, |version, w| {
            w.array(&self.topics, |w, topic| w.string(topic));
            w.nullable_bytes(self.user_data.as_deref());
            if version >= 1 {
                w.array(&self.owned, TopicPartitions::write);
            }
            if version >= 2 {
                w.i32(self.generation.unwrap_or(-1));
            }
            if version >= 3 {
                w.nullable_string(self.rack_id.as_deref());
            }
        })
    }
}

impl Assignment {
    /// No bytes at all, which a member has until its leader assigns it something, are malformed.
    pub fn decode(bytes: &[u8]) -> Result<Self, Malformed> {
        let (version, mut r) = open(bytes)?;
        let partitions = r.array(TopicPartitions::read)?;
        Ok(Self { version, partitions, user_data: r.nullable_bytes()? })
    }

    pub fn encode(&self) -> Bytes {
        write(self.version, |_, w| {
            w.array(&self.partitions, TopicPartitions::write);
            w.nullable_bytes(self.user_data.as_deref());
        })
    }
}

impl TopicPartitions {
    fn read(r: &mut Reader<'_>) -> Result<Self, BadRecord> {
        Ok(Self { topic: r.string()?, partitions: r.array(Reader::partition)? })
    }

    fn write(w: &mut Writer<'_>, this: &Self) {
        w.string(&this.topic);
        w.array(&this.partitions, |w, &index| w.partition(index));
    }
}

fn open(bytes: &[u8]) -> Result<(i16, Reader<'_>), BadRecord> {
    let mut reader = Reader::new(bytes).with_max_elements(MAX_ELEMENTS);
    Ok((reader.version()?.min(NEWEST_VERSION), reader))
}

fn write(version: i16, fields: impl FnOnce(i16, &mut Writer<'_>)) -> Bytes {
    let version = version.clamp(0, NEWEST_VERSION);
    let mut bytes = Vec::new();
    let mut writer = Writer::new(&mut bytes);
    writer.i16(version);
    fields(version, &mut writer);
    bytes.into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::primitives::hex;

    /// What each version adds to a subscription.
    const FIELDS: [&str; 4] =
        ["00000001 000174 0000000109", "00000001 000174 00000001 00000002", "00000005", "000172"];

    fn partitions() -> Vec<TopicPartitions> {
        vec![TopicPartitions { topic: "t".into(), partitions: vec![2] }]
    }

    fn subscription(version: i16) -> Subscription {
        Subscription {
            version,
            topics: vec!["t".into()],
            user_data: Some(vec![9].into()),
            owned: if version >= 1 { partitions() } else { Vec::new() },
            generation: (version >= 2).then_some(5),
            rack_id: (version >= 3).then(|| "r".into()),
        }
    }

    #[test]
    fn every_version_has_kafkas_layout() {
        for version in 0..=NEWEST_VERSION {
            let bytes = hex(&format!("{version:04x} {}", FIELDS[..=version as usize].concat()));
            assert_eq!(Subscription { version, ..subscription(3) }.encode(), bytes);
            assert_eq!(Subscription::decode(&bytes), Ok(subscription(version)));
            assert!((0..bytes.len()).all(|end| Subscription::decode(&bytes[..end]).is_err()));

            let bytes = hex(&format!("{version:04x} {} ffffffff", FIELDS[1]));
            let assignment = Assignment { version, partitions: partitions(), user_data: None };
            assert_eq!(assignment.encode(), bytes);
            assert_eq!(Assignment::decode(&bytes), Ok(assignment));
            assert!((0..bytes.len()).all(|end| Assignment::decode(&bytes[..end]).is_err()));
        }
    }

    #[test]
    fn a_newer_version_is_read_as_far_as_we_know_it() {
        let bytes = hex(&format!("0009 {} abcdef", FIELDS.concat()));
        assert_eq!(Subscription::decode(&bytes), Ok(subscription(NEWEST_VERSION)));
        assert!(Subscription::decode(&hex(&format!("ffff {}", FIELDS.concat()))).is_err());
    }

    #[test]
    fn topics_are_found_even_if_what_follows_them_is_missing() {
        let bytes = hex(&format!("0003 {}", FIELDS[0]));
        assert_eq!(Subscription::decode_topics(&bytes), Ok(vec!["t".into()]));
    }

    #[test]
    fn too_many_elements_are_refused_even_if_they_are_all_there() {
        let mut bytes = hex(&format!("0000 {:08x}", MAX_ELEMENTS + 1));
        bytes.resize(4 * MAX_ELEMENTS, 0);
        assert_eq!(Subscription::decode(&bytes), Err(Malformed("an array is too long")));
    }
}
