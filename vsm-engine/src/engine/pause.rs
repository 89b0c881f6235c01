//! Where the evaluator has stopped, and what a person would be agreeing to there.

use vsm_core::model::EffectId;
use vsm_core::{Value, eval};

/// All queries have been answered.
pub(super) enum Pause {
    Ended(eval::Outcome),
    Confirm(Vec<String>, Option<(EffectId, Vec<Value>)>),
    Effect(EffectId, Vec<Value>),
}

/// The texts to confirm, and the effect with its arguments.
type Proposal<'p> = (&'p [String], Option<(EffectId, &'p [Value])>);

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

/// Whether a step proposes the same at two times, except for arguments that are the time itself.
pub(super) fn only_time_differs((earlier, then): (&Pause, i64), (later, now): (&Pause, i64)) -> bool {
    let (then, now) = (Value::Number(then.into()), Value::Number(now.into()));
    let is_same = |(old, new): (&Value, &Value)| old == new || (*old == then && *new == now);
    match earlier.proposal().zip(later.proposal()) {
        Some(((old_texts, Some((old_id, old))), (texts, Some((id, new))))) => {
            old_texts == texts && old_id == id && old.iter().zip(new).all(is_same)
        }
        _ => false,
    }
}
