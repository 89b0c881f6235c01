//! Generated types as the model's values, and as text in messages.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use vsm_core::show::Name;
use vsm_core::show::Outline;
use vsm_core::types::Field;
use vsm_core::value::Secret;
use vsm_core::{Json, Type, Value, time};

use super::scalars::{LongDuration, LongTime, Never};
use super::{Decimal, Duration, Time};

pub trait Encode {
    /// `None` if it does not have the shape of `ty`, as when a map lacks a key.
    fn encode(&self, ty: &Type) -> Option<Value>;

    /// The value with its names, to be written as text.
    fn outline(&self) -> Outline;
}

pub trait Decode: Sized {
    /// A named type checks its bounds here, as in its constructor.
    fn decode(value: &Value, ty: &Type) -> Option<Self>;
}

/// The fields of a struct or a variant.
pub struct Parts<'a>(pub(super) &'a [Value], pub(super) &'a [Field]);

impl<'a> Parts<'a> {
    pub fn of(value: &'a Value, ty: &'a Type) -> Option<Self> {
        let variant = if let Value::Variant(position, _) = value { *position } else { 0 };
        Some(Self(value.parts(), fields_of(ty, variant)?))
    }

    pub fn get<T: Decode>(&self, position: usize) -> Option<T> {
        T::decode(self.0.get(position)?, &self.1.get(position)?.ty)
    }
}

fn fields_of(ty: &Type, variant: usize) -> Option<&[Field]> {
    match ty.base() {
        Type::Struct(declared) => Some(&declared.fields),
        Type::Enum(declared) => Some(&declared.variants.get(variant)?.fields),
        _ => None,
    }
}

pub(super) fn encode_fields<'f>(
    fields: impl IntoIterator<Item = &'f Field>,
    parts: &[&dyn Encode],
) -> Option<Vec<Value>> {
    fields.into_iter().zip(parts).map(|(field, part)| part.encode(&field.ty)).collect()
}

/// Gives each of `all` the one type, which an array alone would not.
pub fn parts<const N: usize>(all: [&dyn Encode; N]) -> Vec<&dyn Encode> {
    all.into()
}

pub fn record(ty: &Type, parts: &[&dyn Encode]) -> Option<Value> {
    encode_fields(fields_of(ty, 0)?, parts).map(Value::items)
}

pub fn variant(ty: &Type, position: usize, parts: &[&dyn Encode]) -> Option<Value> {
    Some(Value::Variant(position, encode_fields(fields_of(ty, position)?, parts)?.into()))
}

/// Which variant it is.
pub fn position(value: &Value) -> Option<usize> {
    if let Value::Variant(position, _) = value { Some(*position) } else { None }
}

pub fn outlines(fields: &[(&str, &str, &dyn Encode)]) -> Vec<(Name, Outline)> {
    fields.iter().map(|&(name, in_json, part)| (Name::new(name, in_json), part.outline())).collect()
}

pub fn variant_outline(name: &str, title: &str, fields: &[(&str, &str, &dyn Encode)]) -> Outline {
    Outline::Variant(Name::new(name, title), outlines(fields))
}

fn encode_items<'a, T: Encode + 'a>(items: impl IntoIterator<Item = &'a T>, ty: &Type) -> Option<Value> {
    let item = ty.item()?;
    items.into_iter().map(|each| each.encode(item)).collect::<Option<_>>().map(Value::Items)
}

fn decode_items<T: Decode, All: FromIterator<T>>(value: &Value, ty: &Type) -> Option<All> {
    value.parts().iter().map(|part| T::decode(part, ty.item()?)).collect()
}

macro_rules! numbers {
    ($([$($generic:tt)*] $ty:ty: |$this:ident| $count:expr, |$from:ident| $built:expr, $shown:expr;)*) => {$(
        impl<$($generic)*> Encode for $ty {
            fn encode(&self, ty: &Type) -> Option<Value> {
                let $this = *self;
                ty.as_number().map(|_| Value::Number($count.into()))
            }

            fn outline(&self) -> Outline {
                let $this = *self;
                Outline::Plain($shown)
            }
        }

        impl<$($generic)*> Decode for $ty {
            fn decode(value: &Value, _: &Type) -> Option<Self> {
                let $from = TryFrom::try_from(value.as_number()?).ok()?;
                Some($built)
            }
        }
    )*};
}

numbers! {
    [] i64: |it| it, |count| count, it.to_string();
    [] i128: |it| it, |count| count, it.to_string();
    [const PLACES: u32] Decimal<PLACES, i64>: |it| it.units, |units| Self { units }, it.to_string();
    [const PLACES: u32] Decimal<PLACES, i128>: |it| it.units, |units| Self { units }, it.to_string();
    [] Time: |it| it.milliseconds, |milliseconds| Self { milliseconds }, it.to_string();
    [] Duration: |it| it.milliseconds, |milliseconds| Self { milliseconds }, it.to_string();
    [] LongTime: |it| it.milliseconds, |milliseconds| Self { milliseconds }, time::format_time(it.milliseconds);
    [] LongDuration:
        |it| it.milliseconds, |milliseconds| Self { milliseconds }, time::format_duration(it.milliseconds);
}

