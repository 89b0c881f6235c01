//! What an operator does to a store, apart from firing, resolving and migrating.

mod clock;
mod comparison;
mod data;
mod history;
mod listing;
mod merged_journals;
mod pruning;
mod report;
mod shared_history;
mod what_if;

pub use comparison::{ChangeKey, ChangeKind, ChangedCall, Comparison};
pub use data::{KeyPage, SharedSummary, StoredKey};
pub use history::{Finding, Replay};
pub use listing::{EffectStatus, Instances, Selection, Summary};
pub use pruning::KeySelection;
pub use report::{GateReport, ReportKey, ReportRow};
pub use shared_history::SharedReplays;
