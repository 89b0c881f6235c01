//! Takes one call as far as it can go with what is known. It changes nothing and asks nobody.

mod terms;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use vsm_core::eval::{self, Answers, Call, Configuration, Refusal, RefusalCode, Trail};
use vsm_core::form::Surveyor;
use vsm_core::json::{Reader, Secrets, fields_to_json};
use vsm_core::model::{EffectId, QueryId, TransitionId};
use vsm_core::script::Step;
use vsm_core::types::Field;
use vsm_core::{Json, Machine, Value};

use super::claims::{Claim, Forecast};
use super::collections::MissingKey;
use super::consent::Consent;
use super::disclosure::Disclosure;
use super::hosting::{FailureKind, HostCall, HostFailure, Vault, check_depth};
use super::instance::Instance;
use super::journal::{Entry, EntryKind};
use super::passing::relay;
use super::pause::Pause;
use super::reasons::LONGEST_REFUSED_ARGUMENTS;
use super::report::{NoAnswer, Outcome};
use super::request::{Asked, CallContext, NeededInput, Topic};
use super::results::Submission;
use super::versions::Version;
use super::{Acting, Answered, Engine, Request};

/// What the host has said to each query of a call so far.
#[derive(Default)]
pub(super) struct QueryResults {
    pub answers: BTreeMap<(QueryId, Vec<Value>), Result<Value, HostFailure>>,
    /// Of the reply to the query that the step passes on.
    pub remainder: Option<Json>,
}

pub(super) struct Evaluation<'e> {
    pub engine: &'e Engine,
    pub version: &'e Arc<Version>,
    /// `None` for `start`.
    instance: Option<&'e Instance>,
    /// The instance, or for `start` a blank one with the shared data.
    pub from: &'e Instance,
    pub submission: &'e Submission<'e>,
    pub context: CallContext,
    pub now: i64,
}

#[expect(clippy::large_enum_variant, reason = "the large variant is the usual one")]
pub(super) enum Verdict {
    Ended(Ending),
    /// Add the host's answer to the results, and evaluate again.
    Query(QueryId, Vec<Value>, Box<HostCall>),
    /// Load this key into the instance, and evaluate again.
    Load(MissingKey),
    Ask(Box<NeededInput>),
    Perform(Box<Intent>),
}

pub(super) struct Ending {
    pub entry: Entry,
    pub outcome: Outcome,
    /// What the evaluator decided, if the call was admitted to it.
    pub decision: Option<(TransitionId, eval::Outcome)>,
    /// The host's words, if the caller may not read them.
    pub host_error: Option<String>,
}

pub(super) struct Intent {
    pub transition: TransitionId,
    pub step: Step,
    /// With a stand-in for each secret.
    pub arguments: Json,
    pub call: HostCall,
    pub forecast: Forecast,
    /// The step's questions, for the journal.
    pub asked: Json,
    pub answers: Vec<Answered>,
}

/// A call that has been read, on its way through the evaluator.
struct ReadCall<'t> {
    call: Call,
    vault: Vault,
    answers: Answers,
    /// The text that the person must agree to, if the step is theirs and has no form for them to fill in.
    invitation: Option<String>,
    trail: &'t RefCell<Trail>,
}

/// The error is the verdict of an evaluation that ends early.
type OrVerdict<T> = Result<T, Box<Verdict>>;

impl<'e> Evaluation<'e> {
    /// For a call on an instance, at the present time.
    pub fn on(engine: &'e Engine, instance: &'e Instance, submission: &'e Submission<'e>) -> Self {
        let context = engine.context_of(instance, submission.dialogue);
        Self::new(engine, instance, submission, context, engine.now_under(instance.fixed_time))
    }

    pub fn new(
        engine: &'e Engine,
        from: &'e Instance,
        submission: &'e Submission<'e>,
        context: CallContext,
        now: i64,
    ) -> Self {
        let instance = Some(from).filter(|from| from.sequence > 0);
        Self { engine, version: &from.version, instance, from, submission, context, now }
    }

