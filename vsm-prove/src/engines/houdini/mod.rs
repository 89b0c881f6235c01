//! Guesses many lemmas, then drops each one that some step can break until the rest hold each other up.
//!
//! Every state begins as unreachable. Each configuration that the solver finds just outside a state's
//! guesses weakens them, so they only ever grow to cover what a step from covered ground can reach.

mod affine;
mod alike;
mod balances;
mod guesses;
mod harvest;
mod keys;
mod measures;

use std::collections::BTreeSet;

pub use alike::has_many_keys;
use guesses::Guesses;
use harvest::Harvest;
use rustc_hash::FxHashSet;
use vsm_core::model::StateId;
use vsm_logic::{Assignment, Formula, Term, Terms};

use super::scout::{Position, Walker};
use super::{Board, Engine, Findings, Lemma, Ration, Workspace};
use crate::budget::Budget;
use crate::solver::{Answer, Solver};
use crate::system::{EdgeId, Exit, System};

/// A check that needs more work than this is given up, along with the guesses that made it hard.
const UNITS_PER_CHECK: u64 = 300_000;
/// Equations among totals are often hard, and bounds often do in their place, so there it pays to give up sooner.
const UNITS_PER_CHECK_OF_TOTALS: u64 = 30_000;
const UNITS_WHEN_STALE: u64 = 3_000;
/// Random walks, taken once, rule out most implications far more cheaply than the solver can.
const WALKS: usize = 6;
const STEPS_PER_SLOT: usize = 2;
const MAX_WALK_LENGTH: usize = 48;
const UNITS_FOR_WALKS: u64 = 30_000;
const UNITS_FOR_BALANCES: u64 = 100_000;

/// How much is guessed. Each level starts afresh from the lemmas of those before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    /// The lemmas of an earlier proof. It is left out if there are none.
    Recalled,
    /// That each shared number covers what the instances hold of it. It is left out if they hold nothing.
    Holdings,
    /// Conditions on the followed key's values: always, or when some datum is that key. It needs open collections.
    Keys,
    /// Implications among the flags and variants of one key of some sets and maps, guessed alike for all keys. It is
    /// left out unless there are many keys.
    Alike,
    /// The machine's own conditions, and implications between related flags and variants.
    Conditions,
    /// Bounds on the sums that steps seem to keep, and on each number. It is left out if there are no such sums.
    Balances,
    /// Bounds, remainders and equations among numbers.
    Numbers,
    /// Implications and equations that mix the two.
    Mixtures,
}

pub struct Houdini<'s> {
    walker: Walker<'s>,
    /// The configurations of some real runs.
    walks: Vec<Vec<(StateId, Assignment)>>,
    balances: Vec<Term>,
    levels: std::vec::IntoIter<Level>,
    attempt: Option<Attempt>,
}

struct Attempt {
    level: Level,
    harvest: Harvest,
    /// For each state; made when first needed.
    guesses: Vec<Option<Guesses>>,
    /// The edges whose sources have changed since they were last checked.
    unchecked: BTreeSet<EdgeId>,
    last_checked: EdgeId,
    /// For each state, the edges that assume its guesses.
    dependants: Vec<Vec<EdgeId>>,
}

impl<'s> Houdini<'s> {
    pub fn new(system: &'s System<'s>) -> Self {
        // With many keys there are so many conditions that the few balances are better tried first.
        let first = match has_many_keys(system) {
            true => &[Level::Alike, Level::Balances, Level::Conditions][..],
            false => &[Level::Conditions, Level::Balances],
        };
        let recalled = if system.recalls_lemmas() { &[Level::Recalled][..] } else { &[] };
        let holdings = if system.encoding.holdings.is_empty() { &[][..] } else { &[Level::Holdings] };
        let keys = if system.encoding.entry_slots.is_empty() { &[][..] } else { &[Level::Keys] };
        let levels =
            [recalled, holdings, keys, first, &[Level::Numbers, Level::Mixtures]].concat().into_iter();
        Self {
            walker: Walker::new(system, 1),
            walks: Vec::new(),
            balances: Vec::new(),
            levels,
            attempt: None,
        }
    }

    /// The next level at which there is anything to guess.
    fn next_level(&mut self, budget: &Budget) -> Option<Level> {
        let level = self.levels.next()?;
        match level {
            Level::Conditions => self.walks = walk(&mut self.walker, &budget.child(UNITS_FOR_WALKS)),
            Level::Balances => {
                let Workspace { system, terms, .. } = &mut self.walker.workspace;
                self.balances = balances::find(system, terms, &self.walks, &budget.child(UNITS_FOR_BALANCES));
            }
            _ => {}
        }
        if level == Level::Balances && self.balances.is_empty() {
            self.next_level(budget)
        } else {
            Some(level)
        }
    }

    fn begin(&mut self, level: Level, goals: &[usize], budget: &Budget) -> Attempt {
        let workspace = &mut self.walker.workspace;
        let mut dependants = vec![Vec::new(); workspace.system.locations.len()];
        for (id, edge) in workspace.system.edges.iter().enumerate() {
            edge.assumed_states().into_iter().for_each(|state| dependants[state.index()].push(id));
        }
        let mut attempt = Attempt {
            dependants,
            level,
            harvest: match level {
                Level::Recalled | Level::Holdings | Level::Alike => Harvest::default(),
                Level::Keys => Harvest::of_keys(workspace, budget),
                _ => Harvest::gather(workspace, goals, &self.balances, budget),
            },
            guesses: workspace.system.locations.iter().map(|_| None).collect(),
            unchecked: [0].into(),
            last_checked: 0,
        };
        for (state, sample) in self.walks.iter().flatten() {
            attempt.guesses_at(workspace, *state, budget).cover_conditions(&workspace.terms, sample, budget);
        }
        attempt
    }
}

