//! Two ways to cut an arithmetic conflict into pieces that each prove a comparison of a few atoms.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use vsm_logic::{Atom, AtomView, Formula, Int, Linear, Terms, Variable};

/// A partial sum over more atoms than this is not considered.
const WIDTH_LIMIT: usize = 6;
/// A comparison with this many selects is taken to be a sum over a collection.
const COLLECTION_SIZE: usize = 4;

/// A comparison and its weight in a conflict.
pub(super) type Premise = (Formula, Int);

/// The variables under each atom that has been asked about.
pub(super) type Supports = FxHashMap<Atom, Vec<Variable>>;

/// Some premises of a conflict, and a comparison that they prove and that can take their place.
pub(super) struct Piece {
    pub premises: Vec<Premise>,
    pub sum: Option<Premise>,
}

/// For the steps of an unrolling: one piece for each premise, oldest atoms first, with the running sum.
pub(super) fn by_age(terms: &mut Terms, premises: &[Premise]) -> Vec<Piece> {
    let mut premises = with_excesses(terms, premises);
    premises.sort_by_key(|((premise, _), excess)| (excess.parts.last().map(|(atom, _)| *atom), *premise));
    let mut last_use: FxHashMap<Atom, usize> = FxHashMap::default();
    for (index, (_, excess)) in premises.iter().enumerate() {
        last_use.extend(excess.parts.iter().map(|(atom, _)| (*atom, index)));
    }
    let mut sum = Linear::default();
    let mut pieces = Vec::new();
    for (index, (premise, excess)) in premises.into_iter().enumerate() {
        sum.add_scaled(&excess, &premise.1);
        sum.normalise();
        // An atom that no later premise cancels was bounded by its own range.
        let settled = sum.parts.extract_if(.., |(atom, _)| last_use[atom] <= index).collect();
        sum.constant += terms.least_value(&Linear { constant: Int::ZERO, parts: settled });
        pieces.push(Piece { premises: vec![premise], sum: as_premise(terms, &sum) });
    }
    pieces
}

/// For sums over a collection: one piece for each element, which bounds that element's share of the sums.
pub(super) fn by_element(
    terms: &mut Terms,
    premises: &[Premise],
    supports: &mut Supports,
) -> Option<Vec<Piece>> {
    let is_select = |(atom, _): &&(Atom, Int)| matches!(terms.atom(*atom), AtomView::Select(..));
    let (sums, details): (Vec<_>, Vec<_>) = with_excesses(terms, premises)
        .into_iter()
        .partition(|(_, excess)| excess.parts.iter().filter(is_select).count() >= COLLECTION_SIZE);
    let total = add_up(&sums);
    let selects: Vec<&(Atom, Int)> = total.parts.iter().filter(is_select).collect();
    let pairs = counterparts(terms, &selects, supports);
    if pairs.len() < COLLECTION_SIZE {
        return None;
    }
    let mut groups = Groups::default();
    pairs.into_iter().for_each(|(first, second)| groups.join(first, second));
    for (_, excess) in &details {
        excess.parts.windows(2).for_each(|pair| groups.join(pair[0].0, pair[1].0));
    }
    let mut elements: BTreeMap<Atom, (Linear, Vec<(Premise, Linear)>)> = BTreeMap::new();
    for part in &total.parts {
        elements.entry(groups.find(part.0)).or_default().0.parts.push(part.clone());
    }
    for detail in details {
        elements.entry(groups.find(detail.1.parts.first()?.0)).or_default().1.push(detail);
    }
    let mut pieces =
        vec![Piece { premises: sums.into_iter().map(|(premise, _)| premise).collect(), sum: None }];
    for (share, details) in elements.into_values() {
        let mut both = add_up(&details);
        both.add_scaled(&share, &Int::ONE);
        both.normalise();
        let mut shortfall = Linear { constant: terms.least_value(&both), parts: Vec::new() };
        shortfall.add_scaled(&share, &Int::MINUS_ONE);
        let premises = details.into_iter().map(|(premise, _)| premise).collect();
        pieces.push(Piece { premises, sum: as_premise(terms, &shortfall) });
    }
    Some(pieces)
}

/// Pairs selects of opposite signs that look like two views of one element: they share rare variables.
fn counterparts(terms: &Terms, selects: &[&(Atom, Int)], supports: &mut Supports) -> Vec<(Atom, Atom)> {
    let mut users: FxHashMap<Variable, Vec<usize>> = FxHashMap::default();
    for (index, (atom, _)) in selects.iter().enumerate() {
        let support = supports.entry(*atom).or_insert_with(|| terms.support([], [terms.atom_term(*atom)]));
        support.iter().for_each(|variable| users.entry(*variable).or_default().push(index));
    }
    let mut likeness: BTreeMap<(usize, usize), usize> = BTreeMap::new();
    for sharing in users.values().filter(|sharing| sharing.len() <= COLLECTION_SIZE) {
        for first in sharing.iter().filter(|index| selects[**index].1.is_positive()) {
            for second in sharing.iter().filter(|index| selects[**index].1.is_negative()) {
                *likeness.entry((*first, *second)).or_default() += 1;
            }
        }
    }
    let mut candidates: Vec<_> = likeness.into_iter().collect();
    candidates.sort_by_key(|(_, shared)| std::cmp::Reverse(*shared));
    let mut is_paired = vec![false; selects.len()];
    let mut pairs = Vec::new();
    for ((first, second), _) in candidates {
        if !is_paired[first] && !is_paired[second] {
            (is_paired[first], is_paired[second]) = (true, true);
            pairs.push((selects[first].0, selects[second].0));
        }
    }
    pairs
}

fn with_excesses(terms: &Terms, premises: &[Premise]) -> Vec<(Premise, Linear)> {
    premises.iter().filter_map(|premise| Some((premise.clone(), terms.excess(premise.0)?))).collect()
}

fn add_up(premises: &[(Premise, Linear)]) -> Linear {
    let mut sum = Linear::default();
    premises.iter().for_each(|((_, weight), excess)| sum.add_scaled(excess, weight));
    sum.normalise();
    sum
}

/// `sum <= 0` as a comparison, weighted by the factor by which that was scaled down.
fn as_premise(terms: &mut Terms, sum: &Linear) -> Option<Premise> {
    if sum.parts.len() > WIDTH_LIMIT {
        return None;
    }
    let term = terms.combination(sum.clone());
    let comparison = terms.plain_at_most(term, Int::ZERO);
    let weight = sum.parts.iter().fold(Int::ZERO, |divisor, (_, factor)| divisor.gcd(factor));
    (comparison.positive() != Formula::TRUE).then_some((comparison, weight))
}

/// A partition of atoms, each pointing to an older one in its group.
#[derive(Default)]
struct Groups(FxHashMap<Atom, Atom>);

impl Groups {
    fn find(&self, mut atom: Atom) -> Atom {
        while let Some(older) = self.0.get(&atom) {
            atom = *older;
        }
        atom
    }

    fn join(&mut self, first: Atom, second: Atom) {
        let (first, second) = (self.find(first), self.find(second));
        if first != second {
            self.0.insert(first.max(second), first.min(second));
        }
    }
}
