//! Model-based projection: from one step that satisfies a formula, to a whole region of configurations
//! from which some such step exists.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use vsm_logic::{
    Assignment, Atom, AtomView, Evaluator, Formula, FormulaView, Int, Linear, Node, Substitution, Terms,
    Variable,
};

use crate::system::{Scalar, System, variables_in};

/// How finely the region is cut.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Grain {
    /// Into Boolean slots and comparisons, which can then be dropped one by one.
    Literals,
    /// Only where there are inputs, which gives larger regions.
    Coarse,
}

/// Conditions on the slots that hold in `model`, and under which some inputs make `formula` true.
pub fn project(
    system: &System<'_>,
    terms: &mut Terms,
    formula: Formula,
    model: &Assignment,
    grain: Grain,
) -> Vec<Formula> {
    cut_out(system, terms, formula, model, grain).0
}

/// A coarse region, and for each of `inputs` a value over the slots that is meant to make `formula` true there.
pub fn project_with_inputs(
    system: &System<'_>,
    terms: &mut Terms,
    formula: Formula,
    model: &Assignment,
    inputs: &[Variable],
) -> (Vec<Formula>, Vec<Scalar>) {
    let (conditions, zeros) = cut_out(system, terms, formula, model, Grain::Coarse);
    let mut values: BTreeMap<_, _> =
        inputs.iter().map(|&it| (it, Scalar::constant(terms, it, model.get(terms, it)))).collect();
    // An input's value may be over those that were eliminated after it.
    for (input, zero) in zeros.into_iter().rev() {
        let (mut later, zero) = (Substitution::new(), terms.combination(zero));
        values.iter().for_each(|(other, value)| value.replace(*other, &mut later));
        let value = terms.sub(terms.atom_term(input), zero);
        values.extend(
            terms
                .as_variable(Node::Atom(input))
                .map(|input| (input, Scalar::Number(later.term(terms, value)))),
        );
    }
    (conditions, inputs.iter().map(|input| values[input]).collect())
}

/// With the conditions come the eliminated inputs, each with a sum that is taken to be zero and has it with weight one.
fn cut_out(
    system: &System<'_>,
    terms: &mut Terms,
    formula: Formula,
    model: &Assignment,
    grain: Grain,
) -> (Vec<Formula>, Vec<(Atom, Linear)>) {
    let mut formula = formula;
    loop {
        let mut cut = Cut {
            with_inputs: nodes_with_inputs(system, terms, [Node::Formula(formula)]),
            terms,
            model: model.evaluator(),
            grain,
            kept: Vec::new(),
            constraints: Vec::new(),
        };
        cut.split(formula);
        let atoms = cut.constraints.iter().flat_map(|constraint| &constraint.parts).map(|(atom, _)| *atom);
        let mut inputs: Vec<Atom> =
            atoms.filter(|atom| cut.with_inputs.contains(&Node::Atom(*atom))).collect();
        inputs.sort_unstable();
        inputs.dedup();

        // An input inside a product or quotient is simply fixed at its value.
        let nonlinear =
            inputs.iter().map(|&atom| Node::Atom(atom)).filter(|&node| cut.terms.as_variable(node).is_none());
        let tangled: Vec<Variable> =
            variables_in(cut.terms, nonlinear).into_iter().filter(|&v| !system.is_slot(v)).collect();
        if tangled.is_empty() {
            let zeros = inputs.into_iter().map(|input| (input, cut.eliminate(input))).collect();
            return (cut.into_conditions(), zeros);
        }
        let mut substitution = Substitution::new();
        for input in tangled {
            Scalar::constant(terms, input, model.get(terms, input)).replace(input, &mut substitution);
        }
        formula = substitution.formula(terms, formula);
    }
}

/// The nodes under `roots` that depend on something other than slots. Formulas are without their negation.
pub fn nodes_with_inputs(
    system: &System<'_>,
    terms: &Terms,
    roots: impl IntoIterator<Item = Node>,
) -> FxHashSet<Node> {
    let mut found = FxHashSet::default();
    for node in terms.post_order(roots, |_| false) {
        let mut has_input = terms.as_variable(node).is_some_and(|variable| !system.is_slot(variable));
        terms.for_each_operand(node, |operand| {
            has_input |= found.contains(&if let Node::Formula(f) = operand {
                Node::Formula(f.positive())
            } else {
                operand
            });
        });
        if has_input {
            found.insert(node);
        }
    }
    found
}

/// `constraint <= 0` as one comparison.
pub fn as_literal(terms: &mut Terms, constraint: Linear) -> Formula {
    let term = terms.combination(constraint);
    terms.plain_at_most(term, Int::ZERO)
}

struct Cut<'c> {
    terms: &'c mut Terms,
    model: Evaluator<'c>,
    grain: Grain,
    with_inputs: FxHashSet<Node>,
    /// Conditions on slots alone.
    kept: Vec<Formula>,
    /// Each is at most zero.
    constraints: Vec<Linear>,
}

