//! Values made from their types alone, and a check of types that shares no code with the evaluator's.

use std::sync::Arc;

use vsm_core::model::VariableId;
use vsm_core::open::OpenValue;
use vsm_core::types::{Field, NumberType, TextType};
use vsm_core::value::Secret;
use vsm_core::{Json, Machine, Type, Value, eval, tally};

use crate::Random;

/// Every text type that the generator declares allows at least one of these.
pub const TEXTS: [&str; 22] = [
    "",
    "a",
    "b",
    "ab",
    "AB",
    "CD",
    "é𝄞",
    "EUR",
    "USD",
    "A-12",
    "abcdef",
    "a@b",
    "zoë@mail.example",
    "urn:x",
    "/srv",
    "/srv/a.env",
    "https://a.example/",
    "2026-01-31",
    "2026-02-01",
    "0000-01-01",
    "123e4567-e89b-12d3-a456-426614174000",
    "00000000-0000-0000-0000-000000000000",
];
/// Some are equal but for their spelling.
const JSON_VALUES: [&str; 7] =
    ["1", "1.0", "\"a\"", r#"{"a":1,"b":[2]}"#, r#"{"b":[2],"a":1}"#, r#"{"a":1,"b":2}"#, r#"{"b":2,"a":1}"#];
const ATTEMPTS_AT_A_REFINEMENT: usize = 40;

pub struct Sampler<'a> {
    pub machine: &'a Machine,
    pub random: &'a mut Random,
    /// Numbers worth landing on or beside.
    pub landmarks: &'a [i128],
    /// Whether each map has one value for all its keys, as a literal must.
    pub has_uniform_maps: bool,
}

