//! Which logs to read, and how.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use indicatif::ProgressBar;
use walkdir::WalkDir;

use crate::{
    Checker, Finding, Options, Protocol, Report, Side, capture::source,
    check::feed::check_watching, wire::text::count,
};

/// In a folder, files with these extensions are taken for logs, also with `.gz` after them.
const EXTENSIONS: [&str; 8] = ["jsonl", "ndjson", "json", "log", "txt", "sse", "out", "har"];
/// These are more often settings than cassettes, so their content decides.
const YAML: [&str; 2] = ["yaml", "yml"];

#[derive(clap::Args)]
pub(super) struct Reading {
    /// Vouch that each log has its beginning and its end
    #[arg(long)]
    complete: bool,
    /// The protocol, if it is not to be taken from the log: stream-json or managed-agents
    #[arg(long)]
    protocol: Option<Protocol>,
    /// Also require every field that the SDKs' types declare, as of a fake agent's frames
    #[arg(long)]
    strict: bool,
    /// Where a record keeps its frame, such as /params/message; / for the record itself
    #[arg(long, value_name = "POINTER", value_parser = pointer)]
    frames_at: Option<String>,
    /// Who sent the `user` frames of a bare log that do not show it themselves
    #[arg(long, value_name = "SIDE", value_parser = side())]
    user_frames: Option<Side>,
    /// The longest line to accept, in MiB
    #[arg(long, value_name = "MIB", default_value_t = 64, value_parser = clap::value_parser!(u32).range(1..))]
    max_line: u32,
}

pub(super) fn side() -> impl TypedValueParser<Value = Side> {
    PossibleValuesParser::new(["host", "agent"])
        .map(|name| if name == "host" { Side::Host } else { Side::Agent })
}

fn pointer(text: &str) -> Result<String, &'static str> {
    text.starts_with('/').then(|| text.to_owned()).ok_or("expected a path that starts with /")
}

impl Reading {
    pub(super) fn options(&self) -> Options {
        let max_line = (self.max_line as usize).saturating_mul(1 << 20);
        Options {
            complete: self.complete,
            protocol: self.protocol,
            max_line,
            strict: self.strict,
            frames_at: self.frames_at.clone(),
            user_frames: self.user_frames,
            ..Options::default()
        }
    }
}

pub(super) struct Input {
    pub path: PathBuf,
    /// Why the folder at `path` gave no logs.
    fault: Option<String>,
}

impl Input {
    pub(super) fn new(path: &Path) -> Self {
        Self { path: path.to_owned(), fault: None }
    }

    pub(super) fn is_stdin(&self) -> bool {
        self.path.as_os_str() == "-"
    }

    pub(super) fn name(&self) -> String {
        let name = if self.is_stdin() { "<stdin>".into() } else { self.path.to_string_lossy() };
        name.replace(std::path::MAIN_SEPARATOR, "/")
    }

    pub(super) fn size(&self) -> u64 {
        self.path.metadata().map_or(0, |metadata| metadata.len())
    }

    pub(super) fn open(&self) -> io::Result<Box<dyn Read + Send>> {
        match &self.fault {
            Some(fault) => Err(io::Error::other(fault.clone())),
            None if self.is_stdin() => Ok(Box::new(io::stdin())),
            None => Ok(Box::new(File::open(&self.path)?)),
        }
    }

    pub(super) fn check(
        &self,
        options: Options,
        progress: &ProgressBar,
        jobs: usize,
        found: impl FnMut(&Finding) + Send,
    ) -> Report {
        match self.open() {
            Ok(log) => check_watching(progress.wrap_read(log), options, jobs, found),
            Err(error) => {
                let mut checker = Checker::new(options);
                checker.refuse(error.into());
                checker.finish()
            }
        }
    }
}

/// The logs that `paths` name, in a stable order, and a note on the files that were passed over.
pub(super) fn gather(paths: &[PathBuf]) -> (Vec<Input>, Option<String>) {
    let (mut inputs, mut passed_over) = (Vec::new(), Vec::new());
    for path in paths {
        if !path.is_dir() {
            inputs.push(Input::new(path));
            continue;
        }
        let known = inputs.len();
        let walk = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
        for entry in walk.filter_entry(|entry| entry.depth() == 0 || entry.file_name() != ".git") {
            match entry {
                Ok(entry) if entry.file_type().is_dir() => {}
                Ok(entry) if entry.file_type().is_file() && is_log(entry.path()) => {
                    inputs.push(Input::new(entry.path()))
                }
                Ok(entry) => passed_over.push(entry.into_path()),
                Err(error) => inputs.push(Input {
                    path: error.path().unwrap_or(path).to_owned(),
                    fault: Some(error.to_string()),
                }),
            }
        }
        if inputs.len() == known {
            let fault = format!(
                "the folder holds no cassette and no .{} file; name a file to check it whatever its extension",
                EXTENSIONS.join(", .")
            );
            inputs.push(Input { path: path.clone(), fault: Some(fault) });
        }
    }
    let mut seen = std::collections::HashSet::new();
    inputs.retain(|input| seen.insert(input.path.clone()));
    let note = passed_over.first().map(|first| {
        format!(
            "passed over {} not named like a log, such as {}",
            count(passed_over.len(), "file"),
            first.display()
        )
    });
    (inputs, note)
}

fn is_log(path: &Path) -> bool {
    has_extension(path, &EXTENSIONS) || (has_extension(path, &YAML) && holds_traffic(path))
}

/// A cassette that is damaged, or that cannot be opened, counts too, so that it is reported.
fn holds_traffic(path: &Path) -> bool {
    let mut text = Vec::new();
    let read = File::open(path)
        .and_then(source::decode)
        .and_then(|file| file.take(Options::default().max_line as u64).read_to_end(&mut text));
    let has = |words: &str| memchr::memmem::find(&text, words.as_bytes()).is_some();
    let report = || crate::check(&text);
    read.is_err() || (has("interactions:") && has("/v1/sessions")) || report().reason.is_none()
}

/// Log rotation puts a number and `.gz` after the extension.
fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_suffix = |part: &&str| *part == "gz" || part.starts_with(|c: char| c.is_ascii_digit());
    let extension =
        name.split_once('.').and_then(|(_, parts)| parts.rsplit('.').find(|part| !is_suffix(part)));
    extension.is_some_and(|extension| extensions.contains(&extension))
}
