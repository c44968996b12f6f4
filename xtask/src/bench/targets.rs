//! Holds Ottla's figures against its targets.

use std::fmt;

use super::figures::Figures;
use super::reading::{Reading, Target};
use super::rig::Side;
use super::start_up::StartUp;
use super::workloads::Goal;

/// The share of their throughput that producers must keep to count as not slowed.
const UNDISTURBED: f64 = 0.95;

/// One side's figures on one workload.
pub struct Row {
    pub side: Side,
    pub figures: Figures,
    pub with_lagging_consumer: Option<Figures>,
}

impl Row {
    pub fn new(side: Side, figures: Figures) -> Self {
        Self { side, figures, with_lagging_consumer: None }
    }

    pub fn under_full_load(&self) -> &Figures {
        self.with_lagging_consumer.as_ref().unwrap_or(&self.figures)
    }
}

pub struct Verdict {
    pub what: &'static str,
    pub measured: f64,
    pub bound: Bound,
}

#[derive(Clone, Copy)]
pub enum Bound {
    AtLeast(f64),
    AtMost(f64),
}

impl Verdict {
    pub fn is_met(&self) -> bool {
        match self.bound {
            Bound::AtLeast(least) => self.measured >= least,
            Bound::AtMost(most) => self.measured <= most,
        }
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AtLeast(least) => write!(f, "≥ {least}"),
            Self::AtMost(most) => write!(f, "≤ {most}"),
        }
    }
}

/// `None` if a side that the goal speaks of was not measured.
pub fn judge(goal: Goal, rows: &[Row]) -> Option<Vec<Verdict>> {
    let row = |side| rows.iter().find(|row| row.side == side);
    let ottla = row(Side::Ottla)?.figures;
    Some(match goal {
        Goal::RecordsPerCpu(times) => {
            let kafka = row(Side::Kafka)?.figures;
            let work = kafka.cpu_micros_per_record / ottla.cpu_micros_per_record;
            let throughput = ottla.disk_mb_per_second / kafka.disk_mb_per_second;
            vec![
                at_least(times, "records per CPU second ÷ Kafka's", work),
                at_least(1.0, "throughput to disk ÷ Kafka's", throughput),
            ]
        }
        Goal::EndToEndP99(times) => {
            let ratio = ottla.end_to_end?.p99 / row(Side::Kafka)?.figures.end_to_end?.p99;
            vec![at_most(times, "end-to-end p99 ÷ Kafka's", ratio)]
        }
        Goal::RoundTrip(times) => {
            // With one record in flight, the mean round trip is the inverse of the rate.
            let kafka = row(Side::SyncingKafka)?.figures;
            let ratio =
                kafka.acknowledged_records_per_second / ottla.acknowledged_records_per_second;
            vec![at_most(times, "mean round trip ÷ a syncing Kafka's", ratio)]
        }
        Goal::Undisturbed => {
            let lagged = row(Side::Ottla)?.with_lagging_consumer?;
            let kept = lagged.disk_mb_per_second / ottla.disk_mb_per_second;
            // A consumer that is starved disturbs nobody.
            let pace = lagged.lagging_mb_per_second / lagged.acknowledged_mb_per_second;
            vec![
                at_least(UNDISTURBED, "throughput with the consumer ÷ without", kept),
                at_least(UNDISTURBED, "the consumer's rate ÷ the producers'", pace),
            ]
        }
    })
}

/// `None` if the figure has no target, or one that needs Kafka's and that was not measured.
pub fn judge_reading(ottla: &Reading, kafka: Option<&Reading>) -> Option<Verdict> {
    Some(match ottla.target? {
        Target::Own(bound) => Verdict { what: ottla.what, measured: ottla.value, bound },
        Target::Ratio(what, bound) => Verdict { what, measured: ottla.value / kafka?.value, bound },
    })
}

pub fn judge_start_up(ottla: &StartUp) -> Vec<Verdict> {
    vec![
        at_most(0.2, "seconds to serve, fresh", ottla.fresh.as_secs_f64()),
        at_most(0.2, "seconds to serve, after kill -9", ottla.after_kill.as_secs_f64()),
        at_most(30.0, "idle memory, MB", ottla.idle.resident_mb),
        // The kernel counts in ticks, and any process that is alive may cross into the next.
        at_most(0.25, "idle CPU, % of a core", ottla.idle.percent_of_core),
    ]
}

fn at_least(least: f64, what: &'static str, measured: f64) -> Verdict {
    Verdict { what, measured, bound: Bound::AtLeast(least) }
}

fn at_most(most: f64, what: &'static str, measured: f64) -> Verdict {
    Verdict { what, measured, bound: Bound::AtMost(most) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(side: Side, cpu_micros_per_record: f64, disk_mb_per_second: f64) -> Row {
        Row::new(side, Figures { cpu_micros_per_record, disk_mb_per_second, ..Figures::default() })
    }

    #[test]
    fn less_cpu_does_not_excuse_less_throughput() {
        let rows = [row(Side::Ottla, 0.5, 300.0), row(Side::Kafka, 2.0, 400.0)];
        let verdicts = judge(Goal::RecordsPerCpu(3.0), &rows).unwrap();
        let seen: Vec<_> = verdicts.iter().map(|v| (v.measured, v.is_met())).collect();
        assert_eq!(seen, [(4.0, true), (0.75, false)]);
    }

    #[test]
    fn nothing_is_judged_against_a_side_that_did_not_run() {
        let rows = [row(Side::Ottla, 0.5, 300.0), row(Side::Kafka, 2.0, 400.0)];
        assert!(judge(Goal::RoundTrip(0.6), &rows).is_none());
    }
}
