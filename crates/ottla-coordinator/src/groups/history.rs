//! Why a group rebalanced, and what is known of its members' health. None of it is stored: it
//! starts afresh when the group's shard is loaded.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use ottla_platform::Instant;
use ottla_records::Timestamp;

use super::Caller;

const KEPT: usize = 16;
const MAX_REASON_BYTES: usize = 255;

/// What the rest of the node has seen of a member.
///
/// It is asked under the shard's lock, and only when a member goes or someone looks.
pub trait Witness: Send + Sync {
    fn is_open(&self, connection: u64) -> bool;

    /// Consumers fetch on other connections than the one to their coordinator, so this goes by the
    /// `client_id` and `host` of a [`Caller`]. It is unknown if several consumers share those.
    fn last_fetch(&self, client_id: &str, host: &str) -> Option<Instant>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Activity {
    /// The oldest first.
    pub rebalances: Vec<Rebalance>,
    pub members: Vec<(Identity, Evidence)>,
}

/// What set a rebalance off, or cost a member its place during one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rebalance {
    pub at: Timestamp,
    /// The generation or group epoch that it ended.
    pub generation: i32,
    pub cause: Cause,
    pub member: Option<Identity>,
    /// The start of what the client gave as its reason.
    pub reason: Option<Arc<str>>,
    /// For a member that left or timed out, as things stood then.
    pub evidence: Option<Evidence>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Joined,
    /// With nothing changed, as a classic leader does when it sees new partitions.
    Rejoined,
    SubscriptionChanged,
    AssignorChanged,
    Left,
    /// By its instance id.
    Removed,
    SessionTimeout,
    JoinTimeout,
    SyncTimeout,
    RevocationTimeout,
    TopicsChanged,
    TooManyMembers,
    Upgraded,
    Downgraded,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub member_id: Arc<str>,
    pub instance_id: Option<Arc<str>>,
    pub client_id: Arc<str>,
    pub client_host: Arc<str>,
}

/// Tells a slow consumer (it heartbeats, but does not commit) from a crashed one (its connection
/// closed) and from a stopped one (all is silent, yet the connection is open).
///
/// `None` is for what has not been seen since the group was loaded, or cannot be told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Evidence {
    pub since_heartbeat: Option<Duration>,
    pub since_commit: Option<Duration>,
    pub since_fetch: Option<Duration>,
    pub connection_closed: Option<bool>,
}

/// A member's last signs of life.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Vitals {
    /// With its connection. A join counts as one.
    heartbeat: Option<(Instant, u64)>,
    commit: Option<Instant>,
}

impl Vitals {
    pub fn heard(&mut self, caller: Caller<'_>, now: Instant) {
        self.heartbeat = Some((now, caller.connection));
    }

    pub fn committed(&mut self, now: Instant) {
        self.commit = Some(now);
    }

    pub fn evidence(&self, member: &Identity, witness: &dyn Witness, now: Instant) -> Evidence {
        let since = |then| now.saturating_duration_since(then);
        Evidence {
            since_heartbeat: self.heartbeat.map(|(at, _)| since(at)),
            since_commit: self.commit.map(since),
            since_fetch: witness.last_fetch(&member.client_id, &member.client_host).map(since),
            connection_closed: self.heartbeat.map(|(_, connection)| !witness.is_open(connection)),
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct History(VecDeque<Rebalance>);

impl History {
    pub fn push(&mut self, group: &str, rebalance: Rebalance) {
        tracing::info!("group {group:?} {rebalance}");
        if self.0.len() == KEPT {
            // A fleet that restarts must not push out the timeout that someone is looking for.
            let is_routine = |entry: &Rebalance| matches!(entry.cause, Cause::Joined | Cause::Left);
            self.0.remove(self.0.iter().position(is_routine).unwrap_or(0));
        }
        self.0.push_back(rebalance);
    }

    pub fn to_vec(&self) -> Vec<Rebalance> {
        self.0.iter().cloned().collect()
    }
}

pub(crate) fn shorten(reason: &str) -> Arc<str> {
    reason[..reason.floor_char_boundary(MAX_REASON_BYTES)].into()
}

/// One line, with all that a client chose quoted and escaped.
impl fmt::Display for Rebalance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rebalances after generation {}: {}", self.generation, self.cause)?;
        if let Some(Identity { member_id, client_id, client_host, .. }) = &self.member {
            write!(f, "; member {member_id:?}, client {client_id:?} at {client_host:?}")?;
        }
        if let Some(reason) = &self.reason {
            write!(f, "; it said {reason:?}")?;
        }
        self.evidence.map_or(Ok(()), |evidence| write!(f, "; {evidence}"))
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Joined => "a member joined",
            Self::Rejoined => "a member asked for it",
            Self::SubscriptionChanged => "a member changed its subscription",
            Self::AssignorChanged => "a member changed the choice of assignor",
            Self::Left => "a member left",
            Self::Removed => "a member was removed by its instance id",
            Self::SessionTimeout => "a member's session timed out",
            Self::JoinTimeout => "a member did not join again in time",
            Self::SyncTimeout => "a member did not ask for its assignment in time",
            Self::RevocationTimeout => "a member did not give up its partitions in time",
            Self::TopicsChanged => "the subscribed topics changed",
            Self::TooManyMembers => "it has more members than group.max.size",
            Self::Upgraded => "it changed to the consumer protocol",
            Self::Downgraded => "it changed to the classic protocol",
        })
    }
}

impl fmt::Display for Evidence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let signs = [
            ("heartbeat", self.since_heartbeat),
            ("fetch", self.since_fetch),
            ("commit", self.since_commit),
        ];
        for (sign, since) in signs {
            match since {
                Some(since) => write!(f, "last {sign} {:.1} s ago, ", since.as_secs_f64())?,
                None => write!(f, "no {sign} known, ")?,
            }
        }
        f.write_str(match self.connection_closed {
            Some(true) => "connection closed",
            Some(false) => "connection open",
            None => "no connection seen",
        })
    }
}
