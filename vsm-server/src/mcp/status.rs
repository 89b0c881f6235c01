//! `vsm_status`: where an instance stands, what stands in the way of each other call, and who is awaited.

use vsm_core::Json;
use vsm_core::eval::{RefusalCode, obstacle};
use vsm_core::model::TransitionId;
use vsm_core::show::alternatives;
use vsm_engine::driver::{Pending, PendingKind};
use vsm_engine::engine::{Caller, Error, Instance, Report};

use super::Tools;
use super::envelope::Envelope;

/// Of the calls that are blocked only by the state, no more than this are listed.
const MOST_OF_OTHER_STATES: usize = 30;

impl Tools {
    pub(super) async fn status(&self, caller: &Caller, envelope: &Envelope) -> Result<Report, Error> {
        let id = envelope.instance.as_deref().unwrap_or_default();
        loop {
            let report = self.engine.status(caller, id).await?;
            let found = if report.is_ok() { self.engine.load(id).await? } else { None };
            let Some(instance) = found else { return Ok(report) };
            if report.revision != Some(instance.revision) {
                continue;
            }
            let person = Caller::new(&caller.name, ["user"]);
            let waiting = self.engine.pending_on(&person, id).await?;
            let waiting: Vec<_> =
                waiting.iter().filter(|it| it.kind != PendingKind::Step).map(describe).collect();
            let report = report.with("blocked", Json::Array(blocked(&instance)));
            if waiting.is_empty() {
                return Ok(report);
            }
            return Ok(report.with("awaiting", Json::Array(waiting)));
        }
    }
}

fn describe(pending: &Pending) -> Json {
    let place = match &pending.url {
        Some(url) => ("url", url.as_str().into()),
        None => ("pending", pending.id.as_str().into()),
    };
    Json::object([
        ("call", pending.call.as_str().into()),
        ("question", pending.prompt.as_str().into()),
        place,
    ])
}

/// The reasons come from visible data alone, so a call that only hidden data would refuse is not here.
fn blocked(instance: &Instance) -> Vec<Json> {
    let (machine, configuration) = (instance.machine(), &instance.configuration);
    let entry = |id: TransitionId, code: RefusalCode, message: String| {
        let call = machine[id].json_name.as_str().into();
        Json::object([("call", call), ("code", code.as_str().into()), ("message", message.into())])
    };
    let here = machine.transitions_from(configuration.state).filter_map(|id| match instance.held_by(id) {
        Some((code, effect)) => Some(entry(id, code, format!("the outcome of `{effect}` is not known yet"))),
        None => Some(entry(id, RefusalCode::Guard, obstacle(machine, configuration, id)?)),
    });
    let is_elsewhere =
        |&id: &TransitionId| id != TransitionId::START && !machine[id].sources.contains(&configuration.state);
    let elsewhere = machine.transition_ids().filter(is_elsewhere).take(MOST_OF_OTHER_STATES).map(|id| {
        let sources =
            alternatives(machine[id].sources.iter().map(|&state| format!("`{}`", machine[state].name)));
        entry(id, RefusalCode::WrongState, format!("only in {sources}"))
    });
    here.chain(elsewhere).collect()
}
