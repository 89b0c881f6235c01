//! What a name means in an expression.

use std::sync::Arc;

use vsm_core::model::{Expr, ExprKind, Prop, PropId, VariableId, split_name};
use vsm_core::types::EnumType;
use vsm_core::{Span, Type, Value};

use super::Checker;
use super::convert::wrap;
use super::expressions::{exactly, literal, type_of_text};
use super::scope::Binding;
use crate::diagnostic::{Code, Diagnostic, listed};
use crate::syntax::ast::{self, ExprKind as Written};

/// An enum, and the position of one of its variants.
pub type VariantOf = (Arc<EnumType>, usize);

pub fn variant_in(ty: Option<&Type>, name: &str) -> Option<VariantOf> {
    let Type::Enum(declared) = ty?.base() else { return None };
    Some((declared.clone(), declared.variants.iter().position(|variant| variant.name == name)?))
}

impl ast::Path {
    /// Whether this is `Some` or `None`, as `name` says, with or without `Option::`.
    pub fn is_option(&self, name: &str) -> bool {
        self.name.text == name && self.qualifier.as_ref().is_none_or(|qualifier| qualifier.text == "Option")
    }
}

impl<'a> Checker<'a> {
    pub(super) fn path(&mut self, path: &'a ast::Path, hint: Option<&Type>) -> Option<Expr> {
        let (name, span) = (&path.name, path.span);
        let text = name.text.as_str();
        let is_hinted_variant = variant_in(hint, text).is_some();
        if path.is_option("None") && (path.qualifier.is_some() || !is_hinted_variant) {
            if let Some(Type::Json) = hint.map(Type::base) {
                return Some(literal(Value::Json(Arc::default()), Type::Json, span));
            }
            let held = hint.filter(|hint| matches!(hint.base(), Type::Option(_))).and_then(Type::item);
            return Some(literal(
                Value::NONE,
                Type::Option(Arc::new(held.cloned().unwrap_or(Type::Never))),
                span,
            ));
        }
        if path.qualifier.is_none() && !is_hinted_variant {
            if let Some(value) = self.value_named(text, span) {
                return self.unless_secret(value?);
            }
            if let Some(position) = self.constants.position(&self.qualified(text)) {
                return self.constant_named(position, hint, span);
            }
            if self.props.position(&self.qualified(text)).is_some() {
                let (id, prop) = self.prop_named(name)?;
                return self.established(id, &prop, None, span);
            }
            if !self.enums_with_variant.contains_key(&*self.qualified(text)) {
                return if self.names_a_type(text) {
                    self.all_values(name)
                } else {
                    self.unknown_value(name, hint)
                };
            }
        }
        self.struct_literal(path, &[], hint, span)
    }

    /// A local, a field or a variable. The outer `None` says that there is none of that name.
    pub(super) fn value_named(&mut self, name: &str, span: Span) -> Option<Option<Expr>> {
        if let Some(&(binding, declared)) = self.scope.bindings.get(name) {
            let read =
                |local| Expr { kind: ExprKind::Local(local), ty: self.machine[local].ty.clone(), span };
            return Some(match binding {
                Binding::Local(local) => Some(read(local)),
                Binding::Member(subject, position) => {
                    let Type::Struct(declared) = &self.machine[subject].ty else { return None };
                    Some(wrap(
                        |subject| ExprKind::Member(subject, position),
                        read(subject),
                        declared.fields[position].ty.clone(),
                    ))
                }
                Binding::Ambiguous => {
                    let message = format!("`{name}` is both a variable and a parameter here");
                    let error = Diagnostic::new(Code::Shadowing, span, message)
                        .with_secondary(declared, "the parameter is declared here")
                        .with_help("give the variable another name");
                    self.reject(error)
                }
                Binding::Broken => None,
            });
        }
        if let Some(field) = self.scope.fields.get(name) {
            return Some(Some(Expr { kind: ExprKind::Field(field.id), ty: field.ty.clone(), span }));
        }
        let position = self.variables.position(name).filter(|_| !self.scope.is_in_library)?;
        let kind = ExprKind::Variable(VariableId::new(position));
        Some(self.variable(position, span).map(|variable| Expr { kind, ty: variable.field.ty, span }))
    }

    pub(super) fn unless_secret(&mut self, value: Expr) -> Option<Expr> {
        if matches!(value.ty.base(), Type::Secret) {
            return self.secret_misuse(value.span, "a `Secret` cannot be used here".to_owned());
        }
        Some(value)
    }

    /// A constant's value is known, so its type can be as narrow as a literal's.
    fn constant_named(&mut self, position: usize, hint: Option<&Type>, span: Span) -> Option<Expr> {
        let id = self.constant(position, span)?;
        let constant = &self.machine[id];
        let ty = match (&constant.value, constant.ty.base()) {
            _ if !constant.ty.refinements().is_empty() => constant.ty.clone(),
            (Value::Number(count), Type::Number(range)) => exactly(range.unit, *count),
            (Value::Text(text), Type::Text(declared)) if declared.format.is_none() => {
                type_of_text(text, hint)
            }
            _ => constant.ty.clone(),
        };
        Some(Expr { kind: ExprKind::Constant(id), ty, span })
    }

    pub(super) fn names_a_type(&self, name: &str) -> bool {
        let is_value = self.constants.position(&self.qualified(name)).is_some()
            || self.props.position(&self.qualified(name)).is_some();
        !is_value
            && (self.types.position(&self.qualified(name)).is_some()
                || super::types::BUILT_IN_TYPES.contains(&name))
    }

    /// The name of a finite type, as the set of its values.
    pub(super) fn all_values(&mut self, name: &ast::Name) -> Option<Expr> {
        let ty = self.named_type(name)?;
        let ty = self.finite(ty, name.span)?;
        Some(literal(Value::items(ty.keys()), Type::Set(Arc::new(ty)), name.span))
    }

