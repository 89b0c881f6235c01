//! The engines that search for runs and for lemmas.
//!
//! None of them is trusted. A run counts once the evaluator has replayed it, and a lemma once its
//! certificate has been checked.

mod bounded;
mod enumeration;
mod houdini;
mod pdr;
pub mod projection;
mod relation;
pub mod scout;
mod workspace;

pub use bounded::BoundedSearch;
pub use enumeration::Enumeration;
pub use houdini::{Houdini, has_many_keys};
pub use pdr::Pdr;
pub use scout::Scout;
use vsm_core::model::StateId;
use vsm_logic::{Formula, Terms};
pub use workspace::{Workspace, copy};

use crate::budget::Budget;
use crate::system::Path;

/// A search that can be paused. Given the same boards and rations, it finds the same things.
pub trait Engine: Send {
    fn advance(&mut self, board: &Board<'_>, ration: &Ration) -> Findings;

    /// The arena of the lemmas that it finds.
    fn terms(&self) -> &Terms;
}

/// What is known at the start of a round. Goals are positions in the system's list.
pub struct Board<'b> {
    /// The arena of `lemmas`.
    pub terms: &'b Terms,
    /// It only ever grows.
    pub lemmas: &'b [Lemma],
    /// The goals that are neither reached nor ruled out.
    pub open: &'b [usize],
    /// Counterexamples that may not be the shortest, each with its length.
    pub improvable: &'b [(usize, usize)],
    /// Runs that were found. It only ever grows.
    pub paths: &'b [Path],
}

/// Something true of every reachable configuration of one state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Lemma {
    pub state: StateId,
    pub formula: Formula,
}

/// One engine's share of a round.
pub struct Ration {
    /// Counts the work, and ends only at the deadline or on cancellation.
    pub budget: Budget,
    /// The engine pauses at the first convenient point after this much work.
    pub units: u64,
}

#[derive(Default)]
pub struct Findings {
    pub runs: Vec<Run>,
    /// Together with the board's, they are inductive.
    pub lemmas: Vec<Lemma>,
    /// No open or improvable goal has a run of at most this many steps, other than those in `runs`.
    pub searched_length: usize,
    /// The engine has nothing more to try.
    pub is_finished: bool,
}

pub struct Run {
    pub goal: usize,
    pub path: Path,
    pub is_shortest: bool,
}

impl Ration {
    pub fn is_spent(&self) -> bool {
        self.budget.spent() >= self.units || self.budget.is_exhausted()
    }

    /// A budget for what is left.
    pub fn rest(&self) -> Budget {
        self.budget.child(self.units.saturating_sub(self.budget.spent()))
    }
}
