//! Whatever a server says of its tools, the imported machine compiles, and a gate says the same of them.

use serde_json::{Value, json};
use vsm_core::json::Reader;
use vsm_core::{Json, Machine};
use vsm_engine::engine::Caller;
use vsm_server::gate::Tools;

use crate::folder::Folder;

#[rustfmt::skip]
const NAMES: [&str; 42] = [
    "start", "start_", "revision", "instance", "request_id", "in", "self", "type", "run", "reply", "at", "old", "min",
    "None", "Some", "Text", "String", "ToolResult", "result", "any", "state", "catch", "a-b", "a_b", "aB", "a.b", "9",
    "", "Open", "Int", "output", "a\tb\r", "/// x", "é", "日本", "_", "\"\\", "a\nb", "${HOME}", "{x}", "*/", "\u{202e}\u{7f}",
];

/// The tools that a gate shows.
fn shown(folder: &Folder) -> Vec<Value> {
    let machine = folder.machine();
    let tools = Tools::load(&machine).unwrap().list(&machine, &Caller::agent("ann"), &[]);
    tools.into_iter().map(|tool| json!(tool)).collect()
}

#[test]
fn the_files_of_an_import() {
    let folder = Folder::imported(json!([
        {
            "name": "find-order", "description": "Finds an order.\n\nIt may be old.",
            "annotations": {"readOnlyHint": true},
            "inputSchema": {"required": ["orderId"], "properties": {
                "orderId": {"type": "string", "pattern": "^[A-Z]\\d+$", "description": "As on the receipt."},
                "revision": {"type": "integer", "minimum": 1, "default": 1},
                "since": {"type": "string", "format": "date-time"},
            }},
            "outputSchema": {"type": "object", "required": ["paid"], "properties": {"paid": {"type": "number"}}},
        },
        {
            "name": "start",
            "inputSchema": {
                "required": ["lines", "tree"],
                "properties": {
                    "lines": {"type": "array", "minItems": 1, "items": {"$ref": "#/$defs/Line"}},
                    "speed": {"enum": ["next day", "slow"], "default": "slow"},
                    "note": {"anyOf": [{"type": "string", "maxLength": 80}, {"type": "null"}], "default": null},
                    "labels": {"type": "object", "additionalProperties": {"type": "string"}},
                    "tree": {"$ref": "#/$defs/Tree"},
                },
                "$defs": {
                    "Line": {"type": "object", "properties": {"share": {"type": "number", "minimum": 0.5, "maximum": 2}}},
                    "Tree": {"type": "object", "properties": {"left": {"$ref": "#/$defs/Tree"}}},
                },
            },
        },
    ]));
    folder.machine();
    assert_eq!(
        folder.remarks,
        ["These are `Json`, which a rule reads with `get`: start.labels, start.tree.left"]
    );
    let files =
        ["shop.vsm", "shop_tools.vsm", "vsm.toml"].map(|name| format!("==> {name}\n{}", folder.read(name)));
    insta::assert_snapshot!(files.join("\n"));
}

/// Why the gate's machine does not take these arguments for the tool `store`, if it does not.
fn refusal(machine: &Machine, arguments: &Json) -> Option<String> {
    let (tools, caller) = (Tools::load(machine).unwrap(), Caller::agent("ann"));
    let found = tools.find(machine, &caller, "store").unwrap();
    let arguments = tools.arguments(machine, found, arguments).unwrap();
    let fields = machine[found.0].parameters.iter().map(|parameter| &parameter.field);
    match Reader::for_caller(machine).fields("args", &arguments, fields.clone()) {
        Ok(values) => {
            for (field, value) in fields.zip(values) {
                let given = arguments.get(&field.json_name);
                assert!(given.is_none_or(|given| *given == value.to_json(&field.ty)), "{}", field.name);
            }
            None
        }
        Err(problems) => Some(problems.to_string()),
    }
}

