//! Reading and changing variables, fields and locals.

use super::Configuration;
use super::collections::position_in;
use super::evaluator::{Eval, Evaluator, Stop, Unknown};
use crate::model::{Access, Change, Expr, Place, Root};
use crate::open::OpenValue;
use crate::source::Span;
use crate::types::Type;
use crate::value::Value;

/// A change with its operand evaluated.
struct Edit<'e> {
    change: &'e Change,
    operand: Value,
    span: Span,
}

impl<'a> Evaluator<'a> {
    /// The configuration that expressions see.
    pub fn visible(&self) -> &Configuration {
        self.before.filter(|_| self.is_in_old).unwrap_or(&self.data)
    }

    pub fn read(&self, root: Root) -> Eval<Value> {
        self.find(root).cloned().ok_or_else(Stop::unknown)
    }

    #[inline]
    pub fn find(&self, root: Root) -> Option<&Value> {
        let data = self.visible();
        match root {
            _ if self.unknown.contains(&Unknown::Root(root)) => None,
            Root::Variable(id) => data.variables.get(id.index()),
            Root::Field(_) => self.field_position(root).and_then(|position| data.fields.get(position)),
            Root::Local(id) => self.locals.iter().rfind(|(local, _)| *local == id).map(|(_, value)| value),
        }
    }

    pub fn change(&mut self, place: &Place, change: &Change, span: Span) -> Eval<()> {
        let operand = change.operand().map_or(Ok(Value::NONE), |operand| self.value(operand))?;
        let changed = if place.path.is_empty() && matches!(change, Change::Assign(_)) {
            operand
        } else if let (Root::Variable(variable), Some(Access::Entry(key))) = (place.root, place.path.first())
        {
            let ty = self.machine[variable].field.ty.as_open().ok_or_else(Stop::unknown)?;
            let key = self.value(key)?;
            let old = self.entry(variable, &key)?;
            let new = self.edit(old, &ty.value, &place.path[1..], Edit { change, operand, span })?;
            self.with_entry(variable, key, new)?
        } else {
            let ty = self.type_of(place.root).ok_or_else(Stop::unknown)?;
            self.edit(self.read(place.root)?, ty, &place.path, Edit { change, operand, span })?
        };
        *self.slot(place.root).ok_or_else(Stop::unknown)? = changed;
        Ok(())
    }

    fn edit(&mut self, whole: Value, ty: &Type, path: &[Access], edit: Edit<'_>) -> Eval<Value> {
        if path.is_empty() && matches!(edit.change, Change::Assign(_)) {
            return Ok(edit.operand);
        }
        let span = edit.span;
        let mut items = match (whole, ty.base(), edit.change) {
            (Value::Open(open), ..) => {
                self.has_cleared = true;
                return Ok(Value::Open(OpenValue::new(open.initial().clone()).into()));
            }
            (tally, Type::Tally(ty), Change::Add(_)) => {
                return Ok(ty.add(&tally, self.time(), edit.operand.as_number().ok_or_else(Stop::unknown)?));
            }
            (Value::Tally(_), ..) => return Ok(Value::items([])),
            (Value::Items(items), ..) => items,
            _ => return Err(Stop::unknown()),
        };
        match path.split_first() {
            Some((access, rest)) => {
                let (position, part_type) = self.locate(access, ty, items.len())?;
                let part = self.edit(items[position].clone(), part_type, rest, edit)?;
                items.edit(|items| items[position] = part);
            }
            None => {
                if let Change::RemoveAt(index) = edit.change {
                    let position = self.existing(index, &edit.operand, ty, items.len())?;
                    items.edit(|items| items.remove(position));
                } else {
                    items.edit(|items| update(items, edit));
                }
                if matches!(ty.base(), Type::List { min, max, .. } if !(*min..=*max).contains(&items.len())) {
                    let what = format!("takes the list outside `{}`", ty.base());
                    return Err(self.range_fault(span, &what, &[]));
                }
            }
        }
        let changed = Value::Items(items);
        match self.broken_refinement(&changed, ty) {
            Some(reason) => Err(self.range_fault(span, &reason, &[])),
            None => Ok(changed),
        }
    }

    /// The position, below `count`, and the type of the part that `access` names.
    fn locate<'t>(&mut self, access: &Access, ty: &'t Type, count: usize) -> Eval<(usize, &'t Type)> {
        let part = match (access, ty.base()) {
            (Access::Member(position), Type::Struct(declared)) if *position < count => {
                declared.fields.get(*position).map(|field| (*position, &field.ty))
            }
            (Access::Member(_) | Access::Entry(_), _) => None,
            (Access::Index(index), _) => {
                let key = self.value(index)?;
                Some(self.existing(index, &key, ty, count)?).zip(ty.item())
            }
        };
        part.ok_or_else(Stop::unknown)
    }

    fn existing(&mut self, index: &Expr, key: &Value, ty: &Type, count: usize) -> Eval<usize> {
        position_in(ty, key)
            .filter(|&position| position < count)
            .ok_or_else(|| self.range_fault(index.span, "is an index that does not exist", &[index]))
    }

    fn field_position(&self, root: Root) -> Option<usize> {
        let Root::Field(id) = root else { return None };
        self.machine[self.at?].position_of(id)
    }

    fn type_of(&self, root: Root) -> Option<&'a Type> {
        Some(match root {
            Root::Variable(id) => &self.machine[id].field.ty,
            Root::Field(_) => &self.machine[self.at?].fields[self.field_position(root)?].field.ty,
            Root::Local(id) => &self.machine[id].ty,
        })
    }

    fn slot(&mut self, root: Root) -> Option<&mut Value> {
        match root {
            Root::Variable(id) => self.data.to_mut().variables.get_mut(id.index()),
            Root::Field(_) => self.field_position(root).and_then(|at| self.data.to_mut().fields.get_mut(at)),
            Root::Local(id) => {
                self.locals.iter_mut().rfind(|(local, _)| *local == id).map(|(_, value)| value)
            }
        }
    }
}

fn update(items: &mut Vec<Value>, edit: Edit<'_>) {
    match (edit.change, items.binary_search(&edit.operand)) {
        (Change::Push(_), _) => items.push(edit.operand),
        (Change::Insert(_), Err(position)) => items.insert(position, edit.operand),
        (Change::Remove(_), Ok(position)) => drop(items.remove(position)),
        (Change::Clear, _) => items.clear(),
        _ => {}
    }
}
