//! Imports servers into a folder: as a new machine, or into the one that is there.

use std::collections::BTreeMap;
use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use tokio::task::JoinSet;
use vsm_bindings::config::secrets::{self, Secrets};
use vsm_bindings::config::{Config, ConfigSource};
use vsm_core::show::excerpt;
use vsm_server::import::{
    self, BINDINGS_FILE, ClientSettings, Concealed, EntryKind, Import, ImportError, Summary, Target,
};

use super::{Arguments, failure};
use crate::cli::output::{self, counted};
use crate::cli::stored::block_on;
use crate::cli::{Failure, load};

/// The name of a machine for several servers, unless the user gives one.
const GATE: &str = "Gate";

pub fn one_server(arguments: &Arguments, target: &Target) -> Result<ExitCode, Failure> {
    let here = std::env::current_dir()
        .and_then(|here| here.canonicalize())
        .map_err(|error| Failure::new(format!("cannot find the current folder: {error}")))?;
    let (out, name) = (&arguments.out, arguments.name.as_deref());
    let existing = existing(out)?;
    let server = target.conceal(name.unwrap_or("server"), &here, &Secrets::read(out)?);
    let info = block_on(async { server.describe(&here, arguments.timeout).await.map_err(failure) })?;
    let alias = existing.is_some().then(|| import::alias(name, &info.name));
    let mut import = existing.unwrap_or_else(|| Import::new(name, &info.name));
    // Paths in the command must go on meaning what they mean here.
    let summary = import.add(alias.as_deref(), &info, &server, way(&made(out)?, &here).as_deref());
    let machine = write(&import, out, alias.is_some())?;
    summarise(&summary, alias.as_deref());
    advise(&import, &machine);
    Ok(ExitCode::SUCCESS)
}

/// A server that cannot be imported is left out and named, and the command then fails.
pub fn from_settings(arguments: &Arguments, path: &Path) -> Result<ExitCode, Failure> {
    let (settings, out) = (ClientSettings::read(path).map_err(failure)?, &arguments.out);
    let (existing, mut secrets) = (existing(out)?, Secrets::read(out)?);
    let (mut wanted, mut failed, mut guarded) = (Vec::new(), Vec::new(), Vec::new());
    for entry in &settings.entries {
        let name = excerpt(&entry.name);
        match &entry.kind {
            EntryKind::Disabled => output::eprint(format_args!("Skipped `{name}`, which is disabled.\n")),
            EntryKind::Gate => output::eprint(format_args!("Skipped `{name}`, which is a gate already.\n")),
            EntryKind::Unreadable(reason) => failed.push(format!("`{name}`: {reason}")),
            EntryKind::Server(launch)
                if existing.is_some() && out.join(import::library_file(&entry.alias)).exists() =>
            {
                output::eprint(format_args!(
                    "Skipped `{name}`, since the folder has `{}` already.\n",
                    entry.alias
                ));
                guarded.push((name, launch));
            }
            EntryKind::Server(launch) => {
                let server = launch.target.conceal(&entry.alias, &launch.folder, &secrets);
                secrets = server.secrets.clone();
                wanted.push((entry, launch, server));
            }
        }
    }
    let described = block_on(async {
        let mut tasks = JoinSet::new();
        for (position, (_, launch, server)) in wanted.iter().enumerate() {
            let (server, folder, timeout) =
                (Concealed::clone(server), launch.folder.clone(), arguments.timeout);
            tasks.spawn(async move { (position, server.describe(&folder, timeout).await) });
        }
        Ok(tasks.join_all().await.into_iter().collect::<BTreeMap<_, _>>())
    })?;

    let is_there = existing.is_some();
    let mut import = existing.unwrap_or_else(|| Import::new(arguments.name.as_deref().or(Some(GATE)), ""));
    let mut summaries = Vec::new();
    for ((entry, launch, server), info) in wanted.iter().zip(described.into_values()) {
        let name = excerpt(&entry.name);
        match info {
            Ok(info) => {
                let folder = way(&made(out)?, &launch.folder);
                summaries
                    .push((import.add(Some(&entry.alias), &info, server, folder.as_deref()), &entry.alias));
                guarded.push((name, launch));
            }
            Err(error) => failed.push(format!("`{name}`: {}", reason(&error, launch.is_sse))),
        }
    }
    if !summaries.is_empty() {
        let machine = write(&import, out, is_there)?;
        summaries.iter().for_each(|(summary, alias)| summarise(summary, Some(alias)));
        advise(&import, &machine);
        let names: Vec<_> = guarded.iter().map(|(name, _)| format!("`{name}`")).collect();
        let variables = guarded.iter().flat_map(|(_, launch)| launch.variables.clone()).collect();
        let gate =
            settings.replacement(import.machine.0.trim_end_matches(".vsm"), &command(&machine), &variables);
        output::eprint(format_args!(
            "In {}, replace {} with this entry:\n{gate:#}\n",
            path.display(),
            names.join(", ")
        ));
    } else if failed.is_empty() {
        output::eprint("There is no server to add.\n");
    }
    if failed.is_empty() {
        return Ok(ExitCode::SUCCESS);
    }
    let count = counted(failed.len(), "server was", "servers were");
    Err(Failure::new(format!("{count} left out, and no rule will apply there\n  {}", failed.join("\n  ")))
        .help("mend that, and run the same command again: it adds only the servers that the folder lacks"))
}

