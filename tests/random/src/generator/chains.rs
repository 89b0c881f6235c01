//! Expressions built from the inside out: a name or call, then members, indices and methods.

use std::sync::Arc;

use vsm_core::Type;
use vsm_core::types::{NumberType, TextType, Unit};

use super::types::converts;
use super::{Generator, Reach, Typed, typed};

impl Generator {
    /// Tries a few chains, and gives the first whose type is wanted.
    pub(super) fn chain(&mut self, depth: usize, is_wanted: &dyn Fn(&Type) -> bool) -> Option<Typed> {
        let is_wanted = |ty: &Type| !matches!(ty, Type::Secret) && is_wanted(ty);
        for _ in 0..if depth == 0 { 0 } else { 4 } {
            let (mut current, mut best) = (self.root(depth - 1), None);
            for _ in 0..3 {
                let Some(value) = current else { break };
                best = Some(value.clone()).filter(|value| is_wanted(&value.ty)).or(best);
                if best.is_some() && self.chance(45) {
                    break;
                }
                current = self.link(&value, depth - 1);
            }
            if best.is_some() {
                return best;
            }
        }
        self.named(is_wanted)
    }

    /// A list or set.
    pub(super) fn collection(&mut self, depth: usize) -> Option<Typed> {
        let found = self.chain(depth, &|ty| matches!(ty.base(), Type::List { .. } | Type::Set(_)));
        found.or_else(|| self.range(0))
    }

    fn root(&mut self, depth: usize) -> Option<Typed> {
        if self.is_open && self.reach() >= Reach::Data && self.chance(25) {
            return self.read_account();
        }
        if !self.is_finite() && self.chance(2) {
            return self.format();
        }
        match self.random.below(24) {
            0..=3 => {
                let reach = self.reach();
                let callee = self.random.one_of(&self.functions).filter(|callee| {
                    let is_beside_claims = self.is_open && self.scope.sees_all_keys;
                    callee.reach <= reach
                        && !(callee.has_clauses && (self.scope.is_in_header || is_beside_claims))
                })?;
                Some(typed(
                    format!("{}({})", callee.name, self.arguments(&callee.parameters, depth)?),
                    &callee.result,
                ))
            }
            4 => self.range(depth),
            5 => {
                let key = self.key_type();
                let is_named = !matches!(key, Type::Number(_));
                let everything = is_named.then(|| typed(key.to_string(), &Type::Set(Arc::new(key))))?;
                self.fold(&everything, depth)
            }
            6 => {
                let (first, second) = self.pair(depth)?;
                Some(typed(format!("[{}, {second}]", first.text), &list_of(&first.ty, 2, 2)))
            }
            7 => {
                let (first, second) = self.pair(depth)?;
                Some(typed(
                    format!("(if {} {{ {} }} else {{ {second} }})", self.condition(depth), first.text),
                    &first.ty,
                ))
            }
            8 if !self.is_finite() && self.reach() >= Reach::Step => {
                Some(typed("caller()".to_owned(), &Type::Text(TextType::ANY)))
            }
            9..=16 if !self.scope.old_values.is_empty() => self.scoped(|this| {
                this.scope.values = std::mem::take(&mut this.scope.old_values);
                let value = this.any_value(depth)?;
                Some(typed(format!("old({})", value.text), &value.ty))
            }),
            _ => self.named(|ty| !matches!(ty, Type::Secret)),
        }
    }

    /// Two values that can share a list or an `if`. The first has a type that covers both.
    fn pair(&mut self, depth: usize) -> Option<(Typed, String)> {
        let mut first = self.any_value(depth)?;
        if let Some(number) = first.ty.as_number() {
            let unit = if let Unit::Decimals(_) = number.unit { Unit::Decimals(2) } else { number.unit };
            let second = self.number(unit, depth)?;
            first.ty = Type::Number(super::numbers::cover(number, second.range));
            return Some((first, second.text));
        }
        let second = self.chain(depth, &|ty| ty.fits_in(&first.ty))?;
        Some((first, second.text))
    }

    fn range(&mut self, depth: usize) -> Option<Typed> {
        let start = if self.chance(60) { self.small_literal() } else { self.small_integer(depth)? };
        let (end, inclusive) = (self.small_integer(depth)?, self.chance(50));
        let (min, max) = (start.range.min, end.range.max - i128::from(!inclusive));
        let most = usize::try_from(max - min + 1).ok().filter(|most| (1..=6).contains(most))?;
        let text = format!("({}..{}{})", start.text, if inclusive { "=" } else { "" }, end.text);
        Some(typed(text, &list_of(&Type::integer(min, max), 0, most)))
    }

