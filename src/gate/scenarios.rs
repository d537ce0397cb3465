//! Finds scenarios: the built-in ones, and those in a user's folder.

use std::path::Path;

use serde_json::Value;

use crate::{
    Protocol,
    cases::{CASES, files_in, read_text},
    script::scenario::Scenario,
};

pub(crate) fn built_in(protocol: Protocol) -> Result<Vec<Scenario>, String> {
    let folder = format!("hosts/{protocol}/");
    let named = |(path, text): &(&'static str, &'static str)| {
        Some((path.strip_prefix(&folder)?.strip_suffix(".jsonl")?, *text))
    };
    CASES
        .iter()
        .filter_map(named)
        .map(|(name, text)| Scenario::parse(name, text).map_err(|error| format!("{name}:{error}")))
        .collect()
}

/// The scenarios of one protocol in a folder, which may also hold transcript cases.
pub(crate) fn in_folder(folder: &Path, protocol: Protocol) -> Result<Vec<Scenario>, String> {
    let mut scenarios = Vec::new();
    for (name, path) in files_in(folder).map_err(|error| error.to_string())? {
        let text = read_text(&path).map_err(|error| error.to_string())?;
        let header = text.lines().find(|line| !line.trim().is_empty()).unwrap_or_default();
        if !serde_json::from_str(header).is_ok_and(|header: Value| header.get("scenario").is_none())
        {
            let scenario = Scenario::parse(&name, &text)
                .map_err(|error| format!("{}:{error}", path.display()))?;
            if scenario.protocol == protocol {
                scenarios.push(scenario);
            }
        }
    }
    if scenarios.is_empty() {
        Err(format!("{} holds no {protocol} scenario (NAME.jsonl)", folder.display()))
    } else {
        Ok(scenarios)
    }
}
