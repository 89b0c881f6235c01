//! New comparisons that let many cases share one argument.
//!
//! If each of `n` steps keeps `a + b <= c` in one of two ways, and no comparison says so, clause learning
//! must refute all 2^n paths separately. But the fact shows up as a partial sum in each of their conflicts.
//! A partial sum that recurs becomes a comparison of its own, and the conflicts are restated through it.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use vsm_logic::{Formula, Terms};

use super::encoder::Encoder;
use super::partial_sums::{Piece, Premise, Supports, by_age, by_element};

/// A partial sum becomes a comparison once this many different sets of premises have led to it.
const DERIVATIONS_NEEDED: usize = 2;
/// What restating one premise costs, in tableau entries.
const PREMISE_COST: usize = 150;

#[derive(Default)]
pub(super) struct Shortcuts {
    /// For each partial sum, fingerprints of the first few sets of premises that led to it.
    derivations: FxHashMap<Formula, Vec<u64>>,
    lemmas: FxHashSet<Vec<Formula>>,
    supports: Supports,
}

impl Shortcuts {
    pub fn learn(&mut self, terms: &mut Terms, encoder: &mut Encoder) {
        let (mut chains, mut fans) = (Vec::new(), Vec::new());
        for conflict in std::mem::take(&mut encoder.arithmetic.long_conflicts) {
            encoder.arithmetic.simplex.work += PREMISE_COST * conflict.len();
            let premises = encoder.premises(conflict);
            if let Some(fan) = by_element(terms, &premises, &mut self.supports) {
                fan.iter().for_each(|piece| self.count_derivation(piece, 0));
                fans.push(fan);
            } else {
                let chain = by_age(terms, &premises);
                let mut history = 0;
                for piece in &chain {
                    self.count_derivation(piece, history);
                    history = fingerprint(piece, history);
                }
                chains.push(chain);
            }
        }
        chains.into_iter().for_each(|chain| self.restate(terms, encoder, chain, true));
        fans.into_iter().for_each(|fan| self.restate(terms, encoder, fan, false));
    }

    fn count_derivation(&mut self, piece: &Piece, history: u64) {
        if let Some((sum, _)) = piece.sum {
            let (seen, derivation) = (self.derivations.entry(sum).or_default(), fingerprint(piece, history));
            if seen.len() < DERIVATIONS_NEEDED && !seen.contains(&derivation) {
                seen.push(derivation);
            }
        }
    }

    /// Adds a lemma for each piece whose sum recurs, and one for the conflict with those sums in their place.
    /// If the pieces are `cumulative`, each sum includes the pieces before it.
    fn restate(&mut self, terms: &mut Terms, encoder: &mut Encoder, pieces: Vec<Piece>, cumulative: bool) {
        let (mut conflict, mut is_changed) = (Vec::new(), false);
        for Piece { premises, sum } in pieces {
            let start = if cumulative { 0 } else { conflict.len() };
            conflict.extend(premises);
            if let Some((sum, weight)) = sum
                && conflict[start..].iter().all(|(premise, _)| *premise != sum)
                && self.derivations[&sum].len() >= DERIVATIONS_NEEDED
            {
                let mut lemma = conflict.split_off(start);
                lemma.push((!sum, weight.clone()));
                self.add_lemma(terms, encoder, lemma);
                encoder.split_on(terms, sum);
                conflict.push((sum, weight));
                is_changed = true;
            }
        }
        if is_changed {
            self.add_lemma(terms, encoder, conflict);
        }
    }

    fn add_lemma(&mut self, terms: &mut Terms, encoder: &mut Encoder, premises: Vec<Premise>) {
        if self.lemmas.insert(premises.iter().map(|(premise, _)| *premise).collect()) {
            encoder.add_farkas_lemma(terms, premises);
        }
    }
}

fn fingerprint(piece: &Piece, history: u64) -> u64 {
    piece
        .premises
        .iter()
        .fold(history, |hash, (premise, _)| hash.wrapping_add(FxBuildHasher.hash_one(premise)))
}
