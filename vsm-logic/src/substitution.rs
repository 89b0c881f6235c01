//! Replacing variables by formulas and terms.

use rustc_hash::FxHashMap;

use crate::{Atom, AtomView, Formula, FormulaView, Linear, Node, Term, Terms, Variable};

/// A simultaneous substitution that remembers what it has rebuilt.
///
/// Comparisons were simplified with the ranges of their variables, so a result means what the original
/// did only where each replacement lies within the range of the variable that it replaces.
#[derive(Clone, Debug, Default)]
pub struct Substitution {
    truths: FxHashMap<Variable, Formula>,
    numbers: FxHashMap<Variable, Term>,
    formulas: FxHashMap<Formula, Formula>,
    terms: FxHashMap<Term, Term>,
    atoms: FxHashMap<Atom, Term>,
}

impl Substitution {
    pub fn new() -> Substitution {
        Substitution::default()
    }

    pub fn set_truth(&mut self, variable: Variable, replacement: Formula) {
        self.truths.insert(variable, replacement);
        self.forget_results();
    }

    pub fn set_number(&mut self, variable: Variable, replacement: Term) {
        self.numbers.insert(variable, replacement);
        self.forget_results();
    }

    pub fn formula(&mut self, terms: &mut Terms, formula: Formula) -> Formula {
        if !self.formulas.contains_key(&formula.positive()) {
            self.rebuild(terms, Node::Formula(formula));
        }
        self.rebuilt(formula)
    }

    pub fn term(&mut self, terms: &mut Terms, term: Term) -> Term {
        self.rebuild(terms, Node::Term(term));
        self.terms[&term]
    }

    fn forget_results(&mut self) {
        self.formulas.clear();
        self.terms.clear();
        self.atoms.clear();
    }

    fn rebuild(&mut self, terms: &mut Terms, root: Node) {
        let is_known = |node| match node {
            Node::Formula(formula) => self.formulas.contains_key(&formula),
            Node::Term(term) => self.terms.contains_key(&term),
            Node::Atom(atom) => self.atoms.contains_key(&atom),
        };
        for node in terms.post_order([root], is_known) {
            match node {
                Node::Formula(formula) => {
                    self.formulas.insert(formula, self.rebuild_formula(terms, formula));
                }
                Node::Term(term) => {
                    self.terms.insert(term, self.rebuild_term(terms, term));
                }
                Node::Atom(atom) => {
                    self.atoms.insert(atom, self.rebuild_atom(terms, atom));
                }
            }
        }
    }

    fn rebuilt(&self, formula: Formula) -> Formula {
        self.formulas[&formula.positive()].negated_if(formula.is_negated())
    }

    fn rebuild_formula(&self, terms: &mut Terms, formula: Formula) -> Formula {
        match terms.view(formula) {
            FormulaView::Constant(_) => formula,
            FormulaView::Variable(variable) => self.truths.get(&variable).copied().unwrap_or(formula),
            FormulaView::Not(operand) => !self.rebuilt(operand),
            FormulaView::And(operands) => {
                let operands: Vec<Formula> = operands.iter().map(|operand| self.rebuilt(*operand)).collect();
                terms.all(operands)
            }
            FormulaView::Iff(left, right) => terms.iff(self.rebuilt(left), self.rebuilt(right)),
            FormulaView::Ite(condition, then, otherwise) => {
                terms.ite(self.rebuilt(condition), self.rebuilt(then), self.rebuilt(otherwise))
            }
            FormulaView::AtMost(term, _) if self.terms[&term] == term => formula,
            FormulaView::AtMost(term, bound) if terms.is_long_sum(term) => {
                terms.plain_at_most(self.terms[&term], bound.clone())
            }
            FormulaView::AtMost(term, bound) => terms.at_most(self.terms[&term], bound.clone()),
        }
    }

    fn rebuild_term(&self, terms: &mut Terms, term: Term) -> Term {
        let original = terms.linear(term);
        let mut sum = Linear { constant: original.constant.clone(), parts: Vec::new() };
        for (atom, coefficient) in &original.parts {
            sum.add_scaled(terms.linear(self.atoms[atom]), coefficient);
        }
        terms.combination(sum)
    }

    fn rebuild_atom(&self, terms: &mut Terms, atom: Atom) -> Term {
        match terms.atom(atom) {
            AtomView::Variable(variable) => {
                self.numbers.get(&variable).copied().unwrap_or(terms.atom_term(atom))
            }
            AtomView::Select(condition, then, otherwise) => {
                terms.select(self.rebuilt(condition), self.terms[&then], self.terms[&otherwise])
            }
            AtomView::Product(left, right) => terms.mul(self.terms[&left], self.terms[&right]),
            AtomView::Quotient(left, right) => terms.div(self.terms[&left], self.terms[&right]),
            AtomView::Remainder(left, right) => terms.rem(self.terms[&left], self.terms[&right]),
        }
    }
}
