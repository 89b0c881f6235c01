//! One round of a person's answer to a stored question, or of a step of their own.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::Extension;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use maud::{Markup, html};
use vsm_core::Json;
use vsm_core::eval::RefusalCode;
use vsm_core::form::{Input, key_of};
use vsm_engine::driver::{
    Answer, AnswerInterview, CallInterview, Interview, InterviewState, Kind, PromptOptions, Question, Turn,
    is_question_id,
};
use vsm_engine::engine::{NoAnswer, Outcome, Report, Request};
use vsm_engine::lock;

use super::layout::{Page, Tone, back_link, notice, sentence, text, token, value};
use super::{Visit, fields, instance};
use crate::sealer::{Sealer, TIME_TO_ANSWER, Unsealed};
use crate::web::{Problem, Site};

const SECRETS_KEPT_FOR: Duration = Duration::from_secs(15 * 60);
const MOST_UNFINISHED: usize = 1024;
const EXPIRED: &str = "That form has expired, so nothing has changed.";

/// The state of answers that have a secret and need another round, by the sealed text that lacks it.
/// On another server, or after a restart, the person is asked for the secret again.
#[derive(Default)]
pub(in crate::web) struct Unfinished(Mutex<HashMap<String, (Instant, InterviewState)>>);

/// What is being answered: a stored question, or a transition of an instance.
struct AnswerPage<'r> {
    site: &'r Site,
    visit: &'r Visit,
    id: &'r str,
    instance: Option<String>,
}

pub(super) async fn show(
    State(site): State<Arc<Site>>,
    Path(id): Path<String>,
    Extension(visit): Extension<Visit>,
) -> Result<Page, Page> {
    let round = AnswerPage::open(&site, &visit, &id).await?;
    if round.is_stored() {
        if site.engine.pending_on(&visit.session.person, &id).await?.is_empty() {
            return Err(round.missing());
        }
        return round
            .conduct(AnswerInterview::new(&site.engine, &visit.session.person, &id, options()))
            .await;
    }
    round.overview(html! {}).await?.ok_or_else(|| round.missing())
}

pub(super) async fn answer(
    State(site): State<Arc<Site>>,
    Path(id): Path<String>,
    Extension(visit): Extension<Visit>,
) -> Result<Page, Page> {
    let (round, person) = (AnswerPage::open(&site, &visit, &id).await?, &visit.session.person);
    if round.is_stored() {
        return round.conduct(AnswerInterview::new(&site.engine, person, &id, options())).await;
    }
    let revision = visit.submitted.get("revision").and_then(|number| number.parse().ok());
    let (Some(call), Some(_)) = (visit.submitted.get("call"), revision) else {
        return Err(
            Problem::new(StatusCode::BAD_REQUEST, "that form is incomplete; open the page again").into()
        );
    };
    let request = Request { revision, asks_arguments: true, ..Request::on(person.clone(), &id, call) };
    round.conduct(CallInterview::new(&site.engine, request, options())).await
}

fn options() -> PromptOptions {
    PromptOptions { takes_secrets: true, ..PromptOptions::default() }
}

impl<'r> AnswerPage<'r> {
    async fn open(site: &'r Site, visit: &'r Visit, id: &'r str) -> Result<Self, Page> {
        let mut round = Self { site, visit, id, instance: Some(id.to_owned()) };
        if round.is_stored() {
            let question = AnswerInterview::new(&site.engine, &visit.session.person, id, options());
            round.instance = question.subject().await?.ok_or_else(|| round.missing())?;
        }
        Ok(round)
    }

    fn is_stored(&self) -> bool {
        is_question_id(self.id)
    }

    async fn conduct(&self, mut interview: impl Interview<Output = Report>) -> Result<Page, Page> {
        let (sealer, submitted, binding) =
            (Sealer::new(&self.site.engine, TIME_TO_ANSWER), &self.visit.submitted, self.binding());
        let mut has_secrets = false;
        if let Some(sealed) = submitted.get("round") {
            let (state, had_secrets) = match sealer.unseal(sealed, &binding).await? {
                // A second click drops the first request, wherever it has got to. The engine uses an answer once.
                Unsealed::Fresh(kept) | Unsealed::Replayed(kept) => kept,
                _ => return self.conclude(Tone::Bad, EXPIRED, false).await,
            };
            has_secrets = had_secrets;
            *interview.state() = self.site.unfinished.take(sealed).unwrap_or(state);
            let is_declined = submitted.get("decline").is_some();
            interview.hear(if is_declined { Answer::Decline } else { Answer::Accept(submitted.answers()) });
        }
        let question = match interview.advance().await? {
            Turn::Done(report) => return self.report(report).await,
            Turn::Ask(question) => question,
        };
        let asks_secrets = question.form.fields.iter().any(|field| matches!(field.input, Input::Secret));
        let sealed = sealer.seal(&(&*interview.state(), has_secrets || asks_secrets), &binding);
        if has_secrets {
            self.site.unfinished.keep(sealed.clone(), interview.state().clone());
        }
        let waiting = self.site.engine.pending_on(&self.visit.session.person, self.id).await?;
        let arguments = waiting.iter().find(|it| it.id == self.id && !it.arguments.members().is_empty());
        let form = html! {
            (self.form(&question, &sealed))
            @if let Some(call) = arguments { h2 { "The call in full" } .card.data { (value(&call.arguments)) } }
        };
        let page = match &self.instance {
            Some(id) => instance::page(self.site, &self.visit.session, id, &form).await?,
            None => None,
        };
        Ok(page.unwrap_or_else(|| {
            Page::new("A question", Some(&self.visit.session), html! { h1 { "A question for you" } (form) })
        }))
    }