fn reason(error: &ImportError, is_sse: bool) -> String {
    let text = error.to_string();
    let cause = text.split("\nhelp: ").next().unwrap_or_default();
    match error {
        ImportError::TooSlow(_) => format!("{cause}; if it is slow to start, raise `--timeout`"),
        ImportError::Unreachable(_) if is_sse => {
            format!("{cause}; vsm speaks streamable HTTP, and not `sse`")
        }
        _ => cause.to_owned(),
    }
}

/// The machine that is right in `out`, if it has one and a `vsm.toml` that names an MCP server.
fn existing(out: &Path) -> Result<Option<Import>, Failure> {
    let bindings =
        std::fs::read_to_string(out.join(BINDINGS_FILE)).ok().filter(|text| text.contains("[mcp."));
    let Some(bindings) = bindings else { return Ok(None) };
    let mut files = load::files(out)?;
    files.retain(|file| file.parent() == Some(out));
    let mut machines = load::sources(&files)?;
    machines.retain(|source| !source.compilation.is_library);
    match &machines[..] {
        [] => Ok(None),
        [only] => {
            let machine = only.machine().map_err(|failure| failure.help("`vsm check` says why"))?;
            Ok(Some(Import::onto(machine, bindings)))
        }
        _ => Err(Failure::new(format!("`{}` holds several machines", out.display()))
            .help("name a folder with one machine or none, with `--out`")),
    }
}

/// Gives the machine's path. `is_there` says that the machine and its `vsm.toml` are to be added to.
fn write(import: &Import, out: &Path, is_there: bool) -> Result<PathBuf, Failure> {
    let (machine, bindings) = (out.join(&import.machine.0), out.join(BINDINGS_FILE));
    let libraries = import.libraries.iter().map(|(name, text)| (out.join(name), text, false));
    let files = [(machine.clone(), &import.machine.1, is_there)].into_iter().chain(libraries);
    let files: Vec<_> = files.chain([(bindings.clone(), &import.bindings, is_there)]).collect();
    let taken = files.iter().find(|(path, _, is_there)| !is_there && path.symlink_metadata().is_ok());
    let help = match is_there {
        true => "give the server another `--name`, or take its changes with `--update`",
        false => "name another folder with `--out`",
    };
    if let Some((path, ..)) = taken {
        return Err(
            Failure::new(format!("`{}` exists already, so nothing was written", path.display())).help(help)
        );
    }
    if Config::parse(&ConfigSource { path: bindings.clone(), text: import.bindings.clone() }).is_err() {
        let message =
            format!("`{}` has a mistake, or that server already, so nothing was written", bindings.display());
        return Err(Failure::new(message).help(help));
    }
    if !import.secrets.is_empty() {
        keep_secrets(out, &import.secrets)
            .map_err(|error| unwritable(&out.join(secrets::FILE_NAME), &error))?;
    }
    // The machine comes last, so that a failure leaves it as it was.
    for (path, text, is_there) in files.iter().rev() {
        if *is_there {
            load::rewrite(path, text)?;
        } else {
            let written = File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes()));
            written.map_err(|error| unwritable(path, &error))?;
        }
    }
    files.iter().for_each(|(path, ..)| output::print_exactly(format_args!("{}\n", path.display())));
    load::machine(&machine).map_err(|failure| failure.help("mend the lines above, or delete those tools"))?;
    Ok(machine)
}

