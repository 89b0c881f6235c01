//! Gives a client what the host says during its call: progress, log messages, updates and questions.
#![expect(deprecated, reason = "clients still use logging")]

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rmcp::model::{
    CustomNotification, InputResponses, LoggingLevel, ProgressNotificationParam, ProgressToken,
    ProtocolVersion, ServerNotification,
};
use rmcp::service::{RequestContext, SubscriptionSink};
use rmcp::{Peer, RoleServer};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use vsm_bindings::mcp::client::{Ability, Client};
use vsm_core::Json;
use vsm_engine::engine::Engine;
use vsm_engine::host::{Link, Message};
use vsm_engine::lock;

use super::{GateServer, questions};
use crate::mcp::is_private;
use crate::wire;

/// Beyond this many that wait or are held, notices are dropped.
const MOST_MESSAGES: usize = 1024;
/// vsm's transport learns of a cancellation just before rmcp does.
const CANCELLATION_LAG: Duration = Duration::from_millis(200);
const LOOK_AT_ENGINE: Duration = Duration::from_millis(250);

pub(super) struct Relaying {
    /// Cancelled once the client can no longer get the result.
    pub abandoned: CancellationToken,
    /// Cancelled once the host has reported progress.
    pub has_progress: CancellationToken,
    recipient: Recipient,
    /// `None` once the step has ended, so that the channel closes when the host lets go of it.
    link: Option<Link>,
    messages: mpsc::Receiver<Message>,
    cancelled: CancellationToken,
    /// `None` once they have been released.
    held: Option<Vec<Json>>,
    /// Those that a modern client is yet to answer, by their keys.
    questions: Vec<(String, Json, oneshot::Sender<Json>)>,
    /// Counts the questions, and the progress that has no words.
    count: u32,
    must_call_again: bool,
}

/// The client, as its present request shows it.
struct Recipient {
    engine: Arc<Engine>,
    peer: Peer<RoleServer>,
    version: ProtocolVersion,
    abilities: BTreeSet<Ability>,
    /// Whether a modern client can be asked anything during this kind of request.
    has_rounds: bool,
    progress_token: Option<ProgressToken>,
    log_level: Arc<Mutex<Option<LoggingLevel>>>,
    /// Where a modern client hears of updates.
    sink: Option<SubscriptionSink>,
    time_to_answer: Duration,
}

impl Relaying {
    pub fn new(server: &GateServer, context: &RequestContext<RoleServer>, has_rounds: bool) -> Self {
        let version = context.protocol_version().unwrap_or(ProtocolVersion::V_2025_06_18);
        let is_legacy = version.has_initialize();
        let mut abilities =
            context.client_capabilities().map(|it| Ability::declared_in(&it)).unwrap_or_default();
        if server.gate.settings.never_elicits {
            abilities.retain(|ability| ![Ability::Form, Ability::Url].contains(ability));
        }
        if is_legacy && !abilities.is_empty() && !is_private(&context.extensions) {
            abilities.clear();
        }
        let log_level = if is_legacy {
            server.session.log_level.clone()
        } else {
            Arc::new(context.meta.log_level().into())
        };
        let is_for_server = |key: &str| {
            key != "progressToken" && !key.starts_with("io.modelcontextprotocol/") && !key.starts_with("vsm/")
        };
        let client = Client {
            abilities: abilities.clone(),
            log_level: *lock(&log_level),
            roots_version: if is_legacy {
                lock(&server.session.roots_version).clone()
            } else {
                "modern".to_owned()
            },
            hears_list_changes: is_legacy,
            meta: context.meta.0.0.clone().into_iter().filter(|(key, _)| is_for_server(key)).collect(),
        };
        let ((sender, messages), cancelled) = (mpsc::channel(MOST_MESSAGES), CancellationToken::new());
        let link = Link {
            client: Arc::new(client.to_json()),
            messages: sender,
            cancelled: cancelled.clone(),
            is_noted: false,
        };
        let recipient = Recipient {
            engine: server.gate.engine.clone(),
            peer: context.peer.clone(),
            version,
            abilities,
            has_rounds,
            progress_token: context.meta.get_progress_token(),
            log_level,
            sink: None,
            time_to_answer: server.gate.sealer.lifetime,
        };
        Self {
            abandoned: CancellationToken::new(),
            has_progress: CancellationToken::new(),
            recipient,
            link: Some(link),
            messages,
            cancelled,
            held: Some(Vec::new()),
            questions: Vec::new(),
            count: 0,
            must_call_again: false,
        }
    }

