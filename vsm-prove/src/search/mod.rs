//! Decides a system's goals by running the engines side by side.
//!
//! Work goes in rounds. In each, every engine gets the same view of what is known and a ration counted in
//! work, not time; their findings are then merged in a fixed order. So the number of cores and their speed
//! change how long a search takes, but not what it finds.

mod induction;
mod team;

use induction::Induction;
use rustc_hash::FxHashSet;
use team::Team;
use vsm_core::model::{PropertyId, StateId};
use vsm_logic::{Assignment, Formula};

use crate::budget::Budget;
use crate::engines::{Board, Engine, Houdini, Lemma, Ration, Run, Workspace, copy};
use crate::proof::{Checker, Invariant, Support};
use crate::repetition;
use crate::report::Method;
use crate::system::{Aim, EdgeId, Goal, Path, System};
use crate::trace::Trace;

const FIRST_RATION: u64 = 2_000;
/// Rations stop growing here, so that what one engine finds soon reaches the others.
const LARGEST_RATION: u64 = 200_000;
/// A goal whose runs fail to replay this often is left unknown.
const MAX_REPLAYS: u32 = 3;
/// The search for a shorter run would not get near the length of a longer one.
const LONGEST_TO_SHORTEN: usize = 200;
/// The work allowed for choosing and checking one round's proofs, beyond a multiple of the search so far.
const UNITS_TO_CHECK: u64 = 5_000_000;

pub struct Search<'s> {
    pub workspace: Workspace<'s>,
    /// For each goal.
    pub statuses: Vec<Status>,
    /// The lemmas that the checked proofs rest on.
    pub invariant: Invariant,
    budget: Budget,
    checker: Checker,
    team: Team<'s>,
    induction: Induction,
    lemmas: FxHashSet<Lemma>,
    /// The runs that met goals other than faults.
    pub paths: Vec<Path>,
    failed_replays: Vec<u32>,
    ration: u64,
    /// No property has a shorter run than one more than this, other than those already found.
    pub searched_length: usize,
}

#[expect(clippy::large_enum_variant, reason = "there is one for each goal, and it is seldom moved")]
pub enum Status {
    Open,
    /// Only goals whose runs are shown have a trace.
    Met {
        trace: Option<Trace>,
        is_shortest: bool,
    },
    Impossible(Method),
}

/// What to work on, and for how long.
pub struct Plan<'p> {
    pub pursues: &'p dyn Fn(Aim) -> bool,
    /// Goals for which a shorter run is worth looking for.
    pub shortens: &'p dyn Fn(Aim) -> bool,
    /// The total of work at which to stop.
    pub until: u64,
    /// Whether a complete enumeration settles a property.
    pub trusts_enumeration: bool,
    /// Called after each round. The search stops if it returns false.
    pub goes_on: &'p dyn Fn(&Search<'_>) -> bool,
}

impl<'s> Search<'s> {
    /// `budget` counts the work and holds the deadline.
    pub fn new(system: &'s System<'s>, budget: &Budget, checker: Checker, enumerates: bool) -> Self {
        let status = |events: &[_]| {
            if events.is_empty() { Status::Impossible(Method::Simplification) } else { Status::Open }
        };
        Self {
            workspace: Workspace::new(system),
            statuses: system.goals.iter().map(|goal| status(&goal.events)).collect(),
            invariant: Invariant::empty(system),
            budget: budget.clone(),
            checker,
            team: Team::new(system, enumerates),
            induction: Induction::new(system),
            lemmas: FxHashSet::default(),
            paths: Vec::new(),
            failed_replays: vec![0; system.goals.len()],
            ration: FIRST_RATION,
            searched_length: 0,
        }
    }

    pub fn spent(&self) -> u64 {
        self.budget.spent()
    }

    pub fn is_open(&self, goal: usize) -> bool {
        // Where the system has more runs than the machine, lemmas seen through views can still rule those out.
        matches!(self.statuses[goal], Status::Open)
            && (self.wants_runs(goal) || !self.workspace.system.is_exact)
    }

    fn wants_runs(&self, goal: usize) -> bool {
        self.failed_replays[goal] < MAX_REPLAYS
    }

    /// No run of at most this many steps meets the goal.
    pub fn length_searched(&self, goal: usize) -> usize {
        if self.failed_replays[goal] == 0 { self.searched_length } else { 0 }
    }

    /// Takes a run of another system of the same machine.
    pub fn accept(&mut self, goal: usize, trace: Trace) {
        self.statuses[goal] = Status::Met { trace: Some(trace), is_shortest: false };
        self.failed_replays[goal] = MAX_REPLAYS;
    }

