//! A call with its answers: the one form shared by scripts, traces and journals.

use crate::eval::{Answers, Call, EffectOutcome, host_answer};
use crate::json::{Json, JsonError, Secrets, fields_to_json};
use crate::model::{EffectId, Machine, QueryId};
use crate::show::{alternatives, excerpt};
use crate::time::{TimeError, format_time, parse_time};
use crate::value::Value;

pub const DEFAULT_CALLER: &str = "local";

const STEP_MEMBERS: &[&str] =
    &["call", "instance", "args", "role", "caller", "now", "confirm", "approved_by", "host"];
const ENTRY_MEMBERS: &[&str] = &["name", "args", "ok", "err"];

/// One line of a script. A journal entry is one too, whatever else it holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    pub call: String,
    /// The name that a `start` gives its instance, or that says which instance another call is for.
    pub instance: Option<String>,
    pub args: Json,
    pub role: Option<String>,
    pub caller: Option<String>,
    pub now: Option<i64>,
    /// Whether the person agrees, and each role that `approved_by` does not name.
    pub confirm: bool,
    /// For a role, who agreed in it. `None` is a no.
    pub approved_by: Vec<(String, Option<String>)>,
    pub host: Vec<HostEntry>,
}

/// What the host says to a query or effect.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostEntry {
    pub name: String,
    /// `None` answers any arguments.
    pub args: Option<Json>,
    pub answer: Result<Json, String>,
}

