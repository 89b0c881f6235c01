//! The clauses that give each operator its meaning. Every one is true under every assignment.

use crate::{Atom, AtomView, Formula, FormulaView, Int, Node, Term, Terms};

/// Names some valid clauses. Whatever its operands, an axiom states nothing false.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Axiom {
    /// What this formula implies about its operands.
    Connective(Formula),
    /// A select equals the branch that its condition picks.
    Select(Atom),
    /// How a dividend and a divisor relate to their quotient and remainder.
    Division(Term, Term),
    /// The product of two terms that are not negative is not negative.
    ProductSign(Term, Term),
    /// Two products, or two quotients, are equal if their operands are.
    Congruence(Atom, Atom),
}

impl Axiom {
    pub fn clauses(self, terms: &mut Terms) -> Vec<Vec<Formula>> {
        match self {
            Axiom::Connective(formula) => connective(terms, formula),
            Axiom::Select(atom) => {
                let AtomView::Select(condition, then, otherwise) = terms.atom(atom) else {
                    return Vec::new();
                };
                let select = terms.atom_term(atom);
                let mut clauses = equal_unless(terms, &[!condition], select, then);
                clauses.extend(equal_unless(terms, &[condition], select, otherwise));
                clauses
            }
            Axiom::Division(dividend, divisor) => division(terms, dividend, divisor),
            Axiom::ProductSign(left, right) => {
                let product = terms.multiply_out(left, right);
                let [left, right, product] = [left, right, product].map(|term| is_negative(terms, term));
                vec![vec![left, right, !product]]
            }
            Axiom::Congruence(first, second) => congruence(terms, first, second),
        }
    }

    pub(crate) fn operands(self) -> Vec<Node> {
        match self {
            Axiom::Connective(formula) => vec![Node::Formula(formula)],
            Axiom::Select(atom) => vec![Node::Atom(atom)],
            Axiom::Division(left, right) | Axiom::ProductSign(left, right) => {
                vec![Node::Term(left), Node::Term(right)]
            }
            Axiom::Congruence(first, second) => vec![Node::Atom(first), Node::Atom(second)],
        }
    }
}

fn connective(terms: &Terms, formula: Formula) -> Vec<Vec<Formula>> {
    let signed = |operand: Formula| operand.negated_if(formula.is_negated());
    let branches = |condition: Formula, then, otherwise| {
        vec![vec![!formula, !condition, signed(then)], vec![!formula, condition, signed(otherwise)]]
    };
    match terms.view(formula.positive()) {
        FormulaView::And(operands) if formula.is_negated() => {
            vec![std::iter::once(!formula).chain(operands.iter().map(|operand| !*operand)).collect()]
        }
        FormulaView::And(operands) => operands.iter().map(|operand| vec![!formula, *operand]).collect(),
        FormulaView::Iff(left, right) => branches(left, right, !right),
        FormulaView::Ite(condition, then, otherwise) => branches(condition, then, otherwise),
        _ => Vec::new(),
    }
}

fn division(terms: &mut Terms, dividend: Term, divisor: Term) -> Vec<Vec<Formula>> {
    let (quotient, remainder) = terms.division_atoms(dividend, divisor);
    let (zero, opposite) = (terms.constant(0), terms.neg(divisor));
    let [is_below_zero, is_above_zero] = [divisor, opposite].map(|term| is_negative(terms, term));
    let multiple = terms.multiply_out(divisor, quotient);
    let recomposed = terms.add(multiple, remainder);
    let mut clauses = equal_unless(terms, &[], dividend, recomposed);
    clauses.extend(equal_unless(terms, &[is_below_zero, is_above_zero], quotient, zero));
    for (has_sign, size) in [(is_above_zero, divisor), (is_below_zero, opposite)] {
        clauses.push(vec![!has_sign, !is_negative(terms, remainder)]);
        clauses.push(vec![!has_sign, !is_at_most(terms, size, remainder)]);
    }
    clauses
}

fn congruence(terms: &mut Terms, first: Atom, second: Atom) -> Vec<Vec<Formula>> {
    let pairings = match (terms.atom(first), terms.atom(second)) {
        (AtomView::Product(a, b), AtomView::Product(c, d)) => vec![[(a, c), (b, d)], [(a, d), (b, c)]],
        (AtomView::Quotient(a, b), AtomView::Quotient(c, d)) => vec![[(a, c), (b, d)]],
        _ => Vec::new(),
    };
    let mut clauses = Vec::new();
    for [(a, b), (c, d)] in pairings {
        let differs = [(a, b), (b, a), (c, d), (d, c)].map(|(left, right)| !is_at_most(terms, left, right));
        clauses.extend(equal_unless(terms, &differs, terms.atom_term(first), terms.atom_term(second)));
    }
    clauses
}

fn equal_unless(terms: &mut Terms, exceptions: &[Formula], left: Term, right: Term) -> Vec<Vec<Formula>> {
    let halves = [is_at_most(terms, left, right), is_at_most(terms, right, left)];
    halves.iter().map(|half| [exceptions, &[*half]].concat()).collect()
}

fn is_at_most(terms: &mut Terms, left: Term, right: Term) -> Formula {
    terms.compare(terms.difference(left, right))
}

fn is_negative(terms: &mut Terms, term: Term) -> Formula {
    terms.plain_at_most(term, Int::MINUS_ONE)
}
