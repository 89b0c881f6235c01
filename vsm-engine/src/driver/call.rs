//! One call, with the forms and confirmations that it needs. Every step from outside the engine is taken here.

use std::sync::Arc;

use vsm_core::Json;
use vsm_core::eval::{self, Answers, RefusalCode};
use vsm_core::form::{Need, Surveyor};
use vsm_core::json::{Secrets, fields_to_json};
use vsm_core::time::format_time;

use super::state::{CallSubject, MOST_WRONG_ANSWERS};
use super::stored::StoredQuestion;
use super::{Answer, Interview, InterviewState, Kind, PromptOptions, Question, Turn, Watch};
use crate::engine::consent::Approver;
use crate::engine::projects::scope;
use crate::engine::request::{Dialogue, NeededInput, Submitted, Topic, Unanswered};
use crate::engine::{Answered, Engine, Error, Fact, NoAnswer, Outcome, Refused, Report, Request, Said, Via};
use crate::wall_clock;

/// A query whose answer keeps changing would otherwise be asked about for ever.
const MOST_CONFIRMATIONS: u32 = 4;
/// Of a call whose terms keep changing, the journal has only the latest answers.
const MOST_ANSWERS: usize = 32;
/// Who the journal says has approved in a rehearsal.
const REHEARSAL: &str = "rehearsal";

/// Gives the call's result. If the person cannot be asked, the question is stored for them, and making the
/// same call again gives the result once they have answered.
pub struct CallInterview {
    engine: Arc<Engine>,
    request: Request,
    options: PromptOptions,
    state: InterviewState,
    is_remote: bool,
}

/// A call on borrowed state, which is how drives and stored questions make theirs.
pub(super) struct CallRound<'r> {
    pub engine: &'r Arc<Engine>,
    pub request: &'r Request,
    pub options: &'r PromptOptions,
    /// The stored question that is being answered, if any, and by whom.
    pub answering: Option<(&'r StoredQuestion, &'r str)>,
    /// Who is at the channel, if that is not the caller's own person.
    pub approver: Option<&'r Approver>,
    pub state: &'r mut InterviewState,
}

/// What comes of one of the engine's replies.
#[expect(clippy::large_enum_variant, reason = "the large variant is the usual one")]
enum Next {
    Turn(Turn<Report>),
    /// Submit the call again, with these arguments from the form.
    Submit(Option<Json>),
}

impl CallInterview {
    pub fn new(engine: &Arc<Engine>, request: Request, options: PromptOptions) -> Self {
        Self { engine: engine.clone(), request, options, state: InterviewState::default(), is_remote: false }
    }

    /// For a caller that the result may never reach. Confirm [`Report::take_delivery`] once it has.
    pub fn for_remote_caller(self) -> Self {
        Self { is_remote: true, ..self }
    }

    /// Takes the step with nobody to ask.
    pub async fn unattended(mut self) -> Result<Report, Error> {
        loop {
            match self.advance().await? {
                Turn::Done(report) => return Ok(report),
                Turn::Ask(_) => self.hear(Answer::Unreachable),
            }
        }
    }
}

impl Interview for CallInterview {
    type Output = Report;

    async fn advance(&mut self) -> Result<Turn<Report>, Error> {
        let Self { engine, request, options, state, is_remote } = self;
        let turn =
            CallRound { engine, request, options, answering: None, approver: None, state }.advance().await?;
        Ok(match turn {
            Turn::Done(report) if !*is_remote => Turn::Done(report.delivered()),
            turn => turn,
        })
    }

    fn state(&mut self) -> &mut InterviewState {
        &mut self.state
    }
}

