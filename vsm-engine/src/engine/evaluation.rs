//! Takes one call as far as it can go without changing anything.

use std::sync::{Arc, OnceLock};

use vsm_core::eval::{self, Answers, Call, Configuration, Outcome, Refusal, RefusalCode};
use vsm_core::form::Surveyor;
use vsm_core::json::{Reader, Secrets, fields_to_json};
use vsm_core::model::{EffectId, QueryId, TransitionId};
use vsm_core::result::{Members, outcome_members, refusal_members};
use vsm_core::script::Step;
use vsm_core::show::visible;
use vsm_core::types::Field;
use vsm_core::{Json, Machine, Type, Value};

use super::digest::digest;
use super::hosting::{HostCall, Vault, check_depth};
use super::instance::Instance;
use super::journal::{Entry, Event};
use super::report::refused;
use super::request::{Acting, Consent, Dialogue, Question, Request, Topic};
use super::versions::{Hosting, Version};
use super::{Engine, Error};
use crate::host::Answer;

/// Unreadable arguments that are longer than this, in bytes, are left out of the journal.
const LONGEST_UNREADABLE_ARGUMENTS: usize = 256;

/// What came of a query. Only an error of one that was sent can reach a `catch`.
enum Queried {
    Sent(Result<Value, String>),
    NotSent(String),
}

pub(super) struct Evaluation<'e> {
    pub engine: &'e Engine,
    pub version: &'e Arc<Version>,
    /// `None` for `start`.
    pub instance: Option<&'e Instance>,
    pub request: &'e Request<'e>,
    /// Whether the instance has just been read. If not, neither host nor person may be troubled.
    pub is_fresh: bool,
    pub now: i64,
    /// Why this process lacks a binding that the call turned out to need.
    pub unbound: OnceLock<String>,
    /// What the host said in rejecting the query that has the transition's name.
    pub rejection: OnceLock<String>,
}

#[expect(clippy::large_enum_variant, reason = "the large variant is the usual one")]
pub(super) enum Verdict {
    Ended(Ending),
    Ask(Box<Question>),
    Perform(Box<Intent>),
    /// The instance must be read again.
    Refresh,
}

pub(super) struct Ending {
    pub entry: Entry,
    /// The start of the result.
    pub members: Members,
    /// What the evaluator decided, if the call was admitted to it.
    pub decision: Option<(TransitionId, Outcome)>,
}

pub(super) struct Intent {
    pub step: Step,
    /// With a stand-in for each secret.
    pub arguments: Json,
    pub call: HostCall,
}

/// A call that has been read, on its way through the evaluator.
struct Progress {
    call: Call,
    vault: Vault,
    answers: Answers,
    /// What the person must agree to because the call is theirs and has no parameters to ask for.
    invitation: Option<String>,
}

/// Where the evaluator stopped, with all queries answered.
enum Pause {
    Ended(Outcome),
    Confirm(Vec<String>, Option<(EffectId, Vec<Value>)>),
    Effect(EffectId, Vec<Value>),
    Refresh,
}

