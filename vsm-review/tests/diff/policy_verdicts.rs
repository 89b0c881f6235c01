//! Chosen edits to machines with tests of text, open collections, tallies and shared variables.

use vsm_review::{Diff, Limits};

use crate::verdicts::assert_verdicts;
use crate::{LIMITS, compile};

const BUDGETS: &str =
    "machine M; type Payee = Text(1..=40); const LIMIT = 1000; query is_known(payee: Payee) -> Bool;
    var spent: Map<Payee, 0..=9000> = [0; Payee]; var note: 0..=9 = 0;
    invariant capped: Payee.all(|p| spent[p] <= 2000);
    state A; start -> A;
    transition pay(payee: Payee, other: Payee, amount: 1..=600): A {
        require is_known(payee); require spent[payee] + amount <= LIMIT; spent[payee] += amount;
    }
    transition jot(n: 0..=9): A { require n < 5; note = n; }";

const ROLLING: &str =
    "machine M; var recent: Tally<1..=2000, 24h> = []; invariant daily: recent.sum() <= 6000;
    state A; start -> A;
    transition pay(amount: 1..=2000): A { require recent.sum() + amount <= 5000; recent.add(amount); }";

const TEAM: &str = "machine M; shared var spent: 0..=1000 = 0;
    effect send(sum: 1..=100) needs spent + sum <= 200 then { spent += sum; };
    state Asked { amount: 1..=100 } final state Paid;
    start(amount: 1..=100) -> Asked { require spent < 90; }
    transition pay: Asked -> Paid { require spent + amount <= 150; run send(amount); }";

fn shown(source: &str, from: &str, to: &str) -> String {
    let (old, new) = (compile(source), compile(&source.replace(from, to)));
    Diff::new(&old, &new, Limits { work: 4_000_000, ..LIMITS }).text(|shift| shift.as_str().to_owned())
}

#[test]
fn a_limit_for_each_key_is_compared() {
    assert_verdicts(
        BUDGETS,
        &[
            ("LIMIT = 1000", "LIMIT = 1100", "looser", "stricter"),
            ("amount <= LIMIT", "amount < LIMIT + 1", "same", "same"),
            ("<= 2000", "<= 3000", "looser", "stricter"),
            ("|p| spent[p] <= 2000", "|q| spent[q] < 2001", "same", "same"),
            ("Text(1..=40)", "Text(1..=50)", "looser", "stricter"),
            ("0..=9000", "0..=8000", "same", "same"),
            ("require spent[payee]", "require spent[other]", "both", "both"),
            ("spent[payee] += amount;", "spent[other] += amount;", "unknown", "unknown"),
            ("spent[payee] += amount;", "", "unknown", "unknown"),
            ("[0; Payee]", "[1; Payee]", "unknown", "unknown"),
            ("require is_known(payee);", "", "looser", "unknown"),
            ("n < 5", "n < 6", "looser", "stricter"),
            ("n < 5", "n <= 4", "same", "same"),
            ("var spent", "shared var spent", "stricter", "looser"),
        ],
    );
}

