//! Visits every reachable configuration, breadth first.
//!
//! A complete enumeration counts as a proof, so this is trusted. Each edge becomes rules (`rule`), each rule
//! a plan (`plan`), and each state's plans a program (`program`) that runs on packed rows (`cursor`).
//!
//! The search goes in rounds. Lanes expand rows in parallel while the visited set stands still, and then
//! their findings are merged in order. Rounds are cut by counted work, so neither the number of threads nor
//! the way that a budget is handed out changes what is found.

mod cursor;
mod diagram;
mod finiteness;
mod lane;
mod packing;
mod plan;
mod program;
mod rule;
mod steps;
mod visited;

use std::ops::{ControlFlow, Range};

use cursor::{Cursor, CursorStatus, Finding};
use diagram::Diagrams;
pub use finiteness::NotFinite;
use lane::{LANE_WORK, Lane, Round};
use packing::Packing;
use steps::Steps;
use visited::{Full, Visited};
use vsm_core::model::StateId;
use vsm_logic::{Formula, Terms};

use crate::budget::Budget;
use crate::system::{Move, Path, System};

const INSTRUCTIONS_PER_UNIT: u64 = 400;
/// What merging one successor costs, in instructions.
const MERGE_COST: u64 = 16;
const MOST_LANES: u64 = 64;
/// A round does at most about this fraction of the work done before it, which bounds any overspending.
const ROUND_FRACTION: u64 = 16;
/// Specialising a state's program pays for itself over about this many configurations.
const BUSY_POPULATION: usize = 512;

pub struct Explorer {
    steps: Steps,
    visited: Visited,
    threads: usize,
    lanes: Vec<Lane>,
    /// The rows at the present depth that no lane has taken yet. Those after it are one move deeper.
    frontier: Range<usize>,
    depth: usize,
    is_full: bool,
    /// Indexed by [`Packing::place`].
    places: Vec<Place>,
    /// Places that have no program yet, and those that are due a faster one.
    new_places: Vec<usize>,
    busy_places: Vec<usize>,
    is_watched: Vec<bool>,
    /// For each goal, the first row from which its event can happen.
    sources: Vec<Option<usize>>,
    /// The instructions run, and the rows that they finished.
    work: u64,
    expanded: u64,
    units_charged: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// Every reachable configuration has been visited, and every step from it judged.
    Complete,
    /// Another call goes on from here.
    OutOfBudget,
    /// The search cannot go on. What it has found stands.
    OutOfMemory,
}

#[derive(Clone, Default)]
struct Place {
    is_final: bool,
    population: usize,
    first_stuck: Option<usize>,
}

impl Explorer {
    /// Watches the goals at these positions of `system.goals`. Uses one thread unless told otherwise.
    pub fn new(system: &System<'_>, goals: &[usize]) -> Result<Self, NotFinite> {
        let steps = Steps::new(system, goals)?;
        let mut is_watched = vec![false; system.goals.len()];
        goals.iter().for_each(|&goal| is_watched[goal] = true);
        let states =
            system.machine.states.iter().map(|state| Place { is_final: state.is_final, ..Place::default() });
        Ok(Self {
            visited: Visited::new(steps.packing.words),
            steps,
            threads: 1,
            lanes: Vec::new(),
            frontier: 0..1,
            depth: 0,
            is_full: false,
            places: std::iter::once(Place::default()).chain(states).collect(),
            new_places: vec![Packing::place_of(None)],
            busy_places: Vec::new(),
            is_watched,
            sources: vec![None; system.goals.len()],
            work: 0,
            expanded: 0,
            units_charged: 0,
        })
    }

    #[must_use]
    pub fn with_threads(mut self, threads: usize) -> Self {
        self.threads = threads;
        self
    }

    /// Limits the memory that holds configurations.
    #[must_use]
    pub fn with_memory_limit(mut self, bytes: usize) -> Self {
        self.visited.limit_memory(bytes);
        self
    }

    pub fn run(&mut self, budget: &Budget) -> Stop {
        let mut may_go_on = !budget.is_exhausted();
        loop {
            if self.is_full {
                return Stop::OutOfMemory;
            }
            if self.frontier.is_empty() && self.lanes.iter().all(|lane| lane.rows.is_empty()) {
                if self.frontier.end == self.visited.len() {
                    return Stop::Complete;
                }
                self.frontier.end = self.visited.len();
                self.depth += 1;
            }
            if !may_go_on {
                return Stop::OutOfBudget;
            }
            if !self.compile_one_place() {
                self.is_full = self.round().is_err();
            }
            let units = (self.work + self.steps.work()) / INSTRUCTIONS_PER_UNIT;
            may_go_on = budget.spend(units - std::mem::replace(&mut self.units_charged, units));
        }
    }

    /// The configurations found so far.
    pub fn states(&self) -> usize {
        self.visited.len() - 1
    }

    /// How many of them are in this state.
    pub fn states_in(&self, state: StateId) -> usize {
        self.places[Packing::place_of(Some(state))].population
    }

    /// Every run of at most this many moves, counting `start`, has been judged. Once the search is complete,
    /// it is also the most moves that any configuration needs.
    pub fn depth(&self) -> usize {
        self.depth
    }

    /// Stops watching a goal. What is known of it stays.
    pub fn forget(&mut self, goal: usize) {
        self.is_watched[goal] = false;
    }

