//! Turns a solver's numbers back into values, making up a text for each identity.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use vsm_core::eval::Configuration;
use vsm_core::json::Reader;
use vsm_core::model::{PropId, StateId, VariableId};
use vsm_core::types::{Field, TextFormat, TextType};
use vsm_core::value::Secret;
use vsm_core::{Json, Machine, Type, Value};
use vsm_logic::{Evaluator, Formula, Term};

use crate::lower::{Cell, Identities, Symbolic, language_of};
use crate::system::System;

/// How many texts are tried for one identity.
const ATTEMPTS: u64 = 256;

/// A text's length and identity.
type TextKey = (usize, i128);

/// Gives one identity one text throughout a run.
///
/// A text must suit every type that it appears as, so decode everything once, call
/// [`Decoder::respell`], and decode it again.
pub struct Decoder<'s> {
    system: &'s System<'s>,
    formats: BTreeMap<TextKey, Vec<TextType>>,
    spellings: BTreeMap<TextKey, String>,
    taken: BTreeSet<String>,
    opaque: BTreeMap<i128, usize>,
}

impl<'s> Decoder<'s> {
    pub fn new(system: &'s System<'s>) -> Self {
        let (formats, spellings, taken, opaque) = Default::default();
        let mut decoder = Self { system, formats, spellings, taken, opaque };
        decoder.respell();
        decoder
    }

    /// Forgets the texts made up so far, but not what they must look like.
    pub fn respell(&mut self) {
        let written = self.system.encoding.identities.texts();
        self.spellings =
            written.map(|(text, identity)| ((text.chars().count(), identity), text.to_owned())).collect();
        self.taken = self.spellings.values().chain(&self.system.encoding.written).cloned().collect();
    }

    pub fn truth(&self, model: &mut Evaluator<'_>, formula: Formula) -> bool {
        model.formula(&self.system.terms, formula)
    }

    pub fn number(&self, model: &mut Evaluator<'_>, term: Term) -> Option<i128> {
        model.term(&self.system.terms, term).to_i128()
    }

    pub fn configuration(&mut self, model: &mut Evaluator<'_>, state: StateId) -> Option<Configuration> {
        let (machine, cells) = (self.system.machine, &self.system.encoding.cells);
        let mut cell = |cell, field: &Field| self.value(model, cells.get(&cell)?, &field.ty);
        let variables = machine.variables.iter().enumerate();
        let variables =
            variables.map(|(index, variable)| cell(Cell::Variable(VariableId::new(index)), &variable.field));
        let variables = variables.collect::<Option<_>>()?;
        let fields = machine[state].fields.iter().map(|shared| cell(Cell::Field(shared.id), &shared.field));
        let fields = fields.collect::<Option<_>>()?;
        let mut props = Vec::new();
        for (index, prop) in machine.props.iter().enumerate() {
            let held = cells.get(&Cell::Prop(PropId::new(index)))?;
            let is_established = self.truth(model, held.truth());
            props.push(if is_established {
                Some(self.record(model, held.part(0), &prop.parameters)?.into())
            } else {
                None
            });
        }
        let mut time = |cell| match cells.get(&cell) {
            Some(Symbolic::Number(term)) => i64::try_from(self.number(model, *term)?).ok(),
            _ => Some(0),
        };
        let configuration = Configuration {
            state,
            fields,
            variables,
            props,
            entered: time(Cell::Entered)?,
            now: time(Cell::Clock)?,
        };
        is_well_typed(machine, &configuration).then_some(configuration)
    }

    pub fn record(
        &mut self,
        model: &mut Evaluator<'_>,
        record: &Symbolic,
        fields: &[Field],
    ) -> Option<Vec<Value>> {
        fields.iter().enumerate().map(|(at, field)| self.value(model, record.part(at), &field.ty)).collect()
    }

