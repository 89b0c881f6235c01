//! Where the evaluator has stopped, and what a person would be agreeing to there.

use vsm_core::eval::Confirmation;
use vsm_core::model::EffectId;
use vsm_core::time::parse_time;
use vsm_core::{Value, eval};

/// All queries have been answered.
pub(super) enum Pause {
    Ended(eval::Outcome),
    Confirm(Vec<Confirmation>, Option<(EffectId, Vec<Value>)>),
    Effect(EffectId, Vec<Value>),
}

/// The texts to confirm, and the effect with its arguments.
type Proposal<'p> = (&'p [Confirmation], Option<(EffectId, &'p [Value])>);

impl Pause {
    /// `None` if the step does not go ahead.
    pub fn proposal(&self) -> Option<Proposal<'_>> {
        match self {
            Self::Confirm(texts, effect) => {
                Some((&texts[..], effect.as_ref().map(|(id, all)| (*id, &all[..]))))
            }
            Self::Effect(id, arguments) => Some((&[][..], Some((*id, &arguments[..])))),
            Self::Ended(eval::Outcome::Ok(_)) => Some((&[][..], None)),
            Self::Ended(_) => None,
        }
    }
}

/// Whether the two texts say the same, but for times that are `elapsed` milliseconds later in the second.
pub(super) fn only_time_differs(earlier: &str, later: &str, elapsed: i64) -> bool {
    // A time is written as in `2026-01-31T09:00:00.250Z`.
    let parts = |text| str::split_inclusive(text, |c: char| !c.is_ascii_digit() && !"-T:.".contains(c));
    let is_same = |(old, new): (&str, &str)| {
        old == new || parse_time(old, None).is_ok_and(|old| parse_time(new, None) == Ok(old + elapsed))
    };
    parts(earlier).count() == parts(later).count() && parts(earlier).zip(parts(later)).all(is_same)
}
