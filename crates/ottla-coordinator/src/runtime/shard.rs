//! One partition's machine through the stages of one leader epoch, behind its lock.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use ottla_metadata::Image;
use ottla_partition::PartitionError;
use ottla_platform::Instant;
use ottla_records::Offset;
use ottla_store::AppendError;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Notify, oneshot};
use tokio::time::{sleep, timeout_at};

use super::live::{Live, Scene};
use super::log::Log;
use super::{Held, Host, Unavailable};
use crate::{Machine, Step, Ticket};

/// A step that takes longer, such as a large assignment, is heavy. Neither its caller nor those
/// that wait for its lock then keep other connections from their threads.
const HEAVY_STEP: Duration = Duration::from_millis(1);

pub struct Shard<M: Machine> {
    pub host: Arc<Host<M>>,
    pub log: Log,
    state: Mutex<State<M>>,
    /// Rung for the driver: the machine's deadline has come forward, or the machine has gone.
    pub bell: Notify,
    loaded: Notify,
}

struct State<M: Machine> {
    image: Arc<Image>,
    stage: Stage<M>,
    /// When the driver will look at the machine unasked.
    alarm: Option<Instant>,
}

enum Stage<M: Machine> {
    Loading {
        since: Instant,
    },
    /// Replayed up to this end of the log, but not started, as the disk has no room.
    ReadOnly(M, Offset),
    Serving(Box<Live<M>>),
    /// No other stage follows.
    Ended(Unavailable),
}

impl<M: Machine> Shard<M> {
    pub fn new(host: Arc<Host<M>>, log: Log, image: Arc<Image>) -> Self {
        let stage = Stage::Loading { since: host.platform.clock.now() };
        let state = Mutex::new(State { image, stage, alarm: None });
        Self { host, log, state, bell: Notify::new(), loaded: Notify::new() }
    }

    /// Gives `visitor` the shard, once it is loaded or has been loading for `patience`.
    pub async fn visit<T>(
        &self,
        patience: Duration,
        visitor: impl FnOnce(&mut Locked<'_, M>) -> T,
    ) -> T {
        // One request may name thousands of keys.
        tokio::task::coop::consume_budget().await;
        let (outcome, began) = loop {
            let loading = match self.state.try_lock_for(HEAVY_STEP) {
                None => None,
                Some(state) => {
                    let mut locked = self.locked(state);
                    let now = locked.scene.now;
                    match locked.state.stage {
                        Stage::Loading { since } if now < since + patience => {
                            Some((since + patience, self.loaded.notified()))
                        }
                        _ => break (visitor(&mut locked), now),
                    }
                }
            };
            match loading {
                None => sleep(HEAVY_STEP).await,
                Some((deadline, loaded)) => _ = Box::pin(timeout_at(deadline, loaded)).await,
            }
        };
        if self.host.platform.clock.now() - began > HEAVY_STEP {
            tokio::task::yield_now().await;
        }
        outcome
    }

    /// It blocks.
    pub fn lock(&self) -> Locked<'_, M> {
        self.locked(self.state.lock())
    }

    fn locked<'a>(&'a self, state: MutexGuard<'a, State<M>>) -> Locked<'a, M> {
        let scene = Scene { host: &self.host, log: &self.log, now: self.host.platform.clock.now() };
        Locked { shard: self, scene, state, flush: Flush { log: &self.log, is_needed: false } }
    }
}

impl<M: Machine> fmt::Display for Shard<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.host.topic, self.log.partition.id().index)
    }
}

/// A shard, while its lock is held.
pub struct Locked<'a, M: Machine> {
    shard: &'a Shard<M>,
    scene: Scene<'a, M>,
    state: MutexGuard<'a, State<M>>,
    /// After `state`, so that the writer is woken once the lock is free.
    flush: Flush<'a>,
}

struct Flush<'a> {
    log: &'a Log,
    is_needed: bool,
}

impl Drop for Flush<'_> {
    fn drop(&mut self) {
        if self.is_needed {
            self.log.partition.flush();
        }
    }
}

