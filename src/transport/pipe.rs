//! Pipes: reading a child's, and how much lies unread in one. Only Linux can look into that of another
//! process, and only if it is a pipe: Node's sockets are read as fast as they fill.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, IsTerminal, PipeReader, Read},
    os::{
        fd::AsFd,
        unix::fs::{FileTypeExt, MetadataExt},
    },
    thread,
    time::Duration,
};

use rustix::{
    event::{PollFd, PollFlags, poll},
    fs::{FileType, Mode, OFlags},
};
use serde::{Deserialize, Serialize};

/// Another process's standard output.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Stdout {
    process: u32,
    /// In another namespace, the process id would lead to somebody else's.
    inode: u64,
    /// It is `/dev/null`, or the like.
    pub is_discarded: bool,
}

/// A read end that is never read. It keeps what is in the pipe after both parties have gone.
pub(crate) struct Window(File);

impl Stdout {
    pub(super) fn of_this_process() -> Self {
        let Ok(stat) = rustix::fs::fstat(io::stdout()) else { return Self::default() };
        let is_device = FileType::from_raw_mode(stat.st_mode) == FileType::CharacterDevice;
        Self {
            process: std::process::id(),
            inode: stat.st_ino,
            is_discarded: is_device && !io::stdout().is_terminal(),
        }
    }

    pub(crate) fn open(self) -> Option<Window> {
        let path = format!("/proc/{}/fd/1", self.process);
        fs::metadata(&path)
            .ok()
            .filter(|file| file.file_type().is_fifo() && file.ino() == self.inode)?;
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        rustix::fs::open(path, flags, Mode::empty()).ok().map(|pipe| Window(pipe.into()))
    }
}

impl Window {
    pub(crate) fn unread(&self) -> u64 {
        rustix::io::ioctl_fionread(&self.0).unwrap_or(0)
    }
}

/// Waits until a pipe is empty, where that shows, or for two seconds.
pub(super) fn await_reader(pipe: impl AsFd) {
    for _ in 0..2000 {
        if !rustix::io::ioctl_fionread(&pipe).is_ok_and(|unread| unread > 0) {
            break;
        }
        thread::sleep(Duration::from_millis(1));
    }
}

/// A child's output, which ends with what the child has written: a server that it started may hold
/// the pipe open for good.
pub(crate) struct UntilExit<P> {
    pipe: io::Take<P>,
    /// Its other end is closed when the child has exited.
    exit: Option<PipeReader>,
}

impl<P: Read + AsFd> UntilExit<P> {
    pub(crate) fn new(pipe: P, exit: PipeReader) -> Self {
        Self { pipe: pipe.take(u64::MAX), exit: Some(exit) }
    }
}

impl<P: Read + AsFd> Read for UntilExit<P> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let Some(exit) = &self.exit {
            let pipe = self.pipe.get_ref();
            let mut ends = [PollFd::new(exit, PollFlags::IN), PollFd::new(pipe, PollFlags::IN)];
            poll(&mut ends, None)?;
            if !ends[0].revents().is_empty() {
                let unread = rustix::io::ioctl_fionread(pipe)?;
                self.pipe.set_limit(unread);
                self.exit = None;
            }
        }
        self.pipe.read(buffer)
    }
}

/// Gives each line to `take`, until that returns false. One over `longest` bytes comes in pieces.
pub(super) fn each_line(pipe: impl Read, longest: u64, mut take: impl FnMut(Vec<u8>) -> bool) {
    let mut pipe = BufReader::new(pipe);
    loop {
        let mut line = Vec::new();
        let length = (&mut pipe).take(longest).read_until(b'\n', &mut line).unwrap_or(0);
        if length == 0 || !take(line) {
            return;
        }
    }
}
