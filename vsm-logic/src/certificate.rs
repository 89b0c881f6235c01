//! Certificates of unsatisfiability, and their checker.

use crate::propagation::Clauses;
use crate::{Axiom, Formula, FormulaView, Int, Linear, Node, Terms};

/// Accepts only if no assignment within the variables' ranges satisfies `formula`.
///
/// The checker starts from `formula` alone, and each step adds clauses that it has verified or built itself.
/// The arena is mutable because building an axiom's clauses may add comparisons to it.
pub fn check(terms: &mut Terms, formula: Formula, certificate: &Certificate) -> Result<(), CertificateError> {
    let mut clauses = Clauses::default();
    clauses.add(&[Formula::TRUE]);
    clauses.add(&[formula]);
    for (index, step) in certificate.steps.iter().enumerate() {
        match step {
            Step::Axiom(axiom) if axiom.operands().into_iter().all(|operand| terms.contains(operand)) => {
                axiom.clauses(terms).iter().for_each(|clause| clauses.add(clause));
            }
            Step::Axiom(_) => return Err(CertificateError::UnknownOperand { step: index }),
            Step::Farkas(premises) if is_contradiction(terms, premises) => {
                clauses.add(&premises.iter().map(|(premise, _)| !*premise).collect::<Vec<_>>());
            }
            Step::Farkas(_) => return Err(CertificateError::NoContradiction { step: index }),
            Step::Learned(clause) if clauses.implies(clause) => clauses.add(clause),
            Step::Learned(_) => return Err(CertificateError::NotImplied { step: index }),
        }
    }
    if clauses.implies(&[]) { Ok(()) } else { Err(CertificateError::Unfinished) }
}

/// A derivation of the empty clause. Its literals are formulas of the arena in which it was made.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Certificate {
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Axiom(Axiom),
    /// Comparisons that cannot all hold, since their sum with these weights is false within the atoms' bounds.
    Farkas(Vec<(Formula, Int)>),
    /// A clause that follows from those before it by unit propagation.
    Learned(Vec<Formula>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CertificateError {
    #[error("step {step} of the certificate names a term that does not exist")]
    UnknownOperand { step: usize },
    #[error("the comparisons in step {step} of the certificate do not add up to a contradiction")]
    NoContradiction { step: usize },
    #[error("the clause in step {step} of the certificate does not follow from those before it")]
    NotImplied { step: usize },
    #[error("the certificate ends without reaching a contradiction")]
    Unfinished,
}

fn is_contradiction(terms: &Terms, premises: &[(Formula, Int)]) -> bool {
    let mut sum = Linear::default();
    for (premise, weight) in premises {
        match terms.excess(*premise) {
            Some(excess) if !weight.is_negative() => sum.add_scaled(&excess, weight),
            _ => return false,
        }
    }
    sum.normalise();
    terms.least_value(&sum).is_positive()
}

impl Terms {
    /// For a comparison or its negation, the combination that is at most zero exactly when it holds.
    pub fn excess(&self, comparison: Formula) -> Option<Linear> {
        if !self.contains(Node::Formula(comparison)) {
            return None;
        }
        let FormulaView::AtMost(term, bound) = self.view(comparison.positive()) else { return None };
        let (constant, sign) =
            if comparison.is_negated() { (bound + Int::ONE, Int::MINUS_ONE) } else { (-bound, Int::ONE) };
        let mut excess = Linear { constant, parts: Vec::new() };
        excess.add_scaled(self.linear(term), &sign);
        Some(excess)
    }

    /// The least value of a combination as its atoms vary independently within their bounds.
    pub fn least_value(&self, linear: &Linear) -> Int {
        linear.parts.iter().fold(linear.constant.clone(), |sum, (atom, coefficient)| {
            let extent = self.atom_extent(*atom);
            sum + coefficient * if coefficient.is_negative() { &extent.max } else { &extent.min }
        })
    }
}
