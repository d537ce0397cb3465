//! A private stand-in agent for one Rust test. It runs the `turnspec` command: the one that
//! `TURNSPEC_BIN` names, or else the one on `PATH`.
//!
//! ```no_run
//! use std::process::Command;
//!
//! let agent = turnspec::fixture::StandIn::builder().replies(r#"{"reply":[{"text":"Rain."}]}"#).start()?;
//! let output = agent.offer_to(&mut Command::new("my-host")).output()?;
//! assert_eq!(output.stdout, b"Rain.\n");
//! assert_eq!(agent.sent()?.last().unwrap()["type"], "user");
//! agent.finish()?; // Fails with the diagnostics if the host broke a rule.
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::{
    collections::BTreeMap,
    env,
    ffi::OsString,
    fmt, fs,
    io::{self, BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use serde::Deserialize;
use serde_json::Value;
use tempfile::TempDir;

use crate::Protocol;

/// The exit status of a stand-in whose script was not played out.
const UNPLAYED: i32 = 3;

/// Why a fixture failed. It also debugs as plain text, so that `?` and `unwrap` print it readably.
#[derive(thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self(error.to_string())
    }
}

/// How a [`StandIn`] is to behave.
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    program: OsString,
    protocol: Protocol,
    replies: String,
    preempt: Option<&'static str>,
    cli: Option<PathBuf>,
    keep_home: bool,
    check_flags: Vec<String>,
}

impl Builder {
    /// What the model does, as the text of a replies file.
    pub fn replies(self, replies: impl Into<String>) -> Self {
        Self { replies: replies.into(), ..self }
    }

    /// What it speaks. `stream-json` by default.
    pub fn protocol(self, protocol: Protocol) -> Self {
        Self { protocol, ..self }
    }

    /// Whether a follow-up preempts a silent turn, for a host that declares `rapidFollowupPreempt`.
    /// The test then fails if none does.
    pub fn preempt(self, preempt: bool) -> Self {
        Self { preempt: preempt.then_some("--preempt"), ..self }
    }

    /// Like [`preempt`](Self::preempt), for a test in which no turn need be preempted.
    pub fn preempt_optional(self) -> Self {
        Self { preempt: Some("--preempt=optional"), ..self }
    }

    /// A real CLI to run, by default the one that `TURNSPEC_CLI` names. See [`StandIn::skip_reason`].
    pub fn cli(self, path: impl Into<PathBuf>) -> Self {
        Self { cli: Some(path.into()), ..self }
    }

    /// Whether the host keeps the user's own `HOME` and `XDG_*`, in place of new folders.
    pub fn keep_home(self, keep_home: bool) -> Self {
        Self { keep_home, ..self }
    }

    /// Adds a flag for `turnspec check`, such as `--deny=warnings`.
    pub fn check_flag(mut self, flag: impl Into<String>) -> Self {
        self.check_flags.push(flag.into());
        self
    }

    /// The `turnspec` command to run.
    pub fn program(self, program: impl Into<OsString>) -> Self {
        Self { program: program.into(), ..self }
    }

    /// Starts it, and returns when it is ready.
    pub fn start(self) -> Result<StandIn, Error> {
        if !cfg!(unix) {
            return Err(Error("the stand-in needs Unix; skip this test here".to_owned()));
        }
        let folder = tempfile::Builder::new().prefix("turnspec-").tempdir()?;
        let replies = folder.path().join("replies.jsonl");
        fs::write(&replies, &self.replies)?;
        let mut command = Command::new(&self.program);
        command.arg("stand-in").arg(folder.path()).arg("--replies").arg(replies);
        command.args(["--hold", "--protocol", self.protocol.name()]);
        command.args(self.preempt);
        command.args(self.cli.iter().flat_map(|path| [Path::new("--cli"), path]));
        command.args(self.keep_home.then_some("--keep-home"));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut holder = command.spawn().map_err(|error| {
            let name = self.program.display();
            Error(format!("cannot start `{name}`: {error}; install it, or set TURNSPEC_BIN"))
        })?;
        let line = holder.stdout.take().and_then(|out| BufReader::new(out).lines().next()?.ok());
        match line.and_then(|line| serde_json::from_str(&line).ok()) {
            Some(place) => Ok(StandIn { settings: self, folder, holder, place, is_judged: false }),
            None => Err(Error(String::from_utf8_lossy(&holder.wait_with_output()?.stderr).into())),
        }
    }
}

#[derive(Debug, Deserialize)]
struct Place {
    path: Option<PathBuf>,
    url: Option<String>,
    session: Option<String>,
    skip: Option<String>,
    env: BTreeMap<String, Option<String>>,
}

/// A running stand-in. Its processes end with it.
///
/// # Panics
///
/// If it is dropped without [`finish`](Self::finish) and that would have failed, so that no test
/// passes unjudged.
#[derive(Debug)]
pub struct StandIn {
    settings: Builder,
    folder: TempDir,
    holder: Child,
    place: Place,
    is_judged: bool,
}

