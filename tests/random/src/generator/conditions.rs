//! Expressions that are true or false.

use vsm_core::Type;
use vsm_core::types::{TextFormat, TextType, Unit};

use super::{Generator, Reach, Typed};

pub const COMPARISONS: [&str; 6] = ["==", "!=", "<", "<=", ">", ">="];

impl Generator {
    pub(super) fn condition(&mut self, depth: usize) -> String {
        self.insist(|this| this.try_condition(depth))
    }

    fn try_condition(&mut self, depth: usize) -> Option<String> {
        let inner = depth.saturating_sub(1);
        if self.is_open && self.scope.sees_all_keys && self.chance(35) {
            return self.about_all_keys(inner);
        }
        match self.random.below(if depth == 0 { 18 } else { 26 }) {
            0..=5 => {
                let (unit, left_depth) = (self.unit(), self.random.pick(&[depth, inner]));
                let (a, b) = (self.number(unit, left_depth)?, self.number(unit, inner)?);
                (a.text != b.text)
                    .then(|| format!("({} {} {})", a.text, self.random.pick(&COMPARISONS), b.text))
            }
            6..=14 => {
                let value = self.chain(depth, &|_| true)?;
                self.test(&value, inner)
            }
            15 | 16 if self.reach() >= Reach::Data => self.circumstance(inner),
            17 if self.chance(10) => Some(self.chance(50).to_string()),
            18..=22 => {
                let operator = self.random.pick(&["&&", "||", "||", "==>"]);
                Some(format!("({} {operator} {})", self.condition(inner), self.condition(inner)))
            }
            23 => Some(format!("(!{})", self.condition(inner))),
            24 => self.control(depth, &mut |this| Some(this.condition(inner))),
            25 => {
                let collection = self.collection(depth)?;
                self.test(&collection, inner)
            }
            _ => None,
        }
    }

    fn circumstance(&mut self, depth: usize) -> Option<String> {
        match self.random.below(6) {
            0 if self.reach() >= Reach::Step => {
                Some(format!("confirmed({})", self.random.pick(&["", "", "manager", "host"])))
            }
            1 | 2 => {
                let state = self.random.below(self.states.len());
                let other = self.random.below(self.states.len());
                Some(if other > state { format!("at(S{state} | S{other})") } else { format!("at(S{state})") })
            }
            _ => {
                let prop = self.random.one_of(&self.props)?;
                if prop.parameters.is_empty() || self.chance(30) {
                    return Some(prop.name);
                }
                let asked = prop.parameters.iter().map(|parameter| self.asked(&parameter.ty, depth));
                Some(format!("{}({})", prop.name, asked.collect::<Option<Vec<_>>>()?.join(", ")))
            }
        }
    }

    /// A value to ask about, which may lie outside `ty`.
    pub(super) fn asked(&mut self, ty: &Type, depth: usize) -> Option<String> {
        match ty.as_number() {
            Some(number) if matches!(number.unit, Unit::Decimals(_)) && self.chance(15) => {
                self.number(Unit::Decimals(2), depth).map(|number| number.text)
            }
            Some(number) if self.chance(60) => self.number(number.unit, depth).map(|number| number.text),
            _ => self.like(&Typed { text: String::new(), ty: ty.clone() }, depth).map(|like| like.text),
        }
    }

    /// A question that suits the type of `value`.
    pub(super) fn test(&mut self, value: &Typed, depth: usize) -> Option<String> {
        if matches!(value.ty.base(), Type::Text(_)) && self.chance(50) {
            return self.text_test(value, depth);
        }
        let text = &value.text;
        Some(match (value.ty.base(), self.random.below(10)) {
            (Type::Bool, 0..=7) => text.clone(),
            (Type::Number(_) | Type::Text(TextType { format: Some(TextFormat::Date), .. }), 0..=7) => {
                let is_date =
                    |ty: &Type| matches!(ty.base(), Type::Text(own) if own.format == Some(TextFormat::Date));
                let other =
                    self.like(value, depth).filter(|other| is_date(&other.ty) == is_date(&value.ty))?;
                format!("({text} {} {})", self.random.pick(&COMPARISONS), other.text)
            }
            (Type::Text(_) | Type::List { .. } | Type::Set(_), 0) => format!("{text}.is_empty()"),
            (Type::Enum(declared), 0..=5) => {
                let mut names = self.several(1, 2, |this| {
                    declared.variants[this.random.below(declared.variants.len())].name.clone()
                });
                names.dedup();
                format!("({text} is {})", names.join(" | "))
            }
            (Type::Option(_), 0..=4) => format!("{text}.{}()", self.random.pick(&["is_some", "is_none"])),
            (Type::Set(key), 1 | 2) if key.as_number().is_some() => {
                format!("{text}.contains({})", self.number(Unit::INTEGER, depth)?.text)
            }
            (Type::List { item, .. } | Type::Set(item), 1 | 2) => {
                format!("{text}.contains({})", self.asked(item, depth)?)
            }
            (Type::List { item, .. } | Type::Set(item), 3..=6) => self.scoped(|this| {
                let (method, name) = (this.random.pick(&["all", "any"]), this.bind(item));
                format!("{text}.{method}(|{name}| {})", this.condition(depth))
            }),
            (Type::Set(_), 7) => format!("{text}.is_subset({})", self.like(value, depth)?.text),
            _ => format!("({text} {} {})", self.random.pick(&["==", "!="]), self.like(value, depth)?.text),
        })
    }
}
