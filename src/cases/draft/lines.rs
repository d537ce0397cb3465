//! A capture as text. A parsed record takes many times the room, so a log stays text until it has been shrunk.

use serde_json::Value;

use super::{Draft, Mark};
use crate::{Checker, Options};

/// Headers and records, each with its line end.
#[derive(Default)]
pub(crate) struct Lines(pub(super) Vec<Box<str>>);

pub(super) fn line(record: &Value) -> Box<str> {
    // A copy of just the right size leaves no gaps in the heap.
    format!("{record}\n").as_str().into()
}

/// `None` if they cannot be judged.
pub(super) fn marks<'a>(lines: impl Iterator<Item = &'a str>) -> Option<Vec<Mark>> {
    let mut checker = Checker::new(Options::default());
    for line in lines {
        checker.push(line.as_bytes());
    }
    super::marks(&checker.finish())
}

impl Lines {
    pub(super) fn record(&self, index: usize) -> Result<Value, String> {
        self.0[index].parse().map_err(|error| format!("record {}: {error}", index + 1))
    }

    pub(super) fn marks(&self) -> Option<Vec<Mark>> {
        marks(self.0.iter().map(|line| &**line))
    }

    pub(crate) fn parse(self) -> Result<Draft, String> {
        (0..self.0.len()).map(|index| self.record(index)).collect::<Result<_, _>>().map(Draft)
    }
}