/// Git is told to ignore the file before it is written, and only its owner may read it.
fn keep_secrets(out: &Path, lines: &str) -> io::Result<()> {
    let append = |path: &Path, lines: &str, options: &mut OpenOptions| {
        let is_ended =
            std::fs::read(path).ok().is_none_or(|old| old.last().is_none_or(|last| *last == b'\n'));
        write!(options.create(true).append(true).open(path)?, "{}{lines}", if is_ended { "" } else { "\n" })
    };
    let ignored = out.join(".gitignore");
    if !std::fs::read_to_string(&ignored).is_ok_and(|text| text.lines().any(|it| it == secrets::FILE_NAME)) {
        append(&ignored, &format!("{}\n", secrets::FILE_NAME), &mut OpenOptions::new())?;
    }
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    append(&out.join(secrets::FILE_NAME), lines, &mut options)
}

fn summarise(summary: &Summary, alias: Option<&str>) {
    let queries = counted(summary.queries, "query", "queries");
    let effects = counted(summary.effects, "effect", "effects");
    let named = alias.map(|alias| format!(" as `{alias}`")).unwrap_or_default();
    output::eprint(format_args!("Imported {queries} and {effects}{named}.\n"));
    summary.remarks.iter().for_each(|remark| output::eprint(format_args!("{remark}\n")));
}

fn advise(import: &Import, machine: &Path) {
    if !import.secrets.is_empty() {
        let file = machine.with_file_name(secrets::FILE_NAME);
        output::eprint(format_args!(
            "What may be a credential is in {}, which git ignores.\n",
            file.display()
        ));
    }
    output::eprint(format_args!("Add your rules to {0}, then: vsm serve {0} --gate\n", machine.display()));
}

/// The command that serves the gate, fit to be run from any folder.
fn command(machine: &Path) -> Vec<String> {
    let whole = |path: &Path| std::path::absolute(path).as_deref().unwrap_or(path).display().to_string();
    let program = std::env::current_exe().map_or_else(|_| "vsm".to_owned(), |program| whole(&program));
    vec![program, "serve".to_owned(), whole(machine), "--gate".to_owned()]
}

/// The folder's real path, once it is there.
fn made(out: &Path) -> Result<PathBuf, Failure> {
    std::fs::create_dir_all(out).and_then(|()| out.canonicalize()).map_err(|error| unwritable(out, &error))
}

/// From the folder `from` to `to`, relative if one is within the other or its parent, so that they can move together.
fn way(from: &Path, to: &Path) -> Option<PathBuf> {
    let beside = from.parent().filter(|it| it.parent().is_some()).and_then(|it| to.strip_prefix(it).ok());
    let way = match (from.strip_prefix(to), to.strip_prefix(from), beside) {
        (Ok(down), ..) => down.iter().map(|_| "..").collect(),
        (_, Ok(down), _) => down.to_owned(),
        (.., Some(down)) => Path::new("..").join(down),
        _ => to.to_owned(),
    };
    (from != to).then_some(way)
}

fn unwritable(path: &Path, error: &io::Error) -> Failure {
    Failure::new(format!("cannot write `{}`: {error}", path.display()))
        .help("name another folder with `--out`")
}
