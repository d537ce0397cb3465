//! The resources around sessions. All are stored and given back in one way, by their [`kinds`];
//! the other files hold what is particular to one of them.

mod agents;
mod edits;
pub(super) mod kinds;
mod memories;
mod shapes;
mod uploads;
mod work;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use self::kinds::{Kind, Verb};
use super::{
    context::Context,
    interface::{Answer, Refusal, Request, invalid, not_found},
    limits::MOST_CREDENTIALS,
    listing::RESOURCES,
};
use crate::wire::{json::fill, managed_agents::route::Query};

#[derive(Default)]
pub(super) struct Store {
    /// By the path of their collection. One that is deleted leaves its id behind, as a string.
    collections: BTreeMap<String, Vec<Value>>,
    /// The bytes of each uploaded file.
    contents: BTreeMap<String, Vec<u8>>,
    /// The ids of what was made beforehand.
    assumed: BTreeSet<String>,
    /// The fields of an agent that was made beforehand.
    usual_agent: Value,
}

/// A request, taken apart.
pub(super) struct Call<'a> {
    pub request: &'a Request,
    /// The path below `/v1`.
    pub path: &'a [&'a str],
    pub query: &'a Query,
    pub body: &'a Value,
}

impl Store {
    pub(super) fn new(usual_agent: Value) -> Self {
        Self { usual_agent, ..Self::default() }
    }

    /// `None` if there is no such route.
    pub(super) fn serve(&mut self, call: &Call<'_>, cx: &mut Context) -> Option<Answer> {
        let method = call.request.method.as_str();
        let path = call.path;
        let (collection, rest) = match path {
            [_, _, _, ..] if Kind::of(&path[..3].join("/")).is_some() => {
                (path[..3].join("/"), &path[3..])
            }
            _ => ((*path.first()?).to_owned(), &path[1..]),
        };
        let kind = Kind::of(&collection)?;
        if let [parents, parent, _] = collection.split('/').collect::<Vec<_>>()[..]
            && parents != "sessions"
            && let Err(refusal) = self.find(parents, parent, cx)
        {
            return Some(Err(refusal));
        }
        Some(match (method, kind.path, rest) {
            ("POST", "files", []) => self.upload_file(call, cx),
            ("POST", "skills" | "skills/versions", []) => self.upload_skill(call, cx),
            ("GET", "agents", [id]) => self.agent_at(id, call.query.value("version"), cx),
            (_, "environments/work", [id, ..])
                if let Some(answer) = self.serve_work(&collection, id, call, cx) =>
            {
                answer
            }
            ("GET", _, []) => RESOURCES.page(self.all(&collection), call.query, None),
            ("GET", _, [id]) => self.find(&collection, id, cx).cloned(),
            ("POST", _, []) if kind.can(Verb::Create) => {
                self.create(&collection, kind, call.body, cx)
            }
            ("POST", _, [id]) if kind.can(Verb::Update) => {
                self.update(&collection, kind, id, call.body, cx)
            }
            ("POST", _, [id, "archive"]) if kind.can(Verb::Archive) => {
                self.amend(&collection, id, cx, |resource, now| {
                    if resource["archived_at"].is_null() {
                        resource["archived_at"] = now;
                    }
                })
            }
            ("POST", "deployments", [id, action @ ("pause" | "unpause")]) => {
                self.amend(&collection, id, cx, |resource, _| {
                    (resource["status"], resource["paused_reason"]) = match *action {
                        "pause" => ("paused".into(), json!({ "type": "manual" })),
                        _ => ("active".into(), Value::Null),
                    }
                })
            }
            ("DELETE", "memory_stores/memories", [id])
                if let Some(expected) = call.query.value("expected_content_sha256")
                    && self
                        .find(&collection, id, cx)
                        .is_ok_and(|memory| memory["content_sha256"] != expected) =>
            {
                Err(Refusal::new(409, "content_sha256: It is no longer the current one.")
                    .of_kind("memory_precondition_failed_error"))
            }
            ("DELETE", _, [id]) if kind.can(Verb::Delete) => self.delete(&collection, kind, id, cx),
            _ => return None,
        })
    }

