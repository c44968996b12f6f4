//! What one side achieved on one workload.

use std::time::Duration;

use super::load::{Latencies, Outcome};

/// What a run cost, from a `sync` before it to a `sync` after it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    pub elapsed: Duration,
    /// The whole machine's CPU time, less the load generator's.
    pub machine_cpu: Duration,
    /// The part of that spent in the server's own process.
    pub process_cpu: Duration,
    /// The part of that spent in a JVM's compilers.
    pub compiler_cpu: Duration,
}

impl Cost {
    pub fn compiler_share(&self) -> f64 {
        self.compiler_cpu.div_duration_f64(self.process_cpu.max(Duration::from_millis(1)))
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Figures {
    /// Until everything is on disk, and has been read by the tailing consumers.
    pub records_per_second: f64,
    pub disk_mb_per_second: f64,
    /// Until the last acknowledgement.
    pub acknowledged_records_per_second: f64,
    pub acknowledged_mb_per_second: f64,
    pub lagging_mb_per_second: f64,
    pub cpu_micros_per_record: f64,
    pub process_cpu_micros_per_record: f64,
    pub cpu_seconds_per_gb: f64,
    pub compiler_share: f64,
    pub acknowledgement: Percentiles,
    pub end_to_end: Option<Percentiles>,
    pub resident_mb: f64,
}

/// In milliseconds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Percentiles {
    pub p50: f64,
    pub p99: f64,
    pub p999: f64,
    pub max: f64,
}

impl Figures {
    pub fn new(outcome: &Outcome, cost: &Cost, resident_bytes: u64) -> Self {
        let (records, mb) = (outcome.records as f64, outcome.bytes as f64 / 1e6);
        let (elapsed, acknowledged) = (cost.elapsed.as_secs_f64(), outcome.elapsed.as_secs_f64());
        Self {
            records_per_second: records / elapsed,
            disk_mb_per_second: mb / elapsed,
            acknowledged_records_per_second: records / acknowledged,
            acknowledged_mb_per_second: mb / acknowledged,
            lagging_mb_per_second: outcome.lagging_bytes as f64 / 1e6 / acknowledged,
            cpu_micros_per_record: cost.machine_cpu.as_secs_f64() * 1e6 / records,
            process_cpu_micros_per_record: cost.process_cpu.as_secs_f64() * 1e6 / records,
            cpu_seconds_per_gb: cost.machine_cpu.as_secs_f64() * 1e3 / mb,
            compiler_share: cost.compiler_share(),
            acknowledgement: Percentiles::of(&outcome.acknowledgement),
            end_to_end: outcome.end_to_end.as_ref().map(Percentiles::of),
            resident_mb: resident_bytes as f64 / 1e6,
        }
    }

    /// The better of two runs in each figure. Percentiles stay together, chosen by their p99.
    pub fn best(self, other: Self) -> Self {
        let higher = |figure: fn(&Self) -> f64| figure(&self).max(figure(&other));
        let lower = |figure: fn(&Self) -> f64| figure(&self).min(figure(&other));
        // What the lagging consumer read counts only beside the producers' rate in the same run.
        let ahead = self.disk_mb_per_second >= other.disk_mb_per_second;
        Self {
            records_per_second: higher(|run| run.records_per_second),
            disk_mb_per_second: higher(|run| run.disk_mb_per_second),
            acknowledged_records_per_second: higher(|run| run.acknowledged_records_per_second),
            acknowledged_mb_per_second: higher(|run| run.acknowledged_mb_per_second),
            lagging_mb_per_second: if ahead { self } else { other }.lagging_mb_per_second,
            cpu_micros_per_record: lower(|run| run.cpu_micros_per_record),
            process_cpu_micros_per_record: lower(|run| run.process_cpu_micros_per_record),
            cpu_seconds_per_gb: lower(|run| run.cpu_seconds_per_gb),
            compiler_share: lower(|run| run.compiler_share),
            acknowledgement: self.acknowledgement.best(other.acknowledgement),
            end_to_end: self.end_to_end.zip(other.end_to_end).map(|(a, b)| a.best(b)),
            resident_mb: lower(|run| run.resident_mb),
        }
    }
}

impl Percentiles {
    fn of(latencies: &Latencies) -> Self {
        let at = |quantile| latencies.at(quantile).as_secs_f64() * 1e3;
        Self { p50: at(0.5), p99: at(0.99), p999: at(0.999), max: at(1.0) }
    }

    fn best(self, other: Self) -> Self {
        if self.p99 <= other.p99 { self } else { other }
    }
}
