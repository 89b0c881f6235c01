//! Making an instance, or finding the one that has the key.

use std::sync::{Arc, OnceLock};

use vsm_core::Json;
use vsm_core::eval::{Outcome, RefusalCode};

use super::call::{MOST_ATTEMPTS, receipt_name, receipt_record};
use super::digest::key_record;
use super::evaluation::{Ending, Evaluation, Verdict};
use super::instance::Instance;
use super::report::{refused, succeeded};
use super::request::{Reply, Request};
use super::{Engine, Error, Report};
use crate::store::{Record, StoreError};

impl Engine {
    pub(super) async fn start(self: &Arc<Self>, request: &Request<'_>) -> Result<Reply, Error> {
        let Some(version) = request.machine.and_then(|name| self.versions.current(name)) else {
            let members = refused(RefusalCode::UnknownCall, "no such machine is being served");
            return Ok(Reply::Done(Report::without_instance(None, members)));
        };
        let machine = &*version.machine;
        let receipt = receipt_name(version, request);
        for _ in 0..MOST_ATTEMPTS {
            if let Some(first) = self.receipt(receipt.as_deref()).await? {
                return Ok(Reply::Done(first));
            }
            let evaluation = Evaluation {
                engine: self,
                version,
                instance: None,
                request,
                is_fresh: true,
                now: self.now(),
                unbound: OnceLock::new(),
                rejection: OnceLock::new(),
            };
            let (entry, members, configuration) = match evaluation.run().await? {
                Verdict::Ended(Ending { entry, members, decision: Some((_, Outcome::Ok(commit))) }) => {
                    (entry, members, commit.configuration)
                }
                Verdict::Ended(Ending { entry, members, .. }) => {
                    let (outcome, code) = (entry.text("outcome"), entry.text("code"));
                    tracing::info!(caller = request.caller.name, outcome, code, "not started");
                    self.oversight.note_entry(machine, &entry, None);
                    return Ok(Reply::Done(Report::without_instance(Some(machine), members)));
                }
                Verdict::Ask(question) => return Ok(Reply::Ask(question)),
                // INVARIANT: `start` has no `run`, and no instance to refresh.
                Verdict::Perform(_) | Verdict::Refresh => break,
            };
            let order = self.versions.key_order(&machine.name);
            let key = order.and_then(|order| key_record(machine, &configuration, order));
            if let Some(name) = &key
                && let Some(holder) = self.store.record(name).await?
            {
                return self.resume(&holder, request, receipt).await.map(Reply::Done);
            }
            let _room = match self.room_for(&request.caller.name).await? {
                Ok(room) => room,
                Err(members) => {
                    self.oversight.note(machine, request.call, "refused", RefusalCode::Busy.as_str());
                    return Ok(Reply::Done(Report::without_instance(Some(machine), members)));
                }
            };
            let mut instance = Instance::new(version.clone(), &request.caller.name, configuration);
            instance.holds_key = key.is_some();
            let report = Report::about(&instance, members, request.caller.sees_hidden());
            let key = key.map(|name| Record::permanent(name, String::from(&*instance.id)));
            let records =
                key.into_iter().chain(receipt.clone().map(|name| receipt_record(name, &instance, &report)));
            let records = records.collect();
            let change = self.change(instance, entry.with("version", version.id.as_str()), records)?;
            if self.commit(&change).await? {
                if let Ok(mut slot) = self.slots.of(&change.instance.id).try_lock() {
                    *slot = Some(change.instance);
                }
                return Ok(Reply::Done(report));
            }
        }
        let members = refused(RefusalCode::Busy, "the instance could not be made; call again shortly");
        Ok(Reply::Done(Report::without_instance(Some(machine), members)))
    }

    async fn resume(
        self: &Arc<Self>,
        id: &str,
        request: &Request<'_>,
        receipt: Option<String>,
    ) -> Result<Report, Error> {
        let missing = || StoreError::Damaged(format!("a key belongs to instance `{id}`, which is missing"));
        let instance = self.load(id).await?.ok_or_else(missing)?;
        if *instance.owner != request.caller.name {
            let members = refused(RefusalCode::Conflict, "another caller has the instance for this key");
            return Ok(Report::without_instance(Some(instance.machine()), members));
        }
        let mut members = succeeded();
        members.push(("reply".to_owned(), Json::Null));
        let report = self.status_of(instance.clone(), request.caller, members).await?.with("existing", true);
        let Some(name) = receipt else { return Ok(report) };
        self.store.keep(receipt_record(name.clone(), &instance, &report)).await?;
        Ok(self.receipt(Some(&name)).await?.unwrap_or(report))
    }
}
