//! The `vsm.toml` of an imported server.

use std::collections::BTreeMap;
use std::path::Path;

pub const FILE_NAME: &str = "vsm.toml";
/// The stanza of a server that is imported alone.
pub(super) const ONLY_SERVER: &str = "server";

pub(super) const HEAD: &str = "\
# A server may report an error after it has acted. So when an effect fails or outlasts its `timeout`, and its step
# changes data, it is in doubt until `vsm resolve` settles it. If you know this server, say what its errors mean:
#   rejected = \"all\"           no error comes after it has acted
#   rejected = [\"PATTERN\"]     errors that match come before it acts
#   unknown = \"done\"           count a doubtful call as made, which is right for limits
";
/// An agent that is used to the server expects no tighter limits. The code is "no such method".
const OPTIONS: &str = "timeout = \"5m\"\nmax_answer_bytes = 16_000_000\nrejected = [-32601]\n";

/// The server to import. `${NAME}` in any text reads the environment, now and when it is served.
#[derive(Clone)]
#[non_exhaustive]
pub enum Target {
    Command { words: Vec<String>, environment: Vec<(String, String)> },
    Url { url: String, headers: Vec<(String, String)> },
}

impl Target {
    /// The server's stanza, and the one that binds its library to it.
    pub(super) fn stanzas(&self, alias: Option<&str>, folder: Option<&Path>) -> String {
        let (name, prefix) =
            (alias.unwrap_or(ONLY_SERVER), alias.map(|it| format!("{it}::")).unwrap_or_default());
        format!("\n{}\n[host.\"{prefix}*\"]\nmcp = \"{name}\"\n{OPTIONS}", self.stanza(name, folder))
    }

    /// Without a `folder`, a command runs in that of `vsm.toml`.
    pub(super) fn stanza(&self, name: &str, folder: Option<&Path>) -> String {
        let table = |key: &str, entries: &[(String, String)]| {
            // Of two with one name, the later counts.
            let entries: BTreeMap<_, _> = entries.iter().cloned().collect();
            let entries: Vec<_> =
                entries.iter().map(|(name, value)| format!("{} = {}", quoted(name), quoted(value))).collect();
            if entries.is_empty() { String::new() } else { format!("{key} = {{ {} }}\n", entries.join(", ")) }
        };
        match self {
            Self::Command { words, environment } => {
                let words: Vec<_> = words.iter().map(|word| quoted(word)).collect();
                let folder = folder.map(|path| format!("cwd = {}\n", verbatim(&path.to_string_lossy())));
                let (environment, folder) = (table("env", environment), folder.unwrap_or_default());
                format!("[mcp.{name}]\ncommand = [{}]\n{environment}{folder}", words.join(", "))
            }
            Self::Url { url, headers } => {
                format!("[mcp.{name}]\nurl = {}\n{}", quoted(url), table("headers", headers))
            }
        }
    }
}

/// Text that must not read the environment.
fn verbatim(text: &str) -> String {
    quoted(&text.replace("${", "$${"))
}

/// A JSON string is a TOML string, but for this one character.
pub(super) fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string().replace('\x7f', "\\u007f")
}
