//! Strings in which `${NAME}` reads the environment.

use std::env::{self, VarError};
use std::ops::Range;

use super::mistake::Mistake;
use super::secrets::Secrets;
use crate::closest;

/// A string as it was written. Messages quote only this, since the environment holds credentials.
#[derive(Clone, Debug)]
pub struct Text {
    pub written: String,
    pub span: Range<usize>,
    /// These stand in for variables that are unset or empty.
    pub(super) secrets: Secrets,
}

impl Text {
    pub fn new(written: &str, span: Range<usize>) -> Self {
        Self { written: written.to_owned(), span, secrets: Secrets::default() }
    }

    pub fn mistake(&self, message: impl Into<String>) -> Mistake {
        Mistake::at(self.span.clone(), message)
    }

    pub fn expand(&self) -> Result<String, Mistake> {
        self.expand_from(|name| match (env::var(name), self.secrets.get(name)) {
            (Ok(value), _) if !value.is_empty() => Ok(value),
            (_, Some(secret)) => Ok(secret.to_owned()),
            (unset, None) => unset,
        })
    }

    /// Replaces `${NAME}` and `${NAME:-default}`. `$${` stands for `${`, and any other `$` for itself.
    fn expand_from(&self, variable: impl Fn(&str) -> Result<String, VarError>) -> Result<String, Mistake> {
        let mut expanded = String::new();
        let mut rest = self.written.as_str();
        while let Some((before, after)) = rest.split_once("${") {
            expanded.push_str(before);
            if before.ends_with('$') {
                expanded.push('{');
                rest = after;
                continue;
            }
            let (inside, after) = after.split_once('}').ok_or_else(|| self.malformed())?;
            let (name, default) = match inside.split_once(":-") {
                Some((name, default)) => (name, Some(default)),
                None => (inside, None),
            };
            if !is_variable_name(name) || inside.contains("${") {
                return Err(self.malformed());
            }
            match (variable(name), default) {
                (Err(VarError::NotPresent), Some(default)) => expanded.push_str(default),
                (Ok(value), Some(default)) if value.is_empty() => expanded.push_str(default),
                (Ok(value), _) => expanded.push_str(&value),
                (Err(VarError::NotPresent), None) => return Err(self.unset(name)),
                (Err(VarError::NotUnicode(_)), _) => {
                    return Err(self.mistake(format!("the environment variable `{name}` is not UTF-8")));
                }
            }
            rest = after;
        }
        Ok(expanded + rest)
    }

    fn malformed(&self) -> Mistake {
        self.mistake("expected `${NAME}` or `${NAME:-default}`").help("write `$${` for a literal `${`")
    }

    fn unset(&self, name: &str) -> Mistake {
        let mistake = self.mistake(format!("the environment variable `{name}` is not set"));
        let set: Vec<_> = env::vars_os().filter_map(|(name, _)| name.into_string().ok()).collect();
        match closest(name, set.iter().map(String::as_str)) {
            _ if ["VSM_IDEMPOTENCY_KEY", "VSM_MACHINE", "VSM_CALL", "VSM_CALLER"].contains(&name) => {
                mistake.help(format!("it is set for each call: write `${name}` and let a shell read it"))
            }
            Some(similar) => mistake.help(format!("did you mean `{similar}`?")),
            None => mistake.help(format!("set it, or give a default: `${{{name}:-default}}`")),
        }
    }
}

fn is_variable_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expand(written: &str) -> Option<String> {
        let variable = |name: &str| match name {
            "TOKEN" => Ok("${EMPTY}$".to_owned()),
            "EMPTY" => Ok(String::new()),
            _ => Err(VarError::NotPresent),
        };
        Text::new(written, 0..0).expand_from(variable).ok()
    }

    #[test]
    fn a_value_is_never_expanded_again() {
        assert_eq!(expand("a ${TOKEN}${TOKEN} é").unwrap(), "a ${EMPTY}$${EMPTY}$ é");
    }

    #[test]
    fn a_default_stands_in_for_an_unset_or_empty_variable() {
        assert_eq!(expand("${UNSET:-a:-b}/${EMPTY:-c}/${EMPTY}/${UNSET:-}").unwrap(), "a:-b/c//");
    }

    #[test]
    fn other_dollars_are_left_alone() {
        assert_eq!(expand("$1 $TOKEN $$ $${TOKEN} $").unwrap(), "$1 $TOKEN $$ ${TOKEN} $");
    }

    #[test]
    fn nothing_else_is_guessed_at() {
        for written in ["${UNSET}", "${TOKEN", "${}", "${1}", "${TOKEN-x}", "${UNSET:-${TOKEN}}"] {
            assert_eq!(expand(written), None, "{written}");
        }
    }
}
