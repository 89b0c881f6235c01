//! Constructors of integer terms.

use crate::terms::Extent;
use crate::{Atom, AtomView, Formula, FormulaView, Int, Linear, Term, Terms};

/// A product of sums is multiplied out if that gives at most this many monomials.
const MONOMIAL_LIMIT: usize = 64;
/// Selects are lifted out of a product if that takes at most this many splits.
const LIFT_LIMIT: usize = 200;
/// A division of a finite term becomes a choice if it has at most this many possible quotients.
const QUOTIENT_LIMIT: i128 = 16;
/// How many updates of one element a count is followed through.
const RECOUNT_DEPTH: usize = 3;

impl Terms {
    pub fn constant(&mut self, value: i128) -> Term {
        self.big_constant(value.into())
    }

    pub fn big_constant(&mut self, constant: Int) -> Term {
        self.combination(Linear { constant, parts: Vec::new() })
    }

    pub fn add(&mut self, left: Term, right: Term) -> Term {
        self.weighted_sum([(left, Int::ONE), (right, Int::ONE)])
    }

    pub fn sub(&mut self, left: Term, right: Term) -> Term {
        self.weighted_sum([(left, Int::ONE), (right, Int::MINUS_ONE)])
    }

    pub fn neg(&mut self, term: Term) -> Term {
        self.scale(term, -1)
    }

    pub fn scale(&mut self, term: Term, factor: i128) -> Term {
        self.weighted_sum([(term, factor.into())])
    }

    pub fn sum(&mut self, operands: impl IntoIterator<Item = Term>) -> Term {
        self.weighted_sum(operands.into_iter().map(|operand| (operand, Int::ONE)))
    }

    pub fn weighted_sum(&mut self, operands: impl IntoIterator<Item = (Term, Int)>) -> Term {
        let mut sum = Linear::default();
        for (operand, weight) in operands {
            sum.add_scaled(self.linear(operand), &weight);
        }
        self.combination(sum)
    }

    /// `term + amount`.
    pub fn offset(&mut self, term: Term, amount: Int) -> Term {
        let mut sum = self.linear(term).clone();
        sum.constant += amount;
        self.combination(sum)
    }

    /// `if condition { then } else { otherwise }`.
    pub fn select(&mut self, condition: Formula, then: Term, otherwise: Term) -> Term {
        if condition.is_negated() {
            return self.select(!condition, otherwise, then);
        }
        if condition == Formula::TRUE {
            return then;
        }
        let (then, otherwise) = (self.branches(then, condition).0, self.branches(otherwise, condition).1);
        if then == otherwise {
            return then;
        }
        let is_count = self.as_int(then).is_some() && self.as_int(otherwise).is_some();
        let recount = if is_count { self.recount(condition, then, otherwise, RECOUNT_DEPTH) } else { None };
        recount.unwrap_or_else(|| self.select_atom(condition, then, otherwise))
    }

    /// The select, built round one with the same branches that exists already. A count after an update is
    /// then made of the terms of the count before it, so comparing the two takes no case for each element.
    fn recount(&mut self, condition: Formula, then: Term, otherwise: Term, depth: usize) -> Option<Term> {
        if condition.is_negated() {
            return self.recount(!condition, otherwise, then, depth);
        }
        if let Some(existing) = self.existing_atom(AtomView::Select(condition, then, otherwise)) {
            return Some(existing);
        }
        let depth = depth.checked_sub(1)?;
        let (test, inner, rest) = match self.view(condition) {
            FormulaView::And(&[first, second]) => {
                let mut orders = [(second, first), (first, second)].into_iter();
                orders.find_map(|(test, old)| {
                    Some((test, self.recount(old, then, otherwise, depth)?, otherwise))
                })?
            }
            FormulaView::Ite(test, new, old) => {
                let inner = self.recount(old, then, otherwise, depth)?;
                (!test, inner, self.select_of_branches(new, then, otherwise))
            }
            _ => return None,
        };
        Some(self.select_of_branches(test, inner, rest))
    }

    fn select_of_branches(&mut self, condition: Formula, then: Term, otherwise: Term) -> Term {
        let (then, otherwise) = if condition.is_negated() { (otherwise, then) } else { (then, otherwise) };
        self.select_atom(condition.positive(), then, otherwise)
    }