#[derive(Debug, thiserror::Error)]
pub enum StepError {
    #[error("not JSON: {0}")]
    Json(#[from] JsonError),
    #[error(r#"a step is an object with a `call`, such as {{"call": "start"}}"#)]
    NoCall,
    #[error("`{member}` must be {expected}")]
    WrongKind { member: &'static str, expected: &'static str },
    #[error("`now`: {0}")]
    Time(#[from] TimeError),
    #[error("each `host` entry needs a `name`, and either `ok` or `err`")]
    HostEntry,
    #[error("{place} has no member `{name}`; {}", suggestion(.name, .known))]
    UnknownMember { place: &'static str, name: String, known: &'static [&'static str] },
}

impl Step {
    pub fn parse(line: &str) -> Result<Self, StepError> {
        Self::from_json(&Json::parse(line)?)
    }

    pub fn from_json(json: &Json) -> Result<Self, StepError> {
        let confirm = |json: &Json| if let Json::Bool(truth) = json { Some(*truth) } else { None };
        let host = member(json, "host", "an array", Json::as_array)?.unwrap_or_default();
        let is_journal_entry = json.get("format").is_some() && json.get("event").is_some();
        if !is_journal_entry {
            // A misspelt `confirm` would otherwise be a yes.
            check_members(json, "a step", STEP_MEMBERS)?;
            host.iter().try_for_each(|entry| check_members(entry, "a `host` entry", ENTRY_MEMBERS))?;
        }
        Ok(Self {
            call: text(json, "call")?.ok_or(StepError::NoCall)?,
            instance: text(json, "instance")?,
            args: json.get("args").cloned().unwrap_or_default(),
            role: text(json, "role")?,
            caller: text(json, "caller")?,
            now: text(json, "now")?.map(|now| parse_time(&now, None)).transpose()?,
            confirm: json
                .get("confirm")
                .map_or(Some(true), confirm)
                .ok_or(StepError::WrongKind { member: "confirm", expected: "true or false" })?,
            approved_by: member(
                json,
                "approved_by",
                "an object with a name or `null` for each role",
                approvers,
            )?
            .unwrap_or_default(),
            host: host.iter().map(HostEntry::from_json).collect::<Result<_, _>>()?,
        })
    }

    /// Writes down a call with all that was answered during it. `effect` is the one that it ran, if any.
    pub fn record(
        machine: &Machine,
        call: &Call,
        answers: &Answers,
        effect: Option<(EffectId, &[Value])>,
        secrets: Secrets,
    ) -> Self {
        let transition = &machine[call.transition];
        let queries = answers.queries.iter().filter_map(|((id, arguments), answer)| {
            HostEntry::of_query(
                machine,
                *id,
                fields_to_json(&machine[*id].parameters, arguments, secrets),
                answer,
            )
        });
        let effect = effect.zip(answers.effect.as_ref()).map(|((id, arguments), outcome)| HostEntry {
            name: machine[id].name.clone(),
            args: Some(fields_to_json(machine[id].parameters.iter().map(|p| &p.field), arguments, secrets)),
            answer: match outcome {
                EffectOutcome::Done(result) => Ok(result
                    .as_ref()
                    .zip(machine[id].result.as_ref())
                    .map(|(value, ty)| value.to_json(ty))
                    .into()),
                EffectOutcome::Rejected(error) => Err(error.clone()),
            },
        });
        Self {
            call: transition.json_name.clone(),
            instance: None,
            args: fields_to_json(transition.parameters.iter().map(|p| &p.field), &call.arguments, secrets),
            role: Some(machine[call.role].name.clone()),
            caller: Some(call.caller.to_string()),
            now: Some(call.now),
            confirm: true,
            approved_by: Vec::new(),
            host: queries.chain(effect).collect(),
        }
    }

    /// Leaves out what is empty or a default.
    pub fn to_json(&self) -> Json {
        let has_args = !self.args.is_null() && self.args != Json::Object(Vec::new());
        let approvers = self.approved_by.iter().map(|(role, name)| (role.as_str(), name.clone().into()));
        let members = [
            ("call", Some(self.call.as_str().into())),
            ("instance", self.instance.clone().map(Json::String)),
            ("args", has_args.then(|| self.args.clone())),
            ("role", self.role.clone().map(Json::String)),
            ("caller", self.caller.clone().map(Json::String)),
            ("now", self.now.map(|now| format_time(now.into()).into())),
            ("confirm", (!self.confirm).then_some(Json::Bool(false))),
            ("approved_by", (!self.approved_by.is_empty()).then(|| Json::object(approvers))),
            ("host", (!self.host.is_empty()).then(|| Json::array(self.host.iter().map(HostEntry::to_json)))),
        ];
        Json::object(members.into_iter().filter_map(|(name, value)| Some((name, value?))))
    }
}

impl HostEntry {
    /// The entry that gives the evaluator this answer to a query. See [`host_answer`] for when there is none.
    pub fn of_query(machine: &Machine, id: QueryId, args: Json, answer: &Value) -> Option<Self> {
        let query = &machine[id];
        let answer =
            host_answer(machine, id, answer)?.map(|it| it.to_json(&query.result)).map_err(str::to_owned);
        Some(Self { name: query.name.clone(), args: Some(args), answer })
    }

    fn from_json(json: &Json) -> Result<Self, StepError> {
        let answer = match (json.get("ok"), text(json, "err")?) {
            (Some(answer), None) => Ok(answer.clone()),
            (None, Some(error)) => Err(error),
            _ => return Err(StepError::HostEntry),
        };
        let args = json.get("args").filter(|args| !args.is_null()).cloned();
        Ok(Self { name: text(json, "name")?.ok_or(StepError::HostEntry)?, args, answer })
    }

    fn to_json(&self) -> Json {
        let answer = match &self.answer {
            Ok(answer) => ("ok", answer.clone()),
            Err(error) => ("err", error.as_str().into()),
        };
        let args = self.args.clone().map(|args| ("args", args));
        Json::object([("name", self.name.as_str().into())].into_iter().chain(args).chain([answer]))
    }
}

fn approvers(json: &Json) -> Option<Vec<(String, Option<String>)>> {
    let Json::Object(members) = json else { return None };
    let read = |(role, name): &(String, Json)| {
        (name.is_null() || name.as_str().is_some()).then(|| (role.clone(), name.as_str().map(str::to_owned)))
    };
    members.iter().map(read).collect()
}

fn check_members(json: &Json, place: &'static str, known: &'static [&'static str]) -> Result<(), StepError> {
    match json.members().iter().find(|(name, _)| !known.contains(&name.as_str())) {
        Some((name, _)) => Err(StepError::UnknownMember { place, name: excerpt(name), known }),
        None => Ok(()),
    }
}

fn suggestion(name: &str, known: &[&str]) -> String {
    match crate::spelling::closest(name, known.iter().copied()) {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None => format!("expected {}", alternatives(known.iter().map(|known| format!("`{known}`")))),
    }
}

fn text(json: &Json, name: &'static str) -> Result<Option<String>, StepError> {
    Ok(member(json, name, "a string", Json::as_str)?.map(str::to_owned))
}

fn member<'j, T>(
    json: &'j Json,
    member: &'static str,
    expected: &'static str,
    read: impl FnOnce(&'j Json) -> Option<T>,
) -> Result<Option<T>, StepError> {
    let given = json.get(member).filter(|value| !value.is_null());
    given.map(|value| read(value).ok_or(StepError::WrongKind { member, expected })).transpose()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_member_is_an_error_that_names_the_right_one() {
        for (members, message) in [
            (r#""confirmed": false"#, "a step has no member `confirmed`; did you mean `confirm`?"),
            (r#""Args": {}"#, "a step has no member `Args`; did you mean `args`?"),
            (
                r#""event": "step""#,
                "a step has no member `event`; expected `call`, `instance`, `args`, `role`, `caller`, `now`, `confirm`, `approved_by` or `host`",
            ),
            (
                r#""host": [{"name": "f", "ok": 1, "arg": {}}]"#,
                "a `host` entry has no member `arg`; did you mean `args`?",
            ),
            (
                r#""host": [{"name": "f", "error": "no"}]"#,
                "a `host` entry has no member `error`; expected `name`, `args`, `ok` or `err`",
            ),
        ] {
            assert_eq!(
                Step::parse(&format!(r#"{{"call": "pay", {members}}}"#)).unwrap_err().to_string(),
                message
            );
        }
    }

    #[test]
    fn a_journal_entry_may_hold_anything_more() {
        let entry = r#"{"format": 1, "event": "step", "call": "pay", "confirm": false, "later": 1}"#;
        assert!(!Step::parse(entry).unwrap().confirm);
    }
}
