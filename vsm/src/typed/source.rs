//! A generated machine's own text, and the JSON and schemas that come from it.
//!
//! Steps are native, but JSON is read and written by the model, so that serde, tools and scripts cannot
//! differ over what a type accepts.

use std::fmt;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use vsm_core::json::{Problem, Reader};
use vsm_core::source::SourceFile;
use vsm_core::{Json, Machine, Sources, Type, show};

use super::Invalid;
use super::encoding::{Decode, Encode};
use super::step::Stop;
use crate::elicit::support::problem;

/// Every decimal of up to this many digits survives a trip through a double.
const DIGITS_OF_A_DOUBLE: usize = 15;

/// The text that a module was generated from.
pub struct Source {
    files: &'static [(&'static str, &'static str)],
    is_proved: bool,
    model: OnceLock<Arc<Machine>>,
}

/// A type that a machine declares.
pub trait Declared: Encode + Decode {
    const NAME: &'static str;

    fn source() -> &'static Source;
}

pub const fn source(files: &'static [(&'static str, &'static str)], is_proved: bool) -> Source {
    Source { files, is_proved, model: OnceLock::new() }
}

impl Source {
    /// The path and the text of the machine's file, and then of each library that it uses.
    pub fn files(&self) -> &'static [(&'static str, &'static str)] {
        self.files
    }

    /// Whether every property was proved when the code was generated.
    pub fn is_proved(&self) -> bool {
        self.is_proved
    }

    pub(crate) fn model(&self) -> &Arc<Machine> {
        self.model.get_or_init(|| {
            let file = |&(path, text): &(&str, &str)| SourceFile { path: path.into(), text: text.into() };
            let sources = Sources { files: self.files.iter().map(file).collect() };
            // INVARIANT: this text compiled when the code was generated. An empty model has no types, so
            // all that looks one up fails with an error.
            Arc::new(vsm_dsl::recompile(&sources).unwrap_or_default())
        })
    }

    /// Refuses an argument that is not among `choices`. `place` is its transition and its position there.
    #[doc(hidden)]
    #[inline]
    pub fn choose<T: Encode + PartialEq, Q>(
        &self,
        place: (usize, usize),
        argument: &T,
        choices: impl Iterator<Item = T> + Clone,
    ) -> Result<(), Stop<Q>> {
        if choices.clone().any(|choice| choice == *argument) {
            Ok(())
        } else {
            Err(self.outside_choices(place, choices))
        }
    }

    #[cold]
    fn outside_choices<T: Encode, Q>(
        &self,
        (transition, parameter): (usize, usize),
        choices: impl Iterator<Item = T>,
    ) -> Stop<Q> {
        let found = self.model().transitions.get(transition).and_then(|it| it.parameters.get(parameter));
        let Some(field) = found.map(|parameter| &parameter.field) else {
            return Stop::bad_input("an argument is not among its choices");
        };
        let spell = |choice: T| Some(choice.encode(&field.ty)?.to_json(&field.ty).to_string());
        let spelt: Vec<String> = choices.filter_map(spell).collect();
        Stop::bad_input(match &spelt[..] {
            [] => format!("args.{}: there is nothing to choose from at present", field.json_name),
            _ => format!("args.{}: expected {}", field.json_name, show::alternatives(spelt.into_iter())),
        })
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let paths: Vec<_> = self.files.iter().map(|(path, _)| path).collect();
        f.debug_struct("Source").field("files", &paths).field("is_proved", &self.is_proved).finish()
    }
}

fn type_of<T: Declared>() -> Result<&'static Type, String> {
    let is_named = |ty: &&Type| ty.declaration().is_some_and(|(name, _)| name == T::NAME);
    let found = T::source().model().types.iter().find(is_named);
    found.ok_or_else(|| format!("the source of `{}` does not compile; generate its code again", T::NAME))
}

fn read<T: Declared>(json: &Json) -> Result<T, String> {
    let ty = type_of::<T>()?;
    let reader = Reader::for_caller(T::source().model());
    let value = reader.value(T::NAME, json, ty).map_err(|problems| problems.to_string())?;
    T::decode(&value, ty).ok_or_else(|| format!("this is no `{}`", T::NAME))
}

/// These three make a generated type an `Elicit`.
pub fn model_of<T: Declared>() -> Option<(&'static Source, &'static Type)> {
    Some((T::source(), type_of::<T>().ok()?))
}

