//! What an operator does to a store, apart from firing, resolving and migrating.

mod clock;
mod history;
mod listing;
mod pruning;

pub use history::{Finding, LogEntry, Replay};
pub use listing::{EffectStatus, Instances, Summary};
