//! Putting a toolbox together.

use std::fmt;
use std::sync::Arc;

use vsm_prove::Verdict;
use vsm_runtime::engine::{Deployment, Engine, Options, Tending};
use vsm_runtime::store::{IfMissing, StoreAddress};

use super::host::Served;
use super::{Host, Toolbox, failure};
use crate::{Error, ErrorKind, Machine};

/// Makes a [`Toolbox`].
#[derive(Default)]
#[must_use]
pub struct Builder {
    deployments: Vec<Deployment>,
    /// What each host lacks.
    mistakes: Vec<String>,
}

impl Builder {
    /// Adds a machine, with the host of its queries and effects.
    pub fn machine(mut self, machine: Machine, host: impl Host) -> Self {
        let machine = machine.model;
        let queries = machine.queries.iter().map(|query| &query.name);
        let names = queries.chain(machine.effects.iter().map(|effect| &effect.name));
        let lacks = |name| format!("the host of `{}` does not bind `{name}`", machine.name);
        self.mistakes.extend(names.filter(|name| !host.binds(name)).map(lacks));
        self.deployments.push(Deployment { machine, host: Arc::new(Served(host)), bindings: None });
        self
    }

    /// Proves the machines, opens `memory`, `sqlite:PATH` or `postgres://…`, and begins to fire timers.
    pub async fn open(self, store: &str) -> Result<Toolbox, Error> {
        let Self { deployments, mistakes } = self;
        let setup = |message: String| Error::new(ErrorKind::Setup, message);
        // An engine without machines is an operator's, and would reach all that the store holds.
        if deployments.is_empty() {
            return Err(setup("there is no machine\nhelp: add one with `machine`".to_owned()));
        }
        if !mistakes.is_empty() {
            return Err(setup(mistakes.join("\n")));
        }
        let address: StoreAddress =
            store.parse().map_err(|cause| setup(format!("this is no store: {cause}")))?;
        for deployment in &deployments {
            let machine = deployment.machine.clone();
            let proving = tokio::task::spawn_blocking(move || prove(&machine));
            proving.await.map_err(|error| Error::new(ErrorKind::Unproved, error))??;
        }
        let store = address.open(IfMissing::Create).await.map_err(|error| failure(error.into()))?;
        let compile = vsm_dsl::recompile;
        let options = Options { store, compile, deployments, bindings: None, fixed_time: None };
        let engine = Engine::open(options).await.map_err(failure)?;
        engine.tend(Tending::All);
        Ok(Toolbox { engine })
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let machines: Vec<_> = self.deployments.iter().map(|it| &it.machine.name).collect();
        f.debug_struct("Builder").field("machines", &machines).finish_non_exhaustive()
    }
}

/// The limit is on work, so a busy computer or a debug build gives the same verdict.
fn prove(machine: &vsm_core::Machine) -> Result<(), Error> {
    const WORK: u64 = 20_000_000;
    let mut options = vsm_prove::Options::with_work(WORK);
    options.warns = false;
    let report =
        vsm_prove::prove(machine, &options).map_err(|error| Error::new(ErrorKind::Unproved, error))?;
    let (kind, verdict) = match report.verdict() {
        Verdict::Proved => return Ok(()),
        Verdict::Refuted => (ErrorKind::Refuted, "refuted"),
        Verdict::Unknown => (ErrorKind::Unproved, "neither proved nor refuted"),
    };
    let message = format!("the machine `{}` is {verdict}\nhelp: `vsm check` shows why", machine.name);
    Err(Error::new(kind, message))
}
