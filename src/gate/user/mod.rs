//! The gate as the host's user: what it has asked of the adapter, what the agent has said, and
//! whether the host shows the same.

mod text;
mod wire;

use std::collections::{BTreeSet, HashMap};

use serde::Deserialize;
use serde_json::{Value, json};

use self::text::squeeze;
use super::{
    scenario::{Op, Sight},
    stage::{Flow, Stop, fail},
};
use crate::{Evidence::Reported, Outcome, check::gate_rules::*, wire::text::quote};

/// A line from the adapter.
#[derive(Deserialize)]
#[serde(tag = "ev", rename_all = "snake_case")]
pub(super) enum Shown {
    Hello {
        contract: u32,
        #[serde(default)]
        features: BTreeSet<String>,
    },
    Text {
        text: String,
    },
    PickedUp {
        id: String,
    },
    Ask {
        id: String,
    },
    AskClosed {
        id: String,
    },
    ToolCall {
        id: String,
    },
    TurnEnd {
        outcome: Outcome,
        of: Option<Vec<String>>,
    },
    Closed {
        error: Option<Value>,
    },
    Unsupported {
        op: String,
    },
    #[serde(other)]
    Unknown,
}

/// A message of the user's.
pub(super) struct Send {
    pub label: String,
    /// Unique, so that it identifies the message on the wire.
    text: String,
    pub has_arrived: bool,
    /// It came during a turn, and nothing has said yet that it is being worked on.
    is_waiting: bool,
    is_picked_up: bool,
    /// The turn that answered it.
    turn: Option<usize>,
    shown: Option<Outcome>,
}

#[derive(Default)]
struct Turn {
    texts: Vec<String>,
    last_send: Option<usize>,
    is_good: bool,
}

/// A prompt or a tool call, by its id.
#[derive(Default)]
struct Request {
    is_shown: bool,
    is_closed: bool,
    /// What the user does as soon as it is shown.
    plan: Option<Op>,
    is_answered: bool,
}

#[derive(Default)]
pub(super) struct User {
    pub has_adapter: bool,
    /// From `hello`.
    pub features: Option<BTreeSet<String>>,
    /// Lines for the adapter that are still to be written.
    pub outbox: Vec<Value>,
    /// The adapter has reported the connection closed, with an error or without.
    pub closed: Option<Option<String>>,
    sends: Vec<Send>,
    turns: Vec<Turn>,
    running: Turn,
    /// Endings without `of` that were put down to turns which nobody prompted.
    unprompted_shown: usize,
    prompts: HashMap<String, Request>,
    calls: HashMap<String, Request>,
    /// Calls that may not run at present.
    barred: BTreeSet<String>,
    /// Both without their spacing.
    all_said: String,
    all_shown: String,
}

impl User {
    pub(super) fn new(has_adapter: bool) -> Self {
        Self { has_adapter, ..Self::default() }
    }

    pub(super) fn has(&self, feature: &str) -> bool {
        self.features.as_ref().is_some_and(|features| features.contains(feature))
    }

    pub(super) fn send(&self, label: &str) -> Option<&Send> {
        self.sends.iter().find(|send| send.label == label)
    }

    pub(super) fn act(&mut self, op: &Op) {
        match op {
            Op::Send { id } | Op::DefineOutcome { id } => {
                let text = format!("This is message {id}, number {:08x}.", super::random() as u32);
                self.outbox.push(match op {
                    Op::Send { .. } => json!({ "op": "send", "id": id, "text": text }),
                    _ => json!({ "op": "define_outcome", "id": id, "description": text, "rubric": "It is under 100 words." }),
                });
                self.sends.push(Send {
                    label: id.clone(),
                    text,
                    has_arrived: false,
                    is_waiting: false,
                    is_picked_up: false,
                    turn: None,
                    shown: None,
                });
            }
            Op::Interrupt {} => self.outbox.push(json!({ "op": "interrupt" })),
            Op::Decide { id, .. } => {
                self.prompts.entry(id.clone()).or_default().plan = Some(op.clone())
            }
            Op::ToolResult { id, .. } => {
                self.calls.entry(id.clone()).or_default().plan = Some(op.clone())
            }
        }
        self.carry_out_plans();
    }