    /// With the keys that the step has used.
    pub fn run(&self, results: &QueryResults) -> (Verdict, Claim) {
        let (trail, mut claim) = (RefCell::default(), Claim::default());
        match self.explain(self.decide(results, &trail).unwrap_or_else(|verdict| *verdict), results) {
            Verdict::Perform(intent) => {
                let claim = intent.forecast.claim.clone();
                (Verdict::Perform(intent), claim)
            }
            verdict => {
                // A call that is refused before its body has used nothing.
                if !matches!(&verdict, Verdict::Ended(Ending { decision: None, .. }))
                    && let Some(id) = self.machine().transition_named(&self.request().call)
                {
                    claim.clone_from(self.version.claim(id));
                }
                claim.add_keys(self.machine(), &trail.borrow());
                (verdict, claim)
            }
        }
    }

    /// Refuses the call for a reason that the evaluator would not find.
    pub fn turn_away(&self, outcome: Outcome) -> Ending {
        let entry = Entry::of_call(EntryKind::TurnedAway, &self.unread_step(Json::Null), Some(&outcome));
        Ending { entry, outcome, decision: None, host_error: None }
    }

    /// Refuses a step whose query or effect `name` failed before anything was done.
    pub fn fail(
        &self,
        id: TransitionId,
        step: &Step,
        name: &str,
        failure: &HostFailure,
        is_effect: bool,
    ) -> Ending {
        let shows_hidden = self.request().caller.sees_hidden(self.machine());
        let disclosure = Disclosure::new(self.version, id, name, failure, shows_hidden);
        let (outcome, host_error) = (disclosure.refusal(is_effect), disclosure.withheld().map(str::to_owned));
        let entry =
            Entry::of_call(EntryKind::Step, step, Some(&outcome)).with("host_error", host_error.clone());
        let refusal = eval::Outcome::Refused(Refusal::new(RefusalCode::HostError, ""));
        Ending { entry, outcome, decision: Some((id, refusal)), host_error }
    }

    fn session(&self) -> &str {
        self.instance.map_or(&self.request().caller.name, Instance::session)
    }

    fn decide(&self, results: &QueryResults, trail: &RefCell<Trail>) -> OrVerdict<Verdict> {
        let mut read = self.read(trail)?;
        let mut pause = self.advance(&mut read, results)?;
        if let Some((texts, terms)) = self.terms(&read, &pause, &self.version.id) {
            let Some(agreed) = self.agreed_texts(&mut read, &pause, results)? else {
                let (time, version) = (read.call.now, self.version.id.clone());
                let consent = Consent { terms, time, version, approvals: Vec::new() };
                return Ok(self.ask(&read.call, consent.first_question(&texts)));
            };
            let consent = self.submission.dialogue.consent.as_ref();
            if let Some(next) = consent.and_then(|it| it.next_question(&agreed, &read.call.caller)) {
                return Ok(self.ask(&read.call, next));
            }
            read.answers.agreed = agreed;
            pause = self.advance(&mut read, results)?;
        }
        let (machine, ReadCall { call, vault, answers, .. }) = (self.machine(), &read);
        let would_act = matches!(pause, Pause::Effect(..) | Pause::Ended(eval::Outcome::Ok(_)));
        if would_act && self.submission.dialogue.ending.is_some() {
            // The queries now lead past the `confirm`, but the person has been asked and has not said yes.
            return Ok(self.ask(call, Topic::Arguments { problem: None }));
        }
        let step = Step::record(machine, call, answers, None, Secrets::Expose);
        let step = Step { approved_by: self.approved_by(), ..step };
        Ok(match pause {
            Pause::Ended(decided) => {
                let outcome = Outcome::of_step(machine, call.transition, &decided);
                let entry = Entry::of_call(EntryKind::Step, &step, Some(&outcome));
                Verdict::Ended(Ending {
                    entry,
                    outcome,
                    decision: Some((call.transition, decided)),
                    host_error: None,
                })
            }
            Pause::Effect(id, values) => {
                let fields = machine[id].parameters.iter().map(|parameter| &parameter.field);
                let (transition, arguments) = (call.transition, effect_arguments(machine, id, &values));
                let call = self.host_call(&machine[id].name, vault.reveal(fields, &values));
                match self.from.forecast(&step, &call.name, &arguments) {
                    Ok(forecast) => Verdict::Perform(Box::new(Intent {
                        transition,
                        step,
                        arguments,
                        call,
                        forecast,
                        asked: Json::Null,
                        answers: Vec::new(),
                    })),
                    Err(key) => Verdict::Load(key),
                }
            }
            // INVARIANT: the evaluator does not ask again about texts that are agreed.
            Pause::Confirm(..) => Verdict::Ended(self.turn_away(NoAnswer::Unusable.refusal(""))),
        })
    }

