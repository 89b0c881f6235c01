//! Passing a query or effect through the store, to the live server that owns the bindings.
//!
//! An effect is handed over by committing its intent as *queued*. From then on it does not matter what becomes of
//! the process that took the call. Whatever may hold a secret is encrypted to a key that only the server has.

use std::sync::Arc;

use crypto_box::aead::OsRng;
use crypto_box::{PublicKey, SecretKey};
use serde::{Deserialize, Serialize};
use uuid::Uuid;
use vsm_core::Value;
use vsm_core::json::ReadOptions;

use super::call::BETWEEN_LOOKS_AT_A_SENDER;
use super::commit::Writes;
use super::completion::EffectOutcome;
use super::hosting::{FailureKind, HostCall, HostFailure, read_answer, write_answer};
use super::instance::{Instance, PendingEffect, Sender};
use super::journal::Entry;
use super::results::read_report;
use super::slots::Slot;
use super::versions::Version;
use super::{Engine, Error, Report};
use crate::digest::short_digest;
use crate::format::{from_stored, read_record, record_for_a_day, to_stored};
use crate::store::{Record, StoreError};

/// This process as a server.
pub(super) struct ServerKey {
    id: i64,
    key: SecretKey,
}

/// A process that serves a machine, as it is known in the store.
#[derive(Serialize, Deserialize)]
pub(super) struct Server {
    /// The number that tells whether it is alive.
    pub id: i64,
    pub version: String,
    scope: String,
    has_fixed_time: bool,
    public_key: [u8; 32],
}

#[derive(Serialize, Deserialize)]
struct Mail {
    job: Job,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Job {
    /// This instance has a queued effect.
    Effect {
        instance: String,
    },
    Query {
        id: String,
        version: String,
        sealed: Vec<u8>,
    },
}

/// A query's outcome, or the report on an effect's step.
#[derive(Serialize, Deserialize)]
struct StoredReply {
    outcome: EffectOutcome,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    remainder: Option<vsm_core::Json>,
}

impl Engine {
    pub(super) fn server_id(&self) -> Option<i64> {
        self.server_key.get().map(|server_key| server_key.id)
    }

    /// Lets other processes find this one.
    pub(super) async fn register(&self) -> Result<(), Error> {
        let id = self.store.runner().await?;
        let server_key =
            self.server_key.get_or_init(|| ServerKey { id, key: SecretKey::generate(&mut OsRng) });
        for deployed in &self.deployed {
            let scope = deployed.scope();
            let name = server_name(&scope, id);
            for (other, body) in self.store.records(&servers_prefix(&scope)).await? {
                if !self.store.is_running(from_stored::<Server>(&other, &body)?.id).await? {
                    self.store.forget(&other).await?;
                }
            }
            let (version, public_key) = (deployed.version.id.clone(), server_key.key.public_key().to_bytes());
            let server = Server { id, version, scope, has_fixed_time: self.fixed_time.is_some(), public_key };
            self.store.put(Record::permanent(name, to_stored(&server)?)).await?;
        }
        Ok(())
    }

    /// Needed because a program may close its engine and live on, and would then still seem to be serving.
    pub(super) async fn unregister(&self) -> Result<(), Error> {
        let Some(id) = self.server_id() else { return Ok(()) };
        for deployed in &self.deployed {
            self.store.forget(&server_name(&deployed.scope(), id)).await?;
        }
        Ok(())
    }

    /// The live servers of a machine whose clock is of the same kind as `fixed_time`.
    pub(super) async fn servers(&self, scope: &str, fixed_time: Option<i64>) -> Result<Vec<Server>, Error> {
        let mut live = Vec::new();
        for (name, body) in self.store.records(&servers_prefix(scope)).await? {
            let server: Server = from_stored(&name, &body)?;
            if server.has_fixed_time == fixed_time.is_some() && self.store.is_running(server.id).await? {
                live.push(server);
            }
        }
        Ok(live)
    }

    pub(super) async fn is_serving(&self, scope: &str, id: i64) -> Result<bool, Error> {
        Ok(self.store.record(&server_name(scope, id)).await?.is_some() && self.store.is_running(id).await?)
    }

    /// Commits the intent and waits for the server's report. `None` if the intent lost a race.
    pub(super) async fn hand_over(
        self: &Arc<Self>,
        slot: Slot,
        mut instance: Instance,
        mut effect: PendingEffect,
        intent: Entry,
        server: &Server,
        call: &HostCall,
    ) -> Result<Option<Report>, Error> {
        let sealed = effect.has_secrets.then(|| server.seal(call)).transpose()?;
        effect.sender = Sender::Queued { server: server.id, sealed };
        effect.is_handed_over = true;
        let (id, key, name) = (instance.id.clone(), effect.key.clone(), effect.name.clone());
        instance.effects.push(effect);
        let new = vec![server.mail(Job::Effect { instance: id.to_string() })?];
        if !self.commit(&self.change(instance, intent, Writes { new, ..Writes::default() })?).await? {
            return Ok(None);
        }
        drop(slot);
        let report = async {
            loop {
                // If the server has died, this settles the effect, and so writes the reply.
                let instance = self.load_known(&id).await?;
                let pending = instance.effects.iter().find(|effect| effect.key == key);
                if let Some(effect) = pending
                    && self.recovery(&instance, effect).await?.is_some()
                {
                    Box::pin(self.catch_up(&id, false)).await?;
                }
                if let Some(StoredReply { outcome: Ok(report), .. }) = self.wait_for_reply(&key).await? {
                    return read_report(report);
                }
                match pending {
                    Some(effect) if self.doubt(effect).await?.is_some() => {
                        let refusal = self.obstruction(&instance, effect, effect.shows_hidden).await?;
                        return Ok(Report::about(&instance, refusal.into(), effect.shows_hidden));
                    }
                    Some(_) if !self.is_closing() => {}
                    _ => return Err(Error::Impossible("its server has not reported on it".to_owned())),
                }
            }
        };
        let not_stored = |error: Error| Error::OutcomeNotStored { effect: name, cause: error.to_string() };
        report.await.map(Some).map_err(not_stored)
    }

