//! Random calls on two replicas at once must give what the evaluator gives for the order of the journal.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use vsm_core::script::{Script, Step};
use vsm_engine::driver::{CallInterview, PromptOptions};
use vsm_engine::engine::{Admission, Caller, Deployment, Engine, Options, Request};
use vsm_engine::host::{Answer, BoundHost, Host, HostRequest};
use vsm_engine::store::Store;

const BANK: &str = r#"
    machine Bank;
    type Name = Text(1..=9);
    const SUPPLY = 1000;
    shared var balance: Map<Name, 0..=SUPPLY> = [0; Name];
    shared var minted: 0..=SUPPLY = 0;
    shared var flagged: Set<Name> = [];
    shared var sent: Map<Name, Tally<1..=40, 24h>> = [[]; Name];
    var seen: Set<Name> = [];
    invariant conserved: balance.values().sum(|b| b) == minted;
    query fee(sum: 1..=40) -> 0..=1;
    effect wire(sum: 1..=40) -> Name;
    state Open;
    start(to: Name) -> Open { require minted + 50 <= SUPPLY; minted += 50; balance[to] += 50; }
    transition give(from: Name, to: Name, sum: 1..=40): Open {
        require sum + fee(sum) <= balance[from];
        balance[from] -= sum;
        balance[to] += sum;
        reply balance[to];
    }
    transition send(from: Name, to: Name, sum: 1..=40): Open {
        require sum <= balance[from] && sent[from].sum() + sum <= 150 && !flagged.contains(to);
        let receipt = run wire(sum);
        balance[from] -= sum;
        balance[to] += sum;
        sent[from].add(sum);
        reply balance[from];
    }
    transition report(from: Name, to: Name, sum: 1..=40): Open {
        let culprit = run wire(sum);
        flagged.insert(culprit);
    }
    transition pardon(from: Name, to: Name, sum: 1..=40): Open {
        if sum > 20 { flagged.clear(); } else { seen.clear(); }
    }
    transition look(from: Name, to: Name, sum: 1..=40): Open {
        reply seen.contains(to);
        seen.insert(to);
    }"#;
const NAMES: [&str; 5] = ["a", "b", "c", "d", "e"];
const CALLERS: u64 = 6;
const CALLS: usize = 15;

/// Its delay and its answer depend on the sum.
struct SlowBank;

#[async_trait]
impl Host for SlowBank {
    async fn call(&self, request: &HostRequest<'_>) -> Answer {
        let sum = request.arguments.clone().into_serde()["sum"].as_u64().unwrap();
        tokio::time::sleep(Duration::from_millis(sum % 4)).await;
        match request.idempotency_key {
            None => Answer::Value(json!(sum % 2).into()),
            Some(_) if sum.is_multiple_of(7) => Answer::Rejected("no".into()),
            Some(_) => Answer::Value(NAMES[sum as usize % NAMES.len()].into()),
        }
    }
}

/// `stores` are two connections to one store.
pub async fn run(stores: [Arc<dyn Store>; 2], seed: u64, is_proof: bool) {
    let compiled =
        vsm_dsl::compile("bank.vsm", &format!("{BANK} const SEED = {seed};"), &mut |_| Err(String::new()));
    let machine = Arc::new(compiled.machine.unwrap_or_else(|| panic!("{:?}", compiled.diagnostics)));
    let mut engines = Vec::new();
    for store in stores {
        let admission = Admission { is_proof, ..Admission::by_invariants(machine.clone()) };
        let host = BoundHost { host: Arc::new(SlowBank), file: None };
        let options = Options {
            deployments: vec![Deployment { machine: machine.clone(), host, admission }],
            project: Some(format!("seed{seed}")),
            ..Options::new(store, vsm_dsl::recompile, |_, _| Err("unbound".to_owned()))
        };
        engines.push(vsm_engine::open(options).await.unwrap());
    }
    let callers: JoinSet<_> =
        (0..CALLERS).map(|number| call_at_random(engines.clone(), seed * 100 + number)).collect();
    let mut told: HashMap<_, _> = callers.join_all().await.into_iter().collect();
    let (engine, ids) = (&engines[0], told.keys().cloned().collect::<Vec<_>>());
    let shared = engine.load(&ids[0]).await.unwrap().unwrap().shared_id().unwrap().to_owned();

    let (mut script, mut last, mut from) = (Script::new(&machine), HashMap::new(), 1);
    while let page @ [.., end] = &engine.log(&shared, from).await.unwrap()[..] {
        from = end.sequence + 1;
        for entry in page.iter().filter(|entry| entry.is_step()) {
            let (step, id) = (Step::from_json(&entry.json).unwrap(), entry.instance.clone().unwrap());
            let outcome = script.run(&step);
            let (expected, given) =
                (script.result(&step, &outcome).into_serde(), told.get_mut(&id).unwrap().remove(0));
            assert_eq!(essentials(&given), essentials(&expected), "seed {seed}, entry {}", entry.sequence);
            last.insert(id, step);
        }
    }
    assert!(told.values().all(Vec::is_empty), "seed {seed}: {told:?}");
    for id in &ids {
        let look = Step { call: "none".to_owned(), ..last[id].clone() };
        let outcome = script.run(&look);
        let data = script.result(&look, &outcome).into_serde()["data"].clone();
        for variable in ["balance", "flagged", "seen"] {
            let keys = engine.keys(id, variable, "").await.unwrap().keys.into_iter();
            let stored = keys.map(|it| match variable {
                "balance" => json!({"key": it.key.into_serde(), "value": it.value.into_serde()}).to_string(),
                _ => it.key.to_string(),
            });
            let expected = data[variable].as_array().unwrap().iter().map(Value::to_string);
            assert_eq!(stored.collect::<BTreeSet<_>>(), expected.collect(), "seed {seed}: {variable}");
        }
    }
    let findings = engine.replay(&ids[0]).await.unwrap().findings;
    assert!(findings.is_empty(), "seed {seed}: {findings:?}");
    for engine in engines {
        engine.close().await;
    }
}

fn essentials(result: &Value) -> Value {
    json!([result["outcome"], result["code"], result["reply"], result["data"]["minted"]])
}

/// Gives the instance, and all that its caller was told.
async fn call_at_random(engines: Vec<Arc<Engine>>, seed: u64) -> (String, Vec<Value>) {
    let (mut random, caller) = (fastrand::Rng::with_seed(seed), Caller::agent(format!("caller{seed}")));
    let (mut id, mut told) = (String::new(), Vec::new());
    for number in 0..CALLS {
        let (from, to) = (NAMES[random.usize(..NAMES.len())], NAMES[random.usize(..NAMES.len())]);
        let call = ["give", "give", "send", "send", "send", "report", "pardon", "look"][random.usize(..8)];
        let (request, arguments) = match number {
            0 => (Request::start(caller.clone(), "Bank"), json!({"to": to})),
            _ => (
                Request::on(caller.clone(), &id, call),
                json!({"from": from, "to": to, "sum": random.u8(1..=40)}),
            ),
        };
        let (engine, request) =
            (&engines[random.usize(..2)], Request { arguments: arguments.into(), ..request });
        let result =
            CallInterview::new(engine, request, PromptOptions::default()).unattended().await.unwrap();
        let result = result.into_json().into_serde();
        assert!(
            result["outcome"] == "ok" || ["guard", "effect_failed"].iter().any(|it| result["code"] == *it),
            "{result}"
        );
        id = result["instance"].as_str().unwrap().to_owned();
        told.push(result);
    }
    (id, told)
}
