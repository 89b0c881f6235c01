//! Types. Each is self-contained, so a value can be read or written with its type alone.

mod number;
mod open;
mod text;
pub mod tool_result;

use std::fmt;
use std::sync::Arc;

pub(crate) use number::Scientific;
pub use number::{Decimal, DecimalError, NumberType, Unit};
pub use open::{MAX_ENTRIES, OpenType, TallyType, range_of_total};
pub use text::{TextFormat, TextPattern, TextType};

use crate::model::{Expr, LocalId, Prompt};
use crate::source::Span;
use crate::value::Value;

/// The most elements in a list, a range used as a collection, or a key type.
pub const MAX_ELEMENTS: usize = 1024;

/// A type. Enums, structs and aliases are the same only if they are the same allocation.
#[derive(Clone, Debug)]
pub enum Type {
    Bool,
    Number(NumberType),
    Text(TextType),
    Json,
    Secret,
    Enum(Arc<EnumType>),
    Struct(Arc<StructType>),
    Option(Arc<Type>),
    List {
        item: Arc<Type>,
        min: usize,
        max: usize,
    },
    /// The key is a type for which [`Type::key_count`] answers.
    Set(Arc<Type>),
    Map {
        key: Arc<Type>,
        value: Arc<Type>,
    },
    Open(Arc<OpenType>),
    Tally(Arc<TallyType>),
    Alias(Arc<AliasType>),
    /// What `None` and `[]` hold when nothing says more. It has no values, and fits in every type.
    Never,
}

#[derive(Debug)]
pub struct AliasType {
    pub name: String,
    pub doc: Option<String>,
    pub span: Span,
    pub ty: Type,
    pub refinement: Option<Refinement>,
}

#[derive(Debug)]
pub struct StructType {
    pub name: String,
    pub doc: Option<String>,
    pub span: Span,
    pub fields: Vec<Field>,
    pub refinement: Option<Refinement>,
}

#[derive(Debug)]
pub struct EnumType {
    pub name: String,
    pub doc: Option<String>,
    pub span: Span,
    /// The JSON member that names the variant, if any variant has fields.
    pub tag: String,
    /// Never empty.
    pub variants: Vec<Variant>,
}

#[derive(Debug)]
pub struct Variant {
    pub name: String,
    pub json_name: String,
    /// What a person reads: its `#[rename]`, or else its name in words.
    pub title: String,
    pub doc: Option<String>,
    pub span: Span,
    pub fields: Vec<Field>,
    pub prompts: Vec<Prompt>,
}

/// A named, typed part of anything: a struct, variant, state, prop or call, or a variable.
#[derive(Clone, Debug)]
pub struct Field {
    pub name: String,
    pub json_name: String,
    pub doc: Option<String>,
    /// The field's name.
    pub span: Span,
    pub ty: Type,
    /// It fits `ty`.
    pub default: Option<Value>,
    pub prompts: Vec<Prompt>,
    pub is_hidden: bool,
}

/// A `where`. It depends on its subject and on constants alone.
#[derive(Debug)]
pub struct Refinement {
    /// The whole value, typed without this refinement. A struct's fields are its members.
    pub subject: LocalId,
    pub condition: Expr,
}

impl Type {
    pub fn integer(min: i128, max: i128) -> Self {
        Self::Number(NumberType::integer(min, max))
    }

    /// The type behind any aliases.
    pub fn base(&self) -> &Type {
        let mut ty = self;
        while let Self::Alias(alias) = ty {
            ty = &alias.ty;
        }
        ty
    }

    /// The aliases between this type and its base, outermost first.
    pub fn aliases(&self) -> impl Iterator<Item = &Arc<AliasType>> {
        fn alias(ty: &Type) -> Option<&Arc<AliasType>> {
            if let Type::Alias(alias) = ty { Some(alias) } else { None }
        }
        std::iter::successors(alias(self), |outer| alias(&outer.ty))
    }

    /// The `where`s on the value as a whole, innermost first, so that each may rely on those before it.
    pub fn refinements(&self) -> Vec<&Refinement> {
        let mut all: Vec<_> = self.aliases().filter_map(|alias| alias.refinement.as_ref()).collect();
        if let Self::Struct(declared) = self.base() {
            all.extend(&declared.refinement);
        }
        all.reverse();
        all
    }

    pub fn as_number(&self) -> Option<NumberType> {
        if let Self::Number(number) = self.base() { Some(*number) } else { None }
    }

    /// What an option, list or set holds, or a map's values.
    pub fn item(&self) -> Option<&Type> {
        match self.base() {
            Self::Option(item)
            | Self::List { item, .. }
            | Self::Set(item)
            | Self::Map { value: item, .. } => Some(item),
            _ => None,
        }
    }

    /// Visits this type and all within it, behind their aliases. It is entered only if `visit` gives true.
    pub fn walk<'t>(&'t self, visit: &mut impl FnMut(&'t Type) -> bool) {
        if !visit(self.base()) {
            return;
        }
        let inner: Vec<&Type> = match self.base() {
            Self::Struct(declared) => declared.fields.iter().map(|field| &field.ty).collect(),
            Self::Enum(declared) => {
                declared.variants.iter().flat_map(|variant| &variant.fields).map(|field| &field.ty).collect()
            }
            Self::Open(open) => vec![&open.key, &open.value],
            other => other.item().into_iter().collect(),
        };
        inner.into_iter().for_each(|ty| ty.walk(visit));
    }

