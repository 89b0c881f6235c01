//! The prover and explorer of vsm machines.
