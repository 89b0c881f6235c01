//! The typed model of a machine: what the compiler makes and everything else reads.
//!
//! Names are resolved to ids, and every conversion and implicit `goto` is written out, so that the
//! evaluator and the prover have nothing to infer and cannot infer differently.

mod builtin;
mod carried;
mod confirming;
mod expr;
mod ids;
mod rule;
mod stmt;
mod syntax;

use std::sync::Arc;

pub use builtin::Builtin;
pub use carried::{Assumed, Carried};
pub use expr::{
    Arithmetic, Arm, Comparison, Every, Expr, ExprKind, Fold, Logic, Method, Pattern, TallyMeasure,
};
pub use ids::{
    ConstantId, EffectId, FieldId, FunctionId, LocalId, PropId, PropertyId, QueryId, RoleId, StateId,
    TotalId, TransitionId, VariableId,
};
pub use rule::{HostCallId, Rule, flat_name, split_name};
pub use stmt::{Access, Catch, Change, Place, Root, Stmt, StmtKind, Template, TemplatePart};
pub use syntax::{Item, Reference, Syntax, Token, TokenKind};

use crate::source::{Sources, Span};
use crate::types::{Field, Type};
use crate::value::Value;

/// A whole machine. Index it by any of its ids.
#[derive(Clone, Debug, Default)]
pub struct Machine {
    pub name: String,
    pub doc: Option<String>,
    /// The machine's name.
    pub span: Span,
    /// Warning codes that are silenced everywhere.
    pub allowed: Vec<String>,
    /// `#[per_session]`: a gate starts an instance for each conversation, and not one for each caller.
    pub is_per_session: bool,
    pub sources: Sources,
    pub syntax: Arc<Syntax>,
    /// For each of the sources, its tokens and doc comments, without layout, other comments or tests. Two
    /// machines with the same essence are the same version.
    pub essence: Vec<String>,
    /// The declared aliases, enums and structs, and then `ToolResult` if it is used.
    pub types: Vec<Type>,
    pub constants: Vec<Constant>,
    /// `agent`, `user` and `host` come first, in that order.
    pub roles: Vec<Role>,
    pub variables: Vec<Variable>,
    /// Whether any variable is an open collection.
    pub has_open_collections: bool,
    pub carried: Carried,
    /// The styles that its prompts name.
    pub styles: std::collections::BTreeSet<String>,
    pub totals: Vec<Total>,
    pub states: Vec<State>,
    pub props: Vec<Prop>,
    pub functions: Vec<Function>,
    /// The declared ones.
    pub queries: Vec<Query>,
    /// One more query for each that is used with a `catch`. See [`Query::error_of`].
    pub query_errors: Vec<Query>,
    pub effects: Vec<Effect>,
    /// `start` comes first.
    pub transitions: Vec<Transition>,
    /// In the order of the text. Their clauses are in the transitions and effects already.
    pub rules: Vec<Rule>,
    pub predicates: Vec<Predicate>,
    pub liveness: Vec<Liveness>,
    pub properties: Vec<Property>,
    /// Every parameter, `let`, pattern binding and closure variable. Nothing is recursive, so each has
    /// at most one value at a time.
    pub locals: Vec<Local>,
}

#[derive(Clone, Debug)]
pub struct Constant {
    pub name: String,
    pub doc: Option<String>,
    pub span: Span,
    pub ty: Type,
    pub value: Value,
}

#[derive(Clone, Debug)]
pub struct Role {
    pub name: String,
    pub doc: Option<String>,
}

/// Data of every state. Its field's default is its initial value.
#[derive(Clone, Debug)]
pub struct Variable {
    pub field: Field,
    pub is_key: bool,
    /// One value for all the instances in a store. It has an initial value, as an open collection and a tally do.
    pub is_shared: bool,
}

/// A sum over all the keys of an open collection, which each change of a key keeps up to date.
#[derive(Clone, Debug)]
pub struct Total {
    pub variable: VariableId,
    pub key: LocalId,
    pub value: LocalId,
    /// What one key adds. It reads those two and constants, cannot fault, and is zero for the initial value.
    pub share: Expr,
    /// The expression that reads it.
    pub text: String,
}

