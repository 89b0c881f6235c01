//! The list of what waits for a person.

use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use maud::{Markup, html};
use vsm_core::form::label;
use vsm_core::show::visible;
use vsm_engine::driver::{Pending, PendingKind};

use super::Visit;
use super::layout::{Page, moment_at, text};
use crate::web::Site;

const MOST_SHOWN: usize = 200;

pub(super) async fn show(
    State(site): State<Arc<Site>>,
    Extension(visit): Extension<Visit>,
) -> Result<Page, Page> {
    let pending = site.engine.pending(&visit.session.person).await?;
    let groups: Vec<_> = pending.chunk_by(|one, next| one.id == next.id).collect();
    let content = html! {
        h1 { "Waiting for you" }
        @if groups.is_empty() { p.card.empty { "Nothing is waiting for you." } }
        ul.waiting {
            @for group in groups.iter().take(MOST_SHOWN) {
                @if let [first, ..] = group {
                    li {
                        a.card href={ "/inbox/" (first.id) } {
                            span.row {
                                strong { (first.machine) }
                                @if let Some(state) = &first.state { span.state { (state) } }
                            }
                            span.asks { (asks(group)) }
                            span.faint {
                                (visible(&first.owner)) " · " (moment_at(first.since))
                                @if let Some(id) = &first.instance { " · " (id.get(..10).unwrap_or(id)) }
                            }
                        }
                    }
                }
            }
        }
        @if groups.len() > MOST_SHOWN { p.faint { (groups.len() - MOST_SHOWN) " more will follow these." } }
    };
    let title = if groups.is_empty() { "Inbox".to_owned() } else { format!("Inbox ({})", groups.len()) };
    Ok(Page::new(&title, Some(&visit.session), content))
}

fn asks(group: &[Pending]) -> Markup {
    match group {
        [only] if only.kind != PendingKind::Step || only.has_own_prompt => text(&only.prompt),
        _ => text(&group.iter().map(|step| label(&step.call)).collect::<Vec<_>>().join(" · ")),
    }
}
