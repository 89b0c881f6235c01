//! Choosing a split that excludes a fractional model.
//!
//! Splitting on atoms alone can walk along a thin region for as long as the ranges are wide. So most splits
//! are on a derived form: the atoms are changed, one unimodular step at a time, into coordinates in which
//! the narrowest constraints are triangular (Hermite normal form), and the first fractional coordinate is
//! split. Any integer form may be split, so none of this appears in a certificate.

use rustc_hash::FxHashMap;
use vsm_logic::{Formula, Int, Terms};

use super::row::{add_multiple, cost};
use super::simplex::{Column, ColumnId, Side, Simplex};

/// One split in this many is on an atom.
const PLAIN_SPLIT_PERIOD: usize = 4;

/// The search for a derived form is given up after this much work, in tableau entries.
const WORK_LIMIT: usize = 2_000_000;
/// A derived form is dropped if a coefficient takes more words than this, since later ones would grow further.
const COEFFICIENT_WORDS: usize = 3;

type Vector = Vec<(usize, Int)>;

/// A comparison that the current model neither satisfies nor violates by a whole unit, if it is fractional.
pub(super) fn split(terms: &mut Terms, simplex: &mut Simplex, splits_so_far: usize) -> Option<Formula> {
    let columns = &simplex.columns;
    simplex.work += columns.len() / 4;
    let fractional =
        (0..columns.len()).filter(|id| columns[*id].definition.is_empty() && columns[*id].is_fractional());
    let narrowest = fractional.min_by_key(|id| width(&columns[*id]))?;
    let derived = if splits_so_far % PLAIN_SPLIT_PERIOD == PLAIN_SPLIT_PERIOD - 1 {
        None
    } else {
        let mut basis = Basis::default();
        let form = constraints_around(columns, narrowest).into_iter().find_map(|id| {
            let own = [(id, Int::ONE)];
            let definition = &columns[id].definition;
            let form = basis.pin(if definition.is_empty() { &own } else { definition })?;
            let (numerator, denominator) = value(columns, form);
            (!numerator.rem_euclid(&denominator).is_zero()).then(|| form.clone())
        });
        simplex.work += basis.work + 4 * columns.len();
        form.filter(|form| form.iter().all(|(_, factor)| factor.word_count() <= COEFFICIENT_WORDS))
    };
    let form = derived.unwrap_or_else(|| vec![(narrowest, Int::ONE)]);
    let (numerator, denominator) = value(columns, &form);
    let term = terms.weighted_sum(form.into_iter().map(|(id, factor)| (columns[id].term, factor)));
    let at_most = terms.plain_at_most(term, numerator.div_euclid(&denominator));
    Some(at_most.negated_if(numerator.is_negative()))
}

/// Orders columns from the most constrained: by the gap between two bounds, then by whether one is tight.
fn width(column: &Column) -> (u8, Int) {
    let bounds = [Side::Lower, Side::Upper].map(|side| column.bound(side));
    let is_tight = !column.is_fractional() && bounds.contains(&Some(&column.floor()));
    match bounds {
        [Some(lower), Some(upper)] if upper - lower < Int::from(64) => (0, upper - lower),
        [Some(lower), Some(upper)] => (if is_tight { 1 } else { 3 }, upper - lower),
        _ => (if is_tight { 2 } else { 4 }, Int::ZERO),
    }
}

/// The atoms and bounded sums that are connected to an atom, narrowest first.
fn constraints_around(columns: &[Column], atom: ColumnId) -> Vec<ColumnId> {
    let mut sums_of: FxHashMap<ColumnId, Vec<ColumnId>> = FxHashMap::default();
    for (id, column) in columns.iter().enumerate().filter(|(_, column)| column.is_bounded()) {
        column.definition.iter().for_each(|(atom, _)| sums_of.entry(*atom).or_default().push(id));
    }
    let mut is_found = vec![false; columns.len()];
    let (mut found, mut pending) = (Vec::new(), vec![atom]);
    while let Some(id) = pending.pop() {
        if !std::mem::replace(&mut is_found[id], true) {
            found.push(id);
            pending.extend(columns[id].definition.iter().map(|(atom, _)| *atom));
            pending.extend(sums_of.remove(&id).unwrap_or_default());
        }
    }
    found.sort_by_cached_key(|id| (width(&columns[*id]), *id));
    found
}

