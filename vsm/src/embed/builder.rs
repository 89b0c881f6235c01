//! Putting a toolbox together.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use rmcp::RoleServer;
use rmcp::service::RequestContext;
use vsm_engine::engine::{Deployment, Options};
use vsm_engine::host::{self, BoundHost};
use vsm_engine::store::{IfMissing, Store, StoreAddress};
use vsm_prove::Verdict;
use vsm_server::mcp::{Settings, Tools};

use super::host::Served;
use super::toolbox::{Identify, Parts};
use super::type_tools::{self, Exposed};
use super::{Caller, Host, Toolbox, failure};
use crate::elicit::Declarations;
use crate::{Bound, Elicit, Error, ErrorKind, Machine, admission};

/// Makes a [`Toolbox`].
#[derive(Default)]
#[must_use]
pub struct Builder {
    machines: Vec<Hosted>,
    types: Vec<Exposed>,
    declarations: Declarations,
    settings: Settings,
    identify: Option<Box<Identify>>,
    allows_unproved: bool,
    project: Option<String>,
    keeps_old_versions: bool,
}

struct Hosted {
    machine: Machine,
    host: Arc<dyn host::Host>,
    /// What is amiss between the two.
    mistakes: Vec<String>,
}

impl Builder {
    /// Adds a machine, with the host of its queries and effects.
    pub fn machine(mut self, machine: impl Into<Machine>, host: impl Host) -> Self {
        let machine: Machine = machine.into();
        let (queries, effects) = (&machine.model.queries, &machine.model.effects);
        let names = queries.iter().map(|query| &query.name).chain(effects.iter().map(|effect| &effect.name));
        let mistakes =
            names.filter(|name| !host.binds(name)).map(|name| format!("does not bind `{name}`")).collect();
        self.machines.push(Hosted { machine, host: Arc::new(Served(host)), mistakes });
        self
    }

    /// Adds a machine that `machine!` generated, as its module's `bind` or `bind_async` gives it.
    pub fn generated(mut self, bound: Bound) -> Self {
        let machine = Machine::from(bound.source());
        let is_unknown = |name: &&String| machine.model.effects.iter().all(|effect| effect.name != **name);
        let unknown = bound.idempotent_effects().iter().filter(is_unknown);
        let mistakes = unknown.map(|name| format!("calls `{name}` idempotent, which is no effect")).collect();
        self.machines.push(Hosted { machine, host: bound.into_host(), mistakes });
        self
    }

    /// Adds the tool `elicit_<type>`, which asks the person for a `T` or checks one, and has `vsm_describe`
    /// explain the type.
    pub fn expose<T: Elicit + Send>(mut self) -> Self {
        self.types.push(Exposed::of::<T>());
        Self { declarations: self.declarations.with::<T>(), ..self }
    }

    /// Puts `prefix` before the name of every tool.
    pub fn prefix(mut self, prefix: impl Into<String>) -> Self {
        self.settings.prefix = prefix.into();
        self
    }

    /// Prefers the prompts of this style to each audience's own.
    pub fn style(mut self, style: impl Into<String>) -> Self {
        self.settings.style = Some(style.into());
        self
    }

    /// Says who has made a request, or refuses it with `None`. Without this, every request is from the one
    /// agent `local`, which suits only a server with one client.
    pub fn identify(
        self,
        identify: impl Fn(&RequestContext<RoleServer>) -> Option<Caller> + Send + Sync + 'static,
    ) -> Self {
        Self { identify: Some(Box::new(identify)), ..self }
    }

    /// Serves a machine whose properties are neither proved nor refuted. They are still checked at every step.
    pub fn allow_unproved(self) -> Self {
        Self { allows_unproved: true, ..self }
    }

    /// Keeps these machines' instances and keys apart from those of other programs that share the store.
    pub fn project(self, name: impl Into<String>) -> Self {
        Self { project: Some(name.into()), ..self }
    }

    /// Lets stored instances go on under the version of their machine that they began with, limits and all.
    pub fn keep_old_versions(self) -> Self {
        Self { keeps_old_versions: true, ..self }
    }

    /// Proves the machines, opens `memory`, `sqlite:PATH` or `postgres://…`, and begins to fire timers. Instances of
    /// an edited machine move to it if they fit its proof, and otherwise run no effect until they are migrated.
    pub async fn open(self, store: &str) -> Result<Toolbox, Error> {
        let address: StoreAddress = store
            .parse()
            .map_err(|cause| Error::new(ErrorKind::Setup, format!("this is no store: {cause}")))?;
        let proved = self.proved().await?;
        let store = address.open(IfMissing::Create).await.map_err(|error| failure(error.into()))?;
        proved.assemble(store).await
    }

