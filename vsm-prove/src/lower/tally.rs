//! Tallies. Each is a few batches, and a batch is a sum, a count, and the time of its latest addition.
//!
//! A proof has one batch, of which any part may lapse as time passes. So its cost does not depend on the limit or the
//! window. A sample has one batch for each different time of addition, and is exact.

use vsm_core::Type;
use vsm_core::model::TallyMeasure;
use vsm_core::types::TallyType;
use vsm_logic::{Formula, Term, Terms};

use super::lowering::Lowering;
use super::symbolic::{Symbolic, exceeds};

#[derive(Clone, Copy)]
pub struct Batch {
    pub sum: Term,
    pub count: Term,
    pub latest: Term,
}

impl Batch {
    pub fn symbolic(self) -> Symbolic {
        Symbolic::record([self.sum, self.count, self.latest].map(Symbolic::Number).to_vec())
    }

    fn empty(terms: &mut Terms) -> Symbolic {
        Symbolic::record(vec![Symbolic::Number(terms.constant(0)); 3])
    }
}

impl Lowering<'_> {
    fn batches(&mut self, tally: &Symbolic) -> Vec<Batch> {
        let batch = |at| {
            let [sum, count, latest] = [0, 1, 2].map(|part| tally.part(at).part(part).term(&mut self.terms));
            Batch { sum, count, latest }
        };
        (0..self.encoding.extent.size()).map(batch).collect()
    }

    /// Of a tally, or of a finite map of them.
    pub fn empty_tally(&mut self, ty: &Type) -> Symbolic {
        match ty.map_key().zip(ty.item()) {
            Some((keys, item)) => {
                Symbolic::record(vec![self.empty_tally(item); keys.key_count().unwrap_or(0)])
            }
            None => Symbolic::record(vec![Batch::empty(&mut self.terms); self.encoding.extent.size()]),
        }
    }

    pub fn measure(&mut self, measure: TallyMeasure, tally: &Symbolic) -> Symbolic {
        let batches = self.batches(tally).into_iter();
        Symbolic::Number(
            self.terms.sum(batches.map(|it| if measure == TallyMeasure::Sum { it.sum } else { it.count })),
        )
    }

    pub fn add_to_tally(&mut self, tally: &Symbolic, amount: &Symbolic) -> Symbolic {
        let (amount, now) = (amount.term(&mut self.terms), self.inputs.now.unwrap_or(self.terms.constant(0)));
        let (mut is_added, mut changed) = (Formula::FALSE, Vec::new());
        for batch in self.batches(tally) {
            let terms = &mut self.terms;
            let is_free = [!exceeds(terms, batch.count, 0), terms.eq(batch.latest, now)];
            let is_free = if self.encoding.extent.is_sample() { terms.any(is_free) } else { Formula::TRUE };
            let (sum, count) = (terms.add(batch.sum, amount), terms.offset(batch.count, 1_i128.into()));
            let takes_it = terms.and(is_free, !is_added);
            changed.push(Symbolic::select(
                terms,
                takes_it,
                &Batch { sum, count, latest: now }.symbolic(),
                &batch.symbolic(),
            ));
            is_added = terms.or(is_added, is_free);
        }
        self.fact(is_added);
        Symbolic::record(changed)
    }

    /// A value that was read at the time of the last step, as it is read at the time of this one.
    pub fn aged(&mut self, value: &Symbolic, ty: &Type) -> Symbolic {
        let (Some((then, now)), Some(tally)) = (self.elapsed, ty.tally()) else { return value.clone() };
        if let Some((keys, item)) = ty.map_key().zip(ty.item()) {
            return Symbolic::record(
                (0..keys.key_count().unwrap_or(0)).map(|at| self.aged(value.part(at), item)).collect(),
            );
        }
        let batches = self.batches(value).into_iter();
        Symbolic::record(batches.map(|batch| self.aged_batch(batch, tally, then, now)).collect())
    }

    fn aged_batch(&mut self, batch: Batch, ty: &TallyType, then: Term, now: Term) -> Symbolic {
        let lapses = self.terms.offset(batch.latest, i128::from(ty.window).into());
        let (has_lapsed, empty) = (self.terms.le(lapses, now), Batch::empty(&mut self.terms));
        if self.encoding.extent.is_sample() {
            return Symbolic::select(&mut self.terms, has_lapsed, &empty, &batch.symbolic());
        }
        let left = self.lay_out_input(|layout| layout.tally("tally", ty, None));
        let left = self.batches(&left)[0];
        let terms = &mut self.terms;
        let lapsed =
            Batch { sum: terms.sub(batch.sum, left.sum), count: terms.sub(batch.count, left.count), ..batch };
        let (had_any, has_any) = (exceeds(terms, batch.count, 0), exceeds(terms, left.count, 0));
        let (keeps_latest, is_same_time) = (terms.and(had_any, !has_lapsed), terms.eq(then, now));
        let has_lost = exceeds(terms, lapsed.count, 0);
        let facts = [
            is_possible(terms, left, ty),
            is_possible(terms, lapsed, ty),
            terms.iff(has_any, keeps_latest),
            !terms.and(is_same_time, has_lost),
            terms.le(batch.latest, then),
        ];
        let facts = terms.all(facts);
        self.fact(facts);
        let zero = self.terms.constant(0);
        Batch { latest: self.terms.select(has_any, batch.latest, zero), ..left }.symbolic()
    }

    pub fn tally_validity(&mut self, tally: &Symbolic, ty: &TallyType) -> Vec<Formula> {
        self.batches(tally).into_iter().map(|batch| is_possible(&mut self.terms, batch, ty)).collect()
    }
}

/// That so many amounts can have this sum.
fn is_possible(terms: &mut Terms, batch: Batch, ty: &TallyType) -> Formula {
    let (min, max) = ty.amount.as_number().map_or((0, 0), |range| (range.min, range.max));
    sum_is_possible(terms, batch.sum, batch.count, (min, max))
}

pub fn sum_is_possible(terms: &mut Terms, sum: Term, count: Term, (min, max): (i128, i128)) -> Formula {
    let (least, most, zero) = (terms.scale(count, min), terms.scale(count, max), terms.constant(0));
    let all = [terms.le(zero, count), terms.le(least, sum), terms.le(sum, most)];
    terms.all(all)
}
