//! Fetches as the Java consumer does by default: one request at a time, in an incremental session.

use std::io::Write;
use std::net::TcpStream;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use ottla_protocol::decode_response;
use ottla_protocol::messages::FetchRequest;
use ottla_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use ottla_protocol::messages::fetch_response::PartitionData;
use ottla_records::{Offset, TopicId, batches};

use super::latency::Sighting;
use super::wire::{self, Inbox};
use super::{PATIENCE, Shape, Target};

const FETCH_VERSION: i16 = 18;
const MAX_WAIT_MS: i32 = 500;
const MIN_BYTES: i32 = 1;
const MAX_BYTES: i32 = 50 << 20;
const PARTITION_MAX_BYTES: i32 = 1 << 20;

/// KIP-227.
const NO_SESSION: i32 = 0;
const OPENING_EPOCH: i32 = 0;
const CLOSING_EPOCH: i32 = -1;

/// What one fetch brought.
#[derive(Default)]
pub struct Delivery {
    pub records: u64,
    pub bytes: u64,
    /// Empty unless the load is paced.
    pub arrivals: Vec<Sighting>,
}

pub struct Fetcher {
    socket: TcpStream,
    inbox: Inbox,
    correlation_id: i32,
    session: Session,
}

struct Session {
    topic: TopicId,
    id: i32,
    epoch: i32,
    /// By partition.
    positions: Vec<Offset>,
    /// The partitions whose positions the broker has yet to hear.
    moved: Vec<usize>,
    notes_arrivals: bool,
}

impl Fetcher {
    pub fn connect(target: &Target, shape: Shape, from: Offset) -> Result<Self> {
        let socket = target.connect()?;
        socket.set_read_timeout(Some(PATIENCE))?;
        let session = Session {
            topic: target.topic,
            id: NO_SESSION,
            epoch: OPENING_EPOCH,
            positions: vec![from; shape.partitions as usize],
            moved: Vec::new(),
            notes_arrivals: shape.is_timed_end_to_end(),
        };
        Ok(Self { socket, inbox: Inbox::new(), correlation_id: 0, session })
    }

    /// How many of the topic's records lie before its positions.
    pub fn records_passed(&self) -> u64 {
        self.session.positions.iter().map(|position| position.0).sum()
    }

    pub fn fetch(&mut self) -> Result<Delivery> {
        let request = self.session.next_request();
        self.exchange(&request)
    }

    /// Gives the session's slot back to the broker.
    pub fn close(mut self) -> Result<()> {
        let request = FetchRequest::default().with_session_id(self.session.id);
        self.exchange(&request.with_session_epoch(CLOSING_EPOCH)).map(drop)
    }

    fn exchange(&mut self, request: &FetchRequest) -> Result<Delivery> {
        let Self { socket, inbox, correlation_id, session } = self;
        *correlation_id = correlation_id.wrapping_add(1);
        socket.write_all(&wire::encode(request, FETCH_VERSION, *correlation_id)?)?;
        let mut delivery = Delivery::default();
        let mut take = |frame| session.take_reply(frame, *correlation_id, &mut delivery);
        while inbox.receive(&*socket, &mut take)? == 0 {}
        Ok(delivery)
    }
}

impl Session {
    fn next_request(&mut self) -> FetchRequest {
        if self.id == NO_SESSION {
            self.moved = (0..self.positions.len()).collect();
        }
        let partitions = self.moved.drain(..).map(|index| {
            FetchPartition::default()
                .with_partition(index as i32)
                .with_fetch_offset(self.positions[index].to_wire())
                .with_partition_max_bytes(PARTITION_MAX_BYTES)
        });
        let topic =
            FetchTopic::default().with_topic_id(self.topic.0).with_partitions(partitions.collect());
        FetchRequest::default()
            .with_max_wait_ms(MAX_WAIT_MS)
            .with_min_bytes(MIN_BYTES)
            .with_max_bytes(MAX_BYTES)
            .with_session_id(self.id)
            .with_session_epoch(self.epoch)
            .with_topics(if topic.partitions.is_empty() { Vec::new() } else { vec![topic] })
    }

    fn take_reply(&mut self, mut frame: Bytes, awaited: i32, into: &mut Delivery) -> Result<()> {
        let now = Instant::now();
        let (correlation_id, reply) = decode_response::<FetchRequest>(&mut frame, FETCH_VERSION)?;
        ensure!(correlation_id == awaited, "a reply is out of turn");
        wire::check(reply.error_code)?;
        self.id = reply.session_id;
        self.epoch = if self.id == NO_SESSION { OPENING_EPOCH } else { self.epoch + 1 };
        for answer in reply.responses.iter().flat_map(|topic| &topic.partitions) {
            self.take_batches(answer, now, into)
                .with_context(|| format!("partition {}", answer.partition_index))?;
        }
        Ok(())
    }

    fn take_batches(
        &mut self,
        answer: &PartitionData,
        at: Instant,
        into: &mut Delivery,
    ) -> Result<()> {
        wire::check(answer.error_code)?;
        let partition = answer.partition_index;
        let index = usize::try_from(partition)?;
        let position = self.positions.get_mut(index).context("it was not asked for")?;
        let before = *position;
        // The last batch may be cut short. The next fetch brings it whole.
        for batch in batches(answer.records.as_deref().unwrap_or_default()) {
            let offset = batch.base_offset();
            ensure!(offset == *position, "offset {offset} came where {position} was due");
            *position = batch.end_offset();
            into.records += batch.offset_count();
            into.bytes += batch.size() as u64;
            if self.notes_arrivals {
                into.arrivals.push(Sighting { partition, offset, at });
            }
        }
        if *position != before {
            self.moved.push(index);
        }
        Ok(())
    }
}
