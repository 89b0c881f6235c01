//! `impl` blocks as tools, with rmcp's client.

use std::sync::{Arc, Mutex};

use rmcp::handler::server::tool::ToolRouter;
use rmcp::model::CallToolRequestParams;
use rmcp::{ServerHandler, ServiceExt, tool_handler};
use serde_json::{Value, json};
use vsm::embed::{HostCall, ToolSet, ToolSets, Toolbox};
use vsm::{Caller, ErrorKind, Machine};

use crate::stored::builder;

#[derive(Default)]
struct Notes(Mutex<Vec<String>>);

#[vsm::tools]
impl Notes {
    /// Keeps a note, and gives its number.
    pub async fn add(
        &self,
        call: &HostCall<'_>,
        /// One line.
        #[elicit(length = 1..=10, check(|it: &String| it.is_ascii(), "ASCII only."))]
        text: &str,
    ) -> usize {
        let mut all = self.all();
        all.push(format!("{text} ({})", call.caller()));
        all.len()
    }

    #[vsm(query)]
    pub fn read(&self, #[elicit(range = 1..=99)] number: usize) -> Result<String, &'static str> {
        self.all().get(number - 1).cloned().ok_or("There is no such note.")
    }

    pub fn clear(&self) -> std::io::Result<()> {
        Err(std::io::Error::other("The disk is full."))
    }

    fn all(&self) -> std::sync::MutexGuard<'_, Vec<String>> {
        self.0.lock().unwrap()
    }
}

trait Greeter {
    type Greeting;

    fn greet(&self, name: Option<&str>) -> Self::Greeting;
}

struct Porter;

#[vsm::tools]
impl Greeter for Porter {
    type Greeting = String;

    fn greet(&self, name: Option<&str>) -> Self::Greeting {
        format!("Hello, {}", name.unwrap_or("stranger"))
    }
}

struct Word(String);

#[vsm::tools(forward = 0)]
impl Word {
    #[vsm(query)]
    fn repeat(&self, #[elicit(range = 0..=3)] times: usize) -> String;

    #[vsm(query, name = "middle")]
    pub fn at(&self) -> Option<&str> {
        self.0.get(1..2)
    }

    #[cfg(false)]
    pub fn absent(&self) {}
}

struct Desk(ToolRouter<Self>);

#[tool_handler(router = self.0)]
impl ServerHandler for Desk {}

#[test]
fn a_set_gives_its_library() {
    insta::assert_snapshot!(Notes::library());
}

#[tokio::test]
async fn one_server_holds_several_sets_under_rules_and_a_machine() {
    let notes = Arc::new(Notes::default());
    let sets = ToolSets::new("Office")
        .with("notes", notes.clone())
        .with("door", Porter)
        .with("word", Word("ab".to_owned()));
    let rules = r#"var added: 0..=2 = 0; rule few on notes::add require added < 2 else "Enough." then { added += 1; };"#;
    let gate = Toolbox::builder().tools(sets.rules(rules)).open_gate("memory").await.unwrap();
    let bills = builder(&Arc::default())
        .prefix("shop_")
        .identify(|_| Some(Caller::agent("first")))
        .open("memory")
        .await
        .unwrap();
    let desk = Desk(bills.beside(gate.beside(ToolRouter::new()).unwrap()).unwrap());
    // It has every role's tools, since it tells callers apart.
    assert!(desk.0.has_route("shop_bill_check") && !desk.0.has_route("notes_all"));
    assert!(
        !bills
            .beside_for::<Desk>(&Caller::agent("first"), ToolRouter::new())
            .unwrap()
            .has_route("shop_bill_check")
    );

    let (near, far) = tokio::io::duplex(1 << 16);
    let (_server, client) = tokio::join!(desk.serve(far), ().serve(near));
    let (client, mut lines) = (client.unwrap(), Vec::new());
    for (tool, arguments) in [
        ("notes_add", json!({"text": "milk"})),
        ("notes_add", json!({"text": "far too long a note"})),
        ("notes_add", json!({"text": "thé"})),
        ("notes_add", json!({"text": "tea"})),
        ("notes_add", json!({"text": "jam"})),
        ("notes_read", json!({"number": 2})),
        ("notes_read", json!({"number": 3})),
        ("notes_clear", json!({})),
        ("door_greet", json!({"name": "you"})),
        ("word_repeat", json!({"times": 2})),
        ("word_middle", json!({})),
        ("shop_bill_check", json!({})),
    ] {
        let Value::Object(arguments) = arguments else { unreachable!() };
        lines.push(
            match client.call_tool(CallToolRequestParams::new(tool).with_arguments(arguments)).await {
                Ok(result) => {
                    format!("{tool}: {:?} {}", result.is_error, result.content[0].as_text().unwrap().text)
                }
                Err(error) => format!("{tool}: {error}"),
            },
        );
    }
    insta::assert_snapshot!(lines.join("\n"));
    assert_eq!(notes.all().len(), 2);
}

#[tokio::test]
async fn a_written_machine_cannot_take_an_effect_for_a_query() {
    let open = async |library: String| {
        let office =
            r#"machine Office; use "notes.vsm" as notes; state Open; start -> Open; offer notes::*;"#;
        let machine =
            Machine::from_files([("office.vsm", office.to_owned()), ("notes.vsm", library)]).unwrap();
        Toolbox::builder()
            .tools(ToolSets::new("Office").with("notes", Notes::default()).behind(machine))
            .open_gate("memory")
            .await
    };
    assert!(open(Notes::library()).await.is_ok());
    assert_eq!(
        open(Notes::library().replace("effect add", "query add")).await.unwrap_err().kind(),
        ErrorKind::Setup
    );
}
