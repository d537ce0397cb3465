//! Agents: their versions, their teams, and the copy that a session runs.

use serde_json::{Value, json};

use super::{Store, kinds::AGENT, shapes::items};
use crate::{
    agent::service::{
        context::Context,
        interface::{Answer, Refusal},
    },
    wire::json::without,
};

pub(super) fn reference(agent: &Value) -> Value {
    json!({ "type": "agent", "id": agent["id"], "version": agent["version"] })
}

fn id_in(reference: &Value) -> &str {
    reference.as_str().or(reference["id"].as_str()).unwrap_or_default()
}

/// Visits the agents to which one can hand work.
fn each_member(agent: &mut Value, mut visit: impl FnMut(&mut Value)) {
    let rosters =
        [("", "agents"), ("/subagents", "predefined_agents"), ("/workflows", "predefined_agents")];
    for (part, roster) in rosters {
        let members = agent["multiagent"]
            .pointer_mut(part)
            .into_iter()
            .flat_map(|member| items(member, roster));
        members.filter(|member| member["type"] != "advisor").for_each(&mut visit);
    }
}

impl Store {
    pub(super) fn add_agent_version(&mut self, agent: &mut Value) {
        let versions =
            self.collections.entry(format!("agents/{}/versions", id_in(agent))).or_default();
        agent["version"] = (versions.len() + 1).into();
        let itself = reference(agent);
        each_member(agent, |member| {
            if member["id"] == itself["id"] {
                *member = itself.clone();
            }
        });
        versions.push(agent.clone());
    }

    /// Each member is held at the version that it has now.
    pub(super) fn pin_team(&self, agent: &mut Value) {
        let itself = id_in(agent).to_owned();
        each_member(agent, |member| {
            let id = if member["type"] == "self" { &itself } else { id_in(member) };
            let latest = self.all(&format!("agents/{id}/versions")).count().max(1) as u64;
            *member = reference(
                &json!({ "id": id, "version": member["version"].as_u64().unwrap_or(latest) }),
            );
        });
    }

    pub(super) fn agent_at(&mut self, id: &str, version: Option<&str>, cx: &mut Context) -> Answer {
        let latest = self.find("agents", id, cx)?.clone();
        let Some(version) = version else { return Ok(latest) };
        let mut versions = self.all(&format!("agents/{id}/versions")).map(|(_, agent)| agent);
        match versions.find(|agent| agent["version"].as_u64() == version.parse().ok()) {
            Some(found) => Ok(found.clone()),
            // One that was made beforehand may have had any number of versions.
            None if self.assumed.contains(id)
                && let Ok(version) = version.parse::<u64>() =>
            {
                let mut agent = latest;
                agent["version"] = version.into();
                Ok(agent)
            }
            None => Err(Refusal::new(404, format!("The agent `{id}` has no version {version}."))),
        }
    }

    /// The agent that a request names, with its overrides.
    pub(super) fn agent_for(&mut self, wanted: &Value, cx: &mut Context) -> Answer {
        self.find_live("agents", id_in(wanted), cx)?;
        let version = wanted["version"].as_u64().map(|version| version.to_string());
        let agent = self.agent_at(id_in(wanted), version.as_deref(), cx)?;
        if wanted["type"] == "agent_with_overrides" {
            AGENT.changed(&agent, wanted)
        } else {
            Ok(agent)
        }
    }

    /// The same as a session holds it, with its team spelt out.
    pub(crate) fn agent_to_run(&mut self, wanted: &Value, cx: &mut Context) -> Answer {
        const OF_THE_RESOURCE: [&str; 4] = ["metadata", "created_at", "updated_at", "archived_at"];
        let mut agent = without(self.agent_for(wanted, cx)?, &OF_THE_RESOURCE);
        each_member(&mut agent, |member| {
            if let Ok(whole) = self.agent_for(member, cx) {
                *member = without(without(whole, &OF_THE_RESOURCE), &["multiagent"]);
            }
        });
        Ok(agent)
    }
}
