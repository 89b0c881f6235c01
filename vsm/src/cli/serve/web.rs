//! The socket of `vsm serve`, and the settings that go with it.

use std::fs::File;
use std::io::{IsTerminal, Write, stderr};
use std::sync::Arc;
use std::time::Duration;

use vsm_bindings::config::{Config, ConfigSource};
use vsm_core::model::Transition;
use vsm_core::script::DEFAULT_CALLER;
use vsm_engine::engine::{Caller, Deployment, Engine};
use vsm_server::web::{Listener, Settings, Site, sign_in_code};

use super::Arguments;
use crate::cli::Failure;
use crate::cli::stored::with_help;

const INVITATION_GOOD_FOR: Duration = Duration::from_secs(12 * 3600);
const CONTROLLING_TERMINAL: &str = if cfg!(windows) { "CONOUT$" } else { "/dev/tty" };

/// It is opened before the store, so that an address that cannot be served leaves nothing behind.
pub struct Socket {
    listener: Listener,
    settings: Settings,
    has_mcp: bool,
}

pub struct Web {
    pub listener: Listener,
    pub site: Arc<Site>,
    /// If not, the agent is on standard input and output.
    pub has_mcp: bool,
}

/// The `url` in `[http]`. A notice links there even from a server on stdio, since another on the same store has the pages.
pub fn public_url(configs: &[ConfigSource]) -> Result<Option<String>, Failure> {
    for source in configs {
        if let Some(url) = Config::parse(source)?.http.and_then(|http| http.url) {
            return vsm_bindings::config::expand(&url.written).map(Some).map_err(Failure::new);
        }
    }
    Ok(None)
}

pub async fn listen(
    arguments: &Arguments,
    deployments: &[Deployment],
    configs: &[ConfigSource],
    notices_need_pages: bool,
) -> Result<Option<Socket>, Failure> {
    let http = arguments.http.as_deref();
    let (address, mut settings) = match http.or(arguments.inbox.as_deref()) {
        Some(address) => (address, settings(configs)?),
        // `[http]` is about some other address than this one, so it is not read.
        None if notices_need_pages
            || deployments.iter().flat_map(|it| &it.machine.transitions).any(Transition::takes_secret) =>
        {
            ("127.0.0.1:0", Settings::default())
        }
        None => return Ok(None),
    };
    settings.needs_url_secret = !arguments.no_url_secret;
    let listener = Listener::bind(address, &settings).await.map_err(|error| with_help(&error))?;
    Ok(Some(Socket { listener, settings, has_mcp: http.is_some() }))
}

impl Socket {
    pub fn open(self, engine: &Arc<Engine>) -> Web {
        let Self { listener, settings, has_mcp } = self;
        Web { site: Site::new(engine.clone(), settings, listener.address()), listener, has_mcp }
    }
}

impl Web {
    /// Says how a person gets in. A link signs in whoever reads it, and an agent may read a pipe or a log, so a link
    /// goes only to a terminal. The result is a line for the log.
    pub fn invite(&self, engine: &Engine, is_in_memory: bool) -> String {
        let credential = if self.site.has_auth() {
            "their own token"
        } else if !(is_in_memory || (self.has_mcp && stderr().is_terminal())) {
            "a code from `vsm login`"
        } else if self.show_link(engine).is_ok() {
            "the link that was written to the terminal"
        } else {
            "a sign-in link, which needs a terminal; start the server from one, or use a store that `vsm login` \
             can reach, such as `--store sqlite:vsm.db`"
        };
        format!("People answer at {} with {credential}.", self.site.inbox_url())
    }

    fn show_link(&self, engine: &Engine) -> std::io::Result<()> {
        let mut terminal: Box<dyn Write> = match stderr().is_terminal() {
            true => Box::new(stderr()),
            false => Box::new(File::options().write(true).open(CONTROLLING_TERMINAL)?),
        };
        let mut roles = vec!["user"];
        for role in engine.machines().flat_map(|machine| &machine.roles).map(|role| role.name.as_str()) {
            roles.extend(
                (!roles.contains(&role) && !["agent", "host", "timer"].contains(&role)).then_some(role),
            );
        }
        let code = sign_in_code(engine, &Caller::new(DEFAULT_CALLER, roles), INVITATION_GOOD_FOR);
        writeln!(
            terminal,
            "To answer in a browser, open this link, which works once. Do not give it to an agent.\n\
             {}/sign-in?code={code}",
            self.site.inbox_url()
        )
    }
}

/// Machines from several folders may each have a `vsm.toml`, but a server has one set of settings.
fn settings(configs: &[ConfigSource]) -> Result<Settings, Failure> {
    let mut found: Option<(&ConfigSource, Settings)> = None;
    for source in configs {
        if found.as_ref().is_some_and(|(first, _)| first.path == source.path) {
            continue;
        }
        let Some(settings) = Settings::of(&Config::parse(source)?)? else { continue };
        if let Some((first, _)) = found.replace((source, settings)) {
            let (first, second) = (first.path.display(), source.path.display());
            return Err(Failure::new(format!("both `{first}` and `{second}` have `[http]` or `[auth]`"))
                .help("keep those tables in one of them, or name one file for all with `--config`"));
        }
    }
    Ok(found.map(|(_, settings)| settings).unwrap_or_default())
}
