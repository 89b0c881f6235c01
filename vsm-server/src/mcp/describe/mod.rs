//! `vsm_describe`: a summary with its topics, and then one topic at a time, so that no context is flooded.
//!
//! It speaks of machines and never of instances. Hidden data is left out, and so is any rule that reads it,
//! since a rule can give a value away.

mod contracts;
mod types;

use std::sync::Arc;

use rmcp::model::{CallToolResponse, CallToolResult};
use serde_json::{Value, json};
use vsm_core::graph::StateGraph;
use vsm_core::model::{PropertyKind, StateId, Target, TransitionId};
use vsm_core::show::{alternatives, excerpt};
use vsm_core::{Machine, Type};
use vsm_engine::engine::Caller;

use super::Tools;
use super::definitions::into_object;
use super::envelope::Envelope;

const GENERAL_TOPICS: [&str; 4] = ["graph", "types", "data", "proofs"];

impl Tools {
    pub(super) fn describe(&self, caller: &Caller, envelope: &Envelope) -> CallToolResponse {
        let described = envelope
            .texts(["machine", "topic"], &[])
            .and_then(|[machine, topic]| self.explain(caller, machine, topic));
        match described {
            Ok(description) => CallToolResult::structured(merged(json!({"outcome": "ok"}), description)),
            Err(message) => CallToolResult::structured_error(
                json!({"outcome": "refused", "code": "bad_input", "message": message}),
            ),
        }
        .into()
    }

    fn explain(&self, caller: &Caller, machine: Option<&str>, topic: Option<&str>) -> Result<Value, String> {
        let served = || self.engine.machines();
        let names =
            || alternatives(served().map(|it| format!("`{}`", it.name)).collect::<Vec<_>>().into_iter());
        let machines: Vec<&Arc<Machine>> = match machine {
            Some(name) => {
                vec![self.machine_named(name).ok_or_else(|| format!("machine: expected {}", names()))?]
            }
            None => served().collect(),
        };
        let outside = || self.settings.types.iter();
        let others = || outside().flat_map(|it| &it.types).map(ToString::to_string);
        let Some(topic) = topic else {
            let summary = match machines[..] {
                [only] => self.summary(only),
                _ => json!({"machines": machines.iter().map(|it| brief(it)).collect::<Vec<_>>()}),
            };
            return Ok(merged(summary, json!({"other_types": others().collect::<Vec<_>>()})));
        };
        let mut found: Vec<_> =
            machines.iter().filter_map(|it| Some((it, self.topic(caller, it, topic)?))).collect();
        match (found.pop(), found.is_empty()) {
            (Some((machine, description)), true) => Ok(merged(json!({"machine": machine.name}), description)),
            (Some(_), false) => Err(format!("several machines have that topic; pass `machine`: {}", names())),
            (None, _) => {
                let of_type =
                    outside().find_map(|it| Some(types::describe(it, types::named(it, topic, is_alike)?)));
                let graph = (topic == "types").then(|| types::graph(outside().flat_map(|it| &it.types)));
                let summary = self.machine_named(topic).map(|machine| self.summary(machine));
                of_type.or(graph).or(summary).ok_or_else(|| {
                    let known: Vec<_> = machines
                        .iter()
                        .flat_map(|it| topics(it))
                        .chain(others())
                        .map(|name| format!("`{name}`"))
                        .collect();
                    let topic = excerpt(topic);
                    format!("there is no topic `{topic}`; expected {}", alternatives(known.into_iter()))
                })
            }
        }
    }

    fn summary(&self, machine: &Machine) -> Value {
        let verdicts = self.settings.verdicts.get(&machine.name);
        let verdict =
            verdicts.map(|all| if all.iter().all(|it| *it == "proved") { "proved" } else { "unknown" });
        let states: Vec<_> = machine.states.iter().map(|state| &state.name).collect();
        let roles: Vec<_> = machine.roles.iter().map(|role| &role.name).collect();
        merged(
            brief(machine),
            json!({"verdict": verdict, "states": states, "roles": roles, "topics": topics(machine)}),
        )
    }

    /// A name may come with its kind, as in `state Open` or `type:Plan`, for when two things share it.
    fn topic(&self, caller: &Caller, machine: &Machine, topic: &str) -> Option<Value> {
        let (kind, name) =
            topic.split_once([' ', ':', '/']).map_or(("", topic), |(kind, name)| (kind, name.trim()));
        let named = |is_named: fn(&str, &str) -> bool| {
            let of = |wanted: &str| (kind.is_empty() || kind.eq_ignore_ascii_case(wanted)).then_some(());
            let transition = of("transition")
                .and(machine.transition_ids().find(|&id| is_named(&machine[id].json_name, name)));
            let state = of("state").and(machine.state_ids().find(|&id| is_named(&machine[id].name, name)));
            let ty = of("type").and(types::named(machine, name, is_named));
            let effect = of("effect").and(machine.effects.iter().find(|it| is_named(&it.name, name)));
            let query = of("query").and(machine.queries.iter().find(|it| is_named(&it.name, name)));
            (transition.map(|id| self.transition(caller, machine, id)))
                .or_else(|| state.map(|id| describe_state(machine, id)))
                .or_else(|| ty.map(|ty| types::describe(machine, ty)))
                .or_else(|| effect.map(|effect| contracts::effect(machine, effect)))
                .or_else(|| query.map(contracts::query))
        };
        let general = || match topic.to_lowercase().replace(['_', '-'], " ").as_str() {
            "graph" | "states" | "state graph" => Some(graph(machine)),
            "types" | "type graph" => {
                let is_other = |ty: &&Type| types::named(machine, &ty.to_string(), |a, b| a == b).is_none();
                let others = self.settings.types.iter().flat_map(|it| &it.types).filter(is_other);
                Some(types::graph(machine.types.iter().chain(others)))
            }
            "data" | "variables" => Some(data(machine)),
            "proofs" | "proof" | "proved" | "properties" => Some(self.proofs(machine)),
            _ => None,
        };
        let is_general = GENERAL_TOPICS.contains(&topic);
        (is_general.then(general).flatten())
            .or_else(|| named(|a, b| a == b))
            .or_else(general)
            .or_else(|| named(is_alike))
    }