impl Sampler<'_> {
    /// `None` if nothing that was tried met the type's `where`s.
    pub fn value(&mut self, ty: &Type) -> Option<Value> {
        let machine = self.machine;
        std::iter::repeat_with(|| self.unrefined(ty))
            .take(ATTEMPTS_AT_A_REFINEMENT)
            .map_while(|value| value)
            .find(|value| eval::misfit(machine, value, ty).is_none())
    }

    pub fn record<'f>(&mut self, fields: impl IntoIterator<Item = &'f Field>) -> Option<Vec<Value>> {
        fields.into_iter().map(|field| self.value(&field.ty)).collect()
    }

    fn unrefined(&mut self, ty: &Type) -> Option<Value> {
        Some(match ty.base() {
            Type::Bool => Value::Bool(self.random.chance(50)),
            Type::Number(number) => Value::Number(self.number(number)),
            Type::Text(text) => Value::text(self.text(text)?),
            Type::Json => Value::Json(Arc::new(Json::parse(self.random.pick(&JSON_VALUES)).unwrap())),
            Type::Secret => Value::Secret(Secret::new(self.random.pick(&["one", "two"]))),
            Type::Enum(declared) => {
                let position = self.random.below(declared.variants.len());
                Value::Variant(position, self.record(&declared.variants[position].fields)?.into())
            }
            Type::Struct(declared) => Value::items(self.record(&declared.fields)?),
            Type::Option(_) if self.random.chance(30) => Value::NONE,
            Type::Option(item) => Value::option(Some(self.value(item)?)),
            Type::List { item, min, max } => {
                let length = min + self.random.below(max - min + 1);
                Value::Items((0..length).map(|_| self.value(item)).collect::<Option<_>>()?)
            }
            Type::Set(key) => Value::items(key.keys().filter(|_| self.random.chance(50))),
            Type::Map { key, value } if self.has_uniform_maps => {
                let only = self.value(value)?;
                Value::items(key.keys().map(|_| only.clone()))
            }
            Type::Map { key, value } => {
                Value::Items(key.keys().map(|_| self.value(value)).collect::<Option<_>>()?)
            }
            Type::Alias(_) | Type::Never | Type::Open(_) | Type::Tally(_) => return None,
        })
    }

    /// Any value that the variable can have at the time `now`.
    pub fn variable(&mut self, id: VariableId, now: i64) -> Option<Value> {
        let field = &self.machine[id].field;
        let Some(ty) = field.ty.as_open() else { return self.with_tallies(&field.ty, now) };
        let mut open = OpenValue::clone(field.default.as_ref()?.as_open()?);
        for _ in 0..self.random.below(4) {
            let (key, value) = (self.value(&ty.key)?, self.with_tallies(&ty.value, now)?);
            eval::put(self.machine, id, &mut open, key, value)?;
        }
        Some(Value::Open(Arc::new(open)))
    }

    fn with_tallies(&mut self, ty: &Type, now: i64) -> Option<Value> {
        match (ty.base(), ty.tally()) {
            (_, None) => self.value(ty),
            (Type::Map { key, value }, _) => {
                key.keys().map(|_| self.with_tallies(value, now)).collect::<Option<_>>().map(Value::Items)
            }
            (_, Some(tally)) => {
                [tally.window, tally.window - 1, 0, 0].into_iter().try_fold(Value::items([]), |sum, age| {
                    let amount = self.value(&tally.amount)?.as_number()?;
                    Some(if self.random.chance(40) {
                        tally.add(&sum, (now - age).max(0), amount)
                    } else {
                        sum
                    })
                })
            }
        }
    }

    fn number(&mut self, range: &NumberType) -> i128 {
        let width = usize::try_from(range.max - range.min + 1).unwrap_or(usize::MAX);
        let anywhere = range.min + self.random.below(width) as i128;
        let centre = match self.random.below(8) {
            _ if width <= 16 => return anywhere,
            0 => anywhere,
            1 => self.random.pick(&[range.min, range.max]),
            2..=4 if !self.landmarks.is_empty() => self.random.pick(self.landmarks),
            _ => self.random.pick(&[0, 1, 2, 5, 10, 100, 1000]),
        };
        (centre + self.random.pick(&[0, 0, 0, 1, -1])).clamp(range.min, range.max)
    }

    fn text(&mut self, ty: &TextType) -> Option<&'static str> {
        let allowed: Vec<_> = TEXTS.into_iter().filter(|text| ty.allows(text)).collect();
        // Favouring the first few makes equal texts common.
        let reach = self.random.pick(&[3, TEXTS.len()]).min(allowed.len());
        (reach > 0).then(|| self.random.pick(&allowed[..reach]))
    }
}

/// Every value of a small type.
pub fn all_values(machine: &Machine, ty: &Type) -> Vec<Value> {
    let repeated = |item: &Type, count| combinations(vec![all_values(machine, item); count]);
    let mut values: Vec<Value> = match ty.base() {
        Type::Bool => ty.base().keys().collect(),
        Type::Number(number) => (number.min..=number.max).map(Value::Number).collect(),
        Type::Enum(declared) => (declared.variants.iter().enumerate())
            .flat_map(|(position, variant)| {
                let records = all_records(machine, &variant.fields).into_iter();
                records.map(move |fields| Value::Variant(position, fields.into()))
            })
            .collect(),
        Type::Struct(declared) => {
            all_records(machine, &declared.fields).into_iter().map(Value::items).collect()
        }
        Type::Option(item) => {
            all_values(machine, item).into_iter().map(Some).chain([None]).map(Value::option).collect()
        }
        Type::List { item, min, max } => {
            (*min..=*max).flat_map(|length| repeated(item, length)).map(Value::items).collect()
        }
        Type::Set(key) => combinations(key.keys().map(|member| vec![None, Some(member)]).collect())
            .into_iter()
            .map(|members| Value::items(members.into_iter().flatten()))
            .collect(),
        Type::Map { key, value } => {
            repeated(value, key.keys().count()).into_iter().map(Value::items).collect()
        }
        _ => panic!("`{ty}` is not finite"),
    };
    values.retain(|value| eval::misfit(machine, value, ty).is_none());
    values
}

