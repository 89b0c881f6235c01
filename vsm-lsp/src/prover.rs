//! Proves on a thread of its own. Machines take turns, since one proof already uses every core.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Sender};

use vsm_dsl::Compilation;
use vsm_prove::Options;

use crate::Event;
use crate::verdicts::Verdicts;

/// The evaluator recurses as deeply as the language's limits allow. Only what is used is ever touched.
const STACK_BYTES: usize = 64 * 1024 * 1024;

pub struct Prover {
    jobs: Sender<(Arc<Compilation>, Arc<AtomicBool>)>,
}

/// A claim on a proof. Dropping it abandons the proof.
pub struct Ticket(Arc<AtomicBool>);

pub struct Outcome {
    cancel: Arc<AtomicBool>,
    pub verdicts: Result<Verdicts, String>,
}

impl Prover {
    pub fn start(mut options: Options, events: Sender<Event>) -> io::Result<Self> {
        let (jobs, queue) = mpsc::channel();
        let prover = Self { jobs };
        std::thread::Builder::new().name("prover".to_owned()).stack_size(STACK_BYTES).spawn(move || {
            for (compilation, cancel) in queue.iter().filter(|(_, cancel)| !cancel.load(Ordering::Relaxed)) {
                let Some(machine) = &compilation.machine else { continue };
                options.cancel = Some(cancel.clone());
                let prove = || match vsm_prove::prove(machine, &options) {
                    Ok(report) => Ok(Verdicts::new(&report)),
                    Err(error) => Err(format!("{error}; {}", error.help())),
                };
                let verdicts = catch_unwind(AssertUnwindSafe(prove))
                    .unwrap_or_else(|_| Err("the prover failed, which is a defect in vsm".to_owned()));
                if events.send(Event::Proved(Outcome { cancel, verdicts })).is_err() {
                    break;
                }
            }
        })?;
        Ok(prover)
    }

    /// `None` if there is no valid machine to prove.
    pub fn submit(&self, compilation: &Arc<Compilation>) -> Option<Ticket> {
        compilation.machine.as_ref().filter(|_| !compilation.has_errors())?;
        let ticket = Ticket(Arc::default());
        self.jobs.send((compilation.clone(), ticket.0.clone())).ok()?;
        Some(ticket)
    }
}

impl Ticket {
    pub fn is_for(&self, outcome: &Outcome) -> bool {
        Arc::ptr_eq(&self.0, &outcome.cancel)
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}
