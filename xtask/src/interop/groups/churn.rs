//! The scenario that every library goes through: members come, go and die, and so does the broker.
//! All groups play it side by side, on one topic, so each must get every record.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::client::Client::{self, ConfluentKafka, FranzGo, Java, KafkaJs, KafkaPython, Sarama};
use super::client::Protocol::{Consumer, Cooperative, Eager};
use super::feed::feeding;
use super::group::Group;
use super::{PARTITIONS, with_quick_heartbeats};
use crate::broker::{Broker, Kind, Options};
use crate::interop::{Stage, Test};
use crate::workspace;

const NAME: &str = "groups.churn";
const TOPIC: &str = "churn";
/// The scenario waits out two of these. A shorter one could end for a live member on a busy
/// machine, and its partitions would rightly have two owners.
const SESSION: Duration = Duration::from_secs(10);

const MEMBERS: [&str; 5] = ["a", "b", "c", "d", "e"];

/// A group's name, and the client for each of [`MEMBERS`].
type Cast = (String, [Client; 5]);

fn casts() -> Vec<Cast> {
    let alike = [
        Java(Eager),
        Java(Cooperative),
        Java(Consumer),
        ConfluentKafka(Eager),
        ConfluentKafka(Cooperative),
        ConfluentKafka(Consumer),
        FranzGo(Cooperative),
        FranzGo(Consumer),
        Sarama,
        KafkaPython,
        KafkaJs,
    ];
    // KafkaJS has no assignor in common with the others.
    let libraries = [Sarama, FranzGo(Eager), Java(Eager), KafkaPython, ConfluentKafka(Eager)];
    let protocols = [
        FranzGo(Eager),
        Sarama,
        ConfluentKafka(Consumer),
        ConfluentKafka(Eager),
        FranzGo(Consumer),
    ];
    let mixed = [("mixed-libraries".into(), libraries), ("mixed-protocols".into(), protocols)];
    alike.into_iter().map(|client| (client.to_string(), [client; 5])).chain(mixed).collect()
}

/// One test of all the groups whose names contain `filter`, if there are any.
pub fn test(kind: Kind, filter: &str) -> Option<Test> {
    let mut casts = casts();
    casts.retain(|(group, _)| format!("{NAME}.{group}").contains(filter));
    let name = match casts.as_slice() {
        [] => return None,
        [(group, _)] => format!("{NAME}.{group}"),
        several => format!("{NAME}, {} groups", several.len()),
    };
    Some(Test::new(name, move |_| {
        workspace::keeping_evidence("churn", |directory| run(Options::new(kind, directory), &casts))
    }))
}

fn run(options: Options, casts: &[Cast]) -> Result<()> {
    // A compiler should not compete with members that have heartbeats to send.
    casts.iter().flat_map(|(_, cast)| cast).try_for_each(|client| client.command().map(drop))?;

    let mut broker = Broker::start(
        with_quick_heartbeats(options)
            .setting("group.consumer.session.timeout.ms", SESSION.as_millis())
            .setting("group.consumer.min.session.timeout.ms", SESSION.as_millis()),
    )?;
    let mut stage = Stage::new(broker.address());
    stage.create(TOPIC, PARTITIONS, &[])?;
    let mut groups = Groups::default();
    for (id, cast) in casts {
        let mut group = Group::new(broker.address(), id, TOPIC)?;
        group.session = SESSION;
        groups.playing.push((group, *cast));
    }

    let outcome = feeding(stage.broker, TOPIC, || play(&mut groups, &mut broker, &mut stage));
    broker.check_running()?;
    ensure!(groups.failures.is_empty(), "\n{}", groups.failures.join("\n"));
    outcome?;
    broker.stop()
}

fn play(groups: &mut Groups, broker: &mut Broker, stage: &mut Stage) -> Result<()> {
    let join = |group: &mut Group, cast: &[Client; 5], member: usize| {
        group.join(MEMBERS[member], cast[member], &[])
    };
    groups.step("three start", |group, cast| (0..3).try_for_each(|n| join(group, cast, n)));
    groups.step("one joins", |group, cast| join(group, cast, 3));
    groups.step("one leaves", |group, _| group.leave("a"));
    groups.step("one is killed", |group, _| group.kill("b"));

    // A member dies with the broker, so that nothing covers up a loss of its last commits. The
    // newcomer would get partitions that are in use if the broker forgot who is in the group.
    broker.kill()?;
    groups.each("the broker is killed", |group, _| group.kill("c"));
    broker.restart()?;
    groups.step("the broker is back", |group, cast| join(group, cast, 4));
    groups.each("all leave", |group, _| group.finish(stage));

    Group::new(stage.broker, "latecomer", TOPIC)?.play(|group| {
        group.join("a", FranzGo(Cooperative), &[])?;
        group.finish(stage)
    })
}

/// A group that fails drops out, and the others play on.
#[derive(Default)]
struct Groups {
    playing: Vec<(Group, [Client; 5])>,
    failures: Vec<String>,
}

impl Groups {
    /// Makes a change to every group, and waits until all have settled.
    fn step(&mut self, step: &str, change: impl Fn(&mut Group, &[Client; 5]) -> Result<()>) {
        self.each(step, |group, cast| change(group, cast).and_then(|()| group.expect_new_work()));
        self.each(step, |group, _| group.await_settled());
    }

    fn each(&mut self, step: &str, mut act: impl FnMut(&mut Group, &[Client; 5]) -> Result<()>) {
        self.playing.retain_mut(|(group, cast)| {
            let failure = group.play(|group| act(group, cast)).err();
            let failure = failure.map(|error| format!("{}, when {step}: {error:#}", group.id));
            failure.map(|failure| self.failures.push(failure)).is_none()
        });
    }
}
