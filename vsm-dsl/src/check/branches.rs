//! `if`, `match` and blocks that give a value, and what they share with their statement forms.

use vsm_core::model::{Arm, Expr, ExprKind, LocalId, Pattern};
use vsm_core::{Span, Type, Value};

use super::Checker;
use super::expressions::literal;
use crate::diagnostic::Code;
use crate::syntax::ast::{self, PatternKind, StatementKind};

/// The test of an `if`, or the subject and pattern of an `if let`.
pub type Test = (Expr, Option<Pattern>);

/// One step of a ladder, folded into the model's two-way `if` or its `match`.
pub enum Fork<Body> {
    If(Expr, Body, Body),
    Match(Expr, Vec<Arm<Body>>),
}

/// A longer ladder of plain conditions becomes one `match` with guards, whose length costs no depth.
const LONGEST_NESTED_LADDER: usize = 8;

pub fn is_flat(branches: &[ast::Branch]) -> bool {
    branches.len() > LONGEST_NESTED_LADDER && branches.iter().all(|branch| branch.pattern.is_none())
}

pub fn fold_ladder<Body>(
    rungs: Vec<(Test, Body)>,
    last: Body,
    is_flat: bool,
    span: Span,
    build: impl Fn(Fork<Body>) -> Body,
) -> Body {
    let arm = |pattern, guard, body| Arm { pattern, guard, body };
    if is_flat {
        let arms = rungs.into_iter().map(|((condition, _), body)| arm(Pattern::Any, Some(condition), body));
        let arms = arms.chain([arm(Pattern::Any, None, last)]).collect();
        return build(Fork::Match(literal(Value::Bool(true), Type::Bool, span), arms));
    }
    rungs.into_iter().rev().fold(last, |otherwise, ((subject, pattern), body)| match pattern {
        None => build(Fork::If(subject, body, otherwise)),
        Some(pattern) => {
            build(Fork::Match(subject, vec![arm(pattern, None, body), arm(Pattern::Any, None, otherwise)]))
        }
    })
}

/// What a `let` binds.
pub enum Bound {
    Local(LocalId),
    Pattern(Pattern),
}

impl<'a> Checker<'a> {
    /// Checks a branch's test, and binds the names of an `if let`.
    pub(super) fn test(&mut self, branch: &'a ast::Branch) -> Option<Test> {
        let Some(pattern) = &branch.pattern else { return Some((self.truth(&branch.condition)?, None)) };
        let subject = self.expr(&branch.condition, None);
        let pattern = self.pattern(pattern, subject.as_ref().map(|subject| &subject.ty))?;
        Some((subject?, Some(pattern)))
    }

