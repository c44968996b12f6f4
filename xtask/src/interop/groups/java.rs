//! What the Java client can do in a group beyond the common scenario.

use anyhow::{Result, ensure};

use super::PARTITIONS;
use super::client::Client::{FranzGo, Java};
use super::client::Protocol::{self, Consumer, Cooperative, Eager};
use super::feed::feeding;
use super::group::Group;
use super::ledger::Ledger;
use crate::interop::{Stage, Test, expect_eq};

pub fn tests() -> Vec<Test> {
    let mut tests = Vec::new();
    for protocol in [Eager, Consumer] {
        let name = |scene: &str| format!("{}.{scene}", Java(protocol));
        tests.extend([
            test(name("static"), move |_, group| restarts_in_place(group, protocol)),
            test(name("slow"), move |_, group| is_refused_after_a_stall(group, protocol)),
            test(name("by-hand"), move |_, group| commits_without_joining(group, protocol)),
            test(name("client-regex"), move |stage, group| {
                picks_up_a_new_topic(stage, group, protocol, "subscribe=client-regex")
            }),
        ]);
        for style in ["auto", "sync", "async", "per-partition"] {
            let name = name(&format!("commit-{style}"));
            tests.push(test(name, move |_, group| hands_over(group, protocol, style)));
        }
    }
    tests.push(test(format!("{}.broker-regex", Java(Consumer)), |stage, group| {
        picks_up_a_new_topic(stage, group, Consumer, "subscribe=broker-regex")
    }));
    for classic in [Eager, Cooperative] {
        let name = format!("{}.roll", Java(classic));
        tests.push(test(name, move |stage, group| rolls_there_and_back(stage, group, classic)));
    }
    tests
}

/// A scene gets a new group on a topic that is being fed, and ends with members in it.
fn test(name: String, scene: impl Fn(&mut Stage, &mut Group) -> Result<()> + 'static) -> Test {
    Test::new(format!("groups.{name}"), move |stage| {
        let topic = stage.topic(PARTITIONS, &[])?;
        let mut group = Group::new(stage.broker, &name, &topic)?;
        feeding(stage.broker, &topic, || {
            group.play(|group| scene(stage, group).and_then(|()| group.finish(stage)))
        })
    })
}

/// The member that restarts was the first, so under the classic protocol it is the leader.
fn restarts_in_place(group: &mut Group, protocol: Protocol) -> Result<()> {
    let instance = ["group.instance.id=steady"];
    group.join("before", Java(protocol), &instance)?;
    group.settle()?;
    group.join("bystander", FranzGo(protocol), &[])?;
    group.settle()?;
    let seen = group.ledger.history_of("bystander");

    group.leave("before")?;
    group.join("after", Java(protocol), &instance)?;
    group.settle()?;
    expect_eq("what happened to the bystander", group.ledger.history_of("bystander"), seen)
}

fn is_refused_after_a_stall(group: &mut Group, protocol: Protocol) -> Result<()> {
    let last_event = |ledger: &Ledger| ledger.history_of("slow").pop().unwrap_or_default();
    group.join("slow", Java(protocol), &["max.poll.interval.ms=5000"])?;
    group.settle()?;
    group.tell("slow", "stall")?;
    group.wait_for("the stall", |ledger| last_event(ledger).starts_with("stalled"))?;

    group.join("quick", FranzGo(protocol), &[])?;
    group.wait_for("the takeover", |ledger| ledger.is_settled(&["quick"]))?;
    let before = group.ledger.history_of("slow").len();
    group.tell("slow", "resume")?;
    // It comes back into the group, too.
    group.settle()?;
    let events = group.ledger.history_of("slow").split_off(before);
    let refused = events.first().is_some_and(|event| event == "refused CommitFailedException");
    ensure!(refused, "the late commit was followed by {events:?}");
    Ok(())
}

fn commits_without_joining(group: &mut Group, protocol: Protocol) -> Result<()> {
    group.join("first", Java(protocol), &["subscribe=by-hand"])?;
    group.settle()?;
    group.leave("first")?;
    group.join("second", Java(protocol), &["subscribe=by-hand"])?;
    group.settle()
}

/// Another library goes on from where the commits say.
fn hands_over(group: &mut Group, protocol: Protocol, style: &str) -> Result<()> {
    let options = [&format!("commit={style}"), "auto.commit.interval.ms=200"];
    group.join("first", Java(protocol), &options)?;
    group.settle()?;
    group.leave("first")?;
    group.join("second", FranzGo(protocol), &[])?;
    group.settle()
}

/// The ledger objects to any topic that it does not expect.
fn picks_up_a_new_topic(
    stage: &mut Stage,
    group: &mut Group,
    protocol: Protocol,
    subscription_style: &str,
) -> Result<()> {
    let first = group.subscription.clone();
    let (matching, other) = (format!("{first}-new"), format!("{first}-newer"));
    group.subscription = format!("{first}(-new)?");
    group.join("a", Java(protocol), &[subscription_style, "metadata.max.age.ms=500"])?;
    group.settle()?;

    group.ledger.expect_topic(&matching, PARTITIONS);
    stage.create(&other, 1, &[])?;
    stage.create(&matching, PARTITIONS, &[])?;
    feeding(stage.broker, &matching, || group.settle())
}

/// The group is never empty, and has members of both protocols on the way.
fn rolls_there_and_back(stage: &mut Stage, group: &mut Group, classic: Protocol) -> Result<()> {
    let mut last = "old";
    group.join(last, Java(classic), &[])?;
    group.settle()?;
    for (next, protocol, kind) in [("new", Consumer, "Consumer"), ("old-again", classic, "Classic")]
    {
        group.join(next, Java(protocol), &[])?;
        group.settle()?;
        group.leave(last)?;
        group.settle()?;
        super::tools::expect_listed(stage, [&group.id, kind, "Stable"])?;
        last = next;
    }
    Ok(())
}
