//! Keeps a process going where the scenario has no step for it, as in a side call or after the last step.

use std::time::Duration;

use super::{Process, World};
use crate::{
    agent::cli::{Input, remote},
    gate::state::{Flow, State},
};

/// As long as the CLI waits for more of a prompt on stdin.
const STDIN_PATIENCE: Duration = Duration::from_secs(3);

impl Process {
    /// Does what needs no script. While it is scripted, that is only what no message of the user's is in.
    pub(crate) fn settle(
        &mut self,
        is_scripted: bool,
        world: &mut World,
        state: &mut State,
    ) -> Flow {
        for number in self.real.iter().flat_map(|real| real.running.sleepers()).collect::<Vec<_>>()
        {
            self.feed(Input::Remote(remote::Event::Sleeping(number)), world, state)?;
        }
        if self.is_catching_up(world) && !self.is_busy() {
            self.feed(Input::Time, world, state)?;
        }
        let is_spent =
            !self.agent().reads_input() && !self.has_open_send(state) && !self.sends.is_empty();
        // Until it has a message of the user's, nothing in the script is for it.
        let is_free = |process: &Self| {
            !is_scripted || is_spent || process.sends.is_empty() || process.agent().is_leaving()
        };
        let is_side_call =
            self.number.is_some_and(|number| state.screen().is_process_a_side_call(number));
        if is_free(self) && (is_side_call || !self.sends.is_empty()) {
            self.driver.pauses = false;
            self.resume_reading(world, state)?;
            self.feed(Input::EndOfScript, world, state)?;
        }
        let waits_for_stdin =
            self.agent().awaits_plain_text() && self.started.elapsed() < STDIN_PATIENCE;
        while (is_free(self) || self.runs_hosts_own_prompt())
            && !waits_for_stdin
            && self.push_on(world, state)?
        {}
        if !world.tampering.holds {
            self.out.flush();
        }
        Ok(())
    }

    pub(crate) fn runs_hosts_own_prompt(&self) -> bool {
        let is_own = |prompts: Vec<_>| {
            !prompts.is_empty() && self.sends.iter().all(|(_, prompt)| !prompts.contains(prompt))
        };
        self.agent().running().is_some_and(is_own)
    }

    /// Takes one step that needs nothing from the host, and returns whether there was one.
    pub(crate) fn push_on(&mut self, world: &mut World, state: &mut State) -> Flow<bool> {
        if self.is_busy() {
            return Ok(false);
        } else if self.driver.is_paused() {
            self.feed(Input::Time, world, state)?;
        } else if let Some(model_request) = self.agent().model_request() {
            let answer = world.plain_answer(&model_request);
            self.feed(Input::Model(answer), world, state)?;
        } else if let Some(due) =
            self.agent().next_timer().filter(|_| self.owed(|_| true).is_none())
        {
            world.now = world.now.max(due);
            self.feed(Input::Time, world, state)?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }
}
