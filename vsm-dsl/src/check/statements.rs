//! The statements of a body, and of an effect's `then`.

use vsm_core::model::{Access, Change, Expr, ExprKind, Place, PropertyKind, Root, Stmt, StmtKind, Template};
use vsm_core::{Span, Type};

use super::Checker;
use super::branches::Bound;
use super::convert::describe;
use super::facts::Site;
use super::methods::UPDATES;
use crate::diagnostic::{Code, Diagnostic, closest};
use crate::syntax::ast::{self, ExprKind as Written, StatementKind};

impl<'a> Checker<'a> {
    pub(super) fn block(&mut self, block: &'a ast::Block) -> Vec<Stmt> {
        self.in_inner_scope(|checker| checker.statements(&block.statements))
    }

    /// Leaves out the statements that have errors.
    pub(super) fn statements(&mut self, written: &'a [ast::Statement]) -> Vec<Stmt> {
        let (mut block, mut may_warn) = (Vec::new(), !self.scope.flow.has_ended);
        let earlier = self.diagnostics.len();
        for statement in written {
            if self.scope.flow.has_ended && std::mem::take(&mut may_warn) && self.diagnostics.len() == earlier
            {
                let warning =
                    Diagnostic::new(Code::UnreachableCode, statement.span, "this statement is never reached");
                self.warn(warning.with_help("a `goto` ends the step; move this before it, or remove it"));
            }
            let kind = self.statement(statement, &mut block);
            block.extend(kind.map(|kind| Stmt { kind, span: statement.span }));
        }
        block
    }

    /// A statement that becomes several, or a block of them, puts those in `block` itself.
    fn statement(&mut self, statement: &'a ast::Statement, block: &mut Vec<Stmt>) -> Option<StmtKind> {
        let span = statement.span;
        if let Some(word) = barred_from_then(&statement.kind).filter(|_| self.scope.header.is_none()) {
            let help = "`then` has assignments, collection updates, `let`, `if`, `establish` and `revoke`";
            return self.fail(Code::MisplacedStatement, span, format!("`{word}` cannot go in `then`"), help);
        }
        match &statement.kind {
            StatementKind::Let(written) => self.let_statement(written, span, block),
            StatementKind::Require(requirement) => {
                self.before_run(span, "`require`");
                self.requirement(requirement, Site::Body)
                    .map(|(condition, message)| StmtKind::Require { condition, message })
            }
            StatementKind::Assign { place, operator, value } => self.assignment(place, *operator, value),
            StatementKind::For { pattern, collection, body } => self.for_statement(pattern, collection, body),
            StatementKind::Establish(call) => self.establish(call),
            StatementKind::Revoke(name) => Some(StmtKind::Revoke(self.prop_named(name)?.0)),
            StatementKind::Confirm(role, text) => self.confirm(role.as_ref(), text, span),
            StatementKind::Reply(value) => match self.caught_error_named(value) {
                // Whether the error is the reply as well depends on the other replies, and is decided after them.
                Some(error) => {
                    block.push(Stmt { kind: StmtKind::PassOn(error), span });
                    self.expr(value, None).map(StmtKind::Reply)
                }
                None => self.reply(value, span, block),
            },
            StatementKind::Assert(condition) => {
                let condition = self.condition(condition, Site::Assert)?;
                Some(StmtKind::Assert(self.obligation(PropertyKind::Assert, condition)))
            }
            StatementKind::Goto { target, fields } => self.goto(target, fields, span),
            StatementKind::Expr { expr, has_semicolon } => match &expr.kind {
                Written::If(branches, otherwise) => {
                    block.extend(self.if_statement(branches, otherwise.as_ref(), span)?);
                    None
                }
                Written::Block(inner) => {
                    block.extend(self.block(inner));
                    None
                }
                Written::Match(subject, arms) => self.match_statement(subject, arms),
                Written::Run(run) => self.run(run, false, span, block).and(None),
                Written::Method(receiver, name, arguments) if UPDATES.contains(&name.text.as_str()) => {
                    if !has_semicolon {
                        self.complain(
                            Code::Syntax,
                            Span { start: span.end, ..span },
                            "expected `;` after this statement",
                            "add `;`",
                        );
                    }
                    self.update(receiver, name, arguments)
                }
                _ => self.unused_value(expr),
            },
        }
    }

    fn unused_value(&mut self, written: &'a ast::Expr) -> Option<StmtKind> {
        let near =
            if let Written::Method(_, name, _) = &written.kind { closest(&name.text, UPDATES) } else { None };
        if near.is_none() {
            self.expr(written, None)?;
        }
        let help = near.map_or_else(
            || "assign it with `=`, or put `require`, `assert` or `reply` before it".to_owned(),
            |near| format!("did you mean `{near}`?"),
        );
        self.fail(Code::MisplacedStatement, written.span, "this value is not used", help)
    }

