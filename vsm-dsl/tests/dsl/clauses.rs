//! `require` and `needs` on a query, and `let` among clauses.

use vsm_core::eval::{self, Answers, Outcome, Question, Request};
use vsm_core::{Json, Machine, Value};

use crate::{codes, compile, failure_of, machine_with, passes, rendered};

/// The arguments that the host is asked about, in order, and the message that refuses the call, if any.
fn asked(machine: &Machine, n: i128) -> (Vec<i128>, Option<String>) {
    let (mut configuration, mut asked) = (None, Vec::new());
    for (call, arguments) in [("start", "{}".to_owned()), ("t", format!(r#"{{"n": {n}}}"#))] {
        let arguments = &Json::parse(&arguments).unwrap();
        let request = Request { call, arguments, role: None, caller: "local", now: 0 };
        let (call, mut answers) =
            (request.read(machine, configuration.as_ref()).unwrap(), Answers::default());
        configuration = loop {
            match eval::step(machine, configuration.as_ref(), &call, &answers) {
                Ok(Outcome::Ok(commit)) => break Some(commit.configuration),
                Ok(Outcome::Refused(refusal)) => return (asked, Some(refusal.message)),
                Err(Question::Query(id, arguments)) => {
                    let argument = arguments[0].as_number().unwrap();
                    asked.push(argument);
                    answers.record_query(machine, id, arguments, Ok(Value::Bool(argument % 2 == 0))).unwrap();
                }
                Err(Question::Confirm { texts, .. }) => answers.agreed = texts,
                Err(Question::Effect(..)) => answers.effect = Some(eval::EffectOutcome::Done(None)),
                other => panic!("{other:?}"),
            }
        };
    }
    (asked, None)
}

const USERS: &str = r#"
var flags: Map<Bool, Bool> = [false; Bool];
fn either(a: Int, b: Int) -> Bool { even(a) || even(b) }
fn swapped(b: Int, a: Int) -> Bool { either(b, a) && !either(a - 1, a - 1) }
effect act(m: Int) require m != 1 else "One." needs even(m) || true require m > 0 else "{even(m + 3)}";
effect note(flag: Bool);
"#;

/// The machine without the clause shows where the query is asked. With it, the call must be refused before the
/// first question that the clause forbids, and otherwise be the same.
#[test]
fn a_query_is_guarded_exactly_where_it_would_be_asked() {
    let bodies = [
        "reply even(n);",
        "reply n > 3 && even(n - 1) || n == 1 || even(n + 2) || even(n);",
        "reply even(n) ==> even(n + 1);",
        "reply if even(n) { even(n + 2) } else { n == 1 || even(n - 2) };",
        "reply match n { 0 => true, m if even(m - 1) => even(m + 2), 2..=4 if even(n + 1) => true, _ => false };",
        "reply { let m = n + 1; let first = even(m); let k = m + 1; first && even(k) };",
        "reply [n, n + 2, n + 1, 3].all(|m| even(m));",
        "reply [n, n + 2, n + 1, 3].any(|m| even(m));",
        "reply (n..6).find(|m| even(m));",
        "reply (0..n).filter(|m| even(m)).count(|m| even(m + 1));",
        "reply [n, 4].zip([1, 0]).all(|a, b| even(a + b));",
        "reply swapped(n, n + 2);",
        "reply even(if even(n) { n + 1 } else { 0 });",
        r#"require n < 2 else "{even(n)}";"#,
        r#"let 0..=1 = n else "{even(n + 1)}";"#,
        r#"confirm "{even(n)}";"#,
        "for m in 0..n { if even(m) && n == 5 { goto self; } }",
        "match n { 1 => {} m if even(m) => { reply even(m + 1); } _ => {} }",
        "let mut m: Int = n; m += 1; flags[even(m)] = even(m + 1);",
        "let known = even(n) catch _ { goto self; }; assert known || even(n + 2) || true;",
        "run act(n);",
        "run note(even(n));",
    ];
    let mut one_sided = Vec::new();
    for body in bodies {
        let [plain, guarded] = ["", r#"let next = x + 1 require next != 4 else "Not {x}.""#].map(|clauses| {
            let items = format!(
                "query even(x: Int) -> Bool {clauses}; {USERS} transition t(n: 0..=5): S {{ {body} }}"
            );
            let compilation = compile(&machine_with(&items));
            assert_eq!(rendered(&compilation), "");
            compilation.machine.unwrap()
        });
        let mut refusals = 0;
        for n in 0..=5 {
            let (wanted, found) = (asked(&plain, n), asked(&guarded, n));
            match wanted.0.iter().position(|&argument| argument == 3) {
                None => assert_eq!(found, wanted, "{body} with {n}"),
                Some(forbidden) => {
                    let is_refused = found.1.as_deref() == Some("Not 3.");
                    assert!(
                        is_refused && wanted.0[..forbidden].starts_with(&found.0),
                        "{body} with {n}: {found:?}"
                    );
                    refusals += 1;
                }
            }
        }
        one_sided.extend((!(1..6).contains(&refusals)).then_some(body));
    }
    assert_eq!(one_sided, [""; 0], "each body must be refused for some numbers, and not for all");
}

#[test]
fn a_querys_needs_is_one_property_which_every_use_can_break() {
    let machine = machine_with(
        "var open: Bool = false; query read(key: Secret) -> Bool needs open require is_valid(key);
        query is_valid(key: Secret) -> Bool;
        transition careful(key: Secret): S by user { reply open && read(key); }
        transition careless(key: Secret): S by user { reply read(key); }",
    );
    let properties = compile(&machine).machine.unwrap().properties;
    assert_eq!(properties.iter().filter(|it| it.name == "read").count(), 1);
    let failure = failure_of(&machine, r#"call start; call careful("k"); call careless("k");"#);
    assert!(failure.starts_with("`careless` faults: needs `read` is broken"), "{failure}");
}

#[test]
fn a_library_can_guard_its_queries() {
    let library = r#"query read(path: Text) -> Text require path.is_under("docs") else "Not {path}.";"#;
    let text = r#"machine M; use "tools.vsm"; var path: Text = ""; state S; start -> S;
        transition t(wanted: Text): S { reply read(wanted); }
        test "t" { answer read = ""; call start; call t("docs/a"); call t("a") refused guard "Not a."; }"#;
    let suite = vsm_dsl::compile("m.vsm", text, &mut |_| Ok(library.to_owned())).suite.unwrap();
    suite.run(&suite.tests[0], &mut Default::default()).unwrap();
}

#[test]
fn a_let_has_one_value_in_later_clauses_and_in_then() {
    let items = r#"var spent: 0..=999 = 0; var before: 0..=999 = 0; prop Approved(sum: 0..=99);
        query price(item: 1..=9) -> 0..=9;
        effect buy(item: 1..=9, count: 1..=9)
            let total: 0..=99 = price(item) * count
            let after = spent + total
            require after <= 20 else "That makes {after}."
            spends Approved(total)
            then { spent = after; before = after - total; };
        transition t(item: 1..=9, count: 1..=9): S { establish Approved(8); run buy(item, count); }"#;
    let steps = r#"answer price = 4; call t(1, 2); call t(1, 2); assert spent == 16 && before == 8;
        call t(1, 2) refused guard "That makes 24.";"#;
    passes(items, steps);
}

#[test]
fn a_let_that_only_then_reads_is_still_evaluated_before_the_effect() {
    let machine = machine_with(
        "var last: Int = 0; query price() -> Int; effect buy(n: 0..=3) -> Bool
            require n != 1 let share = price() / n then { last = share; };
        transition t(n: 0..=3): S { run buy(n); }",
    );
    // The effect has no answer, so a test that got as far as that would say so.
    let steps = r#"call start; call t(1) refused guard; reject price "down"; call t(2) refused host_error;
        answer price = 6; call t(0);"#;
    assert!(failure_of(&machine, steps).contains("divides by zero"));
}

#[test]
fn clauses_that_multiply_are_refused() {
    let chain = |count: usize, uses: &str| {
        let each = (0..count)
            .map(|i| format!("query q{}() -> Bool require {};\n", i + 1, uses.replace('#', &i.to_string())));
        let items = each.collect::<String>()
            + &format!("query q0() -> Bool; transition t: S {{ reply q{count}(); }}");
        codes(&compile(&machine_with(&items)))
    };
    assert_eq!(chain(50, "q#()"), [""; 0]);
    assert_eq!(chain(500, "q#()").first(), Some(&"too_deep"));
    assert_eq!(chain(80, "q#() && q#()").first(), Some(&"too_many_values"));
}
