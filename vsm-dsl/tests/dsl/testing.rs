//! `test` items: what passes, what each failure says, and what counts as covered.

use vsm_dsl::testing::Coverage;

use crate::{compile, rendered};

const SHOP: &str = r#"machine Shop;
enum Size { Small, Large }
query stock(size: Size) -> 0..=9;
effect ship(size: Size, count: 1..=9) -> Text require count < 5 else "Too many.";
effect note(key: Secret);
#[key] var id: 1..=9;
var sent: 0..=9 = 0;
var pings: 0..=99 = 0;
var last: Text = "";
var when: Option<Time> = None;
state Open;
state Held { size: Size }
final state Gone;
invariant few: sent <= 6;
start(n: 1..=9) -> Open { id = n; }
transition hold(size: Size = Small): Open -> Held { require stock(size) > 0 else "No {size} left."; }
transition send(count: 1..=9): Held -> Open | self {
    confirm "Send {count}?";
    let label = run ship(size, count) catch error { last = error; goto self; };
    sent += count;
    reply label;
    goto Open;
}
transition sign(key: Secret, time: Time, extra: Json, sizes: Map<Size, Bool>): Open by user {
    require sizes[Large];
    run note(key);
    last = caller();
    when = Some(time);
}
transition ping: Held after 1h { pings += 1; }
transition lapse: Held -> Open after 2h;
transition close: Open -> Gone after 1d;
"#;

/// What the test's failure says, or nothing if it passes.
fn run(steps: &str, coverage: &mut Coverage) -> String {
    let compilation = compile(&format!("{SHOP}test \"t\" {{\n{steps}\n}}"));
    assert_eq!(rendered(&compilation), "");
    let suite = compilation.suite.unwrap();
    let Err(failure) = suite.run(&suite.tests[0], coverage) else { return String::new() };
    format!("{}\n{:?}", failure.diagnostic.render(&compilation.sources, false), failure.values)
}

fn passes(steps: &str) {
    assert_eq!(run(steps, &mut Coverage::default()), "");
}

#[test]
fn the_latest_answer_that_fits_is_given() {
    passes(
        r#"answer stock = 3; answer stock(Large) = 0; answer ship = "any"; answer ship(_, 2) = "two";
        call start(1); call hold(Large) refused guard "No Large"; call hold; assert size is Small;
        let first = call send(1) runs ship(count: 1); call hold;
        let second = call send(count: 2) -> Open; assert first == "any" && second == "two";
        reject stock "down"; call hold refused host_error "down";
        answer stock = 1; reject ship "closed"; call hold; call send(1) -> Held; assert last == "closed";"#,
    );
}

#[test]
fn every_test_begins_with_the_setup_which_is_no_part_of_the_machine() {
    let compilation = compile(&format!(
        r#"{SHOP}
        test "overrides" {{ answer stock = 0; call start(first); call hold refused guard; }}
        setup {{ let first: 1..=9 = 4; answer stock = first; reject stock(Large) "down"; }}
        test "inherits" {{ call start(first); call hold(Large) refused host_error; call hold; assert id == 4; }}"#
    ));
    assert_eq!(rendered(&compilation), "");
    assert_eq!(compilation.machine.unwrap().essence, compile(SHOP).machine.unwrap().essence);
    let suite = compilation.suite.unwrap();
    assert_eq!(suite.tests.len(), 2);
    suite.tests.iter().for_each(|test| suite.run(test, &mut Coverage::default()).unwrap());
}

#[test]
fn a_refused_call_may_have_any_arguments() {
    passes(
        r#"call hold refused unknown_instance; call start(0) refused bad_input; call start refused bad_input;
        try start(1.5); call start(1); call ping refused wrong_state; call close refused not_due;
        call hold by user refused wrong_role;"#,
    );
}

#[test]
fn timers_fire_as_on_a_server_and_only_while_waiting() {
    passes(
        r#"answer stock = 1; clock "2026-01-01T00:00:00+01:00"; call start(1); call hold;
        wait 119m -> Held; assert pings == 1 && now() == "2026-01-01T00:59:00Z";
        wait 1m -> Open; call hold;
        clock now() + 30d; assert at(Held); call lapse -> Open;
        call hold; wait 26h - 1ms -> Open; assert pings == 2; wait 1ms -> Gone;"#,
    );
}

#[test]
fn a_key_finds_its_instance_again() {
    passes("answer stock = 1; call start(1); call hold; call start(2) -> Open; call start(1) -> Held;");
}

