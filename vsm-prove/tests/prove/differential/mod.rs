//! Random machines, on which the compiler, the evaluator, the lowering, the explorer and the prover must agree.
//!
//! `VSM_MACHINES` sets how many each test takes, and `VSM_FIRST_SEED` where they begin.

mod authoring;
mod coverage;
mod inclusion;
mod lists;
mod liveness;
mod misses;
mod partial;
mod recall;
mod reference;
mod samples;
mod steps;
mod stores;
mod typing;
mod verdicts;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use misses::Cause;
use reference::Observations;
use test_random::store::StoreStep;
use test_random::world::{Taken, World};
use test_random::{Profile, Random, compile, generate, seeds};
use vsm_core::eval::{self, Configuration};
use vsm_core::json::Reader;
use vsm_core::model::PredicateKind;
use vsm_core::{Json, Machine};
use vsm_prove::budget::Budget;
use vsm_prove::lower::lower;
use vsm_prove::system::System;

const DEFAULT_MACHINES: u64 = 100;
const DEFAULT_OPEN_MACHINES: u64 = 30;
/// Shares mean little among fewer machines than this.
const FEWEST_FOR_SHARES: u64 = 100;
const STEPS_OF_RANDOM_RUNS: usize = 120;
const ARBITRARY_CONFIGURATIONS: usize = 40;
const ARBITRARY_STORES: usize = 15;
/// The reference search has one step in this many compared with the lowering.
const SPACING: usize = 25;

#[test]
fn finite_machines_agree_with_a_search_by_the_evaluator() {
    let tally = compare_machines(Profile::Finite);
    assert_verdicts_vary(&tally);
    assert_eq!(tally.of("solver's steps that do not replay"), 0);
    for what in ["events undecided", "properties unknown", "properties unknown with enumeration"] {
        assert_eq!(tally.of(what), 0, "{what}");
    }
    tally.assert_share("machines searched completely", 70.0..=100.0, "machines");
    tally.assert_share("machines with ten configurations or more", 35.0..=100.0, "machines");
    tally.assert_share("warnings missed", 0.0..=1.0, "warnings");
}

#[test]
fn wide_machines_agree_with_random_runs() {
    let tally = compare_machines(Profile::Wide);
    assert_verdicts_vary(&tally);
    tally.assert_share("solver's steps that do not replay", 0.0..=5.0, "solver's steps");
    tally.assert_share("steps undecided", 0.0..=1.0, "steps found by the solver");
    tally.assert_share("events undecided", 0.0..=1.0, "events");
    tally.assert_share("properties unknown", 0.0..=1.0, "properties");
    tally.assert_share("properties unknown with enumeration", 0.0..=1.0, "properties");
}

#[test]
fn open_machines_agree_with_a_search_of_small_stores() {
    let tally = compare_machines(Profile::Open);
    tally.assert_share("steps found by the solver", 1000.0..=f64::MAX, "machines");
    tally.assert_share("steps undecided", 0.0..=1.0, "steps found by the solver");
    tally.assert_share("runs of a sample that do not replay", 0.0..=10.0, "runs of a sample");
    tally.assert_share("machines proved", 5.0..=85.0, "machines");
    tally.assert_share("machines refuted", 5.0..=85.0, "machines");
    tally.assert_share("properties unknown", 0.0..=30.0, "properties");
}