#[derive(Clone, Debug)]
pub struct State {
    pub name: String,
    pub doc: Option<String>,
    /// The state's name.
    pub span: Span,
    pub is_final: bool,
    pub fields: Vec<StateField>,
    pub prompts: Vec<Prompt>,
    pub allowed: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct StateField {
    /// Fields of different states have the same id exactly when they agree in name and type.
    pub id: FieldId,
    pub field: Field,
}

#[derive(Clone, Debug)]
pub struct Prop {
    pub name: String,
    pub doc: Option<String>,
    pub span: Span,
    pub parameters: Vec<Field>,
    /// The roles that may establish it; empty when any may.
    pub roles: Vec<RoleId>,
}

#[derive(Clone, Debug)]
pub struct Function {
    pub name: String,
    pub doc: Option<String>,
    pub span: Span,
    pub parameters: Vec<LocalId>,
    pub result: Type,
    /// Already converted to `result`.
    pub body: Expr,
}

#[derive(Clone, Debug)]
pub struct Query {
    pub name: String,
    pub doc: Option<String>,
    pub span: Span,
    pub parameters: Vec<Field>,
    pub result: Type,
    /// Set if this asks whether that declared query fails. It then has the same name and parameters, and its result
    /// is an `Option<Text>` that holds the error. The compiler turns `let r = q(x) catch error { … };` into a `match`
    /// on this query, followed by a plain `let r = q(x);`. One answer from the host serves both.
    pub error_of: Option<QueryId>,
}

#[derive(Clone, Debug)]
pub struct Effect {
    pub name: String,
    pub doc: Option<String>,
    pub span: Span,
    pub parameters: Vec<Parameter>,
    pub result: Option<Type>,
    pub clauses: Vec<Clause>,
    pub then: Vec<Stmt>,
    /// Broken by a fault in the clauses or in `then`.
    pub range: PropertyId,
}

#[derive(Clone, Debug)]
pub enum Clause {
    Require {
        condition: Expr,
        message: Template,
    },
    Needs(Obligation),
    /// The obligation asks for the prop, which is revoked once every clause has passed.
    Spends(PropId, Obligation),
}

/// A condition that must be proved where it stands: a `needs`, `spends` or `assert`.
#[derive(Clone, Debug)]
pub struct Obligation {
    pub condition: Expr,
    /// The copies of one clause share their property.
    pub property: PropertyId,
}

#[derive(Clone, Debug)]
pub struct Transition {
    pub name: String,
    /// The name in scripts and tools, after any `#[rename]`.
    pub json_name: String,
    pub doc: Option<String>,
    /// The transition's name, or the part of an `offer` that makes it.
    pub span: Span,
    /// The query or effect that it passes on, if an `offer` made it. It has the same parameters, in the same order.
    pub offers: Option<HostCallId>,
    pub parameters: Vec<Parameter>,
    /// Empty for `start`; for `any`, every state that is not final.
    pub sources: Vec<StateId>,
    /// Whether the sources were written as `any`.
    pub from_any: bool,
    pub targets: Vec<Target>,
    /// Never empty. A timer has `host` alone.
    pub roles: Vec<RoleId>,
    /// A timer's delay in milliseconds.
    pub after: Option<i64>,
    pub needs: Vec<Obligation>,
    /// Every path ends in a `goto`.
    pub body: Vec<Stmt>,
    /// The type to which every `reply` is converted.
    pub reply: Option<Type>,
    pub prompts: Vec<Prompt>,
    pub url: Option<Template>,
    pub allowed: Vec<String>,
    /// Broken by a fault in the choices, the `needs` or the body.
    pub range: PropertyId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Target {
    State(StateId),
    /// `self`: the state keeps its fields, and its timers keep running.
    Stay,
}

#[derive(Clone, Debug)]
pub struct Parameter {
    pub field: Field,
    pub local: LocalId,
    /// A list or set whose numbers have the parameter's decimals.
    pub choices: Option<Expr>,
}

/// An `invariant` or a `reachable`.
#[derive(Clone, Debug)]
pub struct Predicate {
    pub name: String,
    pub doc: Option<String>,
    /// The predicate's name.
    pub span: Span,
    pub kind: PredicateKind,
    /// The states after `in`; `None` for all.
    pub states: Option<Vec<StateId>>,
    pub condition: Expr,
    /// Whether a step of another instance can change what the condition says of this one, in a way that the
    /// check of that step's own instance would not show.
    pub binds_others: bool,
    pub allowed: Vec<String>,
    pub property: PropertyId,
    /// Broken by a fault in the condition.
    pub range: PropertyId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PredicateKind {
    /// An invariant of configurations.
    Always,
    /// An invariant that uses `old`, and so is not asked of `start`.
    EveryTransition,
    Reachable,
}

/// An `eventually` or an `always reachable`, as its property's kind says. No step evaluates it, and a condition
/// that faults is false.
#[derive(Clone, Debug)]
pub struct Liveness {
    pub name: String,
    pub doc: Option<String>,
    /// The claim's name.
    pub span: Span,
    /// The states after `in`, in which the wait begins. Without any, it begins with `start`.
    pub states: Option<Vec<StateId>>,
    pub condition: Expr,
    /// The transitions after `assuming`.
    pub assumed: Vec<TransitionId>,
    pub property: PropertyId,
}

/// One claim that gets a verdict. Every transition, effect and predicate has a `range` property,
/// whether or not anything in it can fault.
#[derive(Clone, Debug)]
pub struct Property {
    pub kind: PropertyKind,
    pub name: String,
    /// The condition; for `range`, the name of its owner.
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum PropertyKind {
    Invariant,
    Needs,
    Assert,
    Range,
    Reachable,
    AlwaysReachable,
    Eventually,
}

#[derive(Clone, Debug)]
pub struct Local {
    pub name: String,
    pub span: Span,
    pub ty: Type,
    pub is_mutable: bool,
}

/// Wording for a question. It cannot fault, and uses nothing that exists only during a step.
#[derive(Clone, Debug)]
pub struct Prompt {
    pub style: Option<String>,
    pub text: Template,
}

impl Machine {
    /// The transition that scripts and tools call `name`.
    pub fn transition_named(&self, name: &str) -> Option<TransitionId> {
        self.transitions.iter().position(|transition| transition.json_name == name).map(TransitionId::new)
    }

