//! Has the evaluator play the solver's example on both versions. Only what it confirms is shown.

use vsm_core::eval::{self, Answers, Configuration, Outcome, Question as Asked, Request};
use vsm_core::json::{Secrets, fields_to_json};
use vsm_core::result::View;
use vsm_core::script::{DEFAULT_CALLER, Step};
use vsm_core::{Json, Machine};

use super::comparison::Question;
use super::joint::Scope;
use super::runs::end_of;

pub struct Scene<'m> {
    pub own: Side<'m>,
    pub other: Side<'m>,
    pub scope: Scope,
}

pub struct Side<'m> {
    pub machine: &'m Machine,
    /// `None` for `start`, and where this version lacks the state.
    pub from: Option<Configuration>,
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
    /// What the person is asked.
    pub questions: Vec<String>,
    pub effect: Option<(String, Json)>,
}

#[derive(PartialEq)]
pub enum StepResult {
    Committed { place: Place, reply: Json },
    Refused { code: &'static str, message: String },
    Fault { message: String },
}

impl Scene<'_> {
    /// `None` unless the two versions part in the way that was asked about.
    pub fn replay(mut self, run: Option<&[Step]>, question: Question) -> Option<Example> {
        let mut is_run_of_both = self.own.from.is_none();
        let mut steps = is_run_of_both.then(Vec::new);
        if let Some(before) = run {
            let (machine, other) = (self.own.machine, self.other.machine);
            let reached = end_of(machine, before)?;
            let also =
                end_of(other, before).filter(|also| other[also.state].name == machine[reached.state].name);
            is_run_of_both = also.is_some();
            (self.own.from, self.other.from, steps) =
                (Some(reached), also.or(self.other.from), Some(before.to_vec()));
        }

        let own = self.own.ending()?;
        let mut from = self.own.from.as_ref().map(|from| Place::of(self.own.machine, from));
        let other = match (&mut from, &self.other.from) {
            (Some(place), None) => {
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
            (None, _) => self.other.ending()?,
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
        let (machine, now) =
            (self.machine, self.step.now.unwrap_or(self.from.as_ref().map_or(0, |from| from.now)));
        let (questions, effect) = self.requests(now)?;
        let result = match self.step.play(machine, self.from.as_ref(), now) {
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
    fn requests(&self, now: i64) -> Option<(Vec<String>, Option<(String, Json)>)> {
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
                Asked::Confirm { texts, .. } if step.confirm => answers.agreed = texts,
                Asked::Confirm { texts, .. } => return Some((texts, None)),
                Asked::Effect(id, arguments) => {
                    let effect = &machine[id];
                    step.host.iter().find(|entry| entry.name == effect.name)?;
                    let fields = effect.parameters.iter().map(|parameter| &parameter.field);
                    let args = fields_to_json(fields, &arguments, Secrets::Expose);
                    return Some((answers.agreed, Some((effect.name.clone(), args))));
                }
                vsm_core::eval::Question::Entry(_, _) => todo!(),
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
