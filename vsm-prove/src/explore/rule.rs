//! Each edge as a list of rules: for all inputs that meet this guard, do that.

use rustc_hash::FxHashSet;
use vsm_core::model::StateId;
use vsm_logic::{Formula, FormulaView, Node, Substitution, Terms, Variable};

use super::packing::Packing;
use crate::system::{EdgeId, Scalar, System};

/// An edge is copied at most this many times, once for each combination of its narrowest inputs.
const MOST_COPIES: usize = 256;
/// The parts of a longer disjunction are not looked at one by one, since each repeats the path to it.
const MOST_ALTERNATIVES: usize = 16;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Rule {
    pub edge: EdgeId,
    pub guard: Formula,
    pub action: Action,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Action {
    Commit {
        target: StateId,
        updates: Vec<(Variable, Scalar)>,
    },
    /// The event of the goal at this position.
    Meet(usize),
    /// The configuration is not stuck.
    Proceed,
}

impl Rule {
    /// The rules of each edge.
    pub fn of_edges(system: &System<'_>, goals: &[usize]) -> Vec<Vec<Rule>> {
        let mut rules = vec![Vec::new(); system.edges.len()];
        let mut add = |edge: EdgeId, guard, action| rules[edge].push(Rule { edge, guard, action });
        // Taken apart, each way shows the bounds that it puts on the inputs.
        let ways = |guard| alternatives(&system.terms, guard).unwrap_or_else(|| vec![guard]);
        for (id, edge) in system.edges.iter().enumerate() {
            for exit in &edge.exits {
                add(id, exit.commits, Action::Commit { target: exit.target, updates: exit.updates.clone() });
            }
            ways(edge.proceeds).into_iter().for_each(|way| add(id, way, Action::Proceed));
        }
        for &goal in goals {
            for &(edge, event) in &system.goals[goal].events {
                ways(event).into_iter().for_each(|way| add(edge, way, Action::Meet(goal)));
            }
        }
        rules
    }

    pub fn updates(&self) -> &[(Variable, Scalar)] {
        match &self.action {
            Action::Commit { updates, .. } => updates,
            _ => &[],
        }
    }

    pub fn roots(&self) -> impl Iterator<Item = Node> {
        self.updates().iter().map(|(_, update)| update.node()).chain([Node::Formula(self.guard)])
    }

    /// `None` if the guard becomes false.
    fn substitute(&self, terms: &mut Terms, substitution: &mut Substitution) -> Option<Rule> {
        let guard = Some(substitution.formula(terms, self.guard)).filter(|guard| *guard != Formula::FALSE)?;
        let mut action = self.action.clone();
        if let Action::Commit { updates, .. } = &mut action {
            updates.retain_mut(|(slot, update)| {
                *update = update.substitute(terms, substitution);
                *update != Scalar::of(terms, *slot)
            });
        }
        Some(Rule { edge: self.edge, guard, action })
    }
}

/// The parts of a short disjunction.
pub fn alternatives(terms: &Terms, formula: Formula) -> Option<Vec<Formula>> {
    let FormulaView::And(negations) = terms.view(!formula) else { return None };
    (negations.len() <= MOST_ALTERNATIVES).then(|| negations.iter().map(|&negation| !negation).collect())
}

/// Rules that do what those of one edge do, with narrow inputs replaced by each of their values. That
/// turns `m[k] = v` from a choice in every slot of `m` into one store.
///
/// Takes the nodes that it rebuilds out of `allowance`.
pub fn specialise(terms: &mut Terms, packing: &Packing, rules: &[&Rule], allowance: &mut usize) -> Vec<Rule> {
    let nodes = terms.post_order(rules.iter().flat_map(|rule| rule.roots()), |_| false);
    let variables = nodes.iter().filter_map(|&node| terms.as_variable(node));
    let mut inputs: Vec<_> = variables
        .filter(|&variable| packing.field(variable).is_none())
        .map(|input| (input, terms.range(input).unwrap_or((0, 1))))
        .collect();
    inputs.sort_by_key(|&(input, (min, max))| (max.abs_diff(min), input));

    let most_copies = MOST_COPIES.min(*allowance / nodes.len().max(1));
    let mut copies = vec![Substitution::new()];
    for (input, (min, max)) in inputs {
        if max.abs_diff(min) >= (most_copies / copies.len()) as u128 {
            break;
        }
        let values: Vec<_> = (min..=max).map(|value| Scalar::constant(terms, input, value)).collect();
        let with = |copy: &Substitution, value: &Scalar| {
            let mut copy = copy.clone();
            value.replace(input, &mut copy);
            copy
        };
        copies = copies.iter().flat_map(|copy| values.iter().map(|value| with(copy, value))).collect();
    }
    *allowance = allowance.saturating_sub(copies.len() * nodes.len());

    let mut seen = FxHashSet::default();
    let mut specialised = Vec::new();
    for mut copy in copies {
        let each = rules.iter().filter_map(|rule| rule.substitute(terms, &mut copy));
        specialised.extend(each.filter(|rule| seen.insert(rule.clone())));
    }
    specialised
}
