//! Integers, budgets, normal forms and SMT-LIB text, by example.

use std::time::Instant;

use vsm_logic::{Int, Node, Term, Terms, smtlib};
use vsm_prove::budget::Budget;
use vsm_prove::solver::{Answer, Solver};

#[test]
fn integers_agree_with_i128_around_the_word_boundary() {
    let centres = [0, 7, -7, 1 << 32, i128::from(i64::MAX), i128::from(i64::MIN)];
    let values: Vec<i128> = centres.iter().flat_map(|centre| centre - 2..=centre + 2).collect();
    for (left, right) in values.iter().flat_map(|left| values.iter().map(move |right| (*left, *right))) {
        let (a, b) = (Int::from(left), Int::from(right));
        assert_eq!(
            [&a + &b, &a - &b, &a * &b, -&a],
            [left + right, left - right, left * right, -left].map(Int::from)
        );
        assert_eq!(a.div_euclid(&b).to_i128(), Some(left.checked_div_euclid(right).unwrap_or(0)));
        assert_eq!(a.rem_euclid(&b).to_i128(), Some(left.checked_rem_euclid(right).unwrap_or(left)));
        assert_eq!(a.cmp(&b), left.cmp(&right));
        assert_eq!((&a * &b).gcd(&b), b.abs());
    }
    assert_eq!((Int::from(i128::MAX) + Int::ONE).to_i128(), None);
}

#[test]
fn a_child_budget_charges_its_parent_and_ends_with_it() {
    let parent = Budget::new(100);
    let (small, large) = (parent.child(10), parent.child(1000));
    assert!(small.spend(9) && !small.spend(1) && !parent.is_exhausted());
    assert_eq!((parent.spent(), large.spent(), large.remaining()), (10, 0, 90));
    assert!(!large.spend(90) && parent.is_exhausted());
    assert!(Budget::unlimited().with_deadline(Instant::now()).child(5).is_exhausted());
}

fn numbers<const N: usize>(terms: &mut Terms, max: i128) -> [Term; N] {
    std::array::from_fn(|index| {
        let variable = terms.integer(["x", "y", "z"][index % 3], 0, max);
        terms.number(variable)
    })
}

#[test]
fn finite_control_needs_only_comparisons_of_one_variable() {
    let mut terms = Terms::new();
    let cells: [Term; 16] = numbers(&mut terms, 3);
    let [zero, one, five] = [0, 1, 5].map(|value| terms.constant(value));
    let counted = cells.map(|cell| {
        let is_same = terms.eq(cell, cells[0]);
        terms.select(is_same, one, zero)
    });
    let (count, pair) = (terms.sum(counted), terms.add(cells[1], cells[2]));
    let wrapped = terms.rem(pair, five);
    let formulas = [terms.le(count, five), terms.eq(wrapped, cells[3])];
    for node in terms.post_order(formulas.map(Node::Formula), |_| false) {
        if let Node::Term(term) = node {
            let atom = terms.linear(term).as_atom().unwrap();
            assert!(terms.as_variable(Node::Atom(atom)).is_some());
        }
    }
}

#[test]
fn a_core_leaves_out_what_is_irrelevant_and_models_are_small() {
    let (mut terms, mut solver) = (Terms::new(), Solver::new());
    let [x, y, z] = numbers(&mut terms, 1 << 40);
    let [below, unrelated, above] = [terms.lt(x, y), terms.lt(y, z), terms.le(y, x)];
    assert_eq!(solver.check(&mut terms, &[below, unrelated, above], &Budget::unlimited()), Answer::Unsat);
    assert_eq!(solver.core(), [below, above]);
    assert_eq!(solver.check(&mut terms, &[below, unrelated], &Budget::unlimited()), Answer::Sat);
    let values = [x, y, z].map(|term| solver.assignment().evaluator().term(&terms, term));
    assert_eq!(values, [0, 1, 2].map(Int::from));
}

#[test]
fn a_script_declares_ranges_and_keeps_division_total() {
    let mut terms = Terms::new();
    let [x, y] = numbers(&mut terms, 100_000);
    let variable = terms.integer("7 |odd| name", -1, 0);
    let small = terms.number(variable);
    let (quotient, product) = (terms.div(x, y), terms.mul(x, small));
    let formula = terms.le(quotient, product);
    assert_eq!(
        smtlib::script(&terms, formula),
        "(set-logic QF_NIA)
(declare-const ___odd__name!2 Int)
(assert (<= (- 1) ___odd__name!2 0))
(declare-const x!0 Int)
(assert (<= 0 x!0 100000))
(declare-const $1 Int)
(assert (= $1 (ite (= ___odd__name!2 (- 1)) (- x!0) (* 0 x!0))))
(assert (<= (- 100000) $1 0))
(declare-const y!1 Int)
(assert (<= 0 y!1 100000))
(declare-const $2 Int)
(assert (= $2 (ite (= y!1 0) 0 (div x!0 y!1))))
(assert (<= (+ $2 (- $1)) 0))
(check-sat)
"
    );
    let linear = terms.le(product, y);
    let also_linear = terms.lt(product, small);
    assert_eq!(smtlib::logic(&terms, [linear, also_linear]), "QF_LIA");
}
