//! Keeps a secret argument out of journals and replies when a host echoes it.

use std::collections::HashSet;

use vsm_core::Json;

use super::Answer;

const MASK: &str = "[secret]";
const WITHHELD: &str = "the host's message is withheld, since it repeats part of a secret";
/// A shorter run of characters is too likely to match by chance.
const TELLING_LENGTH: usize = 6;
const MAX_MESSAGE_CHARS: usize = 2000;

impl Answer {
    /// Masks each of `secrets` wherever the host repeated it, then shortens a long message. In the other
    /// order, the cut could leave half a secret behind.
    pub fn without_secrets(self, secrets: &[String]) -> Self {
        let clean = |message| shortened(conceal_message(message, &spellings(secrets.iter())));
        match self {
            Self::Value(mut value) => {
                let (telling, short): (Vec<_>, Vec<_>) =
                    secrets.iter().partition(|secret| secret.chars().count() >= TELLING_LENGTH);
                conceal_value(&mut value, &spellings(telling.into_iter()), &spellings(short.into_iter()));
                Self::Value(value)
            }
            Self::Rejected(message) => Self::Rejected(clean(message)),
            Self::NotSent(message) => Self::NotSent(clean(message)),
            Self::Unknown(message) => Self::Unknown(clean(message)),
        }
    }
}

/// Each secret as itself, in JSON and in a URL, the longest first.
fn spellings<'s>(secrets: impl Iterator<Item = &'s String>) -> Vec<String> {
    let mut all = Vec::new();
    for secret in secrets.filter(|secret| !secret.is_empty()) {
        let quoted = Json::from(secret.as_str()).to_string();
        let in_json = quoted.get(1..quoted.len() - 1).unwrap_or(secret);
        let in_ascii_json = in_json.encode_utf16().map(|unit| match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
            _ => format!("\\u{unit:04x}"),
        });
        let in_url = vsm_core::show::percent_encoded(secret);
        all.extend([in_ascii_json.collect(), in_json.to_owned(), in_url, secret.clone()]);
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

/// Keeps both ends, since a stack trace ends with its cause.
fn shortened(message: String) -> String {
    let half = MAX_MESSAGE_CHARS / 2;
    let mut starts = message.char_indices().map(|(start, _)| start);
    match (starts.nth(half), starts.nth_back(half - 1)) {
        (Some(head), Some(tail)) => format!("{}…{}", &message[..head], &message[tail..]),
        _ => message,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(message: &str, secret: &str) -> String {
        match Answer::Rejected(message.to_owned()).without_secrets(&[secret.to_owned()]) {
            Answer::Rejected(message) => message,
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn an_echo_is_masked_in_each_spelling() {
        for echo in ["pä\"ss w0rd", "pä\\\"ss w0rd", "p\\u00e4\\\"ss w0rd", "p%C3%A4%22ss%20w0rd"] {
            assert_eq!(shown(&format!("bad: {echo}."), "pä\"ss w0rd"), "bad: [secret].");
        }
        assert_eq!(shown("pin 123, secret", "123"), "pin [secret], secret");
        assert_eq!(shown("top secret", "secret"), "top [secret]");
    }

    #[test]
    fn a_message_with_part_of_a_secret_is_withheld() {
        assert_eq!(shown("row (1, correct horse b...)", "correct horse battery"), WITHHELD);
    }

    #[test]
    fn a_value_that_repeats_a_secret_is_masked() {
        let answer = Answer::Value(Json::parse(r#"{"id":"a1","echo":["with hunter22"]}"#).unwrap());
        let expected = Json::parse(r#"{"id":"a1","echo":["with [secret]"]}"#).unwrap();
        assert_eq!(answer.without_secrets(&["hunter22".into(), "a".into()]), Answer::Value(expected));
    }

    #[test]
    fn a_short_secret_is_masked_where_it_stands_alone() {
        let answer = Answer::Value("pin=2468, order 124680, 2468".into());
        let expected = Answer::Value("pin=[secret], order 124680, [secret]".into());
        assert_eq!(answer.without_secrets(&["2468".into()]), expected);
    }

    #[test]
    fn a_long_message_keeps_its_ends() {
        let message = shown(&format!("first {} last", "é".repeat(9000)), "");
        assert_eq!(message.chars().count(), MAX_MESSAGE_CHARS + 1);
        assert!(message.starts_with("first") && message.ends_with("last"));
    }
}
