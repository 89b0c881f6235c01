//! The arguments that a tool is sent.
//!
//! Their values are always the machine's, so the server gets what the rules judged. A value of the machine's does
//! not say how a number was spelt, or whether `None` was `null` or left out. At a gate, the agent's own call does.

use rmcp::model::JsonObject;
use serde_json::Value;
use vsm_core::model::{RoleId, Transition, TransitionId, flat_name};
use vsm_core::show::excerpt;
use vsm_core::time::{parse_duration, parse_time};
use vsm_core::types::{Field, Unit};
use vsm_core::{Json, Machine, Type};

use super::schema::{allows_null, default_of, descriptions, is_required, kinds, resolve};
use super::uses::{self, Origin};
use crate::{HostRequest, required};

/// Fails, with words for the agent, if the server would use a value that the rules did not judge.
pub fn spell(
    request: &HostRequest<'_>,
    machine: &Machine,
    tool: &str,
    schema: Option<&JsonObject>,
) -> Result<Json, String> {
    let is_effect = request.idempotency_key.is_some();
    let parameters = vsm_engine::host::parameters(machine, request.name).unwrap_or_default();
    let mut speller =
        Speller { machine, root: schema, is_same_tool: false, is_unchanged: false, has_others: false };
    let schema = speller.resolved(schema);
    let Some((transition, sent)) = gated_call(request, machine, tool) else {
        return speller.object(request.arguments, &parameters, None, None, schema);
    };
    speller.is_same_tool = match transition.offers {
        Some(offered) => offered.name(machine) == request.name,
        None => {
            transition.name == flat_name(request.name) || request.original.is_some_and(|it| it.tool == tool)
        }
    };
    let own = |name: &str| transition.parameters.iter().find(|it| it.field.json_name == name);

    let calls = uses::calls(machine, transition, request.name, is_effect);
    let mut spelt = Vec::new();
    for (name, value) in request.arguments.members() {
        let position = parameters.iter().position(|field| field.json_name == *name);
        let ty = position.map(|position| &parameters[position].ty);
        let source = position.and_then(|at| uses::passed_on(transition, &calls, at));
        let by_own_name = sent.get(name).filter(|_| speller.is_same_tool);
        // The transition may know the argument by another name than the tool does.
        let other_name = source.map(|source| &source.field.json_name);
        let other_name = other_name.filter(|it| !speller.is_same_tool || request.arguments.get(it).is_none());
        let given = match by_own_name.or_else(|| sent.get(other_name?)) {
            Some(given) => Sent::As(given),
            None if source.is_some() => Sent::Absent,
            None => Sent::Unknown,
        };
        let has_same_type =
            own(name).zip(ty).is_some_and(|(own, ty)| innermost(&own.field.ty).is_same_as(innermost(ty)));
        let speller = Speller {
            is_unchanged: source.is_some(),
            has_others: speller.is_same_tool && (source.is_some() || has_same_type),
            ..speller
        };
        let origin =
            Some(Origin::Argument { call: request.name, name, source: source.or_else(|| own(name)) });
        let member = speller.member(name, value, ty, given, origin, schema)?;
        spelt.extend(member.map(|member| (name.clone(), member)));
    }
    let is_other =
        |name: &str| speller.is_same_tool && request.arguments.get(name).is_none() && own(name).is_none();
    speller.merged(spelt, sent, is_other, schema)
}

/// The transition that the agent called, and the arguments that it gave.
fn gated_call<'a>(
    request: &HostRequest<'a>,
    machine: &'a Machine,
    tool: &str,
) -> Option<(&'a Transition, &'a Json)> {
    let original = request.original?;
    let transitions =
        || machine.transition_ids().filter(|&id| id != TransitionId::START).map(|id| &machine[id]);
    let same_name = transitions().find(|it| it.name == request.name && original.tool == tool);
    let named = transitions().find(|it| it.json_name == original.tool);
    // The pins give a few transitions a name that a machine cannot have, such as `start`.
    let makes_call = |it: &&Transition| {
        !uses::calls(machine, it, request.name, request.idempotency_key.is_some()).is_empty()
    };
    let transition = named.filter(makes_call).or(same_name).or(named)?;
    let is_from_person = original.arguments.members().is_empty()
        && transition.roles.contains(&RoleId::USER)
        && !transition.roles.contains(&RoleId::AGENT);
    (!is_from_person).then_some((transition, &original.arguments))
}

/// What the agent gave for one member.
#[derive(Clone, Copy)]
enum Sent<'a> {
    /// There is no gate, or the machine made the value up.
    Unknown,
    Absent,
    As(&'a Json),
}

#[derive(Clone, Copy)]
struct Speller<'s> {
    machine: &'s Machine,
    root: Option<&'s JsonObject>,
    /// Whether this is the tool that the agent called, and not one that a rule asks.
    is_same_tool: bool,
    /// Whether the value is a parameter that the transition only passed on.
    is_unchanged: bool,
    /// Whether members that no field names are passed on. The gate has refused those that the tool does not take.
    has_others: bool,
}

type Schema<'s> = Option<&'s JsonObject>;

