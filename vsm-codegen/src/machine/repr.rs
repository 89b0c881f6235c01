//! How values are held in Rust.
//!
//! Many of a machine's types share one Rust type, since bounds are checked where a value enters. An alias
//! that has bounds is a newtype instead, whose constructor checks them.

use proc_macro2::{Ident, Literal, TokenStream};
use quote::{ToTokens, format_ident, quote};
use vsm_core::Type;
use vsm_core::types::{AliasType, Field, NumberType, TextFormat, Unit};

use super::names::Names;

#[derive(Clone, Debug, PartialEq)]
pub enum Repr {
    Bool,
    /// A bare integer also holds the count of any other unit, during a calculation.
    Number(Unit, Width),
    Text,
    Json,
    Secret,
    Never,
    /// A struct or an enum.
    Named {
        name: Ident,
        is_copy: bool,
    },
    Newtype(Ident, Box<Repr>),
    Option(Box<Repr>),
    List(Box<Repr>),
    Set(Box<Repr>),
    Map(Box<Repr>, Box<Repr>),
    OpenSet(Box<Repr>),
    OpenMap(Box<Repr>, Box<Repr>),
    /// The unit of its amounts, and its window.
    Tally(Unit, i64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Width {
    I64,
    I128,
}

impl Width {
    pub fn of(min: i128, max: i128) -> Self {
        if NumberType::INT.contains(min) && NumberType::INT.contains(max) { Self::I64 } else { Self::I128 }
    }

    pub fn of_type(ty: &Type) -> Self {
        ty.as_number().map_or(Self::I64, |number| Self::of(number.min, number.max))
    }

    pub fn limits(self) -> (i128, i128) {
        match self {
            Self::I64 => (i64::MIN.into(), i64::MAX.into()),
            Self::I128 => (i128::MIN, i128::MAX),
        }
    }

    /// The part of `min..=max` that this width can hold, if any.
    pub fn clamp_range(self, min: i128, max: i128) -> Option<(i128, i128)> {
        let (least, most) = self.limits();
        Some((min.max(least), max.min(most))).filter(|(min, max)| min <= max)
    }
}

impl Repr {
    pub fn of(ty: &Type, names: &Names) -> Self {
        let inner = |ty: &Type| Box::new(Self::of(ty, names));
        let are_copy = |fields: &[Field]| fields.iter().all(|field| Self::of(&field.ty, names).is_copy());
        match ty {
            Type::Bool => Self::Bool,
            Type::Number(number) => Self::Number(number.unit, Width::of_type(ty)),
            Type::Text(text) => match text.format {
                Some(TextFormat::Email) => Self::Newtype(names.email.clone(), Box::new(Self::Text)),
                Some(TextFormat::Uuid | TextFormat::LowerCaseUuid) => {
                    Self::Newtype(names.uuid.clone(), Box::new(Self::Text))
                }
                _ => Self::Text,
            },
            Type::Json => Self::Json,
            Type::Secret => Self::Secret,
            Type::Never => Self::Never,
            Type::Enum(declared) => Self::Named {
                name: names.of_type(&declared.name),
                is_copy: declared.variants.iter().all(|variant| are_copy(&variant.fields)),
            },
            Type::Struct(declared) => {
                Self::Named { name: names.of_type(&declared.name), is_copy: are_copy(&declared.fields) }
            }
            Type::Alias(alias) if is_newtype(alias) => Self::Newtype(
                names.of_type(&alias.name),
                Box::new(Self::of(ty.base(), names).bare().as_count()),
            ),
            Type::Alias(alias) => Self::of(&alias.ty, names),
            Type::Option(item) => Self::Option(inner(item)),
            Type::List { item, .. } => Self::List(inner(item)),
            Type::Set(key) => Self::Set(inner(key)),
            Type::Map { key, value } => Self::Map(inner(key), inner(value)),
            Type::Open(open) if open.is_set => Self::OpenSet(inner(&open.key)),
            Type::Open(open) => Self::OpenMap(inner(&open.key), inner(&open.value)),
            Type::Tally(tally) => {
                Self::Tally(tally.amount.as_number().map_or(Unit::INTEGER, |it| it.unit), tally.window)
            }
        }
    }

    pub fn integer(width: Width) -> Self {
        Self::Number(Unit::INTEGER, width)
    }

    /// A number without its unit; anything else as it is.
    pub fn as_count(&self) -> Self {
        if let Self::Number(_, width) = self { Self::integer(*width) } else { self.clone() }
    }

    /// What a newtype holds; anything else as it is.
    pub fn bare(&self) -> &Self {
        if let Self::Newtype(_, inner) = self { inner } else { self }
    }

    pub fn width(&self) -> Option<Width> {
        if let Self::Number(_, width) = self.bare() { Some(*width) } else { None }
    }

    /// What an option, a list or a set holds, or a map's values. An open set is a map to `bool`.
    pub fn item(&self) -> &Self {
        match self.bare() {
            Self::Option(item) | Self::List(item) | Self::Set(item) => item,
            Self::Map(_, value) | Self::OpenMap(_, value) => value,
            Self::OpenSet(_) => &Self::Bool,
            _ => &Self::Never,
        }
    }

    pub fn key(&self) -> &Self {
        match self.bare() {
            Self::Map(key, _) | Self::OpenMap(key, _) | Self::OpenSet(key) => key,
            _ => &Self::Never,
        }
    }

    /// An option or a collection like this one that holds `item`.
    pub fn holding(&self, item: Self) -> Self {
        let item = Box::new(item);
        match self.bare() {
            Self::List(_) => Self::List(item),
            Self::Set(_) => Self::Set(item),
            Self::Map(key, _) => Self::Map(key.clone(), item),
            _ => Self::Option(item),
        }
    }

    pub fn is_copy(&self) -> bool {
        match self {
            Self::Bool | Self::Number(..) | Self::Never => true,
            Self::Named { is_copy, .. } => *is_copy,
            Self::Newtype(_, inner) | Self::Option(inner) => inner.is_copy(),
            _ => false,
        }
    }

    /// One that can hold a value of either, for long enough to compare them. It prefers this one.
    pub fn join(&self, other: &Self) -> Self {
        match (self, other) {
            _ if self == other => self.clone(),
            (Self::Never, only) | (only, Self::Never) => only.clone(),
            (Self::Newtype(_, inner), _) => {
                let joined = inner.join(other.bare());
                if joined == **inner { self.clone() } else { joined }
            }
            (_, Self::Newtype(_, inner)) => self.join(inner),
            (Self::Number(_, a), Self::Number(_, b)) => if a >= b { self } else { other }.clone(),
            (Self::Option(a), Self::Option(b))
            | (Self::List(a), Self::List(b))
            | (Self::Set(a), Self::Set(b))
            | (Self::Map(_, a), Self::Map(_, b)) => self.holding(a.join(b)),
            _ => self.clone(),
        }
    }

    /// The struct that holds a number's count, and its field. An integer needs none.
    pub fn wrapper(&self) -> Option<(TokenStream, Ident)> {
        let path = match self {
            Self::Number(Unit::Decimals(1..), _) => {
                return Some((quote!(::vsm::Decimal), format_ident!("units")));
            }
            Self::Number(Unit::Time | Unit::Duration, _) => self.to_token_stream(),
            _ => return None,
        };
        Some((path, format_ident!("milliseconds")))
    }

    /// As a parameter that is only read.
    pub fn as_parameter(&self) -> TokenStream {
        if self.is_copy() { quote!(#self) } else { quote!(&#self) }
    }
}

pub fn is_newtype(alias: &AliasType) -> bool {
    let is_checked_elsewhere = matches!(alias.ty.base(), Type::Enum(_)) || alias.ty.is_for_variables();
    alias.refinement.is_some() || (!is_checked_elsewhere && has_bounds(&alias.ty))
}

/// Whether it is declared as a Rust type, and not as another name for one.
pub fn is_own_type(ty: &Type) -> bool {
    if let Type::Alias(alias) = ty { is_newtype(alias) } else { ty.declaration().is_some() }
}

/// Whether the Rust type that holds `ty` has values that `ty` does not.
pub fn has_bounds(ty: &Type) -> bool {
    match ty {
        Type::Bool | Type::Json | Type::Never | Type::Struct(_) | Type::Open(_) | Type::Tally(_) => false,
        Type::Number(number) => (number.min, number.max) != Width::of_type(ty).limits(),
        Type::Text(_) | Type::Secret | Type::List { .. } | Type::Map { .. } => true,
        Type::Option(item) | Type::Set(item) => has_bounds(item),
        Type::Enum(declared) => {
            declared.variants.iter().flat_map(|variant| &variant.fields).any(|field| has_bounds(&field.ty))
        }
        Type::Alias(alias) => !is_newtype(alias) && has_bounds(&alias.ty),
    }
}

impl ToTokens for Width {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        tokens.extend(if *self == Self::I64 { quote!(i64) } else { quote!(i128) });
    }
}

impl ToTokens for Repr {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        tokens.extend(match self {
            Self::Bool => quote!(bool),
            Self::Number(Unit::INTEGER, width) => quote!(#width),
            Self::Number(Unit::Decimals(places), width) => {
                let (places, wide) =
                    (Literal::u32_unsuffixed(*places), (*width == Width::I128).then_some(width));
                let wide = wide.iter();
                quote!(::vsm::Decimal<#places #(, #wide)*>)
            }
            Self::Number(Unit::Time, Width::I64) => quote!(::vsm::Time),
            Self::Number(Unit::Time, Width::I128) => quote!(rt::LongTime),
            Self::Number(Unit::Duration, Width::I64) => quote!(::vsm::Duration),
            Self::Number(Unit::Duration, Width::I128) => quote!(rt::LongDuration),
            Self::Text => quote!(Arc<str>),
            Self::Json => quote!(::vsm::Json),
            Self::Secret => quote!(::vsm::Secret),
            Self::Never => quote!(rt::Never),
            Self::Named { name, .. } | Self::Newtype(name, _) => quote!(#name),
            Self::Option(item) => quote!(Option<#item>),
            Self::List(item) => quote!(Vec<#item>),
            Self::Set(key) => quote!(BTreeSet<#key>),
            Self::Map(key, value) => quote!(BTreeMap<#key, #value>),
            Self::OpenSet(key) => quote!(::vsm::OpenSet<#key>),
            Self::OpenMap(key, value) => quote!(::vsm::OpenMap<#key, #value>),
            Self::Tally(unit, window) => {
                let (sum, window) = (Self::Number(*unit, Width::I128), Literal::i64_unsuffixed(*window));
                quote!(::vsm::Tally<#sum, #window>)
            }
        });
    }
}
