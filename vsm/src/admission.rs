//! Whether an instance of one version of a machine fits the proof of another. It is public only for the
//! `vsm` command.

use std::sync::{Arc, OnceLock, mpsc};

use tokio::sync::oneshot;
use vsm_core::Machine;
use vsm_core::eval::{self, Configuration};
use vsm_engine::engine::Admission;
use vsm_prove::Options;

type Query = (Configuration, oneshot::Sender<Result<(), String>>);

/// It takes the proof's inductive invariant, which costs more than the verdict, so that is found on first use.
pub fn by_proof(machine: Arc<Machine>, mut options: Options) -> Admission {
    options.warns = false;
    let prover = OnceLock::new();
    Arc::new(move |configuration| {
        let (verdict, heard) = oneshot::channel();
        prover
            .get_or_init(|| spawn_prover(machine.clone(), options.clone()))
            .send((configuration, verdict))
            .ok();
        Box::pin(async {
            heard.await.unwrap_or_else(|_| Err("the prover failed on the new version".to_owned()))
        })
    })
}

/// For a machine that is served unproved. Its properties are checked at every step, from a start that keeps them.
pub fn by_invariants(machine: Arc<Machine>) -> Admission {
    Arc::new(move |configuration| {
        Box::pin(std::future::ready(eval::check_invariants(&machine, &configuration)))
    })
}

/// A proof borrows its machine, so a thread holds both for as long as anyone may ask.
fn spawn_prover(machine: Arc<Machine>, options: Options) -> mpsc::Sender<Query> {
    let (sender, queries) = mpsc::channel::<Query>();
    std::thread::spawn(move || {
        let Ok(mut proof) = vsm_prove::prove(&machine, &options.with_invariant()) else { return };
        for (configuration, verdict) in queries {
            verdict.send(proof.admits(&configuration)).ok();
        }
    });
    sender
}
