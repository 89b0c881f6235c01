//! The operator's commands, on stores that a real server wrote.

use std::fs;

use serde_json::{Value, json};

use crate::desk::{Desk, EXPENSE, TOKEN};
use crate::support::{blocks, finish, read, root, vsm_in};

/// Kills a server while the host has its payment.
fn crash_during_payment(desk: &Desk, claim: &str) -> String {
    let mut client = desk.serve("2025-11-25", true);
    let id = desk.approved(&mut client, claim);
    desk.begin_payment(&mut client, &id);
    desk.vsm(&format!("resolve {id} --err impatient")).says(1, "still waiting for `transfer`");
    assert_eq!(desk.vsm(&format!("fire {id} pay --yes")).json()["code"], "busy");
    drop(client);
    desk.remove("hold");
    id
}

#[test]
fn a_crash_leaves_a_doubt_that_only_resolve_settles() {
    let desk = Desk::new();
    let id = crash_during_payment(&desk, "a");
    desk.vsm("instances --in-doubt").says(0, r#"in doubt: transfer {"sum":12.50}"#);
    let mut client = desk.serve("2025-11-25", true);
    assert_eq!(client.call("expense_pay", json!({"instance": id, "revision": 3}))["code"], "in_doubt");
    desk.vsm(&format!("resolve {id}")).says(2, "--ok");
    desk.vsm(&format!("resolve {id} --ok R-9")).says(1, "not JSON");
    desk.vsm(&format!("resolve {id} --ok 9")).says(1, "expected text");
    desk.vsm(&format!(r#"resolve {id} --ok "R-9""#)).says(0, r#""reply":"R-9""#);
    assert_eq!(
        client.call("expense_ask", json!({"instance": id, "sum": 490}))["message"],
        "Only 487.50 is left."
    );
    assert_eq!(desk.ledger().lines().count(), 1);

    desk.write("steps.jsonl", &desk.vsm(&format!("log {id} --json")).stdout);
    let endings = |lines: &str| -> Vec<Value> {
        let results = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        results
            .map(|result| json!([result["outcome"], result["code"], result["state"], result["reply"]]))
            .collect()
    };
    let played = endings(&desk.vsm("run expense.vsm --script steps.jsonl").stdout);
    assert_eq!((played.len(), played), (5, endings(&fs::read_to_string(desk.path("steps.jsonl")).unwrap())));
}

#[test]
fn fire_uses_the_served_bindings_and_the_store_has_none_of_their_text() {
    let desk = Desk::new();
    let mut client = desk.serve("2025-11-25", false);
    let id = desk.approved(&mut client, "a");
    drop(client);
    desk.remove("expense.vsm");
    desk.vsm(&format!("fire {id} pay")).says(1, "awaiting_person");
    desk.vsm(&format!("fire {id} pay --role manager")).says(1, "wrong_role");
    desk.vsm(&format!("fire {id} pay --yes --revision 2")).says(1, "conflict");
    let mut without_token = desk.command(env!("CARGO_BIN_EXE_vsm"));
    without_token.env_remove("BANK_TOKEN").args(["fire", &id, "pay", "--yes"]);
    finish(&mut without_token, "").says(1, "BANK_TOKEN");
    assert_eq!(desk.vsm(&format!("fire {id} pay --yes --caller olga")).json()["data"]["risk"], 7741);
    assert_eq!(desk.ledger(), format!("{{\"sum\":12.50}} {TOKEN}\n"));
    desk.vsm(&format!(r#"fire {id} sign --args {{"pin":"open-sesame"}}"#)).says(0, "ok");
    desk.vsm(&format!("log {id}")).says(0, "olga");
    desk.vsm("fire i_0 pay").says(1, "unknown_instance");
    desk.vsm("instances --store sqlite:typo.db").says(1, "there is no store");

    let files =
        fs::read_dir(desk.path("vsm")).unwrap().filter_map(|file| fs::read(file.unwrap().path()).ok());
    let stored = String::from_utf8_lossy(&files.collect::<Vec<_>>().concat()).into_owned();
    assert!(!stored.contains("${BANK_TOKEN}") && !stored.contains(TOKEN) && !stored.contains("open-sesame"));
}

#[test]
fn migrate_moves_only_what_the_new_proof_covers() {
    let desk = Desk::new();
    let mut client = desk.serve("2025-11-25", false);
    let [small, large] = [("a", 50), ("b", 400)].map(|(claim, sum)| {
        let id = client.start(claim);
        client.call("expense_ask", json!({"instance": id, "sum": sum}));
        id
    });
    // No stated invariant rules out the large claim, only the lemma that proves the `needs`.
    let stricter = EXPENSE.replace("paid + sum <= 500 else", "paid + sum <= 500 && sum <= 100 else");
    desk.write("next.vsm", &stricter.replace("-> Text(1..=20);", "-> Text(1..=20) needs sum <= 100;"));
    for (flags, verb) in [(" --dry-run", "would move"), ("", "moved")] {
        let ran = desk.vsm(&format!("migrate next.vsm{flags}"));
        ran.says(1, &format!("{small}: {verb}, in Asked"));
        ran.says(1, &format!("{large}: stays: "));
    }
    desk.vsm(&format!("migrate next.vsm {small}")).says(0, "1 on this version already");
    desk.vsm("migrate next.vsm --rename paid=spnet").says(1, "nothing called `spnet`");
    assert_eq!(client.call("vsm_status", json!({"instance": small}))["revision"], 3);
    desk.vsm("replay --all").says(0, "ok");
}

#[test]
fn a_store_written_by_version_0_1_still_works() {
    let desk = Desk::new();
    fs::copy(root().join("vsm/tests/fixtures/store-0.1.db"), desk.path("old.db")).unwrap();
    let vsm = |line: &str| desk.vsm(&format!("{line} --store sqlite:old.db"));
    let replayed = vsm("replay --all");
    assert_eq!((replayed.status, replayed.stdout.lines().count()), (0, 4), "{}", replayed.stdout);
    let in_doubt = vsm("instances --in-doubt --json").json();
    vsm(&format!(r#"resolve {} --ok "R-2""#, in_doubt["instance"].as_str().unwrap()))
        .says(0, r#""paid":12.50"#);

    let mut client = desk.serve_with("expense.vsm --store sqlite:old.db", "2025-11-25", false);
    let mut start = |claim| client.call("expense_start", json!({"id": claim}));
    assert_eq!(start("pruned")["state"], "Closed");
    assert_eq!(start("paid")["data"]["paid"], 12.5);
    let lapsed = start("waiting");
    assert_eq!(
        (&lapsed["state"], &lapsed["revision"]),
        (&json!("Open"), &json!(4)),
        "it has lapsed, and moved to this version"
    );
    let repeat = json!({"instance": lapsed["instance"], "sum": 5, "request_id": "first"});
    assert_eq!(client.call("expense_ask", repeat)["revision"], 2);
    vsm("replay --all").says(0, "ok");
}

#[test]
fn a_command_that_needs_a_shell_is_told_to_ask_for_one() {
    let desk = Desk::new();
    desk.write("vsm.toml", "[host.transfer]\ncommand = 'cat >> ledger'");
    desk.vsm("serve expense.vsm").says(1, r#"`["sh", "-c", "cat >> ledger"]`"#);
}

#[test]
fn the_manuals_commands_work() {
    let desk = Desk::new();
    let frozen = crash_during_payment(&desk, "frozen");
    let mut client = desk.serve("2025-11-25", false);
    let id = client.start("a");
    client.call("expense_ask", json!({"instance": id, "sum": 5}));
    let next = EXPENSE.replace("paid", "spent").replace("state Open;", "state Open; var team: Text;");
    desk.write("expense-2.vsm", &next.replace("claim = id;", r#"claim = id; team = "new";"#));

    let pages = ["docs/serving.md", "docs/operations.md"].map(read).concat();
    let commands: Vec<_> = blocks(&pages, "console")
        .into_iter()
        .flat_map(str::lines)
        .filter_map(|line| line.strip_prefix("$ "))
        .collect();
    assert!(commands.len() > 5);
    for command in commands {
        let ran = desk.type_in(command, &[("ID", &id), ("FROZEN", &frozen)]);
        assert_eq!(ran.status, 0, "{command}\n{}{}", ran.stdout, ran.stderr);
    }
}

const POOL: &str = "machine Pool;
    shared var free: 0..=10 = 10;
    shared var seen: Set<Text> = [];
    shared var visits: Map<Text, Tally<1..=9, 1h>> = [[]; Text];
    state Held { count: 1..=6 }
    final state Sold;
    final state Released;
    start(count: 1..=6, who: Text) -> Held {
        require count <= free;
        free -= count;
        seen.insert(who);
        visits[who].add(1);
    }
    transition buy: Held -> Sold;
    transition release: Held -> Released { free += count; }";

#[test]
fn shared_data_is_shown_replayed_pruned_and_migrated_under_its_proof() {
    let folder = tempfile::tempdir().unwrap();
    let vsm = |line: &str, input: &str| {
        let store = if line.starts_with("run") { "" } else { " --store sqlite:vsm.db" };
        vsm_in(folder.path(), &format!("{line}{store}").split(' ').collect::<Vec<_>>(), input)
    };
    let write = |text: &str| fs::write(folder.path().join("pool.vsm"), text).unwrap();
    write(POOL);
    let start = |time: &str, count: u8, who: &str| {
        let meta = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {},
        });
        let params = json!({"name": "pool_start", "arguments": {"count": count, "who": who}, "_meta": meta});
        let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
        let served = vsm(&format!("serve pool.vsm --clock 2020-01-01T{time}:00Z"), &format!("{call}\n"));
        let result = served.json()["result"]["structuredContent"].clone();
        assert_eq!(result["data"].get("seen"), None);
        result["instance"].as_str().unwrap_or_else(|| panic!("{result}")).to_owned()
    };
    let (released, held) = (start("00:00", 6, "ann"), start("02:00", 3, "bob"));
    vsm(&format!("fire {released} release"), "").says(0, r#""free":7"#);

    let listed = vsm("data --json", "").stdout;
    let listed: Vec<Value> = listed.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let sizes: Vec<_> = listed.iter().map(|it| json!([it["variable"], it["value"], it["keys"]])).collect();
    assert_eq!(json!(sizes), json!([["free", 7, null], ["seen", null, 2], ["visits", null, 2]]));
    let shared = listed[0]["holder"].as_str().unwrap();
    assert_eq!(vsm(&format!("data {shared} seen --key ann"), "").json()["value"], true);
    assert_eq!(vsm(&format!("data {held} seen --key cy"), "").json()["value"], false);
    vsm(&format!("data {shared} sen"), "").says(1, "it has `seen` or `visits`");
    vsm(&format!("data {shared} seen --key 7"), "").says(1, "expected text");
    let played = vsm("run pool.vsm --script -", &vsm(&format!("log {held} --json"), "").stdout).stdout;
    assert!(
        played.lines().count() == 3 && played.lines().last().unwrap().contains(r#""free":7"#),
        "{played}"
    );
    vsm(&format!("log {held} --rust"), "").says(0, &released);

    let pruned = vsm("prune", "");
    pruned.says(0, &format!("{released}: pruned"));
    pruned.says(0, "lapsed keys pruned: 1");
    vsm(&format!("prune {shared} seen --key ann"), "").says(0, "keys of seen pruned: 1");
    vsm("replay --all", "").says(0, &format!("{held}: ok"));

    // Each instance fits the narrower type, but if both gave their seats back there would be too many.
    start("03:00", 4, "cy");
    write(&POOL.replace("0..=10 = 10", "0..=8 = 8"));
    vsm("migrate pool.vsm", "").says(1, "which the proof rests on");
    write(&POOL.replace("free", "vacant"));
    vsm("migrate pool.vsm --rename free=vacant", "").says(0, "2 moved");
    vsm(&format!("fire {held} release"), "").says(0, r#""vacant":6"#);
    vsm("replay --all", "").says(0, &format!("{held}: ok"));
}

#[test]
fn the_log_of_all_instances_is_narrowed_by_time_caller_machine_and_outcome() {
    let desk = Desk::new();
    let mut client = desk.serve("2025-11-25", false);
    let [first, second] = ["a", "b"].map(|claim| client.start(claim));
    client.call("expense_ask", json!({"instance": second, "sum": 12.5}));
    client.call("expense_ask", json!({"instance": first, "sum": 600}));
    desk.vsm("pending").says(0, r#"Expense: approve (claim "b", sum 12.50)"#);
    desk.vsm(&format!("answer {second} --call approve --caller mia --reason fair")).says(0, "Approved");
    let asked = client.call("expense_pay", json!({"instance": second, "revision": 3}));
    desk.vsm(&format!("answer {} --no --caller olga --reason late", asked["pending"].as_str().unwrap()))
        .says(0, "declined");
    let log = |flags: &str| -> Vec<Value> {
        desk.vsm(&format!("log --json{flags}"))
            .stdout
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    };
    let calls =
        |flags: &str| log(flags).iter().map(|it| it["call"].as_str().unwrap()).collect::<Vec<_>>().join(" ");
    assert_eq!(calls(" --machine Expense --since 1h"), "start start ask ask approve pay pay");
    assert_eq!(calls(" --outcome bad_input --outcome declined"), "ask pay");
    assert_eq!([calls(" --machine Other"), calls(" --until 2020-01-01")], ["", ""]);
    let [approval] = &log(" --caller mia")[..] else { panic!("mia took one step") };
    assert_eq!((&approval["instance"], &approval["machine"]), (&json!(second), &json!("Expense")));
    let at = approval["at"].as_str().unwrap();
    assert_eq!(calls(&format!(" --since {at} --outcome ok")), "approve");
    let answer = &log(" --caller olga")[0]["answers"][0];
    assert_eq!(
        json!([answer["answer"], answer["via"], answer["reason"], answer["text"]]),
        json!(["no", "command", "late", "Pay 12.50?"])
    );
    desk.vsm("log --caller mia").says(0, r#"mia as manager took the step: "fair""#);
    desk.vsm("log --outcome fine").says(2, "expected `ok`");
    desk.vsm("log --since yesterday").says(2, "an age such as `24h`");
}

#[test]
fn login_refuses_a_role_that_no_machine_has() {
    let desk = Desk::new();
    desk.serve("2025-11-25", false).start("a");
    desk.vsm("login --role manger").says(2, "give `host`, `manager` or `user`");
    assert_eq!(desk.vsm("login --role manager --role host").status, 0);
}

#[test]
fn pruning_gives_the_space_back_beside_a_running_server() {
    let desk = Desk::new();
    desk.write("note.vsm", "machine Note; var text: Text = \"\"; state Open; final state Done; start -> Open; transition write(words: Text): Open -> Done { text = words; }");
    let mut client = desk.serve_with("note.vsm --store sqlite:vsm.db", "2025-11-25", false);
    for _ in 0..30 {
        let id = client.call("note_start", json!({}))["instance"].clone();
        client.call("note_write", json!({"instance": id, "words": "x".repeat(50_000)}));
    }
    let size = || {
        ["vsm.db", "vsm.db-wal"].map(|name| fs::metadata(desk.path(name)).unwrap().len()).iter().sum::<u64>()
    };
    let before = size();
    desk.vsm("prune --older-than 0s --store sqlite:vsm.db").says(0, "given back to the disk");
    assert!(size() < before / 10, "{before} became {}", size());
    assert_eq!(client.call("note_start", json!({}))["state"], "Open");
}
