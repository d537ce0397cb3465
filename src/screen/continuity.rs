//! Which conversation the host's next process has to continue.

use crate::wire::text::quote;

/// A session's id, or `None` for a new conversation.
type Choice = Option<String>;

#[derive(Clone, Default)]
pub(super) struct Continuity {
    /// What would be right, the best first. While it is empty, anything is.
    fair: Vec<Choice>,
    /// The session of the user's latest turn.
    latest: Option<String>,
}

impl Continuity {
    /// The host has been told of this session.
    pub(super) fn settle_on(&mut self, id: &str) {
        self.latest = Some(id.to_owned());
        self.fair = vec![self.latest.clone()];
    }

    /// The host may or may not have learnt of this choice.
    pub(super) fn also_allow(&mut self, choice: Option<&str>) {
        self.latest = choice.map(Into::into).or(self.latest.take());
        if !self.fair.is_empty() {
            self.fair.push(choice.map(Into::into));
        }
    }

    pub(super) fn start_afresh(&mut self) {
        self.fair = vec![None];
    }

    /// What is wrong with a process that continues `resumed`.
    pub(super) fn fault_in(&self, resumed: Option<&str>) -> Option<String> {
        let best = self
            .fair
            .first()
            .filter(|_| self.fair.iter().all(|choice| choice.as_deref() != resumed))?;
        Some(match (resumed, best) {
            (Some(resumed), Some(best)) => format!(
                "the host resumes {}, but the conversation is {}",
                quote(resumed),
                quote(best)
            ),
            (Some(resumed), None) => {
                format!("the host resumes {}, which the user has cleared", quote(resumed))
            }
            (None, _) => format!(
                "the host starts afresh, and does not resume {}",
                quote(best.as_deref().unwrap_or_default())
            ),
        })
    }

    /// What is wrong with a process that found nothing to resume, as the CLI's `reason` says.
    pub(super) fn fault_in_missing(&self, reason: &str) -> Option<String> {
        let best = quote(self.latest.as_deref()?);
        Some(format!(
            "the conversation is {best}, but the CLI answers the host's command line with: {reason}"
        ))
    }
}
