//! The inbox's lists, held to what a look at every instance finds.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::json;
use vsm_core::Json;
use vsm_engine::engine::{Caller, Tab};
use vsm_engine::inbox::{Item, Notifier, Order, Query};
use vsm_engine::store::Store;

use crate::rig::{Replica, World, pause};

const DESK: &str = r#"
    machine Desk;
    role manager;
    role finance;
    shared var is_frozen: Bool = false;
    var first: Option<Text> = None;
    state Open;
    state Asked { sum: 0..=99 }
    state Granted { sum: 0..=99 }
    final state Closed;
    start -> Open;
    transition ask(sum: 0..=99): Open -> Asked { first = None; }
    transition freeze(on: Bool): Open { is_frozen = on; }
    transition approve: Asked -> self | Granted by manager {
        require first != Some(caller());
        if first == None { first = Some(caller()); goto self; }
        goto Granted;
    }
    transition reject: Asked | Granted -> Open by manager;
    transition audit: Asked | Granted -> Closed by finance { require is_frozen; }
    transition withdraw: Asked -> Open;
    transition pay: Granted -> Open { confirm "Pay {sum}?"; confirm by finance "Really {sum}?"; }"#;

fn people() -> [Caller; 5] {
    let person = |name, roles: &[&str]| Caller::new(name, roles.to_vec());
    [
        person("ann", &["user"]),
        person("bob", &["user"]),
        person("mia", &["manager"]),
        person("fay", &["finance"]),
        person("max", &["manager", "finance"]),
    ]
}

/// The ids on all pages, which must be the same when they are turned back.
async fn listed(server: &Replica, viewer: &Caller, query: Query) -> Vec<String> {
    let id = |item: &Item| match item {
        Item::Waiting(pending) => pending.id.clone(),
        Item::Decided(decision) => {
            format!("{} {:?} {}", decision.answer.by, decision.answer.said, decision.call)
        }
    };
    let (mut pages, mut from) = (Vec::<Vec<_>>::new(), None);
    loop {
        let page = server.engine.inbox(viewer, &Query { from, ..query.clone() }).await.unwrap();
        if let Some(previous) = page.previous {
            let back = Query { from: Some(previous), is_going_back: true, ..query.clone() };
            let back: Vec<_> =
                server.engine.inbox(viewer, &back).await.unwrap().items.iter().map(id).collect();
            assert_eq!(Some(&back), pages.last());
        }
        pages.push(page.items.iter().map(id).collect());
        from = page.next;
        if from.is_none() {
            return pages.concat();
        }
    }
}

async fn assert_lists_are_whole(server: &Replica) -> usize {
    let mut longest = 0;
    for viewer in people() {
        let mut waiting: Vec<_> =
            server.engine.pending(&viewer).await.unwrap().into_iter().map(|it| it.id).collect();
        waiting.sort();
        waiting.dedup();
        for order in [Order::Oldest, Order::Newest, Order::Largest] {
            let mut ids = listed(server, &viewer, Query { order, ..Query::default() }).await;
            ids.sort();
            assert_eq!(ids, waiting, "{viewer:?} {order:?}");
        }
        longest = longest.max(waiting.len());
    }
    longest
}

#[tokio::test(start_paused = true)]
async fn after_any_calls_the_pages_have_just_what_waits() {
    let (mut random, server) = (fastrand::Rng::with_seed(19), World::default().serve(DESK).await);
    let (mut ids, mut longest, mut answered) = (Vec::new(), 0, 0);
    for _ in 0..60 {
        ids.push(server.start(json!({})).await);
    }
    for round in 1..=1200 {
        let (call, args, caller, role) = match random.u8(..16) {
            0..4 => ("ask", json!({"sum": random.u8(..100)}), "ann", "agent"),
            4 => ("freeze", json!({"on": random.bool()}), "ann", "agent"),
            5..11 => ("approve", json!({}), if random.bool() { "mia" } else { "max" }, "manager"),
            11 => ("reject", json!({}), "mia", "manager"),
            12 => ("withdraw", json!({}), "ann", "agent"),
            _ => ("pay", json!({}), "ann", "agent"),
        };
        let id = &ids[random.usize(..ids.len())];
        let result = server
            .call(json!({"instance": id, "call": call, "args": args, "caller": caller, "role": role}))
            .await;
        if result["pending"].is_string() && random.bool() {
            server.agree(&result).await;
            answered += 1;
        }
        server.engine.advance_clock(random.i64(..2));
        if round % 200 == 0 {
            longest = longest.max(assert_lists_are_whole(&server).await);
        }
    }
    assert!(longest > 25 && answered > 10, "{longest} {answered}");
}

