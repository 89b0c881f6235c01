//! A formula over slots, in the syntax of `.vsm` expressions.
//!
//! The language has no way to read a prop's parameter or a variant's field outside a pattern, so those are
//! written as if they were a struct's fields. Nor can it sum over instances, which is written `instances(State)`.

use std::collections::BTreeMap;

use vsm_core::types::Unit;
use vsm_logic::{Assignment, Atom, AtomView, Formula, FormulaView, Int, Node, Term, Variable};

use super::text_classes;
use crate::system::{Meaning, System, variables_in};

/// Shared operands are written out each time, so the text could be far larger than the formula.
const MAX_NODES: usize = 400;

/// From the loosest operator to the tightest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Binding {
    Implication,
    Disjunction,
    Conjunction,
    Comparison,
    Sum,
    Product,
    Operand,
}

type Text = (String, Binding);

pub struct Phrase<'p, 'm> {
    system: &'p mut System<'m>,
    nodes_left: usize,
}

impl<'p, 'm> Phrase<'p, 'm> {
    pub fn of(system: &'p mut System<'m>, formula: Formula) -> String {
        let key_types = system.encoding.key_types.clone();
        let mut text = Self { system, nodes_left: MAX_NODES }.formula(formula).0;
        // A proof follows one key of each type, which can be any. So what it says of that key holds of them all.
        let mut count = 0;
        for ty in key_types.iter().map(ToString::to_string) {
            let followed = format!("any({ty})");
            if text.contains(&followed) {
                count += 1;
                let key = if count == 1 { "key".to_owned() } else { format!("key_{count}") };
                let ty = if ty.starts_with(char::is_alphabetic) { ty } else { format!("({ty})") };
                text = format!("{ty}.all(|{key}| {})", text.replace(&followed, &key));
            }
        }
        text
    }

    fn formula(&mut self, formula: Formula) -> Text {
        if self.nodes_left == 0 {
            return ("…".to_owned(), Binding::Operand);
        }
        self.nodes_left -= 1;
        if let Some(test) = self.variant_slot(formula).and_then(|slot| self.variant_test(formula, slot)) {
            return test;
        }
        if let Some(test) = self.text_test(formula) {
            return test;
        }
        let (terms, is_negated) = (&self.system.terms, formula.is_negated());
        if let Some((term, value)) = terms.as_equality(formula.positive()) {
            return self.comparison(term, if is_negated { "!=" } else { "==" }, value);
        }
        match terms.view(formula.positive()) {
            FormulaView::Constant(_) | FormulaView::Not(_) => ((!is_negated).to_string(), Binding::Operand),
            FormulaView::Variable(slot) => {
                (format!("{}{}", if is_negated { "!" } else { "" }, terms.name(slot)), Binding::Operand)
            }
            FormulaView::And(_) => self.junction(formula),
            FormulaView::Iff(left, right) => {
                let [left, right] = [left, right].map(|side| within(self.formula(side), Binding::Sum));
                (format!("{left} {} {right}", if is_negated { "!=" } else { "==" }), Binding::Comparison)
            }
            FormulaView::Ite(test, then, otherwise) => {
                let [then, otherwise] =
                    [then, otherwise].map(|side| self.formula(side.negated_if(is_negated)));
                self.choice(test, then, otherwise)
            }
            FormulaView::AtMost(term, bound) => {
                let (bound, above) = (bound.clone(), bound + Int::ONE);
                match (is_negated, above.is_zero(), bound.is_zero()) {
                    (false, true, _) => self.comparison(term, "<", above),
                    (false, false, _) => self.comparison(term, "<=", bound),
                    (true, _, true) => self.comparison(term, ">", bound),
                    (true, _, false) => self.comparison(term, ">=", above),
                }
            }
        }
    }

