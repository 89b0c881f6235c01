//! `use`.

use vsm_dsl::Compilation;

use crate::{codes, compile, machine_with, rendered};

pub fn compile_with(items: &str, files: &[(&str, &str)]) -> Compilation {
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

const SHOP: &str = r#"use "units.vsm" as units; use "sizes.vsm";
    const MOST = 3;
    struct Item { size: Size, weight: units::Grams = units::LIGHT }
    query stock(item: Item) -> 0..=MOST;
    fn is_out(item: Item) -> Bool { stock(item) == 0 }
    effect order(item: Item) require !is_out(item) else "None left.";"#;
const SHOP_FILES: [(&str, &str); 3] = [
    ("app/shop.vsm", SHOP),
    ("app/units.vsm", "type Grams = 0..=900; const LIGHT = 5;"),
    ("app/sizes.vsm", "enum Size { Small, Large }"),
];

#[test]
fn two_uses_of_one_file_have_the_same_types_and_their_own_hosts() {
    let items = r#"use "shop.vsm" as north; use "shop.vsm" as south;
        const MOST = 7; enum Size { Tiny }
        transition both(item: north::Item): S {
            require item.weight <= south::units::LIGHT + MOST + north::MOST && item.size is south::Size::Small;
            if north::is_out(item) { run south::order(item); } else { run north::order(item); }
        }
        test "t" {
            call start; answer north::stock = 0; answer south::stock = 1;
            call both(south::Item { size: Small, weight: 15 }) runs south::order;
            call both(north::Item { size: north::Small, weight: 16 }) refused guard;
            answer south::stock = 0;
            call both(north::Item { size: Small }) refused guard "None left";
        }"#;
    let compilation = compile_with(items, &SHOP_FILES);
    assert_eq!(rendered(&compilation), "");
    let suite = compilation.suite.unwrap();
    suite.run(&suite.tests[0], &mut Default::default()).unwrap();
    let again = vsm_dsl::recompile(&compilation.sources).unwrap();
    assert_eq!(again.effects.iter().map(|it| &it.name).collect::<Vec<_>>(), ["north::order", "south::order"]);
    assert_eq!(again.essence, compilation.machine.unwrap().essence);
}

#[test]
fn mistakes_with_named_libraries() {
    let files = [
        ("app/a.vsm", "const A = OWN; query get() -> Int;"),
        ("app/b.vsm", "query get() -> Int;"),
        ("app/loop.vsm", "use \"loop.vsm\" as inner;"),
    ];
    let each = [
        r#"use "a.vsm" as a; const OWN = 1;"#,
        r#"use "b.vsm" as b; transition t: S { reply get(); }"#,
        r#"use "b.vsm" as b; offer b;"#,
        r#"use "a.vsm" as x; use "b.vsm" as x;"#,
        r#"use "b.vsm" as Big;"#,
        r#"use "loop.vsm" as outer;"#,
    ];
    insta::assert_snapshot!(each.map(|items| rendered(&compile_with(items, &files))).join("\n\n"));
}
