//! The results as Markdown tables on standard output, each row printed once it is known.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use super::figures::{Figures, Percentiles};
use super::reading::Reading;
use super::rig::Side;
use super::session::WARM;
use super::start_up::StartUp;
use super::targets::{self, Row, Verdict};
use super::workloads::Workload;
use super::{Options, START_UP, machine};

/// Each column's title and least width. The first two are text, and the others numbers.
type Columns = [(&'static str, usize)];

const FIGURES: &Columns = &[
    ("workload", 16),
    ("side", 23),
    ("records/s", 9),
    ("MB/s on disk (acked)", 0),
    ("CPU µs/record (process)", 0),
    ("CPU s/GB", 0),
    ("ack p50 / p99 / p99.9 / max, ms", 0),
    ("end to end, ms", 29),
    ("RSS MB", 0),
];

const READINGS: &Columns =
    &[("workload", 18), ("figure", 38), ("Ottla", 7), ("Kafka", 7), ("Ottla ÷ Kafka", 0)];

const STARTS: &Columns = &[("side", 5), ("figure", 40), ("value", 6)];

const TARGETS: &Columns =
    &[("workload", 18), ("figure", 38), ("Ottla", 6), ("target", 6), ("verdict", 0)];

pub struct Report {
    has_rows: bool,
    verdicts: Vec<(&'static str, Verdict)>,
    notes: Vec<String>,
}

impl Report {
    pub fn new(options: &Options, directory: &Path) -> Result<Self> {
        let Options { runs, seconds, .. } = options;
        println!("{}. Best of {runs} x {seconds:?}.", machine::description()?);
        eprintln!("the data goes to {}", directory.display());
        if options.journalled {
            println!("The data is on a loop-mounted ext4 with a journal.");
        }
        if let Some(delay) = options.sync_delay {
            println!("Each fsync and fdatasync takes {delay:?} longer.");
        }
        for (key, value) in &options.settings {
            println!("Ottla runs with `{key}={value}`.");
        }
        if cfg!(debug_assertions) {
            println!("The load generator is a debug build, so these figures mean nothing.");
        }
        Ok(Self { has_rows: false, verdicts: Vec::new(), notes: Vec::new() })
    }

    pub fn row(&mut self, workload: &Workload, row: &Row) {
        let Row { side, figures, with_lagging_consumer } = row;
        let name = workload.name;
        if !std::mem::replace(&mut self.has_rows, true) {
            print_head(FIGURES);
        }
        print_figures(name, &side.to_string(), figures);
        if let Some(lagged) = with_lagging_consumer {
            print_figures(name, &format!("{side} with consumer"), lagged);
            print_ratios(name, &format!("{side} with ÷ without"), lagged, figures);
            let rate = number(lagged.lagging_mb_per_second);
            self.notes.push(format!("{name}: the consumer read {rate} MB/s from {side}."));
        }
        if figures.compiler_share >= WARM {
            let percent = number(figures.compiler_share * 100.0);
            self.notes.push(format!("{name}: {side} was not warm; compilers took {percent}%."));
        }
    }

    /// Sets Ottla's row against each of the others, and against the workload's target.
    pub fn compare(&mut self, workload: &Workload, rows: &[Row]) {
        if let Some(ottla) = rows.iter().find(|row| row.side == Side::Ottla) {
            for other in rows.iter().filter(|row| row.side != Side::Ottla) {
                let label = format!("Ottla ÷ {}", other.side);
                print_ratios(
                    workload.name,
                    &label,
                    ottla.under_full_load(),
                    other.under_full_load(),
                );
            }
        }
        self.record(workload.name, targets::judge(workload.goal, rows).unwrap_or_default());
    }

    pub fn readings(&mut self, sides: &[(Side, Vec<Reading>)]) {
        let Some((_, first)) = sides.first().filter(|(_, first)| !first.is_empty()) else { return };
        print_head(READINGS);
        for (index, &Reading { row, what, .. }) in first.iter().enumerate() {
            let of = |wanted| Some(&sides.iter().find(|(side, _)| *side == wanted)?.1[index]);
            let (ottla, kafka) = (of(Side::Ottla), of(Side::Kafka));
            let both = ottla.zip(kafka).filter(|(ottla, _)| ottla.value > 0.0);
            let ratio = both.map(|(ottla, kafka)| format!("{:.2}x", ottla.value / kafka.value));
            let [ours, theirs] = [ottla, kafka].map(|side| side.map(|side| number(side.value)));
            let values = [ours, theirs, ratio].map(Option::unwrap_or_default);
            print_row(READINGS, [row, what, &values[0], &values[1], &values[2]]);
            let verdict = ottla.and_then(|ottla| targets::judge_reading(ottla, kafka));
            self.verdicts.extend(verdict.map(|verdict| (row, verdict)));
        }
    }

    pub fn start_up(&mut self, sides: &[(Side, StartUp)]) {
        if !sides.is_empty() {
            print_head(STARTS);
        }
        for (side, start_up) in sides {
            let print =
                |figure: String, value| print_row(STARTS, [side.to_string(), figure, value]);
            let seconds = |time: Duration| format!("{:.2}", time.as_secs_f64());
            print("seconds to serve, fresh".into(), seconds(start_up.fresh));
            let killed = format!("seconds to serve, after kill -9, {:.1} GB", start_up.written_gb);
            print(killed, seconds(start_up.after_kill));
            for (when, idle) in
                [("fresh", &start_up.idle), ("after load", &start_up.idle_after_load)]
            {
                print(format!("idle RSS MB, {when}"), number(idle.resident_mb));
                print(format!("idle % of a core, {when}"), format!("{:.1}", idle.percent_of_core));
                print(
                    format!("idle wake-ups a second, {when}"),
                    format!("{:.1}", idle.wake_ups_per_second),
                );
            }
        }
        for (_, ottla) in sides.iter().filter(|(side, _)| *side == Side::Ottla) {
            self.record(START_UP, targets::judge_start_up(ottla));
        }
    }

    pub fn finish(self) {
        if !self.verdicts.is_empty() {
            print_head(TARGETS);
        }
        for (name, verdict) in &self.verdicts {
            let (measured, bound) = (number(verdict.measured), verdict.bound.to_string());
            print_row(TARGETS, [name, verdict.what, &measured, &bound, outcome(verdict)]);
        }
        if !self.notes.is_empty() {
            println!("\n- {}", self.notes.join("\n- "));
        }
    }

    fn record(&mut self, name: &'static str, verdicts: Vec<Verdict>) {
        for verdict in verdicts {
            let Verdict { what, measured, bound } = &verdict;
            eprintln!("  {what}: {}, target {bound}: {}", number(*measured), outcome(&verdict));
            self.verdicts.push((name, verdict));
        }
    }
}

fn outcome(verdict: &Verdict) -> &'static str {
    if verdict.is_met() { "met" } else { "MISSED" }
}

fn print_figures(workload: &str, side: &str, figures: &Figures) {
    print_cells(workload, side, |figure| figure(figures).map(number));
}

fn print_ratios(workload: &str, label: &str, above: &Figures, below: &Figures) {
    print_cells(workload, label, |figure| Some(format!("{:.2}x", figure(above)? / figure(below)?)));
}

/// Picks one number from a side's figures, if it has that one.
type Figure<'a> = &'a dyn Fn(&Figures) -> Option<f64>;

fn print_cells(workload: &str, side: &str, show: impl Fn(Figure) -> Option<String>) {
    let one = |figure: fn(&Figures) -> f64| show(&|f| Some(figure(f))).unwrap_or_default();
    let pair = |first, second| format!("{} ({})", one(first), one(second));
    let latency = |of: fn(&Figures) -> Option<Percentiles>| {
        let points: [fn(Percentiles) -> f64; 4] = [|p| p.p50, |p| p.p99, |p| p.p999, |p| p.max];
        let shown: Vec<_> = points.iter().filter_map(|at| show(&|f| of(f).map(at))).collect();
        shown.join(" / ")
    };
    let cells = [
        workload.to_owned(),
        side.to_owned(),
        one(|f| f.records_per_second),
        pair(|f| f.disk_mb_per_second, |f| f.acknowledged_mb_per_second),
        pair(|f| f.cpu_micros_per_record, |f| f.process_cpu_micros_per_record),
        one(|f| f.cpu_seconds_per_gb),
        latency(|f| Some(f.acknowledgement)),
        latency(|f| f.end_to_end),
        one(|f| f.resident_mb),
    ];
    print_row(FIGURES, cells);
}

fn print_head(columns: &Columns) {
    println!();
    print_row(columns, columns.iter().map(|(title, _)| title));
    let rules = widths(columns).enumerate().map(|(index, width)| match index {
        0 | 1 => "-".repeat(width),
        _ => "-".repeat(width - 1) + ":",
    });
    print_row(columns, rules);
}

fn print_row(columns: &Columns, cells: impl IntoIterator<Item = impl std::fmt::Display>) {
    let cells = cells.into_iter().zip(widths(columns)).enumerate();
    let padded = cells.map(|(index, (cell, width))| match index {
        0 | 1 => format!("{cell:<width$}"),
        _ => format!("{cell:>width$}"),
    });
    println!("| {} |", padded.collect::<Vec<_>>().join(" | "));
}

fn widths(columns: &Columns) -> impl Iterator<Item = usize> {
    columns.iter().map(|(title, least)| title.chars().count().max(*least))
}

/// Three significant digits, or the whole number if it has more.
fn number(value: f64) -> String {
    let decimals = [100.0, 10.0, 1.0].iter().take_while(|&&limit| value < limit).count();
    format!("{value:.decimals$}")
}
