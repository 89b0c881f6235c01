//! The standard library's options, lists, sets, maps and tuples.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::hash::{BuildHasher, Hash};

use vsm_core::Json;
use vsm_core::form::key_of;
use vsm_core::json::Problem;
use vsm_core::types::MAX_ELEMENTS;

use super::shape::{Body, Declared, Field, Kind, Names};
use super::support::{in_member, member, problem};
use super::{Elicit, Shape};

impl<T: Elicit> Elicit for Option<T> {
    const SHAPE: Shape = T::SHAPE.optional();

    fn __decode(json: &Json) -> Result<Self, Problem> {
        (!json.is_null()).then(|| T::__decode(json)).transpose()
    }

    fn __encode(&self) -> Json {
        self.as_ref().map(T::__encode).into()
    }
}

impl<T: Elicit> Elicit for Box<T> {
    const SHAPE: Shape = T::SHAPE;

    fn label(&self) -> &'static str {
        T::label(self)
    }

    fn __decode(json: &Json) -> Result<Self, Problem> {
        T::__decode(json).map(Box::new)
    }

    fn __encode(&self) -> Json {
        T::__encode(self)
    }
}

impl<T: Elicit, const N: usize> Elicit for [T; N] {
    const SHAPE: Shape = list(&T::SHAPE).with_length(Some(N as i128), Some(N as i128), false);

    fn __decode(json: &Json) -> Result<Self, Problem> {
        Vec::__decode(json)?.try_into().map_err(|_| problem(format!("expected {N} items")))
    }

    fn __encode(&self) -> Json {
        Json::array(self.iter().map(T::__encode))
    }
}

macro_rules! sequence {
    ([$($generics:tt)*] $ty:ty, $shape:expr) => {
        impl<$($generics)*> Elicit for $ty {
            const SHAPE: Shape = $shape;

            fn __decode(json: &Json) -> Result<Self, Problem> {
                let items = json.as_array().unwrap_or_default();
                let all: Self = items.iter().enumerate().map(item).collect::<Result<_, _>>()?;
                // Otherwise a set could come out shorter than its least length.
                if all.len() == items.len() { Ok(all) } else { Err(repetition(items)) }
            }

            fn __encode(&self) -> Json {
                Json::array(self.iter().map(T::__encode))
            }
        }
    };
}

sequence!([T: Elicit] Vec<T>, list(&T::SHAPE));
sequence!([T: Elicit] VecDeque<T>, list(&T::SHAPE));
sequence!([T: Elicit + Ord] BTreeSet<T>, set(&T::SHAPE));
sequence!([T: Elicit + Eq + Hash, S: BuildHasher + Default + 'static] HashSet<T, S>, set(&T::SHAPE));

/// A vsm map has a value for every key, so one that Rust's lacks is `None`. Where there are too many keys for that, it
/// is a list of entries.
macro_rules! map {
    ([$($generics:tt)*] $ty:ty) => {
        impl<$($generics)*> Elicit for $ty {
            const SHAPE: Shape = match K::SHAPE.key_count() {
                Some(_) if !V::SHAPE.is_nullable() => Shape::of(Kind::Map {
                    key: &K::SHAPE,
                    value: &const { Shape { is_optional: true, ..V::SHAPE } },
                }),
                _ => list(&const { record!("Entry", "key": K, "value": V) }),
            };

            fn __decode(json: &Json) -> Result<Self, Problem> {
                let Some(items) = json.as_array() else {
                    return json.members().iter().filter(|(_, value)| !value.is_null()).map(entry).collect();
                };
                let entry = |(index, json)| {
                    let both = member(json, "key", K::__decode).and_then(|key| Ok((key, member(json, "value", V::__decode)?)));
                    both.map_err(|problem| at_index(index, problem))
                };
                let all: Self = items.iter().enumerate().map(entry).collect::<Result<_, _>>()?;
                let keys = || Vec::from_iter(items.iter().filter_map(|it| it.get("key").cloned()));
                if all.len() == items.len() { Ok(all) } else { Err(Problem { message: "a key is given twice".to_owned(), ..repetition(&keys()) }) }
            }

            fn __encode(&self) -> Json {
                let entries = self.iter().map(|(key, value)| (key.__encode(), value.__encode()));
                match Self::SHAPE.kind {
                    Kind::Map { .. } => Json::object(entries.map(|(key, value)| (key_of(&key), value))),
                    _ => Json::array(entries.map(|(key, value)| Json::object([("key", key), ("value", value)]))),
                }
            }
        }
    };
}

/// The shape of a struct that Rust does not have.
macro_rules! record {
    ($name:literal, $($field:literal: $ty:ident),*) => {
        Shape::of(Kind::Declared(&const {
            let fields = &const { [$(Field { names: Names::plain($field), shape: $ty::SHAPE, default: None }),*] };
            Declared { names: Names::plain($name), body: Body::Struct { fields, condition: None } }
        }))
    };
}

macro_rules! tuple {
    ($($position:tt $field:literal $ty:ident),*) => {
        impl<$($ty: Elicit),*> Elicit for ($($ty,)*) {
            const SHAPE: Shape = record!("Tuple", $($field: $ty),*);

            fn __decode(json: &Json) -> Result<Self, Problem> {
                Ok(($(member(json, $field, $ty::__decode)?,)*))
            }

            fn __encode(&self) -> Json {
                Json::object([$(($field, self.$position.__encode())),*])
            }
        }
    };
}

tuple!(0 "value_1" A, 1 "value_2" B);
tuple!(0 "value_1" A, 1 "value_2" B, 2 "value_3" C);
tuple!(0 "value_1" A, 1 "value_2" B, 2 "value_3" C, 3 "value_4" D);
tuple!(0 "value_1" A, 1 "value_2" B, 2 "value_3" C, 3 "value_4" D, 4 "value_5" E);
tuple!(0 "value_1" A, 1 "value_2" B, 2 "value_3" C, 3 "value_4" D, 4 "value_5" E, 5 "value_6" F);

map!([K: Elicit + Ord, V: Elicit] BTreeMap<K, V>);
map!([K: Elicit + Eq + Hash, V: Elicit, S: BuildHasher + Default + 'static] HashMap<K, V, S>);

const fn list(item: &'static Shape) -> Shape {
    Shape::of(Kind::List { item, min: 0, max: MAX_ELEMENTS })
}

const fn set(member: &'static Shape) -> Shape {
    if member.key_count().is_some() { Shape::of(Kind::Set(member)) } else { list(member) }
}

fn item<T: Elicit>((index, json): (usize, &Json)) -> Result<T, Problem> {
    T::__decode(json).map_err(|problem| at_index(index, problem))
}

fn at_index(index: usize, problem: Problem) -> Problem {
    Problem { path: format!("[{index}]{}", problem.path), ..problem }
}

fn repetition(items: &[Json]) -> Problem {
    let repeated = (0..items.len()).find(|&index| items[..index].contains(&items[index]));
    let path = repeated.map(|index| format!("[{index}]")).unwrap_or_default();
    Problem { path, ..problem("an item is given twice") }
}

fn entry<K: Elicit, V: Elicit>((name, value): &(String, Json)) -> Result<(K, V), Problem> {
    let entry = K::__decode(&name.as_str().into()).and_then(|key| Ok((key, V::__decode(value)?)));
    entry.map_err(|problem| in_member(name, problem))
}
