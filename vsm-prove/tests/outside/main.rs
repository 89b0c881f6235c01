//! Tests of the prover that need z3 and cvc5 on the `PATH`.

#![expect(clippy::unwrap_used, reason = "a test's helpers may panic as the test itself may")]

mod random_formulas;
