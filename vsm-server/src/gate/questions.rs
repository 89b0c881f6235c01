//! A server's own questions, marked so that none can pass for one of vsm's.
//!
//! Their answers go straight back to the server. No interview ever hears one, so none can count as a yes.

use rmcp::model::{CustomRequest, MetaObject, ProtocolVersion, RequestMetaObject, ServerRequest};
use rmcp::service::PeerRequestOptions;
use rmcp::{Peer, RoleServer, ServiceError};
use tokio::sync::oneshot;
use uuid::Uuid;
use vsm_core::Json;
use vsm_core::show::visible;

/// In a question's `_meta`, the name of the server that asks.
const SERVER: &str = "vsm/server";

pub(super) fn method_and_params(message: &Json) -> (&str, &Json) {
    (
        message.get("method").and_then(Json::as_str).unwrap_or_default(),
        message.get("params").unwrap_or(&Json::Null),
    )
}

/// The question's parameters, for a client of this version.
pub(super) fn marked(question: &Json, version: &ProtocolVersion) -> Json {
    let (method, params) = method_and_params(question);
    let server = question.get("server").and_then(Json::as_str).unwrap_or_default();
    let meta = params.get("_meta").map_or(&[][..], Json::members).iter();
    let meta = meta.filter(|(key, _)| !key.starts_with("vsm/") && key != "progressToken").cloned();
    let mut params =
        with(params.clone(), "_meta", Some(Json::object(meta.chain([(SERVER.to_owned(), server.into())]))));
    // The gate offers no tasks. And the client's context holds other servers' results, which no rule would see go.
    for name in ["task", "includeContext"] {
        params = with(params, name, None);
    }
    if method != "elicitation/create" {
        return params;
    }
    params = with_marked_message(params, server);
    match params.get("mode").and_then(Json::as_str) {
        Some("url") if version.has_initialize() => with_own_link_id(params),
        Some("url") => with(params, "elicitationId", None),
        _ if *version < ProtocolVersion::V_2025_11_25 => with(params, "mode", None),
        _ => params,
    }
}

pub(super) fn with_marked_message(params: Json, server: &str) -> Json {
    let message = params.get("message").and_then(Json::as_str).unwrap_or_default();
    let message = format!("The server `{}` asks this, not vsm:\n{message}", visible(server));
    with(params, "message", Some(message.into()))
}

/// A server must not be able to say that one of vsm's links has been finished.
pub(super) fn with_own_link_id(params: Json) -> Json {
    let id = params
        .get("elicitationId")
        .and_then(Json::as_str)
        .map_or_else(|| Uuid::new_v4().to_string(), str::to_owned);
    with(params, "elicitationId", Some(format!("server:{id}").into()))
}

/// Sets a member of an object in its place, or takes it out.
pub(super) fn with(object: Json, name: &str, value: Option<Json>) -> Json {
    let Json::Object(mut members) = object else { return object };
    let position = members.iter().position(|(own, _)| own == name).unwrap_or(members.len());
    members.retain(|(own, _)| own != name);
    if let Some(value) = value {
        members.insert(position, (name.to_owned(), value));
    }
    Json::Object(members)
}

/// Sends the request to a legacy client, and leaves a task to wait for the answer until `is_over`.
pub(super) async fn push(
    peer: &Peer<RoleServer>,
    (method, params): (&str, Json),
    mut answer: oneshot::Sender<Json>,
    is_over: impl Future<Output = ()> + Send + 'static,
) {
    let meta = params.get("_meta").map_or(&[][..], Json::members).iter();
    let meta = RequestMetaObject(MetaObject(
        meta.map(|(key, value)| (key.clone(), value.clone().into_serde())).collect(),
    ));
    let request = CustomRequest::new(method, Some(with(params, "_meta", None).into_serde()));
    let options = PeerRequestOptions::no_options().with_meta(meta);
    let Ok(mut handle) = peer.send_cancellable_request(ServerRequest::CustomRequest(request), options).await
    else {
        return;
    };
    tokio::spawn(async move {
        let reply = tokio::select! {
            reply = &mut handle.rx => Some(reply),
            () = answer.closed() => None,
            () = is_over => None,
        };
        let member = match reply {
            Some(Ok(Ok(result))) => ("result", serde_json::to_value(result)),
            Some(Ok(Err(ServiceError::McpError(error)))) => ("error", serde_json::to_value(error)),
            Some(_) => return,
            None => {
                drop(answer);
                // Otherwise the form would stay open, with nobody to hear its answer.
                return drop(handle.cancel(Some("the server is no longer waiting".to_owned())).await);
            }
        };
        answer.send(Json::object([(member.0, member.1.unwrap_or_default().into())])).ok();
    });
}
