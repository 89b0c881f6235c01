//! Has the evaluator play the solver's example on both versions. Only what it confirms is shown.

use vsm_core::eval::{self, Answers, Configuration, Confirmation, Outcome, Question as Asked, Request};
use vsm_core::json::{Secrets, fields_to_json};
use vsm_core::result::View;
use vsm_core::script::{DEFAULT_CALLER, Step};
use vsm_core::{Json, Machine};
use vsm_prove::trace::Trace;

use super::comparison::Question;
use super::joint::Scope;
use super::runs::{Store, is_start, name_instances};

#[derive(Clone)]
pub struct Scene<'m> {
    pub own: Side<'m>,
    pub other: Side<'m>,
    pub scope: Scope,
    /// The run that was decoded together with the step, if one was.
    pub run: Option<Trace>,
}

#[derive(Clone)]
pub struct Side<'m> {
    pub machine: &'m Machine,
    /// `None` for the first `start`, and where this version lacks the state.
    pub from: Option<Configuration>,
    /// All the instances, if a run has led here.
    pub store: Option<Store<'m>>,
    pub step: Step,
}

pub struct Example {
    pub scope: Scope,
    /// The steps from `start` that lead up to it, in the version that allows it.
    pub run: Option<Vec<Step>>,
    /// Whether the other version takes those steps too.
    pub is_run_of_both: bool,
    /// With the data of both versions.
    pub from: Option<Place>,
    pub step: Step,
    /// In the version that allows it, then in the other.
    pub endings: [Ending; 2],
}

#[derive(PartialEq)]
pub struct Place {
    pub state: String,
    pub data: Vec<(String, Json)>,
    pub established: Vec<(String, Json)>,
    /// When its timers began to run, if it has any.
    pub entered: Option<i64>,
}

#[derive(PartialEq)]
pub struct Ending {
    pub result: StepResult,
    /// What the person and the roles are asked.
    pub questions: Vec<Confirmation>,
    pub effect: Option<(String, Json)>,
}

#[derive(PartialEq)]
pub enum StepResult {
    Committed { place: Place, reply: Json },
    Refused { code: &'static str, message: String },
    Fault { message: String },
}

impl Scene<'_> {
    /// The same step at another time. `None` is the time of the step before.
    pub fn at(mut self, now: Option<i64>) -> Self {
        (self.own.step.now, self.other.step.now) = (now, now);
        self
    }

    /// `None` unless the two versions part in the way that was asked about.
    pub fn replay(mut self, run: Option<&[Step]>, question: Question) -> Option<Example> {
        let (machine, other) = (self.own.machine, self.other.machine);
        let (mut is_run_of_both, starts) = (self.own.from.is_none(), is_start(machine, &self.own.step));
        let mut steps = is_run_of_both.then(Vec::new);
        if let Some(before) = run {
            let mut before = before.to_vec();
            name_instances(machine, &mut before, &mut self.own.step);
            self.other.step.instance.clone_from(&self.own.step.instance);
            let store = Store::after(machine, &before)?;
            let reached = store.before(&self.own.step)?;
            let also = Store::after(other, &before).and_then(|it| Some((it.before(&self.other.step)?, it)));
            let also = also.filter(|(also, _)| other[also.state].name == machine[reached.state].name);
            is_run_of_both = also.is_some();
            if let Some((also, store)) = also {
                (self.other.from, self.other.store) = (Some(also), Some(store));
            }
            (self.own.from, self.own.store, steps) = (Some(reached), Some(store), Some(before));
        }

        let own = self.own.ending()?;
        let mut from = self.own.from.as_ref().map(|from| Place::of(self.own.machine, from));
        let other = match (&mut from, &self.other.from) {
            (Some(place), None) if !starts => {
                let result = StepResult::Refused {
                    code: "wrong_state",
                    message: format!("there is no state `{}`", place.state),
                };
                Ending { result, questions: Vec::new(), effect: None }
            }
            (Some(place), Some(also)) => {
                place.include(Place::of(self.other.machine, also));
                self.other.ending()?
            }
            _ => self.other.ending()?,
        };
        let parts = match question {
            Question::Gains => own.gains_on(&other, self.scope),
            Question::Differs => own.state().is_some() && other.state().is_some() && own != other,
        };
        let (scope, mut step) = (self.scope, self.own.step);
        step.host.retain(|entry| entry.args.is_some() || own.effect.is_some() || other.effect.is_some());
        parts.then_some(Example { scope, run: steps, is_run_of_both, from, step, endings: [own, other] })
    }
}

