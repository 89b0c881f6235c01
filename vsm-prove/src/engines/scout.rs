//! Takes real steps, with the solver choosing inputs that get past the guards.
//!
//! It first visits every state that it can, which shows in linear time that most transitions fire. Then it
//! takes ever longer random walks, which find faults too deep for the other engines.

use std::collections::VecDeque;

use fastrand::Rng;
use vsm_core::model::StateId;
use vsm_logic::{Assignment, Formula, Node, Terms};

use super::{Board, Engine, Findings, Ration, Run, Workspace};
use crate::budget::Budget;
use crate::solver::{Answer, Solver};
use crate::system::{Exit, Move, Path, Point, Scalar, System, variables_in};

/// How many configurations of each state the first tour visits.
const VISITS_PER_STATE: usize = 2;
const MARCHES: usize = 8;
const FIRST_WALK_LENGTH: usize = 32;
/// The work allowed for choosing one step's inputs.
const UNITS_PER_STEP: u64 = 20_000;

pub struct Scout<'s> {
    walker: Walker<'s>,
    /// The tour's configurations, as a tree.
    stops: Vec<Stop>,
    unvisited: VecDeque<usize>,
    visits: Vec<usize>,
    paths_seen: usize,
    walk: Walk,
    walks_taken: usize,
}

struct Stop {
    position: Position,
    reached_by: Option<(usize, Move)>,
}

/// A configuration, or with no state, the moment before `start`.
#[derive(Clone)]
pub struct Position {
    pub state: Option<StateId>,
    pub point: Point,
}

struct Walk {
    position: Position,
    path: Path,
    steps_left: usize,
}

/// Chooses random committed steps.
pub struct Walker<'s> {
    pub workspace: Workspace<'s>,
    random: Rng,
    /// How much this walk favours each transition. Leaving some out lets the others go further.
    weights: Vec<u32>,
}

impl<'s> Scout<'s> {
    pub fn new(system: &'s System<'s>) -> Self {
        let origin = Position::origin(system);
        Self {
            walker: Walker::new(system, 0),
            stops: vec![Stop { position: origin.clone(), reached_by: None }],
            unvisited: [0].into(),
            visits: vec![0; system.locations.len()],
            paths_seen: 0,
            walk: Walk { position: origin, path: Vec::new(), steps_left: 0 },
            walks_taken: 0,
        }
    }

    /// Visits the stops that are waiting, and no more.
    pub fn tour(&mut self, board: &Board<'_>, ration: &Ration) -> Findings {
        let system = self.walker.workspace.system;
        for path in &board.paths[self.paths_seen..] {
            path.iter().try_fold(0, |stop, step| self.add_stop(stop, step.clone(), true));
        }
        self.paths_seen = board.paths.len();
        let mut hunt = Hunt::new(system, board);
        while hunt.remaining > 0 && !ration.is_spent() {
            let Some(stop) = self.unvisited.pop_front() else { break };
            let position = self.stops[stop].position.clone();
            hunt.look(&mut self.walker.workspace, &position, || path_to(&self.stops, stop), &ration.budget);
            for &edge in system.edges_from(position.state) {
                for exit in &system.edges[edge].exits {
                    let wanted = VISITS_PER_STATE.saturating_sub(self.visits[exit.target.index()]);
                    for _ in 0..wanted.min(if stop == 0 { wanted } else { 1 }) {
                        if let Some(inputs) = self.walker.random_inputs(&position.point, exit, &ration.budget)
                        {
                            self.add_stop(stop, Move { edge, inputs }, false);
                        }
                    }
                }
            }
        }
        hunt.findings
    }