    fn let_statement(
        &mut self,
        written: &'a ast::Let,
        span: Span,
        block: &mut Vec<Stmt>,
    ) -> Option<StmtKind> {
        // The message is checked first, since the pattern's names have no values when it is shown.
        let message = written.otherwise.as_ref().map(|message| self.template(message, Site::Shown));
        let binding = self.let_binding(written, |checker, hint| {
            if let Some((error, body)) = &written.catch {
                let value = checker.expr(&written.value, hint)?;
                block.push(Stmt { kind: checker.query_catch(&value, error, body)?, span });
                return Some(value);
            }
            let Written::Run(run) = &written.value.kind else { return checker.expr(&written.value, hint) };
            checker.result_of_run(run, span, block)
        });
        if written.otherwise.is_some() {
            self.before_run(span, "`let … else`");
        }
        let (bound, value) = binding?;
        let value = self.admit(value, Site::Body)?;
        Some(match bound {
            Bound::Local(local) => {
                self.note_allow_lists(local, &value);
                StmtKind::Let(local, value)
            }
            // A pattern without an `else` covers every value, so its message is never shown.
            Bound::Pattern(pattern) => StmtKind::LetElse {
                pattern,
                value,
                message: message.unwrap_or_else(|| Some(Template::default()))?,
            },
        })
    }

    /// Puts the `run` in `block`, and gives what reads its result.
    fn result_of_run(&mut self, run: &'a ast::Run, span: Span, block: &mut Vec<Stmt>) -> Option<Expr> {
        let result = self.run(run, true, span, block)?;
        Some(self.read_local(result?, run.call.span))
    }

    pub(super) fn requirement(
        &mut self,
        written: &'a ast::Requirement,
        site: Site,
    ) -> Option<(Expr, Template)> {
        let condition = self.condition(&written.condition, site).inspect(|it| self.warn_of_deny_lists(it));
        let message = match &written.message {
            Some(message) => {
                self.template(message, if site == Site::Header { Site::HeaderMessage } else { Site::Shown })?
            }
            None => Template::plain(format!(
                "`{}` does not hold",
                self.machine.sources.quote(written.condition.span)
            )),
        };
        Some((condition?, message))
    }

    fn establish(&mut self, call: &'a ast::Call) -> Option<StmtKind> {
        let (id, prop) = self.prop_named(&call.name)?;
        self.scope.established.push((id, call.span));
        self.require_role(id, call.span, None);
        let types: Vec<_> = prop.parameters.into_iter().map(|parameter| parameter.ty).collect();
        let arguments = self.arguments(&call.name, prop.span, &types, &call.arguments)?;
        Some(StmtKind::Establish(id, self.admit_all(arguments)?))
    }

    fn reply(&mut self, written: &'a ast::Expr, span: Span, block: &mut Vec<Stmt>) -> Option<StmtKind> {
        let value = match &written.kind {
            Written::Run(run) => self.result_of_run(run, span, block),
            _ => self.expr(written, Some(&self.scope.reply.clone().unwrap_or(Type::Never))),
        }?;
        // It is read only now, since the `catch` of a `run` may have replies too.
        let so_far = self.scope.reply.clone().unwrap_or(Type::Never);
        if super::convert::join(&so_far, &value.ty).is_err() {
            return self.mismatch(
                &value,
                &describe(&so_far),
                "all the replies of a transition have one type",
            );
        }
        let joined = self.meet(&value, &so_far)?;
        self.scope.reply = Some(self.within_limits(joined, value.span)?);
        self.admit(value, Site::Shown).map(StmtKind::Reply)
    }

    fn assignment(
        &mut self,
        written: &'a ast::Expr,
        operator: Option<ast::Operator>,
        value: &'a ast::Expr,
    ) -> Option<StmtKind> {
        let Some((place, current)) = self.place(written, operator.is_none()) else {
            if !self.wants_hint(value) {
                self.expr(value, None);
            }
            return None;
        };
        let ty = current.ty.clone();
        if ty.is_for_variables() && operator.is_none() {
            return self.reset(place, &ty, value).map(|(place, change)| StmtKind::Change(place, change));
        }
        let value = match operator {
            None => self.expr(value, Some(&ty)),
            Some(operator) => self.expr(value, None).and_then(|value| self.operate(operator, current, value)),
        };
        let value =
            value.and_then(|value| self.convert(value, &ty)).and_then(|value| self.admit(value, Site::Body));
        if let Root::Variable(id) = place.root {
            self.scope.flow.unassigned.remove(&id);
        }
        Some(StmtKind::Change(place, Change::Assign(value?)))
    }

