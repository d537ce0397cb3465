//! What several test targets share.
#![allow(dead_code, reason = "each target uses only some of it")]

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::Value;

pub(crate) fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

pub(crate) fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(root().join(path)).unwrap()
}

pub(crate) fn files(folder: impl AsRef<Path>, extension: &str) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(root().join(folder)).sort_by_file_name().into_iter();
    let files: Vec<_> = entries
        .map(|entry| entry.unwrap().into_path())
        .filter(|path| path.extension().is_some_and(|found| found == extension))
        .collect();
    assert!(!files.is_empty());
    files
}

pub(crate) fn records(path: impl AsRef<Path>) -> Vec<Value> {
    read(path).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The frames of a capture, from both sides.
pub(crate) fn frames(case: &str) -> Vec<Value> {
    records(case)
        .into_iter()
        .filter_map(|mut record| record.get_mut("frame").map(Value::take))
        .collect()
}

pub(crate) fn json_lines<'a>(values: impl IntoIterator<Item = &'a Value>) -> String {
    values.into_iter().map(|value| format!("{value}\n")).collect()
}

/// A schema of `schemas/`, compiled as any other user of it would.
pub(crate) fn validator(name: &str) -> jsonschema::Validator {
    jsonschema::validator_for(&serde_json::from_str(&read(format!("schemas/{name}"))).unwrap())
        .unwrap()
}

#[track_caller]
pub(crate) fn assert_valid(validator: &jsonschema::Validator, value: &Value) {
    if let Err(error) = validator.validate(value) {
        panic!("{error} at {} in {value}", error.instance_path());
    }
}

pub(crate) fn turnspec() -> assert_cmd::Command {
    let mut command = assert_cmd::Command::new(env!("CARGO_BIN_EXE_turnspec"));
    command.current_dir(root()).env_remove("GITHUB_STEP_SUMMARY").env_remove("CLICOLOR_FORCE");
    command
}

/// The exit status, and what was printed on either pipe.
pub(crate) fn run(command: &mut assert_cmd::Command) -> (i32, String) {
    let output = command.output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

/// The same, for a command that prints a JSON report. The report must match its schema.
pub(crate) fn report(command: &mut assert_cmd::Command) -> (i32, Value) {
    let output = command.output().unwrap();
    let status = output.status.code().unwrap();
    let report =
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("no report: {output:?}"));
    assert_valid(&validator("report.json"), &report);
    (status, report)
}

pub(crate) fn rules_in(item: &Value) -> Vec<&str> {
    item["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|finding| finding["rule"].as_str().unwrap())
        .collect()
}

pub(crate) fn rules(report: &turnspec::Report) -> Vec<&'static str> {
    report.findings.iter().map(|finding| finding.rule).collect()
}
