//! A machine under review, with what is known about it.

use vsm_core::Machine;
use vsm_core::Span;
use vsm_core::model::{Predicate, PropertyId, PropertyKind, TransitionId};
use vsm_prove::{Finding, Method, PropertyReport, Report, Verdict};

use crate::run::Run;

/// What every export is made from.
pub struct Subject<'s> {
    pub machine: &'s Machine,
    /// `None` if the machine is invalid, or no proof was asked for.
    pub report: Option<&'s Report<'s>>,
    /// The compiler's. The prover's are in the report.
    pub problems: Vec<Problem>,
    /// A run to lay over the graph.
    pub run: Option<Run>,
}

/// An error or a warning.
#[derive(Clone, Debug)]
pub struct Problem {
    pub code: &'static str,
    pub message: String,
    pub span: Span,
    pub is_error: bool,
}

impl<'s> Subject<'s> {
    pub fn unproved(machine: &'s Machine) -> Self {
        Self { machine, report: None, problems: Vec::new(), run: None }
    }

    /// As `vsm check` says it, or `unchecked`.
    pub(crate) fn verdict(&self) -> &'static str {
        match self.report {
            _ if self.problems.iter().any(|problem| problem.is_error) => "invalid",
            Some(report) => report.verdict().as_str(),
            None => "unchecked",
        }
    }

    pub(crate) fn all_problems(&self) -> Vec<Problem> {
        let warnings = self.report.iter().flat_map(|report| &report.warnings).map(|warning| Problem {
            code: warning.code,
            message: warning.message.clone(),
            span: warning.span,
            is_error: false,
        });
        self.problems.iter().cloned().chain(warnings).collect()
    }

    /// Every property in the order written within its kind, with its finding if there is one.
    pub(crate) fn properties(&self) -> Vec<(PropertyId, Option<&'s Finding>)> {
        let ids = (0..self.machine.properties.len()).map(PropertyId::new);
        let mut all: Vec<_> = ids.map(|id| (id, self.finding(id))).collect();
        all.sort_by_key(|&(id, _)| (self.machine[id].kind, self.machine[id].span));
        all
    }

    pub(crate) fn finding(&self, id: PropertyId) -> Option<&'s Finding> {
        self.report?.properties.get(id.index()).map(|each| &each.finding)
    }

    /// Whether it is a `range` with nothing in it that could fail.
    pub(crate) fn is_trivial(&self, id: PropertyId) -> bool {
        self.machine[id].kind == PropertyKind::Range
            && matches!(self.finding(id), Some(Finding::Holds(Method::Simplification)))
    }

    pub(crate) fn proved_invariants(&self) -> impl Iterator<Item = &'s Predicate> {
        self.machine
            .predicates
            .iter()
            .filter(|each| matches!(self.finding(each.property), Some(Finding::Holds(_))))
    }

    /// The properties that are refuted or unknown.
    pub(crate) fn failures(&self) -> impl Iterator<Item = &'s PropertyReport> {
        let all = self.report.into_iter().flat_map(|report| &report.properties);
        all.filter(|each| each.finding.verdict() != Verdict::Proved)
    }

    /// The properties whose counterexamples end with this transition.
    pub(crate) fn broken_by(&self, transition: TransitionId) -> impl Iterator<Item = PropertyId> {
        self.failures().filter_map(move |each| {
            (each.finding.trace()?.steps.last()?.call.transition == transition).then_some(each.property)
        })
    }

    /// `invariant never_overpaid`.
    pub(crate) fn title(&self, id: PropertyId) -> String {
        format!("{} {}", self.machine[id].kind.as_str(), self.machine[id].name)
    }
}
