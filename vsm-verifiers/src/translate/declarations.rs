//! The model's constants and structs, each declared when it is first needed, and the building of values.

use std::collections::HashMap;
use std::sync::Arc;

use vsm_core::model::{ConstantId, FunctionId, PropertyId, StateId};
use vsm_core::types::{EnumType, Field};
use vsm_core::{Type, Value};
use vsm_prove::lower::TextClasses;

use super::Translator;
use super::names::Names;
use super::value::{Flat, field_names, range_of, text_ranges, variant_field_names};
use crate::code::{Code, Kind, Range};
use crate::model::{Constant, INTEGER, Member, Predicate, Struct};

/// How much of a text goes into the name of its constant.
const MAX_NAME_CHARACTERS: usize = 24;

#[derive(Default)]
pub struct Declarations {
    /// Of constants, structs and functions.
    pub names: Names,
    pub constants: Vec<(Subject, Constant)>,
    pub structs: Vec<Struct>,
    pub predicates: Vec<Predicate>,
    pub helpers: Vec<Predicate>,
    /// `None` for a function that is not worth declaring.
    pub known: HashMap<Subject, Option<String>>,
    pub reads_only_arguments: HashMap<FunctionId, bool>,
}

/// What a declaration stands for. Constants are listed in this order.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Subject {
    State(StateId),
    Variant(String, usize),
    Constant(ConstantId),
    Text(String),
    TextClass(usize),
    Fault(PropertyId),
    Struct(String),
    /// The prefix of the function's name, and the type as written.
    Premise(&'static str, String),
    Function(FunctionId),
    SameText,
}

