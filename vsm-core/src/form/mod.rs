//! Forms made from types, whatever draws them.
//!
//! A form is flat, because MCP's are. A [`Surveyor`] compares a [`Draft`] of the answers so far with the
//! types that are wanted, and gives the values or the next form.

mod draft;
mod leaf;
mod parts;
mod surveyor;

pub use draft::{Draft, is_within};
use serde_json::{Map, json};
pub use surveyor::{Check, Need, Surveyor};

use crate::types::{NumberType, TextType};
use crate::{Json, Machine, Type, schema};

/// One round of questions. Its answer is an object with a member for each field that was filled in.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Form {
    pub message: String,
    /// What was wrong with the last answer as a whole.
    pub problem: Option<String>,
    pub fields: Vec<FormField>,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FormField {
    /// The path to the value, such as `plan.replicas` or `legs.0.from`.
    pub name: String,
    pub title: String,
    pub description: Option<String>,
    pub is_required: bool,
    /// What leaving the field out stands for.
    pub default: Option<Json>,
    /// What was wrong with the last answer to this field.
    pub problem: Option<String>,
    pub input: Input,
}

/// What a field takes. Any of them may also be answered with text.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Input {
    Flag,
    /// Also a time or a duration.
    Number(NumberType),
    Text(TextType),
    /// Never to be echoed, logged or put in an MCP form.
    Secret,
    One(Vec<Choice>),
    Many(Vec<Choice>),
    /// JSON of this schema, for what is too large or too free to be laid out.
    Json(Json),
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Choice {
    /// The value as text, for forms that can offer nothing else.
    pub key: String,
    pub title: String,
    pub value: Json,
}

impl Form {
    pub fn new(message: impl Into<String>, fields: Vec<FormField>) -> Self {
        Self { message: message.into(), problem: None, fields }
    }

    /// The JSON Schema of an answer.
    pub fn schema(&self) -> Json {
        let properties: Map<_, _> = self.fields.iter().map(|it| (it.name.clone(), it.schema())).collect();
        let required: Vec<_> = self.fields.iter().filter(|it| it.is_required).map(|it| &it.name).collect();
        json!({"type": "object", "properties": properties, "required": required}).into()
    }

    /// All that was wrong with the last answer, in one line.
    pub fn problems(&self) -> Option<String> {
        let of_fields =
            self.fields.iter().filter_map(|it| Some(format!("{}: {}", it.name, it.problem.as_ref()?)));
        let all: Vec<_> = self.problem.iter().cloned().chain(of_fields).collect();
        (!all.is_empty()).then(|| all.join("; "))
    }
}

impl FormField {
    /// A required field without a default.
    pub fn new(name: impl Into<String>, title: impl Into<String>, input: Input) -> Self {
        let (name, title) = (name.into(), title.into());
        Self { name, title, description: None, is_required: true, default: None, problem: None, input }
    }

    pub fn schema(&self) -> serde_json::Value {
        let of_type = |ty| schema::of_type(&Machine::default(), &ty).to_value();
        let one_of = |choices: &[Choice]| {
            let values: Vec<_> = choices.iter().map(|choice| choice.value.clone().into_serde()).collect();
            match values.iter().all(serde_json::Value::is_string) {
                true => json!({"type": "string", "enum": values}),
                false => json!({"enum": values}),
            }
        };
        let mut schema = match &self.input {
            Input::Flag => of_type(Type::Bool),
            Input::Number(number) => of_type(Type::Number(*number)),
            Input::Text(text) => of_type(Type::Text(text.clone())),
            Input::Secret => of_type(Type::Secret),
            Input::One(choices) => one_of(choices),
            Input::Many(choices) => json!({"type": "array", "items": one_of(choices), "uniqueItems": true}),
            Input::Json(schema) => schema.clone().into_serde(),
        };
        if let Some(members) = schema.as_object_mut() {
            members.insert("title".to_owned(), self.title.as_str().into());
            members.extend(self.description.as_deref().map(|text| ("description".to_owned(), text.into())));
            members.extend(self.default.clone().map(|value| ("default".to_owned(), value.into_serde())));
        }
        schema
    }
}

impl Choice {
    pub fn new(value: Json, title: impl Into<String>) -> Self {
        Self { key: key_of(&value), title: title.into(), value }
    }
}

/// A value as it is typed or chosen: text as it is, and anything else as JSON.
pub fn key_of(value: &Json) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// `Sign off` for `sign_off`.
pub fn label(name: &str) -> String {
    let spaced = name.replace('_', " ");
    let mut letters = spaced.trim().chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}
