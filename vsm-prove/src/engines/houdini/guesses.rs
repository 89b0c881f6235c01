//! What is guessed of one state, and how a counterexample weakens it.

use vsm_core::Value;
use vsm_core::model::StateId;
use vsm_logic::{Assignment, Formula, Int, Node, Term, Terms, Variable};

use super::affine::Equations;
use super::alike::Alike;
use super::harvest::Harvest;
use super::measures::{
    FEW_VALUES, MAX_FREELY_PAIRED, Quantities, at_most, identity_tests, indicator, value_tests,
};
use super::{Level, keys};
use crate::budget::Budget;
use crate::engines::Workspace;
use crate::system::{Meaning, Slot, System, variables_in};

const MAX_CONDITIONS: usize = 400;
const MAX_IMPLICATIONS: usize = 6000;
const MAX_FEATURES: usize = 72;
/// How often a bound moves just as far as a counterexample, before it only moves to written constants.
const EXACT_MOVES: u32 = 2;

#[derive(Default)]
pub struct Guesses {
    alike: Alike,
    conditions: Vec<Condition>,
    /// Disjunctions of two conditions, each by its position and the truth that it should have.
    clauses: Vec<[(usize, bool); 2]>,
    bounds: Vec<Bound>,
    thresholds: Vec<Int>,
    remainders: Vec<Remainder>,
    equations: Equations,
    /// The guesses as formulas, until they next change. At first, that the state is unreachable.
    claims: Option<Vec<Formula>>,
}

struct Condition {
    formula: Formula,
    /// Whether it has been seen false, and true.
    seen: [bool; 2],
    slots: Vec<Variable>,
    /// The key that all its slots share.
    key: Option<Value>,
    /// It is about one slot that has few values.
    is_control: bool,
}

/// `term <= limit`.
struct Bound {
    term: Term,
    limit: Option<Int>,
    moves: u32,
    /// The only thresholds that it moves to, if it has its own.
    own: Option<Vec<Int>>,
}

/// `term % modulus == sample % modulus`.
struct Remainder {
    term: Term,
    modulus: Int,
    sample: Option<Int>,
}

impl Guesses {
    pub fn new(
        workspace: &mut Workspace<'_>,
        harvest: &Harvest,
        state: StateId,
        level: Level,
        budget: &Budget,
    ) -> Self {
        let (system, terms) = (workspace.system, &mut workspace.terms);
        let is_here = |slot: &Slot| system.is_in(slot, state);
        let is_readable = |terms: &Terms, node| {
            variables_in(terms, [node]).iter().all(|&v| system.slot(v).is_some_and(is_here))
        };
        let slots: Vec<&Slot> = system.slots_in(state).collect();
        let unreachable =
            Self { claims: Some(vec![Formula::FALSE]), thresholds: harvest.thresholds(), ..Self::default() };
        match level {
            Level::Recalled | Level::Holdings => {
                let listed = match level {
                    Level::Recalled => &system.locations[state.index()].recalled,
                    _ => &system.encoding.holdings,
                };
                let readable =
                    listed.iter().copied().filter(|&lemma| is_readable(terms, Node::Formula(lemma)));
                let conditions = readable.map(|lemma| Condition::new(system, terms, lemma)).collect();
                return Self { conditions, ..unreachable };
            }
            Level::Keys => {
                let [facts, holders] = keys::conditions(system, terms, harvest, &slots);
                let pairs =
                    (0..holders.len()).flat_map(|holder| (0..facts.len()).map(move |fact| (holder, fact)));
                let clauses = pairs.flat_map(|(holder, fact)| {
                    [false, true].map(|truth| [(facts.len() + holder, false), (fact, truth)])
                });
                let conditions = facts.iter().chain(&holders).map(|&it| Condition::new(system, terms, it));
                return Self { clauses: clauses.collect(), conditions: conditions.collect(), ..unreachable };
            }
            Level::Alike => return Self { alike: Alike::new(terms, &slots), ..unreachable },
            Level::Balances => {
                return Self { bounds: bounds_of_balances(terms, harvest, &slots), ..unreachable };
            }
            _ => {}
        }
        let templates: Vec<Term> =
            harvest.templates(state).filter(|&term| is_readable(terms, Node::Term(term))).collect();
        let quantities = Quantities::of(terms, &slots);

        let mut formulas: Vec<Formula> =
            harvest.conditions(state).filter(|&f| is_readable(terms, Node::Formula(f))).collect();
        let values: Vec<Formula> = slots.iter().flat_map(|slot| value_tests(terms, slot)).collect();
        formulas.extend(&values);
        formulas.extend(system.encoding.holdings.iter().filter(|&&f| is_readable(terms, Node::Formula(f))));
        formulas.extend(identity_tests(terms, &slots));
        if level == Level::Mixtures {
            formulas.extend(quantities.order_tests(terms));
        }
        let mut seen = rustc_hash::FxHashSet::default();
        formulas.retain(|formula| formula.positive() != Formula::TRUE && seen.insert(formula.positive()));
        let conditions: Vec<_> =
            formulas.into_iter().take(MAX_CONDITIONS).map(|f| Condition::new(system, terms, f)).collect();

        let mut guesses = Self { clauses: clauses(&conditions, level), conditions, ..unreachable };
        if level >= Level::Numbers {
            let mut features: Vec<Term> = quantities.0.iter().map(|(term, _)| *term).collect();
            let totals: Vec<Term> =
                slots.iter().filter(|it| it.is_total).map(|it| terms.number(it.variable)).collect();
            let moduli = features
                .iter()
                .filter(|term| !totals.contains(term))
                .filter_map(|&term| Some((term, harvest.modulus(term)?)));
            guesses.remainders =
                moduli.map(|(term, modulus)| Remainder { term, modulus, sample: None }).collect();
            let bounded = quantities.bounded_terms(terms, &templates, level);
            guesses.bounds =
                bounded.into_iter().map(|term| Bound { term, limit: None, moves: 0, own: None }).collect();
            features.extend(harvest.atoms().filter(|&term| is_readable(terms, Node::Term(term))));
            if level == Level::Mixtures {
                features.extend(values.into_iter().map(|test| indicator(terms, test)));
            }
            features.truncate(MAX_FEATURES);
            guesses.equations = Equations::new(features);
        }
        budget.spend(guesses.size() + system.slots.len() as u64 / 16);
        guesses
    }

