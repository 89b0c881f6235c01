//! Values drawn by their type. Each choice grows with the number drawn, so that shrinking the numbers
//! shrinks the value.

use std::sync::Arc;

use vsm_core::model::ExprKind;
use vsm_core::types::{Field, NumberType};
use vsm_core::value::Secret;
use vsm_core::{Json, Machine, Type, Value, eval};

use super::{Seed, Source, repair, supplied};
use crate::{Error, ErrorKind};

/// How often a value with a `where` is drawn. Only every few draws is one repaired, since most rules need none.
const ATTEMPTS: usize = 400;
const ATTEMPTS_A_REPAIR: usize = 8;
/// How many items or characters a collection usually has beyond its least.
const USUAL_EXTRA: usize = 6;

pub(super) struct Draw<'d> {
    machine: &'d Machine,
    source: &'d mut dyn Source,
    /// Mixed into each choice after a failure, so that a source that repeats itself still gets somewhere.
    noise: Option<Seed>,
    /// The constants in the `where`s around the value being drawn.
    landmarks: Vec<Value>,
    has_drawn: bool,
}

impl<'d> Draw<'d> {
    pub fn new(machine: &'d Machine, source: &'d mut dyn Source) -> Self {
        Self { machine, source, noise: None, landmarks: Vec::new(), has_drawn: false }
    }

    /// Drawing again means that the last value would not do.
    pub fn value(&mut self, ty: &Type) -> Result<Value, Error> {
        if std::mem::replace(&mut self.has_drawn, true) {
            self.unsettle();
        }
        self.part(ty)
    }

