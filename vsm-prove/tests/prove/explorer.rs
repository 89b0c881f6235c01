//! The explorer against a search with no short cuts, and its promises about threads, budgets and memory.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use vsm_core::Machine;
use vsm_core::model::StateId;
use vsm_logic::{Assignment, Node, Variable};
use vsm_prove::budget::Budget;
use vsm_prove::explore::{Explorer, Stop};
use vsm_prove::lower::lower;
use vsm_prove::system::{Aim, Move, Path, Point, System, variables_in};

const TWO_PHASE: &str = include_str!("../../../tests/cases/protocols/two_phase.vsm");

#[test]
fn bounds_on_inputs_lose_no_value() {
    agrees_with_plain_search(
        "var x: -40..=40 = 0; state A; start -> A;
         invariant not_there: x != 37;
         transition t(a: -40..=40, up: Bool): A {
             require 3 * a <= x + 5 && -2 * a < 7 - x && a != 1;
             if up { require a < 9; } else { require a < 12 && x != 2; }
             x = if up { x + a } else { a - 1 };
         }",
    );
}

#[test]
fn inputs_compared_only_with_constants_lose_no_case() {
    agrees_with_plain_search(
        "var x: 0..=40 = 0; var kind: 0..=3 = 0; state A; state B; start -> A;
         query level() -> -50..=50;
         transition t: A -> A | B {
             require level() > x;
             kind = if level() == 17 { 1 } else if level() > 30 { 2 } else { 3 };
             if level() < 4 { goto B; }
             x += 7;
             goto A;
         }
         transition back(n: 0..=60): B -> A { require n < x || n == 60; assert n != 6; }",
    );
}

#[test]
fn busy_states_keep_their_steps_when_specialised() {
    agrees_with_plain_search(
        "type K = 0..=3; var m: Map<K, 0..=5> = [0; K]; state A; final state B; start -> A;
         invariant low: m.values().sum(|v| v) < 19;
         reachable late: m[0] == 5 && m[1] == 5 && m[2] == 5;
         transition raise(k: K, by: 1..=2): A { m[k] += by; }
         transition mix(k: K): A { require m[k] * m[0] % 4 == 3; m[k] = m[k] / 2; }
         transition stop: A -> B { require m[3] == 5 && m[2] == 4; }",
    );
}

#[test]
fn numbers_at_and_past_64_bits_are_exact() {
    agrees_with_plain_search(
        "var flag: Bool = false; var x: Int = 9_223_372_036_854_775_805; var y: Int = -9_223_372_036_854_775_807;
         state A; start -> A;
         transition up: A { x += 1; }
         transition down(n: 1..=2): A { require x * 4 + y * 4 < 0; y -= n; flag = !flag; }",
    );
}

#[test]
fn stuck_configurations_are_found_by_shortest_paths() {
    agrees_with_plain_search(include_str!("../../../tests/cases/traps/warn_stuck.vsm"));
    agrees_with_plain_search(include_str!("../../../tests/cases/protocols/tcommit.vsm"));
}

#[test]
fn the_reachable_set_is_exact() {
    let machine = compile(&TWO_PHASE.replace("N = 3", "N = 2"));
    let system = system_of(&machine);
    let (reached, mut terms) = (PlainSearch::new(&system).depths, system.terms.clone());
    let formulas = explore(&system).reachable_set(&mut terms);
    let slots: Vec<_> = system.slots.iter().map(|slot| slot.variable).collect();
    for (state, values) in machine
        .state_ids()
        .flat_map(|id| assignments(&system, &slots).into_iter().map(move |each| (id, each)))
    {
        let point = slots.iter().map(|&slot| values.get(&terms, slot)).collect();
        let is_in = values.evaluator().formula(&terms, formulas[state.index()]);
        assert_eq!(is_in, reached.contains_key(&(Some(state), point)));
    }
}

