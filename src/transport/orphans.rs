//! Ends the descendants of a host that left its process group. Only Linux can do this.

use std::collections::HashSet;

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, getpid, kill_process, waitid};

use super::processes;

/// While it lives, orphaned descendants become this process's own children. Dropping it kills them.
pub(crate) struct Orphans {
    /// The process groups that were there before any host, such as that of `tee` in `> >(tee log)`.
    /// A host starts in a group of its own, so nothing in these was started by the gate.
    inherited: HashSet<i32>,
}

impl Orphans {
    pub(crate) fn adopt() -> Self {
        #[cfg(target_os = "linux")]
        let _ = rustix::process::set_child_subreaper(Some(getpid()));
        Self { inherited: processes::all().map(|process| process.group).collect() }
    }
}

impl Drop for Orphans {
    fn drop(&mut self) {
        const MOST_GENERATIONS: usize = 64;
        let this_process = getpid().as_raw_nonzero().get();
        for _ in 0..MOST_GENERATIONS {
            let orphans = processes::all().filter(|process| {
                process.parent == this_process && !self.inherited.contains(&process.group)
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
