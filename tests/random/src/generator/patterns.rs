//! Patterns, and matches that cover their subjects.

use vsm_core::types::{Field, Unit};
use vsm_core::{Type, Value};

use super::types::spell;
use super::{Generator, Typed};

impl Generator {
    /// A value that patterns can take apart.
    pub(super) fn subject(&mut self, depth: usize) -> Option<Typed> {
        let is_compound = self.chance(70);
        self.chain(depth, &|ty| match ty.base() {
            Type::Enum(_) | Type::Option(_) | Type::Struct(_) => true,
            Type::Bool | Type::Text(_) => !is_compound,
            Type::Number(number) => !is_compound && number.unit != Unit::Time,
            _ => false,
        })
    }

    /// A `match` whose arms end with what `body` writes.
    pub(super) fn matching(
        &mut self,
        depth: usize,
        body: &mut dyn FnMut(&mut Self) -> Option<String>,
    ) -> Option<String> {
        let subject = self.subject(depth)?;
        let mut arms = self.several(0, 2, |this| {
            this.scoped(|this| {
                let pattern = this.pattern(&subject.ty, 2);
                let guard =
                    if this.chance(35) { format!(" if {}", this.condition(depth)) } else { String::new() };
                Some(format!("{pattern}{guard} => {}", body(this)?))
            })
        });
        let covering = match subject.ty.base() {
            Type::Enum(declared) if self.chance(50) => declared.variants.len(),
            Type::Bool | Type::Option(_) if self.chance(60) => 2,
            _ => 0,
        };
        for position in 0..covering.max(1) {
            arms.push(self.scoped(|this| {
                let pattern = match subject.ty.base() {
                    _ if covering == 0 => this.pattern(&subject.ty, 0),
                    Type::Enum(declared) => this.record_pattern(
                        &declared.variants[position].name,
                        &declared.variants[position].fields,
                        0,
                    ),
                    Type::Option(item) if position == 0 => format!("Some({})", this.pattern(item, 0)),
                    Type::Option(_) => "None".to_owned(),
                    _ => (position == 0).to_string(),
                };
                Some(format!("{pattern} => {}", body(this)?))
            }));
        }
        Some(format!(
            "match {} {{ {} }}",
            subject.text,
            arms.into_iter().collect::<Option<Vec<_>>>()?.join(" ")
        ))
    }

    /// Brings the names that it binds into scope. At depth 0 it matches everything.
    pub(super) fn pattern(&mut self, ty: &Type, depth: usize) -> String {
        match ty.base() {
            _ if depth == 0 => self.name_or_blank(ty),
            Type::Enum(declared) => {
                let variants =
                    [(); 2].map(|()| &declared.variants[self.random.below(declared.variants.len())]);
                if variants[0].name == variants[1].name || self.chance(50) {
                    return self.record_pattern(&variants[0].name, &variants[0].fields, depth);
                }
                let mut pairs =
                    variants[0].fields.iter().flat_map(|a| variants[1].fields.iter().map(move |b| [a, b]));
                let shared =
                    pairs.find(|[a, b]| a.ty.is_same_as(&b.ty)).map(|pair| (pair, self.bind(&pair[0].ty)));
                let alternatives = [0, 1].map(|side| match (&shared, &variants[side].name) {
                    (Some((pair, bound)), name) => format!("{name} {{ {}: {bound}, .. }}", pair[side].name),
                    (None, name) if variants[side].fields.is_empty() => name.clone(),
                    (None, name) => format!("{name} {{ .. }}"),
                });
                alternatives.join(" | ")
            }
            Type::Struct(declared) => self.record_pattern(&declared.name, &declared.fields, depth),
            Type::Option(_) if self.chance(25) => "None".to_owned(),
            Type::Option(item) => {
                let depth = self.random.below(depth);
                format!("Some({})", self.pattern(item, depth))
            }
            Type::Number(number) if number.unit != Unit::Time && self.chance(40) => {
                let mut ends: [Value; 2] = [(); 2].map(|()| self.sample(ty.base()).unwrap());
                ends.sort();
                ends.map(|end| spell(&end, ty)).join("..=")
            }
            Type::Bool | Type::Number(_) | Type::Text(_) => {
                let literals: Option<Vec<_>> =
                    self.several(1, 2, |this| this.literal(ty)).into_iter().collect();
                literals.map_or_else(|| self.name_or_blank(ty), |literals| literals.join(" | "))
            }
            _ => self.name_or_blank(ty),
        }
    }

    fn record_pattern(&mut self, name: &str, fields: &[Field], depth: usize) -> String {
        if fields.is_empty() {
            return name.to_owned();
        }
        let mut parts = Vec::new();
        for field in fields {
            if self.chance(75) {
                let depth = self.random.below(depth.max(1));
                parts.push(format!("{}: {}", field.name, self.pattern(&field.ty, depth)));
            }
        }
        parts.extend((parts.len() < fields.len()).then(|| "..".to_owned()));
        format!("{name} {{ {} }}", parts.join(", "))
    }

    fn name_or_blank(&mut self, ty: &Type) -> String {
        if self.chance(70) { self.bind(ty) } else { "_".to_owned() }
    }
}
