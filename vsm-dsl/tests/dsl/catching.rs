//! A query's `catch`, as scripts and tests see it.

use serde_json::{Value, json};

use crate::{codes, compile, machine_with, play, rendered};

const DECLARATIONS: &str = "query stock(shelf: 1..=3) -> 0..=9; var misses: 0..=9 = 0;";

/// The result of calling a transition with this body, when the host has these entries.
fn call(body: &str, host: Value) -> Value {
    let text = machine_with(&format!("{DECLARATIONS} transition t: S {{ {body} }}"));
    play(&text, &[&json!({"call": "t", "host": host}).to_string()])
}

#[test]
fn it_runs_for_an_error_and_for_an_answer_outside_the_type_but_not_without_a_host() {
    let body = "let n = stock(1) catch error { misses = 1; goto self; }; reply n;";
    let ending = |host| {
        let result = call(body, host);
        json!([result["outcome"], result["reply"], result["data"]["misses"], result["failed"]])
    };
    assert_eq!(ending(json!([{"name": "stock", "ok": 4}])), json!(["ok", 4, 0, null]));
    assert_eq!(ending(json!([{"name": "stock", "err": "down"}])), json!(["ok", null, 1, null]));
    assert_eq!(ending(json!([{"name": "stock", "ok": 10}])), json!(["ok", null, 1, null]));
    assert_eq!(ending(json!([])), json!(["refused", null, 0, null]));
}

#[test]
fn replying_with_the_error_passes_it_on_whatever_the_other_replies_are() {
    for (rest, reply) in [("", json!("down")), (r#"reply "fine";"#, json!("down")), ("reply n;", Value::Null)]
    {
        let body = format!("let n = stock(1) catch error {{ reply error; goto self; }}; {rest}");
        let result = call(&body, json!([{"name": "stock", "err": "down"}]));
        assert_eq!((&result["failed"], &result["reply"]), (&json!("down"), &reply), "{rest}");
    }
}

#[test]
fn a_use_without_a_catch_still_refuses_the_call() {
    let host = json!([{"name": "stock", "args": {"shelf": 1}, "err": "down"}, {"name": "stock", "ok": 2}]);
    for body in [
        "require stock(1) > 0; let n = stock(1) catch error { goto self; };",
        "let n = stock(1) catch error { reply stock(1); goto self; };",
    ] {
        assert_eq!(call(body, host.clone())["code"], "host_error", "{body}");
    }
    assert_eq!(call("let n = stock(1) catch error { reply stock(2); goto self; };", host)["reply"], 2);
}

#[test]
fn it_goes_only_on_a_query_in_a_body_and_ends_in_a_goto() {
    let mistakes = [
        ("transition t: S { let n = stock(1) + 1 catch error { goto self; }; }", "misplaced_statement"),
        ("transition t: S { let n = stock(1) catch error { misses = 1; }; }", "missing_goto"),
        ("transition t: S { let n = stock(1) catch error { reply n; goto self; }; }", "unknown_name"),
        ("fn f() -> 0..=9 { let n = stock(1) catch error { goto self; }; n }", "misplaced_statement"),
        (
            "effect e(); transition t: S { run e(); let n = stock(1) catch error { goto self; }; }",
            "refusal_after_run",
        ),
    ];
    let shown = mistakes.map(|(item, code)| {
        let compilation = compile(&machine_with(&format!("{DECLARATIONS}\n{item}")));
        assert_eq!(codes(&compilation), [code], "{item}");
        rendered(&compilation)
    });
    insta::assert_snapshot!(shown.join("\n\n"));
}
