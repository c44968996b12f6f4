//! What a group remembers of its rebalances.

use ottla_coordinator::groups::{Caller, Cause, Evidence, Join, Leaver};

use crate::requests::*;
use crate::shard::{Shard, secs};

#[test]
fn timeout_keeps_the_evidence_against_its_member() {
    let mut shard = Shard::new();
    let member = shard.settle_alone(&join(""), b"");
    shard.commit(claim_of(&member), "t", 0, 1).unwrap();
    shard.pass(secs(1));
    *shard.seen.last_fetch.lock() = Some(shard.now);
    shard.pass(secs(1));
    shard.heartbeat(claim_of(&member)).unwrap();
    let (_, alive) = shard.groups.activity(GROUP, shard.now).unwrap().members.remove(0);
    assert_eq!((alive.since_commit, alive.connection_closed), (Some(secs(2)), Some(false)));

    shard.seen.closed.lock().insert(CALLER.connection);
    shard.pass(SESSION);
    let last = shard.history().pop().unwrap();
    assert_eq!(
        (last.cause, last.member.unwrap().member_id),
        (Cause::SessionTimeout, member.member_id)
    );
    let evidence = Evidence {
        since_heartbeat: Some(secs(10)),
        since_fetch: Some(secs(11)),
        since_commit: Some(secs(12)),
        connection_closed: Some(true),
    };
    assert_eq!(last.evidence, Some(evidence));
}

#[test]
fn clients_text_stays_on_one_short_line() {
    let mut shard = Shard::new();
    let caller = Caller { client_id: "evil\n\x1b[2J", ..CALLER };
    let member = shard.settle_alone(&Join { caller, ..join("") }, b"");
    let reason = format!("poll timeout\r\n{}", "é".repeat(5_000));
    shard.leave(&[Leaver { reason: Some(&reason), ..leaver(&member.member_id) }]);

    let line = shard.history().pop().unwrap().to_string();
    assert!(line.contains("a member left") && line.contains(r"poll timeout\r\n"), "{line}");
    assert!(line.len() < 600 && !line.contains(char::is_control), "{line}");
}

#[test]
fn only_the_last_sixteen_are_kept() {
    let mut shard = Shard::new();
    for index in 0..20 {
        shard.beat(&first_beat(&index.to_string())).unwrap();
    }
    let history = shard.history();
    assert_eq!((history.len(), &*history[0].member.as_ref().unwrap().member_id), (16, "4"));
}

#[test]
fn member_that_leaves_shows_how_long_it_had_not_committed() {
    let mut shard = Shard::new();
    let member = shard.settle_alone(&join(""), b"");
    shard.commit(claim_of(&member), "t", 0, 1).unwrap();
    shard.pass_beating(secs(300), claim_of(&member));
    shard.leave(&[leaver(&member.member_id)]);

    let evidence = shard.history().pop().unwrap().evidence.unwrap();
    assert_eq!((evidence.since_commit, evidence.connection_closed), (Some(secs(300)), Some(false)));
}

#[test]
fn fleet_that_starts_does_not_push_a_timeout_out() {
    let mut shard = Shard::new();
    shard.beat(&first_beat("stopped")).unwrap();
    shard.pass(secs(60));
    for index in 0..20 {
        shard.beat(&first_beat(&index.to_string())).unwrap();
    }
    assert_eq!(shard.history()[0].cause, Cause::SessionTimeout);
}
