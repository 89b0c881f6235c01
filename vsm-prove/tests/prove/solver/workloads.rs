//! The kinds of formula that machines give rise to. Each has an allowance of work, which is deterministic.

use vsm_logic::{Assignment, Formula, Substitution, Term, Terms};
use vsm_prove::budget::Budget;
use vsm_prove::solver::{Answer, Solver};

use super::refute;

const MONEY: i128 = 100_000_000_000;
const WORD: (i128, i128) = (i64::MIN as i128, i64::MAX as i128);

fn number(terms: &mut Terms, (min, max): (i128, i128)) -> Term {
    let variable = terms.integer("n", min, max);
    terms.number(variable)
}

fn numbers(terms: &mut Terms, count: usize, range: (i128, i128)) -> Vec<Term> {
    (0..count).map(|_| number(terms, range)).collect()
}

fn is(terms: &mut Terms, term: Term, value: usize) -> Formula {
    let value = terms.constant(value as i128);
    terms.eq(term, value)
}

fn read(terms: &mut Terms, array: &[Term], index: Term) -> Term {
    (0..array.len() - 1).rev().fold(array[array.len() - 1], |rest, position| {
        let is_here = is(terms, index, position);
        terms.select(is_here, array[position], rest)
    })
}

fn write(terms: &mut Terms, array: &[Term], index: Term, value: Term) -> Vec<Term> {
    let written = array.iter().enumerate().map(|(position, old)| {
        let is_here = is(terms, index, position);
        terms.select(is_here, value, *old)
    });
    written.collect()
}

fn remove(terms: &mut Terms, array: &[Term], index: Term) -> Vec<Term> {
    let shifted = (0..array.len()).map(|position| {
        let has_moved = terms.at_most(index, (position as i128).into());
        terms.select(has_moved, array[(position + 1).min(array.len() - 1)], array[position])
    });
    shifted.collect()
}

/// The formula that the premises hold and the conclusion does not.
fn denial(terms: &mut Terms, premises: &[Formula], conclusion: Formula) -> Formula {
    terms.all(premises.iter().copied().chain([!conclusion]))
}

fn by_constant(
    terms: &mut Terms,
    operator: fn(&mut Terms, Term, Term) -> Term,
    term: Term,
    by: i128,
) -> Term {
    let by = terms.constant(by);
    operator(terms, term, by)
}

/// A transfer between accounts that breaks conservation or a balance's range.
pub fn ledger_transfer(terms: &mut Terms, accounts: usize, is_guarded: bool) -> Formula {
    let balances = numbers(terms, accounts, (0, MONEY));
    let [supply, amount] = [(); 2].map(|()| number(terms, (0, MONEY)));
    let [from, to] = [(); 2].map(|()| number(terms, (0, accounts as i128 - 1)));
    let source = read(terms, &balances, from);
    let debited = terms.sub(source, amount);
    let halfway = write(terms, &balances, from, debited);
    let target = read(terms, &halfway, to);
    let credited = terms.add(target, amount);
    let after = write(terms, &halfway, to, credited);
    let (sum, sum_after) = (terms.sum(balances), terms.sum(after));
    let guard = if is_guarded { terms.le(amount, source) } else { Formula::TRUE };
    let premises = [terms.eq(sum, supply), guard];
    let goals = [terms.eq(sum_after, supply), terms.at_most(credited, MONEY.into())];
    let conclusion = terms.all(goals);
    denial(terms, &premises, conclusion)
}

#[test]
fn a_transfer_conserves_money() {
    for (accounts, units) in [(4, 20_000), (8, 200_000), (16, 1_000_000)] {
        let mut terms = Terms::new();
        let [guarded, unguarded] =
            [true, false].map(|is_guarded| ledger_transfer(&mut terms, accounts, is_guarded));
        assert!(refute(&mut terms, guarded, units).is_some());
        assert!(refute(&mut terms, unguarded, units).is_none());
    }
}

