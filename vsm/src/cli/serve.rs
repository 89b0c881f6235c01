//! `vsm serve`: prove machines, then serve them over MCP.

mod announcement;
mod signals;
mod web;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use rmcp::service::ServerInitializeError;
use rmcp::{ServerHandler, ServiceExt};
use tokio_util::sync::CancellationToken;
use vsm_bindings::config::{Config, ConfigSource};
use vsm_core::script::DEFAULT_CALLER;
use vsm_engine::engine::{Caller, Deployment, Engine, Options};
use vsm_engine::host::BoundHost;
use vsm_engine::store::IfMissing;
use vsm_server::gate::{Audience, Gate};
use vsm_server::mcp::{Server, Settings, Tools};
use vsm_server::wire::Stdio;

use self::announcement::announce;
use self::signals::{Signals, until_stopped};
use self::web::Web;
use super::Failure;
use super::check::{ProofFlags, Proved, proved_machines, seconds};
use super::logging::LogFlags;
use super::stored::{StoreFlag, block_on, engine_options, parse_clock, with_help};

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
    /// The stored instance behind the gate [default: one for each caller, kept across restarts]
    #[arg(long, value_name = "ID", requires = "gate")]
    instance: Option<String>,
    /// Enforce nothing: pass every call on, and journal what the rules would have refused or asked
    #[arg(long, requires = "gate", conflicts_with_all = ["instance", "keep_old_versions"])]
    report_only: bool,
    /// Beside stdio, serve the pages on which people answer [default: a free port, if a `Secret` or a notice needs one]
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
    /// Whose instances these are, where several projects share a store [default: on the default store, the folder's]
    #[arg(long, value_name = "NAME")]
    project: Option<String>,
    /// Let instances go on under the version of their machine that they began with, limits and all
    #[arg(long)]
    keep_old_versions: bool,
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
    arguments.log.install();
    let proved = proved_machines(&arguments.paths, arguments.allow_unproved, &arguments.proof)?;
    super::load::check_style(arguments.style.as_deref(), proved.iter().map(|it| &*it.machine))?;
    let verdicts = proved.iter().map(|it| (it.machine.name.clone(), it.verdicts.clone())).collect();
    let configs = proved.iter().map(|it| Config::find(arguments.config.as_deref(), it.file()));
    let configs = configs.collect::<Result<Vec<_>, _>>()?;
    block_on(async {
        let deployments = deploy(&proved, &configs, &arguments.proof)?;
        let notifiers = configs.iter().map(|config| Config::parse(config)?.notifier());
        let notifiers = notifiers.collect::<Result<Vec<_>, _>>()?;
        let elsewhere =
            if notifiers.iter().any(Option::is_some) { Some(web::public_url(&configs)?) } else { None };
        let socket = web::listen(&arguments, &deployments, &configs, elsewhere == Some(None)).await?;
        let address = arguments.store.address()?;
        let engine = vsm_engine::open(Options {
            deployments,
            fixed_time: arguments.clock,
            project: arguments.project.clone(),
            is_default_store: arguments.store.store.is_none(),
            keeps_old_versions: arguments.keep_old_versions,
            is_report_only: arguments.report_only,
            ..engine_options(address.open(IfMissing::Create).await?)
        })
        .await?;
        let web = socket.map(|socket| socket.open(&engine));
        let settings = Settings {
            pages: web.as_ref().map(|web| web.site.url().to_owned()),
            style: arguments.style.clone(),
            verdicts,
            time_to_answer: arguments.answer_within,
            never_elicits: arguments.no_elicitation,
            ..Settings::default()
        };
        let pages = elsewhere.flatten().or_else(|| settings.pages.clone());
        let signals =
            Signals::listen().map_err(|error| Failure::new(format!("cannot handle signals: {error}")))?;
        let agent = Caller::agent(DEFAULT_CALLER);
        let begin = async |tools, instance: Option<&str>| {
            engine.serve_in_background().await?;
            for (proved, notifier) in proved.iter().zip(&notifiers) {
                if let Some(notifier) = notifier {
                    engine.notify_in_background(&proved.machine.name, notifier.clone(), pages.clone());
                }
            }
            announce(&arguments, &engine, (tools, instance), &address, web.as_ref());
            Ok::<_, Failure>(())
        };
        if arguments.gate {
            let only_caller = arguments.http.is_none().then(|| agent.clone());
            let audience = Audience { only_caller, instance: arguments.instance.clone() };
            let gate = Gate::open(engine.clone(), audience, settings).await;
            let gate = gate.map_err(|error| with_help(&error))?;
            begin(gate.list(&agent).len(), gate.instance()).await?;
            return serve(move |caller| gate.server(caller), web, &engine, signals).await;
        }
        let tools = Arc::new(Tools::with(engine.clone(), settings).map_err(|error| with_help(&error))?);
        begin(tools.list(&agent).len(), None).await?;
        let handler = move |caller: &Caller| Server { tools: tools.clone(), caller: caller.clone() };
        serve(handler, web, &engine, signals).await
    })
}

/// Machines with one `vsm.toml` share their bindings, and so any server that those start.
fn deploy(
    machines: &[Proved],
    configs: &[ConfigSource],
    flags: &ProofFlags,
) -> Result<Vec<Deployment>, Failure> {
    let mut deployments: Vec<Deployment> = Vec::new();
    for (proved, config) in machines.iter().zip(configs) {
        let host = match deployments.iter().zip(configs).find(|(_, other)| other.path == config.path) {
            Some((other, _)) => other.host.clone(),
            None => {
                let sharing = machines.iter().zip(configs).filter(|(_, other)| other.path == config.path);
                let bindings =
                    Config::parse(config)?.bind(&sharing.map(|(it, _)| &*it.machine).collect::<Vec<_>>())?;
                bindings.compare_pins();
                BoundHost { host: Arc::new(bindings), file: Some(config.file()) }
            }
        };
        deployments.push(proved.deploy(host, flags));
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
        match server.serve_with_ct(Stdio::new(rmcp::transport::io::stdio_pipes()), stop.clone()).await {
            Ok(service) => service.waiting().await.map(drop).map_err(|error| error.to_string()),
            Err(ServerInitializeError::ConnectionClosed(_) | ServerInitializeError::Cancelled) => Ok(()),
            Err(error) => Err(error.to_string()),
        }
    };
    until_stopped(serving, || stop.cancel(), engine, signals).await
}
