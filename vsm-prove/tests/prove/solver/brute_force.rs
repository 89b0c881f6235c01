//! Random formulas over small ranges, against trying every assignment.

use test_random::Random;
use test_random::formula::{Problem, Shape, formula_count};
use vsm_logic::{Assignment, Axiom, Formula, Node, Step, Substitution, Terms, Variable};
use vsm_prove::budget::Budget;
use vsm_prove::solver::{Answer, Solver};

use super::refute;

pub fn problem(seed: u64) -> Problem {
    Problem::new(seed, Shape { is_wide: false, is_linear: seed.is_multiple_of(3) })
}

fn every_valuation(problem: &Problem) -> Vec<Vec<i128>> {
    problem.ranges.iter().fold(vec![Vec::new()], |prefixes, range| {
        let (min, max) = range.unwrap_or((0, 1));
        prefixes.iter().flat_map(|prefix| (min..=max).map(|value| [prefix, &[value][..]].concat())).collect()
    })
}

fn assignment(variables: &[Variable], values: &[i128]) -> Assignment {
    let mut assignment = Assignment::new();
    variables.iter().zip(values).for_each(|(variable, value)| assignment.set(*variable, *value));
    assignment
}

#[test]
fn constructors_keep_the_meaning_and_bounds_hold() {
    for seed in 0..formula_count(400) {
        let (problem, mut terms) = (problem(seed), Terms::new());
        let (variables, formulas) = problem.build(&mut terms, seed % 4 == 1);
        let nodes = terms.post_order(formulas.iter().copied().map(Node::Formula), |_| false);
        for values in every_valuation(&problem) {
            let assignment = assignment(&variables, &values);
            let mut evaluator = assignment.evaluator();
            for (tree, formula) in problem.conjuncts.iter().zip(&formulas) {
                assert_eq!(evaluator.formula(&terms, *formula), tree.value(&values).is_one(), "seed {seed}");
            }
            for node in &nodes {
                if let Node::Term(term) = node {
                    let (min, max) = terms.bounds(*term);
                    assert!((min..=max).contains(&evaluator.term(&terms, *term)), "seed {seed}");
                }
            }
        }
    }
}

/// Sizes on both sides of each limit at which the constructors stop expanding.
#[test]
fn long_sums_and_their_products_keep_the_meaning() {
    let mut random = Random(0);
    for length in [3, 8, 9, 20, 70, 300] {
        let mut terms = Terms::new();
        let flags: Vec<Variable> = (0..length).map(|_| terms.boolean("flag")).collect();
        let digits: Vec<Variable> = (0..length).map(|_| terms.integer("digit", -1, 2)).collect();
        let [count, sum] = [&flags, &digits].map(|variables| {
            let numbers: Vec<_> = variables.iter().map(|variable| terms.number(*variable)).collect();
            terms.sum(numbers)
        });
        let product = terms.mul(count, sum);
        let limits = [0, 1, 2, length / 2, length - 2].map(|limit| limit as i128);
        let comparisons =
            limits.map(|limit| [count, sum, product].map(|term| terms.at_most(term, limit.into())));
        for _ in 0..200 {
            let density = random.pick(&[1, 2, length / 2, length - 1]);
            let flag_values: Vec<i128> =
                (0..length).map(|_| (random.below(length) < density).into()).collect();
            let digit_values: Vec<i128> = (0..length).map(|_| random.pick(&[-1, -1, 0, 0, 1, 2])).collect();
            let (count, sum) = (flag_values.iter().sum::<i128>(), digit_values.iter().sum::<i128>());
            let assignment =
                assignment(&[&flags[..], &digits].concat(), &[flag_values, digit_values].concat());
            let mut evaluator = assignment.evaluator();
            assert_eq!(evaluator.term(&terms, product).to_i128(), Some(count * sum));
            for (limit, formulas) in limits.iter().zip(comparisons) {
                let expected = [count, sum, count * sum].map(|value| value <= *limit);
                assert_eq!(formulas.map(|formula| evaluator.formula(&terms, formula)), expected);
            }
        }
    }
}

#[test]
fn substitution_is_simultaneous_and_keeps_the_meaning() {
    for seed in 0..formula_count(200) {
        let (problem, mut terms) = (problem(seed), Terms::new());
        let (wide, formulas) = problem.build(&mut terms, true);
        let (narrow, _) = problem.build(&mut terms, false);
        let mut substitution = Substitution::new();
        substitution.set_truth(wide[0], terms.truth(wide[1]));
        substitution.set_truth(wide[1], terms.truth(wide[0]));
        wide.iter()
            .zip(&narrow)
            .skip(2)
            .for_each(|(from, to)| substitution.set_number(*from, terms.number(*to)));
        let replaced: Vec<Formula> =
            formulas.iter().map(|each| substitution.formula(&mut terms, *each)).collect();
        let variables = [&[wide[1], wide[0]], &narrow[2..]].concat();
        for values in every_valuation(&problem) {
            let assignment = assignment(&variables, &values);
            let mut evaluator = assignment.evaluator();
            for (tree, formula) in problem.conjuncts.iter().zip(&replaced) {
                assert_eq!(evaluator.formula(&terms, *formula), tree.value(&values).is_one(), "seed {seed}");
            }
        }
    }
}

