//! Whatever a server says of its tools, the imported machine compiles, and a gate says the same of them.

use serde_json::{Value, json};
use vsm_bindings::config::{Config, ConfigSource};
use vsm_engine::engine::Caller;
use vsm_server::gate::Tools;
use vsm_server::import::{Import, ServerInfo, Target};

#[rustfmt::skip]
const NAMES: [&str; 42] = [
    "start", "start_", "revision", "instance", "request_id", "in", "self", "type", "run", "reply", "at", "old", "min",
    "None", "Some", "Text", "String", "ToolResult", "result", "any", "state", "catch", "a-b", "a_b", "aB", "a.b", "9",
    "", "Open", "Int", "output", "a\tb\r", "/// x", "é", "日本", "_", "\"\\", "a\nb", "${HOME}", "{x}", "*/", "\u{202e}\u{7f}",
];

fn import(tools: Value) -> Import {
    let tools = serde_json::from_value(tools).unwrap();
    let info = ServerInfo { name: "example/mcp-shop-server".to_owned(), instructions: None, tools };
    let target = Target::Url { url: "http://127.0.0.1:1/mcp".to_owned(), headers: Vec::new() };
    Import::new(&info, &target, None, None)
}

fn laid_out(import: &Import) -> [(String, String); 4] {
    import.files.clone().map(|(name, text)| {
        let format = || vsm_dsl::format(&text).unwrap_or_else(|errors| panic!("{errors:?} in\n{text}"));
        let text = if name.ends_with(".vsm") { format() } else { text };
        (name, text)
    })
}

/// The tools that a gate shows.
fn compile(import: &Import) -> Vec<Value> {
    let [(name, machine), (_, library), (pins_name, pins), (_, bindings)] = &laid_out(import);
    assert_eq!(
        [machine, library].map(|text| vsm_dsl::format(text).unwrap()),
        [machine.clone(), library.clone()]
    );
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(pins_name), pins).unwrap();
    let compilation =
        vsm_dsl::compile(folder.path().join(name).to_str().unwrap(), machine, &mut |_| Ok(library.clone()));
    let problems = compilation.diagnostics.iter().map(|problem| problem.render(&compilation.sources, false));
    assert_eq!(problems.collect::<String>(), "", "{library}\n{machine}");
    Config::parse(&ConfigSource { path: "vsm.toml".into(), text: bindings.clone() }).unwrap();
    let machine = compilation.machine.unwrap();
    let tools = Tools::load(&machine).unwrap().list(&machine, &Caller::agent("ann"), &[]);
    tools.into_iter().map(|tool| json!(tool)).collect()
}

#[test]
fn the_files_of_an_import() {
    let import = import(json!([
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
    compile(&import);
    assert_eq!((import.queries, import.effects), (1, 1));
    assert_eq!(
        import.remarks,
        ["A rule cannot look into these, which are `Json`: start.labels, start.tree.left"]
    );
    let files = laid_out(&import).into_iter().filter(|(name, _)| !name.ends_with(".json"));
    let files: Vec<_> = files.map(|(name, text)| format!("==> {name}\n{text}")).collect();
    insta::assert_snapshot!(files.join("\n"));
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
        let shown = compile(&import(json!(tools)));
        tools.retain(|tool| tool["name"] != "");
        for tool in &mut tools {
            tool.as_object_mut().unwrap().shift_remove("outputSchema");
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
