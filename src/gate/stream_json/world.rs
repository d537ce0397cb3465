//! What all the processes of one scenario share.

use std::{
    io,
    path::PathBuf,
    time::{Duration, Instant},
};

use serde_json::Value;

use super::{
    real::{Real, Seat},
    saved::Saved,
};
use crate::{
    agent::{
        Millis,
        cli::{Driver, Setup, Tampering, remote::Pace},
        model, sample,
    },
    screen::RESTATED,
    script::{replies, scenario::Scenario},
    transport::{self, connection::Connection, disk, stdio::Start},
};

#[derive(Default)]
pub(super) struct World {
    pub now: Millis,
    pub sessions: Saved,
    /// The config folder of a process whose host names none.
    pub config: Option<PathBuf>,
    /// How many processes are in the capture.
    pub processes: usize,
    /// The command lines that no step has claimed.
    pub starts: Vec<Vec<String>>,
    pub is_literal: bool,
    pub is_about_frames: bool,
    /// The words of a first prompt that only matter if the host uses them.
    pub first_prompt: Option<String>,
    pub tampering: Tampering,
    /// Set if a real program is the agent.
    pub seat: Option<Seat>,
    pub has_fed_model: bool,
    /// Since when the user has waited for the host to read.
    pub reading_since: Option<Instant>,
    pub preempts: bool,
    pub waits_for_stdin: bool,
    pub pace: Duration,
    /// How long an MCP server gets for an answer, in real time.
    pub server_patience: Duration,
    flags: Vec<String>,
    allowed_flags: Vec<String>,
    plain_answers: usize,
}

impl World {
    pub(super) fn new(scenario: &Scenario, allowed_flags: Vec<String>) -> Self {
        Self {
            now: transport::now(),
            is_literal: scenario.is_literal,
            is_about_frames: scenario.is_about_frames(),
            first_prompt: scenario.first_prompt().map(Into::into),
            preempts: scenario.terms.preempt,
            waits_for_stdin: scenario.terms.waits_for_stdin,
            flags: scenario.terms.flags.clone(),
            allowed_flags,
            ..Self::default()
        }
    }

    pub(super) fn start(
        &mut self,
        mut start: Start,
        connection: &Connection,
    ) -> (Driver, Option<io::Result<Real>>) {
        let end_of_flags =
            start.argv.iter().position(|word| word == "--").unwrap_or(start.argv.len());
        start.argv.splice(end_of_flags..end_of_flags, self.flags.iter().cloned());
        let setup = Setup {
            preempts: self.preempts,
            starts_servers: true,
            allowed_flags: self.allowed_flags.clone(),
            ..start.clone().setup(&disk::own_profiles(), &self.config.clone().unwrap_or_default())
        };
        self.sessions.config = self.config.as_ref().map(|_| setup.config.clone());
        self.now += 1;
        match &mut self.seat {
            Some(seat) => (
                Driver::of_remote(&setup, Pace::Lockstep(seat.folders(connection))),
                Some(seat.start(start, connection)),
            ),
            None if self.is_literal => (Driver::of_playback(setup, &self.sessions, self.now), None),
            None => (Driver::of_model(setup, &self.sessions, self.now), None),
        }
    }

    /// A script's patches are for a process that `is_scripted`, and not for one of the host's own.
    pub(super) fn tampering_if<T>(
        &mut self,
        is_scripted: bool,
        work: impl FnOnce(&mut Tampering) -> T,
    ) -> T {
        let kept =
            if is_scripted { Vec::new() } else { std::mem::take(&mut self.tampering.patches) };
        let result = work(&mut self.tampering);
        self.tampering.patches.extend(kept);
        result
    }

    /// No two are alike, so that one is never taken for another, or for a repeat.
    pub(super) fn plain_answer(&mut self, model_request: &model::ModelRequest<'_>) -> model::Step {
        self.plain_answers += 1;
        match model_request.restate {
            Some((answer, schema)) => model::Content::structured(in_schema(schema, answer)).into(),
            None => replies::plain_answer(
                model_request,
                &format!("Note {} has nothing to add.", self.plain_answers),
            ),
        }
    }
}

pub(super) fn in_schema(schema: &Value, answer: &str) -> Value {
    sample::of(schema, &format!("{answer} {RESTATED}"))
}
