//! Property-directed reachability (IC3): works backwards from a goal, and learns a lemma from each region
//! that it shows to be out of reach.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use vsm_core::model::StateId;
use vsm_logic::{Formula, FormulaView, Int, Node, Substitution, Term, Terms, Variable};

use super::projection::{Grain, as_literal, project};
use super::relation::{Choice, Relation};
use super::{Board, Engine, Findings, Lemma, Ration, Run, Workspace};
use crate::budget::Budget;
use crate::solver::{Answer, Solver};
use crate::system::{EdgeId, Exit, Move, Path, Scalar, System, variables_in};

/// How many goals are pursued at a time.
const CONCURRENT_GOALS: usize = 3;
/// Each check leaves a definition behind in the solver, so it is renewed after this many.
const CHECKS_PER_SOLVER: usize = 600;
/// The least work allowed for blocking one region.
const UNITS_PER_REGION: u64 = 50_000;
/// How many pairs of comparisons are tried as one.
const MAX_SUMS: usize = 12;
/// The most operands in one condition of a region.
const MAX_CONDITION_SIZE: usize = 2_000;
/// The value of the control variable before `start`.
const UNBORN: i128 = -1;

/// One search for each goal, since a goal that is deep or true would keep shared frames from converging.
pub struct Pdr<'s> {
    workspace: Workspace<'s>,
    searches: BTreeMap<usize, Search<'s>>,
    turn: usize,
}

/// A conjunction of conditions on the slots and the control variable, sorted.
type Cube = Vec<Formula>;

struct Search<'s> {
    /// The position of the state, or one past the last once the goal is met.
    control: Variable,
    is_born: Formula,
    moves: Vec<Way<'s>>,
    relation: Relation,
    /// From the current copy of each slot to the next.
    primed: Substitution,
    solver: Solver,
    checks: usize,
    lemmas_known: usize,
    /// No run of at most `k + 1` steps ends in a cube of `frames[k]` or of a later frame.
    frames: Vec<Frame>,
    regions: Vec<Region>,
    /// Regions to block, by the number of steps in which they might be reached.
    queue: BinaryHeap<Reverse<(usize, Reverse<usize>)>>,
}

struct Way<'s> {
    edge: EdgeId,
    condition: Formula,
    /// `None` for meeting the goal.
    exit: Option<&'s Exit>,
}

struct Frame {
    is_active: Formula,
    cubes: Vec<Cube>,
}

/// Configurations that all lead to the goal.
struct Region {
    cube: Cube,
    /// The edge to take, the condition on its inputs, and the region that it leads to.
    onward: Option<(EdgeId, Formula, usize)>,
}

enum Conclusion {
    Reached(Path),
    Lemmas(Vec<Lemma>),
}

impl<'s> Pdr<'s> {
    pub fn new(system: &'s System<'s>) -> Self {
        Self { workspace: Workspace::new(system), searches: BTreeMap::new(), turn: 0 }
    }
}

impl Engine for Pdr<'_> {
    fn advance(&mut self, board: &Board<'_>, ration: &Ration) -> Findings {
        self.workspace.catch_up(board);
        self.searches.retain(|goal, _| board.open.contains(goal));
        let (mut findings, count) = (Findings::default(), board.open.len().min(CONCURRENT_GOALS));
        for _ in 0..count {
            self.turn += 1;
            let goal = board.open[self.turn % board.open.len()];
            let share = Ration { budget: ration.budget.child(u64::MAX), units: ration.units / count as u64 };
            let search = self
                .searches
                .entry(goal)
                .or_insert_with(|| Search::new(&mut self.workspace, goal, &share.budget));
            match search.run(&mut self.workspace, &share) {
                Some(Conclusion::Reached(path)) => findings.runs.push(Run { goal, path, is_shortest: false }),
                Some(Conclusion::Lemmas(lemmas)) => findings.lemmas.extend(lemmas),
                None => {}
            }
        }
        findings
    }

    fn terms(&self) -> &Terms {
        &self.workspace.terms
    }
}

