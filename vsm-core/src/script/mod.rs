//! Runs steps that bring their own answers, with no host and no person.

mod step;

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

pub use step::{DEFAULT_CALLER, HostEntry, Step, StepError};

use crate::eval::{
    self, Answers, Configuration, Confirmation, EffectOutcome, Instances, Outcome, Question, Refusal,
    RefusalCode, Request, Trail,
};
use crate::json::{Json, Problems, ReadOptions, Reader, Secrets, fields_to_json};
use crate::model::{EffectId, Machine, QueryId, TransitionId, VariableId};
use crate::result::{View, outcome_members};
use crate::show::{excerpt, visible};
use crate::types::Field;
use crate::value::Value;

/// A script in progress. A step that names no instance is for that of the last successful `start`.
pub struct Script<'m> {
    machine: &'m Machine,
    instances: Instances,
    names: HashMap<String, usize>,
    in_doubt: HashSet<usize>,
    started_last: Option<usize>,
    now: i64,
}

impl<'m> Script<'m> {
    pub fn new(machine: &'m Machine) -> Self {
        let (instances, names, in_doubt) = Default::default();
        Self { machine, instances, names, in_doubt, started_last: None, now: 0 }
    }

    /// Runs one line, and gives its result.
    pub fn run_line(&mut self, line: &str) -> Result<Json, StepError> {
        let step = Step::parse(line)?;
        let outcome = self.run(&step);
        Ok(self.result(&step, &outcome))
    }

    pub fn run(&mut self, step: &Step) -> Outcome {
        self.now = step.now.unwrap_or(self.now);
        let transition = self.machine.transition_named(&step.call);
        let is_start = transition == Some(TransitionId::START);
        let position = self.position(step).filter(|_| !is_start);
        let refuse = |code, message: String| Outcome::Refused(Refusal::new(code, message));
        if let (Some(name), None, false) = (&step.instance, position, is_start) {
            let message = format!("no `start` has named an instance `{}`", excerpt(name));
            return refuse(RefusalCode::UnknownInstance, message);
        }
        if transition.is_some() && position.is_some_and(|position| self.in_doubt.contains(&position)) {
            return refuse(RefusalCode::InDoubt, "the outcome of an effect is not settled".to_owned());
        }
        let from = self.instances.get(self.machine, position);
        let mut outcome = step.play(self.machine, from.as_ref(), self.now);
        if matches!(&outcome, Outcome::Refused(refusal) if refusal.code == RefusalCode::InDoubt) {
            self.in_doubt.extend(position);
        }
        if let Some(started) =
            self.instances.commit(self.machine, position, &mut outcome).filter(|_| is_start)
        {
            self.started_last = Some(started);
            self.names.extend(step.instance.clone().zip(Some(started)));
        }
        outcome
    }

    /// The result of the step that was run last.
    pub fn result(&self, step: &Step, outcome: &Outcome) -> Json {
        let transition = self.machine.transition_named(&step.call).unwrap_or(TransitionId::START);
        let position = self.position(step);
        let configuration = position.and_then(|_| self.instances.get(self.machine, position));
        let view = View {
            machine: self.machine,
            configuration: configuration.as_ref(),
            shows_hidden: true,
            is_frozen: position.is_some_and(|position| self.in_doubt.contains(&position)),
        };
        Json::Object([outcome_members(self.machine, transition, outcome), view.members()].concat())
    }

    fn position(&self, step: &Step) -> Option<usize> {
        step.instance.as_ref().map_or(self.started_last, |name| self.names.get(name).copied())
    }
}

impl Step {
    /// Runs this step alone on `from`. `now` is used if the step has no time of its own.
    pub fn play(&self, machine: &Machine, from: Option<&Configuration>, now: i64) -> Outcome {
        self.play_partial(machine, from, now, None).unwrap_or_else(|_| {
            Outcome::Refused(Refusal::new(RefusalCode::HostError, "a script needs each collection whole"))
        })
    }

    /// [`Step::play`] on collections that may be partial. The error is a key that must be loaded first.
    pub fn play_partial(
        &self,
        machine: &Machine,
        from: Option<&Configuration>,
        now: i64,
        trail: Option<&RefCell<Trail>>,
    ) -> Result<Outcome, (VariableId, Value)> {
        self.try_play(machine, from, self.now.unwrap_or(now), trail)
            .unwrap_or_else(|it| Ok(Outcome::Refused(it)))
    }