    /// Takes walks that each keep to one order of preference among the transitions, and never mark time. Many
    /// protocols get to their end only so.
    pub fn march(&mut self, board: &Board<'_>, ration: &Ration) -> Findings {
        let system = self.walker.workspace.system;
        let mut hunt = Hunt::new(system, board);
        let mut exits = Vec::new();
        for (id, edge) in system.edges.iter().enumerate() {
            let terms = &mut self.walker.workspace.terms;
            exits.extend(edge.exits.iter().map(|exit| {
                let same: Vec<_> = exit
                    .updates
                    .iter()
                    .map(|(slot, new)| Scalar::of(terms, *slot).equals(terms, *new))
                    .collect();
                let stays = if edge.source == Some(exit.target) { terms.all(same) } else { Formula::FALSE };
                (id, Exit { commits: terms.and(exit.commits, !stays), ..exit.clone() })
            }));
        }
        for _ in 0..MARCHES {
            let order: Vec<u32> =
                system.machine.transitions.iter().map(|_| self.walker.random.u32(..)).collect();
            // What leaves a state may shut the others out, so it comes last.
            exits.sort_by_key(|(edge, exit)| {
                (
                    system.edges[*edge].source != Some(exit.target),
                    order[system.edges[*edge].transition.index()],
                )
            });
            let (mut position, mut path) = (Position::origin(system), Path::new());
            while hunt.remaining > 0 && path.len() <= 2 * system.slots.len() && !ration.is_spent() {
                let mut own = exits.iter().filter(|(edge, _)| system.edges[*edge].source == position.state);
                let step = own.find_map(|(edge, exit)| {
                    Some(Move {
                        edge: *edge,
                        inputs: self.walker.random_inputs(&position.point, exit, &ration.budget)?,
                    })
                });
                let Some(((state, point), step)) =
                    step.and_then(|it| Some((system.advance(&position.point, &it)?, it)))
                else {
                    break;
                };
                position = Position { state: Some(state), point };
                path.push(step);
                hunt.look(&mut self.walker.workspace, &position, || path.clone(), &ration.budget);
            }
        }
        hunt.findings
    }

    /// A stop that is only on the way to another is not visited unless its state is new.
    fn add_stop(&mut self, from: usize, step: Move, is_on_the_way: bool) -> Option<usize> {
        let (state, point) = self.walker.workspace.system.advance(&self.stops[from].position.point, &step)?;
        let visits = &mut self.visits[state.index()];
        if !is_on_the_way || *visits < VISITS_PER_STATE {
            *visits += 1;
            self.unvisited.push_back(self.stops.len());
        }
        self.stops
            .push(Stop { position: Position { state: Some(state), point }, reached_by: Some((from, step)) });
        Some(self.stops.len() - 1)
    }

    fn begin_walk(&mut self) {
        self.walks_taken += 1;
        self.walker.shuffle_preferences();
        let stop = self.walker.random.usize(..self.stops.len());
        // Each length gets about the same share of the work.
        let steps_left = FIRST_WALK_LENGTH << self.walks_taken.trailing_zeros();
        self.walk = Walk {
            position: self.stops[stop].position.clone(),
            path: path_to(&self.stops, stop),
            steps_left,
        };
    }
}

fn path_to(stops: &[Stop], stop: usize) -> Path {
    let links =
        std::iter::successors(stops[stop].reached_by.as_ref(), |(from, _)| stops[*from].reached_by.as_ref());
    let mut path: Path = links.map(|(_, step)| step.clone()).collect();
    path.reverse();
    path
}

impl Engine for Scout<'_> {
    fn advance(&mut self, board: &Board<'_>, ration: &Ration) -> Findings {
        let toured = self.tour(board, ration);
        if !toured.runs.is_empty() {
            return toured;
        }
        let mut hunt = Hunt::new(self.walker.workspace.system, board);
        while hunt.remaining > 0 && !ration.is_spent() {
            if self.walk.steps_left == 0 {
                self.begin_walk();
                ration.budget.spend(1 + self.walk.path.len() as u64);
            }
            let walk = &mut self.walk;
            walk.steps_left -= 1;
            match self.walker.step(&mut walk.position, &ration.budget) {
                Some(step) => walk.path.push(step),
                None => walk.steps_left = 0,
            }
            hunt.look(&mut self.walker.workspace, &walk.position, || walk.path.clone(), &ration.budget);
        }
        hunt.findings
    }

    fn terms(&self) -> &Terms {
        &self.walker.workspace.terms
    }
}

/// The goals that are still looked for in one round.
struct Hunt {
    is_wanted: Vec<bool>,
    remaining: usize,
    findings: Findings,
}

impl Hunt {
    fn new(system: &System<'_>, board: &Board<'_>) -> Self {
        let mut is_wanted = vec![false; system.goals.len()];
        board.open.iter().for_each(|&goal| is_wanted[goal] = true);
        Self { is_wanted, remaining: board.open.len(), findings: Findings::default() }
    }

