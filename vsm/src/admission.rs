//! Whether an instance of one version of a machine fits the proof of another. It is public only for the
//! `vsm` command.

use std::sync::{Arc, OnceLock, mpsc};

use tokio::sync::oneshot;
use vsm_core::Machine;
use vsm_core::eval::Configuration;
use vsm_engine::engine::{Admission, Misfit};
use vsm_prove::Options;

type Query = (Vec<Configuration>, oneshot::Sender<Result<(), Misfit>>);

/// It takes the proof's inductive invariant, which costs more than the verdict, so that is found on first use.
pub fn by_proof(machine: Arc<Machine>, mut options: Options) -> Admission {
    options.warns = false;
    let prover = OnceLock::new();
    Admission {
        is_proof: true,
        check: Arc::new(move |configurations| {
            let (verdict, heard) = oneshot::channel();
            let prover = prover.get_or_init(|| spawn_prover(machine.clone(), options.clone()));
            prover.send((configurations, verdict)).ok();
            Box::pin(async {
                heard.await.unwrap_or_else(|_| Err((0, "the prover failed on this version".to_owned())))
            })
        }),
    }
}

/// For a machine that is served unproved.
pub fn by_invariants(machine: Arc<Machine>) -> Admission {
    Admission::by_invariants(machine)
}

/// A proof borrows its machine, so a thread holds both for as long as anyone may ask.
fn spawn_prover(machine: Arc<Machine>, options: Options) -> mpsc::Sender<Query> {
    let (sender, queries) = mpsc::channel::<Query>();
    std::thread::spawn(move || {
        let Ok(mut proof) = vsm_prove::prove(&machine, &options.with_invariant()) else { return };
        for (configurations, verdict) in queries {
            verdict.send(proof.admits_all(&configurations)).ok();
        }
    });
    sender
}
