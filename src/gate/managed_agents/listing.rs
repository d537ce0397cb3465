//! Pages of the event log.

use serde_json::{Value, json};

use crate::wire::managed_agents::route::Target;

const DEFAULT_LIMIT: usize = 1000;

/// A cursor is the position in the log at which the next page begins, so it survives new events.
pub(super) fn page(
    log: &[Value],
    target: &Target,
    page_size: Option<usize>,
) -> Result<Value, String> {
    let number = |text: &str| {
        text.trim_start_matches("page_")
            .parse::<usize>()
            .map_err(|_| format!("`{text}` is not valid here."))
    };
    let limit = target
        .value("limit")
        .map_or(Ok(DEFAULT_LIMIT), number)?
        .min(page_size.unwrap_or(DEFAULT_LIMIT))
        .max(1);
    let cursor = target.value("page").map(number).transpose()?;
    let time = |text: &str| {
        humantime::parse_rfc3339_weak(text).map_err(|_| format!("`{text}` is not a time in UTC."))
    };
    let mut bounds = Vec::new();
    for (name, orders) in [("gt", 1..=1), ("gte", 0..=1), ("lt", -1..=-1), ("lte", -1..=0)] {
        bounds.extend(
            target
                .value(&format!("created_at[{name}]"))
                .map(time)
                .transpose()?
                .map(|bound| (bound, orders)),
        );
    }
    let is_wanted = |event: &Value| {
        let at = time(event["processed_at"].as_str().unwrap_or_default());
        (!target.filters_by("types") || target.values("types").any(|name| event["type"] == name))
            && target.thread.as_ref().is_none_or(|thread| event["session_thread_id"] == **thread)
            && bounds.iter().all(|(bound, orders)| {
                at.as_ref().is_ok_and(|at| orders.contains(&(at.cmp(bound) as i8)))
            })
    };
    let mut events: Vec<_> = log.iter().enumerate().filter(|(_, event)| is_wanted(event)).collect();
    if target.is_descending() {
        events.reverse();
    }
    events.retain(|(position, _)| {
        cursor.is_none_or(|cursor| {
            if target.is_descending() { *position <= cursor } else { *position >= cursor }
        })
    });
    let next_page = events.get(limit).map(|(position, _)| format!("page_{position}"));
    Ok(
        json!({ "data": events.iter().take(limit).map(|(_, event)| event).collect::<Vec<_>>(), "next_page": next_page }),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list(query: &str) -> (Vec<u64>, Value) {
        let event = |n: u64| json!({ "id": n, "type": if n.is_multiple_of(2) { "even" } else { "odd" }, "processed_at": format!("2026-01-01T00:00:0{n}Z") });
        let target = Target::parse("GET", &format!("/v1/sessions/s/events?{query}")).unwrap();
        let page = page(&(0..5).map(event).collect::<Vec<_>>(), &target, None).unwrap();
        (
            page["data"]
                .as_array()
                .unwrap()
                .iter()
                .map(|event| event["id"].as_u64().unwrap())
                .collect(),
            page["next_page"].clone(),
        )
    }

    #[test]
    fn pages_follow_the_query() {
        assert_eq!(list("limit=2"), (vec![0, 1], json!("page_2")));
        assert_eq!(list("limit=3&page=page_2"), (vec![2, 3, 4], Value::Null));
        assert_eq!(list("order=desc&limit=2&page=page_3"), (vec![3, 2], json!("page_1")));
        assert_eq!(list("types%5B%5D=odd").0, [1, 3]);
        assert_eq!(
            list(
                "created_at%5Bgt%5D=2026-01-01T00:00:01Z&created_at%5Blte%5D=2026-01-01T00:00:03Z"
            )
            .0,
            [2, 3]
        );
    }
}