#[tokio::test(start_paused = true)]
async fn an_item_moves_from_its_approvers_list_to_those_decided() {
    let server = World::default().serve(DESK).await;
    let ([ann, bob, mia, fay, max], id) = (people(), server.start(json!({})).await);
    let approve = async |name| {
        server.call(json!({"instance": id, "call": "approve", "caller": name, "role": "manager"})).await
    };
    let count = async |viewer| listed(&server, viewer, Query::default()).await.len();
    let decided = async |viewer| {
        let mut all = listed(&server, viewer, Query { tab: Tab::Decided, ..Query::default() }).await;
        all.sort();
        all
    };
    server.step(&id, "ask", json!({"sum": 5})).await;
    approve("mia").await;
    assert_eq!([count(&mia).await, count(&max).await], [0, 1]);
    approve("max").await;
    assert_eq!([count(&mia).await, count(&max).await], [0, 0]);
    assert_eq!(server.engine.pending_on(&mia, &id).await.unwrap()[0].call, "reject");
    let for_finance = server.agree(&server.step(&id, "pay", json!({})).await).await;
    assert_eq!([count(&ann).await, count(&fay).await], [0, 1]);
    server.agree(&for_finance).await;
    assert_eq!(decided(&mia).await, ["max Step approve", "mia Step approve"]);
    assert_eq!([decided(&ann).await, decided(&fay).await], [["pat Yes pay"], ["pat Yes pay"]]);
    assert!(decided(&bob).await.is_empty() && decided(&Caller::new("ann", ["finance"])).await.len() == 1);
    assert_eq!(server.history(&id).await, "ok ok ok ok awaiting_person awaiting_person ok");
}