#[test]
fn the_reachable_set_is_far_smaller_than_a_list() {
    let machine = compile(&TWO_PHASE.replace("N = 3", "N = 6"));
    let system = system_of(&machine);
    let (explorer, mut terms) = (explore(&system), system.terms.clone());
    let formulas = explorer.reachable_set(&mut terms);
    assert_eq!(explorer.states(), 50_816);
    assert!(terms.post_order(formulas.into_iter().map(Node::Formula), |_| false).len() < 1000);
}

#[test]
fn threads_and_slices_of_budget_change_nothing() {
    let goal = "reachable done: Rm.all(|r| phase[r] is Committed);";
    let machine = compile(&(TWO_PHASE.replace("N = 3", "N = 6") + goal));
    let system = system_of(&machine);
    let search = |threads, slice| {
        let (mut explorer, total) = (watching_all(&system).with_threads(threads), Budget::unlimited());
        while explorer.run(&total.child(slice)) != Stop::Complete {}
        let paths: Vec<_> = (0..system.goals.len()).filter_map(|goal| explorer.path_to(goal)).collect();
        let moves: Vec<_> = paths.into_iter().flatten().map(|step| (step.edge, step.inputs)).collect();
        (explorer.states(), explorer.depth(), total.spent(), moves)
    };
    let alone = search(1, u64::MAX);
    assert_eq!(alone, search(2, 1));
    assert_eq!(alone, search(7, 1000));
}

#[test]
fn a_budget_stops_the_search_inside_one_call() {
    let machine = compile(
        "machine M; var x: 0..=200_000; state A; start(n: 0..=200_000) -> A { x = n; } transition t: A;",
    );
    let system = system_of(&machine);
    let mut explorer = watching_all(&system);
    assert_eq!(explorer.run(&Budget::new(500)), Stop::OutOfBudget);
    assert!((1..100_000).contains(&explorer.states()), "{}", explorer.states());
    assert_eq!(explorer.run(&Budget::unlimited()), Stop::Complete);
    assert_eq!(explorer.states(), 200_001);
}

#[test]
fn a_search_that_ran_out_of_memory_is_never_complete() {
    let machine = compile(TWO_PHASE);
    let system = system_of(&machine);
    let mut explorer = watching_all(&system).with_memory_limit(3000);
    for _ in 0..100 {
        assert_eq!(explorer.run(&Budget::unlimited()), Stop::OutOfMemory);
    }
    assert!((3000 / 64..288).contains(&explorer.states()));
}

#[test]
fn slicing_sets_aside_an_endless_input() {
    let machine = compile(
        "machine M; var note: Text = \"\"; var n: 0..=2 = 0; state A; start -> A;
         transition t(text: Text): A { require n < 2; n += 1; note = text; }",
    );
    let mut system = system_of(&machine);
    assert!(Explorer::new(&system, &[]).is_err());
    system.slice();
    assert_eq!(explore(&system).states(), 3);
}

fn agrees_with_plain_search(text: &str) {
    let machine =
        compile(&if text.contains("machine ") { text.to_owned() } else { format!("machine M; {text}") });
    let system = system_of(&machine);
    let (explorer, plain) = (explore(&system), PlainSearch::new(&system));
    assert_eq!(explorer.states(), plain.depths.len() - 1);
    assert_eq!(Some(&explorer.depth()), plain.depths.values().max());
    let mut lengths = BTreeMap::new();
    for (index, goal) in system.goals.iter().enumerate() {
        let Some(mut path) = explorer.path_to(index) else { continue };
        lengths.insert(goal.aim, path.len());
        let last = path.pop().unwrap();
        let (_, event) = goal.events.iter().find(|(edge, _)| *edge == last.edge).unwrap();
        let (state, point) = follow(&system, &path);
        assert_eq!(state, system.edges[last.edge].source);
        assert!(system.assignment(&point, &last.inputs).evaluator().formula(&system.terms, *event));
    }
    for (state, path) in explorer.stuck_paths() {
        assert!(plain.stuck.contains(&follow(&system, &path)));
        lengths.insert(Aim::Stuck(state), path.len());
    }
    assert_eq!(lengths, plain.lengths);
}

