//! State after state: offer the enabled transitions, ask for the chosen one's parameters, and confirm.

use std::sync::Arc;

use vsm_core::Json;
use vsm_core::eval::RefusalCode;
use vsm_core::model::TransitionId;
use vsm_core::result::Members;
use vsm_core::show::alternatives;

use super::offer::{Offer, is_agents};
use super::progress::MOST_WRONG_ANSWERS;
use super::step::Taking;
use super::{Interview, Manner, Progress, Question, Turn, Watch};
use crate::engine::instance::Instance;
use crate::engine::report::{refused, succeeded};
use crate::engine::{Caller, Dialogue, Engine, Error, Report, Request, Silence};

#[derive(Clone, Copy, Debug)]
pub enum Subject<'s> {
    Instance(&'s str),
    /// A new instance of this machine, or the one that has the key.
    Machine(&'s str),
}

/// Goes on until the machine ends, it is someone else's move, or a step is refused. The result is the
/// instance as it then stands, with the `steps` that were taken and a `status` that says why it stopped.
pub struct Drive<'d> {
    engine: &'d Arc<Engine>,
    caller: &'d Caller,
    subject: Subject<'d>,
    manner: Manner,
    progress: Progress,
}

impl<'d> Drive<'d> {
    pub fn new(engine: &'d Arc<Engine>, caller: &'d Caller, subject: Subject<'d>, manner: Manner) -> Self {
        Self { engine, caller, subject, manner, progress: Progress::default() }
    }

    /// `None` until the machine has been started.
    pub fn instance(&self) -> Option<&str> {
        let given = if let Subject::Instance(id) = self.subject { Some(id) } else { None };
        self.progress.instance.as_deref().or(given)
    }

    /// The instance as it stands, behind the outcome in `members`.
    pub async fn report(&self, members: Members, status: &str) -> Result<Report, Error> {
        let report = match (self.instance(), self.subject) {
            (Some(id), _) => self.engine.status_after(self.caller, id, members).await?,
            (None, Subject::Machine(name) | Subject::Instance(name)) => {
                let machine = self.engine.machine_named(name);
                Report::without_instance(machine.map(|machine| &**machine), members)
            }
        };
        Ok(self.stopped(report, status))
    }

    fn stopped(&self, report: Report, status: &str) -> Report {
        report.with("status", status).with("steps", Json::Array(self.progress.steps.clone()))
    }

    /// `None` if there is more to do.
    async fn go_on(&mut self) -> Result<Option<Turn<Report>>, Error> {
        if self.progress.step.silence == Some(Silence::Paused) {
            let report = self.report(succeeded(), "paused").await?;
            return Ok(Some(Turn::Done(report.with("help", "Call again with this `instance` to go on."))));
        }
        let Some(id) = self.instance().map(str::to_owned) else { return self.start().await };
        let Some(instance) = self.engine.look(self.caller, &id).await? else {
            return Ok(Some(Turn::Done(self.engine.status(self.caller, &id).await?)));
        };
        let (machine, step) = (instance.machine(), &self.progress.step);
        let has_moved = step.revision.is_some_and(|revision| revision != instance.revision);
        let chosen = step.call.as_deref().and_then(|call| machine.transition_named(call));
        let manner = self.manner.clone();
        let offer = Offer::new(instance.view(false), &instance.configuration, self.caller, &manner);
        match (chosen, step.silence) {
            (_, Some(Silence::Replayed)) => self.end_in_silence(Silence::Replayed).await,
            (Some(id), _) if !offer.is_link(id) && (!has_moved || step.is_link_open) => {
                self.take(id, Some(&instance)).await
            }
            // What was said is about a state of things that has passed.
            (_, None | Some(Silence::Unanswered | Silence::Unreachable)) if has_moved => {
                self.progress.start_over();
                Ok(None)
            }
            (Some(id), _) if offer.is_link(id) && !has_moved => {
                self.send_to_link(&offer, id, &instance).await
            }
            (None, Some(Silence::Unreachable)) if offer.likeliest().is_some() => {
                self.progress.step.silence = None;
                self.progress.step.call = offer.likeliest().map(|id| machine[id].json_name.clone());
                Ok(None)
            }
            (_, Some(silence)) => self.end_in_silence(silence).await,
            (_, None) => self.select(&offer, &instance).await,
        }
    }

    async fn start(&mut self) -> Result<Option<Turn<Report>>, Error> {
        let (Subject::Machine(name) | Subject::Instance(name)) = self.subject;
        if self.engine.machine_named(name).is_some() {
            self.progress.step.call = Some("start".to_owned());
            return self.take(TransitionId::START, None).await;
        }
        let known: Vec<_> = self.engine.machines().map(|machine| format!("`{}`", machine.name)).collect();
        let message = format!("there is no such machine; expected {}", alternatives(known.into_iter()));
        self.end(refused(RefusalCode::BadInput, message), "refused").await
    }

