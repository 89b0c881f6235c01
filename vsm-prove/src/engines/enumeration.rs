//! The explorer as one of the engines.

use vsm_core::model::StateId;
use vsm_logic::{Formula, Terms};

use super::{Board, Engine, Findings, Ration, Run};
use crate::explore::{Explorer, Stop};
use crate::system::{Path, System};

/// The other engines are still running, so the explorer may not take all the memory there is.
const MEMORY_LIMIT: usize = 512 << 20;

pub struct Enumeration<'s> {
    system: &'s System<'s>,
    explorer: Explorer,
    /// For each goal, that it has been watched from the start and not met.
    is_unmet: Vec<bool>,
    is_complete: bool,
}

impl<'s> Enumeration<'s> {
    /// `None` if some input has too many values.
    pub fn new(system: &'s System<'s>, open: &[usize], improvable: &[(usize, usize)]) -> Option<Self> {
        let goals: Vec<usize> =
            open.iter().copied().chain(improvable.iter().map(|(goal, _)| *goal)).collect();
        let explorer = Explorer::new(system, &goals).ok()?.with_threads(1).with_memory_limit(MEMORY_LIMIT);
        let mut is_unmet = vec![false; system.goals.len()];
        goals.into_iter().for_each(|goal| is_unmet[goal] = true);
        Some(Self { system, explorer, is_unmet, is_complete: false })
    }

    pub fn is_complete(&self) -> bool {
        self.is_complete
    }

    pub fn ruled_out_among(&self, goal: usize) -> Option<u64> {
        (self.is_complete && self.is_unmet[goal]).then(|| self.explorer.states() as u64)
    }

    pub fn reachable_set(&self, terms: &mut Terms) -> Option<Vec<Formula>> {
        self.is_complete.then(|| self.explorer.reachable_set(terms))
    }

    pub fn stuck_paths(&self) -> Option<Vec<(StateId, Path)>> {
        self.is_complete.then(|| self.explorer.stuck_paths())
    }
}

impl Engine for Enumeration<'_> {
    fn advance(&mut self, _: &Board<'_>, ration: &Ration) -> Findings {
        let stop = self.explorer.run(&ration.rest());
        self.is_complete = stop == Stop::Complete;
        let mut findings = Findings { is_finished: stop != Stop::OutOfBudget, ..Findings::default() };
        for (goal, is_unmet) in self.is_unmet.iter_mut().enumerate().filter(|(_, is_unmet)| **is_unmet) {
            if let Some(path) = self.explorer.path_to(goal) {
                *is_unmet = false;
                findings.runs.push(Run { goal, path, is_shortest: true });
            }
        }
        findings
    }

    fn terms(&self) -> &Terms {
        &self.system.terms
    }
}