/// They are files, so that they stay the same when the generator changes. A `// miss:` line names a cause that
/// the machine must show.
#[test]
fn pinned_machines_agree_too() {
    let mut shown = Vec::new();
    for (folder, profile) in [("finite", Profile::Finite), ("wide", Profile::Wide), ("open", Profile::Open)] {
        let folder =
            Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/prove/differential/pinned").join(folder);
        for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let source = std::fs::read_to_string(&path).unwrap();
            let mut tally = Tally { machine: path.display().to_string(), ..Tally::default() };
            println!("{}", tally.machine);
            compare(&compile(&source), 0, profile, &mut tally);
            let expected: Vec<_> = source.lines().filter_map(|line| line.strip_prefix("// miss: ")).collect();
            let mut causes = Cause::ALL.map(Cause::name).to_vec();
            causes.retain(|cause| tally.of(&format!("misses: {cause}")) > 0);
            assert_eq!(causes, expected, "{}", tally.machine);
            shown.extend(causes);
        }
    }
    for cause in Cause::ALL {
        assert!(shown.contains(&cause.name()), "no pinned machine shows {cause:?}");
    }
}

/// Few random machines give back what they took, so they seldom have the censuses of holdings.
#[test]
fn machines_with_holdings_agree_too() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/proving/holdings");
    for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let machine = compile(&std::fs::read_to_string(&path).unwrap());
        let mut tally = Tally { machine: path.display().to_string(), ..Tally::default() };
        println!("{}", tally.machine);
        compare(&machine, 0, Profile::Open, &mut tally);
        assert!(tally.of("steps found by the solver") > 0, "{}", tally.machine);
    }
}

#[test]
#[should_panic(expected = "there are 1.50 misses to 100 machines")]
fn a_share_is_not_rounded_down() {
    let mut tally = Tally::default();
    tally.add("machines", 200);
    tally.add("misses", 3);
    tally.assert_share("misses", 0.0..=1.0, "machines");
}

#[test]
fn random_machines_use_the_whole_language() {
    let mut unused = coverage::everything();
    for seed in 0..900 {
        let profile = [Profile::Wide, Profile::Finite, Profile::Open][seed as usize % 3];
        let used = coverage::used_by(&generate(seed, profile));
        unused.retain(|name| !used.contains(name));
        if unused.is_empty() {
            return;
        }
    }
    panic!("no machine uses {unused:?}");
}

#[test]
fn random_values_survive_being_written_as_json() {
    for seed in 0..20 {
        let machine = compile(&generate(seed, Profile::Wide));
        let mut world = World::new(&machine, seed);
        for configuration in (0..50).filter_map(|_| world.configuration()) {
            for (value, variable) in configuration.variables.into_iter().zip(&machine.variables) {
                let (ty, reader) = (&variable.field.ty, Reader::for_caller(&machine));
                let text = value.to_json(ty).to_string();
                assert_eq!(
                    reader.value("it", &Json::parse(&text).unwrap(), ty),
                    Ok(value),
                    "{text} as `{ty}`"
                );
            }
        }
    }
}

/// Goes on after a disagreement, so that a long run reports them all.
fn compare_machines(profile: Profile) -> Tally {
    let seeds = seeds(if profile == Profile::Open { DEFAULT_OPEN_MACHINES } else { DEFAULT_MACHINES });
    let is_alone = seeds.clone().count() == 1;
    let (mut tally, mut failed) = (Tally::default(), Vec::new());
    for seed in seeds {
        tally.machine = format!("{profile:?} machine {seed}");
        let mut source = String::new();
        let result = catch_unwind(AssertUnwindSafe(|| {
            source = generate(seed, profile);
            compare(&compile(&source), seed, profile, &mut tally);
        }));
        if result.is_err() || is_alone {
            eprintln!("// {}\n{source}", tally.machine);
        }
        failed.extend(result.is_err().then_some(seed));
    }
    println!("{profile:?} machines: {:#?}", tally.counts);
    assert!(failed.is_empty(), "disagreements at the seeds {failed:?}");
    assert_eq!(tally.of("properties settled by enumeration"), 0, "the engines were to work alone");
    tally.assert_share("steps committed", 30.0..=95.0, "steps");
    tally
}

