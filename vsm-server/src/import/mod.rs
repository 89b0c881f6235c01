//! Writes a machine that passes every call on to existing MCP servers, as a start for its rules.

mod bindings;
mod credentials;
mod library;
mod merge;
mod names;
mod scalars;
mod settings;
mod types;
mod update;
mod upgrade;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub use bindings::{FILE_NAME as BINDINGS_FILE, Target};
pub use credentials::Concealed;
pub use settings::{ClientSettings, Entry, EntryKind, Launch};
pub use update::{Imported, Update, errors};
pub use upgrade::{upgrade, upgrade_bindings};
use vsm_bindings::config::secrets::Secrets;
use vsm_bindings::config::{Config, ConfigError, ConfigSource};
pub use vsm_bindings::mcp::ServerInfo;
use vsm_bindings::mcp::{Server, drift};
use vsm_core::Machine;
use vsm_core::show::visible;

use self::library::{Library, names_in_use, without_alias};
use crate::pins::{self, PinError, PinFile};

/// The files of a gate, to which servers are added one by one.
pub struct Import {
    /// The name of the machine's file, and its text.
    pub machine: (String, String),
    /// The text of `vsm.toml`.
    pub bindings: String,
    /// Each new library and its pins, by name.
    pub libraries: Vec<(String, String)>,
    /// The new lines for the file of secrets.
    pub secrets: String,
    /// The names that a new tool must not have.
    taken: Vec<String>,
}

/// What one server came to.
#[non_exhaustive]
pub struct Summary {
    pub queries: usize,
    pub effects: usize,
    /// Lines that say where the gate will differ from the server, or a rule will be blind.
    pub remarks: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ImportError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(
        "cannot read the settings in `{}`: {reason}\n\
         help: name an MCP client's settings file, a URL, or a command after `--`",
        path.display()
    )]
    Settings { path: PathBuf, reason: String },
    #[error(
        "{0}\nhelp: give the command or URL that an MCP client's settings would have, with each word apart"
    )]
    Unusable(String),
    #[error("the server {0}\nhelp: give the command or URL that an MCP client's settings would have")]
    Unreachable(String),
    #[error("the server did not list its tools in {} s\nhelp: if it is slow to start, raise `--timeout`", .0.as_secs())]
    TooSlow(Duration),
    #[error("the server has no tools, resources or prompts, so there is nothing to guard")]
    NoTools,
    #[error(transparent)]
    Pins(#[from] PinError),
    #[error(
        "the upgraded machine would not compile, so nothing was written\n\n{0}\n\
         help: rewrite what reads or gives `vsm/others` or `vsm/nulls`, or a field that `ToolResult` does not have"
    )]
    UsesOldForm(String),
    #[error(
        "`{0}` is narrower than the built-in `ToolResult`, so nothing was written\n\
         help: make its fields `Json`, and have a rule read the answer through a query of its own type"
    )]
    NarrowedResult(String),
}

impl Concealed {
    /// Connects just as the binding of a `vsm.toml` in `folder` would, and calls no tool.
    pub async fn describe(&self, folder: &Path, timeout: Duration) -> Result<ServerInfo, ImportError> {
        let text = self.target.stanza(bindings::ONLY_SERVER, None);
        let source = ConfigSource { path: folder.join(bindings::FILE_NAME), text };
        let config = Config::with_secrets(&source, self.secrets.clone())?;
        let info = describe(config.server(bindings::ONLY_SERVER), &self.secrets, timeout).await?;
        if info.tools.is_empty() && info.requests.is_empty() { Err(ImportError::NoTools) } else { Ok(info) }
    }
}

async fn describe(
    server: Result<Arc<Server>, String>,
    secrets: &Secrets,
    timeout: Duration,
) -> Result<ServerInfo, ImportError> {
    let server = server.map_err(ImportError::Unusable)?;
    let listed = tokio::time::timeout(timeout, server.describe()).await;
    server.close().await;
    let mut info = listed
        .map_err(|_| ImportError::TooSlow(timeout))?
        .map_err(|reason| ImportError::Unreachable(visible(&secrets.mask(&reason))))?;
    info.tools.iter_mut().for_each(|tool| *tool = drift::to_pin(tool, None, secrets));
    let mut instructions = info.instructions.take().into();
    secrets.mask_json(&mut instructions);
    info.instructions = instructions.as_str().map(str::to_owned);
    Ok(info)
}

