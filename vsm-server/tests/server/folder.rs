//! A folder that an import has written, for a server that is only a list of tools.

use std::fs;
use std::path::Path;

use serde_json::Value;
use vsm_bindings::config::secrets::Secrets;
use vsm_bindings::config::{Config, ConfigSource};
use vsm_core::Machine;
use vsm_server::import::{Import, ServerInfo, Target};

pub struct Folder {
    root: tempfile::TempDir,
    pub remarks: Vec<String>,
}

pub fn server(tools: Value) -> ServerInfo {
    ServerInfo {
        name: "mcp-shop-server".to_owned(),
        tools: serde_json::from_value(tools).unwrap(),
        ..ServerInfo::default()
    }
}

impl Folder {
    /// Its machine is `shop.vsm`.
    pub fn imported(tools: Value) -> Self {
        Self::of_servers(vec![(None, tools)])
    }

    pub fn of_servers(servers: Vec<(Option<&str>, Value)>) -> Self {
        let target = Target::Url { url: "http://shop.test/mcp".to_owned(), headers: Vec::new() };
        let target = target.conceal("shop", Path::new("."), &Secrets::default());
        let (mut import, mut remarks) = (Import::new(None, "mcp-shop-server"), Vec::new());
        for (alias, tools) in servers {
            remarks.extend(import.add(alias, &server(tools), &target, None).remarks);
        }
        let folder = Self { root: tempfile::tempdir().unwrap(), remarks };
        let path = folder.root.path().join("vsm.toml");
        Config::parse(&ConfigSource { path, text: import.bindings.clone() }).unwrap();
        folder.write("vsm.toml", &import.bindings);
        for (name, text) in import.libraries.iter().chain([&import.machine]) {
            assert!(!name.ends_with(".vsm") || vsm_dsl::format(text).is_ok_and(|it| it == *text), "{text}");
            folder.write(name, text);
        }
        folder
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.root.path().join(name)).unwrap()
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.root.path().join(name), text).unwrap();
    }

    #[track_caller]
    pub fn edit(&self, name: &str, old: &str, new: &str) {
        let text = self.read(name);
        assert!(text.contains(old), "`{old}` is not in\n{text}");
        self.write(name, &text.replacen(old, new, 1));
    }

    /// It must compile without a warning.
    #[track_caller]
    pub fn machine(&self) -> Machine {
        let path = self.root.path().join("shop.vsm");
        let compiled =
            vsm_dsl::compile(path.to_str().unwrap(), &self.read("shop.vsm"), &mut |it| Ok(self.read(it)));
        let problems = compiled.diagnostics.iter().map(|problem| problem.render(&compiled.sources, false));
        assert_eq!(problems.collect::<String>(), "");
        compiled.machine.unwrap()
    }
}
