//! Asking for values, choices and steps.

use std::fmt;

use heck::ToSnakeCase as _;
use serde::Serialize;
use serde::de::DeserializeOwned;
use vsm_core::Value;
use vsm_core::json::Secrets;
use vsm_core::model::{Prompt, Template, TemplatePart};
use vsm_core::show::visible;
use vsm_core::types::Field;
use vsm_engine::driver::{
    self, AnswerInterview, CallInterview, Drive, Interview, PromptOptions, Subject, Survey,
};
use vsm_engine::engine::{self, NoAnswer, Request};

use super::channel::{Channel, Driven};
use super::conversation::Line;
use super::relaying::{by_link, of_agent};
use super::{Call, Caller, ChoiceSet, Report, Toolbox, check_style, failure};
use crate::elicit::Model;
use crate::{Elicit, Error, ErrorKind, Json};

/// Puts questions to a person: inside a tool, from [`Conversation::run`](super::Conversation::run), or
/// [`over`](Self::over) any channel.
///
/// A wrong answer is asked for again, with what was wrong. A question that is not answered in the end gives
/// an error of the kind [`Declined`](ErrorKind::Declined) or [`Unanswered`](ErrorKind::Unanswered).
pub struct Ask<'c> {
    medium: Medium<'c>,
    options: PromptOptions,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Audience {
    Person,
    PersonAtLink,
    Agent,
}

enum Medium<'c> {
    Tool(Box<Line>),
    Channel(&'c mut dyn Channel, Caller),
}

impl<'c> Ask<'c> {
    /// Asks over a channel of your own. `caller` is the one that steps are taken for.
    pub fn over(channel: &'c mut dyn Channel, caller: Caller) -> Self {
        Self { medium: Medium::Channel(channel, caller), options: PromptOptions::default() }
    }

    /// Like [`over`](Self::over), for a channel that may be asked for a `Secret`: it neither shows nor keeps one.
    pub fn over_private(channel: &'c mut dyn Channel, caller: Caller) -> Self {
        Self {
            options: PromptOptions { takes_secrets: true, ..PromptOptions::default() },
            ..Self::over(channel, caller)
        }
    }

    pub(super) fn on(line: Line) -> Self {
        let options =
            line.toolbox.as_ref().map(|toolbox| toolbox.0.tools.settings().prompt_options(&line.context));
        // The model is waiting for this tool, so a step's questions all go to the person.
        let options = PromptOptions { asks_person: true, ..options.unwrap_or_default() };
        Self { medium: Medium::Tool(Box::new(line)), options }
    }

    /// Prefers the prompts of this style from now on.
    pub fn style(&mut self, style: impl Into<String>) -> &mut Self {
        self.options.style = Some(style.into());
        self
    }

    /// Asks the person for a value, in the words of its type's prompts. In a tool, one that holds a `Secret` is asked
    /// for [by a link](Self::elicit_by_link).
    pub async fn elicit<T: Elicit>(&mut self) -> Result<T, Error> {
        self.survey(Audience::Person, &name_of::<T>(), None, None).await
    }

    /// Asks the person for a value, in these words.
    pub async fn prompt<T: Elicit>(&mut self, prompt: &str) -> Result<T, Error> {
        self.survey(Audience::Person, "value", Some(prompt), None).await
    }

    /// Asks the agent for a value. The question is the call's result, and the answer an argument of the next call, so
    /// any client will do. The tool's parameters must be [`Answerable`](super::Answerable).
    pub async fn elicit_from_agent<T: Elicit>(&mut self) -> Result<T, Error> {
        self.survey(Audience::Agent, "value", None, None).await
    }

    /// The same, in these words.
    pub async fn prompt_agent<T: Elicit>(&mut self, prompt: &str) -> Result<T, Error> {
        self.survey(Audience::Agent, "value", Some(prompt), None).await
    }

    /// Asks the person on a page of the inbox, so that the answer passes through neither the agent nor its client.
    /// The conversation must be [`with`](super::Conversation::with) a toolbox that has a `url`.
    pub async fn elicit_by_link<T: Elicit>(&mut self) -> Result<T, Error> {
        self.survey(Audience::PersonAtLink, &name_of::<T>(), None, None).await
    }

