//! Unit propagation with two watched literals, for the certificate checker.

use rustc_hash::FxHashMap;

use crate::Formula;

/// A formula's number times two, plus one if it is negated.
type Literal = usize;

/// Clauses, with everything that unit propagation derives from them.
#[derive(Default)]
pub(crate) struct Clauses {
    numbers: FxHashMap<Formula, usize>,
    /// The first two literals of each clause are watched.
    clauses: Vec<Vec<Literal>>,
    watchers: Vec<Vec<usize>>,
    is_true: Vec<bool>,
    trail: Vec<Literal>,
    is_contradictory: bool,
}

impl Clauses {
    pub fn add(&mut self, clause: &[Formula]) {
        let mut open: Vec<Literal> = clause.iter().map(|formula| self.literal(*formula)).collect();
        open.retain(|literal| !self.is_true[literal ^ 1]);
        open.sort_unstable();
        open.dedup();
        match *open.as_slice() {
            [] => self.is_contradictory = true,
            [unit] => self.is_contradictory |= self.leads_to_conflict(&[unit]),
            [first, second, ..] => {
                self.watchers[first].push(self.clauses.len());
                self.watchers[second].push(self.clauses.len());
                self.clauses.push(open);
            }
        }
    }

    /// Whether denying every literal of the clause leads to a conflict.
    pub fn implies(&mut self, clause: &[Formula]) -> bool {
        let denials: Vec<Literal> = clause.iter().map(|formula| self.literal(!*formula)).collect();
        let settled = self.trail.len();
        let is_implied = self.is_contradictory || self.leads_to_conflict(&denials);
        for literal in self.trail.drain(settled..) {
            self.is_true[literal] = false;
        }
        is_implied
    }

    fn literal(&mut self, formula: Formula) -> Literal {
        let next = self.numbers.len();
        let number = *self.numbers.entry(formula.positive()).or_insert(next);
        self.is_true.resize(2 * self.numbers.len(), false);
        self.watchers.resize_with(2 * self.numbers.len(), Vec::new);
        2 * number + usize::from(formula.is_negated())
    }

    fn leads_to_conflict(&mut self, literals: &[Literal]) -> bool {
        let mut next = self.trail.len();
        if !literals.iter().all(|literal| self.assign(*literal)) {
            return true;
        }
        while let Some(literal) = self.trail.get(next) {
            if !self.visit_watchers(literal ^ 1) {
                return true;
            }
            next += 1;
        }
        false
    }

    /// Makes the literal true, or returns `false` if it is already false.
    fn assign(&mut self, literal: Literal) -> bool {
        if !self.is_true[literal] && !self.is_true[literal ^ 1] {
            self.is_true[literal] = true;
            self.trail.push(literal);
        }
        self.is_true[literal]
    }

    /// Finds another watch for each clause that watches a false literal, or returns `false` on a conflict.
    fn visit_watchers(&mut self, falsified: Literal) -> bool {
        let mut position = 0;
        while let Some(&index) = self.watchers[falsified].get(position) {
            let clause = &mut self.clauses[index];
            if clause[0] == falsified {
                clause.swap(0, 1);
            }
            let other = clause[0];
            if self.is_true[other] {
                position += 1;
            } else if let Some(open) = (2..clause.len()).find(|at| !self.is_true[clause[*at] ^ 1]) {
                clause.swap(1, open);
                self.watchers[clause[1]].push(index);
                self.watchers[falsified].swap_remove(position);
            } else if self.assign(other) {
                position += 1;
            } else {
                return false;
            }
        }
        true
    }
}
