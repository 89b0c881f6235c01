//! Tests on text, `format`, and looking into `Json`.

use std::sync::Arc;

use vsm_core::model::{Builtin, Expr, ExprKind, TemplatePart};
use vsm_core::text::{Automaton, Undecidable, patterns};
use vsm_core::types::{TextPattern, TextType, Unit};
use vsm_core::{Span, Type, Value, eval};

use super::Checker;
use super::convert::wrap;
use crate::diagnostic::{Code, Diagnostic};
use crate::limits::{MAX_FORMAT_LENGTH, MAX_PATTERN_LENGTH};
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
            (_, None) => self.evaluate_text(argument)?,
        };
        let pattern = self.test_pattern(test, &constant, written.span)?;
        if matches!(test, TextTest::IsUnder | TextTest::HasHost | TextTest::HasDomain) {
            self.allow_lists.patterns.insert(pattern.as_str().to_owned());
        }
        Some(wrap(|text| ExprKind::Matches(text, pattern), text, Type::Bool))
    }

    /// The pattern for a test against `constant`, if the prover can decide it.
    fn test_pattern(&mut self, test: TextTest, constant: &str, span: Span) -> Option<Arc<TextPattern>> {
        const SHORTEN: &str = "shorten it or split it in two, and test a length with `len()`";
        if constant.chars().count() > MAX_PATTERN_LENGTH {
            let message =
                format!("this is longer than the {MAX_PATTERN_LENGTH} characters that a test may have");
            return self.fail(Code::InvalidRegex, span, message, SHORTEN);
        }
        let written = match test.pattern(constant) {
            Ok(written) => written,
            Err(reason) => {
                let message = format!("`{}` cannot be used here", self.quote(span));
                return self.fail(Code::InvalidRegex, span, message, reason);
            }
        };
        if let Some(known) = self.patterns.get(&written) {
            return Some(known.clone());
        }
        let pattern = self.compile_pattern(&written, span)?;
        if let Err(reason) = Automaton::new(&[&written]) {
            let help = match reason {
                Undecidable::TooLarge => SHORTEN,
                Undecidable::AsciiBoundary => r"write a word boundary as plain `\b`",
            };
            return self.fail(
                Code::InvalidRegex,
                span,
                format!("this test cannot be decided, since {reason}"),
                help,
            );
        }
        self.patterns.insert(written, pattern.clone());
        Some(pattern)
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
        self.evaluate_text(value)
    }

    fn evaluate_text(&mut self, value: Expr) -> Option<Arc<str>> {
        if let Value::Text(text) = self.evaluate(value)?.0 { Some(text) } else { None }
    }

    /// `call` is the same text as a plain call, for a machine that has its own `format`.
    pub(super) fn format(
        &mut self,
        call: &'a ast::Expr,
        template: &'a Result<ast::Template, Vec<Diagnostic>>,
        hint: Option<&Type>,
    ) -> Option<Expr> {
        let declared = [
            &self.functions.position(&self.qualified("format")),
            &self.queries.position(&self.qualified("format")),
        ];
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
        if ty.max > MAX_FORMAT_LENGTH {
            let message = format!("this text could be longer than {MAX_FORMAT_LENGTH} characters");
            return self.fail(Code::TooManyElements, call.span, message, "give its parts shorter types");
        }
        let kind = ExprKind::Apply(Builtin::Format(pieces.into()), arguments);
        Some(Expr { kind, ty: Type::Text(ty), span: call.span })
    }

    /// Warns if a plain string has `{name}` or `{name.field}`, and a value of that name is in sight.
    pub(super) fn warn_of_missing_format(&mut self, text: &str, span: Span) {
        if self.scope.is_in_test || !self.machine.sources.text(span).starts_with('"') {
            return;
        }
        let mut names = text.split("{{").flat_map(|part| part.split('{').skip(1)).filter_map(|rest| {
            let (inside, _) = rest.split_once('}')?;
            inside.split('.').next()
        });
        let is_value = |name: &&str| {
            self.in_sight(name).is_some() || self.constants.position(&self.qualified(name)).is_some()
        };
        if let Some(name) = names.find(is_value) {
            let message = format!("this text is used as it stands, without the value of `{name}`");
            let help =
                "write `format(\"…\")` to put the value in, or a raw string, `r\"…\"`, to keep the braces";
            self.warn(Diagnostic::new(Code::MissingFormat, span, message).with_help(help));
        }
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
        let (ty, span) = (self.within_limits(Type::Option(Arc::new(ty)), wanted.span)?, json.span);
        Some(Expr { kind: ExprKind::Apply(Builtin::Get(pointer), vec![json]), ty, span })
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
