//! What the model keeps of `offer` and `rule`.
//!
//! The compiler writes each offer out as transitions, and each rule as statements around the calls that it names.
//! Those statements keep their places in the text, so a place is all that is needed to tell which rule one came from.

use super::{EffectId, Expr, ExprKind, Machine, QueryId, Stmt, StmtKind, Transition};
use crate::source::Span;
use crate::types::{Field, Type};

/// A declared query, or an effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum HostCallId {
    Query(QueryId),
    Effect(EffectId),
}

#[derive(Clone, Debug)]
pub struct Rule {
    pub name: String,
    pub doc: Option<String>,
    /// The whole item, from its keyword on.
    pub span: Span,
    /// The effects that it names, and those of its queries that are offered. They are sorted.
    pub targets: Vec<HostCallId>,
}

impl HostCallId {
    /// With its library, as in `crm::get`.
    pub fn name(self, machine: &Machine) -> &str {
        match self {
            Self::Query(id) => &machine[id].name,
            Self::Effect(id) => &machine[id].name,
        }
    }

    /// The place of its name where it is declared.
    pub fn span(self, machine: &Machine) -> Span {
        match self {
            Self::Query(id) => machine[id].span,
            Self::Effect(id) => machine[id].span,
        }
    }

    /// The word that declares it.
    pub fn keyword(self) -> &'static str {
        match self {
            Self::Query(_) => "query",
            Self::Effect(_) => "effect",
        }
    }

    pub fn parameters(self, machine: &Machine) -> Vec<&Field> {
        match self {
            Self::Query(id) => machine[id].parameters.iter().collect(),
            Self::Effect(id) => machine[id].parameters.iter().map(|parameter| &parameter.field).collect(),
        }
    }

    pub fn result(self, machine: &Machine) -> Option<&Type> {
        match self {
            Self::Query(id) => Some(&machine[id].result),
            Self::Effect(id) => machine[id].result.as_ref(),
        }
    }
}

impl Rule {
    pub fn applies_to(&self, call: HostCallId) -> bool {
        self.targets.binary_search(&call).is_ok()
    }
}

impl Machine {
    /// The rule that a statement, clause or condition at `span` came from.
    pub fn rule_at(&self, span: Span) -> Option<&Rule> {
        let position = self.rules.partition_point(|rule| rule.span <= span).checked_sub(1)?;
        Some(&self.rules[position]).filter(|rule| rule.span.contains(span))
    }

    /// The rules that apply on some path through the transition, in the order of the text.
    pub fn rules_of(&self, transition: &Transition) -> Vec<&Rule> {
        let mut calls = Vec::from_iter(transition.offers);
        Stmt::walk(&transition.body, &mut |stmt| {
            if let StmtKind::Run { effect, .. } = stmt.kind {
                calls.push(HostCallId::Effect(effect));
            }
        });
        self.rules.iter().filter(|rule| calls.iter().any(|&call| rule.applies_to(call))).collect()
    }
}

impl Transition {
    /// Whether `expr` is where an offered query is passed on. That query waits for every `confirm`, as an effect does.
    pub fn passes_on_query(&self, expr: &Expr) -> bool {
        self.offers.is_some() && expr.span == self.span && matches!(expr.kind, ExprKind::Query(..))
    }
}

/// Splits `crm::get` into `crm::` and `get`. A name of the machine's own has an empty library.
pub fn split_name(name: &str) -> (&str, &str) {
    name.split_at(name.rfind("::").map_or(0, |separator| separator + 2))
}

/// Spells `crm::get` as `crm_get`, for where a name must be one word.
pub fn flat_name(name: &str) -> String {
    name.replace("::", "_")
}
