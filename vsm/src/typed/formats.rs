//! Text that has a format, as types of their own.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use vsm_core::json::Problem;
use vsm_core::show::Outline;
use vsm_core::{Json, Type, Value};

use super::Invalid;
use super::encoding::{Decode, Encode};
use crate::Elicit;
use crate::elicit::support::{Format, problem};
use crate::elicit::{Shape, Valid, from_json};

macro_rules! formats {
    ($($(#[$about:meta])* $name:ident),*) => {$(
        $(#[$about])*
        #[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
        // Generated code makes these from text that is proved to fit. Steps check every one that they are given.
        pub struct $name(#[doc(hidden)] pub Arc<str>);

        impl $name {
            /// Fails unless the text has the format.
            pub fn new(text: impl AsRef<str>) -> Result<Self, Invalid> {
                from_json(text.as_ref().into()).map_err(|error| Invalid::new(error.to_string()))
            }

            /// The text.
            pub fn get(&self) -> &str {
                &self.0
            }
        }

        impl std::ops::Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = Invalid;

            fn from_str(text: &str) -> Result<Self, Invalid> {
                Self::new(text)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(&self.0, f)
            }
        }

        impl Elicit for $name {
            const SHAPE: Shape = Shape::text(Format::$name);

            fn __decode(json: &Json) -> Result<Self, Problem> {
                json.as_str().map(|text| Self(text.into())).ok_or_else(|| problem("expected text"))
            }

            fn __encode(&self) -> Json {
                self.get().into()
            }
        }

        impl Encode for $name {
            fn encode(&self, ty: &Type) -> Option<Value> {
                self.0.encode(ty)
            }

            fn outline(&self) -> Outline {
                self.0.outline()
            }
        }

        impl Decode for $name {
            fn decode(value: &Value, ty: &Type) -> Option<Self> {
                Decode::decode(value, ty).map(Self)
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                self.get().serialize(serializer)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                Valid::deserialize(deserializer).map(Valid::into_inner)
            }
        }

        impl JsonSchema for $name {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(generator: &mut SchemaGenerator) -> Schema {
                Valid::<Self>::json_schema(generator)
            }
        }
    )*};
}

formats! {
    /// An email address, which is the language's `Email`.
    Email,
    /// A UUID as text, which is the language's `Uuid`.
    Uuid
}
