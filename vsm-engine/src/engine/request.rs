//! What the engine is asked, what the person has said about it, and how the engine answers.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use vsm_core::eval::{Call, Configuration};
use vsm_core::{Json, Machine};

use super::consent::Consent;
use super::report::NoAnswer;
use super::versions::Version;
use super::{Answered, Caller, Report, Via};
use crate::host::{Link, OriginalCall};
use crate::store::Record;

/// One call of a transition.
#[derive(Clone, Serialize, Deserialize)]
pub struct Request {
    pub caller: Caller,
    /// The machine that the instance must be of, or that `start` makes one of.
    pub machine: Option<String>,
    /// `None` for `start`.
    pub instance: Option<String>,
    pub call: String,
    pub arguments: Json,
    /// Whether the arguments are asked for, whatever the role. There must then be none here.
    pub asks_arguments: bool,
    pub revision: Option<i64>,
    /// Whether a transition with a `run` must be given a revision, because the transport may resend.
    pub needs_revision: bool,
    /// Whether any effect that is under way or in doubt refuses it, so that one revision leads to one effect at most.
    #[serde(skip)]
    pub is_exclusive: bool,
    pub request_id: Option<String>,
    /// Why a person takes this step of their own, for the journal.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// `Some` exactly at a gate, whose callers know of no instance or revision. Their calls wait where others
    /// are `busy`, and their results are kept until they are delivered.
    pub original: Option<OriginalCall>,
    /// At a gate, where a host's progress and questions go.
    #[serde(skip)]
    pub link: Option<Link>,
}

#[expect(clippy::large_enum_variant, reason = "the large variant is the usual one")]
pub(crate) enum Submitted {
    Done(Report),
    /// Nothing has changed. Ask the person, add their answer to the dialogue, and submit the request again.
    Ask(Box<NeededInput>),
}

#[derive(Clone)]
pub(crate) struct NeededInput {
    pub topic: Topic,
    pub asked: Asked,
    /// The call, whose arguments may have yet to be given.
    pub call: Call,
    /// `None` for `start`, as is the configuration unless it has shared data.
    pub revision: Option<i64>,
    pub configuration: Option<Configuration>,
    pub version: Arc<Version>,
    pub context: CallContext,
    pub session: String,
}

#[derive(Clone)]
pub(crate) enum Topic {
    /// The transition's parameters, and what was wrong with the last ones.
    Arguments { problem: Option<String> },
    Consent {
        /// The role that must answer. `None` is the caller's own person.
        role: Option<String>,
        texts: Vec<String>,
        /// The first rule that asks one of them.
        rule: Option<String>,
        consent: Consent,
    },
}

/// What the person has said about one call so far. The engine believes it.
#[derive(Clone, Default)]
pub(crate) struct Dialogue {
    /// The revision at which a drive chose the transition.
    pub revision: Option<i64>,
    pub asked: Option<Asked>,
    pub arguments: Option<Json>,
    pub consent: Option<Consent>,
    /// The call is refused where it would have asked again.
    pub ending: Option<Unanswered>,
    /// Whether the person picked the transition, and so needs no invitation to it.
    pub is_persons_choice: bool,
    pub style: Option<String>,
    pub answers: Vec<Answered>,
    pub via: Option<Via>,
    /// Where the question was stored, if someone other than its caller is answering it.
    pub stored_at: Option<CallContext>,
}

/// How things stood when the person was first asked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Asked {
    /// The generation of the same call's last result. Once a later one is stored, the answer has been used.
    pub generation: i64,
    /// For a person's own step, a digest of the data that they are deciding on.
    pub data: Option<String>,
}

#[derive(Clone)]
pub(crate) struct Unanswered {
    pub reason: NoAnswer,
    pub prompt: Option<String>,
    /// The role whose question it is, and the name of whoever was asked in it.
    pub role: Option<String>,
    pub approver: Option<String>,
    /// The id and records of the question to store, in the same commit as the refusal.
    pub question: Option<(String, Vec<Record>)>,
}

/// Where a call is served.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct CallContext {
    pub project: String,
    /// The version to `start`, unless a later one is being served.
    pub version: String,
    pub fixed_time: Option<i64>,
    /// The server that the agent is using. While it lives, it is the one to call the host.
    pub server: Option<i64>,
}

impl Request {
    pub fn start(caller: Caller, machine: impl Into<String>) -> Self {
        Self { machine: Some(machine.into()), instance: None, ..Self::on(caller, "", "start") }
    }

    pub fn on(caller: Caller, instance: impl Into<String>, call: impl Into<String>) -> Self {
        Self {
            caller,
            machine: None,
            instance: Some(instance.into()),
            call: call.into(),
            arguments: Json::Null,
            asks_arguments: false,
            revision: None,
            needs_revision: false,
            is_exclusive: false,
            request_id: None,
            reason: None,
            original: None,
            link: None,
        }
    }

    pub(crate) fn is_gated(&self) -> bool {
        self.original.is_some()
    }

    /// Whether the arguments may hold a secret, so that they must not be written down.
    pub(crate) fn has_secret(&self, machine: &Machine) -> bool {
        let takes_secret = machine.transition_named(&self.call).is_some_and(|id| machine[id].takes_secret());
        takes_secret && !self.arguments.members().is_empty()
    }
}
