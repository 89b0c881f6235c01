//! The evaluator's values, as the scalars of the flat model in the order of its fields.

use test_random::Random;
use test_random::world::Taken;
use vsm_core::eval::{self, Answers, Configuration, EffectOutcome, Question};
use vsm_core::model::{EffectId, FieldId};
use vsm_core::types::{Field, TextType};
use vsm_core::{Machine, Type, Value};
use vsm_prove::lower::{ANY_IDENTITY, Cell, Identities};
use vsm_verifiers::Origin;

use crate::corpus::Proof;

#[derive(Clone, Copy, Debug)]
pub struct Scalar {
    pub value: i128,
    /// It is part of nothing, such as an item past a list's end, and so was made up within its bounds.
    pub is_unused: bool,
}

pub struct Encoder<'p> {
    proof: &'p Proof,
    identities: Identities,
    random: Random,
    scalars: Vec<Scalar>,
}

impl<'p> Encoder<'p> {
    pub fn new(proof: &'p Proof) -> Self {
        let identities = proof.export.identities.clone();
        Self { proof, identities, random: Random(1), scalars: Vec::new() }
    }

    pub fn configuration(&mut self, it: &Configuration) -> Vec<Scalar> {
        let machine = &self.proof.machine;
        self.number(Some(it.state.index() as i128), (0, 0));
        for &cell in &self.proof.cells {
            match cell {
                Cell::Variable(id) => self.value(Some(&it.variables[id.index()]), &machine[id].field.ty),
                Cell::Field(id) => {
                    let value = machine[it.state].position_of(id).map(|at| &it.fields[at]);
                    self.value(value, field_type(machine, id));
                }
                Cell::Prop(id) => {
                    let held = it.props[id.index()].as_deref();
                    self.number(Some(held.is_some().into()), (0, 1));
                    self.record(held, &machine[id].parameters);
                }
                Cell::Clock => self.number(Some(it.now.into()), (0, 0)),
                Cell::Entered => self.number(Some(it.entered.into()), (0, 0)),
                Cell::Local(_) | Cell::Confirmed(_) => panic!("{cell:?} does not outlive a step"),
                Cell::Keys(_) | Cell::Total(_) | Cell::Census(_) => panic!("no model has {cell:?}"),
            }
        }
        std::mem::take(&mut self.scalars)
    }

    /// `answers` are for the inputs that are queries' answers and outcomes of tests on text, in order.
    pub fn inputs(
        &mut self,
        inputs: &[(Origin, Type)],
        taken: &Taken,
        answers: &[Option<&Value>],
        agrees: bool,
    ) -> Vec<Scalar> {
        let (effect, mut answers) = (taken.answers.effect.as_ref(), answers.iter());
        let done = effect_done(&self.proof.machine, taken);
        for (origin, ty) in inputs {
            let value = match (*origin, effect) {
                (Origin::Argument(at), _) => Some(taken.call.arguments[at].clone()),
                (Origin::Now, _) => Some(Value::Number(taken.call.now.into())),
                (Origin::Caller, _) => Some(Value::Text(taken.call.caller.clone())),
                (Origin::Agreement, _) => Some(Value::Bool(agrees)),
                (Origin::Answer(_) | Origin::TextTest, _) => answers.next().unwrap().cloned(),
                (Origin::QueryFailure(id), _) => {
                    let telling = [id, self.proof.machine.declared_query(id)];
                    Some(Value::Bool(taken.answers.queries.keys().all(|(asked, _)| !telling.contains(asked))))
                }
                (Origin::Rejection(id), _) => Some(Value::Bool(done != Some(id))),
                (Origin::Error, Some(EffectOutcome::Rejected(error))) => Some(Value::text(error.as_str())),
                (Origin::Result(id), Some(EffectOutcome::Done(result))) if done == Some(id) => result.clone(),
                // It must be some real text even where nothing reads it.
                (Origin::Error, _) => Some(Value::text("")),
                (Origin::Result(_), _) => None,
            };
            self.value(value.as_ref(), ty);
        }
        std::mem::take(&mut self.scalars)
    }

    fn number(&mut self, value: Option<i128>, (min, max): (i128, i128)) {
        let made_up = self.random.pick(&[min, max, 0.clamp(min, max), 1.clamp(min, max)]);
        self.scalars.push(Scalar { value: value.unwrap_or(made_up), is_unused: value.is_none() });
    }

    fn record(&mut self, values: Option<&[Value]>, fields: &[Field]) {
        for (at, field) in fields.iter().enumerate() {
            self.value(values.map(|values| &values[at]), &field.ty);
        }
    }

    fn value(&mut self, value: Option<&Value>, ty: &Type) {
        let (parts, truth) =
            (value.map(Value::parts), |test: &dyn Fn(&Value) -> bool| value.map(|it| test(it).into()));
        match ty.base() {
            Type::Bool | Type::Never => self.number(truth(&|it| *it == Value::Bool(true)), (0, 1)),
            Type::Number(range) => self.number(value.and_then(Value::as_number), (range.min, range.max)),
            Type::Json | Type::Secret => {
                let identity = value.map(|it| self.identities.of(it));
                self.number(identity, ANY_IDENTITY);
            }
            Type::Text(text) => self.text(value, text),
            Type::Enum(declared) => {
                let chosen = if let Some(Value::Variant(at, _)) = value { Some(*at) } else { None };
                self.number(chosen.map(|at| at as i128), (0, declared.variants.len() as i128 - 1));
                for (at, variant) in declared.variants.iter().enumerate() {
                    self.record(parts.filter(|_| chosen == Some(at)), &variant.fields);
                }
            }
            Type::Struct(declared) => self.record(parts, &declared.fields),
            Type::Option(item) => {
                self.number(truth(&|it| *it != Value::NONE), (0, 1));
                self.value(if let Some(Value::Option(held)) = value { held.as_deref() } else { None }, item);
            }
            Type::List { item, min, max } => {
                self.number(parts.map(|items| items.len() as i128), (*min as i128, *max as i128));
                (0..*max).for_each(|at| self.value(parts.and_then(|items| items.get(at)), item));
            }
            Type::Set(keys) => {
                keys.keys().for_each(|key| self.number(truth(&|it| it.parts().contains(&key)), (0, 1)))
            }
            Type::Map { key, value: item } => {
                (0..key.key_count().unwrap()).for_each(|at| self.value(parts.map(|items| &items[at]), item));
            }
            Type::Open(_) | Type::Tally(_) => panic!("no model has {ty}"),
            Type::Alias(_) => panic!("an alias has a base"),
        }
    }

    fn text(&mut self, value: Option<&Value>, ty: &TextType) {
        let length =
            if let Some(Value::Text(text)) = value { Some(text.chars().count() as i128) } else { None };
        self.number(length, (ty.min as i128, ty.max as i128));
        let identity = value.filter(|_| length != Some(0)).map(|it| self.identities.of(it));
        self.number(identity, Identities::range(ty));
    }
}

pub fn effect_done(machine: &Machine, taken: &Taken) -> Option<EffectId> {
    let earlier = Answers { effect: None, ..taken.answers.clone() };
    match (eval::step(machine, taken.from.as_ref(), &taken.call, &earlier), &taken.answers.effect) {
        (Err(Question::Effect(id, _)), Some(EffectOutcome::Done(_))) => Some(id),
        _ => None,
    }
}

fn field_type(machine: &Machine, id: FieldId) -> &Type {
    let mut all = machine.states.iter().flat_map(|state| &state.fields);
    &all.find(|each| each.id == id).unwrap().field.ty
}
