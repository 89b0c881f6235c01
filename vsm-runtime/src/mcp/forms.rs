//! A question as one flat form, and the answer as arguments again.

use rmcp::model::{ElicitRequestParams, ElicitationSchema, JsonObject};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use vsm_core::types::Field;
use vsm_core::{Json, Type, eval, schema};

use super::catalogue::into_object;
use crate::engine::evaluation::{invitation, is_secret};
use crate::engine::{Question, Topic};

const CONFIRM: &str = "confirm";

/// How to read a form's answer.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Layout {
    Confirmation,
    /// For each field, the path of names to its place among the arguments.
    Arguments(Vec<Vec<String>>),
}

pub(super) enum Reading {
    Agreed,
    Disagreed,
    Arguments(Json),
    /// What clients send when they approve everything, or cannot draw the form. It is never consent.
    Blank,
}

/// What a client's forms can hold.
#[derive(Clone, Copy)]
pub(super) struct Abilities {
    pub has_defaults: bool,
    /// Some clients draw no field for a number.
    pub has_numbers: bool,
}

struct Builder<'q> {
    question: &'q Question,
    abilities: Abilities,
    paths: Vec<Vec<String>>,
    properties: JsonObject,
    required: Vec<String>,
}

/// `None` if the question may not be put in a form.
pub(super) fn form(question: &Question, abilities: Abilities) -> Option<(ElicitRequestParams, Layout)> {
    let (paths, properties, required) = Default::default();
    let mut builder = Builder { question, abilities, paths, properties, required };
    let (message, layout) = match &question.topic {
        Topic::Consent { texts } => {
            builder.properties.insert(CONFIRM.to_owned(), json!({"type": "boolean", "title": "Confirm"}));
            builder.required.push(CONFIRM.to_owned());
            (texts.join("\n"), Layout::Confirmation)
        }
        Topic::Arguments { problem } => {
            for parameter in &question.machine[question.transition].parameters {
                if is_secret(&parameter.field) {
                    return None;
                }
                builder.add(&parameter.field, &[], true);
            }
            let mut message =
                invitation(&question.machine, question.configuration.as_ref(), question.transition);
            if let Some(problem) = problem {
                message =
                    format!("{message}\nThat answer could not be used: {}", problem.replace("args.", ""));
            }
            (message, Layout::Arguments(builder.paths))
        }
    };
    let order = builder.properties.keys().cloned().collect();
    let root = json!({"type": "object", "properties": builder.properties, "required": builder.required});
    let mut requested_schema = ElicitationSchema::from_json_schema(into_object(root)).ok()?;
    requested_schema.property_order = Some(order);
    Some((ElicitRequestParams::FormElicitationParams { meta: None, message, requested_schema }, layout))
}

impl Builder<'_> {
    fn add(&mut self, field: &Field, parents: &[String], may_be_required: bool) {
        let path = [parents, std::slice::from_ref(&field.json_name)].concat();
        let (ty, is_optional) = match field.ty.base() {
            Type::Option(item) => (&**item, true),
            _ => (&field.ty, field.default.is_some()),
        };
        let is_required = may_be_required && !is_optional;
        if let Type::Struct(declared) = ty.base()
            && !declared.fields.is_empty()
        {
            return declared.fields.iter().for_each(|part| self.add(part, &path, is_required));
        }
        let name = path.join(".");
        self.properties.insert(name.clone(), self.leaf(field, ty).into());
        self.required.extend(is_required.then_some(name));
        self.paths.push(path);
    }

    /// What a form has no field for is typed as text, which the machine reads by its declared type.
    fn leaf(&self, field: &Field, ty: &Type) -> JsonObject {
        let Question { machine, configuration, .. } = self.question;
        let default = field.default.clone().filter(|default| *default != vsm_core::Value::NONE);
        let mut described =
            schema::of_field(machine, &Field { ty: ty.clone(), default: None, ..field.clone() });
        let kind = described.get("type").and_then(Value::as_str).unwrap_or_default().to_owned();
        let is_drawn = match kind.as_str() {
            "boolean" | "string" => true,
            "integer" | "number" => self.abilities.has_numbers,
            _ => false,
        };
        if !is_drawn {
            let hint = if ty.as_number().is_some() {
                format!("A number in {}.", ty.base())
            } else {
                format!("JSON for {ty}.")
            };
            schema::describe(&mut described, Some(&hint));
        }
        let mut leaf = into_object(described.into());
        leaf.retain(|keyword, value| match keyword.as_str() {
            "format" => *value != "uuid",
            "description" => true,
            _ => is_drawn,
        });
        leaf.entry("type").or_insert("string".into());
        let title = eval::prompt(machine, configuration.as_ref(), &field.prompts, "human");
        leaf.extend(title.map(|title| ("title".to_owned(), title.into())));
        if let Some(default) =
            default.filter(|_| is_drawn && (self.abilities.has_defaults || kind == "boolean"))
        {
            leaf.insert("default".to_owned(), default.to_json(&field.ty).into_serde());
        }
        leaf
    }
}

impl Layout {
    pub(super) fn read(&self, content: Option<&Value>) -> Reading {
        let given = |name: &str| content?.get(name).filter(|value| !value.is_null());
        let Self::Arguments(paths) = self else {
            return match given(CONFIRM)
                .map(|answer| answer.as_bool().or_else(|| answer.as_str()?.parse().ok()))
            {
                Some(Some(true)) => Reading::Agreed,
                Some(Some(false)) => Reading::Disagreed,
                _ => Reading::Blank,
            };
        };
        let mut arguments = JsonObject::new();
        for path in paths {
            if let Some(value) = given(&path.join(".")) {
                insert(&mut arguments, path, value);
            }
        }
        if arguments.is_empty() {
            Reading::Blank
        } else {
            Reading::Arguments(Value::Object(arguments).into())
        }
    }
}

fn insert(object: &mut JsonObject, path: &[String], value: &Value) {
    match path {
        [] => {}
        [name] => drop(object.insert(name.clone(), value.clone())),
        [name, rest @ ..] => {
            if let Value::Object(inner) = object.entry(name).or_insert_with(|| json!({})) {
                insert(inner, rest, value);
            }
        }
    }
}
