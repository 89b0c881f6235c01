//! Passing on a call that a report-only gate would have refused.
//!
//! The refusal is in the journal by now, and the instance is as that left it. The call's effect is sent once, with no
//! further attempt, and what the host says goes to the caller and the journal but never into the instance's data.

use std::sync::Arc;

use tracing::Instrument;
use vsm_core::eval::{self, Answers, EffectOutcome, Question};
use vsm_core::json::{Reader, Secrets, fields_to_json};
use vsm_core::model::{HostCallId, QueryId, TransitionId};
use vsm_core::script::{HostEntry, Step};
use vsm_core::{Json, Machine, Value};

use super::disclosure::Disclosure;
use super::evaluation::{Evaluation, QueryResults};
use super::hosting::{FailureKind, HostCall, HostFailure, Vault, check_depth, write_answer};
use super::instance::Instance;
use super::journal::{Entry, EntryKind};
use super::passing::unenforced_relay;
use super::reasons::host_entries;
use super::request::{Dialogue, Request};
use super::results::{Submission, result_writes};
use super::unchecked::passed_on;
use super::{Engine, Error, Outcome, Report};
use crate::host::BoundHost;

type HostAnswer = Result<Option<Value>, HostFailure>;

struct Passing<'p> {
    engine: &'p Engine,
    submission: &'p Submission<'p>,
    instance: Instance,
    /// The machine without its rules.
    machine: &'p Machine,
    transition: TransitionId,
    host: &'p BoundHost,
    key: &'p str,
    /// It begins with the answers that the rules got, so that no query is sent twice.
    results: QueryResults,
    /// What the host said to anything that `results` cannot hold.
    sent: Option<HostEntry>,
}

impl Engine {
    /// Gives `refused` back if it is not known what the call would send. `held` is dropped once the call has ended,
    /// which it does whether or not the caller still waits.
    pub(super) async fn pass(
        self: &Arc<Self>,
        refused: Report,
        (request, dialogue): (&Request, &Dialogue),
        results: QueryResults,
        held: impl Send + 'static,
    ) -> Result<Report, Error> {
        let (engine, request, dialogue) = (self.clone(), request.clone(), dialogue.clone());
        let effect = request.call.clone();
        let task = async move {
            let report = engine.pass_and_journal(refused, &request, &dialogue, results).await;
            drop(held);
            report
        };
        let ended = self.tasks.spawn(task.in_current_span()).await;
        ended.unwrap_or_else(|error| Err(Error::OutcomeNotStored { effect, cause: error.to_string() }))
    }

    async fn pass_and_journal(
        self: &Arc<Self>,
        refused: Report,
        request: &Request,
        dialogue: &Dialogue,
        results: QueryResults,
    ) -> Result<Report, Error> {
        let (Some(id), Some(key)) = (refused.instance.clone(), refused.pass_key.clone()) else {
            return Ok(refused);
        };
        let instance = self.load_known(&id).await?;
        let (version, shared) = (instance.version.clone(), instance.shared_id().map(str::to_owned));
        let deployed =
            self.deployed(&version.machine.name).and_then(|it| Some((it.unchecked.as_ref()?, &it.host)));
        let Some(((machine, host), transition)) =
            deployed.zip(version.machine.transition_named(&request.call))
        else {
            return Ok(refused);
        };
        let submission = &Submission::new(self, &version, &instance.scope(), request, dialogue, None);
        let step = Evaluation::on(self, &instance, submission).unread_step(Json::Null);
        let mut passing = Passing {
            engine: self,
            submission,
            instance,
            machine,
            transition,
            host,
            key: &key,
            results,
            sent: None,
        };
        // All that an offered transition's body adds to its call comes from rules.
        let is_offered = machine[transition].offers.is_some() && !machine[transition].takes_secret();
        let ran = if is_offered { None } else { passing.run_body().await? };
        let passed = match ran {
            Some(outcome) => Some(outcome),
            None => passing.send_as_it_came().await,
        };

        let host = host_entries(machine, &passing.results).into_iter().chain(passing.sent.take()).collect();
        let entry = match &passed {
            Some(outcome) => Entry::of_call(EntryKind::Passed, &Step { host, ..step }, Some(outcome)),
            None => Entry::of_call(EntryKind::NotPassed, &step, None)
                .with("reason", "the machine needs what the rule refused in order to know what to send"),
        };
        // The metrics have counted the call already.
        let mut entry = entry.with("key", key.as_str());
        entry.outcome = None;
        let outcome = passed.clone().unwrap_or(refused.outcome);
        let plan = if passed.is_some() { submission.result_plan(self).await.ok().flatten() } else { None };
        let remainder = passing.results.remainder.take();
        let commit = || async {
            let instance = self.load_known(&id).await?;
            let mut report = Report::for_caller(&instance, outcome.clone(), &request.caller);
            report.keep_remainder(remainder.clone());
            let (writes, sending) = result_writes(&report, None, plan.clone())?;
            self.commit_or_retry(&self.change(instance, entry.clone(), writes)?).await?;
            report.delivery = sending.map(|record| self.delivery(record));
            Ok(report)
        };
        // The call has happened, so its caller must hear of that even if the store fails.
        Ok(self.until_it_wins(shared.as_deref(), commit).await.unwrap_or_else(|error| {
            tracing::error!(%error, instance = id, key, "the result of a passed call was not stored");
            Report::for_caller(&passing.instance, outcome.clone(), &request.caller)
        }))
    }
}

