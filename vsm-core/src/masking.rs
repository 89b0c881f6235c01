//! Masks a secret that a host has repeated, to keep it out of instances, journals and replies.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use regex::Regex;

use crate::eval::misfit;
use crate::types::{Field, NumberType, Scientific, Unit};
use crate::{Json, Machine, Type, Value};

const MASK: &str = "[secret]";
pub const WITHHELD: &str = "the host's message is withheld, since it repeats part of a secret";
/// A shorter run of characters is too likely to match by chance.
const TELLING_LENGTH: usize = 6;
/// Without its leading zeros, a secret may be too common a number to mask.
const FEWEST_DIGITS: usize = 3;
const DIGITS_OF_A_DOUBLE: usize = 15;

static NUMBER: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?").ok());

/// Finds and masks the secrets of one query or effect.
pub struct Masker(Vec<Pattern>);

/// The forms in which one secret may come back.
struct Pattern {
    parameter: String,
    spellings: Vec<String>,
    is_telling: bool,
    /// The secret without spaces and hyphens, if that is a number.
    number: Option<String>,
}

impl Masker {
    /// Takes each secret after the name of its parameter.
    pub fn new<'s>(secrets: impl IntoIterator<Item = (&'s str, &'s str)>) -> Self {
        let secrets = secrets.into_iter().filter(|(_, secret)| !secret.is_empty());
        Self(secrets.map(|(parameter, secret)| Pattern::new(parameter, secret)).collect())
    }

    pub fn message(&self, message: &str) -> String {
        let message = replace(message, &self.find(message, true), |_| MASK.to_owned());
        // A host may also cut a secret short, or escape it in a way of its own.
        let spellings = self.0.iter().flat_map(|pattern| &pattern.spellings);
        let fragments: HashSet<_> = spellings.flat_map(|it| it.as_bytes().windows(TELLING_LENGTH)).collect();
        let mut windows = message.split(MASK).flat_map(|piece| piece.as_bytes().windows(TELLING_LENGTH));
        if !fragments.is_empty() && windows.any(|window| fragments.contains(window)) {
            return WITHHELD.to_owned();
        }
        message
    }

    /// Masks strings, numbers and members' names in JSON that has no declared type.
    pub fn json(&self, json: &Json) -> Json {
        let masked = |text: &str| replace(text, &self.find(text, false), |_| MASK.to_owned());
        match json {
            Json::String(text) => masked(text).into(),
            Json::Number(number) if self.0.iter().any(|it| it.is_in_number(number.as_str())) => MASK.into(),
            Json::Array(items) => Json::array(items.iter().map(|item| self.json(item))),
            Json::Object(members) => {
                let mut taken = HashSet::new();
                Json::object(members.iter().map(|(name, member)| {
                    // An object that repeats a name could not be read back.
                    let mut name = masked(name);
                    while !taken.insert(name.clone()) {
                        name = format!("{name} {}", taken.len());
                    }
                    (name, self.json(member))
                }))
            }
            other => other.clone(),
        }
    }

    /// Masks a value so that it stays within `ty`, since the step that asked for it must go on. Where `[secret]`
    /// does not fit, a stand-in takes its place. `None` if the type allows none of them.
    pub fn value(&self, machine: &Machine, value: &Value, ty: &Type) -> Option<Value> {
        self.part(machine, "", value, ty)
    }

    /// `name` is that of the field which holds it.
    fn part(&self, machine: &Machine, name: &str, value: &Value, ty: &Type) -> Option<Value> {
        let fields = |fields: &[Field]| -> Option<Vec<Value>> {
            let parts = fields.iter().zip(value.parts());
            parts.map(|(field, part)| self.part(machine, &field.name, part, &field.ty)).collect()
        };
        let candidates = match (value, ty.base()) {
            (Value::Text(text), _) => self.texts_for(text),
            (Value::Number(count), Type::Number(number)) => self.numbers_for(name, *count, number),
            (Value::Json(json), _) => vec![Value::Json(Arc::new(self.json(json)))],
            (Value::Option(Some(held)), Type::Option(item)) => {
                vec![Value::option(self.part(machine, name, held, item))]
            }
            (Value::Variant(position, _), Type::Enum(declared)) => {
                vec![Value::Variant(*position, fields(&declared.variants.get(*position)?.fields)?.into())]
            }
            (Value::Items(_), Type::Struct(declared)) => vec![Value::items(fields(&declared.fields)?)],
            (Value::Items(items), Type::List { item, .. } | Type::Map { value: item, .. }) => {
                let items = items.iter().map(|each| self.part(machine, name, each, item));
                vec![Value::Items(items.collect::<Option<_>>()?)]
            }
            _ => vec![value.clone()],
        };
        candidates.into_iter().find(|it| it == value || misfit(machine, it, ty).is_none())
    }

    /// The stand-ins keep the secret's length, and the later ones its shape too, as a pattern may demand.
    fn texts_for(&self, text: &str) -> Vec<Value> {
        let found = self.find(text, false);
        if found.is_empty() {
            return vec![Value::text(text)];
        }
        let shaped = |digit, c: char| match c {
            _ if c.is_numeric() => digit,
            _ if c.is_uppercase() => 'A',
            _ if c.is_alphabetic() => 'a',
            _ => c,
        };
        let stand_ins = [
            replace(text, &found, |secret| "*".repeat(secret.chars().count())),
            replace(text, &found, |secret| secret.chars().map(|c| shaped('0', c)).collect()),
            replace(text, &found, |secret| secret.chars().map(|c| shaped('1', c)).collect()),
        ];
        let stand_ins = stand_ins.into_iter().filter(|it| self.find(it, false).is_empty());
        [replace(text, &found, |_| MASK.to_owned())].into_iter().chain(stand_ins).map(Value::text).collect()
    }

    /// A machine computes with a declared number, so an amount that happens to equal a short PIN must stay as it
    /// is. A short secret is therefore looked for only in a field that is named like its parameter.
    fn numbers_for(&self, field: &str, count: i128, number: &NumberType) -> Vec<Value> {
        let is_secret = |count: i128| {
            let shown = number.unit.show(count);
            let repeats = |pattern: &Pattern| {
                (pattern.is_telling && pattern.is_in_number(&shown))
                    || (pattern.is_named_like(field) && pattern.equals(&shown))
            };
            matches!(number.unit, Unit::Decimals(_)) && self.0.iter().any(repeats)
        };
        let counts = if is_secret(count) { vec![0, number.min, number.max] } else { vec![count] };
        counts.into_iter().filter(|&count| !is_secret(count)).map(Value::Number).collect()
    }

    /// Where the secrets are, in order. Outside a message, a short one counts only if no letter or digit touches it.
    fn find(&self, text: &str, is_message: bool) -> Vec<Range<usize>> {
        let stands_alone = |place: &Range<usize>| {
            !text[..place.start].ends_with(char::is_alphanumeric)
                && !text[place.end..].starts_with(char::is_alphanumeric)
        };
        let mut found = Vec::new();
        for pattern in &self.0 {
            let spelt = pattern.spellings.iter().flat_map(|spelling| text.match_indices(spelling.as_str()));
            let spelt = spelt.map(|(start, spelling)| start..start + spelling.len());
            let numbers = pattern.number.as_ref().and_then(|_| NUMBER.as_ref());
            let numbers = numbers.into_iter().flat_map(|regex| regex.find_iter(text));
            let respelt = numbers.filter(|it| pattern.is_respelt_as(it.as_str())).map(|it| it.range());
            let counts = |place: &Range<usize>| pattern.is_telling || is_message || stands_alone(place);
            found.extend(spelt.chain(respelt).filter(counts));
        }
        found.sort_by_key(|place| place.start);
        found.dedup_by(|next, first| {
            let overlaps = next.start < first.end;
            if overlaps {
                first.end = first.end.max(next.end);
            }
            overlaps
        });
        found
    }
}

