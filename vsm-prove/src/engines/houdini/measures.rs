//! The tests and quantities that a state's slots suggest by their types alone.

use std::collections::BTreeMap;

use vsm_core::Value;
use vsm_core::types::Unit;
use vsm_logic::{Formula, Int, Term, Terms};

use super::Level;
use crate::system::{Meaning, Slot};

/// A slot with at most this many values is guessed about value by value.
pub const FEW_VALUES: u128 = 8;
/// Beyond this many flags and variants, only those that share a key are paired.
pub const MAX_FREELY_PAIRED: usize = 24;
const MAX_BOUNDS: usize = 400;

/// That a slot has each of its few values, or else that it is at rest.
pub fn value_tests(terms: &mut Terms, slot: &Slot) -> Vec<Formula> {
    let values = match (terms.range(slot.variable), &slot.meaning) {
        (None, _) => return vec![terms.truth(slot.variable)],
        (_, Meaning::Identity) => return Vec::new(),
        (Some((min, max)), _) if max.abs_diff(min) == 1 => max..=max,
        (Some((min, max)), Meaning::Variant(_)) => min..=max,
        (Some((min, max)), _) if max.abs_diff(min) < FEW_VALUES => min..=max,
        _ => slot.rest..=slot.rest,
    };
    let term = terms.number(slot.variable);
    let tests = values.map(|value| {
        let value = terms.constant(value);
        terms.eq(term, value)
    });
    tests.collect()
}

/// `term <= limit`. Guesses about one long sum would be hard to relate if some became Boolean structure.
pub fn at_most(terms: &mut Terms, term: Term, limit: Int) -> Formula {
    if terms.is_long_sum(term) { terms.plain_at_most(term, limit) } else { terms.at_most(term, limit) }
}

pub fn is_at_most(terms: &mut Terms, left: Term, right: Term) -> Formula {
    let difference = terms.sub(left, right);
    at_most(terms, difference, Int::ZERO)
}

pub fn indicator(terms: &mut Terms, condition: Formula) -> Term {
    let (one, zero) = (terms.constant(1), terms.constant(0));
    terms.select(condition, one, zero)
}

/// That two texts, or two slots of one enum, are the same.
pub fn identity_tests(terms: &mut Terms, slots: &[&Slot]) -> Vec<Formula> {
    let unkeyed: Vec<_> = slots.iter().filter(|slot| slot.key.is_none()).take(MAX_FREELY_PAIRED).collect();
    let mut tests = Vec::new();
    for (index, a) in unkeyed.iter().enumerate() {
        for b in &unkeyed[..index] {
            let are_alike = match (&a.meaning, &b.meaning) {
                (Meaning::Variant(a), Meaning::Variant(b)) => std::sync::Arc::ptr_eq(a, b),
                (a, b) => matches!((a, b), (Meaning::Identity, Meaning::Identity)),
            };
            if are_alike {
                let (a, b) = (terms.number(a.variable), terms.number(b.variable));
                tests.push(terms.eq(a, b));
            }
        }
    }
    tests
}

/// A state's numbers, each with what it must share with another for the two to be compared.
pub struct Quantities(pub Vec<(Term, (Unit, Option<Value>))>);

impl Quantities {
    pub fn of(terms: &mut Terms, slots: &[&Slot]) -> Self {
        let mut singles = Vec::new();
        // The sum of a collection's numbers, and how many of its elements have each flag or variant.
        let mut totals: BTreeMap<(&str, usize), (Vec<Term>, Unit)> = BTreeMap::new();
        for slot in slots {
            let (shares, unit) = match slot.meaning {
                Meaning::Quantity(unit) => {
                    singles.push((terms.number(slot.variable), (unit, slot.key.clone())));
                    (vec![terms.number(slot.variable)], unit)
                }
                _ => (
                    value_tests(terms, slot).into_iter().map(|test| indicator(terms, test)).collect(),
                    Unit::INTEGER,
                ),
            };
            for (family, (index, share)) in
                slot.family.as_deref().into_iter().cycle().zip(shares.into_iter().enumerate())
            {
                totals.entry((family, index)).or_insert((Vec::new(), unit)).0.push(share);
            }
        }
        let totals = totals.into_values().filter(|(shares, unit)| shares.len() > 1 && *unit != Unit::Time);
        let totals: Vec<_> = totals.map(|(shares, unit)| (terms.sum(shares), (unit, None))).collect();
        singles.sort_by_key(|(_, (_, key))| key.is_some());
        let unkeyed = singles.partition_point(|(_, (_, key))| key.is_none());
        singles.splice(unkeyed..unkeyed, totals);
        singles.truncate(MAX_BOUNDS);
        Self(singles)
    }

    fn comparable_pairs(&self) -> impl Iterator<Item = (Term, Term)> {
        let pairs =
            self.0.iter().enumerate().flat_map(|(index, a)| self.0[..index].iter().map(move |b| (a, b)));
        let comparable =
            pairs.filter(|((_, a), (_, b))| a.0 == b.0 && (a.1 == b.1 || a.1.is_none() || b.1.is_none()));
        comparable.map(|(a, b)| (a.0, b.0)).take(MAX_BOUNDS)
    }

    pub fn order_tests(&self, terms: &mut Terms) -> Vec<Formula> {
        self.comparable_pairs()
            .flat_map(|(a, b)| [is_at_most(terms, a, b), is_at_most(terms, b, a)])
            .collect()
    }

    /// The terms to bound from above. Each comes with its negation, which bounds it from below.
    pub fn bounded_terms(&self, terms: &mut Terms, templates: &[Term], level: Level) -> Vec<Term> {
        let mut all: Vec<Term> =
            templates.iter().copied().chain(self.0.iter().map(|(term, _)| *term)).collect();
        all.extend(self.comparable_pairs().map(|(a, b)| terms.sub(a, b)));
        if level == Level::Mixtures {
            let bases =
                templates.iter().copied().chain(self.comparable_pairs().map(|(a, b)| terms.sub(a, b)));
            for base in bases.take(MAX_BOUNDS).collect::<Vec<_>>() {
                let extras = self.0.iter().take(MAX_FREELY_PAIRED);
                all.extend(extras.flat_map(|&(extra, _)| [terms.add(base, extra), terms.sub(base, extra)]));
            }
        }
        let mut seen = rustc_hash::FxHashSet::default();
        let both = all.into_iter().flat_map(|term| [term, terms.neg(term)]);
        both.filter(|&term| seen.insert(term)).take(MAX_BOUNDS).collect()
    }
}