    fn select_atom(&mut self, condition: Formula, then: Term, otherwise: Term) -> Term {
        let (first, second) = (self.extent(then), self.extent(otherwise));
        let extent = Extent {
            min: (&first.min).min(&second.min).clone(),
            max: (&first.max).max(&second.max).clone(),
            is_finite: first.is_finite && second.is_finite,
        };
        self.intern_atom(AtomView::Select(condition, then, otherwise), extent)
    }

    /// What `term` is when `condition` holds and when it does not, judging by its outermost operator.
    pub(crate) fn branches(&self, term: Term, condition: Formula) -> (Term, Term) {
        match self.linear(term).as_atom().map(|atom| self.atom(atom)) {
            Some(AtomView::Select(own, then, otherwise)) if own == condition => (then, otherwise),
            _ => (term, term),
        }
    }

    pub fn mul(&mut self, left: Term, right: Term) -> Term {
        let sizes = [left, right].map(|factor| self.linear(factor).parts.len());
        if sizes[0].min(sizes[1]) > 1 && sizes[0].saturating_mul(sizes[1]) > MONOMIAL_LIMIT {
            // A select with equal branches is an atom that names a whole sum.
            let [left, right] = [left, right].map(|sum| self.select_atom(Formula::TRUE, sum, sum));
            return self.multiply_out(left, right);
        }
        self.distribute(left, right, &mut |terms, left, right| {
            let mut splits_left = LIFT_LIMIT;
            let lifted = terms.lift_selects(left, right, &mut splits_left);
            if splits_left == 0 { terms.product_atom(left, right) } else { lifted }
        })
    }

    /// The product as a sum of products of the factors' own atoms.
    pub fn multiply_out(&mut self, left: Term, right: Term) -> Term {
        self.distribute(left, right, &mut Terms::product_atom)
    }

    fn distribute(
        &mut self,
        left: Term,
        right: Term,
        multiply: &mut dyn FnMut(&mut Terms, Atom, Atom) -> Term,
    ) -> Term {
        let (left, right) = (self.linear(left).clone(), self.linear(right).clone());
        let mut sum = Linear::default();
        sum.add_scaled(&right, &left.constant);
        for (left_atom, left_coefficient) in &left.parts {
            sum.parts.push((*left_atom, left_coefficient * &right.constant));
            for (right_atom, right_coefficient) in &right.parts {
                let product = multiply(self, *left_atom, *right_atom);
                sum.add_scaled(self.linear(product), &(left_coefficient * right_coefficient));
            }
        }
        self.combination(sum)
    }

    /// Turns a product of selects into a select of products, which often need no more than linear reasoning.
    /// Each level of recursion uses up a split.
    fn lift_selects(&mut self, left: Atom, right: Atom, splits_left: &mut usize) -> Term {
        let condition =
            [left.max(right), left.min(right)].into_iter().find_map(|atom| match self.atom(atom) {
                AtomView::Select(condition, ..) if condition != Formula::TRUE => Some(condition),
                _ => None,
            });
        let Some(condition) = condition.filter(|_| *splits_left > 0) else {
            return self.product_atom(left, right);
        };
        *splits_left -= 1;
        let [left, right] = [left, right].map(|atom| self.branches(self.atom_term(atom), condition));
        let mut lift = |terms: &mut Terms, left, right| terms.lift_selects(left, right, splits_left);
        let then = self.distribute(left.0, right.0, &mut lift);
        let otherwise = self.distribute(left.1, right.1, &mut lift);
        self.select(condition, then, otherwise)
    }

    fn product_atom(&mut self, left: Atom, right: Atom) -> Term {
        let (first, second) = (self.atom_extent(left), self.atom_extent(right));
        let mut corners = [
            &first.min * &second.min,
            &first.min * &second.max,
            &first.max * &second.min,
            &first.max * &second.max,
        ];
        corners.sort();
        let [min, _, _, max] = corners;
        let min = if left == right { min.max(Int::ZERO) } else { min };
        let view = AtomView::Product(self.atom_term(left.min(right)), self.atom_term(left.max(right)));
        self.intern_atom(view, Extent { min, max, is_finite: false })
    }

