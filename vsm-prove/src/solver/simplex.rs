//! Feasibility of bounds on linear forms over the rationals, with backtracking.
//!
//! Bounds are integers and a column that is not basic always has an integer value, so a row's one
//! denominator is the only fraction. A sum has a row only while it is bounded or until a pivot would touch
//! it, which keeps the comparisons that the search is not using out of the tableau.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use batsat::Lit;
use vsm_logic::{Int, Term};

use super::row::Row;

/// After this many pivots in one check, Bland's rule takes over, since it cannot cycle.
const GREEDY_PIVOTS: usize = 200;

pub(super) type ColumnId = usize;

/// Literals whose comparisons add up to a contradiction with these weights.
pub(super) type Conflict = Vec<(Lit, Int)>;

#[derive(Default)]
pub(super) struct Simplex {
    pub columns: Vec<Column>,
    /// For each column, the basic columns whose rows mention it.
    occurrences: Vec<Vec<ColumnId>>,
    /// Basic columns that may be out of bounds.
    suspects: BinaryHeap<Reverse<ColumnId>>,
    replaced_bounds: Vec<(ColumnId, Side, Option<Bound>)>,
    pivots_since_settled: usize,
    /// Tableau entries touched and not yet charged to a budget.
    pub work: usize,
}

/// An atom, or a sum of multiples of atoms.
pub(super) struct Column {
    pub term: Term,
    /// The columns of a sum's atoms, sorted. Empty for an atom.
    pub definition: Vec<(ColumnId, Int)>,
    bounds: [Option<Bound>; 2],
    state: State,
    is_suspect: bool,
}

enum State {
    Independent(Int),
    Basic(Row),
    /// A sum that is not in the tableau.
    Dormant,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Side {
    Lower,
    Upper,
}

struct Bound {
    value: Int,
    /// `None` for the bounds that an atom always has.
    reason: Option<Lit>,
}

pub(super) enum PivotResult {
    Feasible,
    Pivoted,
    Infeasible(Conflict),
}

impl Simplex {
    pub fn add_atom(&mut self, term: Term, (min, max): (Int, Int)) -> ColumnId {
        let state = State::Independent(Int::ZERO.clamp(min.clone(), max.clone()));
        let bounds = [min, max].map(|value| Some(Bound { value, reason: None }));
        self.add(Column { term, definition: Vec::new(), bounds, state, is_suspect: false })
    }

    pub fn add_sum(&mut self, term: Term, mut definition: Vec<(ColumnId, Int)>) -> ColumnId {
        definition.sort_by_key(|(column, _)| *column);
        self.add(Column { term, definition, bounds: [None, None], state: State::Dormant, is_suspect: false })
    }

    fn add(&mut self, column: Column) -> ColumnId {
        self.columns.push(column);
        self.occurrences.push(Vec::new());
        self.columns.len() - 1
    }

    /// A mark to which [`Simplex::backtrack`] can return.
    pub fn mark(&self) -> usize {
        self.replaced_bounds.len()
    }

    pub fn backtrack(&mut self, mark: usize) {
        for (column, side, bound) in self.replaced_bounds.drain(mark..).rev() {
            self.columns[column].bounds[side as usize] = bound;
        }
    }

    pub fn tighten(&mut self, id: ColumnId, side: Side, value: &Int, reason: Lit) -> Result<(), Conflict> {
        let column = &mut self.columns[id];
        if column.bound(side).is_some_and(|current| !side.excludes(value, current)) {
            return Ok(());
        }
        if column.bound(side.opposite()).is_some_and(|opposite| side.excludes(value, opposite)) {
            let reasons = [Some(reason), column.reason(side.opposite())];
            return Err(reasons.into_iter().flatten().map(|reason| (reason, Int::ONE)).collect());
        }
        let replaced =
            column.bounds[side as usize].replace(Bound { value: value.clone(), reason: Some(reason) });
        self.replaced_bounds.push((id, side, replaced));
        match &column.state {
            State::Independent(current) if side.excludes(value, current) => self.move_to(id, value.clone()),
            State::Independent(_) => {}
            State::Basic(_) => self.suspect(id),
            State::Dormant => self.wake(id),
        }
        Ok(())
    }

