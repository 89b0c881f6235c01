//! Queries and effects, and their clauses.
//!
//! The model has no `let` among clauses. Each later part that reads the name gets its own copy of the `let`.
//! The copies agree, since clauses change nothing and a step asks each query once.

use std::collections::{BTreeMap, BTreeSet};

use vsm_core::footprint::{Footprint, Part};
use vsm_core::model::{
    Clause, Effect, EffectId, Expr, LocalId, Obligation, PropertyKind, Query, QueryId, Stmt, StmtKind,
    TemplatePart,
};
use vsm_core::{Span, Type, Value};

use super::Checker;
use super::attributes::Subject;
use super::copies::{Renaming, locals_read};
use super::expressions::literal;
use super::facts::{Facts, Site};
use super::folds::with_lets;
use crate::diagnostic::{Code, Diagnostic};
use crate::syntax::ast::{self, ItemKind};

/// The clauses of a query. They are in the model only as statements before each use.
#[derive(Clone)]
pub struct QueryContract {
    pub parameters: Vec<LocalId>,
    pub clauses: Vec<Clause>,
    pub facts: Facts,
    /// With what the clauses of the queries within them read.
    reads: BTreeSet<Part>,
}

/// The `let`s among the clauses so far.
#[derive(Default)]
struct Lets {
    /// A later `let` has a greater id.
    values: BTreeMap<LocalId, Expr>,
    /// Those that can fault or ask a query, and so must be evaluated before the next clause, read or not.
    due: Vec<LocalId>,
}

/// Its condition, and the values in its message.
pub fn clause_expressions(clause: &Clause) -> Vec<&Expr> {
    match clause {
        Clause::Require { condition, message } => {
            std::iter::once(condition).chain(message.values()).collect()
        }
        Clause::Needs(obligation) | Clause::Spends(_, obligation) => vec![&obligation.condition],
    }
}

impl<'a> Checker<'a> {
    pub(super) fn query_item(&mut self, item: &'a ast::Item) -> Option<Query> {
        let ItemKind::Query(written) = &item.kind else { return None };
        self.scope.allowed_warnings = self.attributes(&item.notes, Subject::QueryOrEffect).allowed;
        let (parameters, result) =
            (self.fields(&written.parameters, Subject::HostParameter), self.storable_type(&written.result));
        let parameters = parameters?;
        // Without clauses, nothing reads the parameters, so they may have the names of variables.
        if !written.clauses.is_empty() {
            let locals = self
                .each(written.parameters.iter().zip(&parameters), |checker, (written, field)| {
                    checker.bind(&written.name, Some(field.ty.clone()))
                })?;
            let contract = self.query_contract(locals, &written.clauses)?;
            self.query_contracts.insert(QueryId::new(self.queries.position(self.scope.owner)?), contract);
        }
        let (name, doc, span) = (self.scope.owner.to_owned(), item.notes.doc.clone(), written.name.span);
        Some(Query { name, doc, span, parameters, result: result?, error_of: None })
    }

    fn query_contract(
        &mut self,
        parameters: Vec<LocalId>,
        written: &'a [ast::Clause],
    ) -> Option<QueryContract> {
        let (clauses, _) = self.clauses(written);
        let expressions = || clauses.iter().flat_map(clause_expressions);
        let facts = self.facts_of_all(expressions());
        if let Some(span) = facts.confirmed {
            let help = "a step asks its queries before it asks the person; confirm in an earlier step, and establish a prop there";
            return self.fail(Code::OutsideStep, span, "a query's clauses cannot use `confirmed()`", help);
        }
        let mut reads = BTreeSet::new();
        for footprint in expressions().map(|expr| Footprint::of_expression(&self.machine, expr)) {
            reads.extend(self.read_by_contracts(&footprint).into_iter().chain(footprint.reads));
        }
        Some(QueryContract { parameters, clauses, facts, reads })
    }

    /// What is read by the clauses of the queries in `footprint`.
    pub(super) fn read_by_contracts(&self, footprint: &Footprint) -> BTreeSet<Part> {
        let contracts = footprint.queries.iter().filter_map(|id| self.query_contracts.get(id));
        contracts.flat_map(|contract| &contract.reads).copied().collect()
    }

