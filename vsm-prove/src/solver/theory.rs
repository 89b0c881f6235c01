//! What batsat calls during a search: the simplex, the budget and the proof log.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use batsat::{Callbacks, ClauseKind, Lit, Theory, TheoryArg};
use vsm_logic::Int;

use super::simplex::{ColumnId, Conflict, PivotResult, Side, Simplex};
use crate::budget::Budget;

/// About this many tableau entries can be updated in one unit of work.
const ENTRIES_PER_UNIT: usize = 48;
/// What one literal on the trail costs, in tableau entries.
const LITERAL_COST: usize = 6;
/// The budget is charged once this much work has built up.
const CHARGE_INTERVAL: usize = 64 * ENTRIES_PER_UNIT;
/// A conflict with at least this many premises is worth cutting into shortcuts.
const LONG_CONFLICT: usize = 8;

/// The simplex, kept in step with batsat's trail.
#[derive(Default)]
pub(super) struct Arithmetic {
    pub simplex: Simplex,
    /// For each SAT variable that bounds a column: the literal that says `column <= bound`.
    comparisons: Vec<Option<(Lit, ColumnId, Int)>>,
    /// How much of the trail the simplex has seen.
    seen: usize,
    /// For each decision level, `seen` and the simplex's mark when it began.
    levels: Vec<(usize, usize)>,
    /// Every conflict, if a certificate is wanted.
    pub proof: Option<Vec<Conflict>>,
    pub long_conflicts: Vec<Conflict>,
}

/// One call of batsat, which stops early if the budget runs out or enough long conflicts have gathered.
pub(super) struct Search<'a> {
    pub arithmetic: &'a mut Arithmetic,
    pub budget: &'a Budget,
    pub long_conflict_limit: usize,
    pub must_stop: &'a AtomicBool,
}

pub(super) struct Observer {
    pub must_stop: Arc<AtomicBool>,
    /// Every learned clause, if a certificate is wanted.
    pub learned: Option<Vec<Vec<Lit>>>,
}

impl Arithmetic {
    /// Tells the simplex of a literal. If it may have a value already, call [`Arithmetic::rewind`] too.
    pub fn watch(&mut self, at_most: Lit, column: ColumnId, bound: Int) {
        let index = at_most.var().idx() as usize;
        if self.comparisons.len() <= index {
            self.comparisons.resize(index + 1, None);
        }
        self.comparisons[index] = Some((at_most, column, bound));
    }

    pub fn rewind(&mut self) {
        self.seen = 0;
    }

    /// Charges the work done so far, and says whether more may be done.
    pub fn charge(&mut self, budget: &Budget) -> bool {
        budget.spend(1 + (std::mem::take(&mut self.simplex.work) / ENTRIES_PER_UNIT) as u64)
    }

    fn read_trail(&mut self, trail: &[Lit]) -> Result<(), Conflict> {
        self.simplex.work += LITERAL_COST * (1 + trail.len() - self.seen);
        while let Some(&literal) = trail.get(self.seen) {
            if let Some(Some((at_most, column, bound))) = self.comparisons.get(literal.var().idx() as usize) {
                if literal == *at_most {
                    self.simplex.tighten(*column, Side::Upper, bound, literal)?;
                } else {
                    self.simplex.tighten(*column, Side::Lower, &(bound + Int::ONE), literal)?;
                }
            }
            self.seen += 1;
        }
        Ok(())
    }
}

impl Search<'_> {
    fn find_conflict(&mut self, trail: &[Lit]) -> Result<(), Conflict> {
        self.arithmetic.read_trail(trail)?;
        loop {
            if self.arithmetic.simplex.work >= CHARGE_INTERVAL && !self.arithmetic.charge(self.budget) {
                self.must_stop.store(true, Ordering::Relaxed);
                return Ok(());
            }
            match self.arithmetic.simplex.step() {
                PivotResult::Feasible => return Ok(()),
                PivotResult::Pivoted => {}
                PivotResult::Infeasible(conflict) => return Err(conflict),
            }
        }
    }
}

impl Theory for Search<'_> {
    /// Complete over the rationals, so a conflict always involves the newest decision level, as batsat needs.
    fn partial_check(&mut self, solver: &mut TheoryArg) {
        let Err(conflict) = self.find_conflict(solver.model()) else { return };
        solver.raise_conflict(&conflict.iter().map(|(literal, _)| !*literal).collect::<Vec<_>>(), false);
        if let Some(proof) = &mut self.arithmetic.proof {
            proof.push(conflict.clone());
        }
        if conflict.len() >= LONG_CONFLICT {
            self.arithmetic.long_conflicts.push(conflict);
            if self.arithmetic.long_conflicts.len() >= self.long_conflict_limit {
                self.must_stop.store(true, Ordering::Relaxed);
            }
        }
    }

    /// batsat has just run the partial check on the same trail.
    fn final_check(&mut self, _: &mut TheoryArg) {}

    fn create_level(&mut self) {
        self.arithmetic.levels.push((self.arithmetic.seen, self.arithmetic.simplex.mark()));
    }

    fn pop_levels(&mut self, count: usize) {
        let kept = self.n_levels() - count;
        if let Some((seen, mark)) = self.arithmetic.levels.drain(kept..).next() {
            self.arithmetic.seen = seen;
            self.arithmetic.simplex.backtrack(mark);
        }
    }

    fn n_levels(&self) -> usize {
        self.arithmetic.levels.len()
    }

    /// Never called, since the theory propagates nothing.
    fn explain_propagation(&mut self, _: Lit) -> &[Lit] {
        &[]
    }
}

impl Callbacks for Observer {
    fn on_new_clause(&mut self, clause: &[Lit], _: ClauseKind) {
        if let Some(learned) = &mut self.learned {
            learned.push(clause.to_vec());
        }
    }

    fn stop(&self) -> bool {
        self.must_stop.load(Ordering::Relaxed)
    }
}
