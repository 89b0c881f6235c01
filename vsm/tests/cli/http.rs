//! What `vsm serve --http` refuses to start with. `tests/clients/node` tests the running server.

use std::net::TcpListener;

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