#[test]
fn values_without_a_literal_are_written_as_text() {
    passes(
        r##"call start(1); call sign("k", "2026-01-01T00:00:00Z", None, [false; Size]) refused guard;
        call sign("k", "2026-01-01T00:00:00Z", r#"{"a": [1]}"#, r#"{"Small": false, "Large": true}"#)
            by user as "ann" runs note("k");
        assert last == "ann" && when == Some("2026-01-01T00:00:00Z");"##,
    );
}

#[test]
fn each_failure_says_what_happened() {
    let held = "answer stock = 1; answer ship = \"L\"; call start(1); call hold;\n";
    let failing = [
        "assert sent == 0;".to_owned(),
        "call start(1); call hold;".to_owned(),
        "call start(1); try hold;".to_owned(),
        "call start(1) -> Held;".to_owned(),
        "call start(1) refused;".to_owned(),
        "answer stock = 0; call start(1); call hold;".to_owned(),
        "call start(1); wait 1h; clock \"1970-01-01T00:00:00Z\";".to_owned(),
        "let xs = [1]; for i in 0..2 { assert xs[i] == 1; }".to_owned(),
        format!("{held}call send(5) refused wrong_state;"),
        format!("{held}call send(5) refused \"Too few\";"),
        format!("{held}call send(1) declined \"Send 2?\";"),
        format!("{held}call send(2) runs ship(Large);"),
        format!("{held}call send(2); call hold runs ship;"),
        format!("{held}reject ship \"no\"; let label = call send(1);"),
        format!("{held}call send(2); assert sent + 1 == id && at(Open);"),
        format!("{held}call send(4); call hold; try send(4);"),
        format!("{held}wait 2h -> Held;"),
    ];
    let messages = failing.map(|steps| run(&steps, &mut Coverage::default()));
    assert!(messages.iter().all(|message| !message.is_empty()), "{messages:#?}");
    insta::assert_snapshot!(messages.join("\n\n"));
}

#[test]
fn timers_that_never_rest_end_the_test() {
    let compilation = compile(
        "machine M; state S; start -> S; transition t: S -> S after 0s; test \"t\" { call start; wait 1s; }",
    );
    let suite = compilation.suite.unwrap();
    let failure = suite.run(&suite.tests[0], &mut Coverage::default()).unwrap_err();
    assert_eq!(failure.diagnostic.message, "more than 100000 timers fire in this test");
}

#[test]
fn coverage_needs_every_target_and_both_sides_of_a_guard() {
    let mut coverage = Coverage::default();
    let steps = r#"answer stock = 0; call start(1); call hold refused; answer stock = 1; call hold;
        answer ship = "L"; call send(1);"#;
    assert_eq!(run(steps, &mut coverage), "");
    let machine = compile(SHOP).machine.unwrap();
    let (transitions, guards) = (coverage.transitions(&machine), coverage.guards(&machine));
    assert_eq!((transitions.total, guards.total), (7, 3));
    assert_eq!(
        transitions.gaps.iter().chain(&guards.gaps).map(|gap| &gap.what).collect::<Vec<_>>(),
        [
            "`send` never goes to `self`",
            "`sign` never succeeds",
            "`ping` never succeeds",
            "`lapse` never succeeds",
            "`close` never succeeds",
            "`count < 5` never refuses",
            "`sizes[Large]` is never reached",
        ]
    );
}

#[test]
fn tests_leave_the_machine_as_it_is() {
    let of = |text: &str| {
        format!(
            "{:?}",
            vsm_core::Machine {
                sources: Default::default(),
                syntax: Default::default(),
                ..compile(text).machine.unwrap()
            }
        )
    };
    assert_eq!(of(SHOP), of(&format!("{SHOP}test \"t\" {{ let x = [1].all(|n| n > 0); assert x; }}")));
}

#[test]
fn the_words_of_tests_are_still_names() {
    let compilation = compile(
        r#"machine M; role try; state S; var test: Bool = false; var refused: Bool = true;
        fn wait(clock: Bool) -> Bool { clock } effect answer(runs: Bool); start -> S;
        transition call(declined: Bool, as: Bool): S by try { test = wait(as); run answer(declined); }
        transition test: S;
        test "t" { call start; let call = true; call call(call, as: refused) by try runs answer(runs: call);
            call test; assert test; }"#,
    );
    assert_eq!(rendered(&compilation), "");
    let suite = compilation.suite.unwrap();
    suite.run(&suite.tests[0], &mut Coverage::default()).unwrap();
}
