//! Finds configurations from which some call surely does a given thing.
//!
//! A projection proposes a region, and inputs as functions of the slots. A certificate then shows that those inputs work
//! throughout the region.

use rustc_hash::FxHashSet;
use vsm_logic::{Formula, Node, Substitution, Variable};

use super::Attempt;
use crate::engines::Workspace;
use crate::engines::projection::project_with_inputs;
use crate::lower::{Symbolic, within};
use crate::proof::{Checker, Obligation};
use crate::solver::Answer;
use crate::system::{Edge, EdgeId, Exit, Scalar, System, variables_in};

const MAX_REGIONS: usize = 64;

impl Attempt<'_, '_> {
    /// Where `exit` is taken. Without the facts of an inexact system, that rests on the proof that no step faults.
    pub fn takes(&self, system: &System<'_>, exit: &Exit) -> Option<Formula> {
        if system.is_exact { Some(exit.commits) } else { self.is_safe.then_some(exit.finishes) }
    }

    /// Adds to `region` configurations from which some inputs of `edge` make `formula` true. Says whether it has them all.
    pub fn add_enabling(
        &self,
        workspace: &mut Workspace<'_>,
        edge: EdgeId,
        formula: Formula,
        region: &mut Formula,
    ) -> bool {
        let (system, budget) = (workspace.system, &self.budget);
        if formula == Formula::FALSE || *region == Formula::TRUE {
            return true;
        }
        let read = variables_in(&workspace.terms, [Node::Formula(formula)]);
        let inputs: Vec<_> = read.into_iter().filter(|&it| !system.is_slot(it)).collect();
        if !system.is_exact && !are_chosen_freely(workspace, &system.edges[edge], &inputs) {
            return false;
        }
        let mut solver = workspace.solver_at(system.edges[edge].source);
        let terms = &mut workspace.terms;
        solver.assert(terms, !*region);
        for _ in 0..MAX_REGIONS {
            match solver.check(terms, &[formula], budget) {
                Answer::Sat => {}
                answer => return answer == Answer::Unsat,
            }
            let (conditions, values) =
                project_with_inputs(system, terms, formula, &solver.assignment(), &inputs);
            let (mut chosen, mut works) = (Substitution::new(), Vec::new());
            for (&input, value) in inputs.iter().zip(values) {
                value.replace(input, &mut chosen);
                if let (Scalar::Number(term), Some((min, max))) = (value, terms.range(input)) {
                    works.push(within(terms, term, min, max));
                }
            }
            works.push(chosen.formula(terms, formula));
            let (found, works) = (terms.all(conditions), terms.all(works));
            let obligation = Obligation { edge, formula: terms.and(found, !works) };
            let is_of_slots =
                variables_in(terms, [found, works].map(Node::Formula)).iter().all(|&it| system.is_slot(it));
            if !budget.spend(50)
                || !is_of_slots
                || !Checker::new(None).discharges(terms, &[obligation], budget)
            {
                return false;
            }
            solver.assert(terms, !found);
            *region = terms.or(*region, found);
        }
        false
    }
}

/// The other inputs of an inexact system stand for data that is there already, such as the value at a key.
fn are_chosen_freely(workspace: &Workspace<'_>, edge: &Edge, inputs: &[Variable]) -> bool {
    let given = &edge.inputs;
    let mut pending: Vec<&Symbolic> = given.arguments.iter().chain(&given.caller).collect();
    pending.extend(given.queries.iter().filter_map(|query| query.fresh.as_ref()));
    pending.extend(given.effects.iter().flat_map(|effect| [&effect.result, &effect.error]));
    let mut nodes: Vec<_> = given.effects.iter().map(|effect| Node::Formula(effect.is_rejected)).collect();
    nodes.extend(given.now.map(Node::Term));
    while let Some(value) = pending.pop() {
        match value {
            Symbolic::Bool(truth) | Symbolic::Option(truth, _) => nodes.push(Node::Formula(*truth)),
            Symbolic::Number(term) | Symbolic::Variant(term, _) | Symbolic::List(term, _) => {
                nodes.push(Node::Term(*term))
            }
            Symbolic::Text { length, identity } => nodes.extend([*length, *identity].map(Node::Term)),
            _ => {}
        }
        match value {
            Symbolic::Option(_, held) => pending.push(held),
            Symbolic::Variant(_, parts) | Symbolic::List(_, parts) | Symbolic::Record(parts) => {
                pending.extend(&**parts)
            }
            _ => {}
        }
    }
    let free: FxHashSet<_> = variables_in(&workspace.terms, nodes).into_iter().collect();
    inputs.iter().all(|input| free.contains(input))
}