    /// Looks for long runs that meet those of `goals` that have none yet.
    pub fn repeat(&mut self, goals: &[usize], units: u64) {
        let system = self.workspace.system;
        let unmet = goals.iter().copied().filter(|&goal| match self.statuses[goal] {
            Status::Met { .. } => false,
            Status::Open => true,
            Status::Impossible(_) => system.encoding.extent.is_sample(),
        });
        let (goals, aims): (Vec<_>, Vec<_>) = unmet.map(|goal| (goal, system.goals[goal].aim)).unzip();
        if !goals.is_empty() {
            for (at, trace) in repetition::search(system, &aims, &self.budget.child(units)) {
                self.statuses[goals[at]] = Status::Met { trace: Some(trace), is_shortest: false };
            }
        }
    }

    /// A step that meets the goal from a configuration that the lemmas allow.
    pub fn doubt(&self, goal: usize) -> Option<(EdgeId, Formula, &Assignment)> {
        self.induction.doubt(self.workspace.system, goal)
    }

    pub fn pursue(&mut self, plan: &Plan<'_>) {
        let system = self.workspace.system;
        let goals = |search: &Self, wanted: &dyn Fn(Aim) -> bool| -> Vec<usize> {
            (0..system.goals.len())
                .filter(|&goal| wanted(system.goals[goal].aim) && search.is_open(goal))
                .collect()
        };
        self.ration = FIRST_RATION;
        loop {
            self.settle(&goals(self, plan.pursues), plan.trusts_enumeration);
            let (open, improvable) = (goals(self, plan.pursues), self.improvable(plan.shortens));
            let is_over = self.spent() >= plan.until || self.budget.is_exhausted();
            if (open.is_empty() && improvable.is_empty()) || !(plan.goes_on)(self) || is_over {
                return;
            }
            let sought =
                |goals: &[usize]| Vec::from_iter(goals.iter().copied().filter(|&it| self.wants_runs(it)));
            let (wanted, all_wanted) = (sought(&open), sought(&goals(self, &|_| true)));
            let board = Board {
                terms: &self.workspace.terms,
                lemmas: &self.workspace.lemmas,
                open: &wanted,
                improvable: &improvable,
                paths: &self.paths,
            };
            let units_left = plan.until - self.spent();
            let units = self.ration.min(units_left / 8 + 1);
            let spent = self.spent();
            let results = self.team.round(&board, (&all_wanted, &open), &self.budget, units, units_left);
            if results.is_empty() {
                return;
            }
            // Engines that have nothing left to try do no work, and the search must still come to its end.
            if self.spent() == spent {
                self.budget.spend(units);
            }
            for (member, findings) in results {
                findings.runs.into_iter().for_each(|run| self.record(run));
                self.searched_length = self.searched_length.max(findings.searched_length);
                let lemmas = self.team.copy_lemmas(member, &findings.lemmas, &mut self.workspace.terms);
                self.add_lemmas(lemmas);
            }
            self.ration = (self.ration * 3 / 2).min(LARGEST_RATION);
        }
    }

    /// Takes in lemmas that are already in this search's arena.
    pub fn add_lemmas(&mut self, lemmas: impl IntoIterator<Item = Lemma>) {
        for lemma in lemmas {
            if lemma.formula != Formula::TRUE && self.lemmas.insert(lemma) {
                self.workspace.add(lemma);
            }
        }
    }

    fn improvable(&mut self, shortens: &dyn Fn(Aim) -> bool) -> Vec<(usize, usize)> {
        let mut improvable = Vec::new();
        for (goal, status) in self.statuses.iter_mut().enumerate() {
            if let Status::Met { trace: Some(trace), is_shortest } = status {
                // The engines give no other run of a length once they have given one, so a failed replay may hide some.
                let is_searched = self.failed_replays[goal] == 0 || self.workspace.system.is_exact;
                *is_shortest |= is_searched && trace.steps.len() <= self.searched_length + 1;
                if !*is_shortest
                    && is_searched
                    && self.failed_replays[goal] < MAX_REPLAYS
                    && trace.steps.len() <= LONGEST_TO_SHORTEN
                    && shortens(self.workspace.system.goals[goal].aim)
                {
                    improvable.push((goal, trace.steps.len()));
                }
            }
        }
        improvable
    }

    fn record(&mut self, run: Run) {
        let (system, status) = (self.workspace.system, &mut self.statuses[run.goal]);
        match status {
            Status::Open => {}
            Status::Met { trace: Some(known), .. } if run.path.len() < known.steps.len() => {}
            Status::Met { is_shortest, .. } => {
                return *is_shortest |= run.is_shortest && self.failed_replays[run.goal] == 0;
            }
            Status::Impossible(_) => return,
        }
        let aim = system.goals[run.goal].aim;
        let trace = aim.needs_trace().then(|| Trace::of_path(system, &run.path)).flatten();
        if aim.needs_trace() && !trace.as_ref().is_some_and(|trace| trace.meets(system.machine, aim)) {
            self.failed_replays[run.goal] += 1;
            return;
        }
        *status = Status::Met { trace, is_shortest: run.is_shortest && self.failed_replays[run.goal] == 0 };
        if !matches!(aim, Aim::Fault(_)) {
            self.paths.push(run.path);
        }
    }