#[test]
fn sums_over_a_collection_are_compared_element_by_element() {
    let mut terms = Terms::new();
    let [zero, one] = [0, 1].map(|value| terms.constant(value));
    let (added, count) = (number(&mut terms, (0, 15)), number(&mut terms, (0, 16)));
    let (mut paid, mut owed, mut size, mut new_size) = (zero, zero, zero, zero);
    let (mut within_debts, mut is_new) = (Vec::new(), Vec::new());
    for index in 0..16 {
        let variable = terms.boolean("member");
        let (is_member, is_added) = (terms.truth(variable), is(&mut terms, added, index));
        let [payment, debt] = [(); 2].map(|()| number(&mut terms, (0, MONEY)));
        let is_new_member = terms.or(is_member, is_added);
        within_debts.push(terms.le(payment, debt));
        is_new.push(!terms.and(is_member, is_added));
        for (sum, condition, value) in [
            (&mut paid, is_member, payment),
            (&mut owed, is_member, debt),
            (&mut size, is_member, one),
            (&mut new_size, is_new_member, one),
        ] {
            let share = terms.select(condition, value, zero);
            *sum = terms.add(*sum, share);
        }
    }
    let within_total = terms.le(paid, owed);
    let overpaid = denial(&mut terms, &within_debts, within_total);
    assert!(refute(&mut terms, overpaid, 100_000).is_some());

    is_new.push(terms.eq(size, count));
    let new_count = terms.add(count, one);
    let still_counted = terms.eq(new_size, new_count);
    let miscounted = denial(&mut terms, &is_new, still_counted);
    assert!(refute(&mut terms, miscounted, 1_000_000).is_some());
}

struct Cart {
    prices: Vec<Term>,
    quantities: Vec<Term>,
    length: Term,
    total: Term,
}

impl Cart {
    fn new(terms: &mut Terms, lines: usize, most: i128) -> Cart {
        let (prices, quantities) =
            (numbers(terms, lines, (0, 1_000_000_000)), numbers(terms, lines, (1, most)));
        Cart {
            prices,
            quantities,
            length: number(terms, (0, lines as i128)),
            total: number(terms, (0, MONEY)),
        }
    }

    fn adds_up(&self, terms: &mut Terms) -> Formula {
        let mut sum = terms.constant(0);
        for (position, (price, quantity)) in self.prices.iter().zip(&self.quantities).enumerate() {
            let is_absent = terms.at_most(self.length, (position as i128).into());
            let (cost, zero) = (terms.mul(*price, *quantity), terms.constant(0));
            let cost = terms.select(is_absent, zero, cost);
            sum = terms.add(sum, cost);
        }
        terms.eq(sum, self.total)
    }

    /// The guard and the result of adding, changing and discarding a line.
    fn steps(&self, terms: &mut Terms, most: i128) -> [(Formula, Cart); 3] {
        let last = self.prices.len() as i128 - 1;
        let [price, quantity, at] =
            [(0, 1_000_000_000), (1, most), (0, last)].map(|range| number(terms, range));
        let (old_price, old_quantity) = (read(terms, &self.prices, at), read(terms, &self.quantities, at));
        let (new_cost, old_cost) = (terms.mul(price, quantity), terms.mul(old_price, old_quantity));
        let (changed_cost, without) = (terms.mul(old_price, quantity), terms.sub(self.total, old_cost));
        let added = Cart {
            prices: write(terms, &self.prices, self.length, price),
            quantities: write(terms, &self.quantities, self.length, quantity),
            length: by_constant(terms, Terms::add, self.length, 1),
            total: terms.add(self.total, new_cost),
        };
        let changed = Cart {
            prices: self.prices.clone(),
            quantities: write(terms, &self.quantities, at, quantity),
            length: self.length,
            total: terms.add(without, changed_cost),
        };
        let discarded = Cart {
            prices: remove(terms, &self.prices, at),
            quantities: remove(terms, &self.quantities, at),
            length: by_constant(terms, Terms::sub, self.length, 1),
            total: without,
        };
        let exists = terms.lt(at, self.length);
        [(terms.at_most(self.length, last.into()), added), (exists, changed), (exists, discarded)]
    }

