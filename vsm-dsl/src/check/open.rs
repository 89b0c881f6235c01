//! The types of open collections and tallies, and their initial values.

use std::sync::Arc;

use vsm_core::Machine;
use vsm_core::open::OpenValue;
use vsm_core::types::{NumberType, OpenType, TallyType, TextFormat, TextType, Unit, range_of_total};
use vsm_core::{Span, Type, Value};

use super::Checker;
use crate::diagnostic::Code;
use crate::syntax::ast::{self, ExprKind as Written, TypeKind};

impl<'a> Checker<'a> {
    /// A set, or with `value` a map. It is open unless its key type is finite.
    pub(super) fn keyed_type(
        &mut self,
        written: &'a ast::Type,
        value: Option<&'a ast::Type>,
    ) -> Option<Type> {
        let key = self.storable_type(written);
        let value = value.map(|written| Some((self.variable_type(written)?, written.span)));
        let (key, value) = (key?, value.map_or(Some(None), |value| value.map(Some))?);
        if let Some((ty, span)) = &value
            && ty.is_for_variables()
            && !matches!(ty.base(), Type::Tally(_))
        {
            let help = "make one map, whose key is a struct of both keys";
            return self.fail(Code::InvalidType, *span, format!("a map cannot hold a `{ty}`"), help);
        }
        let value = value.map(|(ty, _)| ty);
        if key.key_count().is_some() {
            let key = Arc::new(key);
            return Some(
                value.map_or(Type::Set(key.clone()), |value| Type::Map { key, value: Arc::new(value) }),
            );
        }
        let key = self.open_key(key, written.span)?;
        Some(Type::Open(Arc::new(OpenType {
            key,
            is_set: value.is_none(),
            value: value.unwrap_or(Type::Bool),
        })))
    }

    pub(super) fn open_key(&mut self, key: Type, span: Span) -> Option<Type> {
        let mut is_barred = key.is_for_variables();
        key.walk(&mut |ty| {
            is_barred |= matches!(ty, Type::Json | Type::Secret);
            !is_barred
        });
        if is_barred {
            let help = "a key holds no `Json`, `Secret`, tally or open collection; take the part that tells keys apart";
            return self.fail(Code::InvalidType, span, format!("`{key}` cannot be a key"), help);
        }
        Some(key)
    }

    pub(super) fn tally_type(&mut self, amount: &'a ast::Type, window: &'a ast::Type) -> Option<Type> {
        const FORM: &str = "write `Tally<Money, 24h>`";
        let (span, amount) = (amount.span, self.storable_type(amount)?);
        let Some(range) = amount.as_number().filter(|range| range.unit != Unit::Time) else {
            return self.fail(
                Code::InvalidType,
                span,
                format!("a tally adds up numbers, not `{amount}`"),
                FORM,
            );
        };
        total_of(range).or_else(|| self.too_large(span))?;
        let length = match &window.kind {
            TypeKind::Single(length) => {
                self.constant_value(length, Some(&Type::Number(NumberType::DURATION)))?.0
            }
            _ => Value::NONE,
        };
        match length.as_number().and_then(|length| i64::try_from(length).ok()).filter(|&length| length > 0) {
            Some(window) => Some(Type::Tally(Arc::new(TallyType { amount, window }))),
            None => {
                self.fail(Code::InvalidType, window.span, "a tally's window is a duration above zero", FORM)
            }
        }
    }

    /// The constant with which a field or a variable begins.
    pub(super) fn initial_value(&mut self, written: &'a ast::Expr, ty: &Type) -> Option<Value> {
        let form = &written.without_brackets().kind;
        let (key, value) = match ty.base() {
            _ if !ty.is_for_variables() => return Some(self.constant_value(written, Some(ty))?.0),
            Type::Map { key, value } => (&**key, &**value),
            Type::Open(open) if !open.is_set => (&open.key, &open.value),
            _ if matches!(form, Written::List(items) if items.is_empty()) => return empty_value(ty),
            _ => {
                let help = "write `[]`, and add to it in a body";
                return self.fail(Code::TypeMismatch, written.span, format!("a `{ty}` begins empty"), help);
            }
        };
        let filled = match form {
            Written::Fill(each, keys) => self.storable_type(keys)?.is_same_as(key).then_some(each),
            _ => None,
        };
        let Some(each) = filled else {
            let message = format!("a `{ty}` begins with one value for every key");
            return self.fail(Code::TypeMismatch, written.span, message, format!("write `[value; {key}]`"));
        };
        Some(filled_value(ty, self.initial_value(each, value)?))
    }
}

/// The bounds of a sum of any number of these. `None` past 128 bits.
pub fn total_of(each: NumberType) -> Option<NumberType> {
    range_of_total((each.min, each.max)).map(|(min, max)| NumberType { min, max, ..each })
}

pub fn has_uuid_keys(machine: &Machine) -> bool {
    let mut is_found = false;
    for open in machine.variables.iter().filter_map(|variable| variable.field.ty.as_open()) {
        open.key.walk(&mut |part| {
            is_found |= matches!(part, Type::Text(TextType { format: Some(TextFormat::Uuid), .. }));
            !is_found
        });
    }
    is_found
}

/// The initial value of a set, a tally or a map of tallies, which need not be written.
pub fn empty_value(ty: &Type) -> Option<Value> {
    match ty.base() {
        Type::Tally(_) => Some(Value::items([])),
        Type::Open(open) if open.is_set => Some(filled_value(ty, Value::Bool(false))),
        _ => ty.tally().map(|_| filled_value(ty, Value::items([]))),
    }
}

fn filled_value(map: &Type, each: Value) -> Value {
    match map.map_key() {
        Some(key) => Value::items(key.keys().map(|_| each.clone())),
        None => Value::Open(Arc::new(OpenValue::new(each))),
    }
}