    /// Hosts may show requests in any order, so the user answers each when it appears.
    fn carry_out_plans(&mut self) {
        for request in self
            .prompts
            .values_mut()
            .chain(self.calls.values_mut())
            .filter(|request| request.is_shown && !request.is_answered)
        {
            self.outbox.push(match &request.plan {
                Some(Op::Decide { id, allow, message: None }) => {
                    json!({ "op": "decide", "id": id, "allow": allow })
                }
                Some(Op::Decide { id, allow, message }) => {
                    json!({ "op": "decide", "id": id, "allow": allow, "message": message })
                }
                Some(Op::ToolResult { id, text, is_error }) => {
                    json!({ "op": "tool_result", "id": id, "text": text, "is_error": is_error })
                }
                _ => continue,
            });
            request.is_answered = true;
        }
    }

    pub(super) fn see(&mut self, shown: Shown) -> Flow {
        match shown {
            Shown::Hello { contract: 1, features } => self.features = Some(features),
            Shown::Hello { contract, .. } => {
                return fail(
                    &ADAPTER_PROTOCOL,
                    Reported,
                    format!("the adapter speaks contract {contract}, not 1"),
                );
            }
            _ if self.features.is_none() => {
                return fail(
                    &ADAPTER_PROTOCOL,
                    Reported,
                    "the adapter's first line is not `hello`",
                );
            }
            Shown::Text { text } => self.all_shown += &squeeze(&text),
            Shown::PickedUp { id } => {
                if let Some(send) = self.sends.iter_mut().find(|send| send.label == id) {
                    send.is_picked_up = true;
                    if send.is_waiting {
                        return fail(
                            &PICKED_UP_EARLY,
                            Reported,
                            format!("message {id} is shown as picked up while it still waits"),
                        );
                    }
                }
            }
            Shown::Ask { id } => self.prompts.entry(id).or_default().is_shown = true,
            Shown::AskClosed { id } => self.prompts.entry(id).or_default().is_closed = true,
            Shown::ToolCall { id } if self.barred.contains(&id) => {
                return fail(
                    &TOOL_RUNS,
                    Reported,
                    format!("the host runs {}, which is not allowed or no longer open", quote(&id)),
                );
            }
            Shown::ToolCall { id } => {
                if std::mem::replace(&mut self.calls.entry(id.clone()).or_default().is_shown, true)
                {
                    return fail(
                        &TOOL_RUNS,
                        Reported,
                        format!("the host runs {} a second time", quote(&id)),
                    );
                }
            }
            Shown::TurnEnd { outcome, of } => self.turn_shown(outcome, of)?,
            Shown::Closed { error } => {
                let error = error.filter(|error| error != false && error != "");
                self.closed.get_or_insert(
                    error.map(|error| {
                        error.as_str().map_or_else(|| error.to_string(), str::to_owned)
                    }),
                );
            }
            Shown::Unsupported { op } => {
                let need = [
                    ("send", "follow_up"),
                    ("interrupt", "interrupt"),
                    ("decide", "ask"),
                    ("tool_result", "custom_tool"),
                    ("define_outcome", "outcome"),
                ];
                let need = need
                    .into_iter()
                    .find(|(name, _)| *name == op)
                    .map_or("adapter", |(_, need)| need);
                return Err(Stop::Skip {
                    need,
                    reason: format!("the adapter does not support {}", quote(&op)),
                });
            }
            Shown::Unknown => {}
        }
        self.carry_out_plans();
        Ok(())
    }

