//! Reads the servers in an MCP client's settings.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use heck::ToShoutySnakeCase;
use rmcp::model::JsonObject;
use serde_json::{Value, json};
use vsm_bindings::decode_text;

use super::names::Names;
use super::{ImportError, Target, names};

/// Where Claude Desktop, Claude Code and Cursor keep their servers, and where VS Code does.
const PLACES: [&str; 3] = ["/mcpServers", "/servers", "/mcp/servers"];
const URL_KEYS: [&str; 3] = ["url", "serverUrl", "httpUrl"];

pub struct ClientSettings {
    pub entries: Vec<Entry>,
    is_vs_code: bool,
}

pub struct Entry {
    /// As the settings have it.
    pub name: String,
    /// Its name in the machine.
    pub alias: String,
    pub kind: EntryKind,
}

pub enum EntryKind {
    Server(Launch),
    Disabled,
    /// A gate of vsm's, which must not end up behind itself.
    Gate,
    /// Why. It quotes no value, since any may be a credential.
    Unreadable(String),
}

/// How a client reaches a server.
pub struct Launch {
    pub target: Target,
    /// Where a command runs.
    pub folder: PathBuf,
    /// Each variable that the target reads, and how the client spells it.
    pub variables: BTreeMap<String, String>,
    /// Whether the settings say that it speaks the older HTTP transport.
    pub is_sse: bool,
}

impl ClientSettings {
    pub fn read(path: &Path) -> Result<Self, ImportError> {
        let unreadable = |reason: String| ImportError::Settings { path: path.to_owned(), reason };
        let text =
            std::fs::read(path).and_then(decode_text).map_err(|error| unreadable(error.to_string()))?;
        let root: Value = json5::from_str(&text).map_err(|error| unreadable(error.to_string()))?;
        let project = project_folder(path).map_err(|error| unreadable(error.to_string()))?;
        let found = PLACES.iter().filter_map(|place| root.pointer(place)?.as_object());
        let mut servers: Vec<_> = found.map(|servers| (servers, project.clone())).collect();
        // Claude Code's own file also has the servers of each project.
        if let Ok(here) = std::env::current_dir() {
            let own = root["projects"][&*here.to_string_lossy()]["mcpServers"].as_object();
            servers.extend(own.map(|servers| (servers, here)));
        }
        // A plugin's file has them at the top.
        let is_entry = |it: &Value| URL_KEYS.iter().chain(&["command"]).any(|key| it.get(key).is_some());
        let bare = root.as_object().filter(|all| servers.is_empty() && all.values().all(is_entry));
        servers.extend(bare.map(|servers| (servers, project)));

        let (mut aliases, mut entries) = (Names::of_aliases(), Vec::new());
        for (servers, project) in &servers {
            for (name, entry) in *servers {
                let mut reader = EntryReader { project, variables: BTreeMap::new() };
                let kind = reader.entry(entry).unwrap_or_else(EntryKind::Unreadable);
                entries.push(Entry { name: name.clone(), alias: aliases.claim(&names::alias(name)), kind });
            }
        }
        if entries.is_empty() {
            return Err(unreadable("it has no server under `mcpServers` or `servers`".to_owned()));
        }
        Ok(Self { entries, is_vs_code: PLACES[1..].iter().any(|place| root.pointer(place).is_some()) })
    }

    /// The settings for a gate, in this client's form.
    pub fn replacement(&self, name: &str, command: &[String], variables: &BTreeMap<String, String>) -> Value {
        let mut entry = json!({"command": command.first(), "args": command.get(1..)});
        if !variables.is_empty() {
            entry["env"] = json!(variables);
        }
        json!({if self.is_vs_code { "servers" } else { "mcpServers" }: {name: entry}})
    }
}

/// The folder that relative paths in the settings start from.
fn project_folder(settings: &Path) -> std::io::Result<PathBuf> {
    let whole = std::path::absolute(settings)?;
    let folder = whole.parent().unwrap_or(&whole).canonicalize()?;
    let is_editors = folder.ends_with(".vscode") || folder.ends_with(".cursor");
    Ok(folder.parent().filter(|_| is_editors).unwrap_or(&folder).to_owned())
}

struct EntryReader<'r> {
    project: &'r Path,
    variables: BTreeMap<String, String>,
}

