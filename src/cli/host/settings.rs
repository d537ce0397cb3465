//! `turnspec.toml`: what `turnspec host` takes where no flag says otherwise.

use std::{
    env,
    ops::Range,
    path::{Path, PathBuf},
};

use globset::Glob;
use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use super::args::{Args, seconds};
use crate::{
    Policy, Protocol, capture::Feature, cases::read_text, check::LATEST_SUITE,
    cli::levels::Setting, rules,
};

pub(in crate::cli) const FILE: &str = "turnspec.toml";
const KEYS: [&str; 16] = [
    "command",
    "adapter",
    "protocol",
    "suite",
    "baseline",
    "require",
    "skip",
    "cases",
    "agent",
    "cli",
    "allow-flag",
    "keep-home",
    "timeout",
    "pace",
    "retries",
    "rules",
];

type Entry<'a> = Spanned<DeValue<'a>>;
/// A place in the file, and what is wrong there.
type Mistake = (Range<usize>, String);

/// Fills in `args` and `policy`. Returns the file that was read, if there is one.
pub(super) fn apply(args: &mut Args, policy: &mut Policy) -> Result<Option<PathBuf>, String> {
    let Some(path) = args.config.clone().or_else(nearest_file) else { return Ok(None) };
    let text = read_text(&path).map_err(|error| error.to_string())?;
    let folder = path.parent().unwrap_or(Path::new(""));
    let table = DeTable::parse(&text)
        .map_err(|error| (error.span().unwrap_or_default(), error.message().to_owned()));
    let taken = table.and_then(|table| {
        table.get_ref().iter().try_for_each(|(key, entry)| {
            let name = one_of(key.get_ref(), &KEYS, "key").map_err(|why| (key.span(), why))?;
            let taken = take(name, entry, folder, args, policy);
            taken.map_err(|(span, why)| (span, format!("`{name}`: {why}")))
        })
    });
    taken.map_err(|(span, why)| {
        let line = 1 + text.bytes().take(span.start).filter(|byte| *byte == b'\n').count();
        format!("{}:{line}: {why}", path.display())
    })?;
    Ok(Some(path))
}

/// As a relative path, so that reports name the same files on every machine.
fn nearest_file() -> Option<PathBuf> {
    let depth =
        env::current_dir().ok()?.ancestors().position(|folder| folder.join(FILE).is_file())?;
    Some(std::iter::repeat_n("..", depth).chain([FILE]).collect())
}

fn take(
    key: &str,
    entry: &Entry<'_>,
    folder: &Path,
    args: &mut Args,
    policy: &mut Policy,
) -> Result<(), Mistake> {
    let wrong = |why: &str| (entry.span(), why.to_owned());
    let path = || word(entry, |path| Ok(folder.join(path)));
    let is_on = || entry.get_ref().as_bool().ok_or(wrong("expected true or false"));
    let number = || match entry.get_ref() {
        DeValue::Integer(number) => number.as_str().to_owned(),
        DeValue::Float(number) => number.as_str().to_owned(),
        _ => String::new(),
    };
    match key {
        "command" => fall_back(&mut args.command, list(entry, |word| Ok(word.into()))?),
        "adapter" => args.adapter |= is_on()? && !args.no_adapter,
        "keep-home" => args.launching.keep_home |= is_on()?,
        "protocol" => {
            let names = Protocol::ALL.map(Protocol::name);
            args.protocol
                .get_or_insert(word(entry, |name| one_of(name, &names, "protocol")?.parse())?);
        }
        "suite" => {
            let suite = number().parse().ok().filter(|suite| (1..=LATEST_SUITE).contains(suite));
            let suite =
                suite.ok_or(wrong(&format!("expected a number from 1 to {LATEST_SUITE}")))?;
            args.run.reports.default_to(None, Some(suite));
        }
        // It is about the suite, and would not know what exploring finds.
        "baseline" => {
            args.run.reports.default_to(Some(path()?).filter(|_| args.run.explore.is_none()), None)
        }
        "require" => {
            let features = list(entry, |name| {
                one_of(name, &Feature::ALL.map(Feature::name), "feature")?.parse()
            })?;
            fall_back(&mut args.require, features);
        }
        "skip" => {
            let globs = list(entry, |glob| Glob::new(glob).map_err(|error| error.to_string()))?;
            fall_back(&mut args.run.skip, globs);
        }
        "cases" => {
            args.run.cases.get_or_insert(path()?);
        }
        "agent" => {
            args.launching.agent.get_or_insert(path()?);
        }
        // A bare name would be looked for on PATH.
        "cli" => {
            args.launching.cli.get_or_insert(Path::new(".").join(path()?));
        }
        "allow-flag" => {
            let flags = list(entry, |flag| Ok(crate::cli::launch::dashed(flag)?))?;
            fall_back(&mut args.launching.allow_flag, flags);
        }
        "timeout" => {
            args.run.timeout.get_or_insert(seconds(&number()).map_err(wrong)?);
        }
        "pace" => {
            args.run.pace.get_or_insert(
                number().parse().map_err(|_| wrong("expected milliseconds, from 0 to 65535"))?,
            );
        }
        "retries" => {
            args.run.retries.get_or_insert(
                number().parse().map_err(|_| wrong("expected a number from 0 to 255"))?,
            );
        }
        _ => {
            let table = entry.get_ref().as_table().ok_or(wrong("expected a table"))?;
            for (rule, level) in table.iter() {
                set_level(rule, level, policy)?;
            }
        }
    }
    Ok(())
}

fn set_level(
    rule: &Spanned<impl AsRef<str>>,
    level: &Entry<'_>,
    policy: &mut Policy,
) -> Result<(), Mistake> {
    let name = word(level, |given| one_of(given, &Setting::ALL.map(Setting::name), "level"))?;
    let level =
        Setting::ALL.into_iter().find(|setting| setting.name() == name).and_then(Setting::level);
    let pattern = rule.get_ref().as_ref();
    policy.set(pattern, level).map_err(|_| {
        let ids: Vec<_> = rules().map(|rule| rule.id).collect();
        (rule.span(), one_of(pattern, &ids, "rule").err().unwrap_or_default())
    })
}

fn fall_back<T>(given: &mut Vec<T>, default: Vec<T>) {
    if given.is_empty() {
        *given = default;
    }
}

fn word<T>(entry: &Entry<'_>, read: impl Fn(&str) -> Result<T, String>) -> Result<T, Mistake> {
    let text = entry.get_ref().as_str().ok_or("expected a string".to_owned());
    text.and_then(read).map_err(|why| (entry.span(), why))
}

fn list<T>(entry: &Entry<'_>, read: impl Fn(&str) -> Result<T, String>) -> Result<Vec<T>, Mistake> {
    let expected = r#"expected a list of strings, such as ["a", "b"]"#;
    let items = entry.get_ref().as_array().ok_or((entry.span(), expected.to_owned()))?;
    items.iter().map(|item| word(item, &read)).collect()
}

fn one_of(given: &str, valid: &[&'static str], kind: &str) -> Result<&'static str, String> {
    let likeness = |name: &str| strsim::jaro_winkler(given, name);
    match valid.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(nearest) if *nearest == given => Ok(nearest),
        nearest => {
            Err(format!("unknown {kind} `{given}`; the nearest is `{}`", nearest.unwrap_or(&"")))
        }
    }
}
