//! How a value of each type is spread over variables.

use std::sync::Arc;

use vsm_core::types::{Field, NumberType, TallyType, Type, Unit};
use vsm_core::{Value, show};
use vsm_logic::{Formula, Node, Term, Terms, Variable};

use super::encoding::Extent;
use super::identities::{self, Identities};
use super::outline::Source;
use super::symbolic::{Symbolic, exceeds, is_at};
use crate::system::{Meaning, Scalar, Slot};
use vsm_core::types::range_of_total;

/// One variable that a value needs.
pub struct Leaf<'l> {
    pub name: &'l str,
    pub meaning: Meaning,
    /// `None` for a Boolean.
    pub range: Option<(i128, i128)>,
    pub key: Option<Key<'l>>,
    pub is_total: bool,
}

/// The outermost element of a collection that a leaf is part of.
#[derive(Clone, Copy)]
pub struct Key<'k> {
    pub value: &'k Value,
    collection: &'k str,
    pub ty: &'k Type,
    /// The start of the name of each of the element's leaves.
    element: &'k str,
}

/// Builds an arbitrary value of a type's shape and bounds, from the variables that `declare` supplies.
pub struct Layout<'a> {
    pub terms: &'a mut Terms,
    pub extent: Extent,
    pub declare: &'a mut dyn FnMut(&mut Terms, Leaf<'_>) -> Variable,
}

