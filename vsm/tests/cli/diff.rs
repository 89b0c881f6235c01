//! `vsm diff`.

use serde_json::Value;

use crate::support::{Finished, blocks, read, root, vsm, vsm_in};

/// Has one of everything, and is not proved, since a diff asks for no proof.
const SHOP: &str = r#"machine Shop;
const LIMIT = 5;
type Amount = 0..=9;
type Code = Text(1..=3) matching "[A-Z]+";
enum Kind { Small, Large }
struct Account { credit: Amount, trusted: Bool = false }
role manager;
prop Approval(amount: Amount) by manager;
query account(id: Amount) -> Option<Account>;
effect send(sum: Amount, to: Amount)
    require sum != 7 else "unlucky"
    needs sum + total <= 50
    spends Approval(sum)
    then { total += sum; };
fn is_small(amount: Amount) -> Bool { amount <= 3 }
#[key]
var id: Amount;
#[hidden]
var pin: Amount = 4;
var total: 0..=100 = 0;
state Open;
state Asked { amount: Amount }
state Ready { amount: Amount }
final state Closed;
invariant capped: total <= 50;
invariant grows: total >= old(total);
start(number: Amount) -> Open { id = number; }
transition ask(amount: Amount, kind: Kind): Open -> Asked {
    let Some(found) = account(id) else "no account";
    require found.trusted || amount <= LIMIT;
    require total + amount <= 50 else "too much";
    if kind == Small { require is_small(amount); }
}
transition note(code: Code, level: 0..=2 = 0): Open { reply level; }
transition approve: Asked -> Ready by manager { establish Approval(amount); }
transition expire: Asked -> Open after 48h;
transition pay: Ready -> Open needs Approval(amount) {
    confirm "Pay {amount}?";
    run send(amount, id);
}
query is_pin(word: Secret) -> Bool;
query is_weak(word: Secret) -> Bool;
transition sign_in(word: Secret): Open by user { require is_pin(word); }
const SITE = "a";
#[url("https://pay.example/{SITE}")]
transition link: Open by host;
transition close: Open -> Closed { assert total <= 60; }
"#;

fn diff(old: &str, new: &str, flags: &[&str]) -> Finished {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("old.vsm"), old).unwrap();
    std::fs::write(folder.path().join("new.vsm"), new).unwrap();
    vsm_in(folder.path(), &[&["diff", "old.vsm", "new.vsm"], flags].concat(), "")
}

fn edited(source: &str, edits: &[(&str, &str)]) -> String {
    edits.iter().fold(source.to_owned(), |text, (from, to)| {
        assert!(text.contains(from), "there is no `{from}`");
        text.replace(from, to)
    })
}

fn change<'j>(json: &'j Value, item: &str) -> &'j Value {
    let title =
        |change: &Value| format!("{} {}", change["kind"].as_str().unwrap(), change["name"].as_str().unwrap());
    json["changes"].as_array().unwrap().iter().find(|change| title(change) == item).unwrap_or(&Value::Null)
}

/// An edit, an item, its verdict, and its verdict when the edit is undone.
type Row<'r> = (&'r str, &'r str, &'r str, &'r str, &'r str);

