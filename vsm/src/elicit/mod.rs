//! Rust types as vsm types.
//!
//! `#[derive(Elicit)]` gives a struct or enum a [`Shape`]. The shape is written out as `.vsm` text and
//! compiled like any other, so one reader checks its bounds, one survey asks for it, and a machine that uses
//! its [`declaration`] means the same by it.
//!
//! ```
//! use vsm::{Elicit, elicit};
//!
//! #[derive(Elicit, Debug)]
//! struct Booking {
//!     #[elicit(range = 1..=16)]
//!     seats: u8,
//! }
//!
//! assert_eq!(elicit::declaration::<Booking>(), "struct Booking {\n    seats: 1..=16,\n}\n");
//! let refused = elicit::from_json::<Booking>(serde_json::json!({"seats": 200})).unwrap_err();
//! assert_eq!(refused.to_string(), "Booking.seats: expected an integer in 1..=16, got 200");
//! ```

mod bounds;
mod collections;
mod declarations;
mod fit;
mod floats;
mod foreign;
mod model;
mod scalars;
mod shape;
#[doc(hidden)]
pub mod support;
mod valid;

pub use declarations::Declarations;
#[cfg(feature = "server")]
pub(crate) use declarations::doc_lines;
pub(crate) use model::Model;
pub use shape::{Field, Shape, Variant};
pub use valid::Valid;
use vsm_core::Json;
use vsm_core::json::Problem;

use crate::Error;

/// A type that can be asked for, checked, declared in `.vsm` and generated. Implement it by deriving it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a type that vsm can check or ask for",
    note = "put `#[derive(Elicit)]` on it, or `#[elicit(skip)]` on the field that holds it",
    note = "the types of url, uuid, chrono, jiff and time need vsm's cargo feature of that name"
)]
pub trait Elicit: Sized + 'static {
    /// The type's name, fields and bounds. It is a constant, so reading it allocates nothing.
    const SHAPE: Shape;

    /// A label for a span or metric: the name of an enum's variant, or else of the type.
    fn label(&self) -> &'static str {
        Self::SHAPE.name()
    }

    /// A generated type's own machine, which knows rules that its shape cannot hold.
    #[doc(hidden)]
    fn __model() -> Option<(&'static crate::Source, &'static vsm_core::Type)> {
        None
    }

    /// Builds the value from JSON that has passed the reader, and applies the checks that are written in Rust.
    #[doc(hidden)]
    fn __decode(json: &Json) -> Result<Self, Problem>;

    /// The result has not been checked.
    #[doc(hidden)]
    fn __encode(&self) -> Json;
}

/// The `.vsm` library that declares `T` and the types within it, with their bounds.
pub fn declaration<T: Elicit>() -> String {
    Declarations::new().with::<T>().to_string()
}

/// The JSON Schema of `T`, with every bound, and with no `$ref`.
pub fn schema<T: Elicit>() -> Result<serde_json::Value, Error> {
    Ok(Model::of::<T>()?.schema().into())
}

/// Reads a value as a tool's arguments are read: lenient about spelling, and strict about everything else.
pub fn from_json<T: Elicit>(json: serde_json::Value) -> Result<T, Error> {
    Model::of::<T>()?.read(&json.into())
}

/// Writes a value without its skipped fields. It fails for a value that was built outside its bounds, and for a type
/// that holds a `Secret`.
pub fn to_json<T: Elicit>(value: &T) -> Result<serde_json::Value, Error> {
    let (json, model) = (value.__encode(), Model::of::<T>()?);
    if model.holds_secret {
        let message = format!("`{}` holds a `Secret`, so it is never written", T::SHAPE.name());
        return Err(Error::new(crate::ErrorKind::BadInput, message));
    }
    model.read::<T>(&json)?;
    Ok(json.into_serde())
}
