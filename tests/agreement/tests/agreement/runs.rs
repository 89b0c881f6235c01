//! Runs of the evaluator, each on the instances of one store.

use std::collections::HashMap;

use test_random::world::{Taken, World};
use vsm_core::eval::{self, Answers, Call, Instances, Question};
use vsm_core::model::EffectId;
use vsm_core::{Machine, Value};
use vsm_prove::budget::Budget;
use vsm_prove::lower::{Extent, lower_to};
use vsm_prove::simulate::Simulation;

pub struct Turn {
    /// The instance, in the order of their starts. It is `None` for a `start`.
    pub position: Option<usize>,
    pub taken: Taken,
    pub after: Instances,
}

/// Blind runs meet refusals and faults. The simulator's solve the guards, and so go deep.
pub fn of(machine: &Machine) -> Vec<Vec<Turn>> {
    let mut all = blind(machine);
    let system =
        lower_to(machine, Extent::Sample(3), &Budget::new(1_000_000)).expect("too large to simulate");
    let (mut simulation, budget) = (Simulation::new(&system, 1), Budget::new(40_000));
    for trace in (0..10).filter_map(|_| simulation.sample(30, &budget)) {
        let (mut run, mut positions) = (Vec::new(), HashMap::new());
        for step in trace.steps {
            let next = positions.len();
            let position = *positions.entry(step.step.instance).or_insert(next);
            let position = (!step.call.is_start()).then_some(position);
            run.push(take(machine, instances_after(&run), position, step.call, step.answers).unwrap());
        }
        all.push(run);
    }
    all
}

fn blind(machine: &Machine) -> Vec<Vec<Turn>> {
    let (mut world, mut all, mut run) = (World::new(machine, 1), Vec::new(), Vec::new());
    let most_instances = if machine.has_shared_variables() { 4 } else { 1 };
    for _ in 0..400 {
        let mut instances = instances_after(&run);
        let has_room = instances.len() < most_instances;
        let starts = instances.is_empty() || (has_room && world.random.chance(30));
        let position = (!starts).then(|| world.random.below(instances.len()));
        let from = position.and_then(|position| instances.get(machine, Some(position)));
        let Some(taken) = world.step(from.as_ref()) else { continue };
        if !taken.call.is_start() {
            run.extend(take(machine, instances, position, taken.call, taken.answers));
        } else {
            if !has_room {
                all.push(std::mem::take(&mut run));
                instances = Instances::default();
            }
            let answers = answers_for_start(machine, &instances, &taken);
            run.extend(answers.and_then(|answers| take(machine, instances, None, taken.call, answers)));
        }
        if world.random.chance(4) {
            all.push(std::mem::take(&mut run));
        }
    }
    all.push(run);
    all
}

fn instances_after(run: &[Turn]) -> Instances {
    run.last().map(|turn| turn.after.clone()).unwrap_or_default()
}

/// `first` was the `start` of an empty store. With other shared data it may ask less, or something else.
fn answers_for_start(machine: &Machine, instances: &Instances, first: &Taken) -> Option<Answers> {
    let (from, mut answers) = (instances.get(machine, None), Answers::default());
    loop {
        match eval::step(machine, from.as_ref(), &first.call, &answers) {
            Ok(_) => return Some(answers),
            Err(Question::Query(query, arguments)) => {
                let answer = first.answers.queries.get(&(query, arguments.clone()))?;
                answers.queries.insert((query, arguments), answer.clone());
            }
            Err(Question::Confirm { texts, .. }) => answers.agreed = texts,
            Err(Question::Effect(effect, _)) if effect_of(machine, first)?.0 == effect => {
                answers.effect.clone_from(&first.answers.effect);
            }
            Err(_) => return None,
        }
    }
}

/// `None` for a `start` that finds an instance by its key, which generated code does not do.
fn take(
    machine: &Machine,
    mut after: Instances,
    position: Option<usize>,
    call: Call,
    answers: Answers,
) -> Option<Turn> {
    let (from, expected) = (after.get(machine, position), position.unwrap_or(after.len()));
    let mut outcome = eval::step(machine, from.as_ref(), &call, &answers).unwrap();
    let is_expected = after.commit(machine, position, &mut outcome).is_none_or(|stepped| stepped == expected);
    is_expected.then_some(Turn { position, taken: Taken { from, call, answers, outcome }, after })
}

pub fn effect_of(machine: &Machine, taken: &Taken) -> Option<(EffectId, Vec<Value>)> {
    let answers = Answers { effect: None, ..taken.answers.clone() };
    match eval::step(machine, taken.from.as_ref(), &taken.call, &answers) {
        Err(Question::Effect(id, arguments)) => Some((id, arguments)),
        _ => None,
    }
}
