//! Shows on standard error how far a run has got: as a bar on a terminal, and elsewhere as a line for each step.

use std::{
    io::{self, Write},
    sync::Mutex,
};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle, style::TemplateError};

use crate::{check::run::Status, wire::text::clip};

pub(super) struct Meter {
    bar: ProgressBar,
    done: Mutex<usize>,
    total: usize,
}

impl Meter {
    pub(super) fn new(total: usize) -> Result<Self, TemplateError> {
        let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} {msg}")?;
        let bar =
            ProgressBar::new(total as u64).with_style(style).with_finish(ProgressFinish::AndClear);
        Ok(Self { bar, done: Mutex::new(0), total })
    }

    pub(super) fn count(&self, status: Status, name: &str) {
        self.bar.inc(1);
        if let Ok(mut done) = self.done.lock() {
            *done += 1;
            self.print(&format!("[{done}/{}] {} {}", self.total, status.name(), clip(name, 200)));
        }
    }

    pub(super) fn say(&self, message: String) {
        self.print(&message);
        self.bar.set_message(message);
    }

    fn print(&self, line: &str) {
        if self.bar.is_hidden() {
            let _ = writeln!(io::stderr(), "{line}");
        }
    }
}