    pub(super) fn all(&self, collection: &str) -> impl Iterator<Item = (usize, &Value)> + use<'_> {
        self.collections
            .get(collection)
            .into_iter()
            .flatten()
            .enumerate()
            .filter(|(_, resource)| resource.is_object())
    }

    pub(super) fn content(&self, file: &str) -> Answer<Vec<u8>> {
        self.contents.get(file).cloned().ok_or_else(|| not_found("file", file))
    }

    pub(super) fn find(
        &mut self,
        collection: &str,
        id: &str,
        cx: &mut Context,
    ) -> Answer<&mut Value> {
        let kind = Kind::of(collection).ok_or_else(|| not_found("collection", collection))?;
        let all = self.collections.get(collection).map_or(&[][..], Vec::as_slice);
        if kind.can(Verb::Assume) && !all.iter().any(|known| known == id || known["id"] == id) {
            let mut fields =
                if kind.path == "agents" { self.usual_agent.clone() } else { kind.assumed() };
            fields["id"] = id.into();
            self.assumed.insert(id.to_owned());
            self.settle(collection, &mut fields, cx)?;
            self.add(collection, fields, cx);
        }
        let all = self.collections.get_mut(collection).into_iter().flatten();
        all.into_iter()
            .find(|resource| resource["id"] == id)
            .ok_or_else(|| not_found(kind.name, id))
    }

    /// Like [`Self::find`], for what is about to be used or changed.
    pub(super) fn find_live(&mut self, collection: &str, id: &str, cx: &mut Context) -> Answer {
        match self.find(collection, id, cx)? {
            found if found["archived_at"].is_string() => invalid(format!("`{id}` is archived.")),
            found => Ok(found.clone()),
        }
    }

    /// Gives a resource the fields that all have, and stores it.
    pub(super) fn add(&mut self, collection: &str, mut resource: Value, cx: &mut Context) -> Value {
        let Some(kind) = Kind::of(collection) else { return resource };
        let now = cx.stamp();
        fill(
            &mut resource,
            json!({ "id": cx.id(kind.prefix), "type": kind.name, "created_at": now, "updated_at": now }),
        );
        if kind.can(Verb::Archive) {
            resource["archived_at"] = Value::Null;
        }
        if let [parents, parent, _] = collection.split('/').collect::<Vec<_>>()[..] {
            resource[format!("{}_id", parents.trim_end_matches('s'))] = parent.into();
        }
        self.remember(collection, &mut resource, "created", cx);
        self.collections.entry(collection.to_owned()).or_default().push(resource.clone());
        resource
    }

    /// Makes a change that cannot fail. It is given the time.
    pub(super) fn amend(
        &mut self,
        collection: &str,
        id: &str,
        cx: &mut Context,
        change: impl FnOnce(&mut Value, Value),
    ) -> Answer {
        let now = cx.stamp();
        let resource = self.find(collection, id, cx)?;
        change(resource, now.clone().into());
        resource["updated_at"] = now.into();
        Ok(resource.clone())
    }

    fn create(&mut self, collection: &str, kind: &Kind, body: &Value, cx: &mut Context) -> Answer {
        let mut resource = kind.made_with(body)?;
        if let Some((parents @ ("vaults" | "memory_stores"), rest)) = collection.split_once('/') {
            self.find_live(parents, rest.split('/').next().unwrap_or_default(), cx)?;
        }
        resource["id"] = cx.id(kind.prefix).into();
        self.settle(collection, &mut resource, cx)?;
        Ok(self.add(collection, resource, cx))
    }

    fn update(
        &mut self,
        collection: &str,
        kind: &Kind,
        id: &str,
        body: &Value,
        cx: &mut Context,
    ) -> Answer {
        let before = self.find_live(collection, id, cx)?;
        let expected = [
            ("version", &body["version"]),
            ("content_sha256", &body["precondition"]["content_sha256"]),
        ];
        if let Some((key, _)) =
            expected.iter().find(|(key, value)| !value.is_null() && before[key] != **value)
        {
            let refusal = Refusal::new(409, format!("{key}: It is no longer the current one."));
            return Err(if *key == "version" {
                refusal
            } else {
                refusal.of_kind("memory_precondition_failed_error")
            });
        }
        let mut after = kind.changed(&before, body)?;
        self.settle(collection, &mut after, cx)?;
        if after == before {
            return Ok(after);
        }
        self.remember(collection, &mut after, "modified", cx);
        self.amend(collection, id, cx, |resource, _| *resource = after)
    }

    fn delete(&mut self, collection: &str, kind: &Kind, id: &str, cx: &mut Context) -> Answer {
        let mut gone = std::mem::replace(self.find(collection, id, cx)?, id.into());
        self.remember(collection, &mut gone, "deleted", cx);
        self.contents.remove(id);
        Ok(
            json!({ "id": id, "type": format!("{}_deleted", kind.name), format!("{}_id", kind.name): id }),
        )
    }

    /// Holds a resource against the others, before it is stored.
    pub(super) fn settle(
        &mut self,
        collection: &str,
        resource: &mut Value,
        cx: &mut Context,
    ) -> Answer<()> {
        match Kind::of(collection).map(|kind| kind.path) {
            Some("agents") => self.pin_team(resource),
            Some("deployments") => {
                resource["agent"] = agents::reference(&self.agent_for(&resource["agent"], cx)?)
            }
            Some("memory_stores/memories") => self.check_path(collection, resource)?,
            Some("sessions/resources") => self.settle_mount(resource, cx)?,
            Some("vaults/credentials") => self.check_credential(collection, resource)?,
            _ => {}
        }
        Ok(())
    }

    fn check_credential(&self, vault: &str, credential: &Value) -> Answer<()> {
        let others: Vec<_> = self
            .all(vault)
            .map(|(_, other)| other)
            .filter(|other| other["id"] != credential["id"] && other["archived_at"].is_null())
            .collect();
        let is_taken = |key: &&str| {
            credential["auth"][key].is_string()
                && others.iter().any(|other| other["auth"][key] == credential["auth"][key])
        };
        match ["mcp_server_url", "secret_name"].into_iter().find(is_taken) {
            Some(key) => {
                Err(Refusal::new(409, format!("{key}: Another credential of this vault has it.")))
            }
            None if others.len() >= MOST_CREDENTIALS => {
                invalid(format!("A vault holds at most {MOST_CREDENTIALS} credentials."))
            }
            None => Ok(()),
        }
    }

    /// Some kinds keep every state that they have had.
    fn remember(
        &mut self,
        collection: &str,
        resource: &mut Value,
        operation: &str,
        cx: &mut Context,
    ) {
        if collection == "agents" {
            self.add_agent_version(resource);
        } else if let Some(store) = collection.strip_suffix("/memories") {
            self.add_memory_version(store, resource, operation, cx);
        }
    }
}