impl EntryReader<'_> {
    fn entry(&mut self, entry: &Value) -> Result<EntryKind, String> {
        let entry = entry.as_object().ok_or("it is not an object")?;
        let is = |key: &str, value: Value| entry.get(key) == Some(&value);
        if is("disabled", true.into()) || is("enabled", false.into()) {
            return Ok(EntryKind::Disabled);
        }
        let mut folder = self.project.to_owned();
        let target = if let Some(url) = URL_KEYS.iter().find_map(|key| entry.get(*key)?.as_str()) {
            Target::Url { url: self.translated(url), headers: self.pairs(entry, "headers")? }
        } else {
            let words = self.words(entry)?;
            if words.windows(2).any(|pair| pair[1] == "serve") && words.iter().any(|word| word == "--gate") {
                return Ok(EntryKind::Gate);
            }
            if let Some(given) = entry.get("cwd").and_then(Value::as_str) {
                folder = self.path(given)?;
            }
            let mut environment = self.environment_file(entry)?;
            environment.extend(self.pairs(entry, "env")?);
            Target::Command { words, environment }
        };
        let (variables, is_sse) = (std::mem::take(&mut self.variables), is("type", "sse".into()));
        Ok(EntryKind::Server(Launch { target, folder, variables, is_sse }))
    }

    fn words(&mut self, entry: &JsonObject) -> Result<Vec<String>, String> {
        let command = entry.get("command").and_then(Value::as_str).filter(|it| !it.trim().is_empty());
        let command = command.ok_or("it has neither a `command` nor a `url` in quotes")?;
        let arguments = match entry.get("args") {
            None | Some(Value::Null) => Some(Vec::new()),
            Some(given) => given.as_array().and_then(|all| all.iter().map(scalar).collect()),
        };
        let arguments = arguments.ok_or("its `args` are not a list of texts")?;
        // Cursor takes a whole command line here.
        let is_line = arguments.is_empty() && !self.path(command).is_ok_and(|program| program.is_file());
        let program: Vec<_> = if is_line { command.split_whitespace().collect() } else { vec![command] };
        let words = program.into_iter().chain(arguments.iter().map(String::as_str));
        Ok(words.map(|word| self.translated(word)).collect())
    }

    fn pairs(&mut self, entry: &JsonObject, key: &str) -> Result<Vec<(String, String)>, String> {
        let wrong = || format!("its `{key}` is not an object of texts");
        let Some(given) = entry.get(key).filter(|it| !it.is_null()) else { return Ok(Vec::new()) };
        let set = given.as_object().ok_or_else(wrong)?.iter().filter(|(_, value)| !value.is_null());
        set.map(|(name, value)| Ok((name.clone(), self.translated(&scalar(value).ok_or_else(wrong)?))))
            .collect()
    }

    fn environment_file(&mut self, entry: &JsonObject) -> Result<Vec<(String, String)>, String> {
        let Some(path) = entry.get("envFile").and_then(Value::as_str) else { return Ok(Vec::new()) };
        let path = self.path(path)?;
        let text = std::fs::read(&path).and_then(decode_text);
        let text = text.map_err(|error| format!("`{}` cannot be read: {error}", path.display()))?;
        let pairs = dotenvy::from_read_iter(text.as_bytes()).map(|pair| {
            let (name, value) =
                pair.map_err(|_| format!("a line of `{}` is not `NAME=value`", path.display()))?;
            Ok((name, value.replace("${", "$${")))
        });
        pairs.collect()
    }

    /// A path, with the environment read now.
    fn path(&self, written: &str) -> Result<PathBuf, String> {
        let written =
            written.strip_prefix("~/").map_or(written.to_owned(), |rest| format!("${{HOME}}/{rest}"));
        let text = EntryReader { project: self.project, variables: BTreeMap::new() }.translated(&written);
        Ok(self.project.join(vsm_bindings::config::expand(&text)?).components().collect())
    }

    /// The text with each of the client's variables as `vsm.toml` spells it.
    fn translated(&mut self, written: &str) -> String {
        let (mut text, mut rest) = (String::new(), written);
        while let Some((before, after)) = rest.split_once("${") {
            text += before;
            rest = match after.split_once('}').and_then(|(inside, rest)| Some((self.variable(inside)?, rest)))
            {
                Some((spelt, rest)) => {
                    text += &spelt;
                    rest
                }
                None => {
                    text += "$${";
                    after
                }
            };
        }
        text + rest
    }

    /// `None` if what stands in the braces names no variable.
    fn variable(&mut self, inside: &str) -> Option<String> {
        let plain = |path: &Path| Some(path.to_string_lossy().replace("${", "$${"));
        match inside {
            "workspaceFolder" | "workspaceRoot" | "CLAUDE_PROJECT_DIR" => return plain(self.project),
            "workspaceFolderBasename" => return plain(self.project.file_name()?.as_ref()),
            "pathSeparator" | "/" => return Some(std::path::MAIN_SEPARATOR.to_string()),
            "userHome" => return Some("${HOME}".to_owned()),
            _ => {}
        }
        if let Some(input) = inside.strip_prefix("input:") {
            let name = names::snake(input, "input").to_shouty_snake_case();
            self.variables.insert(name.clone(), format!("${{{inside}}}"));
            return Some(format!("${{{name}}}"));
        }
        let own = inside.strip_prefix("env:").unwrap_or(inside);
        let (name, default) =
            own.split_once(":-").map_or((own, None), |(name, default)| (name, Some(default)));
        let is_name = name.starts_with(|first: char| !first.is_ascii_digit())
            && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
        // The default may be a credential, so it is not repeated.
        let spelt = format!("${{{}}}", inside.strip_suffix(default.unwrap_or_default())?);
        is_name.then(|| {
            self.variables.insert(name.to_owned(), spelt);
            format!("${{{own}}}")
        })
    }
}

fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}
