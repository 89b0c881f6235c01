//! Runs one test, step by step, until something is not as it expects.

use std::collections::VecDeque;
use std::sync::Arc;

use vsm_core::eval::{Confirmation, Objection, Observer, Outcome, RefusalCode, Request};
use vsm_core::model::{Expr, HostCallId, LocalId, StateId, TransitionId};
use vsm_core::script::DEFAULT_CALLER;
use vsm_core::time::{LAST_NOW, format_time};
use vsm_core::{Json, Machine, Span, Value, show};

use super::host::{Host, HostRequest, Played};
use super::store::Store;
use super::{Call, Coverage, Expectation, HostPattern, Suite, Test, TestAction, TestActionKind, write};
use crate::diagnostic::{Code, Diagnostic};

/// Timers that set one another off could keep a long `wait` busy for hours.
const MAX_TIMERS_IN_A_TEST: usize = 100_000;
const MAX_CALLS_SHOWN: usize = 20;

/// The first thing that was not as a test expected.
#[derive(Debug)]
pub struct Failure {
    pub diagnostic: Diagnostic,
    /// Parts of what was false, each with its value.
    pub values: Vec<(String, String)>,
    /// The last calls up to there, each with how it ended.
    pub calls: Vec<(String, String)>,
}

type Checked<T> = Result<T, Box<Failure>>;

struct Run<'r> {
    machine: &'r Machine,
    coverage: &'r mut Coverage,
    host: Host,
    store: Store,
    /// The instance that was started or named last. Calls go to it, and expressions read it.
    current: Option<usize>,
    now: i64,
    locals: Vec<(LocalId, Value)>,
    calls: VecDeque<(String, String)>,
    timers_fired: usize,
}

pub(super) fn run(Suite { machine, setup, .. }: &Suite, test: &Test, coverage: &mut Coverage) -> Checked<()> {
    let (host, store, current, locals, calls) = Default::default();
    let mut run = Run { machine, coverage, host, store, current, now: 0, locals, calls, timers_fired: 0 };
    run.steps(setup)?;
    run.steps(&test.steps).map_err(|failure| Box::new(Failure { calls: run.calls.into(), ..*failure }))
}

fn failure(span: Span, message: String) -> Box<Failure> {
    let diagnostic = Diagnostic::new(Code::TestFailed, span, message);
    Box::new(Failure { diagnostic, values: Vec::new(), calls: Vec::new() })
}

fn advised(span: Span, message: String, help: impl Into<String>) -> Box<Failure> {
    let mut failure = failure(span, message);
    failure.diagnostic.help = Some(help.into());
    failure
}

fn objected(expr: &Expr, objection: Objection) -> Box<Failure> {
    Box::new(Failure { values: objection.values, ..*failure(expr.span, objection.what) })
}

