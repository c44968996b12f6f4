//! What Linux says about the machine and about one process.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::time::{ClockId, clock_gettime};

/// The time that all cores have spent working since boot, the kernel's threads and interrupts
/// included. Time that a hypervisor took away is left out.
pub fn busy_time() -> Result<Duration> {
    const USER_NICE_SYSTEM_IRQ_SOFTIRQ: [usize; 5] = [1, 2, 3, 6, 7];
    sum_of_ticks(&read("/proc/stat")?, &USER_NICE_SYSTEM_IRQ_SOFTIRQ)
}

/// The CPU time of this process, which is the load generator.
pub fn own_cpu_time() -> Result<Duration> {
    Ok(clock_gettime(ClockId::ProcessCPUTime).try_into()?)
}

/// The bytes that may still be written under `directory`.
pub fn free_space(directory: &Path) -> Result<u64> {
    let stats = rustix::fs::statvfs(directory)?;
    Ok(stats.f_bavail * stats.f_frsize)
}

/// Such as "2 x AMD EPYC, 25 GB of memory, Linux 6.1".
pub fn description() -> Result<String> {
    let cores = std::thread::available_parallelism()?;
    let processors = read("/proc/cpuinfo")?;
    let model = value_of("model name", &processors).unwrap_or("unnamed CPU");
    let memory = bytes_of("MemTotal", &read("/proc/meminfo")?)? as f64 / 1e9;
    let kernel = read("/proc/sys/kernel/osrelease")?;
    Ok(format!("{cores} x {model}, {memory:.0} GB of memory, Linux {}", kernel.trim()))
}

/// A running process, by its id.
#[derive(Clone, Copy)]
pub struct Observed(pub u32);

/// Indexes into the part of a `stat` file that follows the name.
const USER_AND_SYSTEM_TIME: [usize; 2] = [11, 12];
const START_TIME: [usize; 1] = [19];

impl Observed {
    pub fn cpu_time(self) -> Result<Duration> {
        sum_of_ticks(after_name(&self.file("stat")?), &USER_AND_SYSTEM_TIME)
    }

    /// The CPU time of a JVM's just-in-time compilers. It is zero for any other process.
    pub fn compiler_time(self) -> Result<Duration> {
        let threads = self.file_of_each_thread("stat")?;
        let compilers = threads.iter().filter(|stat| stat.contains(" CompilerThre"));
        compilers.map(|stat| sum_of_ticks(after_name(stat), &USER_AND_SYSTEM_TIME)).sum()
    }

    /// How often its present threads have gone to sleep, and so been woken.
    pub fn wake_ups(self) -> Result<u64> {
        let threads = self.file_of_each_thread("status")?;
        threads.iter().map(|status| number_of("voluntary_ctxt_switches", status)).sum()
    }

    pub fn resident_bytes(self) -> Result<u64> {
        bytes_of("VmRSS", &self.file("status")?)
    }

    /// The time since it was spawned, to a hundredth of a second.
    pub fn age(self) -> Result<Duration> {
        let uptime = read("/proc/uptime")?;
        let uptime = Duration::try_from_secs_f64(uptime.split(' ').next().unwrap_or("").parse()?)?;
        Ok(uptime.saturating_sub(sum_of_ticks(after_name(&self.file("stat")?), &START_TIME)?))
    }

    fn file(self, name: &str) -> Result<String> {
        read(&format!("/proc/{}/{name}", self.0))
    }

    fn file_of_each_thread(self, name: &str) -> Result<Vec<String>> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.0))?;
        // A thread may end while we look.
        Ok(threads.filter_map(|t| fs::read_to_string(t.ok()?.path().join(name)).ok()).collect())
    }
}

fn read(path: &str) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("reading {path}"))
}

/// The name is in parentheses, and may itself hold spaces and parentheses.
fn after_name(stat: &str) -> &str {
    stat.rsplit_once(')').map_or(stat, |(_, rest)| rest)
}

fn sum_of_ticks(words: &str, indexes: &[usize]) -> Result<Duration> {
    let mut ticks = 0;
    for &index in indexes {
        ticks +=
            words.split_whitespace().nth(index).context("a short stat file")?.parse::<u64>()?;
    }
    Ok(Duration::from_secs_f64(ticks as f64 / rustix::param::clock_ticks_per_second() as f64))
}

fn value_of<'a>(key: &str, lines: &'a str) -> Option<&'a str> {
    let mut pairs = lines.lines().filter_map(|line| line.split_once(':'));
    pairs.find(|(name, _)| name.trim() == key).map(|(_, value)| value.trim())
}

fn number_of(key: &str, lines: &str) -> Result<u64> {
    let value = value_of(key, lines).with_context(|| format!("/proc does not give {key}"))?;
    Ok(value.trim_end_matches(" kB").parse()?)
}

fn bytes_of(key: &str, lines: &str) -> Result<u64> {
    Ok(number_of(key, lines)? * 1024)
}
