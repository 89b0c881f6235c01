//! Orders a rule's work: which inputs to try, over which values, and when to test each part of the guard.
//!
//! This is trusted. A value is only left out if the guard rejects it, or if the rule cannot tell it from
//! one that is tried.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};
use vsm_logic::{Formula, FormulaView, Int, Linear, Node, Term, Terms, Variable};

use super::packing::Packing;
use super::rule::{Action, Rule, alternatives};

/// How many disjunctions in one guard are searched for what all their parts require.
const MOST_DISJUNCTIONS: usize = 16;

/// The rule's action happens for every way through the stages.
pub struct Plan {
    pub rule: Rule,
    pub stages: Vec<Stage>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Stage {
    Require(Formula),
    Choose(Choice),
    /// Goes on only if no call has been seen to proceed from this configuration.
    RequireStill,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Choice {
    pub input: Variable,
    pub bounds: Vec<Bound>,
    /// If the input is otherwise only compared with constants: the values, ascending, at which one of those
    /// comparisons changes. They and the least value within the bounds stand for all the others.
    pub cuts: Option<Vec<i128>>,
}

/// A part of the guard that says `factor * input <= limit`, where the limit reads only earlier inputs.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Bound {
    pub factor: Int,
    pub limit: Linear,
}

/// Remembers what it has learnt of each node, since edges share most of theirs.
#[derive(Default)]
pub struct Planner {
    facts: FxHashMap<Node, Facts>,
    /// How many nodes have been visited.
    pub work: usize,
}

#[derive(Clone, Copy, Default)]
pub struct Facts {
    /// Inputs are chosen in ascending order, so the node can be computed once this one is.
    pub last_input: Option<Variable>,
    /// As a tree.
    pub size: u32,
}

/// How a rule looks at each input, leaving aside the input's own bounds.
#[derive(Default)]
struct Uses {
    cuts: BTreeMap<Variable, BTreeSet<i128>>,
    exact: FxHashSet<Variable>,
}

impl Planner {
    pub fn plan(&mut self, terms: &Terms, packing: &Packing, rule: Rule) -> Plan {
        self.learn(terms, packing, &rule);
        let mut conditions = Vec::from_iter(self.consequences(terms, rule.guard, &mut { MOST_DISJUNCTIONS }));
        conditions.sort_by_cached_key(|&condition| {
            let facts = self.facts(Node::Formula(condition));
            (facts.last_input, facts.size, condition)
        });

        let mut bounds: BTreeMap<Variable, Vec<Bound>> = BTreeMap::new();
        conditions.retain(|&condition| {
            let found = self.as_bound(terms, condition);
            found.map(|(input, bound)| bounds.entry(input).or_default().push(bound)).is_none()
        });
        let limits = bounds.values().flatten().flat_map(|bound| &bound.limit.parts);
        let roots = (limits.map(|&(atom, _)| Node::Term(terms.atom_term(atom))))
            .chain(rule.updates().iter().map(|(_, update)| update.node()))
            .chain(conditions.iter().copied().map(Node::Formula));
        let mut uses = self.uses(terms, roots.collect());
        bounds.keys().for_each(|&input| _ = uses.cuts.entry(input).or_default());

        let mut stages = Vec::from_iter((rule.action == Action::Proceed).then_some(Stage::RequireStill));
        let mut conditions = conditions.into_iter().peekable();
        for (input, cuts) in uses.cuts {
            let is_ready =
                |condition: &Formula| self.facts(Node::Formula(*condition)).last_input < Some(input);
            stages.extend(std::iter::from_fn(|| conditions.next_if(is_ready)).map(Stage::Require));
            let cuts = (!uses.exact.contains(&input)).then(|| cuts.into_iter().collect());
            stages.push(Stage::Choose(Choice {
                input,
                bounds: bounds.remove(&input).unwrap_or_default(),
                cuts,
            }));
        }
        stages.extend(conditions.map(Stage::Require));
        Plan { rule, stages }
    }

    /// For a node of a rule that has been planned.
    pub fn facts(&self, node: Node) -> Facts {
        self.facts[&node.positive()]
    }

    fn learn(&mut self, terms: &Terms, packing: &Packing, rule: &Rule) {
        for node in terms.post_order(rule.roots(), |node| self.facts.contains_key(&node)) {
            let last_input = terms.as_variable(node).filter(|&variable| packing.field(variable).is_none());
            let mut facts = Facts { last_input, size: 1 };
            terms.for_each_operand(node, |operand| {
                let operand = self.facts(operand);
                facts.last_input = facts.last_input.max(operand.last_input);
                facts.size = facts.size.saturating_add(operand.size);
            });
            self.facts.insert(node, facts);
            if let Node::Atom(atom) = node {
                self.facts.insert(Node::Term(terms.atom_term(atom)), facts);
            }
            self.work += 1;
        }
    }