#[tokio::test(start_paused = true)]
async fn a_lone_step_leaves_a_persons_list_only_if_someone_else_can_go_on() {
    let once = "{ require !is_taken; is_taken = true; }";
    let cases = [
        ("", once, ";", "cancel: Open -> Done", 1),
        ("#[hidden]", once, ";", "cancel: Open -> Done", 1),
        ("", once, ";", "cancel: Open -> Done by user", 1),
        ("", once, ";", "cancel: Open -> Done by boss", 1),
        ("", once, ";", "sign: Open by boss", 0),
        ("", once, r#"{ require !is_taken || caller() == "cleo"; }"#, "sign: Open by boss", 1),
    ];
    for (hidden, take, finish, other, count) in cases {
        let text = format!(
            "machine Job; role clerk; role boss; {hidden} var is_taken: Bool = false;
            state Open; final state Done; start -> Open;
            transition take: Open by clerk {take}
            transition finish: Open -> Done by clerk {finish}
            transition {other};"
        );
        let server = World::default().serve(&text).await;
        let id = server.start(json!({})).await;
        server.call(json!({"instance": id, "call": "take", "caller": "cleo", "role": "clerk"})).await;
        assert_eq!(
            listed(&server, &Caller::new("cleo", ["clerk"]), Query::default()).await.len(),
            count,
            "{text}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_step_from_any_state_is_listed_if_only_a_timer_leads_on_and_is_always_on_the_page() {
    for (other, count) in [("after 48h", 1), ("", 0)] {
        let text = format!(
            "machine Job; role clerk; state Open; final state Done; start -> Open;
            transition lapse: Open -> Done {other}; transition finish: any -> Done by clerk;"
        );
        let (server, clerk) = (World::default().serve(&text).await, Caller::new("cleo", ["clerk"]));
        let id = server.start(json!({})).await;
        assert_eq!(listed(&server, &clerk, Query::default()).await.len(), count);
        assert_eq!(server.engine.offered_on(&clerk, &id).await.unwrap().len(), 1);
    }
}

#[derive(Default)]
struct Heard(Mutex<Vec<String>>);

#[async_trait::async_trait]
impl Notifier for Heard {
    async fn send(&self, _: &str, notice: &Json) -> Result<(), String> {
        self.0.lock().unwrap().push(format!(
            "{} {}",
            notice.get("role").unwrap(),
            notice.get("summary").unwrap()
        ));
        Ok(())
    }

    fn timeout(&self) -> Duration {
        Duration::from_secs(1)
    }
}

#[tokio::test]
async fn a_notice_goes_to_one_replica_once_its_step_can_be_taken() {
    let (world, heard) = (World::default(), Arc::new(Heard::default()));
    let servers = [world.serve(DESK).await, world.serve(DESK).await];
    let [server, _] = &servers;
    let [asked, gone] = [server.start(json!({})).await, server.start(json!({})).await];
    server.step(&asked, "ask", json!({"sum": 5})).await;
    server.step(&gone, "ask", json!({"sum": 6})).await;
    server.step(&gone, "withdraw", json!({})).await;
    servers.iter().for_each(|it| it.engine.notify_in_background("Desk", heard.clone(), None));
    let hear = async |count| {
        while heard.0.lock().unwrap().len() < count {
            pause(10).await;
        }
    };
    hear(1).await;
    server.step(&gone, "freeze", json!({"on": true})).await;
    hear(2).await;
    for server in &servers {
        server.engine.close().await;
    }
    let told =
        [r#""manager" "Approve or reject ann's desk: sum 5""#, r#""finance" "Audit ann's desk: sum 5""#];
    assert_eq!(*heard.0.lock().unwrap(), told);
    assert!(world.store.records("unsent/").await.unwrap().is_empty());
}

#[tokio::test]
async fn a_notice_has_no_private_text_and_comes_again_when_approvals_begin_again() {
    let text = r#"machine Job; role clerk;
        #[hidden] var risk: 0..=9999 = 7741;
        var payee: Text = "a clinic";
        var sum: 0..=99 = 0;
        #[allow(reveals_hidden)] #[prompt("At a risk of {risk}?", style = "inbox")] state Open;
        start -> Open;
        transition approve: Open by clerk;
        transition revise: Open { sum = 50; }"#;
    let (server, heard) = (World::default().serve(text).await, Arc::new(Heard::default()));
    server.engine.notify_in_background("Job", heard.clone(), None);
    let id = server.start(json!({})).await;
    while heard.0.lock().unwrap().is_empty() {
        pause(10).await;
    }
    server.call(json!({"instance": id, "call": "approve", "caller": "cleo", "role": "clerk"})).await;
    server.step(&id, "revise", json!({})).await;
    server.engine.close().await;
    let told = [r#""clerk" "Approve ann's job: sum 0""#, r#""clerk" "Approve ann's job: sum 50""#];
    assert_eq!(*heard.0.lock().unwrap(), told);
}

#[tokio::test]
async fn a_search_finds_a_handle_by_its_beginning_and_not_by_digits_within_it() {
    let (server, [_, _, mia, ..]) = (World::default().serve(DESK).await, people());
    let id = server.start(json!({})).await;
    server.step(&id, "ask", json!({"sum": 5})).await;
    for (search, count) in [(&id[..], 1), (&id[..8], 1), (&id[4..10], 0), ("ANN 5", 1)] {
        let query = Query { search: search.to_owned(), ..Query::default() };
        assert_eq!(listed(&server, &mia, query).await.len(), count, "{search}");
    }
}
