//! The engines, and one round of their work on the cores there are.

use std::sync::{Mutex, PoisonError};

use vsm_core::model::StateId;
use vsm_logic::{Formula, Terms};

use crate::budget::Budget;
use crate::engines::{
    Board, BoundedSearch, Engine, Enumeration, Findings, Houdini, Lemma, Pdr, Ration, Scout, copy,
    has_many_keys,
};
use crate::system::{Path, System};

/// What the opening tour and the first guesses may take. Both end by themselves, in about linear time.
const FIRST_UNITS: u64 = 200_000;
const FIRST_UNITS_PER_EXIT: u64 = 1_500;
/// The rations of guessing, IC3 and the bounded search in each round, against one for enumeration.
const SOLVER_SHARES: [u64; 3] = [3, 3, 2];

/// An engine whose arena has grown by more nodes than this stops, so that the others have the memory to go on.
const MAX_GROWTH: usize = 1_000_000;

pub struct Team<'s> {
    system: &'s System<'s>,
    enumerates: bool,
    marches: bool,
    /// Each is made when first needed, since most machines are settled before then.
    scout: Option<Scout<'s>>,
    enumeration: Option<Enumeration<'s>>,
    solvers: Vec<Box<dyn Engine + 's>>,
    finished: Vec<Member>,
    /// The rounds that guessing has to itself.
    guessing_rounds: std::ops::Range<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Member {
    Enumeration,
    Solver(usize),
    Scout,
}

impl<'s> Team<'s> {
    pub fn new(system: &'s System<'s>, enumerates: bool) -> Self {
        // Of the engines, only guessing uses views, so it is the best hope for a proof about keys and instances.
        let has_views = system.edges.iter().any(|edge| !edge.views.is_empty());
        let levels = if has_views { 7 } else { 1 + usize::from(has_many_keys(system)) };
        let guessing_rounds = 0..levels + usize::from(system.recalls_lemmas());
        Self {
            system,
            enumerates,
            marches: has_many_keys(system),
            scout: None,
            enumeration: None,
            solvers: Vec::new(),
            finished: Vec::new(),
            guessing_rounds,
        }
    }

