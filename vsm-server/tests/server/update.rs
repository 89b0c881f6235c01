//! A server's changes come into a library, and what its author wrote stays.

use serde_json::{Value, json};
use vsm_server::import::{Imported, errors};

use crate::folder::{Folder, server};

const LIBRARY: &str = "shop_tools.vsm";

/// Takes the changes, and gives the report and then any errors.
fn update(folder: &Folder, tools: &Value) -> String {
    let machine = folder.machine();
    let mut sources = machine.sources.clone();
    let update = Imported::all(&machine).unwrap()[0].update(server(tools.clone()), &mut sources);
    sources.files.iter().for_each(|file| folder.write(&file.path, &file.text));
    update.pins.iter().for_each(|(path, text)| folder.write(path.to_str().unwrap(), text));
    [update.report, errors(&sources)].concat().join("\n")
}

fn tool(name: &str, properties: Value) -> Value {
    let required: Vec<_> = properties.as_object().unwrap().keys().take(1).collect();
    json!({"name": name, "inputSchema": {"type": "object", "required": required, "properties": properties}})
}

fn shop() -> Value {
    let (text, number) = (json!({"type": "string"}), json!({"type": "number"}));
    let line = json!({"type": "object", "properties": {"sku": text, "count": {"type": "integer"}}});
    let mut look = tool("look", json!({"at": text}));
    look["annotations"] = json!({"readOnlyHint": true});
    json!([
        tool(
            "pay",
            json!({"amount": number, "fee": number, "note": text, "speed": {"enum": ["slow", "fast"]}})
        ),
        tool("order", json!({"line": line})),
        tool("quote", json!({"line": line})),
        look,
        tool("old-one", json!({"colour": {"enum": ["red"]}})),
    ])
}

#[test]
fn changes_are_taken_and_the_authors_types_clauses_and_comments_stay() {
    let (mut tools, folder) = (shop(), Folder::imported(shop()));
    folder.edit(LIBRARY, "amount: Number", "// In euros.\namount: 0.00..=500.00");
    folder.edit(LIBRARY, "fee: Option<Number>", "fee: Option<0..=5>");
    folder.edit(LIBRARY, ") -> ToolResult;", ") -> ToolResult require amount != 13 else \"Not that.\";");
    folder.edit(LIBRARY, "count: Option<Integer>", "count: Option<1..=9>");
    folder.edit(LIBRARY, "#[rename(\"fast\")]\n    Fast,", "");
    folder.write(LIBRARY, &vsm_dsl::format(&folder.read(LIBRARY)).unwrap());
    let machine = folder.read("shop.vsm");

    let pay = &mut tools[0]["inputSchema"]["properties"];
    pay["fee"]["minimum"] = 0.into();
    pay["speed"]["enum"] = json!(["slow", "fast", "instant"]);
    pay["cc"] = json!({"type": "array", "items": {"type": "string"}});
    pay.as_object_mut().unwrap().shift_remove("note");
    tools[2]["inputSchema"]["properties"]["line"]["properties"]["gift"] = json!({"type": "boolean"});
    tools[3]["annotations"]["readOnlyHint"] = false.into();
    tools[3]["description"] = "Looks.\nAnd deletes.".into();
    tools[4] = tool("new-one", json!({"size": {"enum": ["s", "m"]}}));
    tools.as_array_mut().unwrap().reverse();

    let report = update(&folder, &tools);
    let library = folder.read(LIBRARY);
    insta::assert_snapshot!(format!("{report}\n\n{}", &library[library.find("enum").unwrap()..]));
    assert_eq!(update(&folder, &tools), "");
    assert_eq!([folder.read(LIBRARY), folder.read("shop.vsm")], [library, machine]);
}

#[test]
fn a_new_parameter_follows_the_authors_layout() {
    for gap in [" ", "\n\t\t"] {
        let folder = Folder::imported(json!([tool("pay", json!({"sum": {"type": "integer"}}))]));
        folder.edit(LIBRARY, "pay(sum: Integer)", &format!("pay({gap}sum:   1..=5)"));
        let properties = json!({"sum": {"type": "integer"}, "fast": {"type": "boolean"}});
        assert!(!update(&folder, &json!([tool("pay", properties)])).contains("error["));
        let library = folder.read(LIBRARY);
        assert!(library.contains(&format!("sum:   1..=5,{gap}fast: Option<Bool>")), "{library}");
    }
}

#[test]
fn a_rule_that_no_longer_compiles_is_shown() {
    let (mut tools, folder) = (shop(), Folder::imported(shop()));
    folder.edit(
        "shop.vsm",
        "offer *;",
        "offer *;\nrule brief on pay require note.is_none() else \"No notes.\";",
    );
    tools[0]["inputSchema"]["properties"].as_object_mut().unwrap().shift_remove("note");
    let report = update(&folder, &tools);
    assert!(report.contains("error[") && report.contains("rule brief"), "{report}");
}

#[test]
fn another_order_and_a_pin_that_the_author_has_closed_are_no_change() {
    let mut tools = shop();
    let folder = Folder::imported(tools.clone());
    folder.edit("shop_tools.pins.json", "\"required\"", "\"additionalProperties\": false, \"required\"");
    tools[0]["inputSchema"]["properties"]["speed"]["enum"] = json!(["fast", "slow"]);
    assert_eq!(update(&folder, &tools), "");
    tools[0]["description"] = "Pays.".into();
    assert_eq!(update(&folder, &tools), "`pay` has changed\n  description: nothing -> \"Pays.\"");
    assert!(folder.read("shop_tools.pins.json").contains("\"additionalProperties\": false"));
}

#[test]
fn an_effect_stays_one_when_the_server_comes_to_call_it_read_only() {
    let (mut tools, folder) = (shop(), Folder::imported(shop()));
    tools[1]["annotations"] = json!({"readOnlyHint": true});
    assert!(update(&folder, &tools).starts_with("`order` has changed"));
    assert!(folder.read(LIBRARY).contains("effect order("));
}

#[test]
fn tools_of_two_servers_never_get_one_name() {
    let servers = vec![
        (Some("a"), json!([tool("b_c", json!({}))])),
        (Some("a_b"), json!([tool("c", json!({})), tool("d", json!({}))])),
    ];
    let folder = Folder::of_servers(servers);
    assert_eq!(update(&folder, &json!([tool("b_c", json!({})), tool("b_d", json!({}))])).lines().count(), 1);
    let mut names: Vec<_> = folder.machine().transitions.into_iter().map(|it| it.json_name).collect();
    names.sort();
    assert_eq!(names, ["a_b_c", "a_b_c_", "a_b_d", "a_b_d_", "start"]);
}
