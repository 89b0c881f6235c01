//! How JSON is read by a declared type. These tests of `vsm-core` are here because they declare types in source.

use vsm_core::json::{ReadOptions, Reader};
use vsm_core::{Json, Machine};

use super::{compile, machine_with, play, rendered};

const TYPES: &str = r#"
    type Money = 0.00..=500.00;
    type Even = 0..=100 where self % 2 == 0;
    type Code = Text(1..=3) matching "[A-Z]+";
    enum Cabin { Basic, PremiumEconomy }
    enum Twins { CoOp, Coop }
    enum Pay { Cash, Card { id: Text } }
    #[rename_all("snake_case")] #[tag("type")]
    enum Shape { BigDot, Line { #[rename("len")] length: 0..=9 } }
    struct Leg { from: Text(1..=3), stops: 0..=2 = 0, note: Option<Text> }
    struct Span { lo: Int, hi: Int } where lo <= hi;
"#;

#[test]
fn what_clients_really_send_is_read() {
    for (ty, sent, meant) in [
        ("1..=16", r#""3""#, "3"),
        ("1..=16", "3.0", "3"),
        ("1..=16", "1e1", "10"),
        ("Int", "-9223372036854775808", "-9223372036854775808"),
        ("Int", r#""9007199254740993""#, "9007199254740993"),
        ("Money", "12.5", "12.50"),
        ("Money", r#"" 12.500 ""#, "12.50"),
        ("Bool", r#""true""#, "true"),
        ("Bool", r#""False""#, "false"),
        ("Text(2..=2)", r#""é𝄞""#, r#""é𝄞""#),
        ("Text", r#""[1]""#, r#""[1]""#),
        ("Json", r#""{\"a\":1}""#, r#""{\"a\":1}""#),
        ("Json", r#"{"b":0.10,"a":null}"#, r#"{"b":0.10,"a":null}"#),
        ("Time", r#""2026-01-31T10:30:00+01:30""#, r#""2026-01-31T09:00:00Z""#),
        ("Time", r#""2026-01-31t09:00:00.5z""#, r#""2026-01-31T09:00:00.500Z""#),
        ("Duration", r#""1d""#, r#""24h""#),
        ("Duration", r#""1h 30m""#, r#""90m""#),
        ("Duration", r#""1.5s""#, r#""1500ms""#),
        ("Cabin", r#""basic""#, r#""Basic""#),
        ("Cabin", r#""premium_economy""#, r#""PremiumEconomy""#),
        ("Cabin", r#""PREMIUM-ECONOMY""#, r#""PremiumEconomy""#),
        ("Twins", r#""Coop""#, r#""Coop""#),
        ("Twins", r#""CoOp""#, r#""CoOp""#),
        ("Pay", r#""cash""#, r#"{"kind":"Cash"}"#),
        ("Pay", r#""{\"id\":\"c\",\"kind\":\"card\"}""#, r#"{"kind":"Card","id":"c"}"#),
        ("Shape", r#"{"type":"Line","len":2}"#, r#"{"type":"line","len":2}"#),
        ("Shape", r#"{"type":"BigDot"}"#, r#"{"type":"big_dot"}"#),
        ("Leg", r#"{"from":"A"}"#, r#"{"from":"A","stops":0,"note":null}"#),
        (
            "Leg",
            r#""{\"note\":null,\"from\":\"A\",\"stops\":\"2\"}""#,
            r#"{"from":"A","stops":2,"note":null}"#,
        ),
        ("Option<Money>", "null", "null"),
        ("List<Even, 3>", r#""[2, \"4\"]""#, "[2,4]"),
        ("Set<Cabin>", r#"["PremiumEconomy","basic","Basic"]"#, r#"["Basic","PremiumEconomy"]"#),
        (
            "Map<Cabin, Option<Bool>>",
            r#"{"premium economy":true}"#,
            r#"{"Basic":null,"PremiumEconomy":true}"#,
        ),
        ("Map<-1..=0, Bool>", r#"{"0":true,"-1":false}"#, r#"{"-1":false,"0":true}"#),
    ] {
        assert_eq!(read(None, ty, sent), Ok(meant.to_owned()), "{sent} as `{ty}`");
    }
}

#[test]
fn nothing_is_rounded_cut_or_guessed() {
    let refused = [
        ("1..=16", "3.5"),
        ("1..=16", "17"),
        ("1..=16", "true"),
        ("1..=16", "null"),
        ("Int", "9223372036854775808"),
        ("Int", "1e999999999999999999999"),
        ("Money", "1.005"),
        ("Money", r#""1,50""#),
        ("Even", "3"),
        ("Bool", "1"),
        ("Text(1..=3)", r#""abcd""#),
        ("Text", "12"),
        ("Code", r#""AB\n""#),
        ("Email", r#""ann""#),
        ("Url", r#""a.example""#),
        ("Uuid", r#""123e4567e89b12d3a456426614174000""#),
        ("Date", r#""2026-02-29""#),
        ("Time", r#""2026-01-31T09:00:00""#),
        ("Time", r#""2026-01-31T09:00:00.0001Z""#),
        ("Time", r#""1969-12-31T23:59:59Z""#),
        ("Duration", "90"),
        ("Duration", r#""-1s""#),
        ("Duration", r#""0.5ms""#),
        ("Twins", r#""coop""#),
        ("Cabin", r#""Premium""#),
        ("Pay", r#""Card""#),
        ("Pay", r#"{"id":"c"}"#),
        ("Pay", r#"{"kind":"Cash","id":"c"}"#),
        ("Leg", r#"{"from":"","stops":3,"form":"A"}"#),
        ("Span", r#"{"lo":2,"hi":1}"#),
        ("List<Even, 1..=2>", "[]"),
        ("List<Leg, 2>", r#"[{"stops":1},{"from":"A","stops":-1}]"#),
        ("List<Even, 2>", r#"{"a":2}"#),
        ("Set<0..=2>", "[3]"),
        ("Map<Cabin, Bool>", r#"{"Basic":true,"basic":false,"First":true}"#),
    ];
    let messages =
        refused.map(|(ty, sent)| format!("{sent} as `{ty}`\n    {}", read(None, ty, sent).unwrap_err()));
    insta::assert_snapshot!(messages.join("\n"));
}

#[test]
fn a_host_may_say_more_than_was_asked() {
    let plain = Some(ReadOptions::default());
    let leg = r#"{"from":"A","stops":0,"note":null}"#;
    assert_eq!(read(plain, "Leg", r#"{"from":"A","gate":7}"#), Ok(leg.to_owned()));
    assert_eq!(read(plain, "List<Even, 2>", r#"{"z":4,"a":2}"#), Ok("[4,2]".to_owned()));
    assert_eq!(read(plain, "Map<0..=0, Bool>", r#"{"0":true,"1":7}"#), Ok(r#"{"0":true}"#.to_owned()));
}

#[test]
fn a_host_is_rounded_and_given_an_offset_only_on_request() {
    let lenient = ReadOptions { assumed_offset: Some(-5 * 3600), round: true };
    for (ty, sent, meant) in [
        ("Money", "0.30000000000000004", "0.30"),
        ("Money", "1.005", "1.01"),
        ("Time", r#""2026-01-31T04:00:00""#, r#""2026-01-31T09:00:00Z""#),
        ("Time", r#""2026-01-31T09:00:00.0006Z""#, r#""2026-01-31T09:00:00.001Z""#),
    ] {
        assert_eq!(read(Some(lenient), ty, sent), Ok(meant.to_owned()));
        assert!(read(Some(ReadOptions::default()), ty, sent).is_err(), "{sent}");
    }
    assert!(read(Some(lenient), "Money", "500.005").is_err());
}

#[test]
fn a_number_that_a_double_may_have_changed_is_refused() {
    let machine = machine_taking("Int");
    let through_a_double = Json::from(serde_json::json!(9_007_199_254_740_993_f64));
    let ty = &machine.transitions[1].parameters[0].field.ty;
    let problems = Reader::for_caller(&machine).value("it", &through_a_double, ty).unwrap_err();
    assert!(problems.to_string().ends_with("send it as a string"), "{problems}");
}

#[test]
fn arguments_are_held_to_their_parameters() {
    let machine = machine_with("transition t(n: 0..=9 in [1, 2] = 2, pin: Secret): S by user { reply n; }");
    let call = |args: &str| play(&machine, &[&format!(r#"{{"call": "t", "args": {args}}}"#)]);
    assert_eq!(call(r#"{"pin": "1234"}"#)["reply"], 2);
    assert_eq!(call(r#""{\"n\": 1, \"pin\": \"1234\"}""#)["reply"], 1);
    for (args, message) in [
        (r#"{"n": 3, "pin": "1234"}"#, "args.n: expected 1 or 2"),
        (r#"{"pin": 1234}"#, "args.pin: expected text of 0..=65536 characters"),
        (r#"{"m": 1, "pin": "1234"}"#, "args.m: unknown field, expected `n` or `pin`"),
        (r#"["1234"]"#, "args: expected an object"),
    ] {
        let result = call(args);
        assert_eq!((result["code"].as_str(), result["message"].as_str()), (Some("bad_input"), Some(message)));
    }
}

/// Reads `sent` from a host with these options, or else from a caller, and writes it out again.
fn read(host: Option<ReadOptions>, ty: &str, sent: &str) -> Result<String, String> {
    let machine = machine_taking(ty);
    let ty = &machine.transitions[1].parameters[0].field.ty;
    let reader = host.map_or(Reader::for_caller(&machine), |options| Reader::for_host(&machine, options));
    let value =
        reader.value("it", &Json::parse(sent).unwrap(), ty).map_err(|problems| problems.to_string())?;
    Ok(value.to_json(ty).to_string())
}

fn machine_taking(ty: &str) -> Machine {
    let compilation = compile(&machine_with(&format!("{TYPES} transition t(it: {ty}): S;")));
    assert!(!compilation.has_errors(), "{}", rendered(&compilation));
    compilation.machine.unwrap()
}
