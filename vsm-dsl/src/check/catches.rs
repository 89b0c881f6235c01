//! The `catch` of an effect or a query.

use std::sync::Arc;

use vsm_core::model::{Arm, Catch, Expr, ExprKind, LocalId, Pattern, Query, QueryId, StmtKind};
use vsm_core::types::TextType;
use vsm_core::{Span, Type};

use super::Checker;
use super::scope::Binding;
use crate::diagnostic::Code;
use crate::syntax::ast;

pub const ERROR: Type = Type::Text(TextType::ANY);

/// The `match` that runs `catch` if the query `id`, which is one for errors, gives one.
pub fn on_failure(id: QueryId, arguments: Vec<Expr>, Catch { error, body }: Catch, span: Span) -> StmtKind {
    let (kind, ty) = (ExprKind::Query(id, arguments), Type::Option(Arc::new(ERROR)));
    let failure = Arm { pattern: Pattern::Some(Box::new(Pattern::Bind(error))), guard: None, body };
    let success = Arm { pattern: Pattern::Any, guard: None, body: Vec::new() };
    StmtKind::Match(Expr { kind, ty, span }, vec![failure, success])
}

impl<'a> Checker<'a> {
    pub(super) fn catch(
        &mut self,
        error: &'a ast::Name,
        body: &'a ast::Block,
        is_of_query: bool,
    ) -> Option<Catch> {
        self.capitalisation(error, "a local", false);
        let ((local, body), flow) = self.side(2, |checker| {
            let local = checker.bind(error, Some(ERROR));
            checker.scope.caught_errors.extend(local);
            (local, checker.block(body))
        });
        if !flow.has_ended {
            let what = if is_of_query { "a query" } else { "an effect" };
            let help = format!(
                "the rest of the body is for {what} that succeeded; end `catch` with `goto self;` or another target"
            );
            self.complain(Code::MissingGoto, error.span, "a path through this `catch` has no `goto`", help);
        }
        Some(Catch { error: local?, body })
    }

    /// The `match` that goes before `let r = value;`, and runs the `catch` if the query in `value` fails.
    pub(super) fn query_catch(
        &mut self,
        value: &Expr,
        error: &'a ast::Name,
        body: &'a ast::Block,
    ) -> Option<StmtKind> {
        let ExprKind::Query(declared, arguments) = &value.kind else {
            let message = format!("`{}` is not a query, so it cannot have a `catch`", self.quote(value.span));
            let help = "write `let answer = query(arguments) catch error { … };`, and go on from `answer`";
            return self.fail(Code::MisplacedStatement, value.span, message, help);
        };
        let id = self.error_query(*declared, value.span)?;
        Some(on_failure(id, arguments.clone(), self.catch(error, body, true)?, value.span))
    }

    /// The local that `written` names, if that is the error of a `catch`.
    pub(super) fn caught_error_named(&self, written: &ast::Expr) -> Option<LocalId> {
        let (Binding::Local(local), _) = self.scope.bindings.get(written.as_name()?.text.as_str())? else {
            return None;
        };
        self.scope.caught_errors.contains(local).then_some(*local)
    }

    /// Adds the query to the machine when it is first needed.
    pub(super) fn error_query(&mut self, declared: QueryId, span: Span) -> Option<QueryId> {
        if self.machine.error_query(declared).is_none() {
            let query = self.query(declared.index(), span)?;
            let result = Type::Option(Arc::new(ERROR));
            self.machine.query_errors.push(Query { result, error_of: Some(declared), ..query });
        }
        self.machine.error_query(declared)
    }
}
