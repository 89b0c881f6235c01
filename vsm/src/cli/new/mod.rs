//! `vsm new`.

use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use heck::{ToSnakeCase as _, ToUpperCamelCase as _};

use super::{Failure, output};

/// For a folder whose name makes no good machine name.
const USUAL_NAME: &str = "Workflow";
/// A tool's name holds the machine's and a transition's, and clients take 64 characters of ASCII.
const LONGEST_NAME: usize = 32;

/// Write a working machine, with a test and its vsm.toml.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  vsm new purchases && vsm check purchases")]
pub struct Arguments {
    /// The folder, which is made if need be. The machine is named after it, and no file is overwritten.
    folder: PathBuf,
}

pub fn run(Arguments { folder }: Arguments) -> Result<ExitCode, Failure> {
    let unwritable = |path: &Path, error: std::io::Error| {
        Failure::new(format!("cannot write `{}`: {error}", path.display()))
    };
    let whole = std::fs::create_dir_all(&folder).and_then(|()| folder.canonicalize());
    let whole = whole.map_err(|error| unwritable(&folder, error))?;
    let (name, text) = machine_for(&whole.file_name().unwrap_or_default().to_string_lossy());
    let file = format!("{}.vsm", name.to_snake_case());
    let files = [(folder.join(&file), text.as_str()), (folder.join("vsm.toml"), include_str!("vsm.toml"))];
    if let Some((taken, _)) = files.iter().find(|(path, _)| path.symlink_metadata().is_ok()) {
        return Err(Failure::new(format!("`{}` exists already", taken.display())).help("name a new folder"));
    }
    for (path, text) in &files {
        let written = std::fs::File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes()));
        written.map_err(|error| unwritable(path, error))?;
    }
    output::print(format_args!(
        "Wrote {file} and vsm.toml in {}. From there:\n\n  \
         vsm check {file}    proves it\n  \
         vsm test {file}     runs its test\n  \
         vsm run {file}      lets you take its steps\n  \
         vsm serve {file}    serves it over MCP\n",
        folder.display()
    ));
    Ok(ExitCode::SUCCESS)
}

/// The machine's name and text.
fn machine_for(folder: &str) -> (String, String) {
    let named = |name: &str| (name.to_owned(), include_str!("machine.vsm").replace("Template", name));
    let is_valid = |(name, text): &(String, String)| {
        name.is_ascii()
            && name.len() <= LONGEST_NAME
            && !vsm_dsl::compile("", text, &mut |_| Err(String::new())).has_errors()
    };
    Some(named(&folder.to_upper_camel_case())).filter(is_valid).unwrap_or_else(|| named(USUAL_NAME))
}
