//! Constructors of comparisons, which turn those over finite control into Boolean structure.

use crate::terms::{Extent, FormulaNode};
use crate::{Atom, AtomView, Formula, FormulaView, Int, Linear, Term, Terms};

/// A variable is compared with others value by value if it has at most this many.
const ENUMERATION_LIMIT: i128 = 33;
/// A sum of three or more atoms is expanded if its decision diagram has about this many edges at most.
const DIAGRAM_LIMIT: i128 = 256;
/// A diagram this narrow, as for "at most one", is expanded for up to `NARROW_LENGTH` atoms.
const NARROW_WIDTH: i128 = 2;
const NARROW_LENGTH: usize = 256;
/// Once one comparison has led to this many splits, what is left of it stays arithmetic.
const SPLIT_LIMIT: usize = 20_000;

/// One step in the expansion of a comparison. The operands are comparisons that may expand further.
enum Split {
    Branch(Formula, [Formula; 2]),
    /// The conjunction of the implications from each guard to the operand beside it.
    Cases {
        guards: Vec<Formula>,
        operands: Vec<Formula>,
    },
}

impl Terms {
    pub fn le(&mut self, left: Term, right: Term) -> Formula {
        let comparison = self.compare(self.difference(left, right));
        self.expand(comparison)
    }

    pub fn lt(&mut self, left: Term, right: Term) -> Formula {
        !self.le(right, left)
    }

    pub fn eq(&mut self, left: Term, right: Term) -> Formula {
        let (at_most, at_least) = (self.le(left, right), self.le(right, left));
        self.and(at_most, at_least)
    }

    /// `term <= bound`.
    pub fn at_most(&mut self, term: Term, bound: Int) -> Formula {
        let comparison = self.plain_at_most(term, bound);
        self.expand(comparison)
    }

    /// `term <= bound` as a constant or as one comparison, perhaps negated, over the term's own atoms.
    pub fn plain_at_most(&mut self, term: Term, bound: Int) -> Formula {
        let mut linear = self.linear(term).clone();
        linear.constant -= bound;
        self.compare(linear)
    }

    /// Whether comparisons of this term are best left as arithmetic when they must be related to one another.
    pub fn is_long_sum(&self, term: Term) -> bool {
        self.linear(term).parts.len() > 3
    }

    /// The two sides of `term == value`, if the formula is a pair of comparisons that says so.
    pub fn as_equality(&self, formula: Formula) -> Option<(Term, Int)> {
        let FormulaView::And(&[first, second]) = self.view(formula) else { return None };
        let (upper, lower) = if first.is_negated() { (second, !first) } else { (first, !second) };
        match (self.view(upper), self.view(lower)) {
            (FormulaView::AtMost(term, value), FormulaView::AtMost(other, below))
                if term == other && below + Int::ONE == *value =>
            {
                Some((term, value.clone()))
            }
            _ => None,
        }
    }

    pub(crate) fn difference(&self, left: Term, right: Term) -> Linear {
        let mut difference = self.linear(left).clone();
        difference.add_scaled(self.linear(right), &Int::MINUS_ONE);
        difference
    }

    /// `linear <= 0` in canonical form.
    pub(crate) fn compare(&mut self, mut linear: Linear) -> Formula {
        linear.normalise();
        let Some((_, leading)) = linear.parts.first() else {
            return Formula::from(!linear.constant.is_positive());
        };
        let negate = leading.is_negative();
        let divisor = linear.parts.iter().fold(Int::ZERO, |divisor, (_, each)| divisor.gcd(each));
        let bound = (-std::mem::take(&mut linear.constant)).div_euclid(&divisor);
        // Over the integers, `-t <= k` is the negation of `t <= -k - 1`.
        let (divisor, bound) = if negate { (-divisor, -bound - Int::ONE) } else { (divisor, bound) };
        for (_, coefficient) in &mut linear.parts {
            *coefficient = coefficient.div_euclid(&divisor);
        }
        let term = self.combination(linear);
        let Extent { min, max, .. } = self.extent(term);
        let comparison = if *max <= bound {
            Formula::TRUE
        } else if *min > bound {
            Formula::FALSE
        } else {
            self.intern_formula(FormulaNode::AtMost(term, bound))
        };
        comparison.negated_if(negate)
    }

