//! With `--against`: plays a scenario on the other agent too, and adds the differences to the capture.

use std::{io, time::Duration};

use super::{driver::play, host_process::Start, options::Gate, verdict::Judged};
use crate::{capture::observed::Observed, check::compare::Outline, script::scenario::Scenario};

/// How often both agents must repeat an order before it counts.
const REPEATS: usize = 2;

impl Gate {
    pub(super) fn compare(
        &self,
        scenario: &Scenario,
        timeout: Duration,
        judged: Judged,
    ) -> io::Result<Judged> {
        if self.against.is_none() || judged.item.report.conclusion.broken.is_some() {
            return Ok(judged);
        }
        let outline = |start| {
            play(self, scenario, timeout, start)
                .map(|played| Outline::of(&played.state.recorder.finish().0))
        };
        let first = Outline::of(&judged.capture);
        let other = outline(Start::WithTheOtherAgent)?;
        let mut order = first.difference_in_order(&other);
        let frames = first.differences_in_frames(&other);
        for _ in 0..REPEATS {
            if order.is_some() {
                let again =
                    outline(Start::Fresh)?.difference_in_order(&outline(Start::WithTheOtherAgent)?);
                order.take_if(|difference| again.as_ref() != Some(difference));
            }
        }
        Ok(self.judge_with(judged, order.into_iter().chain(frames).map(Observed::Differs)))
    }
}
