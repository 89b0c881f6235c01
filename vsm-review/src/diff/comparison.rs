//! Asks the solver whether one version can do what the other cannot.

use std::collections::HashSet;

use vsm_core::Machine;
use vsm_core::eval::Configuration;
use vsm_core::model::{RoleId, TransitionId};
use vsm_core::script::Step;
use vsm_logic::{Formula, Node};
use vsm_prove::budget::Budget;
use vsm_prove::lower::{Guest, Identities, MAX_UNITS, lower_with_guest};
use vsm_prove::solver::{Certified, certify};
use vsm_prove::system::{EdgeId, Scalar, System, variables_in};
use vsm_prove::trace::Trace;
use vsm_prove::{Reach, reach};

use super::cells::has_own_data;
use super::joint::{Environment, Joint, Scope};
use super::replay::Example;
use super::runs::{end_of, hurried, steps_of};

/// A run only adds to an example, so the search for one gets this fraction of a question's work.
const SHARE_OF_SEARCH: u64 = 4;

pub struct Comparison<'m> {
    pub system: System<'m>,
    pub guest: Guest<'m>,
    pub scope: Scope,
    pub environment: Environment,
    effort: Effort,
    refuted: HashSet<Formula>,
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
    pub fn new(own: &'m Machine, other: &'m Machine, scope: Scope, effort: &Effort) -> Option<Self> {
        let (mut system, guest) = lower_with_guest(own, other, &effort.clock.child(MAX_UNITS))?;
        let [agrees, is_rejected] = ["the person agrees", "the effect is rejected"].map(|name| {
            let variable = system.terms.boolean(name);
            system.terms.truth(variable)
        });
        let environment = Environment { agrees, is_rejected };
        Some(Self { system, guest, scope, environment, effort: effort.clone(), refuted: HashSet::new() })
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
        let mut open = Vec::new();
        for role in self.roles(transition) {
            for edge in 0..self.system.edges.len() {
                if self.system.edges[edge].transition != transition {
                    continue;
                }
                if self.effort.clock.is_exhausted() {
                    return false;
                }
                let formula = self.case(edge, role).map(|case| event(&case.joint));
                open.extend(
                    formula.filter(|&each| self.is_possible(each) != Some(false)).map(|each| (edge, each)),
                );
            }
        }
        let budget = self.effort.clock.child(self.effort.work / SHARE_OF_SEARCH);
        open.is_empty()
            || (transition != TransitionId::START
                && matches!(reach(&self.system, &open, &budget), Reach::Never))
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
        let (mut open, mut doubt) = (Vec::new(), OUT_OF_TIME);
        for edge in 0..self.system.edges.len() {
            if self.system.edges[edge].transition != transition {
                continue;
            }
            if self.effort.clock.is_exhausted() {
                return Answer::Unknown(OUT_OF_TIME);
            }
            let Some(case) = self.case(edge, role) else { continue };
            match self.is_possible(case.event(question)) {
                Some(false) => continue,
                Some(true) => doubt = UNCONFIRMED,
                None => {}
            }
            open.push(case);
        }
        if open.is_empty() {
            return Answer::No;
        }
        // A contract or property must stand by itself, whatever the transitions do today.
        if self.scope == Scope::Calls && transition != TransitionId::START {
            let events: Vec<_> = open.iter().map(|case| (case.edge, case.event(question))).collect();
            match reach(&self.system, &events, &self.effort.clock.child(self.effort.work / SHARE_OF_SEARCH)) {
                Reach::Never => return Answer::InNoRun,
                Reach::After(run, edge) => {
                    let case = open.iter_mut().find(|case| case.edge == edge);
                    if let Some(example) = case.and_then(|case| self.example_after(&run, case, question)) {
                        return Answer::Yes(Box::new(example));
                    }
                }
                Reach::Unknown => {}
            }
        }
        let example = open.iter_mut().find_map(|case| self.example(case, question, Formula::TRUE, None));
        example.map_or(Answer::Unknown(doubt), |example| Answer::Yes(Box::new(example)))
    }

    /// `None` for a contract or property in a state that only one version has.
    fn case(&mut self, edge: EdgeId, role: RoleId) -> Option<Case> {
        let (machine, guest, own) = (self.system.machine, &self.guest, self.system.edges[edge].clone());
        let other = self.counterpart(own.transition, role).and_then(|transition| {
            let source = own.source.map(|state| &machine[state].name);
            guest.edges.iter().position(|other| {
                other.transition == transition
                    && other.source.map(|state| &guest.machine[state].name) == source
            })
        });
        if other.is_none() && self.scope != Scope::Calls {
            return None;
        }
        let edges = (&own, other.map(|other| &guest.edges[other]));
        Some(Case {
            edge,
            other,
            role,
            joint: Joint::new(&mut self.system, guest, edges, self.scope, self.environment),
        })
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

    fn solve(&mut self, formula: Formula) -> Certified {
        certify(&mut self.system.terms, formula, &self.effort.clock.child(self.effort.work))
    }

    fn example_after(&mut self, run: &Trace, case: &mut Case, question: Question) -> Option<Example> {
        let machine = self.system.machine;
        // The search picks times at random, so the run is first tried with no more waiting than its timers need.
        [hurried(machine, run), steps_of(machine, run)].iter().find_map(|steps| {
            // The texts of this run get identities for as long as it is the subject.
            let mut identities = self.system.encoding.identities.clone();
            let is_there = self.is_at(&end_of(machine, steps)?, &mut identities);
            let usual = std::mem::replace(&mut self.system.encoding.identities, identities);
            let example = self.example(case, question, is_there, Some(steps));
            self.system.encoding.identities = usual;
            example
        })
    }

    fn is_at(&mut self, configuration: &Configuration, identities: &mut Identities) -> Formula {
        let point = self.system.flatten(configuration, identities);
        let System { terms, slots, .. } = &mut self.system;
        let each = slots.iter().zip(point).map(|(slot, value)| {
            let value = Scalar::constant(terms, slot.variable, value);
            Scalar::of(terms, slot.variable).equals(terms, value)
        });
        let each: Vec<_> = each.collect();
        terms.all(each)
    }

    fn example(
        &mut self,
        case: &mut Case,
        question: Question,
        is_there: Formula,
        run: Option<&[Step]>,
    ) -> Option<Example> {
        let may_be_renamed = self.may_be_renamed(case, question);
        for preference in case.joint.preferences {
            let formula = self.system.terms.all([case.event(question), is_there, preference]);
            let model = match self.solve(formula) {
                Certified::Sat(model) => model,
                Certified::Unsat(_) => continue,
                Certified::Unknown => return None,
            };
            let scene = self.scene(case, &model);
            let example = scene.and_then(|scene| scene.replay(run, question));
            // Data under a new name looks unrelated to the old, and only a run of both shows that it differs.
            if let Some(example) = example.filter(|example| example.is_run_of_both || !may_be_renamed) {
                return Some(example);
            }
        }
        None
    }

    /// Each version has data that the other lacks, and the other's matters here.
    fn may_be_renamed(&self, case: &Case, question: Question) -> bool {
        let sources = self.system.edges[case.edge]
            .source
            .zip(case.other.and_then(|other| self.guest.edges[other].source));
        let read = variables_in(&self.system.terms, [Node::Formula(case.event(question))]);
        sources.is_some_and(|states| has_own_data(self.system.machine, self.guest.machine, states))
            && self.guest.slots.iter().any(|slot| read.binary_search(&slot.variable).is_ok())
    }
}

impl Case {
    fn event(&self, question: Question) -> Formula {
        match question {
            Question::Gains => self.joint.gains,
            Question::Differs => self.joint.differs,
        }
    }
}
