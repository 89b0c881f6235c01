//! Moves what may be a credential out of a server's stanza, to the file of secrets.

use std::path::Path;

use heck::ToShoutySnakeCase;
use vsm_bindings::config::secrets::{Secrets, is_credential_name, looks_secret};

use super::bindings::quoted;
use super::{Target, names};

/// Flags whose value may be a password, or a header or a variable for some other program.
const FORWARDING_FLAGS: [&str; 7] = ["-p", "-H", "--header", "--headers", "-e", "--env", "--pat"];
/// A longer number may be a PIN or an account.
const MOST_PLAIN_DIGITS: usize = 5;

/// A server's target, with variables in place of its credentials.
#[derive(Clone)]
pub struct Concealed {
    pub target: Target,
    /// Those of the folder, and this server's.
    pub secrets: Secrets,
    /// The lines for the file of secrets.
    pub(super) lines: String,
}

struct Mover<'m> {
    server: &'m str,
    secrets: Secrets,
    lines: String,
}

impl Target {
    /// `server` begins the name of each new variable, and `folder` is where a command runs.
    pub fn conceal(&self, server: &str, folder: &Path, known: &Secrets) -> Concealed {
        let mut mover = Mover { server, secrets: known.clone(), lines: String::new() };
        let target = match self {
            Self::Command { words, environment } => {
                let word = |(position, word): (usize, &String)| {
                    let flag = position.checked_sub(1).map_or("", |before| &words[before]);
                    let is_secret = match word.split_once('=').filter(|_| word.starts_with('-')) {
                        Some((flag, value)) => takes_credential(flag) || looks_secret(value),
                        None if position == 0 || word.starts_with('-') => false,
                        // `-e NAME` passes a variable on by its name.
                        None if environment.iter().any(|(name, _)| name == word) => false,
                        None => takes_credential(flag) || looks_secret(word) && !is_path(word, folder),
                    };
                    mover.text(word, &format!("argument_{position}"), is_secret)
                };
                let words = words.iter().enumerate().map(word).collect();
                Self::Command { words, environment: mover.pairs(environment, folder) }
            }
            Self::Url { url, headers } => Self::Url {
                url: mover.text(url, "url", looks_secret(url)),
                headers: mover.pairs(headers, folder),
            },
        };
        Concealed { target, secrets: mover.secrets, lines: mover.lines }
    }
}

fn takes_credential(flag: &str) -> bool {
    FORWARDING_FLAGS.contains(&flag)
        || flag.starts_with('-') && !flag.contains('=') && is_credential_name(flag)
}

/// Whether it is no more than punctuation, a scheme such as `Bearer `, or a name such as `--token=`.
fn is_label(text: &str) -> bool {
    let text = ["Bearer ", "Basic ", "token "].iter().find_map(|it| text.strip_suffix(it)).unwrap_or(text);
    let name = text.trim_end().strip_suffix([':', '=']);
    !text.contains(char::is_alphanumeric)
        || name.is_some_and(|name| name.chars().all(|it| it.is_ascii_alphabetic() || "-_".contains(it)))
}

/// Whether it names a file, or one that could be made.
fn is_path(text: &str, folder: &Path) -> bool {
    let path = folder.join(text);
    let has_folder =
        text.contains('/') && path.parent().is_some_and(|it| it.parent().is_some() && it.is_dir());
    path.exists() || has_folder
}

impl Mover<'_> {
    /// No name or shape shows for certain that a value is harmless, so only switches, small numbers and paths stay.
    fn pairs(&mut self, pairs: &[(String, String)], folder: &Path) -> Vec<(String, String)> {
        let pair = |(name, value): &(String, String)| {
            let is_small = value.len() <= MOST_PLAIN_DIGITS && value.bytes().all(|it| it.is_ascii_digit());
            let is_switch = ["true", "false"].contains(&value.as_str());
            let is_plain = is_small || is_switch || value.starts_with("${HOME}/") || is_path(value, folder);
            (name.clone(), self.text(value, name, is_credential_name(name) || !is_plain))
        };
        pairs.iter().map(pair).collect()
    }

    /// In a text that already reads variables, a part that only names or joins them stays.
    fn text(&mut self, written: &str, name: &str, is_secret: bool) -> String {
        let parts = parts(written);
        let is_whole = parts.len() == 1;
        let part = |(plain, variable): (String, Option<&str>)| {
            let is_moved = !plain.is_empty() && is_secret && (is_whole || !is_label(&plain));
            let plain = if is_moved { self.variable(name, &plain) } else { plain.replace("${", "$${") };
            let variable = variable.map(|inside| match inside.split_once(":-") {
                Some((own, default))
                    if !default.is_empty()
                        && (is_secret || is_credential_name(own) || looks_secret(default)) =>
                {
                    self.keep(own, default);
                    format!("${{{own}}}")
                }
                _ => format!("${{{inside}}}"),
            });
            plain + &variable.unwrap_or_default()
        };
        parts.into_iter().map(part).collect()
    }

    fn variable(&mut self, name: &str, value: &str) -> String {
        let wanted = names::snake(&format!("{} {name}", self.server), "server").to_shouty_snake_case();
        // The environment comes before the file, so a name that it has would hide the value.
        let is_free = |name: &String| {
            self.secrets.get(name).is_none_or(|kept| kept == value) && std::env::var_os(name).is_none()
        };
        let numbered = (2..).map(|number| format!("{wanted}_{number}"));
        let name = [wanted.clone()].into_iter().chain(numbered).find(is_free).unwrap_or_default();
        self.keep(&name, value);
        format!("${{{name}}}")
    }

    fn keep(&mut self, name: &str, value: &str) {
        if self.secrets.get(name).is_none() {
            self.secrets.insert(name, value);
            self.lines += &format!("{name} = {}\n", quoted(value));
        }
    }
}

/// Each stretch of plain text, with what stands in the `${…}` after it. The last has none.
fn parts(written: &str) -> Vec<(String, Option<&str>)> {
    let (mut parts, mut plain, mut rest) = (Vec::new(), String::new(), written);
    while let Some((before, after)) = rest.split_once("${") {
        plain += before;
        rest = match after.split_once('}') {
            Some((inside, rest)) if !before.ends_with('$') => {
                parts.push((std::mem::take(&mut plain), Some(inside)));
                rest
            }
            _ => {
                plain += if before.ends_with('$') { "{" } else { "${" };
                after
            }
        };
    }
    parts.push((plain + rest, None));
    parts
}
