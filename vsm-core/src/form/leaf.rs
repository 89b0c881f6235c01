//! A value that takes one field: how it is asked for, and how its answer is read.

use super::draft::{is_blank, is_whole};
use super::parts::{Part, Walk};
use super::{Choice, FormField, Input, key_of};
use crate::json::{Problem, Reader};
use crate::types::{NumberType, TextFormat, TextType};
use crate::{Json, Type, Value, eval, schema, show};

impl Walk<'_> {
    pub fn leaf(&mut self, part: &Part) -> Option<Value> {
        let (draft, name) = (&self.draft, &part.name);
        if draft.answers.contains_key(name)
            || draft.skipped.contains(name)
            || draft.secrets.contains_key(name)
        {
            match self.read(part) {
                Ok(value) => return Some(value),
                Err(problem) => self.draft.reject(name, problem),
            }
        }
        let default = part.usable_default().map(|default| default.to_json(&part.ty));
        let default = self.draft.earlier.get(name).cloned().or(default).filter(|default| !default.is_null());
        let may_be_absent = matches!(part.ty.base(), Type::Option(_)) && part.allows(&Value::NONE);
        self.fields.push(FormField {
            name: name.clone(),
            title: part.title.clone(),
            description: self.description(part),
            is_required: !part.is_optional && !may_be_absent && default.is_none(),
            default,
            problem: self.draft.problems.get(name).cloned(),
            input: self.input(part),
        });
        None
    }

    pub fn read(&self, part: &Part) -> Result<Value, String> {
        let answer = self.draft.secrets.get(&part.name).or_else(|| self.draft.answers.get(&part.name));
        let choices = part.choices.as_deref().unwrap_or_default();
        let is_named = |choice: &Value| answer.and_then(Json::as_str) == Some(&choice.to_json_key(&part.ty));
        if let Some((choice, _)) = choices.iter().find(|(choice, _)| is_named(choice)) {
            return Ok(choice.clone());
        }
        // Where JSON can be sent, a blank is meant as it stands.
        let filled = answer.filter(|answer| self.surveyor.takes_nested || !is_blank(answer));
        let read = |json: &Json| {
            let value = Reader::for_caller(self.surveyor.machine).value("", json, &part.ty);
            value.map_err(|problems| problems.0.iter().map(explain).collect::<Vec<_>>().join("; "))
        };
        let is_cleared = self.draft.shows_defaults && answer.is_some_and(|answer| !answer.is_null());
        let value = match (filled, part.usable_default().filter(|_| !is_cleared), part.ty.base()) {
            (Some(answer), ..) => read(&self.as_meant(answer, &part.ty)),
            (None, Some(default), _) => Ok(default.clone()),
            (None, _, Type::Option(_)) => read(&Json::Null),
            (None, _, Type::Set(_)) => read(&Json::Array(Vec::new())),
            (None, _, Type::Text(text)) if answer.is_some() && text.allows("") => read(&"".into()),
            (None, ..) => Err("an answer is needed".to_owned()),
        };
        match value {
            Ok(value) if part.allows(&value) => Ok(value),
            Err(problem) if part.choices.is_none() => Err(problem),
            _ => {
                let spelt = choices.iter().map(|(choice, _)| choice.to_json(&part.ty).to_string());
                Err(format!("expected {}", show::alternatives(spelt)))
            }
        }
    }

    /// Text stands for whatever a form has no field for.
    fn as_meant(&self, answer: &Json, ty: &Type) -> Json {
        match (answer.as_str(), ty.base()) {
            (Some(text), Type::Set(_)) if !is_whole(answer) => {
                Json::array(text.split(',').map(str::trim).filter(|member| !member.is_empty()))
            }
            (Some(text), Type::Json) if !self.surveyor.takes_nested => {
                Json::parse(text).unwrap_or_else(|_| answer.clone())
            }
            _ => answer.clone(),
        }
    }

    /// Those of `values` that fit `ty`, once each, with their titles.
    pub fn titled(&self, values: impl IntoIterator<Item = Value>, ty: &Type) -> Vec<(Value, String)> {
        let mut seen = std::collections::HashSet::new();
        let fitting =
            values.into_iter().filter(|value| eval::misfit(self.surveyor.machine, value, ty).is_none());
        let titled = fitting.filter(|value| seen.insert(value.clone())).map(|value| {
            let prompt = match (&value, ty.base()) {
                (Value::Variant(position, parts), Type::Enum(declared)) if parts.is_empty() => {
                    declared.variants.get(*position).map(|variant| {
                        self.surveyor.wording(&variant.prompts).unwrap_or_else(|| variant.title.clone())
                    })
                }
                (Value::Bool(truth), _) => Some(if *truth { "Yes" } else { "No" }.to_owned()),
                _ => None,
            };
            let title = prompt.unwrap_or_else(|| show::in_prose(&value, ty));
            (value, title)
        });
        titled.collect()
    }

    fn input(&self, part: &Part) -> Input {
        let offered = |choices: &[(Value, String)], ty: &Type| {
            choices.iter().map(|(value, title)| Choice::new(value.to_json(ty), title)).collect()
        };
        // A `where` on a key type leaves it without keys, so they are taken from its base and then sifted.
        let all = |ty: &Type| offered(&self.titled(ty.base().keys(), ty), ty);
        match (&part.choices, part.ty.base()) {
            (Some(choices), _) => Input::One(offered(choices, &part.ty)),
            // A tick box cannot be left unanswered.
            (_, Type::Bool) if part.is_optional => Input::One(all(&part.ty)),
            (_, Type::Bool) => Input::Flag,
            (_, Type::Number(number)) => {
                let (min, max) = part.bounds.unwrap_or((number.min, number.max));
                let (min, max) = (min.max(number.min), max.min(number.max));
                Input::Number(if min <= max { NumberType { min, max, ..*number } } else { *number })
            }
            (_, Type::Text(text)) => Input::Text(text.clone()),
            (_, Type::Secret) => Input::Secret,
            (_, Type::Enum(_)) if part.ty.base().key_count().is_some() => Input::One(all(&part.ty)),
            (_, Type::Set(key)) => Input::Many(all(key)),
            _ => Input::Json(schema::of_type(self.surveyor.machine, &part.ty).to_value().into()),
        }
    }

    fn description(&self, part: &Part) -> Option<String> {
        let of_type = schema::of_type(self.surveyor.machine, &part.ty);
        let rule = match part.ty.base() {
            Type::Text(TextType { format: Some(TextFormat::Uuid | TextFormat::LowerCaseUuid), .. }) => {
                Some("A UUID.".to_owned())
            }
            Type::Text(TextType { format: Some(TextFormat::Pattern(pattern)), .. }) => {
                of_type.get("pattern").map(|_| format!("Must match `{}`.", pattern.as_str()))
            }
            _ => None,
        };
        let of_type = of_type.get("description").map(|text| key_of(&text.clone().into()));
        let lines: Vec<_> = [part.doc.as_deref().map(|doc| doc.trim().to_owned()), of_type, rule]
            .into_iter()
            .flatten()
            .collect();
        (!lines.is_empty()).then(|| lines.join("\n"))
    }
}

impl Part {
    fn allows(&self, value: &Value) -> bool {
        self.choices.as_ref().is_none_or(|choices| choices.iter().any(|(choice, _)| choice == value))
    }

    /// The declared default, unless the state of things has ruled it out.
    fn usable_default(&self) -> Option<&Value> {
        let is_within = |value: &Value| {
            self.bounds
                .zip(value.as_number())
                .is_none_or(|((min, max), number)| (min..=max).contains(&number))
        };
        self.default.as_ref().filter(|default| self.allows(default) && is_within(default))
    }
}

fn explain(Problem { path, message }: &Problem) -> String {
    match path.trim_start_matches('.') {
        "" => message.clone(),
        path => format!("{path}: {message}"),
    }
}
