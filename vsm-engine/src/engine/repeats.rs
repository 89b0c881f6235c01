//! How the repeat of a call is recognised.
//!
//! A call has the same id each time that it is made. Before its first commit, a gated call holds a lock on that id.
//! While its effect is pending, the effect has the id. After that, its result is stored under the id.

use vsm_core::Json;
use vsm_core::json::{Reader, Secrets, fields_to_json};

use super::evaluation::Intent;
use super::instance::PendingEffect;
use super::request::{Dialogue, Request};
use super::results::Submission;
use super::{Engine, Report, Version};
use crate::digest::digest;

pub(crate) const CALL_ID_LENGTH: usize = 20;

impl Engine {
    /// It is keyed, so that nobody outside the store can test guesses at the arguments.
    pub(crate) fn call_id(&self, version: &Version, scope: &str, request: &Request) -> String {
        let arguments = match request.original.as_ref().map_or(&request.arguments, |it| &it.arguments) {
            _ if request.has_secret(&version.machine) => typed_arguments(version, request).canonical(),
            given if given.members().is_empty() => String::new(),
            given => given.canonical(),
        };
        let subject = request.instance.as_deref().unwrap_or(scope);
        let mut id = digest([&*self.sealing_key, &request.caller.name, subject, &request.call, &arguments]);
        id.truncate(CALL_ID_LENGTH);
        id
    }

    /// The id of a call that must not run twice at once: a new one at a gate that runs an effect, or that
    /// changes data by a query's answer.
    pub(super) fn exclusive_call_id(&self, request: &Request, dialogue: &Dialogue) -> Option<String> {
        let name = request.machine.as_deref().filter(|_| request.is_gated() && dialogue.asked.is_none())?;
        let version = &self.deployed(name)?.version;
        let id =
            version.machine.transition_named(&request.call).filter(|&id| !version.only_passes_query(id))?;
        let footprint = version.footprint(id);
        let is_exclusive =
            !footprint.effects.is_empty() || (footprint.changes_data() && !footprint.queries.is_empty());
        is_exclusive.then(|| self.call_id(version, "", request))
    }
}

impl Submission<'_> {
    /// Whether `effect` is this call's own, from an earlier try. Once the call has an `intent`, one that was written
    /// differently but leads to the same effect counts too.
    pub fn repeats(&self, effect: &PendingEffect, intent: Option<&Intent>) -> bool {
        let is_same_effect =
            intent.is_some_and(|it| it.call.name == effect.name && it.arguments == effect.arguments);
        (effect.call_id.is_some() && effect.call_id == self.call_id)
            || (is_same_effect && (effect.original.is_none() || effect.original == self.request.original))
    }
}

/// Whether the caller has yet to learn of `result`.
pub(super) fn is_unseen(request: &Request, result: &Report, revision: Option<i64>, has_effect: bool) -> bool {
    // `revision` may be that of a kept copy, from before the answer.
    let is_latest = result.revision >= revision;
    match request.revision {
        // Knowing that the instance has moved on is not knowing that this effect has run.
        _ if request.is_gated() || (has_effect && result.code().is_none()) => true,
        Some(named) if result.is_ok() => Some(named) < result.revision,
        Some(named) => is_latest || Some(named) <= result.revision,
        None => is_latest || has_effect,
    }
}

/// The revision is no part of it, so a caller that repeats a call with a newer one still gets the first result.
pub(crate) fn receipt_name(version: &Version, scope: &str, request: &Request) -> Option<String> {
    let request_id = request.request_id.as_deref()?;
    let (caller, instance) = (&request.caller, request.instance.as_deref().unwrap_or_default());
    let machine = if request.instance.is_some() { &version.machine.name } else { scope };
    let (roles, arguments) = (caller.roles.join(" "), typed_arguments(version, request).canonical());
    let parts = [&*caller.name, &roles, machine, instance, &request.call, &arguments, request_id];
    Some(format!("request/{}", digest(parts)))
}

/// The arguments in their one spelling, without secrets.
fn typed_arguments(version: &Version, request: &Request) -> Json {
    let machine = &*version.machine;
    let Some(id) = machine.transition_named(&request.call) else { return Json::Null };
    let fields = || machine[id].parameters.iter().map(|parameter| &parameter.field);
    match Reader::for_caller(machine).fields("", &request.arguments, fields()) {
        Ok(values) => fields_to_json(fields(), &values, Secrets::Withhold),
        Err(_) if machine[id].takes_secret() => Json::Null,
        Err(_) => request.arguments.clone(),
    }
}