    fn size(&self) -> u64 {
        (1 + self.alike.size() + self.conditions.len() + self.clauses.len() / 16 + self.bounds.len()) as u64
    }

    /// Drops the conditions and implications that are false of `sample`, ahead of the first [`Guesses::cover`].
    /// Bounds and equations are left alone, since random amounts would give them huge coefficients.
    pub fn cover_conditions(&mut self, terms: &Terms, sample: &Assignment, budget: &Budget) {
        budget.spend(self.size());
        let mut evaluator = sample.evaluator();
        let truths: Vec<bool> =
            self.conditions.iter().map(|condition| evaluator.formula(terms, condition.formula)).collect();
        self.conditions
            .iter_mut()
            .zip(&truths)
            .for_each(|(condition, &truth)| condition.seen[usize::from(truth)] = true);
        self.clauses.retain(|clause| clause.iter().any(|&(condition, wanted)| truths[condition] == wanted));
    }

    /// Weakens every guess that is false of `sample`.
    pub fn cover(&mut self, terms: &Terms, sample: &Assignment, budget: &Budget) {
        self.cover_conditions(terms, sample, budget);
        self.alike.cover(terms, sample);
        let mut evaluator = sample.evaluator();
        self.bounds.retain_mut(|bound| bound.cover(evaluator.term(terms, bound.term), &self.thresholds));
        self.remainders.retain_mut(|remainder| {
            let value = evaluator.term(terms, remainder.term);
            remainder.modulus =
                remainder.modulus.gcd(&(&value - &*remainder.sample.get_or_insert(value.clone())));
            !remainder.modulus.is_one()
        });
        self.equations.cover(|feature| evaluator.term(terms, feature));
        self.claims = None;
    }

    pub fn give_up_hardest(&mut self) {
        if !self.equations.is_empty() || !self.remainders.is_empty() {
            (self.equations, self.remainders) = (Equations::new(Vec::new()), Vec::new());
        } else if !self.bounds.is_empty() || !self.clauses.is_empty() {
            (self.bounds, self.clauses) = (Vec::new(), Vec::new());
        } else {
            (self.conditions, self.alike) = Default::default();
        }
        self.claims = None;
    }