    async fn select(
        &mut self,
        offer: &Offer<'_>,
        instance: &Instance,
    ) -> Result<Option<Turn<Report>>, Error> {
        let machine = instance.machine();
        if machine[instance.configuration.state].is_final {
            return self.end(succeeded(), "ended").await;
        }
        if offer.is_waiting() {
            let report = self.report(succeeded(), "waiting").await?;
            return Ok(Some(Turn::Done(report.with("waiting_for", Json::array(offer.awaited_roles())))));
        }
        let step = &mut self.progress.step;
        step.revision = Some(instance.revision);
        if let Some(id) = offer.foregone() {
            step.call = Some(machine[id].json_name.clone());
            return Ok(None);
        }
        let mut question = offer.question();
        let calls = offer.within_reach.iter().map(|&id| format!("`{}`", machine[id].json_name));
        let problem = format!("call: expected {}", alternatives(calls));
        if step.wrong_choices >= MOST_WRONG_ANSWERS {
            return self.end(refused(RefusalCode::BadInput, problem), "refused").await;
        }
        question.form.problem = (step.wrong_choices > 0).then_some(problem);
        Ok(Some(Turn::Ask(self.progress.put(question))))
    }

    async fn take(
        &mut self,
        id: TransitionId,
        instance: Option<&Instance>,
    ) -> Result<Option<Turn<Report>>, Error> {
        let (Subject::Machine(name) | Subject::Instance(name)) = self.subject;
        let served = self.engine.machine_named(name).map(|machine| &**machine);
        let Some(machine) = instance.map(Instance::machine).or(served) else { return Ok(None) };
        if let Some((instance, delay)) = instance.zip(machine[id].after) {
            self.engine.skip_to(instance.configuration.entered.saturating_add(delay));
        }
        self.progress.step.is_agents = is_agents(machine, id, self.caller, &self.manner);
        let request = Request {
            caller: self.caller,
            machine: Some(&machine.name),
            instance: instance.map(|instance| &*instance.id),
            call: &machine[id].json_name,
            arguments: &Json::Null,
            revision: None,
            guards_effects: false,
            request_id: None,
            dialogue: &Dialogue::default(),
        };
        let (engine, manner) = (self.engine, &self.manner);
        let mut taking =
            Taking { engine, request, manner, asks_arguments: true, progress: &mut self.progress };
        let report = match taking.advance().await? {
            Turn::Done(report) => report,
            question => return Ok(Some(question)),
        };
        self.progress.start_over();
        if !report.is_ok() {
            let status = if report.text("code") == Some("awaiting_person") { "waiting" } else { "refused" };
            return Ok(Some(Turn::Done(self.stopped(report.with("call", request.call), status))));
        }
        self.progress.instance = report.text("instance").map(str::to_owned);
        let report = report.with("call", request.call);
        let told = ["call", "state", "reply", "failed"]
            .map(|name| (name, report.get(name).cloned().unwrap_or_default()));
        self.progress.steps.push(Json::object(told.into_iter().filter(|(_, value)| !value.is_null())));
        self.progress.unreported.push(report);
        Ok(None)
    }

    /// The host reports what the person did there, so there is nothing to do but wait.
    async fn send_to_link(
        &mut self,
        offer: &Offer<'_>,
        id: TransitionId,
        instance: &Instance,
    ) -> Result<Option<Turn<Report>>, Error> {
        let (message, url) = match offer.link(id) {
            Ok(link) => link,
            Err(problem) => return self.end(refused(RefusalCode::HostError, problem), "refused").await,
        };
        let watched = Some((instance.id.to_string(), instance.revision));
        let watch = Watch { engine: self.engine.clone(), instance: watched, record: None };
        let silence = match (self.progress.step.silence, self.progress.step.is_link_open) {
            (Some(silence), _) => silence,
            (None, false) => {
                return Ok(Some(Turn::Ask(self.progress.put(Question::link(message, url, watch)))));
            }
            (None, true) if watch.wait(self.manner.patience).await? => return Ok(None),
            (None, true) => Silence::Unfinished,
        };
        self.progress.start_over();
        let report = self.report(silence.refusal(&message), silence.status()).await?;
        let help = "Once the person is done at `url`, call again with this `instance`.";
        Ok(Some(Turn::Done(report.with("url", url).with("help", help))))
    }

    async fn end_in_silence(&mut self, silence: Silence) -> Result<Option<Turn<Report>>, Error> {
        let members = silence.refusal(self.progress.step.prompt.as_deref().unwrap_or_default());
        self.progress.start_over();
        let mut report = self.report(members, silence.status()).await?;
        if let (Some(id), "waiting") = (self.instance(), silence.status()) {
            report = report
                .with("help", format!("The person can answer with `vsm answer {id}`. Then call again."));
        }
        Ok(Some(Turn::Done(report)))
    }

    async fn end(&mut self, members: Members, status: &str) -> Result<Option<Turn<Report>>, Error> {
        self.progress.start_over();
        Ok(Some(Turn::Done(self.report(members, status).await?)))
    }
}

impl Interview for Drive<'_> {
    type Output = Report;

    async fn advance(&mut self) -> Result<Turn<Report>, Error> {
        loop {
            if let Some(turn) = self.go_on().await? {
                return Ok(turn);
            }
        }
    }

    fn progress(&mut self) -> &mut Progress {
        &mut self.progress
    }
}

impl Silence {
    fn status(self) -> &'static str {
        if self.explain().0 == RefusalCode::AwaitingPerson { "waiting" } else { "refused" }
    }
}