    fn text_test(&self, formula: Formula) -> Option<Text> {
        let (terms, tests) = (&self.system.terms, &self.system.encoding.text_tests);
        let as_written = || {
            let ((identity, pattern), not) =
                tests.get(&formula).zip(Some("")).or(tests.get(&!formula).zip(Some("!")))?;
            let slot = terms.as_variable(Node::Atom(terms.linear(*identity).as_atom()?))?;
            let is_test = formula.positive() != Formula::TRUE
                && variables_in(terms, [Node::Formula(formula)]).contains(&slot);
            let call = text_classes::call_of(self.system.machine, pattern);
            is_test.then(|| vec![vec![format!("{not}{}{call}", terms.name(slot))]])
        };
        let cases = as_written().or_else(|| text_classes::describe(self.system, formula))?;
        Some(match &cases[..] {
            [] => ("false".to_owned(), Binding::Operand),
            [only] if only.is_empty() => ("true".to_owned(), Binding::Operand),
            [only] if only.len() == 1 => (only.concat(), Binding::Operand),
            [only] => (only.join(" && "), Binding::Conjunction),
            _ => (Vec::from_iter(cases.iter().map(|it| it.join(" && "))).join(" || "), Binding::Disjunction),
        })
    }

    fn choice(&mut self, test: Formula, then: Text, otherwise: Text) -> Text {
        (
            format!("if {} {{ {} }} else {{ {} }}", self.formula(test).0, then.0, otherwise.0),
            Binding::Implication,
        )
    }

    /// A conjunction, or the negation of one, which reads best as an implication.
    fn junction(&mut self, formula: Formula) -> Text {
        let mut operands = self.conjuncts(formula.positive());
        if let [only] = operands[..]
            && only != formula.positive()
        {
            return self.formula(only.negated_if(formula.is_negated()));
        }
        if let Some(test) = self.prop_test(&operands) {
            return (format!("{}{test}", if formula.is_negated() { "!" } else { "" }), Binding::Operand);
        }
        let mut join = |operands: &[Formula], separator: &str, binding| {
            let texts: Vec<_> =
                operands.iter().map(|&operand| within(self.formula(operand), binding)).collect();
            texts.join(separator)
        };
        if !formula.is_negated() {
            return (join(&operands, " && ", Binding::Conjunction), Binding::Conjunction);
        }
        let mut conclusions: Vec<_> =
            operands.extract_if(.., |operand| operand.is_negated()).map(|f| !f).collect();
        if conclusions.is_empty() {
            conclusions.extend(operands.pop().map(|last| !last));
        }
        let conclusion = join(&conclusions, " || ", Binding::Disjunction);
        if operands.is_empty() {
            return (conclusion, Binding::Disjunction);
        }
        (format!("{} ==> {conclusion}", join(&operands, " && ", Binding::Conjunction)), Binding::Implication)
    }

    /// The operands of nested conjunctions, with those about one enum or one text's class joined into one.
    fn conjuncts(&mut self, formula: Formula) -> Vec<Formula> {
        let (mut pending, mut conjuncts, mut by_slot) =
            (vec![formula], Vec::new(), BTreeMap::<_, Vec<_>>::new());
        while let Some(next) = pending.pop() {
            let slot = self.variant_slot(next).or_else(|| text_classes::tested_slot(self.system, next));
            match (self.system.terms.view(next), slot) {
                (_, Some(slot)) => by_slot.entry(slot).or_default().push(next),
                (FormulaView::And(operands), _)
                    if self.system.terms.as_equality(next).is_none()
                        && pending.len() + conjuncts.len() < MAX_NODES =>
                {
                    pending.extend(operands.iter().rev());
                }
                _ => conjuncts.push(next),
            }
        }
        by_slot.into_values().map(|tests| self.system.terms.all(tests)).chain(conjuncts).collect()
    }

    fn variant_slot(&self, formula: Formula) -> Option<Variable> {
        let [slot] = variables_in(&self.system.terms, [Node::Formula(formula)])[..] else { return None };
        matches!(self.system.slot(slot)?.meaning, Meaning::Variant(_)).then_some(slot)
    }

    fn variant_test(&self, formula: Formula, slot: Variable) -> Option<Text> {
        let Meaning::Variant(declared) = &self.system.slot(slot)?.meaning else { return None };
        let allowed = declared.variants.iter().zip(0..).filter(|&(_, position)| {
            let mut assignment = Assignment::new();
            assignment.set(slot, position);
            assignment.evaluator().formula(&self.system.terms, formula)
        });
        let names: Vec<&str> = allowed.map(|(variant, _)| variant.name.as_str()).collect();
        let test = format!("{} is {}", self.system.terms.name(slot), names.join(" | "));
        Some(if names.is_empty() {
            ("false".to_owned(), Binding::Operand)
        } else {
            (test, Binding::Comparison)
        })
    }

