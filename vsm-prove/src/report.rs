//! What the prover found.

use std::sync::Arc;

use vsm_core::model::{PropertyId, StateId};
use vsm_core::{Machine, Span};

use crate::export::Phrase;
use crate::proof::Invariant;
use crate::solver::Outside;
use crate::system::{Path, System};
use crate::trace::Trace;

#[non_exhaustive]
pub struct Report<'m> {
    pub machine: &'m Machine,
    /// In the order of the machine's properties.
    pub properties: Vec<PropertyReport>,
    pub warnings: Vec<Warning>,
    /// The solver whose word the proofs by induction rest on; `None` if their certificates were checked.
    pub solver: Option<Outside>,
    /// In the units of [`Options::work`](crate::Options::work).
    pub work: u64,
    /// `None` if the budget ran out before the machine was lowered.
    pub(crate) evidence: Option<Evidence<'m>>,
}

pub(crate) struct Evidence<'m> {
    /// Its arena holds the lemmas too.
    pub system: System<'m>,
    pub invariant: Invariant,
    /// The invariant implies every proof, including those found by enumeration.
    pub is_complete: bool,
    pub witnesses: Vec<Witness<'m>>,
}

/// A run that meets a `reachable`.
pub(crate) struct Witness<'m> {
    pub goal: usize,
    pub path: Path,
    /// The system that `path` is in, if not the proof's.
    pub sample: Option<Arc<System<'m>>>,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PropertyReport {
    pub property: PropertyId,
    pub finding: Finding,
}

#[derive(Clone, Debug)]
pub enum Finding {
    /// No step of any run breaks it.
    Holds(Method),
    Broken {
        trace: Trace,
        is_shortest: bool,
    },
    /// A `reachable` and a run that gets there.
    Reached(Trace),
    /// A `reachable` that no run meets.
    Unreachable(Method),
    Unknown(Doubt),
}

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Proved,
    Unknown,
    Refuted,
}

/// How it was shown that something never happens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// The condition for it came out as plainly false, from the types, the constants and the step's own guards.
    Simplification,
    Induction {
        uses_lemmas: bool,
    },
    /// Of the data that any guard or property depends on.
    Enumeration {
        configurations: u64,
    },
}

/// What stood in the way of a verdict.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Doubt {
    /// No run of at most this many steps decides it.
    pub searched_length: usize,
    /// A step that decides it, from a configuration that was neither reached nor ruled out.
    pub step: Option<Trace>,
    /// An invariant that would rule that step out, as an item of `.vsm` text.
    pub invariant: Option<String>,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Warning {
    pub code: &'static str,
    pub span: Span,
    pub message: String,
    pub help: String,
    pub trace: Option<Trace>,
}

impl Report<'_> {
    /// The worst of the properties' verdicts.
    pub fn verdict(&self) -> Verdict {
        self.properties.iter().map(|property| property.finding.verdict()).max().unwrap_or(Verdict::Proved)
    }

    /// How one of this report's findings was come by, in words that follow its verdict.
    pub fn method(&self, finding: &Finding) -> String {
        let counted = |count: u64, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        let steps = |count: usize| counted(count as u64, "step");
        match finding {
            Finding::Holds(method) | Finding::Unreachable(method) => match *method {
                Method::Simplification => "by simplification".to_owned(),
                Method::Enumeration { configurations } => {
                    format!("by enumeration of {}", counted(configurations, "configuration"))
                }
                Method::Induction { uses_lemmas } => {
                    let checker = (self.solver).map_or_else(
                        || "certificate checked".to_owned(),
                        |solver| format!("decided by {solver}"),
                    );
                    format!(
                        "by induction{}, {checker}",
                        if uses_lemmas { " with inferred lemmas" } else { "" }
                    )
                }
            },
            Finding::Broken { trace, is_shortest } => {
                let remark = if *is_shortest { ", the shortest" } else { "" };
                format!("by a run of {}{remark}", steps(trace.steps.len()))
            }
            Finding::Reached(trace) => format!("by a run of {}", steps(trace.steps.len())),
            Finding::Unknown(doubt) => format!("no run of up to {} decides it", steps(doubt.searched_length)),
        }
    }

    /// The inferred lemmas in `.vsm` syntax, each with the states in which it holds.
    pub fn lemmas(&mut self) -> Vec<(String, Vec<StateId>)> {
        let Some(Evidence { system, invariant, .. }) = &mut self.evidence else { return Vec::new() };
        invariant.by_lemma().into_iter().map(|(lemma, states)| (Phrase::of(system, lemma), states)).collect()
    }
}

impl Finding {
    pub fn verdict(&self) -> Verdict {
        match self {
            Self::Holds(_) | Self::Reached(_) => Verdict::Proved,
            Self::Broken { .. } | Self::Unreachable(_) => Verdict::Refuted,
            Self::Unknown(_) => Verdict::Unknown,
        }
    }

    pub fn trace(&self) -> Option<&Trace> {
        if let Self::Broken { trace, .. } | Self::Reached(trace) = self { Some(trace) } else { None }
    }
}

impl Verdict {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Proved => "proved",
            Self::Unknown => "unknown",
            Self::Refuted => "refuted",
        }
    }
}
