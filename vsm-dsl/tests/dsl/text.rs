//! Tests on text, `format`, looking into `Json`, the calendar, and the two warnings about text.

use serde_json::{Value, json};

use crate::{codes, compile, machine_with, passes, play};

fn reply(parameters: &str, expression: &str, arguments: &Value) -> Value {
    let items =
        format!("enum Size {{ Small, ExtraLarge }} transition t({parameters}): S {{ reply {expression}; }}");
    play(&machine_with(&items), &[&json!({"call": "t", "args": arguments}).to_string()])["reply"].take()
}

#[test]
fn each_test_takes_and_leaves_what_it_says() {
    let table = [
        ("starts_with", "a.", "a.\n", "ab"),
        ("ends_with", "é", "\né", "é\n"),
        ("contains", "[x]", "a[x]b", "x"),
        ("is_under", "/srv", "/srv/a", "/srv/../a"),
        ("matches", "a|bc", "bc", "abc"),
        ("glob", "**/*.env", "a/b/.env/", "a.env/b"),
        ("has_host", "*.example.com", "HTTPS://a.Example.com/x", "https://a.example.com@evil.example"),
        ("has_domain", "example.com", "a@EXAMPLE.com", "a@evil.example,b@example.com"),
    ];
    for (position, (test, other, taken, left)) in table.into_iter().enumerate() {
        let arguments = json!({"taken": taken, "left": left, "other": other});
        // The first four also take a text that is computed.
        for other in [format!("{other:?}"), "other".to_owned()].iter().take(if position < 4 { 2 } else { 1 })
        {
            let both = format!("[taken.{test}({other}), left.{test}({other})]");
            assert_eq!(
                reply("taken: Text, left: Text, other: Text", &both, &arguments),
                json!([true, false]),
                "{both}"
            );
        }
    }
}

#[test]
fn a_text_that_depends_on_the_state_is_no_constant() {
    let test = r#"x.starts_with(if at(S) { "in" } else { "out" })"#;
    assert_eq!(reply("x: Text", test, &json!({"x": "inside"})), true);
}