/// The name in a machine for a server that the user has `chosen` a name for, or else that calls itself `own`.
pub fn alias(chosen: Option<&str>, own: &str) -> String {
    names::Names::of_aliases().claim(&names::alias(&names::of_machine(chosen, own)))
}

/// The name of the file that declares a server's tools.
pub fn library_file(stem: &str) -> String {
    format!("{stem}_tools.vsm")
}

impl Import {
    /// A new machine that offers nothing yet. It has the `chosen` name, or one made from that of a `server`.
    pub fn new(chosen: Option<&str>, server: &str) -> Self {
        let name = names::of_machine(chosen, server);
        let text = format!("machine {name};\n\nstate Open;\nstart -> Open;\n");
        Self {
            machine: (format!("{}.vsm", names::snake(&name, "server")), text),
            bindings: bindings::HEAD.to_owned(),
            libraries: Vec::new(),
            secrets: String::new(),
            taken: Vec::new(),
        }
    }

    /// A machine that is there already, with the text of its `vsm.toml`.
    pub fn onto(machine: &Machine, bindings: String) -> Self {
        let own = machine.sources.files.first();
        let name = own.and_then(|file| Path::new(&file.path).file_name()).unwrap_or_default();
        Self {
            machine: (name.to_string_lossy().into_owned(), own.map(|it| it.text.clone()).unwrap_or_default()),
            bindings,
            libraries: Vec::new(),
            secrets: String::new(),
            taken: names_in_use(machine, None, None),
        }
    }

    /// Without an `alias`, the tools keep their names. `folder` is where a command runs, as seen from the files,
    /// if not beside them.
    pub fn add(
        &mut self,
        alias: Option<&str>,
        info: &ServerInfo,
        server: &Concealed,
        folder: Option<&Path>,
    ) -> Summary {
        let taken = without_alias(self.taken.iter().cloned(), alias);
        let Library { text, pins, queries, remarks } = Library::new(info, &PinFile::default(), &taken);
        let (file, machine) = &mut self.machine;
        let library = library_file(alias.unwrap_or(file.trim_end_matches(".vsm")));
        let (used_as, prefix) = alias.map(|it| (format!(" as {it}"), format!("{it}::"))).unwrap_or_default();
        insert_line(machine, &format!("use {}{used_as};", names::string(&library)), "machine ");
        insert_line(machine, &format!("offer {prefix}*;"), "start ");
        let calls = pins.tools.iter().map(|pin| &pin.name).chain(pins.requests.keys());
        self.taken.extend(calls.map(|name| prefix.replace("::", "_") + name));
        self.bindings += &server.target.stanzas(alias, folder);
        self.secrets += &server.lines;
        let pins_file = pins::path(&library).to_string_lossy().into_owned();
        self.libraries.extend([(library, text), (pins_file, pins.text())]);
        Summary { queries, effects: pins.tools.len() - queries, remarks }
    }
}

/// Puts an item after the last one-line item of its kind, or else after that which begins with `otherwise`, or else
/// at the end.
fn insert_line(text: &mut String, item: &str, otherwise: &str) {
    let keyword = item.split_inclusive(' ').next().unwrap_or_default();
    let end_of_last = |start: &str| {
        let (mut end, mut found, mut is_comment) = (0, None, false);
        for line in text.split_inclusive('\n') {
            end += line.len();
            is_comment = (is_comment || line.trim_start().starts_with("/*")) && !line.contains("*/");
            found = if !is_comment && line.starts_with(start) && line.ends_with(";\n") {
                Some(end)
            } else {
                found
            };
        }
        found
    };
    match (end_of_last(keyword), end_of_last(otherwise)) {
        (Some(end), _) => text.insert_str(end, &format!("{item}\n")),
        (None, end) => text.insert_str(end.unwrap_or(text.len()), &format!("\n{item}\n")),
    }
}
