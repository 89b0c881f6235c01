//! The page of `host`: the doubts to settle, and the instances by state, each of which leads to its journal.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use axum::response::Redirect;
use maud::{Markup, html};
use vsm_core::show::{in_words, visible};
use vsm_core::{Json, Type};
use vsm_engine::engine::{Caller, Error, Resolution};
use vsm_engine::operations::{EffectStatus, Selection, Summary};

use super::layout::{Page, Place, Tone, address, moment_at, notice, sentence, tabs, text, token};
use super::sent::{self, Sent, Shown};
use super::{Visit, values};
use crate::web::access::has_role;
use crate::web::{Problem, Site};

pub(super) const PATH: &str = "/inbox/operations";
const MOST_LISTED: usize = 50;

/// The page shows hidden data and hosts' words, which are never for someone at a client.
pub(super) fn is_one(person: &Caller) -> bool {
    has_role(person, "host") && !has_role(person, "user")
}

pub(super) async fn show(
    State(site): State<Arc<Site>>,
    Extension(visit): Extension<Visit>,
) -> Result<Page, Page> {
    if !is_one(&visit.session.person) {
        return Err(Page::missing(&visit.session));
    }
    let told = match Sent::of(&site, &visit).await? {
        Sent::UnderWay => return Ok(Page::under_way(&visit.session)),
        Sent::Done(told) => told,
        Sent::Nothing => Shown::default(),
    };
    let content = match visit.query.get("machine").zip(visit.query.get("state")) {
        Some((machine, state)) => in_state(&site, &visit, machine, state).await?,
        None => overview(&site, &visit, &told).await?,
    };
    Ok(Page::new(
        "Operations",
        Some(&visit.session),
        html! { (tabs(&visit.session, Place::Operations)) (content) },
    ))
}

pub(super) async fn resolve(
    State(site): State<Arc<Site>>,
    Extension(visit): Extension<Visit>,
) -> Result<Redirect, Page> {
    if !is_one(&visit.session.person) {
        return Err(Page::missing(&visit.session));
    }
    Ok(sent::once(site, visit, PATH, |site, visit| async move { settle(&site, &visit).await }).await?)
}

async fn overview(site: &Site, visit: &Visit, told: &Shown) -> Result<Markup, Error> {
    let (all, mut counts, mut damaged) = (Selection::default(), BTreeMap::<_, u64>::new(), 0);
    let (mut instances, mut in_doubt, mut stranded) =
        (site.engine.instances(&all), ShortList::default(), ShortList::default());
    while let Some(summary) = instances.next().await? {
        let Ok(summary) = summary else {
            damaged += 1;
            continue;
        };
        *counts.entry((summary.machine.clone(), summary.is_finished, summary.state.clone())).or_default() +=
            1;
        for effect in summary.effects.iter().filter(|it| it.doubt.is_some()) {
            // A form that came back with a mistake stands in the place of the blank one.
            let is_retyped = told.asks_about.as_ref() == Some(&effect.idempotency_key);
            in_doubt.push(|| {
                if is_retyped { told.html() } else { doubt(site, visit, &summary, effect, html! {}) }
            });
        }
        if summary.is_stranded() {
            stranded.push(|| row(&summary));
        }
    }
    Ok(html! {
        h1 { "Operations" }
        @if told.asks_about.is_none() { (told.html()) }
        @if damaged > 0 { (notice(Tone::Bad, &format!("{damaged} instances cannot be read. `vsm instances` names them."))) }
        h2 { "Effects in doubt" }
        @if in_doubt.shown.is_empty() { p.faint { "None." } }
        (in_doubt.all("vsm instances --in-doubt"))
        @if !stranded.shown.is_empty() { h2 { "Stranded" } .waiting { (stranded.all("vsm instances --stranded")) } }
        h2 { "Instances by state" }
        table.card {
            thead { tr { th scope="col" { "Machine" } th scope="col" { "State" } th scope="col" { "Instances" } } }
            tbody {
                @for ((machine, _, state), count) in &counts {
                    tr {
                        td { (in_words(machine)) }
                        td { a href=(address(PATH, [("machine", Some(&**machine)), ("state", Some(state))])) { (in_words(state)) } }
                        td { (count) }
                    }
                }
            }
        }
    })
}

async fn in_state(site: &Site, visit: &Visit, machine: &str, state: &str) -> Result<Markup, Error> {
    let mut selection = Selection::default().machine(visible(machine)).state(state);
    selection.after = visible(visit.query.get("after").unwrap_or_default());
    let (mut instances, mut found) = (site.engine.instances(&selection), Vec::new());
    while found.len() <= MOST_LISTED
        && let Some(summary) = instances.next().await?
    {
        found.extend(summary);
    }
    let last = found.get(MOST_LISTED).and(found.get(MOST_LISTED - 1));
    Ok(html! {
        h1 { (visible(&in_words(machine))) ": " (visible(&in_words(state))) }
        @if found.is_empty() { p.card.empty { "No instance is in this state." } }
        .waiting { @for summary in found.iter().take(MOST_LISTED) { (row(summary)) } }
        @if let Some(last) = last {
            a.button rel="next" href=(address(PATH, [("machine", Some(machine)), ("state", Some(state)), ("after", Some(&last.id))])) { "Next" }
        }
    })
}

