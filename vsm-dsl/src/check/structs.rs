//! Literals of structs and variants, and the values of their fields.

use std::collections::HashMap;

use vsm_core::model::{Expr, ExprKind};
use vsm_core::types::Field;
use vsm_core::{Span, Type, Value};

use super::convert::wrap;
use super::expressions::literal;
use super::names::variant_in;
use super::{Checker, field_names};
use crate::diagnostic::{Code, listed};
use crate::syntax::ast;

impl<'a> Checker<'a> {
    /// The struct that `path` names, if it names no variant first. The outer `None` says that it names none.
    pub(super) fn struct_named(&mut self, path: &ast::Path, hint: Option<&Type>) -> Option<Option<Type>> {
        let text = path.name.text.as_str();
        if path.qualifier.is_some() || variant_in(hint, text).is_some() {
            return None;
        }
        let Some(position) = self.types.position(&self.qualified(text)) else {
            // A variant may have the name of a built-in struct.
            let is_variant = self.enums_with_variant.contains_key(&*self.qualified(text));
            return if is_variant { None } else { self.built_in_struct(text).map(Some) };
        };
        let Some(ty) = self.declared_type(position, path.span) else { return Some(None) };
        matches!(ty.base(), Type::Struct(_)).then_some(Some(ty))
    }

    pub(super) fn struct_literal(
        &mut self,
        path: &ast::Path,
        given: &'a [ast::FieldValue],
        hint: Option<&Type>,
        span: Span,
    ) -> Option<Expr> {
        let use_default = |checker: &mut Self, field: &Field| checker.default_of(field, &path.name, span);
        if let Some(ty) = self.struct_named(path, hint) {
            let ty = ty?;
            let Type::Struct(declared) = ty.base() else { return None };
            let fields = self.field_values(&declared.fields, given, use_default)?;
            return self.convert(Expr { kind: ExprKind::Struct(fields), ty: ty.base().clone(), span }, &ty);
        }
        let (declared, position) = self.variant(path, hint)?;
        let fields = self.field_values(&declared.variants[position].fields, given, use_default)?;
        let kind = if fields.is_empty() {
            ExprKind::Literal(Value::variant(position))
        } else {
            ExprKind::Variant(position, fields)
        };
        Some(Expr { kind, ty: Type::Enum(declared), span })
    }

    /// `Name { field, ..base }` is `{ let base = …; Name { field, other: base.other } }`.
    pub(super) fn struct_update(
        &mut self,
        path: &ast::Path,
        given: &'a [ast::FieldValue],
        base: &'a ast::Expr,
        hint: Option<&Type>,
        span: Span,
    ) -> Option<Expr> {
        let Some(ty) = self.struct_named(path, hint) else {
            self.variant(path, hint)?;
            let help = "a value of the enum may be another variant; take it apart with `match`";
            return self.fail(Code::TypeMismatch, base.span, "only a struct takes fields from `..`", help);
        };
        let ty = ty?;
        let whole @ Type::Struct(declared) = ty.base() else { return None };
        // Generated code keeps the names of locals, so this one must hide none.
        let mut name = "base".to_owned();
        while self.in_sight(&name).is_some() {
            name.push('_');
        }
        let local = self.new_local(&name, base.span, whole.clone());
        let fields = self.field_values(&declared.fields, given, |_, field| {
            let position = field_names(&declared.fields).position(|name| name == field.name)?;
            let source = Expr { kind: ExprKind::Local(local), ty: whole.clone(), span: base.span };
            Some(wrap(|source| ExprKind::Member(source, position), source, field.ty.clone()))
        });
        let base = self.converted(base, whole)?;
        let value = self.convert(Expr { kind: ExprKind::Struct(fields?), ty: whole.clone(), span }, &ty)?;
        Some(wrap(|value| ExprKind::Block(vec![(local, base)], value), value, ty))
    }

    pub(super) fn default_of(&mut self, field: &Field, owner: &ast::Name, span: Span) -> Option<Expr> {
        let Some(default) = &field.default else {
            let message = format!("`{}` needs a value for its field `{}`", owner.text, field.name);
            let help = format!("write `{} {{ {}: … }}`, or give the field a default", owner.text, field.name);
            return self.fail(Code::MissingField, owner.span, message, help);
        };
        Some(literal(default.clone(), field.ty.clone(), span))
    }

    /// A converted value for each of `fields`, in their order.
    pub(super) fn field_values(
        &mut self,
        fields: &[Field],
        given: &'a [ast::FieldValue],
        left_out: impl Fn(&mut Self, &Field) -> Option<Expr>,
    ) -> Option<Vec<Expr>> {
        let positions = self.field_positions(fields, given.iter().map(|value| &value.name))?;
        let values: HashMap<_, _> = positions.into_iter().zip(given).collect();
        self.each(fields.iter().enumerate(), |checker, (position, field)| match values.get(&position) {
            Some(given) => checker.converted(&given.value, &field.ty),
            None => left_out(checker, field),
        })
    }

    pub(super) fn field_positions<'n>(
        &mut self,
        fields: &[Field],
        names: impl Iterator<Item = &'n ast::Name> + Clone,
    ) -> Option<Vec<usize>> {
        self.distinct(names.clone())?;
        let positions: HashMap<_, _> = field_names(fields).zip(0..).collect();
        self.each(names, |checker, name| {
            positions.get(name.text.as_str()).copied().or_else(|| {
                let help = if fields.is_empty() {
                    "there are no fields here".to_owned()
                } else {
                    format!("the fields are {}", listed(field_names(fields), "and"))
                };
                checker.reject(checker.unknown("field", name, field_names(fields), &help))
            })
        })
    }
}
