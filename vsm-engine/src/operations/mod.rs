//! What an operator does to a store, apart from firing, resolving and migrating.

mod clock;
mod history;
mod listing;
mod pruning;

pub use history::{Finding, Replay};
pub use listing::{EffectStatus, Instances, Summary};
