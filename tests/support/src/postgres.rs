//! A PostgreSQL server of the test's own, with TLS, on a free loopback port.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

/// It stops when dropped.
pub struct PostgresServer {
    folder: TempDir,
    port: u16,
}

impl PostgresServer {
    pub fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o777)).unwrap();
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let server = Self { folder, port };
        server.run(&program("initdb"), "-D data -U vsm -A trust -E UTF8 --no-locale --no-sync".split(' '));
        server.certify("localhost", "data/server");
        server.resume();
        server
    }

    pub fn url(&self) -> String {
        format!("postgres://vsm@localhost:{}/postgres", self.port)
    }

    pub fn certificate(&self) -> PathBuf {
        self.folder.path().join("data/server.crt")
    }

    /// Makes a certificate that `name` has signed for itself, and gives it with its key.
    pub fn issue_certificate(&self, name: &str) -> (PathBuf, PathBuf) {
        self.certify(name, name);
        ["crt", "key"].map(|extension| self.folder.path().join(name).with_extension(extension)).into()
    }

    /// Puts `rules` first in `pg_hba.conf`, and trusts the client certificates that `authority` signed.
    pub fn admit(&self, rules: &str, authority: &Path) {
        let path = self.folder.path().join("data/pg_hba.conf");
        fs::write(&path, format!("{rules}\n{}", fs::read_to_string(&path).unwrap())).unwrap();
        self.sql(&format!("ALTER SYSTEM SET ssl_ca_file = '{}'", authority.display()));
        self.restart();
    }

    /// Runs a statement and gives what it printed.
    pub fn sql(&self, statement: &str) -> String {
        self.run(&program("psql"), [&self.url(), "-XAtc", statement])
    }

    pub fn crash(&self) {
        self.run(&program("pg_ctl"), "-D data -m immediate stop".split(' '));
    }

    pub fn restart(&self) {
        self.run(&program("pg_ctl"), "-D data -m fast stop".split(' '));
        self.resume();
    }

    /// Kills one of the server's processes. The server stays up, but ends every session and recovers.
    pub fn crash_and_recover(&self) {
        let find = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'";
        let victim = self.sql(find);
        self.run(Path::new("sh"), ["-c", &format!("kill -KILL {victim}")]);
        let has_recovered = (0..600).any(|_| {
            std::thread::sleep(std::time::Duration::from_millis(100));
            let found = self.command(&program("psql")).args([&self.url(), "-XAtc", find]).output().unwrap();
            !["", &victim].contains(&String::from_utf8_lossy(&found.stdout).trim())
        });
        assert!(has_recovered);
    }

    pub fn resume(&self) {
        let options = format!("-p {} -h 127.0.0.1 -k '' -c ssl=on -c synchronous_commit=off", self.port);
        self.run(&program("pg_ctl"), ["-D", "data", "-l", "log", "-o", &options, "start"]);
    }

    fn certify(&self, name: &str, file: &str) {
        let request = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} \
             -addext subjectAltName=DNS:{name} -addext basicConstraints=CA:FALSE -keyout {file}.key -out {file}.crt"
        );
        self.run(Path::new("openssl"), request.split(' '));
    }

    fn run<'a>(&self, program: &Path, arguments: impl IntoIterator<Item = &'a str>) -> String {
        let output = self.command(program).args(arguments).output();
        let output = output.unwrap_or_else(|error| panic!("cannot run {}: {error}", program.display()));
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    }

    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.folder.path()).env("HOME", self.folder.path());
        if self.folder.path().metadata().unwrap().uid() == 0 {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

impl Drop for PostgresServer {
    fn drop(&mut self) {
        self.command(&program("pg_ctl")).args("-D data -m immediate stop".split(' ')).output().ok();
    }
}

/// Debian keeps these off the `PATH`.
fn program(name: &str) -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let installed =
        versions.map(|version| version.path().join("bin")).filter(|bin| bin.join("initdb").exists());
    installed.max().unwrap_or_default().join(name)
}
