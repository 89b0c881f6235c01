//! The built-in solver and the SMT-LIB text, against z3 and cvc5 on wide ranges.

use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use test_random::formula::{Problem, Shape, formula_count};
use vsm_logic::{Formula, Terms, smtlib};
use vsm_prove::budget::Budget;
use vsm_prove::solver::{Answer, Certified, Outside, Solver, certify};

const PROGRAMS: [Outside; 2] = [Outside::Z3, Outside::Cvc5];

fn seconds(limit: f64) -> Budget {
    Budget::unlimited().with_deadline(Instant::now() + Duration::from_secs_f64(limit))
}

/// The work that the built-in solver gets for one formula.
const WORK: u64 = 300_000;

/// The built-in answer, with its model or certificate checked.
fn built_in_answer(problem: &Problem, seed: u64, work: u64) -> Answer {
    let mut terms = Terms::new();
    let (variables, formulas) = problem.build(&mut terms, false);
    let formula = terms.all(formulas);
    match certify(&mut terms, formula, &Budget::new(work)) {
        Certified::Sat(assignment) => {
            assert!(problem.is_model(&terms, &variables, &assignment), "seed {seed}");
            Answer::Sat
        }
        Certified::Unsat(certificate) => {
            assert_eq!(vsm_logic::check(&mut terms, formula, &certificate), Ok(()), "seed {seed}");
            Answer::Unsat
        }
        Certified::Unknown => Answer::Unknown,
    }
}

/// Recognises the one cause for which the built-in solver may leave a formula undecided: it runs out of work
/// while it refines products. Gives the answer that a hundred times the work leads to.
fn out_of_work_on_products(problem: &Problem, seed: u64) -> Option<Answer> {
    let mut terms = Terms::new();
    let (_, formulas) = problem.build(&mut terms, false);
    let has_products = smtlib::logic(&terms, formulas) == "QF_NIA";
    has_products
        .then(|| built_in_answer(problem, seed, 100 * WORK))
        .filter(|answer| *answer != Answer::Unknown)
}

#[test]
fn the_known_misses_are_out_of_work_on_products() {
    for (seed, answer) in [(7340, Answer::Unsat), (15676, Answer::Sat)] {
        let problem = Problem::new(seed, Shape { is_wide: true, is_linear: false });
        assert_eq!(built_in_answer(&problem, seed, WORK), Answer::Unknown, "seed {seed}");
        assert_eq!(out_of_work_on_products(&problem, seed), Some(answer), "seed {seed}");
    }
}

#[test]
fn all_three_solvers_agree() {
    let count = formula_count(300);
    let mut solvers = PROGRAMS.map(|program| Solver::outside(program).unwrap());
    // For the built-in solver, z3 and cvc5: linear and nonlinear formulas left undecided.
    let (mut undecided, mut unsatisfiable) = ([[0; 2]; 3], 0);
    for seed in 0..count {
        let is_linear = !seed.is_multiple_of(4);
        let problem = Problem::new(seed, Shape { is_wide: true, is_linear });
        let mut answers = vec![built_in_answer(&problem, seed, WORK)];
        for solver in &mut solvers {
            let mut terms = Terms::new();
            let (variables, formulas) = problem.build(&mut terms, false);
            solver.reset();
            formulas.iter().for_each(|formula| solver.assert(&mut terms, *formula));
            let answer = solver.check(&mut terms, &[], &seconds(0.25));
            assert!(
                answer != Answer::Sat || problem.is_model(&terms, &variables, &solver.assignment()),
                "seed {seed}"
            );
            answers.push(answer);
        }
        if answers[0] == Answer::Unknown {
            println!("seed {seed} is undecided: {answers:?}");
            let late = out_of_work_on_products(&problem, seed);
            answers.push(late.unwrap_or_else(|| panic!("seed {seed} is undecided, for no known cause")));
        }
        assert!(
            !(answers.contains(&Answer::Sat) && answers.contains(&Answer::Unsat)),
            "seed {seed}: {answers:?}"
        );
        unsatisfiable += u64::from(answers.contains(&Answer::Unsat));
        for (tally, answer) in undecided.iter_mut().zip(answers) {
            tally[usize::from(!is_linear)] += u64::from(answer == Answer::Unknown);
        }
    }
    println!("{count} formulas, {unsatisfiable} unsatisfiable; undecided (linear, nonlinear): {undecided:?}");
    assert!(unsatisfiable > count / 10);
    assert!(undecided[0][0] + undecided[0][1] <= count / 100);
    assert!(undecided.iter().all(|[linear, nonlinear]| linear + nonlinear <= count / 2));
}

