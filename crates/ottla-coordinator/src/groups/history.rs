//! Why a group rebalanced, and what is known of its members' health.

use ottla_platform::Instant;

/// What the rest of the node has seen of a member.
///
/// It is asked under the shard's lock, and only when a member times out or someone looks.
pub trait Witness: Send + Sync {
    fn is_open(&self, connection: u64) -> bool;

    /// Consumers fetch on other connections than the one to their coordinator, so this goes by the
    /// `client_id` and `host` of a [`Caller`](super::Caller).
    fn last_fetch(&self, client_id: &str, host: &str) -> Option<Instant>;
}