    /// Whether the goal's event has been seen. If this is false of a watched goal once the search is
    /// complete, the event never happens.
    pub fn has_met(&self, goal: usize) -> bool {
        self.sources[goal].is_some()
    }

    /// A shortest path whose last move is the goal's event, if one has been seen.
    pub fn path_to(&self, goal: usize) -> Option<Path> {
        let source = self.sources[goal]?;
        let mut path = self.path_to_row(source);
        path.push(self.move_from(source, Finding::Goal(goal)));
        Some(path)
    }

    /// For each state that is not final, a shortest path to a configuration from which no call proceeds.
    pub fn stuck_paths(&self) -> Vec<(StateId, Path)> {
        let places = self.places.iter().enumerate().filter(|(_, place)| !place.is_final);
        places
            .filter_map(|(index, place)| {
                Some((Packing::state_at(index)?, self.path_to_row(place.first_stuck?)))
            })
            .collect()
    }

    /// For each state, a formula over the relevant slots that is true of exactly the configurations found.
    /// `terms` must be the system's arena, or a later clone of it.
    pub fn reachable_set(&self, terms: &mut Terms) -> Vec<Formula> {
        let mut sorted: Vec<u32> = (1..self.visited.len() as u32).collect();
        sorted.sort_unstable_by_key(|&index| self.visited.row(index as usize));
        let mut rows = sorted.into_iter().map(|index| self.visited.row(index as usize));
        let mut diagrams = Diagrams::new(terms, &self.steps.packing);
        self.places[1..].iter().map(|place| diagrams.formula(rows.by_ref().take(place.population))).collect()
    }

    /// Says whether there was one to compile.
    fn compile_one_place(&mut self) -> bool {
        if let Some(place) = self.new_places.pop() {
            self.steps.compile(place);
        } else if !self.busy_places.is_empty()
            // A paused lane must find its program as it left it.
            && !self.lanes.iter().any(|lane| lane.cursor.is_paused())
            && let Some(place) = self.busy_places.pop()
        {
            self.steps.specialise(place, &self.is_watched);
        } else {
            return false;
        }
        true
    }

    fn round(&mut self) -> Result<(), Full> {
        let share = (LANE_WORK / (self.work / self.expanded.max(1)).max(1)).max(1) as usize;
        let affordable = (self.work / (LANE_WORK * ROUND_FRACTION)).clamp(1, MOST_LANES) as usize;
        let wanted = affordable.min(self.frontier.len().div_ceil(share)).max(self.lanes.len());
        let mut lanes = std::mem::take(&mut self.lanes);
        lanes.resize_with(wanted, Lane::default);
        for lane in &mut lanes {
            if lane.rows.is_empty() {
                lane.rows = self.frontier.start..self.frontier.end.min(self.frontier.start + share);
                self.frontier.start = lane.rows.end;
            }
        }
        let left = |lanes: &[Lane]| lanes.iter().map(|lane| lane.rows.len() as u64).sum::<u64>();
        let before = left(&lanes);
        Round { steps: &self.steps, visited: &self.visited, is_watched: &self.is_watched }
            .run(&mut lanes, self.threads);
        self.expanded += before - left(&lanes);
        lanes.iter_mut().for_each(|lane| self.note_findings(lane));
        let merged = lanes.iter_mut().try_for_each(|lane| self.merge_successors(lane));
        self.lanes = lanes;
        merged
    }

    fn note_findings(&mut self, lane: &mut Lane) {
        self.work += std::mem::take(&mut lane.cursor.work) + MERGE_COST * (1 + lane.parents.len() as u64);
        for (goal, source) in lane.goals.drain(..) {
            self.sources[goal].get_or_insert(source);
            self.is_watched[goal] = false;
        }
        for index in lane.stuck.drain(..) {
            self.places[self.steps.packing.place(self.visited.row(index))].first_stuck.get_or_insert(index);
        }
    }

    fn merge_successors(&mut self, lane: &mut Lane) -> Result<(), Full> {
        for (row, parent) in
            lane.successors.chunks_exact(self.steps.packing.words).zip(lane.parents.drain(..))
        {
            if self.visited.insert(row, parent)? {
                let place = self.steps.packing.place(row);
                self.places[place].population += 1;
                match self.places[place].population {
                    1 => self.new_places.push(place),
                    // Each doubling is a chance to drop the goals that have been met since the last.
                    many if many >= BUSY_POPULATION && many.is_power_of_two() => self.busy_places.push(place),
                    _ => {}
                }
            }
        }
        lane.successors.clear();
        Ok(())
    }

    fn path_to_row(&self, mut index: usize) -> Path {
        let mut path = Vec::new();
        while index != 0 {
            let parent = self.visited.parent(index);
            path.push(self.move_from(parent, Finding::Successor(self.visited.row(index))));
            index = parent;
        }
        path.reverse();
        path
    }

    /// Moves are not stored, so this expands the row again.
    fn move_from(&self, index: usize, wanted: Finding<'_>) -> Move {
        let row = self.visited.row(index);
        let visit = |finding: Finding<'_>| {
            if finding == wanted { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        match Cursor::default().run(self.steps.general(self.steps.packing.place(row)), row, u64::MAX, visit) {
            CursorStatus::Found(found) => found,
            // Saying that there is no path would be taken for a proof.
            _ => unreachable!("a state's general program makes every move that its specialised one does"),
        }
    }
}
