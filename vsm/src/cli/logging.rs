//! The server's log, on standard error.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use anstream::AutoStream;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use vsm_bindings::stderr;

static IS_INSTALLED: AtomicBool = AtomicBool::new(false);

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

struct Queued;

impl Write for Queued {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        stderr::write(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Writes a message for people, in its place among the log's lines.
pub fn write_message(text: &str) {
    // There is nowhere left to report a failure.
    if IS_INSTALLED.load(Ordering::Relaxed) {
        let mut styled = AutoStream::new(Vec::new(), AutoStream::choice(&io::stderr()));
        styled.write_all(text.as_bytes()).ok();
        stderr::write(&styled.into_inner());
        stderr::flush();
    } else {
        stderr::flush();
        anstream::stderr().write_all(text.as_bytes()).ok();
    }
}

impl LogFlags {
    pub fn is_json(&self) -> bool {
        self.log_format == Format::Json
    }

    /// From now on, nothing waits for standard error to be read.
    pub fn install(&self) {
        IS_INSTALLED.store(true, Ordering::Relaxed);
        let level =
            self.log_level.unwrap_or(if self.is_json() { LevelFilter::INFO } else { LevelFilter::WARN });
        // Libraries log whole messages and hosts' errors, which may hold secrets.
        let targets = Targets::new().with_target("vsm", level);
        let registry = tracing_subscriber::registry().with(targets);
        let lines = tracing_subscriber::fmt::layer().with_writer(|| Queued).log_internal_errors(false);
        if self.is_json() {
            registry.with(lines.json().flatten_event(true).with_span_list(false)).init();
        } else {
            registry.with(lines.with_target(false)).init();
        }
    }
}
