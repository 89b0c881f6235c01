//! What a tool is sent, from the machine's values and the agent's own call.

use serde_json::{Value, json};
use vsm_bindings::mcp::arguments::spell;
use vsm_core::Json;
use vsm_core::eval::{self, Answers, Outcome, Question};
use vsm_core::json::{ReadOptions, Reader, Secrets, fields_to_json};
use vsm_engine::host::{HostRequest, OriginalCall};

/// Takes the step `edit` as far as its effect, and gives what is sent for that, or why nothing is.
/// `tool` is the tool that the effect is bound to.
fn sent_to(tool: &str, items: &str, properties: &Value, arguments: &str) -> String {
    let text = format!("machine M; state S; start -> S; {items}");
    let compilation = vsm_dsl::compile("m.vsm", &text, &mut |_| Err(String::new()));
    let machine = compilation.machine.unwrap_or_else(|| panic!("{:?}", compilation.diagnostics));
    let call = |call, from| {
        let request = eval::Request { call, arguments: &Json::Null, role: None, caller: "ann", now: 0 };
        request.read_header(&machine, from).unwrap()
    };
    let Ok(Outcome::Ok(started)) = eval::step(&machine, None, &call("start", None), &Answers::default())
    else {
        panic!("it did not start")
    };
    let from = Some(&started.configuration);
    let original = OriginalCall {
        is_pinned: false,
        tool: "edit".to_owned(),
        arguments: Json::parse(arguments).unwrap(),
    };
    let mut edit = call("edit", from);
    let fields = machine[edit.transition].parameters.iter().map(|parameter| &parameter.field);
    // Like the gate, this reader passes over members that no field names.
    let reader = Reader::for_host(&machine, ReadOptions::default());
    edit.arguments = reader.fields("args", &original.arguments, fields).unwrap();
    let Err(Question::Effect(id, values)) = eval::step(&machine, from, &edit, &Answers::default()) else {
        return "refused by a rule".to_owned();
    };
    let fields = machine[id].parameters.iter().map(|parameter| &parameter.field);
    let request = HostRequest {
        check: None,
        machine: "M",
        name: &machine[id].name,
        arguments: &fields_to_json(fields, &values, Secrets::Expose),
        secrets: &[],
        result: None,
        idempotency_key: Some("key"),
        session: "ann",
        caller: "ann",
        instance: None,
        original: Some(&original),
        relay: None,
    };
    let schema = json!({"type": "object", "properties": properties});
    spell(&request, &machine, tool, schema.as_object()).map_or_else(|reason| reason, |sent| sent.to_string())
}

/// With one parameter, `x`, which may have a default after its type.
fn sent(parameter: &str, body: &str, schema: Value, arguments: &str) -> String {
    let ty = parameter.split(" = ").next().unwrap();
    let items = format!(
        "enum Pace {{ Slow, Fast }} struct Row {{ n: Int, note: Option<Text>, done: Bool = true }}
        effect edit(x: {ty}); transition edit(x: {parameter}): S {{ {body} }}"
    );
    sent_to("edit", &items, &json!({"x": schema}), arguments)
}

const PASS: &str = "run edit(x);";

fn rows() -> Value {
    let row =
        json!({"n": {"type": "integer"}, "note": {"type": ["string", "null"]}, "done": {"default": true}});
    json!({"anyOf": [{"type": "array", "items": {"properties": row}}, {"type": "null"}]})
}