    /// Asks for one of the choices.
    pub async fn choose<T>(&mut self, choices: ChoiceSet<T>) -> Result<T, Error> {
        // By label, since a position could mean another choice by the time that the answer comes.
        let label: String =
            self.survey(Audience::Person, "choice", Some(&choices.prompt), Some(choices.labels()?)).await?;
        match choices.take(&label) {
            Some(chosen) => Ok(chosen),
            None => Err(unanswered(NoAnswer::Unusable)),
        }
    }

    /// Succeeds only if the person says yes to this very text.
    pub async fn confirm(&mut self, text: &str) -> Result<(), Error> {
        let is_agreed = self.survey(Audience::Person, "confirm", Some(text), None).await?;
        if is_agreed { Ok(()) } else { Err(unanswered(NoAnswer::Declined)) }
    }

    /// Runs `work` in the first round that gets here, and gives later rounds its result.
    /// It suits whatever decides the questions and could change, and whatever must not be done twice.
    pub async fn once<T: Serialize + DeserializeOwned>(
        &mut self,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let Medium::Tool(line) = &mut self.medium else { return work.await };
        let outcome = match line.recall(&format!("once {}", std::any::type_name::<T>()), false).await {
            Some(outcome) => outcome,
            None => {
                let written =
                    work.await.and_then(|value| serde_json::to_string(&value).map_err(Error::custom));
                let outcome = written.map(Json::from);
                line.notes.close(&outcome);
                outcome
            }
        };
        serde_json::from_str(outcome?.as_str().unwrap_or_default()).map_err(Error::custom)
    }

    /// Takes one step, with the forms and confirmations that it needs. A refusal is a report, not an error.
    /// Within a tool, it is not taken again when a later question makes the body run again.
    pub async fn call(&mut self, toolbox: &Toolbox, call: Call) -> Result<Report, Error> {
        let request = Request { caller: self.caller(toolbox)?.for_engine(), ..call.0.clone() };
        let step = CallInterview::new(toolbox.engine()?, request, toolbox.styled(self.options.clone()));
        self.report(toolbox, &format!("call {}", call.identity()), step).await
    }

    /// Takes an instance from state to state, until it ends, a step is refused or it is someone else's move.
    /// The report's `status` says which.
    pub async fn drive(&mut self, toolbox: &Toolbox, instance: &str) -> Result<Report, Error> {
        self.drive_subject(toolbox, Subject::Instance(instance)).await
    }

    /// Asks for the parameters of the machine's `start`, and then [`drive`](Self::drive)s the instance.
    pub async fn start(&mut self, toolbox: &Toolbox, machine: &str) -> Result<Report, Error> {
        self.drive_subject(toolbox, Subject::Machine(machine)).await
    }

    /// Puts a stored question, by the id that [`Toolbox::pending`] gives, and takes its step.
    pub async fn answer(&mut self, toolbox: &Toolbox, question: &str) -> Result<Report, Error> {
        let caller = self.caller(toolbox)?;
        let answer = AnswerInterview::new(
            toolbox.engine()?,
            &caller.for_engine(),
            question,
            toolbox.styled(self.options.clone()),
        );
        self.report(toolbox, &format!("answer {question}"), answer).await
    }

    async fn drive_subject(&mut self, toolbox: &Toolbox, subject: Subject<'_>) -> Result<Report, Error> {
        let caller = self.caller(toolbox)?.for_engine();
        let drive = Drive::new(toolbox.engine()?, &caller, subject, toolbox.styled(self.options.clone()));
        self.report(toolbox, &format!("drive {subject:?}"), drive).await
    }

    fn caller(&self, toolbox: &Toolbox) -> Result<Caller, Error> {
        match &self.medium {
            Medium::Tool(line) => toolbox.caller(&line.context),
            Medium::Channel(_, caller) => Ok(caller.clone()),
        }
    }

    async fn report(
        &mut self,
        toolbox: &Toolbox,
        topic: &str,
        interview: impl Interview<Output: Into<engine::Report>>,
    ) -> Result<Report, Error> {
        // An answer is for one toolbox and one caller, even in a conversation that knows neither.
        let declared = toolbox.0.engine.machines().flat_map(|it| &it.styles).map(String::as_str);
        check_style(self.options.style.as_deref(), declared)?;
        let topic = format!("{:?} {topic}", (&toolbox.0.prefix, self.caller(toolbox)?.name()));
        self.conduct(&topic, true, interview, |report| Ok(Report::of(report).0)).await.map(Report)
    }

