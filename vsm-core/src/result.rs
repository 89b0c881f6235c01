//! A step's result as JSON, the same in scripts and over MCP.

use crate::eval::{Configuration, Fault, Outcome, Refusal, obstacle};
use crate::json::{Json, Secrets, fields_to_json};
use crate::model::{Machine, TransitionId};
use crate::time::{format_duration, format_time};
use crate::types::{Field, Type};
use crate::value::Value;

/// The members of a JSON object, to which a server adds its own.
pub type Members = Vec<(String, Json)>;

/// An instance as someone is shown it.
#[derive(Clone, Copy)]
pub struct View<'v> {
    pub machine: &'v Machine,
    /// `None` if there is no instance.
    pub configuration: Option<&'v Configuration>,
    pub shows_hidden: bool,
    /// An instance in doubt takes no calls, so nothing comes next.
    pub is_frozen: bool,
}

/// `outcome`, and what belongs to it: `reply` and `failed`, `code`, `properties`, `message`.
pub fn outcome_members(machine: &Machine, transition: TransitionId, outcome: &Outcome) -> Members {
    match outcome {
        Outcome::Ok(commit) => {
            let reply = commit.reply.as_ref().zip(machine[transition].reply.as_ref());
            let mut members =
                named([("outcome", "ok".into()), ("reply", reply.map(|(v, ty)| v.to_json(ty)).into())]);
            members.extend(commit.failed.as_deref().map(|error| ("failed".to_owned(), error.into())));
            members
        }
        Outcome::Refused(refusal) => refusal_members(refusal),
        Outcome::Fault(fault) => named([
            ("outcome", "fault".into()),
            ("properties", broken_properties(machine, fault)),
            ("message", fault.message(machine).into()),
        ]),
    }
}

pub fn broken_properties(machine: &Machine, fault: &Fault) -> Json {
    Json::array(fault.breaches.iter().map(|breach| {
        let property = &machine[breach.property];
        Json::object([("kind", property.kind.as_str().into()), ("name", property.name.as_str().into())])
    }))
}

fn refusal_members(refusal: &Refusal) -> Members {
    let (code, message) = (refusal.code.as_str().into(), refusal.message.as_str().into());
    let mut members = named([("outcome", "refused".into()), ("code", code), ("message", message)]);
    members.extend(refusal.rule.as_deref().map(|rule| ("rule".to_owned(), rule.into())));
    members
}

impl View<'_> {
    /// `state`, `data`, `established` and `next`.
    pub fn members(&self) -> Members {
        let state = self.configuration.map(|configuration| self.machine[configuration.state].name.as_str());
        let next = Json::array(self.next().into_iter().map(|id| self.next_entry(id)));
        named([
            ("state", state.into()),
            ("data", self.data()),
            ("established", self.established()),
            ("next", next),
        ])
    }

    /// The variables, then the state's fields. An open collection can be of any size and hold other callers'
    /// data, so it is shown only with the hidden data, and only if all of it is at hand.
    pub fn data(&self) -> Json {
        let Some(configuration) = self.configuration else { return Json::Object(Vec::new()) };
        let variables =
            self.machine.variables.iter().map(|variable| &variable.field).zip(&configuration.variables);
        let fields = self.machine[configuration.state].fields.iter().map(|field| &field.field);
        let is_shown = |(field, value): &(&Field, &Value)| match value {
            Value::Open(open) => self.shows_hidden && !open.is_partial(),
            _ => self.shows_hidden || !field.is_hidden,
        };
        let shown = variables.chain(fields.zip(&configuration.fields)).filter(is_shown);
        Json::object(shown.map(|(field, value)| {
            (field.json_name.as_str(), shown_json(value, &field.ty, configuration.now))
        }))
    }

    pub fn established(&self) -> Json {
        let held = self.configuration.map_or(&[][..], |configuration| &configuration.props);
        Json::object(self.machine.props.iter().zip(held).filter_map(|(prop, values)| {
            Some((prop.name.as_str(), fields_to_json(&prop.parameters, values.as_ref()?, Secrets::Withhold)))
        }))
    }

    /// The calls that the visible data does not already rule out.
    pub fn next(&self) -> Vec<TransitionId> {
        match self.configuration {
            None => vec![TransitionId::START],
            Some(_) if self.is_frozen => Vec::new(),
            Some(configuration) => {
                let leaving = self.machine.transitions_from(configuration.state);
                leaving.filter(|&id| obstacle(self.machine, configuration, id).is_none()).collect()
            }
        }
    }

    /// An item of `next`.
    pub fn next_entry(&self, id: TransitionId) -> Json {
        let transition = &self.machine[id];
        let roles = Json::array(self.machine.role_names(&transition.roles));
        let mut entry = named([("call", transition.json_name.as_str().into()), ("by", roles)]);
        if let (Some(delay), Some(configuration)) = (transition.after.map(i128::from), self.configuration) {
            let due = format_time(i128::from(configuration.entered) + delay);
            entry.extend(named([("after", format_duration(delay).into()), ("due", due.into())]));
        }
        Json::Object(entry)
    }
}

/// [`Value::to_json`], but with each tally as its sum and count at `now`.
pub fn shown_json(value: &Value, ty: &Type, now: i64) -> Json {
    match (ty.base(), value) {
        _ if ty.tally().is_none() => value.to_json(ty),
        (Type::Tally(tally), _) => Json::object([
            ("sum", Value::Number(tally.sum(value, now)).to_json(&tally.amount)),
            ("count", Json::number(tally.count(value, now))),
        ]),
        (Type::Open(ty), Value::Open(open)) => Json::array(open.entries().map(|(key, value)| {
            Json::object([("key", key.to_json(&ty.key)), ("value", shown_json(value, &ty.value, now))])
        })),
        (Type::Map { key, value: item }, _) => Json::object(
            key.keys()
                .zip(value.parts())
                .map(|(name, part)| (name.to_json_key(key), shown_json(part, item, now))),
        ),
        _ => Json::Null,
    }
}

fn named<const N: usize>(members: [(&str, Json); N]) -> Members {
    members.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}
