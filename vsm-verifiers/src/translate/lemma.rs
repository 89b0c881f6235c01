//! The prover's lemmas, which speak of its slots, in terms of `Data`.
//!
//! The verifier has to prove each lemma for itself, so a mistake here can lose a proof but not fake one.

use std::collections::HashMap;

use vsm_logic::{Atom, AtomView, Formula, FormulaView, Int, Node, Term, Variable};
use vsm_prove::Lemma;
use vsm_prove::lower::Symbolic;
use vsm_prove::system::Meaning;

use super::Translator;
use super::value::Flat;
use crate::code::{Code, Operator};

struct Restatement<'t, 'm> {
    translator: &'t mut Translator<'m>,
    slots: HashMap<Variable, Code>,
    uses: HashMap<Node, usize>,
    shared: HashMap<Node, Code>,
}

impl Translator<'_> {
    pub fn lemma(&mut self, lemma: &Lemma) -> Code {
        let (system, mut uses) = (self.system, HashMap::new());
        for node in system.terms.post_order([Node::Formula(lemma.formula)], |_| false) {
            system.terms.for_each_operand(node, |operand| *uses.entry(operand.positive()).or_default() += 1);
        }
        let mut restatement =
            Restatement { translator: self, slots: HashMap::new(), uses, shared: HashMap::new() };
        for (&cell, place) in &system.encoding.cells {
            let translator = &mut *restatement.translator;
            let states = translator
                .states_with(cell)
                .filter(|own| !lemma.states.iter().all(|state| own.contains(state)));
            let exists = states.map_or(Code::truth(true), |states| translator.is_in(&states));
            let value = translator.read(cell);
            restatement.find_slots(place, &value, &exists);
        }
        restatement.formula(lemma.formula)
    }
}

impl Restatement<'_, '_> {
    /// A slot has a fixed value while it is part of nothing. The model keeps whatever was there.
    fn find_slots(&mut self, place: &Symbolic, value: &Flat, exists: &Code) {
        let value = self.translator.open(value);
        let each = |this: &mut Self, places: &[Symbolic], has_part: &dyn Fn(usize) -> Code| {
            for (at, place) in places.iter().enumerate() {
                this.find_slots(place, &value.part(at), &exists.and(&has_part(at)));
            }
        };
        match place {
            Symbolic::Bool(slot) => self.note_truth(*slot, &value.truth(), exists),
            Symbolic::Number(slot) => self.note_number(*slot, &value.number(), exists),
            Symbolic::Text { length, identity } => {
                let own = self.translator.length(&value);
                self.note_number(*length, &own, exists);
                self.note_number(*identity, &value.number(), &exists.and(&own.exceeds(0)));
            }
            Symbolic::Variant(slot, records) => {
                self.note_number(*slot, &value.number(), exists);
                each(self, records, &|at| value.number().is_at(at));
            }
            Symbolic::Option(slot, held) => {
                self.note_truth(*slot, &value.truth(), exists);
                each(self, std::slice::from_ref(held), &|_| value.truth());
            }
            Symbolic::Record(parts) => each(self, parts, &|_| Code::truth(true)),
            Symbolic::List(slot, items) => {
                let length = self.translator.length(&value);
                self.note_number(*slot, &length, exists);
                each(self, items, &|at| length.exceeds(at));
            }
            Symbolic::Set(members) => {
                members.iter().for_each(|(key, slot)| self.note_truth(*slot, &value.has_member(key), exists));
            }
            Symbolic::Filtered(_) | Symbolic::Outline(_) | Symbolic::Absent => {}
        }
    }

    fn note_truth(&mut self, slot: Formula, value: &Code, exists: &Code) {
        let variable = self.translator.system.terms.as_variable(Node::Formula(slot));
        self.slots.extend(variable.map(|variable| (variable, exists.and(value))));
    }

    fn note_number(&mut self, slot: Term, value: &Code, exists: &Code) {
        let system = self.translator.system;
        let variable =
            system.terms.linear(slot).as_atom().and_then(|atom| system.terms.as_variable(Node::Atom(atom)));
        if let Some(slot) = variable.and_then(|variable| system.slot(variable)) {
            self.slots.insert(slot.variable, exists.select(value, &Code::number(slot.rest)));
        }
    }

    fn once(&mut self, node: Node, restate: impl FnOnce(&mut Self) -> Code) -> Code {
        if let Some(code) = self.shared.get(&node) {
            return code.clone();
        }
        let mut code = restate(self);
        if self.uses.get(&node.positive()).is_some_and(|&uses| uses > 1) {
            code = self.translator.share_code("part", code);
        }
        self.shared.insert(node, code.clone());
        code
    }

