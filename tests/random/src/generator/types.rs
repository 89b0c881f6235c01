//! Types, and their literals.

use std::sync::Arc;

use vsm_core::types::{Field, NumberType, TextFormat, TextType, Unit};
use vsm_core::{Type, Value, show};

use super::{Generator, Typed, compile, typed};
use crate::values::Sampler;

/// Decimals, least count and greatest count.
const SMALL_NUMBERS: [(u32, i128, i128); 10] = [
    (0, 0, 1),
    (0, 0, 2),
    (0, 0, 2),
    (0, 0, 3),
    (0, 1, 3),
    (0, -1, 1),
    (0, -3, 2),
    (0, 0, 7),
    (1, 0, 3),
    (1, -1, 1),
];
const WIDE_NUMBERS: [(u32, i128, i128); 9] = [
    (0, 0, 100),
    (0, -1000, 1000),
    (0, i64::MIN as i128, i64::MAX as i128),
    (0, 0, i64::MAX as i128),
    (1, -50, 50),
    (2, 0, 50_000),
    (2, 0, 10_000_000),
    (2, -100, -1),
    (3, 0, 1000),
];
const PATTERNED_TEXTS: [&str; 4] = [
    r#"Text(1..=9) matching "[A-Z]+""#,
    r#"Text matching "EUR|USD""#,
    r#"Text(0..=4) matching "[A-Z]-[0-9]{2}|[ab]*""#,
    r#"Text(1..=2) matching "(?i)a?b?""#,
];
/// What these `where`s say is false of the slots inside a `None`, and of a value outside the bounds.
const TESTED_TEXTS: [&str; 3] = [
    r#"Text(1..=6) where self.starts_with("a")"#,
    r#"Text(1..=3) where !format("{self}b").contains("bb")"#,
    r#"0..=9 where format("{self}") != "7""#,
];
const ENDLESS: f64 = 1e6;

impl Generator {
    /// Each declaration is compiled at once, so that the next can use it and its values can be sampled.
    pub(super) fn declare_types(&mut self) {
        let variants = self.several(2, 3, |this| this.name("V")).join(", ");
        self.declare(&format!("enum Key {{ {variants} }}"));
        if self.is_wide && self.chance(50) {
            let text = self.random.pick(&PATTERNED_TEXTS);
            self.declare(&format!("type Code = {text};"));
        }
        if self.is_wide && self.chance(25) {
            let text = self.random.pick(&TESTED_TEXTS);
            self.declare(&format!("type Checked = {text};"));
        }
        if self.is_open {
            self.key_types = self.several(1, 2, Self::declare_key_type);
        }
        self.several(1, if self.is_open { 1 } else { 3 }, |this| {
            let name = this.name("T");
            match this.random.below(3) {
                0 => this.declare_enum(&name),
                1 => {
                    let fields = this.several(1, 2, |this| this.field("m", 4.0));
                    let declared = fields.iter().map(|field| this.with_default(field).0).collect::<Vec<_>>();
                    this.declare_refined(&format!("struct {name} {{ {} }}", declared.join(", ")), "", fields);
                }
                _ => {
                    let ty = this.insist(|this| Some(this.ty(16.0)).filter(|ty| !matches!(ty, Type::Json)));
                    this.declare_refined(
                        &format!("type {name} = {ty}"),
                        ";",
                        vec![typed("self".into(), &ty)],
                    );
                }
            }
        });
    }

    fn declare_enum(&mut self, name: &str) {
        let variants = self.several(1, 3, |this| {
            let fields = this.several(0, 2, |this| {
                let field = this.field("m", 3.0);
                format!("{}: {}", field.text, field.ty)
            });
            let variant = this.name("V");
            if fields.is_empty() { variant } else { format!("{variant} {{ {} }}", fields.join(", ")) }
        });
        self.declare(&format!("enum {name} {{ {} }}", variants.join(", ")));
    }

