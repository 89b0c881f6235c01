//! What `vsm serve --http` refuses to start with, and whom it lets in without `[auth]`. `tests/clients` tests the rest.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use crate::support::{read, vsm_in};

const MACHINE: &str =
    "machine Door; role guard; state Shut; final state Open; start -> Shut; transition open: Shut -> Open;";

/// What it prints for this address and these files, having made no store.
fn refusal(address: &str, files: &[(&str, &str)]) -> String {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [("door.vsm", MACHINE)].iter().chain(files) {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    let mut arguments = vec!["serve", "door.vsm", "--http", address, "--store", "sqlite:store.db"];
    arguments.extend(files.iter().map(|(name, _)| *name).filter(|name| name.ends_with(".vsm")));
    let ended = vsm_in(folder.path(), &arguments, "");
    assert_eq!((ended.status, &*ended.stdout), (1, ""), "{}", ended.stderr);
    assert!(!folder.path().join("store.db").exists());
    let errors = &ended.stderr[ended.stderr.find("error").unwrap()..];
    errors.replace(&format!("{}/", folder.path().canonicalize().unwrap().display()), "")
}

#[test]
fn nothing_beyond_loopback_is_served_without_auth() {
    for address in ["0.0.0.0:0", "[::]:0"] {
        assert!(refusal(address, &[]).contains("there is no `[auth]`"), "{address}");
    }
    for line in ["url = 'https://vsm.test'", "allowed_hosts = ['vsm.test']"] {
        let errors = refusal("127.0.0.1:0", &[("vsm.toml", &format!("[http]\n{line}"))]);
        assert!(errors.contains("`vsm.test` can be reached from other computers"), "{errors}");
    }
}

#[test]
fn an_address_that_cannot_be_had_is_named() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    for address in [&format!("127.0.0.1:{port}"), &port, "127.0.0.1", "127.0.0.1:65536"] {
        assert!(refusal(address, &[]).contains(&format!("cannot listen on `{address}`")), "{address}");
    }
}

#[test]
fn mistakes_of_form_are_pointed_at() {
    let config = "[http]\nrequests_per_minut = 5\nmax_body_bytes = 1\n\n[[auth.tokens]]\ntoken = 'x'\nrole = 'agent'\n\n\
                  [auth.jwt]\nissuer = 'https://id.test'\nroles_claim = 'groups'\n";
    let errors =
        [config, "[auth]\n", "[auth.tokens]\nann = 'x'\n"].map(|text| refusal("0", &[("vsm.toml", text)]));
    insta::assert_snapshot!(errors.join("\n"));
}