    fn unknown_value<T>(&mut self, name: &ast::Name, hint: Option<&Type>) -> Option<T> {
        let text = name.text.as_str();
        if self.scope.lacks_fields && !name.is_capitalised() {
            return None;
        }
        let mut states = self.scope.states.iter().map(|&state| &self.machine[state]);
        let certain = if self.states.contains_key(text) {
            Some(format!("`{text}` is a state; write `at({text})` to ask whether the machine is in it"))
        } else if let Some(help) = self.explain_unseen_parameter(text) {
            Some(help)
        } else if self.variables.position(text).is_some() {
            Some("a library sees no variables; pass the value as an argument".to_owned())
        } else if self
            .functions
            .position(&self.qualified(text))
            .or(self.queries.position(&self.qualified(text)))
            .is_some()
        {
            Some(format!("to call it, write `{text}(…)`"))
        } else if self.scope.is_in_test && self.state_fields.contains_key(text) {
            Some(
                "a test sees a field once its state is certain; end the call before with `-> State`"
                    .to_owned(),
            )
        } else {
            let owner = states.find(|state| state.fields.iter().any(|field| field.field.name == text));
            owner.map(|state| {
                format!("`{}` has this field, but not every state here has it, with that type", state.name)
            })
        };
        let help = match (text, hint.map(Type::base)) {
            ("null" | "nil", _) => "an absent value is `None`".to_owned(),
            ("self", _) => {
                "`self` is a value only in the `where` of a `type`; a variable goes by its bare name"
                    .to_owned()
            }
            _ if self.state_fields.contains_key(text) => {
                "a state's field is in scope only in transitions from that state, and after `in State`"
                    .to_owned()
            }
            (_, Some(Type::Enum(declared))) => format!(
                "`{}` has {}",
                declared.name,
                listed(declared.variants.iter().map(|it| &it.name), "and")
            ),
            _ => "declare it, or check where it is in scope".to_owned(),
        };
        let known = (self.scope.bindings.keys().copied().chain(self.scope.fields.keys().map(String::as_str)))
            .chain(self.variables.names().chain(self.constants.names()).chain(self.props.names()))
            .chain(self.enums_with_variant.keys().map(String::as_str).chain(["true", "false", "None"]));
        let mut error = self.unknown("value", name, known, &help);
        error.help = certain.or(error.help);
        self.reject(error)
    }

    pub(super) fn prop_named(&mut self, name: &ast::Name) -> Option<(PropId, Prop)> {
        let Some(position) = self.props.position(&name.text).filter(|_| !self.scope.is_in_library) else {
            let help =
                if self.scope.is_in_library { "a library sees no props" } else { "declare it with `prop`" };
            return self.reject(self.unknown("prop", name, self.props.names(), help));
        };
        Some((PropId::new(position), self.prop(position, name.span)?))
    }

    /// The variant that `path` names: by its qualifier, else by the hint, else by being the only one so called.
    pub(super) fn variant(&mut self, path: &ast::Path, hint: Option<&Type>) -> Option<VariantOf> {
        let (name, text) = (&path.name, path.name.text.as_str());
        let (library, last) = (self.scope.library, split_name(text).1);
        let within = |owner: &ast::Name| owner.text.strip_prefix(library).unwrap_or(&owner.text).to_owned();
        let owner = match (
            &path.qualifier,
            variant_in(hint, text),
            self.enums_with_variant.get(&*self.qualified(text)).map(Vec::as_slice),
        ) {
            (Some(qualifier), ..) => self.named_type(qualifier)?,
            (None, Some(found), _) => {
                self.refer(name.span, found.0.span);
                return Some(found);
            }
            (None, None, Some([only])) => {
                self.named_type(&ast::Name { text: within(only), span: name.span })?
            }
            (None, None, Some(several)) => {
                let help = format!(
                    "write {}",
                    listed(several.iter().map(|owner| format!("{}::{last}", within(owner))), "or")
                );
                return self.fail(
                    Code::AmbiguousVariant,
                    name.span,
                    format!("more than one enum has a variant `{text}`"),
                    help,
                );
            }
            (None, None, None) => match hint
                .filter(|hint| last == text && matches!(hint.base(), Type::Enum(_)))
            {
                Some(hint) => hint.clone(),
                None => {
                    let known = self.enums_with_variant.keys().map(String::as_str).chain(self.types.names());
                    return self.reject(self.unknown(
                        "struct or variant",
                        name,
                        known,
                        "declare it with `struct`, or in an `enum`",
                    ));
                }
            },
        };
        let Type::Enum(declared) = owner.base() else {
            return self.fail(
                Code::TypeMismatch,
                path.span,
                format!("`{owner}` is not an enum"),
                "only an enum's name goes before `::`",
            );
        };
        variant_in(Some(&owner), last).or_else(|| {
            let names = declared.variants.iter().map(|variant| variant.name.as_str());
            let help = format!("`{owner}` has {}", listed(names.clone(), "and"));
            self.reject(self.unknown("variant", name, names, &help))
        })
    }

    /// Whether an expression's meaning depends on a hint, so that what it is compared with is best checked first.
    pub(super) fn wants_hint(&self, written: &ast::Expr) -> bool {
        match &written.without_brackets().kind {
            Written::Text(_) | Written::List(_) | Written::Fill(..) => true,
            Written::Path(path) | Written::Struct(path, ..) => {
                path.qualifier.is_none() && path.name.is_capitalised() && !self.names_a_type(&path.name.text)
            }
            Written::Call(path, _) => path.is_option("Some"),
            _ => false,
        }
    }
}
