//! A call's result. It becomes JSON only where it leaves the process or is stored.

use std::sync::Arc;

use vsm_core::eval::{self, Refusal, RefusalCode};
use vsm_core::model::TransitionId;
use vsm_core::result::{Members, broken_properties};
use vsm_core::show::excerpt;
use vsm_core::{Json, Machine};

use super::Caller;
use super::collections::open_variables;
use super::instance::{Instance, view_of};
use super::results::Delivery;

/// How a call ended, and the instance as it then stands.
#[derive(Clone)]
pub struct Report {
    pub outcome: Outcome,
    /// `None` if the call reached no instance, as are the revision and the state.
    pub instance: Option<String>,
    pub revision: Option<i64>,
    pub state: Option<String>,
    pub data: Json,
    pub established: Json,
    next: Json,
    /// In a status: why some calls must wait.
    pub obstruction: Option<Refusal>,
    /// Whether this is the result of an earlier call, which a person has answered since.
    pub is_answered_elsewhere: bool,
    /// What the caller can do about it.
    pub help: Option<String>,
    /// At a gate, the rest of the host's reply, if the caller gets its answer or its error.
    pub remainder: Option<Json>,
    /// Further members for the caller to read. Nothing in vsm reads them.
    details: Members,
    pub(super) delivery: Option<Arc<Delivery>>,
    /// Set on a refusal that is not enforced, so that the call is still to be passed on under this key.
    pub(super) pass_key: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// `reply` is `None` where no step was taken, and `failed` is the host's error after a `catch`.
    Ok {
        reply: Option<Json>,
        failed: Option<String>,
    },
    Refused(Refused),
    Fault {
        properties: Json,
        message: String,
    },
    /// The effect may or may not have happened, and no operator will be asked which.
    Unconfirmed {
        message: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OutcomeKind {
    Ok,
    Refused,
    Fault,
    Error,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refused {
    pub code: RefusalCode,
    pub message: String,
    /// What the person did instead of saying yes.
    pub person: Option<NoAnswer>,
    /// The host's own error, if the caller may read it. A gate hands it on as it is.
    pub host_error: Option<String>,
    /// The name of the `rule` that refused it.
    pub rule: Option<String>,
}

/// The ways of not saying yes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoAnswer {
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
    /// The question is for a role, so nobody at the caller's client can answer it.
    AwaitingApproval,
}

impl Report {
    pub fn is_ok(&self) -> bool {
        matches!(self.outcome, Outcome::Ok { .. })
    }

    pub fn code(&self) -> Option<RefusalCode> {
        self.outcome.code()
    }

    pub fn person(&self) -> Option<NoAnswer> {
        self.outcome.person()
    }

    pub fn with(mut self, name: &str, value: impl Into<Json>) -> Self {
        self.details.push((name.to_owned(), value.into()));
        self
    }

    pub fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    pub(super) fn keep_remainder(&mut self, remainder: Option<Json>) {
        let is_passed = matches!(
            self.outcome,
            Outcome::Ok { .. } | Outcome::Refused(Refused { host_error: Some(_), .. })
        );
        self.remainder = remainder.filter(|_| is_passed);
    }

    /// Confirm the delivery once the caller has this result. Otherwise the call's next repeat gets it.
    pub fn take_delivery(&mut self) -> Option<Arc<Delivery>> {
        self.delivery.take()
    }

    /// For a caller who has the result as soon as this process has.
    pub(crate) fn delivered(mut self) -> Self {
        self.delivery.take().inspect(|delivery| delivery.confirm());
        self
    }

    /// With as much of the instance as `caller` may see.
    pub fn for_caller(instance: &Instance, outcome: Outcome, caller: &Caller) -> Self {
        Self::about(instance, outcome, caller.sees_hidden(instance.machine()))
    }

    pub(crate) fn about(instance: &Instance, outcome: Outcome, shows_hidden: bool) -> Self {
        let view = instance.view(shows_hidden);
        let next = Json::array(instance.next().into_iter().map(|id| view.next_entry(id)));
        Self { next, ..Self::without_next(instance, outcome, shows_hidden) }
    }

    /// For a gate, which shows no `next`. Working that out would try every rule on every tool.
    pub(super) fn without_next(instance: &Instance, outcome: Outcome, shows_hidden: bool) -> Self {
        let (view, machine) = (instance.view(shows_hidden), instance.machine());
        let mut data = view.data();
        // An open collection can be of any size, and can hold other callers' data.
        if let Json::Object(members) = &mut data {
            members.retain(|(name, _)| {
                open_variables(machine).all(|(id, _)| machine[id].field.json_name != *name)
            });
        }
        let report = Self {
            instance: Some(instance.id.to_string()),
            revision: Some(instance.revision),
            state: Some(instance.state().to_owned()),
            data,
            established: view.established(),
            ..Self::without_instance(None, outcome)
        };
        if !instance.version.is_superseded {
            return report;
        }
        let note = "this instance runs another version of the machine than the tools describe; \
            `next` has its calls, and a refusal names their arguments";
        report.with("version", instance.version.id.as_str()).with("note", note)
    }

    pub fn without_instance(machine: Option<&Machine>, outcome: Outcome) -> Self {
        let view = machine.map(|machine| view_of(machine, None, false));
        Self {
            outcome,
            instance: None,
            revision: None,
            state: None,
            data: Json::Object(Vec::new()),
            established: Json::Object(Vec::new()),
            next: Json::array(view.map(|view| view.next_entry(TransitionId::START))),
            obstruction: None,
            is_answered_elsewhere: false,
            help: None,
            remainder: None,
            details: Vec::new(),
            delivery: None,
            pass_key: None,
        }
    }

    /// The same whether the instance is missing or belongs to someone else.
    pub(super) fn unknown_instance(machine: Option<&Machine>, id: &str) -> Self {
        let id = excerpt(id);
        let of = machine.map(|machine| format!(" of `{}`", machine.name)).unwrap_or_default();
        let message = format!("there is no instance `{id}`{of}; pass the `instance` that `start` gave");
        Self::without_instance(machine, Outcome::refused(RefusalCode::UnknownInstance, message))
    }

    pub fn into_json(self) -> Json {
        let view = [
            ("state", self.state.into()),
            ("data", self.data),
            ("established", self.established),
            ("next", self.next),
            ("instance", self.instance.into()),
            ("revision", self.revision.map(Json::number).into()),
        ];
        let optional = [
            self.obstruction.map(|refusal| (refusal.code.as_str(), refusal.message.into())),
            self.is_answered_elsewhere.then_some(("answered_elsewhere", Json::Bool(true))),
            self.help.map(|help| ("help", help.into())),
        ];
        let owned = |(name, value): (&str, Json)| (name.to_owned(), value);
        let mut members = self.outcome.into_members();
        members.extend(view.into_iter().map(owned).chain(self.details));
        members.extend(optional.into_iter().flatten().map(owned));
        Json::Object(members)
    }

    pub(crate) fn to_stored(&self) -> Json {
        let mut stored = self.clone();
        if let Outcome::Refused(Refused { host_error: Some(error), .. }) = &self.outcome {
            stored = stored.with("host_error", error.as_str());
        }
        if let Some(remainder) = stored.remainder.take() {
            stored = stored.with("remainder", remainder);
        }
        stored.into_json()
    }

    /// `None` if it is not what [`Report::to_stored`] writes.
    pub(crate) fn from_stored(stored: Json) -> Option<Self> {
        let Json::Object(mut details) = stored else { return None };
        let mut take = |name: &str| Some(details.remove(details.iter().position(|(key, _)| key == name)?).1);
        let text = |json: Option<Json>| if let Some(Json::String(text)) = json { Some(text) } else { None };
        let (kind, code) = (text(take("outcome"))?, text(take("code")));
        let message = text(take("message")).unwrap_or_default();
        let outcome = match kind.as_str() {
            "ok" => Outcome::Ok { reply: take("reply"), failed: text(take("failed")) },
            "fault" => Outcome::Fault { properties: take("properties")?, message },
            "error" => Outcome::Unconfirmed { message },
            _ => Outcome::Refused(Refused {
                code: RefusalCode::from_name(&code?)?,
                message,
                // Of the ways of not saying yes, only a no is ever stored as a result.
                person: text(take("person"))
                    .and_then(|name| (name == "declined").then_some(NoAnswer::Declined)),
                host_error: text(take("host_error")),
                rule: text(take("rule")),
            }),
        };
        let (instance, state) = (text(take("instance")), text(take("state")));
        let revision = take("revision").and_then(|number| number.to_string().parse().ok());
        let (data, established, next) = (take("data")?, take("established")?, take("next")?);
        let rest = Self { remainder: take("remainder"), ..Self::without_instance(None, outcome) };
        Some(Self { instance, revision, state, data, established, next, details, ..rest })
    }
}

impl Outcome {
    /// The outcome of only looking at an instance.
    pub const STATUS: Self = Self::Ok { reply: None, failed: None };

    pub fn refused(code: RefusalCode, message: impl Into<String>) -> Self {
        Self::Refused(Refused { code, message: message.into(), person: None, host_error: None, rule: None })
    }

    pub(crate) fn of_step(machine: &Machine, transition: TransitionId, outcome: &eval::Outcome) -> Self {
        match outcome {
            eval::Outcome::Ok(commit) => {
                let reply = commit.reply.as_ref().zip(machine[transition].reply.as_ref());
                let reply = Some(reply.map(|(value, ty)| value.to_json(ty)).into());
                Self::Ok { reply, failed: commit.failed.clone() }
            }
            eval::Outcome::Refused(refusal) => refusal.clone().into(),
            eval::Outcome::Fault(fault) => {
                Self::Fault { properties: broken_properties(machine, fault), message: fault.message(machine) }
            }
        }
    }

    pub fn code(&self) -> Option<RefusalCode> {
        if let Self::Refused(refused) = self { Some(refused.code) } else { None }
    }

    pub fn person(&self) -> Option<NoAnswer> {
        if let Self::Refused(refused) = self { refused.person } else { None }
    }

    pub fn rule(&self) -> Option<&str> {
        if let Self::Refused(refused) = self { refused.rule.as_deref() } else { None }
    }

    /// Empty for a success.
    pub fn message(&self) -> &str {
        match self {
            Self::Ok { .. } => "",
            Self::Refused(Refused { message, .. })
            | Self::Fault { message, .. }
            | Self::Unconfirmed { message } => message,
        }
    }

    /// Whether other arguments might have done better.
    pub fn is_about_arguments(&self) -> bool {
        matches!(self.code(), Some(RefusalCode::Guard | RefusalCode::BadInput)) && self.person().is_none()
    }

    /// The result's `outcome` and `code`.
    pub fn kind_and_code(&self) -> (OutcomeKind, Option<&'static str>) {
        match self {
            Self::Ok { .. } => (OutcomeKind::Ok, None),
            Self::Refused(refused) => (OutcomeKind::Refused, Some(refused.code.as_str())),
            Self::Fault { .. } => (OutcomeKind::Fault, None),
            Self::Unconfirmed { .. } => (OutcomeKind::Error, Some("unconfirmed")),
        }
    }

    pub(super) fn into_members(self) -> Members {
        let (outcome, code) = self.kind_and_code();
        let rule = self.rule().map(Json::from);
        let own = match self {
            Self::Ok { reply, failed } => [("reply", reply), ("failed", failed.map(Json::from))],
            Self::Refused(Refused { message, person, .. }) => [
                ("message", Some(message.into())),
                ("person", person.map(|person| person.explain().1.into())),
            ],
            Self::Fault { properties, message } => {
                [("properties", Some(properties)), ("message", Some(message.into()))]
            }
            Self::Unconfirmed { message } => [("message", Some(message.into())), ("", None)],
        };
        let all = [("outcome", Some(outcome.as_str().into())), ("code", code.map(Json::from))]
            .into_iter()
            .chain(own)
            .chain([("rule", rule)]);
        all.filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
    }
}

impl OutcomeKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Refused => "refused",
            Self::Fault => "fault",
            Self::Error => "error",
        }
    }
}

