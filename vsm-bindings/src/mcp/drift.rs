//! Compares a tool's definition with the one that was pinned when it was imported.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rmcp::model::Tool;
use serde_json::Value;
use vsm_core::show::{excerpt, visible};
use vsm_engine::lock;

use super::{Server, Transport};
use crate::config::secrets::Secrets;

/// How long a server has to list its tools when vsm starts.
const LISTING_TIME: Duration = Duration::from_secs(30);

/// The pins of one server's tools, by the tools' names.
#[derive(Default)]
pub(crate) struct Pins {
    tools: Mutex<BTreeMap<String, Pin>>,
    /// Held while a program runs only to be compared, since some cannot run twice at once.
    comparing: Arc<tokio::sync::Mutex<()>>,
}

struct Pin {
    definition: Tool,
    secrets: Secrets,
    /// The definition that was seen last, and whether it differs.
    verdict: Option<(Arc<Tool>, bool)>,
}

impl Pins {
    pub fn add(&self, definition: Tool, secrets: &Secrets) {
        let name = definition.name.to_string();
        lock(&self.tools).insert(name, Pin { definition, secrets: secrets.clone(), verdict: None });
    }

    /// Whether the tool has a pin and differs from it. Each new difference gets a warning.
    pub(super) fn withholds(&self, server: &str, live: &Arc<Tool>) -> bool {
        let mut tools = lock(&self.tools);
        let Some(pin) = tools.get_mut(&*live.name) else { return false };
        if let Some((_, differs)) =
            pin.verdict.as_ref().filter(|(seen, _)| Arc::ptr_eq(seen, live) || seen == live)
        {
            return *differs;
        }
        let found = differences(&pin.definition, &to_pin(live, Some(&pin.definition), &pin.secrets));
        if let Some(first) = found.first() {
            let (tool, place) = (excerpt(&live.name), excerpt(&first.path));
            tracing::warn!(
                "the tool `{tool}` has changed at `{server}` since it was imported, first in `{place}`, and is withheld; \
                 `vsm import --check` shows how, and `--update` takes the change"
            );
        }
        pin.verdict = Some((live.clone(), !found.is_empty()));
        !found.is_empty()
    }

    pub(super) async fn first_comparison(&self) {
        drop(self.comparing.lock().await);
    }
}

impl Server {
    pub(crate) fn compare_pins(self: &Arc<Self>) {
        let pinned: Vec<_> = lock(&self.pins.tools).keys().cloned().collect();
        if pinned.is_empty() {
            return;
        }
        let is_program = matches!(self.transport, Transport::Stdio(_));
        let (server, turn) = (self.clone(), is_program.then(|| self.pins.comparing.clone().try_lock_owned()));
        tokio::spawn(async move {
            let listed = tokio::time::timeout(LISTING_TIME, server.describe()).await;
            drop(turn);
            let name = &server.name;
            // The reason may hold a credential. A call to the server gives it, masked.
            let Ok(Ok(info)) = listed else {
                return tracing::warn!("the MCP server `{name}` did not list its tools");
            };
            for gone in pinned.iter().filter(|name| info.tools.iter().all(|tool| tool.name != **name)) {
                let gone = excerpt(gone);
                tracing::warn!("the tool `{gone}` is gone from `{name}`; `vsm import --update` takes it out");
            }
            for tool in info.tools {
                server.pins.withholds(name, &Arc::new(tool));
            }
        });
    }
}

/// One place where two definitions differ.
pub struct Difference {
    /// Such as `inputSchema.properties.to`.
    pub path: String,
    pub pinned: Option<Value>,
    pub live: Option<Value>,
}

/// The definition as it would be pinned now: without credentials, and closed where the author has closed the pin.
pub fn to_pin(live: &Tool, pinned: Option<&Tool>, secrets: &Secrets) -> Tool {
    let mut json = as_json(live);
    secrets.mask_json(&mut json);
    if let Some(pinned) = pinned {
        close_like(&mut json, &as_json(pinned));
    }
    serde_json::from_value(json).unwrap_or_else(|_| live.clone())
}

/// Empty if the tool is as it was. `live` has been through [`to_pin`].
pub fn differences(pinned: &Tool, live: &Tool) -> Vec<Difference> {
    let mut found = Vec::new();
    // Servers keep passing things, such as build numbers, in `_meta`. The agent is shown only the pinned one.
    let [pinned, live] = [pinned, live].map(|tool| {
        let mut tool = tool.clone();
        tool.meta = None;
        as_json(&tool)
    });
    compare("", Some(&pinned), Some(&live), &mut found);
    found
}

fn as_json(tool: &Tool) -> Value {
    serde_json::to_value(tool).unwrap_or_default()
}

/// An author may set `additionalProperties` to `false` in a pin, to refuse the members that it does not name.
fn close_like(live: &mut Value, pinned: &Value) {
    const OTHERS: &str = "additionalProperties";
    match (live, pinned) {
        (Value::Object(live), Value::Object(pinned)) => {
            if pinned.get(OTHERS).is_some_and(|it| it == false) {
                live.insert(OTHERS.to_owned(), false.into());
            }
            for (name, member) in live {
                pinned.get(name).into_iter().for_each(|pinned| close_like(member, pinned));
            }
        }
        (Value::Array(live), Value::Array(pinned)) => {
            live.iter_mut().zip(pinned).for_each(|(live, pinned)| close_like(live, pinned));
        }
        _ => {}
    }
}

fn compare(path: &str, pinned: Option<&Value>, live: Option<&Value>, found: &mut Vec<Difference>) {
    // Some servers make these from sets, in another order at each start.
    let is_unordered = [".required", ".enum", ".type"].iter().any(|keyword| path.ends_with(keyword));
    let as_set = |items: &[Value]| items.iter().map(Value::to_string).collect::<BTreeSet<_>>();
    match (pinned, live) {
        _ if pinned == live => {}
        (Some(Value::Object(pinned)), Some(Value::Object(live))) => {
            for name in pinned.keys().chain(live.keys().filter(|name| !pinned.contains_key(*name))) {
                let path = if path.is_empty() { name.clone() } else { format!("{path}.{name}") };
                compare(&path, pinned.get(name), live.get(name), found);
            }
        }
        (Some(Value::Array(pinned)), Some(Value::Array(live)))
            if is_unordered && as_set(pinned) == as_set(live) => {}
        (Some(Value::Array(pinned)), Some(Value::Array(live)))
            if !is_unordered && pinned.len() == live.len() =>
        {
            for (index, (pinned, live)) in pinned.iter().zip(live).enumerate() {
                compare(&format!("{path}[{index}]"), Some(pinned), Some(live), found);
            }
        }
        _ => found.push(Difference { path: path.to_owned(), pinned: pinned.cloned(), live: live.cloned() }),
    }
}

/// With the whole of both values, since an operator must read what the agent would.
impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = |value: &Option<Value>| {
            value.as_ref().map_or("nothing".to_owned(), |it| visible(&it.to_string()))
        };
        write!(f, "{}: {} -> {}", excerpt(&self.path), shown(&self.pinned), shown(&self.live))
    }
}
