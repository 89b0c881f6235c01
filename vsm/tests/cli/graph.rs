//! What `vsm graph` writes. The second suite has the real renderers draw it.

use std::fmt::Write as _;

use serde_json::json;

use crate::desk::{Desk, EXPENSE};
use crate::support::{Finished, files, read, root, vsm, vsm_in};

const REFUND: &str = "machines/refund.vsm";
const WAYS: &str = "vsm/tests/fixtures/review/ways.vsm";
const FORMATS: [&str; 5] = ["mermaid", "dot", "svg", "json", "html"];

const DOOR: &str = "machine Door;
effect unlock(code: 0..=9) needs code > 0;
var opened: 0..=9 = 0;
state Shut;
final state Gone;
start -> Shut;
transition open(code: 0..=9): Shut { require code > 0; run unlock(code); opened = code; }
transition remove: Shut -> Gone by host;
";

const TEAM: &str = r#"machine Team;
type Payee = Text(1..=40);
type Money = 1..=100;
shared var spent: 0..=900 = 0;
shared var recent: Map<Text, Tally<Money, 24h>> = [[]; Text];
var left: Map<Payee, 0..=3> = [3; Payee];
var known: Set<Payee> = [];
invariant in_budget: spent <= 150;
invariant none_negative: !left.values().any(|count| count < 0);
invariant few_known: known.len() >= 0 && Payee.all(|payee| left[payee] <= 3);
effect send(note: Text, sum: Money) then { spent += sum; recent[caller()].add(sum); };
state Asked { amount: Money }
final state Paid;
start(amount: Money) -> Asked { require spent + amount <= 150; }
transition learn(payee: Payee, body: Json): Asked {
    require payee.has_domain("example.com") && body.get::<Bool>("/checked") == Some(true);
    if now().hour("UTC") < 17 { known.insert(payee); } else { left = [3; Payee]; }
}
transition pay(payee: Payee): Asked -> Paid {
    require left[payee] > 0 && recent[caller()].count() < 5;
    run send(format("Pay {payee}"), amount);
    left[payee] -= 1;
}
"#;

/// Exports `text` as `machine.vsm`. `flags` is split at spaces.
fn export(text: &str, flags: &str) -> Finished {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("machine.vsm"), text).unwrap();
    let arguments: Vec<_> = ["graph", "machine.vsm"].into_iter().chain(flags.split_whitespace()).collect();
    vsm_in(folder.path(), &arguments, "")
}

#[track_caller]
fn drawn(text: &str, flags: &str) -> String {
    let finished = export(text, flags);
    assert_eq!((finished.status, finished.stderr.as_str()), (0, ""));
    finished.stdout
}

/// The words of one of the page's sections, with a line for each paragraph and item.
fn section(page: &str, id: &str) -> String {
    let html = page.split_once(&format!(" id=\"{id}\"")).unwrap().1.split_once('>').unwrap().1;
    let html = html.split("<details class=\"section\"").next().unwrap();
    let html = html
        .split_once("<details class=\"signs\">")
        .map_or(html, |(_, rest)| rest.split_once("</details>").unwrap().1);
    let html =
        ["<li", "<h", "<p"].iter().fold(html.to_owned(), |html, tag| html.replace(tag, &format!("\n{tag}")));
    let words: String =
        html.split('<').map(|part| part.split_once('>').map_or(part, |(_, text)| text)).collect();
    words.replace("&lt;", "<").replace("&gt;", ">").replace("&quot;", "\"").replace("&amp;", "&")
}

/// States in a ring, with a further transition for each pair in `chords`.
fn ring(count: usize, chords: impl Iterator<Item = (usize, usize)>) -> String {
    let mut text = "machine Ring;\nstart -> S0;\n".to_owned();
    (0..count).for_each(|state| writeln!(text, "state S{state};").unwrap());
    for (number, (from, to)) in (0..count).map(|state| (state, state + 1)).chain(chords).enumerate() {
        writeln!(text, "transition t{number}: S{from} -> S{};", to % count).unwrap();
    }
    text
}