fn store() -> Folder {
    let (text, number) = (json!({"type": "string"}), json!({"type": "number"}));
    let row = json!({"type": "object", "required": ["at"], "properties": {"at": {"type": "array", "items": number}}});
    Folder::imported(json!([{"name": "store", "inputSchema": {
        "type": "object",
        "additionalProperties": false,
        "patternProperties": {"^(?!_)x-": {}},
        "properties": {
            "ids": {"type": "array", "items": text},
            "few": {"type": "array", "items": {"type": "string", "maxLength": 100}, "maxItems": 100},
            "kinds": {"type": "array", "items": {"enum": ["a", "b"]}, "default": []},
            "rows": {"type": "array", "items": row},
            "share": {"type": "number", "minimum": 0, "maximum": 1},
            "score": number,
            "count": {"type": "integer", "minimum": 1},
            "body": {"type": "string", "minLength": 1},
            "id": {"type": "string", "format": "uuid"},
            "day": {"type": "string", "format": "date"},
            "word": {"type": "string", "pattern": "^a.b$"},
            "anything": {"type": "object"},
        },
    }}]))
}

fn one(name: &str, value: &str) -> Json {
    Json::parse(&format!("{{\"{name}\": {value}}}")).unwrap()
}

fn many(item: &str, count: usize) -> String {
    format!("[{}]", vec![item; count].join(","))
}

#[test]
fn what_the_schema_allows_is_taken_with_every_digit() {
    let folder = store();
    let machine = folder.machine();
    for (name, value) in [
        ("ids", many("\"a\"", 5000)),
        ("kinds", many("\"b\"", 101)),
        ("rows", many(&format!("{{\"at\": {}}}", many("1e-300", 384)), 101)),
        ("share", "5e-324".into()),
        ("score", "-1.7976931348623157e308".into()),
        ("score", "0.0012345678901234567".into()),
        ("count", "9".repeat(50)),
        ("body", format!("\"{}\"", "a".repeat(4_000_001))),
        ("id", "\"123e4567e89b12d3a456426614174000\"".into()),
        ("day", "\"0000-01-01\"".into()),
        ("word", "\"a\\nb\"".into()),
        ("anything", "{\"a\": [null]}".into()),
        ("x-more", "1".into()),
    ] {
        assert_eq!(refusal(&machine, &one(name, &value)), None, "{name}");
    }
    let long = format!("[\"{}\"]", "a".repeat(101));
    for (name, value) in [("few", many("\"a\"", 101)), ("few", long), ("kinds", "[\"c\"]".into())] {
        assert!(refusal(&machine, &one(name, &value)).is_some(), "{name}");
    }
    for (name, value) in
        [("share", "-1e300"), ("count", "0"), ("count", "1.5"), ("rows", "[{}]"), ("body", "\"\"")]
    {
        assert!(refusal(&machine, &one(name, value)).is_some(), "{name}: {value}");
    }
}

#[test]
fn an_assumed_bound_applies_to_whatever_is_read_or_narrowed() {
    let (ids, score) = (one("ids", &many("\"a\"", 101)), one("score", "1e-30"));
    let (library, machine) = ("shop_tools.vsm", "shop.vsm");
    let offer = "offer *;";
    for (file, old, new) in [
        (
            machine,
            offer,
            "offer *; rule few on store require ids.is_none_or(|it| it.len() < 500) else \"No.\";",
        ),
        (machine, offer, "offer *; rule ask on store confirm \"Store {ids}?\";"),
        (machine, offer, "offer *; var any: Bool = false; rule note on store then { any = ids.is_some(); };"),
        (library, ") -> ToolResult;", ") -> ToolResult let all = ids needs all == all;"),
        (library, "List<String, MOST_ITEMS>", "List<String, 100>"),
        (library, "List<String, MOST_ITEMS>", "List<String, MOST_ITEMS / 2>"),
        (library, "List<String, MOST_ITEMS>", "Ids"),
    ] {
        let folder = store();
        folder.edit(file, old, new);
        folder.edit(library, "type String", "type Ids = List<String, MOST_ITEMS> where true;\ntype String");
        let machine = folder.machine();
        assert!(refusal(&machine, &ids).is_some_and(|why| why.contains("got 101 items")), "{new}");
        assert_eq!(refusal(&machine, &score), None, "{new}");
    }
}

