//! Open collections and tallies.

use proc_macro2::TokenStream;
use quote::quote;
use vsm_core::footprint::{Footprint, Part};
use vsm_core::model::{Every, Expr, ExprKind, LocalId, Logic, Root, TallyMeasure, TotalId, VariableId};
use vsm_core::types::Unit;
use vsm_core::{Type, Value};

use super::Writer;
use crate::machine::code::{Code, index};
use crate::machine::repr::{Repr, Width};

/// A key, as the Rust type that its collection holds.
pub(super) enum Key {
    Exact(Code),
    /// A set can be asked about a number that is too wide for its keys, and this is then `None`.
    Optional(TokenStream),
}

/// `parts` joined by `&&`, in the place of `whole`.
pub(super) fn conjunction<'e>(whole: &Expr, parts: impl IntoIterator<Item = &'e Expr>) -> Expr {
    let truth = |kind| Expr { kind, ty: Type::Bool, span: whole.span };
    let both = |left, right| truth(ExprKind::Logic(Logic::And, Box::new(left), Box::new(right)));
    parts.into_iter().cloned().reduce(both).unwrap_or_else(|| truth(ExprKind::Literal(Value::Bool(true))))
}

impl Writer<'_> {
    pub(super) fn open_key(&mut self, open: &Code, key: &Expr) -> Key {
        let own = open.repr.key();
        let wide = own.join(&self.repr(&key.ty));
        let value = self.build(key, &wide, true);
        if wide == *own {
            return Key::Exact(value);
        }
        let narrowed = Code::place(quote!(checked), wide.clone()).convert(own).owned();
        let widened = Code::place(quote!(entry_key), own.clone()).convert(&wide).receiver();
        Key::Optional(quote!(({
            let checked: #wide = #value;
            let entry_key: #own = #narrowed;
            (#widened == checked).then_some(entry_key)
        })))
    }

    pub(super) fn entry(&mut self, variable: VariableId, key: &Expr) -> Code {
        let open = self.read(Root::Variable(variable));
        let repr = open.repr.item().clone();
        match self.open_key(&open, key) {
            Key::Exact(key) => {
                let key = key.borrowed();
                Code::reference(quote!(#open.get(#key)), repr)
            }
            Key::Optional(key) => {
                Code::call(quote!(#key.is_some_and(|entry_key| *#open.get(&entry_key))), repr)
            }
        }
    }

    pub(super) fn total(&mut self, id: TotalId) -> Code {
        let variable = self.machine[id].variable;
        let position = index(self.machine.totals_of(variable).take_while(|(other, _)| *other != id).count());
        self.read(Root::Variable(variable)).method(quote!(total(#position)), Repr::integer(Width::I128))
    }

    /// A closure that gives what one entry adds to each total of `variable`.
    pub(super) fn shares(&mut self, variable: VariableId) -> TokenStream {
        let (machine, open) = (self.machine, self.repr(&self.machine[variable].field.ty));
        let key = Code::reference(quote!(entry_key), open.key().clone()).as_argument();
        let value = Code::reference(quote!(entry_value), open.item().clone()).as_argument();
        let shares = machine.totals_of(variable).map(|(id, _)| {
            let share = self.share(id);
            // The compiler has checked that a share cannot fault.
            let (path, or_zero) = (share.path, share.needs.can_stop().then(|| quote!(.unwrap_or(0))));
            quote!(#path(#key, #value) #or_zero)
        });
        quote!(|entry_key, entry_value| [#(#shares),*])
    }

    pub(super) fn every(&mut self, every: &Every) -> Code {
        let repr = self.repr(&self.machine[every.key].ty);
        let gather = if !self.scope.checked_by_change.contains(&every.key) {
            self.keys_in_use(every, &repr)
        } else if self.is_proved {
            self.gather_keys(every, &quote!(changed_keys), &repr)
        } else {
            // Clearing one collection can break the claim for any key of another.
            let open: Vec<_> = every.variables.iter().map(|&id| self.read(Root::Variable(id))).collect();
            let (changed, all) =
                (self.gather_keys(every, &quote!(changed_keys), &repr), self.keys_in_use(every, &repr));
            quote!(if #(#open.was_cleared())||* { #all } else { #changed })
        };
        let name = self.declare(every.key, repr.clone());
        let fails = self.truth(&every.body).negated();
        let tokens = quote!({
            let mut key = BTreeSet::<#repr>::new();
            #gather
            let mut folded = true;
            for #name in key { if #fails { folded = false; break; } }
            folded
        });
        Code::block(tokens, Repr::Bool)
    }

    /// Statements that gather the keys which are in use now, or were before the step if the claim reads that.
    fn keys_in_use(&mut self, every: &Every, repr: &Repr) -> TokenStream {
        let (mut gather, mut reads_old) = (self.gather_keys(every, &quote!(keys), repr), false);
        every.body.walk(&mut |expr| reads_old |= matches!(expr.kind, ExprKind::Old(_)));
        if reads_old && !self.scope.is_in_old {
            self.scope.is_in_old = true;
            gather.extend(self.gather_keys(every, &quote!(keys), repr));
            self.scope.is_in_old = false;
        }
        gather
    }

    fn gather_keys(&mut self, every: &Every, method: &TokenStream, repr: &Repr) -> TokenStream {
        let each = every.variables.iter().map(|&id| {
            let open = self.read(Root::Variable(id));
            let key = Code::reference(quote!(entry_key), open.repr.key().clone()).convert(repr).owned();
            quote!(key.extend(#open.#method().map(|entry_key| #key));)
        });
        each.collect()
    }

    /// Whether `expr`, or a function that it calls, has a claim about every key.
    pub(super) fn ranges_over_keys(&self, expr: &Expr) -> bool {
        let mut found = false;
        if self.machine.has_open_collections {
            expr.walk(&mut |expr| match expr.kind {
                ExprKind::Every(_) => found = true,
                ExprKind::Call(id, _) if !found => found = self.ranges_over_keys(&self.machine[id].body),
                _ => {}
            });
        }
        found
    }

    /// A property's condition as a step checks it, and the keys of the claims in it that visit only what the step
    /// has changed. A proved machine leaves the other keys to its proof. Any other must know that they are unharmed.
    pub(super) fn as_checked_in_step(&self, condition: &Expr, held_before: bool) -> (Expr, Vec<LocalId>) {
        if !self.ranges_over_keys(condition) {
            return (condition.clone(), Vec::new());
        }
        let (mut parts, mut keys) = (condition.conjuncts(), Vec::new());
        parts.retain(|part| match &part.kind {
            ExprKind::Every(every) => {
                keys.extend((self.is_proved || (held_before && self.is_local(every))).then_some(every.key));
                true
            }
            _ => !self.is_proved || !self.ranges_over_keys(part),
        });
        (conjunction(condition, parts), keys)
    }

    /// Whether what `every` says of a key can change only when that key's entries do.
    fn is_local(&self, every: &Every) -> bool {
        let Some(&first) = every.variables.first() else { return false };
        let footprint = Footprint::of_expression(self.machine, &every.body);
        // A new instance meets shared keys that its own collections have never been checked against.
        let is_alike = |id: VariableId| self.machine[id].is_shared == self.machine[first].is_shared;
        let is_entry = |part: &Part| matches!(*part, Part::Variable(id) if every.variables.contains(&id) && is_alike(id));
        every.is_per_key && !footprint.reads_clock && footprint.reads.iter().all(is_entry)
    }

    pub(super) fn measure(&mut self, measure: TallyMeasure, tally: &Expr) -> Code {
        let tally = self.value(tally);
        let time = if self.scope.is_in_old {
            self.scope.needs.before = true;
            let last_step = &self.names.last_step;
            quote!(::vsm::Time { milliseconds: before.#last_step })
        } else {
            self.scope.needs.time = true;
            quote!(::vsm::Time { milliseconds: step_time })
        };
        match measure {
            TallyMeasure::Sum => {
                let unit = if let Repr::Tally(unit, _) = tally.repr { unit } else { Unit::INTEGER };
                tally.method(quote!(sum(#time)), Repr::Number(unit, Width::I128))
            }
            TallyMeasure::Count => {
                let count = tally.method(quote!(count(#time)), Repr::Never);
                Code::block(quote!(#count as i64), Repr::integer(Width::I64))
            }
        }
    }
}
