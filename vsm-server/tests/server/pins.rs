//! What a gate shows and takes, once an author has edited an import or upgraded an old one.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use vsm_core::{Json, Machine};
use vsm_engine::engine::Caller;
use vsm_server::gate::Tools;
use vsm_server::import::upgrade;

fn compile(folder: &Path) -> Machine {
    let read = |path: &str| fs::read_to_string(path).map_err(|error| error.to_string());
    let path = folder.join("shop.vsm").to_str().unwrap().to_owned();
    let compilation = vsm_dsl::compile(&path, &read(&path).unwrap(), &mut |path| read(path));
    assert!(!compilation.has_errors(), "{:?}", compilation.diagnostics);
    compilation.machine.unwrap()
}

fn folder(files: &[(&str, &str)]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
    folder
}

/// A machine with these items, in front of the one tool `edit`.
fn gate(items: &str, schema: Value) -> (Machine, Tools) {
    let definition = json!({
        "name": "edit", "title": "Edit", "description": " Edits.\n", "inputSchema": schema,
        "annotations": {"readOnlyHint": true, "openWorldHint": false},
    });
    let pins = json!({"version": 1, "tools": [{"name": "edit", "definition": definition}]});
    let text = format!("machine Shop; state S; start -> S;\n{items}");
    let folder = folder(&[("shop.vsm", &text), ("shop.pins.json", &pins.to_string())]);
    let machine = compile(folder.path());
    let tools = Tools::load(&machine).unwrap();
    (machine, tools)
}

fn shown((machine, tools): &(Machine, Tools)) -> Value {
    json!(tools.list(machine, &Caller::agent("ann"), &["agent"]))
}

fn read((machine, tools): &(Machine, Tools), tool: &str, arguments: &str) -> String {
    let caller = Caller::agent("ann");
    let found = tools.find(machine, &caller, tool).unwrap();
    let read = tools.arguments(machine, found, &Json::parse(arguments).unwrap());
    read.map_or_else(|problem| problem, |read| read.to_string())
}

