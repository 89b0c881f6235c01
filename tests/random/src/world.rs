//! Takes steps with the evaluator, making up calls and answers from their types.

use std::collections::BTreeSet;

use vsm_core::eval::{self, Answers, Call, Commit, Configuration, EffectOutcome, Outcome, Question};
use vsm_core::model::{ExprKind, Predicate, PredicateKind, TransitionId};
use vsm_core::time::LAST_NOW;
use vsm_core::types::TextType;
use vsm_core::{Machine, Type, Value};
use vsm_prove::lower::premise;
use vsm_prove::system::Aim;
use vsm_prove::trace::Trace;

use crate::Random;
use crate::values::{Sampler, record_fits};

/// One step, with all that entered it.
#[derive(Clone, Debug)]
pub struct Taken {
    pub from: Option<Configuration>,
    pub call: Call,
    pub answers: Answers,
    pub outcome: Outcome,
}

pub struct World<'m> {
    pub machine: &'m Machine,
    pub random: Random,
    /// The numbers written in the machine, then those of the present configuration.
    landmarks: Vec<i128>,
    written_count: usize,
}

impl<'m> World<'m> {
    pub fn new(machine: &'m Machine, seed: u64) -> Self {
        let mut landmarks = Vec::new();
        machine.walk_expressions(&mut |expr| {
            if let ExprKind::Literal(value) = &expr.kind {
                numbers_in(value, &mut landmarks);
            }
        });
        Self { machine, random: Random(seed), written_count: landmarks.len(), landmarks }
    }

    /// Random runs from `start`, with about `count` steps between them. Each comes with its run's length.
    pub fn wander(&mut self, count: usize) -> Vec<(usize, Taken)> {
        let (mut current, mut committed) = (None, 0);
        let mut advance = |_| {
            let taken = self.step(current.take().as_ref())?;
            let length = if taken.from.is_some() { committed + 1 } else { 1 };
            committed = length - usize::from(taken.reached().is_none());
            current = taken.reached().or(taken.from.as_ref()).filter(|_| !self.random.chance(4)).cloned();
            Some((length, taken))
        };
        (0..count).filter_map(&mut advance).collect()
    }

    /// A random call that the state admits; `start` if it admits none.
    pub fn step(&mut self, from: Option<&Configuration>) -> Option<Taken> {
        let machine = self.machine;
        let offered: Vec<_> = from.iter().flat_map(|from| machine.transitions_from(from.state)).collect();
        let from = from.filter(|_| !offered.is_empty());
        let id = self.random.one_of(&offered).unwrap_or(TransitionId::START);
        self.call(from, id)
    }

    /// Calls a transition with random arguments and answers. `start` takes only the shared data from `from`.
    pub fn call(&mut self, from: Option<&Configuration>, id: TransitionId) -> Option<Taken> {
        let machine = self.machine;
        self.landmarks.truncate(self.written_count);
        for value in from.iter().flat_map(|from| from.variables.iter().chain(&from.fields)) {
            numbers_in(value, &mut self.landmarks);
        }

        let transition = &machine[id];
        let due = from.map_or(0, |from| from.now.max(from.entered + transition.after.unwrap_or(0)));
        let wait = match self.random.chance(3) {
            true => LAST_NOW,
            false => self.random.pick(&[0, 0, 0, 1, -1, 500, 30_000, 86_400_000]),
        };
        let call = Call {
            transition: id,
            arguments: self
                .sampler()
                .record(transition.parameters.iter().map(|parameter| &parameter.field))?,
            role: self.random.pick(&transition.roles),
            caller: self.text().into(),
            now: (due + wait).clamp(0, LAST_NOW),
        };
        let mut answers = Answers::default();
        loop {
            match ask(machine, from, &call, &answers) {
                Ok(outcome) => return Some(Taken { from: from.cloned(), call, answers, outcome }),
                Err(Question::Query(query, arguments)) => {
                    let answer = match machine[query].catches() && self.random.chance(35) {
                        true => Err(self.text()),
                        false => Ok(self.sampler().value(&machine[machine.declared_query(query)].result)?),
                    };
                    answers.record_query(machine, query, arguments, answer).unwrap();
                }
                Err(Question::Confirm { texts, .. }) => answers.agreed = texts,
                Err(Question::Effect(effect, _)) => {
                    answers.effect = Some(match &machine[effect].result {
                        _ if self.random.chance(25) => EffectOutcome::Rejected(self.text()),
                        Some(ty) => EffectOutcome::Done(Some(self.sampler().value(ty)?)),
                        None => EffectOutcome::Done(None),
                    });
                }
                Err(Question::Entry(..)) => panic!("a whole collection lacks a key"),
            }
        }
    }

