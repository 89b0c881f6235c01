//! Rules about earlier calls, beside Dogwood, and whether they slow down as those calls pile up.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use serde_json::{Value, json};
use vsm_core::Machine;
use vsm_core::eval::{self, Answers, Configuration, Outcome, Request};
use vsm_engine::store::StoreAddress;

use crate::in_process::{Served, runtime};
use crate::process::output_of;
use crate::table;

const FILES: &str = "
    machine Files;
    var seen: Set<Text(1..=40)> = [];
    state Open;
    start -> Open;
    transition read(path: Text(1..=40)): Open { seen.insert(path); }
    transition write(path: Text(1..=40)): Open { require seen.contains(path); }";
const PAYMENTS: &str = "
    machine Payments;
    const MOST = 1_000_000_000;
    var paid: Tally<1..=MOST, 24h> = [];
    invariant daily: paid.sum() <= MOST;
    state Open;
    start -> Open;
    transition pay(amount: 1..=MOST): Open { require paid.sum() + amount <= MOST; paid.add(amount); }";
const TIMED_FOR: Duration = Duration::from_millis(500);

struct Workload {
    /// As the peer prints it.
    name: &'static str,
    title: &'static str,
    machine: &'static str,
    /// The earlier call, and the timed one.
    calls: [&'static str; 2],
    arguments: fn(usize) -> Value,
    refused: Value,
}

pub fn run(peer: &mut Command) -> Result<()> {
    let workloads = [
        Workload {
            name: "read-before-write",
            title: "Read before write",
            machine: FILES,
            calls: ["read", "write"],
            arguments: |number| json!({"path": format!("file-{number}")}),
            refused: json!({"path": "unread"}),
        },
        Workload {
            name: "rolling-sum",
            title: "A rolling sum",
            machine: PAYMENTS,
            calls: ["pay", "pay"],
            arguments: |_| json!({"amount": 1}),
            refused: json!({"amount": 1_000_000_000}),
        },
    ];
    let (theirs, mut rows) = (output_of(peer)?, Vec::new());
    for (workload, earlier) in workloads.iter().flat_map(|it| [(it, 10), (it, 10_000)]) {
        let prefix = format!("{} {earlier} ", workload.name);
        let dogwood =
            theirs.lines().find_map(|line| line.strip_prefix(&prefix)).context("Dogwood gave no rate")?;
        let (dogwood, runtime) = (dogwood.parse::<f64>()?, runtime()?);
        let served = runtime.block_on(Served::open(workload.machine, &StoreAddress::Memory))?;
        let machine = served.engine.machines().next().context("no machine")?;
        let evaluator = workload.rate(earlier, || {
            let mut configuration = decide(machine, None, "start", json!({})).context("it did not start")?;
            Ok(move |call: &str, arguments| {
                Ok(decide(machine, Some(&configuration), call, arguments)
                    .map(|next| configuration = next)
                    .is_some())
            })
        })?;
        let engine = workload.rate(earlier, || {
            let (instance, served, runtime) = (runtime.block_on(served.start(json!({})))?, &served, &runtime);
            Ok(move |call: &str, arguments| runtime.block_on(served.try_step(&instance, call, arguments)))
        })?;
        let beside = |rate: f64| format!("{rate:.0}, {:.1}×", rate / dogwood);
        let work = format!("{}, after {earlier} calls", workload.title);
        rows.push([work, format!("{dogwood:.0}"), beside(evaluator), beside(engine)]);
    }
    table::print(["Calls a second", "Dogwood", "The evaluator", "The engine, with its journal"], &rows);
    Ok(())
}

fn decide(
    machine: &Machine,
    from: Option<&Configuration>,
    call: &str,
    arguments: Value,
) -> Option<Configuration> {
    let now = from.map_or(0, |it| it.now + 1);
    let call = Request { call, arguments: &arguments.into(), role: None, caller: "local", now }
        .read(machine, from)
        .ok()?;
    match eval::step(machine, from, &call, &Answers::default()) {
        Ok(Outcome::Ok(commit)) => Some(commit.configuration),
        _ => None,
    }
}

impl Workload {
    /// `begin` gives a new instance, as a function that says whether it allows a call. That is done again before the
    /// timed calls have more than doubled the history.
    fn rate<Instance: FnMut(&str, Value) -> Result<bool>>(
        &self,
        earlier: usize,
        begin: impl Fn() -> Result<Instance>,
    ) -> Result<f64> {
        let ([before, timed], mut time, mut count) = (self.calls, Duration::ZERO, 0_u32);
        while time < TIMED_FOR {
            let mut allows = begin()?;
            for arguments in (0..earlier).map(self.arguments) {
                ensure!(allows(before, arguments)?, "`{before}` was refused");
            }
            for arguments in (0..earlier).map(self.arguments) {
                let began = Instant::now();
                ensure!(allows(timed, arguments)?, "`{timed}` was refused");
                (time, count) = (time + began.elapsed(), count + 1);
                if time >= TIMED_FOR {
                    break;
                }
            }
            ensure!(!allows(timed, self.refused.clone())?, "the rule did not hold");
        }
        Ok(f64::from(count) / time.as_secs_f64())
    }
}