    fn read<'t>(&self, trail: &'t RefCell<Trail>) -> OrVerdict<ReadCall<'t>> {
        let (machine, request, dialogue) = (self.machine(), self.request(), self.submission.dialogue);
        let (caller, given) = (&request.caller, &request.arguments);
        let header = eval::Request {
            call: &request.call,
            arguments: given,
            role: self.role(),
            caller: &caller.name,
            now: self.now,
        };
        let ended = |ending| Box::new(Verdict::Ended(ending));
        let turn_away = |code, message: &str| ended(self.turn_away(Outcome::refused(code, message)));
        let mut call = header
            .read_header(machine, self.configuration())
            .map_err(|refusal| ended(self.refuse_unread(Json::Null, refusal)))?;
        if call.is_start() && self.instance.is_some() {
            return Err(turn_away(
                RefusalCode::WrongState,
                "`start` makes an instance, and cannot be called on one",
            ));
        }
        let transition = &machine[call.transition];
        let (name, fields) = (&transition.json_name, || transition.parameters.iter().map(|it| &it.field));
        let is_for_person = caller.acts_for_person(machine, call.transition);
        let is_asked = is_for_person || request.asks_arguments;
        if is_asked && !given.members().is_empty() {
            let message = format!("`{name}` takes no arguments, since the person is asked for them");
            return Err(turn_away(RefusalCode::BadInput, &message));
        }
        if request.needs_revision && request.revision.is_none() && transition.runs_effect() {
            let others =
                Reader::for_caller(machine).fields("args", given, fields()).err().filter(|_| !is_asked);
            let others = others.map(|problems| format!("; {problems}")).unwrap_or_default();
            let message = format!(
                "revision: missing, expected that of the latest result, since `{name}` has an effect{others}"
            );
            return Err(turn_away(RefusalCode::BadInput, &message));
        }
        let has_form = is_asked && !transition.parameters.is_empty();
        let ask = |problem| Box::new(self.ask(&call, Topic::Arguments { problem }));
        let (path, given) = if has_form {
            ("", dialogue.arguments.as_ref().ok_or_else(|| ask(None))?)
        } else {
            ("args", given)
        };
        let mut arguments = match Reader::for_caller(machine).fields(path, given, fields()) {
            Ok(arguments) => arguments,
            Err(problems) if has_form => return Err(ask(Some(problems.to_string()))),
            Err(problems) if transition.takes_secret() || !is_fit_for_journal(machine, given, fields()) => {
                return Err(turn_away(RefusalCode::BadInput, &problems.to_string()));
            }
            Err(problems) => {
                let refusal = Refusal::new(RefusalCode::BadInput, problems.to_string());
                return Err(ended(self.refuse_unread(given.clone(), refusal)));
            }
        };
        // A gate's untouched call is stored too, with members that no parameter has read.
        check_depth("args", &arguments, request.original.as_ref().map(|original| &original.arguments))
            .map_err(|problems| turn_away(RefusalCode::BadInput, &problems.to_string()))?;
        let vault = Vault::take_from(fields(), &mut arguments);
        call.arguments = arguments;
        let invitation = (is_for_person && !has_form && !dialogue.is_persons_choice)
            .then(|| self.invitation(call.transition));
        Ok(ReadCall { call, vault, answers: Answers::default(), invitation, trail })
    }

    fn advance(&self, read: &mut ReadCall<'_>, results: &QueryResults) -> OrVerdict<Pause> {
        let machine = self.machine();
        loop {
            let trail = machine.has_open_collections.then_some(read.trail);
            let (id, arguments) =
                match eval::step_noting(machine, self.configuration(), &read.call, &read.answers, trail) {
                    Ok(outcome) => return Ok(Pause::Ended(self.from.judge_for_others(outcome))),
                    Err(eval::Question::Confirm { texts, .. })
                        if self.engine.only_reports(self.request()) =>
                    {
                        read.answers.agreed = texts;
                        continue;
                    }
                    Err(eval::Question::Confirm { texts, effect }) => {
                        return Ok(Pause::Confirm(texts, effect));
                    }
                    Err(eval::Question::Effect(id, arguments)) => return Ok(Pause::Effect(id, arguments)),
                    Err(eval::Question::Query(id, arguments)) => (id, arguments),
                    Err(eval::Question::Entry(variable, key)) => {
                        return Err(Box::new(Verdict::Load((variable, key))));
                    }
                };
            let asked = (machine.declared_query(id), arguments);
            let query = &machine[asked.0];
            let answer = match results.answers.get(&asked) {
                Some(Ok(answer)) => Ok(answer.clone()),
                Some(Err(failure)) if machine[id].catches() && failure.kind != FailureKind::NotSent => {
                    Err(failure.for_catch())
                }
                Some(Err(failure)) => {
                    let step = Step::record(machine, &read.call, &read.answers, None, Secrets::Expose);
                    let ending = self.fail(read.call.transition, &step, &query.name, failure, false);
                    return Err(Box::new(Verdict::Ended(ending)));
                }
                None => {
                    let call = self.host_call(&query.name, read.vault.reveal(&query.parameters, &asked.1));
                    return Err(Box::new(Verdict::Query(asked.0, asked.1, Box::new(call))));
                }
            };
            // INVARIANT: an error gets here only if a `catch` takes it.
            read.answers.record_query(machine, id, asked.1, answer).ok();
        }
    }

    fn ask(&self, call: &Call, topic: Topic) -> Verdict {
        let Submission { request, dialogue, generation, .. } = *self.submission;
        if let Some(unanswered) = &dialogue.ending {
            let mut ending = self.turn_away(unanswered.outcome(&topic, || self.invitation(call.transition)));
            ending.entry = ending.entry.with("declined_by", unanswered.declined_by());
            return Verdict::Ended(ending);
        }
        // In a step of their own, the person decides on the instance that they were shown. A gate shows none.
        let is_own =
            request.asks_arguments || request.caller.acts_for_person(self.machine(), call.transition);
        let shown = self.instance.filter(|_| is_own && !request.is_gated());
        Verdict::Ask(Box::new(NeededInput {
            topic,
            asked: Asked {
                generation,
                data: shown.map(|instance| self.engine.data_digest(instance, &request.call)),
            },
            call: call.clone(),
            revision: self.instance.map(|instance| instance.revision),
            configuration: self.configuration().cloned(),
            version: self.version.clone(),
            context: self.context.clone(),
            session: self.session().to_owned(),
        }))
    }

    /// The text that describes one of the person's transitions to them.
    fn invitation(&self, id: TransitionId) -> String {
        let styles = [self.submission.dialogue.style.as_deref().unwrap_or("human"), "human"];
        let (machine, configuration) = (self.machine(), self.configuration());
        Surveyor { machine, configuration, styles: &styles, takes_nested: false }.invitation(id)
    }

    pub fn host_call(&self, name: &str, (arguments, secrets): (Json, Vec<String>)) -> HostCall {
        let (session, original) = (self.session().to_owned(), self.request().original.clone());
        let (request, machine) = (self.request(), &self.machine().name);
        let policy = self.engine.deployed(machine).map(|deployed| deployed.host.host.policy(machine, name));
        let relay = relay(self.version, request, name, policy.is_some_and(|it| it.counts_unknown_as_done));
        let (name, caller) = (name.to_owned(), request.caller.name.clone());
        let instance = request.instance.clone();
        HostCall {
            name,
            arguments,
            secrets,
            session,
            caller,
            instance,
            original,
            relay,
            idempotency_key: None,
        }
    }

    fn refuse_unread(&self, arguments: Json, refusal: Refusal) -> Ending {
        let outcome = refusal.into();
        let entry = Entry::of_call(EntryKind::Step, &self.unread_step(arguments), Some(&outcome));
        Ending { entry, outcome, decision: None, host_error: None }
    }

    pub fn unread_step(&self, args: Json) -> Step {
        Step {
            instance: None,
            call: self.request().call.clone(),
            args,
            role: self.role().map(str::to_owned),
            caller: Some(self.request().caller.name.clone()),
            now: Some(self.now),
            confirm: true,
            approved_by: self.approved_by(),
            host: Vec::new(),
        }
    }

    fn approved_by(&self) -> Vec<(String, Option<String>)> {
        self.submission.dialogue.consent.as_ref().map(Consent::approved_by).unwrap_or_default()
    }

    /// The evaluator takes `None` for the transition's first role. So a caller without a role is given an
    /// empty one, which it refuses.
    fn role(&self) -> Option<&str> {
        let (machine, Request { caller, call, .. }) = (self.machine(), self.request());
        match machine.transition_named(call).and_then(|id| caller.acting(machine, id)) {
            Some(Acting::As(role)) => role,
            Some(Acting::ForPerson) => Some("user"),
            None => Some(caller.roles.first().map_or("", String::as_str)),
        }
    }

    fn request(&self) -> &Request {
        self.submission.request
    }

    fn machine(&self) -> &Machine {
        &self.version.machine
    }

    pub fn configuration(&self) -> Option<&Configuration> {
        (self.instance.is_some() || self.from.shared.is_some()).then_some(&self.from.configuration)
    }
}

