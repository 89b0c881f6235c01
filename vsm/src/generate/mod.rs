//! Valid values of any `.vsm` or derived type, for tests and demonstrations.
//!
//! ```
//! # fn main() -> Result<(), vsm::Error> {
//! #[derive(vsm::Elicit)]
//! #[elicit(where = "adults + children == 9")]
//! struct Party {
//!     adults: u32,
//!     children: u32,
//! }
//!
//! let party: Party = vsm::Generator::seeded(7).value()?;
//! assert_eq!(party.adults + party.children, 9);
//! # Ok(()) }
//! ```

mod distance;
mod draw;
mod language;
mod repair;
#[cfg(feature = "proptest")]
mod strategy;
mod text;

use std::fmt;

#[cfg(feature = "proptest")]
pub use strategy::{json_strategy, strategy};
use vsm_core::json::Reader;
use vsm_core::show::{alternatives, visible};
use vsm_core::{Json, Type, Value};

use self::draw::Draw;
use crate::elicit::Model;
use crate::{Elicit, Error, ErrorKind, Machine};

/// A check that is written in Rust can only be tried.
const ATTEMPTS_AT_RUST_CHECKS: usize = 2_000;

/// Where a [`Generator`] gets its choices: a seed, another random number generator, a fuzzer's bytes, or
/// fixtures. Any `FnMut() -> u64` is one.
pub trait Source {
    /// The next choice. Any sequence gives valid values, and smaller choices give simpler ones.
    fn next_u64(&mut self) -> u64;

    /// A value of your own for the declared type `type_name`, wherever one is needed. It is checked.
    fn supply(&mut self, _type_name: &str) -> Option<Json> {
        None
    }
}

impl<F: FnMut() -> u64> Source for F {
    fn next_u64(&mut self) -> u64 {
        self()
    }
}

/// The source of [`Generator::seeded`].
#[derive(Clone, Debug)]
pub struct Seed(fastrand::Rng);

impl Seed {
    /// One seed gives one sequence, on every platform.
    pub fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }
}

impl Source for Seed {
    fn next_u64(&mut self) -> u64 {
        self.0.u64(..)
    }
}

/// Makes values that meet every bound, pattern, `where` and check of their type. It favours the edges.
#[derive(Clone)]
pub struct Generator<S = Seed> {
    source: S,
}

impl Generator {
    /// The same seed gives the same values, with the same version of vsm.
    pub fn seeded(seed: u64) -> Self {
        Self::new(Seed::new(seed))
    }
}

impl<S: Source> Generator<S> {
    /// A generator that draws from `source`.
    pub fn new(source: S) -> Self {
        Self { source }
    }

    /// A value of a derived type.
    pub fn value<T: Elicit>(&mut self) -> Result<T, Error> {
        let model = Model::of::<T>()?;
        accepted(&model, &mut self.source).map(|(_, value)| value)
    }

    /// A value of the type that `machine` declares as `type_name`.
    pub fn json(&mut self, machine: &Machine, type_name: &str) -> Result<Json, Error> {
        let ty = type_named(&machine.model, type_name)?;
        Ok(Draw::new(&machine.model, &mut self.source).value(ty)?.to_json(ty))
    }

    /// Arguments of the right types for a transition or `start`. A guard or a parameter's choices may refuse them.
    pub fn arguments(&mut self, machine: &Machine, call: &str) -> Result<Json, Error> {
        let model = &*machine.model;
        let known = model.transitions.iter().map(|transition| transition.json_name.clone());
        let id = model.transition_named(call).ok_or_else(|| unknown("transition", call, known))?;
        let fields = || model[id].parameters.iter().map(|parameter| &parameter.field);
        let values = Draw::new(model, &mut self.source).record(fields())?;
        Ok(vsm_core::json::fields_to_json(fields(), &values, vsm_core::json::Secrets::Expose))
    }
}

impl<S> fmt::Debug for Generator<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Generator").finish_non_exhaustive()
    }
}

/// A value that passes the checks that are written in Rust too, in both its forms.
fn accepted<T: Elicit>(model: &Model, source: &mut dyn Source) -> Result<(Value, T), Error> {
    let (mut draw, mut rule) = (Draw::new(&model.machine, source), String::new());
    let (ty, mut last): (_, Option<(Value, String)>) = (&model.field.ty, None);
    for _ in 0..ATTEMPTS_AT_RUST_CHECKS {
        let fresh = draw.value(ty)?;
        // Only the part that failed is replaced, since all the items of a long list would never pass at once.
        let mended = last.and_then(|(value, path)| {
            let mut json = value.to_json(ty);
            graft(&mut json, &fresh.to_json(ty), &path)?;
            supplied(&model.machine, &json, ty).ok()
        });
        let value = mended.unwrap_or(fresh);
        match model.decode(&value) {
            Ok(decoded) => return Ok((value, decoded)),
            Err(problem) => {
                rule = format!("{}{}: {}", T::SHAPE.name(), problem.path, problem.message);
                last = Some((value, problem.path));
            }
        }
    }
    let help = "write the check as a `where`, which can be solved, or give values through `Source::supply`";
    Err(Error::new(ErrorKind::NoValue, format!("no value that was tried passed {rule}\nhelp: {help}")))
}

/// Replaces what is at a problem's `path`, such as `.legs[3].seats`, by its like in `donor`.
fn graft(json: &mut Json, donor: &Json, path: &str) -> Option<()> {
    match json {
        _ if path.is_empty() => json.clone_from(donor),
        Json::Array(items) => {
            let (index, rest) = path.strip_prefix('[')?.split_once(']')?;
            graft(items.get_mut(index.parse::<usize>().ok()?)?, donor.as_array()?.first()?, rest)?;
        }
        Json::Object(members) => {
            let path = path.strip_prefix('.')?;
            let (name, rest) = path.split_at(path.find(['.', '[']).unwrap_or(path.len()));
            graft(&mut members.iter_mut().find(|(own, _)| own == name)?.1, donor.get(name)?, rest)?;
        }
        _ => return None,
    }
    Some(())
}

fn supplied(machine: &vsm_core::Machine, json: &Json, ty: &Type) -> Result<Value, Error> {
    Reader::for_caller(machine).value(&ty.to_string(), json, ty).map_err(|problems| {
        Error::new(ErrorKind::BadInput, format!("a supplied value does not fit: {problems}"))
    })
}

fn type_named<'m>(machine: &'m vsm_core::Machine, name: &str) -> Result<&'m Type, Error> {
    let found = machine.types.iter().find(|ty| ty.to_string() == name);
    found.ok_or_else(|| unknown("type", name, machine.types.iter().map(Type::to_string)))
}

fn unknown(what: &str, name: &str, known: impl ExactSizeIterator<Item = String>) -> Error {
    let help = match known.len() {
        0 => "the machine declares none".to_owned(),
        _ => format!("name {}", alternatives(known.map(|name| format!("`{name}`")))),
    };
    Error::new(ErrorKind::BadInput, format!("there is no {what} `{}`\nhelp: {help}", visible(name)))
}
