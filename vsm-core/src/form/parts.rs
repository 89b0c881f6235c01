//! Takes a type apart into the fields of flat forms, and puts their answers together again.

use super::draft::{is_blank, is_whole};
use super::{Draft, Form, FormField, Surveyor, label};
use crate::eval;
use crate::model::LocalId;
use crate::types::{EnumType, Field};
use crate::{Type, Value, show};

/// A list whose longest value takes no more fields than this gets them all at once. A longer one is first
/// asked for its length.
const MOST_SPARE_FIELDS: usize = 8;
/// A list or map that would take more fields than this is typed as JSON.
const MOST_FIELDS: usize = 64;

/// A value that is wanted.
#[derive(Clone)]
pub(super) struct Part {
    pub name: String,
    pub title: String,
    pub doc: Option<String>,
    pub ty: Type,
    pub default: Option<Value>,
    /// Whether it is, or is within, an option that has not been begun.
    pub is_optional: bool,
    pub choices: Option<Vec<(Value, String)>>,
    /// What the guards leave of a number's range.
    pub bounds: Option<(i128, i128)>,
}

/// One pass over the types. Each method gives `None` for a value that is still open, and adds its fields.
pub(super) struct Walk<'w> {
    pub surveyor: Surveyor<'w>,
    pub draft: &'w mut Draft,
    /// The parameters that are settled, for prompts to read.
    pub bound: Vec<(LocalId, Value)>,
    pub fields: Vec<FormField>,
    /// Whether answering `fields` may lead to more.
    pub has_later_rounds: bool,
}

impl<'w> Walk<'w> {
    pub fn new(surveyor: Surveyor<'w>, draft: &'w mut Draft) -> Self {
        Self { surveyor, draft, bound: Vec::new(), fields: Vec::new(), has_later_rounds: false }
    }

    pub fn into_form(self, message: String) -> Form {
        let form = Form { message, problem: self.draft.problem.clone(), fields: self.fields };
        self.draft.put(&form);
        form
    }

    pub fn part_for(&self, field: &Field, whole: Option<&Part>) -> Part {
        let Surveyor { machine, configuration, styles, .. } = self.surveyor;
        let prompt = eval::styled(&field.prompts, styles)
            .and_then(|template| eval::wording(machine, configuration, &self.bound, template));
        let within = |outer: Option<&String>, joint: &str, own: String| match outer {
            Some(outer) if !outer.is_empty() => format!("{}{joint}{own}", outer.trim_end_matches('?')),
            _ => own,
        };
        Part {
            name: within(whole.map(|it| &it.name), ".", field.json_name.clone()),
            title: within(whole.map(|it| &it.title), ": ", prompt.unwrap_or_else(|| label(&field.name))),
            doc: field.doc.clone(),
            ty: field.ty.clone(),
            default: field.default.clone(),
            is_optional: whole.is_some_and(|whole| whole.is_optional),
            choices: None,
            bounds: None,
        }
    }

    pub fn value(&mut self, part: &Part) -> Option<Value> {
        let is_nested = self.surveyor.takes_nested
            && !part.name.is_empty()
            && !self.draft.answers.keys().any(|name| name.starts_with(&format!("{}.", part.name)));
        if part.choices.is_some() || is_nested {
            return self.leaf(part);
        }
        if is_composite(&part.ty) && self.draft.answers.get(&part.name).is_some_and(is_whole) {
            match self.read(part) {
                Ok(value) => return Some(value),
                Err(problem) => {
                    self.draft.answers.remove(&part.name);
                    self.draft.reopen_within(&part.name, format!("{}: {problem}", part.name));
                }
            }
        }
        let value = match part.ty.base() {
            Type::Struct(declared) => {
                Value::items(self.record(part, &declared.fields, part.default.as_ref())?)
            }
            Type::Enum(declared) if declared.has_fields() => self.variant(part, declared)?,
            Type::Option(item) if field_count(item) > 0 => {
                let default = part.default.as_ref().and_then(|default| match default {
                    Value::Option(held) => held.as_deref().cloned(),
                    _ => None,
                });
                Value::option(self.optional(&Part { ty: Type::clone(item), default, ..part.clone() })?)
            }
            Type::List { item, min, max } => self.list(part, item, *min, *max)?,
            Type::Map { key, value } if laid_out(key.key_count().unwrap_or(0), value) <= MOST_FIELDS => {
                let entries = key.keys().enumerate().map(|(index, name)| {
                    self.value(&part.item(index, &name.to_json_key(key), &show::in_prose(&name, key), value))
                });
                Value::items(all_of(entries)?)
            }
            _ => return self.leaf(part),
        };
        let Some(reason) = eval::broken_refinement(self.surveyor.machine, &value, &part.ty) else {
            return Some(value);
        };
        let had_answers = self.draft.was_asked(&part.name);
        self.draft.reopen_within(&part.name, format!("{} {reason}", part.title).trim().to_owned());
        if had_answers { self.value(part) } else { self.leaf(part) }
    }

    /// A value that is there if any of its fields is filled in.
    fn optional(&mut self, part: &Part) -> Option<Option<Value>> {
        if self.draft.is_begun(&part.name) {
            let is_one_field = !is_composite(&part.ty);
            return self.value(&Part { is_optional: is_one_field, ..part.clone() }).map(Some);
        }
        if self.draft.was_asked(&part.name) {
            let is_cleared = self.draft.answers.get(&part.name).is_some_and(is_blank);
            return Some(part.default.clone().filter(|_| !is_cleared));
        }
        self.value(&Part { is_optional: true, ..part.clone() }).map(Some)
    }

