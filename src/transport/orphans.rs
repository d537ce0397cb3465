//! Ends the descendants of a host that left its process group. Only Linux can do this.

use std::{collections::HashSet, fs};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, getpgrp, getpid, kill_process, waitid};

/// While it lives, orphaned descendants become this process's own children. Dropping it kills them.
pub(crate) struct Orphans {
    /// The process groups that were there before any host, such as that of `tee` in `> >(tee log)`.
    /// A host starts in a group of its own, so nothing in these was started by the gate.
    inherited: HashSet<i32>,
}

struct Process {
    id: i32,
    parent: i32,
    group: i32,
}

fn processes() -> impl Iterator<Item = Process> {
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(|entry| {
        let id = entry.file_name().to_str()?.parse().ok()?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        // The name before the last bracket may hold anything.
        let stat = String::from_utf8_lossy(&stat);
        let mut fields = stat.rsplit(')').next()?.split_whitespace().skip(1).map(str::parse);
        Some(Process { id, parent: fields.next()?.ok()?, group: fields.next()?.ok()? })
    })
}

impl Orphans {
    pub(crate) fn adopt() -> Self {
        #[cfg(target_os = "linux")]
        let _ = rustix::process::set_child_subreaper(Some(getpid()));
        let groups = processes().map(|process| process.group);
        Self { inherited: groups.chain([getpgrp().as_raw_nonzero().get()]).collect() }
    }
}

impl Drop for Orphans {
    fn drop(&mut self) {
        const MOST_GENERATIONS: usize = 64;
        let own = getpid().as_raw_nonzero().get();
        for _ in 0..MOST_GENERATIONS {
            let orphans = processes().filter(|process| {
                process.parent == own && !self.inherited.contains(&process.group)
            });
            let orphans: Vec<_> = orphans.filter_map(|process| Pid::from_raw(process.id)).collect();
            if orphans.is_empty() {
                return;
            }
            for pid in orphans {
                let _ = kill_process(pid, Signal::KILL);
                let _ = waitid(WaitId::Pid(pid), WaitIdOptions::EXITED);
            }
        }
    }
}
