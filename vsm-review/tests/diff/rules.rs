//! Edits to offers and rules.

use vsm_review::Diff;

use crate::verdicts::assert_verdicts;
use crate::{LIMITS, compile};

const NOTE: &str = "rule note on queries * then { private = true; };";
const NO_LEAK: &str = "rule no_leak on send require !private || to < 3;";

fn office() -> String {
    format!(
        "machine M; const MOST = 50; var private: Bool = false; var last: 0..=2 = 0;
        query get() -> Text; query find() -> Text; effect send(to: 1..=9); effect wipe();
        effect pay(amount: 1..=99); effect lend(amount: 1..=99);
        state A; state B; start -> A; transition go: A -> B; transition tip: B {{ run pay(40); }}
        offer * except wipe: A;
        {NOTE} {NO_LEAK}
        rule cap on pay, lend require amount <= MOST confirm \"Sure?\" if amount > 20;
        rule odd on pay require amount != 7 needs amount <= 60;
        rule one on lend then {{ last = 1; }}; rule two on lend then {{ last = 2; }};"
    )
}

/// The kind, name and verdict of each change.
fn changes(edits: &[(&str, &str)]) -> Vec<String> {
    let edited = edits.iter().fold(office(), |text, (from, to)| text.replace(from, to));
    let (old, new) = (compile(&office()), compile(&edited));
    let text = Diff::new(&old, &new, LIMITS).text(|shift| shift.as_str().to_owned());
    text.lines().filter(|line| line.starts_with(char::is_lowercase)).map(str::to_owned).collect()
}

#[test]
fn less_of_a_rule_or_more_of_an_offer_is_looser() {
    let [one, two] = ["rule one on lend then { last = 1; };", "rule two on lend then { last = 2; };"];
    assert_verdicts(
        &office(),
        &[
            (NO_LEAK, "", "looser", "stricter"),
            (NOTE, "", "looser", "unknown"),
            ("on pay, lend", "on pay", "looser", "stricter"),
            ("amount > 20", "amount > 30", "looser", "stricter"),
            ("amount <= 60", "amount <= 70", "looser", "stricter"),
            (" except wipe", "", "looser", "stricter"),
            ("wipe: A", "wipe", "looser", "stricter"),
            ("wipe: A", "wipe: A by agent | user", "looser", "stricter"),
            ("lend(amount: 1..", "lend(amount: 0..", "looser", "stricter"),
            ("* except wipe", "get, find, send, pay, lend", "same", "same"),
            ("rule no_leak", "rule renamed", "same", "same"),
            (&format!("{one} {two}"), &format!("{two} {one}"), "unknown", "unknown"),
        ],
    );
}

#[test]
fn a_first_rule_on_what_has_been_read_is_stricter() {
    let bare = office().replace(NOTE, "").replace(NO_LEAK, "").replace("var private: Bool = false;", "");
    assert_eq!(Diff::new(&compile(&bare), &compile(&office()), LIMITS).shift().as_str(), "stricter");
}

#[test]
fn a_change_goes_by_its_rule() {
    assert_eq!(changes(&[(NO_LEAK, "")]), ["removed rule no_leak: looser"]);
    assert_eq!(changes(&[("MOST = 50", "MOST = 55")]), ["changed rule cap: looser", "changed const MOST"]);
    let both = changes(&[("<= MOST", "<= MOST + 1"), ("amount != 7", "amount > 7")]);
    assert_eq!(
        both,
        ["changed rule cap: looser", "changed rule odd: stricter", "changed transition pay: both"]
    );
}
