//! How hard, and by what means, to prove.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use vsm_core::Json;

use crate::budget::Budget;
use crate::solver::Outside;

#[derive(Clone)]
#[non_exhaustive]
pub struct Options {
    pub timeout: Option<Duration>,
    /// A limit in units of about a microsecond of one core. With no `timeout` and no outside solver, the same
    /// machine then always gets the same report.
    pub work: Option<u64>,
    /// By how many bytes the process may grow before the search ends.
    pub memory: Option<usize>,
    /// A list that can be longer than this is reasoned about as a whole, and unrolled only if that settles too little.
    pub longest_unrolled: usize,
    /// Has this solver decide the obligations, in place of checking the built-in solver's certificates.
    pub solver: Option<Outside>,
    /// Whether small machines may be settled by visiting every configuration.
    pub enumerates: bool,
    pub warns: bool,
    /// From an earlier [`Report::lemmas_to_keep`](crate::Report::lemmas_to_keep). They are tried first, and checked anew.
    pub recalled: Option<Arc<Json>>,
    /// Setting it ends the search, which then reports what it knows.
    pub cancel: Option<Arc<AtomicBool>>,
    pub on_progress: Option<Arc<dyn Fn(Progress) + Send + Sync>>,
    pub(crate) wants_invariant: bool,
    /// Ends at the first refutation, and does not look for a shorter one.
    pub(crate) stops_at_refutation: bool,
}

#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    pub settled: usize,
    pub properties: usize,
    /// Every run of at most this many steps has been ruled out as a counterexample.
    pub searched_length: usize,
    pub lemmas: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            timeout: Some(Self::DEFAULT_TIMEOUT),
            work: None,
            memory: None,
            longest_unrolled: 8,
            solver: None,
            enumerates: true,
            warns: true,
            recalled: None,
            cancel: None,
            on_progress: None,
            wants_invariant: false,
            stops_at_refutation: false,
        }
    }
}

impl Options {
    /// The budget of work where nobody has chosen one.
    pub const USUAL_WORK: u64 = 20_000_000;

    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(20);

    /// Limited by work alone, so that the report does not depend on timing.
    pub fn with_work(units: u64) -> Self {
        Self { timeout: None, work: Some(units), ..Self::default() }
    }

    /// Also finds a one-step inductive invariant that implies every proof, for exports and migrations.
    #[must_use]
    pub fn with_invariant(self) -> Self {
        Self { wants_invariant: true, ..self }
    }

    /// Unrolls every list, as the models for other verifiers need.
    #[must_use]
    pub fn unrolled(self) -> Self {
        Self { longest_unrolled: usize::MAX, ..self }
    }

    /// A budget that counts work without limiting it, and ends at the deadline or on cancellation.
    pub(crate) fn clock(&self) -> Budget {
        let mut budget = Budget::unlimited();
        if let Some(deadline) = self.timeout.and_then(|timeout| Instant::now().checked_add(timeout)) {
            budget = budget.with_deadline(deadline);
        }
        self.cancel.iter().fold(budget, |budget, flag| budget.with_cancel_flag(flag.clone()))
    }
}
