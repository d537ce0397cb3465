//! Makes sessions, with a taste for what earlier ones have not reached.

use std::collections::{HashMap, HashSet, VecDeque};

use fastrand::Rng;

use super::{
    dry_run::DryRun,
    moves::{Move, Profile},
    session::{GeneratedSession, Plan, Reach},
};

/// Of this many drafts, the one that reaches the most that is new becomes the session.
const DRAFTS: usize = 2;
const MOST_SENDS: u32 = 9;
const MOST_MOVES: usize = 48;

/// An endless row of sessions. All its sums are whole numbers, so that every machine agrees on it.
pub(crate) struct Search<'a> {
    host: &'a Profile,
    rng: Rng,
    visits: HashMap<Reach, u32>,
}

impl<'a> Search<'a> {
    pub(crate) fn new(host: &'a Profile, seed: u64) -> Self {
        Self { host, rng: Rng::with_seed(seed), visits: HashMap::new() }
    }

    fn novelty(&self, reach: Reach) -> u32 {
        1_000 / self.visits.get(&reach).map_or(1, |visits| visits.saturating_add(1))
    }

    fn draft(&mut self) -> GeneratedSession {
        // With only some of the moves, each comes often enough for its state to pile up.
        let share = self.rng.u32(2..=6);
        let is_in = |candidate: &Move| self.rng.u32(..10) < candidate.tenths(share);
        let palette: Vec<_> = Move::ALL.into_iter().filter(is_in).collect();
        let sends = self.rng.u32(3..=MOST_SENDS) as usize;
        let mut dry_run = DryRun::new(self.host, self.rng.u32(..4) > 0);
        while dry_run.sends < sends && dry_run.session.plan.moves.len() < MOST_MOVES {
            let situation = dry_run.situation();
            let choices = dry_run.choices().into_iter().filter(|choice| palette.contains(choice));
            let weigh = |choice| (choice, 100 + self.novelty(Reach::Input(situation, choice)));
            let weights: Vec<_> = choices.map(weigh).collect();
            let Some(next) = self.pick(&weights) else { break };
            dry_run.make(next);
        }
        dry_run.finish()
    }

    fn pick(&mut self, weights: &[(Move, u32)]) -> Option<Move> {
        let total = weights.iter().map(|(_, weight)| weight).sum::<u32>();
        let mut rest = self.rng.u32(..total.max(1));
        for (choice, weight) in weights {
            if rest < *weight {
                return Some(*choice);
            }
            rest -= weight;
        }
        None
    }
}

impl Iterator for Search<'_> {
    type Item = GeneratedSession;

    fn next(&mut self) -> Option<GeneratedSession> {
        let drafts: Vec<_> = (0..DRAFTS).map(|_| self.draft()).collect();
        let worth = |session: &GeneratedSession| {
            let reach: HashSet<_> = session.reach().collect();
            reach.into_iter().map(|reach| self.novelty(reach)).sum::<u32>()
        };
        let best = drafts.into_iter().max_by_key(worth)?;
        for reach in best.reach() {
            *self.visits.entry(reach).or_default() += 1;
        }
        Some(best)
    }
}

/// All that sessions with this host can reach: every move is tried in every situation that it leads to.
pub(crate) fn reachable(host: &Profile) -> HashSet<Reach> {
    let (mut all, mut seen, mut outcomes) = (HashSet::new(), HashSet::new(), HashSet::new());
    let start = |preempts| (Plan { preempts, moves: Vec::new() }, Move::Send);
    let mut due = VecDeque::from([start(false), start(true)]);
    while let Some((plan, next)) = due.pop_front() {
        let mut dry_run = DryRun::of(&plan, host);
        dry_run.make(next);
        let session = &dry_run.session;
        let situation = dry_run.situation();
        all.extend(session.reach());
        outcomes.extend(session.outcomes.iter().copied());
        let is_new = |choice: &Move| seen.insert((session.plan.preempts, situation, *choice));
        due.extend(
            dry_run
                .choices()
                .into_iter()
                .filter(is_new)
                .map(|choice| (session.plan.clone(), choice)),
        );
    }
    // Without an adapter there is only one turn.
    for first in outcomes.iter().filter(|_| host.has_adapter) {
        all.extend(outcomes.iter().map(|second| Reach::Outcomes(*first, *second)));
    }
    all
}
