//! The client programs under `interop/`: fetching what they need, and building them.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use parking_lot::Mutex;

use crate::kafka::Kafka;
use crate::{process, workspace};

/// A program of `interop/java`. All are compiled together, with every warning as an error.
pub fn java(main_class: &str) -> Result<Command> {
    let kafka = Kafka::fetch()?;
    let inputs = ["interop/kafka/pom.xml", "interop/java/Driver.java", "interop/java/Member.java"]
        .map(workspace::path);
    let classes = workspace::cached("java", &inputs, |classes| {
        let flags = ["--release", "17", "-proc:none", "-Xlint:all", "-Werror", "-d"];
        process::run(kafka.compiler().args(flags).arg(classes).args(&inputs[1..]))
    })?;
    Ok(kafka.program(&classes, main_class))
}

/// Python in `interop/python`, with the packages of its `requirements.txt`.
pub fn python() -> Result<Command> {
    let requirements = [workspace::path("interop/python/requirements.txt")];
    let environment = workspace::cached("python", &requirements, |environment| {
        process::run(Command::new("python3").args(["-m", "venv"]).arg(environment))?;
        process::run(
            Command::new(environment.join("bin/pip"))
                .args(["install", "--quiet", "--disable-pip-version-check", "--requirement"])
                .args(&requirements),
        )
    })?;
    let mut python = Command::new(environment.join("bin/python"));
    python.current_dir(workspace::path("interop/python"));
    Ok(python)
}

/// Node in a copy of `interop/node` that has its packages, since Node looks for them beside a
/// script.
pub fn node() -> Result<Command> {
    let files = [
        ".npmrc",
        "eslint.config.js",
        "member.js",
        "package-lock.json",
        "package.json",
        "tsconfig.json",
    ];
    let inputs = files.map(|file| workspace::path("interop/node").join(file));
    let copy = workspace::cached("node", &inputs, |copy| {
        for (file, input) in files.iter().zip(&inputs) {
            fs::copy(input, copy.join(file))?;
        }
        let install = ["ci", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"];
        process::run(Command::new("npm").args(install).current_dir(copy))
    })?;
    let mut node = Command::new("node");
    node.current_dir(copy);
    Ok(node)
}

/// The `go` tool, in `interop/go`.
pub fn go() -> Command {
    let mut go = Command::new("go");
    go.current_dir(workspace::path("interop/go"));
    go
}

/// Builds a package of `interop/go`, once in a run. Go itself knows when there is nothing to do.
pub fn go_binary(package: &str) -> Result<PathBuf> {
    static BUILT: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    let binary = workspace::target().join("xtask/go").join(package);
    let mut built = BUILT.lock();
    if !built.contains(&binary) {
        process::run(
            go().args(["build", "-buildvcs=false", "-o"]).arg(&binary).arg(format!("./{package}")),
        )?;
        built.insert(binary.clone());
    }
    Ok(binary)
}