/// What callers ask.
impl<M: Machine> Locked<'_, M> {
    pub fn request<T>(
        &mut self,
        request: impl FnOnce(&mut M, &mut Step<'_, M>) -> T,
    ) -> Result<Held<T>, Unavailable> {
        self.state.stage.live()?.admit(&self.scene)?;
        let answer = self.step(request)?;
        Ok(self.scene.hold(answer, self.state.stage.live()?.end()))
    }

    pub fn submit(
        &mut self,
        request: impl FnOnce(&mut M, Ticket, &mut Step<'_, M>),
    ) -> Result<oneshot::Receiver<Held<M::Reply>>, Unavailable> {
        let live = self.state.stage.live()?;
        live.admit(&self.scene)?;
        let (ticket, reply) = live.new_ticket();
        self.step(|machine, step| request(machine, ticket, step))?;
        Ok(reply)
    }

    pub fn read<T>(&mut self, look: impl FnOnce(&M, &Image) -> T) -> Result<Held<T>, Unavailable> {
        let State { image, stage, .. } = &mut *self.state;
        if let Stage::ReadOnly(machine, end) = stage {
            return Ok(self.scene.hold(look(machine, image), *end));
        }
        let live = stage.live()?;
        live.admit(&self.scene)?;
        Ok(self.scene.hold(look(&live.machine, image), live.end()))
    }
}

/// What happens to it.
impl<M: Machine> Locked<'_, M> {
    /// Takes a machine that has replayed the log up to its `end`.
    pub fn install(&mut self, machine: M, end: Offset) {
        self.enter(Stage::ReadOnly(machine, end));
    }

    /// Lets the installed machine take requests.
    pub fn start(&mut self) {
        let meanwhile = Stage::Ended(Unavailable::NotCoordinator);
        self.state.stage = match std::mem::replace(&mut self.state.stage, meanwhile) {
            Stage::ReadOnly(machine, end) => {
                Stage::Serving(Box::new(Live::new(machine, end, &self.scene)))
            }
            other => other,
        };
        let _ = self.step(M::on_loaded);
    }

    pub fn on_metadata(&mut self, image: &Arc<Image>) {
        let before = std::mem::replace(&mut self.state.image, image.clone());
        // A machine that has yet to start catches up when it does.
        let _ = self.step(|machine, step| machine.on_metadata(&before, step));
    }

    /// Takes the machine's deadline if it has come, and returns the next.
    pub fn keep_time(&mut self) -> Result<Option<Instant>, Unavailable> {
        let deadline = self.state.stage.live()?.machine.next_deadline();
        if deadline.is_some_and(|deadline| deadline <= self.scene.now) {
            self.step(M::on_deadline)?;
        }
        self.state.alarm = self.state.stage.live()?.machine.next_deadline();
        Ok(self.state.alarm)
    }

    pub fn end(&mut self, reason: Unavailable) {
        self.enter(Stage::Ended(reason));
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.state.stage, Stage::Ended(_))
    }

    fn step<T>(
        &mut self,
        request: impl FnOnce(&mut M, &mut Step<'_, M>) -> T,
    ) -> Result<T, Unavailable> {
        let State { image, stage, alarm } = &mut *self.state;
        let live = stage.live()?;
        let end = live.end();
        let answer = match live.step(&self.scene, image, request) {
            Ok(answer) => answer,
            Err(error) => return Err(self.drop_machine(error)),
        };
        self.flush.is_needed |= live.end() > end;
        // Most steps put a deadline off, which the driver finds out when the old one comes.
        if let Some(deadline) = live.machine.next_deadline()
            && alarm.is_none_or(|alarm| deadline < alarm)
        {
            *alarm = Some(deadline);
            self.shard.bell.notify_one();
        }
        Ok(answer)
    }

    /// It has applied records that its log has refused.
    fn drop_machine(&mut self, error: PartitionError) -> Unavailable {
        self.shard.bell.notify_one();
        if error == PartitionError::Storage(AppendError::Full) {
            tracing::warn!("{} serves only reads until its disk has room again", self.shard);
            self.enter(Stage::Loading { since: self.scene.now });
            return Unavailable::DiskFull;
        }
        self.end(Unavailable::NotCoordinator);
        Unavailable::NotCoordinator
    }

    fn enter(&mut self, stage: Stage<M>) {
        if !self.has_ended() {
            self.state.stage = stage;
            self.shard.loaded.notify_waiters();
        }
    }
}

impl<M: Machine> Stage<M> {
    fn live(&mut self) -> Result<&mut Live<M>, Unavailable> {
        match self {
            Self::Serving(live) => Ok(live),
            Self::Loading { .. } => Err(Unavailable::Loading),
            Self::ReadOnly(..) => Err(Unavailable::DiskFull),
            Self::Ended(reason) => Err(*reason),
        }
    }
}
