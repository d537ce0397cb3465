//! The command that repeats one scenario of a run.

use std::{ffi::OsString, path::Path};

use clap::ArgMatches;

use super::args::{Args, RunArgs};
use crate::{
    check::{LATEST_SUITE, run::Item},
    gate::RESET,
    transport,
    wire::text::clip,
};

pub(super) struct Rerun<'a> {
    /// The subcommand, and the flags that are its own.
    pub first: Vec<String>,
    pub command: &'a [OsString],
}

pub(super) fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

pub(super) fn push_flag(words: &mut Vec<String>, name: &str, value: Option<String>) {
    words.extend(value.into_iter().flat_map(|value| [format!("--{name}"), value]));
}

/// `args` are the flags as they were given, since the settings will apply again.
pub(super) fn of_host(args: &Args) -> Vec<String> {
    let mut words = vec!["host".to_owned()];
    let switches = [
        ("--adapter", args.adapter),
        ("--no-adapter", args.no_adapter),
        ("--no-preload", args.launching.no_preload),
        ("--keep-home", args.launching.keep_home),
    ];
    words.extend(switches.into_iter().filter(|(_, is_on)| *is_on).map(|(name, _)| name.to_owned()));
    let mut flag = |name, value| push_flag(&mut words, name, value);
    flag("protocol", args.protocol.map(|protocol| protocol.to_string()));
    flag("config", args.config.as_deref().map(text));
    flag("cli", args.launching.cli.as_deref().map(text));
    flag("agent", args.launching.agent.as_deref().map(text));
    for name in &args.launching.allow_flag {
        flag("allow-flag", Some(name.clone()));
    }
    flag(
        "require",
        Some(args.require.iter().map(|feature| feature.name()).collect::<Vec<_>>().join(","))
            .filter(|all| !all.is_empty()),
    );
    words
}

impl Rerun<'_> {
    pub(super) fn command(
        &self,
        args: &RunArgs,
        flags: &ArgMatches,
        suite: u8,
        item: &Item,
    ) -> String {
        let mut words = [&["turnspec".to_owned()], &self.first[..]].concat();
        let mut flag = |name, value| push_flag(&mut words, name, value);
        flag("timeout", args.timeout.map(|timeout| timeout.as_secs_f64().to_string()));
        flag("pace", args.pace.map(|pace| pace.to_string()));
        flag(
            "suite",
            (suite != LATEST_SUITE || args.reports.names_a_suite()).then(|| suite.to_string()),
        );
        for (setting, pattern) in args.levels.given(flags) {
            flag(setting.name(), Some(pattern.to_owned()));
        }
        let found = item.trial.as_ref().and_then(|trial| trial.found.as_ref());
        // A seed gives the same session on any machine, where a file among the artifacts may be missing.
        match args.explore {
            Some(sessions) => {
                flag("explore", Some(sessions.to_string()));
                flag("seed", Some(args.seed.to_string()));
                flag("shard", found.map(|found| format!("{}/{sessions}", found.session)));
            }
            None => {
                flag("cases", args.cases.as_deref().map(text));
                // What a reset leaves behind only shows in a later scenario.
                flag("scenario", (item.name != RESET).then(|| globset::escape(&item.name)));
            }
        }
        if !self.command.is_empty() {
            words.push("--".to_owned());
        }
        let command: Vec<_> =
            self.command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        words.extend(transport::secrets(&command).mask_words(&command));
        words.iter().map(|word| quote(word)).collect::<Vec<_>>().join(" ")
    }
}

/// For a shell. What must not be printed as it is, such as a line feed, goes in `$'…'` as its bytes.
fn quote(word: &str) -> String {
    if clip(word, usize::MAX) == word {
        return shlex::try_quote(word).unwrap_or_default().into_owned();
    }
    let escape = |byte: u8| match byte {
        b'\n' => r"\n".to_owned(),
        b' '..=b'~' if !br"'\[".contains(&byte) => char::from(byte).to_string(),
        _ => format!(r"\{byte:03o}"),
    };
    format!("$'{}'", word.bytes().map(escape).collect::<String>())
}
