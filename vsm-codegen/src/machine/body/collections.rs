//! Indexing, and the methods of texts, options and collections.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use vsm_core::model::{Expr, ExprKind, Fold, LocalId, Method};
use vsm_core::{Type, Value};

use super::Writer;
use crate::machine::code::{Binding, Code, Mode};
use crate::machine::names;
use crate::machine::repr::{Repr, Width};

const MISSING_INDEX: &str = "is an index that does not exist";

/// The items of a list or a set, in order, without building it where that can be avoided.
pub(super) struct Items {
    source: Code,
    /// Whether `source` is an array, which is not yet an iterator.
    is_array: bool,
    mode: Mode,
    repr: Repr,
}

impl Items {
    pub fn iterator(&self) -> TokenStream {
        let source = self.source.receiver();
        if self.is_array { quote!(#source.into_iter()) } else { source }
    }

    /// The variable `name`, when it holds one item.
    pub fn item(&self, name: impl ToTokens) -> Code {
        Code { mode: self.mode, ..Code::place(name, self.repr.clone()) }
    }

    /// For the head of a `for`.
    pub fn head(&self) -> &Code {
        &self.source
    }

    /// Whether they are read in place from a collection.
    pub fn is_borrowed(&self) -> bool {
        self.mode == Mode::Reference
    }

    /// An iterator of owned values of `repr`.
    pub fn owned(&self, repr: &Repr) -> TokenStream {
        [self.iterator(), self.owning(repr)].into_iter().collect()
    }

    pub fn collect(&self, into: &Repr) -> Code {
        let items = self.owned(into.item());
        Code::call(quote!(#items.collect::<#into>()), into.clone())
    }

    /// The adaptor, if one is needed, that makes each item an owned `repr`.
    fn owning(&self, repr: &Repr) -> TokenStream {
        match (self.repr == *repr, self.mode) {
            (true, Mode::Reference) => {
                if repr.is_copy() {
                    quote!(.copied())
                } else {
                    quote!(.cloned())
                }
            }
            (true, _) => quote!(),
            (false, _) => {
                let element = self.item(quote!(element)).convert(repr).owned();
                quote!(.map(|element| #element))
            }
        }
    }

    fn of_array(items: &[Code], repr: Repr) -> Self {
        let array = if items.is_empty() { quote!(Vec::<#repr>::new()) } else { quote!([#(#items),*]) };
        let source = Code::call(array, Repr::Never);
        if repr.is_copy() {
            Self { source, is_array: true, mode: Mode::Place, repr }
        } else {
            Self::within(&source, quote!(iter), repr)
        }
    }

    fn of_range(start: &Code, end: &Code, inclusive: bool) -> Self {
        let dots = if inclusive { quote!(..=) } else { quote!(..) };
        let source = Code::binary(start, dots, end, Binding::Comparison, Repr::Never);
        Self { source, is_array: false, mode: Mode::Place, repr: start.repr.clone() }
    }

    fn within(collection: &Code, method: TokenStream, repr: Repr) -> Self {
        Self {
            source: collection.method(quote!(#method()), Repr::Never),
            is_array: false,
            mode: Mode::Reference,
            repr,
        }
    }
}

impl Writer<'_> {
    pub(super) fn items(&mut self, collection: &Expr) -> Items {
        let item_type = collection.ty.item().unwrap_or(&Type::Never);
        match &collection.kind {
            ExprKind::Literal(value) => self.constant_items(value.parts(), item_type),
            ExprKind::List(items) => {
                let repr = self.repr(item_type).as_count();
                Items::of_array(
                    &items.iter().map(|item| self.build(item, &repr, true)).collect::<Vec<_>>(),
                    repr,
                )
            }
            ExprKind::Range { start, end, inclusive } => {
                let repr = Repr::integer(Width::of_type(&start.ty).max(Width::of_type(&end.ty)));
                Items::of_range(&self.build(start, &repr, true), &self.build(end, &repr, true), *inclusive)
            }
            ExprKind::Method(Method::Values, map, _) => {
                let map = self.value(map).bare();
                Items::within(&map, quote!(values), map.repr.item().clone())
            }
            _ => {
                let collection = self.value(collection).bare();
                Items::within(&collection, quote!(iter), collection.repr.item().clone())
            }
        }
    }

    pub(super) fn constant_items(&self, values: &[Value], ty: &Type) -> Items {
        let follows =
            |pair: &[Value]| pair[0].as_number().and_then(|it| it.checked_add(1)) == pair[1].as_number();
        if let [Value::Number(first), .., Value::Number(last)] = values
            && values.windows(2).all(follows)
        {
            let width = Width::of_type(ty);
            return Items::of_range(
                &Code::integer(*first, width, true),
                &Code::integer(*last, width, false),
                true,
            );
        }
        let repr = self.repr(ty);
        Items::of_array(
            &values.iter().map(|value| self.literal(value, ty, &repr, true)).collect::<Vec<_>>(),
            repr,
        )
    }

    /// `key` as an index of the list or map `items`. One that is too wide for a map's keys faults here.
    pub(super) fn key(&mut self, items: &Code, key: &Expr) -> Code {
        let Repr::Map(repr, _) = &items.repr else {
            return self.build(key, &Repr::integer(Width::of_type(&key.ty)), true);
        };
        if repr.width().is_none_or(|width| width >= Width::of_type(&key.ty)) {
            return self.build(key, repr, true);
        }
        let wide = self.build(key, &Repr::integer(Width::I128), true);
        let site = self.fault(key.span, MISSING_INDEX);
        Code::call(quote!(i64::try_from(#wide).or(Err(#site))?), Repr::integer(Width::I64)).convert(repr)
    }

    pub(super) fn look_up(&mut self, items: &Code, ty: &Type, key: &Code, written: &Expr) -> Code {
        let (repr, whole) = (items.repr.item().clone(), items.borrowed());
        if ty.map_key().is_some_and(|keys| written.ty.fits_in(keys)) {
            let (map, key) = (items.receiver(), key.borrowed());
            return Code::place(quote!(#map[#key]), repr);
        }
        let find = if ty.map_key().is_some() { quote!(entry) } else { quote!(item) };
        let site = self.missing_index(written);
        Code::reference(quote!(rt::#find(#whole, #key).ok_or(#site)?), repr)
    }

    pub(super) fn missing_index(&mut self, index: &Expr) -> TokenStream {
        self.fault(index.span, MISSING_INDEX)
    }

    pub(super) fn method(
        &mut self,
        method: Method,
        receiver: &Expr,
        argument: Option<&Expr>,
        repr: Repr,
    ) -> Code {
        if let (Method::Contains, Some(argument)) = (method, argument) {
            return self.contains(receiver, argument);
        }
        let whole = self.value(receiver).bare();
        let owned_item = |found: Code| {
            let owning = Items::within(&whole, quote!(iter), whole.repr.item().clone()).owning(repr.item());
            Code::call(quote!(#found #owning), repr.clone())
        };
        match (method, argument) {
            (Method::Len, _) if whole.repr == Repr::Text => {
                let text = whole.borrowed();
                Code::call(quote!(rt::length(#text)), repr)
            }
            (Method::Len, _) => {
                let length = whole.method(quote!(len()), Repr::Never);
                Code::block(quote!(#length as i64), repr)
            }
            (Method::IsEmpty, _) => whole.method(quote!(is_empty()), repr),
            (Method::IsSome, _) => whole.method(quote!(is_some()), repr),
            (Method::IsNone, _) => whole.method(quote!(is_none()), repr),
            (Method::First, _) => owned_item(whole.method(quote!(first()), Repr::Never)),
            (Method::Last, _) => owned_item(whole.method(quote!(last()), Repr::Never)),
            (Method::Get, Some(index)) => {
                let (list, index) = (whole.borrowed(), self.key(&whole, index));
                owned_item(Code::call(quote!(rt::item(#list, #index)), Repr::Never))
            }
            (Method::UnwrapOr, Some(default)) => {
                let default = self.value_as(default, &repr);
                let option = whole.convert(&Repr::Option(Box::new(repr.clone()))).owned();
                option.method(quote!(unwrap_or(#default)), repr)
            }
            (_, Some(other)) => {
                let both = whole.repr.join(self.repr(&other.ty).bare());
                // The result of a union has members of both, so it must not be left in the newtype of one.
                let both =
                    if method == Method::Union { both.holding(both.item().bare().clone()) } else { both };
                let (left, right) =
                    (whole.convert(&both).borrowed(), self.comparable(other, &both).borrowed());
                match method {
                    Method::IsSubset => whole.convert(&both).method(quote!(is_subset(#right)), repr),
                    Method::Union => Code::block(quote!(#left | #right), both),
                    Method::Intersection => Code::block(quote!(#left & #right), both),
                    _ => Code::block(quote!(#left - #right), both),
                }
            }
            (_, None) => Items::within(&whole, quote!(values), whole.repr.item().clone()).collect(&repr),
        }
    }

    fn contains(&mut self, collection: &Expr, wanted: &Expr) -> Code {
        let items = self.items(collection);
        let repr = items.repr.join(&self.repr(&wanted.ty));
        let (iterator, operand) = (items.iterator(), self.comparable(wanted, &repr).borrowed());
        let (element, asked) = (
            items.item(quote!(element)).convert(&repr).dereferenced(),
            Code::reference(quote!(operand), repr).dereferenced(),
        );
        let is_equal = Code::binary(&element, quote!(==), &asked, Binding::Comparison, Repr::Bool);
        Code::call(quote!(rt::any(#iterator, #operand, |element, operand| #is_equal)), Repr::Bool)
    }

    pub(super) fn fold(
        &mut self,
        fold: Fold,
        collection: &Expr,
        local: LocalId,
        body: &Expr,
        repr: Repr,
    ) -> Code {
        let (items, name) = (self.items(collection), names::local(&self.machine[local].name));
        self.locals.insert(local, items.item(&name));
        let repr = match fold {
            Fold::Sum => Repr::integer(Width::of_type(&body.ty).max(repr.width().unwrap_or(Width::I64))),
            _ => repr.bare().clone(),
        };
        let (body, can_stop) = self.noting_stops(|this| match fold {
            Fold::Sum => this.build(body, &repr, true),
            Fold::Map => this.value_as(body, repr.item()),
            _ => this.truth(body),
        });
        if can_stop {
            return Self::fold_by_loop(fold, &items, &name, &body, repr);
        }
        let (iterator, owning) = (items.iterator(), || items.owning(repr.item()));
        let adaptors = match fold {
            Fold::All => quote!(.all(|#name| #body)),
            Fold::Any => quote!(.any(|#name| #body)),
            Fold::Count => return Code::block(quote!(#iterator.filter(|&#name| #body).count() as i64), repr),
            Fold::Sum => quote!(.map(|#name| #body).sum::<#repr>()),
            Fold::Map => quote!(.map(|#name| #body).collect::<#repr>()),
            Fold::Find => [quote!(.find(|&#name| #body)), owning()].into_iter().collect(),
            Fold::Filter => {
                [quote!(.filter(|&#name| #body)), owning(), quote!(.collect::<#repr>())].into_iter().collect()
            }
        };
        Code::call(quote!(#iterator #adaptors), repr)
    }

    fn fold_by_loop(fold: Fold, items: &Items, name: &proc_macro2::Ident, body: &Code, repr: Repr) -> Code {
        let (condition, item) = (body.head(), || items.item(name).convert(repr.item()).owned());
        let (initial, round) = match fold {
            Fold::All => {
                let fails = body.negated();
                (quote!(true), quote!(if #fails { folded = false; break; }))
            }
            Fold::Any => (quote!(false), quote!(if #condition { folded = true; break; })),
            Fold::Count => (quote!(0), quote!(folded += i64::from(#body);)),
            Fold::Sum => (quote!(0), quote!(folded += #body;)),
            Fold::Map => (quote!(Vec::new()), quote!(folded.push(#body);)),
            Fold::Find => {
                let item = item();
                (quote!(None), quote!(if #condition { folded = Some(#item); break; }))
            }
            Fold::Filter => {
                let (item, add) =
                    (item(), if let Repr::Set(_) = repr { quote!(insert) } else { quote!(push) });
                (quote!(Default::default()), quote!(if #condition { folded.#add(#item); }))
            }
        };
        let head = items.head();
        Code::block(quote!({ let mut folded: #repr = #initial; for #name in #head { #round } folded }), repr)
    }
}
