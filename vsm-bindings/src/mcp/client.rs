//! The client that a gate stands in for, as the gate describes it to a binding.
#![expect(deprecated, reason = "clients still use logging")]

use std::collections::BTreeSet;

use rmcp::model::{ClientCapabilities, JsonObject, LoggingLevel};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use vsm_core::Json;
use vsm_engine::host::Relay;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Client {
    pub abilities: BTreeSet<Ability>,
    /// The least severe log message that it wants.
    pub log_level: Option<LoggingLevel>,
    /// Differs whenever its roots may.
    pub roots_version: String,
    pub hears_list_changes: bool,
    /// The members of its request's `_meta` that are meant for the server.
    pub meta: JsonObject,
}

/// A kind of question that a client can answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Ability {
    Form,
    Url,
    Sampling,
    SamplingWithTools,
    Roots,
}

impl Client {
    pub(super) fn of(relay: Option<&Relay>) -> Option<Self> {
        serde_json::from_value(relay?.client()?.clone().into_serde()).ok()
    }

    pub fn to_json(&self) -> Json {
        serde_json::to_value(self).unwrap_or_default().into()
    }
}

impl Ability {
    pub const ALL: [Self; 5] = [Self::Form, Self::Url, Self::Sampling, Self::SamplingWithTools, Self::Roots];

    /// What a server's request needs. `None` if it is no question that a gate passes on.
    pub fn for_request(method: &str, params: &Json) -> Option<Self> {
        Some(match method {
            "elicitation/create" if params.get("mode").and_then(Json::as_str) == Some("url") => Self::Url,
            "elicitation/create" => Self::Form,
            "sampling/createMessage" if params.get("tools").is_some() => Self::SamplingWithTools,
            "sampling/createMessage" => Self::Sampling,
            "roots/list" => Self::Roots,
            _ => return None,
        })
    }

    pub fn declared_in(capabilities: &ClientCapabilities) -> BTreeSet<Self> {
        let declared = serde_json::to_value(capabilities).unwrap_or_default();
        let has = |pointer| declared.pointer(pointer).is_some();
        let is_declared = |ability: &Self| match ability {
            Self::Form => has("/elicitation/form") || (has("/elicitation") && !has("/elicitation/url")),
            Self::Url => has("/elicitation/url"),
            Self::Sampling => has("/sampling"),
            Self::SamplingWithTools => has("/sampling/tools"),
            Self::Roots => has("/roots"),
        };
        Self::ALL.into_iter().filter(is_declared).collect()
    }

    pub(super) fn declare(abilities: &BTreeSet<Self>) -> ClientCapabilities {
        let mut declared = json!({});
        for ability in abilities {
            let (slot, value): (&mut Value, _) = match ability {
                Self::Form => (&mut declared["elicitation"]["form"], json!({})),
                Self::Url => (&mut declared["elicitation"]["url"], json!({})),
                Self::Sampling => (&mut declared["sampling"], json!({})),
                Self::SamplingWithTools => (&mut declared["sampling"]["tools"], json!({})),
                Self::Roots => (&mut declared["roots"], json!({"listChanged": true})),
            };
            *slot = value;
        }
        serde_json::from_value(declared).unwrap_or_default()
    }
}