    /// What a sealed round is good for: this session answering this very thing.
    fn binding(&self) -> String {
        let [call, revision] =
            ["call", "revision"].map(|name| self.visit.submitted.get(name).unwrap_or_default());
        Json::array(["page", &self.visit.session.form_token, self.id, call, revision]).to_string()
    }

    fn form(&self, question: &Question, sealed: &str) -> Markup {
        html! {
            form.card.ask method="post" action={ "/inbox/" (self.id) } {
                (token(&self.visit.session))
                input type="hidden" name="round" value=(sealed);
                @for name in ["call", "revision"] {
                    @if let Some(given) = self.visit.submitted.get(name) { input type="hidden" name=(name) value=(given); }
                }
                p.prompt { (text(&question.form.message)) }
                @if let Some(problem) = &question.form.problem { (notice(Tone::Bad, problem)) }
                @if question.kind == Kind::Affirm {
                    .actions {
                        button.primary name=(fields::name_of("confirm")) value="true" { "Yes, go ahead" }
                        button name="decline" { "No" }
                    }
                } @else {
                    @for (position, field) in question.form.fields.iter().enumerate() { (fields::draw(field, position)) }
                    .actions {
                        button.primary { "Send" }
                        button name="decline" formnovalidate { @if self.is_stored() { "Decline" } @else { "Cancel" } }
                    }
                }
            }
        }
    }

    async fn report(&self, report: Report) -> Result<Page, Page> {
        let is_ok = report.is_ok();
        let (tone, mut message) = match (&report.outcome, report.person()) {
            (Outcome::Ok { failed: Some(failure), .. }, _) => {
                (Tone::Bad, format!("It was tried, and failed: {failure}"))
            }
            (Outcome::Ok { reply: Some(reply), .. }, _) if !reply.is_null() => {
                (Tone::Good, format!("Done: {}", key_of(reply)))
            }
            (Outcome::Ok { .. }, _) => (Tone::Good, "Done.".to_owned()),
            (_, Some(NoAnswer::Declined)) => {
                (Tone::Plain, "You said no, and nothing has changed.".to_owned())
            }
            (_, Some(NoAnswer::Replayed)) => (Tone::Bad, "That form has been sent already.".to_owned()),
            _ if report.code() == Some(RefusalCode::Conflict) && report.instance.is_some() => (
                Tone::Bad,
                "Things have moved on since you opened the page, so nothing was done. Look again.".to_owned(),
            ),
            (outcome, _) => (Tone::Bad, outcome.message().to_owned()),
        };
        if is_ok && self.is_stored() {
            message += "\nYou can go back to your agent.";
        }
        let round = AnswerPage { instance: self.instance.clone().or(report.instance), ..*self };
        let message = if is_ok { message } else { sentence(&message) };
        round.conclude(tone, &message, is_ok || matches!(tone, Tone::Plain)).await
    }

    async fn conclude(&self, tone: Tone, message: &str, is_taken: bool) -> Result<Page, Page> {
        let notice = notice(tone, message);
        let page = self.overview(notice.clone()).await?;
        let page = page.unwrap_or_else(|| {
            Page::new("Answered", Some(&self.visit.session), html! { (notice) (back_link()) })
        });
        Ok(Page { status: if is_taken { StatusCode::OK } else { StatusCode::CONFLICT }, ..page })
    }

    async fn overview(&self, notice: Markup) -> Result<Option<Page>, Page> {
        let (Some(id), session) = (&self.instance, &self.visit.session) else { return Ok(None) };
        // Read before the data. If the instance moves on in between, the buttons are for an earlier revision
        // and are refused; the other way round, they would approve what was not shown.
        let pending = self.site.engine.pending_on(&session.person, id).await?;
        let top = html! { (notice) (instance::offers(session, &pending)) };
        Ok(instance::page(self.site, session, id, &top).await?)
    }

    /// The same whether it is gone or is someone else's.
    fn missing(&self) -> Page {
        let content = html! {
            h1 { "Nothing here for you" }
            p { "It has been answered, has changed or expired, or is for someone else." }
            (back_link())
        };
        Page { status: StatusCode::NOT_FOUND, ..Page::new("Not found", Some(&self.visit.session), content) }
    }
}

impl Unfinished {
    fn keep(&self, sealed: String, state: InterviewState) {
        let mut kept = lock(&self.0);
        kept.retain(|_, (since, _)| since.elapsed() < SECRETS_KEPT_FOR);
        if kept.len() < MOST_UNFINISHED {
            kept.insert(sealed, (Instant::now(), state));
        }
    }

    fn take(&self, sealed: &str) -> Option<InterviewState> {
        lock(&self.0).remove(sealed).map(|(_, state)| state)
    }
}