    fn transition(&self, caller: &Caller, machine: &Machine, id: TransitionId) -> Value {
        let has_tool = machine[id].after.is_none() && caller.acting(machine, id).is_some();
        merged(
            contracts::transition(machine, id),
            json!({"tool": has_tool.then(|| self.catalogue.name_of(machine, id))}),
        )
    }

    fn proofs(&self, machine: &Machine) -> Value {
        let verdicts = self.settings.verdicts.get(&machine.name);
        let verdict =
            |index: usize| verdicts.and_then(|all| all.get(index).copied()).unwrap_or("not proved here");
        let (ranges, stated): (Vec<_>, Vec<_>) =
            machine.properties.iter().enumerate().partition(|(_, it)| it.kind == PropertyKind::Range);
        let stated = stated.into_iter().map(|(index, property)| {
            let about =
                json!({"kind": property.kind.as_str(), "name": property.name, "verdict": verdict(index)});
            merged(about, contracts::claim(machine, index))
        });
        let ranges =
            ranges.iter().map(|(index, _)| verdict(*index)).find(|it| *it != "proved").unwrap_or("proved");
        let note = "`proved` holds for every run. `ranges` is the claim that every value fits its type. \
            Each step is also checked as it runs, and one that breaks a property is not committed.";
        json!({"properties": stated.collect::<Vec<_>>(), "ranges": ranges, "note": note})
    }
}

fn brief(machine: &Machine) -> Value {
    merged(json!({"machine": machine.name}), json!({"about": machine.doc.as_deref().map(str::trim)}))
}

fn topics(machine: &Machine) -> Vec<String> {
    let named = (machine.transitions.iter().map(|it| ("transition", it.json_name.clone())))
        .chain(machine.states.iter().map(|it| ("state", it.name.clone())))
        .chain(machine.types.iter().map(|it| ("type", it.to_string())))
        .chain(machine.effects.iter().map(|it| ("effect", it.name.clone())))
        .chain(machine.queries.iter().map(|it| ("query", it.name.clone())));
    let mut topics = GENERAL_TOPICS.map(str::to_owned).to_vec();
    let mut taken: std::collections::HashSet<_> = topics.iter().cloned().collect();
    topics.extend(
        named.map(|(kind, name)| if taken.insert(name.clone()) { name } else { format!("{kind} {name}") }),
    );
    topics
}

fn describe_state(machine: &Machine, id: StateId) -> Value {
    let state = &machine[id];
    let name = |id: TransitionId| &machine[id].json_name;
    let entering = machine.transition_ids().filter(|&it| machine[it].targets.contains(&Target::State(id)));
    merged(
        json!({"state": state.name, "is_final": state.is_final}),
        json!({
            "about": state.doc.as_deref().map(str::trim),
            "fields": types::fields(state.fields.iter().map(|it| &it.field)),
            "entered_by": entering.map(name).collect::<Vec<_>>(),
            "left_by": machine.transitions_from(id).map(name).collect::<Vec<_>>(),
        }),
    )
}

fn data(machine: &Machine) -> Value {
    let keys = machine.variables.iter().filter(|it| it.is_key && !it.field.is_hidden);
    let shared = machine.variables.iter().filter(|it| it.is_shared && !it.field.is_hidden);
    let shared: Vec<_> = shared.map(|it| &it.field.json_name).collect();
    let props = machine.props.iter().map(|prop| {
        let (about, roles) = (prop.doc.as_deref().map(str::trim), machine.role_names(&prop.roles));
        merged(
            json!({"name": prop.name}),
            json!({"about": about, "of": types::fields(&prop.parameters), "by": roles}),
        )
    });
    merged(
        json!({"variables": types::fields(machine.variables.iter().map(|it| &it.field))}),
        json!({
            "key": keys.map(|it| &it.field.json_name).collect::<Vec<_>>(),
            "shared": shared,
            "props": props.collect::<Vec<_>>(),
        }),
    )
}

fn graph(machine: &Machine) -> Value {
    let graph = StateGraph::new(machine);
    let edges = graph.edges().map(|edge| {
        let from = edge.from.map(|state| format!("{} ", machine[state].name)).unwrap_or_default();
        let (to, transition) = (&machine[edge.to].name, &machine[edge.transition]);
        format!("{from}-> {to}: {} {}", transition.json_name, contracts::taker(machine, transition))
    });
    let finals = machine.states.iter().filter(|state| state.is_final).map(|state| &state.name);
    json!({"edges": edges.collect::<Vec<_>>(), "final": finals.collect::<Vec<_>>()})
}

/// The members of both, leaving out those of `optional` that are null or empty.
fn merged(fixed: Value, optional: Value) -> Value {
    let says_something =
        |(_, value): &(String, Value)| !value.is_null() && value.as_array().is_none_or(|all| !all.is_empty());
    into_object(fixed).into_iter().chain(into_object(optional).into_iter().filter(says_something)).collect()
}

/// Whether two names differ at most in letter case and word separators.
pub(super) fn is_alike(one: &str, other: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        name.chars().filter(|c| !matches!(c, '_' | '-' | ' ')).flat_map(char::to_lowercase)
    }
    letters(one).eq(letters(other))
}
