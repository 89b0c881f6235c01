//! `use`.

use vsm_dsl::Compilation;

use crate::{codes, compile, machine_with};

fn compile_with(items: &str, files: &[(&str, &str)]) -> Compilation {
    vsm_dsl::compile("./app/main.vsm", &machine_with(items), &mut |path| {
        let found = files.iter().find(|(name, _)| *name == path);
        found.map(|(_, text)| (*text).to_owned()).ok_or_else(|| "no such file".to_owned())
    })
}

#[test]
fn diamonds_and_cycles_are_read_once_and_can_be_compiled_again() {
    let files = [
        ("lib/a.vsm", "use \"./b.vsm\"; const A = B + 1;"),
        ("lib/b.vsm", "use \"../lib/a.vsm\"; const B = 1; fn twice(n: 0..=2) -> 0..=4 { n * 2 }"),
    ];
    let items = "use \"../lib/a.vsm\"; use \"../lib/b.vsm\"; var n: 0..=4 = twice(A); transition t: S;";
    let machine = compile_with(items, &files).machine.unwrap();
    assert_eq!(machine.sources.files.len(), 3);
    let again = vsm_dsl::recompile(&machine.sources).unwrap();
    assert_eq!(again.variables[0].field.default, Some(vsm_core::Value::Number(4)));
}

#[test]
fn a_library_neither_sees_nor_has_a_machines_data() {
    let items = "use \"a.vsm\"; var n: Int = 0;";
    assert_eq!(codes(&compile_with(items, &[("app/a.vsm", "fn f() -> Int { n }")])), ["unknown_name"]);
    assert_eq!(codes(&compile_with(items, &[("app/a.vsm", "state T;")])), ["misplaced_item"]);
}

#[test]
fn a_library_is_checked_alone() {
    let library = compile("type Small = 0..=3;");
    assert!(library.is_library && library.machine.is_none() && !library.has_errors());
    let forgetful = compile("state S; start -> S;");
    assert!(!forgetful.is_library && forgetful.has_errors());
}

#[test]
fn tool_result_is_built_in_unless_the_machine_has_its_own() {
    let reply = |items: &str, value: &str| {
        let text = crate::machine_with(&format!("{items} transition t: S {{ reply {value}; }}"));
        let is_built_in =
            crate::compile(&text).machine.unwrap().types.iter().any(vsm_core::Type::is_tool_result);
        (crate::play(&text, &[crate::CALL_T])["reply"].to_string(), is_built_in)
    };
    let whole = r#"{"content":null,"structuredContent":null}"#.to_owned();
    assert_eq!(reply("", "ToolResult { content: None }"), (whole, true));
    assert_eq!(
        reply("struct ToolResult { n: Int }", "ToolResult { n: 1 }"),
        (r#"{"n":1}"#.to_owned(), false)
    );
    let variant = r#"{"kind":"ToolResult","n":1}"#.to_owned();
    assert_eq!(reply("enum Part { ToolResult { n: Int } }", "ToolResult { n: 1 }"), (variant, false));
}
