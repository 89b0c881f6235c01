//! The page on which a person gives a value that someone's own tool has asked for by a link.

use std::sync::Arc;

use axum::Extension;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::Redirect;
use maud::html;
use vsm_core::Sources;
use vsm_core::json::Secrets;
use vsm_core::model::{Prompt, Template, TemplatePart};
use vsm_core::show::visible;
use vsm_core::source::SourceFile;
use vsm_dsl::Purpose;
use vsm_engine::driver::{LinkedQuestion, PromptOptions, Survey};
use vsm_engine::engine::NoAnswer;

use super::Visit;
use super::layout::{Page, Tone, notice, sentence};
use super::rounds::{Round, Rounds, Surroundings, options};
use super::sent::{self, Sent, Shown};
use crate::web::{Problem, Site};

pub(super) async fn show(
    State(site): State<Arc<Site>>,
    Path(id): Path<String>,
    Extension(visit): Extension<Visit>,
) -> Result<Page, Page> {
    let (asked, sent) = (open(&site, &visit, &id).await?, Sent::of(&site, &visit).await?);
    let content = match (LinkedQuestion::outcome(&site.engine, &id).await?, sent) {
        (Some(true), _) => notice(Tone::Plain, "Your answer was taken. You can go back to your agent."),
        (Some(false), _) => notice(Tone::No, "You said no."),
        (None, Sent::UnderWay) => return Ok(Page::under_way(&visit.session)),
        (None, Sent::Done(form)) if form.asks_about.is_some() => form.html(),
        (None, Sent::Done(told)) => ask(&site, &visit, &id, &asked).await?.after(told.html()).html(),
        (None, Sent::Nothing) => ask(&site, &visit, &id, &asked).await?.html(),
    };
    let content = html! {
        h1 { "A question for you" }
        p.about { "The tool " code { (visible(&asked.tool)) } " asks. Your answer does not pass through your agent." }
        (content)
    };
    Ok(Page::new("A question", Some(&visit.session), content))
}

pub(super) async fn answer(
    State(site): State<Arc<Site>>,
    Path(id): Path<String>,
    Extension(visit): Extension<Visit>,
) -> Result<Redirect, Page> {
    let asked = open(&site, &visit, &id).await?;
    Ok(sent::once(
        site,
        visit,
        &path(&id),
        |site, visit| async move { ask(&site, &visit, &id, &asked).await },
    )
    .await?)
}

async fn open(site: &Site, visit: &Visit, id: &str) -> Result<LinkedQuestion, Page> {
    LinkedQuestion::open(&site.engine, &visit.session.person, id)
        .await?
        .ok_or_else(|| Page::missing(&visit.session))
}

fn path(id: &str) -> String {
    format!("/inbox/ask/{id}")
}

/// Gives the form, unless the one that was sent completes the answer.
async fn ask(site: &Site, visit: &Visit, id: &str, asked: &LinkedQuestion) -> Result<Shown, Problem> {
    let files = asked.files.iter().cloned().map(|(path, text)| SourceFile { path, text });
    let machine =
        vsm_dsl::recompile_for(Purpose::Values, &Sources { files: files.collect() }).unwrap_or_default();
    let Some(mut field) = machine.queries.iter().flat_map(|query| &query.parameters).next().cloned() else {
        return Err(Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "this question is damaged"));
    };
    if let Some(prompt) = &asked.prompt {
        field.prompts =
            vec![Prompt { style: None, text: Template { parts: vec![TemplatePart::Text(prompt.clone())] } }];
    }
    let (options, rounds) =
        (PromptOptions { style: asked.style.clone(), ..options() }, Rounds { site, visit, path: &path(id) });
    let value = match rounds.play(&mut Survey::new(&machine, &field, options)).await? {
        Round::Ask(question, sealed) => {
            let values =
                html! { @if let Some(problem) = &asked.problem { (notice(Tone::Bad, &sentence(problem))) } };
            let around = Surroundings { values, can_be_declined: true, ..Surroundings::default() };
            return Ok(Shown::new(rounds.form(&question, &sealed, around)).asking_about(&asked.tool));
        }
        Round::Done(Ok(value)) => Some(value.to_json_with(&field.ty, Secrets::Expose)),
        Round::Done(Err(NoAnswer::Declined)) => None,
        Round::Expired | Round::Done(Err(_)) => {
            return Ok(Shown::new(notice(Tone::Bad, "Those answers could not be used.")));
        }
    };
    asked.answer(&site.engine, id, value.as_ref()).await?;
    Ok(Shown::default())
}