impl<'s> Search<'s> {
    fn new(workspace: &mut Workspace<'s>, goal: usize, budget: &Budget) -> Self {
        let (system, terms) = (workspace.system, &mut workspace.terms);
        let met = system.locations.len() as i128;
        let control = terms.integer("state", UNBORN, met);
        let exits = system.edges.iter().enumerate().flat_map(|(edge, each)| {
            each.exits.iter().map(move |exit| Way { edge, condition: exit.commits, exit: Some(exit) })
        });
        let events =
            system.goals[goal].events.iter().map(|&(edge, condition)| Way { edge, condition, exit: None });
        let moves: Vec<Way<'s>> = exits.chain(events).collect();
        let choices = moves.iter().map(|way| {
            let is_at_source = is_at(terms, control, system.edges[way.edge].source);
            let mut updates = way.exit.map(|exit| exit.updates.clone()).unwrap_or_default();
            let target = way.exit.map_or(met, |exit| exit.target.index() as i128);
            updates.push((control, Scalar::Number(terms.constant(target))));
            budget.spend(5 * updates.len() as u64);
            Choice { guard: terms.and(is_at_source, way.condition), updates }
        });
        let choices: Vec<_> = choices.collect();
        let relation = Relation::new(terms, &choices, Scalar::of);
        let mut primed = Substitution::new();
        relation.next.iter().for_each(|(&slot, next)| next.replace(slot, &mut primed));
        let (is_born, position) = (!is_at(terms, control, None), terms.number(control));
        let goal = Region { cube: vec![!terms.at_most(position, (met - 1).into())], onward: None };
        Self {
            control,
            is_born,
            moves,
            relation,
            primed,
            solver: Solver::new(),
            checks: CHECKS_PER_SOLVER,
            lemmas_known: 0,
            frames: Vec::new(),
            regions: vec![goal],
            queue: BinaryHeap::new(),
        }
    }

    fn run(&mut self, workspace: &mut Workspace<'s>, ration: &Ration) -> Option<Conclusion> {
        while !ration.is_spent() {
            if self.checks >= CHECKS_PER_SOLVER || self.lemmas_known < workspace.lemmas.len() {
                self.renew_solver(workspace);
            }
            let budget = ration.budget.child(ration.units.max(UNITS_PER_REGION));
            let conclusion = match self.queue.pop() {
                Some(Reverse((level, Reverse(region)))) => self.block(workspace, region, level, &budget),
                None => self.extend(workspace, &ration.budget.child(8 * budget.remaining())),
            };
            if conclusion.is_some() {
                return conclusion;
            }
        }
        None
    }

    fn renew_solver(&mut self, workspace: &mut Workspace<'s>) {
        (self.solver, self.checks, self.lemmas_known) = (Solver::new(), 0, workspace.lemmas.len());
        for clause in &self.relation.clauses {
            self.solver.assert_clause(&mut workspace.terms, clause);
        }
        for state in workspace.system.machine.state_ids() {
            let is_there = is_at(&mut workspace.terms, self.control, Some(state));
            for fact in workspace.known(Some(state)).to_vec() {
                self.solver.assert_clause(&mut workspace.terms, &[!is_there, fact]);
            }
        }
        for frame in &self.frames {
            for cube in &frame.cubes {
                self.solver
                    .assert_clause(&mut workspace.terms, &exclusion(frame.is_active, self.is_born, cube));
            }
        }
    }

    /// Asks whether step `level + 1` of a run can enter `cube` from outside it. If not, gives the part of the
    /// cube that this depends on.
    fn entry(
        &mut self,
        terms: &mut Terms,
        cube: &[Formula],
        level: usize,
        budget: &Budget,
    ) -> Result<Cube, Answer> {
        self.checks += 1;
        let mut assumptions = match level.checked_sub(1) {
            Some(previous) => self.frames[previous..].iter().map(|frame| frame.is_active).collect(),
            None => vec![!self.is_born],
        };
        assumptions.push(!terms.all(cube.iter().copied().chain([self.is_born])));
        let next: Vec<Formula> =
            cube.iter().map(|&condition| self.primed.formula(terms, condition)).collect();
        assumptions.extend(&next);
        match self.solver.check(terms, &assumptions, budget) {
            Answer::Unsat => {
                let needed = cube.iter().zip(next).filter(|(_, next)| self.solver.core().contains(next));
                Ok(needed.map(|(condition, _)| *condition).collect())
            }
            other => Err(other),
        }
    }