    /// Any values of the right types, whether or not a run gets there.
    pub fn configuration(&mut self) -> Option<Configuration> {
        let machine = self.machine;
        let state = self.random.one_of(&machine.state_ids().collect::<Vec<_>>())?;
        let entered = self.random.pick(&[0, 1000, LAST_NOW - 1000]);
        let now = entered + self.random.pick(&[0, 1, 1000]);
        let mut sampler = self.sampler();
        let fields = sampler.record(machine[state].fields.iter().map(|shared| &shared.field))?;
        let variables = machine.variable_ids().map(|id| sampler.variable(id, now)).collect::<Option<_>>()?;
        let props = machine.props.iter().map(|prop| {
            sampler.record(&prop.parameters).filter(|_| sampler.random.chance(50)).map(Into::into)
        });
        Some(Configuration { state, fields, variables, props: props.collect(), entered, now })
    }

    fn text(&mut self) -> String {
        match self.sampler().value(&Type::Text(TextType::ANY)) {
            Some(Value::Text(text)) => text.to_string(),
            other => panic!("{other:?} is no text"),
        }
    }

    pub fn sampler(&mut self) -> Sampler<'_> {
        let Self { machine, random, landmarks, .. } = self;
        Sampler { machine, random, landmarks, has_uniform_maps: false }
    }
}

impl Taken {
    pub fn last_of(trace: &Trace) -> Self {
        let step = trace.steps.last().unwrap().clone();
        Self { from: step.before, call: step.call, answers: step.answers, outcome: step.outcome }
    }

    /// The observable goals that this step meets, worked out with the evaluator alone.
    pub fn aims(&self, machine: &Machine) -> BTreeSet<Aim> {
        let mut aims = BTreeSet::from([Aim::Fires(self.call.transition)]);
        match &self.outcome {
            Outcome::Refused(_) => aims.clear(),
            Outcome::Fault(fault) => {
                aims.extend(fault.breaches.iter().map(|breach| Aim::Fault(breach.property)))
            }
            Outcome::Ok(Commit { configuration, .. }) => {
                aims.insert(Aim::Enters(configuration.state));
                aims.extend(claims_met(machine, configuration, |_| true));
            }
        }
        aims
    }

    pub fn reached(&self) -> Option<&Configuration> {
        if let Outcome::Ok(commit) = &self.outcome { Some(&commit.configuration) } else { None }
    }
}

/// The `reachable`s and premises that are true of a configuration, among those of the wanted predicates.
pub fn claims_met(
    machine: &Machine,
    configuration: &Configuration,
    is_wanted: fn(&Predicate) -> bool,
) -> Vec<Aim> {
    let claims =
        machine.predicates.iter().enumerate().filter_map(|(index, predicate)| match predicate.kind {
            _ if !is_wanted(predicate) || !predicate.applies_in(configuration.state) => None,
            PredicateKind::Reachable => Some((Aim::Witness(predicate.property), &predicate.condition)),
            PredicateKind::Always => premise(predicate).map(|premise| (Aim::Premise(index), premise)),
            PredicateKind::EveryTransition => None,
        });
    claims
        .filter(|(_, condition)| eval::holds(machine, configuration, condition))
        .map(|(aim, _)| aim)
        .collect()
}

/// [`eval::step`], with a check that the host is only ever sent values of the declared types.
pub fn ask(
    machine: &Machine,
    from: Option<&Configuration>,
    call: &Call,
    answers: &Answers,
) -> Result<Outcome, Question> {
    eval::step(machine, from, call, answers).inspect_err(|question| {
        let is_typed = match question {
            Question::Query(query, arguments) => record_fits(machine, arguments, &machine[*query].parameters),
            Question::Effect(effect, arguments) => {
                record_fits(machine, arguments, machine[*effect].parameters.iter().map(|each| &each.field))
            }
            Question::Confirm { .. } | Question::Entry(..) => true,
        };
        assert!(is_typed, "{question:?} is outside its types, after {call:?} from {from:?}");
    })
}

/// The evaluator has no way to ask about the premise of an invariant with `old`.
pub fn is_observable(machine: &Machine, aim: Aim) -> bool {
    !matches!(aim, Aim::Premise(index) if machine.predicates[index].kind != PredicateKind::Always)
}

fn numbers_in(value: &Value, found: &mut Vec<i128>) {
    match value {
        Value::Number(number) => found.push(*number),
        Value::Option(Some(held)) => numbers_in(held, found),
        Value::Open(open) => open.entries().for_each(|(key, _)| numbers_in(key, found)),
        Value::Tally(tally) => found.extend(tally.iter().flat_map(<[_; 2]>::from)),
        _ => value.parts().iter().for_each(|part| numbers_in(part, found)),
    }
}
