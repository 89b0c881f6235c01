//! Values whose parts are expressions, and how each type is laid out in Rust.

use std::collections::BTreeMap;

use heck::AsSnakeCase;
use vsm_core::types::{EnumType, Field, TextType};
use vsm_core::{Type, Value};
use vsm_prove::lower::{ANY_IDENTITY, Identities};

use super::Translator;
use super::names::Names;
use crate::code::{Code, Kind, Range};

/// The counterpart of a [`Value`]. A part may be evaluated only where it exists.
#[derive(Clone, Debug)]
pub enum Flat {
    /// A Boolean or a number. An enum without fields is its position, and JSON or a secret an identity.
    Scalar(Code),
    /// A Rust value of this type's layout, all of whose numbers are within their bounds.
    Stored(Code, Type),
    Text {
        length: Code,
        identity: Code,
    },
    /// The variant's position, and a record of fields for each variant.
    Variant(Code, Vec<Flat>),
    Option(Code, Box<Flat>),
    /// A struct's fields, or a map's values.
    Record(Vec<Flat>),
    List(Code, Vec<Flat>),
    /// The list of the items whose conditions hold.
    Filtered(Vec<(Code, Flat)>),
    /// Each key that may be a member, with the condition for that and its own code.
    Set(BTreeMap<Value, (Code, Code)>),
    /// What no run looks at, such as the inside of `None`.
    Absent,
}

impl Flat {
    /// What `code` holds, given the interval that a number of type `ty` has.
    pub fn at(ty: &Type, code: impl FnOnce(Option<Range>) -> Code) -> Self {
        match (ty.base(), range_of(ty)) {
            (Type::Never, _) => Self::Absent,
            (Type::Bool, range) | (_, range @ Some(_)) => Self::Scalar(code(range)),
            _ => Self::Stored(code(None), ty.clone()),
        }
    }

    pub fn parameter(name: &str, ty: &Type) -> Self {
        Self::at(ty, |range| Code::new(Kind::Parameter(name.to_owned()), range))
    }

    pub fn field(whole: &Code, name: &str, ty: &Type) -> Self {
        Self::at(ty, |range| whole.field(name, range))
    }

    pub fn item(array: &Code, index: &Code, length: usize, ty: &Type) -> Self {
        Self::at(ty, |range| array.index(index, length, range))
    }

    /// A scalar, or else the expression that a stored value is at.
    pub fn code(&self) -> Code {
        match self {
            Self::Scalar(code) | Self::Stored(code, _) => code.clone(),
            _ => Code::number(0),
        }
    }

    /// Of an opened value: a Boolean, or whether an option holds a value.
    pub fn truth(&self) -> Code {
        match self {
            Self::Scalar(truth) | Self::Option(truth, _) => truth.clone(),
            _ => Code::truth(false),
        }
    }

    /// Of an opened value: a number, a variant's position, or a text's identity, which for dates is in order.
    pub fn number(&self) -> Code {
        match self {
            Self::Variant(number, _) | Self::Text { identity: number, .. } => number.clone(),
            _ => self.code(),
        }
    }

    /// Of an opened value: a field, a variant's record, a list's item, or what an option holds.
    pub fn part(&self, position: usize) -> Flat {
        match self {
            Self::Record(parts) | Self::Variant(_, parts) | Self::List(_, parts) => part_of(parts, position),
            Self::Option(_, held) => Flat::clone(held),
            _ => Self::Absent,
        }
    }

    /// Of an opened set.
    pub fn has_member(&self, key: &Value) -> Code {
        let member = if let Self::Set(members) = self { members.get(key) } else { None };
        member.map_or(Code::truth(false), |(is_in, _)| is_in.clone())
    }
}

