//! Indexing, and the methods of texts, options and collections.

use std::collections::BTreeMap;
use std::sync::Arc;

use vsm_core::model::{Expr, Fold, LocalId, Method};
use vsm_core::{Type, Value};
use vsm_logic::{Formula, Int};

use super::lists::Share;
use super::lowering::Lowering;
use super::symbolic::{Symbolic, count, exceeds, is_at};

impl Lowering<'_> {
    /// Each item of a list or map, with the condition under which `key` names it; and whether it names any.
    pub fn lookup(
        &mut self,
        collection: &Symbolic,
        ty: &Type,
        key: &Symbolic,
    ) -> (Vec<(Formula, Symbolic)>, Formula) {
        let index = key.term(&mut self.terms);
        if let Symbolic::Outline(_) = collection {
            let found = self.item_if_any(collection, index);
            return (vec![(Formula::TRUE, found.part(0).clone())], found.truth());
        }
        let Some(keys) = ty.map_key() else {
            let (length, items) = collection.packed(&mut self.terms);
            self.budget.spend(items.len() as u64);
            let cases =
                items.iter().enumerate().map(|(at, item)| (is_at(&mut self.terms, index, at), item.clone()));
            let cases = cases.collect();
            let (is_negative, is_below) =
                (self.terms.at_most(index, Int::MINUS_ONE), self.terms.lt(index, length));
            return (cases, self.terms.and(!is_negative, is_below));
        };
        let cases =
            keys.keys().enumerate().map(|(at, own)| (self.is_key(key, &own), collection.part(at).clone()));
        (cases.collect(), self.fits(key, keys))
    }

    /// Like `lookup`, but a key that names nothing is a fault.
    pub fn existing(&mut self, collection: &Symbolic, ty: &Type, key: &Symbolic) -> Vec<(Formula, Symbolic)> {
        let (cases, exists) = self.lookup(collection, ty, key);
        self.demand_in_range(exists);
        cases
    }

    fn is_key(&mut self, value: &Symbolic, key: &Value) -> Formula {
        self.budget.spend(1);
        Symbolic::key(&mut self.terms, key).equals(&mut self.terms, value)
    }

    /// A set of type `ty` with `members` put in or taken out.
    pub fn with_members(
        &mut self,
        set: &Symbolic,
        ty: &Type,
        members: &[Symbolic],
        are_in: bool,
    ) -> Symbolic {
        let changed = ty.item().into_iter().flat_map(Type::keys).map(|key| {
            let named: Vec<_> = members.iter().map(|member| self.is_key(member, &key)).collect();
            let is_named = self.terms.any(named);
            let is_in = self.terms.ite(is_named, are_in.into(), set.has_member(&key));
            (key, is_in)
        });
        Symbolic::Set(Arc::new(changed.collect()))
    }

    pub fn contains(&mut self, collection: &Symbolic, wanted: &Symbolic) -> Formula {
        if let Symbolic::Outline(_) = collection {
            return self.has_any(collection, &Share::Equals(wanted.clone()));
        }
        let entries = collection.entries(&mut self.terms);
        self.budget.spend(entries.len() as u64);
        let cases = entries.into_iter().map(|(is_there, item)| {
            let is_equal = item.equals(&mut self.terms, wanted);
            self.terms.and(is_there, is_equal)
        });
        let cases: Vec<_> = cases.collect();
        self.terms.any(cases)
    }

    pub fn range(&mut self, start: &Expr, end: &Expr, inclusive: bool, ty: &Type) -> Symbolic {
        let (start, end) = (self.number(start), self.number(end));
        let span = self.terms.sub(end, start);
        let (span, zero) = (self.terms.offset(span, i128::from(inclusive).into()), self.terms.constant(0));
        let is_empty = self.terms.lt(span, zero);
        let most = if let Type::List { max, .. } = ty.base() { *max } else { 0 };
        // Nothing may rest on the compiler's bound alone.
        let overflows = exceeds(&mut self.terms, span, most);
        self.demand_in_range(!overflows);
        let items =
            (0..most as i128).map(|step| Symbolic::Number(self.terms.offset(start, step.into()))).collect();
        Symbolic::List(self.terms.select(is_empty, zero, span), Arc::new(items))
    }

    pub fn method(&mut self, method: Method, receiver: &Expr, argument: Option<&Expr>) -> Symbolic {
        let this = self.value(receiver);
        let other = argument.map_or(Symbolic::Absent, |argument| self.value(argument));
        match method {
            Method::Len => Symbolic::Number(this.length(&mut self.terms)),
            Method::IsEmpty
                if matches!(this, Symbolic::Text { .. } | Symbolic::List(..) | Symbolic::Outline(_)) =>
            {
                let length = this.length(&mut self.terms);
                Symbolic::Bool(!exceeds(&mut self.terms, length, 0))
            }
            Method::IsEmpty => {
                let entries = this.entries(&mut self.terms);
                Symbolic::Bool(!self.first(&entries).truth())
            }
            Method::Contains => Symbolic::Bool(self.contains(&this, &other)),
            Method::First | Method::Last if let Symbolic::Outline(outline) = &this => {
                let index = match method {
                    Method::First => self.terms.constant(0),
                    _ => self.terms.offset(outline.length, Int::MINUS_ONE),
                };
                self.item_if_any(&this, index)
            }
            Method::First | Method::Last => {
                let mut entries = this.entries(&mut self.terms);
                if method == Method::Last {
                    entries.reverse();
                }
                self.first(&entries)
            }
            Method::Get => {
                let (cases, exists) = self.lookup(&this, &receiver.ty, &other);
                Symbolic::Option(exists, Arc::new(Symbolic::first_of(&mut self.terms, &cases)))
            }
            Method::Values => {
                let values = this.entries(&mut self.terms).into_iter().map(|(_, value)| value).collect();
                Symbolic::list(&mut self.terms, values)
            }
            Method::Union | Method::Intersection | Method::Difference => {
                Symbolic::Set(Arc::new(self.combine(method, &this, &other)))
            }
            Method::IsSubset => {
                let outside = self.combine(Method::Difference, &this, &other);
                Symbolic::Bool(!self.terms.any(outside.into_values()))
            }
            Method::IsSome | Method::IsNone => {
                Symbolic::Bool(this.truth().negated_if(method == Method::IsNone))
            }
            Method::UnwrapOr => Symbolic::select(&mut self.terms, this.truth(), this.part(0), &other),
        }
    }

    /// The first entry that is there, as an option.
    fn first(&mut self, entries: &[(Formula, Symbolic)]) -> Symbolic {
        let is_some = self.terms.any(entries.iter().map(|(is_there, _)| *is_there));
        Symbolic::Option(is_some, Arc::new(Symbolic::first_of(&mut self.terms, entries)))
    }

    fn combine(&mut self, method: Method, left: &Symbolic, right: &Symbolic) -> BTreeMap<Value, Formula> {
        let sets = [left, right]
            .into_iter()
            .filter_map(|set| if let Symbolic::Set(all) = set { Some(all) } else { None });
        let members = sets.flat_map(|members| members.keys()).map(|key| {
            let (a, b) = (left.has_member(key), right.has_member(key));
            let is_in = match method {
                Method::Union => self.terms.or(a, b),
                _ => self.terms.and(a, b.negated_if(method == Method::Difference)),
            };
            (key.clone(), is_in)
        });
        members.collect()
    }

    pub fn fold(
        &mut self,
        fold: Fold,
        collection: &Expr,
        local: LocalId,
        body: &Expr,
        ty: &Type,
    ) -> Symbolic {
        let (item_type, collection) = (collection.ty.item().unwrap_or(&Type::Never), self.value(collection));
        if let Symbolic::Outline(_) = collection {
            return self.fold_outline(fold, &collection, (local, item_type), body);
        }
        // `all`, `any` and `find` stop at the first item that decides them.
        let mut is_undecided = Formula::TRUE;
        let mut results = Vec::new();
        for (is_there, item) in collection.entries(&mut self.terms) {
            self.bindings.insert(local, item.clone());
            let is_visited = self.terms.and(is_undecided, is_there);
            let result = self.only_if(is_visited, |this| this.value(body));
            if matches!(fold, Fold::Map | Fold::Sum) {
                results.push((is_there, result));
                continue;
            }
            let counts = self.terms.and(is_there, result.truth().negated_if(fold == Fold::All));
            if matches!(fold, Fold::All | Fold::Any | Fold::Find) {
                is_undecided = self.terms.and(is_undecided, !counts);
            }
            results.push((counts, item));
        }
        let conditions = results.iter().map(|(condition, _)| *condition);
        match (fold, &collection) {
            (Fold::All | Fold::Any, _) => {
                Symbolic::Bool(self.terms.any(conditions).negated_if(fold == Fold::All))
            }
            (Fold::Find, _) => self.first(&results),
            (Fold::Count, _) => Symbolic::Number(count(&mut self.terms, conditions)),
            (Fold::Sum, _) => {
                let zero = self.terms.constant(0);
                let shares = results.iter().map(|(is_there, result)| {
                    let share = result.term(&mut self.terms);
                    self.terms.select(*is_there, share, zero)
                });
                let shares: Vec<_> = shares.collect();
                Symbolic::Number(self.terms.sum(shares))
            }
            (Fold::Filter, Symbolic::Set(members)) if matches!(ty.base(), Type::Set(_)) => {
                let keys =
                    members.iter().filter(|(_, is_in)| **is_in != Formula::FALSE).map(|(key, _)| key.clone());
                Symbolic::Set(Arc::new(keys.zip(conditions).collect()))
            }
            (Fold::Filter, Symbolic::Absent) => Symbolic::Absent,
            (Fold::Map, Symbolic::List(length, _)) => {
                Symbolic::List(*length, Arc::new(results.into_iter().map(|(_, result)| result).collect()))
            }
            (Fold::Map | Fold::Filter, _) => Symbolic::Filtered(Arc::new(results)),
        }
    }
}
