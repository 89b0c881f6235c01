//! The engine that `vsm serve` uses, without a transport.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use serde_json::Value;
use tokio::task::JoinSet;
use vsm_bindings::Bindings;
use vsm_engine::driver::{CallInterview, PromptOptions};
use vsm_engine::engine::{Admission, Caller, Deployment, Engine, Options, Request};
use vsm_engine::host::BoundHost;
use vsm_engine::store::{IfMissing, StoreAddress};

pub const ROUND: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Served {
    pub engine: Arc<Engine>,
    machine: Arc<str>,
}

impl Served {
    /// `source` must be one that `vsm check` proves.
    pub async fn open(source: &str, store: &StoreAddress) -> Result<Self> {
        let compilation = vsm_dsl::compile("benchmark.vsm", source, &mut |_| Err("no libraries".to_owned()));
        let machine = Arc::new(compilation.machine.context("the machine does not compile")?);
        let (name, store) = (machine.name.as_str().into(), store.open(IfMissing::Create).await?);
        let host = BoundHost { host: Arc::new(Bindings::default()), file: None };
        let admission = Admission { is_proof: true, ..Admission::by_invariants(machine.clone()) };
        let options = Options {
            deployments: vec![Deployment { machine, host, admission }],
            ..Options::new(store, vsm_dsl::recompile, vsm_bindings::config::bind_file)
        };
        Ok(Self { engine: vsm_engine::open(options).await?, machine: name })
    }

    pub async fn start(&self, arguments: Value) -> Result<String> {
        let request = Request { arguments: arguments.into(), ..Request::start(caller(), &*self.machine) };
        let report = CallInterview::new(&self.engine, request, PromptOptions::default()).unattended().await?;
        report.instance.context("it did not start")
    }

    /// Says whether the step was taken.
    pub async fn try_step(&self, instance: &str, call: &str, arguments: Value) -> Result<bool> {
        let request = Request { arguments: arguments.into(), ..Request::on(caller(), instance, call) };
        Ok(CallInterview::new(&self.engine, request, PromptOptions::default()).unattended().await?.is_ok())
    }

    pub async fn step(&self, instance: &str, call: &str, arguments: Value) -> Result<()> {
        ensure!(self.try_step(instance, call, arguments).await?, "`{call}` was refused");
        Ok(())
    }
}

fn caller() -> Caller {
    Caller::agent("benchmark")
}

/// How often a second `work` is done in all, if each of the `workers` does it again and again for a round.
pub async fn rate<Worker: Clone + Send + 'static, Work: Future<Output = Result<()>> + Send + 'static>(
    workers: &[Worker],
    work: fn(Worker) -> Work,
) -> Result<f64> {
    let began = Instant::now();
    let tasks = workers.iter().cloned().map(|worker| async move {
        let mut count = 0_u32;
        while began.elapsed() < ROUND {
            work(worker.clone()).await?;
            count += 1;
        }
        anyhow::Ok(count)
    });
    let count = tasks.collect::<JoinSet<_>>().join_all().await.into_iter().sum::<Result<u32>>()?;
    Ok(f64::from(count) / began.elapsed().as_secs_f64())
}

/// The kind that `vsm serve` runs on.
pub fn runtime() -> Result<tokio::runtime::Runtime> {
    Ok(tokio::runtime::Builder::new_current_thread().enable_all().build()?)
}