    fn turn_shown(&mut self, outcome: Outcome, of: Option<Vec<String>>) -> Flow {
        let unprompted = self.turns.iter().filter(|turn| turn.last_send.is_none()).count();
        // Without `of`, an ending that precedes the answer's text is that of an unprompted turn, if there is one.
        let may_be_unprompted = self.unprompted_shown < unprompted;
        let oldest = self.sends.iter().position(|send| send.has_arrived && send.shown.is_none());
        let meant: Vec<_> = match (&of, oldest.map(|oldest| (oldest, self.sends[oldest].turn))) {
            (Some(of), _) => (0..self.sends.len())
                .filter(|index| of.contains(&self.sends[*index].label))
                .collect(),
            (None, Some((_, Some(turn))))
                if !may_be_unprompted || self.missing_text(&self.turns[turn]).is_none() =>
            {
                (0..self.sends.len())
                    .filter(|index| self.sends[*index].turn == Some(turn))
                    .collect()
            }
            (None, Some((oldest, None))) if !may_be_unprompted => vec![oldest],
            (None, _) => {
                self.unprompted_shown += 1;
                Vec::new()
            }
        };
        for index in meant {
            let send = &mut self.sends[index];
            let (is_first, label) = (send.shown.is_none(), send.label.clone());
            send.shown.get_or_insert(outcome);
            match send.turn.map(|turn| &self.turns[turn]) {
                // A stop may be shown as soon as it is asked for, or announced.
                _ if !is_first || matches!(outcome, Outcome::Superseded | Outcome::Interrupted) => {
                }
                None => {
                    return fail(
                        &ENDS_EARLY,
                        Reported,
                        format!(
                            "the turn of message {label} is shown as {outcome} while it is still running"
                        ),
                    );
                }
                Some(turn)
                    if turn.is_good
                        && outcome == Outcome::Completed
                        && turn.last_send == Some(index) =>
                {
                    match self.missing_text(turn) {
                        Some(text) if unprompted > 0 => {
                            return fail(
                                &ENDS_EARLY,
                                Reported,
                                format!(
                                    "message {label} is shown as answered before its answer, {}",
                                    quote(text)
                                ),
                            );
                        }
                        Some(text) => return self.lost(text),
                        None => {}
                    }
                }
                Some(_) => {}
            }
        }
        Ok(())
    }

    /// Whether the sight has appeared. One that the host has no means to show is not waited for.
    pub(super) fn has_seen(&self, sight: &Sight) -> Flow<bool> {
        Ok(match sight {
            _ if !self.has_adapter => true,
            Sight::TurnEnd { of, outcome } => {
                return of
                    .iter()
                    .try_fold(true, |all, label| Ok(self.has_ended(label, *outcome)? && all));
            }
            Sight::PickedUp { id } => {
                !self.has("picked_up") || self.send(id).is_some_and(|send| send.is_picked_up)
            }
            Sight::Ask { id } => {
                !self.has("ask") || self.prompts.get(id).is_some_and(|prompt| prompt.is_shown)
            }
            Sight::AskClosed { id } => {
                !self.has("ask") || self.prompts.get(id).is_some_and(|prompt| prompt.is_closed)
            }
            Sight::ToolCall { id } => {
                !self.has("custom_tool") || self.calls.get(id).is_some_and(|call| call.is_shown)
            }
        })
    }

    fn has_ended(&self, label: &str, wanted: Outcome) -> Flow<bool> {
        let shown = match (self.send(label).and_then(|send| send.shown), &self.closed) {
            (Some(shown), _) if shown == wanted => return Ok(true),
            (None, Some(Some(_))) if wanted == Outcome::Failed => return Ok(true),
            (Some(shown), _) => format!("shows it as {shown}"),
            (None, Some(None)) if wanted == Outcome::Failed => "closes without a word".to_owned(),
            (None, _) => return Ok(false),
        };
        let was =
            if wanted == Outcome::Failed || wanted == Outcome::Completed { "" } else { "was " };
        fail(
            &OUTCOME,
            Reported,
            format!("the turn of message {label} {was}{wanted}, but the host {shown}"),
        )
    }
}
