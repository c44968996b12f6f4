//! How long a new group waits for more members before it assigns anything (KIP-134).

use std::time::Duration;

use ottla_platform::Instant;

/// A consumer that starts alone should not wait for company that never comes.
const FIRST_QUIET: Duration = Duration::from_millis(100);

/// Each arrival is evidence of a fleet, and multiplies the quiet period by this.
const GROWTH: u32 = 3;

/// Kafka's default delay.
const MAX_QUIET: Duration = Duration::from_secs(3);

pub(super) struct Gathering {
    until: Instant,
    /// The members' rebalance timeout, past which it is not extended.
    limit: Instant,
    pace: Pace,
}

enum Pace {
    /// `group.initial.rebalance.delay.ms`: one more whole delay whenever the last saw an arrival.
    Fixed { delay: Duration, saw_arrival: bool },
    /// Ends once nobody has arrived for `quiet`.
    Adaptive { quiet: Duration, is_first: bool },
}

/// The short first wait may have split a fleet, so those that come just after it are gathered too.
pub(super) struct Stragglers {
    until: Instant,
    quiet: Duration,
}

impl Gathering {
    pub fn first(delay: Option<Duration>, now: Instant, limit: Instant) -> Self {
        let pace = match delay {
            Some(delay) => Pace::Fixed { delay, saw_arrival: false },
            None => Pace::Adaptive { quiet: FIRST_QUIET, is_first: true },
        };
        Self { until: now + delay.unwrap_or(FIRST_QUIET), limit, pace }
    }

    /// For a newcomer, if it is still in time.
    pub fn of(stragglers: Stragglers, now: Instant, limit: Instant) -> Option<Self> {
        let pace = Pace::Adaptive { quiet: stragglers.quiet, is_first: false };
        let mut gathering = Self { until: now, limit, pace };
        gathering.on_arrival(now);
        (now < stragglers.until).then_some(gathering)
    }

    pub fn until(&self) -> Instant {
        self.until
    }

    pub fn on_arrival(&mut self, now: Instant) {
        match &mut self.pace {
            Pace::Fixed { saw_arrival, .. } => *saw_arrival = true,
            Pace::Adaptive { quiet, .. } => {
                *quiet = (*quiet * GROWTH).min(MAX_QUIET);
                self.until = self.until.max((now + *quiet).min(self.limit));
            }
        }
    }

    pub fn is_over(&mut self, now: Instant) -> bool {
        if let Pace::Fixed { delay, saw_arrival } = &mut self.pace
            && self.until <= now
            && std::mem::take(saw_arrival)
        {
            self.until = (now + *delay).min(self.limit);
        }
        self.until <= now
    }

    pub fn stragglers(&self, now: Instant) -> Option<Stragglers> {
        match self.pace {
            Pace::Adaptive { quiet, is_first: true } => {
                Some(Stragglers { until: now + MAX_QUIET, quiet })
            }
            _ => None,
        }
    }
}