    /// Keeps a random `where` only if values that meet it are easy to find.
    fn declare_refined(&mut self, head: &str, ending: &str, subjects: Vec<Typed>) {
        if self.chance(55) && subjects.iter().all(|subject| has_literals(&subject.ty)) {
            let condition = self.scoped(|this| {
                (this.scope.values, this.scope.risk) = (subjects, 10);
                this.condition(2)
            });
            let (before, item) = (self.source.clone(), format!("{head} where {condition};"));
            self.declare(&item);
            let ty = self.model.types.iter().max_by_key(|ty| declared_at(ty)).unwrap().clone();
            if (0..6).all(|_| self.sample(&ty).is_some()) {
                return;
            }
            self.source = before;
        }
        self.declare(&format!("{head}{ending}"));
    }

    pub(super) fn declare(&mut self, item: &str) {
        self.emit(item);
        self.model = compile(&format!("{}final state Only;\nstart -> Only;\n", self.source));
    }

    pub(super) fn field(&mut self, prefix: &str, most_values: f64) -> Typed {
        Typed { text: self.name(prefix), ty: self.ty(most_values) }
    }

    /// A field's declaration, and whether it has a default.
    pub(super) fn with_default(&mut self, field: &Typed) -> (String, bool) {
        let default = self.chance(25).then(|| self.literal(&field.ty)).flatten();
        let suffix = default.as_ref().map_or(String::new(), |value| format!(" = {value}"));
        (format!("{}: {}{suffix}", field.text, field.ty), default.is_some())
    }

    /// In the finite profile it has at most `most_values` values.
    pub(super) fn ty(&mut self, most_values: f64) -> Type {
        let limit = if self.is_wide { ENDLESS.powi(8) } else { most_values };
        self.insist(|this| Some(this.nested_type(2)).filter(|ty| value_count(ty) <= limit))
    }

    fn nested_type(&mut self, depth: usize) -> Type {
        match self.random.below(if depth == 0 { 12 } else { 19 }) {
            0 => Type::Bool,
            1..=4 if self.is_wide => self.wide_scalar(),
            5..=8 => self.random.one_of(&self.model.types).unwrap(),
            12 | 13 => self.insist(|this| {
                let item = this.nested_type(depth - 1);
                (!matches!(item.base(), Type::Option(_) | Type::Json)).then(|| Type::Option(Arc::new(item)))
            }),
            14..=16 => {
                let (min, max) = self.random.pick(&[(0, 1), (0, 2), (0, 2), (0, 3), (1, 2), (1, 3), (2, 2)]);
                Type::List { item: Arc::new(self.nested_type(depth - 1)), min, max }
            }
            17 => Type::Set(Arc::new(self.key_type())),
            18 => Type::Map { key: Arc::new(self.key_type()), value: Arc::new(self.nested_type(depth - 1)) },
            _ => number_type(self.random.pick(&SMALL_NUMBERS)),
        }
    }

    fn wide_scalar(&mut self) -> Type {
        let formats =
            [TextFormat::Email, TextFormat::Url, TextFormat::Uuid, TextFormat::Date, TextFormat::Date];
        match self.random.below(14) {
            0..=2 => {
                let (min, max) = self.random.pick(&[(0, TextType::ANY.max), (0, 2), (1, 3), (1, 40)]);
                Type::Text(TextType { min, max, format: None })
            }
            3 | 4 => Type::Text(TextType::of_format(self.random.one_of(&formats).unwrap())),
            5 => Type::Number(NumberType::TIME),
            6 => Type::Number(NumberType::DURATION),
            7 => Type::Json,
            _ => number_type(self.random.pick(&WIDE_NUMBERS)),
        }
    }

    pub(super) fn key_type(&mut self) -> Type {
        self.insist(|this| {
            Some(this.nested_type(0)).filter(|ty| ty.key_count().is_some_and(|count| count <= 4))
        })
    }

    pub(super) fn literal(&mut self, ty: &Type) -> Option<String> {
        if !has_literals(ty) {
            return None;
        }
        Some(spell(&self.insist(|this| this.sample(ty)), ty))
    }

    pub(super) fn sample(&mut self, ty: &Type) -> Option<Value> {
        Sampler { machine: &self.model, random: &mut self.random, landmarks: &[], has_uniform_maps: true }
            .value(ty)
    }
}

