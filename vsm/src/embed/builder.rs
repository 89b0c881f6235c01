//! Putting a toolbox or a gate together.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use rmcp::RoleServer;
use rmcp::service::RequestContext;
use vsm_bindings::config::{Config, ConfigError};
use vsm_engine::engine::{Deployment, Engine, Options};
use vsm_engine::host::BoundHost;
use vsm_engine::inbox::Notifier;
use vsm_engine::store::{IfMissing, StoreAddress};
use vsm_prove::Verdict;
use vsm_server::gate::{self, Audience, GateError};
use vsm_server::mcp::{Settings, Tools};

use super::host::Served;
use super::toolbox::{Identify, Parts};
use super::type_tools::{self, Exposed};
use super::{Caller, Gate, Host, ToolSets, Toolbox, check_style, failure};
use crate::elicit::Declarations;
use crate::{Bound, Elicit, Error, ErrorKind, Machine, Time, admission};

/// Makes a [`Toolbox`] or a [`Gate`].
#[derive(Default)]
#[must_use]
pub struct Builder {
    machines: Vec<Hosted>,
    types: Vec<Exposed>,
    declarations: Declarations,
    /// By the name of a machine whose `vsm.toml` has `[notify]`.
    notifiers: Vec<(String, Arc<dyn Notifier>)>,
    settings: Settings,
    identify: Option<Box<Identify>>,
    allows_unproved: bool,
    project: Option<String>,
    keeps_old_versions: bool,
    is_report_only: bool,
    test_clock: Option<i64>,
    /// The first mistake in what it was given.
    error: Option<Error>,
}

