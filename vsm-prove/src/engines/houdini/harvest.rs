//! Collects the conditions and sums worth guessing about, from the machine's own guards, updates and goals.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use vsm_core::model::StateId;
use vsm_logic::{AtomView, Formula, FormulaView, Int, Linear, Node, Substitution, Term, Terms, Variable};

use crate::budget::Budget;
use crate::engines::Workspace;
use crate::engines::projection::{Grain, nodes_with_inputs, project};
use crate::solver::Answer;
use crate::system::{Edge, EdgeId, Exit, Scalar, variables_in};

/// How much is taken from a state's own edges, and how much from anywhere else.
const MAX_NEARBY: usize = 120;
const MAX_DISTANT: usize = 60;
const MAX_THRESHOLDS: usize = 48;
const MAX_MODULUS: i128 = 1 << 40;
/// How far below a whole condition its parts are taken too.
const PART_DEPTH: usize = 3;
/// How many different ways of meeting a goal are traced back, and for how much work in all.
const REGIONS_PER_EVENT: usize = 3;
const UNITS_FOR_REGIONS: u64 = 30_000;

type Ordered<T> = IndexSet<T, FxBuildHasher>;

#[derive(Default)]
pub struct Harvest {
    pub balances: Vec<Term>,
    nearby: BTreeMap<StateId, Crop>,
    everywhere: Crop,
    atoms: Ordered<Term>,
    constants: Ordered<Int>,
    moduli: BTreeMap<Term, Int>,
    limits: BTreeMap<Term, BTreeSet<Int>>,
}

#[derive(Default)]
struct Crop {
    conditions: Ordered<Formula>,
    templates: Ordered<Term>,
}

impl Harvest {
    pub fn gather(
        workspace: &mut Workspace<'_>,
        goals: &[usize],
        balances: &[Term],
        budget: &Budget,
    ) -> Self {
        let (system, mut harvest) =
            (workspace.system, Self { balances: balances.to_vec(), ..Self::default() });
        harvest.constants.extend([Int::ZERO, Int::ONE]);
        harvest.trace_back(workspace, goals, &budget.child(UNITS_FOR_REGIONS));
        for &(edge, event) in goals.iter().flat_map(|&goal| &system.goals[goal].events) {
            let edge = &system.edges[edge];
            let events = if system.is_exact { &[event][..] } else { &edge.hazards };
            harvest.pick(workspace, edge.source, events.iter().copied().map(Node::Formula).collect(), budget);
        }
        for (state, location) in system.machine.state_ids().zip(&system.locations) {
            harvest.pick(
                workspace,
                Some(state),
                location.hints.iter().copied().map(Node::Formula).collect(),
                budget,
            );
        }
        for edge in &system.edges {
            for exit in &edge.exits {
                let updates = exit.updates.iter().map(|(_, update)| update.node());
                harvest.pick(
                    workspace,
                    edge.source,
                    updates.chain([Node::Formula(exit.guards)]).collect(),
                    budget,
                );
                let stored = stored_guards(&mut workspace.terms, exit);
                harvest.pick(workspace, Some(exit.target), vec![Node::Formula(stored)], budget);
                harvest.note_strides(&mut workspace.terms, exit);
            }
            harvest.pick_viewed(workspace, edge, budget);
        }
        harvest
    }

    pub fn of_keys(workspace: &mut Workspace<'_>, budget: &Budget) -> Self {
        let mut harvest = Self::default();
        workspace.system.edges.iter().for_each(|edge| harvest.pick_viewed(workspace, edge, budget));
        harvest
    }

    /// What a step asks of a key that it meets is worth asking of the followed key.
    fn pick_viewed(&mut self, workspace: &mut Workspace<'_>, edge: &Edge, budget: &Budget) {
        for view in edge.views.iter().filter(|view| Some(view.state) == edge.source) {
            let (terms, mut substitution) = (&mut workspace.terms, Substitution::new());
            inputs_as_slots(terms, &view.values, &mut substitution);
            let conditions = edge.exits.iter().map(|exit| exit.guards).chain(edge.hazards.iter().copied());
            let followed = conditions.map(|it| Node::Formula(substitution.formula(terms, it))).collect();
            self.pick(workspace, edge.source, followed, budget);
        }
    }

