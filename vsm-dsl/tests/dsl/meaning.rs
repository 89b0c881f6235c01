//! What each construct means, from the text through to the evaluator.

use serde_json::{Value, json};

use crate::{CALL_T, compile, machine_with, play};

pub const PRELUDE: &str = r#"
enum Cabin { Basic, Business, First }
#[rename_all("snake_case")] #[tag("type")]
enum Pay { Cash, GiftCard { id: Text, cents: 0..=9 = 1 }, Bank { cents: 5..=99 } }
enum Cover { None, Basic }
struct Leg { from: Text, stops: 0..=2 = 0 }
struct Span { lo: Int, hi: Int } where lo <= hi;
type Even = 0..=100 where self % 2 == 0;
type Code = Text(1..=3) matching r"[A-Z]\d*";
type Small = 1..=4;
type Pair = Set<Small> where self.len() == 2;
prop Quote(price: 0.00..=9.00);
var n: 0..=9 = 3;
var price: 0.00..=9.00 = 1.5;
var even: Even = 2;
var xs: List<0..=9, 4> = [3, 1, 2];
var set: Set<Small> = [2, 1];
var pair: Pair = [1, 2];
var seats: Map<Cabin, 0..=9> = [1; Cabin];
var span: Span = Span { lo: 1, hi: 2 };
var code: Option<Code> = None;
var day: Date = "2026-01-31";
fn cents(pay: Pay) -> 0..=99 { match pay { Cash => 0, GiftCard { cents, .. } | Bank { cents } => cents } }
fn small(value: Small) -> Small { value }
"#;

fn run(body: &str) -> Value {
    play(&machine_with(&format!("{PRELUDE} transition t: S {{ {body} }}")), &[CALL_T])
}

