//! One case: what its author expects, and whether the checker agrees.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
};

use libtest_mimic::Trial;

use crate::{
    Options, Report,
    capture::source,
    check::timeline,
    wire::{
        json::{self, Json, fields},
        text::{clip, unified_diff},
    },
};

/// Every file of `cases/`, by its path there.
#[cfg(feature = "cli")]
pub(crate) static CASES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/cases.rs"));

pub(crate) struct Case {
    name: String,
    text: String,
    snapshot: Option<String>,
    /// Where its snapshot goes, unless it is built in.
    snapshot_path: Option<PathBuf>,
    intent: Intent,
}

#[derive(Default)]
struct Intent {
    is_capture: bool,
    is_scenario: bool,
    /// Each line with a rule that it must break.
    expects: BTreeSet<(usize, String)>,
    passes: Vec<String>,
}

impl Intent {
    fn of(text: &str) -> Self {
        let mut intent = Self::default();
        for (line, number) in text.split('\n').zip(1..) {
            let _ = json::parse(line.as_bytes(), |record| intent.add(number, record.json));
        }
        intent
    }

    fn add(&mut self, line: usize, record: Json<'_>) {
        let [capture, scenario, expect, passes] =
            fields!(record, "capture", "scenario", "expect", "passes");
        let ids = |list| Json::strings(list).chain(list.str()).map(|id| id.into_owned());
        self.is_capture |= capture.exists();
        self.is_scenario |= scenario.exists();
        self.expects.extend(ids(expect).map(|rule| (line, rule)));
        self.passes.extend(ids(passes));
    }
}

impl Case {
    pub(crate) fn new(name: String, text: String, snapshot: Option<String>) -> Self {
        Self { name, intent: Intent::of(&text), text, snapshot, snapshot_path: None }
    }

    #[cfg(feature = "cli")]
    pub(crate) fn built_in() -> Vec<Self> {
        let case = |(path, text): &(&str, &str)| {
            let name = path.strip_suffix(".jsonl")?;
            let snapshot =
                CASES.iter().find(|(other, _)| other.strip_suffix(".snap") == Some(name));
            Some(Self::new(
                name.to_owned(),
                (*text).to_owned(),
                snapshot.map(|(_, text)| (*text).to_owned()),
            ))
        };
        CASES.iter().filter_map(case).filter(|case| !case.intent.is_scenario).collect()
    }

    pub(crate) fn in_folder(folder: &Path) -> io::Result<Vec<Self>> {
        let mut cases = Vec::new();
        for (name, path) in files_in(folder)? {
            let snapshot_path = path.with_extension("snap");
            let snapshot = snapshot_path.exists().then(|| read_text(&snapshot_path)).transpose()?;
            let case = Self {
                snapshot_path: Some(snapshot_path),
                ..Self::new(name, read_text(&path)?, snapshot)
            };
            if !case.intent.is_scenario {
                cases.push(case);
            }
        }
        if cases.is_empty() {
            return Err(io::Error::other(format!(
                "{} holds no case (NAME.jsonl)",
                folder.display()
            )));
        }
        Ok(cases)
    }

    pub(crate) fn into_trial(self, bless: bool) -> Trial {
        Trial::test(clip(&self.name, usize::MAX), move || Ok(self.run(bless)?))
    }

    pub(crate) fn check(&self) -> Report {
        crate::check_reader(self.text.as_bytes(), Options { timeline: true, ..Options::default() })
    }

    pub(crate) fn run(&self, bless: bool) -> Result<(), String> {
        let report = self.check();
        self.compare_intent(&report)?;
        let now = snapshot_of(&report);
        let before = self.snapshot.as_ref().map(|text| text.replace("\r\n", "\n"));
        match (&self.snapshot_path, before) {
            (_, Some(before)) if before == now => Ok(()),
            (Some(path), _) if bless => {
                crate::files::replace(path, now.as_bytes()).map_err(|error| error.to_string())
            }
            (_, Some(before)) => Err(format!(
                "the snapshot differs; if that is right, run with --bless\n{}",
                diff(&before, &now, "snapshot")
            )),
            (_, None) => Ok(()),
        }
    }

    fn compare_intent(&self, report: &Report) -> Result<(), String> {
        if let Some(reason) = &report.reason {
            return Err(format!("cannot judge the case: {reason}"));
        }
        if !self.intent.is_capture {
            return Err(
                "a case starts with a capture header; `turnspec add` makes one from a bare log"
                    .to_owned(),
            );
        }
        let found: BTreeSet<_> =
            report.findings.iter().map(|finding| (finding.line, finding.rule.to_owned())).collect();
        if found != self.intent.expects {
            let list = |marks: &BTreeSet<(usize, String)>| {
                marks
                    .iter()
                    .map(|(line, rule)| format!("line {line}: {rule}\n"))
                    .collect::<String>()
            };
            return Err(format!(
                "the findings are not those marked with `expect`\n{}\n{report}",
                diff(&list(&self.intent.expects), &list(&found), "expected")
            ));
        }
        for rule in &self.intent.passes {
            let unchecked = report.not_checked.iter().find(|unchecked| unchecked.rule == rule);
            let problem = match unchecked {
                _ if !crate::rules().any(|known| known.id == rule) => "there is no such rule",
                _ if report.findings.iter().any(|finding| finding.rule == rule) => {
                    "it is broken here"
                }
                Some(unchecked) => unchecked.reason,
                None if !report.exercised.contains(&rule.as_str()) => {
                    "the case has no frame that it judges"
                }
                None => continue,
            };
            return Err(format!("the case claims to pass {}, but {problem}", clip(rule, 80)));
        }
        Ok(())
    }
}

#[cfg(feature = "cli")]
impl Case {
    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn lines(&self) -> usize {
        self.text.lines().count()
    }

    /// Its findings, and then its records and bytes: the fewer, the better an example.
    pub(crate) fn size(&self) -> (usize, usize, usize) {
        (self.intent.expects.len().max(1), self.lines(), self.text.len())
    }

    pub(crate) fn breaks(&self, rule: &str) -> bool {
        self.intent.expects.iter().any(|(_, expected)| expected == rule)
    }

    pub(crate) fn nearly_breaks(&self, rule: &str) -> bool {
        self.intent.passes.iter().any(|passed| passed == rule)
    }

    pub(crate) fn snapshot(&self) -> String {
        snapshot_of(&self.check())
    }
}

fn snapshot_of(report: &Report) -> String {
    format!("{}\n{report}", timeline::render(report))
}

fn diff(before: &str, now: &str, label: &str) -> String {
    let diff = unified_diff(before, now, Some((label, "found")));
    diff.lines().map(|line| clip(line, usize::MAX) + "\n").collect()
}

/// The `.jsonl` files in a folder and below, each with its name: its path there, less the extension.
pub(crate) fn files_in(folder: &Path) -> io::Result<Vec<(String, PathBuf)>> {
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(folder).follow_links(true).sort_by_file_name() {
        let path = entry?.into_path();
        if path.is_file()
            && path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("jsonl"))
        {
            let inside =
                path.strip_prefix(folder).ok().filter(|inside| inside.file_name().is_some());
            files.push((
                inside.unwrap_or(&path).with_extension("").to_string_lossy().replace('\\', "/"),
                path,
            ));
        }
    }
    Ok(files)
}

pub(crate) fn read_text(path: &Path) -> io::Result<String> {
    let text = fs::File::open(path).and_then(source::decode).and_then(io::read_to_string);
    text.map_err(|error| {
        io::Error::new(error.kind(), format!("cannot read {}: {error}", path.display()))
    })
}