    pub fn state_named(&self, name: &str) -> Option<StateId> {
        self.states.iter().position(|state| state.name == name).map(StateId::new)
    }

    pub fn role_named(&self, name: &str) -> Option<RoleId> {
        self.roles.iter().position(|role| role.name == name).map(RoleId::new)
    }

    /// The query that the host is asked for `id`. It differs from `id` only where a `catch` asks.
    pub fn declared_query(&self, id: QueryId) -> QueryId {
        self[id].error_of.unwrap_or(id)
    }

    /// The query that gives the error of `declared`, if any use of that has a `catch`.
    pub fn error_query(&self, declared: QueryId) -> Option<QueryId> {
        let position = self.query_errors.iter().position(|query| query.error_of == Some(declared))?;
        Some(QueryId::new(self.queries.len() + position))
    }

    /// The declared query whose error `stmt` catches, if it is the `match` that stands for a query's `catch`.
    pub fn caught_query(&self, stmt: &Stmt) -> Option<QueryId> {
        let StmtKind::Match(Expr { kind: ExprKind::Query(id, _), .. }, _) = &stmt.kind else { return None };
        self[*id].error_of
    }

    pub fn has_shared_variables(&self) -> bool {
        self.variables.iter().any(|variable| variable.is_shared)
    }

    pub fn variable_ids(&self) -> impl Iterator<Item = VariableId> + use<> {
        (0..self.variables.len()).map(VariableId::new)
    }

