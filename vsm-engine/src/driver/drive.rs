//! State after state: offer the enabled transitions, ask for the chosen one's parameters, and confirm.

use std::sync::Arc;

use serde::Serialize;
use vsm_core::eval::RefusalCode;
use vsm_core::model::TransitionId;
use vsm_core::show::alternatives;
use vsm_core::{Json, Machine};

use super::call::CallRound;
use super::menu::{Menu, is_agents};
use super::state::{MOST_WRONG_ANSWERS, TakenStep};
use super::{Interview, InterviewState, PromptOptions, Question, Turn, Watch};
use crate::engine::{Caller, Engine, Error, Instance, NoAnswer, Outcome, Report, Request};

#[derive(Clone, Copy, Debug)]
pub enum Subject<'s> {
    Instance(&'s str),
    /// A new instance of this machine, or the one that has the key.
    Machine(&'s str),
}

/// Goes on until the machine ends, it is someone else's move, or a step is refused.
pub struct Drive<'d> {
    engine: &'d Arc<Engine>,
    caller: &'d Caller,
    subject: Subject<'d>,
    options: PromptOptions,
    state: InterviewState,
}

/// The instance where a drive left it, and why it stopped there.
#[derive(Serialize)]
pub struct DriveReport {
    #[serde(skip)]
    pub report: Report,
    /// The transition that was refused, or that waits for the person.
    pub call: Option<String>,
    pub status: DriveStatus,
    pub steps: Vec<TakenStep>,
    /// The roles whose move it is.
    pub waiting_for: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum DriveStatus {
    /// The agent has a question to answer.
    Asking,
    Waiting,
    Paused,
    Ended,
    Refused,
}

/// `None` if there is more to do.
type MaybeTurn = Result<Option<Turn<DriveReport>>, Error>;

impl<'d> Drive<'d> {
    pub fn new(
        engine: &'d Arc<Engine>,
        caller: &'d Caller,
        subject: Subject<'d>,
        options: PromptOptions,
    ) -> Self {
        Self { engine, caller, subject, options, state: InterviewState::default() }
    }

    /// `None` until the machine has been started.
    pub fn instance(&self) -> Option<&str> {
        let given = if let Subject::Instance(id) = self.subject { Some(id) } else { None };
        self.state.instance.as_deref().or(given)
    }

    /// The instance as it stands, with an outcome that was decided without a step.
    pub async fn report(&self, outcome: Outcome, status: DriveStatus) -> Result<DriveReport, Error> {
        let report = match self.instance() {
            Some(id) => self.engine.status_with(self.caller, id, outcome).await?,
            None => Report::without_instance(self.served_machine(), outcome),
        };
        Ok(self.stopped(report, status))
    }

    fn served_machine(&self) -> Option<&'d Machine> {
        let engine: &'d Engine = self.engine;
        engine.machine_named(self.subject.name()).map(|machine| &**machine)
    }

    fn stopped(&self, report: Report, status: DriveStatus) -> DriveReport {
        DriveReport { report, status, steps: self.state.steps.clone(), call: None, waiting_for: None }
    }