    /// The conjuncts of `guard`, and conditions that follow from them. Where branches join, the guards that
    /// came before them stand inside each part of a disjunction, and this brings them out again.
    fn consequences(&mut self, terms: &Terms, guard: Formula, allowance: &mut usize) -> FxHashSet<Formula> {
        let mut found = conjuncts(terms, guard);
        self.work += found.len();
        for condition in found.clone() {
            if *allowance > 0
                && self.facts(Node::Formula(condition)).last_input.is_some()
                && let Some(parts) = alternatives(terms, condition)
            {
                *allowance -= 1;
                let each = parts.into_iter().map(|part| self.consequences(terms, part, allowance));
                found.extend(each.reduce(|common, next| &common & &next).unwrap_or_default());
            }
        }
        found
    }

    fn as_bound(&self, terms: &Terms, condition: Formula) -> Option<(Variable, Bound)> {
        let FormulaView::AtMost(term, most) = terms.view(condition.positive()) else { return None };
        let input = self.facts(Node::Term(term)).last_input?;
        let (own, others): (Vec<_>, Vec<_>) = (terms.linear(term).parts.iter().cloned())
            .partition(|&(atom, _)| self.facts(Node::Atom(atom)).last_input == Some(input));
        let [(atom, factor)] = own.as_slice() else { return None };
        terms.as_variable(Node::Atom(*atom))?;
        // `f*x + rest <= most` is `f*x <= most - rest`, and its negation `-f*x <= rest - most - 1`.
        let (sign, constant) = if condition.is_negated() {
            (Int::MINUS_ONE, -most - Int::ONE)
        } else {
            (Int::ONE, most.clone())
        };
        let parts = others.into_iter().map(|(atom, coefficient)| (atom, -(coefficient * &sign))).collect();
        Some((input, Bound { factor: factor * &sign, limit: Linear { constant, parts } }))
    }

    fn uses(&mut self, terms: &Terms, roots: Vec<Node>) -> Uses {
        let mut uses = Uses::default();
        let nodes = terms.post_order(roots.iter().copied(), |node| self.facts(node).last_input.is_none());
        self.work += nodes.len();
        let mut read_exactly = |node| {
            if let Node::Term(term) = node {
                let atoms = terms.linear(term).parts.iter();
                uses.exact.extend(atoms.filter_map(|&(atom, _)| terms.as_variable(Node::Atom(atom))));
            }
        };
        roots.into_iter().for_each(&mut read_exactly);
        for node in nodes {
            if let Some(input) = terms.as_variable(node) {
                let cuts = uses.cuts.entry(input).or_default();
                cuts.extend(terms.range(input).is_none().then_some(1));
            } else if let Some((input, cut)) = as_cut(terms, node) {
                uses.cuts.entry(input).or_default().insert(cut);
            } else {
                terms.for_each_operand(node, &mut read_exactly);
            }
        }
        uses
    }
}

impl Choice {
    /// No fewer than the values that are tried in any configuration.
    pub fn most_values(&self, terms: &Terms) -> u128 {
        let mut range = terms.range(self.input).unwrap_or((0, 1));
        for Bound { factor, limit } in &self.bounds {
            let greatest = limit.parts.iter().fold(limit.constant.clone(), |sum, (atom, coefficient)| {
                let (min, max) = terms.bounds(terms.atom_term(*atom));
                sum + coefficient * if coefficient.is_negative() { min } else { max }
            });
            let Some(narrowed) = narrow(range, factor, &greatest) else { return 0 };
            range = narrowed;
        }
        let all = range.1.abs_diff(range.0).saturating_add(1);
        self.cuts.as_ref().map_or(all, |cuts| all.min(cuts.len() as u128 + 1))
    }
}

/// The values `x` of a range for which `factor * x <= limit`, if there are any.
pub fn narrow((min, max): (i128, i128), factor: &Int, limit: &Int) -> Option<(i128, i128)> {
    let quotient = limit.div_euclid(&factor.abs());
    let narrowed = if factor.is_negative() {
        ((-quotient).max(min.into()).to_i128()?, max)
    } else {
        (min, quotient.min(max.into()).to_i128()?)
    };
    (narrowed.0 <= narrowed.1).then_some(narrowed)
}

/// The variable that a node compares with a constant, and the least value for which that is false.
fn as_cut(terms: &Terms, node: Node) -> Option<(Variable, i128)> {
    let Node::Formula(formula) = node else { return None };
    let FormulaView::AtMost(term, most) = terms.view(formula) else { return None };
    Some((as_variable(terms, term)?, (most + Int::ONE).to_i128()?))
}

fn as_variable(terms: &Terms, term: Term) -> Option<Variable> {
    terms.as_variable(Node::Atom(terms.linear(term).as_atom()?))
}

fn conjuncts(terms: &Terms, guard: Formula) -> FxHashSet<Formula> {
    let (mut found, mut pending, mut seen) = (FxHashSet::default(), vec![guard], FxHashSet::default());
    while let Some(formula) = pending.pop() {
        match terms.view(formula) {
            _ if !seen.insert(formula) => {}
            FormulaView::Constant(true) => {}
            FormulaView::And(operands) => pending.extend(operands),
            _ => _ = found.insert(formula),
        }
    }
    found
}
