//! The compiler of the vsm language: from text to the typed model of `vsm-core`, or to diagnostics.
//!
//! Nothing here does I/O. This crate is internal: depend on `vsm`.

mod check;
mod diagnostic;
mod files;
mod format;
mod libraries;
mod limits;
pub mod outline;
mod syntax;
pub mod testing;

use vsm_core::{Machine, Sources, Span};

pub use diagnostic::{Code, Diagnostic, Severity};
pub use files::with_plain_line_ends;
pub use format::format;
pub use limits::MAX_FILE_BYTES;

/// Enough for the deepest nesting that the limits allow, in a debug build. Only what is used is ever touched.
const STACK_BYTES: usize = 64 * 1024 * 1024;

/// All that came of compiling one file.
#[derive(Debug, Default)]
pub struct Compilation {
    pub sources: Sources,
    /// The path that each `use` asks the loader for, and where it is written, in the order of the sources.
    pub uses: Vec<(String, Span)>,
    /// There whenever the only errors, if any, are in the state graph, the tests or the names of styles. A library has none.
    pub machine: Option<Machine>,
    /// There if the machine is, and its file has tests, all of them valid.
    pub suite: Option<testing::Suite>,
    /// In order of position.
    pub diagnostics: Vec<Diagnostic>,
    /// The name after `machine`, if that much could be read.
    pub name: Option<String>,
    /// Whether the file parses, and has neither a `machine` nor anything that only a machine may have.
    pub is_library: bool,
}

impl Compilation {
    pub fn has_errors(&self) -> bool {
        self.diagnostics.iter().any(Diagnostic::is_error)
    }
}

/// Compiles the file at `path`. `loader` gives the text of each file that a `use` names, or says why it cannot.
pub fn compile(
    path: &str,
    text: &str,
    loader: &mut dyn FnMut(&str) -> Result<String, String>,
) -> Compilation {
    compile_for(Purpose::Machine, path, text, loader)
}

/// What is compiled.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Purpose {
    #[default]
    Machine,
    /// Types whose values are only asked for and checked. Nothing is proved or stored, so they may be of any size,
    /// and hold secrets.
    Values,
}

pub fn compile_for(
    purpose: Purpose,
    path: &str,
    text: &str,
    loader: &mut dyn FnMut(&str) -> Result<String, String>,
) -> Compilation {
    stacker::grow(STACK_BYTES, || {
        let files::Files { sources, trees, uses, libraries, mut diagnostics, is_complete } =
            files::load(path, text, loader);
        let items = trees.first().map_or(&[][..], |tree| &tree.items);
        let name = items.iter().find_map(|item| match &item.kind {
            syntax::ast::ItemKind::Machine(name) => Some(name.text.clone()),
            _ => None,
        });
        let is_library = is_complete && items.iter().all(|item| item.kind.belongs_in_library());
        let checked = if is_complete {
            check::check(purpose, &trees, &libraries, &sources, &mut diagnostics)
        } else {
            None
        };
        let (machine, suite) = checked.map_or((None, None), |(machine, suite)| (Some(machine), suite));
        diagnostics.sort_by_key(|diagnostic| (diagnostic.span.file, diagnostic.span.start));
        diagnostics.dedup();
        diagnostic::keep_the_first(&mut diagnostics);
        Compilation { sources, uses, machine, suite, diagnostics, name, is_library }
    })
}

/// Compiles a machine again from the sources that it carries, or renders the errors.
pub fn recompile(sources: &Sources) -> Result<Machine, String> {
    recompile_for(Purpose::Machine, sources)
}

pub fn recompile_for(purpose: Purpose, sources: &Sources) -> Result<Machine, String> {
    let (path, text) = sources.files.first().map_or(("", ""), |file| (&file.path, &file.text));
    let compilation = compile_for(purpose, path, text, &mut |wanted| {
        let stored = sources.files.iter().skip(1).find(|file| file.path == wanted);
        stored.map(|file| file.text.clone()).ok_or_else(|| "it was not stored with the machine".to_owned())
    });
    let errors = compilation.diagnostics.iter().filter(|diagnostic| diagnostic.is_error());
    compilation.machine.ok_or_else(|| errors.map(|error| error.render(sources, false)).collect())
}
