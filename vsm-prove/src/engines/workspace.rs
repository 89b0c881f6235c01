//! An engine's own arena, kept up to date with the lemmas that the others have found.

use rustc_hash::FxHashMap;
use vsm_core::model::StateId;
use vsm_logic::{Assignment, AtomView, Formula, FormulaView, Int, Node, Substitution, Term, Terms};

use super::{Board, Lemma};
use crate::budget::Budget;
use crate::solver::{Answer, Solver};
use crate::system::{EdgeId, Scalar, System};

pub struct Workspace<'s> {
    pub system: &'s System<'s>,
    pub terms: Terms,
    /// In the order of the board's.
    pub lemmas: Vec<Lemma>,
    /// For each state: what is given, then its lemmas.
    known: Vec<Vec<Formula>>,
}

impl<'s> Workspace<'s> {
    pub fn new(system: &'s System<'s>) -> Self {
        let known = system.locations.iter().map(|location| location.given.clone()).collect();
        Self { system, terms: system.terms.clone(), lemmas: Vec::new(), known }
    }

    pub fn catch_up(&mut self, board: &Board<'_>) {
        for lemma in copy(board.terms, &mut self.terms, &board.lemmas[self.lemmas.len()..]) {
            self.add(lemma);
        }
    }

    pub fn add(&mut self, lemma: Lemma) {
        self.lemmas.push(lemma);
        self.known[lemma.state.index()].push(lemma.formula);
    }

    /// What holds wherever a step from `source` begins.
    pub fn known(&self, source: Option<StateId>) -> &[Formula] {
        source.map_or(&[], |state| &self.known[state.index()])
    }

    pub fn lemmas_of(&self, state: StateId) -> &[Formula] {
        &self.known[state.index()][self.system.locations[state.index()].given.len()..]
    }

    /// What is known at an edge's source, and through its views.
    pub fn known_before(&mut self, edge: EdgeId) -> Vec<Formula> {
        let edge = &self.system.edges[edge];
        let mut known = self.known(edge.source).to_vec();
        for state in edge.assumed_states().into_iter().filter(|_| !edge.views.is_empty()) {
            let lemmas = self.lemmas_of(state).to_vec();
            known.extend(edge.viewed(&mut self.terms, state, &lemmas));
        }
        known
    }

    pub fn solver_knowing(&mut self, facts: &[Formula]) -> Solver {
        let mut solver = Solver::new();
        facts.iter().for_each(|&fact| solver.assert(&mut self.terms, fact));
        solver
    }

    /// A solver that has been told what is known at `source`.
    pub fn solver_at(&mut self, source: Option<StateId>) -> Solver {
        let facts = source.map(|state| self.known[state.index()].clone());
        self.solver_knowing(&facts.unwrap_or_default())
    }

    /// `formula` with the slots at `point`, which leaves only inputs.
    pub fn at_point(&mut self, point: &[i128], formula: Formula, budget: &Budget) -> Formula {
        let nodes = self.terms.post_order([Node::Formula(formula)], |_| false);
        budget.spend(1 + nodes.len() as u64 / 2);
        let mut substitution = Substitution::new();
        for node in nodes {
            if let Some(slot) = self.terms.as_variable(node).filter(|&variable| self.system.is_slot(variable))
            {
                Scalar::constant(&mut self.terms, slot, point[slot.index()]).replace(slot, &mut substitution);
            }
        }
        substitution.formula(&mut self.terms, formula)
    }

    /// Inputs for which `formula` holds at `point`, or else the solver's answer.
    pub fn inputs_for(
        &mut self,
        point: &[i128],
        formula: Formula,
        budget: &Budget,
    ) -> Result<Assignment, Answer> {
        match self.at_point(point, formula, budget) {
            Formula::FALSE => Err(Answer::Unsat),
            Formula::TRUE => Ok(Assignment::new()),
            over_inputs => {
                let mut solver = Solver::new();
                solver.assert(&mut self.terms, over_inputs);
                match solver.check(&mut self.terms, &[], budget) {
                    Answer::Sat => Ok(solver.assignment()),
                    other => Err(other),
                }
            }
        }
    }
}

/// Rebuilds lemmas in another clone of the arena that declared their variables.
pub fn copy(from: &Terms, to: &mut Terms, lemmas: &[Lemma]) -> Vec<Lemma> {
    let mut truths: FxHashMap<Formula, Formula> = FxHashMap::default();
    let mut numbers: FxHashMap<Node, Term> = FxHashMap::default();
    let truth =
        |truths: &FxHashMap<_, Formula>, old: Formula| truths[&old.positive()].negated_if(old.is_negated());
    for node in from.post_order(lemmas.iter().map(|lemma| Node::Formula(lemma.formula)), |_| false) {
        let (formula, term) = (|old| truth(&truths, old), |old| numbers[&Node::Term(old)]);
        let number = match node {
            Node::Formula(old) => {
                let new = match from.view(old) {
                    FormulaView::Constant(truth) => truth.into(),
                    FormulaView::Variable(variable) => to.truth(variable),
                    FormulaView::Not(operand) => !formula(operand),
                    FormulaView::And(operands) => to.all(operands.iter().map(|&operand| formula(operand))),
                    FormulaView::Iff(left, right) => to.iff(formula(left), formula(right)),
                    FormulaView::Ite(test, then, otherwise) => {
                        to.ite(formula(test), formula(then), formula(otherwise))
                    }
                    FormulaView::AtMost(left, bound) => to.plain_at_most(term(left), bound.clone()),
                };
                truths.insert(old, new);
                continue;
            }
            Node::Term(old) => {
                let linear = from.linear(old);
                let parts = linear
                    .parts
                    .iter()
                    .map(|(atom, weight)| (numbers[&Node::Atom(*atom)], Int::clone(weight)));
                let sum = to.weighted_sum(parts);
                to.offset(sum, linear.constant.clone())
            }
            Node::Atom(old) => match from.atom(old) {
                AtomView::Variable(variable) => to.number(variable),
                AtomView::Select(test, then, otherwise) => {
                    to.select(formula(test), term(then), term(otherwise))
                }
                AtomView::Product(left, right) => to.mul(term(left), term(right)),
                AtomView::Quotient(left, right) => to.div(term(left), term(right)),
                AtomView::Remainder(left, right) => to.rem(term(left), term(right)),
            },
        };
        numbers.insert(node, number);
    }
    lemmas.iter().map(|&old| Lemma { formula: truth(&truths, old.formula), ..old }).collect()
}
