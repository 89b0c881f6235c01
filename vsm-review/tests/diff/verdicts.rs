//! Chosen edits, and the verdict on the whole machine when each is made and when it is undone.

use vsm_review::Diff;

use crate::{LIMITS, compile};

/// Each row has the text to replace, its replacement, and the two verdicts.
#[track_caller]
pub fn assert_verdicts(source: &str, rows: &[(&str, &str, &str, &str)]) {
    let mut wrong = Vec::new();
    for &(from, to, forward, backward) in rows {
        assert!(source.contains(from), "there is no `{from}`");
        let (original, edited) = (compile(source), compile(&source.replace(from, to)));
        for (old, new, expected) in [(&original, &edited, forward), (&edited, &original, backward)] {
            let diff = Diff::new(old, new, LIMITS);
            if diff.shift().as_str() != expected {
                let text = diff.text(|shift| shift.as_str().to_owned());
                wrong.push(format!("`{from}` to `{to}`: expected {expected}\n{text}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn an_instance_for_each_conversation_is_looser() {
    assert_verdicts(
        "machine M; state A; start -> A; transition t: A;",
        &[("machine M", "#[per_session] machine M", "looser", "stricter")],
    );
}

#[test]
fn an_assertion_is_weakened_through_whatever_it_reads() {
    let source = "machine M; const MOST = 4; state A; start -> A;
        transition direct(n: 0..=8): A { require n < 2; assert n <= MOST; }
        transition local(m: 0..=8): A { require m < 3; let top = 5; let copy = top; assert m <= copy; }
        transition nested(k: 0..=8): A { require k < 4; if k > 0 { assert k <= 6; } }";
    assert_verdicts(
        source,
        &[
            ("MOST = 4", "MOST = 8", "unknown", "unknown"),
            ("top = 5", "top = 8", "unknown", "unknown"),
            ("k > 0", "k > 7", "unknown", "unknown"),
            ("m < 3", "m < 2", "stricter", "looser"),
        ],
    );
}

#[test]
fn a_text_added_to_a_question_never_passes() {
    let source = r#"machine M; effect ship(count: 1..=5); state A; start -> A;
        transition asked(count: 1..=5): A { confirm "Ship {count}?"; run ship(count); }
        transition silent: A { run ship(1); }"#;
    assert_verdicts(
        source,
        &[
            ("run ship(count);", r#"confirm "Nothing is sent."; run ship(count);"#, "unknown", "unknown"),
            ("run ship(1);", r#"confirm "Ship one?"; run ship(1);"#, "stricter", "looser"),
        ],
    );
}

#[test]
fn a_longer_timer_delays_the_timers_after_it() {
    let chain = "machine M; state A; state B; state C; final state Z; start -> A;
        transition first: A -> B after 5m; transition second: B -> C after 1d; transition last: C -> Z after 2d;";
    assert_verdicts(chain, &[("5m", "6m", "stricter", "looser")]);
    assert_verdicts(&format!("{chain} transition act: C;"), &[("5m", "6m", "unknown", "looser")]);
}

#[test]
fn only_what_a_name_refers_to_is_a_dependency() {
    let source = r#"machine M; state A; start -> A; query is_right(word: Secret) -> Bool;
        struct Pair { size: Bool } fn size() -> 0..=9 { 1 } fn most() -> 0..=9 { 3 }
        transition enter(word: Secret, pair: Pair): A by user { require pair.size && is_right(word) else "{most()}"; }"#;
    assert_verdicts(source, &[("{ 1 }", "{ 2 }", "same", "same"), ("{ 3 }", "{ 4 }", "unknown", "unknown")]);
}

#[test]
fn a_new_item_can_change_what_an_old_name_means() {
    let source = "machine M; state A; start -> A; transition t(n: 0..=9): A { require min(n, 9) < 3; }";
    let shadowed = "state A; fn min(a: 0..=9, b: 0..=9) -> 0..=9 { 0 }";
    assert_verdicts(source, &[("state A;", shadowed, "looser", "stricter")]);
}

#[test]
fn a_catch_on_a_query_is_compared() {
    let source = "machine M; query stock() -> 0..=8; var seen: Bool = false; state A; start -> A;
        transition t(n: 0..=5): A { require n < 5; let left = stock() catch e { seen = true; goto self; }; reply left; }";
    assert_verdicts(
        source,
        &[
            (" catch e { seen = true; goto self; }", "", "unknown", "looser"),
            ("let left", "let early = stock(); let left", "unknown", "looser"),
            ("seen = true;", "", "unknown", "unknown"),
            ("seen = true;", "seen = true; reply e;", "unknown", "same"),
            ("n < 5", "n < 4", "stricter", "looser"),
            ("n < 5", "n <= 4", "same", "same"),
        ],
    );
}

#[test]
fn nobody_stands_in_for_a_role_that_confirms() {
    let source = r#"machine M; role manager; role auditor; effect ship(); state A; start -> A;
        transition send: A { confirm by manager "Ship?"; run ship(); }"#;
    assert_verdicts(
        source,
        &[
            ("confirm by manager", "confirm", "both", "both"),
            ("by manager", "by auditor", "both", "both"),
            (r#"confirm by manager "Ship?";"#, "", "looser", "stricter"),
            ("run ship", r#"confirm "Ship?"; run ship"#, "stricter", "looser"),
            ("run ship", r#"confirm by auditor "Ship?"; run ship"#, "stricter", "looser"),
            ("run ship", r#"confirm by manager "It is free."; run ship"#, "unknown", "unknown"),
        ],
    );
    let source = r#"machine M; role manager; effect ship() needs confirmed(manager); state A; start -> A;
        transition send: A { confirm by manager "Ship?"; confirm "Ship?"; run ship(); }"#;
    assert_verdicts(
        source,
        &[
            ("confirmed(manager)", "confirmed()", "both", "both"),
            (" needs confirmed(manager)", "", "looser", "stricter"),
        ],
    );
}
