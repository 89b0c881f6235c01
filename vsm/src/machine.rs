//! A machine that is compiled while the program runs.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use vsm_core::Sources;
use vsm_core::source::SourceFile;
use vsm_dsl::Compilation;

use crate::{Error, ErrorKind, Script, Source};

/// A checked machine, ready to be served, scripted or asked for values. Cloning is cheap.
///
/// It is proved when it is served, unless `machine!` has proved it already.
#[derive(Clone)]
pub struct Machine {
    pub(crate) model: Arc<vsm_core::Machine>,
    #[cfg_attr(not(feature = "server"), expect(dead_code, reason = "only serving asks for a proof"))]
    pub(crate) is_proved: bool,
}

impl Machine {
    /// Reads the `.vsm` file at `path`, and those that it uses.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref().to_string_lossy();
        let text = read(&path)
            .map_err(|cause| Error::new(ErrorKind::Invalid, format!("cannot read `{path}`: {cause}")))?;
        Self::of(vsm_dsl::compile(&path, &text, &mut read))
    }

    /// Compiles a machine from each file's path and text. The machine's own file comes first, and a `use`
    /// finds only the others.
    pub fn from_files(
        files: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Result<Self, Error> {
        let files = files.into_iter().map(|(path, text)| SourceFile { path: path.into(), text: text.into() });
        let sources = Sources { files: files.collect() };
        let (own, others) =
            sources.files.split_first().ok_or_else(|| Error::new(ErrorKind::Invalid, "there is no file"))?;
        Self::of(vsm_dsl::compile(&own.path, &own.text, &mut |wanted| {
            let given = others.iter().find(|file| file.path == wanted);
            given.map(|file| file.text.clone()).ok_or_else(|| "it is not among the files given".to_owned())
        }))
    }

    /// The name after `machine`.
    pub fn name(&self) -> &str {
        &self.model.name
    }

    /// Begins a script, whose steps bring their own answers.
    pub fn script(&self) -> Script<'_> {
        Script::new(&self.model)
    }

    pub(crate) fn of(compilation: Compilation) -> Result<Self, Error> {
        let errors = compilation.diagnostics.iter().filter(|diagnostic| diagnostic.is_error());
        let errors: Vec<_> = errors.map(|error| error.render(&compilation.sources, false)).collect();
        let message = match compilation.machine {
            _ if !errors.is_empty() => errors.join("\n\n"),
            Some(model) => return Ok(Self { model: Arc::new(model), is_proved: false }),
            None => format!(
                "`{}` is a library, not a machine\nhelp: name a file that has a `machine Name;` line",
                compilation.sources.files.first().map_or("", |file| &file.path)
            ),
        };
        Err(Error::new(ErrorKind::Invalid, message))
    }
}

impl From<&Source> for Machine {
    fn from(source: &Source) -> Self {
        Self { model: source.model().clone(), is_proved: source.is_proved() }
    }
}

impl fmt::Debug for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Machine").field(&self.name()).finish()
    }
}

fn read(path: &str) -> Result<String, String> {
    std::fs::read_to_string(path).map_err(|error| error.to_string())
}
