//! Pages and filters, of events and of resources alike.

use std::cmp::Ordering;

use chrono::DateTime;
use serde_json::{Value, json};

use super::interface::{Answer, invalid};
use crate::wire::managed_agents::route::Query;

/// Parameters that give the values which a field may have.
const FILTERS: [(&str, &str); 12] = [
    ("types", "/type"),
    ("statuses", "/status"),
    ("status", "/status"),
    ("ids", "/id"),
    ("agent_id", "/agent/id"),
    ("agent_version", "/agent/version"),
    ("deployment_id", "/deployment_id"),
    ("memory_id", "/memory_id"),
    ("operation", "/operation"),
    ("scope_id", "/scope/id"),
    ("source", "/source/type"),
    ("trigger_type", "/trigger_context/type"),
];

type Fits = fn(Ordering) -> bool;
const BOUNDS: [(&str, Fits); 4] = [
    ("gt", Ordering::is_gt),
    ("gte", Ordering::is_ge),
    ("lt", Ordering::is_lt),
    ("lte", Ordering::is_le),
];

pub(super) struct Listing {
    pub default_limit: usize,
    pub is_newest_first: bool,
}

pub(super) const RESOURCES: Listing = Listing { default_limit: 20, is_newest_first: true };
pub(super) const EVENTS: Listing = Listing { default_limit: 1000, is_newest_first: false };

impl Listing {
    /// Each item comes with a position that never changes, oldest first, so that a cursor survives
    /// what is added and deleted.
    pub(super) fn page<'a>(
        &self,
        items: impl Iterator<Item = (usize, &'a Value)>,
        query: &Query,
        page_size: Option<usize>,
    ) -> Answer {
        let number =
            |name: &str, prefix: &str| match query.value(name).filter(|text| !text.is_empty()) {
                None => Ok(None),
                Some(text) => match text.strip_prefix(prefix).map(str::parse::<usize>) {
                    Some(Ok(number)) => Ok(Some(number)),
                    _ => invalid(format!("{name}: `{text}` is not valid.")),
                },
            };
        let limit = number("limit", "")?.unwrap_or(self.default_limit);
        let limit = limit.min(page_size.unwrap_or(EVENTS.default_limit)).max(1);
        let is_wanted = filter(query)?;
        let mut items: Vec<_> = items.filter(|(_, item)| is_wanted(item)).collect();
        let is_descending = match query.value("order") {
            None => self.is_newest_first,
            Some(order @ ("asc" | "desc")) => order == "desc",
            Some(other) => {
                return invalid(format!("order: `{other}` is neither `asc` nor `desc`."));
            }
        };
        if is_descending {
            items.reverse();
        }
        let start = number("page", "page_")?.map_or(0, |cursor| {
            items.partition_point(|(at, _)| if is_descending { *at > cursor } else { *at < cursor })
        });
        let cursor = |index: usize| items.get(index).map(|(at, _)| format!("page_{at}"));
        let data: Vec<_> = items.iter().skip(start).take(limit).map(|(_, item)| item).collect();
        let mut page = json!({ "data": data, "next_page": cursor(start + limit) });
        if self.is_newest_first {
            page["prev_page"] = cursor(start.saturating_sub(limit)).filter(|_| start > 0).into();
        }
        Ok(page)
    }
}

fn filter(query: &Query) -> Answer<impl Fn(&Value) -> bool> {
    let mut bounds = Vec::new();
    for (name, fits) in BOUNDS {
        let name = format!("created_at[{name}]");
        match query.value(&name).map(|text| (text, DateTime::parse_from_rfc3339(text))) {
            Some((_, Ok(bound))) => bounds.push((bound, fits)),
            Some((text, Err(_))) => {
                return invalid(format!("{name}: `{text}` is no RFC 3339 time."));
            }
            None => {}
        }
    }
    Ok(move |item: &Value| {
        let is_in_time = |(bound, fits): &(_, Fits)| {
            let time = item["processed_at"].as_str().or(item["created_at"].as_str());
            DateTime::parse_from_rfc3339(time.unwrap_or_default())
                .is_ok_and(|time| fits(time.cmp(bound)))
        };
        let has_value = |(name, field): &(&str, &str)| {
            let actual = item.pointer(field).unwrap_or(&Value::Null);
            let actual = || actual.as_str().map_or_else(|| actual.to_string(), str::to_owned);
            !query.filters_by(name) || query.values(name).any(|wanted| wanted == actual())
        };
        let mounts = |store: &str| {
            let resources = item["resources"].as_array();
            resources
                .is_some_and(|all| all.iter().any(|resource| resource["memory_store_id"] == store))
        };
        let path = item["path"].as_str().unwrap_or_default();
        // A thread that is archived is still part of its session.
        let is_hidden = item["archived_at"].is_string() && item["type"] != "session_thread";
        bounds.iter().all(is_in_time)
            && FILTERS.iter().all(has_value)
            && (!is_hidden || query.value("include_archived") == Some("true"))
            && query.value("path_prefix").is_none_or(|prefix| path.starts_with(prefix))
            && query.value("memory_store_id").is_none_or(mounts)
            && query
                .value("has_error")
                .is_none_or(|wanted| (wanted == "true") != item["error"].is_null())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list(query: &str) -> Value {
        let event = |n: usize| json!({ "id": n, "type": (["even", "odd"][n % 2]), "processed_at": format!("2026-01-01T00:00:0{n}Z") });
        let log: Vec<_> = (0..5).map(event).collect();
        let page = EVENTS.page(log.iter().enumerate(), &Query::parse(query), None).unwrap();
        let ids: Vec<_> = page["data"].as_array().unwrap().iter().map(|item| &item["id"]).collect();
        json!([ids, page["next_page"]])
    }

    #[test]
    fn pages_follow_the_query() {
        assert_eq!(list("limit=2"), json!([[0, 1], "page_2"]));
        assert_eq!(list("limit=3&page=page_2"), json!([[2, 3, 4], null]));
        assert_eq!(list("order=desc&limit=2&page=page_3"), json!([[3, 2], "page_1"]));
        assert_eq!(list("types%5B%5D=odd")[0], json!([1, 3]));
        let between =
            "created_at[gt]=2025-12-31T19:00:01-05:00&created_at[lte]=2026-01-01T00:00:03Z";
        assert_eq!(list(between)[0], json!([2, 3]));
    }
}
