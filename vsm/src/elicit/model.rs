//! Derived types, compiled.

use std::any::TypeId;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock, PoisonError, RwLock};

use vsm_core::json::{Problem, Reader, Secrets};
use vsm_core::source::SourceFile;
use vsm_core::types::Field;
use vsm_core::{Json, Sources, Value, schema};
use vsm_dsl::Purpose;

use super::declarations::{notes, prompts_of};
use super::shape::Names;
use super::{Declarations, Elicit, Shape};
use crate::{Error, ErrorKind};

/// One type in the compiler's terms.
pub(crate) struct Model {
    /// Holds the declarations, and does nothing.
    pub machine: Arc<vsm_core::Machine>,
    /// A field of the type, with the type's prompts.
    pub field: Field,
    pub holds_secret: bool,
    name: &'static str,
}

impl Model {
    /// Each type is compiled once.
    pub fn of<T: Elicit>() -> Result<Arc<Self>, Error> {
        static COMPILED: LazyLock<RwLock<HashMap<TypeId, Arc<Model>>>> = LazyLock::new(RwLock::default);
        if let Some(model) = COMPILED.read().unwrap_or_else(PoisonError::into_inner).get(&TypeId::of::<T>()) {
            return Ok(model.clone());
        }
        let mut model = Self::compile(&T::SHAPE)?;
        if let Some((source, ty)) = T::__model() {
            (model.machine, model.field.ty) = (source.model().clone(), ty.clone());
        }
        let model = Arc::new(model);
        COMPILED.write().unwrap_or_else(PoisonError::into_inner).insert(TypeId::of::<T>(), model.clone());
        Ok(model)
    }

    pub fn compile(shape: &Shape) -> Result<Self, Error> {
        let (mut declarations, name) = (Declarations::new(), shape.name());
        let ty = declarations.written(shape, "Value");
        let prompts = notes(&Names { name: "", json_name: "", doc: "", prompts: prompts_of(shape) }, "");
        let machine = compile_beside(&declarations, name, &format!("{prompts}value: {ty}"))?;
        let parameter = machine.queries.iter().flat_map(|query| &query.parameters).next();
        let field = parameter.ok_or_else(|| Error::new(ErrorKind::Invalid, "a type was lost"))?.clone();
        Ok(Self { holds_secret: field.ty.holds_secret(), machine, field, name })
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
        T::__decode(&value.to_json_with(&self.field.ty, Secrets::Expose))
    }

    fn read_with<T: Elicit>(&self, reader: Reader<'_>, name: &str, json: &Json) -> Result<T, Error> {
        let mut json = json.clone();
        super::floats::loosen(&T::SHAPE, &mut json);
        let value = reader.value(name, &json, &self.field.ty).map_err(|mut problems| {
            // A secret may be anywhere in what a problem quotes.
            for problem in problems.0.iter_mut().filter(|_| self.holds_secret) {
                "this does not fit its type".clone_into(&mut problem.message);
            }
            Error::new(ErrorKind::BadInput, problems)
        })?;
        self.decode(&value).map_err(|Problem { path, message }| {
            Error::new(ErrorKind::BadInput, format!("{name}{path}: {message}"))
        })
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
    let text = format!(
        "machine Types; use {path:?}; query given({parameter}) -> Bool; final state Given; start -> Given;"
    );
    let files = [("derived".to_owned(), text), (path, library.to_string())]
        .map(|(path, text)| SourceFile { path, text });
    vsm_dsl::recompile_for(Purpose::Values, &Sources { files: files.into() }).map(Arc::new).map_err(|error| {
        Error::new(ErrorKind::Invalid, format!("the `.vsm` declaration of `{name}` has an error:\n{error}"))
    })
}
