//! The flat model of a machine, which every verifier's layer prints.

use vsm_core::Type;
use vsm_core::model::{EffectId, PropertyId, QueryId, TransitionId};
use vsm_prove::lower::Identities;

use crate::code::{Code, Statement};

/// In the name of a type, stands for [`Model::integer`], which is known only once all else is.
pub const INTEGER: &str = "{integer}";

pub struct Model {
    /// The machine's.
    pub name: String,
    pub integer: &'static str,
    pub constants: Vec<Constant>,
    pub structs: Vec<Struct>,
    pub predicates: Vec<Predicate>,
    /// The functions that bodies call, which are programs in every layer.
    pub helpers: Vec<Predicate>,
    /// The conjuncts of the inductive invariant, over `s`. Each may rely on those before it.
    pub invariant: Vec<Claim>,
    /// The invariants with `old`, over `before` and `s`.
    pub step_claims: Vec<Claim>,
    /// The properties that a body can break, each as the name of its constant and its title.
    pub faults: Vec<(String, String)>,
    /// In the machine's order.
    pub transitions: Vec<Transition>,
    pub witnesses: Vec<Witness>,
    pub identities: Identities,
}

pub struct Constant {
    pub name: String,
    pub value: i128,
    pub note: String,
}

pub struct Struct {
    /// With any generic parameter, which is called `T`.
    pub name: String,
    pub note: &'static str,
    pub fields: Vec<Member>,
}

/// A field or parameter.
#[derive(Clone)]
pub struct Member {
    pub name: String,
    pub ty: String,
    pub note: String,
}

/// A Boolean function, which is a program for Kani and a specification for the others.
pub struct Predicate {
    pub name: String,
    pub note: String,
    pub parameters: Vec<Member>,
    pub body: Code,
}

pub struct Claim {
    pub title: String,
    pub holds: Code,
}

pub struct Transition {
    pub name: String,
    pub id: TransitionId,
    pub inputs: Vec<Input>,
    /// Every path returns a `Step`.
    pub body: Vec<Statement>,
}

#[derive(Clone)]
pub struct Input {
    pub member: Member,
    pub origin: Origin,
    pub ty: Type,
    /// That it is a value of its type.
    pub premise: Code,
}

/// What an argument of a transition's function stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The transition's parameter at this position.
    Argument(usize),
    Now,
    Caller,
    /// Whether every `confirm` is agreed to, whoever it asks.
    Agreement,
    /// One of the host's answers to this query.
    Answer(QueryId),
    /// Whether this query has no answer of its type.
    QueryFailure(QueryId),
    Rejection(EffectId),
    Error,
    Result(EffectId),
    /// The outcome of one test of a text against another that is not constant.
    TextTest,
}

/// A `reachable`.
pub struct Witness {
    pub name: String,
    pub property: PropertyId,
    pub title: String,
    /// Over `s`.
    pub is_met: Code,
    /// The transitions of a run that meets it, if one is known.
    pub run: Option<Vec<TransitionId>>,
}

impl Model {
    pub fn for_each_expression(&self, visit: &mut impl FnMut(&Code)) {
        self.predicates.iter().chain(&self.helpers).for_each(|predicate| predicate.body.walk(visit));
        self.witnesses.iter().for_each(|witness| witness.is_met.walk(visit));
        self.transitions.iter().for_each(|transition| transition.for_each_expression(visit));
    }
}

impl Transition {
    pub fn is_start(&self) -> bool {
        self.id == TransitionId::START
    }

    pub fn premises(&self) -> impl Iterator<Item = &Code> {
        self.inputs.iter().map(|input| &input.premise).filter(|premise| premise.as_truth() != Some(true))
    }

    pub fn for_each_expression(&self, visit: &mut impl FnMut(&Code)) {
        let roots = self.body.iter().flat_map(Statement::expressions).chain(self.premises());
        roots.for_each(|root| root.walk(visit));
    }
}
