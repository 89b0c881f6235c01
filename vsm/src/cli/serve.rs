//! `vsm serve`: prove machines, then serve them over MCP.

mod announcement;
mod signals;
mod web;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use rmcp::service::ServerInitializeError;
use rmcp::{ServerHandler, ServiceExt};
use tokio_util::sync::CancellationToken;
use vsm_bindings::config::{Config, ConfigSource};
use vsm_core::Machine;
use vsm_core::script::DEFAULT_CALLER;
use vsm_engine::engine::{Caller, Deployment, Engine, Options, Tending};
use vsm_engine::store::IfMissing;
use vsm_server::gate::{Gate, Sharing};
use vsm_server::mcp::{Server, Settings, Tools};

use self::announcement::announce;
use self::signals::{Signals, until_stopped};
use self::web::Web;
use super::Failure;
use super::check::{ProofFlags, proved_machines, seconds};
use super::logging::LogFlags;
use super::stored::{StoreFlag, block_on, parse_clock, with_help};

/// Prove machines, then serve them over MCP: on standard input and output, or over HTTP
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  vsm serve refund.vsm\n  vsm serve refund.vsm --http 127.0.0.1:8080 --store sqlite:vsm.db\n  \
    vsm serve machines/filesystem --gate"
)]
pub struct Arguments {
    /// Machines, or folders of them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Serve streamable HTTP, and print its URL; beyond loopback this needs `[auth]` in vsm.toml
    #[arg(long, value_name = "ADDRESS")]
    http: Option<String>,
    /// Without `[auth]`, put no secret in the URL, and so let in every user of this computer
    #[arg(long)]
    no_url_secret: bool,
    /// Stand in for an existing server: one machine, with bare tool names, arguments and results
    #[arg(long)]
    gate: bool,
    /// The stored instance behind the gate [default: a new one, or over HTTP one for each caller]
    #[arg(long, value_name = "ID", requires = "gate")]
    instance: Option<String>,
    /// Beside stdio, serve the pages on which people answer [default: a free port, if a machine takes a `Secret`]
    #[arg(long, value_name = "ADDRESS", conflicts_with = "http")]
    inbox: Option<String>,
    /// The style of prompt to prefer to `human` and `agent`
    #[arg(long, value_name = "NAME")]
    style: Option<String>,
    /// Send no forms, for a client that declares elicitation and then fails at it
    #[arg(long)]
    no_elicitation: bool,
    /// How long a person has to answer a form [default: 900]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    answer_within: Option<Duration>,
    #[command(flatten)]
    store: StoreFlag,
    /// The bindings of queries and effects, and the settings of HTTP [default: the vsm.toml beside each machine]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Serve a machine with properties that are neither proved nor refuted; they are checked at every step
    #[arg(long)]
    allow_unproved: bool,
    /// Fix what `now()` gives, such as 2026-01-31T09:00:00Z
    #[arg(long, value_name = "TIME", value_parser = parse_clock)]
    clock: Option<i64>,
    #[command(flatten)]
    proof: ProofFlags,
    #[command(flatten)]
    log: LogFlags,
}

pub fn run(arguments: Arguments) -> Result<ExitCode, Failure> {
    let proved = proved_machines(&arguments.paths, arguments.allow_unproved, &arguments.proof)?;
    let verdicts = proved.iter().map(|it| (it.machine.name.clone(), it.verdicts.clone())).collect();
    let machines = proved.into_iter().map(|it| it.machine).collect();
    arguments.log.install();
    block_on(async {
        let deployments = deploy(machines, arguments.config.as_deref())?;
        let socket = web::listen(&arguments, &deployments).await?;
        let config_path =
            deployments.first().and_then(|first| Some(first.bindings.as_ref()?.path.display().to_string()));
        let address = arguments.store.address()?;
        let store = address.open(IfMissing::Create).await?;
        let compile = vsm_dsl::recompile;
        let options = Options {
            store,
            bind: vsm_bindings::config::bind_source,
            compile,
            deployments,
            bindings: None,
            fixed_time: arguments.clock,
        };
        let engine = Engine::open(options).await?;
        let web = socket.map(|socket| socket.open(&engine));
        let settings = Settings {
            pages: web.as_ref().map(|web| web.site.url().to_owned()),
            style: arguments.style.clone(),
            verdicts,
            time_to_answer: arguments.answer_within,
            never_elicits: arguments.no_elicitation,
            ..Settings::default()
        };
        let signals =
            Signals::listen().map_err(|error| Failure::new(format!("cannot handle signals: {error}")))?;
        let (agent, is_default_store) = (Caller::agent(DEFAULT_CALLER), arguments.store.store.is_none());
        let begin = |tools, instance: Option<&str>| {
            announce(&arguments, &engine, (tools, instance), &address, web.as_ref());
            engine.tend(if is_default_store { Tending::ServedFromTheSameFile } else { Tending::All });
        };
        if arguments.gate {
            let gate = Gate::open(engine.clone(), arguments.sharing(config_path), settings).await;
            let gate = gate.map_err(|error| with_help(&error))?;
            begin(gate.list(&agent).len(), gate.instance());
            return serve(move |caller| gate.server(caller), web, &engine, signals).await;
        }
        let tools = Arc::new(Tools::with(engine.clone(), settings).map_err(|error| with_help(&error))?);
        begin(tools.list(&agent).len(), None);
        let handler = move |caller: &Caller| Server { tools: tools.clone(), caller: caller.clone() };
        serve(handler, web, &engine, signals).await
    })
}

