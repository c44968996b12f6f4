//! Fetch: find the session, wait until it has enough, and answer with slices of the log.

mod gather;
mod session;
mod sessions;

use std::time::Duration;

use bytes::Bytes;
use ottla_partition::Readable;
use ottla_platform::Lease;
use ottla_protocol::messages::fetch_response::{
    EpochEndOffset, FetchableTopicResponse, PartitionData,
};
use ottla_protocol::messages::{FetchRequest, FetchResponse};
use ottla_protocol::{ResponseError, spliced_records};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout_at};

pub use sessions::FetchSessions;

use self::gather::Gathered;
use self::session::{Finding, Session};
use self::sessions::InUse;
use super::{codes, wire};
use crate::broker::Broker;
use crate::view::TopicKey;

const OPEN_SESSION: i32 = 0;
const NO_SESSION: i32 = -1;
const READ_COMMITTED: i8 = 1;

/// A fetch that waits for many bytes reads all that it has each time, so not for every batch.
const REREAD_AFTER: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct Reply {
    pub response: FetchResponse,
    /// The records of each partition that has any, in order.
    pub payloads: Vec<Vec<Bytes>>,
    pub memory: Option<Lease>,
}

/// The wait ends early if `hurry` is notified.
pub async fn handle(broker: &Broker, request: FetchRequest, version: i16, hurry: &Notify) -> Reply {
    let (session_id, mut session) = match open_session(broker, &request, version) {
        Ok(opened) => opened,
        Err(error) => {
            return Reply {
                response: FetchResponse::default().with_error_code(error.code()),
                ..Reply::default()
            };
        }
    };
    let bytes = |count: i32| usize::try_from(count).unwrap_or(0);
    let max_bytes = bytes(request.max_bytes).min(broker.config.fetch_max_bytes);
    let min_bytes = bytes(request.min_bytes).min(max_bytes);
    let read_committed = request.isolation_level == READ_COMMITTED;
    let mut may_wait = request.max_wait_ms > 0 && session.len() > 0;
    let deadline =
        broker.platform.clock.now() + Duration::from_millis(request.max_wait_ms.max(0) as u64);
    // Its frame is not to be held through the wait.
    drop(request);

    loop {
        let findings = session.survey(&broker.view());
        let (gathered, memory) = Gathered::read(broker, findings, max_bytes).await;
        if !may_wait || gathered.satisfies(min_bytes) {
            let reply = answer(&mut session, gathered, version, read_committed);
            return Reply { response: reply.response.with_session_id(session_id), memory, ..reply };
        }
        let has_some = !gathered.is_empty();
        drop((gathered, memory));
        let more = async {
            if has_some {
                sleep(REREAD_AFTER).await;
            }
            session.watch.moved().await;
        };
        may_wait = tokio::select! {
            biased;
            moved = timeout_at(deadline, more) => moved.is_ok() && broker.platform.clock.now() < deadline,
            () = hurry.notified() => false,
        };
    }
}

fn open_session(
    broker: &Broker,
    request: &FetchRequest,
    version: i16,
) -> Result<(i32, InUse), ResponseError> {
    let (sessions, by_id) = (&broker.fetch_sessions, version >= 13);
    if let OPEN_SESSION | NO_SESSION = request.session_epoch {
        if request.session_id != 0 {
            sessions.end(request.session_id);
        }
        let mut session = Session::new(by_id);
        session.update(request);
        return Ok(sessions.begin(
            &broker.platform,
            session,
            request.session_epoch == OPEN_SESSION,
        ));
    }
    let mut session =
        sessions.resume(&broker.platform, request.session_id, request.session_epoch, by_id)?;
    let before = session.len();
    session.update(request);
    let id = if session.len() == before {
        request.session_id
    } else {
        sessions.resize(request.session_id, session.len())?
    };
    Ok((id, session))
}

fn answer(session: &mut Session, gathered: Gathered, version: i16, read_committed: bool) -> Reply {
    let mut reply = Reply::default();
    let mut last_topic = None;
    for (Finding { slot, outcome, .. }, records) in
        gathered.findings.into_iter().zip(gathered.records)
    {
        let watermarks = outcome.as_ref().ok().map(|(_, watermarks, _)| *watermarks);
        let mut data = PartitionData::default()
            .with_records(Some(Bytes::new()))
            .with_aborted_transactions(None);
        let mut is_news = session.report(slot, watermarks, records.size > 0);
        match outcome {
            Err(error) => {
                (data.error_code, data.high_watermark) =
                    (codes::for_client(error, version >= 6), -1)
            }
            Ok((_, watermarks, readable)) => {
                data.high_watermark = watermarks.high_watermark.to_wire();
                // With no transactions, all that is committed is stable.
                data.last_stable_offset = data.high_watermark;
                data.log_start_offset = watermarks.log_start_offset.to_wire();
                data.aborted_transactions = read_committed.then(Vec::new);
                if let Readable::Diverged(epoch, end) = readable {
                    data.diverging_epoch = EpochEndOffset::default()
                        .with_epoch(epoch.to_wire())
                        .with_end_offset(end.to_wire());
                    is_news = true;
                }
            }
        }
        if !is_news {
            continue;
        }
        if records.size > 0 {
            data.records = Some(spliced_records());
            reply.payloads.push(records.pieces);
        }
        let (entry, topics) = (session.entry(slot), &mut reply.response.responses);
        if last_topic.as_ref() != Some(&entry.topic) {
            topics.push(match last_topic.insert(entry.topic.clone()) {
                TopicKey::Name(name) => {
                    FetchableTopicResponse::default().with_topic(wire::topic_name(name))
                }
                TopicKey::Id(id) => FetchableTopicResponse::default().with_topic_id(id.0),
            });
        }
        topics
            .last_mut()
            .expect("one was pushed")
            .partitions
            .push(data.with_partition_index(entry.index));
    }
    reply
}