    /// The Euclidean quotient. `x / 0` is 0.
    pub fn div(&mut self, dividend: Term, divisor: Term) -> Term {
        self.divide(dividend, divisor).0
    }

    /// The Euclidean remainder, which is never negative unless the divisor is zero. `x % 0` is `x`.
    pub fn rem(&mut self, dividend: Term, divisor: Term) -> Term {
        self.divide(dividend, divisor).1
    }

    fn divide(&mut self, dividend: Term, divisor: Term) -> (Term, Term) {
        let Some(constant) = self.as_int(divisor).cloned() else {
            return self.division_atoms(dividend, divisor);
        };
        if constant.is_zero() {
            return (divisor, dividend);
        }
        // Whole multiples of the divisor pass straight to the quotient.
        let size = constant.abs();
        let linear = self.linear(dividend);
        let mut whole = Linear { constant: linear.constant.div_euclid(&size), parts: Vec::new() };
        let mut rest = Linear { constant: linear.constant.rem_euclid(&size), parts: Vec::new() };
        for (atom, coefficient) in &linear.parts {
            if coefficient.rem_euclid(&size).is_zero() {
                whole.parts.push((*atom, coefficient.div_euclid(&size)));
            } else {
                rest.parts.push((*atom, coefficient.clone()));
            }
        }
        let (whole, rest) = (self.combination(whole), self.combination(rest));
        let (quotient, remainder) = self.divide_by_positive(rest, &size);
        let sign = constant.div_euclid(&size);
        (self.weighted_sum([(whole, sign.clone()), (quotient, sign)]), remainder)
    }

    fn divide_by_positive(&mut self, dividend: Term, divisor: &Int) -> (Term, Term) {
        let Extent { min, max, is_finite } = self.extent(dividend);
        let (least, mut candidate) = (min.div_euclid(divisor), max.div_euclid(divisor));
        if &candidate - &least >= Int::from(if *is_finite { QUOTIENT_LIMIT } else { 1 }) {
            let divisor = self.big_constant(divisor.clone());
            return self.division_atoms(dividend, divisor);
        }
        let mut quotient = self.big_constant(candidate.clone());
        let mut remainder = self.offset(dividend, -(&candidate * divisor));
        while candidate > least {
            let is_below = self.at_most(dividend, &candidate * divisor - Int::ONE);
            candidate -= Int::ONE;
            let lower_quotient = self.big_constant(candidate.clone());
            let lower_remainder = self.offset(dividend, -(&candidate * divisor));
            quotient = self.select(is_below, lower_quotient, quotient);
            remainder = self.select(is_below, lower_remainder, remainder);
        }
        (quotient, remainder)
    }

    /// The quotient and the remainder as atoms.
    pub(crate) fn division_atoms(&mut self, dividend: Term, divisor: Term) -> (Term, Term) {
        let ((min, max), (least, greatest)) = (self.bounds(dividend), self.bounds(divisor));
        let largest_dividend = min.abs().max(max.abs());
        let largest_remainder = (least.abs().max(greatest.abs()) - Int::ONE).max(Int::ZERO);
        let largest_remainder =
            if min.is_negative() { largest_remainder } else { largest_remainder.min(max.clone()) };
        let quotient = if least.is_positive() {
            let lowest = min.div_euclid(&least).min(min.div_euclid(&greatest));
            (lowest, max.div_euclid(&least).max(max.div_euclid(&greatest)))
        } else if min.is_negative() || least.is_negative() {
            (-&largest_dividend, largest_dividend)
        } else {
            (Int::ZERO, largest_dividend)
        };
        let remainder = if least.is_positive() || greatest.is_negative() {
            (Int::ZERO, largest_remainder)
        } else {
            (min.min(Int::ZERO), max.max(largest_remainder))
        };
        let extent = |(min, max)| Extent { min, max, is_finite: false };
        (
            self.intern_atom(AtomView::Quotient(dividend, divisor), extent(quotient)),
            self.intern_atom(AtomView::Remainder(dividend, divisor), extent(remainder)),
        )
    }
}
