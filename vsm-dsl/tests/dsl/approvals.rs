//! `confirm by` and `confirmed(role)`, in the checker, in tests and in scripts.

use vsm_core::script::Script;
use vsm_dsl::testing::Coverage;

use crate::{codes, compile, machine_with, rendered};

const BANK: &str = r#"machine Bank;
role manager;
role auditor;
effect send(sum: 0..=9);
state Open;
start -> Open;
transition pay(sum: 0..=9): Open {
    if sum > 4 { confirm by manager "Approve {sum}?"; }
    if sum % 2 == 1 { confirm "Pay {sum}?"; }
    reply [confirmed(), confirmed(manager), confirmed(auditor)];
}
offer send;
rule audited on send confirm by auditor "Send {sum}?" if sum > 4;
"#;

fn passes(steps: &str) -> bool {
    let compilation = compile(&format!("{BANK}test \"t\" {{ call start; {steps} }}"));
    assert_eq!(rendered(&compilation), "");
    let suite = compilation.suite.unwrap();
    suite.run(&suite.tests[0], &mut Coverage::default()).is_ok()
}

#[test]
fn each_yes_counts_only_for_whoever_gave_it() {
    for (sum, expected) in
        [(1, "[true, false, false]"), (6, "[false, true, false]"), (7, "[true, true, false]")]
    {
        assert!(passes(&format!("let said = call pay({sum}); assert said == {expected};")), "{sum}");
    }
}

#[test]
fn a_test_can_say_which_role_declines() {
    assert!(passes(r#"call pay(7) declined by manager "Approve 7"; call send(5) declined by auditor;"#));
    for step in
        ["pay(1) declined by manager", "pay(6) declined by auditor", r#"pay(7) declined by manager "Pay""#]
    {
        assert!(!passes(&format!("call {step};")), "{step}");
    }
}

#[test]
fn a_script_names_who_approves_and_that_is_never_the_caller() {
    let machine = compile(BANK).machine.unwrap();
    let mut script = Script::new(&machine);
    script.run_line(r#"{"call": "start"}"#).unwrap();
    for (members, code) in [
        (r#""confirm": true"#, None),
        (r#""confirm": false"#, Some("declined")),
        (r#""confirm": false, "approved_by": {"manager": "mia"}"#, None),
        (r#""approved_by": {"manager": null}"#, Some("declined")),
        (r#""approved_by": {"manager": "ann"}"#, Some("declined")),
        (r#""approved_by": {"manger": null}"#, Some("bad_input")),
    ] {
        let line = format!(r#"{{"call": "pay", "args": {{"sum": 6}}, "caller": "ann", {members}}}"#);
        assert_eq!(script.run_line(&line).unwrap().get("code").and_then(|it| it.as_str()), code, "{members}");
    }
}

#[test]
fn a_question_that_nobody_could_answer_is_an_error() {
    for (items, code) in [
        (r#"transition t: S { confirm by boss "Sure?"; }"#, "unknown_name"),
        ("effect e() needs confirmed(boss);", "unknown_name"),
        ("effect e() needs confirmed(1);", "wrong_arguments"),
        (r#"transition t: S after 1h { confirm by host "Sure?"; }"#, "misplaced_statement"),
        (r#"transition t(pin: Secret): S by user { confirm by host "Sure?"; }"#, "misplaced_statement"),
        (
            r#"effect e(); rule r on e confirm by host "Sure?"; transition t(pin: Secret): S by user { run e(); }"#,
            "misplaced_statement",
        ),
    ] {
        assert_eq!(codes(&compile(&machine_with(items))), [code], "{items}");
    }
}
