//! What a host may or may not be able to do, and a scenario may need.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// `docs/adapter.md` says what each means. They sort by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "&str", try_from = "String")]
pub(crate) enum Feature {
    Adapter,
    Ask,
    AsyncTools,
    Conversations,
    CustomTool,
    Dialog,
    FollowUp,
    Hooks,
    Interrupt,
    Mcp,
    Notice,
    Outcome,
    PickedUp,
    Preempt,
    Restart,
    Resume,
    SelfHosted,
    Structured,
    Workflow,
}

impl Feature {
    /// Of several that a host lacks, a skip names the last in this order.
    pub(crate) const ALL: [Self; 19] = [
        Self::Adapter,
        Self::FollowUp,
        Self::Interrupt,
        Self::Ask,
        Self::CustomTool,
        Self::PickedUp,
        Self::Outcome,
        Self::AsyncTools,
        Self::Preempt,
        Self::Resume,
        Self::Hooks,
        Self::Mcp,
        Self::Structured,
        Self::SelfHosted,
        Self::Workflow,
        Self::Dialog,
        Self::Notice,
        Self::Conversations,
        Self::Restart,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Adapter => "adapter",
            Self::FollowUp => "follow_up",
            Self::Interrupt => "interrupt",
            Self::Ask => "ask",
            Self::CustomTool => "custom_tool",
            Self::PickedUp => "picked_up",
            Self::Outcome => "outcome",
            Self::AsyncTools => "async_tools",
            Self::Preempt => "preempt",
            Self::Resume => "resume",
            Self::Hooks => "hooks",
            Self::Mcp => "mcp",
            Self::Structured => "structured",
            Self::SelfHosted => "self_hosted",
            Self::Workflow => "workflow",
            Self::Dialog => "dialog",
            Self::Notice => "notice",
            Self::Conversations => "conversations",
            Self::Restart => "restart",
        }
    }
}

impl fmt::Display for Feature {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name())
    }
}

impl FromStr for Feature {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::ALL.into_iter().find(|feature| feature.name() == name).ok_or_else(|| {
            format!(
                "unknown need `{name}`, expected one of {}",
                Self::ALL.map(Self::name).join(", ")
            )
        })
    }
}

impl TryFrom<String> for Feature {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        name.parse()
    }
}

impl From<Feature> for &str {
    fn from(feature: Feature) -> Self {
        feature.name()
    }
}

#[cfg(feature = "cli")]
impl clap::ValueEnum for Feature {
    fn value_variants<'a>() -> &'a [Self] {
        &Self::ALL
    }

    fn to_possible_value(&self) -> Option<clap::builder::PossibleValue> {
        Some(self.name().into())
    }
}
