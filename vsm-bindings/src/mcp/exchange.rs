//! One request to a server, with the rounds of questions that it takes, until its reply or its time-out.

use std::pin::{Pin, pin};
use std::time::Duration;

use rmcp::model::{
    ClientNotification, ClientRequest, CustomNotification, CustomRequest, GetExtensions, MetaObject,
    RequestMetaObject,
};
use rmcp::service::{PeerRequestOptions, RequestHandle};
use rmcp::{ErrorData, RoleClient, ServiceError};
use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};
use vsm_core::Json;
use vsm_engine::host::{Relay, time_out};

use super::client::Ability;
use super::connection::Connection;
use super::decode::{self, Unreadable};
use super::failure::Failure;
use super::router::CallKey;
use super::{handler, numbers};

const MOST_ROUNDS: usize = 100;
/// Before a round in which the server has asked nothing.
const BETWEEN_ROUNDS: Duration = Duration::from_millis(250);
/// How long the result of a cancelled effect is still waited for, so that a repeat of the call can have it.
const AFTER_CANCELLING: Duration = Duration::from_secs(5);

pub(super) struct Exchange<'e> {
    pub connection: &'e Connection,
    pub key: CallKey,
    pub relay: Option<&'e Relay>,
    pub method: &'e str,
    pub meta: RequestMetaObject,
    pub is_effect: bool,
    pub may_ask_roots: bool,
}

/// Why a request has no result.
pub(super) enum NoResult {
    /// The server's own error.
    Error(ErrorData),
    TooLong,
    TooSlow,
    /// The server has replied with questions, and they got no answer.
    Unanswered,
    Failure(Failure),
}

/// Cancels the request if it is dropped before its reply.
struct Pending(Option<RequestHandle<RoleClient>>);

impl Exchange<'_> {
    pub async fn run(&self, params: &Json, deadline: Instant) -> Result<Json, NoResult> {
        let mut time_out = pin!(time_out(self.relay, deadline));
        let mut result = self.send(numbers::pack_members(params), time_out.as_mut()).await?;
        for _ in 0..MOST_ROUNDS {
            if result.get("resultType").and_then(Json::as_str) != Some("input_required") {
                return Ok(result);
            }
            let answers = tokio::select! {
                biased;
                () = self.cancelled() => return Err(cancelled()),
                () = time_out.as_mut() => return Err(NoResult::TooSlow),
                answers = Box::pin(self.answers(&result)) => answers.ok_or(NoResult::Unanswered)?,
            };
            let mut next = numbers::pack_members(params);
            next.extend(
                (!answers.members().is_empty())
                    .then(|| ("inputResponses".to_owned(), numbers::pack(&answers))),
            );
            next.extend(
                result.get("requestState").map(|state| ("requestState".to_owned(), numbers::pack(state))),
            );
            result = self.send(next, time_out.as_mut()).await.map_err(|problem| match problem {
                // The server may have acted in an earlier round.
                NoResult::Failure(failure) => NoResult::Failure(Failure { may_have_run: true, ..failure }),
                other => other,
            })?;
        }
        Err(NoResult::Unanswered)
    }

    async fn send(
        &self,
        params: serde_json::Map<String, serde_json::Value>,
        mut time_out: Pin<&mut impl Future<Output = ()>>,
    ) -> Result<Json, NoResult> {
        let mut request = ClientRequest::CustomRequest(CustomRequest::new(self.method, Some(params.into())));
        request.extensions_mut().insert(self.key);
        let options = PeerRequestOptions::no_options().with_meta(self.meta.clone());
        let mut pending =
            Pending(Some(self.connection.peer().send_cancellable_request(request, options).await?));
        let Some(handle) = &mut pending.0 else { return Err(NoResult::Unanswered) };
        let reply = tokio::select! {
            biased;
            reply = &mut handle.rx => reply,
            () = time_out.as_mut() => return Err(NoResult::TooSlow),
            () = self.cancelled() => {
                if !self.is_effect || self.connection.cancels_by_closing() {
                    return Err(cancelled());
                }
                // After a cancellation that it knows for one, rmcp would drop the reply.
                let notice = CustomNotification::new("notifications/cancelled", Some(json!({"requestId": handle.id})));
                let late_reply = async {
                    self.connection.peer().send_notification(ClientNotification::CustomNotification(notice)).await.ok();
                    (&mut handle.rx).await
                };
                tokio::time::timeout(AFTER_CANCELLING, late_reply).await.map_err(|_| cancelled())?
            }
        };
        pending.0 = None;
        Ok(decode::result(reply.unwrap_or(Err(ServiceError::TransportClosed))?)?)
    }

    /// `None` if any of the round's questions cannot be put, or gets no answer.
    async fn answers(&self, round: &Json) -> Option<Json> {
        let relay = self.relay.filter(|relay| relay.client().is_some())?;
        let mut asking = JoinSet::new();
        for (key, request) in round.get("inputRequests").map_or(&[][..], Json::members) {
            let method = request.get("method")?.as_str()?.to_owned();
            let params = request.get("params").cloned().unwrap_or(Json::Object(Vec::new()));
            match Ability::for_request(&method, &params)? {
                Ability::Roots if self.may_ask_roots => {}
                Ability::Roots => return None,
                _ if relay.admits_question() => {}
                _ => return None,
            }
            let (key, router, askers) = (key.clone(), self.connection.router.clone(), [relay.clone()]);
            asking.spawn(
                async move { Some((key, handler::ask(&router, &askers, &method, params).await.ok()?)) },
            );
        }
        if asking.is_empty() {
            sleep(BETWEEN_ROUNDS).await;
        }
        let mut answers = Vec::new();
        while let Some(answer) = asking.join_next().await {
            answers.push(answer.ok()??);
        }
        Some(Json::Object(answers))
    }

    async fn cancelled(&self) {
        match self.relay {
            Some(relay) => relay.cancelled().await,
            None => std::future::pending().await,
        }
    }
}

pub(super) fn meta(members: impl IntoIterator<Item = (String, serde_json::Value)>) -> RequestMetaObject {
    RequestMetaObject(MetaObject(members.into_iter().collect()))
}

fn cancelled() -> NoResult {
    NoResult::Failure(Failure {
        keeps_session: true,
        ..Failure::unknown("was told that the caller had cancelled the call")
    })
}

impl From<ServiceError> for NoResult {
    fn from(error: ServiceError) -> Self {
        match error {
            ServiceError::McpError(error) => match Unreadable::of(&error) {
                Some(Unreadable::TooLong) => Self::TooLong,
                Some(_) => Self::Failure(ServiceError::McpError(error).into()),
                None => Self::Error(error),
            },
            other => Self::Failure(other.into()),
        }
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        if let (Some(handle), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(tokio::time::timeout(AFTER_CANCELLING, handle.cancel(None)));
        }
    }
}
