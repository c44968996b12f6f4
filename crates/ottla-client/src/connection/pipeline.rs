//! A connection's requests in flight, and the task that moves their bytes.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use ottla_platform::{Instant, MemoryBudget, Stream};
use ottla_protocol::{FrameLimits, FrameMemory, FrameReader, Outbox, Request, StrBytes};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{Notify, oneshot, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::{CloseReason, ConnectionOptions, Error};

/// Buffers for responses are freed once they have lain idle for this long.
const TRIM_PERIOD: Duration = Duration::from_secs(5);

/// What a request waits for.
#[derive(Clone, Copy)]
pub enum Awaits {
    Response,
    Write,
}

/// The callers' end of a connection. When it is dropped, the task writes what is queued and ends.
pub struct Pipeline(Arc<Shared>);

struct Shared {
    address: String,
    client_id: Option<StrBytes>,
    request_timeout: Duration,
    queues: Mutex<Queues>,
    /// Set once, under the lock on `queues`, so that no request is queued after it.
    ended: watch::Sender<Option<CloseReason>>,
    wake_writer: Notify,
    wake_watchdog: Notify,
}

#[derive(Default)]
struct Queues {
    next_correlation_id: i32,
    outbox: Outbox,
    /// The requests in `outbox` that get no response.
    unwritten: Vec<oneshot::Sender<Bytes>>,
    unanswered: VecDeque<Unanswered>,
    abandoned: bool,
}

struct Unanswered {
    correlation_id: i32,
    queued: Instant,
    response: oneshot::Sender<Bytes>,
}

impl Pipeline {
    pub fn start(stream: Box<dyn Stream>, address: &str, options: &ConnectionOptions) -> Self {
        let shared = Arc::new(Shared {
            address: address.to_owned(),
            client_id: options.client_id.clone().map(StrBytes::from_string),
            request_timeout: options.request_timeout,
            queues: Mutex::default(),
            ended: watch::Sender::new(None),
            wake_writer: Notify::new(),
            wake_watchdog: Notify::new(),
        });
        let limits =
            FrameLimits { max_len: options.max_response_bytes, timeout: options.request_timeout };
        tokio::spawn(Driver(shared.clone()).run(stream, limits));
        Self(shared)
    }

    /// Queues a request. The receiver gets the response's frame, or no bytes once a request that
    /// awaits only its write is written. If it fails, [`Self::ended`] has the reason.
    pub fn push<R: Request + 'static>(
        &self,
        request: &R,
        version: i16,
        awaits: Awaits,
    ) -> Result<oneshot::Receiver<Bytes>, Error> {
        let shared = &self.0;
        let (response, receiver) = oneshot::channel();
        let mut queues = shared.queues.lock();
        if self.has_ended() {
            return Ok(receiver);
        }
        let correlation_id = queues.next_correlation_id;
        queues.outbox.push_request(correlation_id, shared.client_id.clone(), request, version)?;
        queues.next_correlation_id = correlation_id.checked_add(1).unwrap_or(0);
        match awaits {
            Awaits::Write => queues.unwritten.push(response),
            Awaits::Response => {
                let queued = Instant::now();
                queues.unanswered.push_back(Unanswered { correlation_id, queued, response });
            }
        }
        drop(queues);
        shared.wake_writer.notify_one();
        shared.wake_watchdog.notify_one();
        Ok(receiver)
    }

    pub fn address(&self) -> &str {
        &self.0.address
    }

    pub fn has_ended(&self) -> bool {
        self.0.ended.borrow().is_some()
    }

    pub async fn ended(&self) -> Error {
        let mut ended = self.0.ended.subscribe();
        let reason = ended.wait_for(Option::is_some).await.ok().and_then(|reason| reason.clone());
        Error::Closed { address: self.0.address.clone(), reason: reason.expect("we hold a sender") }
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        self.0.queues.lock().abandoned = true;
        self.0.wake_writer.notify_one();
    }
}

/// The task's end of a connection. However the task stops, no request is left waiting.
struct Driver(Arc<Shared>);

impl Driver {
    async fn run(self, stream: Box<dyn Stream>, limits: FrameLimits) {
        // No limit: the application decides how many responses it asks for and how long it keeps
        // them. The budget is here for its pool.
        let memory = MemoryBudget::new(usize::MAX);
        let frames = FrameReader::new(FrameMemory::reserve(&memory), limits);
        // A task of its own, since waking this one would poll the reader and so use a buffer.
        let mut trimmer = JoinSet::new();
        trimmer.spawn(async move {
            loop {
                memory.until_trimmable().await;
                sleep(TRIM_PERIOD).await;
                memory.trim();
            }
        });

        let (reader, writer) = tokio::io::split(stream);
        let reason = tokio::select! {
            biased;
            reason = self.read_responses(frames, reader) => reason,
            reason = self.write_requests(writer) => reason,
            reason = self.watch_deadlines() => reason,
        };
        self.end(reason);
    }

    async fn read_responses(
        &self,
        mut frames: FrameReader,
        mut stream: impl AsyncRead + Unpin,
    ) -> CloseReason {
        loop {
            let frame = match frames.next(&mut stream).await {
                Ok(Some(frame)) => frame,
                Ok(None) => return CloseReason::ByBroker,
                Err(error) => return CloseReason::Read(Arc::new(error)),
            };
            match self.0.queues.lock().unanswered.pop_front() {
                Some(oldest) if frame.starts_with(&oldest.correlation_id.to_be_bytes()) => {
                    // Its caller may have stopped waiting.
                    let _ = oldest.response.send(frame);
                }
                _ => return CloseReason::OutOfTurn,
            }
        }
    }

    async fn write_requests(&self, mut stream: impl AsyncWrite + Unpin) -> CloseReason {
        let mut outbox = Outbox::new();
        loop {
            self.0.wake_writer.notified().await;
            let (unwritten, abandoned) = {
                let mut queues = self.0.queues.lock();
                mem::swap(&mut outbox, &mut queues.outbox);
                (mem::take(&mut queues.unwritten), queues.abandoned)
            };
            match timeout(self.0.request_timeout, outbox.flush(&mut stream)).await {
                Ok(Ok(())) => {}
                Ok(Err(error)) => return CloseReason::Write(Arc::new(error)),
                Err(_) => return CloseReason::TimedOut(self.0.request_timeout),
            }
            for written in unwritten {
                let _ = written.send(Bytes::new());
            }
            if abandoned {
                return CloseReason::ByClient;
            }
        }
    }

    /// Responses come in order, so a late one holds up all the rest, and the connection is of no
    /// more use. Deadlines are in order too: one timer serves them all.
    async fn watch_deadlines(&self) -> CloseReason {
        let limit = self.0.request_timeout;
        loop {
            let oldest = self.0.queues.lock().unanswered.front().map(|oldest| oldest.queued);
            match oldest.map(|queued| queued.elapsed()) {
                None => self.0.wake_watchdog.notified().await,
                Some(waited) if waited < limit => sleep(limit - waited).await,
                Some(_) => return CloseReason::TimedOut(limit),
            }
        }
    }

    fn end(&self, reason: CloseReason) {
        let mut queues = self.0.queues.lock();
        self.0.ended.send_modify(|ended| _ = ended.get_or_insert(reason));
        *queues = Queues::default();
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.end(CloseReason::ByClient);
    }
}
