//! Graphs, review pages and semantic diffs of vsm machines. This crate is internal: depend on `vsm`.
//!
//! Nothing here does I/O, and the same input always gives the same bytes.

mod arrows;
mod diagram;
mod diff;
mod json;
mod page;
mod run;
mod subject;
mod wording;

pub use diagram::{Diagram, TooLargeError, types, types_from};
pub use diff::{Diff, Limits, Settings, Shift};
pub use json::types_json;
pub use page::Tool;
pub use run::Run;
pub use subject::{Problem, Subject};
pub use wording::Detail;