/// Times and JSON can only come from outside.
pub fn has_literals(ty: &Type) -> bool {
    let all = |fields: &[Field]| fields.iter().all(|field| has_literals(&field.ty));
    match ty.base() {
        Type::Json | Type::Secret | Type::Number(NumberType { unit: Unit::Time, .. }) => false,
        Type::Enum(declared) => declared.variants.iter().all(|variant| all(&variant.fields)),
        Type::Struct(declared) => all(&declared.fields),
        _ => ty.item().is_none_or(has_literals),
    }
}

/// Whether a value of `from` may be stored as a `to`, if need be with a check at run time.
pub fn converts(from: &Type, to: &Type) -> bool {
    match (from.base(), to.base()) {
        _ if from.fits_in(to) => true,
        (Type::Number(a), Type::Number(b)) => {
            let factor = a.unit.factor_to(b.unit);
            widens(a.unit, b.unit) && a.min * factor <= b.max && b.min <= a.max * factor
        }
        (Type::Text(a), Type::Text(b)) => b.format.is_none() && a.min <= b.max && b.min <= a.max,
        (Type::Option(a), Type::Option(b)) | (Type::Set(a), Type::Set(b)) => converts(a, b),
        (Type::List { item: a, min, max }, Type::List { item: b, min: least, max: most }) => {
            min <= most && least <= max && converts(a, b)
        }
        (Type::Map { key, value: a }, Type::Map { key: other, value: b }) => {
            key.is_same_as(other) && converts(a, b)
        }
        (from, to) => from.fits_in(to),
    }
}

pub fn widens(from: Unit, to: Unit) -> bool {
    from == to || matches!((from, to), (Unit::Decimals(fewer), Unit::Decimals(more)) if fewer < more)
}

pub fn value_count(ty: &Type) -> f64 {
    let record = |fields: &[Field]| fields.iter().map(|field| value_count(&field.ty)).product::<f64>();
    match ty.base() {
        Type::Bool => 2.0,
        Type::Number(number) => ENDLESS.min((number.max - number.min + 1) as f64),
        Type::Enum(declared) => declared.variants.iter().map(|variant| record(&variant.fields)).sum(),
        Type::Struct(declared) => record(&declared.fields),
        Type::Option(item) => 1.0 + value_count(item),
        Type::List { item, min, max } => {
            (*min..=*max).map(|length| value_count(item).powi(length as i32)).sum()
        }
        Type::Set(key) => value_count(key).exp2(),
        Type::Map { key, value } => value_count(value).powf(value_count(key)),
        _ => ENDLESS,
    }
}

pub fn spell(value: &Value, ty: &Type) -> String {
    let record = |name: &str, fields: &[Field]| {
        let parts = fields.iter().zip(value.parts());
        let parts = parts.map(|(field, part)| format!("{}: {}", field.name, spell(part, &field.ty)));
        format!("({name} {{ {} }})", parts.collect::<Vec<_>>().join(", "))
    };
    match (value, ty.base()) {
        (Value::Option(Some(held)), Type::Option(item)) => format!("Some({})", spell(held, item)),
        (Value::Variant(position, parts), Type::Enum(declared)) if !parts.is_empty() => {
            record(&declared.variants[*position].name, &declared.variants[*position].fields)
        }
        (_, Type::Struct(declared)) => record(&declared.name, &declared.fields),
        (_, Type::List { item, .. } | Type::Set(item)) => {
            format!("[{}]", value.parts().iter().map(|part| spell(part, item)).collect::<Vec<_>>().join(", "))
        }
        (Value::Items(items), Type::Map { key, value }) => format!("[{}; {key}]", spell(&items[0], value)),
        _ => show::literal(value, ty),
    }
}

fn number_type((decimals, min, max): (u32, i128, i128)) -> Type {
    Type::Number(NumberType { unit: Unit::Decimals(decimals), min, max })
}

fn declared_at(ty: &Type) -> usize {
    let name = ty.to_string();
    name.strip_prefix('T').map_or(0, |serial| serial.parse().unwrap())
}
