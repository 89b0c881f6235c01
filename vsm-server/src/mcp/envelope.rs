//! The arguments that a tool takes beside its transition's parameters.

use rmcp::model::JsonObject;
use serde_json::Value;
use vsm_core::Json;
use vsm_core::model::TransitionId;
use vsm_core::show::{alternatives, visible};
use vsm_core::types::Decimal;
use vsm_engine::engine::Caller;

use super::catalogue::Route;
use super::definitions::LONGEST_REQUEST_ID;

pub(super) struct Envelope {
    /// `None` for `start`, and where a tool of vsm's own was given a machine instead.
    pub instance: Option<String>,
    pub revision: Option<i64>,
    pub request_id: Option<String>,
    /// All the rest.
    pub arguments: Json,
}

impl Envelope {
    /// Also gives what is wrong with it, if anything.
    pub(super) fn open(arguments: JsonObject, exact: &Json, route: &Route<'_>) -> (Self, Vec<String>) {
        let is_start = matches!(route, Route::Step { transition: TransitionId::START, .. });
        let may_lack_instance = is_start || matches!(route, Route::Drive | Route::Describe);
        let (mut instance, mut revision, mut request_id) = (None, None, None);
        let (mut rest, mut problems) = (Vec::new(), Vec::new());
        for ((name, value), (_, exact)) in arguments.into_iter().zip(exact.members()) {
            match (name.as_str(), value) {
                ("instance" | "revision" | "request_id", Value::Null) => {}
                ("instance", Value::String(id)) if !is_start => {
                    instance = Some(id).filter(|id| !(may_lack_instance && id.is_empty()));
                }
                ("instance", _) if !may_lack_instance => {}
                ("revision", given) if !is_start => {
                    let count = text_of(given).and_then(|text| Decimal::count_of(text.trim(), 0).ok());
                    revision = count.and_then(|count| count.try_into().ok());
                    if revision.is_none() {
                        problems.push("revision: expected the integer from the latest result".to_owned());
                    }
                }
                ("request_id", given) => match text_of(given) {
                    // Models send empty text for an optional argument that they do not mean to use.
                    Some(id) if id.chars().count() <= LONGEST_REQUEST_ID => {
                        request_id = Some(id).filter(|id| !id.is_empty());
                    }
                    _ => problems.push(format!(
                        "request_id: expected text of at most {LONGEST_REQUEST_ID} characters"
                    )),
                },
                _ => rest.push((name, exact.clone())),
            }
        }
        if instance.is_none() && !may_lack_instance {
            problems.insert(0, "instance: expected the text that `start` gave as `instance`".to_owned());
        }
        (Self { instance, revision, request_id, arguments: Json::Object(rest) }, problems)
    }

    /// The text arguments `names` of a tool of vsm's own. Any argument that is not among them, or in
    /// `others`, is a mistake.
    pub(super) fn texts<const N: usize>(
        &self,
        names: [&str; N],
        others: &[&str],
    ) -> Result<[Option<&str>; N], String> {
        for (name, value) in
            self.arguments.members().iter().filter(|(name, _)| !others.contains(&name.as_str()))
        {
            if !names.contains(&name.as_str()) {
                let known: Vec<_> = names.iter().chain(others).map(|name| format!("`{name}`")).collect();
                return Err(format!(
                    "{}: unknown field, expected {}",
                    visible(name),
                    alternatives(known.into_iter())
                ));
            }
            if value.as_str().is_none() && !value.is_null() {
                return Err(format!("{name}: expected text"));
            }
        }
        Ok(names
            .map(|name| self.arguments.get(name)?.as_str().map(str::trim).filter(|text| !text.is_empty())))
    }

    /// What a `requestState` is good for: this caller making this call.
    pub(super) fn binding(&self, caller: &Caller, tool: &str) -> String {
        let call = Json::Array(vec![
            caller.name.as_str().into(),
            Json::array(caller.roles.iter().map(String::as_str)),
            tool.into(),
            self.instance.clone().into(),
            self.revision.map(Json::number).into(),
            self.request_id.clone().into(),
            self.arguments.clone(),
        ]);
        call.canonical()
    }
}

fn text_of(value: Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}
