//! Derived types, compiled.

use std::any::TypeId;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock, PoisonError, RwLock};

use vsm_core::json::{Problem, Reader};
use vsm_core::model::TransitionId;
use vsm_core::types::Field;
use vsm_core::{Json, Value, schema};

use super::declarations::{notes, prompts_of};
use super::shape::Names;
use super::{Declarations, Elicit, Shape};
use crate::{Error, ErrorKind, Machine};

/// One type in the compiler's terms.
pub(crate) struct Model {
    /// Holds the declarations, and does nothing.
    pub machine: Arc<vsm_core::Machine>,
    /// A field of the type, with the type's prompts.
    pub field: Field,
    name: &'static str,
}

impl Model {
    /// Each type is compiled once.
    pub fn of<T: Elicit>() -> Result<Arc<Self>, Error> {
        static COMPILED: LazyLock<RwLock<HashMap<TypeId, Arc<Model>>>> = LazyLock::new(RwLock::default);
        if let Some(model) = COMPILED.read().unwrap_or_else(PoisonError::into_inner).get(&TypeId::of::<T>()) {
            return Ok(model.clone());
        }
        let model = Arc::new(Self::compile(&T::SHAPE)?);
        COMPILED.write().unwrap_or_else(PoisonError::into_inner).insert(TypeId::of::<T>(), model.clone());
        Ok(model)
    }

    pub fn compile(shape: &Shape) -> Result<Self, Error> {
        let (mut declarations, name) = (Declarations::new(), shape.name());
        let ty = declarations.written(shape, "Value");
        let prompts = notes(&Names { name: "", json_name: "", doc: "", prompts: prompts_of(shape) }, "");
        let machine = compile_beside(&declarations, name, &format!("{prompts}value: {ty}"))?;
        let parameter = machine[TransitionId::START].parameters.first();
        let field = parameter.ok_or_else(|| Error::new(ErrorKind::Invalid, "a type was lost"))?.field.clone();
        Ok(Self { machine, field, name })
    }

    pub fn schema(&self) -> schemars::Schema {
        schema::of_type(&self.machine, &self.field.ty)
    }

    pub fn read<T: Elicit>(&self, json: &Json) -> Result<T, Error> {
        self.read_with(Reader::for_caller(&self.machine), self.name, json)
    }

    /// Reads what a machine passed as `name`, which may have more fields than `T`.
    #[cfg(feature = "server")]
    pub fn read_argument<T: Elicit>(&self, name: &str, json: &Json) -> Result<T, Error> {
        self.read_with(Reader::for_host(&self.machine, Default::default()), name, json)
    }

    /// The value must fit the type, so only a check that is written in Rust can fail.
    pub fn decode<T: Elicit>(&self, value: &Value) -> Result<T, Problem> {
        T::__decode(&value.to_json(&self.field.ty))
    }

    fn read_with<T: Elicit>(&self, reader: Reader<'_>, name: &str, json: &Json) -> Result<T, Error> {
        let value = reader.value(name, json, &self.field.ty);
        self.decode(&value.map_err(|problems| Error::new(ErrorKind::BadInput, problems))?).map_err(
            |Problem { path, message }| Error::new(ErrorKind::BadInput, format!("{name}{path}: {message}")),
        )
    }
}

impl Declarations {
    /// A machine that holds these types and does nothing.
    #[cfg(feature = "server")]
    pub(crate) fn compile(&self) -> Result<Arc<vsm_core::Machine>, Error> {
        compile_beside(self, "Types", "")
    }
}

/// The compiler gives a model only of a machine, so the library gets the smallest one.
fn compile_beside(
    library: &Declarations,
    name: &str,
    parameter: &str,
) -> Result<Arc<vsm_core::Machine>, Error> {
    let path = format!("{name}.vsm");
    let text = format!("machine Types; use {path:?}; final state Given; start({parameter}) -> Given;");
    let machine = Machine::from_files([("derived".to_owned(), text), (path, library.to_string())]);
    machine.map(|machine| machine.model).map_err(|error| {
        Error::new(ErrorKind::Invalid, format!("the `.vsm` declaration of `{name}` has an error:\n{error}"))
    })
}