impl<'s> Speller<'s> {
    /// `None` if the member is left out. `within` is the schema of its object.
    fn member(
        &self,
        name: &str,
        value: &Json,
        ty: Option<&Type>,
        sent: Sent<'_>,
        origin: Option<Origin<'_>>,
        within: Schema<'s>,
    ) -> Result<Option<Json>, String> {
        let described = self.descriptions(within, name);
        let is_needed = within.zip(self.root).is_some_and(|(within, root)| is_required(within, root, name));
        let defaults = || described.iter().map(|schema| default_of(schema, self.root?));
        let takes_null =
            described.iter().any(|schema| self.root.is_some_and(|root| allows_null(schema, root)));
        let check_defaults =
            || defaults().flatten().try_for_each(|default| self.check_default(name, default, origin));
        let is_default = |default: Option<&Value>| default.is_some_and(|default| stands_for(default, value));
        Ok(match sent {
            Sent::Absent if value.is_null() && (self.is_same_tool || !is_needed) => {
                check_defaults()?;
                None
            }
            Sent::Absent if !is_needed && !described.is_empty() && defaults().all(is_default) => None,
            Sent::As(Json::Null) if value.is_null() && takes_null => Some(Json::Null),
            // A server that does not declare `null` may read it as if it had been left out.
            Sent::As(Json::Null) if value.is_null() && self.is_same_tool => {
                check_defaults()?;
                Some(Json::Null)
            }
            // Many tools take an optional parameter only by its absence.
            _ if value.is_null() && !is_needed && !described.is_empty() => {
                if self.is_same_tool || matches!(sent, Sent::As(_)) {
                    check_defaults()?;
                }
                None
            }
            Sent::As(sent) => Some(self.value(value, ty, Some(sent), described.first().copied())?),
            _ => Some(self.value(value, ty, None, described.first().copied())?),
        })
    }

    /// The rules saw `None`, and the server will use `default`. That is safe only if the rules treat both alike.
    fn check_default(&self, name: &str, default: &Value, origin: Option<Origin<'_>>) -> Result<(), String> {
        let default = Json::from(default.clone());
        if origin.is_none_or(|origin| !origin.differs_from_none(self.machine, &default)) {
            return Ok(());
        }
        Err(format!(
            "without `{}` the server would use {}, which the rules have not checked; call again with a value for it",
            excerpt(name),
            excerpt(&default.to_string()),
        ))
    }

    fn value(
        &self,
        json: &Json,
        ty: Option<&Type>,
        sent: Option<&Json>,
        schema: Schema<'s>,
    ) -> Result<Json, String> {
        let (ty, schema) = (ty.map(required), self.resolved(schema));
        // The machine also reads an object or an array that came as a string of JSON.
        let is_composite = matches!(json, Json::Array(_) | Json::Object(_));
        let parsed =
            sent.and_then(Json::as_str).filter(|_| is_composite).and_then(|text| Json::parse(text).ok());
        let sent = parsed.as_ref().or(sent);
        match (json, ty) {
            (_, Some(Type::Json)) => Ok(sent.filter(|sent| *sent == json).unwrap_or(json).clone()),
            (Json::Array(items), Some(Type::Set(_))) => {
                let is_reordered = |sent: &&Json| {
                    sent.as_array().is_some_and(|given| {
                        given.len() == items.len() && items.iter().all(|item| given.contains(item))
                    })
                };
                Ok(sent.filter(is_reordered).unwrap_or(json).clone())
            }
            (Json::Array(items), _) => {
                let schema = schema.and_then(|schema| schema.get("items")?.as_object());
                let given = self.paired(items, sent.and_then(Json::as_array).unwrap_or_default());
                let spell = |(item, given)| self.value(item, ty.and_then(Type::item), given, schema);
                items.iter().zip(given).map(spell).collect::<Result<_, _>>().map(Json::Array)
            }
            (Json::Object(_), _) => {
                let fields: Vec<_> = match ty {
                    Some(Type::Struct(declared)) => declared.fields.iter().collect(),
                    Some(Type::Enum(declared)) => {
                        let tag = json.get(&declared.tag).and_then(Json::as_str);
                        let chosen = declared.variants.iter().filter(|it| Some(it.json_name.as_str()) == tag);
                        chosen.flat_map(|variant| &variant.fields).collect()
                    }
                    _ => Vec::new(),
                };
                self.object(json, &fields, ty, sent.filter(|sent| matches!(sent, Json::Object(_))), schema)
            }
            _ => Ok(scalar(json, ty, sent, schema)),
        }
    }

    fn object(
        &self,
        json: &Json,
        fields: &[&Field],
        ty: Option<&Type>,
        sent: Option<&Json>,
        schema: Schema<'s>,
    ) -> Result<Json, String> {
        let mut spelt = Vec::new();
        for (name, value) in json.members() {
            let position = fields.iter().position(|field| field.json_name == *name);
            let member_type = position.map(|position| &fields[position].ty).or_else(|| ty?.item());
            let given = sent.map_or(Sent::Unknown, |sent| sent.get(name).map_or(Sent::Absent, Sent::As));
            let origin = ty.zip(position).map(|(owner, position)| Origin::Field {
                owner,
                field: fields[position],
                position,
            });
            let member = self.member(name, value, member_type, given, origin, schema)?;
            spelt.extend(member.map(|member| (name.clone(), member)));
        }
        let has_others = self.has_others && matches!(ty, Some(Type::Struct(_)));
        self.merged(spelt, sent.unwrap_or(&Json::Null), |name| has_others && json.get(name).is_none(), schema)
    }