impl Translator<'_> {
    /// Takes a stored value apart, one level deep.
    pub fn open(&mut self, value: &Flat) -> Flat {
        let Flat::Stored(whole, ty) = value else { return value.clone() };
        let record = |fields: &[Field], names: &[String]| {
            Flat::Record(
                fields.iter().zip(names).map(|(each, name)| Flat::field(whole, name, &each.ty)).collect(),
            )
        };
        match ty.base() {
            Type::Text(text) => {
                let (length, identity) = text_ranges(text);
                Flat::Text {
                    length: whole.field("len", Some(length)),
                    identity: whole.field("id", Some(identity)),
                }
            }
            Type::Enum(declared) => {
                let records = declared.variants.iter().zip(variant_field_names(declared));
                Flat::Variant(
                    whole.field("variant", Some((0, declared.variants.len() as i128 - 1))),
                    records.map(|(variant, names)| record(&variant.fields, &names)).collect(),
                )
            }
            Type::Struct(declared) => record(&declared.fields, &field_names(&declared.fields)),
            Type::Option(item) => {
                Flat::Option(whole.field("is_some", None), Box::new(Flat::field(whole, "value", item)))
            }
            Type::List { item, min, max } => {
                let items = whole.field("items", None);
                Flat::List(
                    whole.field("len", Some((*min as i128, *max as i128))),
                    (0..*max).map(|at| Flat::item(&items, &Code::position(at), *max, item)).collect(),
                )
            }
            Type::Set(keys) => {
                let members = keys.keys().map(|key| {
                    let code = self.constant(&key, keys).code();
                    (key, (entry(whole, keys, &code, &Type::Bool).truth(), code))
                });
                Flat::Set(members.collect())
            }
            Type::Map { key: keys, value } => Flat::Record(
                keys.keys().map(|key| entry(whole, keys, &self.constant(&key, keys).code(), value)).collect(),
            ),
            _ => Flat::Absent,
        }
    }

    pub fn constant(&mut self, value: &Value, ty: &Type) -> Flat {
        let mut each = |types: &mut dyn Iterator<Item = &Type>| -> Vec<Flat> {
            value.parts().iter().zip(types).map(|(part, ty)| self.constant(part, ty)).collect()
        };
        match (value, ty.base()) {
            (Value::Variant(position, _), Type::Enum(declared)) => {
                let fields = each(&mut declared.variants[*position].fields.iter().map(|field| &field.ty));
                self.variant(declared, *position, fields)
            }
            (Value::Items(_), Type::Struct(declared)) => {
                Flat::Record(each(&mut declared.fields.iter().map(|field| &field.ty)))
            }
            (Value::Items(_), Type::Map { value, .. }) => {
                Flat::Record(each(&mut std::iter::repeat(&**value)))
            }
            (Value::Items(items), Type::List { item, .. }) => {
                Flat::List(Code::position(items.len()), each(&mut std::iter::repeat(&**item)))
            }
            (Value::Items(members), Type::Set(key)) => {
                let codes = each(&mut std::iter::repeat(&**key));
                let codes = codes.iter().map(|code| (Code::truth(true), code.code()));
                Flat::Set(members.iter().cloned().zip(codes).collect())
            }
            (Value::Option(Some(held)), Type::Option(item)) => {
                Flat::Option(Code::truth(true), Box::new(self.constant(held, item)))
            }
            (Value::Option(_), _) => Flat::Option(Code::truth(false), Box::new(Flat::Absent)),
            (Value::Text(text), _) => Flat::Text {
                length: Code::position(text.chars().count()),
                identity: self.text_constant(text),
            },
            (Value::Json(_) | Value::Secret(_), _) => Flat::Scalar(Code::number(self.identities.of(value))),
            (Value::Bool(truth), _) => Flat::Scalar(Code::truth(*truth)),
            (Value::Number(number), _) => Flat::Scalar(Code::number(*number)),
            _ => Flat::Absent,
        }
    }

    pub fn variant(&mut self, declared: &EnumType, position: usize, fields: Vec<Flat>) -> Flat {
        let code = self.variant_constant(declared, position);
        if !declared.has_fields() {
            return Flat::Scalar(code);
        }
        let mut records = vec![Flat::Absent; position];
        records.push(Flat::Record(fields));
        Flat::Variant(code, records)
    }

    /// A collection's items in order, each with the condition under which it is there.
    pub fn entries(&mut self, collection: &Flat) -> Vec<(Code, Flat)> {
        let mut entries: Vec<_> = match self.open(collection) {
            Flat::List(length, items) => (0..).map(|at| length.exceeds(at)).zip(items).collect(),
            Flat::Filtered(entries) => entries,
            Flat::Set(members) => {
                members.into_values().map(|(is_in, key)| (is_in, Flat::Scalar(key))).collect()
            }
            Flat::Record(values) => values.into_iter().map(|value| (Code::truth(true), value)).collect(),
            _ => Vec::new(),
        };
        entries.retain(|(is_there, _)| is_there.as_truth() != Some(false));
        if self.spend(entries.len()) { entries } else { Vec::new() }
    }

    pub fn length(&mut self, value: &Flat) -> Code {
        match self.open(value) {
            Flat::List(length, _) | Flat::Text { length, .. } => length,
            other => Code::sum(self.entries(&other).iter().map(|(is_there, _)| is_there.count())),
        }
    }

    /// A collection as a length and items at fixed positions.
    pub fn packed(&mut self, collection: &Flat) -> (Code, Vec<Flat>) {
        if let Flat::List(length, items) = self.open(collection) {
            return (length, items);
        }
        let (mut length, mut items) = (Code::number(0), Vec::new());
        for (is_there, item) in self.entries(collection) {
            items.push(Flat::Absent);
            // An item that is not there is written too, but past the end or under the next one.
            for (position, held) in items.iter_mut().enumerate() {
                *held = self.select(&length.is_at(position), &item, held);
            }
            length = self.share_code("position", length.add(&is_there.count()));
        }
        (length, items)
    }

    /// `if condition { then } else { otherwise }`.
    pub fn select(&mut self, condition: &Code, then: &Flat, otherwise: &Flat) -> Flat {
        match (condition.as_truth(), then, otherwise) {
            (Some(true), only, _) | (Some(false), _, only) => return only.clone(),
            (_, Flat::Absent, only) | (_, only, Flat::Absent) => return only.clone(),
            (_, Flat::Stored(a, ty), Flat::Stored(b, other)) if ty.is_same_as(other) => {
                return Flat::Stored(condition.select(a, b), ty.clone());
            }
            _ if !self.spend(1) => return Flat::Absent,
            _ => {}
        }
        let each = |this: &mut Self, a: &[Flat], b: &[Flat]| -> Vec<Flat> {
            (0..a.len().max(b.len()))
                .map(|at| this.select(condition, &part_of(a, at), &part_of(b, at)))
                .collect()
        };
        let (then, otherwise) = (self.open(then), self.open(otherwise));
        match (&then, &otherwise) {
            (Flat::Scalar(a), Flat::Scalar(b)) => Flat::Scalar(condition.select(a, b)),
            (Flat::Text { length: m, identity: a }, Flat::Text { length: n, identity: b }) => {
                Flat::Text { length: condition.select(m, n), identity: condition.select(a, b) }
            }
            (Flat::Variant(i, a), Flat::Variant(j, b)) => {
                Flat::Variant(condition.select(i, j), each(self, a, b))
            }
            (Flat::Option(p, a), Flat::Option(q, b)) => {
                Flat::Option(condition.select(p, q), Box::new(self.select(condition, a, b)))
            }
            (Flat::Record(a), Flat::Record(b)) => Flat::Record(each(self, a, b)),
            (Flat::Set(..), Flat::Set(..)) => combine(&then, &otherwise, |a, b| condition.select(a, b)),
            _ => {
                let (m, a) = self.guarded(condition, |this| this.packed(&then));
                let (n, b) = self.guarded(&condition.not(), |this| this.packed(&otherwise));
                Flat::List(condition.select(&m, &n), each(self, &a, &b))
            }
        }
    }

    /// The first value whose condition holds, or anything if none does.
    pub fn first_of(&mut self, cases: &[(Code, Flat)]) -> Flat {
        cases
            .iter()
            .rev()
            .fold(Flat::Absent, |later, (condition, value)| self.select(condition, value, &later))
    }

    pub fn equals(&mut self, left: &Flat, right: &Flat) -> Code {
        if !self.spend(1) {
            return Code::truth(true);
        }
        if let Some(call) = self.call_same_text(left, right) {
            return call;
        }
        // The parts at each position agree wherever `exists` says that they matter.
        let agree = |this: &mut Self, head: Code, a: &[Flat], b: &[Flat], exists: &dyn Fn(usize) -> Code| {
            let pairs = a.iter().zip(b).enumerate().map(|(position, (a, b))| {
                let exists = exists(position);
                exists.implies(&this.guarded(&head.and(&exists), |this| this.equals(a, b)))
            });
            head.and(&Code::all(pairs))
        };
        let (left, right) = (self.open(left), self.open(right));
        match (&left, &right) {
            (Flat::Absent, _) | (_, Flat::Absent) => Code::truth(true),
            (Flat::Scalar(a), Flat::Scalar(b)) => a.equals(b),
            (Flat::Text { length: m, identity: a }, Flat::Text { length: n, identity: b }) => {
                // The empty text has no identity. With equal lengths either can tell.
                let is_empty = n.is_at(0);
                let is_empty = if is_empty.as_truth().is_some() { is_empty } else { m.is_at(0) };
                is_empty.or(&a.equals(b)).and(&m.equals(n))
            }
            (Flat::Variant(i, a), Flat::Variant(j, b)) => agree(self, i.equals(j), a, b, &|at| i.is_at(at)),
            (Flat::Option(p, _), Flat::Option(q, _)) => {
                let is_some = if q.as_truth().is_some() { q } else { p };
                agree(self, p.equals(q), &[left.part(0)], &[right.part(0)], &|_| is_some.clone())
            }
            (Flat::Record(a), Flat::Record(b)) => {
                agree(self, Code::truth(true), a, b, &|_| Code::truth(true))
            }
            (Flat::Set(_), Flat::Set(_)) => {
                let alike = combine(&left, &right, Code::equals);
                let Flat::Set(members) = alike else { return Code::truth(true) };
                Code::all(members.into_values().map(|(are_alike, _)| are_alike))
            }
            _ => {
                let ((m, a), (n, b)) = (self.packed(&left), self.packed(&right));
                let length = if n.as_number().is_some() { &n } else { &m };
                agree(self, m.equals(&n), &a, &b, &|position| length.exceeds(position))
            }
        }
    }
}

