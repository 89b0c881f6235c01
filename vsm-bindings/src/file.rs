//! The `file` binding: a query that looks its arguments up in a JSON file.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};
use std::{fs, io};

use vsm_core::{Json, Type};

use super::template::{Part, Placeholder, Template, plain_text};
use super::{Answer, Host, Limits, PendingAnswer, Request, decode_text, required};

const MAX_FILE_BYTES: u64 = 64 << 20;
/// The coarsest step of a file system's clock. A file this fresh could change again unnoticed.
const CLOCK_STEP: Duration = Duration::from_secs(2);

pub(crate) struct FileHost {
    pub file: Arc<JsonFile>,
    /// Each picks a member of an object, or the rows of an array that agree with an argument.
    pub keys: Vec<Template>,
    pub limits: Limits,
}

/// A file that is read again whenever it changes.
pub(crate) struct JsonFile {
    name: String,
    path: PathBuf,
    cached: Mutex<Option<(Stamp, Arc<Json>)>>,
}

type Stamp = (SystemTime, u64);

/// How far a look-up has got.
enum Found<'j> {
    Nothing,
    Value(&'j Json),
    Rows(Vec<&'j Json>),
}

impl Host for FileHost {
    fn call<'a>(&'a self, request: &'a Request<'a>) -> PendingAnswer<'a> {
        Box::pin(async move {
            let file = Arc::clone(&self.file);
            let contents = tokio::task::spawn_blocking(move || file.contents()).await;
            let contents = contents.unwrap_or_else(|error| Err(error.to_string()));
            match contents.and_then(|contents| self.look_up(&contents, request)) {
                Ok(value) if value.to_string().len() > self.limits.max_answer_bytes => {
                    Answer::Rejected(self.limits.too_long())
                }
                Ok(value) => Answer::Value(value),
                Err(reason) => Answer::Rejected(reason),
            }
        })
    }
}

impl FileHost {
    fn look_up(&self, contents: &Json, request: &Request) -> Result<Json, String> {
        let name = &self.file.name;
        let found = self.keys.iter().try_fold(Found::Value(contents), |found, key| found.step(key, request));
        let wants_many = request.result.is_some_and(|ty| matches!(required(ty), Type::List { .. }));
        let is_optional = request.result.is_some_and(|ty| matches!(ty.base(), Type::Option(_)));
        let missing = || match () {
            () if is_optional => Ok(Json::Null),
            () if wants_many => Ok(Json::Array(Vec::new())),
            () => Err(format!("`{name}` has no entry for {}", request.arguments)),
        };
        match found.map_err(|reason| format!("`{name}` {reason}"))? {
            Found::Nothing => missing(),
            Found::Value(value) => Ok(value.clone()),
            Found::Rows(rows) if wants_many => Ok(Json::array(rows.into_iter().cloned())),
            Found::Rows(rows) => match rows.as_slice() {
                [] => missing(),
                [row] => Ok((*row).clone()),
                _ => Err(format!("`{name}` has {} entries for {}", rows.len(), request.arguments)),
            },
        }
    }
}

impl<'j> Found<'j> {
    fn step(self, key: &Template, request: &Request) -> Result<Self, String> {
        let text = key.fill(request, str::to_owned);
        let column = match key.parts.as_slice() {
            [Part::Placeholder(argument @ Placeholder::Argument(path))] => {
                path.last().map(|name| (name, argument.value(request)))
            }
            _ => None,
        };
        let has_column = |rows: &[&Json], name| rows.iter().any(|row| row.get(name).is_some());
        match (self, column) {
            (Self::Value(Json::Array(rows)), _) => Self::Rows(rows.iter().collect()).step(key, request),
            (Self::Rows(rows), Some((name, wanted))) if rows.is_empty() || has_column(&rows, name) => {
                let agrees = |row: &&Json| agree(row.get(name).unwrap_or(&Json::Null), &wanted);
                Ok(Self::Rows(rows.into_iter().filter(agrees).collect()))
            }
            (Self::Rows(_), Some((name, _))) => Err(format!("has an array in which no row has `{name}`")),
            (Self::Rows(rows), None) => match rows.as_slice() {
                [] => Ok(Self::Nothing),
                [row] => Self::Value(row).step(key, request),
                _ => Err(format!("has {} rows in which to look for `{text}`", rows.len())),
            },
            (Self::Value(object @ Json::Object(_)), _) => {
                Ok(object.get(&text).map_or(Self::Nothing, Self::Value))
            }
            (Self::Nothing | Self::Value(Json::Null), _) => Ok(Self::Nothing),
            (Self::Value(_), _) => Err(format!("has no object or array in which to look for `{text}`")),
        }
    }
}

/// An id may be a number in the file and text in the machine, or the other way round.
fn agree(cell: &Json, wanted: &Json) -> bool {
    match (cell, wanted) {
        (Json::String(_), Json::Number(_)) | (Json::Number(_), Json::String(_)) => {
            plain_text(cell) == plain_text(wanted)
        }
        _ => cell == wanted,
    }
}

impl JsonFile {
    /// Reads the file once, so that a mistake shows before anything is served.
    pub fn open(name: &str, path: PathBuf) -> Result<Self, String> {
        let file = Self { name: name.to_owned(), path, cached: Mutex::default() };
        file.contents().map(|_| file)
    }

    fn contents(&self) -> Result<Arc<Json>, String> {
        self.read_if_changed().map_err(|error| format!("cannot read `{}`: {error}", self.name))
    }

    fn read_if_changed(&self) -> io::Result<Arc<Json>> {
        let mut cached = self.cached.lock().unwrap_or_else(PoisonError::into_inner);
        let metadata = fs::metadata(&self.path)?;
        let stamp = (metadata.modified()?, metadata.len());
        if let Some((_, contents)) = cached.as_ref().filter(|(known, _)| *known == stamp) {
            return Ok(Arc::clone(contents));
        }
        if !metadata.is_file() {
            return Err(io::Error::other("it is not a file"));
        }
        if metadata.len() > MAX_FILE_BYTES {
            return Err(io::Error::other(format!("it is larger than {} MiB", MAX_FILE_BYTES >> 20)));
        }
        let is_settled = stamp.0.elapsed().is_ok_and(|age| age > CLOCK_STEP);
        let text = decode_text(fs::read(&self.path)?)?;
        let contents = Arc::new(Json::parse(&text).map_err(io::Error::other)?);
        *cached = is_settled.then(|| (stamp, Arc::clone(&contents)));
        Ok(contents)
    }
}
