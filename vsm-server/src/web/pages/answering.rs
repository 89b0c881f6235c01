//! The page of an item: a stored question, or an instance with the person's own steps.

use std::sync::Arc;

use axum::Extension;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};
use vsm_core::eval::RefusalCode;
use vsm_core::form::label;
use vsm_core::model::Transition;
use vsm_core::show::{in_words, visible};
use vsm_engine::driver::{AnswerInterview, CallInterview, Interview, Pending, PromptOptions, is_question_id};
use vsm_engine::engine::{Caller, Decision, Report, Request, is_handle};

use super::instance::Seen;
use super::layout::{Page, Tone, back_link, notice, text};
use super::outcome::{self, Deed, MOVED_ON};
use super::rounds::{Round, Rounds, Surroundings, options};
use super::sent::{self, Sent, Shown};
use super::{Visit, history, values};
use crate::web::{Problem, Site};

struct Item<'i> {
    site: &'i Site,
    visit: &'i Visit,
    id: &'i str,
    /// What the person can answer here. It is read before the data: if the instance moves on in between, the buttons are
    /// for an earlier revision and are refused. The other way round, they would approve what was not shown.
    pending: Vec<Pending>,
}

pub(super) async fn show(
    State(site): State<Arc<Site>>,
    Path(id): Path<String>,
    Extension(visit): Extension<Visit>,
) -> Result<Response, Page> {
    let sent = Sent::of(&site, &visit).await?;
    let item = Item::open(&site, &visit, &id).await?;
    let page = match sent {
        Sent::UnderWay => Page::under_way(&visit.session),
        Sent::Done(form) if item.pending.iter().any(|it| form.asks_about.as_ref() == Some(&it.call)) => {
            item.page(&form).await?
        }
        Sent::Done(told) if told.asks_about.is_none() => return item.as_it_stands(Some(told)).await,
        _ => return item.as_it_stands(None).await,
    };
    Ok(page.into_response())
}

pub(super) async fn answer(
    State(site): State<Arc<Site>>,
    Path(id): Path<String>,
    Extension(visit): Extension<Visit>,
) -> Result<Redirect, Page> {
    if !is_handle(&id) {
        return Err(Page::missing(&visit.session));
    }
    let path = format!("/inbox/{id}");
    Ok(sent::once(site, visit, &path, |site, visit| async move {
        Item::open(&site, &visit, &id).await?.answer().await
    })
    .await?)
}

impl<'i> Item<'i> {
    async fn open(site: &'i Site, visit: &'i Visit, id: &'i str) -> Result<Self, Problem> {
        Ok(Self { site, visit, id, pending: site.engine.offered_on(&visit.session.person, id).await? })
    }

    fn person(&self) -> &Caller {
        &self.visit.session.person
    }

    /// With what the person is told about their last form, if anything.
    async fn as_it_stands(&self, told: Option<Shown>) -> Result<Response, Page> {
        let (engine, has_told, told) = (&self.site.engine, told.is_some(), told.unwrap_or_default());
        if !is_question_id(self.id) {
            let seen = self.seen(Some(self.id)).await?.ok_or_else(|| Page::missing(&self.visit.session))?;
            return Ok(self
                .with_offers(&seen, told.html(), &self.pending, told.reason)
                .await?
                .into_response());
        }
        let mut interview = AnswerInterview::new(engine, self.person(), self.id, options());
        if !self.pending.is_empty() {
            let form = self.conduct(&mut interview).await?;
            return Ok(self.page(&form.after(told.html())).await?.into_response());
        }
        let (decision, next) = (
            engine.decision_on(self.person(), self.id).await?,
            engine.question_in_place_of(self.person(), self.id).await?,
        );
        let subject = interview.subject().await?;
        let top = match (&decision, &next) {
            (Some(decision), _) => html! { (told.html()) (decided(decision)) },
            (None, Some(next)) if !has_told => {
                return Ok(Redirect::to(&format!("/inbox/{next}")).into_response());
            }
            (None, None) if subject.is_none() && told.instance.is_none() => {
                return Err(Page::missing(&self.visit.session));
            }
            _ if has_told => told.html(),
            _ => notice(
                Tone::Plain,
                "This question no longer waits: it was answered elsewhere, or things have changed.",
            ),
        };
        let instance = decision.and_then(|it| it.instance).or(subject.flatten()).or(told.instance);
        let pending = engine.offered_on(self.person(), instance.as_deref().unwrap_or_default()).await?;
        Ok(match self.seen(instance.as_deref()).await? {
            Some(seen) => self.with_offers(&seen, top, &pending, None).await?,
            None => self.bare_page(html! { (top) @if let Some(next) = next { a.button.primary href={ "/inbox/" (next) } { "Answer the next question" } } }),
        }
        .into_response())
    }

    async fn answer(&self) -> Result<Shown, Problem> {
        let (engine, submitted) = (&self.site.engine, &self.visit.submitted);
        let reason = submitted.reason()?;
        if is_question_id(self.id) {
            return self
                .conduct(&mut AnswerInterview::new(
                    engine,
                    self.person(),
                    self.id,
                    PromptOptions { reason, ..options() },
                ))
                .await;
        }
        let revision = submitted.get("revision").and_then(|number| number.parse().ok());
        let (Some(call), Some(_)) = (submitted.get("call"), revision) else {
            return Err(Problem::new(
                StatusCode::BAD_REQUEST,
                "that form is incomplete, so nothing has changed",
            ));
        };
        let request = Request {
            revision,
            reason,
            asks_arguments: true,
            ..Request::on(self.person().clone(), self.id, call)
        };
        self.conduct(&mut CallInterview::new(engine, request, options())).await
    }

