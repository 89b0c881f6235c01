//! A Rust expression with what is needed to use it: its type, who owns its value, and how tightly it binds.

use proc_macro2::{Ident, Literal, TokenStream};
use quote::{ToTokens, quote};
use vsm_core::types::Unit;

use super::repr::{Repr, Width};

#[derive(Clone)]
pub struct Code {
    pub tokens: TokenStream,
    pub repr: Repr,
    pub mode: Mode,
    pub binding: Binding,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// A temporary, which may be moved.
    Value,
    /// A variable or a part of one, which may only be copied or borrowed.
    Place,
    Reference,
}

/// From loosest to tightest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Binding {
    /// It needs brackets even at the head of an `if`, a `match` or a `for`.
    StructLiteral,
    /// Blocks, casts and ranges, which get brackets as any operand.
    Loose,
    Or,
    And,
    Comparison,
    Sum,
    Product,
    Prefix,
    Postfix,
}

impl Code {
    pub fn new(tokens: TokenStream, repr: Repr, binding: Binding) -> Self {
        Self { tokens, repr, mode: Mode::Value, binding }
    }

    /// A call, a method call or a literal.
    pub fn call(tokens: TokenStream, repr: Repr) -> Self {
        Self::new(tokens, repr, Binding::Postfix)
    }

    pub fn block(tokens: TokenStream, repr: Repr) -> Self {
        Self::new(tokens, repr, Binding::Loose)
    }

    pub fn place(name: impl ToTokens, repr: Repr) -> Self {
        Self { mode: Mode::Place, ..Self::call(name.into_token_stream(), repr) }
    }

    pub fn reference(name: impl ToTokens, repr: Repr) -> Self {
        Self { mode: Mode::Reference, ..Self::call(name.into_token_stream(), repr) }
    }

    /// A parameter declared with [`Repr::as_parameter`].
    pub fn parameter(name: &Ident, repr: Repr) -> Self {
        if repr.is_copy() { Self::place(name, repr) } else { Self::reference(name, repr) }
    }

