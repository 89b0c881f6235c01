//! Generated values are valid, varied and repeatable, and they shrink.

use std::collections::HashSet;
use std::path::Path;

use proptest::test_runner::{Config, TestCaseError, TestError, TestRunner};
use vsm::generate::{self, Seed, Source};
use vsm::{Elicit, ErrorKind, Generator, Json, Machine, elicit};

use crate::derived::{Airport, Everything, Trip};

/// Most of these would never be met by chance.
const TYPES: &str = r#"
    const CODES = ["EUR", "NOK"];
    fn is_round(n: Int) -> Bool { n % 1000 == 0 }
    type Needle = Int where self * 3 == 370_370_367;
    type Round = 1..=1_000_000_000 where is_round(self);
    type Window = 0.00..=1_000_000.00 where self > 4711.10 && self < 4711.13;
    type Currency = Text(3..=3) where CODES.contains(self);
    type Code = Text(20..=20) matching "[a-z]+-[0-9]{4}";
    type Sorted = List<0..=1000, 4..=4> where self[0] < self[1] && self[1] < self[2] && self[2] < self[3];
    type Split = List<0..=1_000_000, 2..=6> where self.sum(|n| n) == 1_000_000;
    type Few = Set<0..=63> where self.len() <= 2;
    struct Invoice { net: Round, tax: 0..=1_000_000_000, total: Int } where net + tax == total && tax * 4 == net;
    struct Stay { from: Time, to: Time } where to - from >= 1d && to - from <= 14d;
    struct Mixed { email: Email, url: Url, id: Uuid, date: Date, any: Json, wait: Duration, m: Map<Bool, Option<Text>> }
    type Never = 0..=100 where self > 100;
"#;

/// A machine whose `start` takes one value, so that the reader is the judge of it.
fn taking(ty: &str) -> Machine {
    let text = format!("machine M; {TYPES} final state Done; start(value: {ty}) -> Done;");
    Machine::from_files([("m.vsm", text)]).unwrap()
}

fn outcome(machine: &Machine, call: &str, arguments: Json) -> Json {
    let step = Json::object([("call", call.into()), ("args", arguments)]);
    machine.script().run(&step.to_string()).unwrap()
}

#[test]
fn values_meet_rules_that_chance_would_miss() {
    let least_variety = [("Needle", 1), ("Window", 2), ("Currency", 2)];
    let varied =
        ["Round", "Code", "Sorted", "Split", "Few", "Invoice", "Stay", "Mixed"].map(|name| (name, 8));
    for (name, least) in least_variety.into_iter().chain(varied) {
        let (machine, mut generator, mut seen) = (taking(name), Generator::seeded(1), HashSet::new());
        for _ in 0..25 {
            let value = generator.json(&machine, name).unwrap();
            let result = outcome(&machine, "start", Json::object([("value", value.clone())]));
            assert_eq!(result.get("outcome"), Some(&"ok".into()), "{name}: {result}");
            seen.insert(value);
        }
        assert!(seen.len() >= least, "{name}: {seen:?}");
    }
}

#[test]
fn every_shipped_machine_can_be_given_arguments() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let folders = ["machines", "tests/cases/workflows", "tests/cases/arithmetic", "tests/cases/lemmas"];
    let files = folders.into_iter().flat_map(|folder| std::fs::read_dir(root.join(folder)).unwrap());
    let files: Vec<_> = files
        .map(|file| file.unwrap().path())
        .filter(|path| path.extension() == Some("vsm".as_ref()))
        .collect();
    assert!(files.len() > 15);
    for machine in files.iter().map(|file| Machine::load(file).unwrap()) {
        let result = outcome(&machine, "start", Generator::seeded(2).arguments(&machine, "start").unwrap());
        assert_ne!(result.get("code"), Some(&"bad_input".into()), "{machine:?}: {result}");
    }
}

#[test]
fn derived_values_survive_json_and_a_seed_repeats_them() {
    let (mut first, mut second) = (Generator::seeded(3), Generator::seeded(3));
    let mut seats = HashSet::new();
    for _ in 0..200 {
        let trip: Trip = first.value().unwrap();
        assert_eq!(trip, second.value().unwrap());
        assert_eq!(elicit::from_json::<Trip>(elicit::to_json(&trip).unwrap()).unwrap(), trip);
        seats.insert(trip.seats);
    }
    assert_eq!(seats, (1..=16).collect());
    for _ in 0..50 {
        let everything: Everything = first.value().unwrap();
        assert_eq!(
            elicit::from_json::<Everything>(elicit::to_json(&everything).unwrap()).unwrap(),
            everything
        );
    }
}

