//! Writes the clauses of each rule out for the queries and effects that it applies to.
//!
//! A rule's `let`s, `require`s and `confirm`s become statements before the call, and its `then` statements after it.
//! Its `needs` and `spends` come after every `require`, so that their proofs may rest on any of those.
//! The clauses are checked afresh for each target, since a parameter may have another type in each.

use std::collections::HashSet;

use vsm_core::model::{Clause, Expr, ExprKind, HostCallId, LocalId, PropertyKind, Root, Stmt, StmtKind};
use vsm_core::{Span, Type};

use super::Checker;
use super::convert::wrap;
use super::copies::locals_read;
use super::facts::Site;
use super::flow::Header;
use super::scope::Binding;
use crate::diagnostic::{Code, Diagnostic};
use crate::syntax::ast;
use crate::syntax::rules::ConfirmClause;

/// About how many bytes of a rule's text make one part of the model.
const BYTES_PER_PART: usize = 8;

/// What the rules put around one use of a query or effect.
#[derive(Default)]
pub struct RuleStatements {
    pub before: Vec<Stmt>,
    pub after: Vec<Stmt>,
}

impl RuleStatements {
    pub fn is_empty(&self) -> bool {
        self.before.is_empty() && self.after.is_empty()
    }
}

impl<'a> Checker<'a> {
    pub(super) fn add_obligations_to_effects(&mut self, position: usize) {
        let (written, span) = (self.rules.all[position].written, self.machine.rules[position].span);
        if !written.clauses.iter().any(|it| matches!(it, ast::Clause::Needs(_) | ast::Clause::Spends(_))) {
            return;
        }
        for call in self.machine.rules[position].targets.clone() {
            let HostCallId::Effect(id) = call else { continue };
            let locals: Vec<_> =
                self.machine[id].parameters.iter().map(|parameter| parameter.local).collect();
            let clauses = self.within_rule(position, call, &locals, |checker| {
                let clauses = checker.obligations_among(&written.clauses);
                // The effect's own `then` begins with a copy of each `let` that it reads, which has its value's place.
                for stmt in checker.machine[id].then.clone() {
                    if let StmtKind::Let(local, value) = &stmt.kind
                        && stmt.span == value.span
                    {
                        checker.forbid_spent_props(*local, value, &clauses, span);
                    }
                }
                clauses
            });
            self.machine.effects[id.index()].clauses.extend(clauses.into_iter().flatten());
        }
    }

    /// For the use at `site`, in the transition in hand.
    pub(super) fn apply_rules(&mut self, call: HostCallId, arguments: &[Expr], site: Span) -> RuleStatements {
        let Some(positions) = self.rules.by_target.get(&call).cloned() else {
            return RuleStatements::default();
        };
        let (locals, mut lets) = self.name_arguments(call, arguments);
        let (mut all, mut obligations) = (RuleStatements::default(), Vec::new());
        for position in positions {
            let own = self.rule_statements(position, call, &locals, site).unwrap_or_default();
            all.before.extend(own.before);
            all.after.extend(own.after);
            if let HostCallId::Query(_) = call {
                let clauses = &self.rules.all[position].written.clauses;
                let own =
                    self.within_rule(position, call, &locals, |checker| checker.obligations_among(clauses));
                obligations.extend(own.into_iter().flatten());
            }
        }
        all.before.extend(as_statements(obligations));
        self.keep_names_apart(call, &all);
        let mut expressions = Vec::new();
        for block in [&all.before, &all.after] {
            Stmt::walk(block, &mut |stmt| expressions.extend(stmt.expressions()));
        }
        let read = locals_read(expressions);
        lets.retain(|stmt| matches!(&stmt.kind, StmtKind::Let(local, _) if read.contains(local)));
        all.before.splice(..0, lets);
        all
    }

