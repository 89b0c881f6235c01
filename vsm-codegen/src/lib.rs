//! Rust code for vsm machines.
//!
//! This crate is internal: depend on `vsm`.

pub mod bind;
pub mod elicit;
pub mod invocation;
mod load;
mod machine;
pub mod prop;
mod shapes;
pub mod tools;

pub use load::{Error, Loaded, Options, judge, load};
pub use machine::{Module, Modules};
