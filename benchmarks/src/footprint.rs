//! What `vsm` adds to another crate's build.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use anyhow::{Context as _, Result, ensure};

use crate::process::{measure, output_of};
use crate::table;

const FEATURES: [&[&str]; 3] = [&[], &["server"], &["sqlite"]];

/// Builds the README's example from nothing, as a debug build with Cargo's default settings.
pub fn run(root: &Path) -> Result<()> {
    let readme = std::fs::read_to_string(root.join("README.md"))?;
    let block = |language: &str| readme.split(&format!("```{language}\n")).nth(1)?.split("```").next();
    let example = block("vsm").zip(block("rust")).context("the README has no example")?;
    let rows = FEATURES.into_iter().map(|features| row(root, example, features));
    table::print(
        ["Features", "Crates", "Clean build", "After an edit to the machine"],
        &rows.collect::<Result<Vec<_>>>()?,
    );
    Ok(())
}

fn row(root: &Path, (source, program): (&str, &str), features: &[&str]) -> Result<[String; 4]> {
    let scratch = tempfile::tempdir()?;
    let (folder, machine) = (scratch.path(), "payout.vsm");
    let dependency =
        format!("path = {:?}, default-features = false, features = {features:?}", root.join("vsm"));
    let manifest =
        format!("[package]\nname = \"shop\"\nedition = \"2024\"\n[dependencies]\nvsm = {{ {dependency} }}\n");
    std::fs::create_dir(folder.join("src"))?;
    std::fs::write(folder.join("Cargo.toml"), manifest)?;
    std::fs::write(folder.join("src/main.rs"), program)?;
    std::fs::write(folder.join(machine), source)?;
    std::fs::copy(root.join("Cargo.lock"), folder.join("Cargo.lock"))?;
    let cargo = |arguments: &str| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.arg("--quiet").args(arguments.split(' ')).current_dir(folder);
        cargo.env("CARGO_TARGET_DIR", folder.join("target")).env_remove("CARGO_INCREMENTAL");
        cargo
    };
    // This also fetches the crates, which keeps the network out of the times.
    let tree = output_of(&mut cargo("tree --prefix none"))?;
    let crates: BTreeSet<Vec<_>> =
        tree.lines().skip(1).map(|line| line.split(' ').take(2).collect()).collect();
    let clean = measure(&mut cargo("build"), 1)?;
    std::fs::write(folder.join(machine), source.replace("= 100.00", "= 90.00"))?;
    let edited = measure(&mut cargo("build"), 1)?;
    ensure!(clean.has_succeeded && edited.has_succeeded, "the example did not build");
    Ok([
        features.first().map_or("none".to_owned(), |feature| format!("`{feature}`")),
        crates.len().to_string(),
        format!("{:.0} CPU seconds", clean.cpu_seconds),
        format!("{:.1} CPU seconds", edited.cpu_seconds),
    ])
}
