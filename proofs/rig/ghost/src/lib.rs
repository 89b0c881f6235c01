//! Takes the place of `vstd`, whose own specifications only Verus can compile.
#![cfg(verus_keep_ghost)]

pub mod prelude {
    pub use verus_builtin::*;
    pub use verus_builtin_macros::verus;

    /// What `array[position]` becomes in a specification. It is all that the models need of `vstd` itself.
    pub trait Indexed<T> {
        fn spec_index(&self, _position: int) -> T {
            panic!("specifications are never run")
        }
    }

    impl<T, const N: usize> Indexed<T> for [T; N] {}
}
