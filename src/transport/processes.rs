//! What `/proc` tells of other processes. Where there is none, nothing is found.

use std::{fs, net::SocketAddr, path::Path};

pub(super) struct Process {
    pub id: i32,
    pub parent: i32,
    pub group: i32,
}

pub(super) fn all() -> impl Iterator<Item = Process> {
    // Under `unshare --pid`, `/proc` may be another namespace's, where ids mean other processes.
    let own_id = std::process::id().to_string();
    let is_ours = fs::read_link("/proc/self").is_ok_and(|link| link == Path::new(&own_id));
    let entries = fs::read_dir("/proc").ok().filter(|_| is_ours).into_iter().flatten().flatten();
    entries.filter_map(|entry| Process::with_id(entry.file_name().to_str()?.parse().ok()?))
}

/// The id of the process that has the client's end of a loopback connection.
pub(super) fn holder_of(client: SocketAddr) -> Option<i32> {
    let socket = socket_at(client)?;
    all().find(|process| process.holds(&socket)).map(|process| process.id)
}

/// A process, its parent, and so on.
pub(super) fn lineage(id: i32) -> impl Iterator<Item = Process> {
    std::iter::successors(Process::with_id(id), |process| Process::with_id(process.parent))
}

/// The socket that is bound to this port, as a link in `/proc/ID/fd` spells it.
fn socket_at(address: SocketAddr) -> Option<String> {
    let port = format!(":{:04X}", address.port());
    let tables = ["tcp", "tcp6"].map(|name| fs::read_to_string(format!("/proc/net/{name}")));
    tables.iter().flatten().flat_map(|table| table.lines()).find_map(|row| {
        let columns: Vec<_> = row.split_whitespace().collect();
        let local = columns.get(1)?;
        let inode = columns.get(9)?;
        (local.ends_with(&port) && *inode != "0").then(|| format!("socket:[{inode}]"))
    })
}

impl Process {
    fn with_id(id: i32) -> Option<Self> {
        let stat = fs::read(format!("/proc/{id}/stat")).ok()?;
        // The name before the last bracket may hold anything.
        let stat = String::from_utf8_lossy(&stat);
        let mut fields = stat.rsplit(')').next()?.split_whitespace().skip(1).map(str::parse);
        Some(Self { id, parent: fields.next()?.ok()?, group: fields.next()?.ok()? })
    }

    fn holds(&self, socket: &str) -> bool {
        let mut files =
            fs::read_dir(format!("/proc/{}/fd", self.id)).into_iter().flatten().flatten();
        files.any(|file| fs::read_link(file.path()).is_ok_and(|link| link == Path::new(socket)))
    }

    pub(super) fn argv(&self) -> Vec<String> {
        let bytes = fs::read(format!("/proc/{}/cmdline", self.id)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).split_terminator('\0').map(str::to_owned).collect()
    }
}