    /// A rule whose targets are never used must still be right.
    pub(super) fn check_unused_rules(&mut self) {
        for position in 0..self.rules.all.len() {
            let rule = &self.rules.all[position];
            let Some(call) = rule.targets.first().map(|call| call.id).filter(|_| !rule.is_checked) else {
                continue;
            };
            let written = rule.written;
            let fields: Vec<_> = call.parameters(&self.machine).into_iter().cloned().collect();
            let locals: Vec<_> =
                fields.into_iter().map(|it| self.new_local(&it.name, it.span, it.ty)).collect();
            self.rule_statements(position, call, &locals, written.name.span);
            self.within_rule(position, call, &locals, |checker| checker.obligations_among(&written.clauses));
        }
    }

    /// A local for each argument, and the `let`s of those that are new.
    fn name_arguments(&mut self, call: HostCallId, arguments: &[Expr]) -> (Vec<LocalId>, Vec<Stmt>) {
        let fields: Vec<_> = call.parameters(&self.machine).into_iter().cloned().collect();
        let mut lets = Vec::new();
        let each = fields.into_iter().zip(arguments).map(|(field, argument)| {
            if let ExprKind::Local(id) = argument.kind {
                let local = &self.machine[id];
                let is_alike =
                    local.name == field.name && !local.is_mutable && local.ty.is_same_as(&field.ty);
                // A secret is never copied.
                if is_alike || matches!(local.ty.base(), Type::Secret) {
                    return id;
                }
            }
            let local = self.hidden_local(&field.name, field.span, field.ty);
            lets.push(Stmt { kind: StmtKind::Let(local, argument.clone()), span: argument.span });
            local
        });
        (each.collect(), lets)
    }

    /// Generated code keeps the names of locals, so a rule's must hide none of the transition's or another rule's.
    fn keep_names_apart(&mut self, call: HostCallId, statements: &RuleStatements) {
        let mut taken: HashSet<_> = call.parameters(&self.machine).iter().map(|it| it.name.clone()).collect();
        let outermost = statements.before.iter().chain(&statements.after);
        for root in outermost.filter(|it| !matches!(it.kind, StmtKind::Change(..))).flat_map(Stmt::assigned) {
            let Root::Local(local) = root else { continue };
            let name = self.machine[local].name.clone();
            if self.in_sight(&name).is_some() || !taken.insert(name.clone()) {
                self.machine.locals[local.index()].name = self.unused_name(&name);
            }
        }
    }

    fn rule_statements(
        &mut self,
        position: usize,
        call: HostCallId,
        locals: &[LocalId],
        site: Span,
    ) -> Option<RuleStatements> {
        let written = self.rules.all[position].written;
        self.rules.all[position].is_checked = true;
        let timer = self.scope.header.as_ref().is_some_and(|header| header.is_timer).then_some(site);
        let takes_secret = self.scope.header.as_ref().is_some_and(|header| header.takes_secret);
        let (statements, established) = self.within_rule(position, call, locals, |checker| {
            checker.scope.header =
                Some(Header { is_start: false, is_timer: false, takes_secret, targets: None, roles: None });
            let before: Vec<_> =
                written.clauses.iter().filter_map(|it| checker.clause_before_call(it, timer)).collect();
            checker.warn_of_replies_past_rules(&before);
            checker.scope.header = None;
            let after = written.then.as_ref().map(|then| checker.block(then)).unwrap_or_default();
            (RuleStatements { before, after }, std::mem::take(&mut checker.scope.established))
        })?;
        for (prop, at) in established {
            self.require_role(prop, site, Some(at));
        }
        Some(statements)
    }

    /// `timer` is the place of the `run`, if that is in a timer.
    fn clause_before_call(&mut self, clause: &'a ast::Clause, timer: Option<Span>) -> Option<Stmt> {
        match clause {
            ast::Clause::Let(written) => {
                let (local, value) = self.let_clause(written)?;
                Some(Stmt { kind: StmtKind::Let(local, value), span: written.span })
            }
            ast::Clause::Require(written) => {
                let (condition, message) = self.requirement(written, Site::Header)?;
                Some(Stmt { kind: StmtKind::Require { condition, message }, span: written.condition.span })
            }
            ast::Clause::Confirm(written) => self.confirm_clause(written, timer),
            ast::Clause::Needs(_) | ast::Clause::Spends(_) => None,
        }
    }

