//! Engines on one shared store, each with a host that does as it is told and a connection that can fail.

use std::collections::{HashSet, VecDeque};
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::sync::oneshot;
use vsm_core::source::SourceFile;
use vsm_core::{Machine, Sources};
use vsm_dsl::recompile as compile;
use vsm_engine::driver::{self, AnswerInterview, CallInterview, Interview, PromptOptions, Turn};
use vsm_engine::engine::{
    Admission, Caller, Deployment, Engine, Error, Options, Report, Request, Resolution,
};
use vsm_engine::host::{self, Answer, BoundHost, Host, OriginalCall, Policy};
use vsm_engine::operations::Summary;
use vsm_engine::store::{
    Commit, Filter, FoundItem, JournalLine, MemoryStore, Record, RecordFilter, Row, Store, StoreError,
};

pub const HOUR: i64 = 3_600_000;

pub const TILL: &str = r#"
    machine Till;
    effect send(sum: 0..=100) -> Text(1..=9);
    #[key] var name: Text;
    var sent: 0..=100 = 0;
    state Open;
    final state Closed;
    start(id: Text) -> Open { name = id; }
    transition add(sum: 0..=100): Open { require sent + sum <= 100 else "Too much."; sent += sum; }
    transition pay(sum: 0..=100): Open {
        require sent + sum <= 100;
        let receipt = run send(sum);
        sent += sum;
        reply receipt;
    }
    transition close: Open -> Closed;"#;

pub fn machine(text: &str) -> Arc<Machine> {
    let file = SourceFile { path: "test.vsm".to_owned(), text: text.to_owned() };
    Arc::new(compile(&Sources { files: vec![file] }).unwrap_or_else(|errors| panic!("{errors}")))
}

/// The prover is above this crate, so the written invariants stand for the proof.
pub fn admission(machine: Arc<Machine>) -> Admission {
    Admission { is_proof: true, ..Admission::by_invariants(machine) }
}

#[derive(Clone, Default)]
pub struct World {
    pub store: Arc<MemoryStore>,
    pub keeps_old_versions: bool,
    pub project: Option<String>,
    pub is_unproved: bool,
    pub alive: Arc<Mutex<HashSet<i64>>>,
    pub runners: Arc<AtomicI64>,
    /// Each one that has ever had an item.
    pub collections: Arc<Mutex<HashSet<String>>>,
}

#[derive(Clone)]
pub struct Replica {
    pub engine: Arc<Engine>,
    pub host: Arc<ScriptedHost>,
    pub link: Arc<Link>,
}

impl World {
    pub async fn serve(&self, text: &str) -> Replica {
        self.serve_at(text, Some(0)).await
    }

    pub async fn serve_at(&self, text: &str, fixed_time: Option<i64>) -> Replica {
        self.open(Some(text), fixed_time).await.unwrap()
    }

    /// A command such as `vsm answer`, which has no host of its own.
    pub async fn operator(&self) -> Replica {
        self.open(None, None).await.unwrap()
    }

    pub async fn open(&self, text: Option<&str>, fixed_time: Option<i64>) -> Result<Replica, Error> {
        let runner = self.runners.fetch_add(1, Ordering::Relaxed);
        let link = Arc::new(Link {
            world: self.clone(),
            runner,
            faults: Mutex::default(),
            item_counts: Mutex::default(),
            syncs: AtomicI64::default(),
        });
        let host = Arc::new(ScriptedHost::default());
        let deploy = |machine: Arc<Machine>| Deployment {
            admission: Admission { is_proof: !self.is_unproved, ..admission(machine.clone()) },
            machine,
            host: BoundHost { host: host.clone(), file: None },
        };
        let options = Options {
            deployments: text.map(machine).map(deploy).into_iter().collect(),
            fixed_time,
            keeps_old_versions: self.keeps_old_versions,
            project: self.project.clone(),
            ..Options::new(link.clone(), compile, |_, _| Err("unbound".to_owned()))
        };
        Ok(Replica { engine: vsm_engine::open(options).await?, host, link })
    }

