//! Builds `proofs/rig`, and compiles single files against the crates in it.

use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use serde_json::Value;

use crate::corpus::{root, scratch, unique};

pub static RIG: LazyLock<Build> = LazyLock::new(|| Build::of("rig", &[]));

/// One package of the rig, with its dependencies.
pub struct Build {
    package: &'static str,
    /// The file that each library and program was built to.
    pub artifacts: HashMap<String, PathBuf>,
}

impl Build {
    pub fn of(package: &'static str, environment: &[(&str, &str)]) -> Self {
        let mut build = cargo(&root().join("proofs/rig"), package);
        build.args(["build", "--locked", "--package", package, "--message-format=json-render-diagnostics"]);
        let messages = succeed(build.envs(environment.iter().copied()), "");
        let each = messages.lines().filter_map(|line| {
            let message: Value = serde_json::from_str(line).unwrap();
            Some((message["target"]["name"].as_str()?.to_owned(), message["filenames"][0].as_str()?.into()))
        });
        Self { package, artifacts: each.collect() }
    }

    /// Each dependency is the name that `source` uses, and that of a library. A warning is an error.
    pub fn rustc(&self, source: &Path, dependencies: &[(&str, &str)], output: &Path) -> Command {
        let mut rustc = Command::new("rustc");
        rustc
            .arg(source)
            .args(["--edition=2024", "--deny=warnings", "--crate-name=checked", "-o"])
            .arg(output);
        for (name, library) in dependencies {
            rustc.arg(format!("--extern={name}={}", self.artifacts[*library].display()));
        }
        rustc.arg("-L").arg(target(self.package).join("debug/deps"));
        rustc
    }

    pub fn type_check(&self, source: &Path, dependencies: &[(&str, &str)]) -> Command {
        let mut rustc = self.rustc(source, dependencies, &unique("rmeta"));
        rustc.args(["--crate-type=lib", "--emit=metadata"]);
        rustc
    }
}

fn target(package: &str) -> PathBuf {
    scratch().join(format!("target-{package}"))
}

/// It shares the build of this package of the rig.
pub fn cargo(folder: &Path, package: &str) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.arg("--quiet").current_dir(folder).env("CARGO_TARGET_DIR", target(package));
    cargo.env("CARGO_PROFILE_DEV_DEBUG", "false");
    cargo
}

/// What the program prints, or what it complains of.
pub fn run(command: &mut Command, input: &str) -> Result<String, String> {
    let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = spawned.unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.get_program()));
    // None of these programs prints much before it has read all its input.
    child.stdin.take().unwrap().write_all(input.as_bytes()).ok();
    let output = child.wait_with_output().unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}

pub fn succeed(command: &mut Command, input: &str) -> String {
    run(command, input).unwrap_or_else(|complaint| panic!("{command:?}\n{complaint:.3000}"))
}
