//! `vsm import`: write a pass-through machine for an existing MCP server.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use vsm_core::show::excerpt;
use vsm_server::import::{self, Import, ImportError, Target};

use super::check::seconds;
use super::output::{self, counted};
use super::stored::{block_on, with_help};
use super::{Failure, load};

/// Read an MCP server's tools, and write a machine that passes them on, ready for your rules
#[derive(clap::Args)]
#[command(
    override_usage = "vsm import [OPTIONS] <URL>\n       vsm import [OPTIONS] -- <COMMAND>...\n       vsm import --upgrade <PATH>"
)]
#[command(after_help = "Examples:\n  \
    vsm import --out memory -- npx -y @modelcontextprotocol/server-memory\n  \
    vsm import https://shop.example/mcp --header 'Authorization: Bearer ${SHOP_TOKEN}'")]
pub struct Arguments {
    /// The server's address, if it speaks streamable HTTP
    #[arg(required_unless_present_any = ["command", "upgrade"], conflicts_with = "command")]
    url: Option<String>,
    /// The command that starts the server, if it speaks stdio
    #[arg(last = true)]
    command: Vec<String>,
    /// Rewrite a machine that an earlier vsm imported, or those in a folder, and keep its rules. It needs no server
    #[arg(long, value_name = "PATH", conflicts_with_all = ["url", "command", "out", "name", "environment", "headers"])]
    upgrade: Option<PathBuf>,
    /// The folder to write to. No file is overwritten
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
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = seconds)]
    timeout: Duration,
}

pub fn run(arguments: Arguments) -> Result<ExitCode, Failure> {
    if let Some(path) = &arguments.upgrade {
        return upgrade(path);
    }
    let here = std::env::current_dir()
        .and_then(|here| here.canonicalize())
        .map_err(|error| Failure::new(format!("cannot find the current folder: {error}")))?;
    let (target, out) = (arguments.target()?, &arguments.out);
    let info = block_on(async {
        target.describe(&here, arguments.timeout).await.map_err(|error| match error {
            ImportError::Config(error) => error.into(),
            error => with_help(&error),
        })
    })?;
    let whole_out = std::fs::create_dir_all(out).and_then(|()| out.canonicalize());
    // Paths in the command must go on meaning what they mean here.
    let folder = way(&whole_out.map_err(|error| unwritable(out, &error))?, &here);
    let import = Import::new(&info, &target, arguments.name.as_deref(), folder.as_deref());
    let paths = import.files.each_ref().map(|(name, _)| out.join(name));
    if let Some(taken) = paths.iter().find(|path| path.symlink_metadata().is_ok()) {
        return Err(Failure::new(format!("`{}` exists already, so nothing was written", taken.display()))
            .help("name another folder with `--out`"));
    }
    for (path, (name, text)) in paths.iter().zip(&import.files) {
        // What cannot be laid out is written all the same, and its errors are shown below.
        let laid_out = name.ends_with(".vsm").then(|| vsm_dsl::format(text).ok()).flatten();
        File::create_new(path)
            .and_then(|mut file| file.write_all(laid_out.as_ref().unwrap_or(text).as_bytes()))
            .map_err(|error| unwritable(path, &error))?;
        output::print_exactly(format_args!("{}\n", path.display()));
    }
    let [machine, ..] = &paths;
    load::machine(machine).map_err(|failure| failure.help("mend the lines above, or delete those tools"))?;
    arguments.summarise(&import, machine);
    Ok(ExitCode::SUCCESS)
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

impl Arguments {
    fn target(&self) -> Result<Target, Failure> {
        let misplaced = |flag, kind| Err(Failure::new(format!("`{flag}` goes only with a {kind}")).status(2));
        let is_url = |word: &str| word.starts_with("http://") || word.starts_with("https://");
        match (&self.url, &self.command[..]) {
            (None, [url]) | (Some(url), _) if is_url(url) => {
                if !self.environment.is_empty() {
                    return misplaced("--env", "command");
                }
                Ok(Target::Url { url: url.clone(), headers: self.headers.clone() })
            }
            (Some(word), _) => Err(Failure::new(format!("`{}` is not a URL", excerpt(word)))
                .help("a URL begins with `http://` or `https://`, and a command goes after `--`")
                .status(2)),
            _ if !self.headers.is_empty() => misplaced("--header", "URL"),
            (None, words) => {
                Ok(Target::Command { words: words.to_vec(), environment: self.environment.clone() })
            }
        }
    }

    fn summarise(&self, import: &Import, machine: &Path) {
        let (queries, effects) =
            (counted(import.queries, "query", "queries"), counted(import.effects, "effect", "effects"));
        output::eprint(format_args!("Imported {queries} and {effects}.\n"));
        import.remarks.iter().for_each(|remark| output::eprint(format_args!("{remark}\n")));
        for (name, _) in
            self.headers.iter().chain(&self.environment).filter(|(_, value)| !value.contains("${"))
        {
            let name = excerpt(name);
            output::eprint(format_args!(
                "vsm.toml holds the value of {name}. If it is a secret, put `${{NAME}}` there.\n"
            ));
        }
        output::eprint(format_args!(
            "Add your rules to {0}, then: vsm serve {0} --gate\n",
            machine.display()
        ));
    }
}

/// From the folder `from` to `to`, relative if one holds the other so that they can move together.
fn way(from: &Path, to: &Path) -> Option<PathBuf> {
    let way = match (from.strip_prefix(to), to.strip_prefix(from)) {
        (Ok(down), _) => down.iter().map(|_| "..").collect(),
        (_, Ok(down)) => down.to_owned(),
        _ => to.to_owned(),
    };
    (from != to).then_some(way)
}

fn unwritable(path: &Path, error: &io::Error) -> Failure {
    Failure::new(format!("cannot write `{}`: {error}", path.display()))
        .help("name another folder with `--out`")
}

fn pair(text: &str, separator: char) -> Result<(String, String), String> {
    let (name, value) =
        text.split_once(separator).ok_or(format!("expected a name, `{separator}` and a value"))?;
    Ok((name.trim().to_owned(), if separator == ':' { value.trim() } else { value }.to_owned()))
}
