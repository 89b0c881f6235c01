//! Clients' settings, as people have them, become stanzas that hold no credential.

use std::fs;

use vsm_bindings::config::secrets::Secrets;
use vsm_server::import::{ClientSettings, EntryKind, Import};

use crate::folder::server;

/// What becomes of each entry, then the servers' stanzas, and then the secrets.
fn imported(file: &str, text: &str) -> [String; 3] {
    let root = tempfile::tempdir().unwrap();
    let project = root.path().canonicalize().unwrap();
    fs::create_dir_all(project.join(".vscode")).unwrap();
    fs::write(project.join(".env"), "# Mine\nexport DB_PW='hidden $1'\n").unwrap();
    fs::write(project.join(file), text).unwrap();
    let (mut import, mut entries) = (Import::new(None, ""), String::new());
    for entry in ClientSettings::read(&project.join(file)).unwrap().entries {
        let what = match entry.kind {
            EntryKind::Server(launch) => {
                let concealed = launch.target.conceal(&entry.alias, &launch.folder, &Secrets::default());
                import.add(Some(&entry.alias), &server(serde_json::json!([])), &concealed, None);
                format!("in {}, reading {:?}", launch.folder.display(), launch.variables)
            }
            EntryKind::Disabled => "disabled".to_owned(),
            EntryKind::Gate => "a gate".to_owned(),
            EntryKind::Unreadable(reason) => reason,
        };
        entries += &format!("{} as {}: {what}\n", entry.name, entry.alias);
    }
    let stanzas: Vec<_> = import.bindings.split("\n\n").filter(|it| it.starts_with("[mcp.")).collect();
    [entries, stanzas.join("\n"), import.secrets]
        .map(|text| text.replace(project.to_str().unwrap(), "PROJECT"))
}

#[test]
fn the_settings_of_vs_code() {
    let settings = r#"{
        // Asked for at each start.
        "inputs": [{"id": "api-key", "type": "promptString", "password": true}],
        "servers": {
            "files": {"type": "stdio", "command": "npx", "args": ["-y", "files@2026.8.31", "${workspaceFolder}/docs", 7,],},
            /* Two that come to one name. */
            "My Shop": {"url": "https://shop.test/mcp", "headers": {"Authorization": "Bearer ${input:api-key}"}},
            "my-shop": {"command": "shop --port 80", "cwd": "${workspaceFolder}/shop", "envFile": ".env",
                        "env": {"USER_NAME": "${env:LOGNAME}", "DEBUG": true, "GONE": null, "FORM": "${not one}"}},
            "日本": {"command": "x", "disabled": true},
            "in": {"command": "/opt/vsm", "args": ["serve", "gate", "--gate"]},
            "7": {"args": []},
        },
    }"#;
    insta::assert_snapshot!(imported(".vscode/mcp.json", &format!("\u{feff}{settings}")).join("\n"));
}

#[test]
fn no_credential_stays_in_a_stanza_wherever_it_was_written() {
    let settings = r#"{"mcpServers": {
        "a": {"command": "a", "env": {"GITHUB_TOKEN": "hidden", "WHO": "hidden", "PIN_KEY": "12", "T": "${T:-hidden}"}},
        "b": {"command": "b", "args": ["--api-key", "hidden", "--token=hidden", "postgres://ann:hidden@db.test/x"]},
        "c": {"command": "c", "args": ["-e", "DB=hidden", "--header", "X-Who: hidden", "sk-hidden-and-more"]},
        "d": {"command": "d", "args": ["-c", "SECRET=hidden run ${HOME}", "{\"apiKey\": \"hidden\"}", "a1b2c3d4e5f6hidden"]},
        "e": {"url": "https://e.test/mcp?k=hidden", "headers": {"X-Who": "hidden", "Cookie": "sid=hidden; who=${WHO}"}},
        "f": {"serverUrl": "https://f.test/s/0a1b2c3d4e5fhidden/mcp"},
        "g": {"command": "g", "args": ["--db=mysql://ann:hidden@${HOST}/x"], "env": {"URL": "ann:hidden@${HOST}"}}
    }}"#;
    let [entries, stanzas, secrets] = imported(".mcp.json", settings);
    assert!(!(entries + &stanzas).contains("hidden"), "{stanzas}");
    assert_eq!(secrets.matches("hidden").count(), settings.matches("hidden").count(), "{secrets}");
}

#[test]
fn settings_that_cannot_be_read_are_not_quoted() {
    let root = tempfile::tempdir().unwrap();
    let path = root.path().join("mcp.json");
    for (text, expected) in [
        ("{\n\"mcpServers\": {\"a\": {\"env\": {\"T\": \"hidden\" \"U\": 1}}}}", "at line 2"),
        ("{\"theme\": \"hidden\"}", "no server under `mcpServers`"),
        ("[\"hidden\"]", "no server under `mcpServers`"),
    ] {
        fs::write(&path, text).unwrap();
        let error = ClientSettings::read(&path).err().unwrap().to_string();
        assert!(error.contains(expected) && !error.contains("hidden"), "{error}");
    }
}
