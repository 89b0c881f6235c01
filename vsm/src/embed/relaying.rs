//! Asking the agent, and asking by a link, from inside a tool.

use vsm_engine::driver::{Interview, InterviewState, LinkedQuestion, LinkedSurvey, PromptOptions, Turn};
use vsm_engine::engine::NoAnswer;

use super::ask::unanswered;
use super::conversation::Line;
use super::relayed::{Relayed, UntilAsked};
use crate::elicit::Model;
use crate::{Elicit, Error, ErrorKind, Json};

pub(super) async fn of_agent<I: Interview>(
    line: &mut Line,
    topic: &str,
    survey: I,
    written: impl FnOnce(I::Output) -> Result<Json, Error>,
) -> Result<Json, Error> {
    if !line.is_answerable {
        let help = "make its parameters `Parameters<Answerable<…>>`";
        return Err(Error::new(
            ErrorKind::Setup,
            format!("`{}` has no parameter for an answer\nhelp: {help}", line.tool),
        ));
    }
    if let Some(outcome) = line.recall(topic, false).await {
        return outcome;
    }
    let mut survey = UntilAsked(survey);
    let outcome = match line.conduct(&mut survey).await {
        Ok(Turn::Ask(question)) => {
            return Err(line.relay(Relayed::Question(Box::new(question)), survey.state()).await);
        }
        Ok(Turn::Done(output)) => written(output),
        Err(error) => Err(error),
    };
    line.notes.close(&outcome);
    outcome
}

/// The note says only that there is an answer. Each round decrypts it again.
pub(super) async fn by_link<T: Elicit>(
    line: &mut Line,
    options: &PromptOptions,
    topic: &str,
    prompt: Option<String>,
) -> Result<T, Error> {
    let Some(toolbox) = line.toolbox.clone().filter(|_| options.pages.is_some()) else {
        let help = "run the conversation `with` a toolbox that has a `url`, and mount its inbox";
        return Err(Error::new(ErrorKind::Setup, format!("there is no page to ask on\nhelp: {help}")));
    };
    let is_answered = line.recall(topic, false).await.transpose()?.is_some();
    let (model, shown) = (Model::of::<T>()?, Model::compile(&T::SHAPE)?);
    let message = prompt
        .clone()
        .or_else(|| T::SHAPE.prompt(options.style.as_deref().unwrap_or("human")).map(str::to_owned));
    let mut survey = LinkedSurvey {
        engine: &toolbox.0.engine,
        question: LinkedQuestion {
            owner: toolbox.caller(&line.context)?.name().to_owned(),
            tool: line.tool.clone(),
            files: shown
                .machine
                .sources
                .files
                .iter()
                .map(|file| (file.path.clone(), file.text.clone()))
                .collect(),
            prompt,
            style: options.style.clone(),
            ..LinkedQuestion::default()
        },
        key: format!("{} {}", line.key, line.notes.reached()),
        message: message.unwrap_or_else(|| format!("`{}` has a question for you.", line.tool)),
        options: options.clone(),
        // The problem is stored, and a check's own words could quote a secret.
        check: &|json| match model.read::<T>(json) {
            Err(_) if model.holds_secret => Err("that answer could not be used".to_owned()),
            read => read.map(drop).map_err(|error| error.to_string()),
        },
        state: InterviewState::default(),
        url: None,
    };
    if is_answered {
        let Turn::Done(Ok(json)) = survey.advance().await.map_err(super::failure)? else {
            return Err(Error::new(ErrorKind::Unanswered, "the answer at the link has expired"));
        };
        return model.read(&json);
    }
    let outcome = match (line.conduct(&mut survey).await, survey.url) {
        (Ok(Err(NoAnswer::Unreachable | NoAnswer::Unfinished | NoAnswer::Paused)), Some(url)) => {
            return Err(line
                .relay(Relayed::Link { url, message: survey.message }, &InterviewState::default())
                .await);
        }
        (ended, _) => ended.and_then(|answer| answer.map_err(unanswered)),
    };
    line.notes.close(&outcome.clone().map(|_| Json::Null));
    model.read(&outcome?)
}