    fn expand(&mut self, comparison: Formula) -> Formula {
        let mut splits_left = SPLIT_LIMIT;
        let mut pending = vec![(comparison.positive(), None)];
        while let Some((current, split)) = pending.pop() {
            if let Some(split) = split {
                let expansion = self.join(split);
                self.expansions.insert(current, expansion);
            } else if splits_left > 0
                && !self.expansions.contains_key(&current)
                && let Some(split) = self.split(current)
            {
                let operands = match &split {
                    Split::Branch(_, operands) => operands.to_vec(),
                    Split::Cases { operands, .. } => operands.clone(),
                };
                splits_left = splits_left.saturating_sub(operands.len() / 2);
                pending.push((current, Some(split)));
                pending.extend(operands.into_iter().map(|operand| (operand.positive(), None)));
            }
        }
        self.expansion(comparison)
    }

    fn expansion(&self, comparison: Formula) -> Formula {
        let known = self.expansions.get(&comparison.positive());
        known.map_or(comparison, |expansion| expansion.negated_if(comparison.is_negated()))
    }

    fn join(&mut self, split: Split) -> Formula {
        match split {
            Split::Branch(condition, [then, otherwise]) => {
                self.ite(condition, self.expansion(then), self.expansion(otherwise))
            }
            Split::Cases { guards, operands } => {
                let cases = guards.into_iter().zip(operands);
                let cases: Vec<_> =
                    cases.map(|(guard, case)| self.implies(guard, self.expansion(case))).collect();
                self.all(cases)
            }
        }
    }

    fn split(&mut self, comparison: Formula) -> Option<Split> {
        let FormulaView::AtMost(term, bound) = self.view(comparison) else { return None };
        if !self.is_worth_expanding(term, bound) {
            return None;
        }
        let (parts, constant) = (self.linear(term).parts.clone(), -bound);
        let newest_condition = parts.iter().rev().find_map(|(atom, _)| match self.atom(*atom) {
            AtomView::Select(condition, ..) => Some(condition),
            _ => None,
        });
        match newest_condition {
            Some(condition) => Some(self.split_on_condition(&Linear { constant, parts }, condition)),
            None => self.split_on_variable(Linear { constant, parts }),
        }
    }

    fn is_worth_expanding(&self, term: Term, bound: &Int) -> bool {
        let (Extent { min, max, is_finite }, parts) = (self.extent(term), &self.linear(term).parts);
        if !is_finite || parts.len() <= 2 {
            return *is_finite;
        }
        let width = (bound - min + Int::ONE).min(max - bound);
        let edges_per_node = parts.iter().map(|(atom, _)| match self.atom(*atom) {
            AtomView::Select(..) => self.value_count(*atom).min(ENUMERATION_LIMIT),
            _ => self.value_count(*atom),
        });
        (width <= Int::from(NARROW_WIDTH) && parts.len() <= NARROW_LENGTH)
            || width * Int::from(edges_per_node.sum::<i128>()) <= Int::from(DIAGRAM_LIMIT)
    }

    fn value_count(&self, atom: Atom) -> i128 {
        let Extent { min, max, .. } = self.atom_extent(atom);
        (max - min + Int::ONE).to_i128().unwrap_or(i128::MAX)
    }

    fn split_on_condition(&mut self, linear: &Linear, condition: Formula) -> Split {
        let mut sides = [(); 2].map(|()| Linear { constant: linear.constant.clone(), parts: Vec::new() });
        for (atom, coefficient) in &linear.parts {
            let (then, otherwise) = self.branches(self.atom_term(*atom), condition);
            sides[0].add_scaled(self.linear(then), coefficient);
            sides[1].add_scaled(self.linear(otherwise), coefficient);
        }
        Split::Branch(condition, sides.map(|side| self.compare(side)))
    }

    /// `c*x + rest <= 0` holds if and only if `c*v + rest <= 0` for every value `v` with `c*v <= c*x`.
    fn split_on_variable(&mut self, mut rest: Linear) -> Option<Split> {
        let narrowest = (0..rest.parts.len()).min_by_key(|index| self.value_count(rest.parts[*index].0))?;
        let (atom, coefficient) = rest.parts.remove(narrowest);
        let count = self.value_count(atom);
        if rest.parts.is_empty() || count > ENUMERATION_LIMIT {
            return None;
        }
        let (mut guards, mut operands) = (Vec::new(), Vec::new());
        for step in 0..count {
            let share = &coefficient * (&self.atom_extent(atom).min + Int::from(step));
            operands
                .push(self.compare(Linear { constant: &rest.constant + &share, parts: rest.parts.clone() }));
            guards.push(self.compare(Linear { constant: share, parts: vec![(atom, -&coefficient)] }));
        }
        Some(Split::Cases { guards, operands })
    }
}
