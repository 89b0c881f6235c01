//! Bounded model checking: asks for a run of one step, then two, and so on. The first found is the shortest.

use std::collections::BTreeMap;

use vsm_core::model::StateId;
use vsm_logic::{Assignment, Formula, Substitution, Terms, Variable};

use super::relation::{Choice, Relation};
use super::{Board, Engine, Findings, Ration, Run, Workspace};
use crate::budget::Budget;
use crate::solver::{Answer, Solver};
use crate::system::{EdgeId, Move, Path, Scalar, System, variables_in};

/// More lemmas than this cost more to copy into each step than they save.
const MAX_LEMMAS: usize = 64;

pub struct BoundedSearch<'s> {
    workspace: Workspace<'s>,
    solver: Solver,
    /// The steps that are already committed.
    steps: Vec<Committed>,
    /// The step after those.
    frontier: Frontier,
}

struct Committed {
    selector: Variable,
    edges: Vec<EdgeId>,
    inputs: BTreeMap<Variable, Variable>,
}

struct Frontier {
    /// The states that the graph allows here, each with the condition of being in it.
    at: BTreeMap<Option<StateId>, Formula>,
    slots: BTreeMap<Variable, Scalar>,
    /// This step's copy of each input.
    inputs: BTreeMap<Variable, Variable>,
    substitution: Substitution,
}

impl<'s> BoundedSearch<'s> {
    pub fn new(system: &'s System<'s>) -> Self {
        let mut workspace = Workspace::new(system);
        let frontier = Frontier::new(&mut workspace, [(None, Formula::TRUE)].into(), BTreeMap::new());
        Self { workspace, solver: Solver::new(), steps: Vec::new(), frontier }
    }

    /// Looks for a run whose last step is the frontier and meets one of `goals`.
    fn meet(&mut self, goals: &[usize], budget: &Budget) -> Result<Run, Answer> {
        let (system, terms) = (self.workspace.system, &mut self.workspace.terms);
        let mut ways = Vec::new();
        for &goal in goals {
            for &(edge, event) in &system.goals[goal].events {
                if let Some(&is_at_source) = self.frontier.at.get(&system.edges[edge].source) {
                    let event = self.frontier.substitution.formula(terms, event);
                    ways.push((goal, edge, terms.and(is_at_source, event)));
                }
            }
        }
        let some_way = terms.any(ways.iter().map(|(.., way)| *way));
        match self.solver.check(terms, &[some_way], budget) {
            Answer::Sat => {}
            Answer::Unsat => {
                self.solver.assert(terms, !some_way);
                return Err(Answer::Unsat);
            }
            Answer::Unknown => return Err(Answer::Unknown),
        }
        let model = self.solver.assignment();
        let mut evaluator = model.evaluator();
        let (goal, edge, _) =
            ways.into_iter().find(|(.., way)| evaluator.formula(terms, *way)).ok_or(Answer::Unknown)?;
        let as_move = |edge, copies: &BTreeMap<Variable, Variable>| {
            let mut inputs = Assignment::new();
            copies.iter().for_each(|(&input, &copy)| inputs.set(input, model.get(terms, copy)));
            Move { edge, inputs }
        };
        let committed = self
            .steps
            .iter()
            .map(|step| as_move(step.edges[model.get(terms, step.selector) as usize], &step.inputs));
        let path: Path = committed.chain([as_move(edge, &self.frontier.inputs)]).collect();
        Ok(Run { goal, path, is_shortest: true })
    }