fn row(summary: &Summary) -> Markup {
    html! {
        a.card href={ "/inbox/" (summary.id) } {
            span.asks { (in_words(&summary.machine)) " of " (visible(&summary.owner)) ", in " (in_words(&summary.state)) }
            @for timer in &summary.refused_timers { span.refused { "The timer " (timer) " was refused. " } }
            @if summary.needs_migration { span.refused { "It needs " code { "vsm migrate" } ". " } }
            @if summary.is_ahead() { span.refused { "Its time is ahead; see " code { "vsm rewind" } ". " } }
            span.faint { (summary.id) " · " (moment_at(summary.stepped_at)) }
        }
    }
}

fn doubt(site: &Site, visit: &Visit, summary: &Summary, effect: &EffectStatus, problem: Markup) -> Markup {
    let declared = site
        .engine
        .machine_named(&summary.machine)
        .and_then(|it| it.effects.iter().find(|it| it.name == effect.name));
    let parameters: Vec<_> = declared.iter().flat_map(|it| &it.parameters).map(|it| &it.field).collect();
    let (key, typed) = (&effect.idempotency_key, |name| visit.submitted.get(name).unwrap_or_default());
    html! {
        form.card.ask method="post" action=(PATH) {
            (token(&visit.session))
            input type="hidden" name="instance" value=(summary.id);
            input type="hidden" name="key" value=(key);
            p.prompt { "Did " (effect.name) " happen for " (visible(&summary.owner)) "?" }
            (problem)
            p { (text(&sentence(effect.doubt.as_deref().unwrap_or_default()))) }
            .data { (values::members(effect.arguments.members(), &parameters)) }
            p.hint { "Ask the host about the key " code { (key) } ", and make sure that the request has ended there. " a href={ "/inbox/" (summary.id) } { "Its journal" } }
            @for (name, title) in [("result", "If it happened: its result"), ("why", "If it did not: how you know")] {
                @if name == "why" || declared.is_none_or(|it| it.result.is_some()) {
                    .field {
                        label for={ (name) (key) } { (title) }
                        // Unlike a line, it is not sent by Enter, which would press the first button.
                        textarea id={ (name) (key) } name=(name) rows="1" { "\n" (typed(name)) }
                    }
                }
            }
            .actions { button name="happened" value="yes" { "It happened" } button name="happened" value="no" { "It did not happen" } }
        }
    }
}

async fn settle(site: &Site, visit: &Visit) -> Result<Shown, Problem> {
    let [id, key, result, why] =
        ["instance", "key", "result", "why"].map(|name| visit.submitted.get(name).unwrap_or_default().trim());
    let (summary, instance) = (site.engine.summary_of(id).await?, site.engine.load(id).await?);
    let effect = summary
        .as_ref()
        .and_then(|it| it.effects.iter().find(|it| it.idempotency_key == key && it.doubt.is_some()));
    let (Some(summary), Some(instance), Some(effect)) = (&summary, instance, effect) else {
        return Ok(Shown::new(notice(
            Tone::Bad,
            "That doubt had been settled already, so this form changed nothing.",
        )));
    };
    let wanted =
        instance.machine().effects.iter().find(|it| it.name == effect.name).and_then(|it| it.result.as_ref());
    let (outcome, told) = match (visit.submitted.get("happened"), wanted.map(Type::base)) {
        (Some("yes"), None) => (Ok(Json::Null), "Settled: it happened."),
        (Some("yes"), Some(Type::Text(_))) if !result.is_empty() => {
            (Ok(result.into()), "Settled: it happened.")
        }
        (Some("yes"), _) => (
            Ok(Json::parse(result).unwrap_or_else(|_| (!result.is_empty()).then_some(result).into())),
            "Settled: it happened.",
        ),
        (Some("no"), _) => (Err(why.to_owned()), "Settled: it did not happen."),
        _ => return Ok(Shown::new(notice(Tone::Bad, "That form is incomplete, so nothing has changed."))),
    };
    let resolution = Resolution {
        key: Some(key.to_owned()),
        outcome,
        operator: visit.session.person.name.clone(),
        is_forced: false,
    };
    match site.engine.resolve(id, &resolution).await {
        Ok(_) => Ok(Shown::new(notice(Tone::Plain, told))),
        Err(Error::Impossible(problem)) => {
            let problem = notice(Tone::Bad, &sentence(problem.lines().next().unwrap_or_default()));
            Ok(Shown::new(doubt(site, visit, summary, effect, problem)).asking_about(key))
        }
        Err(error) => Err(error.into()),
    }
}

/// The first few of a list, and a count of the rest.
#[derive(Default)]
struct ShortList {
    shown: Vec<Markup>,
    left_out: u64,
}

impl ShortList {
    fn push(&mut self, draw: impl FnOnce() -> Markup) {
        if self.shown.len() < MOST_LISTED { self.shown.push(draw()) } else { self.left_out += 1 }
    }

    fn all(&self, command: &str) -> Markup {
        html! {
            @for each in &self.shown { (each) }
            @if self.left_out > 0 { p.faint { (self.left_out) " more follow these. " code { (command) } " lists them all." } }
        }
    }
}
