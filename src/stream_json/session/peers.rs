//! What each side has said about itself, and whether it is still there.

use foldhash::HashSet;

use crate::{
    findings::At,
    wire::{
        json::{Digest, Json, fields},
        stream_json::Version,
    },
};

#[derive(Default)]
pub(crate) struct Host {
    pub first_initialize: Option<At>,
    pub declared_preempt: bool,
    pub hooks: HashSet<Digest>,
    dialog_kinds: HashSet<Digest>,
    /// An `initialize` with `settings`, until a reply confirms them.
    pub unconfirmed_settings: Option<At>,
    /// An `initialize` with a hook that must block on failure.
    pub wants_blocking_hooks: Option<At>,
    /// The reply that did not promise to honour that.
    pub blocking_hooks_refused: Option<At>,
    /// The latest interrupt or `end_session`.
    pub last_interrupt: Option<At>,
    /// The latest `now` message.
    pub last_urgent: Option<At>,
    /// The latest request that can take a command out of the queue.
    pub last_withdrawal: Option<At>,
    pub ended_session: Option<At>,
    pub closed_stdin: Option<At>,
    pub signalled: bool,
}

impl Host {
    pub(super) fn initialize(&mut self, at: At, request: Json<'_>) {
        let [preempt, hooks, dialogs, settings] =
            fields!(request, "rapidFollowupPreempt", "hooks", "supportedDialogKinds", "settings");
        if self.first_initialize.is_none() {
            self.first_initialize = Some(at);
            self.unconfirmed_settings = settings.is_set().then_some(at);
        }
        self.declared_preempt |= preempt.is_true();
        self.dialog_kinds.extend(dialogs.items().map(Json::digest));
        if hooks.is_set() {
            self.wants_blocking_hooks = None;
            self.blocking_hooks_refused = None;
        }
        for matcher in hooks.members().flat_map(|(_, matchers)| matchers.items()) {
            self.hooks.extend(matcher.get("hookCallbackIds").items().map(Json::digest));
            if matcher.get("onFailure").is("block") {
                self.wants_blocking_hooks = Some(at);
            }
        }
    }

    /// Takes the successful reply to the `initialize` at `request`.
    pub(super) fn initialized(&mut self, at: At, request: At, reply: Json<'_>) {
        let [settings, blocking] = fields!(reply, "settings_applied", "hook_on_failure_supported");
        self.unconfirmed_settings.take_if(|_| settings.is_true());
        if self.wants_blocking_hooks == Some(request) && !blocking.is_true() {
            self.blocking_hooks_refused = Some(at);
        }
    }

    pub(crate) fn shows_dialog(&self, kind: &str) -> bool {
        self.dialog_kinds.contains(&Digest::of(kind))
    }

    /// Whether it has closed stdin or ended the session.
    pub(crate) fn has_left(&self) -> bool {
        self.closed_stdin.is_some() || self.ended_session.is_some()
    }
}

#[derive(Default)]
pub(crate) struct Agent {
    pub version: Option<(Version, At)>,
    pub first_init: Option<At>,
    pub gives_receipts: bool,
    /// It took over prompts from an earlier worker, whose requests the log cannot show.
    pub inherited_prompts: bool,
    /// It showed a marker that nothing from the host explains, as it does after SIGINT.
    pub stopped_by_signal: bool,
    pub hooks_started: HashSet<Digest>,
    pub exit: Option<i64>,
}

impl Agent {
    /// False if the version is unknown, as is [`Self::is_before`].
    pub(crate) fn is_at_least(&self, version: Version) -> bool {
        self.version.is_some_and(|(known, _)| known >= version)
    }

    pub(crate) fn is_before(&self, version: Version) -> bool {
        self.version.is_some_and(|(known, _)| known < version)
    }
}

/// What the host has done since the previous result that can abort a turn.
#[derive(Clone, Copy, Default)]
pub(crate) struct Stops {
    pub interrupts: u32,
    /// `end_session`, a signal, or a denial with `interrupt: true`.
    pub others: u32,
}

impl Stops {
    pub(crate) fn any(self) -> bool {
        self.interrupts > 0 || self.others > 0
    }
}
