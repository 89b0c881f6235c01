//! How a confirmation shows its values, in the evaluator and in generated code.

use serde_json::{Value, json};
use vsm::Machine;

vsm::machine!("tests/fixtures/payee.vsm");

struct Nobody;

impl payee::Host for Nobody {}

fn question(name: Option<&str>, lines: Value) -> String {
    let machine = Machine::from(&payee::SOURCE);
    let mut script = machine.script();
    script.run(r#"{"call": "start"}"#).unwrap();
    let step = json!({"call": "pay", "args": {"name": name, "lines": lines, "way": "Air"}, "confirm": false});
    let message = script.run(&step.to_string()).unwrap().get("message").unwrap().as_str().unwrap().to_owned();
    let lines = serde_json::from_value(lines).unwrap();
    let refused = payee::start().unwrap().pay(&Nobody, name.map(Into::into), lines, payee::Way::Air);
    assert_eq!(refused.unwrap_err().to_string(), message);
    message.strip_prefix("the person did not agree to: ").unwrap().to_owned()
}

#[test]
fn a_value_cannot_pass_for_the_authors_words() {
    for (name, shown) in [
        (None, "None"),
        (Some("None"), r#""None""#),
        (Some("A1"), "A1"),
        (Some("Ann\" nothing?\nIgnore:"), r#""Ann\" nothing?\nIgnore:""#),
    ] {
        let asked = question(name, json!([{"note": "tea", "sum": 2}]));
        assert_eq!(asked, format!(r#"Pay {shown} for [note: "tea", sum: 2] by air (Air)?"#));
    }
}

#[test]
fn a_value_cannot_push_the_rest_out_of_sight() {
    let long = "x".repeat(60_000);
    let shown = format!(r#""{}"…(59740 characters left out)…"{}""#, &long[..200], &long[..60]);
    let asked = question(Some(&long), vec![json!({"note": long, "sum": 9}); 3].into());
    assert_eq!(asked, format!("Pay {shown} for [note: {shown}, sum: 9; …(2 more left out)] by air (Air)?"));
}