type Configuration = (Option<StateId>, Point);

/// Tries every value of every input on every edge.
#[derive(Default)]
struct PlainSearch {
    depths: BTreeMap<Configuration, usize>,
    lengths: BTreeMap<Aim, usize>,
    stuck: BTreeSet<Configuration>,
}

impl PlainSearch {
    fn new(system: &System<'_>) -> Self {
        let (mut search, mut queue) = (Self::default(), VecDeque::from([((None, system.origin()), 0)]));
        let calls: Vec<_> = (0..system.edges.len()).map(|edge| moves(system, edge)).collect();
        while let Some((here, depth)) = queue.pop_front() {
            if search.depths.contains_key(&here) {
                continue;
            }
            let mut is_stuck = true;
            for step in system.edges_from(here.0).iter().flat_map(|&edge| &calls[edge]) {
                let (edge, values) = (&system.edges[step.edge], system.assignment(&here.1, &step.inputs));
                let mut evaluator = values.evaluator();
                is_stuck &= !evaluator.formula(&system.terms, edge.proceeds);
                for (goal, _) in
                    edge.events.iter().filter(|(_, event)| evaluator.formula(&system.terms, *event))
                {
                    search.lengths.entry(system.goals[*goal].aim).or_insert(depth + 1);
                }
                queue.extend(
                    system.advance(&here.1, step).map(|(state, point)| ((Some(state), point), depth + 1)),
                );
            }
            if let Some(state) = here.0.filter(|&state| is_stuck && !system.machine[state].is_final) {
                search.lengths.entry(Aim::Stuck(state)).or_insert(depth);
                search.stuck.insert(here.clone());
            }
            search.depths.insert(here, depth);
        }
        search
    }
}

fn moves(system: &System<'_>, edge: usize) -> Vec<Move> {
    let exits = &system.edges[edge].exits;
    let updates = exits.iter().flat_map(|exit| &exit.updates).map(|(_, update)| update.node());
    let events = system.edges[edge].events.iter().map(|(_, event)| Node::Formula(*event));
    let mut inputs = variables_in(&system.terms, updates.chain(events));
    inputs.retain(|&variable| !system.is_slot(variable));
    assignments(system, &inputs).into_iter().map(|inputs| Move { edge, inputs }).collect()
}

fn assignments(system: &System<'_>, variables: &[Variable]) -> Vec<Assignment> {
    variables.iter().fold(vec![Assignment::new()], |partial, &variable| {
        let (min, max) = system.terms.range(variable).unwrap_or((0, 1));
        let with = |mut values: Assignment, value| {
            values.set(variable, value);
            values
        };
        partial.iter().flat_map(|values| (min..=max).map(|value| with(values.clone(), value))).collect()
    })
}

fn follow(system: &System<'_>, path: &Path) -> Configuration {
    path.iter().fold((None, system.origin()), |(state, point), step| {
        assert_eq!(state, system.edges[step.edge].source);
        system.advance(&point, step).map(|(state, point)| (Some(state), point)).unwrap()
    })
}

fn explore(system: &System<'_>) -> Explorer {
    let mut explorer = watching_all(system);
    assert_eq!(explorer.run(&Budget::unlimited()), Stop::Complete);
    explorer
}

fn watching_all(system: &System<'_>) -> Explorer {
    Explorer::new(system, &Vec::from_iter(0..system.goals.len())).unwrap()
}

fn system_of(machine: &Machine) -> System<'_> {
    lower(machine, &Budget::unlimited()).unwrap()
}

fn compile(text: &str) -> Machine {
    let compilation = vsm_dsl::compile("test.vsm", text, &mut |_| Err("no libraries".to_owned()));
    assert!(!compilation.has_errors(), "{:?}", compilation.diagnostics);
    compilation.machine.unwrap()
}
