//! One finding, in the style of a compiler's diagnostic.

use std::{collections::BTreeSet, fmt};

use annotate_snippets::{AnnotationKind, Group, Origin, Renderer, Snippet};

use crate::{
    Blame, Finding, Level, Report,
    wire::text::{clip, count},
};

pub(crate) fn render(finding: &Finding, path: &str, renderer: &Renderer) -> String {
    let level = match finding.level {
        Level::Error => annotate_snippets::Level::ERROR,
        Level::Warning => annotate_snippets::Level::WARNING,
    };
    let path = clip(path, usize::MAX);
    let mut group = Group::with_title(level.primary_title(&finding.message).id(finding.rule))
        .element(Origin::path(&path).line(finding.line));

    let fault = match finding.blame {
        Blame::Capture => "a gap in the log; neither side is at fault".to_owned(),
        side => format!("the {side} is at fault"),
    };
    let related = finding
        .related
        .iter()
        .map(|other| (other.at, &other.excerpt, other.label, AnnotationKind::Context));
    let mut frames: Vec<_> =
        related.chain([(finding.at, &finding.excerpt, &*fault, AnnotationKind::Primary)]).collect();
    frames.sort_by_key(|(at, ..)| *at);
    let mut unquoted = Vec::new();
    for (at, excerpt, label, kind) in frames {
        match excerpt {
            Some(excerpt) => {
                let snippet = Snippet::source(&excerpt.text).line_start(at.line);
                group = group
                    .element(snippet.annotation(kind.span(excerpt.focus.clone()).label(label)));
            }
            None => unquoted
                .push(annotate_snippets::Level::NOTE.message(format!("line {}: {label}", at.line))),
        }
    }
    let text = renderer.render(&[group
        .elements(unquoted)
        .element(annotate_snippets::Level::HELP.message(finding.fix))]);
    // Each frame is a snippet of its own, but all come from the file that is named above them.
    let mut lines: Vec<&str> = Vec::new();
    for line in text.lines() {
        if lines.len() > 2 && line.contains(":::") && !line.contains('|') {
            lines.truncate(lines.len() - usize::from(lines.len() > 3))
        } else {
            lines.push(line)
        }
    }
    lines.join("\n")
}

/// Says how many findings of a rule were only counted.
pub(crate) fn omitted(report: &Report) -> impl Iterator<Item = String> {
    report
        .omitted
        .iter()
        .map(|(rule, more)| format!("{} of {rule} not listed", count(*more, "more finding")))
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for finding in &self.findings {
            writeln!(f, "{}\n", render(finding, "log", &Renderer::plain()))?;
        }
        for note in omitted(self) {
            writeln!(f, "{note}")?;
        }
        let reasons: BTreeSet<_> = self.not_checked.iter().map(|rule| rule.reason).collect();
        for reason in reasons {
            writeln!(f, "some rules were not checked: {reason}")?;
        }
        match &self.reason {
            Some(reason) => writeln!(f, "cannot judge the log: {reason}"),
            None => writeln!(
                f,
                "{} in {}",
                count(self.findings.len(), "finding"),
                count(self.frames, "frame")
            ),
        }
    }
}