impl From<Refusal> for Outcome {
    fn from(refusal: Refusal) -> Self {
        let Refusal { code, message, rule } = refusal;
        Self::Refused(Refused { code, message, person: None, host_error: None, rule })
    }
}

impl NoAnswer {
    /// The outcome of a call that ended so.
    pub(crate) fn refusal(self, question: &str) -> Outcome {
        let (code, _, what) = self.explain();
        let mut message = match self {
            Self::Replayed => {
                format!("{what}, so its call may have taken effect; find out before you repeat it")
            }
            _ => format!("{what}, so nothing has changed"),
        };
        if !question.is_empty() {
            message += &format!("; the question was: {}", question.replace('\n', " "));
        }
        Outcome::Refused(Refused { code, message, person: Some(self), host_error: None, rule: None })
    }

    /// The same for a question to `role`. Its text is left out, since it may tell that role what is hidden.
    pub(crate) fn refusal_for_role(self, role: &str) -> Outcome {
        let message = match self {
            Self::Declined => format!("`{role}` said no to this call, so nothing has changed"),
            Self::AwaitingApproval => {
                format!("this call is waiting for approval by `{role}`, so nothing has been done yet")
            }
            _ => return self.refusal(""),
        };
        let code = self.explain().0;
        Outcome::Refused(Refused { code, message, person: Some(self), host_error: None, rule: None })
    }

    /// Whether the question is stored, so that the person can answer it later.
    pub(crate) fn leaves_question_open(self) -> bool {
        !matches!(self, Self::Declined | Self::Cancelled | Self::Replayed)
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
            Self::AwaitingApproval => (AwaitingPerson, "awaiting_approval", "someone else must approve"),
            Self::Replayed => (Conflict, "replayed", "the person's answer has been used already"),
            Self::Unreachable => {
                (AwaitingPerson, "unreachable", "a person must answer, and this client cannot ask them")
            }
        }
    }
}