impl StandIn {
    /// A `stream-json` stand-in whose model gives short plain answers.
    pub fn builder() -> Builder {
        Builder {
            program: env::var_os("TURNSPEC_BIN").unwrap_or("turnspec".into()),
            protocol: Protocol::StreamJson,
            replies: String::new(),
            preempt: None,
            cli: None,
            keep_home: false,
            check_flags: Vec::new(),
        }
    }

    /// For `stream-json`: the program to start in place of `claude`.
    pub fn path(&self) -> Option<&Path> {
        self.place.path.as_deref()
    }

    /// For Managed Agents: the base URL.
    pub fn url(&self) -> Option<&str> {
        self.place.url.as_deref()
    }

    /// For Managed Agents: the id of a session that is ready.
    pub fn session(&self) -> Option<&str> {
        self.place.session.as_deref()
    }

    /// Why the real CLI cannot play this test. Rust has no way to skip it, so it then runs on the stand-in.
    pub fn skip_reason(&self) -> Option<&str> {
        self.place.skip.as_deref()
    }

    /// The variables that [`offer_to`](Self::offer_to) sets. `None` removes one.
    pub fn env(&self) -> &BTreeMap<String, Option<String>> {
        &self.place.env
    }

    /// Gives a host the gate's environment, which leads here, and to no real credential or home.
    pub fn offer_to<'a>(&self, host: &'a mut Command) -> &'a mut Command {
        for (name, value) in &self.place.env {
            match value {
                Some(value) => host.env(name, value),
                None => host.env_remove(name),
            };
        }
        host
    }

    /// The captures so far, one after the other. Each header has its process's `argv`.
    pub fn records(&self) -> Result<Vec<Value>, Error> {
        let mut records = Vec::new();
        for file in walkdir::WalkDir::new(self.captures()).min_depth(1).sort_by_file_name() {
            let text = fs::read(file.map_err(io::Error::from)?.path())?;
            let lines = text.split(|byte| *byte == b'\n');
            records.extend(lines.filter_map(|line| serde_json::from_slice(line).ok()));
        }
        Ok(records)
    }

    fn captures(&self) -> PathBuf {
        self.folder.path().join("captures")
    }

    /// The frames, or the events, that the host has sent so far.
    pub fn sent(&self) -> Result<Vec<Value>, Error> {
        let records = self.records()?;
        let sent = records.iter().filter(|record| record["from"] == "host").flat_map(|record| {
            let events = record["request"]["body"]["events"].as_array().into_iter().flatten();
            record.get("frame").into_iter().chain(events)
        });
        Ok(sent.cloned().collect())
    }

    /// The findings so far, warnings included, as in the JSON report.
    pub fn findings(&self) -> Result<Vec<Value>, Error> {
        let output = self.check().arg("--format=json").output()?;
        let report: Value = serde_json::from_slice(&output.stdout)
            .map_err(|_| Error(String::from_utf8_lossy(&output.stderr).into()))?;
        let files = report["files"].as_array().into_iter().flatten();
        Ok(files.filter_map(|file| file["findings"].as_array()).flatten().cloned().collect())
    }

    fn check(&self) -> Command {
        let mut check = Command::new(&self.settings.program);
        check.args(["check", "--blame=host"]).arg(self.captures()).args(&self.settings.check_flags);
        check
    }

    /// Ends it. Fails if the host broke a rule or never reached it, or if a reply was never used. The
    /// captures are then kept.
    pub fn finish(mut self) -> Result<(), Error> {
        self.judge()
    }

    fn judge(&mut self) -> Result<(), Error> {
        self.is_judged = true;
        // The captures are complete once the holder has ended, which it does when its input closes.
        drop(self.holder.stdin.take());
        let complaint = self.holder.stderr.take().map(io::read_to_string).transpose()?;
        let status = self.holder.wait()?.code();
        if !matches!(status, Some(0 | UNPLAYED)) {
            self.folder.disable_cleanup(true);
            return Err(Error(complaint.unwrap_or_default()));
        } else if self.records()?.is_empty() {
            let advice = "point it at `path()` or `url()`, or start it through `offer_to`";
            return Err(Error(format!("the host never reached the stand-in: {advice}")));
        }
        let output = self.check().output()?;
        self.folder.disable_cleanup(!output.status.success() || status != Some(0));
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        if output.status.success() && text.contains("the host is at fault") {
            // The test harness would hide what `eprint!` writes for a test that passes.
            io::Write::write_all(&mut io::stderr(), format!("turnspec:\n{text}").as_bytes())?;
        }
        match (output.status.success(), status) {
            (false, _) => Err(Error(text)),
            (true, Some(0)) => Ok(()),
            (true, _) => Err(Error(complaint.unwrap_or_default())),
        }
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        let verdict = (!self.is_judged && !std::thread::panicking()).then(|| self.judge());
        // `wait` closes its input first, which ends it.
        let _ = self.holder.wait();
        if let Some(Err(error)) = verdict {
            panic!("{error}");
        }
    }
}