    pub(super) async fn query_through(
        &self,
        server: &Server,
        version: &Version,
        call: &HostCall,
    ) -> Result<Result<Option<Value>, HostFailure>, Error> {
        let id = Uuid::new_v4().to_string();
        let job = Job::Query { id: id.clone(), version: version.id.clone(), sealed: server.seal(call)? };
        self.store.put(server.mail(job)?).await?;
        while !self.is_closing() && self.is_serving(&server.scope, server.id).await? {
            let Some(StoredReply { outcome, remainder }) = self.wait_for_reply(&id).await? else { continue };
            call.relay.as_ref().inspect(|relay| relay.leave_remainder(remainder));
            let read = |answer| read_answer(&version.machine, &call.name, &answer, ReadOptions::default());
            let misfit = |_| HostFailure::new(FailureKind::Misfit, "its answer does not fit its type");
            return Ok(outcome.and_then(|answer| read(answer).map_err(misfit)));
        }
        Ok(Err(HostFailure::new(FailureKind::NotSent, "its server has stopped")))
    }

    /// `None` if there is none yet.
    async fn wait_for_reply(&self, id: &str) -> Result<Option<StoredReply>, Error> {
        let name = reply_name(id);
        let has_come = || async { Ok(self.store.record(&name).await?.is_some()) };
        if !self.events.wait_until(&name, BETWEEN_LOOKS_AT_A_SENDER, has_come).await? {
            return Ok(None);
        }
        let reply: Option<StoredReply> = read_record(&*self.store, &name).await?;
        // It expires in any case.
        self.store.forget(&name).await.ok();
        Ok(reply)
    }

    /// Takes up all that has been handed over to this server.
    pub(super) async fn read_mail(self: &Arc<Self>) -> Result<(), Error> {
        let Some(id) = self.server_id() else { return Ok(()) };
        for (name, body) in self.store.records(&format!("mail/{id}/")).await? {
            self.store.forget(&name).await?;
            let (engine, Mail { job }) = (self.clone(), from_stored(&name, &body)?);
            self.tasks.spawn(async move {
                let done = match job {
                    Job::Effect { instance } => engine.catch_up(&instance, false).await,
                    Job::Query { id, version, sealed } => engine.answer_query(&id, &version, &sealed).await,
                };
                if let Err(error) = done {
                    tracing::warn!(%error, "cannot do what another process handed over");
                }
            });
        }
        Ok(())
    }

    async fn answer_query(&self, id: &str, version: &str, sealed: &[u8]) -> Result<(), Error> {
        let mut remainder = None;
        let answer = async {
            let not_sent = |cause: String| HostFailure::new(FailureKind::NotSent, cause);
            let version = self.versions.get(version).await.map_err(|error| not_sent(error.to_string()))?;
            let call = self.unseal(sealed).ok_or_else(|| not_sent("it is unreadable".to_owned()))?;
            let call =
                Arc::new(HostCall { relay: call.original.as_ref().map(|_| Default::default()), ..call });
            let host = self.own_host(&version, "", &call).await.map_err(|error| error.to_string());
            let value = call.attempt(&host.flatten().map_err(not_sent)?, &version.machine).await;
            remainder = call.remainder();
            Ok(write_answer(&version.machine, &call.name, value?.as_ref()))
        };
        let outcome = answer.await;
        let reply = record_for_a_day(reply_name(id), None, &StoredReply { outcome, remainder })?;
        Ok(self.persist(|| self.store.put(reply.clone())).await?)
    }

    pub(super) fn unseal(&self, sealed: &[u8]) -> Option<HostCall> {
        serde_json::from_slice(&self.server_key.get()?.key.unseal(sealed).ok()?).ok()
    }
}

impl Server {
    fn seal(&self, call: &HostCall) -> Result<Vec<u8>, Error> {
        let plain = serde_json::to_vec(call).ok();
        let sealed =
            plain.and_then(|plain| PublicKey::from_bytes(self.public_key).seal(&mut OsRng, &plain).ok());
        sealed.ok_or_else(|| StoreError::Damaged("a server's key is unusable".to_owned()).into())
    }

    fn mail(&self, job: Job) -> Result<Record, StoreError> {
        record_for_a_day(format!("mail/{}/{}", self.id, Uuid::new_v4()), None, &Mail { job })
    }
}

/// Tells the process that handed over the effect with this `key` what came of it.
pub(super) fn reply_record(key: &str, report: &Report) -> Result<Record, StoreError> {
    record_for_a_day(reply_name(key), None, &StoredReply { outcome: Ok(report.to_stored()), remainder: None })
}

fn reply_name(id: &str) -> String {
    format!("reply/{id}")
}

fn servers_prefix(scope: &str) -> String {
    format!("server/{}/", short_digest([scope]))
}

fn server_name(scope: &str, id: i64) -> String {
    format!("{}{id}", servers_prefix(scope))
}
