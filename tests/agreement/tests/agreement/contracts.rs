//! The forms that a derived prop's check can take.

use vsm::{Established, Prop};

#[derive(Prop)]
#[prop(holds = String, check = |text| text.starts_with('a'))]
struct Closure;

#[derive(Prop)]
#[prop(holds = String, check = subject)]
struct Function;

/// It has the name of the derived function's parameter, and takes what a `String` dereferences to.
fn subject(text: &str) -> bool {
    text.starts_with('a')
}

#[test]
fn a_check_is_a_closure_or_a_function() {
    for (text, holds) in [("ab", true), ("ba", false)] {
        assert_eq!(Established::<Closure>::check(text.to_owned()).is_ok(), holds);
        assert_eq!(Established::<Function>::check(text.to_owned()).is_ok(), holds);
    }
}
