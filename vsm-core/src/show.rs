//! Values as text for people.

use std::fmt::Write as _;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::model::Prop;
use crate::types::{Field, Type};
use crate::value::Value;

/// Longer lists of alternatives are cut short.
const MAX_ALTERNATIVES: usize = 40;

/// A value as an author would write it.
pub fn literal(value: &Value, ty: &Type) -> String {
    let list = |items: Vec<String>| format!("[{}]", items.join(", "));
    match (value, ty.base()) {
        (Value::Bool(truth), _) => truth.to_string(),
        (Value::Number(count), Type::Number(number)) => number.unit.show(*count),
        (Value::Text(text), _) => format!("\"{}\"", visible(&text.replace('\\', r"\\").replace('"', "\\\""))),
        (Value::Json(json), _) => visible(&json.to_string()),
        (Value::Option(None), _) => "None".to_owned(),
        (Value::Option(Some(held)), Type::Option(item)) => format!("Some({})", literal(held, item)),
        (Value::Variant(position, parts), Type::Enum(declared)) if *position < declared.variants.len() => {
            let variant = &declared.variants[*position];
            record(&variant.name, &variant.fields, parts)
        }
        (Value::Items(parts), Type::Struct(declared)) => record(&declared.name, &declared.fields, parts),
        (Value::Items(items), Type::List { item, .. } | Type::Set(item)) => {
            list(items.iter().map(|value| literal(value, item)).collect())
        }
        (Value::Items(items), Type::Map { key, value: item }) => {
            let entry = |(name, value)| format!("{}: {}", literal(&name, key), literal(value, item));
            list(key.keys().zip(items.iter()).map(entry).collect())
        }
        _ => format!("({ty})"),
    }
}

/// A value in the middle of a sentence: text without quotes, an option without `Some`, and a struct without its name.
pub fn in_prose(value: &Value, ty: &Type) -> String {
    match (value, ty.base()) {
        (Value::Text(text), _) => visible(text),
        (Value::Option(Some(held)), Type::Option(item)) => in_prose(held, item),
        (Value::Items(items), Type::List { item, .. }) => {
            structs_in_prose(items.iter().map(|each| struct_fields(each, item)))
                .unwrap_or_else(|| literal(value, ty))
        }
        _ => struct_fields(value, ty).map_or_else(|| literal(value, ty), |fields| format!("({fields})")),
    }
}

fn struct_fields(value: &Value, ty: &Type) -> Option<String> {
    let Type::Struct(declared) = ty.base() else { return None };
    let fields = declared.fields.iter().zip(value.parts());
    fields_in_prose(
        fields
            .map(|(field, part)| (field.name.as_str(), literal(part, &field.ty), in_prose(part, &field.ty))),
    )
}

/// `flight number: VS100, stops: 0`, from each field's name, literal and prose; `None` if there are no fields.
///
/// A person agrees to this text, so no two values of a type may share it. A field is therefore given as its
/// literal, unless it is a text of one word, which can hold no separator or bracket.
pub fn fields_in_prose<'a>(fields: impl Iterator<Item = (&'a str, String, String)>) -> Option<String> {
    let field = |(name, literal, prose): (&str, String, String)| {
        let is_text = literal.starts_with('"');
        let is_word =
            !prose.is_empty() && prose.chars().all(|c| c.is_ascii_alphanumeric() || "-_.@".contains(c));
        format!("{}: {}", name.replace('_', " "), if is_text && is_word { prose } else { literal })
    };
    let shown: Vec<_> = fields.map(field).collect();
    (!shown.is_empty()).then(|| shown.join(", "))
}

/// `[stops: 0; stops: 2]`, from the [`fields_in_prose`] of each item, or `None` if an item has none.
pub fn structs_in_prose(items: impl Iterator<Item = Option<String>>) -> Option<String> {
    items.collect::<Option<Vec<_>>>().map(|items| format!("[{}]", items.join("; ")))
}

/// What a prop is established for, if anything.
pub fn prop(prop: &Prop, held: Option<&[Value]>) -> String {
    match held {
        None => "not established".to_owned(),
        Some([]) => "established".to_owned(),
        Some(values) => {
            let shown = values.iter().zip(&prop.parameters).map(|(value, field)| literal(value, &field.ty));
            format!("established for {}", shown.collect::<Vec<_>>().join(", "))
        }
    }
}

/// Spells out the characters that could break a line, move a cursor, reorder text or hide in it.
pub fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        let is_unseen = matches!(
            c,
            '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}'
                | '\u{feff}' | '\u{e0000}'..='\u{e007f}'
        );
        if c.is_control() || is_unseen {
            // Writing to a string cannot fail.
            let _ = write!(shown, "{}", c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// The start of a name that a caller gave, fit to be quoted back in a message.
pub fn excerpt(text: &str) -> String {
    visible(&text.chars().take(80).collect::<String>())
}

/// Escapes all that could mean something in any part of a URL.
pub fn percent_encoded(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(text, RESERVED).to_string()
}

/// `a, b or c`.
pub fn alternatives(all: impl ExactSizeIterator<Item = String>) -> String {
    let left_out = all.len().saturating_sub(MAX_ALTERNATIVES);
    let mut shown: Vec<String> = all.take(MAX_ALTERNATIVES).collect();
    if left_out > 0 {
        shown.push(format!("{left_out} more"));
    }
    match shown.split_last() {
        Some((last, before)) if !before.is_empty() => format!("{} or {last}", before.join(", ")),
        _ => shown.pop().unwrap_or_default(),
    }
}

fn record(name: &str, fields: &[Field], parts: &[Value]) -> String {
    let shown =
        fields.iter().zip(parts).map(|(field, part)| format!("{}: {}", field.name, literal(part, &field.ty)));
    if fields.is_empty() {
        name.to_owned()
    } else {
        format!("{name} {{ {} }}", shown.collect::<Vec<_>>().join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_forge_a_line_or_hide() {
        assert_eq!(visible("é\n\u{1b}[2K\u{202e}𝄞"), r"é\n\u{1b}[2K\u{202e}𝄞");
    }
}