    fn fields(&self) -> Vec<Term> {
        [&self.prices[..], &self.quantities, &[self.length, self.total]].concat()
    }
}

#[test]
fn a_carts_total_stays_the_sum_of_its_lines() {
    for (lines, most) in [(4, 99), (8, 99), (8, 1_000_000_000)] {
        let mut terms = Terms::new();
        let cart = Cart::new(&mut terms, lines, most);
        for (guard, after) in cart.steps(&mut terms, most) {
            let (before, conclusion) = (cart.adds_up(&mut terms), after.adds_up(&mut terms));
            let formula = denial(&mut terms, &[before, guard], conclusion);
            assert!(refute(&mut terms, formula, 200_000).is_some());
            let without_guard = denial(&mut terms, &[before], conclusion);
            assert!(refute(&mut terms, without_guard, 200_000).is_none());
        }
    }
}

#[test]
fn products_of_fresh_variables_are_matched_by_congruence() {
    let mut terms = Terms::new();
    let cart = Cart::new(&mut terms, 4, 1_000_000_000);
    for (guard, after) in cart.steps(&mut terms, 1_000_000_000) {
        let next = Cart::new(&mut terms, 4, 1_000_000_000);
        let mut premises = vec![guard, cart.adds_up(&mut terms)];
        premises
            .extend(next.fields().into_iter().zip(after.fields()).map(|(new, value)| terms.eq(new, value)));
        let conclusion = next.adds_up(&mut terms);
        let formula = denial(&mut terms, &premises, conclusion);
        assert!(refute(&mut terms, formula, 200_000).is_some());
    }
}

#[test]
fn remainders_over_wide_ranges_take_few_splits() {
    for modulus in [10, 1_000_000, 2 * MONEY] {
        let mut terms = Terms::new();
        let n = number(&mut terms, (0, WORD.1));
        let step = number(&mut terms, (0, MONEY));
        let moved = terms.add(n, step);
        let next = by_constant(&mut terms, Terms::rem, moved, modulus);
        let [n, step, next] = [n, step, next].map(|term| {
            let parity = by_constant(&mut terms, Terms::rem, term, 2);
            is(&mut terms, parity, 0)
        });
        let [kept, broken] = [&[n, step][..], &[n]].map(|premises| denial(&mut terms, premises, next));
        assert!(refute(&mut terms, kept, 5000).is_some());
        assert!(refute(&mut terms, broken, 5000).is_none());
    }
}

#[test]
fn quotients_by_constants_are_exact_on_whole_words() {
    let mut terms = Terms::new();
    let [a, b] = [(); 2].map(|()| number(&mut terms, WORD));
    let sum = terms.add(a, b);
    let mean = by_constant(&mut terms, Terms::div, sum, 2);
    let (is_ordered, between) = (terms.le(a, b), [terms.le(a, mean), terms.le(mean, b)]);
    let between = terms.all(between);
    let outside = denial(&mut terms, &[is_ordered], between);
    assert!(refute(&mut terms, outside, 5000).is_some());

    let share = by_constant(&mut terms, Terms::div, a, 3);
    let shared = terms.scale(share, 3);
    let sixth = by_constant(&mut terms, Terms::rem, a, 6);
    let (is_whole, is_multiple) = (terms.eq(shared, a), is(&mut terms, sixth, 3));
    assert!(refute(&mut terms, !is_whole, 5000).is_none());
    let formula = denial(&mut terms, &[is_multiple], is_whole);
    assert!(refute(&mut terms, formula, 5000).is_some());
}

