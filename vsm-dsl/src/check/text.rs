//! Tests on text, `format`, and looking into `Json`.

use std::sync::Arc;

use vsm_core::model::{Builtin, Expr, ExprKind, TemplatePart};
use vsm_core::text::{Automaton, patterns};
use vsm_core::types::{TextPattern, TextType, Unit};
use vsm_core::{Span, Type, Value, eval};

use super::Checker;
use super::convert::wrap;
use crate::diagnostic::{Code, Diagnostic};
use crate::syntax::ast;

/// Longer than any time or duration in writing.
const LONGEST_TIME: usize = 80;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TextTest {
    StartsWith,
    EndsWith,
    Contains,
    Matches,
    Glob,
    IsUnder,
    HasHost,
    HasDomain,
}

impl TextTest {
    fn pattern(self, constant: &str) -> Result<String, String> {
        match self {
            Self::StartsWith => Ok(patterns::starts_with(constant)),
            Self::EndsWith => Ok(patterns::ends_with(constant)),
            Self::Contains => Ok(patterns::contains(constant)),
            Self::Matches => Ok(constant.to_owned()),
            Self::Glob => patterns::glob(constant),
            Self::IsUnder => patterns::is_under(constant),
            Self::HasHost => patterns::has_host(constant),
            Self::HasDomain => patterns::has_domain(constant),
        }
    }

    /// The same test against a text that is not constant.
    fn computed(self) -> Option<Builtin> {
        match self {
            Self::StartsWith => Some(Builtin::StartsWith),
            Self::EndsWith => Some(Builtin::EndsWith),
            Self::Contains => Some(Builtin::Contains),
            Self::IsUnder => Some(Builtin::IsUnder),
            Self::Matches | Self::Glob | Self::HasHost | Self::HasDomain => None,
        }
    }
}

impl<'a> Checker<'a> {
    pub(super) fn text_test(&mut self, test: TextTest, text: Expr, written: &'a ast::Expr) -> Option<Expr> {
        let argument = self.text_value(written)?;
        self.facts(&argument)?;
        let constant = match (eval::constant(&self.machine, &argument), test.computed()) {
            (Ok(Value::Text(constant)), _) => constant,
            (_, Some(builtin)) => {
                let span = text.span;
                return Some(Expr {
                    kind: ExprKind::Apply(builtin, vec![text, argument]),
                    ty: Type::Bool,
                    span,
                });
            }
            (_, None) => self.constant_text(written)?,
        };
        let pattern = match test.pattern(&constant) {
            Ok(pattern) => self.compile_pattern(&pattern, written.span)?,
            Err(reason) => {
                let message = format!("`{}` cannot be used here", self.quote(written.span));
                return self.fail(Code::InvalidRegex, written.span, message, reason);
            }
        };
        if let Err(reason) = Automaton::new(&[pattern.as_str()]) {
            let message = format!("this test cannot be decided, since {reason}");
            let help = "shorten it or split it in two, test a length with `len()`, and write a word boundary as `\\b`";
            return self.fail(Code::InvalidRegex, written.span, message, help);
        }
        Some(wrap(|text| ExprKind::Matches(text, pattern), text, Type::Bool))
    }

    pub(super) fn compile_pattern(&mut self, pattern: &str, span: Span) -> Option<Arc<TextPattern>> {
        TextPattern::new(pattern).map(Arc::new).map_or_else(
            |error| {
                let error = error.to_string();
                let reason = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
                let help = "patterns have the syntax of Rust's `regex` crate";
                self.fail(Code::InvalidRegex, span, format!("this pattern is invalid: {reason}"), help)
            },
            Some,
        )
    }

    fn text_value(&mut self, written: &'a ast::Expr) -> Option<Expr> {
        let value = self.expr(written, None)?;
        if matches!(value.ty.base(), Type::Text(_)) {
            return Some(value);
        }
        self.mismatch(&value, "text", "write it in quotes")
    }

    pub(super) fn constant_text(&mut self, written: &'a ast::Expr) -> Option<Arc<str>> {
        let value = self.text_value(written)?;
        if let Value::Text(text) = self.evaluate(value)?.0 { Some(text) } else { None }
    }

