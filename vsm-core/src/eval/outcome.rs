//! How a step ends.

use super::Configuration;
use crate::model::{Machine, PropertyId, Transition};
use crate::source::Span;
use crate::value::Value;

#[derive(Clone, Debug)]
pub enum Outcome {
    Ok(Commit),
    Refused(Refusal),
    Fault(Fault),
}

#[derive(Clone, Debug)]
pub struct Commit {
    pub configuration: Configuration,
    /// Of the transition's reply type.
    pub reply: Option<Value>,
    /// The host's rejection if the step went through an effect's `catch`, or the error that a query's `catch` passed on.
    pub failed: Option<String>,
}

/// A call that changed nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub code: RefusalCode,
    pub message: String,
    /// The name of the `rule` whose `require` refused it.
    pub rule: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RefusalCode {
    UnknownCall,
    UnknownInstance,
    WrongState,
    WrongRole,
    NotDue,
    BadInput,
    Guard,
    Declined,
    EffectFailed,
    HostError,
    InDoubt,
    AwaitingPerson,
    Conflict,
    Busy,
    NeedsMigration,
}

/// A step that broke a property, and so is never committed.
#[derive(Clone, Debug)]
pub struct Fault {
    /// The body's first fault, or else every broken invariant. Never empty.
    pub breaches: Vec<Breach>,
    /// Where the step would have led, if its body finished.
    pub attempted: Option<Configuration>,
}

#[derive(Clone, Debug)]
pub struct Breach {
    pub property: PropertyId,
    /// The condition that was false, or the expression that faulted.
    pub span: Span,
    /// What went wrong, with no values in it, since they may be hidden.
    pub what: String,
    /// Parts of the text under `span`, each with the value that it had.
    pub values: Vec<(String, String)>,
}

impl Refusal {
    pub fn new(code: RefusalCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), rule: None }
    }
}

impl RefusalCode {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::UnknownCall => "unknown_call",
            Self::UnknownInstance => "unknown_instance",
            Self::WrongState => "wrong_state",
            Self::WrongRole => "wrong_role",
            Self::NotDue => "not_due",
            Self::BadInput => "bad_input",
            Self::Guard => "guard",
            Self::Declined => "declined",
            Self::EffectFailed => "effect_failed",
            Self::HostError => "host_error",
            Self::InDoubt => "in_doubt",
            Self::AwaitingPerson => "awaiting_person",
            Self::Conflict => "conflict",
            Self::Busy => "busy",
            Self::NeedsMigration => "needs_migration",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        use RefusalCode::*;
        #[rustfmt::skip]
        let all = [
            UnknownCall, UnknownInstance, WrongState, WrongRole, NotDue, BadInput, Guard, Declined, EffectFailed,
            HostError, InDoubt, AwaitingPerson, Conflict, Busy, NeedsMigration,
        ];
        all.into_iter().find(|code| code.as_str() == name)
    }
}

impl Fault {
    /// For a value of the wrong shape, which only a defect in vsm can produce. The step still changes nothing.
    pub(super) fn internal(transition: &Transition) -> Self {
        let what = "a value does not have its declared type, which is a defect in vsm".to_owned();
        let breach = Breach { property: transition.range, span: transition.span, what, values: Vec::new() };
        Self { breaches: vec![breach], attempted: None }
    }

    pub fn breach_of(&self, property: PropertyId) -> Option<&Breach> {
        self.breaches.iter().find(|breach| breach.property == property)
    }

    /// One line that names each broken property and reveals no data.
    pub fn message(&self, machine: &Machine) -> String {
        let describe = |breach: &Breach| {
            let property = &machine[breach.property];
            let line = machine.sources.position(breach.span).line;
            format!(
                "{} `{}` is broken on line {line}: {}",
                property.kind.as_str(),
                property.name,
                breach.what
            )
        };
        self.breaches.iter().map(describe).collect::<Vec<_>>().join("; ")
    }
}
