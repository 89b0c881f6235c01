//! A value with its names, and the three ways to write it. The evaluator and generated code share them.

use std::sync::Arc;

use super::quoting::{self, LIST_ROOM};
use super::visible;
use crate::types::{Field, Type};
use crate::{Json, Value};

pub enum Outline {
    /// A number, a truth value or `None`.
    Plain(String),
    Text(Arc<str>),
    Json(Arc<Json>),
    Some(Box<Outline>),
    Struct(String, Vec<(Name, Outline)>),
    Variant(Name, Vec<(Name, Outline)>),
    /// A list or a set.
    List(Vec<Outline>),
    Map(Vec<(Outline, Outline)>),
}

/// Of a field or a variant.
pub struct Name {
    declared: String,
    in_questions: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Message,
    Question,
}

impl Name {
    pub fn new(declared: &str, in_questions: &str) -> Self {
        Self { declared: declared.to_owned(), in_questions: visible(in_questions) }
    }

    fn as_used(&self, purpose: Purpose) -> &str {
        if purpose == Purpose::Question { &self.in_questions } else { &self.declared }
    }
}

impl Outline {
    pub fn of(value: &Value, ty: &Type) -> Self {
        let named = |fields: &[Field]| {
            let parts = fields.iter().zip(value.parts());
            parts
                .map(|(field, part)| (Name::new(&field.name, &field.json_name), Self::of(part, &field.ty)))
                .collect()
        };
        match (value, ty.base()) {
            (Value::Bool(truth), _) => Self::Plain(truth.to_string()),
            (Value::Number(count), Type::Number(number)) => Self::Plain(number.unit.show(*count)),
            (Value::Text(text), _) => Self::Text(text.clone()),
            (Value::Json(json), _) => Self::Json(json.clone()),
            (Value::Option(None), _) => Self::Plain("None".to_owned()),
            (Value::Option(Some(held)), Type::Option(item)) => Self::Some(Box::new(Self::of(held, item))),
            (Value::Variant(position, _), Type::Enum(declared)) if *position < declared.variants.len() => {
                let variant = &declared.variants[*position];
                Self::Variant(Name::new(&variant.name, &variant.title), named(&variant.fields))
            }
            (Value::Items(_), Type::Struct(declared)) => {
                Self::Struct(declared.name.clone(), named(&declared.fields))
            }
            (Value::Items(items), Type::List { item, .. } | Type::Set(item)) => {
                Self::List(items.iter().map(|value| Self::of(value, item)).collect())
            }
            (Value::Items(items), Type::Map { key, value: item }) => {
                let entry = |(name, value)| (Self::of(&name, key), Self::of(value, item));
                Self::Map(key.keys().zip(items.iter()).map(entry).collect())
            }
            (_, Type::Tally(tally)) => {
                let amount = |(_, amount)| Self::of(&Value::Number(amount), &tally.amount);
                Self::List(crate::tally::additions(value).map(amount).collect())
            }
            (Value::Open(open), Type::Open(ty)) => {
                let used = open.entries().filter(|(_, value)| *value != open.initial());
                let used = used.map(|(key, value)| (Self::of(key, &ty.key), Self::of(value, &ty.value)));
                if ty.is_set {
                    Self::List(used.map(|(key, _)| key).collect())
                } else {
                    Self::Map(used.collect())
                }
            }
            _ => Self::Plain(format!("({ty})")),
        }
    }

    /// As an author would write it.
    pub fn literal(&self) -> String {
        self.as_literal(Purpose::Message)
    }

    /// In the middle of a sentence: text without quotes, an option without `Some`, and a struct without its name.
    pub fn in_prose(&self) -> String {
        self.as_prose(Purpose::Message)
    }

    /// In a sentence that a person acts on. Whoever chose the value may want to mislead them, so text is quoted,
    /// and what is long is shortened. Every field of a struct is shown.
    pub fn in_question(&self) -> String {
        self.as_prose(Purpose::Question)
    }

    fn as_literal(&self, purpose: Purpose) -> String {
        match (self, purpose) {
            (Self::Plain(number), Purpose::Question) if has_any_decimals(number) => {
                number.trim_end_matches('0').trim_end_matches('.').to_owned()
            }
            (Self::Plain(text), _) => text.clone(),
            (Self::Text(text), Purpose::Question) => quoting::text(text),
            (Self::Text(text), _) => {
                format!("\"{}\"", visible(&text.replace('\\', r"\\").replace('"', "\\\"")))
            }
            (Self::Json(json), Purpose::Question) => quoting::json(json, LIST_ROOM),
            (Self::Json(json), _) => visible(&json.to_string()),
            (Self::Some(held), _) => format!("Some({})", held.as_literal(purpose)),
            (Self::Struct(name, fields), _) => with_fields(name, fields, purpose),
            (Self::Variant(name, fields), _) => with_fields(name.as_used(purpose), fields, purpose),
            (Self::List(items), _) => list(items.iter().map(|item| item.as_literal(purpose)), ", ", purpose),
            (Self::Map(entries), _) => {
                let entry = |(key, value): &(Self, Self)| {
                    format!("{}: {}", key.as_literal(purpose), value.as_literal(purpose))
                };
                list(entries.iter().map(entry), ", ", purpose)
            }
        }
    }

    fn as_prose(&self, purpose: Purpose) -> String {
        match self {
            Self::Text(text) if purpose == Purpose::Message || quoting::is_code(text) => visible(text),
            Self::Some(held) => held.as_prose(purpose),
            Self::List(items) if items.iter().all(|item| !item.struct_fields().is_empty()) => {
                list(items.iter().map(|item| item.fields_in_prose(purpose)), "; ", purpose)
            }
            _ if !self.struct_fields().is_empty() => format!("({})", self.fields_in_prose(purpose)),
            _ => self.as_literal(purpose),
        }
    }

    fn struct_fields(&self) -> &[(Name, Self)] {
        if let Self::Struct(_, fields) = self { fields } else { &[] }
    }

    /// `flight number: VS100, stops: 0`. A text keeps its quotes unless it is one word, which can hold no separator.
    fn fields_in_prose(&self, purpose: Purpose) -> String {
        let is_word = |text: &str| {
            !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.@".contains(c))
        };
        let field = |(name, part): &(Name, Self)| {
            let shown = match part {
                Self::Text(text) if is_word(text) => part.as_prose(purpose),
                _ => part.as_literal(purpose),
            };
            format!("{}: {shown}", name.as_used(purpose).replace('_', " "))
        };
        self.struct_fields().iter().map(field).collect::<Vec<_>>().join(", ")
    }
}

fn with_fields(name: &str, fields: &[(Name, Outline)], purpose: Purpose) -> String {
    let shown =
        fields.iter().map(|(name, part)| format!("{}: {}", name.as_used(purpose), part.as_literal(purpose)));
    if fields.is_empty() {
        name.to_owned()
    } else {
        format!("{name} {{ {} }}", shown.collect::<Vec<_>>().join(", "))
    }
}

/// An imported `Number` has 18 decimals so that it holds what an agent may send. Its last zeros would only mislead.
fn has_any_decimals(number: &str) -> bool {
    number.split_once('.').is_some_and(|(_, decimals)| decimals.len() >= 18)
}

fn list(items: impl ExactSizeIterator<Item = String>, separator: &str, purpose: Purpose) -> String {
    let room = if purpose == Purpose::Question { LIST_ROOM } else { usize::MAX };
    format!("[{}]", quoting::joined(items, separator, room))
}
