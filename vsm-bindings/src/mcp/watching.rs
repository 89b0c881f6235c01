//! Subscriptions at a server, which last until the caller ends them.

use std::sync::Arc;
use std::time::Duration;

use rmcp::ServiceError;
use rmcp::model::{ClientRequest, CustomRequest, SubscriptionFilter};
use serde_json::json;
use tokio::time::{Instant, timeout, timeout_at};
use vsm_core::Json;
use vsm_engine::host::{Access, Relay};

use super::connection::Connection;
use super::exchange::{Exchange, NoResult};
use super::pinned::Method;
use super::router::Topic;

const UNSUBSCRIBE_TIME: Duration = Duration::from_secs(5);

/// Makes the request. After a list or a subscription, the caller also hears of changes.
pub(super) async fn request(
    exchange: &Exchange<'_>,
    (method, params): (Method, &Json),
    hears_list_changes: bool,
    deadline: Instant,
) -> Result<Json, NoResult> {
    let connection = exchange.connection;
    let announces = |capability| hears_list_changes && connection.declares(capability);
    let topic = match (method, params.get("uri").and_then(Json::as_str)) {
        (Method::Subscribe, Some(uri)) => Some(Topic::Resource(uri.to_owned())),
        (Method::ListResources, _) if announces("/resources/listChanged") => Some(Topic::ResourceList),
        (Method::ListPrompts, _) if announces("/prompts/listChanged") => Some(Topic::PromptList),
        _ => None,
    };
    // The watch begins first, since a change may follow the reply at once.
    let watching = match topic.zip(exchange.relay.filter(|relay| relay.access() != Access::Closed)) {
        Some((topic, relay)) => timeout_at(deadline, watch(connection, topic, relay)).await,
        None => Ok(Ok(())),
    };
    if method == Method::Subscribe && connection.is_modern() {
        watching.map_err(|_| NoResult::TooSlow)??;
        return Ok(Json::Object(Vec::new()));
    }
    exchange.run(params, deadline).await
}

async fn watch(connection: &Connection, topic: Topic, relay: &Relay) -> Result<(), ServiceError> {
    let (peer, router, relay) = (connection.peer().clone(), Arc::clone(&connection.router), relay.clone());
    let (key, mut closed) = (router.watch(topic.clone(), relay.clone()), connection.closed.subscribe());
    let mut stream = None;
    if connection.is_modern() {
        let filter = SubscriptionFilter::builder();
        let filter = match &topic {
            Topic::Resource(uri) => filter.resource_subscriptions([uri]),
            Topic::ResourceList => filter.resources_list_changed(),
            Topic::PromptList => filter.prompts_list_changed(),
        };
        stream = Some(peer.listen(filter.build()).await.inspect_err(|_| {
            router.unwatch(key, &topic);
        })?);
    }
    tokio::spawn(async move {
        // The router has seen each notification already.
        let drain = async {
            if let Some(stream) = &mut stream {
                while let Ok(Some(_)) = stream.next().await {}
            }
            closed.changed().await.ok();
        };
        tokio::select! {
            () = relay.cancelled() => {}
            () = drain => return,
        }
        match (router.unwatch(key, &topic), topic, stream) {
            (_, _, Some(mut stream)) => drop(timeout(UNSUBSCRIBE_TIME, stream.cancel()).await),
            (true, Topic::Resource(uri), None) => {
                let request = CustomRequest::new("resources/unsubscribe", Some(json!({"uri": uri})));
                timeout(UNSUBSCRIBE_TIME, peer.send_request(ClientRequest::CustomRequest(request)))
                    .await
                    .ok();
            }
            _ => {}
        }
    });
    Ok(())
}
