//! A search by the evaluator alone through stores with up to three instances, three keys of each type, and a few times.

use std::collections::{BTreeSet, HashSet};

use test_random::Random;
use test_random::store::{StoreStep, offered};
use test_random::values::{combinations, few_values};
use vsm_core::Machine;
use vsm_core::eval::{Call, Configuration};
use vsm_core::model::{ExprKind, TransitionId};

use super::reference::{Observations, with_every_answer};

const CALLERS: [&str; 3] = ["a", "b", "ab"];
/// The search goes on from at most so many stores of each depth, so that it gets deep.
const WIDTH: usize = 4;
const MOST_CALLS: usize = 6;
const MOST_STEPS: usize = 600;

pub fn search(machine: &Machine, random: &mut Random, visit: &mut dyn FnMut(&StoreStep)) -> Observations {
    let calls: Vec<_> =
        (0..machine.transitions.len()).map(|index| calls_of(machine, TransitionId::new(index))).collect();
    let (mut seen, mut known, mut step_count) = (Observations::default(), HashSet::new(), 0);
    // The stores that have not been left yet, by the length of the run to them.
    let (mut pending, mut length) = (vec![vec![Vec::new()]], 0);
    while step_count < MOST_STEPS {
        let has_work = |length: &usize| !pending[*length].is_empty();
        let Some(next) = (length..pending.len()).chain(0..length).find(has_work) else { break };
        length = next + 1;
        pending.resize(pending.len().max(length + 1), Vec::new());
        for store in some_of(&mut pending[next], WIDTH, random) {
            for (actor, id) in offered(machine, &store) {
                let from: Option<&Configuration> = store.get(actor).or(store.first());
                let due = from.map_or(0, |from| from.now.max(from.entered + machine[id].after.unwrap_or(0)));
                let calls = some_of(&mut calls[id.index()].clone(), MOST_CALLS, random);
                let calls = calls.into_iter().map(|call| Call { now: due + call.now, ..call }).collect();
                let steps = with_every_answer(machine, from, calls, few_values);
                step_count += steps.len() + 1;
                for step in
                    steps.into_iter().filter_map(|taken| StoreStep::new(machine, &store, actor, taken))
                {
                    visit(&step);
                    step.aims.iter().for_each(|&aim| seen.record(aim, length));
                    pending[length].extend(step.after.filter(|after| known.insert(after.clone())));
                }
            }
            seen.configurations.extend(store.iter().cloned());
            seen.stores.extend((!store.is_empty()).then_some(store));
            if step_count >= MOST_STEPS {
                break;
            }
        }
    }
    seen
}

/// Each call's time is a wait. The waits end just before and at the end of each tally's window.
fn calls_of(machine: &Machine, id: TransitionId) -> Vec<Call> {
    let windows = machine.variables.iter().filter_map(|variable| variable.field.ty.tally());
    let (mut waits, mut callers): (BTreeSet<i64>, _) =
        (windows.flat_map(|it| [it.window - 1, it.window]).chain([0]).collect(), 1);
    machine.walk_expressions(&mut |expr| match expr.kind {
        ExprKind::Caller => callers = CALLERS.len(),
        ExprKind::Now => waits.extend([1]),
        _ => {}
    });
    let (transition, mut calls) = (&machine[id], Vec::new());
    for arguments in
        combinations(transition.parameters.iter().map(|it| few_values(machine, &it.field.ty)).collect())
    {
        for (&now, &caller) in
            waits.iter().flat_map(|wait| CALLERS[..callers].iter().map(move |it| (wait, it)))
        {
            let (arguments, role) = (arguments.clone(), transition.roles[0]);
            calls.push(Call { transition: id, arguments, role, caller: caller.into(), now });
        }
    }
    calls
}

/// Takes up to `most` items out, at random.
fn some_of<T>(items: &mut Vec<T>, most: usize, random: &mut Random) -> Vec<T> {
    (0..most.min(items.len())).map(|_| items.swap_remove(random.below(items.len()))).collect()
}
