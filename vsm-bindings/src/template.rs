//! Text with `{name}` placeholders, and the values that placeholders stand for.

use std::fmt;

use vsm_core::Json;

use super::HostRequest;

#[derive(Clone, Debug)]
pub(crate) struct Template {
    pub parts: Vec<Part>,
}

#[derive(Clone, Debug)]
pub(crate) enum Part {
    Literal(String),
    Placeholder(Placeholder),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Placeholder {
    /// A parameter, then any fields within it: `plan.replicas`.
    Argument(Vec<String>),
    Machine,
    Call,
    Caller,
    IdempotencyKey,
}

impl Template {
    /// `None` if a brace has no partner. `{{` and `}}` are braces.
    pub fn parse(text: &str) -> Option<Self> {
        let (mut parts, mut literal) = (Vec::new(), String::new());
        let mut letters = text.chars();
        while let Some(letter) = letters.next() {
            match letter {
                '{' | '}' if letters.as_str().starts_with(letter) => literal.extend(letters.next()),
                '{' => {
                    let (name, rest) = letters.as_str().split_once('}')?;
                    parts.extend((!literal.is_empty()).then(|| Part::Literal(std::mem::take(&mut literal))));
                    parts.push(Part::Placeholder(Placeholder::named(name.trim())));
                    letters = rest.chars();
                }
                '}' => return None,
                _ => literal.push(letter),
            }
        }
        parts.extend((!literal.is_empty()).then_some(Part::Literal(literal)));
        Some(Self { parts })
    }

    /// Just the argument `name`.
    pub fn argument(name: &str) -> Self {
        Self { parts: vec![Part::Placeholder(Placeholder::Argument(vec![name.to_owned()]))] }
    }

    pub fn placeholders(&self) -> impl Iterator<Item = &Placeholder> {
        self.parts.iter().filter_map(|part| match part {
            Part::Placeholder(placeholder) => Some(placeholder),
            Part::Literal(_) => None,
        })
    }

    pub fn has_arguments(&self) -> bool {
        self.placeholders().any(|placeholder| matches!(placeholder, Placeholder::Argument(_)))
    }

    /// The text with each placeholder's value, passed through `escape`.
    pub fn fill(&self, request: &HostRequest, escape: fn(&str) -> String) -> String {
        let pieces = self.parts.iter().map(|part| match part {
            Part::Literal(text) => text.clone(),
            Part::Placeholder(placeholder) => escape(&plain_text(&placeholder.value(request))),
        });
        pieces.collect()
    }
}

/// With the placeholders' names, and not their values.
impl fmt::Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.parts.iter().try_for_each(|part| match part {
            Part::Literal(text) => f.write_str(text),
            Part::Placeholder(Placeholder::Argument(path)) => write!(f, "{{{}}}", path.join(".")),
            Part::Placeholder(Placeholder::Machine) => f.write_str("{vsm_machine}"),
            Part::Placeholder(Placeholder::Call) => f.write_str("{vsm_call}"),
            Part::Placeholder(Placeholder::Caller) => f.write_str("{vsm_caller}"),
            Part::Placeholder(Placeholder::IdempotencyKey) => f.write_str("{vsm_idempotency_key}"),
        })
    }
}

impl Placeholder {
    pub fn named(name: &str) -> Self {
        match name {
            "vsm_machine" => Self::Machine,
            "vsm_call" => Self::Call,
            "vsm_caller" => Self::Caller,
            "vsm_idempotency_key" => Self::IdempotencyKey,
            _ => Self::Argument(name.split('.').map(str::to_owned).collect()),
        }
    }

    pub fn value(&self, request: &HostRequest) -> Json {
        match self {
            Self::Argument(path) => {
                let value = path.iter().try_fold(request.arguments, |outer, name| outer.get(name));
                value.cloned().unwrap_or_default()
            }
            Self::Machine => request.machine.into(),
            Self::Call => request.name.into(),
            Self::Caller => request.caller.into(),
            Self::IdempotencyKey => request.idempotency_key.into(),
        }
    }
}

/// A string without its quotes, nothing for `null`, and JSON for the rest.
pub(super) fn plain_text(value: &Json) -> String {
    match value {
        Json::String(text) => text.clone(),
        Json::Null => String::new(),
        other => other.to_string(),
    }
}
