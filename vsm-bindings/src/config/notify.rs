//! The `[notify]` table.

use std::sync::Arc;
use std::time::Duration;

use vsm_engine::inbox::Notifier;

use super::connect::program;
use super::environment::Text;
use super::mistake::{Mistake, Mistakes};
use super::stanza::{Address, CommandLine, kind_of, timeout};
use super::table::{Table, text};
use super::{Config, ConfigError};
use crate::command::CommandHost;
use crate::{Limits, Rejections, Statuses, notify};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(super) struct NotifyStanza {
    target: Target,
    timeout: Duration,
}

#[derive(Debug)]
enum Target {
    Command(CommandLine),
    /// With its secret.
    Webhook(Address, Text),
}

impl NotifyStanza {
    pub fn read(mut table: Table) -> Option<Self> {
        let target = match kind_of(&table, "notify", &["command", "url"])? {
            "command" => CommandLine::read(&mut table).map(Target::Command),
            _ => {
                let (address, secret) = (
                    Address::read(&mut table, "url"),
                    table.require("secret", "\"${WEBHOOK_SECRET}\"", text),
                );
                address.zip(secret).map(|(address, secret)| Target::Webhook(address, secret))
            }
        };
        let timeout = table.get("timeout", timeout).unwrap_or(DEFAULT_TIMEOUT);
        table.finish();
        Some(Self { target: target?, timeout })
    }
}

impl Config {
    /// `None` if the file has no `[notify]`.
    pub fn notifier(&self) -> Result<Option<Arc<dyn Notifier>>, ConfigError> {
        let mistakes = Mistakes::default();
        let notifier = self.notify.as_ref().and_then(|NotifyStanza { target, timeout }| {
            mistakes.note(match target {
                Target::Command(command) => self.command(command, *timeout),
                Target::Webhook(address, secret) => webhook(address, secret, *timeout),
            })
        });
        mistakes.into_result(&self.source).map(|()| notifier)
    }

    fn command(&self, command: &CommandLine, timeout: Duration) -> Result<Arc<dyn Notifier>, Mistake> {
        let credentials = self.credentials();
        let host = CommandHost {
            program: program(command, self, &credentials)?,
            statuses: Statuses { rejected: Rejections::default(), absent: Vec::new() },
            limits: Limits { timeout, max_answer_bytes: 4096 },
        };
        Ok(Arc::new(notify::Command { host, credentials }))
    }
}

#[cfg(feature = "http")]
fn webhook(address: &Address, secret: &Text, timeout: Duration) -> Result<Arc<dyn Notifier>, Mistake> {
    use base64::Engine as _;
    const SHORTEST_KEY: usize = 16;

    let url = crate::http::parse_url(&address.url.expand()?).map_err(|reason| address.url.mistake(reason))?;
    let key = base64::engine::general_purpose::STANDARD
        .decode(secret.expand()?.trim().trim_start_matches("whsec_"));
    let key = key.ok().filter(|key| key.len() >= SHORTEST_KEY).ok_or_else(|| {
        secret
            .mistake(format!("a secret is at least {SHORTEST_KEY} bytes in base64"))
            .help("`openssl rand -base64 32` makes a good one")
    })?;
    let (endpoint, key) = (
        super::connect::endpoint(address, &url, false, timeout)?,
        ring::hmac::Key::new(ring::hmac::HMAC_SHA256, &key),
    );
    Ok(Arc::new(notify::Webhook { endpoint, url, key, timeout }))
}

#[cfg(not(feature = "http"))]
fn webhook(address: &Address, _: &Text, _: Duration) -> Result<Arc<dyn Notifier>, Mistake> {
    Err(super::connect::without_http(address))
}
