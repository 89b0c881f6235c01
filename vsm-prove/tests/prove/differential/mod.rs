//! Random machines, on which the compiler, the evaluator, the lowering, the explorer and the prover must agree.
//!
//! `VSM_MACHINES` sets how many each test takes, and `VSM_FIRST_SEED` where they begin.

mod authoring;
mod coverage;
mod generator;
mod reference;
mod steps;
mod typing;
mod values;
mod verdicts;
mod world;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use generator::{Profile, generate};
use reference::Observations;
use vsm_core::eval::{self, Configuration};
use vsm_core::json::Reader;
use vsm_core::model::PredicateKind;
use vsm_core::{Json, Machine};
use vsm_prove::budget::Budget;
use vsm_prove::lower::lower;
use vsm_prove::system::System;
use world::{Taken, World};

const DEFAULT_MACHINES: u64 = 100;
/// Shares mean little among fewer machines than this.
const FEWEST_FOR_SHARES: u64 = 100;
const STEPS_OF_RANDOM_RUNS: usize = 120;
const ARBITRARY_CONFIGURATIONS: usize = 40;
/// The reference search has one step in this many compared with the lowering.
const SPACING: usize = 25;

#[test]
fn finite_machines_agree_with_a_search_by_the_evaluator() {
    let tally = compare_machines(Profile::Finite);
    assert_eq!(tally.of("solver's steps that do not replay"), 0);
    tally.assert_share("machines searched completely", 70..=100, "machines");
    tally.assert_share("machines with ten configurations or more", 35..=100, "machines");
    tally.assert_share("warnings missed", 0..=1, "warnings");
}

#[test]
fn wide_machines_agree_with_random_runs() {
    let tally = compare_machines(Profile::Wide);
    tally.assert_share("solver's steps that do not replay", 0..=1, "solver's steps");
}

#[test]
fn rare_machines_agree_too() {
    // A pattern with one short text; conditions that grow as IC3 works back; a map of sets in brackets.
    for (seed, profile) in [(8297, Profile::Wide), (9525, Profile::Wide), (10279, Profile::Finite)] {
        compare(&compile(&generate(seed, profile)), seed, profile, &mut Tally::default());
    }
}

#[test]
fn random_machines_use_the_whole_language() {
    let mut unused = coverage::everything();
    for seed in 0..400 {
        let profile = if seed % 2 == 0 { Profile::Wide } else { Profile::Finite };
        let used = coverage::used_by(&compile(&generate(seed, profile)));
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
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let (first, count) = (setting("VSM_FIRST_SEED", 0), setting("VSM_MACHINES", DEFAULT_MACHINES));
    let (mut tally, mut failed) = (Tally::default(), Vec::new());
    for seed in first..first + count {
        tally.machine = format!("{profile:?} machine {seed}");
        let mut source = String::new();
        let result = catch_unwind(AssertUnwindSafe(|| {
            source = generate(seed, profile);
            compare(&compile(&source), seed, profile, &mut tally);
        }));
        if result.is_err() || count == 1 {
            eprintln!("// {}\n{source}", tally.machine);
        }
        failed.extend(result.is_err().then_some(seed));
    }
    println!("{profile:?} machines: {:#?}", tally.counts);
    assert!(failed.is_empty(), "disagreements at the seeds {failed:?}");
    assert_eq!(tally.of("properties settled by enumeration"), 0, "the engines were to work alone");
    tally.assert_share("machines proved", 15..=85, "machines");
    tally.assert_share("machines refuted", 15..=85, "machines");
    tally.assert_share("machines unknown", 0..=5, "machines");
    tally.assert_share("properties settled with lemmas", 15..=u64::MAX, "machines");
    tally.assert_share("properties settled by a longer run", 30..=u64::MAX, "machines");
    tally.assert_share("steps committed", 30..=95, "steps");
    tally
}

fn compare(machine: &Machine, seed: u64, profile: Profile, tally: &mut Tally) {
    tally.count("machines");
    let system = lower(machine, &Budget::unlimited()).unwrap();
    let mut judge = Judge { system, checked: typing::with_every_type_checked(machine) };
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
    for taken in steps::replay_every_event(&mut judge.system, tally) {
        judge.step(&taken, tally);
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
}

impl Judge<'_> {
    fn step(&mut self, taken: &Taken, tally: &mut Tally) {
        let machine = self.system.machine;
        tally.count("steps");
        typing::assert_well_typed(machine, &self.checked, taken);
        steps::assert_has_counterpart(&mut self.system, taken);
        if taken.reached().is_some() {
            tally.count("steps committed");
            let obstacle =
                taken.from.as_ref().and_then(|from| eval::obstacle(machine, from, taken.call.transition));
            assert_eq!(obstacle, None, "a call that was ruled out went through: {taken:#?}");
        }
    }
}

fn compile(source: &str) -> Machine {
    let compilation =
        vsm_dsl::compile("random.vsm", source, &mut |_| Err("there are no libraries".to_owned()));
    if let Some(error) = compilation.diagnostics.iter().find(|diagnostic| diagnostic.is_error()) {
        panic!("the compiler rejects a machine:\n{}", error.render(&compilation.sources, false));
    }
    compilation.machine.unwrap()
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

    fn of(&self, what: &str) -> u64 {
        self.counts.get(what).copied().unwrap_or(0)
    }

    fn assert_share(&self, what: &str, percent: std::ops::RangeInclusive<u64>, whole: &str) {
        let share = 100 * self.of(what) / self.of(whole).max(1);
        let is_in_range = self.of("machines") < FEWEST_FOR_SHARES || percent.contains(&share);
        assert!(is_in_range, "there are {share} {what} to 100 {whole}, outside {percent:?}");
    }
}
