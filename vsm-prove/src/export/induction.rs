//! A report's inductive invariant, for those who restate the proof in another language.

use vsm_core::model::StateId;
use vsm_logic::Formula;

use super::Phrase;
use crate::lower::Extent;
use crate::report::{Evidence, Report};
use crate::system::System;

/// With the types and the author's invariants, the lemmas hold after every step that begins where they do.
#[non_exhaustive]
pub struct Induction<'r> {
    /// Its arena holds the lemmas.
    pub system: &'r System<'r>,
    pub lemmas: Vec<Lemma>,
}

#[non_exhaustive]
pub struct Lemma {
    /// Over the slots.
    pub formula: Formula,
    /// In `.vsm` syntax.
    pub text: String,
    pub states: Vec<StateId>,
}

impl Report<'_> {
    /// `None` if the report was not made [`with_invariant`](crate::Options::with_invariant) and
    /// [`unrolled`](crate::Options::unrolled), or ran out of
    /// budget early.
    pub fn induction(&mut self) -> Option<Induction<'_>> {
        let [evidence @ Evidence { is_complete: true, .. }] = &mut self.evidence[..] else { return None };
        (evidence.system.encoding.extent == Extent::Whole).then_some(())?;
        let system = &mut evidence.system;
        let lemmas = (evidence.invariant.by_lemma().into_iter())
            .map(|(formula, states)| Lemma { formula, text: Phrase::of(system, formula), states })
            .collect();
        Some(Induction { system, lemmas })
    }
}