    pub fn record<'f>(&mut self, fields: impl IntoIterator<Item = &'f Field>) -> Result<Vec<Value>, Error> {
        fields.into_iter().map(|field| self.part(&field.ty)).collect()
    }

    fn part(&mut self, ty: &Type) -> Result<Value, Error> {
        let (name, refinement) = match ty {
            Type::Alias(alias) => (&alias.name, &alias.refinement),
            Type::Struct(declared) => (&declared.name, &declared.refinement),
            Type::Enum(declared) => (&declared.name, &None),
            _ => return self.unrefined(ty),
        };
        if let Some(json) = self.source.supply(name) {
            return supplied(self.machine, &json, ty);
        }
        let Some(refinement) = refinement else { return self.unrefined(ty) };
        let outer_landmarks = self.landmarks.len();
        refinement.condition.walk(&mut |expr| match &expr.kind {
            ExprKind::Literal(value) => self.landmarks.push(value.clone()),
            ExprKind::Constant(id) => self.landmarks.push(self.machine[*id].value.clone()),
            _ => {}
        });
        let found = self.refined(ty);
        self.landmarks.truncate(outer_landmarks);
        found?.ok_or_else(|| {
            let rule = self.machine.sources.quote(refinement.condition.span);
            let help = "see that some value meets it, narrow the type's bounds, or give values through `Source::supply`";
            Error::new(ErrorKind::NoValue, format!("found no `{name}` where `{rule}`\nhelp: {help}"))
        })
    }

    fn refined(&mut self, ty: &Type) -> Result<Option<Value>, Error> {
        for attempt in 1..=ATTEMPTS {
            let value = self.unrefined(ty)?;
            if eval::misfit(self.machine, &value, ty).is_none() {
                return Ok(Some(value));
            }
            let repaired = (attempt % ATTEMPTS_A_REPAIR == 1).then(|| repair::of(self.machine, value, ty));
            if let Some(value) = repaired.flatten() {
                return Ok(Some(value));
            }
            self.unsettle();
        }
        Ok(None)
    }

    /// The parts meet their `where`s, but the whole need not meet its own.
    fn unrefined(&mut self, ty: &Type) -> Result<Value, Error> {
        Ok(match ty {
            Type::Alias(alias) => self.part(&alias.ty)?,
            Type::Bool => Value::Bool(self.one_in(2)),
            Type::Number(range) => Value::Number(self.number(range)),
            Type::Text(allowed) => {
                let landmarks = self
                    .landmarks
                    .iter()
                    .flat_map(|landmark| std::iter::once(landmark).chain(landmark.parts()));
                let fitting: Vec<_> = landmarks
                    .filter(|it| matches!(it, Value::Text(text) if allowed.allows(text)))
                    .cloned()
                    .collect();
                match fitting.len() {
                    count if count > 0 && self.one_in(2) => fitting[self.index(count)].clone(),
                    _ => Value::text(self.text(allowed)?),
                }
            }
            Type::Secret => Value::Secret(Secret::new(self.word())),
            Type::Json => Value::Json(Arc::new(self.json(2))),
            Type::Enum(declared) => {
                let position = self.index(declared.variants.len());
                Value::Variant(position, self.record(&declared.variants[position].fields)?.into())
            }
            Type::Struct(declared) => Value::items(self.record(&declared.fields)?),
            Type::Option(_) if self.index(4) == 0 => Value::NONE,
            Type::Option(item) => Value::option(Some(self.part(item)?)),
            Type::List { item, min, max } => {
                Value::Items((0..self.length(*min, *max)).map(|_| self.part(item)).collect::<Result<_, _>>()?)
            }
            Type::Set(key) => {
                // One density for the whole set, so that empty and full ones are common.
                let (keys, density) = (key.keys().count(), self.index(key.keys().count() + 1));
                Value::items(key.keys().filter(|_| self.index(keys) + density >= keys))
            }
            Type::Map { key, value } => {
                Value::Items(key.keys().map(|_| self.part(value)).collect::<Result<_, _>>()?)
            }
            Type::Never => return Err(Error::new(ErrorKind::NoValue, "this type has no values")),
            Type::Open(_) | Type::Tally(_) => {
                return Err(Error::new(ErrorKind::NoValue, format!("only a variable can be a `{ty}`")));
            }
        })
    }

    fn number(&mut self, range: &NumberType) -> i128 {
        let simplest = 0.clamp(range.min, range.max);
        let (below, above) = (simplest.abs_diff(range.min), simplest.abs_diff(range.max));
        let is_below = above == 0 || (below > 0 && self.one_in(2));
        let room = if is_below { below } else { above };
        // Both are drawn whatever the first says, so that the later choices keep their places.
        let (manner, fraction) = (self.index(16), self.next());
        let distance = match manner {
            0..=8 => scaled(fraction, room),
            9..=11 => scaled(fraction, room.min(100)),
            12 | 13 => scaled(fraction, room.min(1)),
            _ => room - scaled(fraction, room.min(1)),
        };
        if is_below {
            simplest.saturating_sub_unsigned(distance)
        } else {
            simplest.saturating_add_unsigned(distance)
        }
    }

    fn json(&mut self, depth: usize) -> Json {
        match self.index(if depth == 0 { 4 } else { 6 }) {
            0 => Json::Null,
            1 => Json::Bool(self.one_in(2)),
            2 => Json::number(self.number(&NumberType::integer(-1000, 1000))),
            3 => self.word().into(),
            4 => Json::array((0..self.index(4)).map(|_| self.json(depth - 1))),
            _ => Json::object(
                ["a", "b", "c"].into_iter().take(self.index(4)).map(|name| (name, self.json(depth - 1))),
            ),
        }
    }

    /// Mostly short, and now and then as long as is allowed, unless that is very long.
    pub fn length(&mut self, min: usize, max: usize) -> usize {
        let (is_long, room) = (self.one_in(8), max - min);
        let extra = self.index(room.min(if is_long { 64 } else { USUAL_EXTRA }) + 1);
        let reaches_the_end = is_long && room <= 256 && extra % 2 == 1;
        if reaches_the_end { max } else { min + extra }
    }

    /// A choice below `count`, which is not zero.
    pub fn index(&mut self, count: usize) -> usize {
        scaled(self.next(), count.saturating_sub(1) as u128) as usize
    }

    fn one_in(&mut self, count: usize) -> bool {
        self.index(count) + 1 == count
    }

    pub fn next(&mut self) -> u64 {
        self.source.next_u64() ^ self.noise.as_mut().map_or(0, Seed::next_u64)
    }

    pub fn unsettle(&mut self) {
        self.noise.get_or_insert_with(|| Seed::new(0));
    }
}

/// The number from zero to `most` that is as far along as `fraction` is among all `u64`s.
fn scaled(fraction: u64, most: u128) -> u128 {
    let (fraction, count) = (u128::from(fraction), most.saturating_add(1));
    fraction * (count >> 64) + ((fraction * (count & u128::from(u64::MAX))) >> 64)
}
