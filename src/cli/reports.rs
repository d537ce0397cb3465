//! The flags that `check` and `host` share: what to print, which files to write, and baselines.

use std::{
    env,
    fs::OpenOptions,
    io::Write,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use super::{
    Failure, Outcome,
    output::{print, print_json, reserve, spare_other_files, spare_other_files_from_html},
};
use crate::{
    check::{LATEST_SUITE, run::Run},
    files,
    report::{baseline::Baseline, github, html, json, junit, sarif, text},
    rules,
    wire::text::count,
};

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Reports")]
pub(super) struct Reports {
    /// What to print
    #[arg(long, value_enum, default_value_t = Format::Text)]
    pub format: Format,
    /// Also write JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Also write a page with a sequence diagram of each log or scenario
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Accept the errors that this file lists; an entry that no longer fails is an error
    #[arg(long, value_name = "FILE", conflicts_with = "write_baseline")]
    baseline: Option<PathBuf>,
    /// List this run's errors in a baseline, and accept them
    #[arg(long, value_name = "FILE")]
    write_baseline: Option<PathBuf>,
    /// Keep to the scenarios and rules of this suite [default: the baseline's, or else the latest]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=i64::from(LATEST_SUITE)))]
    suite: Option<u8>,
    /// The baseline is read once: it may be large, or a pipe.
    #[arg(skip)]
    read: OnceLock<Result<Baseline, String>>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Format {
    Text,
    Json,
    /// Annotations, and a step summary
    Github,
    Sarif,
}

/// Reports whose files are known to be writable.
pub(super) struct Prepared<'a> {
    flags: &'a Reports,
    baseline: Option<&'a Baseline>,
    suite: u8,
}

impl Reports {
    /// Takes from the settings what no flag has said.
    pub(super) fn default_to(&mut self, baseline: Option<PathBuf>, suite: Option<u8>) {
        self.baseline = self.baseline.take().or(baseline.filter(|_| self.write_baseline.is_none()));
        self.suite = self.suite.or(suite);
    }

    pub(super) fn names_a_suite(&self) -> bool {
        self.suite.is_some()
    }

    pub(super) fn draws(&self) -> bool {
        self.html.is_some()
    }

    /// Whether each finding can be printed as it comes, with nothing to hold it against.
    pub(super) fn is_plain(&self) -> bool {
        self.format == Format::Text && self.baseline.is_none() && self.write_baseline.is_none()
    }

    /// Whether a file in a folder of logs is the baseline, and so no log.
    pub(super) fn is_baseline(&self, path: &Path) -> bool {
        let is_same = |baseline: &PathBuf| {
            baseline.file_name() == path.file_name()
                && baseline.canonicalize().ok() == path.canonicalize().ok()
        };
        self.baseline.iter().chain(&self.write_baseline).any(is_same)
    }

    /// The baseline to apply, or the one to rewrite.
    fn earlier(&self) -> Result<Option<&Baseline>, String> {
        let rewritten = self
            .write_baseline
            .as_ref()
            .filter(|path| path.metadata().is_ok_and(|file| file.len() > 0));
        let read = |path: &PathBuf| self.read.get_or_init(|| Baseline::read(path)).as_ref();
        self.baseline.as_ref().or(rewritten).map(read).transpose().map_err(Clone::clone)
    }

    pub(super) fn suite(&self) -> Result<u8, String> {
        Ok(self.suite.or(self.earlier()?.map(|baseline| baseline.suite)).unwrap_or(LATEST_SUITE))
    }

    pub(super) fn prepare<'a>(
        &'a self,
        inputs: impl Iterator<Item = &'a Path>,
    ) -> Result<Prepared<'a>, Failure> {
        // Reading the old baseline first also keeps any other file from being written over.
        let baseline = self.earlier()?;
        let outputs = [&self.junit, &self.html, &self.write_baseline]
            .into_iter()
            .flatten()
            .map(PathBuf::as_path);
        reserve(outputs, inputs.chain(self.baseline.as_deref()))?;
        self.spare_other_files()?;
        Ok(Prepared { flags: self, baseline, suite: self.suite()? })
    }

    fn spare_other_files(&self) -> Result<(), String> {
        if let Some(path) = &self.junit {
            spare_other_files(path, &["xml"], "<?xml")?;
        }
        if let Some(path) = &self.html {
            spare_other_files_from_html(path)?;
        }
        Ok(())
    }

    /// Reports a run that could not start, so that no earlier report passes for this run's.
    pub(super) fn write_not_judged<'a>(
        &'a self,
        run: &Run,
        inputs: impl Iterator<Item = &'a Path>,
    ) {
        let outputs = self.junit.iter().chain(&self.html).map(PathBuf::as_path);
        if reserve(outputs, inputs).and_then(|()| self.spare_other_files()).is_ok() {
            // The cause is printed in any case, and matters more than a report that fails too.
            let _ = self.write_files(run);
        }
    }

    fn write_files(&self, run: &Run) -> Result<(), Failure> {
        if let Some(path) = &self.junit {
            files::replace(path, junit::render(run)?.as_bytes())?;
        }
        if let Some(path) = &self.html {
            files::replace(path, html::render(run)?.as_bytes())?;
        }
        Ok(())
    }
}