impl Pattern {
    fn new(parameter: &str, secret: &str) -> Self {
        let quoted = Json::from(secret).to_string();
        let in_json = quoted.get(1..quoted.len() - 1).unwrap_or(secret);
        let in_ascii_json = in_json.encode_utf16().map(|unit| match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
            _ => format!("\\u{unit:04x}"),
        });
        let in_url = crate::show::percent_encoded(secret);
        let in_form = in_url.replace("%20", "+");
        let in_html = secret.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        let mut spellings =
            vec![in_ascii_json.collect(), in_json.into(), in_url, in_form, in_html, secret.into()];
        // A host may tidy what it is given.
        let (trimmed, packed) = (secret.trim(), secret.replace(' ', ""));
        let tidied = [trimmed, &packed].map(|it| [it.to_owned(), it.to_lowercase(), it.to_uppercase()]);
        spellings.extend(tidied.into_iter().flatten().filter(|it| it.chars().count() >= TELLING_LENGTH));
        let number = Some(secret.replace([' ', '-'], "")).filter(|it| Scientific::parse(it).is_some());
        if let Some(digits) = number.as_ref().filter(|digits| digits.len() >= TELLING_LENGTH) {
            // As a card's number is written.
            let groups: Vec<_> = digits.as_bytes().chunks(4).map(String::from_utf8_lossy).collect();
            spellings.extend(["", " ", "-"].map(|separator| groups.join(separator)));
        }
        spellings.sort();
        spellings.dedup();
        let is_telling = secret.chars().count() >= TELLING_LENGTH;
        Self { parameter: parameter.to_lowercase(), spellings, is_telling, number }
    }

    /// As `pin` and `new_pin` are.
    fn is_named_like(&self, field: &str) -> bool {
        let (field, parameter) = (field.to_lowercase(), &self.parameter);
        !field.is_empty()
            && !parameter.is_empty()
            && (field.ends_with(parameter) || parameter.ends_with(&field))
    }

    fn is_in_number(&self, written: &str) -> bool {
        let holds =
            |spelling: &String| written == spelling || (self.is_telling && written.contains(spelling));
        self.spellings.iter().any(holds) || self.is_respelt_as(written)
    }

    fn equals(&self, written: &str) -> bool {
        let size = |text: &str| Scientific::parse(text.trim_start_matches('-'));
        self.number.as_deref().is_some_and(|number| size(number) == size(written))
    }

    /// Whether `written` is the secret as a number: without its leading zeros, with an exponent, or rounded to a double.
    fn is_respelt_as(&self, written: &str) -> bool {
        let Some(number) = self.number.as_deref().map(|it| it.trim_start_matches('0')) else { return false };
        let is_near = |(exact, rounded): (f64, f64)| (rounded.abs() / exact - 1.0).abs() < 1e-14;
        (number.len() >= FEWEST_DIGITS && self.equals(written))
            || (number.len() > DIGITS_OF_A_DOUBLE
                && number.parse().ok().zip(written.parse().ok()).is_some_and(is_near))
    }
}

