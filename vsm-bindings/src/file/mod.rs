//! The `file` binding: a query that looks its arguments up in a JSON file.

mod lookup;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};
use std::{fs, io};

use async_trait::async_trait;
use vsm_core::json::JsonError;
use vsm_core::{Json, Type};
use vsm_engine::lock;

use super::template::Template;
use super::{Answer, Cause, Host, HostRequest, Limits, decode_text, required};
use lookup::Found;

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

#[async_trait]
impl Host for FileHost {
    async fn call(&self, request: &HostRequest<'_>) -> Answer {
        let file = Arc::clone(&self.file);
        let contents = tokio::task::spawn_blocking(move || file.contents()).await;
        let contents = contents.unwrap_or_else(|_| Err("reading the file was cut short".into()));
        // A file that cannot be used is no rejection, which a machine could take for "not there".
        match contents.and_then(|contents| self.look_up(&contents, request)) {
            Ok(Answer::Value(value)) if value.to_string().len() > self.limits.max_answer_bytes => {
                Answer::not_sent(self.limits.too_long())
            }
            Ok(answer) => answer,
            Err(cause) => Answer::NotSent(cause),
        }
    }
}

impl FileHost {
    fn look_up(&self, contents: &Json, request: &HostRequest) -> Result<Answer, Cause> {
        let name = &self.file.name;
        let wants_many = request.result.is_some_and(|ty| matches!(required(ty), Type::List { .. }));
        let is_optional = request.result.is_some_and(|ty| matches!(ty.base(), Type::Option(_)));
        let missing = || match () {
            () if is_optional => Answer::Value(Json::Null),
            () if wants_many => Answer::Value(Json::Array(Vec::new())),
            () => Answer::Rejected(format!("`{name}` has no entry for these arguments")),
        };
        let found = lookup::find(contents, &self.keys, request);
        Ok(match found.map_err(|reason| format!("`{name}` {reason}"))? {
            Found::Nothing => missing(),
            Found::Value(value) => Answer::Value(value.clone()),
            Found::Rows(rows) if wants_many => Answer::Value(Json::array(rows.into_iter().cloned())),
            Found::Rows(rows) => match rows.as_slice() {
                [] => missing(),
                [row] => Answer::Value((*row).clone()),
                _ => {
                    let summary = format!("`{name}` has several entries where one is needed");
                    return Err(Cause::quoting(summary, format!("{} for {}", rows.len(), request.arguments)));
                }
            },
        })
    }
}

impl JsonFile {
    /// Reads the file once, so that a mistake shows before anything is served.
    pub fn open(name: &str, path: PathBuf) -> Result<Self, Cause> {
        let file = Self { name: name.to_owned(), path, cached: Mutex::default() };
        file.contents().map(|_| file)
    }

    fn contents(&self) -> Result<Arc<Json>, Cause> {
        let summary = || format!("cannot read `{}`", self.name);
        self.read_if_changed().map_err(|error| match error.get_ref().and_then(|inner| inner.downcast_ref()) {
            // Only this error repeats something that the file holds.
            Some(JsonError::RepeatedMember(_)) => Cause::quoting(summary(), error.to_string()),
            _ => format!("{}: {error}", summary()).into(),
        })
    }

    fn read_if_changed(&self) -> io::Result<Arc<Json>> {
        let mut cached = lock(&self.cached);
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
        let is_old_enough = stamp.0.elapsed().is_ok_and(|age| age > CLOCK_STEP);
        let text = decode_text(fs::read(&self.path)?)?;
        let contents = Arc::new(Json::parse(&text).map_err(io::Error::other)?);
        *cached = is_old_enough.then(|| (stamp, Arc::clone(&contents)));
        Ok(contents)
    }
}
