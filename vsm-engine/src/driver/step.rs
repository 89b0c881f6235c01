//! One call, with the forms and confirmations that it needs.

use std::sync::Arc;
use std::time::Duration;

use vsm_core::Json;
use vsm_core::eval::{self, Answers, RefusalCode};
use vsm_core::form::{Need, Surveyor};
use vsm_core::result::Members;

use super::progress::MOST_WRONG_ANSWERS;
use super::stored::Slot;
use super::{Interview, Kind, Manner, Progress, Question, Turn, Watch};
use crate::engine::report::refused;
use crate::engine::{self, Dialogue, Engine, Error, Reply, Report, Request, Silence, Topic};

/// A query whose answer keeps changing would otherwise be asked about for ever.
const MOST_CONFIRMATIONS: u32 = 4;
/// A step is committed a moment before its result is left for the caller.
const WAIT_FOR_A_RESULT: Duration = Duration::from_secs(2);

/// Gives the call's result. If the person cannot be asked, the question is stored for them, and making the
/// same call again gives the result once they have answered.
pub struct Step<'s> {
    engine: &'s Arc<Engine>,
    request: Request<'s>,
    manner: Manner,
    asks_arguments: bool,
    progress: Progress,
}

/// A step on borrowed progress, which is how drives and stored questions take theirs.
pub(super) struct Taking<'t> {
    pub engine: &'t Arc<Engine>,
    pub request: Request<'t>,
    pub manner: &'t Manner,
    pub asks_arguments: bool,
    pub progress: &'t mut Progress,
}

/// What comes of one of the engine's replies.
enum Next {
    Turn(Turn<Report>),
    /// Call again, with these arguments from the draft.
    Call(Option<Json>),
}

impl<'s> Step<'s> {
    /// The request's own dialogue is not used.
    pub fn new(engine: &'s Arc<Engine>, request: Request<'s>, manner: Manner) -> Self {
        Self { engine, request, manner, asks_arguments: false, progress: Progress::default() }
    }

    /// Asks for the parameters whatever the role. The request must then have no arguments.
    pub fn asking_arguments(self) -> Self {
        Self { asks_arguments: true, ..self }
    }

    /// For a caller who has no revision to name: what the person has said outlasts any steps taken since.
    /// The guards still run again, and other terms need a new consent.
    pub async fn catch_up(&mut self) -> Result<(), Error> {
        if let (Some(revision), Some(id)) = (&mut self.progress.step.revision, self.request.instance) {
            *revision = self.engine.load(id).await?.map_or(*revision, |instance| instance.revision);
        }
        Ok(())
    }

    /// The result that a person's answer elsewhere has left for this very call, once.
    pub async fn take_answer(&self) -> Result<Option<Report>, Error> {
        Slot::of(self.engine, &self.request).take_answer(self.engine, &self.request, |_| true).await
    }
}

impl Interview for Step<'_> {
    type Output = Report;

    async fn advance(&mut self) -> Result<Turn<Report>, Error> {
        let Self { engine, request, manner, asks_arguments, progress } = self;
        Taking { engine, request: *request, manner, asks_arguments: *asks_arguments, progress }
            .advance()
            .await
    }

    fn progress(&mut self) -> &mut Progress {
        &mut self.progress
    }
}

