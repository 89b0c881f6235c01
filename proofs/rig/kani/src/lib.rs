//! As much of Kani's library as the harnesses use, for running them as ordinary programs.
//!
//! Where Kani considers every value, [`any`] reads the next scalars of a [`Tape`]. So a run can show that a
//! harness fails, and never that it holds.

pub mod driver;

use std::cell::{Cell, RefCell};
use std::panic::{UnwindSafe, catch_unwind, resume_unwind};

pub use kani_macros::{Arbitrary, proof};

pub type Tape = Vec<i128>;

thread_local! {
    static TAPE: RefCell<std::vec::IntoIter<i128>> = RefCell::default();
    static IS_COVERED: Cell<bool> = const { Cell::new(false) };
}

pub trait Arbitrary {
    fn any() -> Self;
    /// Appends the scalars from which `any` would make this value.
    fn record(&self, tape: &mut Tape);
}

/// Why a run did not get to its end.
enum Stop {
    /// An assumption is false.
    Excluded,
    Failed(String),
}

pub fn any<T: Arbitrary>() -> T {
    T::any()
}

pub fn assume(condition: bool) {
    if !condition {
        resume_unwind(Box::new(Stop::Excluded));
    }
}

pub fn cover(condition: bool) {
    IS_COVERED.set(IS_COVERED.get() || condition);
}

#[macro_export]
macro_rules! cover {
    ($condition:expr) => {
        $crate::cover($condition)
    };
}

/// Gives what `code` returns, and whether it met a cover check.
fn play<T>(tape: &[i128], code: impl FnOnce() -> T + UnwindSafe) -> Result<(T, bool), Stop> {
    TAPE.set(Vec::from(tape).into_iter());
    IS_COVERED.set(false);
    catch_unwind(code).map(|value| (value, IS_COVERED.get())).map_err(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        message.map_or(Stop::Excluded, |message| Stop::Failed(message.to_owned()))
    })
}

impl Arbitrary for i128 {
    fn any() -> Self {
        TAPE.with_borrow_mut(Iterator::next).unwrap_or_else(|| panic!("the tape is too short"))
    }

    fn record(&self, tape: &mut Tape) {
        tape.push(*self);
    }
}

impl Arbitrary for i64 {
    fn any() -> Self {
        i128::any().clamp(Self::MIN.into(), Self::MAX.into()) as Self
    }

    fn record(&self, tape: &mut Tape) {
        tape.push((*self).into());
    }
}

impl Arbitrary for bool {
    fn any() -> Self {
        i128::any() % 2 != 0
    }

    fn record(&self, tape: &mut Tape) {
        tape.push((*self).into());
    }
}

impl<T: Arbitrary, const N: usize> Arbitrary for [T; N] {
    fn any() -> Self {
        std::array::from_fn(|_| T::any())
    }

    fn record(&self, tape: &mut Tape) {
        self.iter().for_each(|item| item.record(tape));
    }
}
