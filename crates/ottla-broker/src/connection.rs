//! One client's connection.
//!
//! Kafka takes one request of a connection at a time. We carry out later produce requests and
//! offset commits while earlier ones wait for their sync. Any other request waits for all before it
//! and holds up all after it, so that a client cannot tell the difference except by the speed.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context as TaskContext, Poll, Waker};
use std::time::Duration;

use bytes::Bytes;
use ottla_config::Listener;
use ottla_platform::{Instant, Lease, Stream};
use ottla_protocol::{ApiKey, FrameError, FrameLimits, FrameReader, Outbox, decode_request_header};
use tokio::io::{ReadHalf, WriteHalf};
use tokio::sync::Notify;
use tokio::time::{Sleep, sleep, sleep_until, timeout};

use crate::api::{self, Context, Pending, Refusals, RequestError};
use crate::broker::Broker;

/// How long a client may take over one request, once it has begun to send it.
const FRAME_TIMEOUT: Duration = Duration::from_secs(60);

/// How long a client may leave a reply untouched while others are short of memory.
const STALL_TIMEOUT: Duration = Duration::from_secs(10);

/// How long a fetch may go on waiting once another request has come behind it.
const LONGEST_HOLD_UP: Duration = Duration::from_secs(5);

/// Beyond these the connection is not read, which holds the client back.
const MOST_PENDING_WEIGHT: usize = 16 << 10;
const MOST_UNSENT_BYTES: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
enum Closed {
    #[error(transparent)]
    Frame(#[from] FrameError),
    #[error(transparent)]
    Request(#[from] RequestError),
    #[error("it does not read its replies")]
    Stalled,
    /// It has gone, or has been idle for too long.
    #[error("it has ended")]
    Ended,
}

pub async fn serve(broker: Arc<Broker>, listener: Listener, stream: Box<dyn Stream>) {
    let (Ok(reached), Ok(peer)) = (stream.local_address(), stream.peer_address()) else { return };
    let limits =
        FrameLimits { max_len: broker.config.socket_request_max_bytes, timeout: FRAME_TIMEOUT };
    let (read, write) = tokio::io::split(stream);
    let mut connection = Connection {
        inbox: Inbox { frames: FrameReader::new(broker.frame_memory.clone(), limits), read },
        replies: Replies { outbox: Outbox::new(), write, memory: None },
        pipeline: Pipeline::new(broker.platform.clock.now()),
        refusals: Refusals::default(),
        last_active: broker.platform.clock.now(),
        cx: Context { peer: broker.peers.connect(peer), broker, listener, reached },
    };
    let Err(reason) = connection.run().await;
    match reason {
        Closed::Ended | Closed::Frame(FrameError::Io(_) | FrameError::Truncated) => {}
        _ => tracing::warn!(
            "closing the connection from {peer}: {}",
            reason.to_string().escape_debug()
        ),
    }
    // Requests before the one at fault are still owed their replies.
    if !matches!(reason, Closed::Stalled) {
        let _ = timeout(STALL_TIMEOUT, connection.finish_earlier()).await;
    }
}

struct Connection {
    cx: Context,
    inbox: Inbox,
    pipeline: Pipeline,
    refusals: Refusals,
    replies: Replies,
    last_active: Instant,
}

impl Connection {
    async fn run(&mut self) -> Result<std::convert::Infallible, Closed> {
        let max_idle = self.cx.broker.config.connections_max_idle;
        let idle_at = |since: Instant| max_idle.and_then(|idle| since.checked_add(idle));
        let mut idle_timer = pin!(sleep_until(self.last_active));
        let mut can_idle = true;
        loop {
            let has_room = self.pipeline.weight < MOST_PENDING_WEIGHT
                && self.replies.outbox.len() < MOST_UNSENT_BYTES;
            tokio::select! {
                biased;
                first = self.pipeline.next(), if !self.pipeline.queue.is_empty() => {
                    self.answer_committed(first)?;
                }
                sent = self.replies.send(&self.cx.broker), if !self.replies.outbox.is_empty() => {
                    sent?;
                    self.last_active = self.cx.broker.platform.clock.now();
                }
                frame = self.inbox.next(), if has_room => self.handle(frame?).await?,
                () = &mut idle_timer, if can_idle => {
                    let now = self.cx.broker.platform.clock.now();
                    let busy = !self.pipeline.queue.is_empty() || !self.replies.outbox.is_empty();
                    match idle_at(if busy { now } else { self.last_active }) {
                        Some(deadline) if deadline <= now && !busy => return Err(Closed::Ended),
                        Some(deadline) => idle_timer.as_mut().reset(deadline),
                        None => can_idle = false,
                    }
                }
            }
        }
    }

    async fn handle(&mut self, mut frame: Bytes) -> Result<(), Closed> {
        let header = decode_request_header(&mut frame).map_err(RequestError::from)?;
        if header.api_key == ApiKey::Produce {
            let pending = api::produce(&self.cx, &mut self.refusals, header, frame).await?;
            let closes = pending.closes_connection();
            self.pipeline.push(Pending::Produce(pending));
            return closes.map_or(Ok(()), |reason| Err(reason.into()));
        }
        if header.api_key == ApiKey::OffsetCommit {
            self.pipeline.push(api::commit_offsets(&self.cx, header, frame).await?);
            return Ok(());
        }
        self.finish_earlier().await?;
        self.cx.peer.observe(&header);
        // These may wait for long, and change nothing by it. All else is seen through.
        let is_abandoned_with_client =
            matches!(header.api_key, ApiKey::Fetch | ApiKey::JoinGroup | ApiKey::SyncGroup);
        let hurry = Notify::new();
        self.replies.memory = tokio::select! {
            biased;
            memory = api::serve(&self.cx, header, frame, &mut self.replies.outbox, &hurry) => memory?,
            reason = self.inbox.closed(&hurry), if is_abandoned_with_client => return Err(reason),
        };
        Ok(())
    }

    /// Answers `first` and all after it that are ready, so that one write carries them.
    fn answer_committed(&mut self, first: Pending) -> Result<(), RequestError> {
        self.last_active = self.cx.broker.platform.clock.now();
        let mut next = Poll::Ready(first);
        while let Poll::Ready(pending) = next {
            pending.answer(&mut self.replies.outbox)?;
            next = self.pipeline.poll_next(&mut TaskContext::from_waker(Waker::noop()));
        }
        Ok(())
    }

    async fn finish_earlier(&mut self) -> Result<(), Closed> {
        while !self.pipeline.queue.is_empty() {
            let first = self.pipeline.next().await;
            self.answer_committed(first)?;
        }
        self.replies.send(&self.cx.broker).await
    }
}

struct Inbox {
    frames: FrameReader,
    read: ReadHalf<Box<dyn Stream>>,
}

impl Inbox {
    async fn next(&mut self) -> Result<Bytes, Closed> {
        self.frames.next(&mut self.read).await?.ok_or(Closed::Ended)
    }

    /// Returns if the connection ends before another request has begun. Behind one, its end
    /// cannot be seen, so then the request that is waiting is not given long.
    async fn closed(&mut self, hurry: &Notify) -> Closed {
        if !matches!(self.frames.has_more(&mut self.read).await, Ok(true)) {
            return Closed::Ended;
        }
        sleep(LONGEST_HOLD_UP).await;
        hurry.notify_one();
        std::future::pending().await
    }
}

/// Requests that wait for their commit, in order.
struct Pipeline {
    queue: VecDeque<Pending>,
    weight: usize,
    /// For the first in the queue.
    timer: Pin<Box<Sleep>>,
}

impl Pipeline {
    fn new(now: Instant) -> Self {
        Self { queue: VecDeque::new(), weight: 0, timer: Box::pin(sleep_until(now)) }
    }

    fn push(&mut self, pending: Pending) {
        self.weight += pending.weight();
        self.queue.push_back(pending);
    }

    async fn next(&mut self) -> Pending {
        poll_fn(|cx| self.poll_next(cx)).await
    }

    fn poll_next(&mut self, cx: &mut TaskContext<'_>) -> Poll<Pending> {
        let is_ready = |first: &mut Pending| first.poll_commit(cx, self.timer.as_mut()).is_ready();
        let Some(committed) = self.queue.pop_front_if(is_ready) else { return Poll::Pending };
        self.weight -= committed.weight();
        Poll::Ready(committed)
    }
}

struct Replies {
    outbox: Outbox,
    write: WriteHalf<Box<dyn Stream>>,
    /// Pays for the records in the outbox.
    memory: Option<Lease>,
}

impl Replies {
    /// A consumer that is busy with its last records may not read for minutes. That is its right,
    /// up to the idle limit, unless others need the memory.
    async fn send(&mut self, broker: &Broker) -> Result<(), Closed> {
        let mut stalled_for = Duration::ZERO;
        while !self.outbox.is_empty() {
            let before = self.outbox.len();
            match timeout(STALL_TIMEOUT, self.outbox.flush(&mut self.write)).await {
                Ok(sent) => sent.map_err(|_| Closed::Ended)?,
                Err(_) if self.outbox.len() < before => stalled_for = Duration::ZERO,
                Err(_) => {
                    stalled_for += STALL_TIMEOUT;
                    let needed = self.memory.is_some()
                        && broker.memory.available() < broker.memory.capacity() / 4;
                    if needed
                        || broker
                            .config
                            .connections_max_idle
                            .is_some_and(|idle| stalled_for >= idle)
                    {
                        return Err(Closed::Stalled);
                    }
                }
            }
        }
        self.memory = None;
        Ok(())
    }
}
