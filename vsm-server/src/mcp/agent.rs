//! The agent as a channel: its question is a call's result, and its answer an argument of the next call.
//!
//! That call names only the instance, so what was asked is kept in the store, with the revision that it
//! was asked about.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use vsm_core::eval::RefusalCode;
use vsm_core::form::{Input, is_within};
use vsm_core::show::{alternatives, visible};
use vsm_core::{Json, Machine};
use vsm_engine::digest::digest;
use vsm_engine::driver::{
    Answer, CALL, Drive, DriveReport, DriveStatus, Interview, InterviewState, Kind, PromptOptions, Question,
    Subject, TakenStep, Turn,
};
use vsm_engine::engine::{Acting, Caller, Engine, Error, Outcome};
use vsm_engine::format::{read_record, record_for_a_day};

/// A drive that asks only the person's questions, and ends at the first of the agent's that is unanswered.
pub(super) struct AgentDrive<'d> {
    engine: &'d Arc<Engine>,
    caller: &'d Caller,
    subject: Subject<'d>,
    asks_person: bool,
    drive: Drive<'d>,
    given: Option<&'d Json>,
    /// The part of `given` that has not been used yet.
    answer: Option<Json>,
    revision: Option<i64>,
    /// Whether this request begins a call, and is not a later round of one.
    is_new: bool,
    /// Why the answer was refused. The agent gets that with its next question.
    refusal: Option<Outcome>,
    /// The transition that refused it, if one did.
    refused_call: Option<String>,
}

/// Where a caller's last call left the drive of one instance, or of one `start`.
#[derive(Default, Serialize, Deserialize)]
struct Bookmark {
    asks_person: bool,
    state: InterviewState,
    /// A digest of the answer that led to the last step, if that ran an effect. It catches a client that resends.
    effective_answer: Option<String>,
}

impl<'d> AgentDrive<'d> {
    pub(super) fn new(
        engine: &'d Arc<Engine>,
        caller: &'d Caller,
        subject: Subject<'d>,
        options: PromptOptions,
    ) -> Self {
        Self {
            engine,
            caller,
            subject,
            asks_person: options.asks_person,
            drive: Drive::new(engine, caller, subject, options),
            given: None,
            answer: None,
            revision: None,
            is_new: true,
            refusal: None,
            refused_call: None,
        }
    }

    pub(super) fn answering(self, given: Option<&'d Json>, revision: Option<i64>, is_new: bool) -> Self {
        Self { given, answer: given.filter(|_| is_new).cloned(), revision, is_new, ..self }
    }

    /// Goes on from the bookmark, and refuses an answer that was meant for an earlier state of things.
    async fn restore_bookmark(&mut self) -> Result<(), Error> {
        let current = match self.subject {
            Subject::Machine(_) => None,
            Subject::Instance(id) => match self.engine.look(self.caller, id).await? {
                Some(instance) => Some(instance.revision),
                None => return Ok(()),
            },
        };
        let bookmark = self.bookmark(&self.name(None)).await?.unwrap_or_default();
        let meant = self.revision.or(bookmark.state.revision());
        let problem = match (current, self.given) {
            (Some(current), Some(_)) if meant.is_some_and(|meant| meant != current) => Some(format!(
                "the instance has moved on to revision {current}, so the answer was not used; answer the question \
                 in this result"
            )),
            (Some(current), Some(given))
                if self.revision.is_none() && bookmark.effective_answer == Some(fingerprint(given)) =>
            {
                Some(format!(
                    "this same answer has just run an effect, so it was not used; to run it again, pass `revision`: {current}"
                ))
            }
            _ => None,
        };
        if let Some(problem) = problem {
            (self.refusal, self.answer) = (Some(Outcome::refused(RefusalCode::Conflict, problem)), None);
        }
        if bookmark.asks_person == self.asks_person && bookmark.state.revision() == current {
            *self.drive.state() = bookmark.state;
        }
        Ok(())
    }

