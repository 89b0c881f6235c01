//! Turns a solver's numbers back into values, making up a text for each identity.

use std::collections::BTreeMap;
use std::sync::Arc;

use vsm_core::eval::Configuration;
use vsm_core::json::Reader;
use vsm_core::model::{Builtin, PropId, StateId, VariableId};
use vsm_core::types::Field;
use vsm_core::value::Secret;
use vsm_core::{Json, Machine, Type, Value};
use vsm_logic::{Evaluator, Formula, Term};

use super::spelling::{Speller, TextKey};
use crate::lower::{Application, Cell, Function, Symbolic};
use crate::system::System;

/// Gives one identity one text throughout a run.
///
/// A text must suit every type that it appears as, so decode everything once, call
/// [`Decoder::respell`], and decode it again.
pub struct Decoder<'s> {
    system: &'s System<'s>,
    speller: Speller<'s>,
    /// The `Json` values that the machine looks into, by identity.
    documents: BTreeMap<i128, Json>,
    opaque: BTreeMap<i128, usize>,
}

impl<'s> Decoder<'s> {
    pub fn new(system: &'s System<'s>) -> Self {
        let (documents, opaque) = Default::default();
        Self { system, speller: Speller::new(&system.encoding.identities), documents, opaque }
    }

    /// Forgets the texts made up so far, but not what they must look like.
    pub fn respell(&mut self) {
        self.speller.forget();
    }

    pub fn truth(&self, model: &mut Evaluator<'_>, formula: Formula) -> bool {
        model.formula(&self.system.terms, formula)
    }

    pub fn number(&self, model: &mut Evaluator<'_>, term: Term) -> Option<i128> {
        model.term(&self.system.terms, term).to_i128()
    }

    pub fn configuration(&mut self, model: &mut Evaluator<'_>, state: StateId) -> Option<Configuration> {
        let (machine, cells) = (self.system.machine, &self.system.encoding.cells);
        // The slots hold only part of an open collection or a tally.
        machine.variables.iter().all(|variable| !variable.field.ty.is_for_variables()).then_some(())?;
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
                    _ => {
                        let mut written = self.system.encoding.identities.values();
                        let written =
                            written.find(|(it, own)| *own == identity && matches!(it, Value::Json(_)));
                        let made_up =
                            || self.documents.get(&identity).cloned().unwrap_or(Json::number(serial));
                        written.map_or_else(|| Value::Json(Arc::new(made_up())), |(value, _)| value.clone())
                    }
                }
            }
            (Symbolic::Text { .. }, Type::Text(text)) => {
                let key = self.text_key(model, value)?;
                Value::text(self.speller.text(key, text)?)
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

    fn text_key(&self, model: &mut Evaluator<'_>, text: &Symbolic) -> Option<TextKey> {
        let Symbolic::Text { length, identity } = text else { return None };
        Some((usize::try_from(self.number(model, *length)?).ok()?, self.number(model, *identity)?))
    }

    /// Where a `format` has one argument and its result is tested, the result is made up first, and the argument
    /// is cut out of it.
    fn spell_from_result(
        &mut self,
        model: &mut Evaluator<'_>,
        pieces: &[String],
        format: &Application,
    ) -> Option<()> {
        let ([before, after], [(argument, _)]) = (pieces, &format.arguments[..]) else { return None };
        let keys = (self.text_key(model, argument)?, self.text_key(model, &format.result.0)?);
        self.speller.spell_within(keys, before, after)
    }

    /// Shapes the values that are yet to be made up, so that a function gives what the solver chose for it.
    pub fn heed(&mut self, model: &mut Evaluator<'_>, application: &Application) -> Option<()> {
        let Application { function, arguments, result: (result, ty), is_real } = application;
        let (first, _) = arguments.first().filter(|_| self.truth(model, *is_real))?;
        let builtin = match function {
            Function::Builtin(builtin) => builtin,
            Function::Matches(pattern) => {
                let (key, matches) = (self.text_key(model, first)?, self.truth(model, result.truth()));
                self.speller.demand(key, pattern, matches);
                return Some(());
            }
        };
        match (builtin, &arguments[..]) {
            (Builtin::Format(pieces), _) => {
                self.spell_from_result(model, pieces, application);
                let values = arguments.iter().map(|(value, ty)| Some((self.value(model, value, ty)?, ty)));
                let values = values.collect::<Option<Vec<_>>>()?;
                let Value::Text(text) = builtin.apply(self.system.machine, &values, ty)? else { return None };
                self.speller.suggest(self.text_key(model, result)?, text.to_string());
            }
            (Builtin::Get(pointer), [(Symbolic::Number(identity), _)]) => {
                let Value::Option(Some(found)) = self.value(model, result, ty)? else { return None };
                let (identity, found) = (self.number(model, *identity)?, found.to_json(ty.item()?));
                let document = self.documents.entry(identity).or_insert(Json::Object(Vec::new()));
                *Json::pointer_names(pointer).fold(document, member) = found;
            }
            (_, [_, (part, part_type)]) if self.truth(model, result.truth()) => {
                let (Value::Text(part), key) =
                    (self.value(model, part, part_type)?, self.text_key(model, first)?)
                else {
                    return None;
                };
                let padding = "a".repeat(key.0.checked_sub(part.chars().count())?);
                let text = match builtin {
                    Builtin::EndsWith => format!("{padding}{part}"),
                    Builtin::IsUnder => format!("{part}{}", padding.replacen('a', "/", 1)),
                    _ => format!("{part}{padding}"),
                };
                self.speller.suggest(key, text);
            }
            _ => {}
        }
        Some(())
    }
}

/// The member of that name, which is added if it is not there.
fn member(json: &mut Json, name: String) -> &mut Json {
    if !matches!(json, Json::Object(_)) {
        *json = Json::Object(Vec::new());
    }
    let Json::Object(members) = json else { return json };
    let position = members.iter().position(|(own, _)| *own == name).unwrap_or(members.len());
    members.extend((position == members.len()).then_some((name, Json::Null)));
    &mut members[position].1
}

/// A made-up text can break a `where`. Reading checks them all.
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