    async fn go_on(&mut self) -> MaybeTurn {
        if self.state.step.no_answer == Some(NoAnswer::Paused) {
            let paused = self.report(Outcome::STATUS, DriveStatus::Paused).await?;
            return done(paused.with_help("Call again with this `instance` to go on."));
        }
        let Some(id) = self.instance().map(str::to_owned) else { return self.start().await };
        let Some(instance) = self.engine.look(self.caller, &id).await? else {
            return done(self.report(Outcome::STATUS, DriveStatus::Refused).await?);
        };
        let (machine, step, options) = (instance.machine(), &self.state.step, self.options.clone());
        let has_moved = step.revision.is_some_and(|revision| revision != instance.revision);
        let chosen = step.call.as_deref().and_then(|call| machine.transition_named(call));
        let menu = Menu::new(&instance, self.caller, &options);
        // The engine knows whether the person's answer still counts, and whether they have answered elsewhere.
        let is_for_engine = !has_moved || step.is_link_open || step.agreed.is_some();
        match (chosen, step.no_answer) {
            (_, Some(NoAnswer::Replayed)) => self.end_unanswered(NoAnswer::Replayed).await,
            (Some(id), _) if !menu.is_link(id) && is_for_engine => self.take(id, Some(&instance)).await,
            // The instance has moved on since the question was asked.
            (_, None | Some(NoAnswer::Unanswered | NoAnswer::Unreachable)) if has_moved => {
                self.state.start_over();
                Ok(None)
            }
            (Some(id), _) if menu.is_link(id) && !has_moved => self.send_to_link(&menu, id, &instance).await,
            (None, Some(NoAnswer::Unreachable)) if menu.likeliest().is_some() => {
                self.state.step.no_answer = None;
                self.state.step.call = menu.likeliest().map(|id| machine[id].json_name.clone());
                Ok(None)
            }
            (_, Some(reason)) => self.end_unanswered(reason).await,
            (_, None) => self.select(&menu, &instance).await,
        }
    }

    async fn start(&mut self) -> MaybeTurn {
        if self.served_machine().is_some() {
            self.state.step.call = Some("start".to_owned());
            return self.take(TransitionId::START, None).await;
        }
        let known: Vec<_> = self.engine.machines().map(|machine| format!("`{}`", machine.name)).collect();
        let message = format!("there is no such machine; expected {}", alternatives(known.into_iter()));
        self.end(Outcome::refused(RefusalCode::BadInput, message), DriveStatus::Refused).await
    }

    async fn select(&mut self, menu: &Menu<'_>, instance: &Instance) -> MaybeTurn {
        let machine = instance.machine();
        if instance.is_finished() {
            return self.end(Outcome::STATUS, DriveStatus::Ended).await;
        }
        if menu.is_waiting() {
            let waiting_for = Some(menu.awaited_roles().into_iter().map(str::to_owned).collect());
            let stopped = self.report(Outcome::STATUS, DriveStatus::Waiting).await?;
            return done(DriveReport { waiting_for, ..stopped });
        }
        let step = &mut self.state.step;
        step.revision = Some(instance.revision);
        if let Some(id) = menu.only_choice() {
            step.call = Some(machine[id].json_name.clone());
            return Ok(None);
        }
        let mut question = menu.question();
        let calls = menu.within_reach.iter().map(|&id| format!("`{}`", machine[id].json_name));
        let problem = format!("call: expected {}", alternatives(calls));
        if step.wrong_choices >= MOST_WRONG_ANSWERS {
            return self.end(Outcome::refused(RefusalCode::BadInput, problem), DriveStatus::Refused).await;
        }
        question.form.problem = (step.wrong_choices > 0).then_some(problem);
        Ok(Some(Turn::Ask(self.state.put(question))))
    }

    async fn take(&mut self, id: TransitionId, instance: Option<&Instance>) -> MaybeTurn {
        let Some(machine) = instance.map(Instance::machine).or(self.served_machine()) else {
            return Ok(None);
        };
        if let Some((instance, delay)) = instance.zip(machine[id].after) {
            self.engine.skip_to(instance.configuration.entered.saturating_add(delay));
        }
        let is_agents = is_agents(machine, id, self.caller, &self.options);
        self.state.step.is_agents = is_agents;
        let request = Request {
            instance: instance.map(|instance| instance.id.to_string()),
            call: machine[id].json_name.clone(),
            asks_arguments: !(is_agents && machine[id].parameters.is_empty()),
            ..Request::start(self.caller.clone(), &machine.name)
        };
        let (engine, options) = (self.engine, &self.options);
        let mut round = CallRound {
            engine,
            request: &request,
            options,
            answering: None,
            approver: None,
            state: &mut self.state,
        };
        let report = match round.advance().await? {
            Turn::Done(report) => report.delivered(),
            Turn::Ask(question) => return Ok(Some(Turn::Ask(question))),
        };
        self.state.start_over();
        let Outcome::Ok { reply, failed } = report.outcome.clone() else {
            let status = DriveStatus::after(report.code());
            return done(DriveReport { call: Some(request.call), ..self.stopped(report, status) });
        };
        self.state.instance.clone_from(&report.instance);
        let (call, state) = (request.call, report.state.clone().unwrap_or_default());
        let (reply, answered_elsewhere) =
            (reply.filter(|it| !it.is_null()), report.is_answered_elsewhere.then_some(true));
        self.state.unreported.push((call.clone(), report));
        self.state.steps.push(TakenStep { call, state, reply, failed, answered_elsewhere });
        Ok(None)
    }