fn walk(walker: &mut Walker<'_>, budget: &Budget) -> Vec<Vec<(StateId, Assignment)>> {
    let system = walker.workspace.system;
    let each = (0..WALKS).map(|_| {
        walker.shuffle_preferences();
        let mut position = Position::origin(system);
        let steps = (0..MAX_WALK_LENGTH.min(STEPS_PER_SLOT * system.slots.len())).map_while(|_| {
            let state = walker.step(&mut position, budget).and(position.state)?;
            Some((state, system.assignment(&position.point, &Assignment::new())))
        });
        steps.collect()
    });
    each.collect()
}

impl Engine for Houdini<'_> {
    fn advance(&mut self, board: &Board<'_>, ration: &Ration) -> Findings {
        self.walker.workspace.catch_up(board);
        if self.attempt.is_none() && !board.open.is_empty() {
            self.attempt =
                self.next_level(&ration.budget).map(|level| self.begin(level, board.open, &ration.budget));
        }
        let (workspace, mut findings) = (&mut self.walker.workspace, Findings::default());
        while let Some(attempt) = &mut self.attempt
            && !ration.is_spent()
        {
            // Going round the edges in turn lets a change travel far before any edge is checked again.
            let next = attempt.unchecked.range(attempt.last_checked + 1..).chain(&attempt.unchecked).next();
            if let Some(&edge) = next {
                attempt.check(workspace, edge, ration);
            } else {
                findings.lemmas = attempt.lemmas(workspace);
                self.attempt = None;
            }
        }
        findings.is_finished = self.attempt.is_none() && self.levels.len() == 0;
        findings
    }

    fn terms(&self) -> &Terms {
        &self.walker.workspace.terms
    }
}

impl Attempt {
    fn check(&mut self, workspace: &mut Workspace<'_>, id: EdgeId, ration: &Ration) {
        self.unchecked.remove(&id);
        self.last_checked = id;
        let edge = &workspace.system.edges[id];
        let mut assumed = workspace.known_before(id);
        for state in edge.assumed_states() {
            let claims = self.claims(&mut workspace.terms, state);
            assumed.extend(edge.assumed(&mut workspace.terms, state, &claims));
        }
        let (mut solver, assumed) = (workspace.solver_knowing(&assumed), assumed.into_iter().collect());
        for exit in &edge.exits {
            if !self.cover(workspace, &mut solver, &assumed, exit, ration) {
                self.unchecked.insert(id);
                return;
            }
        }
    }

    /// Weakens the target's guesses until `exit` keeps them all. False if the ration ran out first.
    fn cover(
        &mut self,
        workspace: &mut Workspace<'_>,
        solver: &mut Solver,
        assumed: &FxHashSet<Formula>,
        exit: &Exit,
        ration: &Ration,
    ) -> bool {
        let (mut substitution, budget) = (exit.substitution(), &ration.budget);
        let has_totals = workspace.system.slots.iter().any(|slot| slot.is_total && slot.is_relevant);
        let most = if has_totals { UNITS_PER_CHECK_OF_TOTALS } else { UNITS_PER_CHECK };
        loop {
            let terms = &mut workspace.terms;
            let claims = self.claims(terms, exit.target);
            budget.spend(claims.len() as u64 / 2);
            let afterwards = claims.into_iter().map(|claim| substitution.formula(terms, claim));
            let afterwards: Vec<_> = afterwards.filter(|claim| !assumed.contains(claim)).collect();
            let is_broken = !terms.all(afterwards);
            // An edge that has weakened its own premises is checked again anyway, so only easy finds are worth it.
            let is_stale = self.unchecked.contains(&self.last_checked);
            let effort = ration.units.min(if is_stale { UNITS_WHEN_STALE } else { most });
            let answer = solver.check(terms, &[exit.commits, is_broken], &budget.child(effort));
            if answer == Answer::Unsat || (answer == Answer::Unknown && effort < most) {
                return answer == Answer::Unsat || is_stale;
            }
            self.unchecked.extend(&self.dependants[exit.target.index()]);
            let guesses = self.guesses_at(workspace, exit.target, budget);
            if answer == Answer::Unknown {
                guesses.give_up_hardest();
            } else {
                let before = solver.assignment();
                let (mut after, mut evaluator) = (before.clone(), before.evaluator());
                for (slot, update) in &exit.updates {
                    after.set(*slot, update.value(&workspace.terms, &mut evaluator).unwrap_or_default());
                }
                guesses.cover(&workspace.terms, &after, budget);
            }
            if ration.is_spent() {
                return false;
            }
        }
    }

    fn guesses_at(&mut self, workspace: &mut Workspace<'_>, state: StateId, budget: &Budget) -> &mut Guesses {
        self.guesses[state.index()]
            .get_or_insert_with(|| Guesses::new(workspace, &self.harvest, state, self.level, budget))
    }

    fn claims(&mut self, terms: &mut Terms, state: StateId) -> Vec<Formula> {
        self.guesses[state.index()]
            .as_mut()
            .map_or_else(|| vec![Formula::FALSE], |guesses| guesses.claims(terms).to_vec())
    }

    fn lemmas(&mut self, workspace: &mut Workspace<'_>) -> Vec<Lemma> {
        let states = workspace.system.machine.state_ids();
        let each = states.map(|state| (state, self.claims(&mut workspace.terms, state)));
        each.flat_map(|(state, claims)| claims.into_iter().map(move |formula| Lemma { state, formula }))
            .collect()
    }
}