    async fn conduct(&self, interview: &mut impl Interview<Output = Report>) -> Result<Shown, Problem> {
        let rounds = Rounds { site: self.site, visit: self.visit, path: &format!("/inbox/{}", self.id) };
        let (submitted, instance) =
            (&self.visit.submitted, self.pending.first().and_then(|it| it.instance.clone()));
        let report = match rounds.play(interview).await? {
            Round::Ask(question, sealed) => {
                let form = rounds.form(&question, &sealed, self.surroundings(instance.as_deref()).await?);
                return Ok(Shown::new(form).about(instance).asking_about(self.call()));
            }
            Round::Expired => return self.form_again("That form had expired, so nothing has changed.").await,
            Round::Done(report) if report.code() == Some(RefusalCode::Conflict) && submitted.has_fields() => {
                return self.form_again(MOVED_ON).await;
            }
            Round::Done(report) => report,
        };
        let deed = match submitted.get("call") {
            _ if submitted.get("decline").is_some() => Deed::Declined,
            Some(call) => Deed::Chose(call),
            None if submitted.has_fields() => Deed::FilledIn,
            None => Deed::Agreed,
        };
        let reply_type = self.transition().and_then(|it| it.reply.as_ref());
        let mut told = Shown::new(outcome::tell(&report, deed, reply_type));
        told.reason = submitted.reason()?.filter(|_| !report.is_ok() && report.person().is_none());
        Ok(told.about(instance.or(report.instance)))
    }

    /// Says why a form was not taken. If its call still waits, it comes again with what was typed.
    async fn form_again(&self, why: &str) -> Result<Shown, Problem> {
        let waiting = self
            .pending
            .iter()
            .find(|it| it.id == self.id && it.call == self.call() && !it.parameters.is_empty());
        let Some(waiting) = waiting.filter(|_| self.visit.submitted.get("round").is_some()) else {
            return Ok(Shown::new(notice(Tone::Bad, why)));
        };
        let mut visit = self.visit.clone();
        visit.submitted.set("round", None);
        visit
            .submitted
            .set("revision", waiting.revision.filter(|_| !waiting.is_question()).map(|it| it.to_string()));
        let again = Item { visit: &visit, pending: self.pending.clone(), ..*self };
        Ok(Box::pin(again.answer()).await?.after(notice(Tone::Bad, why)))
    }

    async fn surroundings(&self, instance: Option<&str>) -> Result<Surroundings, Problem> {
        let question = self.pending.first().filter(|_| is_question_id(self.id));
        let parameters: Vec<_> =
            self.transition().iter().flat_map(|it| &it.parameters).map(|it| &it.field).collect();
        let seen = self.seen(instance).await?;
        let values = html! {
            @if let Some(question) = question {
                @if question.is_approval() {
                    p.about {
                        strong { (visible(&question.owner)) } " asks to " (label(&question.call).to_lowercase()) " in "
                        (in_words(&question.machine)) ", and you are asked as " (question.by.join(", ")) "."
                    }
                }
                @if seen.is_none() {
                    @for fact in question.facts.iter().filter(|fact| !fact.is_sum) { p.about { (label(&fact.name)) ": " (text(&fact.value)) } }
                }
                @if !question.arguments.members().is_empty() {
                    h2 { "The call in full" } .data { (values::members(question.arguments.members(), &parameters)) }
                    @if seen.as_ref().is_some_and(|seen| !seen.leading_values().0.is_empty()) { h2 { "As things stand" } }
                }
            }
            @if let Some(seen) = &seen { (seen.leading_values()) }
        };
        let takes_reason =
            question.is_some_and(Pending::is_approval) || self.visit.submitted.get("reason").is_some();
        Ok(Surroundings { values, takes_reason, can_be_declined: question.is_some() })
    }

    fn call(&self) -> &str {
        let asked = self.pending.first().filter(|_| is_question_id(self.id)).map(|it| &*it.call);
        asked.or(self.visit.submitted.get("call")).unwrap_or_default()
    }

    /// As it is served, which is good enough to put values into words.
    fn transition(&self) -> Option<&Transition> {
        let machine = self.site.engine.machine_named(&self.pending.first()?.machine)?;
        machine.transition_named(self.call()).map(|id| &machine[id])
    }

    async fn seen(&self, instance: Option<&str>) -> Result<Option<Seen>, Problem> {
        Ok(Seen::of(self.site, &self.visit.session, instance).await?)
    }

    async fn page(&self, shown: &Shown) -> Result<Page, Page> {
        Ok(match self.seen(shown.instance.as_deref()).await? {
            Some(seen) => seen.page(self.site, self.visit, shown.html(), shown.asks_about.is_some()).await?,
            None => self.bare_page(shown.html()),
        })
    }

    async fn with_offers(
        &self,
        seen: &Seen,
        top: Markup,
        pending: &[Pending],
        reason: Option<String>,
    ) -> Result<Page, Page> {
        let has_steps = pending
            .iter()
            .any(|it| !it.is_question() && it.by.iter().any(|role| self.person().roles.contains(role)));
        Ok(seen
            .page(
                self.site,
                self.visit,
                html! { (top) (seen.offers(&self.visit.session, pending, &reason.unwrap_or_default())) },
                has_steps,
            )
            .await?)
    }

    /// For a question without an instance that the person may see.
    fn bare_page(&self, top: Markup) -> Page {
        Page::new(
            "A question",
            Some(&self.visit.session),
            html! { (back_link()) h1 { "A question for you" } (top) },
        )
    }
}

fn decided(decision: &Decision) -> Markup {
    let answer = &decision.answer;
    html! {
        section.card {
            p.prompt { (text(&answer.text)) }
            .row { (history::verdict(answer, &decision.call)) (history::circumstances(answer)) }
            (history::reason(answer))
            (history::sequel(decision))
        }
    }
}
