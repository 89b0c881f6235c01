//! Names and strings that the language accepts, for whatever a server calls things.

use std::collections::HashSet;

use heck::{ToSnakeCase, ToUpperCamelCase};
use vsm_core::show::literal;
use vsm_core::types::TextType;
use vsm_core::{Type, Value};

const KEYWORDS: [&str; 11] =
    ["true", "false", "if", "else", "match", "let", "mut", "for", "in", "is", "self"];
const BUILT_IN_CALLS: [&str; 9] = ["start", "at", "old", "now", "caller", "confirmed", "min", "max", "abs"];
pub(super) const TOOL_ARGUMENTS: [&str; 3] = ["instance", "revision", "request_id"];
const BUILT_IN_TYPES: [&str; 15] = [
    "Bool", "Int", "Text", "Email", "Url", "Uuid", "Date", "Time", "Duration", "Json", "Secret", "Option",
    "List", "Set", "Map",
];
/// Words that the names of most servers have.
const FILLERS: [&str; 4] = ["mcp", "server", "servers", "modelcontextprotocol"];

const LONGEST_ALIAS: usize = 24;

/// One namespace.
pub(super) struct Names(HashSet<String>);

impl Names {
    pub fn of_calls() -> Self {
        Self::without(&[&KEYWORDS, &BUILT_IN_CALLS])
    }

    /// `server` is the stanza of a server that was imported alone.
    pub fn of_aliases() -> Self {
        Self::without(&[&KEYWORDS, &BUILT_IN_CALLS, &["server", "as", "on"]])
    }

    pub fn of_fields() -> Self {
        Self::without(&[&KEYWORDS, &TOOL_ARGUMENTS])
    }

    pub fn of_types(declared: &[&str]) -> Self {
        Self::without(&[&BUILT_IN_TYPES, declared])
    }

    pub fn of_variants() -> Self {
        Self::without(&[&["Some", "None"]])
    }

    fn without(taken: &[&[&str]]) -> Self {
        Self(taken.concat().into_iter().map(str::to_owned).collect())
    }

    pub fn is_free(&self, name: &str) -> bool {
        !self.0.contains(name)
    }

    pub fn reserve(&mut self, name: &str) {
        self.0.insert(name.to_owned());
    }

    pub fn release(&mut self, name: &str) {
        self.0.remove(name);
    }

    pub fn claim(&mut self, wanted: &str) -> String {
        let numbered = (2..).map(|number| format!("{wanted}_{number}"));
        let mut candidates = [wanted.to_owned(), format!("{wanted}_")].into_iter().chain(numbered);
        candidates.find(|name| self.0.insert(name.clone())).unwrap_or_default()
    }
}

/// A name in JSON for one that the language refuses, which is none of those that `is_taken`.
pub(super) fn stand_in(name: &str, is_taken: impl Fn(&str) -> bool) -> String {
    (1..).map(|count| format!("{name}{}", "_".repeat(count))).find(|it| !is_taken(it)).unwrap_or_default()
}

/// `prefix` begins a name that would not begin with a letter.
pub(super) fn snake(text: &str, prefix: &str) -> String {
    match ascii(text).to_snake_case() {
        name if name.starts_with(|first: char| first.is_ascii_alphabetic()) => name,
        name => format!("{prefix} {name}").to_snake_case(),
    }
}

pub(super) fn pascal(text: &str, prefix: &str) -> String {
    snake(text, prefix).to_upper_camel_case()
}

pub(super) fn of_machine(chosen: Option<&str>, server: &str) -> String {
    let server = ascii(server).to_snake_case();
    let words: Vec<_> = server.split('_').filter(|word| !FILLERS.contains(word)).take(4).collect();
    pascal(chosen.unwrap_or(&words.join("_")), "server")
}

/// An alias begins the name of each of its server's tools, and some clients take only 64 characters for those.
pub(super) fn alias(name: &str) -> String {
    let whole = snake(name, "server");
    whole.get(..LONGEST_ALIAS).unwrap_or(&whole).trim_end_matches('_').to_owned()
}

pub(super) fn string(text: &str) -> String {
    literal(&Value::text(text), &Type::Text(TextType::ANY))
}

pub(super) fn renamed(name: &str, json_name: &str) -> String {
    if name == json_name { String::new() } else { format!("#[rename({})]\n", string(json_name)) }
}

fn ascii(text: &str) -> String {
    text.replace(|letter: char| !letter.is_ascii_alphanumeric(), " ")
}
