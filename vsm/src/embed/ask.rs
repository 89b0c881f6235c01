//! Asking for values, choices and steps.

use std::fmt;

use rmcp::handler::server::tool::IntoCallToolResult;
use rmcp::model::CallToolResponse;
use sha2::{Digest, Sha256};
use vsm_core::Value;
use vsm_core::model::{Prompt, Template, TemplatePart};
use vsm_core::types::Field;
use vsm_runtime::driver::{self, Drive, Interview, Manner, Settle, Step, Subject, Survey};
use vsm_runtime::engine::{Dialogue, Silence};
use vsm_runtime::mcp::Conducted;

use super::channel::Channel;
use super::conversation::{Line, Response};
use super::{Call, Caller, ChoiceSet, Report, Toolbox, failure};
use crate::elicit::Model;
use crate::{Elicit, Error, ErrorKind, Json};

/// Puts questions to a person: inside a tool, from [`Conversation::run`](super::Conversation::run), or
/// [`over`](Self::over) any channel.
///
/// A wrong answer is asked for again, with what was wrong. A question that is not answered in the end gives
/// an error of the kind [`Declined`](ErrorKind::Declined) or [`Unanswered`](ErrorKind::Unanswered).
pub struct Ask<'c> {
    way: Way<'c>,
    manner: Manner,
}

enum Way<'c> {
    Tool(Box<Line>),
    Channel(&'c mut dyn Channel, Caller),
}

impl<'c> Ask<'c> {
    /// Asks over a channel of your own. `caller` is the one that steps are taken for.
    pub fn over(channel: &'c mut dyn Channel, caller: Caller) -> Self {
        Self { way: Way::Channel(channel, caller), manner: Manner::default() }
    }

    /// Like [`over`](Self::over), for a channel that may be asked for a `Secret`: it neither shows nor keeps one.
    pub fn over_private(channel: &'c mut dyn Channel, caller: Caller) -> Self {
        Self { manner: Manner { takes_secrets: true, ..Manner::default() }, ..Self::over(channel, caller) }
    }

    pub(super) fn on(line: Line, toolbox: Option<&Toolbox>) -> Self {
        // The model is waiting for this tool, so it cannot be asked.
        let style = toolbox.and_then(|toolbox| toolbox.0.style.clone());
        Self {
            way: Way::Tool(Box::new(line)),
            manner: Manner { asks_person: true, style, ..Manner::default() },
        }
    }

    /// Prefers the prompts of this style from now on.
    pub fn style(&mut self, style: impl Into<String>) -> &mut Self {
        self.manner.style = Some(style.into());
        self
    }

    /// Asks for a value, in the words of its type's prompts.
    pub async fn elicit<T: Elicit>(&mut self) -> Result<T, Error> {
        self.survey("value", None, None).await
    }

    /// Asks for a value, in these words.
    pub async fn prompt<T: Elicit>(&mut self, prompt: &str) -> Result<T, Error> {
        self.survey("value", Some(prompt), None).await
    }

    /// Asks for one of the choices.
    pub async fn choose<T>(&mut self, choices: ChoiceSet<T>) -> Result<T, Error> {
        // By label, since a position could mean another choice by the time that the answer comes.
        let label: String = self.survey("choice", Some(&choices.prompt), Some(choices.labels()?)).await?;
        match choices.take(&label) {
            Some(chosen) => Ok(chosen),
            None => self.start_over().await,
        }
    }

    /// Succeeds only if the person says yes to this very text.
    pub async fn confirm(&mut self, text: &str) -> Result<(), Error> {
        let is_agreed = self.survey("confirm", Some(text), None).await?;
        if is_agreed { Ok(()) } else { Err(unanswered(Silence::Declined)) }
    }

    /// Takes one step, with the forms and confirmations that it needs. A refusal is a report, not an error.
    /// Within a tool, it is not taken again when a later question makes the body run again.
    pub async fn call(&mut self, toolbox: &Toolbox, call: Call) -> Result<Report, Error> {
        let (caller, dialogue) = (self.caller(toolbox)?, Dialogue::default());
        let step = Step::new(
            toolbox.engine()?,
            call.request(&caller, &dialogue),
            toolbox.styled(self.manner.clone()),
        );
        self.report(&format!("call {}", call.identity()), step).await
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
        let settle = Settle::new(toolbox.engine()?, &caller.0, question, toolbox.styled(self.manner.clone()));
        self.report(&format!("answer {question}"), settle).await
    }

    async fn drive_subject(&mut self, toolbox: &Toolbox, subject: Subject<'_>) -> Result<Report, Error> {
        let caller = self.caller(toolbox)?;
        let drive = Drive::new(toolbox.engine()?, &caller.0, subject, toolbox.styled(self.manner.clone()));
        self.report(&format!("drive {subject:?}"), drive).await
    }

    fn caller(&self, toolbox: &Toolbox) -> Result<Caller, Error> {
        match &self.way {
            Way::Tool(line) => toolbox.caller(&line.context),
            Way::Channel(_, caller) => Ok(caller.clone()),
        }
    }

    async fn report(
        &mut self,
        topic: &str,
        interview: impl Interview<Output = Report>,
    ) -> Result<Report, Error> {
        self.conduct(topic, interview, |report| Ok(report.into_json())).await.map(Report::from_json)
    }

