//! How a typed call, a host's method and a constructor can fail.

use std::borrow::Cow;
use std::error::Error;
use std::fmt;

use super::bounds::Site;

/// A value is outside its type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Invalid(pub(super) Cow<'static, str>);

/// Why a call did not go through.
#[derive(Clone, PartialEq, Eq)]
pub struct Refusal {
    kind: RefusalKind,
    detail: Detail,
}

/// A fault is put into words only when they are asked for, so that a step's checks call nothing.
#[derive(Clone, PartialEq, Eq)]
enum Detail {
    Message(Cow<'static, str>),
    Rule { name: &'static str, message: Cow<'static, str> },
    Broken { kind: &'static str, name: &'static str, site: Site },
}

/// The refusal codes of scripts and tools that a typed call can meet, and a fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RefusalKind {
    /// A timer's time has not come.
    NotDue,
    /// An argument is outside its type or its choices.
    BadInput,
    /// A `require` or a `let … else` refused.
    Guard,
    /// The person, or a role, did not confirm.
    Declined,
    /// The host rejected the effect, and the transition has no `catch`.
    EffectFailed,
    /// A query failed, or its answer is outside its type.
    HostError,
    /// An effect's outcome is unknown. It is the [cause](InDoubt::cause) of a doubt, and refuses the steps of other
    /// instances that need the same shared variables.
    InDoubt,
    /// Another instance's effect holds a shared variable, and this call could not wait for it without stopping it.
    Busy,
    /// The stored instance has moved on since the token was made, or another caller has the key.
    Conflict,
    /// A person must confirm. The question is stored, and their yes takes the step.
    AwaitingPerson,
    /// The caller has none of the transition's roles.
    WrongRole,
    /// The stored instance is gone, or the caller may not reach it.
    UnknownInstance,
    /// The stored instance runs another version of the machine, which cannot take this call.
    NeedsMigration,
    /// The step broke a property, which no step of a proved machine does.
    Fault,
}

/// A call that changed nothing, with its token back.
#[derive(Debug)]
#[non_exhaustive]
pub struct Refused<Token> {
    /// The instance, as it was.
    pub token: Token,
    /// Why.
    pub refusal: Refusal,
}

/// How a transition that runs an effect can fail. `Next` is what it gives, and `Done` the effect's result.
pub enum StepError<Token, Next, Done> {
    /// Nothing happened.
    Refused(Refused<Token>),
    /// The effect may have happened.
    InDoubt(InDoubt<Token, Next, Done>),
}

type Resume<Token, Next, Done> =
    dyn FnOnce(Result<Done, String>) -> Result<Next, StepError<Token, Next, Done>> + Send + Sync;

/// A step whose effect may or may not have happened. It keeps the token until it is told which.
#[must_use = "the instance is lost unless this is resolved"]
pub struct InDoubt<Token, Next, Done> {
    pub(super) cause: Refusal,
    pub(super) key: String,
    pub(super) resume: Box<Resume<Token, Next, Done>>,
}

/// A query could not be answered, so the call is refused. `?` makes one of any error.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QueryError(pub(super) String);

/// An effect did not succeed. `?` makes an `Unknown` of any error, since that is always safe.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EffectError {
    /// The host's word that nothing happened, and why.
    Rejected(String),
    /// It may or may not have happened.
    Unknown(String),
}

impl Invalid {
    pub(super) fn new(message: String) -> Self {
        Self(message.into())
    }
}

impl Refusal {
    #[inline]
    pub(crate) fn new(kind: RefusalKind, message: impl Into<Cow<'static, str>>) -> Self {
        Self { kind, detail: Detail::Message(message.into()) }
    }

    #[inline]
    pub(super) fn fault(kind: &'static str, name: &'static str, site: Site) -> Self {
        Self { kind: RefusalKind::Fault, detail: Detail::Broken { kind, name, site } }
    }

    #[inline]
    pub(crate) fn of_rule(name: &'static str, message: Cow<'static, str>) -> Self {
        Self { kind: RefusalKind::Guard, detail: Detail::Rule { name, message } }
    }

    /// The name of the `rule` that refused the call, if one did.
    pub fn rule(&self) -> Option<&'static str> {
        if let Detail::Rule { name, .. } = self.detail { Some(name) } else { None }
    }

    /// What refused the call.
    pub fn kind(&self) -> RefusalKind {
        self.kind
    }

    /// The words for the caller.
    pub fn message(&self) -> Cow<'_, str> {
        match &self.detail {
            Detail::Message(message) | Detail::Rule { message, .. } => Cow::Borrowed(message),
            Detail::Broken { kind, name, site: Site(line, what) } => {
                format!("{kind} `{name}` is broken on line {line}: {what}").into()
            }
        }
    }

    /// The kind and the name of the first property that a fault broke.
    pub fn broken_property(&self) -> Option<(&'static str, &'static str)> {
        if let Detail::Broken { kind, name, .. } = self.detail { Some((kind, name)) } else { None }
    }
}

