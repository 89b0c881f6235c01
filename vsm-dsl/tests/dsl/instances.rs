//! Tests that have several instances, and counterexamples that are written as such tests.

use vsm_core::eval::{Answers, Call};
use vsm_core::model::{PropertyId, RoleId};

use crate::{compile, failure_of};

const LOCK: &str = "machine Lock;
shared var holders: 0..=9 = 0;
var mine: Bool = false;
state Idle;
state Holding { since: Time }
invariant alone in Holding: mine ==> holders == 1;
start -> Idle;
transition take: Idle -> Holding { require holders == 0; holders += 1; mine = true; goto Holding { since: now() }; }
transition barge: Idle { holders += 1; }
transition lapse: Holding -> Idle after 1h { holders -= 1; mine = false; }
";

#[test]
fn instances_have_their_own_data_and_share_the_rest() {
    let steps = r#"for name in ["a", "b"] { call start on name; }
        call take on "a" -> Holding; assert mine; call take on "b" refused guard; assert !mine && holders == 1;
        on "a"; assert at(Holding); call start; assert holders == 1 && at(Idle);
        call take on "c" refused unknown_instance; call take refused unknown_instance;"#;
    assert_eq!(failure_of(LOCK, steps), "");
    assert_eq!(failure_of(LOCK, r#"call start on "a"; on "b";"#), r#"no instance is called "b""#);
}

#[test]
fn the_timers_of_every_instance_fire_in_order() {
    let steps = r#"call start on "a"; call take; call start on "b"; wait 1h - 1ms; call take refused guard;
        wait 1ms -> Idle; call take; on "a"; wait 1h -> Idle; assert holders == 0;"#;
    assert_eq!(failure_of(LOCK, steps), "");
    let queue = "machine M; shared var order: List<0..=9, 3> = []; state S { n: 0..=9 } final state Done;
        start(n: 0..=9) -> S; transition end: S -> Done after 1h { order.push(n); }";
    let steps = "call start(3); wait 1m; call start(1); call start(2); wait 1h; assert order == [3, 1, 2];";
    assert_eq!(failure_of(queue, steps), "");
}

#[test]
fn a_counterexample_names_its_instances_and_breaks_another_ones_invariant() {
    let machine = compile(LOCK).machine.unwrap();
    let call = |name| {
        let transition = machine.transition_named(name).unwrap();
        Call { transition, arguments: Vec::new(), role: RoleId::AGENT, caller: "local".into(), now: 0 }
    };
    let run = [(call("start"), "a"), (call("start"), "b"), (call("take"), "a"), (call("barge"), "b")];
    let answers = Answers::default();
    let steps = run.iter().map(|(call, instance)| (call, &answers, Some(*instance)));
    let test = vsm_dsl::testing::counterexample(&machine, PropertyId::new(0), steps, LOCK).unwrap();
    insta::assert_snapshot!(test.trim(), @r#"
    test "invariant alone survives a run that broke it" {
        try start on "a";
        try start on "b";
        try take on "a";
        try barge on "b";
    }
    "#);
    let suite = compile(&format!("{LOCK}{test}")).suite.unwrap();
    let failure = suite.run(&suite.tests[0], &mut Default::default()).unwrap_err();
    assert!(failure.diagnostic.message.starts_with("`barge` faults: invariant `alone` is broken"));
    assert_eq!(failure.calls.last().unwrap().0, r#"barge on "b""#);
}