    fn try_play(
        &self,
        machine: &Machine,
        from: Option<&Configuration>,
        now: i64,
        trail: Option<&RefCell<Trail>>,
    ) -> Result<Result<Outcome, (VariableId, Value)>, Refusal> {
        let caller = self.caller.as_deref().unwrap_or(DEFAULT_CALLER);
        let request =
            Request { call: &self.call, arguments: &self.args, role: self.role.as_deref(), caller, now };
        let call = request.read(machine, from)?;
        // A misspelt role's no would otherwise be a yes.
        if let Some((role, _)) =
            self.approved_by.iter().find(|(role, name)| name.is_none() && machine.role_named(role).is_none())
        {
            let message = format!("approved_by: there is no role `{}`", excerpt(role));
            return Err(Refusal::new(RefusalCode::BadInput, message));
        }
        let mut answers = Answers::default();
        loop {
            match eval::step_noting(machine, from, &call, &answers, trail) {
                Ok(outcome) => return Ok(Ok(outcome)),
                Err(Question::Query(query, arguments)) => {
                    self.answer_query(machine, query, arguments, &mut answers)?
                }
                Err(Question::Confirm { texts, .. }) => {
                    let declined: Vec<_> = texts.iter().filter(|it| !self.agrees_to(it)).cloned().collect();
                    if !declined.is_empty() {
                        return Err(Refusal::declined(&declined));
                    }
                    answers.agreed = texts;
                }
                Err(Question::Effect(effect, arguments)) => {
                    answers.effect = Some(self.answer_effect(machine, effect, &arguments)?);
                }
                Err(Question::Entry(variable, key)) => return Ok(Err((variable, key))),
            }
        }
    }

    /// The caller's own yes never counts for a role.
    pub fn agrees_to(&self, confirmation: &Confirmation) -> bool {
        let caller = self.caller.as_deref().unwrap_or(DEFAULT_CALLER);
        let named = self.approved_by.iter().find(|(role, _)| Some(role) == confirmation.role.as_ref());
        named.map_or(self.confirm, |(_, name)| name.as_ref().is_some_and(|name| name != caller))
    }

    /// Adds this step's answer to a query to `answers`, or gives the refusal that ends the call.
    pub fn answer_query(
        &self,
        machine: &Machine,
        id: QueryId,
        arguments: Vec<Value>,
        answers: &mut Answers,
    ) -> Result<(), Refusal> {
        let query = &machine[machine.declared_query(id)];
        let answer = match self.entry(
            machine,
            &query.name,
            &query.parameters.iter().collect::<Vec<_>>(),
            &arguments,
        )? {
            Ok(answer) => host_reader(machine)
                .value(&query.name, answer, &query.result)
                .map_err(|problems| problems.to_string()),
            Err(error) if machine[id].catches() => Err(error.clone()),
            Err(error) => Err(format!("`{}` failed: {}", query.name, visible(error))),
        };
        let recorded = answers.record_query(machine, id, arguments, answer);
        recorded.map_err(|message| Refusal::new(RefusalCode::HostError, message))
    }

    fn answer_effect(
        &self,
        machine: &Machine,
        id: EffectId,
        arguments: &[Value],
    ) -> Result<EffectOutcome, Refusal> {
        let effect = &machine[id];
        let fields: Vec<&Field> = effect.parameters.iter().map(|parameter| &parameter.field).collect();
        let in_doubt = |problems: Problems| Refusal::new(RefusalCode::InDoubt, problems.to_string());
        match self.entry(machine, &effect.name, &fields, arguments)? {
            Ok(answer) => {
                let result =
                    effect.result.as_ref().map(|ty| host_reader(machine).value(&effect.name, answer, ty));
                result.transpose().map(EffectOutcome::Done).map_err(in_doubt)
            }
            Err(error) => Ok(EffectOutcome::Rejected(error.clone())),
        }
    }

    /// The answer of the first entry that fits. A secret that an entry leaves out fits any.
    fn entry(
        &self,
        machine: &Machine,
        name: &str,
        fields: &[&Field],
        arguments: &[Value],
    ) -> Result<&Result<Json, String>, Refusal> {
        let fits = |given: &Json| {
            let mut expected: Vec<Field> = fields.iter().map(|&field| field.clone()).collect();
            for (field, argument) in expected.iter_mut().zip(arguments) {
                if let Value::Secret(_) = argument {
                    field.default = Some(argument.clone());
                }
            }
            Reader::for_caller(machine).fields("", given, &expected).is_ok_and(|read| read == arguments)
        };
        let found = self.host.iter().find(|entry| entry.name == name && entry.args.as_ref().is_none_or(fits));
        found.map(|entry| &entry.answer).ok_or_else(|| {
            let asked = fields_to_json(fields.iter().copied(), arguments, Secrets::Withhold);
            Refusal::new(
                RefusalCode::HostError,
                format!("the step has no `host` entry for `{name}` with {asked}"),
            )
        })
    }
}

fn host_reader(machine: &Machine) -> Reader<'_> {
    Reader::for_host(machine, ReadOptions::default())
}