    async fn survey<T: Elicit>(
        &mut self,
        name: &str,
        prompt: Option<&str>,
        labels: Option<Vec<String>>,
    ) -> Result<T, Error> {
        let model = Model::of::<T>()?;
        let mut field = Field { name: name.to_owned(), json_name: name.to_owned(), ..model.field.clone() };
        if let Some(prompt) = prompt {
            let text = Template { parts: vec![TemplatePart::Text(prompt.to_owned())] };
            field.prompts = vec![Prompt { style: None, text }];
        }
        let check = |value: &Value| match model.decode::<T>(value) {
            Err(problem) if problem.path.is_empty() => Err(problem.message),
            Err(problem) => Err(format!("{}: {}", problem.path.trim_start_matches('.'), problem.message)),
            Ok(_) => Ok(()),
        };
        let mut survey = Survey::new(&model.machine, &field, self.manner.clone()).check(&check);
        if let Some(labels) = labels {
            survey = survey.choices(labels.into_iter().map(|label| (Value::text(&*label), label)).collect());
        }
        let topic = format!("{name} {} {prompt:?}", std::any::type_name::<T>());
        let written =
            |given: Result<Value, _>| given.map(|value| value.to_json(&field.ty)).map_err(unanswered);
        model.read(&self.conduct(&topic, survey, written).await?)
    }

    /// Within a tool, each interview leaves a note, so that a later round finds its outcome and does not hold it
    /// again. The note of the one under way has only its topic.
    async fn conduct<I: Interview>(
        &mut self,
        topic: &str,
        mut interview: I,
        written: impl FnOnce(I::Output) -> Result<Json, Error>,
    ) -> Result<Json, Error> {
        let line = match &mut self.way {
            Way::Tool(line) => line,
            Way::Channel(channel, _) => {
                return Box::pin(driver::conduct(&mut interview, &mut **channel))
                    .await
                    .map_err(failure)
                    .and_then(written);
            }
        };
        // A digest, which keeps the notes short and the tool's own data out of the client's sight.
        let topic =
            Json::from(Sha256::digest(topic).iter().map(|byte| format!("{byte:02x}")).collect::<String>());
        let (position, notes) = (line.position, line.exchange.notes());
        line.position += 1;
        match notes.get(position).and_then(Json::as_array) {
            None => notes.push(Json::array([topic.clone()])),
            Some([noted, ..]) if *noted != topic => return self.start_over().await,
            Some([_, outcome]) => return from_note(outcome),
            Some(_) => {}
        }
        let outcome = match Box::pin(line.exchange.conduct(&mut interview)).await {
            Ok(Conducted::Done(output)) => written(output),
            Ok(Conducted::Failed(error)) => Err(failure(error)),
            Ok(Conducted::Later(round)) => {
                return self.interrupt(Ok(CallToolResponse::InputRequired(round))).await;
            }
            Err(error) => return self.interrupt(Err(error)).await,
        };
        line.exchange.notes().splice(position.., [Json::array([topic, to_note(&outcome)])]);
        outcome
    }

    /// An answer is never taken for a question that it was not given to.
    async fn start_over<T>(&mut self) -> Result<T, Error> {
        let message = "what was asked has changed since it was answered; make the call again from the start";
        self.interrupt(Error::new(ErrorKind::Unanswered, message).into_call_tool_result()).await
    }

    /// Ends the tool's call. It does not return, so that no body can mistake a question under way for a refusal.
    async fn interrupt<T>(&mut self, response: Response) -> Result<T, Error> {
        let Way::Tool(line) = &mut self.way else { return Err(unanswered(Silence::Unusable)) };
        match line.interrupt.take().map(|interrupt| interrupt.send(response).is_ok()) {
            Some(true) => std::future::pending().await,
            _ => Err(Error::new(ErrorKind::Unanswered, "the tool's call has ended")),
        }
    }
}

impl fmt::Debug for Ask<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ask").finish_non_exhaustive()
    }
}

fn unanswered(silence: Silence) -> Error {
    let (kind, message) = match silence {
        Silence::Declined => (ErrorKind::Declined, "the person said no"),
        Silence::Cancelled => (ErrorKind::Declined, "the person dismissed the question"),
        Silence::Unusable => (ErrorKind::Declined, "no usable answer came from the person"),
        Silence::Unreachable => {
            (ErrorKind::Unanswered, "a person must answer, and this client cannot ask them")
        }
        Silence::Paused => (ErrorKind::Unanswered, "there were more questions than fit in one call"),
        _ => (ErrorKind::Unanswered, "the person did not answer in time"),
    };
    Error::new(kind, message)
}

const NOTED_KINDS: [(&str, ErrorKind); 4] = [
    ("declined", ErrorKind::Declined),
    ("unanswered", ErrorKind::Unanswered),
    ("bad_input", ErrorKind::BadInput),
    ("unconfirmed", ErrorKind::Unconfirmed),
];

fn to_note(outcome: &Result<Json, Error>) -> Json {
    Json::object([match outcome {
        Ok(value) => ("ok", value.to_string().into()),
        Err(error) => match NOTED_KINDS.iter().find(|(_, kind)| *kind == error.kind()) {
            // What the store said is not for the client to read.
            Some((name, ErrorKind::Unconfirmed)) => (*name, "the store did not confirm a write".into()),
            Some((name, _)) => (*name, error.to_string().into()),
            None => ("store", "the store failed".into()),
        },
    }])
}

fn from_note(note: &Json) -> Result<Json, Error> {
    let (name, text) =
        note.members().first().map_or(("", ""), |(name, text)| (name, text.as_str().unwrap_or("")));
    match NOTED_KINDS.iter().find(|(known, _)| *known == name) {
        _ if name == "ok" => Json::parse(text).map_err(|error| Error::new(ErrorKind::BadInput, error)),
        known => Err(Error::new(known.map_or(ErrorKind::Store, |(_, kind)| *kind), text)),
    }
}