    fn block(
        &mut self,
        workspace: &mut Workspace<'s>,
        region: usize,
        level: usize,
        budget: &Budget,
    ) -> Option<Conclusion> {
        let (cube, terms) = (self.regions[region].cube.clone(), &mut workspace.terms);
        let mut later = level;
        match self.entry(terms, &cube, level, budget) {
            Ok(core) => {
                let mut cube = self.generalise(terms, core, level, budget);
                while later + 1 < self.frames.len()
                    && let Ok(core) = self.entry(terms, &cube, later + 1, budget)
                {
                    (cube, later) = (core, later + 1);
                }
                self.exclude(terms, cube, later);
                later += 1;
            }
            Err(Answer::Sat) => {
                let (before, source) = self.region_before(workspace, region);
                if source.is_none() {
                    return self.path_from(workspace, before, budget).map(Conclusion::Reached);
                }
                self.queue.push(Reverse((level.saturating_sub(1), Reverse(before))));
            }
            Err(_) => {}
        }
        if later < self.frames.len() {
            self.queue.push(Reverse((later, Reverse(region))));
        }
        None
    }

    /// Widens the solver's step into `region` to a new region.
    fn region_before(&mut self, workspace: &mut Workspace<'s>, region: usize) -> (usize, Option<StateId>) {
        let (system, terms, model) = (workspace.system, &mut workspace.terms, self.solver.assignment());
        let way = &self.moves[model.get(terms, self.relation.selector) as usize];
        let mut condition = way.condition;
        if let Some(exit) = way.exit {
            let mut substitution = exit.substitution();
            substitution.set_number(self.control, terms.constant(exit.target.index() as i128));
            let arrives = terms.all(self.regions[region].cube.iter().copied());
            let arrives = substitution.formula(terms, arrives);
            condition = terms.and(condition, arrives);
        }
        let source = system.edges[way.edge].source;
        let mut cube = project(system, terms, condition, &model, Grain::Literals);
        // Working back through `x = x * x` doubles the size of a condition each time, so pin its slots instead.
        let unwieldy: Vec<_> =
            cube.extract_if(.., |condition| is_unwieldy(terms, *condition)).map(Node::Formula).collect();
        for slot in variables_in(terms, unwieldy) {
            let value = Scalar::constant(terms, slot, model.get(terms, slot));
            cube.push(Scalar::of(terms, slot).equals(terms, value));
        }
        let (position, state) = (terms.number(self.control), position_of(terms, source));
        cube.extend([terms.le(position, state), terms.le(state, position)]);
        cube.sort_unstable();
        self.regions.push(Region { cube, onward: Some((way.edge, condition, region)) });
        (self.regions.len() - 1, source)
    }

    fn path_from(&self, workspace: &mut Workspace<'s>, first: usize, budget: &Budget) -> Option<Path> {
        let (mut point, mut path) = (workspace.system.origin(), Vec::new());
        let mut region = &self.regions[first];
        while let Some((edge, condition, next)) = region.onward {
            let step = Move { edge, inputs: workspace.inputs_for(&point, condition, budget).ok()? };
            point = workspace.system.advance(&point, &step).map_or(point, |(_, next)| next);
            path.push(step);
            region = &self.regions[next];
        }
        Some(path)
    }

    /// Makes a blocked cube larger: by dropping conditions, and by adding two comparisons into one, which
    /// turns bounds on two amounts into a relation between them.
    fn generalise(&mut self, terms: &mut Terms, mut cube: Cube, level: usize, budget: &Budget) -> Cube {
        for condition in cube.clone() {
            let smaller: Cube = cube.iter().copied().filter(|&other| other != condition).collect();
            if smaller.len() < cube.len()
                && let Ok(core) = self.entry(terms, &smaller, level, budget)
            {
                cube = core;
            }
        }
        let wide: Cube = cube.iter().copied().filter(|&condition| is_wide(terms, condition)).collect();
        let pairs = wide
            .iter()
            .enumerate()
            .flat_map(|(index, &first)| wide[..index].iter().map(move |&second| [first, second]));
        for pair in pairs.take(MAX_SUMS) {
            let [Some(mut sum), Some(other)] = pair.map(|condition| terms.excess(condition)) else {
                continue;
            };
            sum.add_scaled(&other, &1.into());
            let mut merged: Cube =
                cube.iter().copied().filter(|condition| !pair.contains(condition)).collect();
            if merged.len() + 2 == cube.len() {
                merged.push(as_literal(terms, sum));
                merged.sort_unstable();
                cube = self.entry(terms, &merged, level, budget).unwrap_or(cube);
            }
        }
        cube
    }