impl CallRound<'_> {
    pub(super) async fn advance(&mut self) -> Result<Turn<Report>, Error> {
        if std::mem::take(&mut self.state.step.is_link_open)
            && self.state.step.no_answer.is_none()
            && let Some(watch) = self.watch()
            && !Box::pin(watch.wait(self.options.patience)).await?
        {
            self.state.give_up(NoAnswer::Unfinished);
        }
        self.note_answer();
        let mut arguments = None;
        loop {
            // Once the agent has filled in a drive's form, the call is the same as one that came with its arguments.
            let fill_in = |arguments| Request { arguments, asks_arguments: false, ..self.request.clone() };
            let filled_in = self.state.step.arguments.clone().map(fill_in);
            let request = filled_in.as_ref().unwrap_or(self.request);
            let dialogue = self.dialogue(request, arguments)?;
            // Most calls ask nothing, so the large futures are kept out of this one.
            let next = match self.engine.submit(request, &dialogue).await? {
                Submitted::Done(report) => self.conclude(report, dialogue),
                Submitted::Ask(needed) => Box::pin(self.put(request, *needed)).await?,
            };
            match next {
                Next::Turn(turn) => return Ok(turn),
                Next::Submit(given) => arguments = given,
            }
        }
    }

    fn note_answer(&mut self) {
        let step = &mut self.state.step;
        let Some(said) = step.said.take().filter(|_| step.subject.is_some()) else { return };
        // The rounds of one form count as one answer.
        step.answers.retain(|earlier| said != Said::Form || earlier.said != Said::Form);
        step.answers.drain(..step.answers.len().saturating_sub(MOST_ANSWERS));
        step.answers.push(Answered {
            said,
            by: self.answering.map_or(&*self.request.caller.name, |(_, person)| person).to_owned(),
            role: step.role.clone().unwrap_or_else(|| "user".to_owned()),
            at: format_time(wall_clock().into()),
            via: self.options.via,
            reason: self.options.reason.clone(),
            text: step.prompt.clone().unwrap_or_default(),
            facts: step.facts.clone(),
            question: self.answering.map(|(question, _)| question.id.clone()),
        });
    }

    fn dialogue(&self, request: &Request, arguments: Option<Json>) -> Result<Dialogue, Error> {
        let step = &self.state.step;
        let ending = |reason: NoAnswer| {
            let question =
                self.question(request, reason == NoAnswer::Paused).filter(|_| reason.leaves_question_open());
            let question = question.map(|it| it.to_records().map(|records| (it.id, records))).transpose()?;
            let (role, approver) = (step.role.clone(), step.approver.as_ref().map(|it| it.name.clone()));
            Ok::<_, Error>(Unanswered { reason, prompt: step.prompt.clone(), role, approver, question })
        };
        Ok(Dialogue {
            revision: step.revision.filter(|_| step.call.is_some()),
            asked: step.asked.clone(),
            arguments,
            consent: step.consent().cloned(),
            ending: step.no_answer.map(ending).transpose()?,
            is_persons_choice: step.is_persons_choice,
            style: self.options.style.clone(),
            answers: step.answers.clone(),
            via: self.options.via,
            stored_at: self.answering.map(|(question, _)| question.context.clone()),
        })
    }

    async fn put(&mut self, request: &Request, needed: NeededInput) -> Result<Next, Error> {
        let step = &mut self.state.step;
        step.revision = step.revision.or(needed.revision);
        let is_for_person = !step.is_agents || matches!(needed.topic, Topic::Consent { .. });
        if is_for_person && step.subject.is_none() {
            self.begin_asking(request, &needed).await?;
            if self.state.step.consent().is_some() {
                return Ok(Next::Submit(None));
            }
        }
        let (machine, step) = (&needed.version.machine, &mut self.state.step);
        let role = if let Topic::Consent { role, .. } = &needed.topic { role.as_deref() } else { None };
        step.facts = Fact::of_call(machine, needed.configuration.as_ref(), &needed.call, role);
        match &needed.topic {
            Topic::Consent { role, texts, consent, .. } => {
                if step.agreed.as_ref().is_none_or(|agreed| agreed.terms != consent.terms) {
                    step.confirmations += 1;
                }
                if step.confirmations > MOST_CONFIRMATIONS {
                    self.state.give_up(NoAnswer::Unusable);
                    return Ok(Next::Submit(None));
                }
                let fields = machine[needed.call.transition].parameters.iter().map(|it| &it.field);
                step.shown_arguments =
                    role.as_ref().map(|_| fields_to_json(fields, &needed.call.arguments, Secrets::Withhold));
                (step.role, step.offered, step.agreed) = (role.clone(), Some(consent.clone()), None);
                Ok(self.ask(Question::affirm(texts.join("\n"))))
            }
            Topic::Arguments { problem } => {
                if let Some(problem) = problem {
                    step.draft.reopen(problem.clone());
                }
                self.survey(&needed).await
            }
        }
    }

    /// Takes up what an earlier try of the same call has left: a half-filled form, or the answers that came
    /// before a question which still waits for a role.
    async fn begin_asking(&mut self, request: &Request, needed: &NeededInput) -> Result<(), Error> {
        let (machine, step) = (&needed.version.machine, &mut self.state.step);
        let call_id =
            self.engine.call_id(&needed.version, &scope(&machine.name, &needed.context.project), request);
        let earlier = StoredQuestion::of_call(self.engine, &call_id).await?;
        let earlier =
            earlier.filter(|it| step.asked.is_none() && it.state.asked.as_ref() == Some(&needed.asked));
        if let Some(earlier) = earlier.as_ref().filter(|it| !it.is_answered) {
            step.listed = Some((earlier.state.role.clone(), earlier.since()));
        }
        match earlier {
            Some(StoredQuestion { state, is_answered: false, .. }) if state.role.is_some() => {
                if request.caller.acts_for_person(machine, needed.call.transition) {
                    (step.draft, step.is_persons_choice) = (state.draft, state.is_persons_choice);
                }
                (step.role, step.offered, step.answers) = (state.role, state.offered, state.answers);
            }
            Some(StoredQuestion { state, is_paused: true, .. }) if !request.asks_arguments => {
                step.draft = state.draft;
            }
            _ => {}
        }
        let (machine, may_be_stored) = (machine.name.clone(), !request.has_secret(machine));
        step.subject = Some(CallSubject { call_id, machine, context: needed.context.clone(), may_be_stored });
        step.asked.get_or_insert_with(|| needed.asked.clone());
        Ok(())
    }

    async fn survey(&mut self, needed: &NeededInput) -> Result<Next, Error> {
        let (machine, configuration) = (&*needed.version.machine, needed.configuration.as_ref());
        let (id, is_for_agent) = (needed.call.transition, self.state.step.is_agents);
        // Nobody is asked about a call that is refused whatever they say.
        if let Some(reason) = configuration.and_then(|it| eval::obstacle(machine, it, id)) {
            return self.refuse(needed, Outcome::refused(RefusalCode::Guard, reason)).await;
        }
        let styles = self.options.styles(is_for_agent);
        let surveyor = Surveyor { machine, configuration, styles: &styles, takes_nested: is_for_agent };
        if machine[id].takes_secret() && !self.options.takes_secrets {
            return self.send_to_page(needed, surveyor.invitation(id)).await;
        }
        self.state.step.draft.shows_defaults = self.options.via == Some(Via::Inbox);
        let mut answers = Answers::default();
        loop {
            let step = &mut self.state.step;
            let refusal = match surveyor.arguments(&needed.call, &answers, &mut step.draft) {
                Ok(arguments) if is_for_agent && !machine[id].takes_secret() => {
                    step.arguments = Some(arguments);
                    return Ok(Next::Submit(None));
                }
                Ok(arguments) => return Ok(Next::Submit(Some(arguments))),
                Err(Need::Query(query, arguments)) => {
                    match self.engine.query_for_form(needed, self.request, (query, &arguments)).await? {
                        Ok(answer) => {
                            answers.queries.insert((query, arguments), answer);
                            continue;
                        }
                        Err(refusal) => refusal,
                    }
                }
                Err(Need::Impossible(reason)) => Outcome::refused(RefusalCode::Guard, reason),
                Err(Need::Form(form)) if self.options.has_had_enough_of(&step.draft) => {
                    let problems = form.problems().unwrap_or_default();
                    Outcome::Refused(Refused {
                        code: RefusalCode::BadInput,
                        message: format!(
                            "{MOST_WRONG_ANSWERS} answers were wrong, so nothing has changed: {problems}"
                        ),
                        person: (!is_for_agent).then_some(NoAnswer::Unusable),
                        host_error: None,
                        rule: None,
                    })
                }
                Err(Need::Form(mut form)) => {
                    // The form's values may come out the same, and what has been agreed then still holds.
                    step.agreed = step.consent().cloned();
                    (step.role, step.offered, step.shown_arguments) = (None, None, None);
                    // Whoever stands in for the host is told where the person would have gone.
                    let link = machine[id].url.as_ref().zip(configuration);
                    if let Some(url) = link.and_then(|(url, it)| eval::address(machine, it, url)) {
                        form.message = format!("{}\n{url}", form.message);
                    }
                    return Ok(self.ask(Question { is_for_agent, ..Question::new(Kind::Survey, form) }));
                }
            };
            return self.refuse(needed, refusal).await;
        }
    }

    /// A secret goes from the person to vsm's own page, and through no client.
    async fn send_to_page(&mut self, needed: &NeededInput, invitation: String) -> Result<Next, Error> {
        let step = &mut self.state.step;
        step.prompt = Some(invitation.clone());
        if std::mem::take(&mut step.is_agents) {
            return Box::pin(self.put(self.request, needed.clone())).await;
        }
        let question = self.question(self.request, false);
        let Some(((question, url), watch)) =
            question.and_then(|it| self.page(&it.id).map(|url| (it, url))).zip(self.watch())
        else {
            self.state.give_up(NoAnswer::Unreachable);
            return Ok(Next::Submit(None));
        };
        self.engine.store.put_all(question.to_records()?).await?;
        self.state.step.listed = question.state.listed;
        Ok(self.ask(Question::link(invitation, url, watch)))
    }

    fn conclude(&mut self, report: Report, dialogue: Dialogue) -> Next {
        let step = &mut self.state.step;
        if dialogue.arguments.is_some() && report.outcome.is_about_arguments() {
            step.draft.reopen(report.outcome.message().to_owned());
            step.agreed = None;
            if !self.options.has_had_enough_of(&step.draft) {
                return Next::Submit(None);
            }
        }
        let stored = dialogue.ending.filter(|ending| report.person() == Some(ending.reason));
        let Some(Unanswered { question: Some((id, _)), role, .. }) = stored else {
            return Next::Turn(Turn::Done(report));
        };
        let url = self.page(&id);
        let place = url.as_ref().map(|url| format!("at {url}, or ")).unwrap_or_default();
        let help = match &role {
            Some(role) => format!(
                "The caller cannot answer this. Someone else who has the role `{role}` can, {place}with \
                 `vsm answer {id}`. Make the same call again later to get its result."
            ),
            None => {
                format!("The person can answer {place}with `vsm answer {id}`. Then make this call again.")
            }
        };
        let mut report = report.with("pending", id).with_help(help);
        if let Some(role) = role {
            report = report.with("waiting_for", Json::array([role]));
        }
        Next::Turn(Turn::Done(if url.is_some() { report.with("url", url) } else { report }))
    }

    async fn refuse(&self, needed: &NeededInput, outcome: Outcome) -> Result<Next, Error> {
        Ok(Next::Turn(Turn::Done(match &self.request.instance {
            Some(id) => self.engine.status_with(&self.request.caller, id, outcome).await?,
            None => Report::without_instance(Some(&needed.version.machine), outcome),
        })))
    }

    /// The open question as it would be stored.
    fn question(&self, request: &Request, is_paused: bool) -> Option<StoredQuestion> {
        self.state.step.subject.as_ref().filter(|subject| subject.may_be_stored)?;
        StoredQuestion::new(request, self.state.step.set_aside(), is_paused)
    }

    /// Puts the question to the channel, or stores it if it is for someone else than whoever is there.
    fn ask(&mut self, question: Question) -> Next {
        let mut question = self.state.put(question);
        self.state.step.approver = None;
        match (self.state.step.role.clone(), self.approver) {
            (None, None) => {}
            (Some(role), Some(approver)) if approver.role == role => {
                self.state.step.approver = Some(approver.clone());
            }
            (Some(role), None) if self.options.plays_roles => {
                question.form.message = format!("As {role}: {}", question.form.message);
                self.state.step.approver = Some(Approver { role, name: REHEARSAL.to_owned() });
            }
            (role, _) => {
                self.state.give_up(if role.is_some() {
                    NoAnswer::AwaitingApproval
                } else {
                    NoAnswer::Unreachable
                });
                return Next::Submit(None);
            }
        }
        Next::Turn(Turn::Ask(question))
    }

    fn page(&self, question: &str) -> Option<String> {
        self.options.pages.as_ref().map(|base| format!("{}/inbox/{question}", base.trim_end_matches('/')))
    }

    fn watch(&self) -> Option<Watch> {
        let (subject, asked) = self.state.step.subject.as_ref().zip(self.state.step.asked.as_ref())?;
        Some(Watch::for_result(self.engine, &subject.call_id, asked.generation))
    }
}
