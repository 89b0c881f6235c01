//! Indexing, and the methods of texts, options and collections.

use super::evaluator::{Eval, Evaluator, Stop};
use crate::model::{Expr, Fold, LocalId, Method};
use crate::types::Type;
use crate::value::Value;

impl Evaluator<'_> {
    pub fn index(&mut self, collection: &Expr, index: &Expr) -> Eval<Value> {
        let (items, key) = (self.value(collection)?, self.value(index)?);
        match position_in(&collection.ty, &key).and_then(|position| items.parts().get(position)) {
            Some(item) => Ok(item.clone()),
            None => {
                Err(self.range_fault(index.span, "is an index that does not exist", &[index, collection]))
            }
        }
    }

    pub fn method(&mut self, method: Method, receiver: &Expr, argument: Option<&Expr>) -> Eval<Value> {
        let receiver = self.value(receiver)?;
        let argument = argument.map(|argument| self.value(argument)).transpose()?;
        apply(method, receiver, argument).ok_or_else(Stop::unknown)
    }

    pub fn fold(&mut self, fold: Fold, collection: &Expr, local: LocalId, body: &Expr) -> Eval<Value> {
        let collection = self.value(collection)?;
        let (mut total, mut gathered) = (0_i128, Vec::new());
        for item in collection.parts() {
            let result = self.scoped(|this| {
                this.locals.push((local, item.clone()));
                this.value(body)
            })?;
            match (fold, result) {
                (Fold::Map, mapped) => gathered.push(mapped),
                (Fold::Sum, Value::Number(number)) => {
                    total = total.checked_add(number).ok_or_else(Stop::unknown)?
                }
                (Fold::All, Value::Bool(false)) => return Ok(Value::Bool(false)),
                (Fold::Any, Value::Bool(true)) => return Ok(Value::Bool(true)),
                (Fold::Find, Value::Bool(true)) => return Ok(Value::option(Some(item.clone()))),
                (Fold::Count, Value::Bool(true)) => total += 1,
                (Fold::Filter, Value::Bool(true)) => gathered.push(item.clone()),
                _ => {}
            }
        }
        Ok(match fold {
            Fold::All | Fold::Any => Value::Bool(fold == Fold::All),
            Fold::Find => Value::NONE,
            Fold::Count | Fold::Sum => Value::Number(total),
            Fold::Map | Fold::Filter => Value::Items(gathered.into()),
        })
    }
}

/// Where `key` would be in a list or map of type `collection`. A list may be shorter than that.
pub(super) fn position_in(collection: &Type, key: &Value) -> Option<usize> {
    match collection.map_key() {
        Some(key_type) => key_type.key_position(key),
        None => list_position(key),
    }
}

fn list_position(index: &Value) -> Option<usize> {
    usize::try_from(index.as_number()?).ok()
}

fn apply(method: Method, receiver: Value, argument: Option<Value>) -> Option<Value> {
    let items = receiver.parts();
    let others = argument.as_ref().map_or(&[][..], Value::parts);
    let is_shared = |member: &&Value| others.binary_search(member).is_ok();
    let length = || if let Value::Text(text) = &receiver { text.chars().count() } else { items.len() };
    Some(match method {
        Method::Len => Value::Number(length() as i128),
        Method::IsEmpty => Value::Bool(length() == 0),
        Method::Contains => Value::Bool(items.contains(argument.as_ref()?)),
        Method::First => Value::option(items.first().cloned()),
        Method::Last => Value::option(items.last().cloned()),
        Method::Get => Value::option(list_position(argument.as_ref()?).and_then(|at| items.get(at)).cloned()),
        Method::Values => receiver,
        Method::Union => Value::set([items, others].concat()),
        Method::Intersection => Value::items(items.iter().filter(is_shared).cloned()),
        Method::Difference => Value::items(items.iter().filter(|member| !is_shared(member)).cloned()),
        Method::IsSubset => Value::Bool(items.iter().all(|member| is_shared(&member))),
        Method::IsSome => Value::Bool(receiver != Value::NONE),
        Method::IsNone => Value::Bool(receiver == Value::NONE),
        Method::UnwrapOr => match &receiver {
            Value::Option(Some(held)) => Value::clone(held),
            _ => argument?,
        },
    })
}
