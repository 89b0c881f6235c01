//! Calls of functions, queries, props and the built-in functions.

use std::sync::Arc;

use vsm_core::model::{Arithmetic, Expr, ExprKind, Prop, PropId, QueryId};
use vsm_core::types::{NumberType, TextType};
use vsm_core::{Span, Type};

use super::Checker;
use super::arithmetic::absolute;
use super::convert::wrap;
use crate::diagnostic::{Code, Diagnostic};
use crate::syntax::ast;

pub const BUILT_IN_FUNCTIONS: [&str; 10] =
    ["min", "max", "abs", "old", "at", "now", "caller", "confirmed", "format", "Some"];

impl<'a> Checker<'a> {
    pub(super) fn call(
        &mut self,
        path: &'a ast::Path,
        arguments: &'a [ast::Expr],
        hint: Option<&Type>,
        span: Span,
    ) -> Option<Expr> {
        let name = &path.name;
        if path.is_option("Some") {
            let [held] = self.exactly_so_many(name, arguments)?;
            let held = self.expr(held, hint.and_then(Type::item))?;
            let ty = self.within_limits(Type::Option(Arc::new(held.ty.clone())), span)?;
            return Some(wrap(ExprKind::Some, held, ty));
        }
        if path.qualifier.is_some() {
            return self.not_callable(path);
        }
        if let Some(position) = self.functions.position(&self.qualified(&name.text)) {
            let id = self.function(position, name.span)?;
            let function = &self.machine[id];
            let types: Vec<_> =
                function.parameters.iter().map(|&local| self.machine[local].ty.clone()).collect();
            let ty = function.result.clone();
            return Some(Expr {
                kind: ExprKind::Call(id, self.arguments(name, function.span, &types, arguments)?),
                ty,
                span,
            });
        }
        if let Some(position) = self.queries.position(&self.qualified(&name.text)) {
            let query = self.query(position, name.span)?;
            let types: Vec<_> = query.parameters.into_iter().map(|parameter| parameter.ty).collect();
            let arguments = self.arguments(name, query.span, &types, arguments)?;
            return Some(Expr {
                kind: ExprKind::Query(QueryId::new(position), arguments),
                ty: query.result,
                span,
            });
        }
        if self.props.position(&self.qualified(&name.text)).is_some() {
            let (id, prop) = self.prop_named(name)?;
            return self.established(id, &prop, Some(arguments), span);
        }
        self.built_in_call(path, arguments, hint, span)
    }

    fn built_in_call(
        &mut self,
        path: &ast::Path,
        arguments: &'a [ast::Expr],
        hint: Option<&Type>,
        span: Span,
    ) -> Option<Expr> {
        let name = &path.name;
        let (kind, ty) = match name.text.as_str() {
            "min" | "max" => {
                let [left, right] = self.exactly_so_many(name, arguments)?;
                let (left, right) = self.pair(left, right)?;
                let operator = if name.text == "min" { Arithmetic::Min } else { Arithmetic::Max };
                return self.arithmetic(operator, &name.text, left, right);
            }
            "abs" => {
                let [operand] = self.exactly_so_many(name, arguments)?;
                let operand = self.expr(operand, None)?;
                let Some(range) = absolute(self.magnitude(&operand)?) else { return self.too_large(span) };
                return Some(wrap(ExprKind::Abs, operand, Type::Number(range)));
            }
            "old" => {
                let [operand] = self.exactly_so_many(name, arguments)?;
                return self.old(operand, hint, span);
            }
            "format" => {
                let help = "put the values inside it, as in `format(\"Order {id}\")`";
                return self.fail(Code::WrongArguments, span, "`format` takes one string in quotes", help);
            }
            "now" => (ExprKind::Now, Type::Number(NumberType::NOW)),
            "caller" => (ExprKind::Caller, Type::Text(TextType::ANY)),
            "confirmed" => return self.confirmed(arguments, span),
            _ => return self.not_callable(path),
        };
        let [] = self.exactly_so_many(name, arguments)?;
        Some(Expr { kind, ty, span })
    }

    fn not_callable<T>(&mut self, path: &ast::Path) -> Option<T> {
        let text = path.name.text.as_str();
        if self.effects.position(&self.qualified(text)).is_some() {
            let help = format!("write `run {text}(…);` in a transition");
            return self.fail(
                Code::MisplacedStatement,
                path.span,
                format!("`{text}` is an effect, which only `run` performs"),
                help,
            );
        }
        let help = if path.name.is_capitalised() {
            "the fields of a struct or variant go in braces, as in `Name { field: value }`"
        } else {
            "declare it with `fn`, or with `query` if the host answers it"
        };
        let known = self
            .functions
            .names()
            .chain(self.queries.names())
            .chain(self.props.names())
            .chain(BUILT_IN_FUNCTIONS);
        self.reject(self.unknown("function", &path.name, known, help))
    }

