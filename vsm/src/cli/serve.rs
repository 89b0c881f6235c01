//! `vsm serve`: prove machines, then serve them over MCP.

use std::io;
use std::path::{self, Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;
use tokio_util::sync::CancellationToken;
use vsm_core::script::DEFAULT_CALLER;
use vsm_core::time::format_time;
use vsm_core::{Json, Machine};
use vsm_runtime::config::{Config, ConfigSource};
use vsm_runtime::engine::{Caller, Deployment, Engine, Options, Tending};
use vsm_runtime::mcp::{Server, Tools};
use vsm_runtime::store::{IfMissing, StoreAddress};

use super::check::{ProofFlags, proved_machines};
use super::logging::LogFlags;
use super::stored::{StoreFlag, block_on, compile, parse_clock, with_help};
use super::{Failure, output};

/// Prove machines, then serve them over MCP on standard input and output
#[derive(clap::Args)]
pub struct Arguments {
    /// Machines, or folders of them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    store: StoreFlag,
    /// The bindings of queries and effects [default: the vsm.toml beside each machine]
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
    let machines = proved_machines(&arguments.paths, arguments.allow_unproved, &arguments.proof)?;
    arguments.log.install();
    block_on(async {
        let deployments = deploy(machines, arguments.config.as_deref())?;
        let address = arguments.store.address()?;
        let store = address.open(IfMissing::Create).await?;
        let options = Options { store, compile, deployments, bindings: None, fixed_time: arguments.clock };
        let engine = Engine::open(options).await?;
        let tools = Arc::new(Tools::new(engine.clone()).map_err(|error| with_help(&error))?);
        let server = Server { tools, caller: Caller::agent(DEFAULT_CALLER) };
        let signals =
            Signals::listen().map_err(|error| Failure::new(format!("cannot handle signals: {error}")))?;
        announce(&arguments, &engine, &server, &address);
        let is_default_store = arguments.store.store.is_none();
        engine.tend(if is_default_store { Tending::ServedFromTheSameFile } else { Tending::All });
        serve_stdio(server, &engine, signals).await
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

/// Serves until the client leaves or a signal comes, and then waits for the effects under way.
async fn serve_stdio(server: Server, engine: &Engine, mut signals: Signals) -> Result<ExitCode, Failure> {
    let stop = CancellationToken::new();
    let mut serving = std::pin::pin!(async {
        match server.serve_with_ct(rmcp::transport::io::stdio_pipes(), stop.clone()).await {
            Ok(service) => service.waiting().await.map(drop).map_err(|error| error.to_string()),
            Err(ServerInitializeError::ConnectionClosed(_) | ServerInitializeError::Cancelled) => Ok(()),
            Err(error) => Err(error.to_string()),
        }
    });
    let served = tokio::select! {
        served = &mut serving => Some(served),
        () = signals.next() => None,
    };
    tracing::info!("stopping");
    // Clients close the pipe and then send a signal. That is one request to stop, not two.
    let signals_to_ignore = usize::from(served.is_some());
    let insisted = async {
        for _ in 0..=signals_to_ignore {
            signals.next().await;
        }
    };
    let closed = async {
        engine.close().await;
        stop.cancel();
        if let Some(served) = served { served } else { serving.await }
    };
    tokio::select! {
        served = closed => served.map(|()| ExitCode::SUCCESS).map_err(|cause| Failure::new(format!("cannot serve: {cause}"))),
        () = insisted => Err(Failure::new("stopped without waiting for the effects under way")
            .help("`vsm instances --in-doubt` lists any that were cut off")),
    }
}

fn announce(arguments: &Arguments, engine: &Engine, server: &Server, address: &StoreAddress) {
    let names: Vec<_> = engine.machines().map(|machine| machine.name.as_str()).collect();
    let (machines, tools) = (names.join(", "), server.tools.list(&server.caller).len());
    if arguments.log.is_json() {
        return tracing::info!(machines, tools, store = %address, "serving");
    }
    let name = if let [only] = names[..] { only.to_lowercase() } else { "vsm".to_owned() };
    let program = std::env::current_exe().map_or_else(|_| "vsm".to_owned(), |program| absolute(&program));
    let words: Vec<_> = arguments.words().into_iter().map(|word| Json::from(word).to_string()).collect();
    output::eprint(format_args!(
        "Serving {machines} on standard input and output: {tools} tools, with instances in {address}\n\
         For an MCP client's settings:\n\
         {{\"mcpServers\": {{{}: {{\n  \"command\": {},\n  \"args\": [{}]\n}}}}}}\n",
        Json::from(name),
        Json::from(program),
        words.join(", ")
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
        for (flag, value) in [("--store", store), ("--config", config), ("--clock", clock)] {
            words.extend(value.into_iter().flat_map(|value| [flag.to_owned(), value]));
        }
        words.extend(self.allow_unproved.then(|| "--allow-unproved".to_owned()));
        words
    }
}

fn absolute(path: &Path) -> String {
    path::absolute(path).as_deref().unwrap_or(path).display().to_string()
}

/// The requests to stop.
#[cfg(unix)]
struct Signals([tokio::signal::unix::Signal; 3]);

#[cfg(unix)]
impl Signals {
    fn listen() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
            signal(SignalKind::hangup())?,
        ]))
    }

    async fn next(&mut self) {
        let [interrupt, terminate, hangup] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
    }
}

/// The requests to stop.
#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    fn listen() -> io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    async fn next(&mut self) {
        self.0.recv().await;
    }
}
