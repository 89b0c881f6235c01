//! Guesses that are made for every key of a set or map, and dropped for all once one key breaks them.
//!
//! So the number of counterexamples that it takes does not grow with the number of keys.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use vsm_core::Value;
use vsm_logic::{Assignment, Formula, Terms};

use super::measures::{FEW_VALUES, value_tests};
use crate::system::{Meaning, Slot, System};

const MANY_KEYS: usize = 6;
const MAX_TESTS: usize = 32;

/// A test by its position, and the truth that it should have.
type Literal = (usize, bool);

#[derive(Default)]
pub struct Alike {
    /// For each key, its own case of each test that it has. A test of a slot without a key is the same for all.
    by_key: Vec<Vec<Option<Formula>>>,
    /// Disjunctions. One with the same literal twice says just that.
    clauses: Vec<[Literal; 2]>,
}

pub fn has_many_keys(system: &System<'_>) -> bool {
    let keyed = system
        .slots
        .iter()
        .filter(|slot| slot.is_relevant && slot.is_by_key && is_control(&system.terms, slot));
    keyed.filter_map(|slot| slot.key.as_ref()).collect::<std::collections::BTreeSet<_>>().len() >= MANY_KEYS
}

fn is_control(terms: &Terms, slot: &Slot) -> bool {
    matches!(slot.meaning, Meaning::Variant(_))
        || terms.range(slot.variable).is_none_or(|(min, max)| max.abs_diff(min) < FEW_VALUES)
}

impl Alike {
    pub fn new(terms: &mut Terms, slots: &[&Slot]) -> Self {
        let mut tests: IndexMap<(&str, usize), BTreeMap<Option<&Value>, Formula>> = IndexMap::new();
        let names: Vec<String> = slots.iter().map(|slot| terms.name(slot.variable).to_owned()).collect();
        for (slot, name) in slots.iter().zip(&names) {
            if is_control(terms, slot) && (slot.is_by_key || slot.key.is_none()) {
                for (position, test) in value_tests(terms, slot).into_iter().enumerate() {
                    let family = slot.family.as_deref().unwrap_or(name);
                    tests.entry((family, position)).or_default().insert(slot.key.as_ref(), test);
                }
            }
        }
        tests.sort_by_key(|_, cases| cases.contains_key(&None));
        tests.truncate(MAX_TESTS);
        let keys: std::collections::BTreeSet<_> =
            tests.values().flat_map(|cases| cases.keys().copied()).collect();
        let of_key =
            |key| tests.values().map(|cases| cases.get(&key).or(cases.get(&None)).copied()).collect();
        let literals = || (0..tests.len()).flat_map(|test| [(test, false), (test, true)]);
        let pairs = literals().flat_map(|a| literals().take_while(move |b| *b <= a).map(move |b| [a, b]));
        let family = |(test, _): Literal| tests.get_index(test).map(|((family, _), _)| *family);
        let clauses = pairs.filter(|&[a, b]| a == b || family(a) != family(b)).collect();
        Self { by_key: keys.into_iter().map(of_key).collect(), clauses }
    }

    pub fn size(&self) -> usize {
        self.by_key.len() * (1 + self.clauses.len() / 16)
    }

    pub fn cover(&mut self, terms: &Terms, sample: &Assignment) {
        let mut evaluator = sample.evaluator();
        for tests in &self.by_key {
            let truths: Vec<_> =
                tests.iter().map(|test| test.map(|it| evaluator.formula(terms, it))).collect();
            self.clauses.retain(|clause| clause.iter().any(|&(test, wanted)| truths[test] != Some(!wanted)));
        }
    }

    pub fn claims(&self, terms: &mut Terms) -> Vec<Formula> {
        let is_implied =
            |&[a, b]: &[Literal; 2]| a != b && [a, b].iter().any(|&it| self.clauses.contains(&[it, it]));
        let mut claims = indexmap::IndexSet::new();
        for &[a, b] in self.clauses.iter().filter(|clause| !is_implied(clause)) {
            for tests in &self.by_key {
                let literal = |(test, truth): Literal| Some(tests[test]?.negated_if(!truth));
                claims.extend(literal(a).zip(literal(b)).map(|(a, b)| terms.or(a, b)));
            }
        }
        claims.into_iter().collect()
    }
}
