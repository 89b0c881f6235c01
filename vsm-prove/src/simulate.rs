//! Random runs through a machine of any size. They can show a fault, but never that there is none.
//!
//! The solver chooses inputs that get past the guards, and at each configuration looks for a call that
//! would fault. Only what the evaluator then makes of the run is counted.

use fastrand::Rng;
use vsm_core::eval::Outcome;
use vsm_core::model::{StateId, TransitionId};
use vsm_logic::Formula;

use crate::budget::Budget;
use crate::engines::scout::{Position, Walker};
use crate::system::{Aim, Move, Path, System};
use crate::trace::Trace;

/// The work allowed for deciding whether one call can fault in one configuration.
const UNITS_PER_FAULT: u64 = 20_000;
/// The moves that shortening one faulty run may replay.
const SHORTENING_MOVES: usize = 50_000;

/// The same system and seed give the same runs.
pub struct Simulation<'s> {
    system: &'s System<'s>,
    seeds: Rng,
    /// How many committed steps were of each transition, and how many ended in each state.
    fired: Vec<u64>,
    entered: Vec<u64>,
}

impl<'s> Simulation<'s> {
    pub fn new(system: &'s System<'s>, seed: u64) -> Self {
        let (fired, entered) = (vec![0; system.machine.transitions.len()], vec![0; system.locations.len()]);
        Self { system, seeds: Rng::with_seed(seed), fired, entered }
    }

    /// Takes one run of at most `length` steps, counting `start`. If it meets a fault, gives a trace of that.
    pub fn run(&mut self, length: usize, budget: &Budget) -> Option<Trace> {
        let mut walker = Walker::new(self.system, self.seeds.u64(..));
        // Favouring a few transitions goes deep, while favouring none finds what needs them all in turn.
        if self.seeds.bool() {
            walker.shuffle_preferences();
        }
        let (mut position, mut path) = (Position::origin(self.system), Path::new());
        let mut fault = None;
        while path.len() < length && !budget.is_exhausted() {
            fault = self.fault_after(&path, &position, &mut walker, budget);
            let Some(step) = fault.is_none().then(|| walker.step(&mut position, budget)).flatten() else {
                break;
            };
            path.push(step);
        }
        let Some(trace) = self.replay_longest_part(&path) else { return fault };
        for step in &trace.steps {
            if let Outcome::Ok(commit) = &step.outcome {
                self.fired[step.call.transition.index()] += 1;
                self.entered[commit.configuration.state.index()] += 1;
            }
        }
        fault.or(Some(trace).filter(|trace| trace.fault().is_some()))
    }

    /// One run of at most `length` steps, without looking for faults on the way.
    pub fn sample(&mut self, length: usize, budget: &Budget) -> Option<Trace> {
        let (mut walker, mut position) =
            (Walker::new(self.system, self.seeds.u64(..)), Position::origin(self.system));
        let path: Path = (0..length).map_while(|_| walker.step(&mut position, budget)).collect();
        self.replay_longest_part(&path)
    }

    /// The steps committed in all runs so far.
    pub fn steps(&self) -> u64 {
        self.fired.iter().sum()
    }

    pub fn times_fired(&self, transition: TransitionId) -> u64 {
        self.fired[transition.index()]
    }

    pub fn times_entered(&self, state: StateId) -> u64 {
        self.entered[state.index()]
    }

    fn fault_after(
        &self,
        path: &[Move],
        position: &Position,
        walker: &mut Walker<'_>,
        budget: &Budget,
    ) -> Option<Trace> {
        let system = self.system;
        let edges = system.edges_from(position.state).iter();
        edges
            .flat_map(|&edge| system.edges[edge].events.iter().map(move |&(goal, event)| (edge, goal, event)))
            .filter(|&(_, goal, _)| matches!(system.goals[goal].aim, Aim::Fault(_)))
            .find_map(|(edge, _, event)| {
                let budget = budget.child(UNITS_PER_FAULT);
                let inputs = walker.workspace.inputs_for(&position.point, event, &budget).ok()?;
                let whole = [path, &[Move { edge, inputs }]].concat();
                let replay =
                    |path: &[Move]| Trace::of_path(system, path).filter(|trace| trace.fault().is_some());
                let trace = replay(&whole)?;
                Some(replay(&self.shorten(whole, event)).unwrap_or(trace))
            })
    }

    /// Cuts stretches, long ones first, out of a path whose last move is `event`, as long as that stays so.
    fn shorten(&self, mut path: Path, event: Formula) -> Path {
        let (mut stretch, mut allowance) = (path.len(), SHORTENING_MOVES);
        while stretch > 0 {
            // The first and last moves stay.
            let mut from = 1;
            while from + stretch < path.len() && allowance >= path.len() {
                allowance -= path.len();
                let shorter = [&path[..from], &path[from + stretch..]].concat();
                if self.ends_in(&shorter, event) {
                    path = shorter;
                } else {
                    from += stretch.div_ceil(4);
                }
            }
            stretch = if stretch > 8 { stretch / 2 } else { stretch - 1 };
        }
        path
    }

    fn ends_in(&self, path: &[Move], event: Formula) -> bool {
        let system = self.system;
        let Some((last, earlier)) = path.split_last() else { return false };
        let advance = |position: Position, step: &Move| {
            let is_from_here = system.edges[step.edge].source == position.state;
            let (state, point) = is_from_here.then(|| system.advance(&position.point, step))??;
            Some(Position { state: Some(state), point })
        };
        earlier.iter().try_fold(Position::origin(system), advance).is_some_and(|end| {
            system.edges[last.edge].source == end.state
                && system.assignment(&end.point, &last.inputs).evaluator().formula(&system.terms, event)
        })
    }

    /// The solver may choose a result that a function does not give, and then the run ends before that step.
    fn replay_longest_part(&self, path: &[Move]) -> Option<Trace> {
        let is_not_refused = |trace: &Trace| trace.end().is_some() || trace.fault().is_some();
        let replay = |length: usize| Trace::of_path(self.system, &path[..length]).filter(is_not_refused);
        replay(path.len()).or_else(|| {
            let lengths: Vec<usize> = (1..path.len()).collect();
            replay(lengths.partition_point(|&length| replay(length).is_some()))
        })
    }
}
