//! The API address that a `stream-json` host is given. The stand-in never calls it, so a CLI that does is
//! another one, which the host has found in spite of every redirection.

use std::{io, path::Path, time::Duration};

use super::{
    connection::Connection,
    http::{self, Arrival, Request, RequestReader},
    listener::Listener,
    messages, processes,
};
use crate::{agent::model::Step, wire::text::clip};

const PATIENCE: Duration = Duration::from_secs(30);

/// Gives an application's own call a plain answer. For one from a CLI, it calls `found` with the reason to stop.
pub(crate) fn watch(found: impl Fn(String) + Send + 'static) -> io::Result<Listener> {
    Listener::start(0, RequestReader::new(PATIENCE), move |connection, arrival| {
        let Arrival::Request(request) = arrival else { return connection.close() };
        let reason = name_of_cli(&request, connection).map(|name| {
            format!(
                "another CLI ran in place of the stand-in, and called the API: {name}; have the host start the file that $TURNSPEC_CLAUDE names, through `pathToClaudeCodeExecutable` or `cli_path`"
            )
        });
        if reason.is_none() && messages::serve(&request, connection, |_| Step::text("OK.")) {
            return;
        }
        let message =
            reason.as_deref().unwrap_or("this address is a stand-in, and lacks that route");
        let response =
            http::error_response(400, "invalid_request_error", &format!("turnspec: {message}"));
        if let Some(reason) = reason {
            found(reason);
        }
        connection.write(response);
        connection.close();
    })
}

/// `None` for an application's own call.
fn name_of_cli(request: &Request, connection: &Connection) -> Option<String> {
    let is_cli = |word: &String| {
        let path = Path::new(word);
        path.ends_with("claude")
            || path.ends_with("claude-code/cli.js")
            || path.ends_with("claude-agent-sdk/cli.js")
    };
    // Whatever has started turnspec may well be a CLI itself, and is no part of the host.
    let ours: Vec<_> =
        processes::lineage(std::process::id() as i32).map(|process| process.id).collect();
    let callers = processes::holder_of(connection.peer).into_iter().flat_map(processes::lineage);
    let mut callers = callers.take_while(|process| !ours.contains(&process.id));
    // A script is the second word, after its interpreter.
    let program = callers.find_map(|process| process.argv().into_iter().take(2).find(is_cli));
    let agent = request
        .header("user-agent")
        .find(|agent| agent.starts_with("claude-cli/") || agent.starts_with("claude-code/"));
    let name = match (program, agent) {
        (Some(program), Some(agent)) => format!("{program}, {agent}"),
        (program, agent) => program.or(agent.map(str::to_owned))?,
    };
    Some(clip(&name, 400))
}
