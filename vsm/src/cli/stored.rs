//! What the commands that work on a store have in common.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use vsm_bindings::config::{Config, ConfigError};
use vsm_core::Json;
use vsm_core::show::visible;
use vsm_core::time::{LAST_NOW, parse_time};
use vsm_engine::engine::{self, Engine, Options, Report};
use vsm_engine::store::{IfMissing, Store, StoreAddress, StoreError};

use super::{Failure, output};

#[derive(clap::Args)]
pub struct StoreFlag {
    /// `memory`, `sqlite:PATH` or `postgres://…` [default: a SQLite file in your data folder]
    #[arg(long, value_name = "URL", env = "VSM_STORE", hide_env_values = true, value_parser = StoreParser)]
    pub store: Option<StoreAddress>,
}

/// Unlike clap's own, its error leaves out the value, which may hold a password.
#[derive(Clone)]
pub struct StoreParser;

impl clap::builder::TypedValueParser for StoreParser {
    type Value = StoreAddress;

    fn parse_ref(
        &self,
        _: &clap::Command,
        _: Option<&clap::Arg>,
        value: &OsStr,
    ) -> Result<StoreAddress, clap::Error> {
        let address = value.to_str().ok_or("it is not UTF-8").and_then(str::parse);
        address.map_err(|cause| {
            clap::Error::raw(
                clap::error::ErrorKind::InvalidValue,
                format!("`--store` names no store: {cause}\n"),
            )
        })
    }
}

/// What an operator gives in place of what an instance was served with.
#[derive(Default)]
pub struct Overrides {
    pub config: Option<PathBuf>,
    pub fixed_time: Option<i64>,
    pub project: Option<String>,
}

impl StoreFlag {
    pub fn address(&self) -> Result<StoreAddress, Failure> {
        let default = || dirs::data_local_dir().map(|folder| folder.join("vsm").join("store.db"));
        self.store.clone().or_else(|| default().map(StoreAddress::Sqlite)).ok_or_else(|| {
            Failure::new("cannot find your data folder for the default store")
                .help("pass `--store sqlite:PATH`")
        })
    }

    /// Runs an operator's command on a store that exists, and lets any effect that it began finish.
    pub fn operate(
        &self,
        command: impl AsyncFnOnce(&Arc<Engine>) -> Result<ExitCode, Failure>,
    ) -> Result<ExitCode, Failure> {
        self.operate_with(Overrides::default(), command)
    }

    pub fn operate_with(
        &self,
        Overrides { config, fixed_time, project }: Overrides,
        command: impl AsyncFnOnce(&Arc<Engine>) -> Result<ExitCode, Failure>,
    ) -> Result<ExitCode, Failure> {
        let bindings =
            config.map(|path| Config::find(Some(&path), &path)).transpose()?.map(|source| source.path);
        block_on(async {
            let store = self.address()?.open(IfMissing::Fail).await?;
            let is_default_store = self.store.is_none();
            let options =
                Options { bindings, fixed_time, project, is_default_store, ..engine_options(store) };
            let engine = vsm_engine::open(options).await?;
            let ended = command(&engine).await;
            engine.close().await;
            ended
        })
    }
}

pub fn engine_options(store: Arc<dyn Store>) -> Options {
    Options::new(store, vsm_dsl::recompile, vsm_bindings::config::bind_file)
}

/// One thread is enough, since the store and the hosts do their waiting elsewhere, and it saves every call
/// two changes of thread.
pub fn block_on<T>(work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    // A host that reads files could otherwise find every token in `/proc/PID/environ`.
    #[cfg(target_os = "linux")]
    rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)
        .map_err(|error| Failure::new(format!("cannot hide the environment from hosts: {error}")))?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|error| Failure::new(format!("cannot start: {error}")))?;
    let ended = runtime.block_on(work);
    // A read of standard input cannot be interrupted, so it is not waited for.
    runtime.shutdown_timeout(Duration::from_millis(100));
    ended
}

pub fn parse_clock(text: &str) -> Result<i64, String> {
    match parse_time(text, None) {
        Ok(time) if time > LAST_NOW => Err("the time must be before the year 9000".to_owned()),
        time => time.map_err(|error| error.to_string()),
    }
}

pub fn parse_json(flag: &str, text: &str) -> Result<Json, Failure> {
    Json::parse(text).map_err(|error| {
        Failure::new(format!("`{flag}` is not JSON: {error}"))
            .help(r#"text needs quotes of its own, as in '"R-17"'"#)
    })
}

/// `NAME=JSON`.
pub fn parse_assignment(text: &str) -> Result<(String, Json), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected `NAME=JSON`")?;
    Ok((name.to_owned(), parse_value(value)?))
}

/// What is not JSON is text, so that a variant or a name needs no quotes.
pub fn parse_value(text: &str) -> Result<Json, &'static str> {
    Ok(Json::parse(text).unwrap_or_else(|_| text.into()))
}

/// The value of `--args`, where `-` stands for standard input.
pub fn read_arguments(text: &str) -> Result<Json, Failure> {
    if text != "-" {
        return parse_json("--args", text);
    }
    let piped = std::io::read_to_string(std::io::stdin());
    parse_json("--args", &piped.map_err(|error| Failure::new(format!("cannot read `--args`: {error}")))?)
}

pub fn print_report(report: Report) {
    output::print_exactly(format_args!("{}\n", report.into_json()));
}

pub fn exit_code(is_success: bool) -> ExitCode {
    if is_success { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Prints rows under a heading, in columns. The last column may be of any length.
pub fn print_table<const COLUMNS: usize>(heading: [&str; COLUMNS], rows: Vec<[String; COLUMNS]>) {
    let rows = std::iter::once(heading.map(str::to_owned)).chain(rows);
    let rows: Vec<_> = rows.map(|row| row.map(|cell| visible(&cell))).collect();
    let mut widths = [0; COLUMNS];
    for (column, cell) in rows.iter().flat_map(|row| row.iter().enumerate()) {
        widths[column] = widths[column].max(cell.chars().count().min(60));
    }
    for row in &rows {
        let cells: Vec<_> = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        output::print_exactly(format_args!("{}\n", cells.join("  ").trim_end()));
    }
}

impl From<engine::Error> for Failure {
    fn from(error: engine::Error) -> Self {
        with_help(&error)
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        with_help(&error)
    }
}

impl From<ConfigError> for Failure {
    fn from(error: ConfigError) -> Self {
        Self::rendered(error.to_string())
    }
}

/// The runtime's errors end in a help line of their own, where they have advice.
pub fn with_help(error: &dyn std::error::Error) -> Failure {
    let text = error.to_string();
    match text.rsplit_once("\nhelp: ") {
        Some((message, help)) => Failure::new(message).help(help),
        None => Failure::new(text),
    }
}
