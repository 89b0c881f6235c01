//! The function that is being written: its statements so far, and the guards round the present expression.
//!
//! An expression's checks and temporaries become statements ahead of it. Each is put under the conditions
//! in which the evaluator would get to it, which keeps `&&`, `if` and `all` as lazy as they are there.

use std::collections::{BTreeSet, HashMap};

use vsm_core::Type;
use vsm_core::model::{LocalId, PropertyId, QueryId};

use super::Translator;
use super::host::Question;
use super::names::Names;
use super::text::TextTest;
use super::value::Flat;
use crate::code::{Code, Kind, Statement, prune};
use crate::model::Input;

/// A larger expression gets a name before it is used twice.
const MAX_REPEATED_SIZE: usize = 7;

#[derive(Default)]
pub struct Frame {
    pub names: Names,
    pub bindings: HashMap<LocalId, Flat>,
    /// The `Data` that variables are read from.
    pub data: Option<Code>,
    /// It is a transition's body, which no layer prints as a specification.
    pub is_program: bool,
    pub is_start: bool,
    /// The property that a fault in an expression breaks.
    pub range: Option<PropertyId>,
    pub inputs: Vec<Input>,
    pub questions: Vec<Question>,
    pub text_tests: Vec<TextTest>,
    /// The queries that are asked with arguments that may or may not be equal.
    pub remembered: BTreeSet<QueryId>,
    /// What must be in scope on every path.
    pub prologue: Vec<Statement>,
    pub statements: Vec<Statement>,
    /// Every path to here has returned.
    pub has_ended: bool,
    /// Each may be evaluated only if those before it hold.
    guards: Vec<Code>,
    /// Where a fault is no way out of the function: the position of the guard that says there was none.
    isolation: Option<usize>,
    /// The checks that every path to here has passed.
    passed: Vec<Code>,
}

