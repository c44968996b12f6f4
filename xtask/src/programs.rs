//! The client programs under `interop/`: fetching what they need, and building them.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::kafka::Kafka;
use crate::{process, workspace};

/// The Java driver, compiled with every warning as an error.
pub fn java() -> Result<Command> {
    let kafka = Kafka::fetch()?;
    let inputs = ["interop/java/Driver.java", "interop/kafka/pom.xml"].map(workspace::path);
    let classes = workspace::cached("java", &inputs, |classes| {
        let flags = ["--release", "17", "-proc:none", "-Xlint:all", "-Werror", "-d"];
        process::run(kafka.compiler().args(flags).arg(classes).arg(&inputs[0]))
    })?;
    Ok(kafka.program(&classes, "Driver"))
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

/// The `go` tool, in `interop/go`.
pub fn go() -> Command {
    let mut go = Command::new("go");
    go.current_dir(workspace::path("interop/go"));
    go
}

/// Builds a package of `interop/go`. Go itself knows when there is nothing to do.
pub fn go_binary(package: &str) -> Result<PathBuf> {
    let binary = workspace::target().join("xtask/go").join(package);
    process::run(
        go().args(["build", "-buildvcs=false", "-o"]).arg(&binary).arg(format!("./{package}")),
    )?;
    Ok(binary)
}
