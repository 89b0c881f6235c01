//! The socket of `vsm serve`, and the settings that go with it.

use std::sync::Arc;

use vsm_runtime::config::{Config, ConfigSource};
use vsm_runtime::engine::{Deployment, Engine};
use vsm_runtime::web::{Listener, Settings, Site};

use crate::cli::Failure;
use crate::cli::stored::with_help;

/// It is opened before the store, so that an address that cannot be served leaves nothing behind.
pub struct Socket {
    listener: Listener,
    settings: Settings,
}

pub struct Web {
    pub listener: Listener,
    pub site: Arc<Site>,
}

pub async fn listen(address: Option<&str>, deployments: &[Deployment]) -> Result<Option<Socket>, Failure> {
    let Some(address) = address else { return Ok(None) };
    let settings = settings(deployments)?;
    let listener = Listener::bind(address, &settings).await.map_err(|error| with_help(&error))?;
    Ok(Some(Socket { listener, settings }))
}

impl Socket {
    pub fn open(self, engine: &Arc<Engine>) -> Web {
        Web {
            site: Site::new(engine.clone(), self.settings, self.listener.address()),
            listener: self.listener,
        }
    }
}

/// Machines from several folders may each have a `vsm.toml`, but a server has one set of settings.
fn settings(deployments: &[Deployment]) -> Result<Settings, Failure> {
    let mut found: Option<(&ConfigSource, Settings)> = None;
    for source in deployments.iter().filter_map(|deployment| deployment.bindings.as_ref()) {
        if found.as_ref().is_some_and(|(first, _)| first.path == source.path) {
            continue;
        }
        let Some(settings) = Config::parse(source)?.site_settings()? else { continue };
        if let Some((first, _)) = found.replace((source, settings)) {
            let (first, second) = (first.path.display(), source.path.display());
            return Err(Failure::new(format!("both `{first}` and `{second}` have `[http]` or `[auth]`"))
                .help("keep those tables in one of them, or name one file for all with `--config`"));
        }
    }
    Ok(found.map(|(_, settings)| settings).unwrap_or_default())
}