    pub fn all_conditions(&self) -> impl Iterator<Item = Formula> {
        self.everywhere.conditions.iter().copied()
    }

    pub fn conditions(&self, state: StateId) -> impl Iterator<Item = Formula> {
        let nearby = self.nearby.get(&state).into_iter().flat_map(|crop| &crop.conditions);
        nearby.take(MAX_NEARBY).chain(self.everywhere.conditions.iter().take(MAX_DISTANT)).copied()
    }

    pub fn templates(&self, state: StateId) -> impl Iterator<Item = Term> {
        let nearby = self.nearby.get(&state).into_iter().flat_map(|crop| &crop.templates);
        nearby.take(MAX_NEARBY).chain(self.everywhere.templates.iter().take(MAX_DISTANT)).copied()
    }

    /// Products and other parts of sums that are not slots themselves.
    pub fn atoms(&self) -> impl Iterator<Item = Term> {
        self.atoms.iter().take(MAX_DISTANT).copied()
    }

    /// The constants that the machine compares with, in both signs, ascending.
    pub fn thresholds(&self) -> Vec<Int> {
        let both =
            self.constants.iter().take(MAX_THRESHOLDS).flat_map(|constant| [constant.clone(), -constant]);
        both.collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Those that this very term is compared with, ascending.
    pub fn limits_of(&self, term: Term) -> Option<Vec<Int>> {
        self.limits.get(&term).map(|limits| limits.iter().cloned().collect())
    }

    /// A multiple of every stride by which the slot `term` may move.
    pub fn modulus(&self, term: Term) -> Option<Int> {
        self.moduli.get(&term).cloned()
    }

    /// Takes the regions from which a goal is one step away, and those one step before them.
    fn trace_back(&mut self, workspace: &mut Workspace<'_>, goals: &[usize], budget: &Budget) {
        let system = workspace.system;
        let events = goals.iter().flat_map(|&goal| &system.goals[goal].events);
        let last: Vec<_> =
            events.flat_map(|&(edge, event)| self.regions(workspace, edge, event, budget)).collect();
        let arrivals = system.arrivals();
        for (state, region) in last {
            for &(edge, exit) in arrivals[state.index()].iter().take_while(|_| !budget.is_exhausted()) {
                let arrives = exit.substitution().formula(&mut workspace.terms, region);
                if arrives != region || system.edges[edge].source != Some(state) {
                    let enters = workspace.terms.all([exit.commits, arrives]);
                    self.regions(workspace, edge, enters, budget);
                }
            }
        }
    }

    fn regions(
        &mut self,
        workspace: &mut Workspace<'_>,
        edge: EdgeId,
        event: Formula,
        budget: &Budget,
    ) -> Vec<(StateId, Formula)> {
        let mut found = Vec::new();
        let Some(state) = workspace.system.edges[edge].source.filter(|_| !budget.is_exhausted()) else {
            return found;
        };
        let mut solver = workspace.solver_at(Some(state));
        while found.len() < REGIONS_PER_EVENT
            && solver.check(&mut workspace.terms, &[event], budget) == Answer::Sat
        {
            let conditions =
                project(workspace.system, &mut workspace.terms, event, &solver.assignment(), Grain::Coarse);
            let region = workspace.terms.all(conditions);
            solver.assert(&mut workspace.terms, !region);
            self.pick(workspace, Some(state), vec![Node::Formula(region)], budget);
            found.push((state, region));
        }
        found
    }

    /// Takes the largest parts of `roots` that read only slots, their own parts, and every sum compared.
    fn pick(
        &mut self,
        workspace: &mut Workspace<'_>,
        state: Option<StateId>,
        roots: Vec<Node>,
        budget: &Budget,
    ) {
        let (system, terms) = (workspace.system, &mut workspace.terms);
        let with_inputs = nodes_with_inputs(system, terms, roots.iter().copied());
        let mut pending: std::collections::VecDeque<_> = roots.into_iter().map(|root| (root, 0)).collect();
        let (mut seen, mut crop) = (rustc_hash::FxHashSet::default(), Crop::default());
        while let Some((node, depth)) = pending.pop_front() {
            let node =
                if let Node::Formula(formula) = node { Node::Formula(formula.positive()) } else { node };
            if !seen.insert(node) {
                continue;
            }
            let is_pure = !with_inputs.contains(&node);
            if let Node::Formula(formula) = node {
                crop.conditions.extend((is_pure && depth <= PART_DEPTH).then_some(formula));
                if let FormulaView::AtMost(term, bound) = terms.view(formula) {
                    let (bound, mut parts) = (bound.clone(), terms.linear(term).parts.clone());
                    parts.retain(|(atom, _)| !with_inputs.contains(&Node::Atom(*atom)));
                    let compound =
                        parts.iter().filter(|(atom, _)| !matches!(terms.atom(*atom), AtomView::Variable(_)));
                    self.atoms.extend(compound.map(|(atom, _)| terms.atom_term(*atom)));
                    // A step reads a tally, or a key's value, through inputs that only facts tie to the slots.
                    if !parts.is_empty() || !system.is_exact {
                        self.constants.extend([bound.abs(), (&bound + Int::ONE).abs()]);
                    }
                    // With its inputs at zero, a guard says what must have been true for it to pass at all.
                    if !parts.is_empty() {
                        let template = terms.combination(Linear { constant: Int::ZERO, parts });
                        crop.templates.insert(template);
                        for limit in [bound.clone(), &bound + Int::ONE] {
                            self.limits.entry(terms.neg(template)).or_default().insert(-&limit);
                            self.limits.entry(template).or_default().insert(limit);
                        }
                        if !is_pure {
                            crop.conditions.extend(
                                [bound.clone(), bound - Int::ONE].map(|at| terms.at_most(template, at)),
                            );
                        }
                    }
                }
            }
            terms
                .for_each_operand(node, |operand| pending.push_back((operand, depth + usize::from(is_pure))));
        }
        budget.spend(seen.len() as u64);
        for into in
            state.map(|state| self.nearby.entry(state).or_default()).into_iter().chain([&mut self.everywhere])
        {
            into.conditions.extend(&crop.conditions);
            into.templates.extend(&crop.templates);
        }
    }

    /// Any constant in a slot's update may be a step, a scale or a divisor.
    fn note_strides(&mut self, terms: &mut Terms, exit: &Exit) {
        for (slot, update) in exit.updates.iter().filter(|(_, update)| matches!(update, Scalar::Number(_))) {
            let slot = terms.number(*slot);
            for node in terms.post_order([update.node()], |node| matches!(node, Node::Formula(_))) {
                let Node::Term(term) = node else { continue };
                let linear = terms.linear(term);
                let strides = linear.parts.iter().map(|(_, weight)| weight).chain([&linear.constant]);
                for stride in strides.map(Int::abs).filter(|stride| *stride > Int::ONE) {
                    let modulus = self.moduli.entry(slot).or_insert(Int::ONE);
                    let multiple = (&*modulus * &stride).div_euclid(&modulus.gcd(&stride));
                    if multiple <= MAX_MODULUS.into() {
                        *modulus = multiple;
                    }
                    self.constants.insert(stride);
                }
            }
        }
    }
}

/// An exit's guards, with each value that it stores replaced by the slot that takes it.
fn stored_guards(terms: &mut Terms, exit: &Exit) -> Formula {
    let mut substitution = Substitution::new();
    inputs_as_slots(terms, &exit.updates, &mut substitution);
    substitution.formula(terms, exit.guards)
}

fn inputs_as_slots(terms: &mut Terms, values: &[(Variable, Scalar)], substitution: &mut Substitution) {
    for (slot, update) in values {
        if let [stored] = variables_in(terms, [update.node()])[..]
            && terms.range(stored).is_some() == terms.range(*slot).is_some()
        {
            Scalar::of(terms, *slot).replace(stored, substitution);
        }
    }
}
