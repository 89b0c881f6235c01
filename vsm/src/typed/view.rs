//! A generated instance and its shared data as the model's values, and as JSON.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use vsm_core::eval::{self, Configuration};
use vsm_core::json::Reader;
use vsm_core::model::{StateId, Variable, VariableId};
use vsm_core::open::OpenValue;
use vsm_core::result::shown_json;
use vsm_core::types::Field;
use vsm_core::{Json, Machine, Value};

use super::Source;
use super::encoding::{Encode, Parts, encode_fields};
use super::source::keep_digits;

const DAMAGED: &str = "the machine's source is damaged";

/// An instance in any state.
pub trait Viewed {
    fn view(&self) -> View<'_>;
}

/// A copy of a machine's shared variables.
pub trait SharedData: Sized {
    fn source() -> &'static Source;

    fn parts(&self) -> Vec<Box<dyn Encode>>;

    fn from_parts(parts: &Parts<'_>) -> Option<Self>;
}

/// The parts of an instance, in the model's order.
pub struct View<'a> {
    pub source: &'static Source,
    pub state: usize,
    pub fields: Vec<&'a dyn Encode>,
    /// Those that are not shared.
    pub variables: Vec<&'a dyn Encode>,
    pub shared: Vec<Box<dyn Encode>>,
    pub props: Vec<Option<Vec<&'a dyn Encode>>>,
    /// The time of the last step that read the clock.
    pub now: i64,
}

impl View<'_> {
    /// The instance as the evaluator would hold it, but for the time at which it entered its state.
    pub fn configuration(&self) -> Option<Configuration> {
        self.configuration_with(|_| true)
    }

    /// A variable that is not wanted is left at its initial value.
    fn configuration_with(&self, is_wanted: impl Fn(&Variable) -> bool) -> Option<Configuration> {
        let machine = self.source.model();
        let fields = machine.states.get(self.state)?.fields.iter().map(|each| &each.field);
        let props = machine.props.iter().zip(&self.props).map(|(prop, held)| match held {
            Some(values) => Some(Some(encode_fields(&prop.parameters, values)?.into())),
            None => Some(None),
        });
        let (mut own, mut shared) = (self.variables.iter(), self.shared.iter());
        let variables = machine.variable_ids().map(|id| {
            let variable = &machine[id];
            let part: &dyn Encode = if variable.is_shared { &**shared.next()? } else { *own.next()? };
            if !is_wanted(variable) {
                return variable.field.default.clone();
            }
            with_totals(machine, id, part.encode(&variable.field.ty)?)
        });
        Some(Configuration {
            state: StateId::new(self.state),
            fields: encode_fields(fields, &self.fields)?,
            variables: variables.collect::<Option<_>>()?,
            props: props.collect::<Option<_>>()?,
            entered: 0,
            now: self.now,
        })
    }
}

fn with_totals(machine: &Machine, id: VariableId, value: Value) -> Option<Value> {
    let Some(entries) = value.as_open().filter(|_| machine.totals_of(id).next().is_some()) else {
        return Some(value);
    };
    let mut open = OpenValue::new(entries.initial().clone());
    for (key, value) in entries.entries() {
        eval::put(machine, id, &mut open, key.clone(), value.clone())?;
    }
    Some(Value::Open(open.into()))
}

/// `state`, `data` and `established`, as in a result, and without hidden data. It also has the instance's own open
/// collections. Those that are shared hold other instances' data, and are left out.
impl Serialize for View<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let is_open = |it: &Variable| it.field.ty.as_open().is_some();
        let is_listed = |it: &Variable| is_open(it) && !it.is_shared && !it.field.is_hidden;
        let configuration = self
            .configuration_with(|it| !is_open(it) || is_listed(it))
            .ok_or_else(|| serde::ser::Error::custom(DAMAGED))?;
        let machine = self.source.model();
        let view = vsm_core::result::View {
            machine,
            configuration: Some(&configuration),
            shows_hidden: false,
            is_frozen: false,
        };
        let mut data = view.data();
        if let Json::Object(members) = &mut data {
            let listed =
                machine.variables.iter().zip(&configuration.variables).filter(|(it, _)| is_listed(it));
            members.extend(
                listed.map(|(it, value)| {
                    (it.field.json_name.clone(), shown_json(value, &it.field.ty, self.now))
                }),
            );
        }
        let state = machine[configuration.state].name.as_str().into();
        let members = [("state", state), ("data", data), ("established", view.established())];
        keep_digits(Json::object(members)).into_serde().serialize(serializer)
    }
}

