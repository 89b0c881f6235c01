//! Asks the solver whether one version can do what the other cannot.

use std::collections::{BTreeSet, HashSet};

use vsm_core::Machine;
use vsm_core::model::{RoleId, TransitionId};
use vsm_logic::Formula;
use vsm_prove::budget::Budget;
use vsm_prove::lower::{Extent, Guest, MAX_UNITS, lower_with_guest};
use vsm_prove::solver::{Certified, certify};
use vsm_prove::system::{Actor, Edge, EdgeId, System};
use vsm_prove::{Reach, reach};

use super::examples::SAMPLE_SIZES;
use super::joint::{Environment, Joint, Scope};
use super::replay::Example;

/// A run only adds to an example, so the search for one gets this fraction of a question's work.
const SHARE_OF_SEARCH: u64 = 4;
/// Where the system is not exact there is a search in it and one in each sample, so each gets this fraction.
const SHARE_OF_ONE_SEARCH: u64 = 10;

pub struct Comparison<'m> {
    pub system: System<'m>,
    pub guest: Guest<'m>,
    pub scope: Scope,
    pub environment: Environment,
    effort: Effort,
    /// The keys of the items that may not mean what they did.
    changed: &'m BTreeSet<String>,
    refuted: HashSet<Formula>,
    /// One for each of [`SAMPLE_SIZES`], which is made when it is first needed.
    samples: Vec<Option<Self>>,
}