fn assert_verdicts(rows: &[Row<'_>]) {
    assert_verdicts_on(SHOP, rows);
}

fn assert_verdicts_on(source: &str, rows: &[Row<'_>]) {
    let mut wrong = Vec::new();
    for &(from, to, item, forward, backward) in rows {
        let other = edited(source, &[(from, to)]);
        for (old, new, expected) in [(source, &*other, forward), (&*other, source, backward)] {
            let run = diff(old, new, &["--json", "--deny-looser"]);
            let json = run.json();
            let statuses: &[i32] = match expected {
                "looser" | "both" => &[1],
                "unknown" => &[1, 3],
                _ => &[0, 1, 3],
            };
            let found = change(&json, item)["verdict"].as_str().unwrap_or("none");
            if found != expected || !statuses.contains(&run.status) {
                wrong.push(format!(
                    "`{from}` to `{to}`: {item} is {found}, not {expected}\n{}",
                    diff(old, new, &[]).stdout
                ));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_guard_is_judged_however_it_changed() {
    let ask = "transition ask";
    assert_verdicts(&[
        ("amount <= LIMIT", "amount <= LIMIT + 1", ask, "looser", "stricter"),
        ("amount <= LIMIT", "!(amount > 5)", ask, "same", "same"),
        ("amount <= LIMIT", "amount >= LIMIT", ask, "both", "both"),
        ("LIMIT = 5", "LIMIT = 6", ask, "looser", "stricter"),
        ("amount <= 3", "amount <= 4", ask, "looser", "stricter"),
        ("if kind == Small", "if kind == Small && total > 0", ask, "looser", "stricter"),
        ("Small, Large }", "Small, Large, Huge }", ask, "looser", "stricter"),
        ("Small, Large }", "Large, Small }", ask, "none", "none"),
        (
            r#"let Some(found) = account(id) else "no account";"#,
            "let found = account(id).unwrap_or(Account { credit: 0 });",
            ask,
            "looser",
            "stricter",
        ),
        ("account(id)", "account(amount)", ask, "both", "both"),
        (r#"require sum != 7 else "unlucky""#, "", "transition pay", "looser", "stricter"),
        ("level: 0..=2", "level: 0..=3", "transition note", "looser", "stricter"),
        ("Text(1..=3)", "Text(1..=4)", "transition note", "looser", "stricter"),
        ("[A-Z]+", "[a-zA-Z]+", "transition note", "looser", "stricter"),
        // No run gets to `Ready` without an approval.
        (r#"confirm "Pay"#, r#"require Approval(amount); confirm "Pay"#, "transition pay", "same", "same"),
    ]);
}

#[test]
fn a_new_way_to_call_is_looser() {
    assert_verdicts(&[
        (
            "state Open;",
            "state Open; transition idle: Open { require false; }",
            "transition idle",
            "looser",
            "stricter",
        ),
        ("close: Open", "close: Open | Asked", "transition close", "looser", "stricter"),
        ("-> Closed {", "-> Closed by agent | user {", "transition close", "looser", "stricter"),
        (") by manager;", ");", "prop Approval", "looser", "stricter"),
        ("transition close", "#[rename(\"shut\")] transition close", "transition close", "both", "both"),
        (r#"confirm "Pay {amount}?";"#, "", "transition pay", "looser", "stricter"),
        ("48h", "47h", "transition expire", "looser", "unknown"),
        ("transition expire: Asked -> Open after 48h;", "", "transition expire", "unknown", "looser"),
    ]);
}

#[test]
fn a_weaker_claim_is_looser_even_if_no_run_changes() {
    assert_verdicts(&[
        ("needs sum + total <= 50", "needs sum + total <= 51", "effect send", "looser", "stricter"),
        ("needs sum + total <= 50", "needs total <= 50 - sum", "effect send", "same", "same"),
        (
            "needs sum + total <= 50",
            "needs sum + total <= 50 needs confirmed()",
            "effect send",
            "stricter",
            "looser",
        ),
        ("spends Approval", "needs Approval", "effect send", "looser", "unknown"),
        ("Open needs Approval(amount)", "Open", "transition pay", "looser", "stricter"),
        ("capped: total <= 50", "capped: total <= 51", "invariant capped", "looser", "stricter"),
        ("capped:", "capped in Open | Ready:", "invariant capped", "looser", "stricter"),
        ("capped: total", "capped: old(total)", "invariant capped", "looser", "stricter"),
        ("invariant capped: total <= 50;", "", "invariant capped", "looser", "stricter"),
        ("invariant capped", "invariant bounded", "invariant capped", "same", "same"),
        ("total >= old(total)", "total + 1 >= old(total)", "invariant grows", "looser", "stricter"),
        ("grows: total", "grows: old(at(Ready)) || total", "invariant grows", "looser", "stricter"),
        ("assert total <= 60;", "", "transition close", "unknown", "same"),
        ("#[key]", "", "var id", "looser", "stricter"),
        ("#[hidden]", "", "var pin", "looser", "stricter"),
    ]);
}

#[test]
fn a_step_that_does_something_else_never_passes() {
    assert_verdicts(&[
        ("send(amount, id)", "send(amount, 0)", "transition pay", "both", "both"),
        ("pin: Amount = 4", "pin: Bool = true", "transition start", "unknown", "unknown"),
        ("total += sum;", "total += sum / 2;", "transition pay", "unknown", "unknown"),
        ("id = number;", "id = 0;", "transition start", "unknown", "unknown"),
        ("pin: Amount = 4", "pin: Amount = 5", "transition start", "unknown", "unknown"),
        ("Pay {amount}?", "Pay {id}?", "transition pay", "unknown", "unknown"),
        ("Pay {amount}?", "Keep {amount}?", "transition pay", "unknown", "unknown"),
        ("reply level;", "reply pin;", "transition note", "unknown", "unknown"),
        ("too much", "too much for {pin}", "transition ask", "unknown", "same"),
        ("is_pin(word);", "is_pin(word) && !is_weak(word);", "transition sign_in", "unknown", "looser"),
        (r#"SITE = "a""#, r#"SITE = "b""#, "transition link", "unknown", "unknown"),
        ("var total:", "var copy: Amount = 0; var total:", "var copy", "unknown", "none"),
        ("0..=2 = 0", "0..=2 = 2", "transition note", "unknown", "unknown"),
        ("trusted: Bool = false", "trusted: Bool = true", "query account", "unknown", "unknown"),
        ("trusted: Bool = false", "trusted: Bool = false, age: Amount", "query account", "none", "unknown"),
        ("reply level;", "let unused = account(id); reply level;", "transition note", "same", "unknown"),
        ("{SITE}", "{{SITE}}", "transition link", "unknown", "unknown"),
        ("Open by host;", "Open by host { require total < 3; }", "transition link", "stricter", "looser"),
        (
            "require is_pin(word);",
            "require is_pin(word); require total <= 100;",
            "transition sign_in",
            "unknown",
            "unknown",
        ),
    ]);
}

#[test]
fn a_refusal_in_place_of_a_recorded_failure_never_passes() {
    let source = "machine M; state A; final state Z; start -> A; var tries: 0..=3 = 0;
        query check(p: 0..=9) -> Bool; effect pay();
        transition guess(p: 0..=9): A -> Z | self {
            require tries < 3; require p < 9; if !check(p) { tries += 1; goto self; } run pay(); goto Z;
        }
        transition once: A -> Z { run pay() catch e { goto Z; }; }
        transition plain(n: 0..=9): A -> Z { run pay(); }
        transition book(n: 0..=9): A -> Z { let low = check(0); require low || n < 5; run pay(); if low { tries = 1; } }
        transition mark(n: 0..=9): A -> Z { tries = 0; }";
    let guess = "transition guess";
    assert_verdicts_on(
        source,
        &[
            (
                "if !check(p) { tries += 1; goto self; } run pay(); goto Z;",
                "require check(p); if p > 9 { goto self; } run pay(); goto Z;",
                guess,
                "unknown",
                "looser",
            ),
            ("tries += 1;", "require false; tries += 1;", guess, "unknown", "looser"),
            ("-> Bool; effect", "-> Right; type Right = Bool where self; effect", guess, "unknown", "looser"),
            ("n < 5", "n < 4", "transition book", "stricter", "looser"),
            ("p < 9", "p < 8", guess, "stricter", "looser"),
            ("state A;", "state A; invariant clean: tries == 0;", guess, "unknown", "none"),
            ("state A;", "state A; invariant few: tries <= 3;", guess, "none", "none"),
            (" catch e { goto Z; }", "", "transition once", "unknown", "looser"),
            ("{ run pay(); }", "{ require check(n); run pay(); }", "transition plain", "stricter", "looser"),
            ("{ tries = 0;", "{ require check(n); tries = 0;", "transition mark", "unknown", "looser"),
        ],
    );
}

#[test]
fn timers_are_judged_as_a_server_fires_them() {
    let (first, second) = ("transition lapse: A -> Z after 1h;", "transition wait: A -> B after 1h;");
    let source = format!(
        "machine M; state A; state B; final state Z; final state Y; var due: Time; start -> A {{ due = now(); }}
        {first}{second} transition pay: B -> Y after 2h {{ require now() > due + 4h; }}"
    );
    assert_verdicts_on(
        &source,
        &[
            (&format!("{first}{second}"), &format!("{second}{first}"), "transition wait", "unknown", "none"),
            ("after 2h", "after 5h", "transition pay", "unknown", "looser"),
            ("state A;", "state A; invariant stays: !at(Z);", "transition lapse", "unknown", "none"),
            ("state A;", "state A; invariant stays: !at(Y);", "transition lapse", "none", "none"),
        ],
    );
}

#[test]
fn hidden_data_is_followed_to_where_it_could_show() {
    let source = r#"machine M; final state Z; type Key = 0..=1; query score() -> 0..=9;
        #[prompt("{pin}", style = "human")] state A;
        #[hidden] var pin: 0..=9; var seen: Map<Key, 0..=9> = [0; Key];
        start -> A { let s = score(); require s < 9 else "no"; pin = s; }
        effect log(x: 0..=9) require x < 8 else "Bad {x}";
        transition open(n: 0..=9): A -> Z { run log(n); }
        transition late(n: 0..=9): A -> Z { require pin < 5; let left = 9 - n; require n < 7 else "{left}"; }
        transition tell(n: 0..=9): A -> Z { let copy = pin; require n >= 0 else "{copy}"; }
        transition fork(n: 0..=9): A -> Z { if n < pin { goto Z; } require n <= 9; }
        transition shut(n: 0..=9): A -> Z { require false; }"#;
    assert_verdicts_on(
        source,
        &[
            ("x < 8", "x < 3", "transition open", "stricter", "looser"),
            ("n < 7", "n < 3", "transition late", "stricter", "looser"),
            ("n >= 0", "n > 0", "transition tell", "unknown", "looser"),
            ("n <= 9", "n < 9", "transition fork", "unknown", "looser"),
            ("require false;", "require n < pin; require false;", "transition shut", "unknown", "same"),
            (r#""no""#, r#""{s}""#, "transition start", "unknown", "unknown"),
            ("human", "agent", "state A", "unknown", "unknown"),
            ("Key = 0..=1", "Key = 0..=2", "var seen", "unknown", "none"),
        ],
    );
}

#[test]
fn a_confirmation_is_compared_as_the_person_reads_it() {
    let source = r#"machine M; state A; final state Z; start -> A; const AB = 1; const CD = 1; const EF = 1;
        enum Act { #[rename("a")] Keep, #[rename("b")] Drop }
        transition act(act: Act): A -> Z { confirm "{act} {\nAB} \u{7b}\x43D} {E\
            F}"; }"#;
    let row = |from, to| (from, to, "transition act", "unknown", "unknown");
    assert_verdicts_on(
        source,
        &[
            row(r#"Keep, #[rename("b")] Drop"#, r#"Drop, #[rename("b")] Keep"#),
            row("AB = 1", "AB = 2"),
            row("CD = 1", "CD = 2"),
            row("EF = 1", "EF = 2"),
        ],
    );
}

#[test]
fn a_key_is_in_doubt_only_if_it_has_new_parts() {
    let source = "machine M; state A; final state Z; transition end: A -> Z;
        struct Key { a: 0..=9 } #[key] var key: Key; start(given: Key) -> A { key = given; }";
    assert_verdicts_on(
        source,
        &[
            ("0..=9", "0..=5", "var key", "none", "none"),
            ("0..=9", "0..=9, b: Bool", "var key", "unknown", "none"),
        ],
    );
}

#[test]
fn the_flag_passes_only_what_allows_nothing_new() {
    for (from, to, status) in
        [("LIMIT = 5", "LIMIT = 4", 0), ("LIMIT = 5", "LIMIT = 6", 1), ("id = number", "id = 0", 3)]
    {
        let new = edited(SHOP, &[(from, to)]);
        assert_eq!(diff(SHOP, &new, &["--deny-looser"]).status, status, "{to}");
        assert_eq!(diff(SHOP, &new, &[]).status, 0, "{to}");
    }
    let stricter = edited(SHOP, &[("LIMIT = 5", "LIMIT = 4")]);
    assert_eq!(diff(SHOP, &stricter, &["--deny-looser", "--timeout", "0"]).status, 3);
}

#[test]
fn layout_comments_order_and_tests_are_no_change() {
    let old = read("machines/refund.vsm");
    let moved = "transition close: Open -> Closed;";
    let new = edited(
        &old[..old.find("test \"").unwrap()],
        &[
            (moved, ""),
            ("role manager;", &format!("{moved} /* here */ role\n\tmanager; // now")),
            ("reason: Reason,\n)", "reason: Reason)"),
            ("\n", "\r\n"),
        ],
    );
    let run = diff(&old, &format!("\u{feff}{new}"), &["--deny-looser"]);
    assert_eq!((run.status, &*run.stdout), (0, "Refund: same. Nothing has changed.\n"));
}

fn reworked_refund() -> (String, String) {
    let old = read("machines/refund.vsm");
    let old = old[..old.find("test \"").unwrap()].to_owned();
    let new = edited(
        &old,
        &[
            ("amount > 0 else", "amount >= 1 else"),
            ("Approved -> Open {\n    revoke", "Approved -> Open by agent | host {\n    revoke"),
            ("    needs confirmed()\n", ""),
            (
                "transition reject: Requested -> Open by manager;",
                "state Held;\ntransition hold: Open -> Held;",
            ),
            ("close: Open", "close: Open | Held"),
            ("refunded += sum;", "refunded += sum; /* ``` </details> @all <img src=x> */"),
        ],
    );
    (old, new)
}

#[test]
fn text() {
    let (old, new) = reworked_refund();
    insta::assert_snapshot!(diff(&old, &new, &[]).stdout);
}

#[test]
fn markdown() {
    let (old, new) = reworked_refund();
    insta::assert_snapshot!(diff(&old, &new, &["--format", "markdown"]).stdout);
}

#[test]
fn an_authors_text_stays_inside_its_fence() {
    let new = edited(SHOP, &[("LIMIT;", "LIMIT - 1 else \"\\n````\\n# @all <img src=x> \\u{1b}[2K\";")]);
    let markdown = diff(SHOP, &new, &["--format", "markdown"]).stdout;
    let (mut fence, mut mentions) = (0, 0);
    for line in markdown.lines() {
        let ticks = line.trim_start().chars().take_while(|&c| c == '`').count();
        if ticks >= fence.max(3) {
            fence = if fence == 0 { ticks } else { 0 };
        }
        mentions += usize::from(line.contains("@all"));
        assert!(!line.contains('\u{1b}') && (fence > 4 || !line.contains("@all")), "{markdown}");
    }
    assert_eq!((fence, mentions), (0, 2), "{markdown}");
}

#[test]
fn the_trace_is_a_script_that_only_the_new_version_finishes() {
    let (folder, new) =
        (tempfile::tempdir().unwrap(), edited(SHOP, &[("sum != 7", "sum != 7 || total > 9")]));
    let json = diff(SHOP, &new, &["--json"]).json();
    let trace = change(&json, "transition pay")["newly_allowed"]["trace"].as_array().unwrap();
    let script: String = trace.iter().map(|step| format!("{step}\n")).collect();
    for (source, last) in [(SHOP, "refused"), (&new, "ok")] {
        std::fs::write(folder.path().join("shop.vsm"), source).unwrap();
        let results = vsm_in(folder.path(), &["run", "shop.vsm", "--script", "-"], &script).stdout;
        let outcomes: Vec<_> =
            results.lines().map(|line| line.parse::<Value>().unwrap()["outcome"].clone()).collect();
        assert_eq!(outcomes, [vec!["ok"; trace.len() - 1], vec![last]].concat());
    }
}

#[test]
fn a_change_in_a_library_reaches_a_large_machine() {
    let folder = tempfile::tempdir().unwrap();
    for file in ["airline.vsm", "policy.vsm", "records.vsm"] {
        let text = read(&format!("machines/airline/{file}"));
        std::fs::write(folder.path().join(file), text.replace("BasicEconomy => 0,", "BasicEconomy => 1,"))
            .unwrap();
    }
    let run = vsm(&[
        "diff",
        "machines/airline/airline.vsm",
        folder.path().join("airline.vsm").to_str().unwrap(),
        "--json",
        "--work",
        "2000000",
    ]);
    let json = run.json();
    let changed = change(&json, "effect update_reservation_baggages");
    assert_eq!(
        (&changed["verdict"], &changed["through"][0]),
        (&"both".into(), &"fn paid_bags".into()),
        "{}",
        run.stdout
    );
}

#[test]
fn bindings_are_compared_without_showing_a_value() {
    let machine =
        "machine M; effect pay(); state A; final state Z; start -> A; transition go: A -> Z { run pay(); }";
    let bindings =
        "[host.\"*\"]\nmcp = 'shop'\n[mcp.shop]\ncommand = ['shop']\nenv = { A = '1', KEY = 'hunter2' }\n";
    let compare = |old: &str, new: &str| {
        let folder = tempfile::tempdir().unwrap();
        for (version, bindings) in [("old", old), ("new", new)] {
            std::fs::create_dir(folder.path().join(version)).unwrap();
            std::fs::write(folder.path().join(version).join("m.vsm"), machine).unwrap();
            if !bindings.is_empty() {
                std::fs::write(folder.path().join(version).join("vsm.toml"), bindings).unwrap();
            }
        }
        let finished = vsm_in(folder.path(), &["diff", "old/m.vsm", "new/m.vsm", "--deny-looser"], "");
        assert!(!finished.stdout.contains("hunter"), "{}", finished.stdout);
        finished
    };
    let idempotent = edited(bindings, &[("mcp = 'shop'", "mcp = 'shop'\nidempotent = true")]);
    compare(bindings, &idempotent).says(1, "changed binding pay: looser");
    compare("", bindings).says(3, "`mcp` is new.");
    compare(bindings, "").says(3, "`mcp` is gone.");
    compare(&idempotent, bindings).says(0, "changed binding pay: stricter");
    for (from, to, status, words) in [
        ("['shop']", "['other']", 3, "`mcp.command` has another value."),
        ("hunter2", "hunter3", 3, "`mcp.env` has another value."),
        ("mcp = 'shop'", "mcp = 'shop'\nunknown = 'done'", 3, "`unknown` is new."),
        ("[mcp.shop]", "[host.pay]\ncommand = ['true']\n[mcp.shop]", 3, "`mcp` is gone."),
        ("[mcp.shop]", "[host.\"Other.pay\"]\ncommand = ['true']\n[mcp.shop]", 0, "Nothing has changed."),
        ("A = '1', KEY = 'hunter2' }", "KEY = \"hunter2\", A = '1' } # note", 0, "Nothing has changed."),
    ] {
        compare(bindings, &edited(bindings, &[(from, to)])).says(status, words);
    }
}

#[test]
fn two_machines_are_not_the_same_machine() {
    assert_eq!(diff(SHOP, &edited(SHOP, &[("machine Shop", "machine Store")]), &["--deny-looser"]).status, 3);
    let run =
        vsm(&["diff", "machines/refund.vsm", "machines/deploy.vsm", "--deny-looser", "--format", "markdown"]);
    assert_eq!((run.status, &*run.stderr), (1, ""));
}

#[test]
fn a_version_that_cannot_be_read_fails() {
    let refund = "machines/refund.vsm";
    let runs = [
        (vsm(&["diff", "missing.vsm", refund]), "cannot read `missing.vsm`"),
        (vsm(&["diff", refund, "machines/airline/records.vsm"]), "is a library"),
        (vsm(&["diff", refund, "machines"]), "holds several machines"),
        (diff("", SHOP, &["--json"]), "it is empty"),
        (diff(SHOP, &edited(SHOP, &[("LIMIT = 5", "LIMITS = 5")]), &[]), "`new.vsm` is invalid"),
    ];
    for (run, message) in runs {
        assert!(run.status == 1 && run.stdout.is_empty() && run.stderr.contains(message), "{}", run.stderr);
    }
}

#[cfg(unix)]
#[test]
fn a_version_may_come_through_a_pipe() {
    let piped = |path| vsm_in(root(), &["diff", "/dev/stdin", path], &read(path));
    assert_eq!(piped("machines/refund.vsm").stdout, "Refund: same. Nothing has changed.\n");
    assert!(piped("machines/airline/airline.vsm").stderr.contains("a pipe has no libraries"));
}

#[test]
fn the_page_shows_real_output() {
    let (page, old) = (read("docs/diffing.md"), read("machines/refund.vsm"));
    let new = edited(&old, &[("amount > 0 else", "amount >= 0 else")]);
    let (_, shown) = blocks(&page, "console")[0].split_once('\n').unwrap();
    assert_eq!(diff(&old, &new, &[]).stdout, shown);
    assert_eq!(diff(&old, &new, &["--json"]).json(), blocks(&page, "json")[0].parse::<Value>().unwrap());
}
