//! What the engine is asked, and how it answers.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use vsm_core::eval::{Call, Configuration, RefusalCode};
use vsm_core::model::{RoleId, TransitionId};
use vsm_core::result::Members;
use vsm_core::{Json, Machine};

use super::Report;
use super::instance::Instance;
use super::report::refused;
use super::versions::Version;

/// Who is calling. It comes from the transport, never from arguments.
#[derive(Clone, Debug)]
pub struct Caller {
    pub name: String,
    pub roles: Vec<String>,
    /// An operator may reach any instance, and with no roles acts in each transition's first.
    pub is_operator: bool,
}

#[derive(Clone, Copy)]
pub struct Request<'r> {
    pub caller: &'r Caller,
    /// The machine that the instance must be of, or that `start` makes one of.
    pub machine: Option<&'r str>,
    /// `None` for `start`.
    pub instance: Option<&'r str>,
    pub call: &'r str,
    pub arguments: &'r Json,
    pub revision: Option<i64>,
    /// Whether a transition with a `run` must be given a revision, because the transport may resend.
    pub guards_effects: bool,
    pub request_id: Option<&'r str>,
    pub dialogue: &'r Dialogue,
}

pub enum Reply {
    Done(Report),
    /// Nothing has changed. Put the question to the person, add their answer to the dialogue, and
    /// make the same request again.
    Ask(Box<Question>),
}

pub struct Question {
    pub machine: Arc<Machine>,
    pub transition: TransitionId,
    pub configuration: Option<Configuration>,
    pub topic: Topic,
    /// The dialogue to go on with if the person says yes, or once their arguments are added.
    pub dialogue: Dialogue,
    /// The call, whose arguments may have yet to be given.
    pub call: Call,
    pub(super) version: Arc<Version>,
    pub(super) instance: Option<Instance>,
}

pub enum Topic {
    /// The parameters of a `by user` transition, and what was wrong with the last ones.
    Arguments {
        problem: Option<String>,
    },
    Consent {
        texts: Vec<String>,
    },
}

/// What the person has said about one call so far. The engine believes it.
#[derive(Clone, Default)]
pub struct Dialogue {
    /// The revision that the person was asked about.
    pub revision: Option<i64>,
    pub arguments: Option<Json>,
    pub consent: Option<Consent>,
    /// Why the person will not be asked again. The call is refused where it would have asked.
    pub silence: Option<Silence>,
    /// What they were silent about.
    pub question: Option<String>,
    /// Whether the arguments come from here whatever the role, and not from the request.
    pub asks_arguments: bool,
    /// Whether the person picked the transition, and so needs no invitation to it.
    pub is_persons_choice: bool,
    pub style: Option<String>,
    pub original: Option<crate::host::OriginalCall>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Consent {
    /// A digest of the instance, caller, call, arguments, texts and effect.
    pub terms: String,
    /// What `now()` gave when the texts were written.
    pub time: i64,
}

/// The ways of not saying yes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Silence {
    Declined,
    Cancelled,
    /// The answers were empty or unusable, or the terms kept changing.
    Unusable,
    /// The question timed out or expired, or the client failed.
    Unanswered,
    /// The answer had been used already.
    Replayed,
    /// This client cannot ask this question.
    Unreachable,
    /// They agreed to open a link, and have yet to finish there.
    Unfinished,
    /// The call has had as many rounds as a client allows. The answers so far are kept.
    Paused,
}

/// In what capacity a caller makes a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acting<'c> {
    As(Option<&'c str>),
    /// An agent only sets off a `by user` transition. The person gives the arguments, or their consent.
    ForPerson,
}

impl Caller {
    pub fn new(name: impl Into<String>, roles: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { name: name.into(), roles: roles.into_iter().map(Into::into).collect(), is_operator: false }
    }

    pub fn agent(name: impl Into<String>) -> Self {
        Self::new(name, ["agent"])
    }

    pub fn operator(name: impl Into<String>, role: Option<String>) -> Self {
        Self { name: name.into(), roles: role.into_iter().collect(), is_operator: true }
    }

    /// `None` if the caller may not set off the transition at all.
    pub fn acting(&self, machine: &Machine, id: TransitionId) -> Option<Acting<'_>> {
        let allowed = &machine[id].roles;
        let held = |role: &RoleId| self.roles.iter().find(|name| **name == machine[*role].name);
        match allowed.iter().find_map(held) {
            Some(role) => Some(Acting::As(Some(role))),
            None if self.is_operator => self.roles.is_empty().then_some(Acting::As(None)),
            None => (allowed.contains(&RoleId::USER) && held(&RoleId::AGENT).is_some())
                .then_some(Acting::ForPerson),
        }
    }

    pub fn may_reach(&self, machine: &Machine, owner: &str) -> bool {
        let is_named = |role: &String| !is_at_client(role) && machine.role_named(role).is_some();
        self.is_operator || self.name == owner || self.roles.iter().any(is_named)
    }

    pub fn sees_hidden(&self) -> bool {
        !self.roles.iter().any(|role| is_at_client(role))
    }
}

pub fn is_at_client(role: &str) -> bool {
    matches!(role, "agent" | "user")
}

impl Dialogue {
    /// For when the person has not said yes. Without a `silence`, they are asked again.
    pub fn withhold_consent(&mut self, silence: Option<Silence>) {
        (self.consent, self.silence) = (None, silence);
    }
}

/// Leaves out the arguments, which may hold secrets.
impl std::fmt::Debug for Dialogue {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Dialogue").field("revision", &self.revision).finish_non_exhaustive()
    }
}

impl Silence {
    /// The start of the result of a call that ended so.
    pub fn refusal(self, question: &str) -> Members {
        let (code, person, what) = self.explain();
        let asked =
            if question.is_empty() { String::new() } else { format!("; the question was: {question}") };
        let mut members = refused(code, format!("{what}, so nothing has changed{asked}"));
        members.push(("person".to_owned(), person.into()));
        members
    }

    /// The refusal's code, the result's `person`, and the start of the message.
    pub fn explain(self) -> (RefusalCode, &'static str, &'static str) {
        use RefusalCode::{AwaitingPerson, Conflict, Declined};
        match self {
            Self::Declined => (Declined, "declined", "the person said no"),
            Self::Cancelled => (Declined, "cancelled", "the person dismissed the question"),
            Self::Unusable => (Declined, "unusable", "no usable answer came from the person"),
            Self::Unanswered => (AwaitingPerson, "unanswered", "the person did not answer in time"),
            Self::Unfinished => (AwaitingPerson, "unfinished", "the person has yet to finish at the link"),
            Self::Paused => (AwaitingPerson, "paused", "the person has more to answer than one call can ask"),
            Self::Replayed => (Conflict, "replayed", "the person's answer has been used already"),
            Self::Unreachable => {
                (AwaitingPerson, "unreachable", "a person must answer, and this client cannot ask them")
            }
        }
    }
}