    /// Repairs one column that is out of bounds, if there is one and it can be repaired.
    pub fn step(&mut self) -> PivotResult {
        while let Some(&Reverse(id)) = self.suspects.peek() {
            let Some((row, side, target)) = self.columns[id].violation() else {
                self.suspects.pop();
                self.columns[id].is_suspect = false;
                continue;
            };
            self.work += row.entries.len();
            let Some(entering) = self.entering_column(row, side) else {
                self.pivots_since_settled = 0;
                return PivotResult::Infeasible(self.explain(id, row, side));
            };
            self.pivots_since_settled += 1;
            self.pivot(id, entering, target.clone());
            return PivotResult::Pivoted;
        }
        self.pivots_since_settled = 0;
        PivotResult::Feasible
    }

    fn entering_column(&self, row: &Row, violated: Side) -> Option<ColumnId> {
        let mut movable = row.entries.iter().filter_map(|(id, coefficient)| {
            let column = &self.columns[*id];
            let is_stuck = matches!(&column.state, State::Independent(value)
                if column.bound(violated.blocking(coefficient)) == Some(value));
            (!is_stuck).then_some(*id)
        });
        if self.pivots_since_settled >= GREEDY_PIVOTS {
            return movable.next();
        }
        movable.min_by_key(|id| (self.columns[*id].is_bounded(), self.occurrences[*id].len()))
    }

    fn explain(&self, basic: ColumnId, row: &Row, violated: Side) -> Conflict {
        let blockers = row.entries.iter().map(|(id, factor)| (*id, violated.blocking(factor), factor));
        let premises = blockers.chain([(basic, violated, &row.denominator)]);
        premises
            .filter_map(|(id, side, weight)| Some((self.columns[id].reason(side)?, weight.abs())))
            .collect()
    }

    /// Exchanges the roles of two columns, and moves the one that leaves the basis to `target`.
    fn pivot(&mut self, leaving: ColumnId, entering: ColumnId, target: Int) {
        let Some(row) = self.remove_row(leaving) else { return };
        self.columns[leaving].state = State::Independent(target);
        let mut definition = row.solved_for(entering, leaving);
        definition.numerator = self.evaluate(&definition.entries);
        let (old_value, denominator) = self.columns[entering].value();
        let shift = &definition.numerator - old_value * denominator * &definition.denominator;
        for basic in std::mem::take(&mut self.occurrences[entering]) {
            if !self.columns[basic].is_bounded() {
                self.remove_row(basic);
            } else if let State::Basic(row) = &mut self.columns[basic].state {
                let change = row.coefficient(entering).map_or(Int::ZERO, |factor| factor * &shift);
                row.substitute(entering, &definition, |column, has_appeared| {
                    let rows = &mut self.occurrences[column];
                    if has_appeared { rows.push(basic) } else { remove_one(rows, basic) }
                });
                row.numerator += change;
                row.reduce();
                self.work += 4 + row.cost() + definition.entries.len();
                self.suspect(basic);
            }
        }
        if self.columns[entering].is_bounded() {
            self.insert_row(entering, definition);
        } else {
            self.columns[entering].state = State::Dormant;
        }
    }

    fn move_to(&mut self, id: ColumnId, target: Int) {
        let State::Independent(value) = &mut self.columns[id].state else { return };
        let shift = &target - &*value;
        *value = target;
        self.work += self.occurrences[id].len();
        for index in 0..self.occurrences[id].len() {
            let basic = self.occurrences[id][index];
            if let State::Basic(row) = &mut self.columns[basic].state {
                row.numerator += row.coefficient(id).map_or(Int::ZERO, |factor| factor * &shift);
            }
            self.suspect(basic);
        }
    }

