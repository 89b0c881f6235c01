//! Patterns, and the names that they bind.

use std::collections::BTreeMap;

use vsm_core::model::{LocalId, Pattern};
use vsm_core::types::{Field, NumberType};
use vsm_core::{Span, Type, Value};

use super::convert::{describe, join};
use super::expressions::literal;
use super::scope::Binding;
use super::{Checker, field_names};
use crate::diagnostic::{Code, listed};
use crate::syntax::ast::{self, ExprKind as Written, PatternKind};

/// The names that a pattern binds, in the order written.
fn bound_names<'a>(pattern: &'a ast::Pattern, names: &mut Vec<&'a ast::Name>) {
    match &pattern.kind {
        PatternKind::Binding(name) => names.push(name),
        PatternKind::Wrapped(_, inner) => bound_names(inner, names),
        PatternKind::Fields { fields, .. } => fields.iter().for_each(|(_, inner)| bound_names(inner, names)),
        PatternKind::Alternatives(alternatives) => {
            alternatives.iter().take(1).for_each(|first| bound_names(first, names))
        }
        PatternKind::Wildcard | PatternKind::Value(_) | PatternKind::Range { .. } => {}
    }
}

fn sorted_names(pattern: &ast::Pattern) -> Vec<&str> {
    let mut names = Vec::new();
    bound_names(pattern, &mut names);
    let mut names: Vec<_> = names.into_iter().map(|name| name.text.as_str()).collect();
    names.sort_unstable();
    names
}

/// The locals of one whole pattern, which its alternatives share.
type Locals<'a> = BTreeMap<&'a str, LocalId>;

impl<'a> Checker<'a> {
    /// Checks a pattern and binds its names. Without a subject, uses of those names stay silent.
    pub(super) fn pattern(&mut self, written: &'a ast::Pattern, subject: Option<&Type>) -> Option<Pattern> {
        let mut locals = Locals::new();
        let pattern = subject.and_then(|subject| self.subpattern(written, subject, &mut locals));
        let mut names = Vec::new();
        bound_names(written, &mut names);
        for name in names {
            self.name_local(name, locals.get(name.text.as_str()).copied().filter(|_| pattern.is_some()));
        }
        pattern
    }

    /// The variable of a loop or a closure.
    pub(super) fn bind_item(&mut self, written: &'a ast::Pattern, ty: Option<Type>) -> Option<LocalId> {
        match &written.kind {
            PatternKind::Binding(name) => self.bind(name, ty),
            PatternKind::Wildcard => Some(self.new_local("_", written.span, ty?)),
            _ => {
                self.pattern(written, None);
                self.capitalised_binding(written)?;
                self.fail(
                    Code::InvalidPattern,
                    written.span,
                    "only a name goes here",
                    "name the item, and take it apart with `let` or `match`",
                )
            }
        }
    }

    /// Reports a new name that begins with a capital, which the parser took for a variant or a constant.
    pub(super) fn capitalised_binding(&mut self, written: &'a ast::Pattern) -> Option<()> {
        let PatternKind::Value(value) = &written.kind else { return Some(()) };
        let Some(name) = value.as_name() else { return Some(()) };
        self.capitalisation(name, "a local", false);
        self.introduce(&name.text, name.span, Binding::Broken);
        None
    }

    fn subpattern(
        &mut self,
        written: &'a ast::Pattern,
        subject: &Type,
        locals: &mut Locals<'a>,
    ) -> Option<Pattern> {
        let span = written.span;
        match &written.kind {
            PatternKind::Wildcard => Some(Pattern::Any),
            PatternKind::Binding(name) => self.binding(name, subject, locals).map(Pattern::Bind),
            PatternKind::Value(value) => self.value_pattern(value, subject),
            PatternKind::Range { low, high, inclusive } => {
                self.range_pattern(low.as_ref(), high.as_ref(), *inclusive, subject, span)
            }
            PatternKind::Wrapped(path, inner) => match subject.base() {
                Type::Option(held) if path.is_option("Some") => {
                    Some(Pattern::Some(Box::new(self.subpattern(inner, held, locals)?)))
                }
                _ => self.unmatchable(
                    subject,
                    span,
                    "only an option matches `Some(…)`; a variant's fields go in braces",
                ),
            },
            PatternKind::Fields { path, fields, has_rest } => {
                if let Some(ty) = self.struct_named(path, Some(subject)) {
                    let ty = ty?;
                    self.meet(&literal(Value::items([]), ty.clone(), path.span), subject)?;
                    let Type::Struct(declared) = ty.base() else { return None };
                    return self
                        .field_patterns(&declared.fields, fields, *has_rest, span, locals)
                        .map(Pattern::Struct);
                }
                let (declared, position) = self.variant_of(subject, path)?;
                let fields = self.field_patterns(
                    &declared.variants[position].fields,
                    fields,
                    *has_rest,
                    span,
                    locals,
                )?;
                Some(Pattern::Variant(position, fields))
            }
            PatternKind::Alternatives(alternatives) => {
                let names = sorted_names(alternatives.first()?);
                if let Some(odd) = alternatives.iter().find(|alternative| sorted_names(alternative) != names)
                {
                    let message = "this alternative binds other names than the first";
                    return self.fail(
                        Code::InvalidPattern,
                        odd.span,
                        message,
                        "bind the same names in each, or use separate arms",
                    );
                }
                self.each(alternatives, |checker, inner| checker.subpattern(inner, subject, locals))
                    .map(Pattern::Or)
            }
        }
    }