#[test]
fn every_axiom_is_true_whatever_its_operands() {
    for seed in 0..formula_count(200) {
        let (problem, mut terms, mut random) = (problem(seed), Terms::new(), Random(seed));
        let (variables, formulas) = problem.build(&mut terms, seed % 2 == 1);
        let (mut axioms, mut numbers, mut atoms) = (Vec::new(), vec![terms.constant(0)], Vec::new());
        for node in terms.post_order(formulas.iter().copied().map(Node::Formula), |_| false) {
            match node {
                Node::Formula(formula) => axioms.extend([formula, !formula].map(Axiom::Connective)),
                Node::Term(term) => numbers.push(term),
                Node::Atom(atom) => atoms.push(atom),
            }
        }
        axioms.truncate(40);
        for _ in 0..8 {
            let [left, right] = [(); 2].map(|()| random.pick(&numbers));
            axioms.extend([Axiom::Division(left, right), Axiom::ProductSign(left, right)]);
        }
        for atom in atoms.iter().rev().take(8) {
            axioms.push(Axiom::Select(*atom));
            axioms.extend(atoms.iter().rev().take(8).map(|other| Axiom::Congruence(*atom, *other)));
        }
        let whole = terms.all(formulas);
        let steps = refute(&mut terms, whole, 2_000_000).unwrap_or_default().steps.into_iter();
        axioms
            .extend(steps.filter_map(|step| if let Step::Axiom(axiom) = step { Some(axiom) } else { None }));
        let clauses: Vec<_> = axioms.iter().flat_map(|axiom| axiom.clauses(&mut terms)).collect();
        for values in every_valuation(&problem).iter().step_by(3) {
            let assignment = assignment(&variables, values);
            let mut evaluator = assignment.evaluator();
            for clause in &clauses {
                assert!(clause.iter().any(|literal| evaluator.formula(&terms, *literal)), "seed {seed}");
            }
        }
    }
}

#[test]
fn certified_answers_agree_with_brute_force() {
    let (count, mut unsatisfiable) = (formula_count(1500), 0);
    for seed in 0..count {
        let problem = problem(seed);
        let expected = every_valuation(&problem).iter().any(|values| problem.holds(values));
        unsatisfiable += u64::from(!expected);
        for disguise in [false, true] {
            let mut terms = Terms::new();
            let (_, formulas) = problem.build(&mut terms, disguise);
            let formula = terms.all(formulas);
            assert_eq!(refute(&mut terms, formula, 2_000_000).is_none(), expected, "seed {seed}");
        }
    }
    assert!((count / 10..count * 9 / 10).contains(&unsatisfiable), "{unsatisfiable} of {count}");
}

#[test]
fn incremental_checks_give_true_models_and_cores() {
    for seed in 0..formula_count(300) {
        let (problem, mut terms, mut random) = (problem(seed), Terms::new(), Random(seed));
        let (variables, mut formulas) = problem.build(&mut terms, seed % 2 == 1);
        let assignments: Vec<_> =
            every_valuation(&problem).iter().map(|each| assignment(&variables, each)).collect();
        let mut evaluators: Vec<_> = assignments.iter().map(Assignment::evaluator).collect();
        let mut asserted = vec![formulas.pop().unwrap()];
        let mut solver = Solver::new();
        solver.assert(&mut terms, asserted[0]);
        for round in 0..10 {
            let mut literal = || random.pick(&formulas).negated_if(random.below(2) == 0);
            let (clause, assumptions) = ([literal(), literal(), literal()], [literal(), literal()]);
            if round % 3 == 2 {
                solver.assert_clause(&mut terms, &clause);
                asserted.push(terms.any(clause));
            }
            // An interrupted check must leave the solver usable.
            solver.check(&mut terms, &clause, &Budget::new(round));
            match solver.check(&mut terms, &assumptions, &Budget::new(2_000_000)) {
                Answer::Sat => {
                    let model = solver.assignment();
                    let all = terms.all(asserted.iter().chain(&assumptions).copied());
                    assert!(model.evaluator().formula(&terms, all), "seed {seed}");
                    let whole = terms.all(formulas.iter().copied());
                    let is_model = problem.is_model(&terms, &variables, &model);
                    assert_eq!(is_model, model.evaluator().formula(&terms, whole), "seed {seed}");
                    assert!(
                        variables.iter().all(|each| solver.value(&terms, *each) == model.get(&terms, *each))
                    );
                }
                Answer::Unsat => {
                    assert!(solver.core().iter().all(|each| assumptions.contains(each)), "seed {seed}");
                    let all = terms.all(asserted.iter().chain(solver.core()).copied());
                    assert!(!evaluators.iter_mut().any(|each| each.formula(&terms, all)), "seed {seed}");
                }
                Answer::Unknown => panic!("no answer for seed {seed}"),
            }
        }
    }
}
