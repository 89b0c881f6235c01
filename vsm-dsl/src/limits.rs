//! The limits that keep compiling, evaluating and proving quick, and their recursion within a small stack.

/// The largest file that is read.
pub const MAX_FILE_BYTES: usize = 4 * 1024 * 1024;

/// The most files in one machine.
pub const MAX_FILES: usize = 1024;

/// How deep brackets, blocks and types may nest.
pub const MAX_NESTING: usize = 128;

/// How deep evaluation may go, counting each operator of a chain and the functions called on the way.
pub const MAX_EVALUATION_DEPTH: usize = 400;

/// How many definitions may wait on one another.
pub const MAX_PENDING_DEFINITIONS: usize = 1024;

/// The most values in one type, and the most rounds of nested loops, folds and calls.
pub const MAX_EXPANSION: u64 = 1_000_000;

/// The most characters in the constant of a test on text.
pub const MAX_PATTERN_LENGTH: usize = 4096;

/// The most characters that a `format` may give.
pub const MAX_FORMAT_LENGTH: usize = 16_000_000;

/// The most decimals for which a 1 still fits in 128 bits.
pub const MAX_DECIMALS: u8 = 38;

/// The most diagnostics shown for one machine.
pub const MAX_DIAGNOSTICS: usize = 100;
