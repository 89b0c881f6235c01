//! The typed model of a vsm machine and its evaluator.
//!
//! Nothing here does I/O, reads a clock or is async. This crate is internal: depend on `vsm`.

pub mod eval;
pub mod footprint;
pub mod form;
pub mod graph;
pub mod json;
pub mod masking;
pub mod model;
pub mod open;
pub mod result;
pub mod schema;
pub mod script;
pub mod show;
pub mod source;
pub mod spelling;
pub mod tally;
pub mod text;
pub mod time;
pub mod types;
pub mod value;

pub use json::Json;
pub use model::Machine;
pub use source::{Sources, Span};
pub use types::Type;
pub use value::Value;
