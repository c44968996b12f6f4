//! `cargo xtask interop`: real clients against a real broker. See `interop/README.md`.

mod driver;
mod groups;
mod kcat;
mod libraries;
mod record;
mod stage;
mod stored;
mod tools;

use std::fmt::Debug;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::broker::{Broker, Kind, Options};
use crate::{crash, workspace};
pub use stage::Stage;

#[derive(clap::Args)]
pub struct Arguments {
    /// The broker to test. Kafka shows whether a test expects the right thing
    #[arg(long, default_value = "ottla")]
    against: Kind,
    /// Run only the tests whose names contain this
    filter: Option<String>,
}

type Body = dyn Fn(&mut Stage) -> Result<()>;

struct Test {
    name: String,
    body: Box<Body>,
}

impl Test {
    fn new(name: impl Into<String>, body: impl Fn(&mut Stage) -> Result<()> + 'static) -> Self {
        Self { name: name.into(), body: Box::new(body) }
    }
}

pub fn run(Arguments { against, filter }: Arguments) -> Result<()> {
    let crash = Test::new("crash.kill-9", move |_| crash::survive(against, 3).map(drop));
    let filter = filter.unwrap_or_default();
    let mut tests: Vec<Test> =
        [libraries::tests(), tools::tests(), kcat::tests(), groups::tests(), vec![crash]]
            .into_iter()
            .flatten()
            .filter(|test| test.name.contains(&filter))
            .collect();
    tests.extend(groups::churn::test(against, &filter));
    ensure!(!tests.is_empty(), "no test has {filter:?} in its name");

    workspace::keeping_evidence("interop", |directory| {
        // A test that misspells its topic should fail.
        let options = Options::new(against, directory).setting("auto.create.topics.enable", false);
        let mut broker = Broker::start(groups::with_quick_heartbeats(options))?;
        let failed = run_tests(&tests, &mut broker)?;
        println!("{} passed, {failed} failed", tests.len() - failed);
        ensure!(failed == 0, "{against} failed the interop tests");
        broker.stop()
    })
}

/// Returns how many failed.
fn run_tests(tests: &[Test], broker: &mut Broker) -> Result<usize> {
    let mut stage = Stage::new(broker.address());
    let mut failed = 0;
    for Test { name, body } in tests {
        let start = Instant::now();
        stage.begin(name);
        match body(&mut stage) {
            Ok(()) => println!("ok      {name} ({:.1} s)", start.elapsed().as_secs_f64()),
            Err(error) => {
                println!("FAILED  {name}: {error:#}");
                failed += 1;
                // A driver may be stuck in a command.
                stage = Stage::new(broker.address());
            }
        }
        broker.check_running().with_context(|| format!("the broker did not outlive {name}"))?;
    }
    Ok(failed)
}

fn expect_eq<T: PartialEq + Debug>(what: &str, actual: T, expected: T) -> Result<()> {
    ensure!(actual == expected, "{what}: got {actual:?}, expected {expected:?}");
    Ok(())
}

/// Like [`expect_eq`], but shows only the first difference.
fn expect_all_eq<T: PartialEq + Debug>(
    what: &str,
    actual: impl IntoIterator<Item = T>,
    expected: impl IntoIterator<Item = T>,
) -> Result<()> {
    let (mut actual, mut expected) = (actual.into_iter(), expected.into_iter());
    for index in 0_usize.. {
        match (actual.next(), expected.next()) {
            (None, None) => break,
            (got, wanted) if got == wanted => {}
            (got, wanted) => return expect_eq(&format!("{what}, number {index}"), got, wanted),
        }
    }
    Ok(())
}
