//! Expressions of a wanted type.

use vsm_core::Type;
use vsm_core::types::Field;

use super::types::converts;
use super::{Generator, Typed};

impl Generator {
    /// An expression for a place that expects `ty`.
    pub(super) fn expression(&mut self, ty: &Type, depth: usize) -> String {
        self.insist(|this| this.try_expression(ty, depth))
    }

    pub(super) fn arguments(&mut self, parameters: &[Typed], depth: usize) -> Option<String> {
        let each = parameters.iter().map(|parameter| match parameter.ty {
            Type::Secret => self.named(|ty| matches!(ty, Type::Secret)).map(|secret| secret.text),
            _ => (0..20).find_map(|_| self.try_expression(&parameter.ty, depth)),
        });
        Some(each.collect::<Option<Vec<_>>>()?.join(", "))
    }

    pub(super) fn try_expression(&mut self, ty: &Type, depth: usize) -> Option<String> {
        let dares = self.dares();
        let text = self.draw(ty, depth, dares)?;
        // A bare literal that breaks a `where` is an error, not a fault.
        Some(if dares && !ty.refinements().is_empty() {
            format!("(if true {{ {text} }} else {{ {text} }})")
        } else {
            text
        })
    }

    fn draw(&mut self, ty: &Type, depth: usize, dares: bool) -> Option<String> {
        let is_free = dares || ty.refinements().is_empty();
        let roll = self.random.below(100);
        match ty.base() {
            _ if roll < 8 => self.literal(ty),
            Type::Bool if is_free => Some(self.condition(depth)),
            Type::Number(range) if is_free && roll < 75 => self.number_within(range, depth),
            _ if roll < 18 && depth > 0 => {
                self.control(depth, &mut |this| this.try_expression(ty, depth - 1))
            }
            Type::Option(_) | Type::List { min: 0, .. } if roll < 22 && is_free && depth > 0 => {
                // A name for `None` or `[]` has a type that holds nothing.
                let (name, empty) =
                    (self.name("x"), if let Type::Option(_) = ty.base() { "None" } else { "[]" });
                let (condition, other) = (self.condition(0), self.try_expression(ty, depth - 1)?);
                Some(format!(
                    "({{ let {name} = {empty}; (if {condition} {{ {other} }} else {{ {name} }}) }})"
                ))
            }
            _ if roll < 60 && is_free => self.construct(ty, depth.saturating_sub(1)),
            _ => {
                let found =
                    self.chain(depth, &|from| if dares { converts(from, ty) } else { from.fits_in(ty) });
                found.map(|found| found.text)
            }
        }
    }

    fn construct(&mut self, ty: &Type, depth: usize) -> Option<String> {
        let items = |this: &mut Self, item: &Type, min, max| {
            let items = this.several(min, max, |this| this.try_expression(item, depth));
            Some(format!("[{}]", items.into_iter().collect::<Option<Vec<_>>>()?.join(", ")))
        };
        match ty.base() {
            Type::Enum(declared) => {
                let variant = &declared.variants[self.random.below(declared.variants.len())];
                let path = if self.chance(40) { format!("{}::", declared.name) } else { String::new() };
                self.record(&format!("{path}{}", variant.name), &variant.fields, depth)
            }
            Type::Struct(declared) => self.record(&declared.name, &declared.fields, depth),
            Type::Option(_) if self.chance(20) => Some("None".to_owned()),
            Type::Option(item) => Some(format!("Some({})", self.try_expression(item, depth)?)),
            Type::List { item, min, max } => items(self, item, *min, *max.min(&(min + 3))),
            Type::Set(key) => items(self, key, 0, 3),
            Type::Map { key, value } => Some(format!("[{}; {key}]", self.try_expression(value, depth)?)),
            _ => self.literal(ty),
        }
    }

    fn record(&mut self, name: &str, fields: &[Field], depth: usize) -> Option<String> {
        if fields.is_empty() {
            return Some(name.to_owned());
        }
        let mut parts = Vec::new();
        for field in fields {
            if field.default.is_none() || self.chance(60) {
                parts.push(format!("{}: {}", field.name, self.try_expression(&field.ty, depth)?));
            }
        }
        if self.chance(30) {
            parts.reverse();
        }
        Some(format!("({name} {{ {} }})", parts.join(", ")))
    }

    /// An `if`, `if let`, `match` or block whose values `branch` writes.
    pub(super) fn control(
        &mut self,
        depth: usize,
        branch: &mut dyn FnMut(&mut Self) -> Option<String>,
    ) -> Option<String> {
        let form = match self.random.below(6) {
            0 | 1 => {
                let condition = self.condition(depth - 1);
                format!("if {condition} {{ {} }} else {{ {} }}", branch(self)?, branch(self)?)
            }
            2 => {
                let subject = self.subject(depth - 1)?;
                let (pattern, then) = self.scoped(|this| (this.pattern(&subject.ty, 2), branch(this)));
                format!("if let {pattern} = {} {{ {} }} else {{ {} }}", subject.text, then?, branch(self)?)
            }
            3 | 4 => self.matching(depth - 1, &mut |this| Some(format!("{},", branch(this)?)))?,
            _ => self.scoped(|this| Some(format!("{{ {} {} }}", this.binding(depth - 1)?, branch(this)?)))?,
        };
        Some(format!("({form})"))
    }

    /// A `let`, with or without a type.
    pub(super) fn binding(&mut self, depth: usize) -> Option<String> {
        if self.chance(35) {
            let ty = self.ty(64.0);
            let value = self.try_expression(&ty, depth)?;
            return Some(format!("let {}: {ty} = {value};", self.bind(&ty)));
        }
        let value = self.any_value(depth)?;
        Some(format!("let {} = {};", self.bind(&value.ty), value.text))
    }

    /// An expression that needs no expected type.
    pub(super) fn any_value(&mut self, depth: usize) -> Option<Typed> {
        match self.random.below(6) {
            0 => Some(Typed { text: self.condition(depth), ty: Type::Bool }),
            1 | 2 => {
                let unit = self.unit();
                self.number(unit, depth).map(Typed::from)
            }
            _ => self.chain(depth, &|_| true),
        }
    }

    pub(super) fn named(&mut self, is_wanted: impl Fn(&Type) -> bool) -> Option<Typed> {
        let mut wanted: Vec<_> = self.scope.values.iter().filter(|value| is_wanted(&value.ty)).collect();
        let is_constant = |value: &&Typed| value.text.starts_with('C');
        if !wanted.iter().all(is_constant) && self.random.chance(75) {
            wanted.retain(|value| !is_constant(value));
        }
        // The newest names are parameters and closure variables, which are there to be used.
        let from = if self.random.chance(35) { wanted.len().saturating_sub(2) } else { 0 };
        self.random.one_of(&wanted[from..]).cloned()
    }
}