/// The numerator and denominator of a form's current value.
fn value(columns: &[Column], form: &Vector) -> (Int, Int) {
    form.iter().fold((Int::ZERO, Int::ONE), |(sum, common), (id, factor)| {
        let (numerator, denominator) = columns[*id].value();
        let scale = denominator.div_euclid(&common.gcd(denominator));
        let common = common * &scale;
        (sum * scale + factor * numerator * common.div_euclid(denominator), common)
    })
}

/// Integer coordinates for the atoms. Each coordinate starts as the atom whose index it has.
#[derive(Default)]
struct Basis {
    coordinates: FxHashMap<usize, Coordinate>,
    /// Each atom that has been met, in the coordinates.
    atoms: FxHashMap<ColumnId, Vector>,
    work: usize,
}

struct Coordinate {
    /// The coordinate, in the atoms.
    form: Vector,
    /// Whether it is determined by the constraints seen so far.
    is_pinned: bool,
}

impl Basis {
    /// Changes coordinates until the constraint has one that is not pinned, then pins it and returns its form.
    fn pin(&mut self, constraint: &[(ColumnId, Int)]) -> Option<&Vector> {
        let mut row = Vector::new();
        for (atom, factor) in constraint {
            let own = || vec![(*atom, Int::ONE)];
            self.coordinates.entry(*atom).or_insert_with(|| Coordinate { form: own(), is_pinned: false });
            add_multiple(&mut row, self.atoms.entry(*atom).or_insert_with(own), factor, |_, _| {});
        }
        while self.work < WORK_LIMIT {
            let free = || row.iter().filter(|(index, _)| !self.coordinates[index].is_pinned);
            let (pivot, size) = free().min_by_key(|(_, factor)| factor.abs())?.clone();
            let is_last = free().count() == 1;
            let others = row.iter().filter(|(index, _)| *index != pivot);
            let quotients = others.map(|(index, factor)| (*index, nearest_quotient(factor, &size)));
            let quotients: Vector = quotients.filter(|(_, quotient)| !quotient.is_zero()).collect();
            add_multiple(&mut row, &quotients, &-size, |_, _| {});
            self.shear(pivot, &quotients);
            if is_last {
                let coordinate = self.coordinates.get_mut(&pivot)?;
                coordinate.is_pinned = true;
                return Some(&coordinate.form);
            }
        }
        None
    }

    /// Replaces the pivot coordinate by itself plus these multiples of the others.
    fn shear(&mut self, pivot: usize, multiples: &Vector) {
        let mut addend = Vector::new();
        for (index, factor) in multiples {
            add_multiple(&mut addend, &self.coordinates[index].form, factor, |_, _| {});
            self.work += vector_cost(&addend);
        }
        if let Some(coordinate) = self.coordinates.get_mut(&pivot) {
            add_multiple(&mut coordinate.form, &addend, &Int::ONE, |_, _| {});
        }
        for atom in self.atoms.values_mut() {
            if let Ok(position) = atom.binary_search_by_key(&pivot, |(index, _)| *index) {
                let factor = -&atom[position].1;
                add_multiple(atom, multiples, &factor, |_, _| {});
                self.work += vector_cost(atom);
            }
        }
        self.work += 16 + self.atoms.len();
    }
}

fn vector_cost(vector: &Vector) -> usize {
    8 + 2 * vector.iter().map(|(_, factor)| cost(factor)).sum::<usize>()
}

fn nearest_quotient(dividend: &Int, divisor: &Int) -> Int {
    (dividend + divisor.abs().div_euclid(&Int::from(2))).div_euclid(divisor)
}