impl Prepared<'_> {
    /// What a run on an older suite leaves out, given how many scenarios that is.
    pub(super) fn newer(
        &self,
        scenarios: usize,
        is_relevant: impl Fn(&str) -> bool,
    ) -> Option<String> {
        let rules = rules().filter(|rule| rule.suite > self.suite && is_relevant(rule.id)).count();
        let parts = [(scenarios, "scenario"), (rules, "rule")]
            .into_iter()
            .filter(|(number, _)| *number > 0);
        let parts: Vec<_> = parts.map(|(number, noun)| count(number, noun)).collect();
        let suite = self.suite;
        let parts = parts.join(" and ");
        (!parts.is_empty())
            .then(|| format!("this is suite {suite}; `--suite {LATEST_SUITE}` adds {parts}"))
    }

    /// The baseline, unless it is being written anew.
    pub(super) fn held_to(&self) -> Option<&Baseline> {
        self.baseline.filter(|_| self.flags.write_baseline.is_none())
    }

    /// `exists` tells whether a name in the baseline is still that of a file or a scenario.
    pub(super) fn deliver(
        self,
        mut run: Run,
        exists: impl Fn(&str) -> bool,
        findings_are_printed: bool,
    ) -> Outcome {
        let Self { flags, baseline, suite } = self;
        run.notes.extend(run.allowed_note());
        if let Some(path) = &flags.write_baseline {
            let fresh = Baseline::of(&run, suite, baseline, &exists);
            files::replace(path, (serde_json::to_string_pretty(&fresh)? + "\n").as_bytes())?;
            fresh.apply(&mut run, suite, exists);
        } else if let Some(baseline) = baseline {
            baseline.apply(&mut run, suite, exists);
        }
        match flags.format {
            Format::Text => print(&text::render(&run, !findings_are_printed))?,
            Format::Json => print_json(&json::run(&run))?,
            Format::Sarif => print_json(&sarif::render(&run))?,
            Format::Github => {
                let summary = env::var_os("GITHUB_STEP_SUMMARY").filter(|path| !path.is_empty());
                print(&github::annotations(&run, summary.is_some()))?;
                if let Some(path) = summary {
                    let file = OpenOptions::new().create(true).append(true).open(path);
                    file.and_then(|mut file| file.write_all(github::summary(&run).as_bytes()))
                        .map_err(|error| format!("cannot write the step summary: {error}"))?;
                }
            }
        }
        flags.write_files(&run)?;
        Ok(run.verdict())
    }
}