#[test]
fn assumptions_give_cores_and_models() {
    for program in PROGRAMS {
        let (mut terms, mut solver) = (Terms::new(), Solver::outside(program).unwrap());
        let names = ["and", "", "9 |é\\;\")\n(exit)", "$1", "and"];
        let variables = names.map(|name| terms.integer(name, i128::MIN, 50));
        let numbers = variables.map(|variable| terms.number(variable));
        let rising: Vec<Formula> = numbers.windows(2).map(|pair| terms.lt(pair[0], pair[1])).collect();
        let (falls, is_low) =
            (terms.lt(numbers[2], numbers[0]), terms.at_most(numbers[4], (i128::MIN + 4).into()));
        solver.assert_clause(&mut terms, &[is_low, Formula::FALSE]);

        assert_eq!(solver.check(&mut terms, &[rising[0], falls, rising[1]], &seconds(60.0)), Answer::Unsat);
        assert_eq!(solver.core(), [rising[0], falls, rising[1]]);
        assert_eq!(solver.check(&mut terms, &rising, &seconds(60.0)), Answer::Sat);
        assert_eq!(variables.map(|variable| solver.value(&terms, variable) - i128::MIN), [0, 1, 2, 3, 4]);
    }
}

/// Sixteen pigeons in fifteen holes, which no resolution proof refutes in a lifetime of tests.
fn pigeonhole(terms: &mut Terms) -> Formula {
    let mut flag = || {
        let variable = terms.boolean("sits");
        terms.truth(variable)
    };
    let pigeons: Vec<Vec<Formula>> = (0..16).map(|_| (0..15).map(|_| flag()).collect()).collect();
    let mut rules = Vec::new();
    for (index, holes) in pigeons.iter().enumerate() {
        rules.push(terms.any(holes.iter().copied()));
        for other in &pigeons[..index] {
            rules.extend(holes.iter().zip(other).map(|(mine, theirs)| !terms.and(*mine, *theirs)));
        }
    }
    terms.all(rules)
}

#[test]
fn an_interrupted_solver_keeps_its_assertions() {
    for mut solver in
        PROGRAMS.map(|program| Solver::outside(program).unwrap()).into_iter().chain([Solver::new()])
    {
        let mut terms = Terms::new();
        let (hard, variable) = (pigeonhole(&mut terms), terms.boolean("kept"));
        let kept = terms.truth(variable);
        solver.assert(&mut terms, kept);
        assert_eq!(solver.check(&mut terms, &[hard], &seconds(0.1)), Answer::Unknown);

        let flag = Arc::new(AtomicBool::new(false));
        let budget = Budget::unlimited().with_cancel_flag(Arc::clone(&flag));
        std::thread::spawn(move || {
            std::thread::sleep(Duration::from_millis(100));
            flag.store(true, Ordering::Relaxed);
        });
        assert_eq!(solver.check(&mut terms, &[hard], &budget), Answer::Unknown);
        assert_eq!(solver.check(&mut terms, &[!kept], &seconds(60.0)), Answer::Unsat);
    }
}

fn run_script(program: &str, arguments: &[&str], script: &str) -> String {
    let mut child =
        Command::new(program).args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(script.as_bytes()).unwrap();
    String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap()
}

#[test]
fn scripts_and_closed_forms_say_the_same_in_their_declared_logic() {
    let (mut scripts, mut expected) = (String::new(), String::new());
    for seed in 0..100 {
        let (problem, mut terms) =
            (Problem::new(seed, Shape { is_wide: false, is_linear: false }), Terms::new());
        let (_, formulas) = problem.build(&mut terms, false);
        let formula = terms.all(formulas);
        let (expression, variables) = smtlib::closed_form(&terms, formula);
        scripts += &format!(
            "{}(reset)\n(set-logic {})\n",
            smtlib::script(&terms, formula),
            smtlib::logic(&terms, [formula])
        );
        for variable in variables {
            scripts += &format!(
                "(declare-const {} {})",
                smtlib::symbol(&terms, variable),
                smtlib::sort(&terms, variable)
            );
            scripts.extend(
                smtlib::range_constraint(&terms, variable).map(|range| format!("(assert {range})\n")),
            );
        }
        scripts += &format!("(assert {expression})\n(check-sat)\n(reset)\n");
        expected += if built_in_answer(&problem, seed, WORK) == Answer::Sat {
            "sat\nsat\n"
        } else {
            "unsat\nunsat\n"
        };
    }
    assert_eq!(run_script("z3", &["-in"], &scripts), expected);
    assert_eq!(run_script("cvc5", &["--lang=smt2"], &scripts), expected);
}
