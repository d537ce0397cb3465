//! Standard output, and files that are written.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, ErrorKind, Read, Write},
    path::Path,
};

use crate::files;

/// Prints, in colour where that is wanted. A reader that has gone away is no error.
pub(super) fn print(text: &str) -> io::Result<()> {
    let mut stdout = anstream::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}

pub(super) fn print_json(value: &serde_json::Value) -> io::Result<()> {
    // JSON leaves DEL and the C1 controls as they are, and a terminal would act on them. A CI
    // runner would act on `##[`.
    let escape = |c: char| {
        if c.is_control() && c != '\n' { format!("\\u{:04x}", c as u32) } else { c.into() }
    };
    let text = format!("{value:#}\n").replace("##[", r"##\u005b").replace("##vso[", r"##vso\u005b");
    let is_plain = !text.contains(|c: char| c.is_control() && c != '\n');
    print(&if is_plain { text } else { text.chars().map(escape).collect() })
}

/// Refuses to let a report replace a file that is something else, as `--junit *.jsonl` would.
pub(super) fn spare_other_files(
    path: &Path,
    extensions: &[&str],
    head: &str,
) -> Result<(), String> {
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    if !path.is_file()
        || files::is_stream(path)
        || extensions.iter().any(|known| extension == *known)
    {
        return Ok(());
    }
    let mut start = Vec::new();
    File::open(path)
        .and_then(|file| file.take(head.len() as u64).read_to_end(&mut start))
        .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    if start.is_empty() || start.eq_ignore_ascii_case(head.as_bytes()) {
        return Ok(());
    }
    Err(format!(
        "{} exists and is no earlier report, so it is kept; name the report's file, such as report.{}",
        path.display(),
        extensions[0]
    ))
}

pub(super) fn spare_other_files_from_html(path: &Path) -> Result<(), String> {
    spare_other_files(path, &["html", "htm"], "<!doctype html>")
}

/// Makes sure, before any work, that each output can be written and is no other file of the run.
pub(super) fn reserve<'a>(
    outputs: impl IntoIterator<Item = &'a Path>,
    inputs: impl IntoIterator<Item = &'a Path>,
) -> Result<(), String> {
    let inputs: Vec<_> = inputs.into_iter().collect();
    let (mut taken, mut created) = (Vec::new(), Vec::new());
    let reserved = outputs.into_iter().try_for_each(|path| {
        let is_new = !path.exists();
        let fail = |error| format!("cannot write {}: {error}", path.display());
        OpenOptions::new().create(true).append(true).open(path).map_err(fail)?;
        if is_new {
            created.push(path);
        }
        let is_same = |other: &&Path| same_file::is_same_file(path, other).unwrap_or(false);
        let is_stdin = inputs.contains(&Path::new("-"))
            && same_file::Handle::stdin().ok() == same_file::Handle::from_path(path).ok();
        // Opening a named pipe to compare it would disturb its reader.
        if path.is_file()
            && (is_stdin
                || inputs.iter().chain(&taken).filter(|other| other.is_file()).any(is_same))
        {
            return Err(format!(
                "{} is already an input or a report of this run; choose another name",
                path.display()
            ));
        }
        taken.push(path);
        Ok(())
    });
    // A run that fails early must not leave empty reports, which CI would take for real ones.
    for path in created {
        let _ = fs::remove_file(path);
    }
    reserved
}
