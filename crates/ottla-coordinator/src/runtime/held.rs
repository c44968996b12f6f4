//! Answers that may not be given yet.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use ottla_partition::Commit;
use ottla_platform::Instant;
use tokio::sync::oneshot;
use tokio::time::{Sleep, sleep_until};

use super::Unavailable;

/// An answer that waits until the state that it was drawn from is committed.
#[must_use]
pub struct Held<T> {
    answer: Result<T, Unavailable>,
    /// `None` once the wait is over.
    until: Option<(Commit, Instant)>,
}

impl<T> Held<T> {
    pub(super) fn new(answer: T, commit: Option<Commit>, deadline: Instant) -> Self {
        Self { answer: Ok(answer), until: commit.map(|commit| (commit, deadline)) }
    }

    pub fn refused(error: Unavailable) -> Self {
        Self { answer: Err(error), until: None }
    }

    pub async fn committed(mut self) -> Result<T, Unavailable> {
        if let Some((_, deadline)) = self.until {
            let mut timer = pin!(sleep_until(deadline));
            poll_fn(|cx| self.poll(cx, timer.as_mut()).map(drop)).await;
        }
        self.answer
    }

    /// For a caller that waits for many in turn: putting its one `timer` off costs less than
    /// setting a new one for each.
    pub fn poll(
        &mut self,
        cx: &mut Context<'_>,
        mut timer: Pin<&mut Sleep>,
    ) -> Poll<Result<&T, Unavailable>> {
        if let Some((commit, deadline)) = &self.until {
            match commit.poll(cx) {
                Poll::Ready(failures) if failures.is_empty() => {}
                Poll::Ready(_) => self.answer = Err(Unavailable::NotCoordinator),
                Poll::Pending => {
                    if timer.deadline() != *deadline {
                        timer.as_mut().reset(*deadline);
                    }
                    ready!(timer.poll(cx));
                    self.answer = Err(Unavailable::TimedOut);
                }
            }
            self.until = None;
        }
        Poll::Ready(self.answer.as_ref().map_err(|error| *error))
    }
}

/// An answer that the machine will give to a ticket. It borrows nothing from the request.
#[must_use]
pub struct Promised<T>(pub(super) Result<oneshot::Receiver<Held<T>>, Unavailable>);

impl<T> Promised<T> {
    pub async fn committed(self) -> Result<T, Unavailable> {
        // The tickets go with their machine.
        self.0?.await.map_err(|_| Unavailable::NotCoordinator)?.committed().await
    }
}
