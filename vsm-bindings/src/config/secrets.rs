//! `vsm.secrets.toml`: values for `${NAME}` in the `[mcp.NAME]` stanzas, in a file that is kept out of git.

use std::collections::BTreeMap;
use std::fmt;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use regex::Regex;
use toml::de::DeTable;

use super::ConfigError;
use super::environment::Text;
use super::stanza::{ServerKind, ServerStanza};
use crate::credentials::{NAME, SHORTEST};
use crate::decode_text;

pub const FILE_NAME: &str = "vsm.secrets.toml";
const MASK: &str = "[secret]";
/// A credential of this length is not also a word that a tool's definition might use.
const UNMISTAKABLE: usize = 12;
/// The shortest run of letters and digits that is taken for a key.
const SHORTEST_KEY: usize = 16;

#[derive(Clone, Default)]
pub struct Secrets(Arc<BTreeMap<String, String>>);

impl Secrets {
    /// A missing file has none. An error never quotes the file.
    pub fn read(folder: &Path) -> Result<Self, ConfigError> {
        let path = folder.join(FILE_NAME);
        let text = match std::fs::read(&path).and_then(decode_text) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self::default()),
            text => text.map_err(|cause| ConfigError::Unreadable { path: path.clone(), cause })?,
        };
        let mistake = |offset: usize| {
            let (path, line) =
                (path.display(), 1 + text.bytes().take(offset).filter(|it| *it == b'\n').count());
            ConfigError::Mistakes(format!(
                "error: cannot read line {line} of `{path}`\nhelp: each line is `NAME = \"value\"`, with a name of its own"
            ))
        };
        let table = DeTable::parse(&text).map_err(|error| mistake(error.span().map_or(0, |it| it.start)))?;
        let entries = table.get_ref().iter().map(|(name, value)| {
            let text = value.get_ref().as_str().ok_or_else(|| mistake(value.span().start))?;
            Ok((name.get_ref().to_string(), text.to_owned()))
        });
        Ok(Self(Arc::new(entries.collect::<Result<_, ConfigError>>()?)))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn insert(&mut self, name: &str, value: &str) {
        Arc::make_mut(&mut self.0).insert(name.to_owned(), value.to_owned());
    }

    /// For an error or a log.
    pub fn mask(&self, text: &str) -> String {
        masked(text, self.values())
    }

    /// For what a server says of itself, where a password such as `postgres` may also be a plain word.
    pub fn mask_json(&self, json: &mut serde_json::Value) {
        use serde_json::Value;
        match json {
            Value::String(text) => {
                let credentials =
                    self.0.iter().filter(|(name, it)| is_credential_name(name) || looks_secret(it));
                let parts = credentials.flat_map(|(_, value)| parts(value));
                *text = masked(text, parts.filter(|part| part.len() >= UNMISTAKABLE));
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_json(item)),
            Value::Object(members) => members.values_mut().for_each(|member| self.mask_json(member)),
            _ => {}
        }
    }

    /// All that a message must not hold.
    pub(crate) fn values(&self) -> impl Iterator<Item = &str> {
        self.0.values().flat_map(|value| parts(value)).filter(|part| part.len() >= SHORTEST)
    }

    pub(super) fn give_to(&self, server: &mut ServerStanza) {
        let texts: Vec<&mut Text> = match &mut server.kind {
            ServerKind::Command(command) => {
                let variables = command.environment.iter_mut().map(|(_, value)| value);
                let words = [&mut command.program].into_iter().chain(&mut command.arguments);
                words.chain(variables).chain(&mut command.folder).collect()
            }
            ServerKind::Url(address) => {
                address.headers.iter_mut().map(|(_, value)| value).chain([&mut address.url]).collect()
            }
        };
        texts.into_iter().for_each(|text| text.secrets = self.clone());
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.keys()).finish()
    }
}

/// A value, and the pieces of it that a server might repeat alone, such as the token after `Bearer`.
fn parts(value: &str) -> impl Iterator<Item = &str> {
    let password =
        value.split_once("://").and_then(|(_, rest)| Some(rest.rsplit_once('@')?.0.split_once(':')?.1));
    let last = value.rsplit([' ', '=']).next();
    [value].into_iter().chain(last).chain(password).chain(keys(value))
}

fn keys(text: &str) -> impl Iterator<Item = &str> {
    let runs = text.split(|it: char| !it.is_ascii_alphanumeric() && !"-_".contains(it));
    runs.filter(|run| {
        // A name such as `server-filesystem-2026` has its digits apart from its letters.
        let is_mixed = |word: &str| {
            word.len() >= 4
                && word.contains(|it: char| it.is_ascii_digit())
                && word.contains(char::is_alphabetic)
        };
        run.len() >= SHORTEST_KEY && run.split(['-', '_']).any(is_mixed)
    })
}

pub(crate) fn masked<'v>(text: &str, values: impl Iterator<Item = &'v str>) -> String {
    let mut values: Vec<_> = values.collect();
    values.sort_by_key(|value| std::cmp::Reverse(value.len()));
    values.into_iter().fold(text.to_owned(), |text, value| text.replace(value, MASK))
}

/// Whether a variable, header or flag of this name is likely to hold a credential.
pub fn is_credential_name(name: &str) -> bool {
    static NAMED: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(NAME).ok());
    NAMED.as_ref().is_none_or(|regex| regex.is_match(name))
}

/// Whether a text seems to hold a credential, whatever it is called.
pub fn looks_secret(text: &str) -> bool {
    static MARKS: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let prefixed = r"\b(?:sk|pk|rk|gh[opsur]|github_pat|glpat|xox[a-z])[-_]\S{8}";
        let in_url = r"://[^/\s]*@|^[\w.-]+:[^\s/@]+@|://\S*\?\S*=\S";
        Regex::new(&format!(r#"{NAME}["']?\s*[=:]\s*["']?[^\s"']|\bbearer\s+\S|{in_url}|{prefixed}"#)).ok()
    });
    keys(text).next().is_some() || MARKS.as_ref().is_none_or(|regex| regex.is_match(text))
}