    /// Checks the arms of a `match`, each with its own names in scope, and that they cover the subject.
    pub(super) fn arms<Body>(
        &mut self,
        subject: Option<&Expr>,
        arms: &'a [ast::Arm],
        mut guard_and_body: impl FnMut(&mut Self, &'a ast::Arm) -> Option<(Option<Expr>, Body)>,
    ) -> Option<Vec<Arm<Body>>> {
        let arms = self.each(arms, |checker, arm| {
            checker.in_inner_scope(|checker| {
                let pattern = checker.pattern(&arm.pattern, subject.map(|subject| &subject.ty));
                let (guard, body) = guard_and_body(checker, arm)?;
                Some(Arm { pattern: pattern?, guard, body })
            })
        })?;
        let certain = arms.iter().filter(|arm| arm.guard.is_none()).map(|arm| &arm.pattern);
        let help = "add an arm for it, or end with `_ => …`; an arm with a guard does not count";
        self.require_cover(certain, &subject?.ty, subject?.span, help)?;
        Some(arms)
    }

    pub(super) fn if_value(
        &mut self,
        branches: &'a [ast::Branch],
        otherwise: Option<&'a ast::Block>,
        hint: Option<&Type>,
        span: Span,
    ) -> Option<Expr> {
        let Some(otherwise) = otherwise else {
            return self.fail(
                Code::TypeMismatch,
                span,
                "an `if` that gives a value needs an `else`",
                "add `else { … }`, or write `a ==> b` for a condition",
            );
        };
        self.afford(if is_flat(branches) { 1 } else { branches.len() }, 0, span)?;
        let mut hint = hint.cloned();
        // In `if b { [] } else { s }`, only the last branch can say what the first one is.
        let wants_hint = |block: &ast::Block| {
            let last = block.statements.last().map(|statement| &statement.kind);
            matches!(last, Some(ast::StatementKind::Expr { expr, .. }) if self.wants_hint(expr))
        };
        let goes_first = hint.is_none()
            && branches.first().is_some_and(|it| wants_hint(&it.body))
            && !wants_hint(otherwise);
        let early = goes_first.then(|| self.value_block(otherwise, None));
        if let Some(Some(last)) = &early {
            hint = Some(last.ty.clone());
        }
        let rungs = self.each(branches, |checker, branch| {
            checker.in_inner_scope(|checker| {
                let (test, body) = (checker.test(branch), checker.value_block(&branch.body, hint.as_ref())?);
                hint.get_or_insert_with(|| body.ty.clone());
                Some((test?, body))
            })
        });
        let last = early.unwrap_or_else(|| self.value_block(otherwise, hint.as_ref()));
        let (tests, mut bodies): (Vec<_>, Vec<_>) = rungs?.into_iter().unzip();
        bodies.push(last?);
        let (mut bodies, ty) = self.unify(bodies, span)?;
        let last = bodies.pop()?;
        Some(fold_ladder(tests.into_iter().zip(bodies).collect(), last, is_flat(branches), span, |fork| {
            let kind = match fork {
                Fork::If(condition, then, otherwise) => {
                    ExprKind::If(Box::new(condition), Box::new(then), Box::new(otherwise))
                }
                Fork::Match(subject, arms) => ExprKind::Match(Box::new(subject), arms),
            };
            Expr { kind, ty: ty.clone(), span }
        }))
    }

    pub(super) fn match_value(
        &mut self,
        subject: &'a ast::Expr,
        arms: &'a [ast::Arm],
        hint: Option<&Type>,
        span: Span,
    ) -> Option<Expr> {
        let subject = self.expr(subject, None);
        let mut hint = hint.cloned();
        let arms = self.arms(subject.as_ref(), arms, |checker, arm| {
            let guard = arm.guard.as_ref().map_or(Some(None), |guard| checker.truth(guard).map(Some));
            let body = checker.expr(&arm.body, hint.as_ref())?;
            hint.get_or_insert_with(|| body.ty.clone());
            Some((guard?, body))
        })?;
        let (heads, bodies): (Vec<_>, Vec<_>) =
            arms.into_iter().map(|arm| ((arm.pattern, arm.guard), arm.body)).unzip();
        let (bodies, ty) = self.unify(bodies, span)?;
        let arms = heads
            .into_iter()
            .zip(bodies)
            .map(|((pattern, guard), body)| Arm { pattern, guard, body })
            .collect();
        Some(Expr { kind: ExprKind::Match(Box::new(subject?), arms), ty, span })
    }

    /// Some `let`s, then a value.
    pub(super) fn value_block(&mut self, block: &'a ast::Block, hint: Option<&Type>) -> Option<Expr> {
        let Some((
            ast::Statement { kind: StatementKind::Expr { expr: value, has_semicolon: false }, .. },
            lets,
        )) = block.statements.split_last()
        else {
            let span = block.statements.last().map_or(block.span, |last| last.span);
            return self.fail(
                Code::MisplacedStatement,
                span,
                "this block must end in a value",
                "end it with an expression, and no `;` after it",
            );
        };
        let (lets, value) = self.in_inner_scope(|checker| {
            let lets = checker.each(lets, Self::pure_let);
            let value = checker.expr(value, hint);
            lets.zip(value)
        })?;
        self.afford(
            lets.iter().filter(|(bound, _)| matches!(bound, Bound::Pattern(_))).count(),
            0,
            block.span,
        )?;
        let with_lets = |mut pending: Vec<(LocalId, Expr)>, value: Expr| {
            if pending.is_empty() {
                return value;
            }
            pending.reverse();
            Expr { ty: value.ty.clone(), span: value.span, kind: ExprKind::Block(pending, Box::new(value)) }
        };
        let (pending, value) =
            lets.into_iter().rev().fold((Vec::new(), value), |(mut pending, value), (bound, subject)| {
                match bound {
                    Bound::Local(local) => {
                        pending.push((local, subject));
                        (pending, value)
                    }
                    Bound::Pattern(pattern) => {
                        let body = with_lets(pending, value);
                        let (ty, span) = (body.ty.clone(), body.span);
                        (
                            Vec::new(),
                            Expr {
                                kind: ExprKind::Match(
                                    Box::new(subject),
                                    vec![Arm { pattern, guard: None, body }],
                                ),
                                ty,
                                span,
                            },
                        )
                    }
                }
            });
        Some(with_lets(pending, value))
    }

    fn pure_let(&mut self, statement: &'a ast::Statement) -> Option<(Bound, Expr)> {
        match &statement.kind {
            StatementKind::Let(written)
                if !written.mutable && written.otherwise.is_none() && written.catch.is_none() =>
            {
                return self.let_binding(written, |checker, hint| checker.expr(&written.value, hint));
            }
            StatementKind::Let(written) => drop(self.pattern(&written.pattern, None)),
            _ => {}
        }
        let help = "such a block changes and refuses nothing: it is plain `let`s, then the value";
        self.fail(
            Code::MisplacedStatement,
            statement.span,
            "this cannot go in a block that gives a value",
            help,
        )
    }

    /// Checks a `let` whose value `value` makes, and binds its names.
    pub(super) fn let_binding(
        &mut self,
        written: &'a ast::Let,
        value: impl FnOnce(&mut Self, Option<&Type>) -> Option<Expr>,
    ) -> Option<(Bound, Expr)> {
        let (value, ty) = match written.ty.as_ref().map(|ty| self.storable_type(ty)) {
            None => value(self, None)
                .map(|value| (value.ty.clone(), value))
                .map_or((None, None), |(ty, value)| (Some(value), Some(ty))),
            Some(None) => (None, None),
            Some(Some(ty)) => (value(self, Some(&ty)).and_then(|value| self.convert(value, &ty)), Some(ty)),
        };
        if written.otherwise.is_none() {
            self.capitalised_binding(&written.pattern)?;
            if let PatternKind::Binding(_) | PatternKind::Wildcard = written.pattern.kind {
                let is_settled = written.ty.is_some()
                    || matches!(
                        ty,
                        None | Some(Type::Bool | Type::Enum(_) | Type::Struct(_) | Type::Alias(_))
                    );
                if written.mutable && !is_settled {
                    let help = "say which values it may take, as in `let mut total: 0..=100 = 0;`";
                    self.complain(
                        Code::InvalidType,
                        written.pattern.span,
                        "this `let mut` needs a type",
                        help,
                    );
                }
                let local =
                    self.bind_item(&written.pattern, ty.filter(|_| is_settled || !written.mutable))?;
                self.machine.locals[local.index()].is_mutable = written.mutable;
                return Some((Bound::Local(local), value?));
            }
        }
        let pattern = self.pattern(&written.pattern, ty.as_ref())?;
        if written.mutable {
            return self.fail(
                Code::InvalidPattern,
                written.pattern.span,
                "`mut` goes only with a plain name",
                "bind the value first, then copy it with `let mut`",
            );
        }
        if written.otherwise.is_none() {
            let help = "in a body, add `else \"why\"` to refuse the call; or use `if let` or `match`";
            self.require_cover(std::iter::once(&pattern), &ty?, written.pattern.span, help)?;
        }
        Some((Bound::Pattern(pattern), value?))
    }
}
