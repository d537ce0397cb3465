//! No secret reaches anything that turnspec writes or prints.

use std::{fs, path::Path};

use serde_json::{Value, json};

use crate::{
    api::{Api, READY},
    support::*,
};

const STREAMS: &str = "-p --verbose --input-format=stream-json --output-format=stream-json";

fn request(request: Value) -> Value {
    json!({ "type": "control_request", "request_id": request["subtype"], "request": request })
}

/// Writes a host that passes secrets in every way, and then fails and logs them.
fn write_host(folder: &Path) {
    let local = json!({ "command": "true", "args": ["--key", "s3cr3t-arg"], "env": { "GITHUB_TOKEN": "s3cr3t-env" } });
    let web = json!({ "type": "http", "url": "http://127.0.0.1:9/?key=s3cr3t-query", "headers": { "Authorization": "Bearer s3cr3t-header" } });
    let frames = [
        request(json!({ "subtype": "initialize" })),
        request(json!({ "subtype": "mcp_set_servers", "servers": { "web": web } })),
        request(
            json!({ "subtype": "apply_flag_settings", "settings": { "env": { "A": "s3cr3t-late" } } }),
        ),
        request(json!({ "subtype": "mcp_status" })),
        request(json!({ "subtype": "get_settings" })),
        json!({ "type": "user", "message": { "role": "user", "content": "Use s3cr3t-env." } }),
    ];
    let in_file =
        json!({ "mcpServers": { "b": { "command": "true", "env": { "B": "s3cr3t-file" } } } });
    let flags = format!(
        r#"{STREAMS} --mcp-config '{}' servers --settings '{{"env":{{"KEY":"s3cr3t-setting"}}}}'"#,
        json!({ "mcpServers": { "local": local } })
    );
    let log = "s3cr3t-arg s3cr3t-query s3cr3t-header s3cr3t-file s3cr3t-setting $DEPLOY_TOKEN";
    let host = format!("$RECORD claude {flags} <frames >/dev/null; echo error: {log} >&2; exit 1");
    for (name, text) in
        [("frames", json_lines(&frames)), ("servers", in_file.to_string()), ("host", host)]
    {
        fs::write(folder.join(name), text).unwrap();
    }
}

fn all_text(folder: &Path) -> String {
    let files = walkdir::WalkDir::new(folder).into_iter().flatten();
    let written = files.filter(|file| file.file_type().is_file() && file.file_name() != "claude");
    written.map(|file| read(file.path())).collect()
}

#[test]
fn the_gate_the_stand_in_and_the_recorder_mask_values_and_keep_names() {
    let folder = tempfile::tempdir().unwrap();
    write_host(folder.path());
    let turnspec_in_folder = |arguments: &str| {
        let mut command = turnspec();
        let record = format!("{} record --out out/recorded/ --", env!("CARGO_BIN_EXE_turnspec"));
        command.current_dir(&folder).env("DEPLOY_TOKEN", "s3cr3t-variable").env("RECORD", record);
        run(command.args(arguments.split(' ')))
    };
    turnspec_in_folder("stand-in out/agent -- sh host");
    let (status, printed) = turnspec_in_folder(
        "host --scenario=turn/plain --artifacts=out/gate --html=out/a.html --junit=out/a.xml -- sh host --token=s3cr3t-rerun",
    );
    assert!(
        status == 1 && printed.contains("error: [masked]") && !printed.contains("s3cr3t"),
        "{printed}"
    );
    let text = all_text(&folder.path().join("out"));
    assert_eq!(text.lines().find(|line| line.contains("s3cr3t")), None);
    assert!(text.contains("GITHUB_TOKEN") && text.contains("Authorization"));
    assert_eq!(turnspec_in_folder("check out/agent/captures out/recorded").0, 0);
}

#[test]
fn a_log_from_elsewhere_is_masked_on_its_page_and_in_its_findings() {
    let folder = tempfile::tempdir().unwrap();
    let account = json!({ "account": { "email": "s3cr3t@example.com" } });
    let log = json_lines(&[
        json!({ "type": "control_request", "request": { "subtype": "mcp_set_servers", "servers": { "a": { "env": { "A": "s3cr3t-env" } } } } }),
        json!({ "type": "control_response", "response": { "subtype": "success", "request_id": "1", "response": account } }),
    ]);
    let page = folder.path().join("a.html");
    let (_, text) = run(turnspec().args(["check", "-", "--html"]).arg(&page).write_stdin(log));
    assert!(read(&page).contains("[masked]") && !(text + &read(page)).contains("s3cr3t"));
}

#[test]
fn the_service_masks_the_address_of_an_mcp_server() {
    let api = Api::start("");
    let servers =
        json!([{ "type": "url", "name": "docs", "url": "https://s3cr3t.example.com/mcp" }]);
    api.call(&format!("POST {READY}"), json!({ "agent": { "mcp_servers": servers } }));
    assert!(api.call(&format!("GET {READY}/events"), Value::Null).to_string().contains("s3cr3t"));
    let capture = api.finish();
    assert!(capture.contains("session.updated") && !capture.contains("s3cr3t"), "{capture}");
}
