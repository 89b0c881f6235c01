//! vsm as a server's client: it takes the server's notifications and questions to the router.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use rmcp::model::{
    ClientConfig, ClientJsonRpcMessage, ClientResult, CustomResult, ErrorCode, GetExtensions, GetMeta,
    JsonRpcMessage, ServerJsonRpcMessage, ServerNotification, ServerRequest,
};
use rmcp::service::{InboundStreamOrigin, NotificationContext, RequestContext};
use rmcp::transport::Transport;
use rmcp::{ErrorData, RoleClient, Service};
use tokio::sync::watch;
use vsm_core::Json;
use vsm_engine::host::Relay;
use vsm_engine::lock;

use super::client::Ability;
use super::router::{CallKey, Router, Topic};
use super::{decode, numbers};

pub(super) struct Handler {
    pub config: ClientConfig,
    pub router: Arc<Router>,
    pub roots: Arc<Roots>,
}

/// A server may ask for roots at any time. The request has none of its words, so any call can carry it.
#[derive(Default)]
pub(super) struct Roots {
    /// The latest call that may give its roots.
    pub relay: Mutex<Option<Relay>>,
    /// The version that the server has been told of. It is empty after a request that got no answer.
    pub version: Mutex<Option<String>>,
    /// How many requests have come, and how many have been answered.
    pub requests: watch::Sender<(u64, u64)>,
}

/// Wraps a transport. rmcp handles each message in a task of its own, which would lose their order, and with it the
/// calls that were under way when one came.
pub(super) struct Routed<T> {
    pub transport: T,
    pub router: Arc<Router>,
    pub roots: Arc<Roots>,
}

#[derive(Clone)]
struct Question {
    method: String,
    params: Json,
    askers: Vec<Relay>,
}

/// Puts a question to the first of `askers` whose caller is still there.
pub(super) async fn ask(
    router: &Router,
    askers: &[Relay],
    method: &str,
    params: Json,
) -> Result<Json, ErrorData> {
    let has_words = Ability::for_request(method, &params) != Some(Ability::Roots);
    let _pauses: Vec<_> = askers.iter().filter(|_| has_words).map(Relay::begin_question).collect();
    let link = params.get("elicitationId").and_then(Json::as_str).map(str::to_owned);
    let question = router.notice(method, if has_words { params } else { Json::Object(Vec::new()) });
    for relay in askers {
        link.as_ref().inspect(|id| router.note_link(id, relay));
        let Some(answer) = relay.ask(question.clone()).await else { continue };
        return match (answer.get("result"), answer.get("error")) {
            (Some(result), _) => Ok(result.clone()),
            (_, error) => Err(serde_json::from_value(error.cloned().unwrap_or_default().into_serde())
                .unwrap_or_else(|_| unanswered())),
        };
    }
    Err(unanswered())
}

fn unanswered() -> ErrorData {
    ErrorData::new(ErrorCode::METHOD_NOT_FOUND, "this question cannot be put to the client", None)
}

impl Service<RoleClient> for Handler {
    async fn handle_request(
        &self,
        request: ServerRequest,
        mut context: RequestContext<RoleClient>,
    ) -> Result<ClientResult, ErrorData> {
        let Some(Question { method, params, askers }) = context.extensions.remove() else {
            return match request {
                ServerRequest::PingRequest(_) => Ok(ClientResult::empty(())),
                other => Err(ErrorData::new(ErrorCode::METHOD_NOT_FOUND, other.method().to_owned(), None)),
            };
        };
        let is_for_roots = Ability::for_request(&method, &params) == Some(Ability::Roots);
        let answer = tokio::select! {
            answer = ask(&self.router, &askers, &method, params) => answer,
            () = context.ct.cancelled() => Err(unanswered()),
        };
        if is_for_roots {
            if answer.is_err() {
                *lock(&self.roots.version) = Some(String::new());
            }
            self.roots.requests.send_modify(|(_, answered)| *answered += 1);
        }
        Ok(ClientResult::CustomResult(CustomResult(numbers::pack(&answer?))))
    }

    async fn handle_notification(
        &self,
        _: ServerNotification,
        _: NotificationContext<RoleClient>,
    ) -> Result<(), ErrorData> {
        Ok(())
    }

    fn get_info(&self) -> ClientConfig {
        self.config.clone()
    }
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for Routed<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        if let JsonRpcMessage::Request(sent) = &message
            && let Some(key) = sent.request.extensions().get::<CallKey>()
        {
            self.router.note_sent(*key, sent.id.clone(), sent.request.get_meta().get_progress_token());
        }
        self.transport.send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        let mut message = self.transport.receive().await?;
        match &mut message {
            JsonRpcMessage::Notification(received) => self.route(&received.notification),
            JsonRpcMessage::Request(received) => {
                if let Some(question) = self.question(&received.request) {
                    received.request.extensions_mut().insert(question);
                }
            }
            JsonRpcMessage::Response(response) => self.router.note_reply(&response.id),
            JsonRpcMessage::Error(error) => error.id.iter().for_each(|id| self.router.note_reply(id)),
        }
        Some(message)
    }

    fn close(&mut self) -> impl Future<Output = Result<(), T::Error>> + Send {
        self.transport.close()
    }
}

impl<T> Routed<T> {
    fn route(&self, notification: &ServerNotification) {
        let router = &self.router;
        let params = || {
            let whole = Json::from(serde_json::to_value(notification).unwrap_or_default());
            whole.get("params").cloned().unwrap_or_default()
        };
        match notification {
            ServerNotification::ProgressNotification(it) => {
                router.progress(&it.params.progress_token, params())
            }
            ServerNotification::ResourceUpdatedNotification(it) => {
                router.changed(&Topic::Resource(it.params.uri.clone()))
            }
            ServerNotification::ResourceListChangedNotification(_) => router.changed(&Topic::ResourceList),
            ServerNotification::PromptListChangedNotification(_) => router.changed(&Topic::PromptList),
            ServerNotification::ToolListChangedNotification(_) => {
                router.has_new_tools.store(true, Ordering::Relaxed)
            }
            ServerNotification::LoggingMessageNotification(_) => router.log(params()),
            ServerNotification::CustomNotification(it)
                if it.method == "notifications/elicitation/complete" =>
            {
                router
                    .link_completed(params().get("elicitationId").and_then(Json::as_str).unwrap_or_default());
            }
            _ => {}
        }
    }

    fn question(&self, request: &ServerRequest) -> Option<Question> {
        let (method, params) = decode::question(request)?;
        let askers = if Ability::for_request(&method, &params)? == Ability::Roots {
            self.roots.requests.send_modify(|(come, _)| *come += 1);
            // Another call may still be under way where the latest has ended.
            let latest = lock(&self.roots.relay).clone();
            let others = if latest.is_some() { self.router.running() } else { Vec::new() };
            latest.into_iter().chain(others).collect()
        } else {
            match request.extensions().get() {
                Some(InboundStreamOrigin::OutboundRequest(id)) => self.router.askers(Some(id)),
                _ => self.router.askers(None),
            }
        };
        Some(Question { method, params, askers })
    }
}