    /// Commits the frontier. False if the graph has no longer run.
    fn deepen(&mut self, budget: &Budget) -> bool {
        let (system, terms, frontier) =
            (self.workspace.system, &mut self.workspace.terms, &mut self.frontier);
        let (mut choices, mut edges, mut targets) = (Vec::new(), Vec::new(), Vec::new());
        for (&source, &is_at_source) in &frontier.at {
            for &edge in system.edges_from(source) {
                for exit in &system.edges[edge].exits {
                    budget.spend(10 + 5 * exit.updates.len() as u64);
                    let commits = frontier.substitution.formula(terms, exit.commits);
                    if commits != Formula::FALSE {
                        let updates = exit.updates.iter();
                        let updates = updates.map(|(slot, value)| {
                            (*slot, value.substitute(terms, &mut frontier.substitution))
                        });
                        choices.push(Choice {
                            updates: updates.collect(),
                            guard: terms.and(is_at_source, commits),
                        });
                        edges.push(edge);
                        targets.push(exit.target);
                    }
                }
            }
        }
        if choices.is_empty() {
            return false;
        }
        let mut slots = std::mem::take(&mut frontier.slots);
        let resting = |terms: &mut Terms, slot: Variable| {
            Scalar::constant(terms, slot, system.slots[slot.index()].rest)
        };
        let relation = Relation::new(terms, &choices, |terms, slot| {
            slots.get(&slot).copied().unwrap_or_else(|| resting(terms, slot))
        });
        relation.clauses.iter().for_each(|clause| self.solver.assert_clause(terms, clause));
        slots.extend(relation.next);

        let mut arrivals: BTreeMap<_, Vec<Formula>> = BTreeMap::new();
        targets
            .into_iter()
            .zip(relation.taken)
            .for_each(|(target, taken)| arrivals.entry(Some(target)).or_default().push(taken));
        let at = arrivals.into_iter().map(|(state, ways)| (state, terms.any(ways))).collect();
        self.steps.push(Committed {
            selector: relation.selector,
            edges,
            inputs: std::mem::take(&mut frontier.inputs),
        });
        self.frontier = Frontier::new(&mut self.workspace, at, slots);

        let Workspace { terms, lemmas, .. } = &mut self.workspace;
        for lemma in lemmas.iter().take(MAX_LEMMAS) {
            if let Some(&is_there) = self.frontier.at.get(&Some(lemma.state)) {
                let holds = self.frontier.substitution.formula(terms, lemma.formula);
                self.solver.assert_clause(terms, &[!is_there, holds]);
            }
        }
        true
    }
}

impl Frontier {
    fn new(
        workspace: &mut Workspace<'_>,
        at: BTreeMap<Option<StateId>, Formula>,
        slots: BTreeMap<Variable, Scalar>,
    ) -> Self {
        let (system, terms) = (workspace.system, &mut workspace.terms);
        let edges = at.keys().flat_map(|&source| system.edges_from(source)).map(|&edge| &system.edges[edge]);
        let read = edges.flat_map(|edge| edge.nodes());
        let mut substitution = Substitution::new();
        slots.iter().for_each(|(&slot, value)| value.replace(slot, &mut substitution));
        let mut inputs = BTreeMap::new();
        for input in variables_in(terms, read).into_iter().filter(|&variable| !system.is_slot(variable)) {
            let name = terms.name(input).to_owned();
            let copy = match terms.range(input) {
                Some((min, max)) => terms.integer(name, min, max),
                None => terms.boolean(name),
            };
            Scalar::of(terms, copy).replace(input, &mut substitution);
            inputs.insert(input, copy);
        }
        Self { at, slots, inputs, substitution }
    }
}

impl Engine for BoundedSearch<'_> {
    fn advance(&mut self, board: &Board<'_>, ration: &Ration) -> Findings {
        self.workspace.catch_up(board);
        let mut findings = Findings { searched_length: self.steps.len(), ..Findings::default() };
        while !ration.is_spent() && !findings.is_finished {
            let length = self.steps.len() + 1;
            let improvable =
                board.improvable.iter().filter(|(_, known)| *known > length).map(|(goal, _)| goal);
            let mut goals: Vec<usize> = board.open.iter().chain(improvable).copied().collect();
            goals.retain(|&goal| findings.runs.iter().all(|run| run.goal != goal));
            if goals.is_empty() {
                break;
            }
            match self.meet(&goals, &ration.rest()) {
                Ok(run) => findings.runs.push(run),
                Err(Answer::Unsat) => {
                    findings.searched_length = length;
                    findings.is_finished = !self.deepen(&ration.budget);
                }
                Err(_) => break,
            }
        }
        findings
    }

    fn terms(&self) -> &Terms {
        &self.workspace.terms
    }
}