    /// The machine's members and the agent's others, in the agent's order.
    fn merged(
        &self,
        mut spelt: Vec<(String, Json)>,
        sent: &Json,
        is_other: impl Fn(&str) -> bool,
        schema: Schema<'s>,
    ) -> Result<Json, String> {
        let mut members = Vec::new();
        for (name, given) in sent.members() {
            if let Some(position) = spelt.iter().position(|(known, _)| known == name) {
                members.push(spelt.remove(position));
            } else if is_other(name) {
                if !self.descriptions(schema, name).is_empty() {
                    return Err(format!("the tool's `{}` is not offered here; leave it out", excerpt(name)));
                }
                members.push((name.clone(), given.clone()));
            }
        }
        members.append(&mut spelt);
        Ok(Json::Object(members))
    }

    /// For each of the machine's items, the agent's item that it came from.
    fn paired<'j>(&self, items: &[Json], sent: &'j [Json]) -> Vec<Option<&'j Json>> {
        let mut unused: Vec<_> = sent.iter().map(Some).collect();
        if self.is_unchanged && items.len() == sent.len() {
            return unused;
        }
        let mut take = |item| unused.iter_mut().find(|it| it.is_some_and(|it| agrees(it, item)))?.take();
        let found: Vec<_> = items.iter().map(&mut take).collect();
        if items.len() != sent.len() {
            return found;
        }
        // An item that the machine has changed is taken to be where it was.
        found.into_iter().zip(unused).map(|(found, in_place)| found.or(in_place)).collect()
    }

    fn descriptions(&self, within: Schema<'s>, name: &str) -> Vec<&'s JsonObject> {
        within.zip(self.root).map(|(within, root)| descriptions(within, root, name)).unwrap_or_default()
    }

    fn resolved(&self, schema: Schema<'s>) -> Schema<'s> {
        Some(resolve(schema?, self.root?)?.0)
    }
}

/// The agent's spelling is sent only if it plainly means the machine's value. The machine also reads `"false"` as
/// `false`, which a server might take for true.
fn scalar(json: &Json, ty: Option<&Type>, sent: Option<&Json>, schema: Schema<'_>) -> Json {
    let takes = |wanted: &[&str]| schema.is_some_and(|it| kinds(it).any(|kind| wanted.contains(&kind)));
    let takes_number = takes(&["integer", "number"]);
    let is_same = |sent: &&Json| match (json, *sent, ty.and_then(Type::as_number).map(|number| number.unit)) {
        (Json::String(own), Json::String(given), Some(Unit::Time)) => {
            parse_time(given, None).is_ok_and(|time| parse_time(own, None).is_ok_and(|own| own == time))
        }
        (Json::String(own), Json::String(given), Some(Unit::Duration)) => {
            parse_duration(given) == parse_duration(own)
        }
        (Json::Number(own), Json::String(given), _) => {
            takes(&["string"]) && without_zeros(given) == without_zeros(own.as_str())
        }
        _ => *sent == json,
    };
    match (sent.filter(is_same), json) {
        (Some(sent), _) => sent.clone(),
        // A server that does not ask for a number may read a long one as a double, and lose digits.
        (None, Json::Number(number)) if !takes_number && json.clone().into_serde().is_string() => {
            number.as_str().into()
        }
        // Some servers refuse `250.00` where they want an integer, and others store what they get.
        (None, Json::Number(number)) => Json::number(without_zeros(number.as_str())),
        (None, _) => json.clone(),
    }
}

fn without_zeros(number: &str) -> &str {
    let has_fraction = number.contains('.') && !number.contains(['e', 'E']);
    if has_fraction { number.trim_end_matches('0').trim_end_matches('.') } else { number }
}

/// Generated schemas often give the default `10` as `"10"`.
fn stands_for(default: &Value, value: &Json) -> bool {
    let is_plain = matches!(value, Json::Bool(_) | Json::Number(_));
    match default.as_str().filter(|_| is_plain) {
        Some(text) => Json::parse(text).is_ok_and(|default| default == *value),
        None => Json::from(default.clone()) == *value,
    }
}

/// Whether two values are equal, ignoring the members that only one of them has.
fn agrees(sent: &Json, json: &Json) -> bool {
    match (sent, json) {
        (Json::Object(members), Json::Object(_)) => {
            members.iter().all(|(name, sent)| json.get(name).is_none_or(|own| agrees(sent, own)))
        }
        (Json::Array(sent), Json::Array(own)) => {
            sent.len() == own.len() && sent.iter().zip(own).all(|(sent, own)| agrees(sent, own))
        }
        _ => sent == json,
    }
}

fn innermost(ty: &Type) -> &Type {
    ty.item().map_or(ty, innermost)
}
