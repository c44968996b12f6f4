//! The rows of the benchmark, and what Ottla aims for on each.

use ottla_records::Codec;

use super::load::{Shape, Values};

pub struct Workload {
    pub name: &'static str,
    pub shape: Shape,
    pub goal: Goal,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Goal {
    /// At least this many times Kafka's records per CPU second, and no less throughput to disk.
    RecordsPerCpu(f64),
    /// At most this many times Kafka's end-to-end p99.
    EndToEndP99(f64),
    /// At most this many times the round trip of a Kafka that syncs.
    RoundTrip(f64),
    /// A lagging consumer does not slow the producers.
    Undisturbed,
}

pub const BULK: Shape = Shape {
    partitions: 16,
    connections: 4,
    in_flight: 5,
    batches: 16,
    records: 16,
    values: Values::Random(1000),
    codec: Codec::Uncompressed,
    requests_per_second: None,
    tailing_consumers: 0,
};
const SMALL_RECORDS: Shape = Shape { records: 148, values: Values::Random(100), ..BULK };
const LZ4: Shape = Shape { records: 200, values: Values::Json(200), codec: Codec::Lz4, ..BULK };
const ZSTD: Shape = Shape { codec: Codec::Zstd, ..LZ4 };
const UNBATCHED: Shape = Shape { connections: 64, batches: 1, records: 1, ..SMALL_RECORDS };
const TAIL: Shape = Shape { tailing_consumers: 1, ..BULK };
const PACED_LIGHT: Shape = Shape {
    connections: 8,
    batches: 1,
    records: 1,
    values: Values::Random(200),
    requests_per_second: Some(2000),
    ..TAIL
};
const PACED_HEAVY: Shape = Shape {
    partitions: 100,
    connections: 8,
    batches: 25,
    records: 4,
    requests_per_second: Some(1000),
    ..TAIL
};

/// Between them, these reach the code that any workload makes Kafka run.
pub const WARM_UP_MIX: [Shape; 6] = [UNBATCHED, TAIL, LZ4, PACED_HEAVY, SMALL_RECORDS, ZSTD];

pub const WORKLOADS: [Workload; 15] = [
    row("bulk", BULK, Goal::RecordsPerCpu(3.0)),
    row("large-batches", Shape { batches: 4, records: 250, ..BULK }, Goal::RecordsPerCpu(2.0)),
    row("small-records", SMALL_RECORDS, Goal::RecordsPerCpu(3.0)),
    row("lz4", LZ4, Goal::RecordsPerCpu(2.0)),
    row("zstd", ZSTD, Goal::RecordsPerCpu(1.5)),
    row("unbatched", UNBATCHED, Goal::RecordsPerCpu(3.0)),
    row("tail-1", TAIL, Goal::RecordsPerCpu(2.5)),
    row("tail-4", Shape { tailing_consumers: 4, ..BULK }, Goal::RecordsPerCpu(2.0)),
    row("paced-light", PACED_LIGHT, Goal::EndToEndP99(1.5)),
    row("paced-heavy", PACED_HEAVY, Goal::EndToEndP99(0.5)),
    row(
        "one-at-a-time",
        Shape { partitions: 1, connections: 1, in_flight: 1, ..UNBATCHED },
        Goal::RoundTrip(0.6),
    ),
    row("lagging-paced", Shape { requests_per_second: Some(800), ..BULK }, Goal::Undisturbed),
    row("lagging-flat-out", BULK, Goal::Undisturbed),
    // Last, so that no other row finds Kafka's heap in the state that these leave it in.
    row(
        "1000-partitions",
        Shape { partitions: 1000, batches: 100, records: 4, ..BULK },
        Goal::RecordsPerCpu(5.0),
    ),
    row(
        "5000-partitions",
        Shape { partitions: 5000, batches: 250, records: 1, ..BULK },
        Goal::RecordsPerCpu(10.0),
    ),
];

const fn row(name: &'static str, shape: Shape, goal: Goal) -> Workload {
    Workload { name, shape, goal }
}
