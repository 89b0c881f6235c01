//! An instance as a person is shown it: its data, its history, and what they can do about it.

use maud::{Markup, html};
use vsm_core::form::label;
use vsm_core::show::visible;
use vsm_engine::driver::{Pending, PendingKind};
use vsm_engine::engine::{Caller, Error, LogEntry, OutcomeKind};
use vsm_engine::store::PAGE_SIZE;

use super::layout::{Page, Tone, moment, notice, sentence, text, token, value};
use super::session::Session;
use crate::web::Site;
use crate::web::access::has_role;

const MOST_STEPS_SHOWN: usize = 50;

/// The instance's page with `top` at its head; `None` if the person may not reach it.
pub(super) async fn page(
    site: &Site,
    session: &Session,
    id: &str,
    top: &Markup,
) -> Result<Option<Page>, Error> {
    let status = site.engine.status(&session.person, id).await?;
    let found = if status.is_ok() { site.engine.load(id).await? } else { None };
    let Some(instance) = found else { return Ok(None) };
    let (machine, sees_hidden) = (&instance.machine().name, session.person.sees_hidden(instance.machine()));
    let journal = site.engine.log(id, (instance.sequence + 1 - PAGE_SIZE as i64).max(1)).await?;
    let steps: Vec<_> = journal.iter().rev().filter(|entry| entry.is_step()).take(MOST_STEPS_SHOWN).collect();
    let is_whole = steps.last().is_some_and(|oldest| oldest.call.as_deref() == Some("start"));
    let content = html! {
        .row { h1 { (machine) } span.state { (status.state.as_deref().unwrap_or_default()) } }
        p.faint.about { "Started by " (visible(&instance.owner)) " · " code { (id) } }
        @if let Some(obstruction) = &status.obstruction { (notice(Tone::Bad, &sentence(&obstruction.message))) }
        (top)
        @if !status.data.members().is_empty() { h2 { "Data" } .card.data { (value(&status.data)) } }
        @if !status.established.members().is_empty() {
            h2 { "Established" }
            .card.data {
                dl {
                    @for (name, held) in status.established.members() {
                        div { dt { (name) } dd { @if held.members().is_empty() { "yes" } @else { (value(held)) } } }
                    }
                }
            }
        }
        h2 { "History" }
        ol.card.history { @for entry in steps { (step(entry, &session.person, sees_hidden)) } }
        @if !is_whole { p.faint { "Earlier steps are not shown." } }
    };
    Ok(Some(Page::new(machine, Some(session), content)))
}

fn step(entry: &LogEntry, viewer: &Caller, sees_hidden: bool) -> Markup {
    let [call, caller, role] =
        [&entry.call, &entry.caller, &entry.role].map(|it| it.as_deref().unwrap_or_default());
    // What the host or another role passed in may have become hidden data.
    let is_theirs = caller == viewer.name && matches!(role, "agent" | "user");
    let arguments =
        entry.json.get("args").filter(|args| !args.members().is_empty() && (is_theirs || sees_hidden));
    html! {
        li {
            .row {
                strong { (label(&visible(call))) }
                @match entry.outcome {
                    Some(OutcomeKind::Ok) | None => span.faint { "→ " (entry.state) },
                    Some(outcome) => span.refused {
                        (outcome.as_str())
                        @if let Some(code) = &entry.code { ": " (code.replace('_', " ")) }
                    },
                }
            }
            @if let Some(arguments) = arguments { .arguments { (value(arguments)) } }
            .faint { (visible(caller)) @if !role.is_empty() { " as " (visible(role)) } " · " (moment(&entry.at)) }
        }
    }
}

/// What waits for the person on one instance.
pub(super) fn offers(session: &Session, pending: &[Pending]) -> Markup {
    let is_theirs = |step: &&Pending| {
        matches!(step.kind, PendingKind::Step | PendingKind::Link)
            && step.by.iter().any(|role| has_role(&session.person, role))
    };
    let (prompted, bare): (Vec<_>, Vec<_>) =
        pending.iter().filter(is_theirs).partition(|step| step.has_own_prompt);
    html! {
        @for waiting in pending {
            @match (waiting.kind, waiting.url.as_deref().filter(|url| url.starts_with("https://") || url.starts_with("http://"))) {
                (PendingKind::Confirmation | PendingKind::Form, _) => section.card.ask {
                    p.prompt { (text(&waiting.prompt)) }
                    .actions { a.button.primary href={ "/inbox/" (waiting.id) } { "Answer" } }
                },
                (PendingKind::Link, Some(url)) if has_role(&session.person, "user") => section.card.ask {
                    p.prompt { (text(&waiting.prompt)) }
                    p.hint { code { (visible(url)) } }
                    .actions { a.button.primary href=(url) target="_blank" rel="noopener noreferrer" { "Open the link" } }
                },
                _ => {},
            }
        }
        @for step in prompted { section.card.ask { p.prompt { (text(&step.prompt)) } .actions { (button(session, step)) } } }
        @if !bare.is_empty() {
            section.card.ask { p.prompt { "Your decision" } .actions { @for step in bare { (button(session, step)) } } }
        }
    }
}

/// With the revision that the page shows, so that nobody approves what they have not seen.
fn button(session: &Session, step: &Pending) -> Markup {
    html! {
        form method="post" action={ "/inbox/" (step.id) } {
            (token(session))
            input type="hidden" name="call" value=(step.call);
            input type="hidden" name="revision" value=[step.revision];
            button { (label(&step.call)) }
        }
    }
}