    pub fn keeping_old_versions() -> Self {
        Self { keeps_old_versions: true, ..Self::default() }
    }

    /// All that is stored about an instance.
    pub async fn dump(&self, id: &str) -> String {
        format!("{:?} {:?}", self.store.load(id).await, self.store.journal(id, 1).await)
    }
}

impl Replica {
    /// `call` has a step's `call` and `args`, and any of `instance`, `revision`, `request_id`, `caller`, `role`, `gated`.
    pub fn interview(&self, call: &Value) -> CallInterview {
        let text = |name: &str| call[name].as_str().map(str::to_owned);
        let caller =
            Caller::new(text("caller").unwrap_or("ann".into()), [text("role").unwrap_or("agent".into())]);
        let original = OriginalCall {
            is_pinned: false,
            tool: text("call").unwrap(),
            arguments: call["args"].clone().into(),
        };
        let request = Request {
            machine: self.engine.machines().next().map(|machine| machine.name.clone()),
            instance: text("instance"),
            arguments: original.arguments.clone(),
            revision: call["revision"].as_i64(),
            request_id: text("request_id"),
            original: (call["gated"] == true).then(|| original.clone()),
            ..Request::on(caller, "", original.tool)
        };
        CallInterview::new(&self.engine, request, PromptOptions::default())
    }

    pub async fn call(&self, call: Value) -> Value {
        done(self.interview(&call).unattended().await)
    }

    /// Says yes to a stored question.
    pub async fn agree(&self, question: &Value) -> Value {
        let (person, id) = (Caller::operator("pat", None), question["pending"].as_str().unwrap());
        let mut answering = AnswerInterview::new(&self.engine, &person, id, PromptOptions::default());
        loop {
            match answering.advance().await.unwrap() {
                Turn::Ask(_) => answering.hear(driver::Answer::yes()),
                Turn::Done(report) => return done(Ok(report)),
            }
        }
    }

    pub async fn step(&self, id: &str, call: &str, args: Value) -> Value {
        self.call(json!({"instance": id, "call": call, "args": args})).await
    }

    pub async fn start(&self, args: Value) -> String {
        let started = self.call(json!({"call": "start", "args": args})).await;
        started["instance"].as_str().unwrap_or_else(|| panic!("{started}")).to_owned()
    }

    pub async fn status(&self, id: &str) -> Value {
        self.engine.status(&Caller::agent("ann"), id).await.unwrap().into_json().into_serde()
    }

    pub async fn resolve(
        &self,
        id: &str,
        outcome: Result<Value, &str>,
        is_forced: bool,
    ) -> Result<Value, String> {
        let outcome = outcome.map(Into::into).map_err(str::to_owned);
        let report = self
            .engine
            .resolve(id, &Resolution { key: None, outcome, operator: "olga".into(), is_forced })
            .await;
        report.map(|report| report.into_json().into_serde()).map_err(|error| error.to_string())
    }

    /// Unlike a status, it fires no timer.
    pub async fn summaries(&self) -> Vec<Summary> {
        let everything = Default::default();
        let (mut instances, mut all) = (self.engine.instances(&everything), Vec::new());
        while let Some(summary) = instances.next().await.unwrap() {
            all.push(summary.unwrap());
        }
        all
    }

    /// Each entry's code, outcome or event, once the journal is seen to replay.
    pub async fn history(&self, id: &str) -> String {
        let findings = self.engine.replay(id).await.unwrap().findings;
        assert!(findings.is_empty(), "{findings:?}");
        let entries = self.engine.log(id, 1).await.unwrap();
        let words = entries.iter().filter_map(|line| {
            ["code", "outcome", "event"].iter().find_map(|name| line.json.get(name)?.as_str())
        });
        words.collect::<Vec<_>>().join(" ")
    }

