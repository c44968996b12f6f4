//! How much memory this process may use.

#[cfg(any(target_os = "linux", test))]
use std::path::Path;

/// The machine's memory, or the limit of our control group if that is lower.
#[cfg(target_os = "linux")]
pub fn usable() -> u64 {
    let system = rustix::system::sysinfo();
    let installed = (system.totalram as u128 * u128::from(system.mem_unit)) as u64;
    let read = |path: &Path| std::fs::read_to_string(path).ok();
    cgroup_limit(read).map_or(installed, |limit| limit.min(installed))
}

/// Other systems are for development, and any such machine has this much.
#[cfg(not(target_os = "linux"))]
pub fn usable() -> u64 {
    4 << 30
}

/// The lowest limit on our group or on one above it. A container may see its own group mounted
/// as the root while its path is still the host's, which the walk upwards covers too.
#[cfg(any(target_os = "linux", test))]
fn cgroup_limit(read: impl Fn(&Path) -> Option<String>) -> Option<u64> {
    let memberships = read(Path::new("/proc/self/cgroup"))?;
    let groups = memberships.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let group = Path::new(group.trim_start_matches('/'));
        if controllers.is_empty() {
            Some(("/sys/fs/cgroup", group, "memory.max"))
        } else {
            let version_1 = ("/sys/fs/cgroup/memory", group, "memory.limit_in_bytes");
            controllers.split(',').any(|name| name == "memory").then_some(version_1)
        }
    });
    groups
        .flat_map(|(mount, group, file)| {
            group.ancestors().map(move |group| Path::new(mount).join(group).join(file))
        })
        .filter_map(|path| read(&path)?.trim().parse().ok())
        .min()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit_given(files: &[(&str, &str)]) -> Option<u64> {
        cgroup_limit(|path| {
            files.iter().find(|(name, _)| Path::new(name) == path).map(|(_, text)| text.to_string())
        })
    }

    #[test]
    fn the_lowest_limit_above_us_counts() {
        let files = [
            ("/proc/self/cgroup", "0::/a/b/c\n"),
            ("/sys/fs/cgroup/a/b/c/memory.max", "max\n"),
            ("/sys/fs/cgroup/a/b/memory.max", "900\n"),
            ("/sys/fs/cgroup/a/memory.max", "500\n"),
        ];
        assert_eq!(limit_given(&files), Some(500));
        assert_eq!(limit_given(&files[..2]), None);
    }

    #[test]
    fn a_version_1_container_finds_its_limit_at_the_root() {
        let files = [
            ("/proc/self/cgroup", "5:cpu,cpuacct:/docker/x\n4:memory:/docker/x\n"),
            ("/sys/fs/cgroup/memory/memory.limit_in_bytes", "700\n"),
        ];
        assert_eq!(limit_given(&files), Some(700));
    }
}