#[test]
fn expressions() {
    let table = [
        ("1 + 2 * 3 - -4 % 3", json!(5)),
        ("[-7 / 2, -7 / -2, 7 % -2, abs(-n), min(n, 2), max(n, 2)]", json!([-4, 4, 1, 3, 2, 3])),
        ("[1.00 / 3, price * 0.5, price + 1, 1.00 % 3, min(price, n)]", json!([0.33, 0.75, 2.5, 0.01, 1.5])),
        ("[false ==> false ==> false, true || false && false, !true == false]", json!([true, true, true])),
        ("n > 5 && xs[9] == 0 || n == 3 || xs[9] == 0", json!(true)),
        ("[90m + 30m, 2 * 1.5s, 1h / 4, now() + 1d - now()]", json!(["2h", "3s", "15m", "24h"])),
        ("1h / 25m", json!(2)),
        (
            r#"[day < "2026-02-01", "2027-01-01" > day, "é\u{1d11e}".len() == 2, "".is_empty()]"#,
            json!([true, true, true, true]),
        ),
        (
            "[Basic == Cabin::Basic, First is Basic | First, code is None, Cover::None == None]",
            json!([true, true, true, true]),
        ),
        (r#"GiftCard { id: "g" }"#, json!({"type": "gift_card", "id": "g", "cents": 1})),
        (r#"{ let from = "a"; let Leg { stops, .. } = Leg { from }; stops }"#, json!(0)),
        ("[cents(Cash), cents(Bank { cents: 50 })]", json!([0, 50])),
        ("match n { 0 | 1 => 0.5, 2..=5 if n == 2 => 1, 2..=5 => 2.25, _ => 3 }", json!(2.25)),
        (r#"match price { 1.5 => "exact", _ => "other" }"#, json!("exact")),
        ("if let Some(x) = xs.get(7) { x } else if n == 3 { 0.5 } else { 2 }", json!(0.5)),
        (r#"{ let c: Code = code.unwrap_or("A1"); c }"#, json!("A1")),
        ("xs.first().unwrap_or(0.5) + 0.5", json!(3.5)),
        ("[xs.first(), xs.last(), xs.get(-1), xs.find(|x| x < 3)]", json!([3, 2, null, 1])),
        (
            "[xs.len(), xs.count(|x| x > 1), xs.sum(|x| x * 2), (1..=n).sum(|i| i), (n..0).len()]",
            json!([3, 2, 12, 6, 0]),
        ),
        ("xs.filter(|x| x != 1).map(|x| x + 0.5)", json!([3.5, 2.5])),
        (
            "[xs.contains(1.0), xs.contains(1.5), set.contains(99), xs == [3.0, 1, 2], set == [1, 2, 2]]",
            json!([true, false, false, true, true]),
        ),
        (
            "[set.union([9]), set.intersection([2, 3]), Small.difference(set), [4].union(set)]",
            json!([[1, 2, 9], [2], [3, 4], [1, 2, 4]]),
        ),
        (
            "[set.is_subset(Small), Bool.any(|b| b), Cabin.all(|c| seats[c] == 1), [Basic].contains(First)]",
            json!([true, true, true, false]),
        ),
        (
            "[[set, pair].contains([2, 1]), [set].contains([]), [[1], [2]].contains([2])]",
            json!([true, false, true]),
        ),
        (
            "[[Some(set), Some(pair)].contains(Some([2, 1])), [None].contains(Some([1])), [Some([1])].contains(Some([1]))]",
            json!([true, false, true]),
        ),
        ("Span { hi: 5, ..span }", json!({"lo": 1, "hi": 5})),
        (r#"Leg { from: "b", ..Leg { from: "a", stops: 2 } }"#, json!({"from": "b", "stops": 2})),
        ("{ let base = 0; Span { lo: base, ..Span { hi: base + 7, ..span } } }", json!({"lo": 0, "hi": 7})),
        ("[xs.first().is_some_and(|x| x == 3), xs.first().is_none_or(|x| x == 4)]", json!([true, false])),
        ("[code.is_some_and(|_| xs[9] == 0), code.is_none_or(|_| xs[9] == 0)]", json!([false, true])),
        ("xs.zip([10, 20]).map(|x, y| x + y)", json!([13, 21])),
        (
            "[(1..=9).zip(xs).sum(|i, x| i * x), xs.zip(xs).count(|a, b| a == b), xs.zip([]).count(|_, _| true)]",
            json!([11, 3, 0]),
        ),
        (
            "[xs.zip([3, 1]).all(|x, y| x == y), xs.zip([0, 0, 2, 3]).any(|x, y| x == y), xs.zip([0, 9]).all(|x, y| xs[y] == 0)]",
            json!([true, true, false]),
        ),
        ("xs.zip(xs).map(|a, b| xs.zip([a, b]).sum(|c, d| c * d))", json!([12, 4, 8])),
        ("seats.values()", json!([1, 1, 1])),
        (
            "[at(S), Quote, Quote(100.123), confirmed(), caller() == \"local\"]",
            json!([true, false, false, false, true]),
        ),
    ];
    for (expression, value) in table {
        assert_eq!(run(&format!("reply {expression};"))["reply"], value, "{expression}");
    }
}

#[test]
fn statements() {
    let table = [
        ("for x in xs { xs.clear(); n += x; } reply n;", json!(9)),
        ("xs.remove(0); xs.push(7); xs[0] += 4; reply xs;", json!([5, 2, 7])),
        ("set.insert(4); set.remove(1); set.remove(99); reply set;", json!([2, 4])),
        ("seats[Business] -= 1; span.hi = 5; reply [seats[Business], span.hi];", json!([0, 5])),
        ("let mut reply: List<Int, 2> = [0]; reply[0] = 1; reply.push(2); reply reply;", json!([1, 2])),
        ("if n == 3 { reply 1; } else { reply 0.25; } reply price;", json!(1.5)),
        ("match xs.last() { Some(2) => { reply true; } _ => { reply false; } }", json!(true)),
        ("establish Quote(n); reply [Quote(3), Quote(3.000), Quote(3.001)];", json!([true, true, false])),
        ("establish Quote(n); revoke Quote; reply Quote;", json!(false)),
    ];
    for (body, value) in table {
        assert_eq!(run(body)["reply"], value, "{body}");
    }
    assert_eq!(
        run(r#"let Some(c) = code else "{{{price}}} {code.unwrap_or(\"Z\")}";"#)["message"],
        "{1.50} Z"
    );
    assert_eq!(run("require n  > 3;")["message"], "`n  > 3` does not hold");
}

#[test]
fn every_way_out_of_a_type_is_a_fault() {
    let bodies = [
        "n += 7;",
        "n = if n == 3 { 10 } else { 0 };",
        "price = n * 4;",
        "even = n;",
        "even += 1;",
        "span = Span { lo: n, ..span };",
        "let o: Option<Even> = Some(n);",
        "let m: Map<Cabin, 0..=2> = [n; Cabin];",
        "let short: List<0..=9, 2> = xs;",
        "let full: List<0..=9, 1..=4> = xs.filter(|x| x > 5);",
        "xs.push(1); xs.push(1);",
        "xs.push(n + 7);",
        "xs[n] = 0;",
        "set.insert(n + 2);",
        "set = [n + 2];",
        "set = set.union([9]);",
        "pair = pair.difference([1]);",
        "pair = pair.filter(|k| k > 1);",
        "pair.insert(3);",
        "span.lo = n;",
        "reply Span { lo: n, hi: 0 };",
        "reply small(n + 2);",
        "reply n / (n - 3);",
        "establish Quote(n * 4);",
        "let t: Text(0..=2) = caller();",
        "let d: Duration = 1h - 2h;",
        "let s: 0..=9 = match (Bank { cents: 50 }) { GiftCard { cents, .. } | Bank { cents } => cents, _ => 0 };",
    ];
    for body in bodies {
        assert_eq!(run(body)["properties"], json!([{"kind": "range", "name": "t"}]), "{body}");
    }
}

#[test]
fn a_goto_takes_fields_by_name_then_by_default() {
    let items = "state A { kept: 0.0..=9.0, given: Bool, plain: Text = \"x\" } transition back: A -> S;
        transition t(kept: 0..=9 = 4): S -> A { goto A { given: kept > 3 }; }";
    let data = &play(&machine_with(items), &[CALL_T])["data"];
    assert_eq!(
        (data["kept"].as_f64(), &data["given"], &data["plain"]),
        (Some(4.0), &json!(true), &json!("x"))
    );
}

#[test]
fn a_run_can_be_the_reply() {
    let items = r#"var tries: 0..=9 = 0; effect send(n: 1..=9) -> 0..=99 then { tries += 1; };
        transition t(n: 1..=9): S { reply run send(n) catch _ { reply 0.5; goto self; }; }"#;
    let steps = r#"answer send = 42; let sent = call t(3) runs send(3); assert sent == 42 && tries == 1;
        reject send "no"; let failed = call t(3); assert failed == 0.5 && tries == 1;"#;
    crate::passes(items, steps);
}

#[test]
fn doc_comments_reach_the_model() {
    let items = "/// One.\n#[allow(stuck)]\n/// Two.\ntransition t(\n/// Three.\na: Bool, //// Not this.\nb: Bool): S;";
    let transition = crate::compile(&machine_with(items)).machine.unwrap().transitions.remove(1);
    let docs = [
        transition.doc,
        transition.parameters[0].field.doc.clone(),
        transition.parameters[1].field.doc.clone(),
    ];
    assert_eq!(docs, [Some("One.\nTwo.".to_owned()), Some("Three.".to_owned()), None]);
}

#[test]
fn structs_read_as_prose_and_no_text_passes_for_another_value() {
    let items = "struct Stop { air_port: Text } struct Note { body: Json } struct Blank {}";
    let table = [
        ("Stop", json!({"air_port": "OSL"}), "(air port: OSL)"),
        ("Option<Stop>", json!({"air_port": ""}), r#"(air port: "")"#),
        ("List<Stop, 2>", json!([{"air_port": "A"}, {"air_port": "B"}]), "[air port: A; air port: B]"),
        ("List<Stop, 2>", json!([{"air_port": "A; air port: B"}]), r#"[air port: "A; air port: B"]"#),
        ("List<Stop, 2>", json!([]), "[]"),
        ("List<Blank, 2>", json!([{}]), "[Blank]"),
        ("List<Note, 2>", json!([{"body": 1}, {"body": "1"}]), r#"[body: 1; body: "1"]"#),
        ("List<Text, 2>", json!(["a", "b"]), r#"["a", "b"]"#),
    ];
    for (ty, value, expected) in table {
        let machine =
            machine_with(&format!(r#"{items} transition t(x: {ty}): S {{ require false else "{{x}}"; }}"#));
        let step = json!({"call": "t", "args": {"x": value}}).to_string();
        assert_eq!(play(&machine, &[&step])["message"], expected);
    }
}

#[test]
fn a_machine_is_per_session_only_if_it_says_so_and_has_no_key() {
    let plain = machine_with("");
    let marked = format!("#[per_session]{plain}");
    assert!(!compile(&plain).machine.unwrap().is_per_session);
    assert!(compile(&marked).machine.unwrap().is_per_session);
    assert!(vsm_dsl::format(&marked).unwrap().starts_with("#[per_session]\nmachine M;\n"));
    let keyed = compile(&format!("{marked}#[key] var id: Bool = true;"));
    assert!(keyed.machine.is_none());
    insta::assert_snapshot!(crate::rendered(&keyed));
}