    /// Whether the agent's answer has been used on `question`.
    async fn answer(&mut self, question: &Question) -> Result<bool, Error> {
        let (Some(answer), Some(machine)) = (self.answer.take(), self.machine().await?) else {
            return Ok(false);
        };
        let mut members = members_of(answer, question);
        let asked = self.drive.state().call().map(str::to_owned);
        let parameters_of = |call: Option<&str>| {
            let id = call.and_then(|call| machine.transition_named(call));
            let own = id.filter(|&id| matches!(self.caller.acting(&machine, id), Some(Acting::As(_))));
            let names =
                own.iter().flat_map(|&id| &machine[id].parameters).map(|it| it.field.json_name.as_str());
            names.collect::<Vec<_>>()
        };
        let is_a_parameter = parameters_of(asked.as_deref()).contains(&CALL);
        let position = members.iter().position(|(name, _)| name == CALL).filter(|_| !is_a_parameter);
        let named = position.map(|position| members.remove(position).1);
        let call =
            named.as_ref().map(|name| name.as_str().unwrap_or_default().trim().to_owned()).or(asked.clone());
        let parameters = parameters_of(call.as_deref());
        if let [(name, Json::Object(inner))] = &members[..]
            && matches!(name.as_str(), "args" | "arguments")
            && !parameters.contains(&name.as_str())
        {
            members = inner.clone();
        }
        let is_known = |name: &str| parameters.iter().any(|parameter| is_within(name, parameter));
        let is_real = call.as_deref().is_some_and(|call| machine.transition_named(call).is_some());
        if let Some((name, _)) = members.iter().find(|(name, _)| is_real && !is_known(name)) {
            let known = alternatives(parameters.iter().map(|name| format!("`{name}`")));
            let known = if known.is_empty() { "none".to_owned() } else { known };
            let message = format!("answer.{}: unknown field, expected {known}", visible(name));
            self.refusal = Some(Outcome::refused(RefusalCode::BadInput, message));
            return Ok(false);
        }
        match (&question.kind, call) {
            (Kind::Select, call) => {
                let is_offered = offered(question).iter().any(|it| it.as_str() == call.as_deref());
                self.drive.hear(Answer::call(&call.unwrap_or_default()));
                self.answer = (is_offered && !members.is_empty()).then_some(Json::Object(members));
            }
            (_, Some(call)) if Some(&call) != asked.as_ref() => {
                // The agent has thought better of the step that it was being asked about.
                self.drive.state().start_over();
                let again = self.drive.advance().await?;
                if matches!(again, Turn::Ask(Question { kind: Kind::Select, is_for_agent: true, .. })) {
                    members.insert(0, (CALL.to_owned(), call.into()));
                    self.answer = Some(Json::Object(members));
                } else {
                    let message = format!("answer.call: expected `{}`", asked.unwrap_or_default());
                    self.refusal = Some(Outcome::refused(RefusalCode::BadInput, message));
                }
            }
            (_, _) if named.is_some() && members.is_empty() => return Ok(false),
            (_, _) => self.drive.hear(Answer::Accept(Json::Object(members))),
        }
        Ok(true)
    }

    async fn question_report(&mut self, question: &Question) -> Result<DriveReport, Error> {
        let wrong = question.form.problems().filter(|_| self.given.is_some());
        let outcome =
            self.refusal.take().or(wrong.map(|problems| Outcome::refused(RefusalCode::BadInput, problems)));
        let mut asked = question_json(question);
        asked.extend(self.drive.state().call().map(|call| (CALL, call.into())));
        let asking = self.drive.report(outcome.unwrap_or(Outcome::STATUS), DriveStatus::Asking).await?;
        Ok(DriveReport { report: asking.report.with("question", Json::object(asked)), ..asking })
    }

    async fn save_bookmark(&mut self, DriveReport { steps, status, .. }: &DriveReport) -> Result<(), Error> {
        let (old_name, name) = (self.name(None), self.name(self.drive.instance()));
        let old = self.bookmark(&old_name).await?;
        let effective_answer = match (&steps[..], self.given) {
            ([], _) => old.as_ref().and_then(|old| old.effective_answer.clone()),
            (_, None) => None,
            (_, Some(given)) => {
                let runs_effect = |machine: &Machine, step: &TakenStep| {
                    machine.transition_named(&step.call).is_some_and(|id| machine[id].runs_effect())
                };
                let has_run =
                    self.machine().await?.is_some_and(|it| steps.iter().any(|step| runs_effect(&it, step)));
                has_run.then(|| fingerprint(given))
            }
        };
        let is_open = matches!(status, DriveStatus::Asking | DriveStatus::Paused);
        let is_kept = is_open || (effective_answer.is_some() && *status != DriveStatus::Ended);
        if old.is_some() && (!is_kept || old_name != name) {
            self.engine.store.forget(&old_name).await?;
        }
        if !is_kept {
            return Ok(());
        }
        let state = if is_open { self.drive.state().set_aside() } else { InterviewState::default() };
        let bookmark = Bookmark { asks_person: self.asks_person, state, effective_answer };
        Ok(self.engine.store.put(record_for_a_day(name, self.drive.instance(), &bookmark)?).await?)
    }

