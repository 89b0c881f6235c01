//! When a caller may read a host's error.
//!
//! An error can hold whatever an answer can. If the step would have noted the read in its data, or would have
//! shown only a part of the answer, then quoting the error would go round the machine's rules.

use vsm_core::eval::RefusalCode;
use vsm_core::footprint::Footprint;
use vsm_core::model::{Expr, ExprKind, LocalId, Stmt, StmtKind, TransitionId};
use vsm_core::show::visible;
use vsm_core::{Machine, Type};

use super::hosting::{FailureKind, HostFailure};
use super::report::{Outcome, Refused};
use super::versions::Version;
use crate::host::result_type;

/// A failure of the query or effect `name` in a step, as one caller is told it.
pub(super) struct Disclosure<'d> {
    name: &'d str,
    failure: &'d HostFailure,
    is_quoted: bool,
}

impl<'d> Disclosure<'d> {
    pub fn new(
        version: &Version,
        step: TransitionId,
        name: &'d str,
        failure: &'d HostFailure,
        shows_hidden: bool,
    ) -> Self {
        let is_passed_on =
            || !version.footprint(step).changes_data() && Self::shows_answer(version, step, name, failure);
        Self { name, failure, is_quoted: shows_hidden || is_passed_on() }
    }

    /// For an effect that counts as done. The step's data has noted it, just as it would have a success.
    /// A report-only gate holds back no more than this either.
    pub fn of_counted(
        version: &Version,
        step: TransitionId,
        name: &'d str,
        failure: &'d HostFailure,
        shows_hidden: bool,
    ) -> Self {
        Self { name, failure, is_quoted: shows_hidden || Self::shows_answer(version, step, name, failure) }
    }

    fn shows_answer(version: &Version, step: TransitionId, name: &str, failure: &HostFailure) -> bool {
        failure.kind != FailureKind::Misfit
            && !version.footprint(step).reads_hidden(&version.machine)
            && passes_whole(&version.machine, step, name)
    }

    /// The host's own error, which may be empty, if the caller may read it.
    pub fn host_error(&self) -> Option<String> {
        (self.is_quoted && self.failure.is_hosts_own())
            .then(|| self.failure.cause.quote.clone().unwrap_or_default())
    }

    /// The cause, with the host's words if the caller may read them.
    pub fn cause(&self) -> String {
        match self.withheld() {
            Some(_) => {
                format!(
                    "{}; an operator can read its words in the journal",
                    visible(&self.failure.cause.summary)
                )
            }
            None => visible(&self.failure.cause.to_string()),
        }
    }

    /// The host's words, if the journal is the only place for them.
    pub fn withheld(&self) -> Option<&str> {
        self.failure.cause.quote.as_deref().filter(|_| !self.is_quoted)
    }

    /// What a step that went through its effect's `catch` gives as `failed`. A `catch` that replies with the error
    /// has passed it on.
    pub fn caught(&self, machine: &Machine, step: TransitionId, error: String) -> String {
        let mut is_read = false;
        Stmt::walk(&machine[step].body, &mut |stmt| {
            let StmtKind::Run { effect, catch: Some(catch), .. } = &stmt.kind else { return };
            Stmt::walk(&catch.body, &mut |inner| {
                is_read |= machine[*effect].name == self.name
                    && match inner.kind {
                        StmtKind::PassOn(error) => error == catch.error,
                        StmtKind::Reply(_) => reads(inner, catch.error),
                        _ => false,
                    };
            });
        });
        if is_read || self.withheld().is_none() { error } else { self.cause() }
    }

    /// For a query, or an effect that did not happen.
    pub fn refusal(&self, is_effect: bool) -> Outcome {
        let (name, is_hosts_own) = (self.name, self.failure.is_hosts_own());
        let host_error = self.host_error();
        let words = host_error.as_deref().filter(|words| !words.is_empty());
        let cause = words.map_or_else(|| self.cause(), visible);
        let (code, message) = match (is_effect, is_hosts_own) {
            (true, true) if words.is_some() => (RefusalCode::EffectFailed, cause),
            (true, true) => (RefusalCode::EffectFailed, format!("`{name}` failed: {cause}")),
            (true, false) => (RefusalCode::HostError, format!("`{name}` could not be sent: {cause}")),
            (false, _) => (RefusalCode::HostError, format!("`{name}` failed: {cause}")),
        };
        Outcome::Refused(Refused { code, message, person: None, host_error, rule: None })
    }
}

