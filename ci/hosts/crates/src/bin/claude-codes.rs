//! An adapter for `SyncClient`. A query blocks until its result, so follow-ups queue.

use std::{error::Error, io};

use claude_codes::{ClaudeInput, ClaudeOutput, ContentBlock, SyncClient};
use serde_json::{Value, json};
use uuid::Uuid;

/// Returns the turn's outcome, or nothing if the agent has gone.
fn turn(client: &mut SyncClient, text: &str) -> Result<Option<&'static str>, Box<dyn Error>> {
    for output in client.query_stream(ClaudeInput::user_message(text, Uuid::nil()))? {
        match output? {
            ClaudeOutput::Assistant(said) if said.parent_tool_use_id.is_none() => {
                for block in said.message.content {
                    if let ContentBlock::Text(block) = block {
                        println!("{}", json!({ "ev": "text", "text": block.text }));
                    }
                }
            }
            ClaudeOutput::Result(result) => {
                return Ok(Some(if result.is_error { "failed" } else { "completed" }));
            }
            _ => {}
        }
    }
    Ok(None)
}

fn main() -> Result<(), Box<dyn Error>> {
    let features = ["follow_up", "resume"];
    let style = json!({ "follow_up": "queue" });
    println!(
        "{}",
        json!({ "ev": "hello", "contract": 1, "name": "claude-codes", "features": features, "style": style })
    );
    let mut client = SyncClient::with_defaults()?;
    for line in io::stdin().lines() {
        let op: Value = serde_json::from_str(&line?)?;
        let Some(text) = op["text"].as_str().filter(|_| op["op"] == "send") else { continue };
        let outcome = turn(&mut client, text).inspect_err(|error| eprintln!("error: {error}"));
        let outcome = outcome.ok().flatten();
        println!(
            "{}",
            json!({ "ev": "turn_end", "outcome": outcome.unwrap_or("failed"), "of": [op["id"]] })
        );
        if outcome.is_none() {
            client = match client.session_uuid() {
                Ok(session) => SyncClient::resume_session(session)?,
                Err(_) => SyncClient::with_defaults()?,
            };
        }
    }
    Ok(())
}
