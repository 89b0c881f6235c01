//! What the prover found.

use std::sync::Arc;

use vsm_core::model::{PropertyId, StateId};
use vsm_core::{Machine, Span};
use vsm_logic::Formula;

use crate::export::Phrase;
use crate::proof::Invariant;
use crate::solver::Outside;
use crate::system::{Path, System};
use crate::trace::{Sequel, Trace};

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
    /// One for each system that has settled anything.
    pub(crate) evidence: Vec<Evidence<'m>>,
}

pub(crate) struct Evidence<'m> {
    /// Its arena holds the lemmas too.
    pub system: System<'m>,
    pub invariant: Invariant,
    /// The invariant implies every proof, including those found by enumeration.
    pub is_complete: bool,
    /// The properties whose findings come from here.
    pub goals: Vec<usize>,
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
    /// For liveness. Each step of the argument has a checked certificate.
    Ranking,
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
    /// What ran out, if anything did.
    pub shortage: Option<Shortage>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shortage {
    Time,
    Work,
    Memory,
    /// The machine's formulas are larger than the prover takes.
    Size,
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
                Method::Ranking => "by ranking, certificate checked".to_owned(),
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
            Finding::Broken { trace, .. } if let Some(Sequel::Loop(from)) = trace.sequel => {
                format!("by a loop of {} after {}", steps(trace.steps.len() - from), steps(from))
            }
            Finding::Broken { trace, is_shortest } => {
                let remark = if *is_shortest { ", the shortest" } else { "" };
                format!("by a run of {}{remark}", steps(trace.steps.len()))
            }
            Finding::Reached(trace) => format!("by a run of {}", steps(trace.steps.len())),
            Finding::Unknown(doubt) if doubt.searched_length == 0 => {
                "no proof or counterexample was found".to_owned()
            }
            Finding::Unknown(doubt) => format!("no run of up to {} decides it", steps(doubt.searched_length)),
        }
    }

    /// The inferred lemmas in `.vsm` syntax, each with the states in which it holds.
    pub fn lemmas(&mut self) -> Vec<(String, Vec<StateId>)> {
        let each = self.evidence.iter_mut().flat_map(|Evidence { system, invariant, .. }| {
            let mut lemmas: Vec<(Formula, Vec<StateId>)> = Vec::new();
            for (lemma, states) in invariant.by_lemma() {
                // Two bounds that meet read better as one equation.
                let equation =
                    lemmas.iter_mut().filter(|(_, own)| *own == states).find_map(|(earlier, _)| {
                        let both = system.terms.and(*earlier, lemma);
                        system.terms.as_equality(both).map(|_| (earlier, both))
                    });
                match equation {
                    Some((earlier, both)) => *earlier = both,
                    None => lemmas.push((lemma, states)),
                }
            }
            lemmas.into_iter().map(|(lemma, states)| (Phrase::of(system, lemma), states))
        });
        each.collect()
    }

    /// Whether the invariants of the evidence imply every proof.
    pub(crate) fn has_invariant(&self) -> bool {
        !self.evidence.is_empty() && self.evidence.iter().all(|evidence| evidence.is_complete)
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

impl Shortage {
    /// In terms of the command's flags.
    pub fn advice(self) -> &'static str {
        match self {
            Self::Time => "time ran out; a longer `--timeout` may settle it",
            Self::Work => "the work ran out; more `--work` may settle it",
            Self::Memory => "memory ran out; a higher `--memory-limit` may settle it",
            Self::Size => {
                "the machine's formulas are too large; shorten its longest lists, or state an invariant about them"
            }
        }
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