/// The result of an effect that declares none.
impl Encode for () {
    fn encode(&self, _: &Type) -> Option<Value> {
        Some(Value::NONE)
    }

    fn outline(&self) -> Outline {
        Outline::Plain(String::new())
    }
}

impl Decode for () {
    fn decode(_: &Value, _: &Type) -> Option<Self> {
        Some(())
    }
}

impl Encode for Never {
    fn encode(&self, _: &Type) -> Option<Value> {
        self.into_any()
    }

    fn outline(&self) -> Outline {
        self.into_any()
    }
}

impl Encode for bool {
    fn encode(&self, ty: &Type) -> Option<Value> {
        matches!(ty.base(), Type::Bool).then_some(Value::Bool(*self))
    }

    fn outline(&self) -> Outline {
        Outline::Plain(self.to_string())
    }
}

impl Decode for bool {
    fn decode(value: &Value, _: &Type) -> Option<Self> {
        if let Value::Bool(truth) = value { Some(*truth) } else { None }
    }
}

impl Encode for Arc<str> {
    fn encode(&self, ty: &Type) -> Option<Value> {
        matches!(ty.base(), Type::Text(_)).then(|| Value::Text(self.clone()))
    }

    fn outline(&self) -> Outline {
        Outline::Text(self.clone())
    }
}

impl Decode for Arc<str> {
    fn decode(value: &Value, _: &Type) -> Option<Self> {
        if let Value::Text(text) = value { Some(text.clone()) } else { None }
    }
}

impl Encode for Json {
    fn encode(&self, _: &Type) -> Option<Value> {
        Some(Value::Json(Arc::new(self.clone())))
    }

    fn outline(&self) -> Outline {
        Outline::Json(Arc::new(self.clone()))
    }
}

impl Decode for Json {
    fn decode(value: &Value, _: &Type) -> Option<Self> {
        if let Value::Json(json) = value { Some(Json::clone(json)) } else { None }
    }
}

impl Encode for Secret {
    fn encode(&self, _: &Type) -> Option<Value> {
        Some(Value::Secret(self.clone()))
    }

    fn outline(&self) -> Outline {
        Outline::Plain("(Secret)".to_owned())
    }
}

impl Decode for Secret {
    fn decode(value: &Value, _: &Type) -> Option<Self> {
        if let Value::Secret(secret) = value { Some(secret.clone()) } else { None }
    }
}

impl<T: Encode> Encode for Option<T> {
    fn encode(&self, ty: &Type) -> Option<Value> {
        let Type::Option(item) = ty.base() else { return None };
        match self {
            Some(held) => held.encode(item).map(|held| Value::option(Some(held))),
            None => Some(Value::NONE),
        }
    }

    fn outline(&self) -> Outline {
        self.as_ref()
            .map_or_else(|| Outline::Plain("None".to_owned()), |held| Outline::Some(Box::new(held.outline())))
    }
}

impl<T: Decode> Decode for Option<T> {
    fn decode(value: &Value, ty: &Type) -> Option<Self> {
        match value {
            Value::Option(Some(held)) => T::decode(held, ty.item()?).map(Some),
            Value::Option(None) => Some(None),
            _ => None,
        }
    }
}

impl<T: Encode> Encode for Vec<T> {
    fn encode(&self, ty: &Type) -> Option<Value> {
        encode_items(self, ty)
    }

    fn outline(&self) -> Outline {
        Outline::List(self.iter().map(T::outline).collect())
    }
}

impl<T: Decode> Decode for Vec<T> {
    fn decode(value: &Value, ty: &Type) -> Option<Self> {
        decode_items::<T, _>(value, ty)
    }
}

impl<K: Encode> Encode for BTreeSet<K> {
    fn encode(&self, ty: &Type) -> Option<Value> {
        encode_items(self, ty)
    }

    fn outline(&self) -> Outline {
        Outline::List(self.iter().map(K::outline).collect())
    }
}

impl<K: Decode + Ord> Decode for BTreeSet<K> {
    fn decode(value: &Value, ty: &Type) -> Option<Self> {
        decode_items::<K, _>(value, ty)
    }
}

impl<K: Encode, V: Encode> Encode for BTreeMap<K, V> {
    fn encode(&self, ty: &Type) -> Option<Value> {
        let key = ty.map_key()?;
        let has_every_key = self.keys().map(|each| each.encode(key)).eq(key.keys().map(Some));
        encode_items(self.values(), ty).filter(|_| has_every_key)
    }

    fn outline(&self) -> Outline {
        Outline::Map(self.iter().map(|(key, value)| (key.outline(), value.outline())).collect())
    }
}

impl<K: Decode + Ord, V: Decode> Decode for BTreeMap<K, V> {
    fn decode(value: &Value, ty: &Type) -> Option<Self> {
        let (key, item) = ty.map_key().zip(ty.item())?;
        let entry = |(name, part): (Value, &Value)| K::decode(&name, key).zip(V::decode(part, item));
        key.keys().zip(value.parts()).map(entry).collect()
    }
}
