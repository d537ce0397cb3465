//! What both protocols share: how a rule is declared, and how its breach becomes a finding.

mod breach;
mod coverage;
mod excerpt;
mod finding;
mod ledger;
mod policy;
mod rule;
mod shared_rules;
mod timeline;

pub(crate) use breach::{Breach, Role};
pub(crate) use coverage::{Coverage, Ending, Needs, Tester};
pub(crate) use excerpt::Excerpt;
pub(crate) use finding::{At, Subject};
pub use finding::{Blame, Evidence, Finding, Level, NotChecked, Related};
pub(crate) use ledger::{Held, Ledger};
pub use policy::{PatternError, Policy};
pub(crate) use rule::Culprit;
pub use rule::Rule;
pub(crate) use shared_rules::ENDS_MID_TURN;
pub use timeline::Turn;
pub(crate) use timeline::{Entry, aside_summary};