    fn record(&mut self, whole: &Part, fields: &[Field], default: Option<&Value>) -> Option<Vec<Value>> {
        all_of(fields.iter().enumerate().map(|(index, field)| {
            let mut part = self.part_for(field, Some(whole));
            part.default = default.and_then(|default| default.parts().get(index).cloned()).or(part.default);
            self.value(&part)
        }))
    }

    /// First which variant, and in a later round its fields.
    fn variant(&mut self, part: &Part, declared: &std::sync::Arc<EnumType>) -> Option<Value> {
        let position_of = |value: &Value| if let Value::Variant(at, _) = value { Some(*at) } else { None };
        let default = part.default.as_ref().and_then(position_of).map(Value::variant);
        let chosen = self.leaf(&Part { ty: without_fields(declared), default, ..part.clone() });
        self.has_later_rounds |= chosen.is_none();
        let position = position_of(&chosen?)?;
        let default = part.default.as_ref().filter(|default| position_of(default) == Some(position));
        let whole = Part { is_optional: false, ..part.clone() };
        Some(Value::Variant(
            position,
            self.record(&whole, &declared.variants.get(position)?.fields, default)?.into(),
        ))
    }

    fn list(&mut self, part: &Part, item: &Type, min: usize, max: usize) -> Option<Value> {
        let slot = |whole: &Part, index: usize| {
            whole.item(index, &index.to_string(), &(index + 1).to_string(), item)
        };
        if has_slots(item, min, max) {
            let slots = (0..max).map(|index| match index < min {
                true => self.value(&slot(part, index)).map(Some),
                false => self.optional(&slot(part, index)),
            });
            return Some(Value::items(all_of(slots)?.into_iter().flatten()));
        }
        let length = self.leaf(&Part {
            title: format!("{}: how many?", part.title.trim_end_matches('?')),
            ty: Type::integer(min as i128, max as i128),
            default: part.default.as_ref().map(|default| Value::Number(default.parts().len() as i128)),
            ..part.clone()
        });
        self.has_later_rounds |= length.is_none();
        let length = usize::try_from(length?.as_number()?).ok()?;
        let whole = Part { is_optional: false, ..part.clone() };
        if laid_out(length, item) > MOST_FIELDS {
            return self.leaf(&Part { name: format!("{}.items", part.name), ..whole });
        }
        all_of((0..length).map(|index| self.value(&slot(&whole, index)))).map(Value::items)
    }
}

impl Part {
    fn item(&self, index: usize, name: &str, title: &str, ty: &Type) -> Self {
        Self {
            name: format!("{}.{name}", self.name),
            title: format!("{} ({title})", self.title),
            ty: ty.clone(),
            default: self.default.as_ref().and_then(|default| default.parts().get(index).cloned()),
            ..self.clone()
        }
    }
}

/// Whether its JSON is an object or array that a flat form has no single field for.
pub(super) fn is_composite(ty: &Type) -> bool {
    match ty.base() {
        Type::Struct(_) | Type::List { .. } | Type::Map { .. } => true,
        Type::Enum(declared) => declared.has_fields(),
        Type::Option(item) => is_composite(item),
        _ => false,
    }
}

fn has_slots(item: &Type, min: usize, max: usize) -> bool {
    field_count(item) > 0 && laid_out(max, item) <= if min == max { MOST_FIELDS } else { MOST_SPARE_FIELDS }
}

fn laid_out(count: usize, item: &Type) -> usize {
    count.saturating_mul(field_count(item))
}

/// How many fields a value takes in its first round.
fn field_count(ty: &Type) -> usize {
    let or_one = |count, most| if count <= most { count } else { 1 };
    match ty.base() {
        Type::Struct(declared) => declared.fields.iter().map(|field| field_count(&field.ty)).sum(),
        Type::Option(item) => field_count(item).max(1),
        Type::List { item, min, max } => match field_count(item) {
            0 => 1,
            each => {
                or_one(each.saturating_mul(*max), if min == max { MOST_FIELDS } else { MOST_SPARE_FIELDS })
            }
        },
        Type::Map { key, value } => or_one(laid_out(key.key_count().unwrap_or(0), value), MOST_FIELDS),
        _ => 1,
    }
}

/// The enum of the same variants, each without its fields.
fn without_fields(declared: &EnumType) -> Type {
    let variants = declared.variants.iter().map(|variant| crate::types::Variant {
        name: variant.name.clone(),
        json_name: variant.json_name.clone(),
        title: variant.title.clone(),
        doc: variant.doc.clone(),
        span: variant.span,
        fields: Vec::new(),
        prompts: variant.prompts.clone(),
    });
    let (name, doc, tag) = (declared.name.clone(), declared.doc.clone(), declared.tag.clone());
    Type::Enum(EnumType { name, doc, span: declared.span, tag, variants: variants.collect() }.into())
}

/// Unlike `collect`, goes on after an open value, so that one form has all the fields that it can.
fn all_of<T>(values: impl Iterator<Item = Option<T>>) -> Option<Vec<T>> {
    values.collect::<Vec<_>>().into_iter().collect()
}