    fn update(
        &mut self,
        receiver: &'a ast::Expr,
        name: &ast::Name,
        arguments: &'a [ast::Expr],
    ) -> Option<StmtKind> {
        let (place, current) = self.place(receiver, false)?;
        let operand = |checker: &mut Self, check: &dyn Fn(&mut Self, &'a ast::Expr) -> Option<Expr>| {
            let [argument] = checker.exactly_so_many(name, arguments)?;
            let argument = check(checker, argument)?;
            checker.admit(argument, Site::Body)
        };
        let change = match (name.text.as_str(), current.ty.base()) {
            ("clear", ty) if ty.is_for_variables() => {
                let [] = self.exactly_so_many(name, arguments)?;
                let (place, change) = self.clearing(place, ty, receiver.span);
                return Some(StmtKind::Change(place, change));
            }
            (text @ ("insert" | "remove"), Type::Open(open)) if open.is_set || text == "remove" => {
                let [key] = self.exactly_so_many(name, arguments)?;
                let (place, change) = self.change_entry(place, &current, text == "insert", key)?;
                return Some(StmtKind::Change(place, change));
            }
            ("add", Type::Tally(tally)) => {
                Change::Add(operand(self, &|checker, it| checker.converted(it, &tally.amount))?)
            }
            ("push", Type::List { item, .. }) => {
                Change::Push(operand(self, &|checker, it| checker.converted(it, item))?)
            }
            ("remove", Type::List { .. }) => {
                Change::RemoveAt(operand(self, &|checker, it| Some(checker.integer(it)?.0))?)
            }
            ("insert", Type::Set(key)) => {
                Change::Insert(operand(self, &|checker, it| checker.converted(it, key))?)
            }
            ("remove", Type::Set(key)) => Change::Remove(operand(self, &|checker, it| checker.key(it, key))?),
            ("clear", Type::List { .. } | Type::Set(_)) => {
                self.exactly_so_many(name, arguments).map(|[]| Change::Clear)?
            }
            (text, _) => {
                let help = "a list has `push`, `remove` and `clear`; a set `insert`, `remove` and `clear`; a map `m[key] = value;`; a tally `add` and `clear`";
                return self.fail(
                    Code::UnknownName,
                    name.span,
                    format!("{} has no method `{text}`", describe(&current.ty)),
                    help,
                );
            }
        };
        Some(StmtKind::Change(place, change))
    }

    /// The place, and the expression that reads it.
    fn place(&mut self, written: &'a ast::Expr, is_overwritten: bool) -> Option<(Place, Expr)> {
        let mut current = self.expr(written, None)?;
        if current.ty.is_for_variables() {
            if let ExprKind::Entry(_, key) | ExprKind::Index(_, key) = &current.kind {
                self.admit(Expr::clone(key), Site::Body)?;
            }
        } else if !(is_overwritten && matches!(current.kind, ExprKind::Variable(_))) {
            current = self.admit(current, Site::Body)?;
        }
        let (mut path, mut part) = (Vec::new(), &current);
        while let ExprKind::Member(base, _) | ExprKind::Index(base, _) = &part.kind {
            match &part.kind {
                ExprKind::Member(_, position) => path.insert(0, Access::Member(*position)),
                _ => path.insert(0, Access::Index(part.operands().pop()?.clone())),
            }
            part = base;
        }
        let is_start = self.scope.header.as_ref().is_some_and(|header| header.is_start);
        let root = match part.kind {
            ExprKind::Entry(id, ref key)
                if !self.variable(id.index(), part.span)?.field.ty.as_open()?.is_set =>
            {
                path.insert(0, Access::Entry(Expr::clone(key)));
                Ok(Root::Variable(id))
            }
            ExprKind::Variable(id) if !is_start && self.variable(id.index(), part.span)?.is_key => {
                Err("a `#[key]` names the instance, so only `start` assigns it")
            }
            ExprKind::Variable(id) => Ok(Root::Variable(id)),
            ExprKind::Field(id) => Ok(Root::Field(id)),
            ExprKind::Local(id) if self.machine[id].is_mutable => Ok(Root::Local(id)),
            ExprKind::Local(_) => {
                Err("a parameter or a plain `let` keeps its value; use `let mut name: Type = …;`")
            }
            ExprKind::Established(..) => Err("a prop is changed by `establish` and `revoke`"),
            _ => Err("only variables, the source state's fields and `let mut` names change"),
        };
        match root {
            Ok(root) => Some((Place { root, path }, current)),
            Err(help) => self.fail(
                Code::NotAssignable,
                part.span,
                format!("`{}` cannot be changed here", self.quote(part.span)),
                help,
            ),
        }
    }
}

/// The statement's word, if `then` does not allow it. What refuses or runs is reported where it is checked.
fn barred_from_then(statement: &StatementKind) -> Option<&'static str> {
    match statement {
        StatementKind::For { .. } => Some("for"),
        StatementKind::Reply(_) => Some("reply"),
        StatementKind::Assert(_) => Some("assert"),
        StatementKind::Goto { .. } => Some("goto"),
        StatementKind::Expr { expr: ast::Expr { kind: Written::Match(..), .. }, .. } => Some("match"),
        _ => None,
    }
}