    pub fn with_sink(mut self, sink: &SubscriptionSink) -> Self {
        self.recipient.sink = Some(sink.clone());
        self
    }

    /// Cancelling it tells the host to stop, and ends any subscription that the step has made.
    pub fn cancellation(&self) -> CancellationToken {
        self.cancelled.clone()
    }

    pub fn link(&self, is_noted: bool) -> Option<Link> {
        self.link.clone().map(|link| Link { is_noted, ..link })
    }

    /// Whether any question can be put during this request.
    pub fn may_ask(&self) -> bool {
        self.recipient.has_rounds || self.is_legacy()
    }

    /// Whether a question was turned away because the step had yet to note the read.
    pub fn take_call_again(&mut self) -> bool {
        std::mem::take(&mut self.must_call_again)
    }

    /// Ends after `has_ended`, or as soon as there are questions for a modern client.
    pub async fn pass_on(&mut self, context: &RequestContext<RoleServer>, has_ended: &CancellationToken) {
        loop {
            self.questions.retain(|(.., answer)| !answer.is_closed() && !self.abandoned.is_cancelled());
            if !self.questions.is_empty() {
                // Those of one round of the server's come at almost the same time.
                timeout(Duration::from_millis(5), has_ended.cancelled()).await.ok();
                return self.drain().await;
            }
            tokio::select! {
                biased;
                () = has_ended.cancelled() => return self.drain().await,
                () = wire::abandoned(context), if !self.abandoned.is_cancelled() => self.abandon(context).await,
                Some(message) = self.messages.recv() => self.deliver(message).await,
            }
        }
    }

    pub fn input_requests(&self) -> Json {
        Json::object(self.questions.iter().map(|(key, request, _)| (key.as_str(), request.clone())))
    }

    /// Goes on in a modern client's next request. A question that it has not answered is put again.
    pub fn resume(&mut self, next: Self, responses: Option<InputResponses>) {
        self.recipient = next.recipient;
        for (key, response) in responses.into_iter().flatten() {
            for (.., answer) in self.questions.extract_if(.., |(own, ..)| *own == key) {
                answer.send(Json::object([("result", response.clone().into())])).ok();
            }
        }
    }

    /// Releases the held notices if the caller gets the host's answer, and goes on with what the host says later.
    pub async fn finish(mut self, has_answer: bool) {
        if has_answer {
            for notice in self.held.take().into_iter().flatten() {
                self.notify(notice).await;
            }
        }
        (self.link, self.recipient.progress_token, self.recipient.has_rounds) = (None, None, false);
        self.questions.clear();
        if self.is_legacy() || self.recipient.sink.is_some() {
            tokio::spawn(async move {
                while let Some(message) = self.messages.recv().await {
                    self.deliver(message).await;
                }
            });
        }
    }

    fn is_legacy(&self) -> bool {
        self.recipient.version.has_initialize()
    }

    /// The host is told to stop only if the client has asked for that. One that is cut off may repeat its call.
    async fn abandon(&self, context: &RequestContext<RoleServer>) {
        self.abandoned.cancel();
        let has_closed_stream =
            !self.is_legacy() && context.extensions.get::<http::request::Parts>().is_some();
        let is_cancelled = has_closed_stream
            || (timeout(CANCELLATION_LAG, context.ct.cancelled()).await.is_ok()
                && !context.peer.is_transport_closed());
        if is_cancelled && !self.recipient.engine.is_closing() {
            self.cancelled.cancel();
        }
    }

    async fn drain(&mut self) {
        for _ in 0..self.messages.len() {
            if let Ok(message) = self.messages.try_recv() {
                self.deliver(message).await;
            }
        }
    }

