//! Finds the caller for what a server sends of its own accord: progress, log messages, updates and questions.
//!
//! Only progress names its call, and over HTTP a question does. Anything else could belong to any call on the
//! connection, so it passes only where it could pass for each of them.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rmcp::model::{ProgressToken, RequestId};
use vsm_core::Json;
use vsm_engine::host::{Access, HostRequest, Relay};
use vsm_engine::lock;

use crate::credentials::Credentials;

/// How long a call that vsm has given up on is still taken to be running at the server.
const ABANDONED_TIME: Duration = Duration::from_secs(60);
const MOST_OPEN_LINKS: usize = 64;

pub(super) struct Router {
    pub server: String,
    pub credentials: Arc<Credentials>,
    /// Set when the server says that its tools have changed.
    pub has_new_tools: AtomicBool,
    state: Mutex<State>,
    next_key: AtomicU64,
}

#[derive(Default)]
struct State {
    calls: Vec<Call>,
    first_caller: Option<String>,
    /// The latest call's, if everything may pass for it. It gets what the server sends between calls.
    idle: Option<Relay>,
    /// Whether the server has done anything that its log must not tell the next caller of.
    is_log_withheld: bool,
    watchers: Vec<Watcher>,
    /// Who was sent to each link of the server's.
    links: Vec<(String, Relay)>,
}

struct Call {
    key: CallKey,
    caller: String,
    name: String,
    relay: Relay,
    sent: Option<(RequestId, Option<ProgressToken>)>,
    abandoned_at: Option<Instant>,
}

struct Watcher {
    key: CallKey,
    topic: Topic,
    relay: Relay,
}

/// What a caller has asked to hear of.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Topic {
    Resource(String),
    ResourceList,
    PromptList,
}

/// It travels in a request's extensions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct CallKey(u64);

/// Keeps a call in the router while it is under way.
pub(super) struct Registration<'r> {
    router: &'r Router,
    pub key: CallKey,
    pub has_reply: bool,
    pub has_succeeded: bool,
}

impl Router {
    pub fn new(server: &str, credentials: Arc<Credentials>) -> Self {
        let (state, next_key) = (Mutex::default(), AtomicU64::new(0));
        Self { server: server.to_owned(), credentials, has_new_tools: false.into(), state, next_key }
    }