    fn old(&mut self, operand: &'a ast::Expr, hint: Option<&Type>, span: Span) -> Option<Expr> {
        if !std::mem::take(&mut self.scope.allows_old) {
            let help = "`old` goes in an `invariant`, and not inside another `old`; in a body, keep the value with `let`";
            return self.fail(Code::MisplacedOld, span, "`old` has no meaning here", help);
        }
        let operand = self.expr(operand, hint);
        self.scope.allows_old = true;
        let operand = operand?;
        let mut field = None;
        operand
            .walk(&mut |expr| field = field.or(matches!(expr.kind, ExprKind::Field(_)).then_some(expr.span)));
        if let Some(field) = field {
            let help = "the state before may not have had it; `old` reads variables, props and `at`";
            return self.fail(Code::MisplacedOld, field, "`old` cannot read a state's field", help);
        }
        let mut tally = None;
        operand.walk(&mut |expr| {
            let is_outer = matches!(expr.kind, ExprKind::Local(id) if !span.contains(self.machine[id].span));
            tally = tally.or((is_outer && expr.ty.is_for_variables()).then_some(expr.span));
        });
        if let Some(tally) = tally {
            let message = format!("`{}` is a tally as it is now, which `old` cannot read", self.quote(tally));
            let help = "range over the keys, as in `Key.all(|k| old(tallies[k].sum()) <= …)`";
            return self.fail(Code::MisplacedOld, tally, message, help);
        }
        let ty = operand.ty.clone();
        Some(wrap(ExprKind::Old, operand, ty))
    }

    /// Asking about a value outside the prop's type is no fault, so the arguments are widened and not fitted.
    pub(super) fn established(
        &mut self,
        id: PropId,
        prop: &Prop,
        arguments: Option<&'a [ast::Expr]>,
        span: Span,
    ) -> Option<Expr> {
        let mut asked = None;
        if let Some(arguments) = arguments {
            self.count_arguments(
                &ast::Name { text: prop.name.clone(), span },
                Some(prop.span),
                prop.parameters.len(),
                arguments,
            )?;
            asked = Some(self.each(
                arguments.iter().zip(&prop.parameters),
                |checker, (argument, parameter)| {
                    let argument = checker.expr(argument, Some(&parameter.ty))?;
                    checker.meet(&argument, &parameter.ty)?;
                    checker.widen(argument, &parameter.ty)
                },
            )?);
        }
        Some(Expr { kind: ExprKind::Established(id, asked), ty: Type::Bool, span })
    }

    /// The arguments, converted. Only here can a `Secret` be read, and only for a parameter that is one.
    pub(super) fn arguments(
        &mut self,
        name: &ast::Name,
        declared: Span,
        types: &[Type],
        arguments: &'a [ast::Expr],
    ) -> Option<Vec<Expr>> {
        self.count_arguments(name, Some(declared), types.len(), arguments)?;
        self.each(arguments.iter().zip(types), |checker, (argument, ty)| {
            let secret = argument.as_name().filter(|_| matches!(ty.base(), Type::Secret));
            match secret.and_then(|name| checker.value_named(&name.text, name.span)) {
                Some(value) => checker.convert(value?, ty),
                None => checker.converted(argument, ty),
            }
        })
    }

    pub(super) fn exactly_so_many<const COUNT: usize>(
        &mut self,
        name: &ast::Name,
        arguments: &'a [ast::Expr],
    ) -> Option<&'a [ast::Expr; COUNT]> {
        self.count_arguments(name, None, COUNT, arguments)?;
        arguments.try_into().ok()
    }

    fn count_arguments(
        &mut self,
        name: &ast::Name,
        declared: Option<Span>,
        wanted: usize,
        arguments: &[ast::Expr],
    ) -> Option<()> {
        if arguments.len() == wanted {
            return Some(());
        }
        let plural = if wanted == 1 { "" } else { "s" };
        let message =
            format!("`{}` takes {wanted} argument{plural}, and is given {}", name.text, arguments.len());
        let mut error = Diagnostic::new(Code::WrongArguments, name.span, message)
            .with_help("give one argument for each parameter");
        error.secondary.extend(declared.map(|declared| (declared, "declared here".to_owned())));
        self.reject(error)
    }
}
