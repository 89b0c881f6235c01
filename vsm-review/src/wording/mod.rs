//! A machine in words that need no knowledge of the language. Conditions are quoted as written.

mod body;
mod pattern;
pub mod quoting;

pub use body::body;
use quoting::quote;
use vsm_core::footprint::{Footprint, Part};
use vsm_core::model::{
    Predicate, PredicateKind, PropertyId, Template, TemplatePart, Transition, TransitionId,
};
use vsm_core::show::{alternatives, literal, visible};
use vsm_core::time::format_duration;
use vsm_core::types::Field;
use vsm_core::{Machine, Type, Value};

const DAY: i64 = 86_400_000;

/// How much a graph says about each state and transition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    /// Names, roles, timers and effects.
    Brief,
    /// Also documentation, parameters, guards, confirmations, contracts, props, updates and replies.
    #[default]
    Standard,
    /// Also types, refusal messages, assertions and every local value.
    Full,
}

/// One line of a label. It has no control characters, so no text can forge another line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line {
    pub tone: Tone,
    pub text: String,
    /// How many conditions or effects it stands under.
    pub depth: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Title,
    Who,
    Aside,
    Plain,
    Effect,
    Alarm,
    Warning,
    Run,
}

impl Line {
    pub fn new(tone: Tone, text: impl AsRef<str>) -> Self {
        Self { tone, text: visible(text.as_ref()), depth: 0 }
    }
}

impl Tone {
    pub fn class(self) -> &'static str {
        match self {
            Self::Title => "title",
            Self::Who => "who",
            Self::Aside => "aside",
            Self::Plain => "plain",
            Self::Effect => "effect",
            Self::Alarm => "alarm",
            Self::Warning => "warning",
            Self::Run => "run",
        }
    }
}

/// `by agent or user`, or `after 48h`.
pub fn who(machine: &Machine, transition: &Transition) -> String {
    match transition.after {
        Some(delay) if delay > 2 * DAY && delay % DAY == 0 => format!("after {} days", delay / DAY),
        Some(delay) => format!("after {}", format_duration(delay.into())),
        None => format!("by {}", either(machine.role_names(&transition.roles))),
    }
}

/// `request(amount, reason)`.
pub fn signature(transition: &Transition, detail: Detail) -> String {
    if detail == Detail::Brief || transition.parameters.is_empty() {
        return transition.name.clone();
    }
    let each: Vec<_> =
        transition.parameters.iter().map(|parameter| field(&parameter.field, detail)).collect();
    format!("{}({})", transition.name, each.join(", "))
}

pub fn field(field: &Field, detail: Detail) -> String {
    match &field.default {
        _ if detail < Detail::Full => field.name.clone(),
        Some(value) => format!("{}: {} = {}", field.name, field.ty, initial_value(value, &field.ty)),
        None => format!("{}: {}", field.name, field.ty),
    }
}

/// As an author writes it. An open map has one value for every key.
pub fn initial_value(value: &Value, ty: &Type) -> String {
    match value.as_open().zip(ty.as_open().filter(|open| !open.is_set)) {
        Some((value, map)) => format!("[{}; {}]", literal(value.initial(), &map.value), map.key),
        None => literal(value, ty),
    }
}

pub fn shared_variables(machine: &Machine) -> Vec<&str> {
    let shared = machine.variables.iter().filter(|variable| variable.is_shared);
    shared.map(|variable| variable.field.name.as_str()).collect()
}

/// The shared variables that a step can change, in its body or through an effect.
pub fn shared_changes(machine: &Machine, transition: TransitionId) -> Vec<&str> {
    let written = Footprint::of_transition(machine, transition).writes.into_iter();
    let each = written.filter_map(|part| match part {
        Part::Variable(id) if machine[id].is_shared => Some(machine[id].field.name.as_str()),
        _ => None,
    });
    each.collect()
}

/// A doc comment as one paragraph.
pub fn doc(doc: &Option<String>) -> Option<String> {
    let words: Vec<_> = doc.as_deref()?.split_whitespace().collect();
    (!words.is_empty()).then(|| visible(&words.join(" ")))
}

/// What the author says a property is for: its doc comment, or for a clause, the comment above it or its owner's.
pub fn purpose(machine: &Machine, id: PropertyId) -> Option<String> {
    let predicates = machine.predicates.iter().map(|each| (each.property, &each.doc));
    let mut own = predicates.chain(machine.liveness.iter().map(|each| (each.property, &each.doc)));
    if let Some((_, written)) = own.find(|(property, _)| *property == id) {
        return doc(written);
    }
    let span = machine[id].span;
    let effects = machine.effects.iter().map(|each| (each.span, &each.doc));
    let mut owners = effects.chain(machine.transitions.iter().map(|each| (each.span, &each.doc)));
    let item = machine.syntax.items.iter().find(|item| item.span.contains(span));
    let of_owner = owners
        .find(|(name, _)| item.is_some_and(|item| item.span.contains(*name)))
        .map(|(_, written)| written);
    quoting::remark(machine, span)
        .or_else(|| doc(machine.rule_at(span).map(|rule| &rule.doc).or(of_owner)?))
}

/// A message with `{…}` where values go.
pub fn template(machine: &Machine, template: &Template) -> String {
    let each = template.parts.iter().map(|part| match part {
        TemplatePart::Text(text) => visible(&text.replace('{', "{{").replace('}', "}}")),
        TemplatePart::Value(expr) => format!("{{{}}}", quote(machine, expr.span)),
    });
    each.collect()
}

/// When a liveness claim has its condition hold: `sooner or later once in Asked`.
pub fn promise(machine: &Machine, claim: &vsm_core::model::Liveness) -> String {
    if machine[claim.property].kind == vsm_core::model::PropertyKind::AlwaysReachable {
        return "at some point of some run, from wherever one has got to".to_owned();
    }
    let states = claim.states.iter().map(|all| either(all.iter().map(|&state| machine[state].name.as_str())));
    let assumed =
        claim.assumed.iter().map(|&id| format!(", if {} is taken while it can be", machine[id].name));
    ["sooner or later".to_owned()]
        .into_iter()
        .chain(states.map(|it| format!(" once in {it}")))
        .chain(assumed)
        .collect()
}

/// When an `invariant` or `reachable` claims its condition: `always in Open`.
pub fn occasion(machine: &Machine, predicate: &Predicate) -> String {
    let when = match predicate.kind {
        PredicateKind::Reachable => "at some point of some run",
        PredicateKind::Always => "always",
        PredicateKind::EveryTransition => "after every step",
    };
    let word = if predicate.kind == PredicateKind::EveryTransition { "into" } else { "in" };
    match &predicate.states {
        Some(all) => {
            format!("{when} {word} {}", either(all.iter().map(|&state| machine[state].name.as_str())))
        }
        None => when.to_owned(),
    }
}

/// `a, b or c`.
pub fn either<'n>(names: impl IntoIterator<Item = &'n str>) -> String {
    alternatives(names.into_iter().map(str::to_owned).collect::<Vec<_>>().into_iter())
}

/// `1 step`, `2 steps`.
pub fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}
