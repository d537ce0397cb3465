//! Makes a failing plan as small and as plain as it can be.

use super::{
    dry_run::DryRun,
    moves::{Move, Profile},
    session::{GeneratedSession, Plan},
};

/// Each try starts the host, so their number has a bound.
const MOST_TRIES: usize = 400;

/// A move can give way to a plainer one that comes before it here. Failures with one cause then end
/// up as one plan.
const PLAINEST: [Move; 12] = [
    Move::Text,
    Move::Send,
    Move::Allow,
    Move::Interrupt,
    Move::Error,
    Move::Tool,
    Move::SlowText,
    Move::Ask,
    Move::Custom,
    Move::SlowTool,
    Move::Subagent,
    Move::Background,
];

struct Shrinker<'a, F> {
    host: &'a Profile,
    best: Plan,
    tried: Vec<Plan>,
    fails: F,
}

/// `fails` plays a session, and says whether it fails in the same way.
pub(crate) fn shrink(
    plan: Plan,
    host: &Profile,
    fails: impl FnMut(&GeneratedSession) -> bool,
) -> GeneratedSession {
    let tried = vec![GeneratedSession::of(&plan, host).plan];
    let mut shrinker = Shrinker { host, best: plan, tried, fails };
    loop {
        let before = shrinker.best.clone();
        shrinker.cut();
        shrinker.simplify();
        if shrinker.best == before {
            return GeneratedSession::of(&before, host);
        }
    }
}

impl<F: FnMut(&GeneratedSession) -> bool> Shrinker<'_, F> {
    /// Takes the changed plan if it still fails.
    fn attempt(&mut self, change: impl FnOnce(&mut Plan)) -> bool {
        let mut plan = self.best.clone();
        change(&mut plan);
        let dry_run = DryRun::of(&plan, self.host);
        let plan = dry_run.session.plan.clone();
        let session = dry_run.finish();
        if plan.moves.is_empty()
            || self.tried.len() >= MOST_TRIES
            || self.tried.contains(&session.plan)
        {
            return false;
        }
        self.tried.push(session.plan.clone());
        let fails = (self.fails)(&session);
        if fails {
            self.best = plan;
        }
        fails
    }

    /// Removes runs of moves: long ones first, and the short ones from every position.
    fn cut(&mut self) {
        let halves =
            std::iter::successors(Some(self.best.moves.len() / 2), |length| Some(length / 2));
        for length in halves.take_while(|length| *length > 4).chain([4, 3, 2, 1]) {
            let mut start = 0;
            while start + length <= self.best.moves.len() {
                if !self.attempt(|plan| drop(plan.moves.drain(start..start + length))) {
                    start += if length > 4 { length } else { 1 };
                }
            }
        }
    }

    fn simplify(&mut self) {
        self.attempt(|plan| plan.preempts = false);
        let mut index = 0;
        while let Some(current) = self.best.moves.get(index).copied() {
            let before = Plan { moves: self.best.moves[..index].to_vec(), ..self.best };
            let choices = DryRun::of(&before, self.host).choices();
            let plainer = PLAINEST.into_iter().take_while(|other| *other != current);
            let _ = (plainer.filter(|other| choices.contains(other)))
                .any(|other| self.attempt(|plan| plan.moves[index] = other));
            index += 1;
        }
    }
}