    pub fn register(&self, request: &HostRequest<'_>) -> Registration<'_> {
        let (key, relay) = (self.new_key(), request.relay.cloned().unwrap_or_default());
        let caller = Json::array([request.session, request.caller]).to_string();
        let mut state = lock(&self.state);
        state.forget_abandoned();
        let is_another = *state.first_caller.get_or_insert_with(|| caller.clone()) != caller;
        state.is_log_withheld |= is_another || relay.access() == Access::Closed;
        state.idle = Some(relay.clone()).filter(|relay| relay.access() == Access::Open);
        state.calls.push(Call {
            key,
            caller,
            name: request.name.to_owned(),
            relay,
            sent: None,
            abandoned_at: None,
        });
        Registration { router: self, key, has_reply: false, has_succeeded: false }
    }

    pub fn note_sent(&self, key: CallKey, id: RequestId, token: Option<ProgressToken>) {
        if let Some(call) = lock(&self.state).calls.iter_mut().find(|call| call.key == key) {
            call.sent = Some((id, token));
        }
    }

    pub fn note_reply(&self, id: &RequestId) {
        lock(&self.state).calls.retain(|call| call.abandoned_at.is_none() || !call.has_id(id));
    }

    pub fn progress(&self, token: &ProgressToken, params: Json) {
        let has_token = |call: &&Call| call.sent.as_ref().is_some_and(|(_, own)| own.as_ref() == Some(token));
        if let Some(call) = lock(&self.state).calls.iter().find(has_token) {
            call.relay.progress(self.notice("notifications/progress", params));
        }
    }

    pub fn log(&self, params: Json) {
        let state = lock(&self.state);
        let (held, open): (Vec<_>, Vec<_>) =
            state.calls.iter().partition(|call| call.relay.access() != Access::Open);
        let relay = match held.first() {
            _ if state.is_log_withheld => None,
            // Each tool may have a rule of its own, and only that of the call which holds the message is waited for.
            Some(first) => Some(&first.relay).filter(|_| held.iter().all(|call| call.name == first.name)),
            None => open
                .iter()
                .rfind(|call| call.abandoned_at.is_none())
                .map(|call| &call.relay)
                .or(state.idle.as_ref()),
        };
        if let Some(relay) = relay {
            relay.notify(self.notice("notifications/message", params));
        }
    }

    /// The calls that a question may belong to, the newest first. There are none if it must not be put.
    pub fn askers(&self, origin: Option<&RequestId>) -> Vec<Relay> {
        let mut state = lock(&self.state);
        state.forget_abandoned();
        let calls: Vec<_> =
            state.calls.iter().rev().filter(|call| origin.is_none_or(|id| call.has_id(id))).collect();
        let Some(newest) = calls.first() else {
            let idle = state.idle.iter().filter(|relay| !state.is_log_withheld && relay.admits_question());
            return idle.cloned().collect();
        };
        let admits = |call: &Call| {
            call.caller == newest.caller
                && (call.abandoned_at.is_none() || call.relay.access() == Access::Open)
                && call.relay.admits_question()
        };
        // Every call is asked, so that each which has yet to be noted is made again.
        let refusals = calls.iter().filter(|call| !admits(call)).count();
        calls.iter().filter(|_| refusals == 0).map(|call| call.relay.clone()).collect()
    }

    /// The relays of the calls under way, the newest first.
    pub fn running(&self) -> Vec<Relay> {
        lock(&self.state).calls.iter().rev().map(|call| call.relay.clone()).collect()
    }

    pub fn watch(&self, topic: Topic, relay: Relay) -> CallKey {
        let key = self.new_key();
        lock(&self.state).watchers.push(Watcher { key, topic, relay });
        key
    }

    /// Whether nobody else watches the same.
    pub fn unwatch(&self, key: CallKey, topic: &Topic) -> bool {
        let watchers = &mut lock(&self.state).watchers;
        watchers.retain(|watcher| watcher.key != key);
        watchers.iter().all(|watcher| watcher.topic != *topic)
    }

    /// Only the address that was subscribed to is passed on, since no rule has judged any other.
    pub fn changed(&self, topic: &Topic) {
        for watcher in &lock(&self.state).watchers {
            let (method, uri) = match (&watcher.topic, topic) {
                (Topic::Resource(watched), Topic::Resource(changed)) if is_within(changed, watched) => {
                    ("notifications/resources/updated", Some(("uri", watched.as_str().into())))
                }
                (Topic::ResourceList, Topic::ResourceList) => ("notifications/resources/list_changed", None),
                (Topic::PromptList, Topic::PromptList) => ("notifications/prompts/list_changed", None),
                _ => continue,
            };
            watcher.relay.notify(self.notice(method, Json::object(uri)));
        }
    }

    pub fn note_link(&self, id: &str, relay: &Relay) {
        let links = &mut lock(&self.state).links;
        if links.len() >= MOST_OPEN_LINKS {
            links.remove(0);
        }
        links.push((id.to_owned(), relay.clone()));
    }

    pub fn link_completed(&self, id: &str) {
        for (_, relay) in lock(&self.state).links.extract_if(.., |(own, _)| own == id) {
            let params = Json::object([("elicitationId", id.into())]);
            relay.notify(self.notice("notifications/elicitation/complete", params));
        }
    }

    /// A notification or request, as it goes to a gate.
    pub fn notice(&self, method: &str, params: Json) -> Json {
        let params = self.credentials.mask_json(params);
        Json::object([("server", self.server.as_str().into()), ("method", method.into()), ("params", params)])
    }

    fn new_key(&self) -> CallKey {
        CallKey(self.next_key.fetch_add(1, Ordering::Relaxed))
    }
}

fn is_within(uri: &str, watched: &str) -> bool {
    uri.strip_prefix(watched)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('/') || watched.ends_with('/'))
}

impl State {
    fn forget_abandoned(&mut self) {
        self.calls.retain(|call| call.abandoned_at.is_none_or(|then| then.elapsed() < ABANDONED_TIME));
    }
}

impl Call {
    fn has_id(&self, id: &RequestId) -> bool {
        // Some servers give a number back as a string.
        self.sent.as_ref().is_some_and(|(own, _)| own.to_string() == id.to_string())
    }
}

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.router.state);
        let Some(position) = state.calls.iter().position(|call| call.key == self.key) else { return };
        let relay = &state.calls[position].relay;
        // Its step may never be noted, and the server may yet write about it.
        let is_unnoted = match relay.access() {
            Access::Open => false,
            Access::Unnoted => !self.has_reply || relay.is_cancelled(),
            Access::Closed | Access::Held => !self.has_succeeded,
        };
        state.is_log_withheld |= is_unnoted;
        if self.has_reply {
            state.calls.remove(position);
        } else {
            state.calls[position].abandoned_at = Some(Instant::now());
        }
    }
}
