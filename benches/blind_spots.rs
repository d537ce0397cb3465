//! What a pass does not show. It changes one frame of each clean case in every way that it knows, and
//! lists the kinds of change that never draw a finding: `cargo bench --bench blind_spots`.

use std::{collections::BTreeMap, error::Error, fs, path::Path};

use serde_json::Value;

/// Fields that link one frame to another.
const LINKS: [&str; 21] = [
    "/command_uuid",
    "/request_id",
    "/response/request_id",
    "/request/tool_use_id",
    "/request/callback_id",
    "/preempted_by_uuid",
    "/preempted_message_uuids/0",
    "/user_message_uuid",
    "/user_message_uuids/0",
    "/message/content/0/tool_use_id",
    "/task_id",
    "/hook_id",
    "/tool_use_id",
    "/custom_tool_use_id",
    "/mcp_tool_use_id",
    "/stop_reason/event_ids/0",
    "/model_request_start_id",
    "/outcome_id",
    "/event_id",
    "/workflow_run_id",
    "/phase_started_id",
];

/// How often a change drew a finding, and how often it was tried.
#[derive(Default)]
struct Score {
    found: usize,
    tried: usize,
}

fn kind(record: &Value) -> Option<String> {
    let frame = record.get("frame")?;
    let parts = ["/subtype", "/request/subtype", "/state", "/event/type"];
    let detail = parts
        .iter()
        .find_map(|pointer| frame.pointer(pointer)?.as_str())
        .map(|id| format!("/{id}"));
    Some(format!(
        "{} {}{}",
        record["from"].as_str()?,
        frame["type"].as_str()?,
        detail.unwrap_or_default()
    ))
}

/// Each change to one record: its operation, what it is done to, and the capture afterwards.
fn changes(records: &[Value], index: usize) -> Vec<(&'static str, String, Vec<Value>)> {
    let Some(name) = kind(&records[index]) else { return Vec::new() };
    let changed = |change: &dyn Fn(&mut Vec<Value>)| {
        let mut records = records.to_vec();
        change(&mut records);
        records
    };
    let mut all = vec![
        ("drop", name.clone(), changed(&|all| _ = all.remove(index))),
        ("repeat", name.clone(), changed(&|all| all.insert(index, all[index].clone()))),
    ];
    // Frames of two sides cross anyway, so only those of one side have an order.
    let next = records.get(index + 1).filter(|next| next["from"] == records[index]["from"]);
    if let Some(next) = next.and_then(kind).filter(|next| *next != name) {
        all.push(("swap", format!("{name}, {next}"), changed(&|all| all.swap(index, index + 1))));
    }
    for link in LINKS
        .into_iter()
        .filter(|link| records[index]["frame"].pointer(link).is_some_and(Value::is_string))
    {
        let edit = |all: &mut Vec<Value>| {
            if let Some(id) = all[index]["frame"].pointer_mut(link) {
                *id = "another".into();
            }
        };
        all.push(("relink", format!("{name} {link}"), changed(&edit)));
    }
    all
}

fn draws_a_finding(records: &[Value]) -> bool {
    let report =
        turnspec::check(records.iter().map(|record| format!("{record}\n")).collect::<String>());
    !report.passed() || !report.findings.is_empty()
}

fn main() -> Result<(), Box<dyn Error>> {
    const ENOUGH_TRIES: usize = 5;
    for protocol in ["stream-json", "managed-agents"] {
        let mut scores = BTreeMap::<_, BTreeMap<_, Score>>::new();
        for entry in walkdir::WalkDir::new(
            Path::new(env!("CARGO_MANIFEST_DIR")).join("cases").join(protocol),
        ) {
            let path = entry?.into_path();
            if path.extension().is_none_or(|extension| extension != "jsonl") {
                continue;
            }
            let records: Vec<Value> = fs::read_to_string(path)?
                .lines()
                .map(serde_json::from_str)
                .collect::<Result<_, _>>()?;
            let indices = if draws_a_finding(&records) { 0..0 } else { 0..records.len() };
            for (operation, subject, changed) in indices.flat_map(|index| changes(&records, index))
            {
                let score = scores.entry(operation).or_default().entry(subject).or_default();
                score.found += usize::from(draws_a_finding(&changed));
                score.tried += 1;
            }
        }
        for (operation, scores) in scores {
            let found: usize = scores.values().map(|score| score.found).sum();
            let tried: usize = scores.values().map(|score| score.tried).sum();
            println!(
                "{protocol}, {operation}: {found} of {tried} draw a finding ({}%)",
                100 * found / tried
            );
            for (subject, Score { tried, .. }) in
                scores.iter().filter(|(_, score)| score.found == 0 && score.tried >= ENOUGH_TRIES)
            {
                println!("    never, in {tried:3}: {subject}");
            }
        }
    }
    Ok(())
}
