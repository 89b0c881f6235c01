//! The typed model of a vsm machine and its evaluator.
