//! A machine that takes requests: each step becomes one batch, and replies that wait for it.

use std::collections::BTreeMap;

use ottla_metadata::Image;
use ottla_partition::PartitionError;
use ottla_platform::Instant;
use ottla_records::{Offset, Timestamp};
use rand::SeedableRng;
use rand::rngs::SmallRng;
use tokio::sync::oneshot;

use super::log::{Encoder, Log};
use super::{Held, Host, Unavailable};
use crate::{Machine, Step, Ticket};

/// The buffers of a batch larger than this are not kept.
const ORDINARY_BATCH: usize = 16 << 10;

pub struct Live<M: Machine> {
    pub machine: M,
    /// Where the log ends, with all that the machine has written.
    end: Offset,
    /// An earlier `end`, and when it has to be committed.
    due: (Offset, Instant),
    random: SmallRng,
    records: Vec<M::Record>,
    replies: Vec<(Ticket, M::Reply)>,
    encoder: Encoder,
    tickets: BTreeMap<Ticket, oneshot::Sender<Held<M::Reply>>>,
    last_ticket: Ticket,
}

/// Where and when a step is taken.
pub struct Scene<'a, M> {
    pub host: &'a Host<M>,
    pub log: &'a Log,
    pub now: Instant,
}

impl<M: Machine> Live<M> {
    /// `machine` has replayed the log up to its `end`.
    pub fn new(machine: M, end: Offset, scene: &Scene<'_, M>) -> Self {
        Self {
            machine,
            end,
            due: (end, scene.now),
            random: SmallRng::seed_from_u64(scene.host.platform.random.next_u64()),
            records: Vec::new(),
            replies: Vec::new(),
            encoder: Encoder::default(),
            tickets: BTreeMap::new(),
            last_ticket: Ticket(0),
        }
    }

    pub fn end(&self) -> Offset {
        self.end
    }

    /// Refuses requests while the log is stuck. Callers give up and send more, so there would be no
    /// bound on what waits for it.
    pub fn admit(&mut self, scene: &Scene<'_, M>) -> Result<(), Unavailable> {
        let (end, deadline) = self.due;
        if scene.now >= deadline {
            if scene.log.partition.latest(None).is_ok_and(|committed| committed.offset < end) {
                return Err(Unavailable::TimedOut);
            }
            self.due = (self.end, scene.now + scene.host.commit_timeout);
        }
        Ok(())
    }

    pub fn new_ticket(&mut self) -> (Ticket, oneshot::Receiver<Held<M::Reply>>) {
        let (sender, receiver) = oneshot::channel();
        self.last_ticket.0 += 1;
        self.tickets.insert(self.last_ticket, sender);
        (self.last_ticket, receiver)
    }

    /// After an error the machine is ahead of its log for good, and must be dropped.
    pub fn step<T>(
        &mut self,
        scene: &Scene<'_, M>,
        image: &Image,
        request: impl FnOnce(&mut M, &mut Step<'_, M>) -> T,
    ) -> Result<T, PartitionError> {
        let (now, wall_clock) = (scene.now, Timestamp(scene.host.platform.clock.unix_millis()));
        let Self { machine, random, records, replies, .. } = self;
        let answer =
            request(machine, &mut Step { now, wall_clock, image, random, records, replies });

        if !self.records.is_empty() {
            let batch = self.encoder.batch(&self.records, wall_clock);
            self.records.clear();
            if batch.len() > ORDINARY_BATCH {
                (self.encoder, self.records) = Default::default();
            }
            self.end = scene.log.append(batch, wall_clock)?;
        }
        for (ticket, reply) in std::mem::take(&mut self.replies) {
            let caller = self.tickets.remove(&ticket).expect("a ticket is answered only once");
            // The caller may have gone.
            let _ = caller.send(scene.hold(reply, self.end));
        }
        Ok(answer)
    }
}

impl<M> Scene<'_, M> {
    /// Holds `answer` back until the log is committed up to `end`, in this very epoch.
    pub fn hold<T>(&self, answer: T, end: Offset) -> Held<T> {
        match self.log.commit_of(end) {
            Ok(commit) => Held::new(answer, commit, self.now + self.host.commit_timeout),
            Err(_) => Held::refused(Unavailable::NotCoordinator),
        }
    }
}
