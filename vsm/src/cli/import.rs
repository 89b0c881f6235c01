//! `vsm import`: write a pass-through machine for an existing MCP server.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use vsm_core::show::visible;
use vsm_runtime::import::{Import, ImportError, Offer, Target};

use super::output::{self, counted};
use super::stored::{block_on, with_help};
use super::{Failure, load};

/// Read an MCP server's tools, and write a machine that passes them on, ready for your rules
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  \
    vsm import --out memory -- npx -y @modelcontextprotocol/server-memory\n  \
    vsm import https://shop.example/mcp --header 'Authorization: Bearer ${SHOP_TOKEN}'")]
pub struct Arguments {
    /// The server's URL, or after `--` the command that starts it
    #[arg(required = true, value_name = "SERVER")]
    server: Vec<String>,
    /// The folder to write to
    #[arg(long, value_name = "DIR", default_value = ".")]
    out: PathBuf,
    /// The machine's name [default: from the server's]
    #[arg(long)]
    name: Option<String>,
    /// A variable for the command. It is written to vsm.toml, so give a secret as `${NAME}`
    #[arg(long = "env", value_name = "NAME=VALUE", value_parser = |text: &str| pair(text, '='))]
    environment: Vec<(String, String)>,
    /// A header for the URL. It is written to vsm.toml, so give a secret as `${NAME}`
    #[arg(long = "header", value_name = "NAME: VALUE", value_parser = |text: &str| pair(text, ':'))]
    headers: Vec<(String, String)>,
    /// How long the server has to start and list its tools
    #[arg(long, value_name = "SECONDS", default_value_t = 60)]
    timeout: u32,
    /// Replace files that exist, and so lose any rules in them
    #[arg(long)]
    force: bool,
}

pub fn run(arguments: Arguments) -> Result<ExitCode, Failure> {
    let here = std::env::current_dir()
        .and_then(|here| here.canonicalize())
        .map_err(|error| Failure::new(format!("cannot find the current folder: {error}")))?;
    let target = arguments.target(&here)?;
    let timeout = Duration::from_secs(arguments.timeout.into());
    let offer = block_on(async {
        Offer::fetch(&target, &here, timeout).await.map_err(|error| match error {
            ImportError::Config(error) => error.into(),
            error => with_help(&error),
        })
    })?;
    let import = Import::new(&offer, &target, arguments.name.as_deref());
    let paths = import.files.each_ref().map(|(name, _)| arguments.out.join(name));
    if let Some(taken) = paths.iter().find(|path| !arguments.force && path.symlink_metadata().is_ok()) {
        return Err(Failure::new(format!("`{}` exists already, so nothing was written", taken.display()))
            .help("choose another folder with `--out`, or replace it with `--force`"));
    }
    for (path, (_, text)) in paths.iter().zip(&import.files) {
        std::fs::create_dir_all(&arguments.out)
            .and_then(|()| std::fs::write(path, text))
            .map_err(|error| Failure::new(format!("cannot write `{}`: {error}", path.display())))?;
        output::print_exactly(format_args!("{}\n", path.display()));
    }
    let [machine, ..] = &paths;
    load::machine(machine).map_err(|failure| failure.help("mend the lines above, or delete those tools"))?;
    summarise(&import, machine);
    Ok(ExitCode::SUCCESS)
}

impl Arguments {
    fn target(&self, here: &Path) -> Result<Target, Failure> {
        let misplaced = |flag, kind| Err(Failure::new(format!("`{flag}` goes only with a {kind}")).status(2));
        match &self.server[..] {
            [url] if url.starts_with("http://") || url.starts_with("https://") => {
                if !self.environment.is_empty() {
                    return misplaced("--env", "command");
                }
                Ok(Target::Url { url: url.clone(), headers: self.headers.clone() })
            }
            _ if !self.headers.is_empty() => misplaced("--header", "URL"),
            words => {
                // Paths in the command must go on meaning what they mean here.
                let is_here = self.out.canonicalize().is_ok_and(|out| out == here);
                let folder = (!is_here).then(|| here.to_owned());
                Ok(Target::Command { words: words.to_vec(), environment: self.environment.clone(), folder })
            }
        }
    }
}

fn summarise(import: &Import, machine: &Path) {
    let (queries, effects) =
        (counted(import.queries, "query", "queries"), counted(import.effects, "effect", "effects"));
    output::eprint(format_args!("Imported {queries} and {effects}.\n"));
    if !import.untyped.is_empty() {
        let names = visible(&import.untyped.join(", "));
        output::eprint(format_args!("These are `Json`, which a rule cannot look into: {names}\n"));
    }
    output::eprint(format_args!("Add your rules to {0}, then: vsm serve {0} --gate\n", machine.display()));
}

fn pair(text: &str, separator: char) -> Result<(String, String), String> {
    let (name, value) =
        text.split_once(separator).ok_or(format!("expected a name, `{separator}` and a value"))?;
    Ok((name.trim().to_owned(), if separator == ':' { value.trim() } else { value }.to_owned()))
}
