//! Crates outside the checkout, with `vsm` as their one dependency, by git.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::support::{Finished, finish, read, root};

/// Kept between runs, with one build that all the crates share.
static SCRATCH: LazyLock<PathBuf> =
    LazyLock::new(|| Path::new(env!("CARGO_TARGET_TMPDIR")).join("dependents"));

/// The checkout as it stands, in one commit. Its date is fixed, so that the same files are not built again.
static REPOSITORY: LazyLock<PathBuf> = LazyLock::new(|| {
    let repository = empty(SCRATCH.join("vsm.git"));
    for arguments in ["init", "add --all", "commit --no-gpg-sign --no-verify --message snapshot"] {
        let mut git = Command::new("git");
        git.args(arguments.split(' ')).current_dir(root());
        git.env("GIT_DIR", &repository).env("GIT_WORK_TREE", root()).env_remove("GIT_INDEX_FILE");
        for role in ["AUTHOR", "COMMITTER"] {
            for (part, value) in [("NAME", "test"), ("EMAIL", "test@vsm.test"), ("DATE", "2026-01-01T00:00Z")]
            {
                git.env(format!("GIT_{role}_{part}"), value);
            }
        }
        let finished = finish(&mut git, "");
        assert_eq!(finished.status, 0, "{}", finished.stderr);
    }
    repository
});

pub struct Dependent {
    pub folder: PathBuf,
}

fn empty(folder: PathBuf) -> PathBuf {
    std::fs::remove_dir_all(&folder).ok();
    std::fs::create_dir_all(&folder).unwrap();
    folder
}

impl Dependent {
    /// `tables` are those of its manifest that name `vsm`, each with its features.
    pub fn new(name: &str, tables: &[(&str, &[&str])]) -> Self {
        let dependent = Self { folder: empty(SCRATCH.join(name)) };
        let url = url::Url::from_file_path(&*REPOSITORY).unwrap();
        // The project's own tests cover the latest edition.
        let mut manifest = format!(
            "[package]\nname = \"{name}\"\nedition = \"2021\"\n[workspace]\n[profile.dev]\ndebug = false\n"
        );
        for (table, features) in tables {
            manifest += &format!(
                "[{table}]\nvsm = {{ git = \"{url}\", default-features = false, features = {features:?} }}\n"
            );
        }
        // The same versions as the project's own build, so that nothing new is fetched.
        dependent.write("Cargo.toml", &manifest).write("Cargo.lock", &read("Cargo.lock"));
        dependent
    }

    pub fn write(&self, path: &str, text: &str) -> &Self {
        let path = self.folder.join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
        self
    }

    pub fn cargo(&self, arguments: &str) -> Finished {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["--quiet", "--color", "never"]).args(arguments.split(' ')).current_dir(&self.folder);
        finish(cargo.env("CARGO_TARGET_DIR", SCRATCH.join("target")), "")
    }

    /// What the command prints. It must succeed without a warning.
    pub fn output_of(&self, arguments: &str) -> String {
        let finished = self.cargo(arguments);
        assert_eq!((finished.status, finished.stderr.as_str()), (0, ""));
        finished.stdout
    }
}
