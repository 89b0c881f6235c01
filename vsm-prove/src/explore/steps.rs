//! The compiled steps of every state, made when they are first needed.

use vsm_logic::Terms;

use super::finiteness::{self, NotFinite};
use super::packing::Packing;
use super::plan::{Plan, Planner};
use super::program::Program;
use super::rule::{self, Action, Rule};
use crate::system::System;

/// The nodes that specialising one state's edges may rebuild.
const SPECIALISING_ALLOWANCE: usize = 100_000;
/// What visiting a node while compiling costs, in instructions.
const NODE_COST: u64 = 64;

pub struct Steps {
    pub packing: Packing,
    terms: Terms,
    planner: Planner,
    /// Indexed by [`Packing::place`].
    places: Vec<Place>,
    /// The nodes visited, besides those that the planner counts.
    work: usize,
}

#[derive(Default)]
struct Place {
    /// Edge by edge.
    plans: Vec<Plan>,
    /// Loops over all inputs, so it can say which of them make a move.
    general: Program,
    /// With how many of the plans it covers.
    specialised: Option<(Program, usize)>,
}

impl Steps {
    pub fn new(system: &System<'_>, goals: &[usize]) -> Result<Self, NotFinite> {
        let (packing, mut planner) = (Packing::new(system), Planner::default());
        let mut places = Vec::new();
        places.resize_with(system.locations.len() + 1, Place::default);
        for rule in Rule::of_edges(system, goals).into_iter().flatten() {
            let place = Packing::place_of(system.edges[rule.edge].source);
            let plan = planner.plan(&system.terms, &packing, rule);
            finiteness::check(system, &plan)?;
            places[place].plans.push(plan);
        }
        Ok(Self { packing, terms: system.terms.clone(), planner, places, work: 0 })
    }

    /// What compiling has cost so far, in instructions.
    pub fn work(&self) -> u64 {
        (self.work + self.planner.work) as u64 * NODE_COST
    }

    /// Must come before any use of the place's programs.
    pub fn compile(&mut self, place: usize) {
        let place = &mut self.places[place];
        place.general = Program::new(&self.terms, &self.packing, &self.planner, &place.plans);
        self.work += place.general.instructions.len();
    }

    /// Makes a faster program for a place with many configurations, leaving out goals that are settled.
    pub fn specialise(&mut self, place: usize, is_watched: &[bool]) {
        let place = &mut self.places[place];
        let is_wanted = |rule: &&Rule| !matches!(rule.action, Action::Meet(goal) if !is_watched[goal]);
        let rules: Vec<&Rule> = place.plans.iter().map(|plan| &plan.rule).filter(is_wanted).collect();
        if place.specialised.as_ref().is_some_and(|(_, covered)| *covered == rules.len()) {
            return;
        }
        let (mut plans, mut allowance) = (Vec::new(), SPECIALISING_ALLOWANCE);
        for of_edge in rules.chunk_by(|first, second| first.edge == second.edge) {
            for rule in rule::specialise(&mut self.terms, &self.packing, of_edge, &mut allowance) {
                plans.push(self.planner.plan(&self.terms, &self.packing, rule));
            }
        }
        let program = Program::new(&self.terms, &self.packing, &self.planner, &plans);
        self.work += 2 * (SPECIALISING_ALLOWANCE - allowance) + program.instructions.len();
        place.specialised = Some((program, rules.len()));
    }

    pub fn general(&self, place: usize) -> &Program {
        &self.places[place].general
    }

    #[inline]
    pub fn fastest(&self, place: usize) -> &Program {
        let place = &self.places[place];
        place.specialised.as_ref().map_or(&place.general, |(program, _)| program)
    }
}