fn shared_fields(machine: &Machine) -> impl Iterator<Item = &Field> {
    machine.variables.iter().filter(|variable| variable.is_shared).map(|variable| &variable.field)
}

pub fn serialize_shared<T: SharedData, S: Serializer>(data: &T, serializer: S) -> Result<S::Ok, S::Error> {
    let shown = shared_fields(T::source().model()).zip(data.parts()).filter(|(field, _)| !field.is_hidden);
    let members = shown
        .map(|(field, part)| Some((field.json_name.clone(), part.encode(&field.ty)?.to_json(&field.ty))));
    let members = members.collect::<Option<_>>().ok_or_else(|| serde::ser::Error::custom(DAMAGED))?;
    keep_digits(Json::Object(members)).into_serde().serialize(serializer)
}

pub fn deserialize_shared<'de, T: SharedData, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
    use serde::de::Error as _;
    let (machine, json) = (T::source().model(), Json::from(serde_json::Value::deserialize(deserializer)?));
    let fields: Vec<Field> = shared_fields(machine).cloned().collect();
    let values: Result<Vec<_>, _> = fields.iter().map(|field| read_variable(machine, field, &json)).collect();
    T::from_parts(&Parts(&values.map_err(D::Error::custom)?, &fields))
        .ok_or_else(|| D::Error::custom(DAMAGED))
}

/// A hidden variable was not written, and so gets its initial value.
fn read_variable(machine: &Machine, field: &Field, all: &Json) -> Result<Value, String> {
    let (name, initial) = (&field.json_name, field.default.as_ref().ok_or(DAMAGED)?);
    if field.is_hidden {
        return Ok(initial.clone());
    }
    let read =
        |json: &Json, ty| Reader::for_caller(machine).value(name, json, ty).map_err(|it| it.to_string());
    let json = all.get(name).ok_or_else(|| format!("`{name}` is missing"))?;
    let Some((ty, empty)) = field.ty.as_open().zip(initial.as_open()) else { return read(json, &field.ty) };
    let mut open = empty.clone();
    for entry in json.as_array().ok_or_else(|| format!("{name}: expected an array"))? {
        match entry.get("key").zip(entry.get("value")) {
            _ if ty.is_set => open.load(read(entry, &ty.key)?, Value::Bool(true)),
            Some((key, value)) => open.load(read(key, &ty.key)?, read(value, &ty.value)?),
            None => return Err(format!("{name}: expected objects with `key` and `value`")),
        }
    }
    Ok(Value::Open(open.into()))
}

/// Gives a generated state enum `Serialize`. There is no way back, since that would forge a token.
#[doc(hidden)]
#[macro_export]
macro_rules! __viewed {
    ($ty:ident) => {
        const _: () = {
            use $crate::__private::{rt, serde};

            impl serde::Serialize for $ty {
                fn serialize<__S: serde::Serializer>(&self, to: __S) -> Result<__S::Ok, __S::Error> {
                    serde::Serialize::serialize(&rt::Viewed::view(self), to)
                }
            }
        };
    };
}

/// Gives a copy of the shared variables serde. No handle can be made from a copy, so it cannot bring back a budget.
#[doc(hidden)]
#[macro_export]
macro_rules! __shared_data {
    ($ty:ident) => {
        const _: () = {
            use $crate::__private::{rt, serde};

            impl serde::Serialize for $ty {
                fn serialize<__S: serde::Serializer>(&self, to: __S) -> Result<__S::Ok, __S::Error> {
                    rt::serialize_shared(self, to)
                }
            }

            impl<'de> serde::Deserialize<'de> for $ty {
                fn deserialize<__D: serde::Deserializer<'de>>(from: __D) -> Result<Self, __D::Error> {
                    rt::deserialize_shared(from)
                }
            }
        };
    };
}