#[test]
fn each_format_shows_the_machine() {
    insta::assert_snapshot!("refund_mermaid", drawn(&read(REFUND), ""));
    insta::assert_snapshot!("refund_dot", drawn(&read(REFUND), "--format dot"));
    insta::assert_snapshot!("door_json", drawn(DOOR, "--format json"));
    insta::assert_snapshot!("door_svg", drawn(DOOR, "--format svg").split("</style>").nth(1).unwrap());
}

#[test]
fn each_level_of_detail_says_more() {
    let mut shown = String::new();
    for detail in ["brief", "standard", "full"] {
        writeln!(shown, "--detail {detail}").unwrap();
        let json = export(&read(WAYS), &format!("--format json --no-proof --detail {detail}")).json();
        for edge in json["edges"].as_array().unwrap() {
            writeln!(shown, "  {}: {} -> {}", edge["transition"], edge["from"], edge["to"]).unwrap();
            for line in edge["label"].as_array().unwrap() {
                writeln!(shown, "    {}", line.as_str().unwrap()).unwrap();
            }
        }
    }
    insta::assert_snapshot!(shown.replace('"', ""));
}

#[test]
fn a_guarded_wildcard_and_a_literal_brace_read_as_they_mean() {
    let body = r#"match code { 0 => {} _ if code > 7 => {} _ => { confirm "{{code}}"; } } run unlock(1);"#;
    let json = drawn(&DOOR.replace("require code > 0; run unlock(code);", body), "--format json --no-proof");
    assert!(json.contains("if code is not 0 and code <= 7:") && json.contains("{{code}}"), "{json}");
}

#[test]
fn the_page_says_who_can_do_what() {
    let page = drawn(&read(WAYS), "--format html");
    insta::assert_snapshot!(["agent", "effects"].map(|id| section(&page, id)).join("\n"));
}

#[test]
fn the_page_promises_only_what_is_proved() {
    let promise = "Have unlock run, even by someone else, unless this holds:\ncode > 0";
    let powers = |text: &str, flags| section(&drawn(text, &format!("--format html {flags}")), "agent");
    assert!(powers(DOOR, "").contains(promise));
    assert!(!powers(DOOR, "--no-proof").contains(promise));
    let refuted = powers(&DOOR.replace("require code > 0;", ""), "");
    assert!(!refuted.contains(promise) && refuted.contains("can break what unlock needs"), "{refuted}");
    let lawless = drawn(&DOOR.replace(" needs code > 0", ""), "--format html");
    assert!(lawless.contains("It states no rule of its own."));
}

#[test]
fn an_unknown_property_is_shown_as_unknown() {
    let shown = drawn(&read(REFUND), "--work 1");
    assert!(shown.contains("unknown#58; invariant never_overpaid"), "{shown}");
}

#[test]
fn an_invalid_graph_is_drawn_with_its_errors() {
    let text = format!("{DOOR}state Attic;\ntransition descend: Attic -> Shut;\n");
    let finished = export(&text, "--format dot --detail brief");
    finished.says(0, "error[unreachable_state]");
    insta::assert_snapshot!(finished.stdout);
    assert_eq!(export(&text, "--format json").json()["verdict"], "invalid");
    export(&text, "--format html").says(0, "Its graph has errors");
    export(&text, "--property unlock").says(1, "an invalid machine is not proved");
}

#[test]
fn what_never_happens_is_marked() {
    let text =
        format!("{DOOR}final state Burnt;\ntransition burn: Shut -> Burnt {{ require opened > 9; }}\n");
    insta::assert_snapshot!(drawn(&text, "--format dot --detail brief"));
}

#[test]
fn a_dead_end_is_marked_and_has_a_run() {
    let text = format!(
        "{DOOR}state Jammed;\ntransition jam: Shut -> Jammed;\ntransition free: Jammed -> Shut {{ require opened > 0; }}\n"
    );
    assert!(drawn(&text, "").contains("Jammed<br/>can get stuck"));
    assert!(drawn(&text, "--format html").contains("A run that gets stuck in Jammed"));
}

#[test]
fn a_machine_with_a_type_error_is_not_drawn() {
    let finished = export(&DOOR.replace("opened = code", "opened = true"), "");
    finished.says(1, "opened = true");
    assert_eq!(finished.stdout, "");
}