    /// `count`, with its type spelt out if nothing around it would give one.
    pub fn integer(count: i128, width: Width, is_annotated: bool) -> Self {
        let digits = count.unsigned_abs().to_string();
        let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
        let digits = if digits.len() > 4 { groups.join("_") } else { digits };
        let suffix = if is_annotated { format!("_{}", width.to_token_stream()) } else { String::new() };
        let size = format!("{digits}{suffix}")
            .parse()
            .unwrap_or_else(|_| Literal::u128_unsuffixed(count.unsigned_abs()));
        if count < 0 {
            return Self::new(quote!(-#size), Repr::integer(width), Binding::Prefix);
        }
        Self::call(quote!(#size), Repr::integer(width))
    }

    pub fn binary(left: &Self, operator: TokenStream, right: &Self, binding: Binding, repr: Repr) -> Self {
        let needs_brackets =
            |side: &Self, is_right: bool| side.binding < binding || (side.binding == binding && is_right);
        let is_associative = matches!(binding, Binding::And | Binding::Or);
        let left = left.bracketed_if(needs_brackets(left, binding == Binding::Comparison));
        let right = right.bracketed_if(needs_brackets(right, !is_associative));
        Self::new(quote!(#left #operator #right), repr, binding)
    }

    pub fn prefixed(&self, operator: TokenStream) -> Self {
        let operand = self.bracketed_if(self.binding < Binding::Prefix);
        Self::new(quote!(#operator #operand), self.repr.clone(), Binding::Prefix)
    }

    pub fn negated(&self) -> Self {
        self.owned().prefixed(quote!(!))
    }

    fn bracketed_if(&self, is_needed: bool) -> TokenStream {
        let tokens = &self.tokens;
        if is_needed { quote!((#tokens)) } else { tokens.clone() }
    }

    /// Fit to stand before a dot.
    pub fn receiver(&self) -> TokenStream {
        self.bracketed_if(self.binding < Binding::Postfix)
    }

    /// Fit to stand before the brace of an `if`, a `match` or a `for`.
    pub fn head(&self) -> TokenStream {
        self.bracketed_if(self.binding == Binding::StructLiteral)
    }

    pub fn method(&self, call: TokenStream, repr: Repr) -> Self {
        let receiver = self.receiver();
        Self::call(quote!(#receiver.#call), repr)
    }

    pub fn field(&self, name: impl ToTokens, repr: Repr) -> Self {
        let mode = if self.mode == Mode::Value { Mode::Value } else { Mode::Place };
        Self { mode, ..self.method(name.into_token_stream(), repr) }
    }

    /// Not a reference.
    pub fn dereferenced(&self) -> Self {
        match self.mode {
            Mode::Reference => Self { mode: Mode::Place, ..self.prefixed(quote!(*)) },
            _ => self.clone(),
        }
    }

    pub fn owned(&self) -> Self {
        if self.mode == Mode::Value || self.repr.is_copy() {
            return self.dereferenced();
        }
        self.method(quote!(clone()), self.repr.clone())
    }

    pub fn borrowed(&self) -> Self {
        match self.mode {
            Mode::Reference => self.clone(),
            _ => Self { mode: Mode::Reference, ..self.prefixed(quote!(&)) },
        }
    }

    /// For a parameter declared with [`Repr::as_parameter`].
    pub fn as_argument(&self) -> Self {
        if self.repr.is_copy() { self.owned() } else { self.borrowed() }
    }

    /// Without its newtype, if it has one.
    pub fn bare(&self) -> Self {
        match &self.repr {
            Repr::Newtype(_, inner) => self.field(Literal::usize_unsuffixed(0), Repr::clone(inner)),
            _ => self.clone(),
        }
    }

    /// A number as a bare integer.
    pub fn count(&self) -> Self {
        let bare = self.bare();
        match bare.repr.wrapper() {
            Some((_, field)) => bare.field(field, bare.repr.as_count()),
            None => bare.owned(),
        }
    }

    /// The same value as `to`, which must be able to hold it. No bound is checked.
    pub fn convert(&self, to: &Repr) -> Self {
        self.scale(to, 1)
    }

    /// Like [`Code::convert`], with every number in it multiplied by `factor`.
    pub fn scale(&self, to: &Repr, factor: i128) -> Self {
        let element = |make: fn(TokenStream, Repr) -> Self| {
            make(quote!(element), self.repr.item().clone()).scale(to.item(), factor).owned()
        };
        match (&self.repr, to) {
            (from, _) if from == to && factor == 1 => self.clone(),
            (Repr::Never, _) => self.method(quote!(into_any::<#to>()), to.clone()),
            (_, Repr::Newtype(name, inner)) => {
                let inner = self.scale(inner, factor).owned();
                Self::call(quote!(#name(#inner)), to.clone())
            }
            (Repr::Newtype(..), _) => self.bare().scale(to, factor),
            (Repr::Number(_, from), Repr::Number(_, width)) if factor != 1 => {
                let wide = Width::of(0, factor).max(*from).max(*width);
                let (count, factor) = (self.count().resized(wide), Self::integer(factor, wide, false));
                Self::binary(&count, quote!(*), &factor, Binding::Product, Repr::integer(wide)).convert(to)
            }
            (Repr::Number(..), Repr::Number(_, width)) => self.count().resized(*width).with_unit(to),
            (Repr::Option(_), _) => {
                let element = element(Self::call);
                self.owned().method(quote!(map(|element| #element)), to.clone())
            }
            (Repr::Map(key, _), Repr::Map(..)) => {
                let key = Self::reference(quote!(entry_key), Repr::clone(key)).convert(to.key()).owned();
                let element = element(Self::reference);
                self.method(
                    quote!(iter().map(|(entry_key, element)| (#key, #element)).collect::<#to>()),
                    to.clone(),
                )
            }
            _ => {
                let element = element(Self::reference);
                self.method(quote!(iter().map(|element| #element).collect::<#to>()), to.clone())
            }
        }
    }

    /// A bare integer in another width, which must be able to hold it.
    fn resized(&self, width: Width) -> Self {
        match (self.repr.width(), width) {
            (Some(Width::I64), Width::I128) => Self::call(quote!(i128::from(#self)), Repr::integer(width)),
            (Some(Width::I128), Width::I64) => {
                let operand = self.bracketed_if(self.binding < Binding::Prefix);
                Self::block(quote!(#operand as i64), Repr::integer(width))
            }
            _ => self.clone(),
        }
    }

    fn with_unit(&self, to: &Repr) -> Self {
        let Some((path, field)) = to.wrapper() else { return self.clone() };
        let generics = match to {
            Repr::Number(Unit::Decimals(places), width) => {
                let places = Literal::u32_unsuffixed(*places);
                if *width == Width::I64 { quote!(::<#places>) } else { quote!(::<#places, i128>) }
            }
            _ => TokenStream::new(),
        };
        Self::new(quote!(#path #generics { #field: #self }), to.clone(), Binding::StructLiteral)
    }
}

impl ToTokens for Code {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        self.tokens.to_tokens(tokens);
    }
}

/// `name: value` in a struct literal or a pattern, or only the name if that says the same.
pub fn initialiser(name: &Ident, value: &impl ToTokens) -> TokenStream {
    if *name == value.to_token_stream().to_string() { quote!(#name) } else { quote!(#name: #value) }
}

/// The standard traits stop at tuples of twelve, so the twelfth place holds all that would come after it.
const LAST_PLACE: usize = 11;

/// A tuple, as a type, a value or a pattern.
pub fn tuple(parts: impl IntoIterator<Item: ToTokens>) -> TokenStream {
    let mut parts: Vec<_> = parts.into_iter().map(ToTokens::into_token_stream).collect();
    if parts.len() > LAST_PLACE {
        let rest = tuple(parts.split_off(LAST_PLACE));
        parts.push(rest);
    }
    quote!((#(#parts,)*))
}

/// What follows the dot to read one part of a [`tuple`].
pub fn part(position: usize) -> TokenStream {
    let outer = std::iter::repeat_n(index(LAST_PLACE), position / LAST_PLACE);
    let inner = index(position % LAST_PLACE);
    quote!(#(#outer.)* #inner)
}

pub fn index(position: usize) -> Literal {
    Literal::usize_unsuffixed(position)
}