    /// Begins a `pay` whose host waits to be told what to answer.
    pub async fn slow_payment(&self, id: &str) -> (oneshot::Sender<Answer>, tokio::task::JoinHandle<Value>) {
        self.slow_call(json!({"instance": id, "call": "pay", "args": {"sum": 10}, "request_id": "slow"}))
            .await
    }

    pub async fn slow_call(&self, call: Value) -> (oneshot::Sender<Answer>, tokio::task::JoinHandle<Value>) {
        let (answer, replica) = (self.host.will_wait(), self.clone());
        let paying = tokio::spawn(async move { replica.call(call).await });
        pause(10).await;
        (answer, paying)
    }
}

/// A failure of the store becomes `{"error": …}`.
pub fn done(reply: Result<Report, Error>) -> Value {
    match reply {
        Ok(report) => report.into_json().into_serde(),
        Err(error) => json!({"error": error.to_string()}),
    }
}

/// The tests' clock is paused, so this lets every task run and costs nothing.
pub async fn pause(milliseconds: u64) {
    tokio::time::sleep(Duration::from_millis(milliseconds)).await;
}

pub fn value(answer: impl Into<Value>) -> Answer {
    Answer::Value(answer.into().into())
}

#[derive(Default)]
pub struct ScriptedHost {
    answers: Mutex<VecDeque<oneshot::Receiver<Answer>>>,
    /// The arguments and idempotency key of each call.
    pub calls: Mutex<Vec<(String, Option<String>)>>,
    pub is_idempotent: Mutex<bool>,
    pub counts_unknown_as_done: Mutex<bool>,
}

impl ScriptedHost {
    pub fn will(&self, answers: impl IntoIterator<Item = Answer>) {
        for answer in answers {
            let (sender, receiver) = oneshot::channel();
            sender.send(answer).unwrap();
            self.answers.lock().unwrap().push_back(receiver);
        }
    }

    pub fn will_wait(&self) -> oneshot::Sender<Answer> {
        let (answer, awaited) = oneshot::channel();
        self.answers.lock().unwrap().push_back(awaited);
        answer
    }

    pub fn forget(&self) {
        self.answers.lock().unwrap().clear();
    }

    pub fn keys(&self) -> Vec<String> {
        self.calls.lock().unwrap().iter().filter_map(|(_, key)| key.clone()).collect()
    }
}

#[async_trait]
impl Host for ScriptedHost {
    async fn call(&self, request: &host::HostRequest<'_>) -> Answer {
        let key = request.idempotency_key.map(str::to_owned);
        self.calls.lock().unwrap().push((request.arguments.to_string(), key));
        let answer = self.answers.lock().unwrap().pop_front();
        answer.expect("an unexpected call").await.expect("a host that panics")
    }

