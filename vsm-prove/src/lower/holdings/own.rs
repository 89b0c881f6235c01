//! Values that depend on nothing but an instance's own data, over the followed instance's slots.

use std::collections::BTreeSet;

use vsm_core::model::{Arithmetic, Expr, ExprKind, StateId};
use vsm_core::{Type, Value, show};
use vsm_logic::Term;

use super::moves::Locals;
use crate::lower::encoding::{Declarations, Reading};
use crate::lower::layout::constant;
use crate::lower::lowering::Cell;
use crate::lower::symbolic::Symbolic;

/// How much of an expression is followed, through its operands and the names that it reads.
const MAX_NODES: usize = 48;

#[derive(Clone)]
pub struct Own {
    pub value: Symbolic,
    /// As a lemma shows it.
    pub name: String,
    /// The states in which the data exists.
    pub states: BTreeSet<StateId>,
    /// `None` if it is calculated.
    pub reading: Option<Reading>,
}

impl Declarations<'_> {
    pub(super) fn own(&mut self, expr: &Expr, locals: &Locals<'_>) -> Option<Own> {
        self.own_within(expr, locals, &mut { MAX_NODES })
    }

    fn own_within(&mut self, expr: &Expr, locals: &Locals<'_>, nodes_left: &mut usize) -> Option<Own> {
        *nodes_left = nodes_left.checked_sub(1)?;
        let machine = self.machine;
        let mut operand = |expr| self.own_within(expr, locals, nodes_left);
        match &expr.kind {
            ExprKind::Literal(value) => self.fixed(value, &expr.ty),
            &ExprKind::Constant(id) => self.fixed(&machine[id].value, &expr.ty),
            &ExprKind::Variable(id) => self.read(Cell::Variable(id)),
            &ExprKind::Field(id) => self.read(Cell::Field(id)),
            ExprKind::Local(id) => operand(locals.get(id)?),
            ExprKind::Fit(inner) => Some(Own { reading: None, ..operand(inner)? }),
            ExprKind::Widen(inner) => {
                let (own, unit) = (operand(inner)?, inner.ty.as_number()?.unit);
                let number = own.value.term(self.terms);
                let number = self.terms.scale(number, unit.factor_to(expr.ty.as_number()?.unit));
                Some(calculated(number, own.name, own.states))
            }
            &ExprKind::Member(ref outer, position) => {
                let (own, Type::Struct(declared)) = (operand(outer)?, outer.ty.base()) else { return None };
                Some(own.part(position, &declared.fields.get(position)?.name))
            }
            ExprKind::Struct(fields) => {
                let parts = fields.iter().map(operand).collect::<Option<Vec<_>>>()?;
                let Type::Struct(declared) = expr.ty.base() else { return None };
                let names =
                    declared.fields.iter().zip(&parts).map(|(it, own)| format!("{}: {}", it.name, own.name));
                Some(Own {
                    value: Symbolic::record(parts.iter().map(|it| it.value.clone()).collect()),
                    name: format!("{} {{ {} }}", expr.ty, Vec::from_iter(names).join(", ")),
                    states: parts.iter().fold(machine.state_ids().collect(), |all, it| &all & &it.states),
                    reading: parts
                        .into_iter()
                        .map(|it| it.reading)
                        .collect::<Option<_>>()
                        .map(Reading::Struct),
                })
            }
            ExprKind::Arithmetic(operator, left, right) => {
                let (left, right) = (operand(left)?, operand(right)?);
                let (a, b) = (left.value.term(self.terms), right.value.term(self.terms));
                let (number, sign) = match operator {
                    Arithmetic::Add => (self.terms.add(a, b), '+'),
                    Arithmetic::Subtract => (self.terms.sub(a, b), '-'),
                    Arithmetic::Multiply => (self.terms.mul(a, b), '*'),
                    _ => return None,
                };
                let name = format!("({} {sign} {})", left.name, right.name);
                Some(calculated(number, name, &left.states & &right.states))
            }
            _ => None,
        }
    }

    pub(super) fn fixed(&mut self, value: &Value, ty: &Type) -> Option<Own> {
        matches!(value, Value::Bool(_) | Value::Number(_) | Value::Variant(..)).then(|| Own {
            value: constant(self.terms, &mut self.encoding.identities, value, ty),
            name: show::literal(value, ty),
            states: self.machine.state_ids().collect(),
            reading: None,
        })
    }

    pub(super) fn read(&self, cell: Cell) -> Option<Own> {
        let states = self.states_with_own(cell)?;
        Some(Own {
            value: self.encoding.cells.get(&cell)?.clone(),
            name: self.field_of(cell)?.name.clone(),
            states: states.into_iter().collect(),
            reading: Some(Reading::Cell(cell)),
        })
    }
}

impl Own {
    /// A struct's field, or at 0 what an option holds.
    pub fn part(self, position: usize, name: &str) -> Self {
        Self {
            value: self.value.part(position).clone(),
            name: format!("{}.{name}", self.name),
            states: self.states,
            reading: self.reading.map(|whole| Reading::Part(Box::new(whole), position)),
        }
    }
}

fn calculated(number: Term, name: String, states: BTreeSet<StateId>) -> Own {
    Own { value: Symbolic::Number(number), name, states, reading: None }
}