    /// The guesses that are left, without those that a simpler one implies.
    pub fn claims(&mut self, terms: &mut Terms) -> &[Formula] {
        let claims = self.claims.take().unwrap_or_else(|| {
            let literal =
                |(condition, truth): (usize, bool)| self.conditions[condition].formula.negated_if(!truth);
            let is_constant =
                |&(condition, truth): &(usize, bool)| !self.conditions[condition].seen[usize::from(!truth)];
            let literals =
                (0..self.conditions.len()).flat_map(|condition| [(condition, false), (condition, true)]);
            let mut claims: Vec<Formula> = literals.filter(is_constant).map(literal).collect();
            for clause in self.clauses.iter().filter(|clause| !clause.iter().any(is_constant)) {
                claims.push(terms.any(clause.map(literal)));
            }
            for bound in &self.bounds {
                claims.extend(bound.limit.clone().map(|limit| at_most(terms, bound.term, limit)));
            }
            for Remainder { term, modulus, sample } in &self.remainders {
                let wanted = terms.big_constant(sample.clone().unwrap_or_default().rem_euclid(modulus));
                let modulus = terms.big_constant(modulus.clone());
                let remainder = terms.rem(*term, modulus);
                claims.push(terms.eq(remainder, wanted));
            }
            claims.extend(self.equations.claims(terms).into_iter().chain(self.alike.claims(terms)));
            claims.retain(|claim| *claim != Formula::TRUE);
            claims
        });
        self.claims.insert(claims)
    }
}

impl Condition {
    fn new(system: &System<'_>, terms: &Terms, formula: Formula) -> Self {
        let slots = variables_in(terms, [Node::Formula(formula)]);
        let mut keys = slots.iter().filter_map(|&slot| system.slot(slot)?.key.as_ref());
        let key = keys.next().filter(|first| keys.all(|other| other == *first)).cloned();
        let is_control = matches!(slots[..], [only] if terms.range(only).is_none_or(|(min, max)| max.abs_diff(min) < FEW_VALUES));
        Self { formula, seen: [false; 2], slots, key, is_control }
    }
}

impl Bound {
    /// False if nothing is left of it.
    fn cover(&mut self, value: Int, thresholds: &[Int]) -> bool {
        if self.limit.as_ref().is_some_and(|limit| value <= *limit) {
            return true;
        }
        self.limit = if self.moves <= EXACT_MOVES {
            Some(value)
        } else {
            self.own.as_deref().unwrap_or(thresholds).iter().find(|t| **t >= value).cloned()
        };
        self.moves += 1;
        self.limit.is_some()
    }
}

fn bounds_of_balances(terms: &mut Terms, harvest: &Harvest, slots: &[&Slot]) -> Vec<Bound> {
    let numbers =
        slots.iter().filter(|slot| slot.key.is_none() && matches!(slot.meaning, Meaning::Quantity(_)));
    let mut bounded = harvest.balances.clone();
    bounded.extend(numbers.map(|slot| terms.number(slot.variable)));
    let both = bounded.into_iter().flat_map(|term| [term, terms.neg(term)]);
    // A sum that is kept stays where it starts, and a counter stops at a written limit, so no bound need creep.
    both.map(|term| Bound { term, limit: None, moves: EXACT_MOVES, own: harvest.limits_of(term) }).collect()
}

fn clauses(conditions: &[Condition], level: Level) -> Vec<[(usize, bool); 2]> {
    let are_few = conditions.iter().filter(|condition| condition.is_control).count() <= MAX_FREELY_PAIRED;
    let mut pairs = Vec::new();
    for (second, b) in conditions.iter().enumerate() {
        for (first, a) in conditions[..second].iter().enumerate() {
            let are_related = are_few || a.key.is_none() || b.key.is_none() || a.key == b.key;
            let unlikeliness =
                usize::from(!are_related) * 2 + usize::from(!a.is_control) + usize::from(!b.is_control);
            if (a.slots != b.slots || a.slots.len() > 1) && (unlikeliness == 0 || level == Level::Mixtures) {
                pairs.push((unlikeliness, first, second));
            }
        }
    }
    pairs.sort_unstable();
    let signs = [(false, false), (false, true), (true, false), (true, true)];
    let all = pairs.into_iter().flat_map(|(_, first, second)| signs.map(|(a, b)| [(first, a), (second, b)]));
    all.take(MAX_IMPLICATIONS).collect()
}