impl Translator<'_> {
    pub fn emit(&mut self, statement: Statement) {
        let size = match &statement {
            Statement::If(condition, ..) => condition.size,
            other => other.expressions().iter().fold(0, |size, code| code.size.saturating_add(size)),
        };
        if self.spend(size) && !self.frame.has_ended {
            if matches!(statement, Statement::Assign(..)) {
                self.frame.passed.retain(|check| !check.is_mutable);
            }
            self.frame.has_ended = matches!(statement, Statement::Return(_));
            self.frame.statements.push(statement);
        }
    }

    pub fn assign(&mut self, place: Code, value: Code) {
        if place != value {
            self.emit(Statement::Assign(place, value));
        }
    }

    pub fn branch(
        &mut self,
        condition: &Code,
        then: impl FnOnce(&mut Self),
        otherwise: impl FnOnce(&mut Self),
    ) {
        match condition.as_truth() {
            _ if self.frame.has_ended => {}
            Some(true) => then(self),
            Some(false) => otherwise(self),
            None => {
                let ((then, has_ended), (otherwise, has_also_ended)) =
                    (self.nested(then), self.nested(otherwise));
                self.emit(Statement::If(condition.clone(), then, otherwise));
                self.frame.has_ended = has_ended && has_also_ended;
            }
        }
    }

    fn nested(&mut self, write: impl FnOnce(&mut Self)) -> (Vec<Statement>, bool) {
        let (outer, passed) = (std::mem::take(&mut self.frame.statements), self.frame.passed.clone());
        let asked = self.frame.questions.len();
        write(self);
        self.frame.questions[asked..].iter_mut().for_each(Question::leave_scope);
        self.frame.passed.retain(|check| passed.contains(check));
        (std::mem::replace(&mut self.frame.statements, outer), std::mem::take(&mut self.frame.has_ended))
    }

    /// Translates a part of an expression that is evaluated only where `condition` holds.
    pub fn guarded<T>(&mut self, condition: &Code, part: impl FnOnce(&mut Self) -> T) -> T {
        self.frame.guards.push(condition.clone());
        let result = part(self);
        self.frame.guards.pop();
        result
    }

    /// The condition under which evaluation gets here.
    pub fn context(&self) -> Code {
        Code::all(self.frame.guards.iter().cloned())
    }

    /// Translates a condition whose faults do not end the step. Gives that it has none, and then its value.
    pub fn in_isolation(&mut self, condition: impl FnOnce(&mut Self) -> Code) -> (Code, Code) {
        let outer = self.frame.isolation.replace(self.frame.guards.len());
        self.frame.guards.push(Code::truth(true));
        let truth = condition(self);
        self.frame.isolation = outer;
        (self.frame.guards.pop().unwrap_or(Code::truth(true)), truth)
    }

    /// Goes on only where `condition` holds. Elsewhere the step breaks `property`.
    pub fn demand(&mut self, condition: &Code, property: Option<PropertyId>) {
        let frame = &mut self.frame;
        if condition.as_truth() == Some(true)
            || frame.guards.contains(condition)
            || frame.passed.contains(condition)
        {
            return;
        }
        if let Some(at) = frame.isolation {
            let holds = Code::all(frame.guards[at + 1..].iter().cloned()).implies(condition);
            frame.guards[at] = frame.guards[at].and(&holds);
        } else if let Some(property) = property {
            let context = self.context();
            let leave = |this: &mut Self| {
                let property = this.fault_constant(property);
                this.emit(Statement::Return(Code::call("Step::Fault", vec![property])));
            };
            self.branch(&context.and(&condition.not()), leave, |_| {});
            self.frame.passed.extend((context.as_truth() == Some(true)).then(|| condition.clone()));
        }
    }

    /// Refuses the call where evaluation gets here and `condition` is false.
    pub fn require_here(&mut self, condition: &Code) {
        let check = self.context().implies(condition);
        if !self.frame.passed.contains(condition) && !self.frame.passed.contains(&check) {
            self.require(&check, |_| {});
            self.frame.passed.push(check);
        }
    }

    pub fn demand_in_range(&mut self, condition: &Code) {
        self.demand(condition, self.frame.range);
    }

    /// Refuses the call where `condition` is false, after `first`.
    pub fn require(&mut self, condition: &Code, first: impl FnOnce(&mut Self)) {
        let refuse = |this: &mut Self| {
            first(this);
            this.emit(Statement::Return(Code::new(Kind::Parameter("Step::Refused".to_owned()), None)));
        };
        self.branch(&condition.not(), refuse, |_| {});
    }

    /// `let name = value;`, where it is safe to evaluate `value`.
    pub fn declare(&mut self, name: &str, value: Code) -> Code {
        let (name, range) = (self.frame.names.claim_local(name), value.range);
        self.emit(Statement::Let { name: name.clone(), is_mutable: false, value });
        Code::new(Kind::Local(name), range)
    }

    /// The same scalar, cheap to repeat.
    pub fn share_code(&mut self, name: &str, code: Code) -> Code {
        if code.size > MAX_REPEATED_SIZE { self.name_code(name, code) } else { code }
    }

    fn name_code(&mut self, name: &str, code: Code) -> Code {
        let (min, max) = code.bounds();
        let unused = if code.range.is_some() { Code::number(0.clamp(min, max)) } else { Code::truth(false) };
        let value = if code.is_partial { self.context().select(&code, &unused) } else { code };
        self.declare(name, value)
    }

    /// The same value, cheap to repeat.
    pub fn share(&mut self, name: &str, value: &Flat) -> Flat {
        self.map_codes(value, &mut |this, code, ty| match ty {
            None => this.share_code(name, code),
            Some(_) => code,
        })
    }

    /// The same value, cheap to repeat, and safe from the statements that follow.
    pub fn snapshot(&mut self, name: &str, value: &Flat) -> Flat {
        self.map_codes(value, &mut |this, code, ty| match ty {
            None if code.is_mutable => this.name_code(name, code),
            None => this.share_code(name, code),
            Some(ty) if code.is_mutable || code.size > MAX_REPEATED_SIZE => {
                let copy = this.construct_if(&this.context(), &Flat::Stored(code, ty.clone()), ty);
                this.declare(name, copy)
            }
            Some(_) => code,
        })
    }

    /// Changes each scalar, and each stored value with its type, under the guard that it exists.
    fn map_codes(
        &mut self,
        value: &Flat,
        change: &mut dyn FnMut(&mut Self, Code, Option<&Type>) -> Code,
    ) -> Flat {
        let mut scalar = |this: &mut Self, code: &Code| change(this, code.clone(), None);
        match value {
            Flat::Scalar(code) => Flat::Scalar(scalar(self, code)),
            Flat::Stored(code, ty) => Flat::Stored(change(self, code.clone(), Some(ty)), ty.clone()),
            Flat::Text { length, identity } => {
                Flat::Text { length: scalar(self, length), identity: scalar(self, identity) }
            }
            Flat::Variant(position, records) => {
                let position = scalar(self, position);
                let each = (records.iter().enumerate()).map(|(at, record)| {
                    self.guarded(&position.is_at(at), |this| this.map_codes(record, change))
                });
                let records = each.collect();
                Flat::Variant(position, records)
            }
            Flat::Option(is_some, held) => {
                let is_some = scalar(self, is_some);
                let held = self.guarded(&is_some, |this| this.map_codes(held, change));
                Flat::Option(is_some, Box::new(held))
            }
            Flat::Record(parts) => {
                Flat::Record(parts.iter().map(|part| self.map_codes(part, change)).collect())
            }
            Flat::List(length, items) => {
                let length = scalar(self, length);
                let each = (items.iter().enumerate())
                    .map(|(at, item)| self.guarded(&length.exceeds(at), |this| this.map_codes(item, change)));
                let items = each.collect();
                Flat::List(length, items)
            }
            Flat::Filtered(entries) => {
                let each = entries.iter().map(|(is_there, item)| {
                    let is_there = change(self, is_there.clone(), None);
                    let item = self.guarded(&is_there, |this| this.map_codes(item, change));
                    (is_there, item)
                });
                Flat::Filtered(each.collect())
            }
            Flat::Set(members) => {
                let each = members
                    .iter()
                    .map(|(key, (is_in, code))| (key.clone(), (scalar(self, is_in), code.clone())));
                Flat::Set(each.collect())
            }
            Flat::Absent => Flat::Absent,
        }
    }

    /// Translates a condition apart from the present function. Its temporaries avoid `names`.
    pub fn apart(&mut self, names: Names, condition: impl FnOnce(&mut Self) -> Code) -> Code {
        let outer = std::mem::replace(&mut self.frame, Frame { names, ..Frame::default() });
        let value = condition(self);
        let mut lets = std::mem::replace(&mut self.frame, outer).statements;
        if !self.spend(value.size) {
            return Code::truth(true);
        }
        prune(&mut lets, Some(&value));
        if lets.is_empty() { value } else { Code::new(Kind::Block(lets, value), None) }
    }
}