impl Translator<'_> {
    fn named(&mut self, subject: Subject, wanted: &str, value: i128, note: String) -> Code {
        let Declarations { names, constants, known, .. } = &mut self.declarations;
        let name = known.entry(subject.clone()).or_insert_with(|| {
            let name = names.claim_constant(wanted);
            constants.push((subject, Constant { name: name.clone(), value, note }));
            Some(name)
        });
        Code::new(Kind::Constant(name.clone().unwrap_or_default(), value), Some((value, value)))
    }

    pub fn state_constant(&mut self, state: StateId) -> Code {
        self.named(Subject::State(state), &self.machine[state].name, state.index() as i128, String::new())
    }

    pub fn variant_constant(&mut self, declared: &EnumType, position: usize) -> Code {
        let wanted = format!("{}_{}", declared.name, declared.variants[position].name);
        self.named(
            Subject::Variant(declared.name.clone(), position),
            &wanted,
            position as i128,
            String::new(),
        )
    }

    pub fn authors_constant(&mut self, id: ConstantId) -> Flat {
        let declared = &self.machine[id];
        let Some((value, ty)) = declared.value.as_number().zip(declared.ty.as_number()) else {
            return self.constant(&declared.value, &declared.ty);
        };
        let note = Some(ty.unit.show(value)).filter(|shown| *shown != value.to_string());
        Flat::Scalar(self.named(Subject::Constant(id), &declared.name, value, note.unwrap_or_default()))
    }

    /// The identity of a text that the machine spells out.
    pub fn text_constant(&mut self, text: &str) -> Code {
        if text.is_empty() {
            return Code::number(0);
        }
        let identity = self.identities.of(&Value::text(text));
        let words: String = text.chars().filter(char::is_ascii).take(MAX_NAME_CHARACTERS).collect();
        self.named(Subject::Text(text.to_owned()), &format!("text {words}"), identity, format!("\"{text}\""))
    }

    /// The first identity of a class of texts. The class after the last stands for the end of them all.
    pub fn class_constant(&mut self, classes: &TextClasses, class: usize) -> Code {
        let note = match classes.automaton.classes.get(class).map(|class| &class.patterns[..]) {
            None => "No text has this id or a higher one.".to_owned(),
            Some([]) => "The first id of the texts that match no pattern.".to_owned(),
            Some(matched) => {
                let each: Vec<_> = matched.iter().map(|&it| format!("`{}`", classes.patterns[it])).collect();
                format!("The first id of the texts that match just {}.", each.join(" and "))
            }
        };
        let first = TextClasses::identities(class).0;
        self.named(Subject::TextClass(class), &format!("class {class}"), first, note)
    }

    pub fn fault_constant(&mut self, property: PropertyId) -> Code {
        let title = self.title(property);
        self.named(Subject::Fault(property), &title, property.index() as i128, String::new())
    }

    /// A property's kind and name, and its place among those that share both.
    pub fn title(&self, id: PropertyId) -> String {
        let (all, own) = (&self.machine.properties, &self.machine[id]);
        let alike = |end: usize| {
            all[..end].iter().filter(|each| (each.kind, &each.name) == (own.kind, &own.name)).count()
        };
        let place =
            if alike(all.len()) > 1 { format!(" ({})", alike(id.index() + 1)) } else { String::new() };
        format!("{} {}{place}", own.kind.as_str(), own.name)
    }

    fn rust_type(&mut self, ty: &Type) -> String {
        let plain =
            |name: &str, ty: &str| Member { name: name.to_owned(), ty: ty.to_owned(), note: String::new() };
        let mut built_in = |name: &str, note, fields: [Member; 2]| {
            if self.declarations.known.insert(Subject::Struct(format!("<{name}")), None).is_none() {
                self.declarations.structs.push(Struct { name: name.to_owned(), note, fields: fields.into() });
            }
        };
        let count = |keys: &Type| keys.key_count().unwrap_or(0);
        match ty.base() {
            _ if range_of(ty).is_some() => INTEGER.to_owned(),
            Type::Text(_) => {
                let note = "Two texts are equal if both are empty, or if they agree in length and identity.";
                built_in("Text", note, [plain("len", INTEGER), plain("id", INTEGER)]);
                "Text".to_owned()
            }
            Type::Option(item) => {
                built_in("Maybe<T>", "An option.", [plain("is_some", "bool"), plain("value", "T")]);
                format!("Maybe<{}>", self.rust_type(item))
            }
            Type::List { item, max, .. } => {
                let note = "The first `len` items of an array.";
                built_in("List<T>", note, [plain("len", INTEGER), plain("items", "T")]);
                format!("List<[{}; {max}]>", self.rust_type(item))
            }
            Type::Set(keys) => format!("[bool; {}]", count(keys)),
            Type::Map { key, value } => format!("[{}; {}]", self.rust_type(value), count(key)),
            Type::Struct(declared) => self.declare_struct(&declared.name, "", |this| {
                this.members(&declared.fields, field_names(&declared.fields))
            }),
            Type::Enum(declared) => self.declare_struct(
                &declared.name,
                "An enum. Only the fields of its variant count.",
                |this| {
                    let variants = declared.variants.iter().zip(variant_field_names(declared));
                    let fields = variants.flat_map(|(variant, names)| this.members(&variant.fields, names));
                    [plain("variant", INTEGER)].into_iter().chain(fields).collect()
                },
            ),
            _ => "bool".to_owned(),
        }
    }

    pub fn declare_struct(
        &mut self,
        wanted: &str,
        note: &'static str,
        fields: impl FnOnce(&mut Self) -> Vec<Member>,
    ) -> String {
        let subject = Subject::Struct(format!("{wanted} {note}"));
        if let Some(Some(name)) = self.declarations.known.get(&subject) {
            return name.clone();
        }
        let wanted =
            format!("{}{wanted}", if wanted.starts_with(|first: char| first.is_ascii()) { "" } else { "X" });
        let (fields, name) = (fields(self), self.declarations.names.claim(&wanted));
        self.declarations.structs.push(Struct { name: name.clone(), note, fields });
        self.declarations.known.insert(subject, Some(name.clone()));
        name
    }

    pub fn members(&mut self, fields: &[Field], names: Vec<String>) -> Vec<Member> {
        fields.iter().zip(names).map(|(field, name)| self.member(name, &field.ty)).collect()
    }

    pub fn member(&mut self, name: String, ty: &Type) -> Member {
        let (rust, written) = (self.rust_type(ty), ty.to_string());
        let note = if rust.eq_ignore_ascii_case(&written) { String::new() } else { written };
        Member { name, ty: rust, note }
    }

    /// A Rust value of `ty`, from one that is known to fit it.
    pub fn construct(&mut self, value: &Flat, ty: &Type) -> Code {
        self.construct_if(&Code::truth(true), value, ty)
    }

    /// Where a value or a part of it does not exist, what takes its place is safe to evaluate and in bounds.
    pub fn construct_if(&mut self, exists: &Code, value: &Flat, ty: &Type) -> Code {
        let value = if exists.as_truth() == Some(false) || !self.spend(1) { &Flat::Absent } else { value };
        let name = self.rust_type(ty);
        if let Flat::Stored(code, from) = value {
            let is_checked_text = exists.as_truth() == Some(true) && matches!(ty.base(), Type::Text(_));
            if is_checked_text || is_within(from, ty) {
                let unused = code.is_partial.then(|| self.construct(&Flat::Absent, ty));
                return unused.map_or_else(|| code.clone(), |unused| exists.select(code, &unused));
            }
        }
        let value = self.open(value);
        let is_absent = matches!(value, Flat::Absent);
        let number = |code: Code, range: Range| match Code::number(0.clamp(range.0, range.1)) {
            unused if is_absent => unused,
            _ if !code.is_partial && code.is_surely_within(range) => code,
            unused => exists.select(&code, &unused),
        };
        let truth = |code: Code| if code.is_partial { exists.and(&code) } else { code };
        match (ty.base(), range_of(ty)) {
            (_, Some(range)) => number(value.number(), range),
            (Type::Text(text), _) => {
                let (lengths, identities) = text_ranges(text);
                let length = number(self.length(&value), lengths);
                Code::record(&name, [("len", length), ("id", number(value.number(), identities))])
            }
            (Type::Struct(declared), _) => {
                let names = field_names(&declared.fields);
                let fields = self.construct_fields(exists, &value, &declared.fields);
                Code::record(&name, names.iter().map(String::as_str).zip(fields))
            }
            (Type::Enum(declared), _) => {
                let (position, names) = (value.number(), variant_field_names(declared).concat());
                let mut fields = vec![number(position.clone(), (0, declared.variants.len() as i128 - 1))];
                for (at, variant) in declared.variants.iter().enumerate() {
                    let is_chosen = exists.and(&position.is_at(at));
                    fields.extend(self.construct_fields(&is_chosen, &value.part(at), &variant.fields));
                }
                Code::record(
                    &name,
                    ["variant"].into_iter().chain(names.iter().map(String::as_str)).zip(fields),
                )
            }
            (Type::Option(item), _) => {
                let held = self.construct_if(&exists.and(&value.truth()), &value.part(0), item);
                Code::record("Maybe", [("is_some", truth(value.truth())), ("value", held)])
            }
            (Type::List { item, min, max }, _) => {
                let (length, items) = self.guarded(exists, |this| this.packed(&value));
                let each = (0..*max).map(|at| {
                    let own = items.get(at).unwrap_or(&Flat::Absent);
                    self.construct_if(&exists.and(&length.exceeds(at)), own, item)
                });
                let items = if *max == 0 { self.empty_array(item) } else { Code::array(each.collect()) };
                Code::record(
                    "List",
                    [("len", number(length, (*min as i128, *max as i128))), ("items", items)],
                )
            }
            (Type::Set(keys), _) => {
                Code::array(keys.keys().map(|key| truth(value.has_member(&key))).collect())
            }
            (Type::Map { key, value: item }, _) => {
                let each = (0..key.key_count().unwrap_or(0))
                    .map(|at| self.construct_if(exists, &value.part(at), item));
                Code::array(each.collect())
            }
            _ => truth(value.truth()),
        }
    }

    pub fn construct_fields(&mut self, exists: &Code, record: &Flat, fields: &[Field]) -> Vec<Code> {
        fields
            .iter()
            .enumerate()
            .map(|(at, field)| self.construct_if(exists, &record.part(at), &field.ty))
            .collect()
    }

    /// `[]` would leave the type of its items open.
    fn empty_array(&mut self, item: &Type) -> Code {
        Code::new(Kind::Repeat(self.construct(&Flat::Absent, item), 0), None)
    }
}

/// Whether the two types have one layout, and no number in `from` has wider bounds.
fn is_within(from: &Type, to: &Type) -> bool {
    let covers = |inner: Range, outer: Range| outer.0 <= inner.0 && inner.1 <= outer.1;
    match (from.base(), to.base()) {
        (Type::Bool, Type::Bool) => true,
        (Type::Text(a), Type::Text(b)) => {
            let (a, b) = (text_ranges(a), text_ranges(b));
            covers(a.0, b.0) && covers(a.1, b.1)
        }
        (Type::Enum(a), Type::Enum(b)) => Arc::ptr_eq(a, b),
        (Type::Struct(a), Type::Struct(b)) => Arc::ptr_eq(a, b),
        (Type::Option(a), Type::Option(b)) => is_within(a, b),
        (Type::List { item: a, min, max }, Type::List { item: b, min: least, max: most }) => {
            least <= min && max == most && is_within(a, b)
        }
        (Type::Set(a), Type::Set(b)) => a.is_same_as(b),
        (Type::Map { key, value: a }, Type::Map { key: other, value: b }) => {
            key.is_same_as(other) && is_within(a, b)
        }
        _ => range_of(from).zip(range_of(to)).is_some_and(|(a, b)| covers(a, b)),
    }
}
