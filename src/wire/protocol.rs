//! The two protocols, and their two sides.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// A protocol between a host and an agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Protocol {
    /// The JSON Lines pipes of the `claude` CLI.
    StreamJson,
    /// The session events of the Managed Agents HTTP API.
    ManagedAgents,
}

impl Protocol {
    pub(crate) const ALL: [Self; 2] = [Self::StreamJson, Self::ManagedAgents];

    /// The name used in captures, reports and flags.
    pub fn name(self) -> &'static str {
        match self {
            Self::StreamJson => "stream-json",
            Self::ManagedAgents => "managed-agents",
        }
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Protocol {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let found = Self::ALL.into_iter().find(|protocol| protocol.name() == name);
        found.ok_or_else(|| "expected `stream-json` or `managed-agents`".to_owned())
    }
}

/// One end of the conversation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    /// The editor, bot or SDK that drives the agent.
    Host,
    /// The CLI or the service.
    Agent,
}

impl Side {
    pub(crate) fn other(self) -> Self {
        match self {
            Self::Host => Self::Agent,
            Self::Agent => Self::Host,
        }
    }
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == Self::Host { "host" } else { "agent" })
    }
}