    async fn proved(mut self) -> Result<Self, Error> {
        if self.machines.is_empty() && self.types.is_empty() {
            let message =
                "there is no machine and no type\nhelp: add one with `machine`, `generated` or `expose`";
            return Err(Error::new(ErrorKind::Setup, message));
        }
        let mut verdicts = HashMap::new();
        for Hosted { machine, mistakes, .. } in &self.machines {
            let name = machine.name();
            if !mistakes.is_empty() {
                return Err(Error::new(
                    ErrorKind::Setup,
                    format!("the host of `{name}` {}", mistakes.join(" and ")),
                ));
            }
            if machine.is_proved || prove(machine, self.allows_unproved).await? {
                verdicts.insert(name.to_owned(), vec!["proved"; machine.model.properties.len()]);
            }
        }
        self.settings.verdicts = verdicts;
        Ok(self)
    }

    async fn assemble(self, store: Arc<dyn Store>) -> Result<Toolbox, Error> {
        let Self {
            machines, types, declarations, mut settings, identify, project, keeps_old_versions, ..
        } = self;
        let type_tools = type_tools::of(types, &settings.prefix)?;
        if !type_tools.is_empty() {
            settings.types.push(declarations.compile()?);
        }
        let has_machines = !machines.is_empty();
        let deploy = |Hosted { machine: Machine { model: machine, .. }, host, .. }| {
            let admission = match settings.verdicts.contains_key(&machine.name) {
                true => admission::by_proof(machine.clone(), proof_options()),
                false => admission::by_invariants(machine.clone()),
            };
            Deployment { machine, host: BoundHost { host, file: None }, admission }
        };
        let deployments = machines.into_iter().map(deploy).collect();
        let options = Options::new(store, vsm_dsl::recompile, vsm_bindings::config::bind_file);
        let engine = vsm_engine::open(Options { deployments, project, keeps_old_versions, ..options })
            .await
            .map_err(failure)?;
        engine.rollouts().filter(|rollout| rollout.is_news()).for_each(|rollout| tracing::warn!("{rollout}"));
        let (prefix, style) = (settings.prefix.clone(), settings.style.clone());
        let tools =
            Tools::with(engine.clone(), settings).map_err(|error| Error::new(ErrorKind::Setup, error))?;
        if let Some(taken) = type_tools.iter().find(|it| tools.owns(&it.tool.name)) {
            let message = format!("a type and a transition would both be the tool `{}`", taken.tool.name);
            return Err(Error::new(ErrorKind::Setup, format!("{message}\nhelp: rename one of them")));
        }
        // An engine without machines is an operator's, and would look after all that the store holds.
        if has_machines {
            engine.serve_in_background().await.map_err(failure)?;
        }
        Ok(Toolbox(Arc::new(Parts { engine, tools, type_tools, identify, prefix, style, has_machines })))
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let machines: Vec<_> = self.machines.iter().map(|hosted| &hosted.machine).collect();
        f.debug_struct("Builder").field("machines", &machines).finish_non_exhaustive()
    }
}

/// The limit is on work, so a busy computer or a debug build gives the same verdict.
fn proof_options() -> vsm_prove::Options {
    vsm_prove::Options::with_work(vsm_prove::Options::USUAL_WORK)
}

/// Whether it is proved.
async fn prove(machine: &Machine, allows_unproved: bool) -> Result<bool, Error> {
    let model = machine.model.clone();
    let proving = tokio::task::spawn_blocking(move || {
        let mut options = proof_options();
        options.warns = false;
        let report =
            vsm_prove::prove(&model, &options).map_err(|error| Error::new(ErrorKind::Unproved, error))?;
        match report.verdict() {
            Verdict::Proved => Ok(true),
            Verdict::Unknown if allows_unproved => Ok(false),
            Verdict::Unknown => {
                let help = "with `allow_unproved`, it is served, and every property is checked at each step";
                Err(Error::new(ErrorKind::Unproved, format!("{}\nhelp: {help}", report.objections())))
            }
            Verdict::Refuted => Err(Error::new(ErrorKind::Refuted, report.objections())),
        }
    });
    proving.await.map_err(|error| Error::new(ErrorKind::Unproved, error))?
}