struct Hosted {
    machine: Machine,
    host: BoundHost,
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
        self.machines.push(Hosted {
            machine,
            host: BoundHost { host: Arc::new(Served(host)), file: None },
            mistakes,
        });
        self
    }

    /// Adds a machine whose queries and effects are bound by a `vsm.toml`, such as the one that `vsm import` writes.
    pub fn configured(mut self, machine: impl Into<Machine>, config: impl AsRef<Path>) -> Self {
        let (machine, path): (Machine, _) = (machine.into(), config.as_ref());
        let bind = || {
            let source = Config::find(Some(path), path)?;
            let config = Config::parse(&source)?;
            let host =
                BoundHost { host: Arc::new(config.bind(&[&machine.model])?), file: Some(source.file()) };
            Ok((host, config.notifier()?))
        };
        match bind() {
            Ok((host, notifier)) => {
                self.notifiers.extend(notifier.map(|notifier| (machine.name().to_owned(), notifier)));
                self.machines.push(Hosted { machine, host, mistakes: Vec::new() });
            }
            Err::<_, ConfigError>(error) => return self.failing(Error::new(ErrorKind::Setup, error)),
        }
        self
    }

    /// Adds a machine that `machine!` generated, as its module's `bind` or `bind_async` gives it.
    pub fn generated(mut self, bound: Bound) -> Self {
        let machine = Machine::from(bound.source());
        let is_unknown = |name: &&String| machine.model.effects.iter().all(|effect| effect.name != **name);
        let unknown = bound.idempotent_effects().iter().filter(is_unknown);
        let mistakes = unknown.map(|name| format!("calls `{name}` idempotent, which is no effect")).collect();
        self.machines.push(Hosted {
            machine,
            host: BoundHost { host: bound.into_host(), file: None },
            mistakes,
        });
        self
    }

    /// Adds the machine that offers these tools. [`open_gate`](Self::open_gate) serves them with their bare arguments and results.
    pub fn tools(mut self, sets: ToolSets) -> Self {
        match sets.into_parts() {
            Ok((machine, host)) => self.machines.push(Hosted {
                machine,
                host: BoundHost { host, file: None },
                mistakes: Vec::new(),
            }),
            Err(error) => return self.failing(error),
        }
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

    /// Where people reach your server, such as `https://claims.example`. [`Toolbox::routes`] needs it, and links lead there.
    #[cfg(feature = "web")]
    pub fn url(mut self, url: &str) -> Self {
        let is_origin = |url: &url::Url| {
            matches!(url.scheme(), "http" | "https")
                && url.as_str() == url.origin().ascii_serialization() + "/"
        };
        self.settings.pages =
            url.parse().ok().filter(is_origin).map(|url| url.origin().ascii_serialization());
        match self.settings.pages {
            Some(_) => self,
            None => self.failing(Error::new(
                ErrorKind::Setup,
                "the `url` must be like `https://claims.example`, with no path",
            )),
        }
    }

    /// For tests: the clock stands at `time` until [`Toolbox::advance_clock`] moves it. Instances on real time are left alone.
    pub fn test_clock(self, time: Time) -> Self {
        if !(0..=vsm_core::time::LAST_NOW).contains(&time.milliseconds) {
            return self.failing(Error::new(ErrorKind::Setup, "a clock runs from 1970 to the year 9000"));
        }
        Self { test_clock: Some(time.milliseconds), ..self }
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

    /// Has a gate enforce nothing: it passes every call on, and journals what its rules would have refused or asked.
    pub fn report_only(self) -> Self {
        Self { is_report_only: true, ..self }
    }

    /// Proves the machines, opens `memory`, `sqlite:PATH` or `postgres://…`, and begins to fire timers. Instances of
    /// an edited machine move to it if they fit its proof, and otherwise run no effect until they are migrated.
    pub async fn open(self, store: &str) -> Result<Toolbox, Error> {
        if self.is_report_only {
            return Err(Error::new(
                ErrorKind::Setup,
                "only a gate can be `report_only`\nhelp: call `open_gate`",
            ));
        }
        let address = store_address(store)?;
        self.proved().await?.into_toolbox(&address).await
    }

    /// Like [`open`](Self::open), but the one machine stands in for the tools behind it, as with `vsm serve --gate`.
    pub async fn open_gate(self, store: &str) -> Result<Gate, Error> {
        if self.machines.len() > 1 || !self.types.is_empty() || !self.settings.prefix.is_empty() {
            let message = "a gate is one machine, whose tools keep their own names\n\
                help: leave out `prefix`, `expose` and any other machine, or call `open`";
            return Err(Error::new(ErrorKind::Setup, message));
        }
        let address = store_address(store)?;
        let mut proved = self.proved().await?;
        let engine = proved.open_engine(&address).await?;
        let gate = gate::Gate::open(engine.clone(), Audience::default(), proved.settings).await;
        let gate = gate.map_err(|error| match error {
            GateError::Engine(error) => failure(error),
            error => Error::new(ErrorKind::Setup, error),
        })?;
        engine.serve_in_background().await.map_err(failure)?;
        if proved.is_report_only {
            tracing::warn!(report_only = true, "REPORT ONLY: NO RULE IS ENFORCED. Every call is passed on.");
        }
        Ok(Gate::new(engine, gate, proved.identify))
    }

    fn failing(self, error: Error) -> Self {
        Self { error: self.error.or(Some(error)), ..self }
    }

    async fn proved(mut self) -> Result<Self, Error> {
        if let Some(error) = self.error {
            return Err(error);
        }
        let declared = self.machines.iter().flat_map(|it| &it.machine.model.styles).map(String::as_str);
        check_style(self.settings.style.as_deref(), declared)?;
        if self.machines.is_empty() && self.types.is_empty() && self.settings.pages.is_none() {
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

    /// Takes the machines, and serves them on the store.
    async fn open_engine(&mut self, address: &StoreAddress) -> Result<Arc<Engine>, Error> {
        let deploy = |Hosted { machine: Machine { model: machine, .. }, host, .. }| {
            let admission = match self.settings.verdicts.contains_key(&machine.name) {
                true => admission::by_proof(machine.clone(), proof_options()),
                false => admission::by_invariants(machine.clone()),
            };
            Deployment { machine, host, admission }
        };
        let deployments = self.machines.drain(..).map(deploy).collect();
        let store = address.open(IfMissing::Create).await.map_err(|error| failure(error.into()))?;
        let options = Options {
            deployments,
            fixed_time: self.test_clock,
            project: self.project.clone(),
            keeps_old_versions: self.keeps_old_versions,
            is_report_only: self.is_report_only,
            ..Options::new(store, vsm_dsl::recompile, vsm_bindings::config::bind_file)
        };
        let engine = vsm_engine::open(options).await.map_err(failure)?;
        engine.rollouts().filter(|rollout| rollout.is_news()).for_each(|rollout| tracing::warn!("{rollout}"));
        for (machine, notifier) in self.notifiers.drain(..) {
            engine.notify_in_background(&machine, notifier, self.settings.pages.clone());
        }
        Ok(engine)
    }

    async fn into_toolbox(mut self, address: &StoreAddress) -> Result<Toolbox, Error> {
        let type_tools = type_tools::of(std::mem::take(&mut self.types), &self.settings.prefix)?;
        if !type_tools.is_empty() {
            self.settings.types.push(std::mem::take(&mut self.declarations).compile()?);
        }
        let has_machines = !self.machines.is_empty();
        let engine = self.open_engine(address).await?;
        let Self { settings, identify, .. } = self;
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
        Ok(Toolbox(Arc::new(Parts {
            engine,
            tools,
            type_tools,
            identify,
            prefix,
            style,
            has_machines,
            open_links: Default::default(),
        })))
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let machines: Vec<_> = self.machines.iter().map(|hosted| &hosted.machine).collect();
        f.debug_struct("Builder").field("machines", &machines).finish_non_exhaustive()
    }
}

fn store_address(store: &str) -> Result<StoreAddress, Error> {
    store.parse().map_err(|cause| Error::new(ErrorKind::Setup, format!("this is no store: {cause}")))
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