#[test]
fn totals_and_claims_about_every_key_are_compared() {
    let source = "machine M; type Path = Text(1..=99); var read: Set<Path> = []; var written: Set<Path> = [];
        invariant read_first: written.is_subset(read); invariant few: written.len() <= 1;
        invariant kept: Path.all(|p| old(read.contains(p)) ==> read.contains(p));
        state A; start -> A;
        transition look(path: Path): A { read.insert(path); }
        transition write(path: Path): A { require read.contains(path); require path != \"x\"; written.insert(path); }";
    assert_verdicts(
        source,
        &[
            ("require read.contains(path);", "", "looser", "stricter"),
            ("path != \"x\"", "!(path == \"x\")", "same", "same"),
            ("len() <= 1", "len() <= 2", "looser", "stricter"),
            ("written.is_subset(read)", "written.all(|p| read.contains(p))", "same", "same"),
            ("invariant read_first: written.is_subset(read);", "", "looser", "stricter"),
            ("==> read.contains(p)", "==> read.contains(p) || written.contains(p)", "looser", "stricter"),
            ("old(read.contains(p)) ==>", "!old(read.contains(p)) ||", "same", "same"),
        ],
    );
}

#[test]
fn a_total_that_adds_up_something_else_is_not_taken_for_the_old_one() {
    let source = "machine M; const FEE = 2; type K = Text(1..=9); var held: Map<K, 0..=9> = [0; K];
        invariant few: held.values().sum(|n| n * FEE) <= 10;
        state A; start -> A; transition put(k: K, n: 0..=9): A { held[k] = n; }";
    for (from, to) in [("FEE = 2", "FEE = 1"), ("n * FEE", "n")] {
        assert!(shown(source, from, to).contains("invariant few: looser"), "{}", shown(source, from, to));
    }
}

#[test]
fn sharing_a_map_with_a_total_is_stricter() {
    let source = "machine M; type K = Text(1..=9); var paid: Map<K, 0..=99> = [0; K]; var all: 0..=99 = 0;
        invariant few: paid.values().sum(|n| n) <= 50;
        state A; start -> A; transition pay(k: K, n: 1..=9): A { require all + n <= 50; paid[k] += n; all += n; }";
    assert_verdicts(source, &[("var ", "shared var ", "stricter", "looser")]);
}

#[test]
fn a_rolling_limit_is_compared() {
    let rows = [
        ("<= 5000", "<= 5500", "looser", "stricter"),
        ("24h", "12h", "looser", "stricter"),
        ("<= 6000", "<= 7000", "looser", "stricter"),
        ("amount <= 5000", "amount < 5001", "same", "same"),
        (".add(amount)", ".add(1)", "unknown", "unknown"),
        ("var recent", "shared var recent", "stricter", "looser"),
    ];
    assert_verdicts(ROLLING, &rows);
    let for_each_caller = ROLLING
        .replace("Tally<1..=2000, 24h> = []", "Map<Text, Tally<1..=2000, 24h>> = [[]; Text]")
        .replace("recent.sum() <= 6000", "Text.all(|who| recent[who].sum() <= 6000)")
        .replace("recent.", "recent[caller()].");
    assert_verdicts(&for_each_caller, &rows);
}

#[test]
fn a_longer_window_is_looser_where_a_step_asks_for_earlier_additions() {
    let source = "machine M; var checks: Tally<1..=1, 1h> = []; state A; start -> A;
        transition check: A { checks.add(1); } transition deploy: A { require checks.count() > 0; }";
    assert_verdicts(source, &[("1h", "2h", "looser", "stricter")]);
}

#[test]
fn tallies_with_the_same_sum_and_count_can_still_differ() {
    let renewed =
        "if recent.count() == 1 && recent.sum() == 7 { recent.clear(); recent.add(7); } recent.add(amount);";
    assert_verdicts(ROLLING, &[("recent.add(amount);", renewed, "unknown", "unknown")]);
}

#[test]
fn a_shared_limit_is_compared() {
    assert_verdicts(
        TEAM,
        &[
            ("<= 150", "<= 160", "looser", "stricter"),
            ("spent < 90", "spent < 95", "looser", "stricter"),
            ("spent < 90", "spent <= 89", "same", "same"),
            ("<= 200", "<= 300", "looser", "stricter"),
            ("shared var", "var", "looser", "stricter"),
            ("1000 = 0", "1000 = 1", "unknown", "unknown"),
            (" then { spent += sum; }", "", "unknown", "unknown"),
        ],
    );
}

#[test]
fn sharing_is_stricter_only_where_other_instances_can_only_use_up() {
    let source = "machine M; var left: 0..=5 = 5; var approved: Bool = false; state A; start -> A;
        transition take: A { require approved && left > 0; left -= 1; }
        transition approve: A by user { approved = true; }";
    let rows = [
        ("var left", "shared var left", "stricter", "looser"),
        ("var approved", "shared var approved", "looser", "both"),
    ];
    assert_verdicts(source, &rows);
    let refilled = format!("{source} transition refill: A by user {{ left = 5; }}");
    assert_verdicts(&refilled, &[("var left", "shared var left", "unknown", "looser")]);
    let cleared = format!("{ROLLING} transition forgive: A by user {{ recent.clear(); }}");
    assert_verdicts(&cleared, &[("var recent", "shared var recent", "unknown", "looser")]);
}

#[test]
fn a_timer_that_changes_shared_data_has_the_other_instances_for_rivals() {
    let source = "machine M; shared var open: Bool = true; state Waiting; state Closing; state Working; final state Done;
        start -> Waiting; transition begin: Waiting -> Working { require open; } transition end: Working -> Done;
        transition watch: Waiting -> Closing; transition close: Closing -> Done after 1h { open = false; }";
    assert_verdicts(source, &[("1h", "2h", "unknown", "looser")]);
}

#[test]
fn a_timer_that_adds_to_a_tally_later_keeps_it_filled_for_longer() {
    let source = "machine M; var checks: Tally<1..=1, 3h> = []; state A; state B; start -> A;
        transition check: A -> B after 1h { checks.add(1); } transition deploy: B { require checks.count() > 0; }";
    assert_verdicts(source, &[("1h", "2h", "unknown", "looser")]);
}

#[test]
fn tests_of_text_are_decided() {
    let source = r#"machine M; type Code = Text(1..=9) matching "[a-f]+"; state A; start -> A;
        transition read(path: Text): A { require path.is_under("/srv/data") && !path.glob("**/*.env"); }
        transition fetch(url: Text): A { require url.has_host("api.example.com"); }
        transition mail(to: Text, code: Code): A { require to.has_domain("example.com"); }"#;
    assert_verdicts(
        source,
        &[
            ("/srv/data", "/srv", "looser", "stricter"),
            ("/srv/data", "/srv/data2", "both", "both"),
            ("/srv/data", "/srv/data/", "same", "same"),
            ("**/*.env", "**/*.env*", "stricter", "looser"),
            ("api.example.com", "*.example.com", "looser", "stricter"),
            (
                "(\"example.com\")",
                "(\"example.com\") || to.has_domain(\"example.org\")",
                "looser",
                "stricter",
            ),
            ("(\"example.com\")", "(\"EXAMPLE.com\")", "same", "same"),
            ("[a-f]+", "[a-z]+", "looser", "stricter"),
            ("[a-f]+", "[a-f][a-f]*", "same", "same"),
        ],
    );
}

#[test]
fn a_function_gives_both_versions_the_same_result() {
    let source = r#"machine M; type Size = 0..=9; effect send(note: Text); state A; start -> A;
        transition t(id: Text(1..=9), root: Text(1..=9), body: Json, n: 0..=9): A {
            require n < 5; require id.starts_with(root); require body.get::<Size>("/size").is_some();
            run send(format("Order {id}"));
        }
        transition late(m: 0..=9): A { require m < 5; require now().hour("Europe/Oslo") < 17; }"#;
    assert_verdicts(
        source,
        &[
            ("n < 5", "n < 6", "looser", "stricter"),
            ("n < 5", "n <= 4", "same", "same"),
            ("m < 5", "m <= 4", "same", "same"),
            ("< 17", "< 18", "looser", "stricter"),
            ("Europe/Oslo", "America/New_York", "both", "both"),
            ("/size", "/count", "both", "both"),
            ("Order {id}", "Invoice {id}", "both", "both"),
        ],
    );
    assert!(!shown(source, "Size = 0..=9", "Size = 0..=99").contains("M: same"));
}

#[test]
fn an_example_names_its_instances_and_its_times() {
    let text = shown(TEAM, "<= 150", "<= 160");
    assert!(text.contains(" in instance b") && text.contains("old: refused (guard)"), "{text}");
    let text = shown(&TEAM.replace("require spent < 90;", ""), "shared var", "var");
    assert!(text.contains("4. pay() in instance b") && text.contains("old: refused (guard)"), "{text}");
    let text = shown(ROLLING, "24h", "12h");
    assert!(text.contains("at 1970-01-01T12:00:00Z") && !text.contains("no run to here"), "{text}");
}