fn assert_verdicts_vary(tally: &Tally) {
    tally.assert_share("machines proved", 15.0..=85.0, "machines");
    tally.assert_share("machines refuted", 15.0..=85.0, "machines");
    tally.assert_share("machines unknown", 0.0..=8.0, "machines");
    tally.assert_share("properties settled with lemmas", 15.0..=f64::MAX, "machines");
    tally.assert_share("properties settled by a longer run", 30.0..=f64::MAX, "machines");
}

fn compare(machine: &Machine, seed: u64, profile: Profile, tally: &mut Tally) {
    tally.count("machines");
    let system = lower(machine, &Budget::unlimited()).unwrap();
    let checked = typing::with_every_type_checked(machine);
    let mut judge = Judge { system, checked, world: World::new(machine, !seed) };
    match profile {
        Profile::Open => compare_stores(&mut judge, seed, tally),
        _ => compare_instances(&mut judge, seed, profile, tally),
    }
}

fn compare_stores(judge: &mut Judge<'_>, seed: u64, tally: &mut Tally) {
    let (machine, mut count) = (judge.system.machine, 0);
    let mut seen = stores::search(machine, &mut Random(seed), &mut |step| {
        count += 1;
        if count % SPACING == 0 {
            judge.store_step(step, tally);
        }
    });
    tally.add("stores searched", seen.stores.len() as u64);
    let mut world = World::new(machine, seed);
    for (index, step) in world.wander_together(STEPS_OF_RANDOM_RUNS).iter().enumerate() {
        if index % 6 == 0 {
            judge.store_step(step, tally);
        }
        step.aims.iter().for_each(|&aim| seen.record(aim, index + 1));
    }
    let arbitrary: Vec<_> = (0..ARBITRARY_STORES).filter_map(|_| world.store()).collect();
    for store in arbitrary.iter().filter(|store| store.iter().all(|it| could_be_committed(machine, it))) {
        world.step_together(store).inspect(|step| judge.store_step(step, tally));
    }
    samples::assert_runs_replay(machine, &mut world.random, tally);
    verdicts::assert_prover_agrees(machine, &seen, &arbitrary.concat(), false, tally);
}

fn compare_instances(judge: &mut Judge<'_>, seed: u64, profile: Profile, tally: &mut Tally) {
    let machine = judge.system.machine;
    let (mut world, mut seen) = (World::new(machine, seed), Observations::default());
    if profile == Profile::Finite {
        let mut count = 0;
        seen = reference::search(machine, &mut |taken| {
            count += 1;
            if count % SPACING == 0 {
                judge.step(taken, tally);
            }
        });
    }
    if seen.is_complete {
        tally.count("machines searched completely");
        reference::assert_explorer_agrees(&judge.system, &seen);
    }
    if seen.configurations.len() >= 10 {
        tally.count("machines with ten configurations or more");
    }
    tally.add("configurations searched", seen.configurations.len() as u64);

    for (length, taken) in world.wander(STEPS_OF_RANDOM_RUNS) {
        judge.step(&taken, tally);
        taken.aims(machine).into_iter().for_each(|aim| seen.record(aim, length));
    }
    let arbitrary: Vec<_> = (0..ARBITRARY_CONFIGURATIONS).filter_map(|_| world.configuration()).collect();
    for from in arbitrary.iter().filter(|from| could_be_committed(machine, from)) {
        world.step(Some(from)).inspect(|taken| judge.step(taken, tally));
    }
    // Where a `where` calls a function, the solver may pick an answer that does not fit. A `catch` then took an error.
    let has_real_answers = |taken: &&Taken| {
        let mut answers = taken.answers.queries.iter();
        answers.all(|((query, _), answer)| eval::misfit(machine, answer, &machine[*query].result).is_none())
    };
    for taken in steps::replay_every_event(&mut judge.system, tally).iter().filter(has_real_answers) {
        judge.step(taken, tally);
    }

    verdicts::assert_prover_agrees(machine, &seen, &arbitrary, false, tally);
    verdicts::assert_prover_agrees(machine, &seen, &arbitrary, true, tally);
}