    async fn survey<T: Elicit>(
        &mut self,
        audience: Audience,
        name: &str,
        prompt: Option<&str>,
        labels: Option<Vec<String>>,
    ) -> Result<T, Error> {
        let model = Model::of::<T>()?;
        check_style(self.options.style.as_deref(), model.machine.styles.iter().map(String::as_str))?;
        // It may hold an agent's words, which must not disguise the question.
        let wording = prompt.map(|prompt| prompt.lines().map(visible).collect::<Vec<_>>().join("\n"));
        let topic = format!("{name} {} {prompt:?} {audience:?}", std::any::type_name::<T>());
        if model.holds_secret && audience == Audience::Agent {
            return Err(Error::new(ErrorKind::Setup, "an agent is never asked for a `Secret`"));
        }
        if let Medium::Tool(line) = &mut self.medium
            && (model.holds_secret || audience == Audience::PersonAtLink)
        {
            return Box::pin(by_link(line, &self.options, &topic, wording)).await;
        }
        let mut field = Field { name: name.to_owned(), json_name: name.to_owned(), ..model.field.clone() };
        if let Some(text) = wording {
            field.prompts =
                vec![Prompt { style: None, text: Template { parts: vec![TemplatePart::Text(text)] } }];
        }
        let check = |value: &Value| match model.decode::<T>(value) {
            Err(problem) if problem.path.is_empty() => Err(problem.message),
            Err(problem) => Err(format!("{}: {}", problem.path.trim_start_matches('.'), problem.message)),
            Ok(_) => Ok(()),
        };
        let mut survey = Survey::new(&model.machine, &field, self.options.clone())
            .check(&check)
            .for_agent(audience == Audience::Agent);
        if let Some(labels) = labels {
            survey = survey.choices(labels.into_iter().map(|label| (Value::text(&*label), label)).collect());
        }
        let written = |given: Result<Value, _>| {
            given.map(|value| value.to_json_with(&field.ty, Secrets::Expose)).map_err(unanswered)
        };
        let json = match &mut self.medium {
            Medium::Tool(line) if audience == Audience::Agent => {
                Box::pin(of_agent(line, &topic, survey, written)).await
            }
            _ => self.conduct(&topic, false, survey, written).await,
        };
        model.read(&json?)
    }

    /// Within a tool, each interview leaves a note, so that a later round does not hold it again.
    async fn conduct<I: Interview>(
        &mut self,
        topic: &str,
        is_step: bool,
        mut interview: I,
        written: impl FnOnce(I::Output) -> Result<Json, Error>,
    ) -> Result<Json, Error> {
        let line = match &mut self.medium {
            Medium::Tool(line) => line,
            Medium::Channel(channel, _) => {
                return Box::pin(driver::conduct(&mut interview, &mut Driven(&mut **channel)))
                    .await
                    .map_err(failure)
                    .and_then(written);
            }
        };
        if let Some(outcome) = line.recall(topic, is_step).await {
            return outcome;
        }
        let outcome = line.conduct(&mut interview).await.and_then(written);
        line.notes.close(&outcome);
        outcome
    }
}

impl fmt::Debug for Ask<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ask").finish_non_exhaustive()
    }
}

/// A struct's fields go by their own names, so its own only heads a form that has no prompt.
fn name_of<T: Elicit>() -> String {
    if T::SHAPE.fields().is_empty() { "value".to_owned() } else { T::SHAPE.name().to_snake_case() }
}

pub(super) fn unanswered(no_answer: NoAnswer) -> Error {
    let (_, _, words) = no_answer.explain();
    let (kind, message) = match no_answer {
        NoAnswer::Declined | NoAnswer::Cancelled | NoAnswer::Unusable => (ErrorKind::Declined, words),
        NoAnswer::Unreachable => (ErrorKind::Unanswered, words),
        NoAnswer::Paused => (ErrorKind::Unanswered, "there were more questions than fit in one call"),
        _ => (ErrorKind::Unanswered, "the person did not answer in time"),
    };
    Error::new(kind, message)
}
