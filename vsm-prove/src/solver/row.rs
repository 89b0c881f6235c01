//! One row of the simplex tableau, kept in integers.

use std::cmp::Ordering;

use vsm_logic::Int;

use super::simplex::ColumnId;

/// `denominator * basic = Σ coefficient * column`, over columns that are not basic.
#[derive(Clone, Debug)]
pub(super) struct Row {
    /// Always positive.
    pub denominator: Int,
    /// Sorted by column, with no zero coefficient.
    pub entries: Vec<(ColumnId, Int)>,
    /// The current value of the right-hand side.
    pub numerator: Int,
}

impl Row {
    pub fn coefficient(&self, column: ColumnId) -> Option<&Int> {
        let index = self.entries.binary_search_by_key(&column, |(each, _)| *each).ok()?;
        Some(&self.entries[index].1)
    }

    /// Roughly what one pass over the row costs, in entries that fit a machine word.
    pub fn cost(&self) -> usize {
        let entries = self.entries.iter().map(|(_, coefficient)| coefficient);
        entries.chain([&self.denominator, &self.numerator]).map(cost).sum()
    }

    /// Compares the basic column's value with an integer.
    pub fn compare(&self, value: &Int) -> Ordering {
        self.numerator.cmp(&(value * &self.denominator))
    }

    /// The same equation, solved for `entering`. The caller sets the numerator.
    pub fn solved_for(mut self, entering: ColumnId, leaving: ColumnId) -> Row {
        let pivot = self.take(entering);
        let position = self.entries.partition_point(|(column, _)| *column < leaving);
        self.entries.insert(position, (leaving, -&self.denominator));
        if pivot.is_positive() {
            self.entries.iter_mut().for_each(|(_, coefficient)| *coefficient = -&*coefficient);
        }
        Row { denominator: pivot.abs(), ..self }
    }

    /// Replaces `column` by its row, and reports each other column that appears (`true`) or cancels (`false`).
    pub fn substitute(&mut self, column: ColumnId, definition: &Row, on_change: impl FnMut(ColumnId, bool)) {
        let factor = self.take(column);
        let scale = &definition.denominator;
        if !scale.is_one() {
            self.entries.iter_mut().for_each(|(_, coefficient)| *coefficient = &*coefficient * scale);
            self.denominator = &self.denominator * scale;
            self.numerator = &self.numerator * scale;
        }
        add_multiple(&mut self.entries, &definition.entries, &factor, on_change);
    }

    /// Divides out the common factor of the equation.
    pub fn reduce(&mut self) {
        let mut divisor = self.denominator.clone();
        for (_, coefficient) in &self.entries {
            if divisor.is_one() {
                return;
            }
            divisor = divisor.gcd(coefficient);
        }
        self.entries.iter_mut().for_each(|(_, coefficient)| *coefficient = coefficient.div_euclid(&divisor));
        self.denominator = self.denominator.div_euclid(&divisor);
        self.numerator = self.numerator.div_euclid(&divisor);
    }

    fn take(&mut self, column: ColumnId) -> Int {
        let index = self.entries.binary_search_by_key(&column, |(each, _)| *each);
        index.map_or(Int::ZERO, |index| self.entries.remove(index).1)
    }
}

/// Arithmetic on a big number allocates, and takes time quadratic in its length.
pub(super) fn cost(number: &Int) -> usize {
    match number.word_count() {
        1 => 1,
        words => 8 * words + words * words,
    }
}

/// `target += factor * source`, for sorted sparse vectors and a factor that is not zero.
pub(super) fn add_multiple(
    target: &mut Vec<(usize, Int)>,
    source: &[(usize, Int)],
    factor: &Int,
    mut on_change: impl FnMut(usize, bool),
) {
    let merged = Vec::with_capacity(target.len() + source.len());
    let mut old = std::mem::replace(target, merged).into_iter().peekable();
    for (index, coefficient) in source {
        while let Some(entry) = old.next_if(|(each, _)| each < index) {
            target.push(entry);
        }
        let addend = coefficient * factor;
        match old.next_if(|(each, _)| each == index).map(|(_, existing)| existing + &addend) {
            Some(sum) if sum.is_zero() => on_change(*index, false),
            Some(sum) => target.push((*index, sum)),
            None => {
                target.push((*index, addend));
                on_change(*index, true);
            }
        }
    }
    target.extend(old);
}