impl Evaluation<'_> {
    pub(super) async fn run(&self) -> Result<Verdict, Error> {
        let mut progress = match self.read() {
            Ok(progress) => progress,
            Err(verdict) => return Ok(*verdict),
        };
        let mut pause = self.advance(&mut progress).await?;
        if let Some((texts, terms)) = self.terms(&progress, &pause) {
            let Some(agreed) = self.agreed_texts(&mut progress, &texts, &terms).await? else {
                let consent = Some(Consent { terms, time: progress.call.now });
                return Ok(self.ask(&progress.call, Topic::Consent { texts }, consent));
            };
            progress.answers.agreed = agreed;
            pause = self.advance(&mut progress).await?;
        }
        let Progress { call, vault, answers, .. } = &progress;
        let would_act = matches!(pause, Pause::Effect(..) | Pause::Ended(Outcome::Ok(_)));
        if would_act && self.request.dialogue.silence.is_some() {
            // The queries now lead past the `confirm`, but the person has been asked and has not said yes.
            return Ok(self.ask(call, Topic::Arguments { problem: None }, None));
        }
        let step = Step::record(self.machine(), call, answers, None, Secrets::Expose);
        match pause {
            Pause::Ended(outcome) => {
                Ok(Verdict::Ended(Ending::decided(self.machine(), &step, call, outcome)))
            }
            Pause::Effect(id, arguments) if self.is_fresh => self.intend(step, vault, id, &arguments).await,
            _ => Ok(Verdict::Refresh),
        }
    }

    /// Refuses the call for a reason that the evaluator would not find.
    pub(super) fn turn_away(&self, members: Members) -> Ending {
        let entry = Entry::of_call(Event::TurnedAway, &self.unread_step(self.role(), Json::Null), &members);
        Ending { entry, members, decision: None }
    }

    fn read(&self) -> Result<Progress, Box<Verdict>> {
        let (machine, Request { caller, dialogue, .. }) = (self.machine(), self.request);
        let (role, given) = (self.role(), self.request.arguments);
        let header = eval::Request {
            call: self.request.call,
            arguments: given,
            role,
            caller: &caller.name,
            now: self.now,
        };
        let ended = |ending| Box::new(Verdict::Ended(ending));
        let bad_input = |message: String| ended(self.turn_away(refused(RefusalCode::BadInput, message)));
        let mut call = header
            .read_header(machine, self.configuration())
            .map_err(|refusal| ended(self.refuse_unread(Json::Null, &refusal)))?;
        if call.is_start() && self.instance.is_some() {
            let message = "`start` makes an instance, and cannot be called on one";
            return Err(ended(self.turn_away(refused(RefusalCode::WrongState, message))));
        }
        let transition = &machine[call.transition];
        let fields = || transition.parameters.iter().map(|parameter| &parameter.field);
        let is_for_person = caller.acting(machine, call.transition) == Some(Acting::ForPerson);
        let is_asked = is_for_person || dialogue.asks_arguments;
        if is_asked && !given.members().is_empty() {
            let name = &transition.json_name;
            return Err(bad_input(format!(
                "`{name}` takes no arguments, since the person is asked for them"
            )));
        }
        if self.request.guards_effects && self.request.revision.is_none() && transition.runs_effect() {
            let others =
                Reader::for_caller(machine).fields("args", given, fields()).err().filter(|_| !is_asked);
            return Err(bad_input(format!(
                "revision: missing, expected that of the latest result, since `{}` has an effect{}",
                transition.json_name,
                others.map(|problems| format!("; {problems}")).unwrap_or_default()
            )));
        }
        let asks_arguments = is_asked && !transition.parameters.is_empty();
        let ask = |problem| Box::new(self.ask(&call, Topic::Arguments { problem }, None));
        let given =
            if asks_arguments { dialogue.arguments.as_ref().ok_or_else(|| ask(None))? } else { given };
        let mut arguments = match Reader::for_caller(machine).fields("args", given, fields()) {
            Ok(arguments) => arguments,
            Err(problems) if asks_arguments => return Err(ask(Some(problems.to_string()))),
            Err(problems) if !is_fit_for_journal(machine, given, fields()) => {
                return Err(bad_input(problems.to_string()));
            }
            Err(problems) => {
                let refusal = Refusal::new(RefusalCode::BadInput, problems.to_string());
                return Err(ended(self.refuse_unread(given.clone(), &refusal)));
            }
        };
        check_depth("args", &arguments).map_err(|problems| bad_input(problems.to_string()))?;
        let vault = Vault::take_from(fields(), &mut arguments);
        call.arguments = arguments;
        let invitation = (is_for_person && !asks_arguments && !dialogue.is_persons_choice)
            .then(|| self.invitation(call.transition));
        Ok(Progress { call, vault, answers: Answers::default(), invitation })
    }

    async fn advance(&self, progress: &mut Progress) -> Result<Pause, Error> {
        loop {
            let (id, arguments) =
                match eval::step(self.machine(), self.configuration(), &progress.call, &progress.answers) {
                    Ok(outcome) => return Ok(Pause::Ended(outcome)),
                    Err(eval::Question::Confirm { texts, effect }) => {
                        return Ok(Pause::Confirm(texts, effect));
                    }
                    Err(eval::Question::Effect(id, arguments)) => return Ok(Pause::Effect(id, arguments)),
                    Err(eval::Question::Query(..)) if !self.is_fresh => return Ok(Pause::Refresh),
                    Err(eval::Question::Query(id, arguments)) => (id, arguments),
                };
            let recorded = match self.query(&progress.vault, id, &arguments).await? {
                Queried::Sent(answer) => progress.answers.record_query(self.machine(), id, arguments, answer),
                Queried::NotSent(cause) => Err(cause),
            };
            if let Err(cause) = recorded {
                return Ok(Pause::Ended(Outcome::Refused(Refusal::new(RefusalCode::HostError, cause))));
            }
        }
    }

    /// The texts that the person must agree to before going on, with a digest of all that they stand for.
    fn terms(&self, progress: &Progress, pause: &Pause) -> Option<(Vec<String>, String)> {
        let (confirmations, effect) = match (pause, &progress.invitation) {
            (Pause::Confirm(texts, effect), _) => (&texts[..], effect.as_ref().map(|(id, all)| (*id, all))),
            (Pause::Effect(id, arguments), Some(_)) => (&[][..], Some((*id, arguments))),
            (Pause::Ended(Outcome::Ok(_)), Some(_)) => (&[][..], None),
            _ => return None,
        };
        let texts: Vec<String> = progress.invitation.iter().chain(confirmations).cloned().collect();
        let machine = self.machine();
        let call = Step::record(machine, &progress.call, &Answers::default(), None, Secrets::Expose);
        let effect = effect.map(|(id, arguments)| {
            Json::array([machine[id].name.as_str().into(), effect_arguments(machine, id, arguments)])
        });
        let subject = Json::array([
            self.version.id.as_str().into(),
            // The dialogue holds the revision.
            self.instance.map(|instance| &*instance.id).into(),
            Step { now: None, ..call }.to_json(),
            Json::array(texts.iter().map(String::as_str)),
            effect.into(),
        ]);
        // With the key in it, the digest lets nobody test guesses at an effect's hidden arguments.
        Some((texts, digest([self.engine.sealing_key.as_str(), &subject.to_string()])))
    }

    /// The texts that the person has agreed to, if they have agreed to these very terms.
    ///
    /// Terms that read `now()` differ at every asking. The call has passed its guards at the present time,
    /// so if time is all that has changed, it goes ahead as of the time when the person was asked.
    async fn agreed_texts(
        &self,
        progress: &mut Progress,
        texts: &[String],
        terms: &str,
    ) -> Result<Option<Vec<String>>, Error> {
        let Some(consent) = &self.request.dialogue.consent else { return Ok(None) };
        if consent.terms == terms {
            return Ok(Some(texts.to_vec()));
        }
        let present = std::mem::replace(&mut progress.call.now, consent.time);
        let pause = self.advance(progress).await?;
        let agreed = self.terms(progress, &pause).filter(|(_, terms)| *terms == consent.terms);
        if agreed.is_none() {
            progress.call.now = present;
        }
        Ok(agreed.map(|(texts, _)| texts))
    }

    fn ask(&self, call: &Call, topic: Topic, consent: Option<Consent>) -> Verdict {
        let dialogue = self.request.dialogue;
        if let Some(silence) = dialogue.silence {
            let question = dialogue.question.clone().unwrap_or_else(|| match topic {
                Topic::Consent { texts } => texts.join(" "),
                Topic::Arguments { .. } => self.invitation(call.transition),
            });
            return Verdict::Ended(self.turn_away(silence.refusal(&question.replace('\n', " "))));
        }
        if !self.is_fresh {
            return Verdict::Refresh;
        }
        let revision = self.instance.map(|instance| instance.revision);
        let arguments = consent.as_ref().and(dialogue.arguments.clone());
        Verdict::Ask(Box::new(Question {
            machine: self.version.machine.clone(),
            transition: call.transition,
            configuration: self.configuration().cloned(),
            topic,
            dialogue: Dialogue { revision, arguments, consent, ..dialogue.clone() },
            call: call.clone(),
            version: self.version.clone(),
            instance: self.instance.cloned(),
        }))
    }

    /// What the person is told that a transition of theirs is.
    fn invitation(&self, id: TransitionId) -> String {
        let styles = [self.request.dialogue.style.as_deref().unwrap_or("human"), "human"];
        let (machine, configuration) = (self.machine(), self.configuration());
        Surveyor { machine, configuration, styles: &styles, takes_nested: false }.invitation(id)
    }

    async fn query(&self, vault: &Vault, id: QueryId, arguments: &[Value]) -> Result<Queried, Error> {
        let query = &self.machine()[self.machine().declared_query(id)];
        let arguments = vault.reveal(&query.parameters, arguments);
        let failed = |cause: &str| format!("`{}` failed: {}", query.name, visible(cause));
        let call = match self.host_call(&query.name, arguments, Some(&query.result)).await? {
            Ok(call) => Arc::new(call),
            Err(cause) => return Ok(Queried::NotSent(failed(&cause))),
        };
        let catches = self.machine()[id].catches();
        Ok(Queried::Sent(match call.attempt().await {
            Answer::Value(answer) => call.read(&answer, &query.result),
            Answer::NotSent(cause) => return Ok(Queried::NotSent(failed(&cause.to_string()))),
            Answer::Rejected(cause) | Answer::Failed(cause) if catches => Err(cause),
            Answer::Unknown(cause) if catches => Err(cause.to_string()),
            Answer::Rejected(cause) | Answer::Failed(cause) if self.is_calling(&query.name) => {
                Err(failed(self.rejection.get_or_init(|| cause)))
            }
            Answer::Rejected(cause) | Answer::Failed(cause) => Err(failed(&cause)),
            Answer::Unknown(cause) => Err(failed(&cause.to_string())),
        }))
    }

    async fn intend(
        &self,
        step: Step,
        vault: &Vault,
        id: EffectId,
        arguments: &[Value],
    ) -> Result<Verdict, Error> {
        let effect = &self.machine()[id];
        let revealed = vault.reveal(effect.parameters.iter().map(|parameter| &parameter.field), arguments);
        Ok(match self.host_call(&effect.name, revealed, effect.result.as_ref()).await? {
            Ok(call) => {
                let arguments = effect_arguments(self.machine(), id, arguments);
                Verdict::Perform(Box::new(Intent { step, arguments, call }))
            }
            Err(cause) => {
                let refusal = not_sent(&effect.name, &cause);
                let members = refusal_members(&refusal);
                let decision =
                    self.machine().transition_named(&step.call).map(|id| (id, Outcome::Refused(refusal)));
                Verdict::Ended(Ending {
                    entry: Entry::of_call(Event::Step, &step, &members),
                    members,
                    decision,
                })
            }
        })
    }

    async fn host_call(
        &self,
        name: &str,
        (arguments, secrets): (Json, Vec<String>),
        result: Option<&Type>,
    ) -> Result<Result<HostCall, String>, Error> {
        let served_with = self.instance.and_then(|instance| instance.bindings.as_deref());
        let host = self.engine.versions.host(self.version, served_with).await?;
        let (machine, name, result) = (self.version.machine.clone(), name.to_owned(), result.cloned());
        let cause = match host {
            Ok(Hosting { host, origin }) => {
                let call = HostCall {
                    host,
                    origin,
                    machine,
                    name,
                    arguments,
                    secrets,
                    result,
                    idempotency_key: None,
                    session: self.instance.map_or(&*self.request.caller.name, |it| &it.owner).to_owned(),
                    original: self.request.dialogue.original.clone(),
                };
                if !call.policy().is_broken {
                    return Ok(Ok(call));
                }
                match Arc::new(call).attempt().await {
                    Answer::NotSent(cause) => cause.to_string(),
                    _ => "its binding is broken".to_owned(),
                }
            }
            Err(cause) => cause,
        };
        Ok(Err(self.unbound.get_or_init(|| cause).clone()))
    }

    fn refuse_unread(&self, arguments: Json, refusal: &Refusal) -> Ending {
        let members = refusal_members(refusal);
        let entry = Entry::of_call(Event::Step, &self.unread_step(self.role(), arguments), &members);
        Ending { entry, members, decision: None }
    }

    fn unread_step(&self, role: Option<&str>, args: Json) -> Step {
        Step {
            call: self.request.call.to_owned(),
            args,
            role: role.map(str::to_owned),
            caller: Some(self.request.caller.name.clone()),
            now: Some(self.now),
            confirm: true,
            host: Vec::new(),
        }
    }

    /// `None` stands for the transition's first role, so a caller who has none gets one that does not exist.
    fn role(&self) -> Option<&str> {
        let (machine, caller) = (self.machine(), self.request.caller);
        match machine.transition_named(self.request.call).and_then(|id| caller.acting(machine, id)) {
            Some(Acting::As(role)) => role,
            Some(Acting::ForPerson) => Some("user"),
            None => Some(caller.roles.first().map_or("", String::as_str)),
        }
    }

    fn is_calling(&self, name: &str) -> bool {
        self.machine().transition_named(self.request.call).is_some_and(|id| self.machine()[id].name == name)
    }

    fn machine(&self) -> &Machine {
        &self.version.machine
    }

    fn configuration(&self) -> Option<&Configuration> {
        self.instance.map(|instance| &instance.configuration)
    }
}