    async fn bookmark(&self, name: &str) -> Result<Option<Bookmark>, Error> {
        Ok(read_record(&*self.engine.store, name).await?)
    }

    /// The name of the bookmark for `instance`, or else for what the call named.
    fn name(&self, instance: Option<&str>) -> String {
        let subject = instance.map_or_else(|| self.engine.scope_of(self.subject.name()), str::to_owned);
        format!("drive/{}", digest([&*self.caller.name, &self.caller.roles.join(" "), &subject]))
    }

    /// The version that the instance runs.
    async fn machine(&self) -> Result<Option<Arc<Machine>>, Error> {
        Ok(match self.drive.instance() {
            Some(id) => self.engine.load(id).await?.map(|instance| instance.version.machine.clone()),
            None => self.engine.machine_named(self.subject.name()).cloned(),
        })
    }
}

impl Interview for AgentDrive<'_> {
    type Output = DriveReport;

    async fn advance(&mut self) -> Result<Turn<DriveReport>, Error> {
        if std::mem::take(&mut self.is_new) {
            self.restore_bookmark().await?;
        }
        let report = loop {
            match (self.drive.advance().await?, self.refusal.take()) {
                (Turn::Ask(question), refusal) if question.is_for_agent => {
                    self.refusal = refusal;
                    if !self.answer(&question).await? {
                        break self.question_report(&question).await?;
                    }
                }
                (Turn::Ask(question), None) => {
                    // It was meant for some question before this one, and must not reach one after.
                    self.answer = None;
                    return Ok(Turn::Ask(question));
                }
                (_, Some(refusal)) => break self.drive.report(refusal, DriveStatus::Refused).await?,
                (Turn::Done(stopped), None)
                    if self.given.is_some() && stopped.report.outcome.is_about_arguments() =>
                {
                    (self.refusal, self.refused_call, self.answer) =
                        (Some(stopped.report.outcome), stopped.call, None);
                }
                (Turn::Done(report), None) => break report,
            }
        };
        let report = DriveReport { call: self.refused_call.take().or(report.call), ..report };
        self.save_bookmark(&report).await?;
        Ok(Turn::Done(report))
    }

    fn state(&mut self) -> &mut InterviewState {
        self.drive.state()
    }
}

/// The members of a result's `question`.
pub fn question_json(question: &Question) -> Vec<(&'static str, Json)> {
    let mut form = question.form.clone();
    for field in &mut form.fields {
        let Input::One(choices) = &field.input else { continue };
        let titled =
            choices.iter().filter(|it| it.title != it.key).map(|it| format!("{}: {}", it.key, it.title));
        let lines: Vec<_> = field.description.take().into_iter().chain(titled).collect();
        field.description = (!lines.is_empty()).then(|| lines.join("\n"));
    }
    vec![
        ("kind", if question.kind == Kind::Select { "select" } else { "survey" }.into()),
        ("prompt", form.message.as_str().into()),
        ("choices", Json::Array(offered(question))),
        ("schema", form.schema()),
    ]
}

/// Models also send an object as text, and the answer to a single field bare.
fn members_of(answer: Json, question: &Question) -> Vec<(String, Json)> {
    let written = answer.as_str().filter(|text| text.trim_start().starts_with('{'));
    match (written.and_then(|text| Json::parse(text).ok()).unwrap_or(answer), &question.form.fields[..]) {
        (Json::Object(members), _) => members,
        (bare, [only]) => vec![(only.name.clone(), bare)],
        _ => Vec::new(),
    }
}

/// The values that a question of one field offers.
fn offered(question: &Question) -> Vec<Json> {
    let inputs: Vec<_> = question.form.fields.iter().map(|field| &field.input).collect();
    match inputs[..] {
        [Input::One(choices)] => choices.iter().map(|choice| choice.value.clone()).collect(),
        _ => Vec::new(),
    }
}

fn fingerprint(answer: &Json) -> String {
    digest([answer.canonical().as_str()])
}