    fn policy(&self, _machine: &str, _name: &str) -> Policy {
        Policy {
            is_idempotent: *self.is_idempotent.lock().unwrap(),
            counts_unknown_as_done: *self.counts_unknown_as_done.lock().unwrap(),
            ..Policy::default()
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The next commit is written, and reported as unconfirmed.
    LosesAcknowledgement,
    /// The next commit is not written, and reported as unconfirmed.
    LosesCommit,
    /// Every read and commit fails from here on.
    Down,
}

/// One replica's connection to the store.
pub struct Link {
    world: World,
    runner: i64,
    faults: Mutex<VecDeque<Fault>>,
    item_counts: Mutex<[usize; 2]>,
    /// How many of its commits had to wait for the disk.
    pub syncs: AtomicI64,
}

impl Link {
    pub fn will(&self, faults: impl IntoIterator<Item = Fault>) {
        *self.faults.lock().unwrap() = faults.into_iter().collect();
    }

    /// How many items it has read, and how many it has written.
    pub fn item_counts(&self) -> [usize; 2] {
        *self.item_counts.lock().unwrap()
    }

    /// To the others, this is the same as the replica's death.
    pub fn cut(&self) {
        self.will([Fault::Down]);
        self.world.alive.lock().unwrap().remove(&self.runner);
    }

    fn store(&self) -> Result<&MemoryStore, StoreError> {
        match self.faults.lock().unwrap().front() {
            Some(Fault::Down) => Err(StoreError::Unavailable("down".to_owned())),
            _ => Ok(&self.world.store),
        }
    }
}

#[async_trait]
impl Store for Link {
    async fn commit(&self, commit: &Arc<Commit>) -> Result<bool, StoreError> {
        tokio::task::yield_now().await;
        let store = self.store()?;
        self.item_counts.lock().unwrap()[1] += commit.items.len();
        self.world.collections.lock().unwrap().extend(commit.items.iter().map(|it| it.collection.clone()));
        self.syncs.fetch_add((!commit.is_only_entry).into(), Ordering::Relaxed);
        let fault = self.faults.lock().unwrap().pop_front();
        let Some(fault) = fault else { return store.commit(commit).await };
        if fault == Fault::LosesAcknowledgement {
            store.commit(commit).await?;
        }
        Err(StoreError::Unconfirmed("lost".to_owned()))
    }

    async fn load(&self, id: &str) -> Result<Option<Row>, StoreError> {
        self.store()?.load(id).await
    }

    async fn list(&self, filter: &Filter<'_>) -> Result<Vec<Row>, StoreError> {
        self.store()?.list(filter).await
    }

    async fn count_open(&self, owner: &str) -> Result<u64, StoreError> {
        self.store()?.count_open(owner).await
    }

    async fn journal(&self, id: &str, from: i64) -> Result<Vec<JournalLine>, StoreError> {
        self.store()?.journal(id, from).await
    }

    async fn remove(&self, id: &str, sequence: i64) -> Result<bool, StoreError> {
        self.store()?.remove(id, sequence).await
    }

    async fn item(&self, holder: &str, collection: &str, key: &str) -> Result<FoundItem, StoreError> {
        self.item_counts.lock().unwrap()[0] += 1;
        self.store()?.item(holder, collection, key).await
    }

    async fn items(&self, collection: &str, after: &str) -> Result<Vec<(String, String)>, StoreError> {
        let page = self.store()?.items(collection, after).await?;
        self.item_counts.lock().unwrap()[0] += page.len();
        Ok(page)
    }

    async fn drop_items(&self, collection: &str) -> Result<bool, StoreError> {
        self.store()?.drop_items(collection).await
    }

    async fn record(&self, name: &str) -> Result<Option<String>, StoreError> {
        self.store()?.record(name).await
    }

    async fn keep(&self, record: Record) -> Result<bool, StoreError> {
        self.store()?.keep(record).await
    }

    async fn put_all(&self, records: Vec<Record>) -> Result<(), StoreError> {
        self.store()?.put_all(records).await
    }

    async fn forget(&self, name: &str) -> Result<bool, StoreError> {
        self.store()?.forget(name).await
    }

    async fn swap(&self, name: &str, body: &str, next: Option<Record>) -> Result<bool, StoreError> {
        self.store()?.swap(name, body, next).await
    }

    async fn change_marker(&self) -> Result<String, StoreError> {
        self.store()?.change_marker().await
    }

    async fn find_records(&self, filter: &RecordFilter<'_>) -> Result<Vec<(String, String)>, StoreError> {
        self.store()?.find_records(filter).await
    }

    async fn expire(&self, now: i64) -> Result<(), StoreError> {
        self.store()?.expire(now).await
    }

    async fn runner(&self) -> Result<i64, StoreError> {
        self.store()?;
        self.world.alive.lock().unwrap().insert(self.runner);
        Ok(self.runner)
    }

    async fn is_running(&self, runner: i64) -> Result<bool, StoreError> {
        Ok(self.world.alive.lock().unwrap().contains(&runner))
    }
}