impl Taking<'_> {
    pub(super) async fn advance(&mut self) -> Result<Turn<Report>, Error> {
        if self.progress.step.is_link_open
            && let Some(report) = Box::pin(self.wait_for_page()).await?
        {
            return Ok(Turn::Done(report));
        }
        let mut arguments = None;
        loop {
            let was_surveyed = arguments.is_some();
            let step = &self.progress.step;
            let dialogue = Dialogue {
                revision: step.revision,
                arguments,
                consent: step.agreed.clone(),
                silence: step.silence,
                asks_arguments: self.asks_arguments,
                is_persons_choice: step.is_persons_choice,
                original: self.request.dialogue.original.clone(),
                style: self.manner.style.clone(),
                question: step.prompt.clone().filter(|_| step.silence.is_some()),
            };
            let next = match self.engine.call(&Request { dialogue: &dialogue, ..self.request }).await? {
                // The usual case, kept clear of the large futures below.
                Reply::Done(report) if report.is_ok() && step.machine.is_none() => {
                    return Ok(Turn::Done(report));
                }
                Reply::Done(report) => Box::pin(self.conclude(report, was_surveyed)).await?,
                Reply::Ask(question) => Box::pin(self.put(*question)).await?,
            };
            match next {
                Next::Turn(turn) => return Ok(turn),
                Next::Call(given) => arguments = given,
            }
        }
    }

    async fn put(&mut self, mut question: engine::Question) -> Result<Next, Error> {
        let (is_first, revision) = (self.progress.step.machine.is_none(), question.dialogue.revision);
        self.progress.step.revision = revision;
        if is_first {
            let slot = self.slot();
            // A call that names no revision cannot be told from the one that the person has just answered.
            let may_be_repeat = self.request.guards_effects && self.request.revision.is_none();
            let is_current = |report: &Report| {
                revision.is_none() || ((may_be_repeat || !report.is_ok()) && report.revision() == revision)
            };
            if let Some(report) = slot.take_answer(self.engine, &self.request, is_current).await? {
                return Ok(Next::Turn(Turn::Done(report)));
            }
            let begun =
                slot.question(self.engine).await?.filter(|it| it.is_paused && it.step.revision == revision);
            if let Some(begun) = begun.filter(|_| !self.asks_arguments) {
                self.progress.step.draft = begun.step.draft;
            }
        }
        let step = &mut self.progress.step;
        step.machine = Some(question.machine.name.clone());
        match &mut question.topic {
            Topic::Consent { .. } if step.confirmations >= MOST_CONFIRMATIONS => {
                self.progress.fall_silent(Silence::Unusable);
                Ok(Next::Call(None))
            }
            Topic::Consent { texts } => {
                step.confirmations += 1;
                (step.offered, step.agreed) = (question.dialogue.consent, None);
                Ok(self.ask(Question::affirm(texts.join("\n"))))
            }
            Topic::Arguments { problem } => {
                if let Some(problem) = problem.take() {
                    step.draft.reopen(problem.replace("args.", ""));
                }
                self.survey(&question).await
            }
        }
    }

    async fn survey(&mut self, question: &engine::Question) -> Result<Next, Error> {
        let (machine, configuration) = (&*question.machine, question.configuration.as_ref());
        // Nobody is asked about a call that is refused whatever they say.
        if let Some(reason) = configuration.and_then(|it| eval::obstacle(machine, it, question.transition)) {
            return self.refuse(question, refused(RefusalCode::Guard, reason)).await;
        }
        let is_for_agent = self.progress.step.is_agents;
        let styles = self.manner.styles(is_for_agent);
        let surveyor = Surveyor { machine, configuration, styles: &styles, takes_nested: is_for_agent };
        if machine[question.transition].takes_secret() && !self.manner.takes_secrets {
            return self.send_to_page(surveyor.invitation(question.transition)).await;
        }
        let mut answers = Answers::default();
        loop {
            let step = &mut self.progress.step;
            let refusal = match surveyor.arguments(&question.call, &answers, &mut step.draft) {
                Ok(arguments) => return Ok(Next::Call(Some(arguments))),
                Err(Need::Query(id, arguments)) => {
                    match self.engine.query_for(question, &self.request, id, &arguments).await? {
                        Ok(answer) => {
                            answers.queries.insert((id, arguments), answer);
                            continue;
                        }
                        Err(cause) => refused(RefusalCode::HostError, cause),
                    }
                }
                Err(Need::Impossible(reason)) => refused(RefusalCode::Guard, reason),
                Err(Need::Form(form)) if step.draft.wrong_answers() >= MOST_WRONG_ANSWERS => {
                    let problems = form.problems().unwrap_or_default();
                    let message = format!(
                        "{MOST_WRONG_ANSWERS} answers were wrong, so nothing has changed: {problems}"
                    );
                    let mut members = refused(RefusalCode::BadInput, message);
                    members.extend((!is_for_agent).then(|| ("person".to_owned(), "unusable".into())));
                    members
                }
                Err(Need::Form(mut form)) => {
                    step.offered = None;
                    // Whoever stands in for the host is told where the person would have gone.
                    let link = machine[question.transition].url.as_ref().zip(configuration);
                    if let Some(url) = link.and_then(|(url, it)| eval::address(machine, it, url)) {
                        form.message = format!("{}\n{url}", form.message);
                    }
                    return Ok(self.ask(Question { is_for_agent, ..Question::new(Kind::Survey, form) }));
                }
            };
            return self.refuse(question, refusal).await;
        }
    }

    /// A secret goes from the person to vsm's own page, and through no client.
    async fn send_to_page(&mut self, invitation: String) -> Result<Next, Error> {
        self.progress.step.prompt = Some(invitation.clone());
        if self.manner.pages.is_none() {
            self.progress.fall_silent(Silence::Unreachable);
            return Ok(Next::Call(None));
        }
        let id = self.store_question().await?;
        Ok(self.ask(Question::link(invitation, self.page(&id).unwrap_or_default(), self.watch())))
    }

    /// The result of the step that the person was sent to the page for, if they take it in time.
    async fn wait_for_page(&mut self) -> Result<Option<Report>, Error> {
        self.progress.step.is_link_open = false;
        let watch = self.watch();
        if self.progress.step.silence.is_some() {
            return Ok(None);
        }
        if !watch.wait(self.manner.patience).await? {
            self.progress.fall_silent(Silence::Unfinished);
            return Ok(None);
        }
        Watch { instance: None, ..watch }.wait(WAIT_FOR_A_RESULT).await?;
        self.slot().take_answer(self.engine, &self.request, |_| true).await
    }

    async fn conclude(&mut self, report: Report, was_surveyed: bool) -> Result<Next, Error> {
        let done = |report| Ok(Next::Turn(Turn::Done(report)));
        let step = &mut self.progress.step;
        if was_surveyed && !step.is_agents && matches!(report.text("code"), Some("guard" | "bad_input")) {
            step.draft.reopen(report.text("message").unwrap_or_default().replace("args.", ""));
            step.agreed = None;
            if step.draft.wrong_answers() < MOST_WRONG_ANSWERS {
                return Ok(Next::Call(None));
            }
        }
        let (was_asked, slot) = (step.machine.is_some(), self.slot());
        if matches!(report.text("code"), Some("conflict" | "wrong_state")) && report.text("person").is_none()
        {
            let is_latest = |answer: &Report| answer.revision() == report.revision();
            return done(slot.take_answer(self.engine, &self.request, is_latest).await?.unwrap_or(report));
        }
        match report.text("person") {
            _ if !was_asked => done(report),
            Some("unreachable" | "unanswered" | "unfinished" | "unusable" | "paused") => {
                let id = self.store_question().await?;
                let url = self.page(&id);
                let place = url.as_ref().map(|url| format!("at {url}, or ")).unwrap_or_default();
                let help = format!(
                    "The person can answer {place}with `vsm answer {id}`. Then make this call again."
                );
                let report = report.with("pending", id).with("help", help);
                done(if url.is_some() { report.with("url", url) } else { report })
            }
            Some("replayed" | "cancelled") => done(report),
            _ => {
                if slot.question(self.engine).await?.is_some() {
                    self.engine.store.forget(&slot.question_name()).await?;
                }
                done(report)
            }
        }
    }

    async fn refuse(&self, question: &engine::Question, members: Members) -> Result<Next, Error> {
        Ok(Next::Turn(Turn::Done(match self.request.instance {
            Some(id) => self.engine.status_after(self.request.caller, id, members).await?,
            None => Report::without_instance(Some(&question.machine), members),
        })))
    }

    async fn store_question(&self) -> Result<String, Error> {
        let step = &self.progress.step;
        let (machine, is_paused) =
            (step.machine.as_deref().unwrap_or_default(), step.silence == Some(Silence::Paused));
        let mut kept = self.progress.set_aside().step;
        (kept.confirmations, kept.has_heard) = (0, false);
        self.slot().ask(self.engine, &self.request, (machine, self.asks_arguments), kept, is_paused).await
    }

    fn ask(&mut self, question: Question) -> Next {
        Next::Turn(Turn::Ask(self.progress.put(question)))
    }

    fn page(&self, question: &str) -> Option<String> {
        self.manner.pages.as_ref().map(|base| format!("{}/inbox/{question}", base.trim_end_matches('/')))
    }

    fn slot(&self) -> Slot {
        Slot::of(self.engine, &self.request)
    }

    fn watch(&self) -> Watch {
        let instance = self.request.instance.map(str::to_owned).zip(self.progress.step.revision);
        Watch { engine: self.engine.clone(), instance, record: Some(self.slot().answer_name()) }
    }
}