    pub fn totals_of(&self, variable: VariableId) -> impl Iterator<Item = (TotalId, &Total)> {
        let all = self.totals.iter().enumerate().map(|(index, total)| (TotalId::new(index), total));
        all.filter(move |(_, total)| total.variable == variable)
    }

    pub fn role_names(&self, roles: &[RoleId]) -> Vec<&str> {
        roles.iter().map(|&role| self[role].name.as_str()).collect()
    }

    pub fn transition_ids(&self) -> impl Iterator<Item = TransitionId> + use<> {
        (0..self.transitions.len()).map(TransitionId::new)
    }

    pub fn state_ids(&self) -> impl Iterator<Item = StateId> + use<> {
        (0..self.states.len()).map(StateId::new)
    }

    /// Visits every statement of the transitions and of the effects' `then`s.
    pub fn walk_statements<'m>(&'m self, visit: &mut impl FnMut(&'m Stmt)) {
        let bodies = self.transitions.iter().map(|transition| &transition.body);
        bodies.chain(self.effects.iter().map(|effect| &effect.then)).for_each(|body| Stmt::walk(body, visit));
    }

    /// Visits every expression that a step or a claim can evaluate, other than those in `where`s.
    pub fn walk_expressions<'m>(&'m self, visit: &mut impl FnMut(&'m Expr)) {
        let mut roots: Vec<&Expr> = self.functions.iter().map(|function| &function.body).collect();
        roots.extend(self.totals.iter().map(|total| &total.share));
        roots.extend(self.predicates.iter().map(|predicate| &predicate.condition));
        roots.extend(self.liveness.iter().map(|claim| &claim.condition));
        for transition in &self.transitions {
            roots.extend(transition.parameters.iter().filter_map(|parameter| parameter.choices.as_ref()));
            roots.extend(transition.needs.iter().map(|obligation| &obligation.condition));
        }
        for clause in self.effects.iter().flat_map(|effect| &effect.clauses) {
            match clause {
                Clause::Require { condition, message } => roots.extend(message.values().chain([condition])),
                Clause::Needs(obligation) | Clause::Spends(_, obligation) => {
                    roots.push(&obligation.condition)
                }
            }
        }
        self.walk_statements(&mut |stmt| roots.extend(stmt.expressions()));
        roots.into_iter().for_each(|root| root.walk(visit));
    }

    /// The transitions that have `state` among their sources.
    pub fn transitions_from(&self, state: StateId) -> impl Iterator<Item = TransitionId> {
        self.transition_ids().filter(move |&id| self[id].sources.contains(&state))
    }
}

impl Query {
    /// Whether the step goes on to a `catch` if the host gives an error.
    pub fn catches(&self) -> bool {
        self.error_of.is_some()
    }
}

impl State {
    /// Where the field `id` is among this state's fields.
    pub fn position_of(&self, id: FieldId) -> Option<usize> {
        self.fields.iter().position(|field| field.id == id)
    }
}

impl Transition {
    pub fn takes_secret(&self) -> bool {
        self.parameters.iter().any(|parameter| matches!(parameter.field.ty.base(), Type::Secret))
    }

    /// Whether some path through the body has a `run`.
    pub fn runs_effect(&self) -> bool {
        let mut found = false;
        Stmt::walk(&self.body, &mut |stmt| found |= matches!(stmt.kind, StmtKind::Run { .. }));
        found
    }
}

impl Predicate {
    pub fn applies_in(&self, state: StateId) -> bool {
        self.states.as_ref().is_none_or(|states| states.contains(&state))
    }
}

impl PropertyKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Invariant => "invariant",
            Self::Needs => "needs",
            Self::Assert => "assert",
            Self::Range => "range",
            Self::Reachable => "reachable",
            Self::AlwaysReachable => "always_reachable",
            Self::Eventually => "eventually",
        }
    }

    pub fn is_liveness(self) -> bool {
        matches!(self, Self::AlwaysReachable | Self::Eventually)
    }
}