    /// `all_open` also has the goals that are not pursued yet, which the engines that take real steps can
    /// watch for at little cost. `unproved` also has those whose runs did not replay, which lemmas may yet rule out.
    /// Gives nothing once no engine can help.
    pub fn round(
        &mut self,
        board: &Board<'_>,
        (all_open, unproved): (&[usize], &[usize]),
        budget: &Budget,
        units: u64,
        units_left: u64,
    ) -> Vec<(Member, Findings)> {
        let (system, wide) = (self.system, Board { open: all_open, ..*board });
        let for_guesses = Board { open: unproved, ..*board };
        let ration = |units| Ration { budget: budget.child(u64::MAX), units };
        let size: usize = system.edges.iter().map(|edge| 1 + edge.exits.len()).sum();
        let size = size + system.slots.iter().filter(|slot| slot.is_relevant).count();
        let allowance = (FIRST_UNITS + FIRST_UNITS_PER_EXIT * size as u64).min(units_left);
        let Some(scout) = &mut self.scout else {
            let findings = self.scout.insert(Scout::new(system)).tour(&wide, &ration(allowance));
            return vec![(Member::Scout, findings)];
        };
        if std::mem::take(&mut self.enumerates) {
            self.enumeration = Enumeration::new(system, all_open, board.improvable);
            // Alone at first: a small machine needs nothing else.
            if let Some(enumeration) = &mut self.enumeration {
                return vec![(Member::Enumeration, enumeration.advance(&wide, &ration(2 * units)))];
            }
        }
        if self.solvers.is_empty() {
            self.solvers = vec![
                Box::new(Houdini::new(system)),
                Box::new(Pdr::new(system)),
                Box::new(BoundedSearch::new(system)),
            ];
        }
        // Once the properties are settled, what is left is mostly to see that each transition can fire.
        if unproved.iter().all(|&goal| !system.goals[goal].aim.is_property()) && self.marches {
            self.guessing_rounds = 0..0;
        }
        // Alone at first: its lemmas are in the author's own terms, so they explain a proof best.
        if self.guessing_rounds.next().is_some() && !self.finished.contains(&Member::Solver(0)) {
            let findings = self.solvers[0].advance(&for_guesses, &ration(allowance));
            self.finished.extend(findings.is_finished.then_some(Member::Solver(0)));
            return vec![(Member::Solver(0), findings)];
        }

        if !board.open.is_empty() && std::mem::take(&mut self.marches) {
            return vec![(Member::Scout, scout.march(board, &ration(allowance / 2)))];
        }

        let mut jobs: Vec<(Member, &mut dyn Engine, &Board<'_>, u64)> = Vec::new();
        for ((index, engine), share) in self.solvers.iter_mut().enumerate().zip(SOLVER_SHARES) {
            let board = if index == 0 { &for_guesses } else { board };
            let has_work = !board.open.is_empty() || !board.improvable.is_empty();
            jobs.extend(has_work.then_some((
                Member::Solver(index),
                &mut **engine as _,
                board,
                share * units,
            )));
        }
        jobs.extend(self.enumeration.as_mut().map(|engine| (Member::Enumeration, engine as _, &wide, units)));
        jobs.extend((!board.open.is_empty()).then_some((Member::Scout, scout as _, &wide, units / 2 + 1)));
        jobs.retain(|(member, ..)| !self.finished.contains(member));
        let results = in_parallel(jobs, |(member, engine, board, units)| {
            let mut findings = engine.advance(board, &ration(units));
            findings.is_finished |= engine.terms().size() > system.terms.size() + MAX_GROWTH;
            (member, findings)
        });
        self.finished
            .extend(results.iter().filter(|(_, findings)| findings.is_finished).map(|(member, _)| *member));
        let has_worked =
            !unproved.is_empty() || results.iter().any(|(_, findings)| findings.searched_length > 0);
        if has_worked { results } else { Vec::new() }
    }

    pub fn copy_lemmas(&self, member: Member, lemmas: &[Lemma], to: &mut Terms) -> Vec<Lemma> {
        let Member::Solver(index) = member else { return Vec::new() };
        copy(self.solvers[index].terms(), to, lemmas)
    }

    /// How many configurations there are, if they have all been visited and none meets `goal`.
    pub fn ruled_out_among(&self, goal: usize) -> Option<u64> {
        self.enumeration.as_ref()?.ruled_out_among(goal)
    }

    pub fn has_enumerated(&self) -> bool {
        self.enumeration.as_ref().is_some_and(Enumeration::is_complete)
    }

    pub fn reachable_set(&self, terms: &mut Terms) -> Option<Vec<Formula>> {
        self.enumeration.as_ref()?.reachable_set(terms)
    }

    pub fn stuck_paths(&self) -> Option<Vec<(StateId, Path)>> {
        self.enumeration.as_ref()?.stuck_paths()
    }
}

/// The results come in the order of the jobs.
fn in_parallel<Job: Send, Result: Send>(jobs: Vec<Job>, work: impl Fn(Job) -> Result + Sync) -> Vec<Result> {
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(jobs.len());
    let (queue, results) = (Mutex::new(jobs.into_iter().enumerate()), Mutex::new(Vec::new()));
    let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
    let worker = || {
        while let Some((index, job)) = next() {
            let result = work(job);
            results.lock().unwrap_or_else(PoisonError::into_inner).push((index, result));
        }
    };
    std::thread::scope(|scope| {
        // If a thread cannot be had, this one does its share.
        (1..threads).for_each(|_| drop(std::thread::Builder::new().spawn_scoped(scope, worker)));
        worker();
    });
    let mut results = results.into_inner().unwrap_or_else(PoisonError::into_inner);
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
