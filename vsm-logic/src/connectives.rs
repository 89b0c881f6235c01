//! Constructors of Boolean structure.

use crate::terms::FormulaNode;
use crate::{Formula, Terms};

impl Terms {
    pub fn and(&mut self, left: Formula, right: Formula) -> Formula {
        match (left, right) {
            (Formula::TRUE, other) | (other, Formula::TRUE) => other,
            _ => self.all([left, right]),
        }
    }

    pub fn or(&mut self, left: Formula, right: Formula) -> Formula {
        !self.and(!left, !right)
    }

    pub fn implies(&mut self, premise: Formula, conclusion: Formula) -> Formula {
        self.or(!premise, conclusion)
    }

    /// A conjunction. Nested ones are not flattened, so that a long path condition shares its prefixes.
    pub fn all(&mut self, operands: impl IntoIterator<Item = Formula>) -> Formula {
        let mut operands: Vec<Formula> = operands.into_iter().filter(|each| *each != Formula::TRUE).collect();
        operands.sort_unstable();
        operands.dedup();
        match operands.as_slice() {
            [] => Formula::TRUE,
            [only] => *only,
            [Formula::FALSE, ..] => Formula::FALSE,
            sorted if sorted.windows(2).any(|pair| pair[0] == !pair[1]) => Formula::FALSE,
            _ => self.intern_formula(FormulaNode::And(operands.into())),
        }
    }

    pub fn any(&mut self, operands: impl IntoIterator<Item = Formula>) -> Formula {
        !self.all(operands.into_iter().map(|operand| !operand))
    }

    pub fn iff(&mut self, left: Formula, right: Formula) -> Formula {
        let (first, second) = (left.min(right).positive(), left.max(right).positive());
        let positive = if first == second {
            Formula::TRUE
        } else if first == Formula::TRUE {
            second
        } else {
            self.intern_formula(FormulaNode::Iff(first, second))
        };
        positive.negated_if(left.is_negated() != right.is_negated())
    }

    pub fn ite(&mut self, condition: Formula, then: Formula, otherwise: Formula) -> Formula {
        if condition.is_negated() {
            return self.ite(!condition, otherwise, then);
        }
        if condition == Formula::TRUE || then == otherwise {
            then
        } else if then == Formula::TRUE || then == condition {
            self.or(condition, otherwise)
        } else if then == Formula::FALSE || then == !condition {
            self.and(!condition, otherwise)
        } else if otherwise == Formula::TRUE || otherwise == !condition {
            self.or(!condition, then)
        } else if otherwise == Formula::FALSE || otherwise == condition {
            self.and(condition, then)
        } else if then == !otherwise {
            self.iff(condition, then)
        } else {
            let negate = then.is_negated();
            let node = FormulaNode::Ite(condition, then.positive(), otherwise.negated_if(negate));
            self.intern_formula(node).negated_if(negate)
        }
    }
}