impl RefusalKind {
    /// The code as results spell it, such as `bad_input`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::NotDue => "not_due",
            Self::BadInput => "bad_input",
            Self::Guard => "guard",
            Self::Declined => "declined",
            Self::EffectFailed => "effect_failed",
            Self::HostError => "host_error",
            Self::InDoubt => "in_doubt",
            Self::Busy => "busy",
            Self::Conflict => "conflict",
            Self::AwaitingPerson => "awaiting_person",
            Self::WrongRole => "wrong_role",
            Self::UnknownInstance => "unknown_instance",
            Self::NeedsMigration => "needs_migration",
            Self::Fault => "fault",
        }
    }

    /// A typed call names a transition of the token's state, so only another version could lack it.
    #[cfg(feature = "server")]
    pub(crate) fn of(code: vsm_core::eval::RefusalCode) -> Self {
        use vsm_core::eval::RefusalCode as Code;
        match code {
            Code::NotDue => Self::NotDue,
            Code::BadInput => Self::BadInput,
            Code::Guard => Self::Guard,
            Code::Declined => Self::Declined,
            Code::EffectFailed => Self::EffectFailed,
            Code::HostError => Self::HostError,
            Code::InDoubt => Self::InDoubt,
            Code::Busy => Self::Busy,
            Code::Conflict | Code::WrongState => Self::Conflict,
            Code::AwaitingPerson => Self::AwaitingPerson,
            Code::WrongRole => Self::WrongRole,
            Code::UnknownInstance => Self::UnknownInstance,
            _ => Self::NeedsMigration,
        }
    }
}

impl<Token, Next, Done> InDoubt<Token, Next, Done> {
    /// What left the outcome unknown.
    pub fn cause(&self) -> &Refusal {
        &self.cause
    }

    /// The key that the effect's permit had, to look the effect up by.
    pub fn idempotency_key(&self) -> &str {
        &self.key
    }

    /// Finishes the step without running the effect again: with its result if it happened, or with the
    /// reason why it did not. A result that is outside its type leaves the step in doubt.
    pub fn resolve(self, outcome: Result<Done, String>) -> Result<Next, StepError<Token, Next, Done>> {
        (self.resume)(outcome)
    }
}

impl QueryError {
    /// Says why there is no answer.
    pub fn new(reason: impl fmt::Display) -> Self {
        Self(reason.to_string())
    }

    /// Why there is no answer.
    pub fn reason(&self) -> &str {
        &self.0
    }
}

impl EffectError {
    /// Why it did not succeed.
    pub fn reason(&self) -> &str {
        let (Self::Rejected(reason) | Self::Unknown(reason)) = self;
        reason
    }
}

/// A query that an effect's method asks may come after the method has acted.
impl From<QueryError> for EffectError {
    fn from(error: QueryError) -> Self {
        Self::Unknown(error.0)
    }
}

// A boxed error is no `Error`, so these take whatever can be displayed. The two types therefore cannot be `Display`.
impl<E: fmt::Display> From<E> for QueryError {
    fn from(error: E) -> Self {
        Self::new(error)
    }
}

impl<E: fmt::Display> From<E> for EffectError {
    fn from(error: E) -> Self {
        Self::Unknown(error.to_string())
    }
}

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message())
    }
}

impl<Token> fmt::Display for Refused<Token> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.refusal.fmt(f)
    }
}

impl<Token, Next, Done> fmt::Display for StepError<Token, Next, Done> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(refused) => refused.fmt(f),
            Self::InDoubt(doubt) => write!(f, "the effect may have happened: {}", doubt.cause),
        }
    }
}

impl fmt::Debug for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Refusal").field("kind", &self.kind).field("message", &self.message()).finish()
    }
}

impl<Token: fmt::Debug, Next, Done> fmt::Debug for StepError<Token, Next, Done> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(refused) => refused.fmt(f),
            Self::InDoubt(doubt) => doubt.fmt(f),
        }
    }
}

impl<Token, Next, Done> fmt::Debug for InDoubt<Token, Next, Done> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InDoubt").field("cause", &self.cause).field("key", &self.key).finish_non_exhaustive()
    }
}

impl Error for Invalid {}
impl Error for Refusal {}
impl<Token: fmt::Debug> Error for Refused<Token> {}
impl<Token: fmt::Debug, Next, Done> Error for StepError<Token, Next, Done> {}
