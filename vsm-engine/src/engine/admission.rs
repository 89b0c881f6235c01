//! Whether instances that did not get where they are by a machine's steps may go on under its proof.

use std::pin::Pin;
use std::sync::Arc;

use vsm_core::Machine;
use vsm_core::eval::{self, Configuration};

/// The position of an instance that does not fit, and why.
pub type Misfit = (usize, String);

type Verdict = Pin<Box<dyn Future<Output = Result<(), Misfit>> + Send>>;

#[derive(Clone)]
pub struct Admission {
    /// Whether every property of the machine has been proved.
    pub is_proof: bool,
    /// It is given one instance, or all that share their data, with whole collections. It must accept only what
    /// satisfies the proof's inductive invariant, since that is all that the proof speaks of.
    pub check: Arc<dyn Fn(Vec<Configuration>) -> Verdict + Send + Sync>,
}

impl Admission {
    /// For a machine that is served unproved. Its properties are checked at every step, from a start that keeps them.
    pub fn by_invariants(machine: Arc<Machine>) -> Self {
        let check = move |all: Vec<Configuration>| -> Verdict {
            let check =
                |(position, each)| eval::check_invariants(&machine, each).map_err(|why| (position, why));
            Box::pin(std::future::ready(all.iter().enumerate().try_for_each(check)))
        };
        Self { is_proof: false, check: Arc::new(check) }
    }
}
