//! How a call ended, for the person who answered.

use maud::{Markup, html};
use vsm_core::Type;
use vsm_core::eval::RefusalCode;
use vsm_core::form::label;
use vsm_core::show::in_words;
use vsm_engine::engine::{NoAnswer, Outcome, Report};

use super::layout::{Tone, notice, sentence};
use super::values;

pub(super) const MOVED_ON: &str =
    "Things have moved on since you opened the page, so this form changed nothing.";

/// What the person did.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Deed<'d> {
    Agreed,
    Declined,
    FilledIn,
    /// They took this step of their own.
    Chose(&'d str),
}

/// Only a yes is green. Whether a step or a form says yes or no is for its machine to know.
pub(super) fn tell(report: &Report, deed: Deed<'_>, reply_type: Option<&Type>) -> Markup {
    let state = report
        .state
        .as_deref()
        .map(|state| format!(" It is now in {}.", in_words(state)))
        .unwrap_or_default();
    let (tone, message) = match (&report.outcome, report.person(), deed) {
        (_, Some(NoAnswer::Declined), Deed::Declined) => {
            (Tone::No, "You said no, and nothing has changed.".to_owned())
        }
        (_, Some(NoAnswer::Declined), _) => {
            (Tone::Bad, "It had been declined already, so nothing was done.".to_owned())
        }
        (Outcome::Ok { .. }, _, Deed::Declined) => {
            (Tone::Bad, "Your no came too late: it had been agreed to already.".to_owned())
        }
        (Outcome::Ok { failed: Some(failure), .. }, ..) => {
            (Tone::Bad, format!("It was tried, and failed: {failure}"))
        }
        (Outcome::Ok { .. }, _, Deed::Agreed) => (Tone::Good, "Done.".to_owned()),
        (Outcome::Ok { .. }, _, Deed::FilledIn) => (Tone::Plain, format!("Your answers were taken.{state}")),
        (Outcome::Ok { .. }, _, Deed::Chose(call)) => {
            (Tone::Plain, format!("You chose {}.{state}", label(call)))
        }
        (outcome, Some(NoAnswer::AwaitingApproval), _) => {
            (Tone::Plain, format!("Your answer is recorded. {}", sentence(outcome.message())))
        }
        (_, Some(NoAnswer::Replayed), _) => (Tone::Plain, "That had been answered already.".to_owned()),
        _ if report.code() == Some(RefusalCode::Conflict) => (Tone::Bad, MOVED_ON.to_owned()),
        (outcome, ..) => (Tone::Bad, sentence(outcome.message())),
    };
    html! {
        (notice(tone, &message))
        @if let Outcome::Ok { reply: Some(reply), .. } = &report.outcome && !reply.is_null() {
            .card.data.result { h2 { "Result" } (values::value(reply, reply_type)) }
        }
    }
}