impl Cut<'_> {
    /// Breaks `formula`, which is true, into simple conditions that are true and imply it.
    fn split(&mut self, formula: Formula) {
        let (mut pending, mut seen) = (vec![formula], FxHashSet::default());
        while let Some(formula) = pending.pop() {
            if !seen.insert(formula) {
                continue;
            }
            let has_inputs = self.has_inputs(formula);
            let terms = &*self.terms;
            let mut as_it_is = |operand: Formula| operand.negated_if(!self.model.formula(terms, operand));
            match terms.view(formula.positive()) {
                FormulaView::Constant(_) | FormulaView::Not(_) => {}
                FormulaView::Variable(_) if has_inputs => {}
                FormulaView::Variable(_) => self.kept.push(formula),
                _ if !has_inputs && self.grain == Grain::Coarse => self.kept.push(formula),
                FormulaView::And(operands) if !formula.is_negated() => pending.extend(operands),
                FormulaView::And(operands) => {
                    let reasons =
                        operands.iter().map(|&operand| !operand).filter(|&reason| as_it_is(reason) == reason);
                    // A reason that the inputs can supply asks less of the slots.
                    let is_pure =
                        |reason: &Formula| !self.with_inputs.contains(&Node::Formula(reason.positive()));
                    pending.extend(reasons.min_by_key(|reason| (!seen.contains(reason), is_pure(reason))));
                }
                FormulaView::Iff(left, right) => pending.extend([as_it_is(left), as_it_is(right)]),
                FormulaView::Ite(test, then, otherwise) => {
                    let taken = if as_it_is(test) == test { then } else { otherwise };
                    pending.extend([as_it_is(test), as_it_is(taken)]);
                }
                FormulaView::AtMost(..) => {
                    let constraint = terms.excess(formula).unwrap_or_default();
                    let constraint = self.without_selects(constraint, &mut pending);
                    self.constraints.push(constraint);
                }
            }
        }
    }

    fn has_inputs(&self, formula: Formula) -> bool {
        self.with_inputs.contains(&Node::Formula(formula.positive()))
    }

    /// Takes the model's side of each select that involves an input, and notes the condition for that.
    fn without_selects(&mut self, mut constraint: Linear, conditions: &mut Vec<Formula>) -> Linear {
        loop {
            let found = constraint.parts.iter().enumerate().rev().find_map(|(index, (atom, _))| {
                match self.terms.atom(*atom) {
                    AtomView::Select(test, then, otherwise)
                        if self.with_inputs.contains(&Node::Atom(*atom)) =>
                    {
                        Some((index, test, then, otherwise))
                    }
                    _ => None,
                }
            });
            let Some((index, test, then, otherwise)) = found else { return constraint };
            let holds = self.model.formula(self.terms, test);
            conditions.push(test.negated_if(!holds));
            let (_, weight) = constraint.parts.remove(index);
            constraint.add_scaled(self.terms.linear(if holds { then } else { otherwise }), &weight);
            constraint.normalise();
        }
    }

    /// Replaces `input` by one of its own bounds if the model allows, and by its value otherwise.
    fn eliminate(&mut self, input: Atom) -> Linear {
        let term = self.terms.atom_term(input);
        let (min, max) = self.terms.bounds(term);
        let weight_in = |constraint: &Linear| {
            constraint.parts.iter().find(|(atom, _)| *atom == input).map(|(_, w)| w.clone())
        };
        let mut involved: Vec<Linear> =
            self.constraints.extract_if(.., |each| weight_in(each).is_some()).collect();
        involved.push(Linear { constant: min, parts: vec![(input, Int::MINUS_ONE)] });
        involved.push(Linear { constant: -max, parts: vec![(input, Int::ONE)] });

        // `tight` is zero, and has the input with weight one. Subtracting multiples of it removes the input.
        let replaced = |tight: &Linear| -> Vec<Linear> {
            let each = involved.iter().map(|constraint| {
                let mut result = constraint.clone();
                result.add_scaled(tight, &-weight_in(constraint).unwrap_or_default());
                result.normalise();
                result
            });
            each.collect()
        };
        let mut options: Vec<(bool, Linear)> = Vec::new();
        for constraint in &involved {
            if let Some(sign) = weight_in(constraint).filter(|weight| weight.abs().is_one()) {
                let mut tight = Linear::default();
                tight.add_scaled(constraint, &sign);
                // A bound that appears from both sides is an equation, which loses nothing.
                match options.iter_mut().find(|(_, known)| *known == tight) {
                    Some((is_equation, _)) => *is_equation = true,
                    None => options.push((false, tight)),
                }
            }
        }
        options.sort_by_key(|(is_equation, _)| !is_equation);
        let at_value =
            Linear { constant: -self.model.term(self.terms, term), parts: vec![(input, Int::ONE)] };
        let mut tights = options.into_iter().map(|(_, tight)| tight);
        let tight = tights
            .find(|tight| replaced(tight).iter().all(|constraint| !self.value(constraint).is_positive()));
        let tight = tight.unwrap_or(at_value);
        // The input stays in no other constraint, so it does not matter that its value may have moved.
        self.constraints.extend(replaced(&tight));
        tight
    }

    fn value(&mut self, linear: &Linear) -> Int {
        let share =
            |(atom, weight): &(Atom, Int)| self.model.term(self.terms, self.terms.atom_term(*atom)) * weight;
        linear.parts.iter().map(share).fold(linear.constant.clone(), |sum, share| sum + share)
    }

    /// Keeps the strongest of the comparisons that differ only in their constant.
    fn into_conditions(mut self) -> Vec<Formula> {
        let mut strongest = FxHashMap::default();
        for constraint in std::mem::take(&mut self.constraints) {
            let literal = as_literal(self.terms, constraint);
            if let FormulaView::AtMost(term, bound) = self.terms.view(literal.positive()) {
                let slack = if literal.is_negated() { -bound } else { bound.clone() };
                let best = strongest.entry((term, literal.is_negated())).or_insert((slack.clone(), literal));
                *best = (slack, literal).min(best.clone());
            }
        }
        self.kept.extend(strongest.into_values().map(|(_, literal)| literal));
        self.kept.sort_unstable();
        self.kept
    }
}