impl Passing<'_> {
    /// Runs the transition without its rules. `None` if it does not get as far as its effect or its end.
    async fn run_body(&mut self) -> Result<Option<Outcome>, Error> {
        let (machine, request) = (self.machine, self.submission.request);
        let step = self.evaluation().unread_step(Json::Null);
        let header = eval::Request {
            call: &request.call,
            arguments: self.arguments(),
            role: step.role.as_deref(),
            caller: &request.caller.name,
            now: step.now.unwrap_or_default(),
        };
        let Ok(mut call) = header.read(machine, Some(&self.instance.configuration)) else { return Ok(None) };
        if check_depth("args", &call.arguments, request.original.as_ref().map(|it| &it.arguments)).is_err() {
            return Ok(None);
        }
        let fields = machine[self.transition].parameters.iter().map(|parameter| &parameter.field);
        let (vault, mut answers) = (Vault::take_from(fields, &mut call.arguments), Answers::default());
        let mut effect: Option<(HostCallId, HostAnswer)> = None;
        loop {
            match eval::step(machine, Some(&self.instance.configuration), &call, &answers) {
                Err(Question::Query(id, arguments)) => {
                    let declared = machine.declared_query(id);
                    let answer = match self.query(declared, &arguments, &vault).await {
                        Ok(answer) => Ok(answer),
                        Err(failure) if machine[id].catches() && failure.kind != FailureKind::NotSent => {
                            Err(failure.for_catch())
                        }
                        Err(_) => return Ok(None),
                    };
                    // INVARIANT: an error gets here only if a `catch` takes it.
                    answers.record_query(machine, id, arguments, answer).ok();
                }
                // INVARIANT: the evaluator asks for one effect. The guard keeps even a defect from sending two.
                Err(Question::Effect(id, arguments)) if effect.is_none() => {
                    let callee = HostCallId::Effect(id);
                    let answer = self.send_values(callee, &arguments, &vault).await;
                    answers.effect = Some(match &answer {
                        Ok(result) => EffectOutcome::Done(result.clone()),
                        Err(failure) if failure.is_hosts_own() => {
                            EffectOutcome::Rejected(failure.for_catch())
                        }
                        Err(_) => return Ok(Some(self.told(callee, &answer))),
                    });
                    effect = Some((callee, answer));
                }
                Err(Question::Entry(variable, key)) => match self.load_key((variable, key)).await {
                    Ok(()) => {}
                    Err(error) => return effect.map(|it| Some(self.told(it.0, &it.1))).ok_or(error),
                },
                Ok(ended @ eval::Outcome::Ok(_)) => {
                    let mut outcome = Outcome::of_step(machine, self.transition, &ended);
                    if let (Outcome::Ok { failed: Some(error), .. }, Some((callee, Err(failure)))) =
                        (&mut outcome, &effect)
                    {
                        *error =
                            self.disclosure(*callee, failure).caught(machine, self.transition, error.clone());
                    }
                    return Ok(Some(outcome));
                }
                _ => return Ok(effect.map(|(callee, answer)| self.told(callee, &answer))),
            }
        }
    }

    /// For a transition that only stands in front of a query or effect, whose body need not be run.
    async fn send_as_it_came(&mut self) -> Option<Outcome> {
        let (machine, transition) = (self.machine, &self.machine[self.transition]);
        let callee = passed_on(machine, self.transition).filter(|_| !transition.takes_secret())?;
        let is_same_tool = transition.offers.is_some() || callee.name(machine) == transition.name;
        let original = self.submission.request.original.as_ref()?;
        check_depth("args", &[], Some(&original.arguments)).ok()?;
        let fields = match transition.offers {
            Some(_) => transition.parameters.iter().map(|parameter| &parameter.field).collect(),
            None => callee.parameters(machine),
        };
        let answer = match (
            Reader::for_caller(machine).fields("", self.arguments(), fields.iter().copied()),
            callee,
        ) {
            (Ok(values), HostCallId::Query(id)) => self.query(id, &values, &Vault::default()).await.map(Some),
            (Ok(values), HostCallId::Effect(_)) => self.send_values(callee, &values, &Vault::default()).await,
            // An imported tool checks its own input. Any other host relies on the types that the machine declares.
            (Err(_), _) if original.is_pinned && is_same_tool => {
                self.send(callee, (original.arguments.clone(), Vec::new()), None).await
            }
            (Err(_), _) => return None,
        };
        Some(self.told(callee, &answer))
    }

    async fn query(&mut self, id: QueryId, arguments: &[Value], vault: &Vault) -> Result<Value, HostFailure> {
        let asked = (id, arguments.to_vec());
        if let Some(known) = self.results.answers.get(&asked) {
            return known.clone();
        }
        let query = &self.machine[id];
        let call = self.evaluation().host_call(&query.name, vault.reveal(&query.parameters, arguments));
        // INVARIANT: every query has a result.
        let answer = self.attempt(call).await.map(|value| value.unwrap_or(Value::NONE));
        self.results.answers.insert(asked, answer.clone());
        answer
    }

    async fn send_values(&mut self, callee: HostCallId, values: &[Value], vault: &Vault) -> HostAnswer {
        let fields = callee.parameters(self.machine);
        let recorded = fields_to_json(fields.iter().copied(), values, Secrets::Expose);
        self.send(callee, vault.reveal(fields, values), Some(recorded)).await
    }

    /// `recorded` is the arguments as the journal may have them.
    async fn send(
        &mut self,
        callee: HostCallId,
        arguments: (Json, Vec<String>),
        recorded: Option<Json>,
    ) -> HostAnswer {
        let name = callee.name(self.machine);
        let mut call = self.evaluation().host_call(name, arguments);
        call.idempotency_key = matches!(callee, HostCallId::Effect(_)).then(|| self.key.to_owned());
        let answer = self.attempt(call).await;
        let known = match &answer {
            Ok(value) => Some(Ok(write_answer(self.machine, name, value.as_ref()))),
            Err(failure) => failure.is_hosts_own().then(|| Err(failure.for_catch())),
        };
        self.sent = known.map(|answer| HostEntry { name: name.to_owned(), args: recorded, answer });
        answer
    }

    async fn attempt(&mut self, mut call: HostCall) -> HostAnswer {
        let version = self.instance.version.clone();
        call.relay = unenforced_relay(&version, self.submission.request, &call.name);
        let call = Arc::new(call);
        let answer = call.attempt(self.host, &version.machine).await;
        if version.passed(self.transition).is_some_and(|passed| passed.name == call.name) {
            self.results.remainder = call.remainder();
        }
        answer
    }

    async fn load_key(&mut self, key: super::collections::MissingKey) -> Result<(), Error> {
        match self.engine.load_key(&mut self.instance, key).await {
            Err(Error::LostRace) => self.instance = self.engine.load_known(&self.instance.id).await?,
            loaded => loaded?,
        }
        Ok(())
    }

    /// The result of a call whose body did not run to its end.
    fn told(&self, callee: HostCallId, answer: &HostAnswer) -> Outcome {
        let (name, is_effect) = (callee.name(self.machine), matches!(callee, HostCallId::Effect(_)));
        match answer {
            Ok(value) => {
                let is_replied = self.machine[self.transition].reply.is_some()
                    && (passed_on(self.machine, self.transition) == Some(callee)
                        || value.is_some()
                            && super::disclosure::passes_whole(self.machine, self.transition, name));
                let reply = write_answer(self.machine, name, value.as_ref().filter(|_| is_replied));
                Outcome::Ok { reply: Some(if is_replied { reply } else { "ok".into() }), failed: None }
            }
            Err(failure)
                if is_effect && matches!(failure.kind, FailureKind::Unknown | FailureKind::Misfit) =>
            {
                let cause = self.disclosure(callee, failure).cause();
                let message =
                    format!("`{name}` may or may not have happened ({cause}); find out before you repeat it");
                Outcome::Unconfirmed { message }
            }
            Err(failure) => self.disclosure(callee, failure).refusal(is_effect),
        }
    }

    fn disclosure<'d>(&'d self, callee: HostCallId, failure: &'d HostFailure) -> Disclosure<'d> {
        let request = self.submission.request;
        // These are the words that the caller would have read without the gate.
        let is_imported = request.original.as_ref().is_some_and(|it| it.is_pinned);
        let is_quoted = request.caller.sees_hidden(self.machine)
            || ((is_imported || self.machine[self.transition].offers.is_some())
                && passed_on(self.machine, self.transition) == Some(callee));
        Disclosure::new(
            &self.instance.version,
            self.transition,
            callee.name(self.machine),
            failure,
            is_quoted,
        )
    }

    fn arguments(&self) -> &Json {
        self.submission.dialogue.arguments.as_ref().unwrap_or(&self.submission.request.arguments)
    }

    fn evaluation(&self) -> Evaluation<'_> {
        Evaluation::on(self.engine, &self.instance, self.submission)
    }
}
