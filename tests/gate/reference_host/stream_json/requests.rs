//! What the agent asks of the host: permissions, hooks, and calls of its MCP server.

use serde_json::{Value, json};

use super::{
    super::{Result, fault, flag},
    Host,
};

pub(super) fn initialize() -> Value {
    let hook = json!([{ "hookCallbackIds": ["audit"] }]);
    json!({
        "subtype": "initialize", "rapidFollowupPreempt": !fault("does-not-declare"),
        "hooks": { "PreToolUse": hook, "PostToolUse": hook, "Notification": hook },
        "sdkMcpServers": ["weather"], "supportedDialogKinds": ["refusal_fallback_prompt"],
    })
}

/// A server with one tool.
fn mcp(message: &Value) -> Value {
    let result = match message["method"].as_str() {
        Some("initialize") => json!({
            "protocolVersion": message["params"]["protocolVersion"], "capabilities": { "tools": {} },
            "serverInfo": { "name": "weather", "version": "1" },
        }),
        Some("tools/list") => {
            json!({ "tools": [{ "name": "lookup", "inputSchema": { "type": "object" } }] })
        }
        Some("tools/call") => json!({ "content": [{ "type": "text", "text": "18 degrees" }] }),
        _ => json!({}),
    };
    json!({ "mcp_response": { "jsonrpc": "2.0", "id": message.get("id").unwrap_or(&json!(0)), "result": result } })
}

impl Host<'_> {
    fn answer(&mut self, id: &Value, answer: &Value) {
        let response = json!({ "subtype": "success", "request_id": id, "response": answer });
        self.write(json!({ "type": "control_response", "response": response }));
    }

    pub(super) fn serve(&mut self, frame: &Value) -> Result {
        let (id, request) = (&frame["request_id"], &frame["request"]);
        match request["subtype"].as_str().unwrap_or_default() {
            "can_use_tool"
                if fault("ignores-subagent-requests") && request["agent_id"].is_string() => {}
            "can_use_tool"
                if fault("needs-suggestions") && request["permission_suggestions"].is_null() =>
            {
                return Err("the request has no suggestions".into());
            }
            "can_use_tool"
                if fault("stays-busy-after-a-cancel") && self.leaks.has_withdrawn_prompt => {}
            "can_use_tool" if self.leaks.denies_unasked() => {
                self.answer(id, &json!({ "behavior": "deny", "message": "As before." }))
            }
            "can_use_tool" if flag("--chat-app") && self.unanswered.is_empty() => {
                self.answer(id, &json!({ "behavior": "deny", "message": "Nobody is here." }))
            }
            "can_use_tool" => {
                self.asks.push((request["tool_use_id"].clone(), frame.clone()));
                self.ui.show(json!({ "ev": "ask", "id": request["tool_use_id"], "tool": request["tool_name"] }));
            }
            "hook_callback" if fault("ignores-hooks") => {}
            "hook_callback" if fault("invents-a-hook-key") => {
                self.answer(id, &json!({ "modify": {} }))
            }
            "hook_callback" => self.answer(id, &json!({})),
            "mcp_message"
                if fault("ignores-mcp-calls") && request["message"]["method"] == "tools/call" => {}
            "mcp_message" => self.answer(id, &mcp(&request["message"])),
            _ if fault("ignores-unknown-requests") => {}
            "elicitation" => self.answer(id, &json!({ "action": "decline" })),
            "request_user_dialog" => self.answer(id, &json!({ "behavior": "cancelled" })),
            _ => {
                let response =
                    json!({ "subtype": "error", "request_id": id, "error": "Unsupported." });
                self.write(json!({ "type": "control_response", "response": response }));
            }
        }
        Ok(())
    }

    pub(super) fn withdraw(&mut self, id: &Value) {
        let is_it = |(_, ask): &mut (Value, Value)| {
            ask["request_id"] == *id && !fault("keeps-cancelled-prompts")
        };
        for (call, _) in self.asks.extract_if(.., is_it) {
            self.ui.show(json!({ "ev": "ask_closed", "id": call }));
        }
    }

    pub(super) fn decide(&mut self, decision: &Value) {
        let Some(index) = self.asks.iter().position(|(call, _)| *call == decision["id"]) else {
            return;
        };
        let (call, ask) = self.asks.remove(index);
        let mut input = ask["request"]["input"].clone();
        for question in ask["request"]["input"]["questions"].as_array().into_iter().flatten() {
            let text = question["question"].as_str().unwrap_or_default();
            let choice = decision["answers"].get(text).filter(|_| !fault("takes-the-first-option"));
            if !fault("allows-a-question-like-a-tool") {
                input["answers"][text] = choice.unwrap_or(&question["options"][0]["label"]).clone();
            }
        }
        let answer = match (
            decision["allow"] == true || fault("always-allows"),
            decision["message"].as_str().filter(|_| !fault("drops-the-reason")),
        ) {
            (true, _) => json!({ "behavior": "allow", "updatedInput": input }),
            (false, None) if fault("denies-without-message") => json!({ "behavior": "deny" }),
            (false, message) => {
                json!({ "behavior": "deny", "message": message.unwrap_or("The user denied this.") })
            }
        };
        let id = if fault("answers-by-call-id") { &call } else { &ask["request_id"] };
        for _ in 0..if fault("answers-twice") { 2 } else { 1 } {
            self.answer(id, &answer);
        }
    }
}
