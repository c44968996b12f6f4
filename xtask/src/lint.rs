//! `cargo xtask lint`: the formatters and linters of every language in the repository.

use std::process::Command;

use anyhow::{Result, ensure};

use crate::process::{self, run};
use crate::{programs, workspace};

type Linter = fn() -> Result<()>;

const LINTERS: [(&str, Linter); 6] = [
    ("Rust", rust),
    ("Python", python),
    ("Go", go),
    ("Java", java),
    ("JavaScript", javascript),
    ("shell", shell),
];

/// Runs them all, even after one has failed.
pub fn lint() -> Result<()> {
    let mut failed = Vec::new();
    for (language, linter) in LINTERS {
        println!("linting {language}");
        if let Err(error) = linter() {
            eprintln!("{error:#}");
            failed.push(language);
        }
    }
    ensure!(failed.is_empty(), "lints failed for {}", failed.join(", "));
    Ok(())
}

fn rust() -> Result<()> {
    run(workspace::cargo().args(["fmt", "--all", "--check"]))?;
    let clippy = ["clippy", "--locked", "--workspace", "--all-targets", "--", "-D", "warnings"];
    run(workspace::cargo().args(clippy))
}

fn python() -> Result<()> {
    run(programs::python()?.args(["-m", "ruff", "format", "--check", "--no-cache"]))?;
    run(programs::python()?.args(["-m", "ruff", "check", "--no-cache"]))?;
    let cache = workspace::target().join("xtask/mypy");
    run(programs::python()?.args(["-m", "mypy", "--strict", ".", "--cache-dir"]).arg(cache))
}

fn go() -> Result<()> {
    let mut gofmt = Command::new("gofmt");
    let changes = process::capture(gofmt.arg("-l").arg(workspace::path("interop/go")), b"")?;
    let files = changes.success()?;
    ensure!(files.is_empty(), "gofmt would change:\n{files}");
    run(programs::go().args(["vet", "./..."]))
}

fn java() -> Result<()> {
    programs::java("Driver").map(drop)
}

fn javascript() -> Result<()> {
    run(programs::node()?.args([
        "node_modules/.bin/prettier",
        "--check",
        "--log-level=warn",
        ".",
    ]))?;
    run(programs::node()?.args(["node_modules/.bin/eslint", "--max-warnings=0"]))?;
    run(programs::node()?.arg("node_modules/.bin/tsc"))
}

fn shell() -> Result<()> {
    run(Command::new("shellcheck").arg(workspace::path(".ci/run")))
}