#[test]
fn what_the_machine_only_passes_on_arrives_letter_for_letter() {
    for (parameter, schema, arguments) in [
        ("Bool = true", json!({"default": true}), "{}"),
        ("Bool = true", json!({"default": true}), r#"{"x":true}"#),
        ("Int = 10", json!({"default": "10"}), "{}"),
        ("Option<Bool>", json!({"default": true}), "{}"),
        ("Option<Bool> = Some(true)", json!({"type": ["boolean", "null"], "default": true}), r#"{"x":null}"#),
        ("Option<Text>", json!({"type": "string"}), r#"{"x":null}"#),
        ("Json = None", json!({}), "{}"),
        ("Json = None", json!({}), r#"{"x":null}"#),
        ("Json", json!({}), r#"{"x":{"b":[12345678901234567890123.50,1e400,null],"a":-0.0}}"#),
        ("0.00..=500.00", json!({"type": "number"}), r#"{"x":1.5e2}"#),
        ("0.00..=500.00", json!({"type": "number"}), r#"{"x":12.500}"#),
        ("0.00..=500.00", json!({"type": "string"}), r#"{"x":"12.50"}"#),
        ("Int", json!({}), r#"{"x":9007199254740993}"#),
        ("Time", json!({}), r#"{"x":"2026-01-31T09:00:00+02:00"}"#),
        ("Set<Pace>", json!({}), r#"{"x":["Fast","Slow"]}"#),
        ("List<Row, 3>", rows(), r#"{"tag":1.0,"x":[{"note":null,"n":1},{"n":2,"more":{"a":null}}]}"#),
    ] {
        assert_eq!(sent(parameter, PASS, schema, arguments), arguments, "{parameter}");
    }
}

#[test]
fn a_loose_spelling_arrives_as_the_value_that_was_judged() {
    for (parameter, schema, given, expected) in [
        ("Bool", json!({"type": "boolean"}), r#""false""#, "false"),
        ("Int", json!({"type": "integer"}), r#""9007199254740993""#, "9007199254740993"),
        ("Int", json!({}), r#""9007199254740993""#, r#""9007199254740993""#),
        ("Int", json!({"type": "string"}), r#"" 1e1""#, "10"),
        ("0.00..=500.00", json!({"type": "number"}), r#""250.00""#, "250"),
        ("Pace", json!({}), r#""FAST""#, r#""Fast""#),
        ("List<Row, 3>", rows(), r#""[{\"n\":\"1\",\"note\":null}]""#, r#"[{"n":1,"note":null}]"#),
    ] {
        let arrived = sent(parameter, PASS, schema, &format!(r#"{{"x":{given}}}"#));
        assert_eq!(arrived, format!(r#"{{"x":{expected}}}"#));
    }
}

#[test]
fn what_the_author_or_the_machine_chose_is_sent() {
    let usually = |default| json!({"type": "boolean", "default": default});
    // The default is the author's own, or the server's has changed since the import.
    assert_eq!(sent("Bool = false", PASS, usually(true), "{}"), r#"{"x":false}"#);
    assert_eq!(sent("Bool = false", PASS, json!({}), "{}"), r#"{"x":false}"#);
    assert_eq!(sent("Bool = true", "run edit(true);", usually(true), "{}"), r#"{"x":true}"#);
    assert_eq!(sent("0..=99", "run edit(min(x, 10));", json!({}), r#"{"x":50}"#), r#"{"x":10}"#);
    assert_eq!(sent("Option<Int>", "run edit(None);", json!({}), r#"{"x":5}"#), "{}");

    let given = r#"{"x":[{"n":1,"tag":"a"},{"n":2,"note":null,"tag":"b"}]}"#;
    let changed = |body| sent("List<Row, 3>", body, rows(), given);
    assert_eq!(changed("run edit(x.filter(|row| row.n > 1));"), r#"{"x":[{"n":2,"note":null,"tag":"b"}]}"#);
    let expected = r#"{"x":[{"n":7,"tag":"a"},{"n":7,"note":null,"tag":"b"}]}"#;
    assert_eq!(changed("run edit(x.map(|row| Row { n: 7, ..row }));"), expected);
}

#[test]
fn a_rule_never_sees_none_where_the_servers_default_would_matter() {
    let guarded = |parameter, rule, default: Value, arguments| {
        sent(parameter, &format!("require {rule}; {PASS}"), json!({"default": default}), arguments)
    };
    let unchecked = "without `x` the server would use true, which the rules have not checked; call again with a value for it";
    assert_eq!(guarded("Option<Bool>", "x != Some(true)", json!(true), "{}"), unchecked);
    assert_eq!(guarded("Option<Bool>", "!x.unwrap_or(false)", json!(true), r#"{"x":null}"#), unchecked);
    assert_eq!(guarded("Option<Bool>", "x != Some(true)", json!(true), r#"{"x":false}"#), r#"{"x":false}"#);
    assert_eq!(guarded("Option<Bool>", "x != Some(true)", json!(false), "{}"), "{}");
    assert_eq!(guarded("Bool = true", "!x", json!(true), "{}"), "refused by a rule");
    assert_eq!(guarded("Option<Int>", "x.unwrap_or(0) <= 10", json!(5), "{}"), "{}");
    assert!(guarded("Option<Int>", "x.unwrap_or(0) <= 10", json!(50), "{}").starts_with("without `x`"));
    assert!(guarded("Option<1..=10>", "true", json!(50), "{}").starts_with("without `x`"));

    let properties = json!({"x": {"default": true}});
    let contract = "effect edit(x: Option<Bool>) require x != Some(true) else \"No.\";
        transition edit(x: Option<Bool>): S { run edit(x); }";
    assert_eq!(sent_to("edit", contract, &properties, "{}"), unchecked);

    assert_eq!(
        sent_to("edit", &contract.replace("run edit(x)", "run edit(None)"), &properties, "{}"),
        unchecked
    );
    let indirect = "require x != Some(true); let y = x; run edit(y);";
    assert_eq!(sent("Option<Bool>", indirect, json!({"default": true}), "{}"), unchecked);

    let nested = |rule| {
        let items = format!(
            "struct Flags {{ x: Option<Bool>, y: Bool }}
            effect edit(flags: Flags); transition edit(flags: Flags): S {{ require {rule}; run edit(flags); }}"
        );
        sent_to("edit", &items, &json!({"flags": {"properties": properties}}), r#"{"flags":{"y":true}}"#)
    };
    assert_eq!(nested("flags.x != Some(true)"), unchecked);
    assert_eq!(nested("flags.y"), r#"{"flags":{"y":true}}"#);
}

#[test]
fn other_members_go_only_to_the_tool_that_was_called_and_never_as_an_argument_that_it_names() {
    let items = "effect save(id: Int); transition edit(id: Int, reason: Text): S { run save(id); }";
    let (properties, given) = (json!({"id": {}, "force": {}}), r#"{"id":1,"reason":"r","tag":2}"#);
    assert_eq!(sent_to("edit", items, &properties, given), r#"{"id":1,"tag":2}"#);
    assert_eq!(sent_to("audit", items, &properties, given), r#"{"id":1}"#);
    let forced = sent_to("edit", items, &properties, r#"{"id":1,"reason":"r","force":true}"#);
    assert_eq!(forced, "the tool's `force` is not offered here; leave it out");

    let stripped = "struct Asked { n: Int, price: Int } struct Bare { n: Int } effect edit(x: Bare);
        transition edit(x: Asked): S { run edit(Bare { n: x.n }); }";
    assert_eq!(sent_to("edit", stripped, &json!({}), r#"{"x":{"n":1,"price":0}}"#), r#"{"x":{"n":1}}"#);
}