#[derive(Clone)]
pub struct Effort {
    /// It holds the deadline.
    pub clock: Budget,
    /// For each question.
    pub work: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Question {
    Gains,
    Differs,
}

pub enum Answer {
    /// From no data, by a checked certificate.
    No,
    /// From no data that a run reaches, by checked certificates.
    InNoRun,
    /// The evaluator has confirmed it.
    Yes(Box<Example>),
    /// With the reason.
    Unknown(&'static str),
}

/// One transition from one state, for one role.
pub struct Case {
    pub edge: EdgeId,
    pub other: Option<EdgeId>,
    pub role: RoleId,
    pub joint: Joint,
}

pub const OUT_OF_TIME: &str = "the solver ran out of time or work";
const UNCONFIRMED: &str =
    "the solver could not rule it out, and found no example that the evaluator confirms";

impl<'m> Comparison<'m> {
    pub fn new(
        [own, other]: [&'m Machine; 2],
        scope: Scope,
        extent: Extent,
        effort: &Effort,
        changed: &'m BTreeSet<String>,
    ) -> Option<Self> {
        let (mut system, guest) = lower_with_guest(own, other, extent, &effort.clock.child(MAX_UNITS))?;
        let mut unknown = |name: &str| {
            let variable = system.terms.boolean(name);
            system.terms.truth(variable)
        };
        let [agrees, is_rejected] = ["the person agrees", "the effect is rejected"].map(&mut unknown);
        let roles = super::probe::confirming_roles([own, other]).into_iter();
        let approvals = roles.map(|role| (role.to_owned(), unknown(&format!("{role} agrees")))).collect();
        let (environment, effort) =
            (Environment { agrees, approvals, is_rejected, is_second_instance: false }, effort.clone());
        let (refuted, samples) = Default::default();
        Some(Self { system, guest, scope, environment, effort, changed, refuted, samples })
    }

    pub fn sample(&mut self, attempt: usize) -> Option<&mut Self> {
        for &size in SAMPLE_SIZES.iter().take(attempt + 1).skip(self.samples.len()) {
            let machines = [self.system.machine, self.guest.machine];
            self.samples.push(Self::new(
                machines,
                self.scope,
                Extent::Sample(size),
                &self.effort,
                self.changed,
            ));
        }
        self.samples.get_mut(attempt)?.as_mut()
    }

    /// Whether the solver's examples can be read straight from the two systems.
    fn is_exact(&self) -> bool {
        self.system.is_exact && self.guest.is_exact
    }

    /// About any of these transitions of the system.
    pub fn ask(&mut self, transitions: &[TransitionId], question: Question) -> Answer {
        let mut answer = Answer::No;
        for &transition in transitions {
            for role in self.roles(transition) {
                match self.ask_for(transition, role, question) {
                    found @ Answer::Yes(_) => return found,
                    Answer::No => {}
                    Answer::InNoRun if matches!(answer, Answer::Unknown(_)) => {}
                    weaker => answer = weaker,
                }
            }
        }
        answer
    }

    /// Whether certificates show that `event` happens in no run. No example is sought.
    pub fn rules_out(&mut self, transition: TransitionId, event: fn(&Joint) -> Formula) -> bool {
        self.roles(transition).into_iter().all(|role| {
            let Some(open) = self.open_cases(transition, role, event) else { return false };
            let events: Vec<_> = open.iter().map(|(case, _)| (case.edge, event(&case.joint))).collect();
            events.is_empty() || matches!(self.reach(&events), Reach::Never)
        })
    }

    /// A step cannot see its role, so one will do of those that are new, and one of those that are not.
    fn roles(&self, transition: TransitionId) -> Vec<RoleId> {
        let roles = || self.system.machine[transition].roles.iter().copied();
        let first =
            |is_shared| roles().find(|&role| self.counterpart(transition, role).is_some() == is_shared);
        [false, true].into_iter().filter_map(first).collect()
    }

    /// The guest's transition that the same call would fire.
    fn counterpart(&self, transition: TransitionId, role: RoleId) -> Option<TransitionId> {
        let (machine, guest) = (self.system.machine, self.guest.machine);
        let (other, role) =
            (guest.transition_named(&machine[transition].json_name)?, guest.role_named(&machine[role].name)?);
        guest[other].roles.contains(&role).then_some(other)
    }

    fn ask_for(&mut self, transition: TransitionId, role: RoleId, question: Question) -> Answer {
        let Some(open) = self.open_cases(transition, role, |joint| joint.event(question)) else {
            return Answer::Unknown(OUT_OF_TIME);
        };
        if open.is_empty() {
            return Answer::No;
        }
        let doubt = if open.iter().any(|(_, is_possible)| *is_possible) { UNCONFIRMED } else { OUT_OF_TIME };
        let mut open: Vec<_> = open.into_iter().map(|(case, _)| case).collect();
        let is_exact = self.is_exact();
        // A contract or property must stand by itself, whatever the transitions do today.
        if self.scope == Scope::Calls {
            let run = |this: &mut Self| {
                this.sampled_run(transition, role, question)
                    .or_else(|| this.run_of_two(transition, role, question))
            };
            if !is_exact && let Some(example) = run(self) {
                return Answer::Yes(Box::new(example));
            }
            match self.search(&open, question) {
                Reach::Never => return Answer::InNoRun,
                Reach::After(path, edge) if is_exact => {
                    let case = open.iter_mut().find(|case| case.edge == edge);
                    if let Some(example) = case.and_then(|case| self.example_after(&path, case, question)) {
                        return Answer::Yes(Box::new(example));
                    }
                }
                Reach::After(..) | Reach::Unknown => {}
            }
        }
        let example = match is_exact {
            true => self.example_from_any_data(&mut open, question),
            false => self.sampled_step(transition, role, question),
        };
        example.map_or(Answer::Unknown(doubt), |example| Answer::Yes(Box::new(example)))
    }

    pub fn search(&self, cases: &[Case], question: Question) -> Reach {
        self.reach(&cases.iter().map(|case| (case.edge, case.joint.event(question))).collect::<Vec<_>>())
    }

    fn reach(&self, events: &[(EdgeId, Formula)]) -> Reach {
        // No run leads up to the first `start`.
        if events.iter().any(|&(edge, _)| self.system.edges[edge].source.is_none()) {
            return Reach::Unknown;
        }
        let share = if self.is_exact() { SHARE_OF_SEARCH } else { SHARE_OF_ONE_SEARCH };
        reach(&self.system, events, &self.effort.clock.child(self.effort.work / share))
    }

    /// The cases in which no certificate rules `event` out, each with whether the solver found it possible. `None` if
    /// time ran out.
    pub fn open_cases(
        &mut self,
        transition: TransitionId,
        role: RoleId,
        event: impl Fn(&Joint) -> Formula,
    ) -> Option<Vec<(Case, bool)>> {
        let mut open = Vec::new();
        for edge in 0..self.system.edges.len() {
            if self.system.edges[edge].transition != transition {
                continue;
            }
            let own = self.system.edges[edge].clone();
            for other in self.counterparts(&own, role) {
                if self.effort.clock.is_exhausted() {
                    return None;
                }
                let edges = (&own, other.map(|other| &self.guest.edges[other]));
                let joint = Joint::new(
                    &mut self.system,
                    &self.guest,
                    edges,
                    self.scope,
                    self.environment.clone(),
                    self.changed,
                );
                match self.is_possible(event(&joint)) {
                    Some(false) => {}
                    is_possible => open.push((Case { edge, other, role, joint }, is_possible.is_some())),
                }
            }
        }
        Some(open)
    }

    /// The guest's edges that can be taken together with `own`, where `None` is a call that the guest does not have.
    ///
    /// Any instance can be the followed one, so the steps of the others need no comparing. What they do to the followed
    /// instance's invariants is judged with those invariants.
    fn counterparts(&self, own: &Edge, role: RoleId) -> Vec<Option<EdgeId>> {
        let (machine, guest) = (self.system.machine, &self.guest);
        let is_sample = self.system.encoding.extent.is_sample();
        let is_later_start = match own.actor {
            Actor::Followed => false,
            Actor::Successor => true,
            Actor::Other { source: None, .. } if is_sample => true,
            Actor::Other { .. } => return Vec::new(),
        };
        let later_start =
            if is_sample { Actor::Other { position: 0, source: None } } else { Actor::Successor };
        let (transition, source) =
            (self.counterpart(own.transition, role), own.source.map(|it| &machine[it].name));
        let is_counterpart = |other: &Edge| {
            let is_there = other.source.map(|state| &guest.machine[state].name) == source;
            match (is_later_start, guest.machine.has_shared_variables()) {
                (true, true) => other.actor == later_start && is_there,
                // Without shared data, every `start` is like the first.
                (true, false) => other.actor == Actor::Followed,
                _ if other.actor == Actor::Successor => !machine.has_shared_variables(),
                _ => other.actor == Actor::Followed && is_there,
            }
        };
        let all = guest.edges.iter().enumerate();
        let found = all.filter(|(_, other)| Some(other.transition) == transition && is_counterpart(other));
        let found: Vec<_> = found.map(|(position, _)| Some(position)).collect();
        // A contract or property says nothing of a state that only one version has, and neither does a `start`.
        let is_gain = self.scope == Scope::Calls && (transition.is_none() || !is_later_start);
        if found.is_empty() && is_gain { vec![None] } else { found }
    }

    /// The solver's word is not taken for a no.
    fn is_possible(&mut self, formula: Formula) -> Option<bool> {
        if self.refuted.contains(&formula) {
            return Some(false);
        }
        match self.solve(formula) {
            Certified::Unsat(certificate) => {
                vsm_logic::check(&mut self.system.terms, formula, &certificate).ok()?;
                self.refuted.insert(formula);
                Some(false)
            }
            Certified::Sat(_) => Some(true),
            Certified::Unknown => None,
        }
    }

    pub fn solve(&mut self, formula: Formula) -> Certified {
        certify(&mut self.system.terms, formula, &self.effort.clock.child(self.effort.work))
    }
}
