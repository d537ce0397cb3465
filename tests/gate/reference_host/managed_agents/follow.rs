//! The thread that gets a session's events, from the stream and from the list.

use std::{sync::mpsc::Sender, thread, time::Duration};

use serde_json::json;

use super::{
    super::{
        Result, fault, flag,
        ui::{Inbox, Input},
    },
    http::Session,
};

/// Opens the stream, lists every page, and reads on; then again, after every drop.
pub(super) fn follow(session: &Session, sender: &Inbox, ready: &Sender<()>) -> Result {
    while fault("trusts-the-status") {
        if session.call("GET", "", "")?["status"] == "idle" {
            let mut events =
                session.call("GET", "/events", "")?["data"].as_array().cloned().unwrap_or_default();
            events.push(json!({ "type": "session.status_idle" }));
            ready.send(())?;
            return sender.send(Input::Agent(events));
        }
    }
    loop {
        let stream = if flag("--poll") { None } else { Some(session.stream()?) };
        let mut history = Vec::new();
        let mut path = Some("/events".to_owned())
            .filter(|_| !fault("does-not-catch-up") && !fault("listens-late"));
        while let Some(page) = path.map(|path| session.call("GET", &path, "")).transpose()? {
            history.extend(page["data"].as_array().cloned().unwrap_or_default());
            path = page["next_page"]
                .as_str()
                .filter(|_| !fault("reads-one-page"))
                .map(|cursor| format!("/events?page={cursor}"));
        }
        let _ = ready.send(());
        sender.send(Input::Agent(history))?;
        match stream {
            Some(events) => {
                for event in events {
                    sender.send(Input::Agent(vec![event]))?;
                }
            }
            None => thread::sleep(Duration::from_millis(20)),
        }
        if fault("does-not-reconnect") {
            return Err("the stream ended".into());
        }
    }
}
