//! How soon a broker serves, and what it costs while nothing happens.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::admin::Admin;
use super::load::Load;
use super::machine::Observed;
use super::rig::Rig;
use super::workloads::BULK;
use crate::broker::{Broker, Kind};

const TOPIC: &str = "bench";

pub struct StartUp {
    /// From the spawn of the process to its first answer to Metadata.
    pub fresh: Duration,
    pub idle: Idle,
    pub idle_after_load: Idle,
    /// By the time of the kill.
    pub written_gb: f64,
    /// From the spawn until Metadata is answered and every partition gives its end offset.
    pub after_kill: Duration,
}

pub struct Idle {
    pub resident_mb: f64,
    pub percent_of_core: f64,
    pub wake_ups_per_second: f64,
}

/// Each run of the load, and each look at the idle broker, take `period`.
pub fn measure(rig: &Rig, kind: Kind, period: Duration) -> Result<StartUp> {
    let directory = rig.fresh_directory()?;
    let mut broker = Broker::start(rig.broker_options(kind, directory.path()))?;
    let server = Observed(broker.pid()?);
    let admin = Admin::connect(broker.address())?;
    admin.await_metadata()?;
    let fresh = server.age()?;
    let idle = watch_idle(server, period)?;

    let load = Load::start(admin.prepare(TOPIC, BULK, &[])?, BULK)?;
    let (idle_after_load, runs) = rig.run(load, server.0, |session| {
        let first = session.apply(period)?;
        let idle = watch_idle(server, period)?;
        // The kill follows a second run at once, so that the broker has had no time to tidy up.
        Ok((idle, [first, session.apply(period)?]))
    })?;
    broker.kill()?;
    broker.restart()?;
    let admin = Admin::connect(broker.address())?;
    admin.await_metadata()?;
    let stored = admin.await_stored_records(TOPIC, BULK.partitions)?;
    let after_kill = Observed(broker.pid()?).age()?;
    let written: u64 = runs.iter().map(|run| run.records).sum();
    ensure!(stored == written, "{kind} kept {stored} of {written} records");

    let written_gb = runs.iter().map(|run| run.bytes as f64 / 1e9).sum();
    Ok(StartUp { fresh, idle, written_gb, idle_after_load, after_kill })
}

fn watch_idle(server: Observed, period: Duration) -> Result<Idle> {
    // Let it finish what it was doing.
    sleep(period);
    let (start, cpu, wake_ups) = (Instant::now(), server.cpu_time()?, server.wake_ups()?);
    sleep(period);
    let seconds = start.elapsed().as_secs_f64();
    Ok(Idle {
        resident_mb: server.resident_bytes()? as f64 / 1e6,
        percent_of_core: server.cpu_time()?.saturating_sub(cpu).as_secs_f64() * 100.0 / seconds,
        wake_ups_per_second: server.wake_ups()?.saturating_sub(wake_ups) as f64 / seconds,
    })
}
