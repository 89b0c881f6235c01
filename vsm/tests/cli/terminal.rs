//! `vsm run`, `vsm pending` and `vsm answer`, with their answers piped in.

use serde_json::{Value, json};

use crate::desk::{Desk, MODERN};
use crate::support::{Finished, finish};

fn typing(desk: &Desk, line: &str, input: &str) -> Finished {
    finish(desk.command(env!("CARGO_BIN_EXE_vsm")).args(line.split(' ')), input)
}

fn lines(finished: &Finished) -> Vec<Value> {
    finished.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn a_rehearsal_calls_no_host_and_its_record_replays() {
    let desk = Desk::new();
    let input =
        "c1\nask\n600\n\n20\nlapse\n1\n30\n1\napprove\npay\nn\npay\ny\n\n\nR-7\nsign\nhunter2\nclose\n";
    let run = typing(&desk, "run expense.vsm --rehearse --record steps.jsonl", input);
    insta::assert_snapshot!(format!("{}\n{}", run.stderr, run.stdout));
    assert_eq!((run.status, desk.ledger()), (0, String::new()));
    assert!(!std::fs::read_to_string(desk.path("steps.jsonl")).unwrap().contains("hunter2"));
    let replayed = lines(&desk.vsm("run expense.vsm --script steps.jsonl"));
    let last = replayed.last().unwrap();
    assert_eq!([&last["state"], &last["data"]["paid"].to_string().into()], ["Closed", "30.0"]);
}

#[test]
fn a_run_with_bindings_is_proved_first_and_stops_when_the_input_ends() {
    let desk = Desk::new();
    typing(&desk, "run expense.vsm", "c1\nask\n20\n\napprove\npay\ny\n").says(0, "Stopped in Open.");
    assert_eq!(desk.ledger().lines().count(), 1);
    typing(&desk, "run expense.vsm --record none/steps.jsonl", "c1\n").says(1, "cannot write");

    desk.write("expense.vsm", &crate::desk::EXPENSE.replace("paid + sum <= 500 else", "sum <= 500 else"));
    typing(&desk, "run expense.vsm", "c1\n").says(1, "--rehearse");
}

#[test]
fn a_person_settles_what_the_client_cannot_ask() {
    let desk = Desk::new();
    let mut client = desk.serve(MODERN, false);
    let id = client.start("c1");
    let arguments = json!({"instance": id});
    let waiting = client.call("expense_name_payee", arguments.clone());
    let question = waiting["pending"].as_str().unwrap();
    desk.vsm("pending").says(0, "Who is claim c1 for?");
    desk.vsm(&format!(r#"answer {question} --args {{"paye":1}}"#)).says(1, "expected `payee` or `copies`");
    desk.vsm(&format!(r#"answer {question} --args {{"payee":{{"name":""}}}}"#)).says(1, "1..=20 characters");
    desk.vsm(&format!("answer {question} --yes")).says(1, "pass `--args`");
    desk.vsm(&format!(r#"answer {question} --args {{"payee":{{"name":"Åsa"}}}}"#)).says(0, "Åsa");
    assert_eq!(client.call("expense_name_payee", arguments)["reply"]["name"], "Åsa");
    desk.vsm(&format!("answer {question}")).says(1, "nothing is waiting");

    client.call("expense_ask", json!({"instance": id, "sum": 20}));
    assert_eq!(lines(&desk.vsm("pending --json --role manager"))[0]["call"], "approve");
    desk.vsm(&format!("answer {id}")).says(1, "pass `--call` with `approve`");
    typing(&desk, &format!("answer {id} --caller mia"), "1\n").says(0, "Approved");

    let arguments = json!({"instance": id, "revision": 4});
    assert_eq!(client.call("expense_pay", arguments.clone())["code"], "awaiting_person");
    desk.vsm(&format!("answer {id} --no")).says(0, "declined");
    assert_eq!(client.call("expense_pay", arguments.clone())["person"], "declined");
    assert_eq!(client.call("expense_pay", arguments.clone())["code"], "awaiting_person");
    assert_eq!(desk.ledger(), "");
    typing(&desk, &format!("answer {id}"), "y\n").says(0, "Pay 20.00?");
    assert_eq!(client.call("expense_pay", arguments.clone())["reply"], "R-1");
    assert_eq!(client.call("expense_pay", arguments)["code"], "conflict");
    assert_eq!(desk.ledger().lines().count(), 1);
}

#[test]
fn a_question_dies_with_the_revision_that_it_was_about() {
    let desk = Desk::new();
    let mut client = desk.serve(MODERN, false);
    let id = client.start("c1");
    let waiting = client.call("expense_close", json!({"instance": id}));
    client.call("expense_ask", json!({"instance": id, "sum": 20}));
    desk.vsm(&format!("answer {} --yes", waiting["pending"].as_str().unwrap())).says(1, "nothing is waiting");
    assert_eq!(client.call("vsm_status", json!({"instance": id}))["state"], "Asked");
}
