//! Writes a machine that passes every call on to an existing MCP server, as a start for its rules.

mod bindings;
mod names;
mod source;
mod types;

use std::path::Path;
use std::time::Duration;

pub use bindings::Target;
use rmcp::model::Tool;

use self::names::Names;
use self::source::Call;
use self::types::Types;
use crate::config::{Config, ConfigError, ConfigSource};

/// What a server says of itself.
pub struct Offer {
    pub name: String,
    pub instructions: Option<String>,
    pub tools: Vec<Tool>,
}

/// The files of an imported server.
pub struct Import {
    /// Each name with its text: the machine, its library, and `vsm.toml`.
    pub files: [(String, String); 3],
    pub queries: usize,
    pub effects: usize,
    /// The arguments that became `Json`, as `tool.argument`.
    pub untyped: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error("the server {0}\nhelp: give the command or URL that an MCP client's settings would have")]
    Unreachable(String),
    #[error("the server did not list its tools in {} s\nhelp: if it is slow to start, raise `--timeout`", .0.as_secs())]
    TooSlow(Duration),
    #[error("the server has no tools, so there is nothing to guard")]
    NoTools,
}

impl Offer {
    /// Connects just as the binding of a `vsm.toml` in `folder` would, and calls no tool.
    pub async fn fetch(target: &Target, folder: &Path, timeout: Duration) -> Result<Self, ImportError> {
        let source = ConfigSource { path: folder.join(bindings::FILE_NAME), text: target.stanza() };
        let server = Config::parse(&source)?.server(bindings::SERVER)?;
        let listed = tokio::time::timeout(timeout, server.offer()).await;
        server.close().await;
        let offer = listed.map_err(|_| ImportError::TooSlow(timeout))?.map_err(ImportError::Unreachable)?;
        if offer.tools.is_empty() { Err(ImportError::NoTools) } else { Ok(offer) }
    }
}

impl Import {
    /// The machine is called `name`, or else after the server.
    pub fn new(offer: &Offer, target: &Target, name: Option<&str>) -> Self {
        let machine = names::of_machine(name, &offer.name);
        let (mut types, mut names) = (Types::new(), Names::of_calls());
        let mut calls: Vec<Call> = Vec::new();
        for tool in &offer.tools {
            if calls.iter().all(|call| call.tool.name != tool.name) {
                calls.push(Call::new(tool, &mut names, &mut types));
            }
        }
        calls.iter_mut().for_each(|call| call.type_output(&mut names, &mut types));
        let stem = names::snake(&machine, "server");
        let library = format!("{stem}_tools.vsm");
        let queries = calls.iter().filter(|call| call.is_query).count();
        let files = [
            (
                format!("{stem}.vsm"),
                source::machine(&machine, offer.instructions.as_deref(), &library, &calls),
            ),
            (library, source::library(&types, &calls)),
            (bindings::FILE_NAME.to_owned(), bindings::file(target, &calls)),
        ];
        Self { files, queries, effects: calls.len() - queries, untyped: types.untyped }
    }
}