    /// Nobody is there to ask in a timer, so there the prover must show that the rule never asks.
    fn confirm_clause(&mut self, written: &'a ConfirmClause, timer: Option<Span>) -> Option<Stmt> {
        let span = written.span;
        let condition = written.condition.as_ref().map(|condition| self.condition(condition, Site::Header));
        let confirm = Stmt { kind: self.confirm(written.role.as_ref(), &written.text, span)?, span };
        let kind = match (condition, timer) {
            (None, None) => return Some(confirm),
            (Some(condition), None) => {
                let (condition, then) = (condition?, vec![confirm]);
                self.warn_of_unasked_doubts(&condition, &then, &[]);
                StmtKind::If(condition, then, Vec::new())
            }
            (Some(condition), Some(_)) => {
                let never = Expr { span, ..wrap(ExprKind::Not, condition?, Type::Bool) };
                StmtKind::Assert(self.obligation(PropertyKind::Needs, never))
            }
            (None, Some(run)) => {
                let message =
                    format!("`{}` asks a person about an effect that a timer runs", self.scope.owner);
                let error = Diagnostic::new(Code::MisplacedStatement, span, message)
                    .with_secondary(run, "nobody is there to ask")
                    .with_help("have the timer go to a state that waits for the person, or add an `if` that the timer never meets");
                return self.reject(error);
            }
        };
        Some(Stmt { kind, span })
    }

    /// Checks a part of a rule for `call`, whose parameters are in `locals`. `None` if the rule has an error.
    fn within_rule<T>(
        &mut self,
        position: usize,
        call: HostCallId,
        locals: &[LocalId],
        check: impl FnOnce(&mut Self) -> T,
    ) -> Option<T> {
        let rule = self.rules.all.get(position).filter(|rule| !rule.has_errors)?;
        let (name, allowed, span) =
            (&rule.written.name, rule.allowed.clone(), self.machine.rules[position].span);
        let fields = call.parameters(&self.machine);
        let seen = rule.parameters.iter().filter_map(|&name| {
            let local = locals[fields.iter().position(|field| field.name == name.text)?];
            let is_variable = self.variables.position(&name.text).is_some();
            Some((name, if is_variable { Binding::Ambiguous } else { Binding::Local(local) }))
        });
        let (seen, depth): (Vec<_>, _) = (seen.collect(), self.scope.flow.depth);
        self.count_copied((span.end - span.start) as usize / BYTES_PER_PART, name.span)?;
        let earlier = self.diagnostics.len();
        let checked = self.in_fresh_scope(name, |checker| {
            (checker.scope.rule, checker.scope.allowed_warnings, checker.scope.flow.depth) =
                (Some(position), allowed, depth);
            seen.into_iter().for_each(|(name, binding)| checker.introduce(&name.text, name.span, binding));
            check(checker)
        });
        let rule = &mut self.rules.all[position];
        for mut diagnostic in self.diagnostics.split_off(earlier) {
            rule.has_errors |= diagnostic.is_error();
            if diagnostic.code == Code::TypeMismatch && rule.targets.len() > 1 {
                let label = format!("the rule is checked for `{}` here", call.name(&self.machine));
                diagnostic = diagnostic.with_secondary(call.span(&self.machine), label);
            }
            if diagnostic.is_error() || rule.warnings.insert((diagnostic.code, diagnostic.span)) {
                self.diagnostics.push(diagnostic);
            }
        }
        Some(checked)
    }
}

/// A query has no clauses in the model. Its props are revoked once every obligation has been met, as an effect's are.
fn as_statements(clauses: Vec<Clause>) -> Vec<Stmt> {
    let (mut asserts, mut revocations) = (Vec::new(), Vec::new());
    for clause in clauses {
        if let Clause::Spends(prop, obligation) = &clause {
            revocations.push(Stmt { kind: StmtKind::Revoke(*prop), span: obligation.condition.span });
        }
        if let Clause::Needs(obligation) | Clause::Spends(_, obligation) = clause {
            asserts.push(Stmt { span: obligation.condition.span, kind: StmtKind::Assert(obligation) });
        }
    }
    asserts.append(&mut revocations);
    asserts
}