/// Whether every answer that `name` gives in the step goes straight into its reply, with nothing left out.
pub(super) fn passes_whole(machine: &Machine, step: TransitionId, name: &str) -> bool {
    let Some(ty) = result_type(machine, name) else { return true };
    let mut statements = Vec::new();
    Stmt::walk(&machine[step].body, &mut |stmt| statements.push(stmt));
    let is_called = |expr: &Expr| {
        Footprint::of_expression(machine, expr).queries.iter().any(|&id| machine[id].name == name)
    };
    let is_call = |expr: &Expr| {
        matches!(&unconverted(expr).kind, ExprKind::Query(_, arguments) if !arguments.iter().any(is_called))
            && is_called(expr)
    };
    let catches = |expr: &Expr| matches!(expr.kind, ExprKind::Query(id, _) if machine[id].catches());
    let hands_on = |body: &[Stmt]| body.iter().any(|stmt| matches!(stmt.kind, StmtKind::PassOn(_)));
    let (mut is_passed, mut is_replied) = (false, false);
    for stmt in &statements {
        let replies = |local: LocalId| {
            let uses = uses_of(&statements, local);
            let is_whole =
                |stmt: &&Stmt| matches!(&stmt.kind, StmtKind::Reply(expr) if as_local(expr).is_some());
            !uses.is_empty() && uses.iter().all(is_whole)
        };
        match &stmt.kind {
            StmtKind::Reply(expr) if is_call(expr) => {
                is_replied = true;
                continue;
            }
            StmtKind::Let(local, expr) if is_call(expr) && replies(*local) => {}
            StmtKind::Run { effect, result, .. }
                if machine[*effect].name == name && result.is_some_and(replies) => {}
            StmtKind::Run { effect, .. } if machine[*effect].name == name => return false,
            // A query's `catch` that hands the error on keeps nothing back.
            StmtKind::Match(expr, arms)
                if is_call(expr) && catches(expr) && arms.iter().any(|arm| hands_on(&arm.body)) =>
            {
                continue;
            }
            // A branch that neither replies nor ends the step only changes data.
            StmtKind::If(..) | StmtKind::Match(..) | StmtKind::For(..)
                if !steers_reply(stmt) && !stmt.expressions().into_iter().any(is_called) =>
            {
                continue;
            }
            // A later guard or branch might have kept the answer back.
            StmtKind::Require { .. }
            | StmtKind::LetElse { .. }
            | StmtKind::Confirm(..)
            | StmtKind::If(..)
            | StmtKind::Match(..)
            | StmtKind::For(..)
                if is_passed =>
            {
                return false;
            }
            StmtKind::Require { .. } | StmtKind::LetElse { .. } | StmtKind::Confirm(..) if is_replied => {
                return false;
            }
            _ if stmt.expressions().into_iter().any(is_called) => return false,
            _ => continue,
        }
        is_passed = true;
    }
    (is_passed || is_replied) && !leaves_out_members(ty)
}

fn steers_reply(branch: &Stmt) -> bool {
    let mut steers = false;
    Stmt::walk(std::slice::from_ref(branch), &mut |stmt| {
        steers |= matches!(stmt.kind, StmtKind::Reply(_) | StmtKind::PassOn(_) | StmtKind::Goto(..));
    });
    steers
}

/// Whether `local` is read nowhere but in `reply` statements.
pub(super) fn only_replies_with(statements: &[&Stmt], local: LocalId) -> bool {
    uses_of(statements, local).iter().all(|stmt| matches!(stmt.kind, StmtKind::Reply(_)))
}

/// The statements that read `local`, under any name that a plain `let` gives it.
fn uses_of<'s>(statements: &[&'s Stmt], local: LocalId) -> Vec<&'s Stmt> {
    let (mut names, mut uses) = (vec![local], Vec::new());
    for &stmt in statements {
        match &stmt.kind {
            StmtKind::Let(name, value) if as_local(value).is_some_and(|id| names.contains(&id)) => {
                names.push(*name)
            }
            _ if names.iter().any(|&name| reads(stmt, name)) => uses.push(stmt),
            _ => {}
        }
    }
    uses
}

/// The local that an expression is, behind any conversion.
pub fn as_local(expr: &Expr) -> Option<LocalId> {
    if let ExprKind::Local(id) = unconverted(expr).kind { Some(id) } else { None }
}

fn reads(stmt: &Stmt, local: LocalId) -> bool {
    let mut is_read = false;
    for expr in stmt.expressions() {
        expr.walk(&mut |expr| is_read |= matches!(expr.kind, ExprKind::Local(id) if id == local));
    }
    is_read
}

pub(super) fn unconverted(expr: &Expr) -> &Expr {
    match &expr.kind {
        ExprKind::Fit(inner) | ExprKind::Widen(inner) | ExprKind::Some(inner) => unconverted(inner),
        _ => expr,
    }
}

/// A struct takes only the members that it declares.
fn leaves_out_members(ty: &Type) -> bool {
    match ty.base() {
        Type::Struct(_) => !ty.is_tool_result(),
        Type::Enum(declared) => declared.has_fields(),
        other => other.item().is_some_and(leaves_out_members),
    }
}
