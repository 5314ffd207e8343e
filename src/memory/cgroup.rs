//! The limits that a container, or a batch system such as Slurm, sets on a Linux process.

use std::fs::read_to_string;
use std::path::Path;

/// The bytes left under the tightest limit of this process's control group and those above it.
pub(super) fn room() -> Option<u64> {
    room_under(Path::new("/sys/fs/cgroup"), &read_to_string("/proc/self/cgroup").ok()?)
}

fn room_under(root: &Path, memberships: &str) -> Option<u64> {
    let room_for = |membership: &str| {
        let (controllers, path) = membership.split_once(':')?.1.split_once(":/")?;
        let (root, limit, used) = match controllers {
            "" => (root.to_owned(), "memory.max", "anon "),
            "memory" => (root.join("memory"), "memory.limit_in_bytes", "total_rss "),
            _ => return None,
        };
        // The page cache does not count as used, since the kernel would evict it.
        let room_in = |group: &Path| {
            let read = |name| read_to_string(root.join(group).join(name)).ok();
            let limit: u64 = read(limit)?.trim().parse().ok()?;
            let statistics = read("memory.stat")?;
            let used = statistics.lines().find_map(|line| line.strip_prefix(used))?;
            Some(limit.saturating_sub(used.parse().ok()?))
        };
        Path::new(path).ancestors().filter_map(room_in).min()
    };
    memberships.lines().filter_map(room_for).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_limit_above_the_process_counts() {
        let root = std::env::temp_dir().join(format!("clustrs-cgroup-{}", std::process::id()));
        for (group, file, limit, statistics) in [
            ("job", "memory.max", "1000\n", "anon_thp 1\nanon 300\nfile 600\n"),
            ("job/step", "memory.max", "900\n", "anon 100\n"),
            ("job/step/task", "memory.max", "max\n", "anon 100\n"),
            ("memory", "memory.limit_in_bytes", "500\n", "rss 1\ntotal_rss 50\n"),
        ] {
            std::fs::create_dir_all(root.join(group)).unwrap();
            std::fs::write(root.join(group).join(file), limit).unwrap();
            std::fs::write(root.join(group).join("memory.stat"), statistics).unwrap();
        }
        assert_eq!(room_under(&root, "0::/job/step/task\n"), Some(700));
        // A container may see the host's path, though its own group is mounted as the root.
        assert_eq!(room_under(&root, "5:cpu:/job\n4:memory:/docker/abc\n0::/\n"), Some(450));
        assert_eq!(room_under(&root, "0::/\n"), None);
        std::fs::remove_dir_all(root).unwrap();
    }
}
