//! Which session a command line asks for: a new one, an earlier one, or a fork of one.

use std::path::Path;

use super::{
    Sessions, Setup,
    early_exit::EarlyExit,
    flags::Flags,
    outbox::Outbox,
    transcript::{self, Saved, Transcript, is_uuid},
};

/// Chooses the session to write to, and returns whether it continues an earlier one.
pub(super) fn open_session(
    flags: &Flags,
    setup: &Setup,
    sessions: &dyn Sessions,
    out: &mut Outbox,
) -> Result<bool, EarlyExit> {
    let named = flags.value("--session-id");
    let forks = flags.has("--fork-session");
    if let Some(id) = named {
        if (flags.has("--continue") || flags.has("--resume")) && !forks {
            let reason = "--session-id with --continue or --resume also needs --fork-session.";
            return Err(format!("Error: {reason}").into());
        } else if !is_uuid(id) {
            return Err("Error: Invalid session ID. Must be a valid UUID.".into());
        } else if sessions.find(id).is_some() {
            return Err(format!("Error: Session ID {id} is already in use.").into());
        }
    }
    for (flag, needed) in
        [("--resume-session-at", "--resume"), ("--resume-drops-turn", "--resume-session-at")]
    {
        if flags.has(flag) && !flags.has(needed) {
            return Err(format!("Error: {flag} requires {needed}").into());
        }
    }
    let latest = |is_near: &dyn Fn(&Path) -> bool, title: Option<&str>| {
        let saved = sessions
            .paths()
            .into_iter()
            .filter(|path| is_near(path))
            .filter_map(|path| Saved::read(path, sessions));
        saved
            .filter(|session| title.is_none() || session.title.as_deref() == title)
            .max_by_key(Saved::updated)
    };
    let usage = "Error: --resume requires a valid session ID or session title when used with \
        --print. Usage: claude -p --resume <session-id|title>";
    let mut earlier = match flags.value("--resume").filter(|value| !value.is_empty()) {
        _ if flags.has("--continue") => {
            latest(&|path| path.parent() == Some(&transcript::project_folder(setup)), None)
        }
        Some(id) if is_uuid(id) => {
            out.session_id = id.to_owned();
            let reason = format!("No conversation found with session ID: {id}");
            Some(
                sessions
                    .find(id)
                    .and_then(|path| Saved::read(path, sessions))
                    .ok_or(EarlyExit::NoSuchSession(reason))?,
            )
        }
        Some(title) => {
            let found = latest(&|_| true, Some(title));
            let reason = "is not a UUID and does not match any session title.";
            let reason = format!("{usage}. Provided value \"{title}\" {reason}");
            Some(found.ok_or(EarlyExit::NoSuchSession(reason))?)
        }
        None if flags.has("--resume") && flags.value("--resume").is_none() => Err(usage)?,
        None => None,
    };
    if let (Some(saved), Some(at)) = (&mut earlier, flags.value("--resume-session-at")) {
        saved
            .cut_after(at, flags.value("--resume-drops-turn"))
            .map_err(EarlyExit::NoSuchSession)?;
    }
    out.session_id = match (&earlier, named) {
        (Some(saved), _) if !forks => transcript::id_of(&saved.path).to_owned(),
        (_, Some(id)) => id.to_owned(),
        _ => out.ids.uuid(),
    };
    out.transcript = Transcript::new(&out.session_id, setup);
    out.transcript.is_kept = !flags.has("--no-session-persistence");
    out.transcript.mirror = flags.has("--session-mirror").then(Vec::new);
    let is_resumed = earlier.is_some();
    if let Some(saved) = earlier {
        out.transcript.resume(saved, forks);
    }
    let renamed = flags.value("--name").and_then(|title| out.transcript.rename(title));
    out.change(renamed);
    Ok(is_resumed)
}
