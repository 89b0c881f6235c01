//! Data in words. Each value is JSON, and its type says how to read it.

use maud::{Markup, html};
use vsm_core::form::{key_of, label};
use vsm_core::show::visible;
use vsm_core::types::{EnumType, Field, NumberType, Unit};
use vsm_core::{Json, Type};

use super::layout::{moment, text};

/// Members that are none of `fields` are shown as they are.
pub(super) fn members<'j>(
    members: impl IntoIterator<Item = &'j (String, Json)>,
    fields: &[&Field],
) -> Markup {
    rows(members.into_iter().map(|(name, member)| {
        let field = fields.iter().find(|field| field.json_name == *name);
        (label(&visible(name)), value(member, field.map(|field| &field.ty)))
    }))
}

pub(super) fn value(json: &Json, ty: Option<&Type>) -> Markup {
    html! {
        @match (json, ty.map(Type::base)) {
            (Json::Null, _) => span.faint { "none" },
            (_, Some(Type::Option(item))) => (value(json, Some(item))),
            (_, Some(Type::Enum(declared))) => (variant(json, declared)),
            (Json::Array(items), _) if !items.is_empty() => ul.items { @for item in items { li { (value(item, ty.and_then(Type::item))) } } },
            (Json::Object(all), Some(Type::Struct(declared))) => (members(all, &declared.fields.iter().collect::<Vec<_>>())),
            (Json::Object(all), Some(Type::Map { key, value: item })) => {
                (rows(all.iter().map(|(name, member)| (value(&name.as_str().into(), Some(key)), value(member, Some(item))))))
            },
            (Json::Object(all), _) if !all.is_empty() => (members(all, &[])),
            (Json::Object(_) | Json::Array(_), _) => span.faint { "none" },
            (Json::Bool(truth), _) => @if *truth { "yes" } @else { "no" },
            (Json::String(time), Some(Type::Number(NumberType { unit: Unit::Time, .. }))) if time.ends_with('Z') => (moment(time)),
            (other, _) => (text(&key_of(other))),
        }
    }
}

fn variant(json: &Json, declared: &EnumType) -> Markup {
    let name = json.as_str().or_else(|| json.get(&declared.tag)?.as_str());
    let Some(variant) = declared.variants.iter().find(|it| Some(&*it.json_name) == name) else {
        return value(json, None);
    };
    let rest = json.members().iter().filter(|(name, _)| *name != declared.tag);
    html! { (text(&variant.title)) (members(rest, &variant.fields.iter().collect::<Vec<_>>())) }
}

fn rows(rows: impl Iterator<Item = (impl maud::Render, Markup)>) -> Markup {
    let rows: Vec<_> = rows.collect();
    html! { @if !rows.is_empty() { dl { @for (name, value) in rows { div { dt { (name) } dd { (value) } } } } } }
}