impl Arguments {
    fn sharing(&self, config_path: Option<String>) -> Sharing {
        let only_caller = self.http.is_none().then(|| Caller::agent(DEFAULT_CALLER));
        match (self.instance.clone(), only_caller) {
            (Some(id), caller) => Sharing::Stored { id, caller },
            (None, Some(caller)) => Sharing::New(caller),
            // Unrelated projects share the default store, and their machines may have one name.
            (None, None) => Sharing::EachCaller {
                scope: config_path.filter(|_| self.store.store.is_none()).unwrap_or_default(),
            },
        }
    }
}

/// Machines with one `vsm.toml` share their bindings, and so any server that those start.
fn deploy(machines: Vec<Machine>, config: Option<&Path>) -> Result<Vec<Deployment>, Failure> {
    let mut sources = Vec::new();
    for machine in &machines {
        let file = machine.sources.files.first().map_or("", |file| &file.path);
        sources.push(Config::find(config, Path::new(file))?);
    }
    let machines: Vec<_> = machines.into_iter().map(Arc::new).zip(sources).collect();
    let mut deployments: Vec<Deployment> = Vec::new();
    for (machine, source) in &machines {
        let is_same_file = |other: &ConfigSource| other.path == source.path;
        let host = match deployments.iter().find(|other| other.bindings.as_ref().is_some_and(is_same_file)) {
            Some(other) => other.host.clone(),
            None => {
                let sharing = machines.iter().filter(|(_, other)| is_same_file(other));
                Arc::new(
                    Config::parse(source)?
                        .bind(&sharing.map(|(machine, _)| &**machine).collect::<Vec<_>>())?,
                )
            }
        };
        deployments.push(Deployment { machine: machine.clone(), host, bindings: Some(source.clone()) });
    }
    Ok(deployments)
}

/// `handler` makes the MCP server for a caller.
async fn serve<Handler: ServerHandler>(
    handler: impl Fn(&Caller) -> Handler + Send + Sync + 'static,
    web: Option<Web>,
    engine: &Engine,
    signals: Signals,
) -> Result<ExitCode, Failure> {
    let stop = CancellationToken::new();
    match web {
        Some(Web { listener, site, has_mcp: true }) => {
            // A task of its own, so that it goes on answering while the effects under way finish.
            let serving = tokio::spawn(listener.serve(site.router(handler), stop.clone()));
            let serving = async { serving.await.map_err(|error| error.to_string()) };
            return until_stopped(serving, || stop.cancel(), engine, signals).await;
        }
        Some(Web { listener, site, .. }) => {
            tokio::spawn(listener.serve(site.router_without_mcp(), stop.clone()));
        }
        None => {}
    }
    let server = handler(&Caller::agent(DEFAULT_CALLER));
    let serving = async {
        match server.serve_with_ct(rmcp::transport::io::stdio_pipes(), stop.clone()).await {
            Ok(service) => service.waiting().await.map(drop).map_err(|error| error.to_string()),
            Err(ServerInitializeError::ConnectionClosed(_) | ServerInitializeError::Cancelled) => Ok(()),
            Err(error) => Err(error.to_string()),
        }
    };
    until_stopped(serving, || stop.cancel(), engine, signals).await
}
