//! `vsm_drive`, forms made from types, and what the tools show of a machine.

use serde_json::{Value, json};

use crate::desk::{Client, Desk, ERAS, MODERN, accept, answered, content, yes};

const TRIP: &str = r#"
machine Trip;

enum Extra { Meal, Lounge, Bag }
enum Seat { Any, Chosen { row: 1..=30 } }
enum Day { Mon, Tue }
struct Leg { to: Text(3..=3), nights: Option<1..=9> }

var budget: 0..=900 = 250;
var laps: 0..=20 = 0;

#[prompt("Where to, with {budget} to spend?", style = "human")]
#[prompt("budget={budget}", style = "terse")]
state Planning;
state Touring;
final state Home;

start -> Planning;

transition book(
    price: 0..=900,
    seat: Seat,
    extras: Set<Extra>,
    legs: List<Leg, 2>,
    guests: Map<Day, 0..=4>,
): Planning -> Touring by user {
    require price <= budget else "Only {budget} is left.";
    reply legs;
}
transition stay_home: Planning -> Home by user;
transition lap(count: 1..=2): Touring -> Touring | Home {
    require laps + count <= 20;
    laps += count;
    if laps >= 12 { goto Home; }
    goto Touring;
}
"#;

fn trip(era: &'static str) -> (Desk, Client, Value) {
    let desk = Desk::new();
    desk.write("trip.vsm", TRIP);
    let mut client = desk.serve_with("trip.vsm", era, true);
    let instance = client.call("trip_start", json!({}))["instance"].clone();
    (desk, client, instance)
}

fn booking(price: i32) -> Value {
    accept(json!({
        "price": price, "seat": "Any", "extras": "Meal, Bag", "legs.0.to": "OSL", "guests.Mon": 1, "guests.Tue": "2",
    }))
}

fn fields(form: &Value) -> Vec<&str> {
    form["requestedSchema"]["properties"].as_object().unwrap().keys().map(String::as_str).collect()
}

#[test]
fn any_type_takes_as_few_flat_forms_as_each_revision_allows() {
    let mut shown = String::new();
    for era in ERAS {
        let (_desk, mut client, instance) = trip(era);
        let mut first = booking(200);
        first["content"]["seat"] = json!("Chosen");
        let answers = [first, accept(json!({"seat.row": 4}))];
        let booked = client.call_answering("trip_book", json!({"instance": instance}), &answers);
        assert_eq!(booked["reply"], json!([{"to": "OSL", "nights": null}]), "{booked}");
        assert_eq!(fields(&client.forms[1]), ["seat.row"]);
        let properties = client.forms[0]["requestedSchema"]["properties"].as_object().unwrap();
        shown += &format!("{era}\n");
        shown.extend(properties.iter().map(|(name, field)| format!("  {name}: {field}\n")));
    }
    insta::assert_snapshot!(shown);
}

#[test]
fn a_wrong_answer_is_asked_again_with_the_reason_and_at_most_three_times() {
    for era in ERAS {
        let (_desk, mut client, instance) = trip(era);
        let mut wrong = booking(200);
        wrong["content"]["legs.0.to"] = json!("Oslo");
        let still_wrong = accept(json!({"legs.0.to": "Bergen"}));
        let answers = [wrong.clone(), still_wrong.clone(), still_wrong];
        let given_up = client.call_answering("trip_book", json!({"instance": instance}), &answers);
        assert_eq!([&given_up["code"], &given_up["revision"]], [&json!("bad_input"), &json!(1)]);
        assert_eq!(fields(&client.forms[1]), ["legs.0.to"]);
        assert!(client.forms[1]["message"].as_str().unwrap().contains("3 characters"), "{}", client.forms[1]);

        // A guard refuses the values together, so all are offered again, with the last ones as defaults.
        let answers = [booking(300), accept(json!({"price": 250}))];
        let booked = client.call_answering("trip_book", json!({"instance": instance}), &answers);
        assert_eq!(booked["reply"][0]["to"], "OSL", "{booked}");
        assert!(client.forms[4]["message"].as_str().unwrap().contains("Only 250 is left."));
    }
}

#[test]
fn after_an_empty_form_the_fields_are_text() {
    let (_desk, mut client, instance) = trip(MODERN);
    let empty = [accept(json!({})), accept(json!({}))];
    let refused = client.call_answering("trip_book", json!({"instance": instance}), &empty);
    assert_eq!([&refused["person"], &refused["revision"]], [&json!("unusable"), &json!(1)]);
    let properties = client.forms[1]["requestedSchema"]["properties"].as_object().unwrap();
    assert!(properties.values().all(|field| field["type"] == "string"), "{properties:?}");
}

#[test]
fn a_drive_uses_the_named_style_and_pauses_before_the_tenth_round() {
    let (_desk, mut client, instance) = trip(MODERN);
    let arguments = json!({"instance": instance, "ask": "person", "style": "terse"});
    let lap = accept(json!({"count": 1}));
    let mut answers = vec![accept(json!({"call": "book"})), booking(10)];
    answers.extend(vec![lap.clone(); 6]);
    let paused = client.call_answering("vsm_drive", arguments.clone(), &answers);
    assert_eq!(client.forms[0]["message"], "budget=250");
    assert_eq!([&paused["status"], &paused["data"]["laps"]], [&json!("paused"), &json!(6)]);
    let ended = client.call_answering("vsm_drive", arguments, &vec![lap; 6]);
    assert_eq!([&ended["status"], &ended["state"]], ["ended", "Home"]);
}