#[test]
fn a_transition_from_many_states_is_one_arrow() {
    let text =
        ring(6, [].into_iter()) + "transition reset: any -> S0;\ntransition skip: S1 | S2 | S3 | S4 -> S5;\n";
    let shown = drawn(&text, "");
    let arrows: Vec<_> =
        shown.lines().filter(|line| line.contains("reset") || line.contains("skip by")).collect();
    assert_eq!(arrows, ["    any --> S0 : reset by agent", "    from_skip --> S5 : skip by agent"]);
    assert_eq!(export(&text, "--format json").json()["edges"].as_array().unwrap().len(), 1 + 6 + 6 + 4);
}

#[test]
fn types_show_how_they_compose() {
    insta::assert_snapshot!(drawn(&read(REFUND), "--types"));
    let order = json!({"kind": "struct", "name": "Order", "doc": null,
        "definition": ["id: OrderId", "paid: Money"], "uses": ["OrderId", "Money"]});
    assert_eq!(export(&read(REFUND), "--types --format json").json()["types"][3], order);
}

#[test]
fn a_script_is_laid_over_the_graph() {
    let steps = [
        r#"{"call": "start"}"#,
        r#"{"call": "configure", "args": {"environment": "Staging"}}"#,
        r#"{"call": "finish"}"#,
        r#"{"call": "apply", "host": [{"name": "roll_out", "ok": null}]}"#,
    ];
    let over =
        |input: &str| vsm_in(root(), &["graph", "machines/deploy.vsm", "--detail=brief", "--trace=-"], input);
    let shown = over(&steps.join("\n")).stdout;
    insta::assert_snapshot!(shown);
    assert_eq!(over(&format!("[{}]", steps.join(","))).stdout, shown);
    over("{\"call\": \"start\"}\n{").says(1, "line 2 of standard input is no step");
    over("").says(1, "standard input has no steps");
}

#[test]
fn a_counterexample_is_laid_over_the_graph() {
    let text = read("machines/sql_panel_bug.vsm");
    insta::assert_snapshot!(drawn(&text, "--property no_stale_rows --detail brief --format dot"));
    export(&text, "--property stale").says(1, "there is one for `no_stale_rows` or `shows_rows`");
}

#[test]
fn shared_and_open_data_is_shown_as_it_is_written() {
    insta::assert_snapshot!("team_dot", drawn(TEAM, "--format dot"));
    insta::assert_snapshot!("team_types", drawn(TEAM, "--types --format dot"));
    let json = export(TEAM, "--format json --no-proof").json();
    assert_eq!(json["shared"], json!(["spent", "recent"]));
    let changes: Vec<_> =
        json["transitions"].as_array().unwrap().iter().map(|it| &it["changes_shared"]).collect();
    assert_eq!(json!(changes), json!([[], [], ["spent", "recent"]]));

    let page = drawn(TEAM, "--format html");
    insta::assert_snapshot!("team_page", ["agent", "properties"].map(|id| section(&page, id)).join("\n"));
    let data = section(&page, "data");
    assert!(data.contains("All workflows have this one value. It is changed by pay (by agent)."), "{data}");
    assert!(data.contains("It has any number of keys. Each begins with 3."), "{data}");
}

#[test]
fn a_run_follows_each_of_its_instances() {
    let text = "machine Lock;\nshared var locked: Bool = false;\nstate Waiting;\nstate Working;\nfinal state Done;\n\
        invariant holds_lock in Working: locked;\nstart -> Waiting;\n\
        transition enter: Waiting -> Working { require !locked; locked = true; }\n\
        transition leave: Waiting | Working -> Done { locked = false; }\n";
    insta::assert_snapshot!(drawn(text, "--property holds_lock --detail brief --format dot"));
    let graph = section(&drawn(text, "--format html"), "graph");
    assert!(graph.contains(" is in Working") && graph.contains("locked (shared)"), "{graph}");

    // A step that names no instance is for the one that started last.
    let steps = r#"[{"call": "start", "instance": "x"}, {"call": "enter"}, {"call": "start", "instance": "y"},
        {"call": "leave", "instance": "x"}, {"call": "enter"}]"#;
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("lock.vsm"), text).unwrap();
    let json = vsm_in(folder.path(), &["graph", "lock.vsm", "--format=json", "--trace=-"], steps).json();
    let moves: Vec<_> =
        json["run"].as_array().unwrap().iter().map(|it| [&it["instance"], &it["from"]]).collect();
    assert_eq!(
        json!(moves),
        json!([["x", null], ["x", "Waiting"], ["y", null], ["x", "Working"], ["y", "Waiting"]])
    );
}

