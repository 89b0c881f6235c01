//! A folder with some declarations and a `vsm.toml`, whose bindings a test calls directly.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use tempfile::TempDir;
use vsm_bindings::Bindings;
use vsm_bindings::config::Config;
use vsm_core::json::{ReadOptions, Reader};
use vsm_core::{Json, Machine};
use vsm_engine::host::{Answer, Host, HostRequest, TypeCheck};

pub const KEY: &str = "key-1";

pub struct Folder {
    directory: TempDir,
    pub machine: Arc<Machine>,
}

pub struct Bound<'f> {
    machine: &'f Arc<Machine>,
    pub bindings: Bindings,
}

impl Folder {
    pub fn declaring(declarations: &str) -> Self {
        let text = format!("machine Shop;\n{declarations}\nfinal state Done;\nstart -> Done;\n");
        let compilation = vsm_dsl::compile("shop.vsm", &text, &mut |_| Err("no libraries".to_owned()));
        let machine = compilation.machine.unwrap_or_else(|| panic!("{:?}", compilation.diagnostics));
        Self { directory: tempfile::tempdir().unwrap(), machine: Arc::new(machine) }
    }

    /// With the declarations that the manual's examples bind.
    pub fn documented() -> Self {
        Self::declaring(&examples("# Bindings", "vsm")[0])
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn config(&self, toml: &str) -> Result<Config, String> {
        self.write("vsm.toml", toml);
        let source = Config::find(None, &self.path("shop.vsm")).unwrap();
        Config::parse(&source).map_err(|error| error.to_string())
    }

    pub fn try_bind(&self, toml: &str) -> Result<Bound<'_>, String> {
        let bindings = self
            .config(toml)
            .and_then(|config| config.bind(&[&self.machine]).map_err(|error| error.to_string()));
        let bindings = bindings.map_err(|report| report.replace(self.path("").to_str().unwrap(), ""))?;
        Ok(Bound { machine: &self.machine, bindings })
    }

    pub fn bind(&self, toml: &str) -> Bound<'_> {
        self.try_bind(toml).unwrap_or_else(|report| panic!("{report}"))
    }
}

impl Bound<'_> {
    pub async fn answer(&self, name: &str, arguments: &str) -> Answer {
        self.answer_as("ann", name, arguments).await
    }

    async fn answer_as(&self, session: &str, name: &str, arguments: &str) -> Answer {
        let query = self.machine.queries.iter().find(|query| query.name == name);
        let effect = self.machine.effects.iter().find(|effect| effect.name == name);
        let result = query.map(|query| &query.result).or_else(|| effect.unwrap().result.as_ref());
        let (machine, ty) = (Arc::clone(self.machine), result.cloned());
        let check: TypeCheck = Arc::new(move |answer| {
            let reader = Reader::for_host(&machine, ReadOptions::default());
            reader
                .value("answer", answer, ty.as_ref().unwrap())
                .map(drop)
                .map_err(|problems| problems.to_string())
        });
        let request = HostRequest {
            machine: "Shop",
            name,
            arguments: &Json::parse(arguments).unwrap(),
            secrets: &[],
            result,
            check: Some(&check),
            idempotency_key: effect.map(|_| KEY),
            session,
            caller: session,
            instance: None,
            original: None,
            relay: None,
        };
        self.bindings.call(&request).await
    }

    /// The outcome in a word, then the value or message.
    pub async fn call(&self, name: &str, arguments: &str) -> String {
        self.call_as("ann", name, arguments).await
    }

    pub async fn call_as(&self, session: &str, name: &str, arguments: &str) -> String {
        match self.answer_as(session, name, arguments).await {
            Answer::Value(value) => format!("value {value}"),
            Answer::Rejected(message) => format!("rejected: {message}"),
            Answer::Failed(message) => format!("failed: {message}"),
            Answer::NotSent(message) => format!("not sent: {message}"),
            Answer::Unknown(message) => format!("unknown: {message}"),
        }
    }
}

/// The blocks in `language` after `heading` in the manual.
pub fn examples(heading: &str, language: &str) -> Vec<String> {
    let page = include_str!("../../../docs/bindings.md");
    let (_, section) = page.split_once(&format!("{heading}\n")).unwrap();
    let opening = format!("```{language}\n");
    let blocks = section.split("\n## ").next().unwrap().split(&opening).skip(1);
    blocks.map(|block| block.split("```").next().unwrap().to_owned()).collect()
}

#[track_caller]
pub fn assert_starts(outcome: String, start: &str) {
    assert!(outcome.starts_with(start), "{outcome}");
}

/// Checks that the host's `data` reaches an operator, but is not among the words that any caller may read.
#[track_caller]
pub fn assert_only_quoted(answer: Answer, data: &str) {
    let (Answer::NotSent(cause) | Answer::Unknown(cause)) = answer else { panic!("{answer:?}") };
    assert!(!cause.summary.contains(data) && cause.to_string().contains(data), "{cause:?}");
}
