//! The lists of what waits for a person, and of what has been decided.

use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use maud::{Markup, html};
use vsm_core::Machine;
use vsm_core::form::label;
use vsm_core::model::RoleId;
use vsm_core::show::{in_words, visible};
use vsm_engine::driver::Pending;
use vsm_engine::engine::{Decision, Fact, Tab};
use vsm_engine::inbox::{self, Item, Order, Query};

use super::history::{reason, sequel, verdict};
use super::layout::{Page, Place, address, moment, moment_at, tabs, text};
use super::{INBOX, Visit};
use crate::web::Site;

const ORDERS: [(&str, Order, &str); 3] = [
    ("oldest", Order::Oldest, "Oldest first"),
    ("newest", Order::Newest, "Newest first"),
    ("largest", Order::Largest, "Largest sum first"),
];
/// The part of the address that says what is listed.
const SETTINGS: [&str; 4] = ["tab", "search", "only", "order"];

pub(super) async fn show(
    State(site): State<Arc<Site>>,
    Extension(visit): Extension<Visit>,
) -> Result<Page, Page> {
    let query = read_query(&visit);
    let page = site.engine.inbox(&visit.session.person, &query).await?;
    let (place, heading) = match query.tab {
        Tab::Waiting => (Place::Waiting, "Waiting for you"),
        Tab::Decided => (Place::Decided, "Decided"),
    };
    let is_narrowed = !query.search.is_empty() || query.machine.is_some() || query.from.is_some();
    let content = html! {
        (tabs(&visit.session, place))
        h1 { (heading) }
        (filters(&site, &visit, &query))
        p.notice.bad #stale role="status" hidden { "The server cannot be reached, so this list may be out of date." }
        #items {
            @if page.items.is_empty() {
                p.card.empty {
                    @if is_narrowed { "Nothing matches. " a href=(address(INBOX, [("tab", visit.query.get("tab"))])) { "Show all" } }
                    @else if query.tab == Tab::Waiting { "Nothing is waiting for you." }
                    @else { "Nothing has been decided yet." }
                }
            }
            ul.waiting {
                @for item in &page.items {
                    li { @match item { Item::Waiting(pending) => (waiting(pending)), Item::Decided(decision) => (decided(decision)) } }
                }
            }
            (pager(&visit, &page))
        }
        script type="module" src="/inbox/live.js" {}
    };
    let title = match page.items.len() {
        _ if query.tab == Tab::Decided => heading.to_owned(),
        count if count == 0 || is_narrowed => "Inbox".to_owned(),
        count => format!("Inbox ({count}{})", if page.next.is_some() { "+" } else { "" }),
    };
    Ok(Page::new(&title, Some(&visit.session), content))
}

fn read_query(Visit { query, .. }: &Visit) -> Query {
    let given = |name| query.get(name).filter(|text| !text.is_empty());
    let tab = if given("tab") == Some("decided") { Tab::Decided } else { Tab::Waiting };
    let order = ORDERS.iter().find(|(name, ..)| given("order") == Some(name)).map(|(_, order, _)| *order);
    let mut only = given("only").into_iter().flat_map(|only| only.splitn(2, '.')).map(str::to_owned);
    Query {
        tab,
        search: given("search").unwrap_or_default().to_owned(),
        machine: only.next(),
        state: only.next(),
        order: order.unwrap_or(if tab == Tab::Decided { Order::Newest } else { Order::Oldest }),
        from: given("before").or(given("after")).map(str::to_owned),
        is_going_back: given("before").is_some(),
    }
}

fn filters(site: &Site, visit: &Visit, query: &Query) -> Markup {
    let option = |value: String, title: String| html! { option value=(value) selected[visit.query.get("only") == Some(&value)] { (title) } };
    html! {
        form.filters role="search" action=(INBOX) {
            @if query.tab == Tab::Decided { input type="hidden" name="tab" value="decided"; }
            input type="search" name="search" value=(query.search) aria-label="Search" placeholder="A name, an order, a sum…";
            select name="only" aria-label="Show" {
                option value="" { "Everything" }
                @for machine in site.engine.machines() {
                    @let name = in_words(&machine.name);
                    (option(machine.name.clone(), name.clone()))
                    @for state in waiting_states(machine, visit).filter(|_| query.tab == Tab::Waiting) {
                        (option(format!("{}.{state}", machine.name), format!("{name}: {}", in_words(state))))
                    }
                }
            }
            select name="order" aria-label="Order" {
                @for (name, order, title) in ORDERS { option value=(name) selected[order == query.order] { (title) } }
            }
            button { "Find" }
        }
    }
}

/// Those in which one of the person's roles has a step.
fn waiting_states<'m>(machine: &'m Machine, visit: &'m Visit) -> impl Iterator<Item = &'m str> {
    let is_theirs = |role: &RoleId| visit.session.person.roles.contains(&machine[*role].name);
    let has_step = move |&state: &_| {
        machine
            .transitions_from(state)
            .any(|id| machine[id].after.is_none() && machine[id].roles.iter().any(is_theirs))
    };
    machine.state_ids().filter(has_step).map(|state| machine[state].name.as_str())
}

fn waiting(pending: &Pending) -> Markup {
    html! {
        a.card href={ "/inbox/" (pending.id) } {
            span.asks { (text(&pending.summary)) }
            (facts_beside(&pending.summary, &pending.facts))
            span.faint {
                (in_words(&pending.machine))
                @if pending.is_question() { " · " (label(&pending.call)) }
                @else if let Some(state) = &pending.state { " · " (in_words(state)) }
                " · from " (visible(&pending.owner)) " · " (moment_at(pending.since))
            }
        }
    }
}

fn decided(decision: &Decision) -> Markup {
    let answer = &decision.answer;
    let content = html! {
        span.row { (verdict(answer, &decision.call)) (sequel(decision)) }
        span.asks { (text(&answer.text)) }
        (facts_beside(&answer.text, &answer.facts))
        (reason(answer))
        span.faint { (in_words(&decision.machine)) " · from " (visible(&decision.owner)) " · " (moment(&answer.at)) }
    };
    html! {
        @match answer.question.as_ref().or(decision.instance.as_ref()) {
            Some(id) => a.card href={ "/inbox/" (id) } { (content) },
            None => .card { (content) },
        }
    }
}

/// Those that the sentence leaves out.
fn facts_beside(sentence: &str, facts: &[Fact]) -> Markup {
    let words: Vec<_> =
        sentence.split_whitespace().map(|word| word.trim_end_matches([',', '.', '?', '!', ')'])).collect();
    let is_said = |fact: &&Fact| {
        if fact.value.starts_with('"') {
            sentence.contains(&fact.value)
        } else {
            words.contains(&&*fact.value)
        }
    };
    let facts: Vec<_> = facts.iter().filter(|fact| !is_said(fact)).cloned().collect();
    html! { @if !facts.is_empty() { span.facts { (text(&Fact::in_prose(&facts))) } } }
}

fn pager(visit: &Visit, page: &inbox::Page) -> Markup {
    let settings = SETTINGS.map(|name| (name, visit.query.get(name)));
    let to = |name, place| address(INBOX, settings.into_iter().chain([(name, Some(place))]));
    html! {
        @if page.previous.is_some() || page.next.is_some() {
            nav.actions aria-label="Pages" {
                @if let Some(place) = &page.previous { a.button rel="prev" href=(to("before", place.as_str())) { "Previous" } }
                @if let Some(place) = &page.next { a.button rel="next" href=(to("after", place.as_str())) { "Next" } }
            }
        }
    }
}