    fn link(&mut self, value: &Typed, depth: usize) -> Option<Typed> {
        let text = &value.text;
        let then = |suffix: String, ty: &Type| Some(typed(format!("{text}{suffix}"), ty));
        match (value.ty.base(), self.random.below(12)) {
            (Type::Struct(declared), _) => {
                let field = self.random.one_of(&declared.fields)?;
                then(format!(".{}", field.name), &field.ty)
            }
            (Type::Json, 0..=5) => self.look_into(value),
            (Type::Number(range), 0..=3) if range.unit == Unit::Time => self.calendar(value),
            (Type::Text(allowed), _) => {
                then(".len()".into(), &Type::integer(allowed.min as i128, allowed.max as i128))
            }
            (Type::Option(item), _) => {
                let fallback = self.chain(depth, &|ty| ty.fits_in(item)).filter(|_| self.chance(60));
                let fallback = fallback.map(|found| found.text).or_else(|| self.literal(item))?;
                then(format!(".unwrap_or({fallback})"), item)
            }
            (Type::Map { key, value }, 0..=3) => {
                let count = key.key_count()?;
                then(".values()".into(), &list_of(value, count, count))
            }
            (Type::Map { value: item, .. }, _) | (Type::List { item, .. }, 0..=2) => {
                then(format!("[{}]", self.index(value, depth)?), item)
            }
            (Type::List { item, .. }, 3) => {
                then(self.random.pick(&[".first()", ".last()"]).into(), &Type::Option(item.clone()))
            }
            (Type::List { item, .. }, 4) => then(
                format!(".get({})", self.number(Unit::INTEGER, depth)?.text),
                &Type::Option(item.clone()),
            ),
            (Type::List { .. }, 5) if !self.is_finite() => self.zip(value, depth),
            (Type::Set(key), 0..=4) => {
                let other = self.like(value, depth)?;
                let method = self.random.pick(&["union", "intersection", "difference"]);
                let key = match key.as_number().zip(other.ty.item()?.as_number()) {
                    Some((own, theirs)) if method == "union" => {
                        Type::Number(super::numbers::cover(own, theirs))
                    }
                    _ => Type::clone(key),
                };
                then(format!(".{method}({})", other.text), &Type::Set(Arc::new(key)))
            }
            (Type::List { .. } | Type::Set(_), _) => self.fold(value, depth),
            _ => None,
        }
    }

    /// Something to compare `value` with.
    pub(super) fn like(&mut self, value: &Typed, depth: usize) -> Option<Typed> {
        let is_like = |ty: &Type| converts(ty, &value.ty) || converts(&value.ty, ty);
        let found = self.chain(depth, &is_like).filter(|found| found.text != value.text);
        let found = found.filter(|_| self.chance(70));
        found.or_else(|| Some(typed(self.literal(&value.ty)?, &value.ty)))
    }

    /// An index of a list or map, which exists unless the generator dares.
    pub(super) fn index(&mut self, collection: &Typed, depth: usize) -> Option<String> {
        let (min, max) = match collection.ty.base() {
            Type::Map { key, .. } if key.as_number().is_some() => return self.try_expression(key, depth),
            Type::Map { key, .. } => return self.try_expression(key, depth.min(1)),
            Type::List { min, max, .. } => (*min, *max),
            _ => return None,
        };
        let count = if self.dares() { max } else { min };
        self.number_within(&NumberType::integer(0, count.checked_sub(1)? as i128), depth)
    }

    fn zip(&mut self, list: &Typed, depth: usize) -> Option<Typed> {
        let other =
            self.chain(depth, &|ty| matches!(ty.base(), Type::List { .. })).unwrap_or_else(|| list.clone());
        let Type::List { item, max, .. } = list.ty.base() else { return None };
        self.scoped(|this| {
            let (first, second) = (this.bind(item), this.bind(other.ty.item()?));
            let (method, body, ty) = match this.random.pick(&["all", "any", "count", "map"]) {
                "count" => ("count", this.condition(depth), Type::integer(0, *max as i128)),
                "map" => {
                    this.any_value(depth).map(|mapped| ("map", mapped.text, list_of(&mapped.ty, 0, *max)))?
                }
                method => (method, this.condition(depth), Type::Bool),
            };
            Some(typed(
                format!("{}.zip({}).{method}(|{first}, {second}| {body})", list.text, other.text),
                &ty,
            ))
        })
    }

    /// The methods that lists and sets share, but for those that give a `Bool`.
    fn fold(&mut self, collection: &Typed, depth: usize) -> Option<Typed> {
        let (item, is_set) = (collection.ty.item()?, matches!(collection.ty.base(), Type::Set(_)));
        let (least, most) = match collection.ty.base() {
            Type::List { min, max, .. } => (*min, *max),
            _ => (0, item.key_count()?),
        };
        self.scoped(|this| {
            let name = this.bind(item);
            let (method, body, ty) = match this.random.below(7) {
                0 => {
                    return Some(typed(
                        format!("{}.len()", collection.text),
                        &Type::integer(0, most as i128),
                    ));
                }
                1 => ("count", this.condition(depth), Type::integer(0, most as i128)),
                2 => ("find", this.condition(depth), Type::Option(Arc::new(item.clone()))),
                3 if is_set => ("filter", this.condition(depth), collection.ty.base().clone()),
                3 | 4 if !is_set => ("filter", this.condition(depth), list_of(item, 0, most)),
                5 => {
                    let unit = item.as_number().map_or(Unit::INTEGER, |number| number.unit);
                    let share = this.number(unit, depth).filter(|share| share.range.unit != Unit::Time)?;
                    let NumberType { unit, min, max } = share.range;
                    let total =
                        NumberType { unit, min: min.min(0) * most as i128, max: max.max(0) * most as i128 };
                    ("sum", share.text, Type::Number(total))
                }
                _ => {
                    let mapped = this.any_value(depth)?;
                    ("map", mapped.text, list_of(&mapped.ty, least, most))
                }
            };
            Some(typed(format!("{}.{method}(|{name}| {body})", collection.text), &ty))
        })
    }
}

fn list_of(item: &Type, min: usize, max: usize) -> Type {
    Type::List { item: Arc::new(item.clone()), min, max }
}