    fn formula(&mut self, formula: Formula) -> Code {
        self.once(Node::Formula(formula), |this| {
            let terms = &this.translator.system.terms;
            let signed = |code: Code| if formula.is_negated() { code.not() } else { code };
            if let Some((term, value)) = terms.as_equality(formula.positive()) {
                return signed(this.comparison(term, Operator::Equal, &value));
            }
            match terms.view(formula.positive()) {
                FormulaView::Constant(_) | FormulaView::Not(_) => Code::truth(!formula.is_negated()),
                FormulaView::Variable(slot) => signed(this.slot(slot)),
                FormulaView::And(operands) if formula.is_negated() => {
                    Code::any(operands.iter().map(|&operand| this.formula(!operand)))
                }
                FormulaView::And(operands) => {
                    Code::all(operands.iter().map(|&operand| this.formula(operand)))
                }
                FormulaView::Iff(left, right) => signed(this.formula(left).equals(&this.formula(right))),
                FormulaView::Ite(test, then, otherwise) => {
                    signed(this.formula(test).select(&this.formula(then), &this.formula(otherwise)))
                }
                FormulaView::AtMost(term, bound) if *bound == Int::MINUS_ONE => {
                    signed(this.comparison(term, Operator::Less, &Int::ZERO))
                }
                FormulaView::AtMost(term, bound) => signed(this.comparison(term, Operator::AtMost, bound)),
            }
        })
    }

    /// `term OPERATOR constant`, with the negative parts moved to the right.
    fn comparison(&mut self, term: Term, operator: Operator, constant: &Int) -> Code {
        let system = self.translator.system;
        let linear = system.terms.linear(term);
        let (left, right): (Vec<_>, Vec<_>) =
            linear.parts.iter().cloned().partition(|(_, weight)| weight.is_positive());
        let right: Vec<_> = right.into_iter().map(|(atom, weight)| (atom, -weight)).collect();
        let slot = linear.as_atom().and_then(|atom| system.slot(system.terms.as_variable(Node::Atom(atom))?));
        let position = constant.to_i128().and_then(|value| usize::try_from(value).ok());
        let right = match (slot.map(|slot| &slot.meaning), position) {
            (Some(Meaning::Variant(declared)), Some(at)) if at < declared.variants.len() => {
                self.translator.variant_constant(declared, at)
            }
            _ => self.sum(&right, constant),
        };
        self.sum(&left, &Int::ZERO).compare(operator, &right)
    }

    fn term(&mut self, term: Term) -> Code {
        let linear = self.translator.system.terms.linear(term);
        self.once(Node::Term(term), |this| this.sum(&linear.parts, &linear.constant))
    }

    fn sum(&mut self, parts: &[(Atom, Int)], constant: &Int) -> Code {
        let mut sum = Code::number(0);
        for (atom, weight) in
            parts.iter().map(|(atom, weight)| (Some(*atom), weight)).chain([(None, constant)])
        {
            let factor = atom.map_or(Code::number(1), |atom| self.atom(atom));
            let Some(size) = weight.abs().to_i128() else {
                self.translator.spend(usize::MAX);
                break;
            };
            let share = Code::number(size).multiply(&factor);
            sum = if weight.is_negative() { sum.subtract(&share) } else { sum.add(&share) };
        }
        sum
    }

    fn atom(&mut self, atom: Atom) -> Code {
        self.once(Node::Atom(atom), |this| match this.translator.system.terms.atom(atom) {
            AtomView::Variable(slot) => this.slot(slot),
            AtomView::Select(test, then, otherwise) => {
                this.formula(test).select(&this.term(then), &this.term(otherwise))
            }
            AtomView::Product(left, right) => this.term(left).multiply(&this.term(right)),
            view @ (AtomView::Quotient(left, right) | AtomView::Remainder(left, right)) => {
                let [dividend, divisor] = [left, right].map(|side| {
                    let code = this.term(side);
                    this.translator.share_code("part", code)
                });
                let (quotient, remainder) = dividend.divide(&divisor);
                match view {
                    AtomView::Quotient(..) => divisor.is_at(0).select(&Code::number(0), &quotient),
                    _ => divisor.is_at(0).select(&dividend, &remainder),
                }
            }
        })
    }

    fn slot(&self, slot: Variable) -> Code {
        self.slots.get(&slot).cloned().unwrap_or(Code::truth(false))
    }
}