    /// A name bound by several alternatives gets a type that holds what each of them gives it.
    fn binding(&mut self, name: &'a ast::Name, subject: &Type, locals: &mut Locals<'a>) -> Option<LocalId> {
        let Some(&local) = locals.get(name.text.as_str()) else {
            let local = self.new_local(&name.text, name.span, subject.clone());
            locals.insert(&name.text, local);
            return Some(local);
        };
        let earlier = self.machine[local].ty.clone();
        let Some(both) =
            join(&earlier, subject).ok().filter(|both| earlier.fits_in(both) && subject.fits_in(both))
        else {
            let message =
                format!("`{}` is `{subject}` here, and `{earlier}` in an earlier alternative", name.text);
            return self.fail(Code::InvalidPattern, name.span, message, "use separate arms");
        };
        self.machine.locals[local.index()].ty = self.within_limits(both, name.span)?;
        Some(local)
    }

    fn unmatchable<T>(&mut self, subject: &Type, span: Span, help: &str) -> Option<T> {
        self.fail(
            Code::InvalidPattern,
            span,
            format!("this pattern cannot match {}", describe(subject)),
            help,
        )
    }

    fn value_pattern(&mut self, value: &'a ast::Expr, subject: &Type) -> Option<Pattern> {
        if let (Written::Path(path), Type::Enum(_)) = (&value.kind, subject.base()) {
            let is_variant = super::names::variant_in(Some(subject), &path.name.text).is_some();
            if is_variant || self.constants.position(&self.qualified(&path.name.text)).is_none() {
                return Some(Pattern::Variant(self.variant_of(subject, path)?.1, Vec::new()));
            }
        }
        self.pattern_constant(value, subject).map(Pattern::Literal)
    }

    /// A literal or a constant, in the subject's decimals.
    fn pattern_constant(&mut self, written: &'a ast::Expr, subject: &Type) -> Option<Value> {
        let value = self.expr(written, Some(subject))?;
        let both = self.meet(&value, subject)?;
        if !subject.fits_in(&both) {
            return self.unmatchable(subject, written.span, "it has more decimals than the value");
        }
        let value = self.widen(value, subject)?;
        Some(self.evaluate(value)?.0)
    }

    fn range_pattern(
        &mut self,
        low: Option<&'a ast::Expr>,
        high: Option<&'a ast::Expr>,
        inclusive: bool,
        subject: &Type,
        span: Span,
    ) -> Option<Pattern> {
        let Some(NumberType { min, max, .. }) = subject.as_number() else {
            return self.unmatchable(subject, span, "only numbers and durations match a range");
        };
        let low = low.map_or(Some(min), |low| self.pattern_constant(low, subject)?.as_number())?;
        let high = high.map_or(Some(max), |high| {
            Some(self.pattern_constant(high, subject)?.as_number()?.saturating_sub((!inclusive).into()))
        })?;
        if low > high {
            return self.fail(
                Code::InvalidPattern,
                span,
                "this range matches nothing",
                "put the smaller bound first",
            );
        }
        Some(Pattern::Range(low, high))
    }

    fn field_patterns(
        &mut self,
        fields: &[Field],
        written: &'a [(ast::Name, ast::Pattern)],
        has_rest: bool,
        span: Span,
        locals: &mut Locals<'a>,
    ) -> Option<Vec<(usize, Pattern)>> {
        let positions = self.field_positions(fields, written.iter().map(|(name, _)| name))?;
        if !has_rest && positions.len() < fields.len() {
            let absent =
                field_names(fields).filter(|field| written.iter().all(|(name, _)| name.text != *field));
            let message = format!("this pattern leaves out {}", listed(absent, "and"));
            return self.fail(
                Code::InvalidPattern,
                span,
                message,
                "end it with `..` to ignore the other fields",
            );
        }
        self.each(positions.into_iter().zip(written), |checker, (position, (_, inner))| {
            Some((position, checker.subpattern(inner, &fields[position].ty, locals)?))
        })
    }
}
