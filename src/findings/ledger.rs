//! Where the rules of one log report. Every breach passes the same four gates here: the log must
//! show enough, no earlier finding may explain it, the policy must want it, and repeats are capped.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::{
    At, Blame, Breach, Coverage, Entry, Finding, Level, NotChecked, Policy, Related, Rule, Subject,
    Tester, Turn, excerpt::Recent,
};
use crate::{
    Side,
    wire::{
        json::{Kind, SCHEMAS},
        secrets::Secrets,
        text::clip,
    },
};

/// How many findings of one rule and level a report lists for one log. The rest are counted.
const MOST_REPEATS: usize = 20;
/// How many unknown kinds are counted by name, so that a log of random types stays small.
const MOST_UNKNOWN_KINDS: usize = 100;

/// A breach that has passed the first two gates, and the level that the evidence gives it.
pub(crate) struct Held {
    pub breach: Breach,
    pub level: Level,
}

#[derive(Default)]
pub(crate) struct Ledger {
    /// In the gate's capture, breaches wait here, since only its end shows which are cause and which effect.
    pub held: Vec<Held>,
    /// That of the session which is being judged.
    pub coverage: Coverage,
    /// Which session of the log is being judged: each numbers its own turns and commands.
    pub session: usize,
    pub findings: Vec<Finding>,
    pub omitted: BTreeMap<&'static str, usize>,
    /// For each rule, how many findings the policy has dropped.
    pub allowed: BTreeMap<&'static str, usize>,
    pub frames: usize,
    pub unknown_kinds: BTreeMap<String, usize>,
    pub turns: Vec<Turn>,
    pub entries: Vec<Entry>,
    pub keeps_timeline: bool,
    /// The agent's frames must have every declared field.
    pub is_strict: bool,
    /// Set during [`Self::gather`].
    gathered: Option<Vec<Breach>>,
    /// What the log has had, other than frames, that gives a rule something to judge.
    happenings: Vec<&'static str>,
    /// The coverages that finished sessions had, each once.
    finished: Vec<Coverage>,
    sessions: usize,
    policy: Policy,
    recent: Recent,
    /// Those of the frames that were quoted. A log from elsewhere has not been masked.
    secrets: Secrets,
    known_kinds: Vec<Option<&'static str>>,
    reported: HashMap<(usize, Subject), Vec<&'static Rule>>,
    repeats: HashMap<(&'static str, Level), usize>,
}

impl Ledger {
    pub(crate) fn new(policy: Policy, keeps_timeline: bool) -> Self {
        Self { policy, keeps_timeline, known_kinds: vec![None; SCHEMAS.len()], ..Self::default() }
    }

    /// Begins another capture in the same file, on which no earlier finding has any bearing.
    pub(crate) fn begin_run(&mut self) {
        self.reported.clear();
    }

    /// A number that no session of the log has had.
    pub(crate) fn next_session(&mut self) -> usize {
        self.sessions = self.sessions.max(self.session) + 1;
        self.sessions
    }

    pub(crate) fn end_session(&mut self) {
        if !self.finished.contains(&self.coverage) {
            self.finished.push(self.coverage);
        }
    }

    fn coverages(&self) -> &[Coverage] {
        if self.finished.is_empty() { std::slice::from_ref(&self.coverage) } else { &self.finished }
    }

    /// Gives the next frame its position, and keeps its text for a while to quote it.
    #[inline]
    pub(crate) fn mark(&mut self, line: usize, text: &[u8], member: Option<&'static str>) -> At {
        At { index: self.recent.keep(text, member), line }
    }

    /// The position that the next frame will get.
    pub(crate) fn next(&self, line: usize) -> At {
        At { index: self.recent.next_index(), line }
    }

    #[inline]
    pub(crate) fn count_known(&mut self, kind: &Kind) {
        self.frames += 1;
        self.known_kinds[kind.index] = Some(kind.name);
    }

    pub(crate) fn happened(&mut self, trigger: &'static str) {
        if !self.happenings.contains(&trigger) {
            self.happenings.push(trigger);
        }
    }

    pub(crate) fn count_unknown(&mut self, name: &str) {
        self.frames += 1;
        self.happened("(unknown kind)");
        let name = clip(name, 60);
        let has_room = self.unknown_kinds.len() < MOST_UNKNOWN_KINDS;
        let listed = has_room || self.unknown_kinds.contains_key(&name);
        *self.unknown_kinds.entry(if listed { name } else { "…".to_owned() }).or_default() += 1;
    }

    /// Adds a frame to the timeline, if one is kept.
    pub(crate) fn narrate(
        &mut self,
        at: At,
        from: impl Into<Option<Side>>,
        text: &[u8],
        summary: impl FnOnce() -> String,
    ) {
        if self.keeps_timeline {
            let text = self.secrets.mask(&String::from_utf8_lossy(text)).into_owned();
            let summary = self.secrets.mask_text(&summary());
            self.entries.push(Entry::new(at, from.into(), &summary, text.as_bytes()));
        }
    }

