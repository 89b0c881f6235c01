//! Open collections, claims about all their keys, and tallies.

use crate::{codes, compile, failure_of, machine_with, passes, rendered};

#[test]
fn a_body_reads_and_changes_single_keys() {
    let items = "struct Pair { from: Text, to: Text(1..=2) } struct Account { sum: 0..=99 = 5, tags: List<Bool, 2> = [] }
        var seen: Set<Pair> = []; var accounts: Map<Text, Account> = [Account {}; Text]; var odd: Set<0..=5_000>;
        transition add(from: Text): S {
            seen.insert(Pair { from, to: \"b\" }); accounts[from].sum += 1; accounts[from].tags.push(true); odd.insert(7);
        }
        transition drop(from: Text): S { seen.remove(Pair { from, to: \"b\" }); accounts.remove(from); odd.remove(-1); }
        transition wipe: S { seen.clear(); accounts = [Account {}; Text]; odd = []; }";
    let steps = r#"call add("a"); call add("a"); call add("c");
        assert seen.len() == 2 && seen.contains(Pair { from: "a", to: "b" }) && !odd.contains(-1) && odd.contains(7);
        assert accounts["a"] == Account { sum: 7, tags: [true, true] } && accounts["z"].sum == 5;
        assert accounts.values().sum(|it| it.sum - 5) == 3 && accounts.values().count(|it| it.sum == 6) == 1;
        call drop("a"); assert seen.count(|it| it.from == "a") == 0 && accounts["a"].sum == 5 && odd.sum(|n| n) == 7;
        call wipe; assert seen.is_empty() && odd.is_empty() && accounts.values().sum(|it| it.sum - 5) == 0;"#;
    passes(items, steps);
}

const STEPS: &str = "
state T; var a: Set<Key> = []; var b: Set<Key> = []; var m: Map<Key, 0..=3> = [1; Key]; var limit: 0..=3 = 1;
fn within(k: Int, most: Int) -> Bool { let here = m[k]; here <= most }
fn chosen(most: Int, k: Key) -> Bool { let n = k % 2; if a.contains(k) { n == 1 } else { most > 0 } }
transition put(k: 1..=2): any { a.insert(k); m[k] = k + 1; }
transition mark(k: 1..=2): any { b.insert(k); m[k] = 0; }
transition set(to: 0..=3): any { limit = to; }
transition go: any -> T;";

/// Two keys are ever used, so the keys `1..=4` stand for all: they are finite, and each is tried.
#[test]
fn a_claim_about_open_keys_means_what_it_does_of_finite_ones() {
    let claims = [
        "Key.all(|k| m[k] <= limit)",
        "Key.any(|k| m[k] == limit)",
        "Key.all(|k| a.contains(k) ==> k == 1)",
        "Key.any(|k| k == 2 && b.contains(k))",
        "Key.all(|k| a.contains(k) || b.contains(k) || limit == 3)",
        "Key.all(|k| { let done = at(T); done ==> m[k] != 1 })",
        "Key.all(|k| within(k, limit) && within(k, 2))",
        "Key.all(|k| chosen(limit, k))",
        "Key.all(|k| match m[k] { 1 => true, n => n > k })",
        "Key.all(|k| (1..=2).all(|i| m[k] <= m[i] + 1))",
        "m.values().any(|v| v > limit)",
        "m.values().all(|v| v < 3 && (at(T) || v > 0))",
        "a.all(|k| m[k] > k)",
        "a.any(|k| !b.contains(k))",
        "a.is_subset(b)",
    ];
    let calls = ["put(2)", "set(0)", "set(3)", "mark(2)", "go", "put(1)", "set(2)", "mark(1)", "set(1)"];
    for claim in claims {
        let verdicts = ["1..=4", "Int"].map(|key| {
            let (items, tests) = (format!("type Key = {key}; {STEPS}"), 0..=calls.len());
            let tests = tests.map(|count| {
                let steps: String = calls[..count].iter().map(|call| format!("call {call};")).collect();
                format!("test \"{count}\" {{ call start; {steps} assert {claim}; }}")
            });
            let compilation = compile(&(machine_with(&items) + &tests.collect::<String>()));
            assert_eq!(rendered(&compilation), "");
            let suite = compilation.suite.unwrap();
            suite
                .tests
                .iter()
                .map(|test| suite.run(test, &mut Default::default()).is_ok())
                .collect::<Vec<_>>()
        });
        assert_eq!(verdicts[0], verdicts[1], "{claim}");
        assert!(verdicts[0].contains(&true) && verdicts[0].contains(&false), "{claim}");
    }
}

#[test]
fn a_claim_is_refused_if_unused_keys_differ_or_may_run_out() {
    let raised = |key: &str, claim: &str| {
        let items = format!(
            "type Key = {key}; var seen: Set<Key>; var m: Map<Key, 0..=9> = [0; Key]; var n: 0..=9 = 0;"
        );
        codes(&compile(&machine_with(&format!("{items} transition t: S; invariant i: {claim};"))))
    };
    assert_eq!(raised("Text", "Key.all(|k| at(S) ==> k.len() > 3)"), ["open_keys"]);
    for key in
        ["1..=2_000", "Option<Bool>", "Text(0..=1)", r#"Text matching "[ab]""#, "Int where abs(self) < 2"]
    {
        for claim in ["Key.any(|k| !seen.contains(k))", "m.values().all(|v| v >= n)"] {
            assert_eq!(raised(key, claim), ["open_keys"], "{claim} of {key}");
            assert_eq!(raised("Text(1..=3)", claim), [""; 0], "{claim}");
        }
        for claim in
            ["seen.all(|k| m[k] >= n)", "m.values().all(|v| v <= n)", "Key.any(|k| m[k] > n && at(S))"]
        {
            assert_eq!(raised(key, claim), [""; 0], "{claim} of {key}");
        }
    }
}

#[test]
fn old_reads_keys_and_totals_as_they_were() {
    let items = "var m: Map<Text, 0..=9> = [0; Text]; var last: Text = \"\"; var seen: Set<Text>;
        invariant grows: Text.all(|k| old(m[k]) <= m[k]);
        invariant slowly: m.values().sum(|v| v) <= old(m).values().sum(|v| v) + 2;
        invariant keeps: old(seen).is_subset(seen) && old(m)[last] <= 3;
        transition t(k: Text, v: 0..=9): S { m[k] = v; last = k; }";
    let start = r#"call start; call t("a", 2); call t("a", 4); call t("b", 1);"#;
    for (call, broken) in [(r#"t("b", 0)"#, "grows"), (r#"t("c", 3)"#, "slowly"), (r#"t("a", 4)"#, "keeps")] {
        let failure = failure_of(&machine_with(items), &format!("{start} call {call};"));
        assert!(
            failure.contains(&format!("`{broken}` is broken")) && failure.matches("is broken").count() == 1,
            "{failure}"
        );
    }
}

#[test]
fn a_machine_has_the_same_totals_in_any_layout() {
    let totals = |sum: &str| {
        let items = format!(
            "var m: Map<Text, Int> = [0; Text]; transition t: S; invariant i: m.values().sum(|v| min(v, 2)) <= {sum};"
        );
        let totals = compile(&machine_with(&items)).machine.unwrap().totals;
        totals.into_iter().map(|total| total.text).collect::<Vec<_>>()
    };
    assert_eq!(
        totals("(m . values()).sum( |v|/* at most */\n min (v,2,) )"),
        ["m.values().sum(|v| min(v, 2))"]
    );
    assert_eq!(totals("m.values().sum(|v| min(v, 3))").len(), 2);
}

#[test]
fn functions_that_multiply_within_a_claim_are_refused() {
    let each = (0..18).map(|i| format!("fn f{}(k: Text) -> Bool {{ f{i}(k) && f{i}(k) }}\n", i + 1));
    let first =
        format!("fn f0(k: Text) -> Bool {{ [{}].is_empty() || seen.contains(k) }}", "1, ".repeat(1_000));
    let items = each.collect::<String>() + &first + "var seen: Set<Text>; invariant i: Text.all(|k| f18(k));";
    assert_eq!(codes(&compile(&machine_with(&items))), ["too_many_values"]);
}

#[test]
fn a_tally_counts_each_amount_for_just_its_window() {
    let items = "enum Kind { Meal, Taxi } var all: Tally<-9.00..=9.00, 1h> = [];
        var by_kind: Map<Kind, Tally<1..=9, 2 * 1h>>; var by_caller: Map<Text, Tally<1..=9, 1h>> = [[]; Text];
        invariant modest: by_caller.values().all(|own| own.sum() <= 9) && Kind.all(|kind| by_kind[kind].count() <= 3);
        transition t(n: 1..=9): S { all.add(n - 0.5); by_kind[Taxi].add(n); by_caller[caller()].add(n); }
        transition wipe: S { all.clear(); by_kind[Taxi] = []; by_caller[caller()].clear(); }";
    let steps = r#"call t(9) as "a"; wait 30m; call t(2) as "b"; wait 30m - 1ms;
        assert all.sum() == 10 && all.count() == 2 && by_caller["a"].sum() == 9 && by_kind[Meal].count() == 0;
        wait 1ms; assert all.sum() == 1.5 && by_caller["a"].count() == 0 && by_kind[Taxi].sum() == 11;
        call t(9) as "a"; call wipe as "b";
        assert all.count() + by_kind[Taxi].count() + by_caller["b"].count() == 0 && by_caller["a"].sum() == 9;"#;
    passes(items, steps);
}

/// A store visits only some keys, so it could not tell whether the query's clauses apply.
#[test]
fn a_query_with_clauses_cannot_depend_on_a_claim_about_every_key() {
    let raised = |body: &str| {
        let items = "var seen: Set<Text>; var n: 0..=9 = 0; query q() -> Bool require n < 5;
            effect g() let is_so = q() needs seen.all(|k| k.len() > n) || is_so;";
        codes(&compile(&machine_with(&format!("{items} transition t: S {{ {body} }}"))))
    };
    assert_eq!(raised("assert seen.all(|k| k.len() > n) || q();"), ["open_keys"]);
    assert_eq!(raised("let is_so = q(); assert seen.all(|k| k.len() > n) || is_so;"), [""; 0]);
    assert_eq!(raised("assert q() || seen.all(|k| k.len() > n);"), [""; 0]);
    assert_eq!(raised("assert seen.len() > n || q();"), [""; 0]);
    assert_eq!(raised("run g();"), [""; 0]);
}