impl Run<'_> {
    fn steps(&mut self, steps: &[TestAction]) -> Checked<()> {
        steps.iter().try_for_each(|step| self.step(step))
    }

    fn step(&mut self, step: &TestAction) -> Checked<()> {
        match &step.kind {
            TestActionKind::Call(call) => self.call(call, step.span)?,
            TestActionKind::Let(local, value) => self.locals.push((*local, self.value(value)?)),
            TestActionKind::Assert(condition) => {
                self.observe(|observer| observer.insist(condition)).map_err(|it| objected(condition, it))?
            }
            TestActionKind::For(local, collection, body) => {
                let depth = self.locals.len();
                for item in self.value(collection)?.parts() {
                    self.locals.push((*local, item.clone()));
                    self.steps(body)?;
                    self.locals.truncate(depth);
                }
            }
            TestActionKind::Answer(pattern, answer) => {
                let answer = match answer {
                    Ok(value) => Ok(self.optional_value(value)?),
                    Err(reason) => Err(reason.clone()),
                };
                self.host.learn(self.request(pattern)?, answer);
            }
            TestActionKind::Wait(delay, state) => {
                let until = self.time(delay, self.now)?;
                self.wait(until, step.span)?;
                self.expect_state(*state, step.span)?;
            }
            TestActionKind::Clock(time) => self.now = self.time(time, 0)?,
            TestActionKind::On(name) => {
                let text = self.name(name)?;
                self.current = Some(self.store.position(&text).ok_or_else(|| {
                    let quoted = write::quoted(&text);
                    let help = format!("put `call start on {quoted};` before this");
                    advised(name.span, format!("no instance is called {quoted}"), help)
                })?);
            }
        }
        Ok(())
    }

    fn observe<T>(&self, look: impl FnOnce(Observer<'_>) -> T) -> T {
        let (machine, configuration) = (self.machine, self.store.get(self.machine, self.current));
        look(Observer { machine, configuration: configuration.as_ref(), now: self.now, locals: &self.locals })
    }

    fn value(&self, expr: &Expr) -> Checked<Value> {
        self.observe(|observer| observer.value(expr)).map_err(|objection| objected(expr, objection))
    }

    fn name(&self, expr: &Expr) -> Checked<Arc<str>> {
        Ok(if let Value::Text(name) = self.value(expr)? { name } else { Arc::default() })
    }

    fn optional_value(&self, expr: &Option<Expr>) -> Checked<Option<Value>> {
        expr.as_ref().map(|expr| self.value(expr)).transpose()
    }

    fn request(&self, pattern: &HostPattern) -> Checked<HostRequest> {
        let arguments = pattern.arguments.iter().map(|argument| self.optional_value(argument));
        Ok(HostRequest { call: pattern.call, arguments: arguments.collect::<Checked<_>>()? })
    }

    /// The time that is `expr` milliseconds after `origin`, if the clock can move there.
    fn time(&self, expr: &Expr, origin: i64) -> Checked<i64> {
        let time = self.value(expr)?.as_number().unwrap_or_default() + i128::from(origin);
        i64::try_from(time).ok().filter(|time| (self.now..=LAST_NOW).contains(time)).ok_or_else(|| {
            let message =
                format!("the clock shows {}, and cannot move to this time", format_time(self.now.into()));
            advised(expr.span, message, "it goes only forwards, and stops before the year 9000")
        })
    }

    /// As on a server, each timer of every instance is tried when it is due, and once for each entry into its state.
    fn wait(&mut self, until: i64, span: Span) -> Checked<()> {
        let current = self.current;
        while let Some(timer) = self.store.take_timer(until) {
            self.timers_fired += 1;
            if self.timers_fired > MAX_TIMERS_IN_A_TEST {
                let message = format!("more than {MAX_TIMERS_IN_A_TEST} timers fire in this test");
                return Err(advised(
                    span,
                    message,
                    "wait less, or set the time with `clock`, which fires none",
                ));
            }
            (self.now, self.current) = (self.now.max(timer.due), Some(timer.instance));
            let (instance, arguments, role, caller, reply) = Default::default();
            let (transition, expectation) = (timer.transition, Expectation::NoFault);
            let call = Call { transition, instance, arguments, role, caller, expectation, reply };
            let played = self.play(&call, None)?;
            self.judge(&call, &played, span)?;
            self.expect_answers(&played, span)?;
        }
        (self.now, self.current) = (until, current);
        Ok(())
    }

    fn call(&mut self, call: &Call, span: Span) -> Checked<()> {
        let instance = call.instance.as_ref().map(|name| self.name(name)).transpose()?;
        if let Some(name) = instance.as_ref().filter(|_| call.transition != TransitionId::START) {
            self.current = self.store.position(name);
        }
        // The expected arguments are those of before the call, which may change what they read.
        let wanted = match &call.expectation {
            Expectation::Success { effect: Some(pattern), .. } => Some(self.request(pattern)?),
            _ => None,
        };
        let played = self.play(call, instance)?;
        self.judge(call, &played, span)?;
        let (machine, name) = (self.machine, &self.machine[call.transition].name);
        if let Some(wanted) =
            wanted.filter(|wanted| played.effect.as_ref().is_none_or(|ran| !wanted.covers(ran)))
        {
            let ran = played
                .effect
                .map_or_else(|| "no effect".to_owned(), |ran| format!("`{}`", ran.show(machine)));
            return Err(failure(span, format!("`{name}` ran {ran}, not `{}`", wanted.show(machine))));
        }
        if let (Some(local), Outcome::Ok(commit)) = (call.reply, played.outcome) {
            let reply = commit.reply.ok_or_else(|| failure(span, format!("`{name}` gave no reply")))?;
            self.locals.push((local, reply));
        }
        Ok(())
    }

    /// Makes the call, and commits it if it succeeds. `name` is what its `on` gives.
    fn play(&mut self, call: &Call, name: Option<Arc<str>>) -> Checked<Played> {
        let (machine, transition) = (self.machine, &self.machine[call.transition]);
        let (mut members, mut shown) = (Vec::new(), Vec::new());
        for (parameter, argument) in transition.parameters.iter().zip(&call.arguments) {
            let Some(argument) = argument else { continue };
            let value = self.value(argument)?;
            members.push((parameter.field.json_name.as_str(), write::json(&value, &argument.ty)));
            shown.push(write::literal(&value, &argument.ty));
        }
        let caller = self.optional_value(&call.caller)?;
        let request = Request {
            call: &transition.json_name,
            arguments: &Json::object(members),
            role: call.role.map(|role| machine[role].name.as_str()),
            caller: if let Some(Value::Text(name)) = &caller { name } else { DEFAULT_CALLER },
            now: self.now,
        };
        let declines = |asked: &Confirmation| match call.expectation {
            Expectation::Refusal { code: Some(RefusalCode::Declined), role, .. } => {
                role.is_none() || machine.confirmer_name(role) == asked.role.as_deref()
            }
            _ => false,
        };
        let from = self.store.before(machine, call.transition, self.current);
        let mut played = match request.read(machine, from.as_ref()) {
            Ok(admitted) => self.host.play(machine, from.as_ref(), &admitted, declines),
            Err(refusal) => Played::refused(refusal),
        };
        let step = (call.transition, self.current);
        let stepped = self.store.commit(machine, step, played.trail.target, &mut played.outcome);
        self.coverage.record(call.transition, &played);
        if let Some((instance, name)) = stepped.zip(name.clone()) {
            self.store.give_name(instance, name);
        }
        self.current = name.as_ref().map_or(stepped.or(self.current), |name| self.store.position(name));
        let ending = match &played.outcome {
            Outcome::Ok(_) => format!("-> {}", self.state_name()),
            Outcome::Refused(refusal) => format!("refused {}", refusal.code.as_str()),
            Outcome::Fault(_) => "fault".to_owned(),
        };
        if self.calls.len() == MAX_CALLS_SHOWN {
            self.calls.pop_front();
        }
        let name = name.as_deref().or_else(|| self.store.name(self.current?));
        self.calls.push_back((write::invocation(&transition.name, &shown) + &write::on(name), ending));
        Ok(played)
    }

    fn judge(&self, call: &Call, played: &Played, span: Span) -> Checked<()> {
        let name = &self.machine[call.transition].name;
        let refusal = match (&played.outcome, &call.expectation) {
            (Outcome::Fault(fault), _) => {
                let mut failure = failure(span, format!("`{name}` faults: {}", fault.message(self.machine)));
                for breach in &fault.breaches {
                    failure.diagnostic.secondary.push((breach.span, "this is broken".to_owned()));
                    failure.values.extend(breach.values.iter().cloned());
                }
                return Err(failure);
            }
            (Outcome::Ok(_), Expectation::Success { state, .. }) => return self.expect_state(*state, span),
            (Outcome::Ok(_), Expectation::NoFault) => return Ok(()),
            (Outcome::Ok(_), Expectation::Refusal { .. }) => {
                return Err(failure(
                    span,
                    format!("`{name}` was not refused, and led to `{}`", self.state_name()),
                ));
            }
            (Outcome::Refused(refusal), _) => refusal,
        };
        // An effect is asked for only once its contract has held, which is all that `try` wants to know.
        let is_at_effect = matches!(played.unanswered, Some(HostRequest { call: HostCallId::Effect(_), .. }));
        if !(is_at_effect && matches!(call.expectation, Expectation::NoFault)) {
            self.expect_answers(played, span)?;
        }
        let how = match &call.expectation {
            Expectation::Refusal { code: Some(code), .. } if *code != refusal.code => {
                format!(" as `{}`, not `{}`", refusal.code.as_str(), code.as_str())
            }
            Expectation::Refusal { rule: Some(rule), .. } if refusal.rule.as_ref() != Some(rule) => {
                let other = refusal.rule.as_ref().map(|other| format!(" by `{other}`,"));
                format!("{} not by `{rule}`", other.unwrap_or_else(|| ", but".to_owned()))
            }
            Expectation::Refusal { message: Some(part), .. } if !says(refusal, part) => {
                format!(" with a message that lacks \"{}\"", show::visible(part))
            }
            Expectation::Success { .. } => String::new(),
            _ => return Ok(()),
        };
        let mut failure = failure(span, format!("`{name}` was refused{how}: {}", refusal.message));
        let guard = played.trail.guards.last().filter(|(_, has_passed)| !has_passed);
        failure.diagnostic.secondary.extend(guard.map(|(guard, _)| (*guard, "this refused it".to_owned())));
        Err(failure)
    }

    fn expect_answers(&self, played: &Played, span: Span) -> Checked<()> {
        let Some(asked) = played.unanswered.as_ref().map(|asked| asked.show(self.machine)) else {
            return Ok(());
        };
        let help = format!("put `answer {asked} = …;` before this");
        Err(advised(span, format!("the host has no answer to `{asked}`"), help))
    }

    fn expect_state(&self, wanted: Option<StateId>, span: Span) -> Checked<()> {
        match (wanted, self.state()) {
            (Some(_), None) => {
                Err(advised(span, "nothing has started".to_owned(), "put `call start;` before this"))
            }
            (Some(wanted), Some(state)) if state != wanted => Err(failure(
                span,
                format!("this led to `{}`, not `{}`", self.state_name(), self.machine[wanted].name),
            )),
            _ => Ok(()),
        }
    }

    fn state(&self) -> Option<StateId> {
        self.store.get(self.machine, self.current).map(|configuration| configuration.state)
    }

    fn state_name(&self) -> &str {
        self.state().map_or("", |state| &self.machine[state].name)
    }
}

/// A test may write a confirmation's values as they are in the machine: without quotes, and `NotReceived` as one word.
fn says(refusal: &vsm_core::eval::Refusal, part: &str) -> bool {
    let bare = |text: &str| text.replace(['"', ' '], "").to_lowercase();
    refusal.message.replace('"', "").contains(part)
        || refusal.message.contains(part)
        || (refusal.code == RefusalCode::Declined && bare(&refusal.message).contains(&bare(part)))
}