#[test]
fn format_writes_each_kind_of_value_within_the_bounds_of_its_type() {
    let table = [
        ("Text(0..=3)", json!("a\"\n"), "a\"\n"),
        ("-1_000.00..=5.00", json!(-1000), "-1000.00"),
        ("-99..=-10", json!(-10), "-10"),
        ("Bool", json!(false), "false"),
        ("Size", json!("ExtraLarge"), "ExtraLarge"),
        ("Duration", json!("90m"), "90m"),
        ("Time", json!("2026-01-31T09:00:00.5Z"), "2026-01-31T09:00:00.500Z"),
    ];
    for (ty, value, written) in table {
        let (parameter, arguments) = (format!("x: {ty}"), json!({"x": value}));
        assert_eq!(reply(&parameter, r#"format("{{{x}}}")"#, &arguments), format!("{{{written}}}"));
        let items = format!(
            r#"enum Size {{ Small, ExtraLarge }} transition t({parameter}): S {{ reply format("{{x}}"); }}"#
        );
        let result = compile(&machine_with(&items)).machine.unwrap().transitions.remove(1).reply.unwrap();
        assert!(matches!(result, vsm_core::Type::Text(text) if text.allows(written)), "{ty}");
    }
}

#[test]
fn get_finds_only_a_value_of_its_type() {
    let arguments = json!({"j": {"a/b": [{"id": 7}], "name": "Oslo", "none": null}});
    let table = [
        (r#"j.get::<0..=9>("/a~1b/0/id")"#, json!(7)),
        (r#"j.get::<0..=5>("/a~1b/0/id")"#, json!(null)),
        (r#"j.get::<Text>("/name")"#, json!("Oslo")),
        (r#"j.get::<Bool>("/name")"#, json!(null)),
        (r#"j.get::<List<Json, 2>>("/a~1b").is_some_and(|all| all.len() == 1)"#, json!(true)),
        (r#"[j.get::<Json>("/none").is_some(), j.get::<Json>("/absent").is_some()]"#, json!([true, false])),
    ];
    for (expression, value) in table {
        assert_eq!(reply("j: Json", expression, &arguments), value, "{expression}");
    }
}

#[test]
fn the_calendar_follows_the_zone_through_its_changes() {
    let table = [
        ("2026-03-29T00:59:59Z", "Europe/Oslo", "2026-03-29 1 7"),
        ("2026-03-29T01:00:00Z", "Europe/Oslo", "2026-03-29 3 7"),
        ("2026-03-29T22:00:00Z", "Europe/Oslo", "2026-03-30 0 1"),
        ("1970-01-01T00:00:00Z", "America/New_York", "1969-12-31 19 3"),
        ("2024-02-29T23:59:59.999Z", "UTC", "2024-02-29 23 4"),
    ];
    for (time, zone, parts) in table {
        let expression = format!(
            r#"{{ let d = x.date("{zone}"); let h = x.hour("{zone}"); let w = x.weekday("{zone}"); format("{{d}} {{h}} {{w}}") }}"#
        );
        assert_eq!(reply("x: Time", &expression, &json!({"x": time})), parts);
    }
    passes(
        r#"const OPENS: Time = "2026-01-01T01:00:00+01:00"; transition t: S { require now() >= OPENS; }"#,
        r#"clock "2025-12-31T23:59:59Z"; call t refused guard; wait 1s; call t;"#,
    );
}

fn warnings(body: &str) -> Vec<&'static str> {
    let items = r#"const MOST = 3; struct Order { id: Int } effect send(to: Text);
        fn is_inside(to: Text) -> Bool { to.has_domain("example.com") }
        fn is_outside(to: Text) -> Bool { !is_inside(to) }
        fn unless(it: Bool) -> Bool { !it }"#;
    let header =
        "transition t(to: Text, all: List<Text, 3>, copy: Option<Text>, order: Order, urgent: Bool): S";
    codes(&compile(&machine_with(&format!("{items} {header} {{ {body} }}"))))
}

#[test]
fn a_plain_string_that_names_a_value_gets_a_warning() {
    for text in [r#""To {to}""#, r#""{nobody} or {order.id}""#, r#""{MOST}""#] {
        assert_eq!(warnings(&format!("run send({text});")), ["missing_format"], "{text}");
    }
    for text in
        [r#"format("To {to}")"#, r#"r"{to}""#, r#""{{to}}""#, r#""{nobody}""#, r#""{\"to\": 1}""#, r#""{to""#]
    {
        assert_eq!(warnings(&format!("run send({text});")), [""; 0], "{text}");
    }
}

#[test]
fn a_test_that_says_no_in_doubt_gets_a_warning_where_no_lets_the_call_through() {
    let deny_lists = [
        r#"!to.is_under("/etc")"#,
        "!to.is_under(caller())",
        r#"urgent || to.has_host("evil.example") == false"#,
        "is_inside(to) ==> urgent",
        "is_outside(to)",
        "unless(is_inside(to))",
        "!all.any(|each| is_inside(each))",
        "all.count(|each| is_inside(each)) <= 1",
        "all.filter(|each| is_inside(each)).is_empty()",
        "copy.is_none_or(|it| is_outside(it))",
        "if is_inside(to) { false } else { urgent }",
        "{ let inside = is_inside(to); !inside }",
    ];
    for condition in deny_lists {
        assert_eq!(warnings(&format!("require {condition};")), ["deny_list"], "{condition}");
        assert_eq!(warnings(&format!("require !({condition});")), [""; 0], "{condition}");
    }
    assert_eq!(warnings("let inside = is_inside(to); require !inside;"), ["deny_list"]);
    assert_eq!(warnings(r#"if is_outside(to) { confirm "Send it?"; } require !to.contains("..");"#), [""; 0]);
    assert_eq!(warnings(r#"if is_inside(to) { confirm "Send it?"; }"#), ["deny_list"]);
    assert_eq!(warnings(r#"if is_outside(to) {} else { confirm "Send it?"; }"#), ["deny_list"]);
    let of_rule = |condition: &str| {
        let rule =
            format!(r#"effect send(to: Text); offer send; rule ask on send confirm "Send?" if {condition};"#);
        codes(&compile(&machine_with(&rule)))
    };
    assert_eq!(of_rule(r#"to.has_domain("evil.example")"#), ["deny_list"]);
    assert_eq!(of_rule(r#"!to.has_domain("example.com")"#), [""; 0]);
    let of_effect = |attribute: &str, condition: &str| {
        codes(&compile(&machine_with(&format!(
            "{attribute} effect send(to: Text) needs {condition}; transition t: S;"
        ))))
    };
    assert_eq!(of_effect("", r#"to.has_domain("evil.example") ==> confirmed()"#), ["deny_list"]);
    assert_eq!(of_effect("", r#"!to.has_domain("example.com") ==> confirmed()"#), [""; 0]);
    assert_eq!(of_effect("#[allow(deny_list)]", r#"!to.has_domain("evil.example")"#), [""; 0]);
}
