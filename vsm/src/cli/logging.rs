//! The server's log, on standard error.

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

#[derive(clap::Args)]
pub struct LogFlags {
    /// How to write the log
    #[arg(long, value_enum, value_name = "FORMAT", default_value_t)]
    log_format: Format,
    /// `off`, `error`, `warn`, `info` (every step) or `debug` [default: `warn` for text, `info` for JSON]
    #[arg(long, value_name = "LEVEL", env = "VSM_LOG")]
    log_level: Option<LevelFilter>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    /// One JSON object a line
    Json,
}

impl LogFlags {
    pub fn is_json(&self) -> bool {
        self.log_format == Format::Json
    }

    pub fn install(&self) {
        let level =
            self.log_level.unwrap_or(if self.is_json() { LevelFilter::INFO } else { LevelFilter::WARN });
        // At their finer levels, libraries log whole messages and queries, which may hold secrets.
        let targets = Targets::new().with_target("vsm", level).with_default(level.min(LevelFilter::ERROR));
        let registry = tracing_subscriber::registry().with(targets);
        let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).log_internal_errors(false);
        if self.is_json() {
            registry.with(lines.json().flatten_event(true).with_span_list(false)).init();
        } else {
            registry.with(lines.with_target(false)).init();
        }
    }
}