    fn exclude(&mut self, terms: &mut Terms, cube: Cube, level: usize) {
        for frame in &mut self.frames[..=level] {
            frame.cubes.retain(|other| !cube.iter().all(|condition| other.binary_search(condition).is_ok()));
        }
        self.solver.assert_clause(terms, &exclusion(self.frames[level].is_active, self.is_born, &cube));
        self.frames[level].cubes.push(cube);
    }

    /// Adds a frame and moves each cube as far forward as it will go. If that empties a frame, the later
    /// ones are inductive.
    fn extend(&mut self, workspace: &mut Workspace<'s>, budget: &Budget) -> Option<Conclusion> {
        let terms = &mut workspace.terms;
        let flag = terms.boolean("frame");
        self.frames.push(Frame { is_active: terms.truth(flag), cubes: Vec::new() });
        self.regions.truncate(1);
        self.queue.push(Reverse((self.frames.len() - 1, Reverse(0))));
        for level in 0..self.frames.len() - 1 {
            for cube in self.frames[level].cubes.clone() {
                if self.frames[level].cubes.contains(&cube)
                    && let Ok(core) = self.entry(terms, &cube, level + 1, budget)
                {
                    self.exclude(terms, core, level + 1);
                }
            }
            if self.frames[level].cubes.is_empty() {
                return Some(Conclusion::Lemmas(self.lemmas_after(workspace, level)));
            }
        }
        None
    }

    fn lemmas_after(&self, workspace: &mut Workspace<'s>, level: usize) -> Vec<Lemma> {
        let (terms, mut lemmas) = (&mut workspace.terms, Vec::new());
        for state in workspace.system.machine.state_ids() {
            let mut here = Substitution::new();
            here.set_number(self.control, position_of(terms, Some(state)));
            for cube in self.frames[level..].iter().flat_map(|frame| &frame.cubes) {
                let inside = terms.all(cube.iter().copied());
                lemmas.push(Lemma { state, formula: !here.formula(terms, inside) });
            }
        }
        lemmas
    }
}

fn position_of(terms: &mut Terms, state: Option<StateId>) -> Term {
    terms.constant(state.map_or(UNBORN, |state| state.index() as i128))
}

fn is_at(terms: &mut Terms, control: Variable, state: Option<StateId>) -> Formula {
    let (position, wanted) = (terms.number(control), position_of(terms, state));
    terms.eq(position, wanted)
}

/// The clause that keeps an active frame out of `cube`. No frame excludes the moment before `start`.
fn exclusion(is_active: Formula, is_born: Formula, cube: &[Formula]) -> Vec<Formula> {
    [is_active, is_born].iter().chain(cube).map(|&condition| !condition).collect()
}

/// Whether this compares a quantity that has too many values to learn about one by one.
fn is_wide(terms: &Terms, condition: Formula) -> bool {
    let FormulaView::AtMost(term, _) = terms.view(condition.positive()) else { return false };
    let (min, max) = terms.bounds(term);
    max - min > 32.into()
}

fn is_unwieldy(terms: &Terms, condition: Formula) -> bool {
    let limit = Int::from(i128::MAX) * Int::from(i128::MAX);
    let is_huge = |node: &Node| matches!(node, Node::Term(term) if <[Int; 2]>::from(terms.bounds(*term)).iter().any(|bound| bound.abs() > limit));
    let nodes = terms.post_order([Node::Formula(condition)], |_| false);
    nodes.len() > MAX_CONDITION_SIZE || nodes.iter().any(is_huge)
}