    pub fn holds_secret(&self) -> bool {
        let mut holds = false;
        self.walk(&mut |part| {
            holds |= matches!(part, Self::Secret);
            !holds
        });
        holds
    }

    /// The name and place of an alias, a struct or an enum.
    pub fn declaration(&self) -> Option<(&str, Span)> {
        match self {
            Self::Alias(declared) => Some((&declared.name, declared.span)),
            Self::Struct(declared) => Some((&declared.name, declared.span)),
            Self::Enum(declared) => Some((&declared.name, declared.span)),
            _ => None,
        }
    }

    /// A finite map's key type.
    pub fn map_key(&self) -> Option<&Type> {
        if let Self::Map { key, .. } = self.base() { Some(key) } else { None }
    }

    /// How many values this type has, if it can be the key of a set or map: `Bool`, an enum without
    /// fields, or an integer range of at most [`MAX_ELEMENTS`], with no `where`.
    pub fn key_count(&self) -> Option<usize> {
        if self.aliases().any(|alias| alias.refinement.is_some()) {
            return None;
        }
        let count = match self.base() {
            Self::Never => 0,
            Self::Bool => 2,
            Self::Enum(declared) if !declared.has_fields() => declared.variants.len(),
            Self::Number(number) if number.unit == Unit::INTEGER => {
                usize::try_from(number.max.checked_sub(number.min)?).ok()?.checked_add(1)?
            }
            _ => return None,
        };
        (count <= MAX_ELEMENTS).then_some(count)
    }

    /// The values of a key type, in key order.
    pub fn keys(&self) -> impl Iterator<Item = Value> {
        (0..self.key_count().unwrap_or(0)).map(|position| match self.base() {
            Self::Bool => Value::Bool(position == 1),
            Self::Number(number) => Value::Number(number.min + position as i128),
            _ => Value::variant(position),
        })
    }

    /// Where `key` is among [`Type::keys`].
    pub fn key_position(&self, key: &Value) -> Option<usize> {
        match (self.base(), key) {
            (Self::Bool, Value::Bool(truth)) => Some(usize::from(*truth)),
            (Self::Enum(_), Value::Variant(position, _)) => Some(*position),
            (Self::Number(range), Value::Number(number)) if range.contains(*number) => {
                usize::try_from(number - range.min).ok()
            }
            _ => None,
        }
    }

    /// Whether every value of this type is, unchanged, a value of `other`.
    pub fn fits_in(&self, other: &Type) -> bool {
        let mut refined = other.aliases().filter(|alias| alias.refinement.is_some());
        if !refined.all(|wanted| self.aliases().any(|held| Arc::ptr_eq(held, wanted))) {
            return matches!(self.base(), Self::Never);
        }
        match (self.base(), other.base()) {
            (Self::Never, _) | (Self::Bool, Self::Bool) | (Self::Json, Self::Json) => true,
            (Self::Secret, Self::Secret) => true,
            (Self::Number(a), Self::Number(b)) => a.unit == b.unit && b.min <= a.min && a.max <= b.max,
            (Self::Text(a), Self::Text(b)) => a.fits_in(b),
            (Self::Tally(a), Self::Tally(b)) => a.window == b.window && a.amount.is_same_as(&b.amount),
            (Self::Open(a), Self::Open(b)) => {
                a.is_set == b.is_set && a.key.is_same_as(&b.key) && a.value.is_same_as(&b.value)
            }
            (Self::Enum(a), Self::Enum(b)) => Arc::ptr_eq(a, b),
            (Self::Struct(a), Self::Struct(b)) => Arc::ptr_eq(a, b),
            (Self::Option(a), Self::Option(b)) | (Self::Set(a), Self::Set(b)) => a.fits_in(b),
            (Self::List { item: a, min, max }, Self::List { item: b, min: least, max: most }) => {
                least <= min && max <= most && a.fits_in(b)
            }
            (Self::Map { key, value: a }, Self::Map { key: other_key, value: b }) => {
                key.is_same_as(other_key) && a.fits_in(b)
            }
            _ => false,
        }
    }

    /// Whether the two types have the same values, whatever they are called.
    pub fn is_same_as(&self, other: &Type) -> bool {
        self.fits_in(other) && other.fits_in(self)
    }
}

impl EnumType {
    pub fn has_fields(&self) -> bool {
        self.variants.iter().any(|variant| !variant.fields.is_empty())
    }
}

/// The type as an author writes it.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool => f.write_str("Bool"),
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
            Self::Json => f.write_str("Json"),
            Self::Secret => f.write_str("Secret"),
            Self::Enum(declared) => f.write_str(&declared.name),
            Self::Struct(declared) => f.write_str(&declared.name),
            Self::Alias(alias) => f.write_str(&alias.name),
            Self::Option(item) => write!(f, "Option<{item}>"),
            Self::List { item, min: 0, max } => write!(f, "List<{item}, {max}>"),
            Self::List { item, min, max } => write!(f, "List<{item}, {min}..={max}>"),
            Self::Set(key) => write!(f, "Set<{key}>"),
            Self::Map { key, value } => write!(f, "Map<{key}, {value}>"),
            Self::Open(open) => open.fmt(f),
            Self::Tally(tally) => tally.fmt(f),
            Self::Never => f.write_str("_"),
        }
    }
}
