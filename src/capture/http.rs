//! The records of an HTTP exchange. They hold what the rules read, so that no credential gets in.

use serde_json::{Map, Value, json};

use crate::wire::managed_agents::route::{Route, Target};

const HEADERS: [&str; 2] = ["anthropic-beta", "anthropic-version"];
const QUERY: [&str; 7] = ["beta", "limit", "page", "order", "types", "created_at", "event_deltas"];
/// Of a session or a thread. The rest, such as its agent, can hold the address of a private server.
const DESCRIPTION: [&str; 7] = [
    "id",
    "type",
    "status",
    "async_tools",
    "outcome_evaluations",
    "parent_thread_id",
    "archived_at",
];

/// The names of `headers` are in lower case.
pub(crate) fn request(
    id: usize,
    method: &str,
    path: &str,
    headers: &[(String, String)],
    body: &Value,
) -> Value {
    let route = Target::parse(method, path).map(|target| target.route);
    let (path, query) = path.split_once('?').unwrap_or((path, ""));
    // The value of any other parameter could be a secret.
    let keep = |pair: &str| {
        if QUERY.contains(&pair.split(['=', '[', '%']).next().unwrap_or_default()) {
            pair.to_owned()
        } else {
            format!("{}=[masked]", pair.split('=').next().unwrap_or_default())
        }
    };
    let query =
        query.split('&').filter(|pair| !pair.is_empty()).map(keep).collect::<Vec<_>>().join("&");
    let header = |name: &str| {
        let values: Vec<_> = headers
            .iter()
            .filter(|(header, _)| header == name)
            .map(|(_, value)| value.as_str())
            .collect();
        (!values.is_empty()).then(|| (name.to_owned(), values.join(",").into()))
    };
    let mut headers: Map<_, _> = HEADERS.into_iter().filter_map(header).collect();
    // Empty headers would mean that none were recorded.
    headers.insert("host".to_owned(), "localhost".into());
    let path = if query.is_empty() { path.to_owned() } else { format!("{path}?{query}") };
    let mut record = json!({ "id": id, "method": method, "path": path, "headers": headers });
    match route {
        Some(Route::Send) => record["body"] = body.clone(),
        Some(Route::Create) if body["initial_events"].is_array() => {
            record["body"] = json!({ "initial_events": body["initial_events"] })
        }
        _ => {}
    }
    record
}

/// The reply to a [`request`].
pub(crate) fn response(request: &Value, status: u16, body: &Value) -> Value {
    let [method, path] = ["method", "path"].map(|key| request[key].as_str().unwrap_or_default());
    let describe = |value: &Value| {
        DESCRIPTION
            .iter()
            .filter_map(|key| Some((*key, value.get(key)?.clone())))
            .collect::<Value>()
    };
    let body = match Target::parse(method, path).map(|target| target.route) {
        None | Some(Route::Other) => Value::Null,
        // A refused request may be quoted, and only a send is recorded whole.
        Some(route) if status >= 300 && route != Route::Send => {
            json!({ "error": { "type": body["error"]["type"] } })
        }
        Some(Route::Send | Route::List | Route::Stream { .. }) => body.clone(),
        Some(Route::Threads) => {
            json!({ "data": body["data"].as_array().into_iter().flatten().map(describe).collect::<Value>() })
        }
        Some(_) => describe(body),
    };
    let mut record = json!({ "id": request["id"], "status": status });
    if !body.is_null() {
        record["body"] = body;
    }
    record
}