/// Whether the invariants hold, and no `reachable` faults.
fn could_be_committed(machine: &Machine, configuration: &Configuration) -> bool {
    machine.predicates.iter().filter(|each| each.applies_in(configuration.state)).all(|predicate| {
        let holds = |condition| eval::holds(machine, configuration, condition);
        let mut opposite = predicate.condition.clone();
        opposite.kind = vsm_core::model::ExprKind::Not(Box::new(predicate.condition.clone()));
        match predicate.kind {
            PredicateKind::Always => holds(&predicate.condition),
            PredicateKind::Reachable => holds(&predicate.condition) || holds(&opposite),
            PredicateKind::EveryTransition => true,
        }
    })
}

/// Everything that is checked of a single step.
struct Judge<'m> {
    system: System<'m>,
    checked: Machine,
    world: World<'m>,
}

impl Judge<'_> {
    fn step(&mut self, taken: &Taken, tally: &mut Tally) {
        let step = (taken.call.transition, taken.from.as_ref().map(|from| from.state));
        let mut edges = self.system.edges.iter().filter(|edge| (edge.transition, edge.source) == step);
        if edges.all(|edge| edge.inputs.applications.is_empty()) {
            steps::assert_has_counterpart(&mut self.system, taken);
            self.check_evaluator(taken, tally);
        } else {
            let step = StoreStep::new(self.system.machine, taken.from.as_slice(), 0, taken.clone());
            self.store_step(&step.unwrap(), tally);
        }
    }

    fn store_step(&mut self, step: &StoreStep, tally: &mut Tally) {
        inclusion::assert_included(&mut self.system, step, &mut self.world, tally);
        partial::assert_partial_step_agrees(self.system.machine, &step.taken);
        self.check_evaluator(&step.taken, tally);
    }

    fn check_evaluator(&self, taken: &Taken, tally: &mut Tally) {
        let machine = self.system.machine;
        tally.count("steps");
        typing::assert_well_typed(machine, &self.checked, taken);
        if taken.reached().is_some() {
            tally.count("steps committed");
            let from = taken.from.as_ref().filter(|_| !taken.call.is_start());
            let obstacle = from.and_then(|from| eval::obstacle(machine, from, taken.call.transition));
            assert_eq!(obstacle, None, "a call that was ruled out went through: {taken:#?}");
        }
    }
}

/// How often each thing was seen.
#[derive(Default)]
struct Tally {
    counts: BTreeMap<String, u64>,
    machine: String,
}

impl Tally {
    fn count(&mut self, what: &str) {
        self.add(what, 1);
    }

    fn add(&mut self, what: &str, amount: u64) {
        *self.counts.entry(what.to_owned()).or_default() += amount;
    }

    /// Counts something that is no disagreement, but worth a look.
    fn note(&mut self, what: &str, detail: &str) {
        println!("{}: {what}: {detail}", self.machine);
        self.count(what);
    }

    /// Counts something that the prover missed, and fails unless it has a known cause.
    fn miss(&mut self, what: &str, cause: Option<Cause>, detail: &str) {
        let cause = cause.unwrap_or_else(|| panic!("{}: {what}, for no known cause: {detail}", self.machine));
        self.note(what, &format!("{}: {detail}", cause.name()));
        self.count(&format!("misses: {}", cause.name()));
    }

    fn of(&self, what: &str) -> u64 {
        self.counts.get(what).copied().unwrap_or(0)
    }

    fn assert_share(&self, what: &str, percent: std::ops::RangeInclusive<f64>, whole: &str) {
        let share = 100.0 * self.of(what) as f64 / self.of(whole).max(1) as f64;
        let is_in_range = self.of("machines") < FEWEST_FOR_SHARES || percent.contains(&share);
        assert!(is_in_range, "there are {share:.2} {what} to 100 {whole}, outside {percent:?}");
    }
}