fn replace(text: &str, places: &[Range<usize>], replacement: impl Fn(&str) -> String) -> String {
    let (mut replaced, mut copied) = (String::new(), 0);
    for place in places {
        replaced += &text[copied..place.start];
        replaced += &replacement(&text[place.clone()]);
        copied = place.end;
    }
    replaced + &text[copied..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_masked_as_a_number_in_any_spelling_and_as_a_name() {
        for (secret, answer, shown) in [
            ("2468", "[2468,2468.0,2.468e3,12468,2468.5]", r#"["@","@","@",12468,2468.5]"#),
            ("004217", r#"[4217,"code 4217",42170]"#, r#"["@","code @",42170]"#),
            ("0007", r#"[7,"0007"]"#, r#"[7,"@"]"#),
            ("5500 1234 5678 9012", r#"[5500123456789012,"5500-1234-5678-9012"]"#, r#"["@","@"]"#),
            ("62001234567890123456", r#"[62001234567890125000,"6.2001234567890125e+19"]"#, r#"["@","@"]"#),
            ("62001234567890123456", "62001234567000000000", "62001234567000000000"),
            ("hunter22", r#"{"hunter22":{"for hunter22":1},"[secret]":2}"#, r#"{"@":{"for @":1},"@ 1":2}"#),
        ] {
            let masked = Masker::new([("pin", secret)]).json(&Json::parse(answer).unwrap());
            assert_eq!(masked.to_string().replace(MASK, "@"), shown);
        }
    }

    #[test]
    fn secrets_that_overlap_leave_nothing_between_them() {
        assert_eq!(Masker::new([("old", "abcdef"), ("new", "defghi")]).message("<abcdefghi>"), "<[secret]>");
    }
}