    /// `Approval(amount)`, from `Approval && Approval.sum == amount`.
    fn prop_test(&mut self, operands: &[Formula]) -> Option<String> {
        let (&[first, second], terms) = (operands, &self.system.terms) else { return None };
        let (flag, (difference, value)) = [(first, second), (second, first)]
            .into_iter()
            .find_map(|(flag, test)| Some((flag, terms.as_equality(test)?)))?;
        let FormulaView::Variable(flag) = terms.view(flag) else { return None };
        let prop = self.system.machine.props.iter().find(|prop| prop.name == terms.name(flag))?;
        let [parameter] = &prop.parameters[..] else { return None };
        let held = format!("{}.{}", prop.name, parameter.name);
        let is_held =
            |atom: Atom| terms.as_variable(Node::Atom(atom)).is_some_and(|slot| terms.name(slot) == held);
        let (atom, sign) = terms
            .linear(difference)
            .parts
            .iter()
            .find(|(atom, weight)| is_held(*atom) && weight.abs().is_one())?
            .clone();
        let terms = &mut self.system.terms;
        let asked = terms.weighted_sum([(terms.atom_term(atom), Int::ONE), (difference, -&sign)]);
        let asked = terms.offset(asked, value * sign);
        Some(format!("{}({})", prop.name, self.term(asked, parameter.ty.as_number()?.unit).0))
    }

    /// `term OPERATOR constant`, with the negative parts moved to the right.
    fn comparison(&mut self, term: Term, operator: &str, constant: Int) -> Text {
        let (left, right): (Vec<_>, Vec<_>) = self
            .system
            .terms
            .linear(term)
            .parts
            .iter()
            .cloned()
            .partition(|(_, weight)| weight.is_positive());
        let right: Vec<_> = right.into_iter().map(|(atom, weight)| (atom, -weight)).collect();
        let unit = self.unit_of(term);
        let (left, right) = (self.sum(&left, &Int::ZERO, unit), self.sum(&right, &constant, unit));
        (
            format!("{} {operator} {}", within(left, Binding::Sum), within(right, Binding::Sum)),
            Binding::Comparison,
        )
    }

    /// The unit in which a sum's constant is counted.
    fn unit_of(&self, term: Term) -> Unit {
        let parts = &self.system.terms.linear(term).parts;
        let times = parts.iter().filter(|(atom, _)| self.unit_of_atom(*atom) == Unit::Time);
        let is_time = !times.fold(Int::ZERO, |total, (_, weight)| total + weight).is_zero();
        let units = parts.iter().map(|(atom, _)| self.unit_of_atom(*atom));
        match units.max_by_key(|unit| (!matches!(unit, Unit::Decimals(_)), unit.decimals())) {
            Some(Unit::Time | Unit::Duration) if is_time => Unit::Time,
            Some(Unit::Time) => Unit::Duration,
            unit => unit.unwrap_or(Unit::INTEGER),
        }
    }

    fn unit_of_atom(&self, atom: Atom) -> Unit {
        let mut pending = vec![atom];
        while let Some(atom) = pending.pop() {
            let operands = match self.system.terms.atom(atom) {
                AtomView::Variable(slot) => match self.system.slot(slot).map(|slot| &slot.meaning) {
                    Some(Meaning::Quantity(unit)) if *unit != Unit::INTEGER => return *unit,
                    _ => continue,
                },
                AtomView::Select(_, only, _) | AtomView::Quotient(only, _) | AtomView::Remainder(only, _) => {
                    vec![only]
                }
                AtomView::Product(left, right) => vec![left, right],
            };
            pending.extend(
                operands.into_iter().filter_map(|term| Some(self.system.terms.linear(term).parts.first()?.0)),
            );
        }
        Unit::INTEGER
    }

    fn term(&mut self, term: Term, unit: Unit) -> Text {
        let linear = self.system.terms.linear(term).clone();
        self.sum(&linear.parts, &linear.constant, unit)
    }