    /// `call` is the same text as a plain call, for a machine that has its own `format`.
    pub(super) fn format(
        &mut self,
        call: &'a ast::Expr,
        template: &'a Result<ast::Template, Vec<Diagnostic>>,
        hint: Option<&Type>,
    ) -> Option<Expr> {
        let declared = [&self.functions.position("format"), &self.queries.position("format")];
        if declared.iter().any(|position| position.is_some()) {
            return self.expr(call, hint);
        }
        let template =
            template.as_ref().inspect_err(|errors| self.diagnostics.extend_from_slice(errors)).ok()?;
        let parts = self.each(&template.parts, |checker, part| match part {
            ast::TemplatePart::Text(text) => Some(TemplatePart::Text(text.clone())),
            ast::TemplatePart::Value(value) => checker.expr(value, None).map(TemplatePart::Value),
        })?;
        let (mut pieces, mut arguments) = (vec![String::new()], Vec::new());
        let mut ty = TextType { min: 0, max: 0, format: None };
        for part in parts {
            let (min, max) = match part {
                TemplatePart::Text(text) => {
                    pieces.last_mut()?.push_str(&text);
                    (text.chars().count(), text.chars().count())
                }
                TemplatePart::Value(value) => {
                    let lengths = written_lengths(&value.ty).or_else(|| {
                        let wanted = "text, a number, a time, a `Bool` or an enum without fields";
                        self.mismatch(&value, wanted, "put its parts in one by one")
                    })?;
                    arguments.push(value);
                    pieces.push(String::new());
                    lengths
                }
            };
            (ty.min, ty.max) = (ty.min.saturating_add(min), ty.max.saturating_add(max));
        }
        if ty.max > u32::MAX as usize {
            let message = format!("this text could be longer than {} characters", u32::MAX);
            return self.fail(Code::TooManyElements, call.span, message, "give its parts shorter types");
        }
        let kind = ExprKind::Apply(Builtin::Format(pieces.into()), arguments);
        Some(Expr { kind, ty: Type::Text(ty), span: call.span })
    }

    /// `json.get::<T>(pointer)`.
    pub(super) fn look_up(
        &mut self,
        receiver: &'a ast::Expr,
        name: &ast::Name,
        wanted: &'a ast::Type,
        arguments: &'a [ast::Expr],
    ) -> Option<Expr> {
        let json = self.expr(receiver, None)?;
        if name.text != "get" || !matches!(json.ty.base(), Type::Json) {
            let message = "only `get` on a `Json` takes a type";
            return self.fail(Code::WrongArguments, wanted.span, message, "leave `::<…>` out");
        }
        let [written] = self.exactly_so_many(name, arguments)?;
        let (ty, pointer) = (self.storable_type(wanted), self.constant_text(written));
        let (ty, pointer) = (ty?, pointer?);
        if matches!(ty.base(), Type::Option(_)) {
            let help = "`get` gives an option already; name the type that it holds";
            return self.fail(Code::InvalidType, wanted.span, "`get` cannot look for an option", help);
        }
        let is_escaped = pointer.split('~').skip(1).all(|rest| rest.starts_with(['0', '1']));
        if !is_escaped || !(pointer.is_empty() || pointer.starts_with('/')) {
            let help =
                "each name follows a `/`, as in \"/parent/id\"; within a name, `~` is `~0` and `/` is `~1`";
            return self.fail(Code::WrongArguments, written.span, "this is not a JSON pointer", help);
        }
        let span = json.span;
        Some(Expr {
            kind: ExprKind::Apply(Builtin::Get(pointer), vec![json]),
            ty: Type::Option(Arc::new(ty)),
            span,
        })
    }
}

/// The least and greatest length of a value in `format`, if it can go there.
fn written_lengths(ty: &Type) -> Option<(usize, usize)> {
    Some(match ty.base() {
        Type::Text(text) => (text.min, text.max),
        Type::Bool => ("true".len(), "false".len()),
        Type::Number(number) if matches!(number.unit, Unit::Time | Unit::Duration) => (1, LONGEST_TIME),
        Type::Number(number) => {
            let length = |count| number.unit.show(count).len();
            (length(0.clamp(number.min, number.max)), length(number.min).max(length(number.max)))
        }
        Type::Enum(declared) if !declared.has_fields() => {
            let lengths = declared.variants.iter().map(|variant| variant.name.chars().count());
            lengths.clone().min().zip(lengths.max())?
        }
        _ => return None,
    })
}