impl Layout<'_> {
    pub fn value(&mut self, name: &str, ty: &Type, key: Option<Key<'_>>) -> Symbolic {
        let count = Meaning::Quantity(Unit::INTEGER);
        match ty.base() {
            Type::Bool => Symbolic::Bool(self.truth(name, key)),
            Type::Number(number) => Symbolic::Number(self.number(
                name,
                Meaning::Quantity(number.unit),
                (number.min, number.max),
                key,
            )),
            Type::Text(text) => Symbolic::Text {
                length: self.number(
                    &format!("{name}.len()"),
                    count,
                    (text.min as i128, text.max as i128),
                    key,
                ),
                identity: self.number(name, Meaning::Identity, Identities::range(text), key),
            },
            Type::Json | Type::Secret => {
                Symbolic::Number(self.number(name, Meaning::Identity, identities::ANY, key))
            }
            Type::Enum(declared) => {
                let positions = (0, declared.variants.len() as i128 - 1);
                let position = self.number(name, Meaning::Variant(declared.clone()), positions, key);
                let with_fields = declared.variants.iter().filter(|_| declared.has_fields());
                let records = with_fields.map(|variant| self.record(name, &variant.fields, key)).collect();
                Symbolic::Variant(position, Arc::new(records))
            }
            Type::Struct(declared) => self.record(name, &declared.fields, key),
            Type::Option(item) => {
                let is_some = self.truth(&format!("{name}.is_some()"), key);
                Symbolic::Option(is_some, Arc::new(self.value(&held_name(name, item), item, key)))
            }
            Type::List { item, min, max } => {
                let most = if let Extent::Short(size) = self.extent { size.clamp(*min, *max) } else { *max };
                let (own, range) = (&format!("{name}.len()"), Some((*min as i128, most as i128)));
                let length =
                    self.integer(Leaf { name: own, meaning: count, range, key, is_total: most < *max });
                if self.extent.outlines(ty) {
                    let identity = self.number(name, Meaning::Identity, identities::ANY, key);
                    return Symbolic::outline(length, identity, Source::Unknown(Type::clone(item), most));
                }
                let items = (0..most as i128).map(|index| {
                    let (own, element) = (Value::Number(index), format!("{name}[{index}]"));
                    self.value(
                        &element,
                        item,
                        key.or(Some(Key { value: &own, collection: name, ty, element: &element })),
                    )
                });
                Symbolic::List(length, Arc::new(items.collect()))
            }
            Type::Set(keys) => {
                let members = keys.keys().map(|member| {
                    let element = format!("{name}.contains({})", show::literal(&member, keys));
                    let is_in = self.truth(
                        &element,
                        key.or(Some(Key { value: &member, collection: name, ty, element: &element })),
                    );
                    (member, is_in)
                });
                Symbolic::Set(Arc::new(members.collect()))
            }
            Type::Map { key: keys, value } => {
                let values = keys.keys().map(|own| {
                    let element = format!("{name}[{}]", show::literal(&own, keys));
                    self.value(
                        &element,
                        value,
                        key.or(Some(Key { value: &own, collection: name, ty, element: &element })),
                    )
                });
                Symbolic::record(values.collect())
            }
            Type::Open(open) => {
                let entries = self.key_names(&open.key).into_iter().map(|key| match open.is_set {
                    true => format!("{name}.contains({key})"),
                    false => format!("{name}[{key}]"),
                });
                Symbolic::record(entries.map(|entry| self.value(&entry, &open.value, None)).collect())
            }
            Type::Tally(tally) => self.tally(name, tally, key),
            Type::Alias(_) | Type::Never => Symbolic::Absent,
        }
    }

    fn key_names(&self, ty: &Type) -> Vec<String> {
        match self.extent {
            Extent::Whole | Extent::Outline(_) => vec![format!("any({ty})")],
            Extent::Sample(size) | Extent::Short(size) => {
                (1..=size).map(|number| format!("key({ty}, {number})")).collect()
            }
        }
    }

    /// The keys of one type that have slots.
    pub fn keys(&mut self, ty: &Type) -> Symbolic {
        Symbolic::record(self.key_names(ty).iter().map(|name| self.value(name, ty, None)).collect())
    }

    pub fn tally(&mut self, name: &str, ty: &TallyType, key: Option<Key<'_>>) -> Symbolic {
        let amount = ty.amount.as_number().unwrap_or(NumberType::INT);
        let batches = (0..self.extent.size()).map(|_| {
            Symbolic::record(vec![
                self.total(&format!("{name}.sum()"), amount.unit, (amount.min, amount.max), key),
                self.total(&format!("{name}.count()"), Unit::INTEGER, (1, 1), key),
                self.value(&format!("{name}.latest()"), &Type::Number(NumberType::NOW), key),
            ])
        });
        Symbolic::record(batches.collect())
    }

    /// A sum of any number of shares, each of which is within `each`.
    pub fn total(&mut self, name: &str, unit: Unit, each: (i128, i128), key: Option<Key<'_>>) -> Symbolic {
        let range = range_of_total(each).unwrap_or((i128::MIN, i128::MAX));
        Symbolic::Number(self.integer(Leaf {
            name,
            meaning: Meaning::Quantity(unit),
            range: Some(range),
            key,
            is_total: true,
        }))
    }

    /// A prop is an optional record of its parameters.
    pub fn prop(&mut self, name: &str, parameters: &[Field]) -> Symbolic {
        Symbolic::Option(self.truth(name, None), Arc::new(self.record(name, parameters, None)))
    }

    fn record(&mut self, name: &str, fields: &[Field], key: Option<Key<'_>>) -> Symbolic {
        Symbolic::record(
            fields
                .iter()
                .map(|field| self.value(&format!("{name}.{}", field.name), &field.ty, key))
                .collect(),
        )
    }

    fn truth(&mut self, name: &str, key: Option<Key<'_>>) -> Formula {
        let variable = (self.declare)(
            self.terms,
            Leaf { name, meaning: Meaning::Truth, range: None, key, is_total: false },
        );
        self.terms.truth(variable)
    }

    fn number(&mut self, name: &str, meaning: Meaning, range: (i128, i128), key: Option<Key<'_>>) -> Term {
        self.integer(Leaf { name, meaning, range: Some(range), key, is_total: false })
    }

    fn integer(&mut self, leaf: Leaf<'_>) -> Term {
        if let Some((only, _)) = leaf.range.filter(|(min, max)| min == max) {
            return self.terms.constant(only);
        }
        let variable = (self.declare)(self.terms, leaf);
        self.terms.number(variable)
    }
}