    pub fn value(&mut self, model: &mut Evaluator<'_>, value: &Symbolic, ty: &Type) -> Option<Value> {
        Some(match (value, ty.base()) {
            (Symbolic::Bool(truth), _) => Value::Bool(self.truth(model, *truth)),
            (Symbolic::Number(term), Type::Number(_)) => Value::Number(self.number(model, *term)?),
            (Symbolic::Number(identity), opaque) => {
                let (identity, next) = (self.number(model, *identity)?, self.opaque.len() + 1);
                let serial = *self.opaque.entry(identity).or_insert(next);
                match opaque {
                    Type::Secret => Value::Secret(Secret::new(format!("secret {serial}"))),
                    _ => Value::Json(Arc::new(Json::number(serial))),
                }
            }
            (Symbolic::Text { length, identity }, Type::Text(text)) => {
                let key =
                    (usize::try_from(self.number(model, *length)?).ok()?, self.number(model, *identity)?);
                Value::text(self.text(key, text)?)
            }
            (Symbolic::Variant(position, _), Type::Enum(declared)) => {
                let position = usize::try_from(self.number(model, *position)?).ok()?;
                let fields = &declared.variants.get(position)?.fields;
                Value::Variant(position, self.record(model, value.part(position), fields)?.into())
            }
            (Symbolic::Option(is_some, _), _) if !self.truth(model, *is_some) => Value::NONE,
            (Symbolic::Option(_, held), _) => Value::option(Some(self.value(model, held, ty.item()?)?)),
            (Symbolic::Record(_), Type::Struct(declared)) => {
                Value::items(self.record(model, value, &declared.fields)?)
            }
            (Symbolic::Record(items), _) => self.items(model, items.iter(), ty)?,
            (Symbolic::List(length, items), _) => {
                let length = usize::try_from(self.number(model, *length)?).ok()?;
                self.items(model, items.get(..length)?.iter(), ty)?
            }
            (Symbolic::Filtered(entries), _) => {
                let kept: Vec<_> =
                    entries.iter().filter(|(is_there, _)| self.truth(model, *is_there)).collect();
                self.items(model, kept.into_iter().map(|(_, item)| item), ty)?
            }
            (Symbolic::Set(members), _) => Value::items(
                members.iter().filter(|(_, is_in)| self.truth(model, **is_in)).map(|(key, _)| key.clone()),
            ),
            _ => return None,
        })
    }

    fn items<'i>(
        &mut self,
        model: &mut Evaluator<'_>,
        items: impl Iterator<Item = &'i Symbolic>,
        ty: &Type,
    ) -> Option<Value> {
        items.map(|item| self.value(model, item, ty.item()?)).collect::<Option<_>>().map(Value::Items)
    }

    fn text(&mut self, key: TextKey, ty: &TextType) -> Option<String> {
        if key.0 == 0 {
            return Some(String::new());
        }
        let formats = self.formats.entry(key).or_default();
        if ty.format.is_some() && formats.iter().all(|known| known.format != ty.format) {
            formats.push(ty.clone());
        }
        if !self.spellings.contains_key(&key) {
            let formats = formats.clone();
            let text = self.invent(key, &formats).or_else(|| self.invent(key, std::slice::from_ref(ty)))?;
            self.spellings.insert(key, text);
        }
        // Texts that nothing compares may share an identity by chance, though no text has both their formats.
        let spelt = self.spellings.get(&key).filter(|text| ty.allows(text)).cloned();
        spelt.or_else(|| self.invent(key, std::slice::from_ref(ty)))
    }

    /// A text that has not been used yet and suits all of `types`. Its length may be off if the pattern has
    /// none of that length, which only matters if the machine looks, and then the replay tells.
    fn invent(&mut self, (length, identity): TextKey, types: &[TextType]) -> Option<String> {
        if types.iter().any(|ty| ty.format == Some(TextFormat::Date)) {
            return Identities::date(identity);
        }
        let languages: Vec<_> = types.iter().filter_map(language_of).collect();
        let candidate =
            |length: usize, attempt: u64| match languages.get(attempt as usize % languages.len().max(1)) {
                Some(language) => Some(language.example(length, attempt / languages.len() as u64)),
                None => {
                    let last = if attempt < 26 { u32::from(b'a') } else { 0x100 } + attempt as u32;
                    Some(format!("{}{}", "a".repeat(length - 1), char::from_u32(last)?))
                }
            };
        let attempts = ATTEMPTS + self.taken.len() as u64;
        let is_usable = |text: &String| !self.taken.contains(text) && types.iter().all(|ty| ty.allows(text));
        let near =
            |length| (0..attempts).filter_map(move |attempt| candidate(length, attempt)).filter(is_usable);
        let exact = near(length).find(|text| text.chars().count() == length);
        let text = exact.or_else(|| (length..length + 4).flat_map(near).next())?;
        self.taken.insert(text.clone());
        Some(text)
    }
}

/// A made-up text of another length than the solver chose can break a `where`. Reading checks them all.
fn is_well_typed(machine: &Machine, configuration: &Configuration) -> bool {
    let variables = machine.variables.iter().map(|variable| &variable.field).zip(&configuration.variables);
    let fields =
        machine[configuration.state].fields.iter().map(|shared| &shared.field).zip(&configuration.fields);
    let props = machine.props.iter().zip(&configuration.props);
    let held = props.flat_map(|(prop, held)| prop.parameters.iter().zip(held.as_deref().unwrap_or_default()));
    let fits = |(field, value): (&Field, &Value)| {
        Reader::for_caller(machine).value("", &value.to_json(&field.ty), &field.ty).is_ok()
    };
    variables.chain(fields).chain(held).all(fits)
}
