//! Walks over the arena that use no call stack, however deep the formula.

use rustc_hash::FxHashSet;

use crate::{Atom, AtomView, Formula, FormulaView, Term, Terms, Variable};

/// Anything in an arena that has operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    /// A walk yields formulas without their outer negation.
    Formula(Formula),
    Term(Term),
    Atom(Atom),
}

impl Node {
    pub fn positive(self) -> Node {
        if let Node::Formula(formula) = self { Node::Formula(formula.positive()) } else { self }
    }
}

impl Terms {
    /// The variables that occur in any of the formulas and terms, in the order of their declaration.
    pub fn support(
        &self,
        formulas: impl IntoIterator<Item = Formula>,
        terms: impl IntoIterator<Item = Term>,
    ) -> Vec<Variable> {
        let roots = formulas.into_iter().map(Node::Formula).chain(terms.into_iter().map(Node::Term));
        let nodes = self.post_order(roots, |_| false);
        let mut variables: Vec<Variable> =
            nodes.into_iter().filter_map(|node| self.as_variable(node)).collect();
        variables.sort_unstable();
        variables
    }

    /// The variable that a formula or atom is, if it is one.
    pub fn as_variable(&self, node: Node) -> Option<Variable> {
        match node {
            Node::Formula(formula) => match self.view(formula) {
                FormulaView::Variable(variable) => Some(variable),
                _ => None,
            },
            Node::Atom(atom) => match self.atom(atom) {
                AtomView::Variable(variable) => Some(variable),
                _ => None,
            },
            Node::Term(_) => None,
        }
    }

    /// Every node under the roots once, operands first, without entering those that are `known`.
    pub fn post_order(
        &self,
        roots: impl IntoIterator<Item = Node>,
        known: impl Fn(Node) -> bool,
    ) -> Vec<Node> {
        let mut order = Vec::new();
        let mut seen = FxHashSet::default();
        let mut pending: Vec<(Node, bool)> = roots.into_iter().map(|root| (root, false)).collect();
        pending.reverse();
        while let Some((node, is_ready)) = pending.pop() {
            let node = node.positive();
            if is_ready {
                order.push(node);
            } else if !known(node) && seen.insert(node) {
                pending.push((node, true));
                self.for_each_operand(node, |operand| pending.push((operand, false)));
            }
        }
        order
    }

    pub fn for_each_operand(&self, node: Node, mut visit: impl FnMut(Node)) {
        match node {
            Node::Formula(formula) => match self.view(formula) {
                FormulaView::Constant(_) | FormulaView::Variable(_) => {}
                FormulaView::Not(operand) => visit(Node::Formula(operand)),
                FormulaView::And(operands) => operands.iter().copied().map(Node::Formula).for_each(visit),
                FormulaView::Iff(left, right) => [left, right].map(Node::Formula).into_iter().for_each(visit),
                FormulaView::Ite(condition, then, otherwise) => {
                    [condition, then, otherwise].map(Node::Formula).into_iter().for_each(visit);
                }
                FormulaView::AtMost(term, _) => visit(Node::Term(term)),
            },
            Node::Term(term) => self.linear(term).parts.iter().for_each(|(atom, _)| visit(Node::Atom(*atom))),
            Node::Atom(atom) => match self.atom(atom) {
                AtomView::Variable(_) => {}
                AtomView::Select(condition, then, otherwise) => {
                    [Node::Formula(condition), Node::Term(then), Node::Term(otherwise)]
                        .into_iter()
                        .for_each(visit);
                }
                AtomView::Product(left, right)
                | AtomView::Quotient(left, right)
                | AtomView::Remainder(left, right) => {
                    [left, right].map(Node::Term).into_iter().for_each(visit)
                }
            },
        }
    }
}
