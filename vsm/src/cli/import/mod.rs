//! `vsm import`: write a pass-through machine for existing MCP servers, and keep it up to date with them.

mod add;
mod update;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use vsm_core::show::excerpt;
use vsm_server::import::{self, ImportError, Target};

use super::check::seconds;
use super::stored::with_help;
use super::{Failure, load, output};

/// Read the tools of MCP servers, and write a machine that passes them on, ready for your rules
#[derive(clap::Args)]
#[command(
    override_usage = "vsm import [OPTIONS] <SETTINGS | URL>\n       vsm import [OPTIONS] -- <COMMAND>...\n       \
    vsm import <--check | --update | --upgrade> <PATH>"
)]
#[command(after_help = "Examples:\n  \
    vsm import .mcp.json --out gate\n  \
    vsm import --out memory -- npx -y @modelcontextprotocol/server-memory\n  \
    vsm import https://shop.example/mcp --header 'Authorization: Bearer ${SHOP_TOKEN}'\n  \
    vsm import --check gate")]
#[command(group = clap::ArgGroup::new("task").required(true).args(["source", "command", "check", "update", "upgrade"]))]
pub struct Arguments {
    /// An MCP client's settings file, or the address of a server that speaks streamable HTTP
    #[arg(value_name = "SETTINGS | URL")]
    source: Option<String>,
    /// The command that starts the server, if it speaks stdio
    #[arg(last = true)]
    command: Vec<String>,
    /// Show what has changed at the servers of an imported machine or folder, and exit with 1 if anything has
    #[arg(long, value_name = "PATH", conflicts_with_all = ["name", "environment", "headers"])]
    check: Option<Option<PathBuf>>,
    /// Take those changes into the libraries and pins, and keep your rules and types
    #[arg(long, value_name = "PATH", conflicts_with_all = ["name", "environment", "headers"])]
    update: Option<Option<PathBuf>>,
    /// Rewrite a machine that an earlier vsm imported, or those in a folder, and keep its rules. It needs no server
    #[arg(long, value_name = "PATH", conflicts_with_all = ["out", "name", "environment", "headers"])]
    upgrade: Option<PathBuf>,
    /// The folder to write to. If it has an imported machine, the servers are added to that
    #[arg(long, value_name = "DIR", default_value = ".")]
    out: PathBuf,
    /// The name of the new machine, or of the server that is added to one [default: from the server's, or Gate]
    #[arg(long)]
    name: Option<String>,
    /// A variable for the command. What may be a credential goes to vsm.secrets.toml
    #[arg(long = "env", value_name = "NAME=VALUE", value_parser = |text: &str| pair(text, '='))]
    environment: Vec<(String, String)>,
    /// A header for the URL. What may be a credential goes to vsm.secrets.toml
    #[arg(long = "header", value_name = "NAME: VALUE", value_parser = |text: &str| pair(text, ':'))]
    headers: Vec<(String, String)>,
    /// How long a server has to start and list its tools
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = seconds)]
    timeout: Duration,
}

pub fn run(arguments: Arguments) -> Result<ExitCode, Failure> {
    if let Some(path) = &arguments.upgrade {
        return upgrade(path);
    }
    if let Some(path) = arguments.check.as_ref().or(arguments.update.as_ref()) {
        let path = path.as_ref().unwrap_or(&arguments.out);
        return update::run(path, arguments.update.is_some(), arguments.timeout);
    }
    let Arguments { environment, headers, .. } = &arguments;
    let misplaced = |flag, kind| Err(Failure::new(format!("`{flag}` goes only with a {kind}")).status(2));
    let is_url = |word: &str| word.starts_with("http://") || word.starts_with("https://");
    match (&arguments.source, &arguments.command[..]) {
        (None, [url]) | (Some(url), _) if is_url(url) => {
            if !environment.is_empty() {
                return misplaced("--env", "command");
            }
            add::one_server(&arguments, &Target::Url { url: url.clone(), headers: headers.clone() })
        }
        (Some(word), _) if !Path::new(word).exists() => {
            Err(Failure::new(format!("`{}` is neither a file nor a URL", excerpt(word)))
                .help("a URL begins with `http://` or `https://`, and a command goes after `--`")
                .status(2))
        }
        _ if !headers.is_empty() => misplaced("--header", "URL"),
        (Some(_), _) if !environment.is_empty() => misplaced("--env", "command"),
        (Some(settings), _) => add::from_settings(&arguments, Path::new(settings)),
        (None, words) => add::one_server(
            &arguments,
            &Target::Command { words: words.to_vec(), environment: environment.clone() },
        ),
    }
}

fn failure(error: ImportError) -> Failure {
    match error {
        ImportError::Config(error) => error.into(),
        error => with_help(&error),
    }
}

/// Writes nothing unless every machine can be upgraded. They may share a library, so all are read first.
fn upgrade(path: &Path) -> Result<ExitCode, Failure> {
    let mut files: Vec<(PathBuf, String)> = Vec::new();
    for source in load::sources(&[path.to_owned()])? {
        let machine = source.machine().map_err(|failure| failure.help("`vsm check` says why"))?;
        let mut own = import::upgrade(machine).map_err(|error| with_help(&error))?;
        let config = Path::new(&source.path).with_file_name("vsm.toml");
        let bindings = std::fs::read_to_string(&config).ok().filter(|_| !own.is_empty());
        own.extend(bindings.as_deref().and_then(import::upgrade_bindings).map(|text| (config, text)));
        own.retain(|(path, _)| files.iter().all(|(known, _)| known != path));
        files.extend(own);
    }
    for (path, text) in &files {
        if path.exists() {
            load::rewrite(path, text)?;
        } else {
            std::fs::write(path, text)
                .map_err(|error| Failure::new(format!("cannot write `{}`: {error}", path.display())))?;
        }
        output::print_exactly(format_args!("{}\n", path.display()));
    }
    if files.iter().any(|(path, _)| path.ends_with("vsm.toml")) {
        output::eprint(
            "Error -32602 no longer counts as a rejection, since some servers give it after acting.\n",
        );
    }
    output::eprint(if files.is_empty() { "There is nothing to upgrade.\n" } else { "Upgraded.\n" });
    Ok(ExitCode::SUCCESS)
}

fn pair(text: &str, separator: char) -> Result<(String, String), String> {
    let (name, value) =
        text.split_once(separator).ok_or(format!("expected a name, `{separator}` and a value"))?;
    Ok((name.trim().to_owned(), if separator == ':' { value.trim() } else { value }.to_owned()))
}