/// The expression for what an option holds. Inside `None` a slot is at rest, just as `unwrap_or` has it.
fn held_name(option: &str, item: &Type) -> String {
    let rest = match item.as_number() {
        Some(number) => Some(Value::Number(0.clamp(number.min, number.max))),
        None => item.keys().next(),
    };
    match rest {
        Some(rest) => format!("{option}.unwrap_or({})", show::literal(&rest, item)),
        None => format!("{option}.value"),
    }
}

impl Leaf<'_> {
    /// The expression for the total of this leaf over every element: a sum of numbers, or else a count.
    pub fn family(&self) -> Option<String> {
        let Key { collection, ty, element, .. } = self.key?;
        let fold = if self.range.is_some() { "sum" } else { "count" };
        let part = self.name.strip_prefix(element).unwrap_or_default();
        Some(match ty.base() {
            Type::Set(_) => format!("{collection}.len()"),
            Type::Map { .. } => format!("{collection}.values().{fold}(|each| each{part})"),
            _ => format!("{collection}.{fold}(|each| each{part})"),
        })
    }

    pub fn declare(&self, terms: &mut Terms) -> Variable {
        match self.range {
            Some((min, max)) => terms.integer(self.name, min, max),
            None => terms.boolean(self.name),
        }
    }
}

/// What each slot of each place becomes when the value beside it is put there. An absent value puts every slot to rest.
pub fn updates<'s>(
    terms: &mut Terms,
    slots: &[Slot],
    pairs: impl IntoIterator<Item = (&'s Symbolic, &'s Symbolic)>,
) -> Vec<(Variable, Scalar)> {
    let mut store = Store { terms, slots, updates: Vec::new() };
    for (place, value) in pairs {
        store.put_part(place, value, Exists { before: Formula::TRUE, after: Formula::TRUE });
    }
    store.updates
}

struct Store<'a> {
    terms: &'a mut Terms,
    slots: &'a [Slot],
    updates: Vec<(Variable, Scalar)>,
}

/// Whether part of a value exists, before a store and after it.
#[derive(Clone, Copy)]
struct Exists {
    before: Formula,
    after: Formula,
}