impl Side<'_> {
    /// `None` if the step lacks an answer that this version asks for, since that refusal would prove nothing.
    fn ending(&self) -> Option<Ending> {
        let last = self.store.as_ref().map(Store::now).or(self.from.as_ref().map(|from| from.now));
        let (machine, now) = (self.machine, self.step.now.or(last).unwrap_or(0));
        let (questions, effect) = self.requests(now)?;
        let outcome = match self.store.clone() {
            Some(mut store) => store.play(&self.step),
            None => self.step.play(machine, self.from.as_ref(), now),
        };
        let result = match outcome {
            Outcome::Ok(commit) => {
                let ty = machine[machine.transition_named(&self.step.call)?].reply.as_ref();
                let reply = commit.reply.zip(ty).map(|(reply, ty)| reply.to_json(ty)).into();
                StepResult::Committed { place: Place::of(machine, &commit.configuration), reply }
            }
            Outcome::Refused(refusal) => {
                StepResult::Refused { code: refusal.code.as_str(), message: refusal.message }
            }
            Outcome::Fault(fault) => StepResult::Fault { message: fault.message(machine) },
        };
        Some(Ending { result, questions, effect })
    }

    /// What the step asks of the person, and the effect that it runs.
    #[expect(clippy::type_complexity, reason = "they are two fields of an ending")]
    fn requests(&self, now: i64) -> Option<(Vec<Confirmation>, Option<(String, Json)>)> {
        let (machine, step, from) = (self.machine, &self.step, self.from.as_ref());
        let caller = step.caller.as_deref().unwrap_or(DEFAULT_CALLER);
        let request =
            Request { call: &step.call, arguments: &step.args, role: step.role.as_deref(), caller, now };
        let (Ok(call), mut answers) = (request.read(machine, from), Answers::default()) else {
            return Some((Vec::new(), None));
        };
        while let Err(asked) = eval::step(machine, from, &call, &answers) {
            match asked {
                Asked::Query(id, arguments) => {
                    let query = &machine[id];
                    let args = Some(fields_to_json(&query.parameters, &arguments, Secrets::Expose));
                    step.host.iter().find(|entry| entry.name == query.name && entry.args == args)?;
                    if step.answer_query(machine, id, arguments, &mut answers).is_err() {
                        break;
                    }
                }
                Asked::Confirm { texts, .. } if texts.iter().all(|it| step.agrees_to(it)) => {
                    answers.agreed = texts
                }
                Asked::Confirm { texts, .. } => return Some((texts, None)),
                Asked::Effect(id, arguments) => {
                    let effect = &machine[id];
                    step.host.iter().find(|entry| entry.name == effect.name)?;
                    let fields = effect.parameters.iter().map(|parameter| &parameter.field);
                    let args = fields_to_json(fields, &arguments, Secrets::Expose);
                    return Some((answers.agreed, Some((effect.name.clone(), args))));
                }
                Asked::Entry(..) => return None,
            }
        }
        Some((answers.agreed, None))
    }
}

impl Ending {
    fn state(&self) -> Option<&str> {
        if let StepResult::Committed { place, .. } = &self.result { Some(&place.state) } else { None }
    }

    fn gains_on(&self, other: &Self, scope: Scope) -> bool {
        let runs_new_effect = self.effect.is_some() && self.effect != other.effect;
        match (&self.result, &other.result) {
            (StepResult::Refused { .. }, _) => false,
            (StepResult::Committed { .. }, StepResult::Fault { .. }) => true,
            _ if scope == Scope::Claim => false,
            (StepResult::Committed { .. }, _) => runs_new_effect || self.state() != other.state(),
            (StepResult::Fault { .. }, StepResult::Refused { .. }) if scope == Scope::Calls => true,
            (StepResult::Fault { .. }, _) => runs_new_effect,
        }
    }
}

impl Place {
    fn of(machine: &Machine, configuration: &Configuration) -> Self {
        let view = View { machine, configuration: Some(configuration), shows_hidden: true, is_frozen: false };
        let is_timed = machine.transitions_from(configuration.state).any(|id| machine[id].after.is_some());
        Self {
            state: machine[configuration.state].name.clone(),
            data: view.data().members().to_vec(),
            established: view.established().members().to_vec(),
            entered: is_timed.then_some(configuration.entered),
        }
    }

    /// Adds what only the other version has.
    fn include(&mut self, other: Self) {
        for (own, mut others) in [(&mut self.data, other.data), (&mut self.established, other.established)] {
            others.retain(|(name, _)| own.iter().all(|(known, _)| known != name));
            own.extend(others);
        }
    }
}