    /// Closes the goals that the lemmas or a complete enumeration rule out.
    fn settle(&mut self, goals: &[usize], trusts_enumeration: bool) {
        let system = self.workspace.system;
        let mut inductive = Vec::new();
        for &goal in goals {
            let is_property = system.goals[goal].aim.is_property();
            let enumerated = self.team.ruled_out_among(goal).filter(|_| trusts_enumeration || !is_property);
            if let Some(configurations) = enumerated {
                self.statuses[goal] = Status::Impossible(Method::Enumeration { configurations });
            } else if self.induction.rules_out(&mut self.workspace, &mut self.checker, goal, &self.budget) {
                inductive.push(goal);
            }
        }
        // A warning is only advice, so it takes the solver's word.
        for goal in inductive.extract_if(.., |goal| !system.goals[*goal].aim.is_property()) {
            self.statuses[goal] = Status::Impossible(Method::Induction { uses_lemmas: true });
        }
        if !inductive.is_empty() {
            self.check_proofs(&inductive);
        }
    }

    fn check_proofs(&mut self, goals: &[usize]) {
        let system = self.workspace.system;
        let own: Vec<_> =
            goals.iter().map(|&goal| (&system.goals[goal], self.induction.used_lemmas(goal))).collect();
        for (&goal, method) in goals.iter().zip(self.certify(&own)) {
            match method {
                Some(method) => self.statuses[goal] = Status::Impossible(method),
                None => self.induction.postpone(goal, self.budget.spent()),
            }
        }
    }

    /// Each goal comes with whether its proof may need lemmas.
    fn certify(&mut self, goals: &[(&Goal, bool)]) -> Vec<Option<Method>> {
        let (system, budget) = (self.workspace.system, self.budget.child(UNITS_TO_CHECK + 8 * self.spent()));
        let mut support = Support::new(&mut self.workspace, self.invariant.clone(), &budget);
        let lemmas_used: Vec<bool> =
            goals.iter().map(|&(goal, has_lemmas)| has_lemmas && support.add(goal)).collect();
        let (invariant, terms) = (support.close(), &mut self.workspace.terms);
        if invariant != self.invariant {
            let obligations = invariant.obligations(system, terms);
            if self.checker.discharges(terms, &obligations, &budget) {
                self.invariant = invariant;
            }
        }
        let each = goals.iter().zip(lemmas_used).map(|((goal, _), uses_lemmas)| {
            let obligations = self.invariant.obligations_of(system, terms, goal);
            self.checker.discharges(terms, &obligations, &budget).then_some(Method::Induction { uses_lemmas })
        });
        each.collect()
    }

    /// Whether checked certificates show, from the lemmas at hand, that no run has any of these events.
    pub fn certifies(&mut self, events: Vec<(EdgeId, Formula)>) -> bool {
        let (goal, has_lemmas) =
            (Goal { aim: Aim::Lapse(PropertyId::new(0)), events }, !self.workspace.lemmas.is_empty());
        self.certify(&[(&goal, has_lemmas)])[0].is_some()
    }

    /// Guesses lemmas for their own sake, and says whether any are new.
    pub fn guess_lemmas(&mut self, units: u64) -> bool {
        let (mut engine, known) = (Houdini::new(self.workspace.system), self.lemmas.len());
        let ration = Ration { budget: self.budget.child(u64::MAX), units };
        while !ration.is_spent() {
            let Workspace { terms, lemmas, .. } = &self.workspace;
            let findings =
                engine.advance(&Board { terms, lemmas, open: &[0], improvable: &[], paths: &[] }, &ration);
            let lemmas = copy(engine.terms(), &mut self.workspace.terms, &findings.lemmas);
            self.add_lemmas(lemmas);
            if findings.is_finished {
                break;
            }
        }
        self.lemmas.len() > known
    }

    pub fn trace_of(&self, goal: usize) -> Option<&Trace> {
        if let Status::Met { trace, .. } = &self.statuses[goal] { trace.as_ref() } else { None }
    }

    pub fn method_of(&self, goal: usize) -> Option<Method> {
        if let Status::Impossible(method) = self.statuses[goal] { Some(method) } else { None }
    }

    /// Makes the reachable set part of the invariant, if it has been enumerated.
    pub fn adopt_reachable_set(&mut self) {
        let reachable = self.team.reachable_set(&mut self.workspace.terms).unwrap_or_default();
        self.invariant.0.iter_mut().zip(reachable).for_each(|(lemmas, set)| lemmas.extend([set]));
    }

    /// Shortest runs to stuck configurations, if the enumeration is complete.
    pub fn enumerated_dead_ends(&self) -> Option<Vec<(StateId, Path)>> {
        self.team.stuck_paths()
    }

    pub fn has_enumerated(&self) -> bool {
        self.team.has_enumerated()
    }
}