    async fn deliver(&mut self, message: Message) {
        match (message, &mut self.held) {
            (Message::HeldNotice(notice), Some(held)) => {
                held.extend((held.len() < MOST_MESSAGES).then_some(notice))
            }
            (Message::Notice(notice) | Message::HeldNotice(notice), _) => self.notify(notice).await,
            (Message::Working, _) => {
                self.count += 1;
                self.report_progress(Json::object([("progress", Json::number(self.count))])).await;
            }
            (Message::Question(question, answer), _) => self.ask(&question, answer).await,
            (Message::CallAgain, _) => self.must_call_again = true,
        }
    }

    async fn notify(&self, notice: Json) {
        let Recipient { peer, sink, log_level, .. } = &self.recipient;
        let (method, params) = questions::method_and_params(&notice);
        let params = match method {
            "notifications/progress" => return self.report_progress(params.clone()).await,
            "notifications/message" => {
                let level =
                    params.get("level").and_then(|it| serde_json::from_value(it.clone().into_serde()).ok());
                let is_wanted = match (*lock(log_level), level) {
                    (Some(least), Some(level)) => severity(level) >= severity(least),
                    _ => self.is_legacy(),
                };
                if !is_wanted {
                    return;
                }
                params.clone()
            }
            "notifications/elicitation/complete" if self.is_legacy() => {
                questions::with_own_link_id(params.clone())
            }
            "notifications/elicitation/complete" => return,
            _ => params.clone(),
        };
        let params = Some(params.into_serde());
        match sink {
            None => drop(
                peer.send_notification(ServerNotification::CustomNotification(CustomNotification::new(
                    method, params,
                )))
                .await,
            ),
            Some(sink) => {
                if let Some(uri) = params.as_ref().and_then(|params| params.get("uri")?.as_str()) {
                    sink.notify_resource_updated(uri).await.ok();
                }
            }
        }
    }

    async fn report_progress(&self, params: Json) {
        let Some(token) = &self.recipient.progress_token else { return };
        self.has_progress.cancel();
        let mut params = params.into_serde();
        if let Some(members) = params.as_object_mut() {
            members.insert("progressToken".to_owned(), serde_json::json!(token));
        }
        if let Ok(params) = serde_json::from_value::<ProgressNotificationParam>(params) {
            self.recipient.peer.notify_progress(params).await.ok();
        }
    }

    /// Dropping `answer` tells the host that this call cannot carry the question.
    async fn ask(&mut self, question: &Json, answer: oneshot::Sender<Json>) {
        let Recipient { engine, peer, version, abilities, time_to_answer, .. } = &self.recipient;
        let (method, params) = questions::method_and_params(question);
        let is_able =
            Ability::for_request(method, params).is_some_and(|ability| abilities.contains(&ability));
        if !is_able || !self.may_ask() {
            return;
        }
        let params = questions::marked(question, version);
        if self.is_legacy() {
            // Roots belong to the session, and not to the call that happens to carry the request.
            let cancelled =
                if method == "roots/list" { CancellationToken::new() } else { self.cancelled.clone() };
            let (engine, time_to_answer) = (engine.clone(), *time_to_answer);
            let is_over = async move {
                tokio::select! {
                    () = cancelled.cancelled() => {}
                    () = closing(&engine) => {}
                    () = sleep(time_to_answer) => {}
                }
            };
            return questions::push(peer, (method, params), answer, is_over).await;
        }
        self.count += 1;
        let request = Json::object([("method", method.into()), ("params", params)]);
        self.questions.push((format!("server_{}", self.count), request, answer));
    }
}

/// Ends once the engine has begun to close.
pub(super) async fn closing(engine: &Engine) {
    while !engine.is_closing() {
        sleep(LOOK_AT_ENGINE).await;
    }
}

fn severity(level: LoggingLevel) -> usize {
    use LoggingLevel::{Alert, Critical, Debug, Emergency, Error, Info, Notice, Warning};
    [Debug, Info, Notice, Warning, Error, Critical, Alert, Emergency]
        .iter()
        .take_while(|it| **it != level)
        .count()
}
