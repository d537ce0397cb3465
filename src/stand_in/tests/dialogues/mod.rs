//! Plays the dialogues in `tests/dialogues/`, whose README gives the notation. The checker says that an
//! agent is legal; these say what it does.

mod cli;
mod page;
mod service;
mod summary;

use std::{env, fs, path::Path};

use serde_json::Value;
use similar::TextDiff;

use self::page::Page;
use crate::{agent::model::Step, script::model_step};

/// Why a line cannot be played.
type Played = Result<(), Box<dyn std::error::Error>>;

trait Player: Default {
    fn play(&mut self, verb: &str, rest: &str, page: &mut Page) -> Played;
}

fn first_word(text: &str) -> (&str, &str) {
    text.split_once(' ').unwrap_or((text, ""))
}

fn json(text: &str) -> serde_json::Result<Value> {
    serde_json::from_str(if text.is_empty() { "{}" } else { text })
}

fn steps(text: &str) -> Result<Vec<Step>, String> {
    let values = serde_json::Deserializer::from_str(text).into_iter();
    values.map(|step| model_step::parse(&step.map_err(|error| error.to_string())?)).collect()
}

fn replay<P: Player>(dialogue: &str) -> String {
    let (mut player, mut page) = (P::default(), Page::default());
    for line in dialogue.lines().filter(|line| !line.starts_with(' ')) {
        page.quote(line);
        let line = page.with_live_ids(line);
        let played = match first_word(&line) {
            ("" | "#", _) => Ok(()),
            ("mute", starts) => page.mute(starts),
            ("show", keys) => keys.split(' ').try_for_each(|key| page.show(key)),
            (verb, rest) => player.play(verb, rest, &mut page),
        };
        played.unwrap_or_else(|cause| page.note(format!("{UNPLAYABLE}: {cause}")));
    }
    page.text
}

const UNPLAYABLE: &str = "UNPLAYABLE";

fn check<P: Player>(folder: &str) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/dialogues").join(folder);
    for file in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let expected = fs::read_to_string(&file).unwrap();
        let actual = replay::<P>(&expected);
        if env::var_os("BLESS").is_some() {
            fs::write(&file, actual).unwrap();
            continue;
        }
        let diff = || TextDiff::from_lines(&expected, &actual).unified_diff().to_string();
        assert!(actual == expected, "{}\n{}", file.display(), diff());
        assert!(!actual.contains(UNPLAYABLE), "{} has an {UNPLAYABLE} line", file.display());
    }
}

#[test]
fn the_cli_keeps_to_its_dialogues() {
    check::<cli::Cli>("cli");
}

#[test]
fn the_service_keeps_to_its_dialogues() {
    check::<service::Client>("service");
}