/// Every value of a type that has only a few. Of any other it gives up to three, and always the same three.
pub fn few_values(machine: &Machine, ty: &Type) -> Vec<Value> {
    if crate::generator::value_count(ty) <= 4.0 {
        return all_values(machine, ty);
    }
    let mut sampler = Sampler { machine, random: &mut Random(0), landmarks: &[], has_uniform_maps: false };
    let mut values = Vec::new();
    for value in (0..12).filter_map(|_| sampler.value(ty)) {
        values.extend((values.len() < 3 && !values.contains(&value)).then_some(value));
    }
    values
}

pub fn all_records<'f>(machine: &Machine, fields: impl IntoIterator<Item = &'f Field>) -> Vec<Vec<Value>> {
    combinations(fields.into_iter().map(|field| all_values(machine, &field.ty)).collect())
}

/// Every way to take one value from each list.
pub fn combinations<T: Clone>(options: Vec<Vec<T>>) -> Vec<Vec<T>> {
    options.iter().fold(vec![Vec::new()], |heads, tails| {
        let extend = |head: &Vec<T>, tail: &T| [head.as_slice(), std::slice::from_ref(tail)].concat();
        heads.iter().flat_map(|head| tails.iter().map(move |tail| extend(head, tail))).collect()
    })
}

/// Whether `value` has the shape of `ty`, and is within its bounds and `where`s at every depth.
pub fn fits(machine: &Machine, value: &Value, ty: &Type) -> bool {
    let all_fit = |items: &[Value], item: &Type| items.iter().all(|value| fits(machine, value, item));
    let has_shape = match (value, ty.base()) {
        (Value::Bool(_), Type::Bool) | (Value::Json(_), Type::Json) | (Value::Secret(_), Type::Secret) => {
            true
        }
        (Value::Number(count), Type::Number(range)) => (range.min..=range.max).contains(count),
        (Value::Text(text), Type::Text(allowed)) => allowed.allows(text),
        (Value::Variant(position, parts), Type::Enum(declared)) => declared
            .variants
            .get(*position)
            .is_some_and(|variant| record_fits(machine, parts, &variant.fields)),
        (Value::Items(parts), Type::Struct(declared)) => record_fits(machine, parts, &declared.fields),
        (Value::Option(held), Type::Option(item)) => held.iter().all(|held| fits(machine, held, item)),
        (Value::Items(items), Type::List { item, min, max }) => {
            (*min..=*max).contains(&items.len()) && all_fit(items, item)
        }
        (Value::Items(members), Type::Set(key)) => {
            members.is_sorted_by(|a, b| a < b) && all_fit(members, key)
        }
        (Value::Items(items), Type::Map { key, value }) => {
            key.key_count() == Some(items.len()) && all_fit(items, value)
        }
        (Value::Open(open), Type::Open(ty)) => open.entries().all(|(key, value)| {
            value != open.initial() && fits(machine, key, &ty.key) && fits(machine, value, &ty.value)
        }),
        (Value::Items(_) | Value::Tally(_), Type::Tally(ty)) => {
            let amounts: Vec<_> = tally::additions(value).map(|(_, amount)| Value::Number(amount)).collect();
            tally::additions(value).is_sorted_by_key(|(time, _)| time) && all_fit(&amounts, &ty.amount)
        }
        _ => false,
    };
    has_shape && (ty.refinements().is_empty() || eval::misfit(machine, value, ty).is_none())
}

pub fn record_fits<'f>(
    machine: &Machine,
    values: &[Value],
    fields: impl IntoIterator<Item = &'f Field>,
) -> bool {
    let fields: Vec<_> = fields.into_iter().collect();
    values.len() == fields.len()
        && values.iter().zip(fields).all(|(value, field)| fits(machine, value, &field.ty))
}