    fn wake(&mut self, id: ColumnId) {
        let definition = &self.columns[id].definition;
        let mut row = Row { denominator: Int::ONE, entries: definition.clone(), numerator: Int::ZERO };
        for (atom, _) in definition {
            if let State::Basic(atom_row) = &self.columns[*atom].state {
                row.substitute(*atom, atom_row, |_, _| {});
                self.work += 4 + row.cost() + atom_row.entries.len();
            }
        }
        row.reduce();
        row.numerator = self.evaluate(&row.entries);
        self.insert_row(id, row);
    }

    fn evaluate(&self, entries: &[(ColumnId, Int)]) -> Int {
        entries.iter().fold(Int::ZERO, |sum, (id, factor)| sum + factor * self.columns[*id].value().0)
    }

    fn insert_row(&mut self, basic: ColumnId, row: Row) {
        self.work += 4 + 2 * row.cost();
        row.entries.iter().for_each(|(column, _)| self.occurrences[*column].push(basic));
        self.columns[basic].state = State::Basic(row);
        self.suspect(basic);
    }

    fn remove_row(&mut self, basic: ColumnId) -> Option<Row> {
        let State::Basic(row) = std::mem::replace(&mut self.columns[basic].state, State::Dormant) else {
            return None;
        };
        row.entries.iter().for_each(|(column, _)| remove_one(&mut self.occurrences[*column], basic));
        Some(row)
    }

    fn suspect(&mut self, id: ColumnId) {
        if !std::mem::replace(&mut self.columns[id].is_suspect, true) {
            self.suspects.push(Reverse(id));
        }
    }
}

fn remove_one(rows: &mut Vec<ColumnId>, basic: ColumnId) {
    if let Some(position) = rows.iter().rposition(|each| *each == basic) {
        rows.swap_remove(position);
    }
}

impl Column {
    /// The numerator and denominator of the value of an atom or a bounded sum.
    pub fn value(&self) -> (&Int, &Int) {
        static ZERO: Int = Int::ZERO;
        static ONE: Int = Int::ONE;
        match &self.state {
            State::Independent(value) => (value, &ONE),
            State::Basic(row) => (&row.numerator, &row.denominator),
            State::Dormant => (&ZERO, &ONE),
        }
    }

    pub fn floor(&self) -> Int {
        let (numerator, denominator) = self.value();
        numerator.div_euclid(denominator)
    }

    pub fn is_fractional(&self) -> bool {
        let (numerator, denominator) = self.value();
        !denominator.is_one() && !numerator.rem_euclid(denominator).is_zero()
    }

    pub fn bound(&self, side: Side) -> Option<&Int> {
        self.bounds[side as usize].as_ref().map(|bound| &bound.value)
    }

    pub fn is_bounded(&self) -> bool {
        self.bounds.iter().any(Option::is_some)
    }

    fn reason(&self, side: Side) -> Option<Lit> {
        self.bounds[side as usize].as_ref()?.reason
    }

    fn violation(&self) -> Option<(&Row, Side, &Int)> {
        let State::Basic(row) = &self.state else { return None };
        let below = self.bound(Side::Lower).filter(|bound| row.compare(bound).is_lt());
        let above = || self.bound(Side::Upper).filter(|bound| row.compare(bound).is_gt());
        below
            .map(|bound| (row, Side::Lower, bound))
            .or_else(|| above().map(|bound| (row, Side::Upper, bound)))
    }
}

impl Side {
    fn opposite(self) -> Side {
        if self == Side::Lower { Side::Upper } else { Side::Lower }
    }

    /// Whether a bound on this side rules out the value.
    fn excludes(self, bound: &Int, value: &Int) -> bool {
        if self == Side::Lower { value < bound } else { value > bound }
    }

    /// The bound that stops a column with this coefficient from repairing a violation on this side.
    fn blocking(self, coefficient: &Int) -> Side {
        if coefficient.is_positive() { self.opposite() } else { self }
    }
}
