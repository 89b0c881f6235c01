//! `offer` and `rule`.

use vsm_core::model::HostCallId;
use vsm_dsl::testing::Coverage;

use crate::libraries::compile_with;
use crate::{compile, failure_of, machine_with, passes, play, rendered};

const BANK: &str = r#"
    query balance(account: Text) -> Int;
    #[hidden] query limit() -> Int;
    effect pay(account: Text, amount: 1..=900 = 1) -> Text;
    effect close(account: Text, #[rename("instance")] instance_: Bool);
    effect start();"#;

fn offered(items: &str) -> Vec<String> {
    let compilation = compile_with(items, &[("app/bank.vsm", BANK)]);
    assert_eq!(rendered(&compilation), "");
    compilation.machine.unwrap().transitions.into_iter().skip(1).map(|it| it.json_name).collect()
}

#[test]
fn an_offer_makes_a_transition_for_each_call_that_it_names() {
    let named = |offer: &str| offered(&format!("use \"bank.vsm\" as bank; {offer}")).join(" ");
    assert_eq!(named("offer bank::*;"), "bank_balance bank_pay bank_close bank_start");
    assert_eq!(named("offer bank::{pay, balance};"), "bank_balance bank_pay");
    assert_eq!(named("offer effects bank::* except bank::{close, start};"), "bank_pay");
    assert_eq!(named("offer queries *, bank::close;"), "bank_balance bank_close");
    assert_eq!(offered("use \"bank.vsm\"; offer *;"), ["balance", "pay", "close", "start_"]);
}

#[test]
fn an_offered_transition_records_its_call_and_takes_its_parameters() {
    let machine = compile(&machine_with(&format!("{BANK} offer close;"))).machine.unwrap();
    let close = &machine.transitions[1];
    assert!(matches!(close.offers, Some(call @ HostCallId::Effect(_)) if call.name(&machine) == "close"));
    assert_eq!(close.parameters[1].field.json_name, "instance_");
    passes(
        &format!("{BANK} offer balance, pay;"),
        r#"answer balance("a") = 7; answer pay = "paid";
        let left = call balance("a"); let receipt = call pay("a") runs pay("a", 1);
        assert left == 7 && receipt == "paid";"#,
    );
}

#[test]
fn an_offer_keeps_to_its_states_and_roles() {
    passes(
        &format!(
            "{BANK} role clerk; state T; transition go: S -> T; offer balance; offer close: T by clerk;"
        ),
        r#"answer balance = 1; call balance("a"); call close("a", true) refused wrong_state;
        call go; call balance("a"); call close("a", true) by agent refused wrong_role; call close("a", true);"#,
    );
}

#[test]
fn the_new_words_are_still_names() {
    passes(
        "query effects(offer: Int) -> Int; query queries() -> Int; effect query(except: Bool); var rule: Int = 0;
        offer effects, queries, query; rule rule on query require except then { rule = 1; };",
        "answer effects = 1; call effects(2); call query(false) refused rule; call query(true); assert rule == 1;",
    );
}

const CAPPED: &str = r#"
    effect pay(payee: Text, amount: 1..=900) -> Text then { log.push(1); };
    var paid: 0..=1_000 = 0;
    var log: List<1..=3, 30> = [];
    offer pay;
    rule cap on pay
        let total = paid + amount
        require total <= 1_000 else "Only {1_000 - paid} is left."
        confirm "Pay {amount} to {payee}?" if amount > 500
        then { paid = total; log.push(2); };
    rule known on pay
        let total = paid
        require payee != "nobody" && paid == total
        then { log.push(3); };
    transition tip(total: 1..=90): S {
        let receipt = run pay("waiter", total * 10) catch error { goto self; };
        reply total;
    }
    transition rent: S after 1d { run pay("landlord", 400); }"#;

#[test]
fn a_rule_applies_wherever_its_effect_is_run() {
    passes(
        CAPPED,
        r#"answer pay = "ok"; call pay("a", 501) declined "Pay 501 to a?"; call tip(60) declined "Pay 600";
        let total = call tip(70); assert total == 70 && paid == 700;
        call pay("a", 301) refused cap "Only 300"; call tip(31) refused cap;
        clock "1970-01-03T00:00:00Z"; call rent refused cap;"#,
    );
}

#[test]
fn every_guard_comes_before_the_effect_and_every_then_after_it_in_order() {
    passes(
        CAPPED,
        r#"answer pay = "ok"; call pay("nobody", 900) refused known; assert paid == 0;
        call pay("a", 500); assert paid == 500 && log == [1, 2, 3];
        call pay("nobody", 900) refused cap;"#,
    );
}

#[test]
fn a_rejected_effect_runs_no_then() {
    passes(
        CAPPED,
        r#"reject pay "No."; call pay("a", 5) refused effect_failed; call tip(5); assert paid == 0 && log == [];"#,
    );
}

#[test]
fn a_refusal_names_its_rule() {
    let result =
        play(&machine_with(CAPPED), &[r#"{"call": "pay", "args": {"payee": "nobody", "amount": 1}}"#]);
    assert_eq!((&result["code"], &result["rule"]), (&"guard".into(), &"known".into()));
    let failure = failure_of(&machine_with(CAPPED), r#"call start; call pay("nobody", 1) refused cap;"#);
    assert!(failure.starts_with("`pay` was refused by `known`, not by `cap`"), "{failure}");
}

const READS: &str = r#"
    query look(id: 1..=9) -> Text require !private || id != 8 else "Not twice.";
    var private: Bool = false;
    offer look;
    rule note on look require id != 9 confirm "Read {id}?" if id == 7 then { private = true; };"#;

#[test]
fn then_on_a_query_runs_whenever_the_host_has_spoken() {
    passes(
        READS,
        r#"answer look = "x"; call look(9) refused note; assert !private; call look(8); assert private;"#,
    );
    let failed =
        r#"{"call": "look", "args": {"id": 1}, "host": [{"name": "look", "err": "Ann is blocked."}]}"#;
    let result = play(&machine_with(READS), &[failed]);
    assert_eq!((&result["failed"], &result["data"]["private"]), (&"Ann is blocked.".into(), &true.into()));
}

#[test]
fn an_offered_query_is_not_sent_until_the_person_agrees() {
    // The test would fail if the host were asked, since it has no answer.
    passes(READS, r#"call look(7) declined "Read 7?"; assert !private;"#);
}

#[test]
fn needs_and_spends_come_after_every_require() {
    let items = r#"effect pay(amount: 1..=9) require amount < 8; query look() -> Int; prop Allowed;
        transition allow: S { establish Allowed; }
        offer *;
        rule once on * spends Allowed;
        rule small on pay let most = 7 needs amount <= most;
        rule allowed on * require Allowed;"#;
    passes(
        items,
        "answer look = 1; call allow; call pay(8) refused guard; call pay(7); call pay(7) refused allowed;
        call allow; call look; call look refused allowed;",
    );
    let machine = compile(&machine_with(items)).machine.unwrap();
    assert_eq!(machine.properties.iter().filter(|it| it.name == "once").count(), 1);
}

#[test]
fn a_timer_that_would_need_a_person_is_a_fault() {
    let machine = machine_with(&CAPPED.replace("400", "600"));
    let failure = failure_of(&machine, r#"call start; answer pay = "ok"; wait 1d;"#);
    assert!(failure.contains("`cap`"), "{failure}");
}

#[test]
fn a_parameter_may_have_another_type_in_each_target() {
    passes(
        "effect a(n: 0..=9, x: Bool); effect b(y: Text, n: 0.00..=9.00); offer *; rule few on * require n < 5;",
        r#"call a(4, true); call a(5, true) refused few; call b("", 4.99); call b("", 5) refused few;"#,
    );
}

#[test]
fn a_guard_is_covered_once_for_all_its_targets_and_goes_by_its_rule() {
    let items = r#"effect a(n: 0..=9); effect b(n: 0..=9); offer *;
        rule few on * require n < 5; rule some on * require n > 0;
        test "t" { call start; call a(1); call b(5) refused few; }"#;
    let (suite, mut coverage) = (compile(&machine_with(items)).suite.unwrap(), Coverage::default());
    suite.run(&suite.tests[0], &mut coverage).unwrap();
    let guards = coverage.guards(&compile(&machine_with(items)).machine.unwrap());
    let gaps: Vec<_> = guards.gaps.iter().map(|gap| gap.what.as_str()).collect();
    assert_eq!((guards.total, gaps), (2, vec!["`n > 0` of the rule `some` never refuses"]));
}

#[test]
fn offers_and_rules_are_laid_out() {
    let untidy = r#"use "a.vsm"as a;offer effects a :: * ,b::{ x,y, }except a::z:S|T by user;
rule one on a::* then{n=1;};
rule two on a::{a_long_name_of_a_tool, another_long_name_of_a_tool}, b::one_more_long_name, c::and_the_last_long_name
require n>0 else "No." confirm "Sure?" if n>1 then{n=1;m=2;};
rule three on *
// Why.
require a::b::LIMIT>0;"#;
    insta::assert_snapshot!(vsm_dsl::format(untidy).unwrap());
}