impl Verdict {
    /// The time of the step, if it goes ahead.
    pub fn time(&self) -> Option<i64> {
        match self {
            Self::Ended(Ending { decision: Some((_, eval::Outcome::Ok(commit))), .. }) => {
                Some(commit.configuration.now)
            }
            Self::Perform(intent) => intent.step.now,
            _ => None,
        }
    }
}

impl Ending {
    /// Whether a repeat of the call should get this result again. Trouble that passes does not count, and
    /// neither does a refusal of what the person filled in, since they may do better.
    pub fn is_lasting(&self, submission: &Submission<'_>) -> bool {
        match self.outcome.code() {
            _ if self.entry.kind != EntryKind::Step => self.outcome.person() == Some(NoAnswer::Declined),
            Some(RefusalCode::HostError | RefusalCode::NotDue) => false,
            _ => !(submission.dialogue.arguments.is_some() && self.outcome.is_about_arguments()),
        }
    }
}

fn effect_arguments(machine: &Machine, id: EffectId, arguments: &[Value]) -> Json {
    let fields = machine[id].parameters.iter().map(|parameter| &parameter.field);
    fields_to_json(fields, arguments, Secrets::Expose)
}

/// Whether arguments that could not be read may be written down as a step. A number that was refused for
/// having passed through a double would be accepted in a replay.
fn is_fit_for_journal<'f>(
    machine: &Machine,
    arguments: &Json,
    fields: impl Iterator<Item = &'f Field> + Clone,
) -> bool {
    let text = arguments.to_string();
    text.len() <= LONGEST_REFUSED_ARGUMENTS
        && check_depth("", &[], Some(arguments)).is_ok()
        && Json::parse(&text)
            .is_ok_and(|written| Reader::for_caller(machine).fields("", &written, fields).is_err())
}