/// The set whose membership is `merge` of that of two opened sets.
pub fn combine(left: &Flat, right: &Flat, merge: impl Fn(&Code, &Code) -> Code) -> Flat {
    let sets =
        [left, right].into_iter().filter_map(|set| if let Flat::Set(all) = set { Some(all) } else { None });
    let members = sets.flatten().map(|(key, (_, code))| {
        (key.clone(), (merge(&left.has_member(key), &right.has_member(key)), code.clone()))
    });
    Flat::Set(members.collect())
}

/// What the array of a stored set or map has for `key`.
pub fn entry(array: &Code, keys: &Type, key: &Code, value: &Type) -> Flat {
    let position = match range_of(keys) {
        Some((first, _)) => key.subtract(&Code::number(first)),
        None => key.count(),
    };
    match keys.key_count().unwrap_or(0) {
        count if position.within((0, count as i128 - 1)).as_truth() == Some(false) => Flat::Absent,
        count => Flat::item(array, &position, count, value),
    }
}

fn part_of(parts: &[Flat], position: usize) -> Flat {
    parts.get(position).cloned().unwrap_or(Flat::Absent)
}

/// There for the types that are one number.
pub fn range_of(ty: &Type) -> Option<Range> {
    match ty.base() {
        Type::Number(number) => Some((number.min, number.max)),
        Type::Enum(declared) if !declared.has_fields() => Some((0, declared.variants.len() as i128 - 1)),
        Type::Json | Type::Secret => Some(ANY_IDENTITY),
        _ => None,
    }
}

/// Of the length and of the identity.
pub fn text_ranges(text: &TextType) -> (Range, Range) {
    ((text.min as i128, text.max as i128), Identities::range(text))
}

pub fn field_names(fields: &[Field]) -> Vec<String> {
    let mut names = Names::beside(&["is_established"]);
    fields.iter().map(|field| names.claim(&field.name)).collect()
}

/// The fields of all variants are side by side in one struct.
pub fn variant_field_names(declared: &EnumType) -> Vec<Vec<String>> {
    let mut names = Names::beside(&["variant"]);
    let each = declared.variants.iter().map(|variant| {
        let prefix = AsSnakeCase(&variant.name);
        variant.fields.iter().map(|field| names.claim(&format!("{prefix}_{}", field.name))).collect()
    });
    each.collect()
}