#[test]
fn any_source_gives_valid_values() {
    for constant in [0, u64::MAX] {
        elicit::to_json(&Generator::new(|| constant).value::<Trip>().unwrap()).unwrap();
        elicit::to_json(&Generator::new(|| constant).value::<Everything>().unwrap()).unwrap();
    }
}

#[test]
fn a_source_supplies_values_of_its_own_which_are_checked() {
    struct Airports(Seed, [&'static str; 2]);
    impl Source for Airports {
        fn next_u64(&mut self) -> u64 {
            self.0.next_u64()
        }

        fn supply(&mut self, type_name: &str) -> Option<Json> {
            (type_name == Airport::SHAPE.name()).then(|| self.1[self.0.next_u64() as usize % 2].into())
        }
    }
    let trip: Trip = Generator::new(Airports(Seed::new(4), ["OSL", "LIS"])).value().unwrap();
    assert_eq!(HashSet::from([&*trip.from.0, &*trip.to.0]), ["OSL", "LIS"].into());
    let refused = Generator::new(Airports(Seed::new(4), ["osl", "lis"])).value::<Trip>().unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::BadInput);
}

#[test]
fn what_cannot_be_made_is_an_error() {
    #[derive(Elicit, Debug)]
    #[elicit(check(|_| false, "Must be perfect."))]
    struct Perfect(u8);
    let (machine, mut generator) = (taking("Never"), Generator::seeded(5));
    let errors = [
        generator.json(&machine, "Never").unwrap_err(),
        generator.value::<Perfect>().unwrap_err(),
        generator.json(&machine, "Nevr").unwrap_err(),
        generator.arguments(&machine, "stop").unwrap_err(),
    ];
    insta::assert_snapshot!(errors.map(|error| format!("{:?}: {error}", error.kind())).join("\n"));
}

fn smallest_failure<T: std::fmt::Debug>(
    strategy: impl proptest::strategy::Strategy<Value = T>,
    passes: impl Fn(&T) -> bool,
) -> T {
    let config = Config { failure_persistence: None, ..Config::default() };
    let mut runner = TestRunner::new_with_rng(config, TestRunner::deterministic().new_rng());
    match runner.run(&strategy, |value| if passes(&value) { Ok(()) } else { Err(TestCaseError::fail("")) }) {
        Err(TestError::Fail(_, smallest)) => smallest,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_strategy_shrinks_to_the_edge_and_stays_valid() {
    let trip = smallest_failure(generate::strategy::<Trip>(), |trip| {
        elicit::to_json(trip).unwrap();
        trip.seats < 9
    });
    assert_eq!((trip.seats, trip.budget, trip.email, trip.r#in.len()), (9, 0.0, None, 0));
    let rounds = generate::json_strategy(&taking("Round"), "Round").unwrap();
    let smallest = smallest_failure(rounds, |round| round.to_string().parse::<u64>().unwrap() < 123_456);
    // Meeting the rule moves a value, so this one shrinks from up to a billion to near the edge.
    let smallest: u64 = smallest.to_string().parse().unwrap();
    assert!(smallest < 150_000 && smallest.is_multiple_of(1000), "{smallest}");
}

#[test]
fn every_item_of_a_long_list_passes_its_check() {
    #[derive(Elicit)]
    #[elicit(check(|it: &Even| it.0.is_multiple_of(2), "Must be even."))]
    struct Even(u8);
    #[derive(Elicit)]
    struct Lists {
        #[elicit(length = 30..=40)]
        evens: Vec<Even>,
        #[elicit(length = 9..=9, each(range = 1..=9))]
        digits: std::collections::HashSet<u32>,
    }
    for seed in 0..10 {
        let Lists { evens, digits } = Generator::seeded(seed).value().unwrap();
        assert!(evens.len() >= 30 && evens.iter().all(|it| it.0.is_multiple_of(2)));
        assert_eq!(digits.iter().sum::<u32>(), 45);
    }
}