    pub(super) fn effect_item(&mut self, item: &'a ast::Item) -> Option<EffectId> {
        let ItemKind::Effect(written) = &item.kind else { return None };
        self.scope.allowed_warnings = self.attributes(&item.notes, Subject::QueryOrEffect).allowed;
        let parameters = self.parameters(&written.parameters, Subject::HostParameter);
        let result =
            written.result.as_ref().map_or(Some(None), |result| self.storable_type(result).map(Some));
        let (clauses, lets) = self.clauses(&written.clauses);
        let then =
            written.then.as_ref().and_then(|then| self.then(then, &clauses, &lets)).unwrap_or_default();
        let (name, doc, span) = (self.scope.owner.to_owned(), item.notes.doc.clone(), written.name.span);
        let range = self.property(PropertyKind::Range, &name, span);
        let id = EffectId::new(self.machine.effects.len());
        let (parameters, result) = (parameters?, result?);
        self.machine.effects.push(Effect { name, doc, span, parameters, result, clauses, then, range });
        self.established_by_effect.insert(id, std::mem::take(&mut self.scope.established));
        Some(id)
    }

    /// Leaves out the clauses that have errors.
    fn clauses(&mut self, written: &'a [ast::Clause]) -> (Vec<Clause>, Lets) {
        let mut lets = Lets::default();
        let mut clauses: Vec<_> =
            written.iter().filter_map(|clause| self.clause(clause, &mut lets)).collect();
        // No clause follows to evaluate it, and that must happen before the host is called.
        if let Some(ast::Clause::Let(last)) = written.last().filter(|_| !lets.due.is_empty()) {
            let condition = self.clause_condition(
                literal(Value::Bool(true), Type::Bool, last.span),
                &mut lets,
                Site::Needs,
            );
            clauses.extend(condition.map(|it| Clause::Needs(self.obligation(PropertyKind::Needs, it))));
        }
        (clauses, lets)
    }

    /// Only the `needs` and `spends` among a rule's clauses. The others are statements, and have run by then.
    pub(super) fn obligations_among(&mut self, written: &'a [ast::Clause]) -> Vec<Clause> {
        let is_obligation = |it: &ast::Clause| matches!(it, ast::Clause::Needs(_) | ast::Clause::Spends(_));
        let end = written.iter().rposition(is_obligation).map_or(0, |last| last + 1);
        let wanted =
            written[..end].iter().filter(|it| is_obligation(it) || matches!(it, ast::Clause::Let(_)));
        let mut lets = Lets::default();
        let each = wanted.filter_map(|clause| {
            lets.due.clear();
            self.clause(clause, &mut lets)
        });
        each.collect()
    }

    /// A `let` gives no clause.
    fn clause(&mut self, clause: &'a ast::Clause, lets: &mut Lets) -> Option<Clause> {
        match clause {
            ast::Clause::Confirm(_) => None,
            ast::Clause::Let(written) => {
                let (local, value) = self.let_clause(written)?;
                let facts = self.facts_of_all([&value]);
                lets.due.extend(facts.fault.or(facts.query).map(|_| local));
                lets.values.insert(local, value);
                None
            }
            ast::Clause::Require(requirement) => {
                let (condition, mut message) = self.requirement(requirement, Site::Header)?;
                let condition = self.clause_condition(condition, lets, Site::Header)?;
                for part in &mut message.parts {
                    if let TemplatePart::Value(value) = part {
                        *value = self.after_lets(value.clone(), lets, &[], Site::HeaderMessage)?;
                    }
                }
                Some(Clause::Require { condition, message })
            }
            ast::Clause::Needs(condition) => {
                let obligation = self.needs(condition)?;
                let condition = self.clause_condition(obligation.condition, lets, Site::Needs)?;
                Some(Clause::Needs(Obligation { condition, ..obligation }))
            }
            ast::Clause::Spends(call) => {
                let (id, prop) = self.prop_named(&call.name)?;
                let arguments = (!call.arguments.is_empty()).then_some(&call.arguments[..]);
                let condition = self.established(id, &prop, arguments, call.span)?;
                let condition = self.admit(condition, Site::Header)?;
                let condition = self.clause_condition(condition, lets, Site::Header)?;
                Some(Clause::Spends(id, self.obligation(PropertyKind::Needs, condition)))
            }
        }
    }