impl Ending {
    fn decided(machine: &Machine, step: &Step, call: &Call, outcome: Outcome) -> Self {
        let members = outcome_members(machine, call.transition, &outcome);
        let entry = Entry::of_call(Event::Step, step, &members);
        Self { entry, members, decision: Some((call.transition, outcome)) }
    }

    /// Whether a repeat with the same `request_id` gets this result again. Trouble that passes does not count.
    pub(super) fn is_lasting(&self) -> bool {
        let passing = [RefusalCode::HostError.as_str(), RefusalCode::NotDue.as_str()];
        match self.entry.event {
            Event::Step => self.entry.text("code").is_none_or(|code| !passing.contains(&code)),
            _ => self.entry.text("person") == Some("declined"),
        }
    }
}

impl Engine {
    /// Answers a query that the choices in `question` depend on.
    pub async fn query_for(
        &self,
        question: &Question,
        request: &Request<'_>,
        id: QueryId,
        arguments: &[Value],
    ) -> Result<Result<Value, String>, Error> {
        let evaluation = Evaluation {
            engine: self,
            version: &question.version,
            instance: question.instance.as_ref(),
            request,
            is_fresh: true,
            now: question.call.now,
            unbound: OnceLock::new(),
            rejection: OnceLock::new(),
        };
        Ok(match evaluation.query(&Vault::default(), id, arguments).await? {
            Queried::Sent(answer) => answer,
            Queried::NotSent(cause) => Err(cause),
        })
    }
}

pub(super) fn not_sent(effect: &str, cause: &str) -> Refusal {
    Refusal::new(RefusalCode::HostError, format!("`{effect}` could not be sent: {}", visible(cause)))
}

fn effect_arguments(machine: &Machine, id: EffectId, arguments: &[Value]) -> Json {
    fields_to_json(
        machine[id].parameters.iter().map(|parameter| &parameter.field),
        arguments,
        Secrets::Expose,
    )
}

/// Whether arguments that could not be read may be written down as a step. A secret may be anywhere in
/// them, and a number that was refused for having passed through a double would be accepted in a replay.
fn is_fit_for_journal<'f>(
    machine: &Machine,
    arguments: &Json,
    fields: impl Iterator<Item = &'f Field> + Clone,
) -> bool {
    let text = arguments.to_string();
    !fields.clone().any(is_secret)
        && text.len() <= LONGEST_UNREADABLE_ARGUMENTS
        && Json::parse(&text)
            .is_ok_and(|written| Reader::for_caller(machine).fields("", &written, fields).is_err())
}

pub fn is_secret(field: &Field) -> bool {
    matches!(field.ty.base(), Type::Secret)
}
