//! Runs steps that bring their own answers, with no host and no person.

mod step;

use std::collections::HashMap;

pub use step::{DEFAULT_CALLER, HostEntry, Step, StepError};

use crate::eval::{
    self, Answers, Commit, Configuration, EffectOutcome, Outcome, Question, Refusal, RefusalCode, Request,
};
use crate::json::{Json, Problems, ReadOptions, Reader, Secrets, fields_to_json};
use crate::model::{EffectId, Machine, QueryId, TransitionId};
use crate::result::{View, outcome_members};
use crate::show::visible;
use crate::types::Field;
use crate::value::Value;

/// A script in progress. It works on the instance of its last successful `start`.
pub struct Script<'m> {
    machine: &'m Machine,
    /// By key. A machine without one has only the empty key, which each `start` takes over.
    instances: HashMap<Vec<Value>, Instance>,
    current: Option<Vec<Value>>,
    now: i64,
}

struct Instance {
    configuration: Configuration,
    is_in_doubt: bool,
}

impl<'m> Script<'m> {
    pub fn new(machine: &'m Machine) -> Self {
        Self { machine, instances: HashMap::new(), current: None, now: 0 }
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
        if transition.is_some() && !is_start && self.instance().is_some_and(|instance| instance.is_in_doubt) {
            return Outcome::Refused(Refusal::new(
                RefusalCode::InDoubt,
                "the outcome of an effect is not settled",
            ));
        }
        let from = self.instance().map(|instance| &instance.configuration);
        let mut outcome = step.play(self.machine, from, self.now);
        let current = self.current.as_ref().and_then(|key| self.instances.get_mut(key));
        match (&mut outcome, current) {
            (Outcome::Ok(commit), _) if is_start => self.begin(commit),
            (Outcome::Ok(commit), Some(instance)) => instance.configuration = commit.configuration.clone(),
            (Outcome::Refused(refusal), Some(instance)) => {
                instance.is_in_doubt |= refusal.code == RefusalCode::InDoubt
            }
            _ => {}
        }
        outcome
    }

    /// The result of the step that was run last.
    pub fn result(&self, step: &Step, outcome: &Outcome) -> Json {
        let transition = self.machine.transition_named(&step.call).unwrap_or(TransitionId::START);
        let view = View {
            machine: self.machine,
            configuration: self.instance().map(|instance| &instance.configuration),
            shows_hidden: true,
            is_frozen: self.instance().is_some_and(|instance| instance.is_in_doubt),
        };
        Json::Object([outcome_members(self.machine, transition, outcome), view.members()].concat())
    }

    fn instance(&self) -> Option<&Instance> {
        self.instances.get(self.current.as_ref()?)
    }

    fn begin(&mut self, commit: &mut Commit) {
        let key = commit.configuration.key(self.machine);
        match self.instances.get(&key) {
            Some(existing) if !key.is_empty() => {
                *commit = Commit { configuration: existing.configuration.clone(), reply: None, failed: None };
            }
            _ => {
                let instance = Instance { configuration: commit.configuration.clone(), is_in_doubt: false };
                self.instances.insert(key.clone(), instance);
            }
        }
        self.current = Some(key);
    }
}

impl Step {
    /// Runs this step alone on `from`. `now` is used if the step has no time of its own.
    pub fn play(&self, machine: &Machine, from: Option<&Configuration>, now: i64) -> Outcome {
        self.try_play(machine, from, self.now.unwrap_or(now)).unwrap_or_else(Outcome::Refused)
    }

    fn try_play(
        &self,
        machine: &Machine,
        from: Option<&Configuration>,
        now: i64,
    ) -> Result<Outcome, Refusal> {
        let caller = self.caller.as_deref().unwrap_or(DEFAULT_CALLER);
        let request =
            Request { call: &self.call, arguments: &self.args, role: self.role.as_deref(), caller, now };
        let call = request.read(machine, from)?;
        let mut answers = Answers::default();
        loop {
            match eval::step(machine, from, &call, &answers) {
                Ok(outcome) => return Ok(outcome),
                Err(Question::Query(query, arguments)) => {
                    self.answer_query(machine, query, arguments, &mut answers)?
                }
                Err(Question::Confirm { texts, .. }) if self.confirm => answers.agreed = texts,
                Err(Question::Confirm { texts, .. }) => return Err(Refusal::declined(&texts)),
                Err(Question::Effect(effect, arguments)) => {
                    answers.effect = Some(self.answer_effect(machine, effect, &arguments)?);
                }
            }
        }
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