impl Store<'_> {
    fn put_part(&mut self, place: &Symbolic, value: &Symbolic, mut exists: Exists) {
        if *value == Symbolic::Absent {
            exists.after = Formula::FALSE;
        }
        match place {
            Symbolic::Bool(slot) => self.put_truth(*slot, value.truth(), exists),
            Symbolic::Number(slot) => {
                let number = value.term(self.terms);
                self.put_number(*slot, number, exists);
            }
            Symbolic::Text { length, identity } => {
                let (new_length, new_identity) = (value.length(self.terms), value.term(self.terms));
                self.put_number(*length, new_length, exists);
                let has_content =
                    self.narrowed(exists, *length, new_length, |terms, length| exceeds(terms, length, 0));
                self.put_number(*identity, new_identity, has_content);
            }
            Symbolic::Outline(outline) => {
                let (length, identity) = (value.length(self.terms), value.identity(self.terms));
                self.put_number(outline.length, length, exists);
                let has_items =
                    self.narrowed(exists, outline.length, length, |terms, length| exceeds(terms, length, 0));
                self.put_number(outline.identity, identity, has_items);
            }
            Symbolic::Variant(slot, records) => {
                let new = value.term(self.terms);
                self.put_number(*slot, new, exists);
                for (position, record) in records.iter().enumerate() {
                    let is_chosen =
                        self.narrowed(exists, *slot, new, |terms, chosen| is_at(terms, chosen, position));
                    self.put_part(record, value.part(position), is_chosen);
                }
            }
            Symbolic::Option(slot, held) => {
                self.put_truth(*slot, value.truth(), exists);
                let is_some = self.narrowed(exists, *slot, value.truth(), |_, is_some| is_some);
                self.put_part(held, value.part(0), is_some);
            }
            Symbolic::Record(parts) => {
                parts
                    .iter()
                    .enumerate()
                    .for_each(|(position, part)| self.put_part(part, value.part(position), exists));
            }
            Symbolic::List(slot, places) => {
                let (length, items) = value.packed(self.terms);
                self.put_number(*slot, length, exists);
                for (position, place) in places.iter().enumerate() {
                    let is_there = self
                        .narrowed(exists, *slot, length, |terms, length| exceeds(terms, length, position));
                    self.put_part(place, items.get(position).unwrap_or(&Symbolic::Absent), is_there);
                }
            }
            Symbolic::Set(members) => {
                members.iter().for_each(|(key, slot)| self.put_truth(*slot, value.has_member(key), exists));
            }
            Symbolic::Filtered(_) | Symbolic::Absent => {}
        }
    }

    fn narrowed<T>(
        &mut self,
        outer: Exists,
        old: T,
        new: T,
        test: impl Fn(&mut Terms, T) -> Formula,
    ) -> Exists {
        let (before, after) = (test(self.terms, old), test(self.terms, new));
        Exists { before: self.terms.and(outer.before, before), after: self.terms.and(outer.after, after) }
    }

    fn put_truth(&mut self, slot: Formula, value: Formula, exists: Exists) {
        if let Some(variable) = self.terms.as_variable(Node::Formula(slot))
            && (slot != value || exists.before != exists.after)
        {
            self.updates.push((variable, Scalar::Truth(self.terms.and(exists.after, value))));
        }
    }

    fn put_number(&mut self, slot: Term, value: Term, exists: Exists) {
        let variable =
            self.terms.linear(slot).as_atom().and_then(|atom| self.terms.as_variable(Node::Atom(atom)));
        if let Some(variable) = variable.filter(|_| slot != value || exists.before != exists.after) {
            let slot = &self.slots[variable.index() - self.slots[0].variable.index()];
            let rest = self.terms.constant(slot.rest);
            self.updates.push((variable, Scalar::Number(self.terms.select(exists.after, value, rest))));
        }
    }
}

/// A concrete value of type `ty`.
pub fn constant(terms: &mut Terms, identities: &mut Identities, value: &Value, ty: &Type) -> Symbolic {
    let mut each = |terms: &mut Terms, types: &mut dyn Iterator<Item = &Type>| -> Vec<Symbolic> {
        value.parts().iter().zip(types).map(|(part, ty)| constant(terms, identities, part, ty)).collect()
    };
    match (value, ty.base()) {
        (Value::Variant(position, _), Type::Enum(declared)) => {
            let fields = each(terms, &mut declared.variants[*position].fields.iter().map(|field| &field.ty));
            Symbolic::variant(terms, *position, fields)
        }
        (Value::Items(_), Type::Struct(declared)) => {
            Symbolic::record(each(terms, &mut declared.fields.iter().map(|field| &field.ty)))
        }
        (Value::Items(_), Type::Map { value, .. }) => {
            Symbolic::record(each(terms, &mut std::iter::repeat(&**value)))
        }
        (Value::Items(_), Type::List { item, .. }) => {
            let items = each(terms, &mut std::iter::repeat(&**item));
            let list = Symbolic::list(terms, items);
            if !identities.extent.outlines(ty) {
                return list;
            }
            Symbolic::outline(list.length(terms), terms.constant(identities.of(value)), Source::Items(list))
        }
        (Value::Items(members), _) => {
            Symbolic::Set(Arc::new(members.iter().map(|member| (member.clone(), Formula::TRUE)).collect()))
        }
        (Value::Option(Some(held)), Type::Option(item)) => {
            Symbolic::some(constant(terms, identities, held, item))
        }
        (Value::Option(_), _) => Symbolic::none(),
        (Value::Text(text), _) => Symbolic::Text {
            length: terms.constant(text.chars().count() as i128),
            identity: terms.constant(identities.of(value)),
        },
        (Value::Json(_) | Value::Secret(_), _) => Symbolic::Number(terms.constant(identities.of(value))),
        _ => Symbolic::key(terms, value),
    }
}
