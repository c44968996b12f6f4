//! The client's side of an incremental fetch session (KIP-227).

use futures_util::future::BoxFuture;

use super::*;

pub struct Session {
    client: Client,
    version: i16,
    pub id: i32,
    epoch: i32,
}

impl Session {
    /// Opens a session on a connection of its own. Its id is 0 if the broker declines.
    pub async fn open(broker: &Client, version: i16, full: FetchRequest) -> (Self, FetchResponse) {
        let client = broker.another().await;
        let reply = client.ask_at(version, &full.with_session_epoch(0)).await;
        (Self { client, version, id: reply.session_id, epoch: 1 }, reply)
    }

    /// Sends the session's next request, which names only what has changed.
    pub fn next(&mut self, changes: FetchRequest) -> BoxFuture<'static, FetchResponse> {
        let request = changes.with_session_id(self.id).with_session_epoch(self.epoch);
        self.epoch += 1;
        self.client.ask_at(self.version, &request)
    }
}
