//! Which process calls the host, and with which bindings.
//!
//! A host may keep state, or be written in Rust. So while a server is serving a machine, it alone calls that
//! machine's host, and an operator's command hands its queries and effects over to it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use vsm_core::model::QueryId;
use vsm_core::{Machine, Value};

use super::disclosure::Disclosure;
use super::handover::Server;
use super::hosting::{FailureKind, HostCall, HostFailure, Vault};
use super::instance::Instance;
use super::projects::scope;
use super::request::{CallContext, Dialogue, NeededInput, Request};
use super::versions::Version;
use super::{Engine, Error, Outcome};
use crate::host::{Bind, BoundHost, parameters, result_type};
use crate::lock;

pub(super) enum Route {
    Here(BoundHost),
    Server(Server),
}

/// The hosts that are made on demand, for an operator or for a version that is not deployed.
pub(super) struct Hosts {
    bind: Bind,
    /// The `vsm.toml` that an operator has named.
    named: Option<PathBuf>,
    /// By version and file.
    made: Mutex<HashMap<(String, PathBuf), BoundHost>>,
}

impl Hosts {
    pub fn new(bind: Bind, named: Option<PathBuf>) -> Self {
        Self { bind, named, made: Mutex::default() }
    }

    pub fn all(&self) -> Vec<BoundHost> {
        lock(&self.made).values().cloned().collect()
    }

    fn get(&self, version: &Version, path: PathBuf) -> Result<BoundHost, String> {
        let key = (version.id.clone(), path);
        if let Some(host) = lock(&self.made).get(&key) {
            return Ok(host.clone());
        }
        let host = (self.bind)(&key.1, &version.machine)?;
        Ok(lock(&self.made).entry(key).or_insert(host).clone())
    }
}

impl Engine {
    pub(super) fn context_of(&self, instance: &Instance, dialogue: &Dialogue) -> CallContext {
        CallContext {
            project: instance.project.to_string(),
            version: instance.version.id.clone(),
            fixed_time: if self.is_operators() { instance.fixed_time } else { self.fixed_time },
            server: dialogue.stored_at.as_ref().map_or(self.server_id(), |context| context.server),
        }
    }

    /// Where a `start` of a served machine takes place.
    pub(super) fn start_context(&self, machine: &str) -> Option<CallContext> {
        let deployed = self.deployed(machine)?;
        let (project, version) = (deployed.project.clone(), deployed.version.id.clone());
        Some(CallContext { project, version, fixed_time: self.fixed_time, server: self.server_id() })
    }

    /// The inner error says why no process can make the call.
    pub(super) async fn route(
        &self,
        version: &Version,
        context: &CallContext,
        call: &Arc<HostCall>,
    ) -> Result<Result<Route, String>, Error> {
        let is_deployed = self.deployed(&version.machine.name).is_some();
        let is_elsewhere =
            !is_deployed || context.server.is_some_and(|server| Some(server) != self.server_id());
        if is_elsewhere && self.hosts.named.is_none() {
            let mut servers =
                self.servers(&scope(&version.machine.name, &context.project), context.fixed_time).await?;
            let asking = servers.iter().position(|server| Some(server.id) == context.server);
            if let Some(position) = asking.or((!is_deployed && !servers.is_empty()).then_some(0)) {
                return Ok(Ok(Route::Server(servers.swap_remove(position))));
            }
        }
        Ok(self.own_host(version, &context.project, call).await?.map(Route::Here))
    }

    /// The host that this process would use for `call`.
    pub(super) async fn own_host(
        &self,
        version: &Version,
        project: &str,
        call: &Arc<HostCall>,
    ) -> Result<Result<BoundHost, String>, Error> {
        let machine = &version.machine;
        let path = match self.deployed(&machine.name) {
            Some(deployed) => match &deployed.host.file {
                // An earlier version may need something that the present one does not declare.
                Some(file)
                    if version.is_superseded
                        && !declare_alike(machine, &deployed.version.machine, &call.name) =>
                {
                    Some(file.path.clone())
                }
                _ => return Ok(Ok(deployed.host.clone())),
            },
            None if self.hosts.named.is_some() => self.hosts.named.clone(),
            None => self.bindings_of(&machine.name, project).await?.map(|file| file.path),
        };
        let host = match path.map(|path| self.hosts.get(version, path)) {
            Some(Ok(host)) => host,
            Some(Err(cause)) => {
                return Ok(Err(format!("{cause}; start its server, or name its bindings with `--config`")));
            }
            None => {
                let cause = "its host is written in Rust, and the program that serves it is not running";
                return Ok(Err(cause.to_owned()));
            }
        };
        if !host.host.policy(&machine.name, &call.name).is_broken {
            return Ok(Ok(host));
        }
        // A broken binding sends nothing, and says what is wrong with it.
        Ok(Err(call
            .attempt(&host, machine)
            .await
            .err()
            .map(|failure| failure.cause.summary)
            .unwrap_or_default()))
    }

    pub(super) async fn query(
        &self,
        route: Route,
        version: &Version,
        call: &Arc<HostCall>,
    ) -> Result<Result<Value, HostFailure>, Error> {
        let answer = match route {
            Route::Here(host) => call.attempt(&host, &version.machine).await,
            Route::Server(server) => self.query_through(&server, version, call).await?,
        };
        // INVARIANT: every query has a result.
        Ok(answer.map(|value| value.unwrap_or(Value::NONE)))
    }

    /// Answers a query that the choices in a form depend on.
    pub(crate) async fn query_for_form(
        &self,
        needed: &NeededInput,
        request: &Request,
        (id, arguments): (QueryId, &[Value]),
    ) -> Result<Result<Value, Outcome>, Error> {
        let (version, query) = (&needed.version, &needed.version.machine[id]);
        let (arguments, secrets) = Vault::default().reveal(&query.parameters, arguments);
        let (name, session) = (query.name.clone(), needed.session.clone());
        let call = Arc::new(HostCall {
            name,
            arguments,
            secrets,
            session,
            caller: request.caller.name.clone(),
            instance: request.instance.clone(),
            original: None,
            relay: None,
            idempotency_key: None,
        });
        let answer = match self.route(version, &needed.context, &call).await? {
            Ok(route) => self.query(route, version, &call).await?,
            Err(cause) => Err(HostFailure::new(FailureKind::NotSent, cause)),
        };
        let (step, shows_hidden) = (needed.call.transition, request.caller.sees_hidden(&version.machine));
        Ok(answer.map_err(|failure| {
            Disclosure::new(version, step, &query.name, &failure, shows_hidden).refusal(false)
        }))
    }
}

/// Whether both machines have the query or effect `name`, with parameters of the same names.
fn declare_alike(one: &Machine, other: &Machine, name: &str) -> bool {
    let signature = |machine: &Machine| {
        let names: Vec<_> = parameters(machine, name)?.iter().map(|field| field.json_name.clone()).collect();
        let is_effect = machine.effects.iter().any(|effect| effect.name == name);
        Some((names, is_effect, result_type(machine, name).is_some()))
    };
    signature(one) == signature(other)
}