    fn look(
        &mut self,
        workspace: &mut Workspace<'_>,
        position: &Position,
        path: impl Fn() -> Path,
        budget: &Budget,
    ) {
        let system = workspace.system;
        for &edge in system.edges_from(position.state) {
            for &(goal, event) in &system.edges[edge].events {
                if self.is_wanted[goal]
                    && let Ok(inputs) =
                        workspace.inputs_for(&position.point, event, &budget.child(UNITS_PER_STEP))
                {
                    self.is_wanted[goal] = false;
                    self.remaining -= 1;
                    // That a transition fires needs no trace, and copying one for each would be quadratic.
                    let path = if system.goals[goal].aim.needs_trace() {
                        [path(), vec![Move { edge, inputs }]].concat()
                    } else {
                        Vec::new()
                    };
                    self.findings.runs.push(Run { goal, path, is_shortest: false });
                }
            }
        }
    }
}

impl Position {
    pub fn origin(system: &System<'_>) -> Self {
        Self { state: None, point: system.origin() }
    }
}

impl<'s> Walker<'s> {
    pub fn new(system: &'s System<'s>, seed: u64) -> Self {
        let weights = vec![1; system.machine.transitions.len()];
        Self { workspace: Workspace::new(system), random: Rng::with_seed(seed), weights }
    }

    pub fn shuffle_preferences(&mut self) {
        self.weights.iter_mut().for_each(|weight| *weight = [1, 1, 30, 1000][self.random.usize(..4)]);
    }

    /// Moves `position` by one committed step, if there is any.
    pub fn step(&mut self, position: &mut Position, budget: &Budget) -> Option<Move> {
        let system = self.workspace.system;
        let mut options = Vec::new();
        for &edge in system.edges_from(position.state) {
            let weight = u64::from(self.weights[system.edges[edge].transition.index()]);
            let exits = system.edges[edge].exits.iter();
            options.extend(exits.map(|exit| (self.random.u64(..1 << 32) / weight, edge, exit)));
        }
        options.sort_by_key(|(rank, ..)| *rank);
        budget.spend(1 + (options.len() + position.point.len()) as u64 / 4);
        let step = options.into_iter().find_map(|(_, edge, exit)| {
            Some(Move { edge, inputs: self.random_inputs(&position.point, exit, budget)? })
        })?;
        let (state, point) = system.advance(&position.point, &step)?;
        *position = Position { state: Some(state), point };
        Some(step)
    }

    /// Inputs that take `exit` from `point`, as near to random wishes as its guards allow.
    fn random_inputs(&mut self, point: &[i128], exit: &Exit, budget: &Budget) -> Option<Assignment> {
        let over_inputs = self.workspace.at_point(point, exit.commits, budget);
        if over_inputs == Formula::FALSE {
            return None;
        }
        let (system, terms, budget) =
            (self.workspace.system, &mut self.workspace.terms, budget.child(UNITS_PER_STEP));
        let read = exit.updates.iter().map(|(_, update)| update.node()).chain([Node::Formula(over_inputs)]);
        let mut wishes = Vec::new();
        for input in variables_in(terms, read).into_iter().filter(|&variable| !system.is_slot(variable)) {
            let wish = Scalar::constant(terms, input, wish(&mut self.random, terms.range(input)));
            wishes.push(Scalar::of(terms, input).equals(terms, wish));
        }
        let mut solver = Solver::new();
        solver.assert(terms, over_inputs);
        loop {
            match solver.check(terms, &wishes, &budget) {
                Answer::Sat => return Some(solver.assignment()),
                Answer::Unsat if !solver.core().is_empty() => {
                    let dropped = solver.core()[self.random.usize(..solver.core().len())];
                    wishes.retain(|wish| *wish != dropped);
                }
                _ => return None,
            }
        }
    }
}

/// A value in `range`, of any order of magnitude, and often at an end.
fn wish(random: &mut Rng, range: Option<(i128, i128)>) -> i128 {
    let (min, max) = range.unwrap_or((0, 1));
    match random.u8(..8) {
        _ if max.abs_diff(min) < 64 => random.i128(min..=max),
        0 => min,
        1 => max,
        _ => {
            let reach = i128::try_from(max.abs_diff(min) >> random.u32(..max.abs_diff(min).ilog2()))
                .unwrap_or(i128::MAX);
            let centre = 0.clamp(min, max);
            random.i128(centre.saturating_sub(reach).max(min)..=centre.saturating_add(reach).min(max))
        }
    }
}