    fn sum(&mut self, parts: &[(Atom, Int)], constant: &Int, unit: Unit) -> Text {
        let mut shares: Vec<(bool, Text)> = Vec::new();
        for (atom, weight, total) in self.with_totals(parts) {
            // A plain count beside money or time is multiplied by an amount of it.
            let own = self.unit_of_atom(atom);
            let factor = match (own, unit) {
                (Unit::Decimals(own), Unit::Decimals(all)) => Unit::Decimals(all.saturating_sub(own)),
                (Unit::Decimals(_), _) => Unit::Duration,
                _ => Unit::INTEGER,
            };
            let atom = total.map_or_else(|| self.atom(atom, own), |total| (total, Binding::Operand));
            let is_plain = factor == Unit::INTEGER && weight.abs().is_one();
            let scaled = || {
                (
                    format!("{} * {}", amount(&weight.abs(), factor), within(atom.clone(), Binding::Operand)),
                    Binding::Product,
                )
            };
            shares.push((weight.is_negative(), if is_plain { atom.clone() } else { scaled() }));
        }
        if !constant.is_zero() || shares.is_empty() {
            shares.push((constant.is_negative(), (amount(&constant.abs(), unit), Binding::Operand)));
        }
        if let [(false, only)] = &shares[..] {
            return only.clone();
        }
        let signed = shares.into_iter().enumerate().map(|(index, (is_negative, share))| {
            let sign = [["", "-"], [" + ", " - "]][usize::from(index > 0)][usize::from(is_negative)];
            format!("{sign}{}", within(share, Binding::Product))
        });
        (signed.collect(), Binding::Sum)
    }

    /// Where every element of a collection has one weight, keeps the first, with the expression for them all.
    fn with_totals(&self, parts: &[(Atom, Int)]) -> Vec<(Atom, Int, Option<String>)> {
        let families: Vec<_> = parts.iter().map(|(atom, _)| self.family_of(*atom)).collect();
        let each =
            parts.iter().zip(&families).enumerate().filter_map(|(index, ((atom, weight), &family))| {
                let alike = parts
                    .iter()
                    .zip(&families)
                    .filter(|((_, other), own)| other == weight && **own == family)
                    .count();
                let size = self.system.slots.iter().filter(|slot| slot.family.as_deref() == family).count();
                let total = family.filter(|_| alike == size && size > 1);
                (total.is_none() || !families[..index].contains(&family))
                    .then(|| (*atom, weight.clone(), total.map(str::to_owned)))
            });
        each.collect()
    }

    fn family_of(&self, atom: Atom) -> Option<&str> {
        let terms = &self.system.terms;
        let variable = match terms.atom(atom) {
            AtomView::Select(test, one, zero)
                if [one, zero].map(|side| terms.as_constant(side)) == [Some(1), Some(0)] =>
            {
                terms.as_variable(Node::Formula(test))
            }
            _ => terms.as_variable(Node::Atom(atom)),
        };
        // Slots past the end of a list count in the sum, so they must be zero.
        let slot = self.system.slot(variable?).filter(|slot| slot.rest == 0)?;
        slot.family.as_deref().filter(|_| matches!(slot.meaning, Meaning::Truth | Meaning::Quantity(_)))
    }

    fn atom(&mut self, atom: Atom, unit: Unit) -> Text {
        if self.nodes_left == 0 {
            return ("…".to_owned(), Binding::Operand);
        }
        self.nodes_left -= 1;
        let (left, operator, right) = match self.system.terms.atom(atom) {
            AtomView::Variable(slot) => return (self.system.terms.name(slot).to_owned(), Binding::Operand),
            AtomView::Select(test, then, otherwise) => {
                let [then, otherwise] = [then, otherwise].map(|side| self.term(side, unit));
                return self.choice(test, then, otherwise);
            }
            AtomView::Product(left, right) => (left, "*", right),
            AtomView::Quotient(left, right) => (left, "/", right),
            AtomView::Remainder(left, right) => (left, "%", right),
        };
        let [left, right] =
            [left, right].map(|side| within(self.term(side, self.unit_of(side)), Binding::Operand));
        (format!("{left} {operator} {right}"), Binding::Product)
    }
}

fn amount(count: &Int, unit: Unit) -> String {
    count.to_i128().map_or_else(|| count.to_string(), |count| unit.show(count))
}

fn within((text, binding): Text, context: Binding) -> String {
    if binding < context { format!("({text})") } else { text }
}
