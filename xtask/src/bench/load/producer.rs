//! One producer's connection: its requests on their way out, and the replies to them.

use std::collections::VecDeque;
use std::io::{ErrorKind, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use ottla_protocol::decode_response;
use ottla_protocol::messages::ProduceRequest;
use ottla_records::{Offset, ProducerId};
use rand::SeedableRng;
use rand::rngs::SmallRng;
use rustix::event::PollFlags;

use super::latency::{Latencies, Sighting};
use super::template::{PRODUCE_VERSION, Template};
use super::wire::{self, Inbox};
use super::{Replies, Shape, Target};

/// What all producers have had acknowledged in one run.
pub struct Tally {
    pub elapsed: Duration,
    pub records: u64,
    pub bytes: u64,
    pub latencies: Latencies,
    /// When each batch was due, if consumers are timed against that.
    pub departures: Option<Vec<Sighting>>,
}

impl Tally {
    pub fn new(latencies: Latencies, with_departures: bool) -> Self {
        let departures = with_departures.then(Vec::new);
        Self { elapsed: Duration::ZERO, records: 0, bytes: 0, latencies, departures }
    }
}

pub struct Producer {
    id: ProducerId,
    shape: Shape,
    replies: Replies,
    /// Used in turn. Together they cover each partition once.
    templates: Vec<Template>,
    current: usize,
    /// How much of the current template's frame the socket has not taken yet.
    unsent: usize,
    correlation_id: i32,
    in_flight: VecDeque<Sent>,
    inbox: Inbox,
}

struct Sent {
    correlation_id: i32,
    due: Instant,
    batch_bytes: u64,
}

impl Producer {
    /// `index` tells it from the other producers, in its data and in the partition it starts at.
    pub fn new(target: &Target, shape: Shape, id: ProducerId, index: usize) -> Result<Self> {
        ensure!(shape.partitions.is_multiple_of(shape.batches), "the partitions get uneven loads");
        let mut random = SmallRng::seed_from_u64(index as u64);
        let firsts = (0..shape.partitions).step_by(shape.batches as usize);
        let templates: Vec<_> = firsts
            .map(|first| {
                Template::new(target.topic, first..first + shape.batches, shape, &mut random)
            })
            .collect::<Result<_>>()?;
        Ok(Self {
            id,
            shape,
            replies: target.replies,
            current: index * templates.len() / target.producer_ids.len(),
            templates,
            unsent: 0,
            correlation_id: 0,
            in_flight: VecDeque::new(),
            inbox: Inbox::new(),
        })
    }

    pub fn can_send(&self) -> bool {
        self.unsent == 0 && self.in_flight.len() < self.shape.in_flight
    }

    pub fn is_idle(&self) -> bool {
        self.in_flight.is_empty()
    }

    pub fn interest(&self) -> PollFlags {
        if self.unsent > 0 { PollFlags::IN | PollFlags::OUT } else { PollFlags::IN }
    }

    /// Each request gets a write of its own, as it does from a real client.
    pub fn send(&mut self, socket: &TcpStream, due: Instant) -> Result<()> {
        self.current = (self.current + 1) % self.templates.len();
        self.correlation_id = self.correlation_id.wrapping_add(1);
        let (template, correlation_id) = (&mut self.templates[self.current], self.correlation_id);
        template.renew(self.id, correlation_id);
        self.unsent = template.frame().len();
        self.in_flight.push_back(Sent { correlation_id, due, batch_bytes: template.batch_bytes() });
        self.resume_sending(socket)
    }

    pub fn resume_sending(&mut self, mut socket: &TcpStream) -> Result<()> {
        let frame = self.templates[self.current].frame();
        match socket.write(&frame[frame.len() - self.unsent..]) {
            Ok(written) => self.unsent -= written,
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) => return Err(error).context("sending a Produce request"),
        }
        Ok(())
    }

    pub fn receive(&mut self, socket: &TcpStream, tally: &mut Tally) -> Result<()> {
        let Self { shape, replies, in_flight, inbox, .. } = self;
        let take = |frame: Bytes| {
            let sent = in_flight.pop_front().context("a reply answers no request")?;
            tally.latencies.record(sent.due.elapsed());
            ensure!(
                frame.starts_with(&sent.correlation_id.to_be_bytes()),
                "a reply is out of turn"
            );
            if *replies == Replies::Kafka {
                check_reply(frame, shape, sent.due, tally)?;
            }
            tally.records += u64::from(shape.batches * shape.records);
            tally.bytes += sent.batch_bytes;
            Ok(())
        };
        inbox.receive(socket, take).map(drop).context("producing")
    }
}

fn check_reply(mut frame: Bytes, shape: &Shape, due: Instant, tally: &mut Tally) -> Result<()> {
    let (_, reply) = decode_response::<ProduceRequest>(&mut frame, PRODUCE_VERSION)?;
    let mut answered = 0;
    for answer in reply.responses.iter().flat_map(|topic| &topic.partition_responses) {
        let partition = answer.index;
        wire::check(answer.error_code).with_context(|| format!("partition {partition}"))?;
        let offset = Offset::from_wire(answer.base_offset).context("a batch got no offset")?;
        if let Some(departures) = &mut tally.departures {
            departures.push(Sighting { partition, offset, at: due });
        }
        answered += 1;
    }
    ensure!(answered == shape.batches, "{answered} of {} batches were answered", shape.batches);
    Ok(())
}
