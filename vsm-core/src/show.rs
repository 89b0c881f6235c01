//! Values as text for people.

mod outline;
mod quoting;

use std::fmt::Write as _;

pub use outline::{Name, Outline};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::model::{Expr, ExprKind, Machine, Prop};
use crate::types::Type;
use crate::value::Value;

/// Longer lists of alternatives are cut short.
const MAX_ALTERNATIVES: usize = 40;

/// A value as an author would write it.
pub fn literal(value: &Value, ty: &Type) -> String {
    Outline::of(value, ty).literal()
}

/// A value in the middle of a sentence.
pub fn in_prose(value: &Value, ty: &Type) -> String {
    Outline::of(value, ty).in_prose()
}

/// `Not received` for `NotReceived`. An abbreviation keeps its capitals, as in `HTTP server`.
pub fn in_words(name: &str) -> String {
    let (letters, mut words) = (name.chars().collect::<Vec<_>>(), String::new());
    for (position, &letter) in letters.iter().enumerate() {
        let before = position.checked_sub(1).map(|before| letters[before]).filter(|it| it.is_alphanumeric());
        let begins_word = letters.get(position + 1).is_some_and(|next| next.is_lowercase());
        match before.filter(|_| letter.is_uppercase()) {
            Some(_) if begins_word => words.extend(std::iter::once(' ').chain(letter.to_lowercase())),
            Some(before) if before.is_lowercase() => words.extend([' ', letter]),
            _ => words.push(letter),
        }
    }
    words
}

/// Whether every value of `expr` is written in the machine, as in `if is_fast { "by air" } else { "by sea" }`.
/// These are the author's own words, so a question does not quote them.
pub fn is_authors_text(machine: &Machine, expr: &Expr) -> bool {
    let holds = |expr: &Expr| is_authors_text(machine, expr);
    match &expr.kind {
        ExprKind::Literal(_) | ExprKind::Constant(_) => true,
        ExprKind::Fit(inner) | ExprKind::Block(_, inner) => holds(inner),
        ExprKind::If(_, then, otherwise) => holds(then) && holds(otherwise),
        ExprKind::Match(_, arms) => arms.iter().all(|arm| holds(&arm.body)),
        ExprKind::Call(function, _) => holds(&machine[*function].body),
        _ => false,
    }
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
        if is_unseen(c) {
            // Writing to a string cannot fail.
            let _ = write!(shown, "{}", c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

fn is_unseen(c: char) -> bool {
    c.is_control()
        || matches!(
            c,
            '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}'
                | '\u{feff}' | '\u{e0000}'..='\u{e007f}'
        )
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_parted_into_words() {
        let names = ["NotReceived", "USD", "HTTPServer", "PlanB", "Tier2Support", "A1", "ÜberFällig"];
        let words = ["Not received", "USD", "HTTP server", "Plan B", "Tier2 support", "A1", "Über fällig"];
        assert_eq!(names.map(in_words), words);
    }

    #[test]
    fn text_cannot_forge_a_line_or_hide() {
        assert_eq!(visible("é\n\u{1b}[2K\u{202e}𝄞"), r"é\n\u{1b}[2K\u{202e}𝄞");
    }
}
