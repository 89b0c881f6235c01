//! Masks a secret that a host has repeated, to keep it out of instances, journals and replies.

use std::collections::HashSet;

use crate::Json;

const MASK: &str = "[secret]";
pub const WITHHELD: &str = "the host's message is withheld, since it repeats part of a secret";
/// A shorter run of characters is too likely to match by chance.
const TELLING_LENGTH: usize = 6;

pub fn in_message<'s>(message: String, secrets: impl Iterator<Item = &'s str>) -> String {
    conceal_message(message, &spellings(secrets))
}

pub fn in_value<'s>(value: &mut Json, secrets: impl Iterator<Item = &'s str>) {
    let (telling, short): (Vec<_>, Vec<_>) =
        secrets.partition(|secret| secret.chars().count() >= TELLING_LENGTH);
    conceal_value(value, &spellings(telling.into_iter()), &spellings(short.into_iter()));
}

/// Each secret as itself, in JSON and in a URL, the longest first.
fn spellings<'s>(secrets: impl Iterator<Item = &'s str>) -> Vec<String> {
    let mut all = Vec::new();
    for secret in secrets.filter(|secret| !secret.is_empty()) {
        let quoted = Json::from(secret).to_string();
        let in_json = quoted.get(1..quoted.len() - 1).unwrap_or(secret);
        let in_ascii_json = in_json.encode_utf16().map(|unit| match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
            _ => format!("\\u{unit:04x}"),
        });
        let in_url = crate::show::percent_encoded(secret);
        all.extend([in_ascii_json.collect(), in_json.to_owned(), in_url, secret.to_owned()]);
    }
    all.sort_by_key(|spelling| std::cmp::Reverse(spelling.len()));
    all.dedup();
    all
}

fn masked(text: String, spellings: &[String]) -> String {
    // A byte that no message needs holds each place, so that a mask is never itself masked.
    const HOLDER: &str = "\u{0}";
    if !spellings.iter().any(|spelling| text.contains(spelling)) {
        return text;
    }
    spellings.iter().fold(text, |text, spelling| text.replace(spelling, HOLDER)).replace(HOLDER, MASK)
}

fn conceal_message(message: String, spellings: &[String]) -> String {
    let message = masked(message, spellings);
    // A host may also cut a secret short, or escape it in a way of its own.
    let fragments: HashSet<_> =
        spellings.iter().flat_map(|spelling| spelling.as_bytes().windows(TELLING_LENGTH)).collect();
    let mut windows = message.split(MASK).flat_map(|piece| piece.as_bytes().windows(TELLING_LENGTH));
    if !fragments.is_empty() && windows.any(|window| fragments.contains(window)) {
        return WITHHELD.to_owned();
    }
    message
}

/// Masks `token` where no letter or digit touches it.
fn masked_alone(text: &str, token: &str) -> String {
    let (mut shown, mut copied) = (String::new(), 0);
    for (start, _) in text.match_indices(token) {
        let end = start + token.len();
        if !text[..start].ends_with(char::is_alphanumeric) && !text[end..].starts_with(char::is_alphanumeric)
        {
            shown.extend([&text[copied..start], MASK]);
            copied = end;
        }
    }
    shown + &text[copied..]
}

fn conceal_value(value: &mut Json, spellings: &[String], tokens: &[String]) {
    match value {
        _ if spellings.is_empty() && tokens.is_empty() => {}
        Json::String(text) => {
            let shown = masked(std::mem::take(text), spellings);
            *text = tokens.iter().fold(shown, |shown, token| masked_alone(&shown, token));
        }
        Json::Array(items) => items.iter_mut().for_each(|item| conceal_value(item, spellings, tokens)),
        Json::Object(members) => {
            members.iter_mut().for_each(|(_, member)| conceal_value(member, spellings, tokens))
        }
        Json::Null | Json::Bool(_) | Json::Number(_) => {}
    }
}