pub fn decode<T: Declared>(json: &Json) -> Result<T, Problem> {
    let ty = type_of::<T>().map_err(problem)?;
    let value = Reader::for_caller(T::source().model()).value("", json, ty);
    let value = value.map_err(|problems| problems.0.into_iter().next().unwrap_or_else(|| problem("")))?;
    T::decode(&value, ty).ok_or_else(|| problem(format!("this is no `{}`", T::NAME)))
}

pub fn encode<T: Declared>(value: &T) -> Json {
    type_of::<T>().ok().and_then(|ty| Some(value.encode(ty)?.to_json(ty))).into()
}

/// Writes as a string each fraction that would be refused when read back from a double.
pub(super) fn keep_digits(json: Json) -> Json {
    match json {
        Json::Number(number) if number.as_str().contains('.') => {
            let digits = number.as_str().replace(['-', '.'], "");
            let is_long = digits.trim_matches('0').len() > DIGITS_OF_A_DOUBLE;
            if is_long { number.as_str().into() } else { Json::Number(number) }
        }
        Json::Array(items) => Json::array(items.into_iter().map(keep_digits)),
        Json::Object(members) => Json::object(members.into_iter().map(|(name, it)| (name, keep_digits(it)))),
        other => other,
    }
}

pub fn serialize<T: Declared, S: Serializer>(value: &T, serializer: S) -> Result<S::Ok, S::Error> {
    use serde::ser::Error as _;
    let ty = type_of::<T>().map_err(S::Error::custom)?;
    let value = value.encode(ty).ok_or_else(|| S::Error::custom("a map lacks one of its keys"))?;
    keep_digits(value.to_json(ty)).into_serde().serialize(serializer)
}

pub fn deserialize<'de, T: Declared, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
    read(&serde_json::Value::deserialize(deserializer)?.into()).map_err(serde::de::Error::custom)
}

pub fn parse<T: Declared>(text: &str) -> Result<T, Invalid> {
    read(&text.into()).map_err(Invalid::new)
}

pub fn schema<T: Declared>() -> schemars::Schema {
    type_of::<T>().map_or_else(|_| false.into(), |ty| vsm_core::schema::of_type(T::source().model(), ty))
}

/// Gives a generated type `Elicit`, serde, schemars, `FromStr`, `Display` and `Debug`.
#[doc(hidden)]
#[macro_export]
macro_rules! __declared {
    ($ty:ident, $name:literal, $source:ident, $shape:expr) => {
        const _: () = {
            use $crate::__private::{rt, schemars, serde};

            impl rt::Declared for $ty {
                const NAME: &'static str = $name;

                fn source() -> &'static $crate::Source {
                    &$source
                }
            }

            impl $crate::Elicit for $ty {
                const SHAPE: $crate::elicit::Shape = $shape;

                fn __model() -> Option<(&'static $crate::Source, &'static rt::Type)> {
                    rt::model_of::<Self>()
                }

                fn __decode(__json: &$crate::Json) -> Result<Self, $crate::elicit::support::Problem> {
                    rt::decode(__json)
                }

                fn __encode(&self) -> $crate::Json {
                    rt::encode(self)
                }
            }

            impl serde::Serialize for $ty {
                fn serialize<__S: serde::Serializer>(&self, to: __S) -> Result<__S::Ok, __S::Error> {
                    rt::serialize(self, to)
                }
            }

            impl<'de> serde::Deserialize<'de> for $ty {
                fn deserialize<__D: serde::Deserializer<'de>>(from: __D) -> Result<Self, __D::Error> {
                    rt::deserialize(from)
                }
            }

            impl schemars::JsonSchema for $ty {
                fn schema_name() -> ::std::borrow::Cow<'static, str> {
                    $name.into()
                }

                fn inline_schema() -> bool {
                    true
                }

                fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                    rt::schema::<Self>()
                }
            }

            impl ::std::str::FromStr for $ty {
                type Err = $crate::Invalid;

                fn from_str(text: &str) -> Result<Self, $crate::Invalid> {
                    rt::parse(text)
                }
            }

            impl ::std::fmt::Debug for $ty {
                fn fmt(&self, f: &mut ::std::fmt::Formatter<'_>) -> ::std::fmt::Result {
                    f.write_str(&rt::Encode::outline(self).literal())
                }
            }

            impl ::std::fmt::Display for $ty {
                fn fmt(&self, f: &mut ::std::fmt::Formatter<'_>) -> ::std::fmt::Result {
                    f.pad(&rt::Encode::outline(self).in_prose())
                }
            }
        };
    };
}