    /// The host reports what the person did there, so there is nothing to do but wait.
    async fn send_to_link(&mut self, menu: &Menu<'_>, id: TransitionId, instance: &Instance) -> MaybeTurn {
        let (message, url) = match menu.link(id) {
            Ok(link) => link,
            Err(problem) => {
                let outcome = Outcome::refused(RefusalCode::HostError, problem);
                return self.end(outcome, DriveStatus::Refused).await;
            }
        };
        let watch = Watch::for_step(self.engine, instance);
        let reason = match (self.state.step.no_answer, self.state.step.is_link_open) {
            (Some(reason), _) => reason,
            (None, false) => return Ok(Some(Turn::Ask(self.state.put(Question::link(message, url, watch))))),
            (None, true) if watch.wait(self.options.patience).await? => return Ok(None),
            (None, true) => NoAnswer::Unfinished,
        };
        self.state.start_over();
        let mut stopped =
            self.report(reason.refusal(&message), DriveStatus::after(Some(reason.explain().0))).await?;
        stopped.report = stopped.report.with("url", url);
        done(stopped.with_help("Once the person is done at `url`, call again with this `instance`."))
    }

    async fn end_unanswered(&mut self, reason: NoAnswer) -> MaybeTurn {
        let outcome = reason.refusal(self.state.step.prompt.as_deref().unwrap_or_default());
        self.state.start_over();
        let status = DriveStatus::after(outcome.code());
        let stopped = self.report(outcome, status).await?;
        done(match self.instance().filter(|_| status == DriveStatus::Waiting) {
            Some(id) => {
                stopped.with_help(format!("The person can answer with `vsm answer {id}`. Then call again."))
            }
            None => stopped,
        })
    }

    async fn end(&mut self, outcome: Outcome, status: DriveStatus) -> MaybeTurn {
        self.state.start_over();
        done(self.report(outcome, status).await?)
    }
}

impl Interview for Drive<'_> {
    type Output = DriveReport;

    async fn advance(&mut self) -> Result<Turn<DriveReport>, Error> {
        loop {
            if let Some(turn) = self.go_on().await? {
                return Ok(turn);
            }
        }
    }

    fn state(&mut self) -> &mut InterviewState {
        &mut self.state
    }
}

impl<'s> Subject<'s> {
    pub fn name(self) -> &'s str {
        let (Self::Instance(name) | Self::Machine(name)) = self;
        name
    }
}

impl DriveReport {
    fn with_help(self, help: impl Into<String>) -> Self {
        Self { report: self.report.with_help(help), ..self }
    }
}

/// The report with all that a drive adds to it.
impl From<DriveReport> for Report {
    fn from(drive: DriveReport) -> Self {
        let added = Json::parse(&serde_json::to_string(&drive).unwrap_or_default()).unwrap_or_default();
        let added = added.members().iter().filter(|(_, value)| !value.is_null());
        added.fold(drive.report, |report, (name, value)| report.with(name, value.clone()))
    }
}

impl DriveStatus {
    fn after(refusal: Option<RefusalCode>) -> Self {
        if refusal == Some(RefusalCode::AwaitingPerson) { Self::Waiting } else { Self::Refused }
    }
}

fn done(report: DriveReport) -> MaybeTurn {
    Ok(Some(Turn::Done(report)))
}
