//! The linear equations that every sample so far satisfies (Karr's analysis).

use vsm_logic::{Formula, Int, Term, Terms};

use super::measures::is_at_most;

#[derive(Default)]
pub struct Equations {
    features: Vec<Term>,
    /// Each has a weight for every feature and then a constant, and sums to zero. `None` before any sample.
    rows: Option<Vec<Vec<Int>>>,
}

impl Equations {
    pub fn new(features: Vec<Term>) -> Self {
        Self { features, rows: None }
    }

    pub fn is_empty(&self) -> bool {
        self.features.is_empty()
    }

    /// Keeps exactly the consequences of the equations that also hold of one more sample.
    pub fn cover(&mut self, mut value_of: impl FnMut(Term) -> Int) {
        let sample: Vec<Int> =
            self.features.iter().map(|&feature| value_of(feature)).chain([Int::ONE]).collect();
        let count = sample.len();
        // With no sample, every equation holds, even `1 == 0`.
        let unit = |row| (0..count).map(|column| if column == row { Int::ONE } else { Int::ZERO }).collect();
        let rows = self.rows.get_or_insert_with(|| (0..count).rev().map(unit).collect());
        let error = |row: &[Int]| {
            row.iter().zip(&sample).fold(Int::ZERO, |sum, (weight, value)| sum + weight * value)
        };

        // Giving up the shortest broken equation keeps the others short.
        let broken = (0..rows.len()).filter(|&index| !error(&rows[index]).is_zero());
        let Some(index) =
            broken.min_by_key(|&index| rows[index].iter().filter(|weight| !weight.is_zero()).count())
        else {
            return;
        };
        let pivot = rows.remove(index);
        let pivot_error = error(&pivot);
        for row in rows {
            let own_error = error(row);
            if !own_error.is_zero() {
                row.iter_mut()
                    .zip(&pivot)
                    .for_each(|(weight, other)| *weight = &*weight * &pivot_error - other * &own_error);
                let divisor = row.iter().fold(Int::ZERO, |divisor, weight| divisor.gcd(weight));
                row.iter_mut().for_each(|weight| *weight = weight.div_euclid(&divisor));
            }
        }
    }

    /// The terms that are zero in every sample.
    pub fn sums(&self, terms: &mut Terms) -> Vec<Term> {
        let one = terms.constant(1);
        let sum = |row: &Vec<Int>| {
            terms.weighted_sum(self.features.iter().copied().chain([one]).zip(row.iter().cloned()))
        };
        self.rows.iter().flatten().map(sum).collect()
    }

    pub fn claims(&self, terms: &mut Terms) -> Vec<Formula> {
        let zero = terms.constant(0);
        let each = self.sums(terms).into_iter().map(|sum| {
            let sides = [is_at_most(terms, sum, zero), is_at_most(terms, zero, sum)];
            terms.all(sides)
        });
        each.collect()
    }
}

#[cfg(test)]
mod tests {
    use vsm_logic::Assignment;

    use super::*;

    #[test]
    fn finds_the_sum_that_samples_share() {
        let mut terms = Terms::new();
        let variables = ["a", "b", "total"].map(|name| terms.integer(name, 0, 1000));
        let [a, b, total] = variables.map(|variable| terms.number(variable));
        let mut equations = Equations::new(vec![a, b, total]);
        for sample in [[0, 0, 5], [7, 0, 12], [7, 3, 18], [1, 100, 206]] {
            let mut assignment = Assignment::new();
            variables.into_iter().zip(sample).for_each(|(variable, value)| assignment.set(variable, value));
            equations.cover(|feature| assignment.evaluator().term(&terms, feature));
        }
        let five = terms.constant(5);
        let sum = terms.sum([a, b, b, five]);
        assert_eq!(equations.claims(&mut terms), [terms.eq(total, sum)]);
    }
}
