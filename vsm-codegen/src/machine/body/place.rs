//! Changing variables, fields and locals. A change is made in place; the step undoes it if it does not commit.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use vsm_core::model::{Access, Change, Expr, Place, Root};
use vsm_core::{Span, Type};

use super::bounds::Condition;
use super::open::Key;
use super::{Datum, Writer};
use crate::machine::code::{Binding, Code, index};
use crate::machine::names;
use crate::machine::repr::{Repr, Width};

/// A part of a place's root, as it is read and as it is changed.
#[derive(Clone)]
struct Part<'t> {
    read: Code,
    write: Code,
    ty: &'t Type,
}

impl<'m> Writer<'m> {
    pub(super) fn change(&mut self, place: &Place, change: &Change, span: Span) -> TokenStream {
        if let Root::Variable(id) = place.root {
            self.scope.needs.changes.insert(Datum::Variable(id));
        }
        let (root, ty) = (self.read(place.root), self.type_of(place.root));
        let (Root::Variable(id), [Access::Entry(key), path @ ..], Some(open)) =
            (place.root, &place.path[..], ty.as_open())
        else {
            let (operand, rest) = self.change_part(root, ty, &place.path, change, span);
            return quote!(#operand #rest);
        };
        // The entry is changed as a copy and then put back, which keeps the totals.
        let copy = Code::place(quote!(entry_value), root.repr.item().clone());
        let (operand, rest) = self.change_part(copy, &open.value, path, change, span);
        let shares = self.shares(id);
        let edit = quote! {
            let mut entry_value = #root.get(&entry_key).clone();
            #rest
            #root.put(entry_key, entry_value, #shares);
        };
        match self.open_key(&root, key) {
            Key::Exact(key) => quote!({ #operand let entry_key = #key; #edit }),
            Key::Optional(key) => quote!({ #operand if let Some(entry_key) = #key { #edit } }),
        }
    }

    /// The statement that works out the operand, and then those that make the change.
    fn change_part(
        &mut self,
        root: Code,
        ty: &Type,
        path: &[Access],
        change: &Change,
        span: Span,
    ) -> (TokenStream, TokenStream) {
        let mut parts = vec![Part { read: root.clone(), write: root, ty }];
        let mut indices = TokenStream::new();
        for (depth, access) in path.iter().enumerate() {
            let part = self.descend(&parts[depth], access, depth, &mut indices);
            parts.push(part);
        }
        let target = parts[path.len()].clone();
        let operand = change.operand().map(|operand| self.operand(change, operand, &target.write.repr));
        let is_assignment = matches!(change, Change::Assign(_));
        // The evaluator takes the operand first, and the checks that follow may need the changed value.
        let (first, operand) = match operand {
            Some(value) => {
                let repr = value.repr.clone();
                (quote!(let operand: #repr = #value;), Code::call(quote!(operand), repr))
            }
            None => (quote!(), Code::call(quote!(()), Repr::Never)),
        };
        let edit = self.edit(&target, change, &operand);

        let mut conditions = Vec::from_iter(Self::length_after(&target, change));
        for part in parts.iter().rev().skip(usize::from(is_assignment)) {
            conditions
                .extend(part.ty.refinements().into_iter().map(|it| self.satisfies(&part.read, it, part.ty)));
        }
        self.scope.needs.faults |= !conditions.is_empty();
        let checks = Self::ensure(conditions, |reason| self.site(span, reason));
        (first, quote!(#indices #edit #checks))
    }

    fn type_of(&self, root: Root) -> &'m Type {
        match root {
            Root::Variable(id) => &self.machine[id].field.ty,
            Root::Field(id) => self.state_field(id).map_or(&Type::Never, |field| &field.ty),
            Root::Local(id) => &self.machine[id].ty,
        }
    }

    /// Takes one step along a path. An index is worked out once, in `indices`, and known to exist before the next.
    fn descend<'t>(
        &mut self,
        whole: &Part<'t>,
        access: &Access,
        depth: usize,
        indices: &mut TokenStream,
    ) -> Part<'t> {
        let (read, write) = (whole.read.bare(), whole.write.bare());
        match access {
            Access::Member(position) => {
                let field = &self.constructor(whole.ty, 0).1[*position];
                let (name, repr) = (names::member(&field.name), self.repr(&field.ty));
                Part { read: read.field(&name, repr.clone()), write: write.field(&name, repr), ty: &field.ty }
            }
            // An entry comes first in its path, and `change` has taken it off.
            Access::Index(written) | Access::Entry(written) => {
                let (name, key) = (format_ident!("slot{depth}"), self.key(&read, written));
                let slot = Code::place(&name, key.repr.clone());
                let (found, can_miss) =
                    self.noting_stops(|this| this.look_up(&read, whole.ty, &slot, written));
                indices.extend(quote!(let #name = #key;));
                indices.extend(can_miss.then(|| quote!(#found;)));
                let find = if whole.ty.map_key().is_some() { quote!(entry_mut) } else { quote!(item_mut) };
                let (items, site) =
                    (write.dereferenced().prefixed(quote!(&mut)), self.missing_index(written));
                let write =
                    Code::reference(quote!(rt::#find(#items, #name).ok_or(#site)?), found.repr.clone());
                Part { read: found, write, ty: whole.ty.item().unwrap_or(&Type::Never) }
            }
        }
    }

    fn operand(&mut self, change: &Change, operand: &Expr, target: &Repr) -> Code {
        let repr = match change {
            Change::Assign(_) => target.clone(),
            Change::RemoveAt(_) => Repr::integer(Width::of_type(&operand.ty)),
            Change::Remove(_) => target.item().join(&self.repr(&operand.ty)),
            Change::Add(_) => Repr::integer(Width::I128),
            _ => target.item().clone(),
        };
        self.value_as(operand, &repr)
    }

    fn edit(&mut self, target: &Part<'_>, change: &Change, operand: &Code) -> TokenStream {
        let bare = target.write.bare();
        let items = bare.receiver();
        match change {
            Change::Assign(_) => {
                let target = target.write.dereferenced();
                quote!(#target = #operand;)
            }
            Change::Push(_) => quote!(#items.push(#operand);),
            Change::Insert(_) => quote!(#items.insert(#operand);),
            Change::Clear => quote!(#items.clear();),
            Change::RemoveAt(position) => {
                let (list, site) = (target.read.bare().borrowed(), self.missing_index(position));
                quote!(rt::item(#list, #operand).ok_or(#site)?; #items.remove(#operand as usize);)
            }
            Change::Remove(_) if operand.repr == *bare.repr.item() => quote!(#items.remove(&#operand);),
            Change::Remove(_) => {
                let element =
                    Code::reference(quote!(element), bare.repr.item().clone()).convert(&operand.repr);
                let differs =
                    Code::binary(&element.owned(), quote!(!=), operand, Binding::Comparison, Repr::Bool);
                quote!(#items.retain(|element| #differs);)
            }
            Change::Add(_) => {
                self.scope.needs.time = true;
                quote!(#items.record(step_time, #operand);)
            }
        }
    }

    /// That a list which has grown or shrunk is still within its bounds.
    fn length_after(target: &Part<'_>, change: &Change) -> Option<Condition> {
        let Type::List { min, max, .. } = target.ty.base() else { return None };
        let (list, least, most) = (target.read.bare().receiver(), index(*min), index(*max));
        let holds = match change {
            Change::Push(_) => quote!(#list.len() <= #most),
            Change::RemoveAt(_) | Change::Clear if *min > 0 => quote!(#list.len() >= #least),
            _ => return None,
        };
        let reason = format!("takes the list outside `{}`", target.ty.base());
        Some(Condition { holds: Code::new(holds, Repr::Bool, Binding::Comparison), reason })
    }
}