#[test]
fn the_schema_is_narrowed_where_the_machine_takes_less() {
    let items = r#"
        enum Pace { #[rename("slow")] Slow }
        struct Line { count: 1..=5 }
        type Even = 0..=8 where self % 2 == 0;
        transition edit(
            /// In euros.
            sum: 0.00..=500.00,
            pace: Pace = Pace::Slow,
            first: Line,
            second: Json,
            names: List<Text(1..=9), 3>,
            limit: Option<1..=10>,
            either: Option<Even>,
            reason: Option<Bool>,
        ): S;"#;
    let line = json!({"$ref": "#/$defs/Line"});
    let schema = json!({
        "type": "object",
        "properties": {
            "sum": {"type": "number", "minimum": 1, "description": "The sum.", "examples": [5]},
            "pace": {"type": "string", "enum": ["slow", "fast"], "default": "fast"},
            "first": {"anyOf": [line, {"type": "null"}], "default": null},
            "second": line,
            "names": {"type": "array", "items": {"type": "string"}, "uniqueItems": true},
            "limit": {"type": "integer", "default": 100},
            "either": {"type": ["string", "integer"]},
            "force": {"type": "boolean"},
        },
        "required": ["pace", "second", "force"],
        "$defs": {"Line": {"type": "object", "properties": {"count": {"type": "number"}, "note": {}}}},
    });
    insta::assert_snapshot!(format!("{:#}", shown(&gate(items, schema))));
}

#[test]
fn the_author_may_rename_a_tool_describe_it_and_find_that_it_acts() {
    let items = "effect edit();\n/// Mine.\n#[rename(\"change\")] transition edit: S { run edit(); }";
    let expected = json!([{
        "name": "change", "title": "Edit", "description": "Mine.", "inputSchema": {"type": "object"},
        "annotations": {"readOnlyHint": false, "openWorldHint": false},
    }]);
    assert_eq!(shown(&gate(items, json!({"type": "object"}))), expected);
}

#[test]
fn a_member_is_kept_from_the_machine_only_if_the_server_takes_it_and_no_rule_can_miss_it() {
    let items =
        "struct Line { dry_run: Bool } transition edit(ask: Option<Int>, lines: Option<List<Line, 2>>): S;";
    let with = |more: Value| {
        let line = json!({"properties": {"dry_run": {}}});
        let mut schema = json!({"properties": {"ask": {}, "force": {}, "lines": {"items": line}}});
        schema.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        gate(items, schema)
    };
    let open = with(json!({}));
    let given = r#"{"tag":1,"lines":[{"dry_run":true,"tag":2}]}"#;
    assert_eq!(read(&open, "edit", given), r#"{"lines":[{"dry_run":true}]}"#);
    // What stays in, the engine refuses.
    for refused in [r#"{"force":true}"#, r#"{"__proto__":{"ask":1}}"#] {
        assert_eq!(read(&open, "edit", refused), refused);
    }
    for alike in [r#"{"Force":1}"#, r#"{"ask":1,"aſk":2}"#, r#"{"lines":[{"dry_run":true,"dryRun":false}]}"#]
    {
        assert!(read(&open, "edit", alike).contains("could be taken for"), "{alike}");
    }
    let deep = format!(r#"{{"tag":{}{}}}"#, "[".repeat(70), "]".repeat(70));
    assert!(read(&open, "edit", &deep).contains("nests at most"));

    let closed = json!({"additionalProperties": false});
    for (schema, expected) in [
        (closed.clone(), r#"{"x-a":1,"b":2}"#),
        (json!({"additionalProperties": false, "patternProperties": {"^x-": {}}}), "{}"),
        (json!({"oneOf": [closed, closed]}), r#"{"x-a":1,"b":2}"#),
        (json!({"oneOf": [closed, {}]}), "{}"),
    ] {
        assert_eq!(read(&with(schema), "edit", r#"{"x-a":1,"b":2}"#), expected);
    }
}

#[test]
fn pins_that_cannot_be_read_stop_the_gate() {
    for (pins, expected) in [("{", "cannot read the pinned tools"), (r#"{"version": 2}"#, "format version 2")]
    {
        let folder =
            folder(&[("shop.vsm", "machine Shop; final state S; start -> S;"), ("shop.pins.json", pins)]);
        let error = Tools::load(&compile(folder.path())).err().unwrap().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

const OLD_LIBRARY: &str = r#"// The server's tools.

/// A tool's whole result.
struct ToolResult {
    content: Json,
    #[rename("structuredContent")]
    structured: Json = None,
}

effect start_(
    #[rename("revision")]
    revision_: Int,
    owner: Option<Text>,
    force: Option<Bool>,
    #[rename("vsm/others")]
    others: Json,
    #[rename("vsm/nulls")]
    nulls: Json,
) -> ToolResult;
"#;

const OLD_MACHINE: &str = r#"machine Shop;

use "tools.vsm";

state Open;

start -> Open;

/// Begins.
/// Tool title: Begin
transition start_(
    // Narrowed by hand.
    revision_: 1..=9,
    /// Whose it is.
    /// JSON Schema: {"format":"email","nullable":true}
    owner: Option<Text>,
    /// The arguments that the tool takes and does not name.
    #[rename("vsm/others")]
    others: Json = None,
    #[rename("vsm/nulls")]
    nulls: Json = None,
): Open {
    require revision_ != 4 else "Not four."; // A rule.
    let result = run start_(revision_, owner, None, others, nulls);
    reply result;
}
"#;

#[test]
fn an_old_import_is_refused_until_it_is_upgraded_with_its_rules() {
    let folder = folder(&[("shop.vsm", OLD_MACHINE), ("tools.vsm", OLD_LIBRARY)]);
    let old = compile(folder.path());
    assert!(Tools::load(&old).err().unwrap().to_string().contains("vsm import --upgrade"));
    let mut sources = String::new();
    for (path, text) in upgrade(&old).unwrap() {
        fs::write(&path, &text).unwrap();
        sources += &format!("==> {}\n{text}\n", path.file_name().unwrap().display());
    }
    insta::assert_snapshot!(sources);

    let machine = compile(folder.path());
    assert!(upgrade(&machine).unwrap().is_empty());
    let tools = Tools::load(&machine).unwrap();
    let gate = (machine, tools);
    assert_eq!(
        read(&gate, "start", r#"{"revision":1,"tag":2,"force":true}"#),
        r#"{"revision_":1,"force":true}"#
    );
    assert!(read(&gate, "start", r#"{"revision_":1}"#).contains("could be taken for `revision`"));
    let [tool] = <[Value; 1]>::try_from(shown(&gate).as_array().unwrap().clone()).unwrap();
    assert_eq!([&tool["name"], &tool["title"], &tool["description"]], ["start", "Begin", "Begins."]);
    assert_eq!(
        tool["inputSchema"]["properties"].as_object().unwrap().keys().collect::<Vec<_>>(),
        ["revision", "owner"]
    );
}

#[test]
fn each_old_mark_is_refused_alone() {
    for items in [
        "/// Tool title: A\ntransition a: S;",
        "transition a(\n/// JSON Schema: {}\nb: Int): S;",
        "transition a(#[rename(\"vsm/others\")] b: Json): S;",
        "transition a(instance_: Int): S;",
        "struct Whole { content: Json, #[rename(\"structuredContent\")] structured: Json } query a() -> Whole; transition a: S;",
    ] {
        let folder = folder(&[("shop.vsm", &format!("machine Shop; state S; start -> S;\n{items}"))]);
        let old = compile(folder.path());
        assert!(Tools::load(&old).err().unwrap().to_string().contains("vsm import --upgrade"), "{items}");
        upgrade(&old).unwrap().into_iter().for_each(|(path, text)| fs::write(path, text).unwrap());
        assert!(Tools::load(&compile(folder.path())).is_ok(), "{items}");
    }
}

#[test]
fn an_upgrade_that_would_lose_a_rule_is_refused() {
    let ruled = OLD_MACHINE.replace("revision_ != 4", "others == nulls");
    let folder = folder(&[("shop.vsm", &ruled), ("tools.vsm", OLD_LIBRARY)]);
    let error = upgrade(&compile(folder.path())).unwrap_err().to_string();
    assert!(error.contains("nothing was written") && error.contains("others == nulls"), "{error}");
}

#[test]
fn tools_without_a_gate_keep_the_servers_descriptions() {
    let schema =
        json!({"type": "object", "properties": {"path": {"type": "string", "description": "Where."}}});
    let definition = json!({"name": "edit", "description": "Edits.", "inputSchema": schema});
    let pins = json!({"version": 1, "tools": [{"name": "edit", "definition": definition}]}).to_string();
    let descriptions = |doc: &str| {
        let text = format!("machine Shop; state S; start -> S;\n{doc}transition edit(\n{doc}path: Text): S;");
        let folder = folder(&[("shop.vsm", &text), ("shop.pins.json", &pins)]);
        let tools = vsm_server::mcp::tools_of(compile(folder.path()).into()).unwrap();
        let tool = json!(tools.iter().find(|tool| tool.name == "shop_edit"));
        [&tool["description"], &tool["inputSchema"]["properties"]["path"]["description"]]
            .map(|text| text.as_str().unwrap().lines().next().unwrap().to_owned())
    };
    assert_eq!(descriptions(""), ["Edits.", "Where."]);
    assert_eq!(descriptions("/// Mine.\n"), ["Mine.", "Mine."]);
}
