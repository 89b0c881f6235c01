//! Runs the built binary.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

pub struct Finished {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap()
}

/// Runs `vsm` from the root of the repository.
pub fn vsm(arguments: &[&str]) -> Finished {
    vsm_in(root(), arguments, "")
}

pub fn vsm_in(folder: &Path, arguments: &[&str], input: &str) -> Finished {
    let binary = std::env::var_os("CARGO_BIN_EXE_vsm").expect("`cargo test` names the binary to vsm's tests");
    // No lemmas can be kept there, so no test depends on an earlier one.
    finish(Command::new(binary).args(arguments).current_dir(folder).env("XDG_CACHE_HOME", "/dev/null"), input)
}

pub fn finish(command: &mut Command, input: &str) -> Finished {
    let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = spawned.unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.get_program()));
    let mut stdin = child.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        // A command that fails early does not read its input.
        scope.spawn(move || stdin.write_all(input.as_bytes()).ok());
        child.wait_with_output().unwrap()
    });
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Finished {
        status: output.status.code().unwrap(),
        stdout: text(output.stdout),
        stderr: text(output.stderr),
    }
}

impl Finished {
    #[track_caller]
    pub fn says(&self, status: i32, words: &str) {
        let all = format!("{}{}", self.stdout, self.stderr);
        assert!(self.status == status && all.contains(words), "status {}: {all}", self.status);
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}\n{}{}", self.stdout, self.stderr))
    }
}

/// The files under a folder of the repository whose names end in `suffix`, as paths from its root.
pub fn files(folder: &str, suffix: &str) -> Vec<String> {
    let (mut pending, mut found) = (vec![PathBuf::from(folder)], Vec::new());
    while let Some(folder) = pending.pop() {
        for entry in std::fs::read_dir(root().join(&folder)).unwrap() {
            let path = folder.join(entry.unwrap().file_name());
            if root().join(&path).is_dir() {
                pending.push(path);
            } else {
                found.extend(path.to_str().filter(|path| path.ends_with(suffix)).map(str::to_owned));
            }
        }
    }
    assert!(!found.is_empty(), "no `{suffix}` files in `{folder}`");
    found.sort();
    found
}

pub fn read(path: &str) -> String {
    std::fs::read_to_string(root().join(path)).unwrap()
}

/// What a case's `// key: value` lines say.
pub fn expectations(path: &str, key: &str) -> Vec<String> {
    read(path)
        .lines()
        .filter_map(|line| line.strip_prefix(&format!("// {key}: ")))
        .map(str::to_owned)
        .collect()
}

/// A page's examples in one language.
pub fn blocks<'p>(page: &'p str, language: &str) -> Vec<&'p str> {
    let blocks: Vec<_> =
        page.split(&format!("```{language}\n")).skip(1).filter_map(|rest| rest.split("```").next()).collect();
    assert!(!blocks.is_empty(), "no `{language}` example");
    blocks
}
