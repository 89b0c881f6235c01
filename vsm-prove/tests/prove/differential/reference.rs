//! A slow breadth-first search that uses nothing but the evaluator, and its comparison with the explorer.

use std::collections::{BTreeMap, HashSet, VecDeque};

use test_random::values::{all_records, all_values};
use test_random::world::{Taken, ask, is_observable};
use vsm_core::eval::{Answers, Call, Configuration, EffectOutcome, Outcome, Question};
use vsm_core::model::{StateId, TransitionId};
use vsm_core::{Machine, Type, Value};
use vsm_prove::budget::Budget;
use vsm_prove::explore::{Explorer, Stop};
use vsm_prove::system::{Aim, System};
use vsm_prove::trace::Trace;

/// The search gives up after this many steps.
const MOST_STEPS: usize = 3000;

/// What is known to happen in a machine.
#[derive(Default)]
pub struct Observations {
    /// The length of the shortest run known to meet each aim.
    pub lengths: BTreeMap<Aim, usize>,
    pub configurations: HashSet<Configuration>,
    /// Some of the stores that runs reach, each with all its instances.
    pub stores: Vec<Vec<Configuration>>,
    /// Nothing else happens, and no run is shorter.
    pub is_complete: bool,
}

impl Observations {
    pub fn record(&mut self, aim: Aim, length: usize) {
        self.lengths.entry(aim).and_modify(|known| *known = length.min(*known)).or_insert(length);
    }
}

/// Takes every step of a machine that never reads the clock, and shows each to `visit`.
pub fn search(machine: &Machine, visit: &mut dyn FnMut(&Taken)) -> Observations {
    let (mut seen, mut step_count) = (Observations::default(), 0);
    let mut pending = VecDeque::from([(None, 0)]);
    while let Some((from, length)) = pending.pop_front() {
        let steps = every_step(machine, from.as_ref());
        // A host that rejects an effect is not the machine's doing.
        let is_refused = |taken: &Taken| matches!(taken.outcome, Outcome::Refused(_));
        if let Some(stuck) = from.filter(|from| !machine[from.state].is_final && steps.iter().all(is_refused))
        {
            seen.record(Aim::Stuck(stuck.state), length);
        }
        for taken in &steps {
            visit(taken);
            taken.aims(machine).into_iter().for_each(|aim| seen.record(aim, length + 1));
            let timeless =
                taken.reached().map(|reached| Configuration { entered: 0, now: 0, ..reached.clone() });
            if let Some(new) = timeless.filter(|reached| seen.configurations.insert(reached.clone())) {
                pending.push_back((Some(new), length + 1));
            }
        }
        step_count += steps.len();
        if step_count > MOST_STEPS {
            return seen;
        }
    }
    Observations { is_complete: true, ..seen }
}

fn every_step(machine: &Machine, from: Option<&Configuration>) -> Vec<Taken> {
    let offered =
        from.map_or(vec![TransitionId::START], |from| machine.transitions_from(from.state).collect());
    let mut calls = Vec::new();
    for id in offered {
        let transition = &machine[id];
        for arguments in all_records(machine, transition.parameters.iter().map(|parameter| &parameter.field))
        {
            let (role, now) = (transition.roles[0], transition.after.unwrap_or(0));
            calls.push(Call { transition: id, arguments, role, caller: "local".into(), now });
        }
    }
    with_every_answer(machine, from, calls, all_values)
}

/// Makes each call with each answer that `values` has for the host.
pub fn with_every_answer(
    machine: &Machine,
    from: Option<&Configuration>,
    calls: Vec<Call>,
    values: fn(&Machine, &Type) -> Vec<Value>,
) -> Vec<Taken> {
    let mut pending: Vec<_> = calls.into_iter().map(|call| (call, Answers::default())).collect();
    let mut steps = Vec::new();
    while let Some((call, answers)) = pending.pop() {
        let mut answer = |add: &dyn Fn(&mut Answers)| {
            let mut more = answers.clone();
            add(&mut more);
            pending.push((call.clone(), more));
        };
        match ask(machine, from, &call, &answers) {
            Ok(outcome) => steps.push(Taken { from: from.cloned(), call, answers, outcome }),
            Err(Question::Query(query, arguments)) => {
                let results =
                    values(machine, &machine[machine.declared_query(query)].result).into_iter().map(Ok);
                for result in results.chain(machine[query].catches().then(|| Err("no".to_owned()))) {
                    answer(&|more| {
                        more.record_query(machine, query, arguments.clone(), result.clone()).unwrap()
                    });
                }
            }
            Err(Question::Entry(..)) => panic!("a whole collection lacks a key"),
            Err(Question::Confirm { texts, .. }) => answer(&|more| more.agreed = texts.clone()),
            Err(Question::Effect(effect, _)) => {
                let results = machine[effect].result.as_ref().map(|ty| values(machine, ty));
                let results = results.map_or(vec![None], |values| values.into_iter().map(Some).collect());
                for outcome in
                    results.into_iter().map(EffectOutcome::Done).chain([EffectOutcome::Rejected("no".into())])
                {
                    answer(&|more| more.effect = Some(outcome.clone()));
                }
            }
        }
    }
    steps
}

/// `system` must not have been sliced, and `seen` must be complete.
pub fn assert_explorer_agrees(system: &System<'_>, seen: &Observations) {
    let machine = system.machine;
    let goals: Vec<_> =
        (0..system.goals.len()).filter(|&goal| is_observable(machine, system.goals[goal].aim)).collect();
    let mut explorer = Explorer::new(system, &goals).unwrap();
    assert_eq!(explorer.run(&Budget::unlimited()), Stop::Complete);

    let population = |state: StateId| seen.configurations.iter().filter(|each| each.state == state).count();
    let counts = |count: &dyn Fn(StateId) -> usize| machine.state_ids().map(count).collect::<Vec<_>>();
    assert_eq!(
        counts(&|state| explorer.states_in(state)),
        counts(&population),
        "configurations in each state"
    );

    let paths = goals.iter().filter_map(|&goal| Some((system.goals[goal].aim, explorer.path_to(goal)?)));
    let stuck = explorer.stuck_paths().into_iter().map(|(state, path)| (Aim::Stuck(state), path));
    let lengths = paths.chain(stuck).map(|(aim, path)| {
        let last = Trace::of_path(system, &path).map(|trace| Taken::last_of(&trace));
        let is_met = |last: Taken| matches!(aim, Aim::Stuck(_)) || last.aims(machine).contains(&aim);
        assert!(last.is_some_and(is_met), "the explorer's path to {aim:?} does not replay");
        (aim, path.len())
    });
    assert_eq!(lengths.collect::<BTreeMap<_, _>>(), seen.lengths, "the shortest runs");
}