#[test]
fn a_rule_on_a_query_leaves_its_other_arguments_free() {
    let properties =
        json!({"path": {"type": "string"}, "near": {"type": "array", "items": {"type": "number"}}});
    let schema = json!({"properties": properties, "required": ["path"]});
    let tool = json!({"name": "store", "inputSchema": schema, "annotations": {"readOnlyHint": true}});
    let folder = Folder::imported(json!([tool]));
    let rule = r#"var seen: Bool = false; rule inside on store require path.is_under("a") else "No." then { seen = true; };"#;
    folder.edit("shop.vsm", "offer *;", &format!("offer *;\n{rule}"));
    let arguments =
        |path: &str| Json::object([("path", path.into()), ("near", Json::array(vec![Json::number(1); 384]))]);
    assert_eq!(refusal(&folder.machine(), &arguments("a")), None);
    assert!(refusal(&folder.machine(), &arguments(&"a".repeat(4_000_001))).is_some());
}

#[test]
fn random_schemas_with_awkward_names_compile_and_are_shown_as_they_came() {
    for seed in 0..300 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let mut names = NAMES;
        random.shuffle(&mut names);
        let tools = names[..4].iter().map(|name| {
            json!({
                "name": name, "description": random.choice(NAMES), "annotations": {"readOnlyHint": random.bool()},
                "inputSchema": object(random, 3), "outputSchema": object(random, 1),
            })
        });
        let mut tools: Vec<_> = tools.collect();
        let shown = shown(&Folder::imported(json!(tools)));
        tools.retain(|tool| tool["name"] != "");
        for tool in &mut tools {
            // No parameter can have an empty name.
            tool["inputSchema"]["properties"].as_object_mut().unwrap().shift_remove("");
            tool["inputSchema"]["required"].as_array_mut().unwrap().retain(|name| name != "");
        }
        assert_eq!(shown.len(), tools.len(), "seed {seed}");
        for (shown, tool) in shown.iter().zip(&tools) {
            assert!(shown == tool, "seed {seed}:\n{shown}\n{tool}");
        }
    }
}

fn object(random: &mut fastrand::Rng, depth: u8) -> Value {
    let names: Vec<_> = (0..random.usize(..5)).filter_map(|_| random.choice(NAMES)).collect();
    let properties: Value = names.iter().map(|name| (*name, schema(random, depth))).collect();
    json!({"type": "object", "properties": properties, "required": names[..names.len() / 2]})
}

fn schema(random: &mut fastrand::Rng, depth: u8) -> Value {
    let mut schema = match random.u8(..if depth == 0 { 6 } else { 10 }) {
        0..=2 => json!({"type": random.choice(["string", "integer", "number", "boolean", "null"])}),
        3 => json!({"enum": [random.choice(NAMES), random.choice(NAMES)]}),
        4 => json!({"$ref": random.choice(["#", "#/properties/in", "#/nowhere", "other.json"])}),
        5 => return json!(true),
        6 | 7 => json!({"type": "array", "items": schema(random, depth - 1)}),
        8 => json!({"anyOf": [schema(random, depth - 1), {"type": "null"}]}),
        _ => object(random, depth - 1),
    };
    let numbers = json!([0, 1, 3, -2, 0.25, -0.5, 2000, 1e-30, 1e300, u64::MAX]);
    let texts = json!(["^a+$", "^(?=x)$", "a|b", "date", "uri", "in", "", null, true, [1]]);
    for keyword in ["minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems", "default"] {
        if random.u8(..3) == 0 {
            schema[keyword] = numbers[random.usize(..10)].clone();
        }
    }
    for keyword in ["pattern", "format", "default", "description"] {
        if random.u8(..4) == 0 {
            schema[keyword] = texts[random.usize(..10)].clone();
        }
    }
    schema
}
