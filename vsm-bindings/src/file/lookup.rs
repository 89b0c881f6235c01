//! Follows a binding's keys through a file's contents.
//!
//! "Nothing found" often means "allowed", as with a deny list. So it is the answer only where the file has
//! the shape that the keys describe.

use std::mem::discriminant;

use vsm_core::Json;

use crate::HostRequest;
use crate::template::{Part, Placeholder, Template, plain_text};

pub(super) enum Found<'j> {
    Nothing,
    Value(&'j Json),
    Rows(Vec<&'j Json>),
}

/// The error completes a sentence that begins with the file's name. It quotes no argument and no contents.
pub(super) fn find<'j>(
    value: &'j Json,
    keys: &[Template],
    request: &HostRequest,
) -> Result<Found<'j>, String> {
    let Some((key, later)) = keys.split_first() else { return Ok(Found::Value(value)) };
    match value {
        Json::Array(rows) if column(key).is_some() => find_in_rows(rows.iter().collect(), keys, request),
        Json::Object(entries) => match value.get(&key.fill(request, str::to_owned)) {
            Some(member) => find(member, later, request),
            None if !key.has_arguments() => Err(format!("has no member `{key}`")),
            None if wraps(entries, &key.fill(request, str::to_owned)) => {
                Err(format!("has `{key}` one level deeper than it is looked up"))
            }
            None if are_entries(entries, later, request) => Ok(Found::Nothing),
            None => Err(format!("has no entry of the declared type where `{key}` is looked up")),
        },
        _ if column(key).is_some() => Err(format!("has no object or array in which to look for `{key}`")),
        _ => Err(format!("has no object in which to look for `{key}`")),
    }
}

fn find_in_rows<'j>(
    rows: Vec<&'j Json>,
    keys: &[Template],
    request: &HostRequest,
) -> Result<Found<'j>, String> {
    let Some((key, later)) = keys.split_first() else { return Ok(Found::Rows(rows)) };
    let Some((name, argument)) = column(key) else {
        return match rows.as_slice() {
            [] => Ok(Found::Nothing),
            [row] => find(row, keys, request),
            _ => Err(format!("has several rows in which to look for `{key}`")),
        };
    };
    let (wanted, mut kept) = (argument.value(request), Vec::new());
    for row in rows {
        let cell = row.get(name).ok_or_else(|| format!("has a row without `{name}`"))?;
        if agree(cell, &wanted).ok_or_else(|| format!("has a row whose `{name}` is of another type"))? {
            kept.push(row);
        }
    }
    find_in_rows(kept, later, request)
}

/// Whether an object is what a key looks things up in, rather than a wrapper or an error report. It is if
/// it is empty, or if some member leads through the `later` keys to an answer of the declared type.
fn are_entries(members: &[(String, Json)], later: &[Template], request: &HostRequest) -> bool {
    let mut values = members.iter().map(|(_, value)| value).filter(|value| !value.is_null()).peekable();
    values.peek().is_none() || values.any(|value| has_shape(value, later, request))
}

/// A wrapper has few members, and may have one that looks like an entry, such as a `version`.
fn wraps(members: &[(String, Json)], name: &str) -> bool {
    members.iter().take(32).any(|(_, member)| matches!(member, Json::Object(_)) && member.get(name).is_some())
}

fn has_shape(value: &Json, keys: &[Template], request: &HostRequest) -> bool {
    match (keys.split_first(), value) {
        (None, _) => request.check.is_none_or(|check| check(value).is_ok()),
        (Some((key, later)), Json::Object(members)) if key.has_arguments() => {
            are_entries(members, later, request)
        }
        (Some((key, later)), Json::Object(_)) => value
            .get(&key.fill(request, str::to_owned))
            .is_some_and(|member| has_shape(member, later, request)),
        _ => find(value, keys, request).is_ok(),
    }
}

/// A key that is just one argument can pick rows, by their member of the same name.
fn column(key: &Template) -> Option<(&str, &Placeholder)> {
    match key.parts.as_slice() {
        [Part::Placeholder(argument @ Placeholder::Argument(path))] => Some((path.last()?, argument)),
        _ => None,
    }
}

/// `None` if the cell is of another type than the argument. An id may be a number in the file and text in the machine, or
/// the other way round.
fn agree(cell: &Json, wanted: &Json) -> Option<bool> {
    match (cell, wanted) {
        (Json::String(text), Json::Number(_)) => Some(Json::parse(text).is_ok_and(|read| read == *wanted)),
        (Json::Number(_), Json::String(text)) => Some(plain_text(cell) == *text),
        _ if cell.is_null() || wanted.is_null() || discriminant(cell) == discriminant(wanted) => {
            Some(cell == wanted)
        }
        _ => None,
    }
}
