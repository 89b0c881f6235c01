//! The `vsm.toml` of an imported server.

use std::collections::BTreeMap;
use std::path::Path;

use super::source::Call;

pub(super) const FILE_NAME: &str = "vsm.toml";
pub(super) const SERVER: &str = "server";

const HEAD: &str = "\
# A server may report an error after it has acted. So when an effect fails or outlasts its `timeout`, and its step
# changes data, it is in doubt until `vsm resolve` settles it. If you know this server, say what its errors mean:
#   rejected = \"all\"           no error comes after it has acted
#   rejected = [\"PATTERN\"]     errors that match come before it acts
#   unknown = \"done\"           count a doubtful call as made, which is right for limits
";
/// An agent that is used to the server expects no tighter limits. The code is "no such method".
const OPTIONS: &str = "timeout = \"5m\"\nmax_answer_bytes = 16_000_000\nrejected = [-32601]\n";

/// The server to import. `${NAME}` in any text reads the environment, now and when it is served.
#[non_exhaustive]
pub enum Target {
    Command { words: Vec<String>, environment: Vec<(String, String)> },
    Url { url: String, headers: Vec<(String, String)> },
}

impl Target {
    /// Without a `folder`, a command runs in that of `vsm.toml`.
    pub(super) fn stanza(&self, folder: Option<&Path>) -> String {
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
                format!("[mcp.{SERVER}]\ncommand = [{}]\n{environment}{folder}", words.join(", "))
            }
            Self::Url { url, headers } => {
                format!("[mcp.{SERVER}]\nurl = {}\n{}", quoted(url), table("headers", headers))
            }
        }
    }
}

pub(super) fn file(server: &str, calls: &[Call]) -> String {
    let mut text = format!("{server}\n{HEAD}[host.\"*\"]\nmcp = \"{SERVER}\"\n{OPTIONS}");
    for call in calls {
        let stanza = |name| {
            format!("\n[host.{name}]\nmcp = \"{SERVER}\"\ntool = {}\n{OPTIONS}", verbatim(&call.tool.name))
        };
        text.extend((call.name != call.tool.name).then(|| stanza(&call.name)));
        text.extend(call.output.as_ref().map(|output| stanza(&output.query) + "round = true\n"));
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
