//! The values of formulas and terms under an assignment.

use rustc_hash::FxHashMap;

use crate::{Atom, AtomView, Formula, FormulaView, Int, Node, Term, Terms, Variable};

/// Values for variables, with Booleans as 0 and 1. A variable that is not set has its least value.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Assignment {
    values: FxHashMap<Variable, i128>,
}

/// Evaluates under one assignment, visiting each shared operand once.
#[derive(Debug)]
pub struct Evaluator<'a> {
    assignment: &'a Assignment,
    values: FxHashMap<Node, Int>,
}

impl Assignment {
    pub fn new() -> Assignment {
        Assignment::default()
    }

    pub fn set(&mut self, variable: Variable, value: i128) {
        self.values.insert(variable, value);
    }

    pub fn get(&self, terms: &Terms, variable: Variable) -> i128 {
        let least = || terms.range(variable).map_or(0, |(min, _)| min);
        self.values.get(&variable).copied().unwrap_or_else(least)
    }

    pub fn evaluator(&self) -> Evaluator<'_> {
        Evaluator { assignment: self, values: FxHashMap::default() }
    }
}

impl Evaluator<'_> {
    pub fn formula(&mut self, terms: &Terms, formula: Formula) -> bool {
        self.evaluate(terms, Node::Formula(formula.positive()));
        self.truth(formula)
    }

    pub fn term(&mut self, terms: &Terms, term: Term) -> Int {
        self.evaluate(terms, Node::Term(term));
        self.number(term).clone()
    }

    fn evaluate(&mut self, terms: &Terms, root: Node) {
        if self.values.contains_key(&root) {
            return;
        }
        for node in terms.post_order([root], |node| self.values.contains_key(&node)) {
            let value = match node {
                Node::Formula(formula) => Int::from(i128::from(self.formula_value(terms, formula))),
                Node::Term(term) => {
                    let linear = terms.linear(term);
                    let parts =
                        linear.parts.iter().map(|(atom, factor)| factor * &self.values[&Node::Atom(*atom)]);
                    parts.fold(linear.constant.clone(), |sum, part| sum + part)
                }
                Node::Atom(atom) => self.atom_value(terms, atom),
            };
            self.values.insert(node, value);
        }
    }

    fn truth(&self, formula: Formula) -> bool {
        self.values[&Node::Formula(formula.positive())].is_zero() == formula.is_negated()
    }

    fn number(&self, term: Term) -> &Int {
        &self.values[&Node::Term(term)]
    }

    fn formula_value(&self, terms: &Terms, formula: Formula) -> bool {
        match terms.view(formula) {
            FormulaView::Constant(value) => value,
            FormulaView::Variable(variable) => self.assignment.get(terms, variable) != 0,
            FormulaView::Not(operand) => !self.truth(operand),
            FormulaView::And(operands) => operands.iter().all(|operand| self.truth(*operand)),
            FormulaView::Iff(left, right) => self.truth(left) == self.truth(right),
            FormulaView::Ite(condition, then, otherwise) => {
                self.truth(if self.truth(condition) { then } else { otherwise })
            }
            FormulaView::AtMost(term, bound) => self.number(term) <= bound,
        }
    }

    fn atom_value(&self, terms: &Terms, atom: Atom) -> Int {
        match terms.atom(atom) {
            AtomView::Variable(variable) => self.assignment.get(terms, variable).into(),
            AtomView::Select(condition, then, otherwise) => {
                self.number(if self.truth(condition) { then } else { otherwise }).clone()
            }
            AtomView::Product(left, right) => self.number(left) * self.number(right),
            AtomView::Quotient(left, right) => self.number(left).div_euclid(self.number(right)),
            AtomView::Remainder(left, right) => self.number(left).rem_euclid(self.number(right)),
        }
    }
}
