//! Writes a machine that passes every call on to an existing MCP server, as a start for its rules.

mod bindings;
mod names;
mod scalars;
mod source;
mod types;
mod upgrade;

use std::path::Path;
use std::time::Duration;

pub use bindings::Target;
pub use upgrade::{upgrade, upgrade_bindings};
use vsm_bindings::config::{Config, ConfigError, ConfigSource};
pub use vsm_bindings::mcp::ServerInfo;
use vsm_core::show::{excerpt, visible};

use self::names::Names;
use self::source::Call;
use self::types::{Remark, Types};
use crate::pins::{self, PinError};

/// In one remark.
const MOST_PLACES: usize = 30;

/// The files of an imported server.
#[non_exhaustive]
pub struct Import {
    /// Each name with its text: the machine, its library, the library's pins, and `vsm.toml`. The first two are not laid out.
    pub files: [(String, String); 4],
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
        "{0}\nhelp: give the command or URL that an MCP client's settings would have, with each word apart"
    )]
    Unusable(String),
    #[error("the server {0}\nhelp: give the command or URL that an MCP client's settings would have")]
    Unreachable(String),
    #[error("the server did not list its tools in {} s\nhelp: if it is slow to start, raise `--timeout`", .0.as_secs())]
    TooSlow(Duration),
    #[error("the server has no tools, so there is nothing to guard")]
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

impl Target {
    /// Connects just as the binding of a `vsm.toml` in `folder` would, and calls no tool.
    pub async fn describe(&self, folder: &Path, timeout: Duration) -> Result<ServerInfo, ImportError> {
        let source = ConfigSource { path: folder.join(bindings::FILE_NAME), text: self.stanza(None) };
        let server = Config::parse(&source)?.server(bindings::SERVER).map_err(ImportError::Unusable)?;
        let listed = tokio::time::timeout(timeout, server.describe()).await;
        server.close().await;
        let info = listed
            .map_err(|_| ImportError::TooSlow(timeout))?
            .map_err(|reason| ImportError::Unreachable(visible(&reason)))?;
        if info.tools.is_empty() { Err(ImportError::NoTools) } else { Ok(info) }
    }
}

impl Import {
    /// The machine is called `name`, or else after the server. `folder` is where a command runs, as seen from
    /// the files, if not beside them.
    pub fn new(info: &ServerInfo, target: &Target, name: Option<&str>, folder: Option<&Path>) -> Self {
        let machine = names::of_machine(name, &info.name);
        let (mut types, mut names) = (Types::new(), Names::of_calls());
        let mut calls: Vec<Call> = Vec::new();
        for tool in &info.tools {
            if tool.name.is_empty() {
                types.remarks.push((Remark::Nameless, "the list of tools".to_owned()));
            } else if calls.iter().all(|call| call.tool.name != tool.name) {
                calls.push(Call::new(tool, &info.tools, &mut names, &mut types));
            }
        }
        calls.iter_mut().for_each(|call| call.type_output(&mut names, &mut types));
        let stem = names::snake(&machine, "server");
        let library = format!("{stem}_tools.vsm");
        let queries = calls.iter().filter(|call| call.is_query).count();
        let files = [
            (
                format!("{stem}.vsm"),
                source::machine(&machine, info.instructions.as_deref(), &library, &calls),
            ),
            (library.clone(), source::library(&types, &calls)),
            (
                pins::path(&library).to_string_lossy().into_owned(),
                pins::text(calls.iter().map(Call::pin).collect()),
            ),
            (bindings::FILE_NAME.to_owned(), bindings::file(&target.stanza(folder), &calls)),
        ];
        Self { files, queries, effects: calls.len() - queries, remarks: remarks(types.remarks) }
    }
}

fn remarks(mut places: Vec<(Remark, String)>) -> Vec<String> {
    places.sort_by_key(|(remark, _)| *remark);
    let line = |same: &[(Remark, String)]| {
        let what = match same.first()?.0 {
            Remark::Untyped => "A rule cannot look into these, which are `Json`",
            Remark::Nameless => "Something with an empty name was left out of",
        };
        let mut places: Vec<_> = same.iter().take(MOST_PLACES).map(|(_, place)| excerpt(place)).collect();
        places.extend((same.len() > MOST_PLACES).then(|| format!("and {} more", same.len() - MOST_PLACES)));
        Some(format!("{what}: {}", places.join(", ")))
    };
    places.chunk_by(|first, second| first.0 == second.0).filter_map(line).collect()
}