#[test]
fn the_agent_is_driven_through_results_until_it_is_anothers_move() {
    let desk = Desk::new();
    let mut client = desk.serve("2025-06-18", true);
    let asked = client.call("vsm_drive", json!({"machine": "Expense"}));
    assert_eq!(asked["question"]["schema"]["required"], json!(["id"]));
    let offered = client.call("vsm_drive", json!({"machine": "Expense", "answer": {"id": "c1"}}));
    assert_eq!(offered["question"]["choices"], json!(["ask", "name_payee", "sign", "close"]));
    let instance = &offered["instance"];
    let mut drive = |answer: Value, forms: &[Value]| {
        client.call_answering("vsm_drive", json!({"instance": instance, "answer": answer}), forms)
    };
    assert_eq!(drive(json!({"call": "approve"}), &[])["code"], "bad_input");
    assert_eq!(
        drive(json!({"call": "ask"}), &[])["question"]["schema"]["properties"]["sum"]["maximum"],
        500.0
    );
    let wrong = drive(json!({"sum": 600, "purpose": "travel"}), &[]);
    assert_eq!(wrong["question"]["schema"]["required"], json!(["sum"]), "{wrong}");
    let waiting = drive(json!({"sum": 20}), &[]);
    assert_eq!(
        [&waiting["status"], &waiting["waiting_for"]],
        [&json!("waiting"), &json!(["manager", "timer"])]
    );

    desk.vsm(&format!("fire {} approve", instance.as_str().unwrap())).says(0, "Approved");
    assert_eq!(drive(Value::Null, &[])["question"]["choices"], json!(["pay"]));
    // The agent's answer is no consent: the person is asked all the same.
    assert_eq!(drive(json!({"call": "pay", "confirm": true}), &[])["code"], "bad_input");
    assert_eq!(drive(json!({"call": "pay"}), &[yes()])["steps"][0]["reply"], "R-1");
    assert_eq!(drive(json!({"call": "pay"}), &[])["code"], "conflict");
    assert_eq!(desk.ledger().lines().count(), 1);
}

#[test]
fn an_expired_or_altered_round_changes_nothing() {
    let desk = Desk::new();
    let mut client = desk.serve_with("expense.vsm --answer-within 0.001", MODERN, true);
    let id = desk.approved(&mut client, "c1");
    let call = json!({"name": "expense_pay", "arguments": {"instance": id, "revision": 3}});
    let reply = answered(&call, &client.request("tools/call", call.clone()), &yes());
    let state = reply["requestState"].as_str().unwrap();
    for position in [5, state.len() / 2, state.len() - 5] {
        let mut altered = reply.clone();
        let letter = if &state[position..=position] == "A" { "B" } else { "A" };
        altered["requestState"] = json!([&state[..position], letter, &state[position + 1..]].concat());
        assert_eq!(client.request("tools/call", altered)["error"]["code"], -32602);
    }
    std::thread::sleep(std::time::Duration::from_millis(5));
    let late = content(&client.request("tools/call", reply));
    assert_eq!([&late["person"], &late["state"]], ["unanswered", "Approved"]);
    assert_eq!(desk.ledger(), "");
}

#[test]
fn a_confirmation_is_asked_again_when_a_query_changes_the_effect() {
    let machine = r#"machine Buy; query price() -> 1..=99; effect charge(sum: 1..=99);
        state Open; final state Done; start -> Open;
        transition buy: Open -> Done { let sum = price(); confirm "Buy it?"; run charge(sum); }"#;
    // The first look at the price raises it.
    let bindings = r#"
        host.price.command = ["sh", "-c", "cat price; echo 60 > price"]
        host.charge.command = ["sh", "-c", "cat >> ledger"]"#;
    for era in ERAS {
        let desk = Desk::new();
        for (name, text) in [("buy.vsm", machine), ("vsm.toml", bindings), ("price", "50")] {
            desk.write(name, text);
        }
        let mut client = desk.serve_with("buy.vsm", era, true);
        let arguments = json!({"instance": client.call("buy_start", json!({}))["instance"], "revision": 1});
        assert_eq!(client.call_answering("buy_buy", arguments, &[yes(), yes()])["state"], "Done");
        assert_eq!(desk.ledger().trim(), r#"{"sum":60}"#);
    }
}

#[test]
fn a_machine_is_described_a_topic_at_a_time_with_nothing_hidden() {
    let desk = Desk::new();
    desk.write("trip.vsm", TRIP);
    let mut client = desk.serve_with("expense.vsm trip.vsm", MODERN, false);
    let mut shown = format!("{}\n", client.call("vsm_describe", json!({})));
    let summary = client.call("vsm_describe", json!({"machine": "expense"}));
    shown += &format!("{summary}\n");
    for topic in ["Payee", "ask", "pay", "Asked", "proofs", "graph", "types", "risk"] {
        shown += &format!(
            "{topic}: {}\n",
            client.call("vsm_describe", json!({"machine": "Expense", "topic": topic}))
        );
    }
    let status = json!({"instance": client.start("c1")});
    shown += &format!("blocked: {}\n", client.call("vsm_status", status)["blocked"]);
    assert!(!shown.contains("7741"));
    insta::assert_snapshot!(shown);
}
