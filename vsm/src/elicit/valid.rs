//! A derived type for code that speaks serde and schemars.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use super::{Elicit, Model, from_json, to_json};

/// A value that passed its type's bounds and checks when it was deserialised, and that has them in its schema.
/// An rmcp tool takes one as `Parameters<Valid<T>>`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Valid<T>(T);

impl<T> Valid<T> {
    /// The value.
    pub fn into_inner(self) -> T {
        self.0
    }
}

impl<T> std::ops::Deref for Valid<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<'de, T: Elicit> Deserialize<'de> for Valid<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        from_json(Deserialize::deserialize(deserializer)?).map(Self).map_err(de::Error::custom)
    }
}

impl<T: Elicit> Serialize for Valid<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        to_json(&self.0).map_err(ser::Error::custom)?.serialize(serializer)
    }
}

impl<T: Elicit> JsonSchema for Valid<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        T::SHAPE.name().into()
    }

    fn schema_id() -> Cow<'static, str> {
        std::any::type_name::<Self>().into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        // There is no way to fail here. Every value of such a type is refused, with the same text.
        let broken = |error: crate::Error| json_schema!({"type": "object", "description": error.to_string()});
        Model::of::<T>().map_or_else(broken, |model| model.schema())
    }
}
