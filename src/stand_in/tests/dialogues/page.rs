//! The dialogue as it is played. Random ids are numbered on it, so that it does not hang on a seed.

use std::{fmt::Display, sync::LazyLock};

use regex::{Captures, Regex};
use serde_json::Value;

use super::{Played, summary};
use crate::agent::{model::ModelRequest, situation::Situation};

static ID: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("([a-z]+)_01[0-9A-Za-z]{22}|[0-9a-f]{8}-[-0-9a-f]{27}").unwrap());
static TIME: LazyLock<Regex> = LazyLock::new(|| Regex::new("1970-[-0-9T:.]+Z").unwrap());

#[derive(Default)]
pub(super) struct Page {
    pub text: String,
    muted: Vec<String>,
    frames: Vec<Value>,
    /// Each id, and its name on the page.
    ids: Vec<(String, String)>,
}

fn find<'a>(value: &'a Value, key: &str) -> Option<&'a Value> {
    let fields = value.as_object().into_iter().flat_map(|fields| fields.values());
    let mut inner = fields.chain(value.as_array().into_iter().flatten());
    value.get(key).or_else(|| inner.find_map(|member| find(member, key)))
}

impl Page {
    pub(super) fn quote(&mut self, line: &str) {
        self.text += &format!("{line}\n");
    }

    pub(super) fn note(&mut self, line: impl Display) {
        let line = line.to_string();
        if !self.muted.iter().any(|start| line.starts_with(start)) {
            let line = self.with_names(&line).replace('\n', "\n  ");
            self.quote(&format!("  {}", line.trim_end()));
        }
    }

    pub(super) fn frame(&mut self, before: &str, frame: Value) {
        let tasks = frame["tasks"].as_array().into_iter().flatten().chain([&frame]);
        for id in tasks.filter_map(|task| task["task_id"].as_str()) {
            self.name(id, "task");
        }
        self.note(format!("{before}{}", summary::of(&frame)));
        self.frames.push(frame);
    }

    /// What a driver can ask of an agent. `more` is what only this one can be asked.
    pub(super) fn situation(
        &mut self,
        situation: Situation,
        model_request: Option<ModelRequest<'_>>,
        more: &[(&str, bool)],
    ) {
        let holds = [
            ("unprompted", situation.is_unprompted),
            ("queue", situation.has_queue),
            ("background", situation.has_background),
        ];
        let holds: Vec<_> =
            holds.iter().chain(more).filter(|fact| fact.1).map(|fact| fact.0).collect();
        self.note(format!("{:?} {}", situation.activity, holds.join(" ")));
        if let Some(ModelRequest { prompts, cleared, restate, .. }) = model_request {
            let restate = restate.map(|(answer, _)| format!(", to restate {answer:?}"));
            self.note(format!(
                "the model has {prompts:?} after {cleared}{}",
                restate.unwrap_or_default()
            ));
        }
    }

    pub(super) fn mute(&mut self, starts: &str) -> Played {
        self.muted = starts.split_whitespace().map(Into::into).collect();
        Ok(())
    }

    pub(super) fn show(&mut self, key: &str) -> Played {
        let found = self.frames.iter().rev().find_map(|frame| find(frame, key));
        self.note(found.ok_or("no frame has that key")?.to_string());
        Ok(())
    }

    pub(super) fn forget_ids(&mut self) {
        self.ids.clear();
    }

    pub(super) fn with_live_ids(&self, line: &str) -> String {
        self.ids.iter().rev().fold(line.to_owned(), |line, (id, name)| line.replace(name, id))
    }

    fn name(&mut self, id: &str, kind: &str) {
        if self.ids.iter().all(|(known, _)| known != id) {
            let kind = format!("{kind}#");
            let number = self.ids.iter().filter(|(_, name)| name.starts_with(&kind)).count() + 1;
            self.ids.push((id.to_owned(), format!("{kind}{number}")));
        }
    }

    fn with_names(&mut self, line: &str) -> String {
        let line = TIME.replace_all(line, "TIME");
        let mut name =
            |id: Captures<'_>| self.name(&id[0], id.get(1).map_or("id", |kind| kind.as_str()));
        ID.captures_iter(&line).for_each(&mut name);
        self.ids.iter().fold(line.to_string(), |line, (id, name)| line.replace(id, name))
    }
}
