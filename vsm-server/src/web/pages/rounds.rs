//! One page of an interview.
//!
//! The driver asks in rounds, and again only for what was wrong. A page keeps all its fields instead: it is sealed with
//! the interview as it was before the first of them, and each sending plays the rounds again from there.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use maud::{Markup, html};
use vsm_core::Json;
use vsm_core::form::{FormField, Input};
use vsm_engine::driver::{Answer, Interview, InterviewState, Kind, PromptOptions, Question, Turn};
use vsm_engine::engine::{Error, Via};
use vsm_engine::lock;

use super::layout::{text, token};
use super::{Visit, fields};
use crate::sealer::{Sealer, Unsealed};
use crate::web::Site;

/// As long as a session.
const TIME_TO_FILL_IN: Duration = Duration::from_secs(12 * 3600);
const SECRETS_KEPT_FOR: Duration = Duration::from_secs(15 * 60);
const MOST_UNFINISHED: usize = 1024;
const REWORDED: &str = "A question below has changed with your answers. Read it again, and then send.";

/// The state of answers that have a secret and need a confirmation, by the sealed text that lacks it.
/// On another server, or after a restart, the person is asked for the secret again.
#[derive(Default)]
pub(in crate::web) struct Unfinished(Mutex<HashMap<String, (Instant, InterviewState)>>);

pub(super) struct Rounds<'r> {
    pub site: &'r Site,
    pub visit: &'r Visit,
    /// Of the page.
    pub path: &'r str,
}

pub(super) enum Round<Output> {
    Expired,
    Done(Output),
    /// With the sealed state that its form is to bring back.
    Ask(Question, String),
}

/// What a form has beside its question.
#[derive(Default)]
pub(super) struct Surroundings {
    /// Between the question and its fields.
    pub values: Markup,
    pub takes_reason: bool,
    /// Whether someone waits for the answer, so that not answering is a no.
    pub can_be_declined: bool,
}

pub(super) fn options() -> PromptOptions {
    PromptOptions {
        takes_secrets: true,
        forgives_mistakes: true,
        via: Some(Via::Inbox),
        ..PromptOptions::default()
    }
}

impl Rounds<'_> {
    /// Takes in the form that was sent, if one was, and goes on to the next page.
    pub async fn play<I: Interview>(&self, interview: &mut I) -> Result<Round<I::Output>, Error> {
        let (sealer, submitted, binding) =
            (Sealer::new(&self.site.engine, TIME_TO_FILL_IN), &self.visit.submitted, self.binding());
        let (sent, mut has_secrets) = (submitted.get("round"), false);
        if let Some(sealed) = sent {
            let (Unsealed::Fresh(kept) | Unsealed::Replayed(kept)) = sealer.unseal(sealed, &binding).await?
            else {
                return Ok(Round::Expired);
            };
            let (state, is_form): (InterviewState, bool) = kept;
            let with_secrets = self.site.unfinished.take(sealed);
            has_secrets = with_secrets.is_some();
            *interview.state() = with_secrets.unwrap_or(state);
            match submitted.get("decline") {
                Some(_) => interview.hear(Answer::Decline),
                None if !is_form => interview.hear(Answer::Accept(submitted.answers())),
                None => {}
            }
        }
        let (mut fields, mut beginning) = (Vec::<FormField>::new(), None);
        loop {
            let mut question = match interview.advance().await? {
                Turn::Done(output) => return Ok(Round::Done(output)),
                Turn::Ask(question) => question,
            };
            if question.kind != Kind::Survey {
                let sealed = sealer.seal(&(&*interview.state(), false), &binding);
                if has_secrets || fields.iter().any(|field| matches!(field.input, Input::Secret)) {
                    self.site.unfinished.keep(sealed.clone(), interview.state().clone());
                }
                return Ok(Round::Ask(question, sealed));
            }
            // Values that were refused together are all asked for again, so that is a new beginning.
            let is_refused = question.form.problem.is_some() && beginning.is_some();
            let beginning = match &mut beginning {
                Some(state) if !is_refused => state,
                beginning => beginning.insert(interview.state().clone()),
            };
            let known = fields.len();
            for field in std::mem::take(&mut question.form.fields) {
                match fields.iter_mut().find(|it| it.name == field.name) {
                    Some(same) => same.problem = field.problem,
                    None => fields.push(field),
                }
            }
            let added = &fields[known..];
            let is_answered = |field: &FormField| submitted.had_wording_of(field);
            if sent.is_none() || is_refused || added.is_empty() || !added.iter().all(is_answered) {
                if sent.is_some() && added.iter().any(|it| submitted.had_field(&it.name) && !is_answered(it))
                {
                    question.form.problem.get_or_insert_with(|| REWORDED.to_owned());
                }
                question.form.fields = fields;
                return Ok(Round::Ask(question, sealer.seal(&(&*beginning, true), &binding)));
            }
            interview.hear(Answer::Accept(submitted.answers()));
        }
    }

    pub fn form(&self, question: &Question, sealed: &str, around: Surroundings) -> Markup {
        let (submitted, form) = (&self.visit.submitted, &question.form);
        let typed = submitted.answers();
        html! {
            // The server alone judges what is typed, so that all mistakes show at once.
            form.card.ask method="post" action=(self.path) novalidate {
                (token(&self.visit.session))
                input type="hidden" name="round" value=(sealed);
                @for name in ["call", "revision"] {
                    @if let Some(given) = submitted.get(name) { input type="hidden" name=(name) value=(given); }
                }
                p.prompt { (text(&form.message)) }
                (fields::problems(form))
                (around.values)
                @if question.kind != Kind::Affirm {
                    @for (position, field) in form.fields.iter().enumerate() { (fields::draw(field, position, typed.get(&field.name))) }
                }
                @if around.takes_reason { (fields::reason_box(submitted.get("reason").unwrap_or_default())) }
                .actions {
                    @if question.kind == Kind::Affirm {
                        button.primary name=(fields::name_of("confirm")) value="true" { "Yes, go ahead" }
                        button name="decline" { "No" }
                    } @else {
                        button.primary { "Send" }
                        @if around.can_be_declined { button name="decline" { "Decline" } } @else { a.button href=(self.path) { "Cancel" } }
                    }
                }
            }
        }
    }

    /// What a sealed round is good for: this session answering this very thing.
    fn binding(&self) -> String {
        let [call, revision] =
            ["call", "revision"].map(|name| self.visit.submitted.get(name).unwrap_or_default());
        Json::array(["page", &self.visit.session.form_token, self.path, call, revision]).to_string()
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