    pub(super) fn let_clause(&mut self, written: &'a ast::LetClause) -> Option<(LocalId, Expr)> {
        self.capitalisation(&written.name, "a local", false);
        let (value, ty) = match written.ty.as_ref().map(|ty| self.storable_type(ty)) {
            Some(ty) => (ty.as_ref().and_then(|ty| self.converted(&written.value, ty)), ty),
            None => (self.expr(&written.value, None), None),
        };
        let value = value.and_then(|value| self.admit(value, Site::Header));
        let local =
            self.bind(&written.name, value.as_ref().map(|value| ty.unwrap_or_else(|| value.ty.clone())));
        let (local, value) = local.zip(value)?;
        self.note_allow_lists(local, &value);
        Some((local, value))
    }

    fn clause_condition(&mut self, condition: Expr, lets: &mut Lets, site: Site) -> Option<Expr> {
        let due = std::mem::take(&mut lets.due);
        self.after_lets(condition, lets, &due, site)
    }

    /// Puts before `expr` the `let`s that it reads, and those that are `due`.
    fn after_lets(&mut self, expr: Expr, lets: &Lets, due: &[LocalId], site: Site) -> Option<Expr> {
        let copies = self.copy_lets(lets, locals_read([&expr]).into_iter().chain(due.iter().copied()))?;
        if copies.is_empty() { Some(expr) } else { self.admit(with_lets(copies, expr), site) }
    }

    /// Those of `wanted`, and those that they read, in order.
    fn copy_lets(
        &mut self,
        lets: &Lets,
        wanted: impl IntoIterator<Item = LocalId>,
    ) -> Option<Vec<(LocalId, Expr)>> {
        let (mut pending, mut copies) = (BTreeSet::from_iter(wanted), BTreeMap::new());
        while let Some(local) = pending.pop_last() {
            if let Some(value) = lets.values.get(&local) {
                pending.extend(locals_read([value]));
                copies.insert(local, self.copy(value, &Renaming::new())?);
            }
        }
        Some(copies.into_iter().collect())
    }

    /// It begins with the `let`s that it reads, before it has changed anything.
    fn then(&mut self, written: &'a ast::Block, clauses: &[Clause], lets: &Lets) -> Option<Vec<Stmt>> {
        let (statements, mut expressions) = (self.block(written), Vec::new());
        Stmt::walk(&statements, &mut |stmt| expressions.extend(stmt.expressions()));
        let copies = self.copy_lets(lets, locals_read(expressions))?;
        let mut then = self.each(copies, |checker, (local, value)| {
            checker.forbid_spent_props(local, &value, clauses, written.span)?;
            Some(Stmt { span: value.span, kind: StmtKind::Let(local, value) })
        })?;
        then.extend(statements);
        Some(then)
    }

    /// A prop that the effect spends is the one thing that changes between its clauses and its `then`.
    pub(super) fn forbid_spent_props(
        &mut self,
        local: LocalId,
        value: &Expr,
        clauses: &[Clause],
        then: Span,
    ) -> Option<()> {
        let reads = Footprint::of_expression(&self.machine, value).reads;
        let is_spent =
            |clause: &Clause| matches!(clause, Clause::Spends(prop, _) if reads.contains(&Part::Prop(*prop)));
        if !clauses.iter().any(is_spent) {
            return Some(());
        }
        let message = format!(
            "`then` cannot use `{}`, which reads a prop that the effect spends",
            self.machine[local].name
        );
        let error = Diagnostic::new(Code::MisplacedStatement, value.span, message)
            .with_secondary(then, "the prop is revoked by now")
            .with_help("pass the value to the effect as a parameter");
        self.reject(error)
    }
}
