//! The standard library's options, lists, sets and maps.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::hash::{BuildHasher, Hash};

use vsm_core::Json;
use vsm_core::form::key_of;
use vsm_core::json::Problem;
use vsm_core::types::MAX_ELEMENTS;

use super::shape::Kind;
use super::support::{in_member, problem};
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

/// A vsm map has a value for every key, so one that Rust's lacks is `None`.
macro_rules! map {
    ([$($generics:tt)*] $ty:ty) => {
        impl<$($generics)*> Elicit for $ty {
            const SHAPE: Shape = map(&K::SHAPE, &<Option<V>>::SHAPE);

            fn __decode(json: &Json) -> Result<Self, Problem> {
                json.members().iter().filter(|(_, value)| !value.is_null()).map(entry).collect()
            }

            fn __encode(&self) -> Json {
                Json::object(self.iter().map(|(key, value)| (key_of(&key.__encode()), value.__encode())))
            }
        }
    };
}

map!([K: Elicit + Ord, V: Elicit] BTreeMap<K, V>);
map!([K: Elicit + Eq + Hash, V: Elicit, S: BuildHasher + Default + 'static] HashMap<K, V, S>);

const fn list(item: &'static Shape) -> Shape {
    Shape::of(Kind::List { item, min: 0, max: MAX_ELEMENTS })
}

const fn set(member: &'static Shape) -> Shape {
    if member.key_count().is_some() { Shape::of(Kind::Set(member)) } else { list(member) }
}

const fn map(key: &'static Shape, value: &'static Shape) -> Shape {
    assert!(
        key.key_count().is_some(),
        "a map's key is a `bool`, an enum without fields or a small integer; for others, use a list of structs"
    );
    Shape::of(Kind::Map { key, value })
}

fn item<T: Elicit>((index, json): (usize, &Json)) -> Result<T, Problem> {
    T::__decode(json).map_err(|problem| Problem { path: format!("[{index}]{}", problem.path), ..problem })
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
