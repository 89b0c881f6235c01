//! Puts the clauses of a query before each statement that asks it.
//!
//! A query stands within an expression, where nothing can refuse a call. So the statements that go before it
//! repeat the expression's branches, loops and calls. They reach the clauses exactly when it reaches the query.

use vsm_core::model::{
    Arm, Change, Clause, Expr, ExprKind, Fold, LocalId, Logic, Obligation, Pattern, Place, Root, Stmt,
    StmtKind, Template, TemplatePart,
};
use vsm_core::{Span, Type, Value};

use super::Checker;
use super::contracts::clause_expressions;
use super::convert::wrap;
use super::copies::{Renaming, locals_read};
use super::expressions::literal;
use crate::Code;

/// The depth of evaluation that a block of statements costs.
const BLOCK_DEPTH: usize = 2;

impl Checker<'_> {
    /// It needs a model without errors.
    pub(super) fn insert_query_checks(&mut self) {
        if self.query_contracts.is_empty() {
            return;
        }
        for position in 0..self.machine.transitions.len() {
            let mut body = std::mem::take(&mut self.machine.transitions[position].body);
            self.insert_checks(&mut body, 0);
            self.machine.transitions[position].body = body;
        }
        self.scope.flow.depth = 0;
    }

    fn insert_checks(&mut self, block: &mut Vec<Stmt>, depth: usize) -> Option<()> {
        let mut is_checked = false;
        for mut stmt in std::mem::take(block) {
            if !is_checked {
                let mut checks = self.checks_of_statement(&stmt)?;
                self.afford_block(&mut checks, depth)?;
                block.append(&mut checks);
            }
            // The `let` after a `catch` asks the same again.
            is_checked = self.machine.caught_query(&stmt).is_some();
            inner_blocks(&mut stmt)
                .into_iter()
                .try_for_each(|it| self.insert_checks(it, depth + BLOCK_DEPTH))?;
            block.push(stmt);
        }
        Some(())
    }

    fn afford_block(&mut self, block: &mut [Stmt], depth: usize) -> Option<()> {
        for stmt in block {
            self.scope.flow.depth = depth;
            for expr in stmt.expressions() {
                let claim = self.facts(expr)?.every;
                // A store visits only some keys, so nothing but a property may depend on all of them.
                if let Some(span) = claim.filter(|_| !matches!(stmt.kind, StmtKind::Assert(_))) {
                    let message =
                        "this claim about every key decides whether a query that has clauses is asked";
                    return self.fail(Code::OpenKeys, span, message, "put the query before the claim");
                }
            }
            inner_blocks(stmt).into_iter().try_for_each(|it| self.afford_block(it, depth + BLOCK_DEPTH))?;
        }
        Some(())
    }

    fn has_checks(&self, expr: &Expr) -> bool {
        let mut found = false;
        expr.walk(&mut |part| {
            found |= match part.kind {
                ExprKind::Query(id, _) => self.query_contracts.contains_key(&self.machine.declared_query(id)),
                ExprKind::Call(id, _) => self.function_facts[id.index()].contract.is_some(),
                _ => false,
            }
        });
        found
    }

    /// For the statement's own expressions, and not for the blocks within it.
    fn checks_of_statement(&mut self, stmt: &Stmt) -> Option<Vec<Stmt>> {
        match &stmt.kind {
            StmtKind::Require { condition, message } => {
                let on_refusal = self.checks_of_all(message.values())?;
                self.checks_of_fork(condition, Vec::new(), on_refusal)
            }
            StmtKind::LetElse { pattern, value, message } => {
                let (mut checks, on_refusal) =
                    (self.checks_of(value)?, self.checks_of_all(message.values())?);
                if !on_refusal.is_empty() {
                    let arms = vec![arm(pattern.clone(), Vec::new()), arm(Pattern::Any, on_refusal)];
                    checks.push(statement(StmtKind::Match(self.plain_copy(value)?, arms), value.span));
                }
                Some(checks)
            }
            StmtKind::Match(subject, arms) => self.checks_of_match(subject, arms, |_| None),
            StmtKind::Run { effect, arguments, .. } => {
                let mut checks = self.checks_of_all(arguments)?;
                let effect = &self.machine[*effect];
                let asks =
                    |clause: &Clause| clause_expressions(clause).into_iter().any(|it| self.has_checks(it));
                let Some(last) = effect.clauses.iter().rposition(asks) else { return Some(checks) };
                let parameters: Vec<_> = effect.parameters.iter().map(|parameter| parameter.local).collect();
                let clauses = effect.clauses[..=last].to_vec();
                // The `run` applies the clauses itself. One is repeated here only if a later query depends on it.
                checks.extend(self.clauses_as_statements(&clauses, &parameters, arguments, last)?);
                Some(checks)
            }
            _ => self.checks_of_all(stmt.expressions()),
        }
    }

    fn checks_of_all<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> Option<Vec<Stmt>> {
        let mut checks = Vec::new();
        for expr in exprs {
            checks.extend(self.checks_of(expr)?);
        }
        Some(checks)
    }

    fn checks_of(&mut self, expr: &Expr) -> Option<Vec<Stmt>> {
        if !self.has_checks(expr) {
            return Some(Vec::new());
        }
        match &expr.kind {
            ExprKind::Logic(logic, left, right) => match (logic, self.checks_of(right)?) {
                (Logic::Or, checks) => self.checks_of_fork(left, Vec::new(), checks),
                (Logic::And | Logic::Implies, checks) => self.checks_of_fork(left, checks, Vec::new()),
            },
            ExprKind::If(condition, then, otherwise) => {
                let (then, otherwise) = (self.checks_of(then)?, self.checks_of(otherwise)?);
                self.checks_of_fork(condition, then, otherwise)
            }
            ExprKind::Match(subject, arms) => self.checks_of_match(subject, arms, |body| Some(body)),
            ExprKind::Block(lets, value) => self.checks_of_block(lets, value),
            ExprKind::Fold { fold, collection, item, body } => {
                self.checks_of_fold(*fold, collection, *item, body)
            }
            ExprKind::Call(id, arguments) => {
                let mut checks = self.checks_of_all(arguments)?;
                if self.function_facts[id.index()].contract.is_some() {
                    let function = self.machine[*id].clone();
                    let renaming =
                        self.bind_arguments(&function.parameters, arguments, [&function.body], &mut checks)?;
                    let body = self.copy(&function.body, &renaming)?;
                    checks.extend(self.checks_of(&body)?);
                }
                Some(checks)
            }
            ExprKind::Query(id, arguments) => {
                let mut checks = self.checks_of_all(arguments)?;
                if let Some(contract) = self.query_contracts.get(&self.machine.declared_query(*id)).cloned() {
                    let (clauses, parameters) = (&contract.clauses, &contract.parameters);
                    checks.extend(self.clauses_as_statements(
                        clauses,
                        parameters,
                        arguments,
                        clauses.len(),
                    )?);
                }
                Some(checks)
            }
            // Every other kind of expression evaluates all its operands.
            _ => self.checks_of_all(expr.operands()),
        }
    }

    /// The checks within each of `clauses`, and after those of the first `applied`, the clause itself.
    fn clauses_as_statements(
        &mut self,
        clauses: &[Clause],
        parameters: &[LocalId],
        arguments: &[Expr],
        applied: usize,
    ) -> Option<Vec<Stmt>> {
        let mut checks = Vec::new();
        let readers = clauses.iter().flat_map(clause_expressions);
        let renaming = self.bind_arguments(parameters, arguments, readers, &mut checks)?;
        for (position, clause) in clauses.iter().enumerate() {
            let stmt = self.clause_as_statement(clause, &renaming)?;
            checks.extend(self.checks_of_statement(&stmt)?);
            checks.extend((position < applied).then_some(stmt));
        }
        Some(checks)
    }

    fn clause_as_statement(&mut self, clause: &Clause, renaming: &Renaming) -> Option<Stmt> {
        Some(match clause {
            Clause::Require { condition, message } => {
                let parts = self.each(&message.parts, |checker, part| match part {
                    TemplatePart::Value(value) => checker.copy(value, renaming).map(TemplatePart::Value),
                    text => Some(text.clone()),
                })?;
                let kind = StmtKind::Require {
                    condition: self.copy(condition, renaming)?,
                    message: Template { parts },
                };
                statement(kind, condition.span)
            }
            Clause::Needs(Obligation { condition, property })
            | Clause::Spends(_, Obligation { condition, property }) => {
                let obligation =
                    Obligation { condition: self.copy(condition, renaming)?, property: *property };
                statement(StmtKind::Assert(obligation), condition.span)
            }
        })
    }

    /// Gives a local of its own to each argument that `readers` read.
    fn bind_arguments<'e>(
        &mut self,
        parameters: &[LocalId],
        arguments: &[Expr],
        readers: impl IntoIterator<Item = &'e Expr>,
        checks: &mut Vec<Stmt>,
    ) -> Option<Renaming> {
        let (read, mut renaming) = (locals_read(readers), Renaming::new());
        for (&parameter, argument) in parameters.iter().zip(arguments).filter(|(it, _)| read.contains(it)) {
            let local = match argument.kind {
                // A secret is never copied.
                ExprKind::Local(secret) if matches!(argument.ty.base(), Type::Secret) => secret,
                _ => {
                    let local = self.local_like(parameter);
                    checks.push(statement(StmtKind::Let(local, self.plain_copy(argument)?), argument.span));
                    local
                }
            };
            renaming.insert(parameter, local);
        }
        Some(renaming)
    }

    /// Those of the condition, and then those of the side that it chooses.
    fn checks_of_fork(
        &mut self,
        condition: &Expr,
        then: Vec<Stmt>,
        otherwise: Vec<Stmt>,
    ) -> Option<Vec<Stmt>> {
        let mut checks = self.checks_of(condition)?;
        let kind = match (then.is_empty(), otherwise.is_empty()) {
            (true, true) => return Some(checks),
            (true, false) => {
                StmtKind::If(wrap(ExprKind::Not, self.plain_copy(condition)?, Type::Bool), otherwise, then)
            }
            (false, _) => StmtKind::If(self.plain_copy(condition)?, then, otherwise),
        };
        checks.push(statement(kind, condition.span));
        Some(checks)
    }

    /// `value` gives an arm's body if that is an expression.
    fn checks_of_match<Body>(
        &mut self,
        subject: &Expr,
        arms: &[Arm<Body>],
        value: impl Fn(&Body) -> Option<&Expr>,
    ) -> Option<Vec<Stmt>> {
        let mut checks = self.checks_of(subject)?;
        // A guard is evaluated if its pattern matches and no earlier arm is taken.
        for (position, own) in arms.iter().enumerate() {
            let of_guard = self.checks_of_all(&own.guard)?;
            if !of_guard.is_empty() {
                let mut copies = self.empty_arms(&arms[..position], subject.span)?;
                copies.push(arm(own.pattern.clone(), of_guard));
                if !matches!(own.pattern, Pattern::Any | Pattern::Bind(_)) {
                    copies.push(arm(Pattern::Any, Vec::new()));
                }
                checks.push(statement(StmtKind::Match(self.plain_copy(subject)?, copies), subject.span));
            }
        }
        let bodies = self.each(arms, |checker, own| checker.checks_of_all(value(&own.body)))?;
        if bodies.iter().any(|body| !body.is_empty()) {
            let heads = self.empty_arms(arms, subject.span)?.into_iter();
            let copies = heads.zip(bodies).map(|(head, body)| Arm { body, ..head }).collect();
            checks.push(statement(StmtKind::Match(self.plain_copy(subject)?, copies), subject.span));
        }
        Some(checks)
    }

    fn empty_arms<Body>(&mut self, arms: &[Arm<Body>], span: Span) -> Option<Vec<Arm<Vec<Stmt>>>> {
        self.count_copied(arms.len(), span)?;
        self.each(arms, |checker, own| {
            let guard = own.guard.as_ref().map_or(Some(None), |guard| checker.plain_copy(guard).map(Some))?;
            Some(Arm { pattern: own.pattern.clone(), guard, body: Vec::new() })
        })
    }

    fn checks_of_block(&mut self, lets: &[(LocalId, Expr)], value: &Expr) -> Option<Vec<Stmt>> {
        let parts: Vec<_> = lets.iter().map(|(_, bound)| bound).chain([value]).collect();
        let last = parts.iter().rposition(|part| self.has_checks(part)).unwrap_or_default();
        let (mut checks, mut renaming) = (Vec::new(), Renaming::new());
        for (original, bound) in &lets[..last] {
            let (local, bound) = (self.local_like(*original), self.copy(bound, &renaming)?);
            checks.extend(self.checks_of(&bound)?);
            checks.push(Stmt { span: bound.span, kind: StmtKind::Let(local, bound) });
            renaming.insert(*original, local);
        }
        let last = self.copy(parts[last], &renaming)?;
        checks.extend(self.checks_of(&last)?);
        Some(checks)
    }

    fn checks_of_fold(
        &mut self,
        fold: Fold,
        collection: &Expr,
        item: LocalId,
        body: &Expr,
    ) -> Option<Vec<Stmt>> {
        let (mut checks, mut round, span) = (self.checks_of(collection)?, self.checks_of(body)?, body.span);
        if round.is_empty() {
            return Some(checks);
        }
        // These stop at the first item that decides them.
        if matches!(fold, Fold::All | Fold::Any | Fold::Find) {
            let goes_on = self.hidden_local("goes_on", span, Type::Bool);
            self.machine.locals[goes_on.index()].is_mutable = true;
            checks
                .push(statement(StmtKind::Let(goes_on, literal(Value::Bool(true), Type::Bool, span)), span));
            let verdict = self.plain_copy(body)?;
            let verdict = if fold == Fold::All { verdict } else { wrap(ExprKind::Not, verdict, Type::Bool) };
            let place = Place { root: Root::Local(goes_on), path: Vec::new() };
            round.push(statement(StmtKind::Change(place, Change::Assign(verdict)), span));
            round = vec![statement(StmtKind::If(self.read_local(goes_on, span), round, Vec::new()), span)];
        }
        checks.push(statement(StmtKind::For(item, self.plain_copy(collection)?, round), collection.span));
        Some(checks)
    }

    fn plain_copy(&mut self, expr: &Expr) -> Option<Expr> {
        self.copy(expr, &Renaming::new())
    }
}

fn statement(kind: StmtKind, span: Span) -> Stmt {
    Stmt { kind, span }
}

fn arm(pattern: Pattern, body: Vec<Stmt>) -> Arm<Vec<Stmt>> {
    Arm { pattern, guard: None, body }
}

fn inner_blocks(stmt: &mut Stmt) -> Vec<&mut Vec<Stmt>> {
    match &mut stmt.kind {
        StmtKind::If(_, then, otherwise) => vec![then, otherwise],
        StmtKind::Match(_, arms) => arms.iter_mut().map(|arm| &mut arm.body).collect(),
        StmtKind::For(_, _, body) => vec![body],
        StmtKind::Run { catch: Some(catch), .. } => vec![&mut catch.body],
        _ => Vec::new(),
    }
}