    /// The level that the log's evidence supports, before the user's policy.
    pub(crate) fn level_of(&self, breach: &Breach) -> Option<Level> {
        let starts_late = breach.needs_start && !self.coverage.start;
        let is_certain = breach.rule.is_certain_in_a_test
            && breach.blame == Blame::Host
            && self.coverage.tester.is_some();
        match breach.level {
            _ if self.policy.suite.is_some_and(|suite| suite < breach.rule.suite) => None,
            _ if self.coverage.lacks(breach.rule.needs).is_some() => None,
            Level::Warning if starts_late => None,
            _ if is_certain => Some(Level::Error),
            Level::Error if starts_late => Some(Level::Warning),
            level => Some(level),
        }
    }

    /// The same after the policy.
    pub(crate) fn level_wanted(&self, breach: &Breach) -> Option<Level> {
        self.policy.level(breach.rule.id, self.level_of(breach)?, breach.blame)
    }

    /// Leaves out the rules that are newer than `suite`, too.
    pub(crate) fn keep_to(&mut self, suite: Option<u8>) {
        self.policy.suite = self.policy.suite.into_iter().chain(suite).min();
    }

    /// Runs `rules`, and returns what they report instead of taking it, for the caller to choose from.
    #[inline]
    pub(crate) fn gather(&mut self, rules: impl FnOnce(&mut Self)) -> Vec<Breach> {
        self.gathered = Some(Vec::new());
        rules(self);
        self.gathered.take().unwrap_or_default()
    }

    pub(crate) fn report(&mut self, mut breach: Breach) {
        if let Some(gathered) = &mut self.gathered {
            return gathered.push(breach);
        }
        let rule = breach.rule;
        let Some(level) = self.level_of(&breach) else { return };
        if level < breach.level {
            breach.message += " (unless the log starts late)";
        }
        let subjects = breach.subjects.iter().map(|subject| (self.session, *subject));
        let mut earlier = subjects.clone().filter_map(|key| self.reported.get(&key)).flatten();
        if earlier.any(|earlier| rule.is_silenced_by(earlier)) {
            return;
        }
        for key in subjects {
            let rules = self.reported.entry(key).or_default();
            if !rules.iter().any(|known| known.id == rule.id) {
                rules.push(rule);
            }
        }
        match self.coverage.tester {
            Some(Tester::Gate) => self.held.push(Held { breach, level }),
            _ => self.admit(Held { breach, level }),
        }
    }

    /// The last two gates: the policy, and the cap on repeats.
    pub(crate) fn admit(&mut self, Held { breach, level }: Held) {
        let Breach { rule, at, blame, .. } = breach;
        let Some(level) = self.policy.level(rule.id, level, blame) else {
            *self.allowed.entry(rule.id).or_default() += 1;
            return;
        };
        let repeats = self.repeats.entry((rule.id, level)).or_default();
        *repeats += 1;
        if *repeats > MOST_REPEATS {
            *self.omitted.entry(rule.id).or_default() += 1;
            return;
        }
        let excerpt = self.recent.excerpt(at.index, &breach.field, &mut self.secrets);
        let message = self.secrets.mask_text(&breach.message);
        let quote = |(at, label): (At, _)| Related {
            line: at.line,
            label,
            at,
            excerpt: self.recent.excerpt(at.index, "", &mut self.secrets),
        };
        self.findings.push(Finding {
            rule: rule.id,
            level,
            blame,
            line: at.line,
            message,
            related: breach
                .related
                .into_iter()
                .filter(|(other, _)| *other != at)
                .map(quote)
                .collect(),
            at,
            excerpt,
            fix: rule.fix,
            evidence: (self.coverage.tester == Some(Tester::Gate)).then_some(breach.evidence),
            known: false,
        });
    }

    /// Reports any number of breaches in log order, since some come from a hash map.
    #[inline]
    pub(crate) fn report_all(&mut self, breaches: impl IntoIterator<Item = Breach>) {
        let breaches = breaches.into_iter();
        // Nearly every rule has nothing to say of nearly every frame.
        if breaches.size_hint().1 != Some(0) {
            self.report_sorted(breaches.collect());
        }
    }

    fn report_sorted(&mut self, mut breaches: Vec<Breach>) {
        breaches.sort_by(|a, b| (a.at, &a.message).cmp(&(b.at, &b.message)));
        for breach in breaches {
            self.report(breach);
        }
    }

    /// Why a rule could not run in full, on one session or more.
    pub(crate) fn not_checked(&self, rule: &'static Rule) -> Option<NotChecked> {
        let reason = self.coverages().iter().find_map(|coverage| shortfall(coverage, rule))?;
        Some(NotChecked { rule: rule.id, reason })
    }

    /// Whether the rule could run, and the log gave it something to judge.
    pub(crate) fn exercised(&self, rule: &'static Rule) -> bool {
        let seen = |trigger: &&str| {
            self.known_kinds
                .iter()
                .flatten()
                .chain(&self.happenings)
                .any(|kind| kind.starts_with(trigger))
        };
        self.coverages().iter().any(|coverage| shortfall(coverage, rule).is_none())
            && rule.triggers.iter().any(seen)
    }
}

fn shortfall(coverage: &Coverage, rule: &Rule) -> Option<&'static str> {
    let weakened = (rule.needs.start && !coverage.start).then_some(match rule.level {
        Level::Error => "the log may start late, so a breach only warns",
        Level::Warning => "the log may start late",
    });
    coverage.lacks(rule.needs).or(weakened)
}
