//! `vsm.toml`: which program, address, statement, tool or file stands behind each query and effect,
//! who may call over HTTP, and where notices go.
//!
//! [`Config::parse`] checks all that the text alone decides, and reads the file of secrets. [`Config::bind`] then reads the environment
//! and the disk for the stanzas that some machines use, so one file can serve machines that run apart.

mod bind;
mod callers;
mod connect;
pub mod environment;
pub mod mistake;
mod notify;
pub mod secrets;
mod settings;
pub mod site;
mod stanza;
mod table;

use std::io;
use std::path::{Path, PathBuf};

use toml::de::DeTable;
use vsm_engine::host::BindingsFile;

use crate::decode_text;
pub use bind::bind_file;
use mistake::{Mistake, Mistakes};
use notify::NotifyStanza;
use secrets::Secrets;
use site::{AuthStanza, HttpStanza};
use stanza::{HostStanza, ServerStanza};
use table::Table;

const FILE_NAME: &str = "vsm.toml";

/// A `vsm.toml` that is well formed.
#[derive(Debug)]
pub struct Config {
    pub source: ConfigSource,
    hosts: Vec<HostStanza>,
    servers: Vec<ServerStanza>,
    pub http: Option<HttpStanza>,
    pub auth: Option<AuthStanza>,
    notify: Option<NotifyStanza>,
    pub secrets: Secrets,
}

/// The text of a `vsm.toml`, with no variable expanded.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ConfigSource {
    /// Absolute, since the paths in the text are relative to it.
    pub path: PathBuf,
    pub text: String,
}

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("error: cannot read `{}`: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
    /// Every mistake, with its line and a caret.
    #[error("{0}")]
    Mistakes(String),
}

impl Config {
    pub fn parse(source: &ConfigSource) -> Result<Self, ConfigError> {
        Self::with_secrets(source, Secrets::read(source.path.parent().unwrap_or(Path::new(".")))?)
    }

    /// With these secrets in place of those in the file.
    pub fn with_secrets(source: &ConfigSource, secrets: Secrets) -> Result<Self, ConfigError> {
        let mistakes = Mistakes::default();
        let (mut hosts, mut servers, mut http, mut auth) = (Vec::new(), Vec::new(), None, None);
        let mut notify = None;
        match DeTable::parse(&source.text) {
            Ok(document) => {
                let mut root = Table::root(document.get_ref(), &mistakes);
                hosts.extend(root.tables("host").into_iter().filter_map(HostStanza::read));
                servers.extend(root.tables("mcp").into_iter().filter_map(ServerStanza::read));
                http = root.table("http").map(HttpStanza::read);
                auth = root.table("auth").map(AuthStanza::read);
                notify = root.table("notify").and_then(NotifyStanza::read);
                root.finish();
            }
            Err(error) => mistakes.add(syntax_mistake(&error)),
        }
        if mistakes.is_empty() {
            hosts.iter().for_each(|host| host.check_server(&servers, &mistakes));
        }
        mistakes.into_result(source)?;
        servers.iter_mut().for_each(|server| secrets.give_to(server));
        crate::stderr::hide(secrets.values());
        Ok(Self { source: source.clone(), hosts, servers, http, auth, notify, secrets })
    }

    pub fn folder(&self) -> &Path {
        self.source.path.parent().unwrap_or(Path::new("."))
    }

    /// The file that was named, else the one beside the machine, which need not exist.
    pub fn find(named: Option<&Path>, machine_file: &Path) -> Result<ConfigSource, ConfigError> {
        let path = named.map_or_else(|| machine_file.with_file_name(FILE_NAME), Path::to_owned);
        let text = match std::fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && named.is_none() => Ok(String::new()),
            bytes => bytes.and_then(decode_text),
        };
        let source = text.and_then(|text| {
            let text = text.replace("\r\n", "\n").replace('\r', "\n");
            Ok(ConfigSource { path: in_real_folder(&path)?, text })
        });
        source.map_err(|cause| ConfigError::Unreadable { path, cause })
    }
}

impl ConfigSource {
    pub fn file(&self) -> BindingsFile {
        BindingsFile::new(&self.path, &self.text)
    }
}

/// A text of `vsm.toml` with the environment read into it, or why that cannot be done.
pub fn expand(written: &str) -> Result<String, String> {
    environment::Text::new(written, 0..0).expand().map_err(|mistake| mistake.message().to_owned())
}

/// One spelling for a file, wherever it is named from. The file itself may be missing, or a link.
fn in_real_folder(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().and_then(|folder| folder.canonicalize().ok());
    let real = folder.zip(path.file_name()).map(|(folder, name)| folder.join(name));
    Ok(real.unwrap_or(path))
}

fn syntax_mistake(error: &toml::de::Error) -> Mistake {
    let mistake = Mistake::at(error.span().unwrap_or(0..0), error.message());
    // The parser takes a bare `./shop` or `30s` for a broken number.
    let is_bare_text =
        ["mantissa", "number", "must be quoted"].iter().any(|word| error.message().contains(word));
    if is_bare_text { mistake.help("text goes in quotes") } else { mistake }
}
