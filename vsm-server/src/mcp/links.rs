//! URL mode in revision 2025-11-25, where the server tells the client that a link is finished.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rmcp::model::{
    CallToolResponse, CustomNotification, ElicitRequestParams, ErrorCode, ProtocolVersion, ServerNotification,
};
use rmcp::{ErrorData, Peer, RoleServer};
use serde_json::json;
use tokio::time::Instant;
use vsm_core::eval::RefusalCode;
use vsm_core::form::Surveyor;
use vsm_core::model::{Target, TransitionId};
use vsm_engine::driver::{Kind, Question, Watch, link_of};
use vsm_engine::engine::{Error, Report};
use vsm_engine::lock;

use super::{ToolCall, Tools, respond};

const URL_ELICITATION_REQUIRED: ErrorCode = ErrorCode(-32042);
/// After this, a client that has heard nothing has to look for itself.
const LONGEST_WATCH: Duration = Duration::from_secs(3600);
const CLIENT_CHECK_INTERVAL: Duration = Duration::from_secs(5);

/// The one notification that a client gets about a link that it has begun.
#[derive(Clone)]
pub(super) struct LinkNotifier {
    id: String,
    watch: Watch,
    peer: Peer<RoleServer>,
    is_announced: Arc<AtomicBool>,
}

/// By caller and instance, the revision at which the person was sent to a link, and when.
#[derive(Default)]
pub(super) struct OpenedLinks(Mutex<HashMap<(String, String), (i64, Instant)>>);

pub(super) fn url_elicitation(question: &Question) -> Option<ElicitRequestParams> {
    let Kind::Link { url, id } = question.kind.clone() else { return None };
    let message = question.form.message.clone();
    Some(ElicitRequestParams::UrlElicitationParams { meta: None, message, url, elicitation_id: id })
}

impl LinkNotifier {
    /// Watches in the background, since the call may return long before the person is done.
    pub(super) fn await_for(question: &Question, peer: &Peer<RoleServer>) -> Option<Self> {
        let (Kind::Link { id, .. }, Some(watch)) = (&question.kind, &question.watch) else { return None };
        let completion =
            Self { id: id.clone(), watch: watch.clone(), peer: peer.clone(), is_announced: Arc::default() };
        tokio::spawn(completion.clone().watch());
        Some(completion)
    }

    pub(super) async fn announce_if_over(&self) {
        if !self.is_announced.load(Ordering::Relaxed)
            && self.watch.wait(Duration::ZERO).await.unwrap_or(false)
        {
            self.announce().await;
        }
    }

    async fn watch(self) {
        let began = Instant::now();
        while began.elapsed() < LONGEST_WATCH
            && !(self.peer.is_transport_closed() || self.watch.is_closing())
            && !self.is_announced.load(Ordering::Relaxed)
        {
            match self.watch.wait(CLIENT_CHECK_INTERVAL).await {
                Ok(true) => return self.announce().await,
                Ok(false) => {}
                Err(_) => tokio::time::sleep(CLIENT_CHECK_INTERVAL).await,
            }
        }
    }

    async fn announce(&self) {
        if !self.is_announced.swap(true, Ordering::Relaxed) {
            let params = Some(json!({"elicitationId": self.id}));
            let note = CustomNotification::new("notifications/elicitation/complete", params);
            // A client that has gone needs no news.
            self.peer.send_notification(ServerNotification::CustomNotification(note)).await.ok();
        }
    }
}

impl OpenedLinks {
    pub(super) fn note(&self, caller: &str, report: &Report) {
        let mut all = lock(&self.0);
        all.retain(|_, (_, opened_at)| opened_at.elapsed() < LONGEST_WATCH);
        if let Some((id, revision)) = report.instance.as_deref().zip(report.revision) {
            all.insert((caller.to_owned(), id.to_owned()), (revision, Instant::now()));
        }
    }

    fn is_open(&self, caller: &str, report: &Report) -> bool {
        let key = (caller.to_owned(), report.instance.clone().unwrap_or_default());
        lock(&self.0).get(&key).is_some_and(|(revision, _)| Some(*revision) == report.revision)
    }
}

impl Tools {
    /// A call that comes too early only because the person is not done at a link is error -32042, which
    /// tells the client to call again when it hears that they are. Any other refusal is a result.
    pub(super) async fn refuse_or_require_link(
        &self,
        call: ToolCall<'_>,
        transition: &str,
        report: Report,
    ) -> Result<CallToolResponse, ErrorData> {
        let modes = call.context.client_capabilities().and_then(|capabilities| capabilities.elicitation);
        let is_due = report.code() == Some(RefusalCode::WrongState)
            && call.context.protocol_version() == Some(ProtocolVersion::V_2025_11_25)
            && modes.is_some_and(|modes| modes.supports_url())
            && self.opened_links.is_open(&call.caller.name, &report);
        let link = if is_due { self.link_towards(transition, &report).await } else { Ok(None) };
        let Ok(Some(question)) = link else { return Ok(respond(Ok(report))) };
        LinkNotifier::await_for(&question, &call.context.peer);
        let message = format!("`{transition}` must wait until the person has finished at the link");
        let data = json!({"elicitations": [url_elicitation(&question)]});
        Err(ErrorData::new(URL_ELICITATION_REQUIRED, message, Some(data)))
    }

    /// The link of a `#[url]` step that leads from where the instance is to a source of `transition`.
    async fn link_towards(&self, transition: &str, report: &Report) -> Result<Option<Question>, Error> {
        let Some(instance) = self.engine.load(report.instance.as_deref().unwrap_or_default()).await? else {
            return Ok(None);
        };
        let (machine, configuration) = (instance.machine(), &instance.configuration);
        let sources = machine.transition_named(transition).map_or(&[][..], |id| &machine[id].sources);
        let leads_there = |id: &TransitionId| {
            sources.iter().any(|&state| machine[*id].targets.contains(&Target::State(state)))
        };
        let mut steps = instance.next().into_iter().filter(leads_there);
        let surveyor =
            Surveyor { machine, configuration: Some(configuration), styles: &["human"], takes_nested: false };
        Ok(steps.find_map(|id| {
            let watch = Watch::for_step(&self.engine, &instance);
            Some(Question::link(surveyor.invitation(id), link_of(machine, configuration, id)?, watch))
        }))
    }
}