#[test]
fn settings_that_would_be_unsafe_are_pointed_at() {
    let config = "[http]\nurl = 'https://vsm.test/mcp'\nallowed_origins = ['https://*.test']\nallowed_hosts = ['vsm.test:80']\n\
                  [auth]\ntokens = [\n\
                  { token = 'short', caller = 'ann', roles = ['agent'] },\n\
                  { token = '0123456789abcdef', caller = 'ann', roles = ['agent', 'user'] },\n\
                  { token = 'fedcba9876543210', caller = 'bob', roles = ['agent'] },\n\
                  { token = 'fedcba9876543210', caller = 'mia', roles = ['guard'] },\n]\n\
                  jwt = { issuer = 'https://id.test', keys = 'keys.json' }\n";
    insta::assert_snapshot!(refusal("0", &[("vsm.toml", config), ("keys.json", r#"{"keys": []}"#)]));
    let in_the_clear = "[auth.jwt]\nissuer = 'https://id.test'\nkeys = 'http://id.test/keys'";
    assert!(refusal("0", &[("vsm.toml", in_the_clear)]).contains("use `https://`"));
}

#[test]
fn a_server_has_one_set_of_settings() {
    let gate = MACHINE.replace("Door", "Gate");
    let files = [("vsm.toml", "[http]"), ("other/vsm.toml", "[http]"), ("other/gate.vsm", &*gate)];
    assert!(refusal("0", &files).contains("both `vsm.toml` and `other/vsm.toml` have"));
}

#[test]
fn the_manuals_settings_are_well_formed() {
    let page = read("docs/http.md");
    let blocks = page.split("```toml\n").skip(1).filter_map(|rest| rest.split("```").next());
    // Each variable's name serves as its value, and the address, which is looked at last, is the only mistake.
    let config = blocks.collect::<String>().replace("${", "the-value-of-{");
    assert!(config.contains("[auth.jwt]"));
    let errors = refusal("127.0.0.1:65536", &[("vsm.toml", &config)]);
    assert!(errors.contains("cannot listen"), "{errors}");
}

struct Served {
    child: Child,
    address: String,
    /// What follows `/mcp` in the printed URL.
    suffix: String,
}

impl Served {
    fn start(folder: &Path, flags: &str) -> Self {
        std::fs::write(folder.join("door.vsm"), MACHINE).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_vsm"));
        command.args(["serve", "door.vsm", "--http", "0"]).args(flags.split(' ')).current_dir(folder);
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let url = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let (address, suffix) = url.strip_prefix("http://").unwrap().split_once("/mcp").unwrap();
        Self { child, address: address.to_owned(), suffix: suffix.to_owned() }
    }

    /// The status of an `initialize` at `/mcp`, and of a `GET` at any other path.
    fn status(&self, target: &str, header: &str) -> u16 {
        let initialize = r#"{"jsonrpc": "2.0", "id": 1, "method": "initialize", "params":
            {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}}"#;
        let (method, body) = if target.starts_with("/mcp") { ("POST", initialize) } else { ("GET", "") };
        let request = format!(
            "{method} {target} HTTP/1.0\r\nHost: localhost\r\n{header}Content-Type: application/json\r\n\
             Accept: application/json, text/event-stream\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        );
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        BufReader::new(stream).lines().next().unwrap().unwrap()[9..12].parse().unwrap()
    }

    fn into_log(mut self) -> String {
        let mut log = String::new();
        self.child.kill().unwrap();
        self.child.stderr.take().unwrap().read_to_string(&mut log).unwrap();
        log
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

#[test]
fn without_auth_only_the_printed_address_gets_in_and_no_log_holds_a_way_in() {
    let folder = tempfile::tempdir().unwrap();
    let other = Served::start(folder.path(), "--store sqlite:other.db");
    let suffixes = ["text", "json"].map(|format| {
        let flags = format!("--store sqlite:store.db --log-level debug --log-format {format}");
        let served = Served::start(folder.path(), &flags);
        let suffix = served.suffix.clone();
        let secret = suffix.strip_prefix('/').unwrap();
        assert_eq!(served.status(&format!("/mcp{suffix}"), ""), 200);
        for wrong in ["", &suffix[..suffix.len() - 1], &other.suffix] {
            assert_eq!(served.status(&format!("/mcp{wrong}"), ""), 403, "{wrong}");
        }
        let bearer = format!("Authorization: Bearer {secret}\r\n");
        assert_eq!((served.status("/metrics", ""), served.status("/metrics", &bearer)), (403, 200));
        assert_eq!(served.status("/healthz", ""), 200);
        // It is the agent's, so it signs nobody in.
        assert_eq!(served.status("/inbox", &bearer), 401);
        let log = served.into_log();
        assert!(log.contains("`vsm login`") && !log.contains(secret) && !log.contains("code="), "{log}");
        suffix
    });
    assert_eq!(suffixes[0], suffixes[1]);
}

#[test]
fn the_secret_can_be_left_out() {
    let folder = tempfile::tempdir().unwrap();
    let served = Served::start(folder.path(), "--store sqlite:store.db --no-url-secret");
    assert_eq!((served.suffix.as_str(), served.status("/mcp", "")), ("", 200));
}
