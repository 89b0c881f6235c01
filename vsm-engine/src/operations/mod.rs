//! What an operator does to a store, apart from firing, resolving and migrating.

mod clock;
mod data;
mod history;
mod listing;
mod pruning;
mod shared_history;

pub use data::{KeyPage, SharedSummary, StoredKey};
pub use history::{Finding, Replay};
pub use listing::{EffectStatus, Instances, Summary};
pub use pruning::KeySelection;
pub use shared_history::SharedReplays;
