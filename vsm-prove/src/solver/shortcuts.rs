//! New comparisons that let many paths through an unrolling share one argument.
//!
//! If each of `n` steps keeps `a + b <= c` in one of two ways, and no comparison says so, clause learning
//! must refute all 2^n paths separately. But the fact shows up as a partial sum in each of their conflicts,
//! when the premises are added oldest first. A partial sum that recurs becomes a comparison of its own, and
//! the conflicts are restated as short lemmas that lead from each such sum to the next.

use rustc_hash::{FxHashMap, FxHashSet};
use vsm_logic::{Atom, Formula, Int, Linear, Terms};

use super::encoder::Encoder;

/// A partial sum over more atoms than this is not considered.
const WIDTH_LIMIT: usize = 6;
/// A partial sum becomes a comparison once this many different sets of premises have led to it.
const DERIVATIONS_NEEDED: usize = 2;
/// What restating one premise costs, in tableau entries.
const PREMISE_COST: usize = 60;

#[derive(Default)]
pub(super) struct Shortcuts {
    /// For each partial sum, fingerprints of the first few sets of premises that led to it.
    derivations: FxHashMap<Formula, Vec<u64>>,
    lemmas: FxHashSet<Vec<Formula>>,
}

/// A premise of a conflict, with the partial sum that it completes if that is a narrow one.
struct Link {
    premise: (Formula, Int),
    partial_sum: Option<(Formula, Int)>,
}

impl Shortcuts {
    pub fn learn(&mut self, terms: &mut Terms, encoder: &mut Encoder) {
        let mut chains = Vec::new();
        for conflict in std::mem::take(&mut encoder.arithmetic.long_conflicts) {
            encoder.arithmetic.simplex.work += PREMISE_COST * conflict.len();
            let chain = chain(terms, encoder.premises(conflict));
            self.count_derivations(&chain);
            chains.push(chain);
        }
        for chain in chains {
            self.restate(terms, encoder, chain);
        }
    }

    fn count_derivations(&mut self, chain: &[Link]) {
        use std::hash::{Hash, Hasher};
        let mut hasher = rustc_hash::FxHasher::default();
        for link in chain {
            link.premise.0.hash(&mut hasher);
            if let Some((sum, _)) = link.partial_sum {
                let seen = self.derivations.entry(sum).or_default();
                if seen.len() < DERIVATIONS_NEEDED && !seen.contains(&hasher.finish()) {
                    seen.push(hasher.finish());
                }
            }
        }
    }

    fn restate(&mut self, terms: &mut Terms, encoder: &mut Encoder, chain: Vec<Link>) {
        let length = chain.len();
        let mut premises = Vec::new();
        for Link { premise, partial_sum } in chain {
            premises.push(premise);
            if let Some((sum, weight)) = partial_sum
                && premises.len() > 1
                && self.derivations[&sum].len() >= DERIVATIONS_NEEDED
            {
                premises.push((!sum, weight.clone()));
                self.add_lemma(terms, encoder, std::mem::replace(&mut premises, vec![(sum, weight)]));
                encoder.split_on(terms, sum);
            }
        }
        if premises.len() < length {
            self.add_lemma(terms, encoder, premises);
        }
    }

    fn add_lemma(&mut self, terms: &mut Terms, encoder: &mut Encoder, premises: Vec<(Formula, Int)>) {
        if self.lemmas.insert(premises.iter().map(|(premise, _)| *premise).collect()) {
            encoder.add_farkas_lemma(terms, premises);
        }
    }
}

/// Adds up the premises in the order of their newest atoms.
fn chain(terms: &mut Terms, premises: Vec<(Formula, Int)>) -> Vec<Link> {
    let with_excess = premises.into_iter().filter_map(|premise| Some((terms.excess(premise.0)?, premise)));
    let mut premises: Vec<(Linear, (Formula, Int))> = with_excess.collect();
    let newest = |excess: &Linear| excess.parts.last().map(|(atom, _)| *atom);
    premises.sort_by_key(|(excess, (premise, _))| (newest(excess), *premise));
    let mut last_use: FxHashMap<Atom, usize> = FxHashMap::default();
    for (index, (excess, _)) in premises.iter().enumerate() {
        last_use.extend(excess.parts.iter().map(|(atom, _)| (*atom, index)));
    }
    let mut sum = Linear::default();
    let mut links = Vec::new();
    for (index, (excess, premise)) in premises.into_iter().enumerate() {
        sum.add_scaled(&excess, &premise.1);
        sum.normalise();
        // An atom that no later premise cancels was bounded by its own range.
        for (atom, factor) in sum.parts.extract_if(.., |(atom, _)| last_use[atom] <= index) {
            let (min, max) = terms.bounds(terms.atom_term(atom));
            sum.constant += if factor.is_negative() { factor * max } else { factor * min };
        }
        links.push(Link { premise, partial_sum: as_comparison(terms, &sum) });
    }
    links
}

/// `sum <= 0` as a comparison, with the factor by which that was scaled down.
fn as_comparison(terms: &mut Terms, sum: &Linear) -> Option<(Formula, Int)> {
    if sum.parts.len() > WIDTH_LIMIT {
        return None;
    }
    let term = terms.combination(sum.clone());
    let comparison = terms.plain_at_most(term, Int::ZERO);
    let weight = sum.parts.iter().fold(Int::ZERO, |divisor, (_, factor)| divisor.gcd(factor));
    (comparison.positive() != Formula::TRUE).then_some((comparison, weight))
}
