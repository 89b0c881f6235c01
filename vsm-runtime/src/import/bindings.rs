//! The `vsm.toml` of an imported server.

use std::fmt::Write;
use std::path::PathBuf;

use super::source::Call;

pub(super) const FILE_NAME: &str = "vsm.toml";
pub(super) const SERVER: &str = "server";

/// The server to import. `${NAME}` in any text reads the environment, now and when it is served.
pub enum Target {
    /// Without a `folder`, it runs in that of `vsm.toml`.
    Command {
        words: Vec<String>,
        environment: Vec<(String, String)>,
        folder: Option<PathBuf>,
    },
    Url {
        url: String,
        headers: Vec<(String, String)>,
    },
}

impl Target {
    pub(super) fn stanza(&self) -> String {
        let table = |key: &str, entries: &[(String, String)]| {
            let entries: Vec<_> =
                entries.iter().map(|(name, value)| format!("{} = {}", quoted(name), quoted(value))).collect();
            if entries.is_empty() { String::new() } else { format!("{key} = {{ {} }}\n", entries.join(", ")) }
        };
        match self {
            Self::Command { words, environment, folder } => {
                let words: Vec<_> = words.iter().map(|word| quoted(word)).collect();
                let folder =
                    folder.as_ref().map(|path| format!("cwd = {}\n", verbatim(&path.to_string_lossy())));
                let (environment, folder) = (table("env", environment), folder.unwrap_or_default());
                format!("[mcp.{SERVER}]\ncommand = [{}]\n{environment}{folder}", words.join(", "))
            }
            Self::Url { url, headers } => {
                format!("[mcp.{SERVER}]\nurl = {}\n{}", quoted(url), table("headers", headers))
            }
        }
    }
}

pub(super) fn file(target: &Target, calls: &[Call]) -> String {
    let mut text = format!("{}\n[host.\"*\"]\nmcp = \"{SERVER}\"\n", target.stanza());
    for call in calls {
        let typed = call.output.iter().map(|output| &output.query);
        for name in typed.chain(Some(&call.name).filter(|name| **name != call.tool.name)) {
            let _ =
                write!(text, "\n[host.{name}]\nmcp = \"{SERVER}\"\ntool = {}\n", verbatim(&call.tool.name));
        }
    }
    text
}

/// Text that must not read the environment.
fn verbatim(text: &str) -> String {
    quoted(&text.replace("${", "$${"))
}

/// A JSON string is a TOML string, but for this one character.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string().replace('\x7f', "\\u007f")
}
