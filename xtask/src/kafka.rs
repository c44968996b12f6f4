//! Apache Kafka itself, fetched with Maven: its broker, its tools and its Java client.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::{process, workspace};

/// The heap, collector and compiler flags that `kafka-server-start.sh` runs a broker with.
const BROKER_FLAGS: [&str; 7] = [
    "-Xms1G",
    "-Xmx1G",
    "-XX:+UseG1GC",
    "-XX:MaxGCPauseMillis=20",
    "-XX:InitiatingHeapOccupancyPercent=35",
    "-XX:+ExplicitGCInvokesConcurrent",
    "-XX:MaxInlineLevel=15",
];

/// For programs whose whole life is mostly the start of the JVM.
const SHORT_RUN_FLAGS: [&str; 3] = ["-Xmx512M", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"];

/// Kafka's jars, and the Java to run them with.
pub struct Kafka {
    jars: PathBuf,
    java_home: Option<PathBuf>,
}

impl Kafka {
    /// Fetches the jars, unless an earlier run has.
    pub fn fetch() -> Result<Self> {
        let pom = workspace::path("interop/kafka/pom.xml");
        let jars = workspace::cached("kafka", std::slice::from_ref(&pom), |directory| {
            process::run(
                Command::new("mvn")
                    .args(["--quiet", "--batch-mode", "dependency:copy-dependencies", "--file"])
                    .arg(&pom)
                    .arg(format!("-DoutputDirectory={}", directory.display())),
            )
        })?;
        Ok(Self { jars, java_home: newest_java_home() })
    }

    /// The broker, on a settings file whose log directory has been formatted.
    pub fn broker(&self, settings: &Path) -> Command {
        let mut java = self.java(self.classpath());
        java.args(BROKER_FLAGS).arg("kafka.Kafka").arg(settings);
        java
    }

    /// Formats the log directory that a settings file names.
    pub fn format(&self, settings: &Path) -> Command {
        let mut tool = self.tool("kafka.tools.StorageTool");
        tool.args(["format", "--cluster-id", "b3R0bGEteHRhc2sta2Fmaw", "--config"]).arg(settings);
        tool
    }

    /// One of the command-line tools, by its main class.
    pub fn tool(&self, main_class: &str) -> Command {
        let mut java = self.java(self.classpath());
        java.args(SHORT_RUN_FLAGS).arg(main_class);
        java
    }

    /// A program of ours that uses the Java client.
    pub fn program(&self, classes: &Path, main_class: &str) -> Command {
        let mut classpath = self.classpath();
        classpath.extend([":".as_ref(), classes.as_os_str()]);
        let mut java = self.java(classpath);
        java.args(SHORT_RUN_FLAGS).arg(main_class);
        java
    }

    /// `javac`, for such a program.
    pub fn compiler(&self) -> Command {
        let mut javac = self.jdk_program("javac");
        javac.arg("-cp").arg(self.classpath());
        javac
    }

    fn classpath(&self) -> OsString {
        self.jars.join("*").into()
    }

    fn java(&self, classpath: OsString) -> Command {
        let logging = workspace::path("interop/kafka/log4j2.properties");
        let mut java = self.jdk_program("java");
        java.arg("-cp").arg(classpath);
        java.arg(format!("-Dlog4j2.configurationFile={}", logging.display()));
        // Newer Javas warn of the codecs' native code, and older ones lack the flags that allow it.
        java.args([
            "-XX:+IgnoreUnrecognizedVMOptions",
            "--enable-native-access=ALL-UNNAMED",
            "--sun-misc-unsafe-memory-access=allow",
        ]);
        java
    }

    fn jdk_program(&self, name: &str) -> Command {
        Command::new(
            self.java_home.as_ref().map_or(name.into(), |home| home.join("bin").join(name)),
        )
    }
}

/// Kafka is fastest on the newest Java, and a comparison should show it at its best.
fn newest_java_home() -> Option<PathBuf> {
    let installed = fs::read_dir("/usr/lib/jvm").into_iter().flatten().flatten();
    installed
        .map(|entry| entry.path())
        .chain(std::env::var_os("JAVA_HOME").map(PathBuf::from))
        .filter(|home| home.join("bin/javac").exists())
        .filter_map(|home| Some((major_version(&home)?, home)))
        .max()
        .map(|(_, home)| home)
}

fn major_version(java_home: &Path) -> Option<u32> {
    let release = fs::read_to_string(java_home.join("release")).ok()?;
    let version = release.lines().find_map(|line| line.strip_prefix("JAVA_VERSION=\""))?;
    version.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}
