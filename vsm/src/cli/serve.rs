//! `vsm serve`: prove machines, then serve them over MCP.

mod signals;
mod web;

use std::path::{self, Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use rmcp::service::ServerInitializeError;
use rmcp::{ServerHandler, ServiceExt};
use tokio_util::sync::CancellationToken;
use vsm_core::script::DEFAULT_CALLER;
use vsm_core::time::format_time;
use vsm_core::{Json, Machine};
use vsm_runtime::config::{Config, ConfigSource};
use vsm_runtime::engine::{Caller, Deployment, Engine, Options, Tending};
use vsm_runtime::mcp::{Server, Settings, Tools};
use vsm_runtime::store::{IfMissing, StoreAddress};

use self::signals::{Signals, until_stopped};
use self::web::Web;
use super::check::{ProofFlags, proved_machines, seconds};
use super::logging::LogFlags;
use super::stored::{StoreFlag, block_on, parse_clock, with_help};
use super::{Failure, output};

/// Prove machines, then serve them over MCP: on standard input and output, or over HTTP
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  vsm serve refund.vsm\n  vsm serve machines --http 127.0.0.1:8080 --store sqlite:vsm.db"
)]
pub struct Arguments {
    /// Machines, or folders of them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Serve streamable HTTP, and print its URL; beyond loopback this needs `[auth]` in vsm.toml
    #[arg(long, value_name = "ADDRESS")]
    http: Option<String>,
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
        let socket = web::listen(arguments.http.as_deref(), arguments.inbox.as_deref(), &deployments).await?;
        let address = arguments.store.address()?;
        let store = address.open(IfMissing::Create).await?;
        let compile = vsm_dsl::recompile;
        let options = Options { store, compile, deployments, bindings: None, fixed_time: arguments.clock };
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
        let tools = Arc::new(Tools::with(engine.clone(), settings).map_err(|error| with_help(&error))?);
        let signals =
            Signals::listen().map_err(|error| Failure::new(format!("cannot handle signals: {error}")))?;
        announce(
            &arguments,
            &engine,
            tools.list(&Caller::agent(DEFAULT_CALLER)).len(),
            &address,
            web.as_ref(),
        );
        let is_default_store = arguments.store.store.is_none();
        engine.tend(if is_default_store { Tending::ServedFromTheSameFile } else { Tending::All });
        let handler = move |caller: &Caller| Server { tools: tools.clone(), caller: caller.clone() };
        serve(handler, web, &engine, signals).await
    })
}

/// Machines with one `vsm.toml` share their bindings, and so any server that those start.
fn deploy(machines: Vec<Machine>, config: Option<&Path>) -> Result<Vec<Deployment>, Failure> {
    let mut sources = Vec::new();
    for machine in &machines {
        let file = machine.sources.files.first().map_or("", |file| &file.path);
        sources.push(ConfigSource::find(config, Path::new(file))?);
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

fn announce(arguments: &Arguments, engine: &Engine, tools: usize, address: &StoreAddress, web: Option<&Web>) {
    let names: Vec<_> = engine.machines().map(|machine| machine.name.as_str()).collect();
    let (machines, site) = (names.join(", "), web.filter(|web| web.has_mcp).map(|web| &web.site));
    if let Some(site) = site {
        output::print_exactly(format_args!("{}\n", site.local_mcp_url()));
    }
    let url = site.map(|site| site.mcp_url());
    if arguments.log.is_json() {
        let inbox = web.map(|web| web.site.inbox_url());
        return tracing::info!(machines, tools, url, inbox, store = %address, "serving");
    }
    if let Some(web) = web {
        web.invite(engine, matches!(address, StoreAddress::Memory));
    }
    let (place, settings) = match (&url, site) {
        (Some(url), Some(site)) => {
            let header =
                if site.has_auth() { ",\n  \"headers\": {\"Authorization\": \"Bearer TOKEN\"}" } else { "" };
            (
                format!("at {url}"),
                format!("\"type\": \"http\",\n  \"url\": {}{header}", Json::from(url.as_str())),
            )
        }
        _ => {
            let program =
                std::env::current_exe().map_or_else(|_| "vsm".to_owned(), |program| absolute(&program));
            let words: Vec<_> =
                arguments.words().into_iter().map(|word| Json::from(word).to_string()).collect();
            let settings =
                format!("\"command\": {},\n  \"args\": [{}]", Json::from(program), words.join(", "));
            ("on standard input and output".to_owned(), settings)
        }
    };
    let name = Json::from(if let [only] = names[..] { only.to_lowercase() } else { "vsm".to_owned() });
    output::eprint(format_args!(
        "Serving {machines} {place}: {tools} tools, with instances in {address}\n\
         For an MCP client's settings:\n\
         {{\"mcpServers\": {{{name}: {{\n  {settings}\n}}}}}}\n"
    ));
}

impl Arguments {
    /// The same command, fit to be run from any folder.
    fn words(&self) -> Vec<String> {
        let store = self.store.store.as_ref().map(|address| match address {
            StoreAddress::Sqlite(path) => format!("sqlite:{}", absolute(path)),
            other => other.without_password(),
        });
        let config = self.config.as_deref().map(absolute);
        let clock = self.clock.map(|time| format_time(time.into()));
        let mut words = vec!["serve".to_owned()];
        words.extend(self.paths.iter().map(|path| absolute(path)));
        let answer_within = self.answer_within.map(|time| time.as_secs_f64().to_string());
        let flags = [
            ("--store", store),
            ("--config", config),
            ("--clock", clock),
            ("--inbox", self.inbox.clone()),
            ("--style", self.style.clone()),
            ("--answer-within", answer_within),
        ];
        for (flag, value) in flags {
            words.extend(value.into_iter().flat_map(|value| [flag.to_owned(), value]));
        }
        words.extend(self.allow_unproved.then(|| "--allow-unproved".to_owned()));
        words.extend(self.no_elicitation.then(|| "--no-elicitation".to_owned()));
        words
    }
}

fn absolute(path: &Path) -> String {
    path::absolute(path).as_deref().unwrap_or(path).display().to_string()
}