#[test]
fn a_journal_is_laid_over_the_graph() {
    let desk = Desk::new();
    let id = desk.approved(&mut desk.serve("2025-11-25", true), "a");
    desk.vsm(&format!("fire {id} pay --yes")).says(0, "R-1");
    let shown = desk.vsm(&format!("graph --instance {id} --detail brief")).stdout;
    insta::assert_snapshot!(shown.replace(&id.replace('_', "#95;"), "ID").replace(&id, "ID"));

    let mut client = desk.serve("2025-11-25", true);
    let paying = desk.approved(&mut client, "b");
    desk.begin_payment(&mut client, &paying);
    let run = &desk.vsm(&format!("graph --instance {paying} --format json")).json()["run"];
    desk.remove("hold");
    assert_eq!(
        json!([run[3]["call"], run[3]["outcome"], run[3]["to"]]),
        json!(["pay", "intent", "Approved"])
    );

    desk.write("edited.vsm", &EXPENSE.replace("transition approve", "transition allow"));
    desk.vsm(&format!("graph edited.vsm --instance {id}")).says(0, "the run has `approve`");
    desk.write("door.vsm", DOOR);
    desk.vsm(&format!("graph door.vsm --instance {id}")).says(1, "of `Expense`, not of `Door`");
    desk.vsm("graph --instance nobody").says(1, "nobody");
}

#[test]
fn output_depends_on_neither_the_run_nor_the_folder() {
    let folder = tempfile::tempdir().unwrap();
    let copy = folder.path().join("claim.vsm");
    let original = "vsm/tests/fixtures/review/claim.vsm";
    std::fs::write(&copy, read(original)).unwrap();
    for format in FORMATS {
        let [first, second] =
            [original, copy.to_str().unwrap()].map(|file| vsm(&["graph", file, "--format", format]));
        assert!(first.status == 0 && first.stdout == second.stdout, "{format}");
    }
}

#[test]
fn a_new_state_only_adds_lines() {
    let grown =
        DOOR.replace("state Shut;", "final state Jammed;\nstate Shut;\ntransition jam: Shut -> Jammed;");
    for flags in ["--format mermaid", "--format dot"] {
        let (before, after) = (drawn(DOOR, flags), drawn(&grown, flags));
        assert!(before.lines().all(|line| after.lines().any(|kept| kept == line)), "{before}{after}");
    }
}

#[test]
fn every_example_has_a_page() {
    for file in files("machines", ".vsm").iter().filter(|file| read(file).contains("\nmachine ")) {
        let page = vsm(&["graph", file, "--format=html", "--detail=full", "--no-proof"]);
        page.says(0, "<circle class=\"start\"");
    }
}

#[test]
fn a_huge_or_tangled_graph_is_left_to_graphviz() {
    let (huge, tangled) = (ring(600, [].into_iter()), ring(150, (0..150).map(|state| (state, state * 37))));
    export(&huge, "--no-proof --format svg").says(1, "1202 boxes and arrows, and at most 600");
    export(&tangled, "--no-proof --format svg").says(1, "too tangled");
    let resets: String = (0..200).map(|state| format!("transition to_{state}: any -> S{state};\n")).collect();
    export(&format!("{huge}{resets}"), "--no-proof --format json").says(1, "more than 100000 edges");
    export(&huge, "--no-proof").says(0, "more than Mermaid draws");
    assert!(drawn(&huge, "--no-proof --format html").contains("Nothing is drawn here"));
    assert!(drawn(&huge, "--no-proof --format dot").contains(r#""S599" -> "S0""#));
}

#[test]
fn the_help_has_examples_that_work() {
    let help = vsm(&["graph", "--help"]).stdout;
    let examples: Vec<_> = help.lines().filter_map(|line| line.strip_prefix("  vsm ")).collect();
    assert!(!examples.is_empty());
    for example in examples {
        let finished = vsm(&example.split(' ').take_while(|&word| word != ">").collect::<Vec<_>>());
        assert_eq!(finished.status, 0, "{example}: {}", finished.stderr);
    }
}
