//! Drives all producers from one thread, flat out or on a schedule.

use std::net::TcpStream;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rustix::event::{PollFd, PollFlags, poll};

use super::latency::Latencies;
use super::producer::{Producer, Tally};
use super::{PATIENCE, Shape, Target};

/// A run ends early at this many bytes, so that a row fits on a disk however fast that is.
const LARGEST_RUN: u64 = 8 << 30;

pub struct Producers {
    shape: Shape,
    sockets: Vec<TcpStream>,
    producers: Vec<Producer>,
}

impl Producers {
    pub fn connect(target: &Target, shape: Shape) -> Result<Self> {
        let (mut sockets, mut producers) = (Vec::new(), Vec::new());
        for (index, &id) in target.producer_ids.iter().enumerate() {
            let socket = target.connect()?;
            socket.set_nonblocking(true)?;
            sockets.push(socket);
            producers.push(Producer::new(target, shape, id, index)?);
        }
        Ok(Self { shape, sockets, producers })
    }

    pub fn run(
        &mut self,
        duration: Duration,
        byte_limit: u64,
        acknowledged: &AtomicU64,
    ) -> Result<Tally> {
        let Self { shape, sockets, producers } = self;
        let mut tally = Tally::new(Latencies::new()?, shape.is_timed_end_to_end());
        let mut polled: Vec<_> = sockets.iter().map(|s| PollFd::new(s, PollFlags::IN)).collect();
        let earlier_records = acknowledged.load(Ordering::Relaxed);
        let _timers = PreciseTimers::on_this_thread()?;

        let start = Instant::now();
        let mut schedules: Vec<_> = (0..shape.connections)
            .map(|index| Schedule::new(shape, index, start, duration))
            .collect();
        loop {
            let mut next_due = None;
            for (index, producer) in producers.iter_mut().enumerate() {
                let (socket, schedule) = (&sockets[index], &mut schedules[index]);
                while producer.can_send()
                    && let Some(due) = schedule.take_due()
                {
                    producer.send(socket, due)?;
                }
                if producer.can_send() {
                    next_due = next_due.into_iter().chain(schedule.next_due()).min();
                }
                polled[index] = PollFd::new(socket, producer.interest());
            }
            if next_due.is_none() && producers.iter().all(Producer::is_idle) {
                tally.elapsed = start.elapsed();
                return Ok(tally);
            }

            let wait =
                next_due.map_or(PATIENCE, |due| due.saturating_duration_since(Instant::now()));
            let ready = poll(&mut polled, Some(&wait.try_into()?))?;
            ensure!(ready > 0 || next_due.is_some(), "no answer came for {PATIENCE:?}");
            for ((producer, socket), polled) in producers.iter_mut().zip(&*sockets).zip(&polled) {
                if polled.revents().contains(PollFlags::OUT) {
                    producer.resume_sending(socket)?;
                }
                if polled.revents().intersects(!PollFlags::OUT) {
                    producer.receive(socket, &mut tally)?;
                }
            }
            if tally.bytes >= LARGEST_RUN {
                schedules.fill_with(|| Schedule::FlatOut { end: start });
            }
            acknowledged.store(earlier_records + tally.records, Ordering::Relaxed);
            ensure!(
                tally.bytes <= byte_limit,
                "the disk is nearly full: try shorter or fewer runs"
            );
        }
    }
}

/// When one connection's requests are due.
enum Schedule {
    FlatOut {
        end: Instant,
    },
    /// The times are fixed in advance and never wait for the broker. A request that has to wait
    /// for room is still timed from when it was due, so a stall counts in full.
    Paced {
        next: Instant,
        interval: Duration,
        end: Instant,
    },
}

impl Schedule {
    fn new(shape: &Shape, connection: u32, start: Instant, duration: Duration) -> Self {
        let end = start + duration;
        match shape.requests_per_second.map(|rate| Duration::from_secs(1) / rate) {
            None => Self::FlatOut { end },
            Some(gap) => Self::Paced {
                next: start + gap * connection,
                interval: gap * shape.connections,
                end,
            },
        }
    }

    fn next_due(&self) -> Option<Instant> {
        let (next, end) = match *self {
            Self::FlatOut { end } => (Instant::now(), end),
            Self::Paced { next, end, .. } => (next, end),
        };
        (next < end).then_some(next)
    }

    /// The time of the next request, if that has come.
    fn take_due(&mut self) -> Option<Instant> {
        let due = self.next_due()?;
        if let Self::Paced { next, interval, .. } = self {
            if due > Instant::now() {
                return None;
            }
            *next += *interval;
        }
        Some(due)
    }
}

/// Linux lets a timer fire 50 µs late by default, which would count as the broker's latency.
/// The setting is undone on drop, since child processes inherit it.
struct PreciseTimers;

impl PreciseTimers {
    fn on_this_thread() -> Result<Self> {
        #[cfg(target_os = "linux")]
        rustix::thread::set_current_timer_slack(Some(std::num::NonZeroU64::MIN))?;
        Ok(Self)
    }
}

impl Drop for PreciseTimers {
    fn drop(&mut self) {
        #[cfg(target_os = "linux")]
        let _ = rustix::thread::set_current_timer_slack(None);
    }
}