#[test]
fn wide_products_and_variable_divisors_are_monotonic() {
    let mut terms = Terms::new();
    let [amount, part, whole] = [0, 0, 1].map(|min| number(&mut terms, (min, MONEY)));
    let scaled = terms.mul(amount, part);
    let share = terms.div(scaled, whole);
    let (is_part, is_within) = (terms.le(part, whole), terms.le(share, amount));
    let formula = denial(&mut terms, &[is_part], is_within);
    assert!(refute(&mut terms, formula, 100_000).is_some());
    assert!(refute(&mut terms, !is_within, 100_000).is_none());

    let each = terms.div(amount, whole);
    let paid = terms.mul(each, whole);
    for claim in [terms.le(paid, amount), terms.le(each, amount)] {
        assert!(refute(&mut terms, !claim, 100_000).is_some());
    }
}

/// `tests/cases/arithmetic/order_batch_deep.vsm`, unrolled with fresh variables until its invariant fails.
#[test]
fn a_bug_forty_steps_deep_is_found_without_trying_every_path() {
    let (mut terms, mut solver, budget) = (Terms::new(), Solver::new(), Budget::new(1_000_000));
    let (total, zero, one) = (number(&mut terms, (0, MONEY)), terms.constant(0), terms.constant(1));
    let mut current = [zero; 6];
    let depth = (2..50).find(|_| {
        let [state, paid, settled, pending, in_batch, held] = current;
        let (choice, amount) = (number(&mut terms, (0, 3)), number(&mut terms, (1, MONEY)));
        let (is_open, is_holding) = (is(&mut terms, state, 0), is(&mut terms, state, 1));
        let (owed, is_full) = (terms.sum([settled, pending, amount]), is(&mut terms, in_batch, 18));
        let is_owed = terms.le(owed, total);
        let [more_paid, more_settled, more_pending, more_in_batch] =
            [(paid, held), (settled, pending), (pending, held), (in_batch, one)]
                .map(|(a, b)| terms.add(a, b));
        let [new_settled, new_pending, new_in_batch] =
            [(more_settled, settled), (zero, more_pending), (zero, more_in_batch)]
                .map(|(then, otherwise)| terms.select(is_full, then, otherwise));
        let transitions = [
            (terms.and(is_open, is_owed), [one, paid, settled, pending, in_batch, amount]),
            (is_holding, [zero, paid, settled, pending, in_batch, zero]),
            (is_holding, [zero, more_paid, new_settled, new_pending, new_in_batch, zero]),
            (is_open, [terms.constant(2), paid, settled, pending, in_batch, zero]),
        ];
        current = [2, MONEY, MONEY, MONEY, 18, MONEY].map(|max| number(&mut terms, (0, max)));
        for (index, (guard, values)) in transitions.into_iter().enumerate() {
            let mut effects: Vec<_> =
                current.iter().zip(values).map(|(new, value)| terms.eq(*new, value)).collect();
            effects.push(guard);
            let clause = [!is(&mut terms, choice, index), terms.all(effects)];
            solver.assert_clause(&mut terms, &clause);
        }
        let asked = terms.add(current[1], current[5]);
        let violation = [is(&mut terms, current[0], 1), terms.lt(total, asked)];
        solver.check(&mut terms, &violation, &budget) != Answer::Unsat
    });
    assert!(!budget.is_exhausted());
    assert_eq!(depth, Some(40));
}

#[test]
fn depth_needs_no_call_stack() {
    let mut terms = Terms::new();
    let index = terms.integer("index", 0, 20_000);
    let (position, cells) = (terms.number(index), numbers(&mut terms, 20_000, (0, 3)));
    let cell = read(&mut terms, &cells, position);
    let is_three = is(&mut terms, cell, 3);
    assert!(!Assignment::new().evaluator().formula(&terms, is_three));
    assert_eq!(terms.support([is_three], []).len(), 20_001);
    assert!(refute(&mut terms, is_three, 10_000_000).is_none());

    let mut substitution = Substitution::new();
    substitution.set_number(index, terms.constant(12_345));
    assert_eq!(substitution.term(&mut terms, cell), cells[12_345]);
}
