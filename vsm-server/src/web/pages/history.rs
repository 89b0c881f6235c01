//! An instance's journal, in words: its steps, and who answered each question and how.

use maud::{Markup, html};
use vsm_core::Machine;
use vsm_core::form::label;
use vsm_core::show::{in_words, visible};
use vsm_engine::engine::{
    Answered, Caller, Decision, Error, Instance, LogEntry, OutcomeKind, Said, Sequel, Via,
};
use vsm_engine::store::PAGE_SIZE;

use super::layout::{address, moment, sentence, text};
use super::{Visit, operator, values};
use crate::web::Site;

const MOST_SHOWN: usize = 50;

/// The latest first. An operator sees every entry, and others those with a step or an answer.
pub(super) async fn of(site: &Site, visit: &Visit, instance: &Instance) -> Result<Markup, Error> {
    let (viewer, before) =
        (&visit.session.person, visit.query.get("earlier").and_then(|it| it.parse::<i64>().ok()));
    let end = before.unwrap_or(i64::MAX).clamp(1, instance.sequence + 1);
    let first = (end - PAGE_SIZE as i64).max(1);
    let mut journal = site.engine.log(&instance.id, first).await?;
    journal.retain(|entry| entry.sequence < end);
    let (mut shown, mut seen) = (Vec::new(), Vec::<Answered>::new());
    let mut earlier =
        journal.first().map(|entry| entry.sequence).filter(|&oldest| oldest == first && oldest > 1);
    for mut entry in journal.into_iter().rev() {
        if shown.len() == MOST_SHOWN {
            earlier = Some(entry.sequence + 1);
            break;
        }
        // Each entry of a call repeats the answers before it.
        entry.answers.retain(|answer| !seen.contains(answer));
        seen.extend(entry.answers.iter().cloned());
        if entry.is_step() || !entry.answers.is_empty() || operator::is_one(viewer) {
            shown.push(step(&entry, viewer, instance.machine()));
        }
    }
    let path = format!("/inbox/{}", instance.id);
    Ok(html! {
        h2 #history { "History" }
        @if !shown.is_empty() { ol.card.history { @for entry in shown { (entry) } } }
        @if let Some(earlier) = earlier {
            p { a href={ (address(&path, [("earlier", Some(&*earlier.to_string()))])) "#history" } { "Earlier steps" } }
        }
    })
}

/// `mia said yes`.
pub(super) fn verdict(answer: &Answered, call: &str) -> Markup {
    html! {
        strong.verdict.yes[answer.said == Said::Yes].no[answer.said == Said::No] {
            (visible(&answer.by))
            @match answer.said {
                Said::Yes => " said yes",
                Said::No => " said no",
                Said::Form => " filled in the form",
                Said::Step => { " chose " (label(&visible(call))) },
            }
        }
    }
}

pub(super) fn reason(answer: &Answered) -> Markup {
    html! { @if let Some(reason) = &answer.reason { span.reason { "Reason: " (text(reason)) } } }
}

pub(super) fn sequel(decision: &Decision) -> Markup {
    html! {
        @match decision.sequel {
            _ if decision.answer.said == Said::No => {},
            Sequel::Taken => {},
            Sequel::UnderWay => span.faint { "It is being carried out." },
            Sequel::PassedOn => span.faint { "Someone else was asked next." },
            Sequel::InDoubt => span.refused { "Its outcome is unknown." },
            Sequel::NotTaken => span.refused { "It did not go through." },
        }
    }
}

pub(super) fn circumstances(answer: &Answered) -> Markup {
    html! { span.faint { "as " (visible(&answer.role)) (via(answer)) " · " (moment(&answer.at)) } }
}

fn via(answer: &Answered) -> &'static str {
    match answer.via {
        Some(Via::Client) => ", at the agent's client",
        Some(Via::Inbox) => ", in the inbox",
        Some(Via::Command) => ", on the command line",
        None => "",
    }
}

fn step(entry: &LogEntry, viewer: &Caller, machine: &Machine) -> Markup {
    let [call, caller, role] =
        [&entry.call, &entry.caller, &entry.role].map(|it| it.as_deref().unwrap_or_default());
    let (sees_hidden, transition) =
        (viewer.sees_hidden(machine), machine.transition_named(call).map(|id| &machine[id]));
    // What the host or another role passed in may have become hidden data.
    let is_theirs = caller == viewer.name && matches!(role, "agent" | "user");
    let arguments =
        entry.json.get("args").filter(|_| is_theirs || sees_hidden).map_or(&[][..], |args| args.members());
    let parameters: Vec<_> = transition.iter().flat_map(|it| &it.parameters).map(|it| &it.field).collect();
    let (own, asked): (Vec<_>, Vec<_>) = entry.answers.iter().partition(|answer| answer.said == Said::Step);
    let note = |name| {
        entry
            .json
            .get(name)
            .and_then(|it| it.as_str())
            .filter(|it| !it.is_empty() && operator::is_one(viewer))
    };
    let kind = entry.kind.to_string();
    html! {
        li {
            .row {
                strong { (label(&visible(if call.is_empty() { &kind } else { call }))) }
                @match (entry.outcome, entry.code.as_deref()) {
                    (Some(OutcomeKind::Ok), _) if entry.json.get("failed").is_some() => span.refused { "failed → " (in_words(&entry.state)) },
                    (Some(OutcomeKind::Ok), _) => span.faint { "→ " (in_words(&entry.state)) },
                    (_, Some("awaiting_person")) => span.faint { "waits for an answer" },
                    (_, Some("guard")) => span.refused { "refused" },
                    (Some(outcome), code) => span.refused { (code.unwrap_or(outcome.as_str()).replace('_', " ")) },
                    (None, _) => @if !call.is_empty() { span.faint { "begun" } },
                }
            }
            .arguments { (values::members(arguments, &parameters)) }
            @for answer in asked {
                .answer {
                    @if answer.may_be_read_by(viewer, caller, sees_hidden) { div { (text(&answer.text)) } }
                    .row { (verdict(answer, call)) (circumstances(answer)) }
                    (reason(answer))
                }
            }
            @for answer in own.iter().filter(|answer| answer.reason.is_some()) {
                .answer { .row { (verdict(answer, call)) } (reason(answer)) }
            }
            @if let Some(message) = note("message").or(note("reason")) { .faint { (text(&sentence(message))) } }
            .faint {
                @if !caller.is_empty() {
                    (visible(caller)) @if !role.is_empty() { " as " (visible(role)) } @for answer in &own { (via(answer)) } " · "
                }
                @if let Some(operator) = note("resolved_by") { "settled by " (visible(operator)) " · " }
                (moment(&entry.at))
                @if operator::is_one(viewer) { " · entry " (entry.sequence) }
            }
        }
    }
}
