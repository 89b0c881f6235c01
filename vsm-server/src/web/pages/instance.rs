//! An instance as a person is shown it: what they can do about it, its data, its place on the graph and its history.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use maud::{Markup, html};
use vsm_core::Json;
use vsm_core::form::label;
use vsm_core::show::{in_words, visible};
use vsm_core::types::Field;
use vsm_engine::driver::{Pending, PendingKind};
use vsm_engine::engine::{Error, Fact, Instance, Report};

use super::layout::{Page, Tone, back_link, notice, sentence, text, token};
use super::session::Session;
use super::{Visit, fields, history, values};
use crate::web::Site;
use crate::web::access::has_role;

/// Of more values than this, only the key and the state's own stand before the buttons.
const MOST_LEADING_VALUES: usize = 8;

/// An instance that the person may reach.
pub(super) struct Seen {
    instance: Instance,
    /// With only the data that they may see.
    status: Report,
}

impl Seen {
    pub async fn of(site: &Site, session: &Session, id: Option<&str>) -> Result<Option<Self>, Error> {
        let Some(id) = id else { return Ok(None) };
        let status = site.engine.status(&session.person, id).await?;
        let found = if status.is_ok() { site.engine.load(id).await? } else { None };
        Ok(found.map(|instance| Self { instance, status }))
    }

    /// With `top` at its head. If that asks for something, it holds the [leading values](Self::leading_values).
    pub async fn page(
        &self,
        site: &Site,
        visit: &Visit,
        top: Markup,
        is_asking: bool,
    ) -> Result<Page, Error> {
        let (machine, status) = (self.instance.machine(), &self.status);
        let (name, state) = (in_words(&machine.name), status.state.as_deref().unwrap_or_default());
        let data = self.data(|member| !is_asking || !self.is_leading(member));
        let graph = vsm_review::Subject::unproved(machine).overview(machine.state_named(state)).svg();
        let content = html! {
            (back_link())
            .row { h1 { (name) } span.state { (in_words(state)) } }
            p.faint.about { "Started by " (visible(&self.instance.owner)) " · " code { (self.instance.id) } }
            @if let Some(obstruction) = &status.obstruction { (notice(Tone::Bad, &sentence(&obstruction.message))) }
            (top)
            @if !data.0.is_empty() { h2 { "Data" } .card.data { (data) } }
            @if !status.established.members().is_empty() { h2 { "Established" } .card.data { (self.established()) } }
            (history::of(site, visit, &self.instance).await?)
            // As an image, it keeps its styles to itself.
            @if let Ok(graph) = graph {
                h2 { "Where it stands" }
                .card.graph {
                    img src={ "data:image/svg+xml;base64," (STANDARD.encode(graph)) } alt={ "The states of " (name) ". It is in " (in_words(state)) "." };
                }
            }
        };
        Ok(Page::new(&name, Some(&visit.session), content))
    }

    /// Those that a decision is likeliest to rest on.
    pub fn leading_values(&self) -> Markup {
        let data = self.data(|member| self.is_leading(member));
        html! { @if !data.0.is_empty() { .data { (data) } } }
    }

    /// What waits for the person here. It is empty if nothing does.
    pub fn offers(&self, session: &Session, pending: &[Pending], reason: &str) -> Markup {
        let is_theirs = |step: &&Pending| {
            !step.is_question() && step.by.iter().any(|role| has_role(&session.person, role))
        };
        let steps: Vec<_> = pending.iter().filter(is_theirs).collect();
        html! {
            @for waiting in pending {
                @match (waiting.kind, &waiting.url) {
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
            @if let Some(first) = steps.first() {
                form.card.ask method="post" action={ "/inbox/" (first.id) } {
                    (token(session))
                    // So that nobody approves what they have not seen.
                    input type="hidden" name="revision" value=[first.revision];
                    @let facts = format!(": {}", Fact::in_prose(&first.facts));
                    p.prompt { (text(first.summary.strip_suffix(&facts).unwrap_or(&first.summary))) }
                    (self.leading_values())
                    @for step in steps.iter().filter(|step| step.has_own_prompt) {
                        p { strong { (label(&step.call)) ": " } (text(&step.prompt)) }
                    }
                    @if steps.iter().any(|step| step.by != ["user"]) { (fields::reason_box(reason)) }
                    .actions { @for step in &steps { button name="call" value=(step.call) { (label(&step.call)) } } }
                }
            }
        }
    }

    fn data(&self, is_wanted: impl Fn(&str) -> bool) -> Markup {
        let variables = self.instance.machine().variables.iter().map(|it| &it.field);
        let fields: Vec<_> = variables.chain(self.state_fields()).collect();
        let mut members: Vec<_> =
            self.status.data.members().iter().filter(|(name, _)| is_wanted(name)).collect();
        members.sort_by_key(|(name, _)| !self.is_key_or_field(name));
        values::members(members, &fields)
    }

    fn is_leading(&self, member: &str) -> bool {
        self.status.data.members().len() <= MOST_LEADING_VALUES || self.is_key_or_field(member)
    }

    fn is_key_or_field(&self, member: &str) -> bool {
        let keys = self.instance.machine().variables.iter().filter(|it| it.is_key).map(|it| &it.field);
        keys.chain(self.state_fields()).any(|field| field.json_name == member)
    }

    fn state_fields(&self) -> impl Iterator<Item = &Field> {
        let machine = self.instance.machine();
        let state = self.status.state.as_deref().and_then(|name| machine.state_named(name));
        state.into_iter().flat_map(|state| &machine[state].fields).map(|it| &it.field)
    }

    fn established(&self) -> Markup {
        let held = |(name, held): &(String, Json)| {
            let prop = self.instance.machine().props.iter().find(|prop| prop.name == *name);
            let fields: Vec<_> = prop.iter().flat_map(|prop| &prop.parameters).collect();
            html! { div { dt { (in_words(name)) } dd { @if held.members().is_empty() { "yes" } @else { (values::members(held.members(), &fields)) } } } }
        };
        html! { dl { @for prop in self.status.established.members() { (held(prop)) } } }
    }
}
