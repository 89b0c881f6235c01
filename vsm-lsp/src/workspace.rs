//! The open documents, and the libraries that they use.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lsp_types::{Location, Uri};
use url::Url;
use vsm_core::{Sources, Span};
use vsm_dsl::Compilation;
use vsm_dsl::outline::Outline;

use crate::lines::Lines;
use crate::prover::Ticket;
use crate::verdicts::Verdicts;

pub struct Workspace {
    /// By URI, as the client spells it.
    pub documents: BTreeMap<String, Document>,
    read: fn(&Path) -> Result<String, String>,
}

pub struct Document {
    pub uri: Uri,
    /// `None` for a buffer that is no file.
    path: Option<PathBuf>,
    pub version: i32,
    /// Exactly as the editor has it.
    pub text: String,
    pub lines: Lines,
    /// It or one of its libraries may have changed since it was compiled.
    pub is_stale: bool,
    pub compilation: Arc<Compilation>,
    /// Of the sources in `compilation`, and of no others.
    pub proof: Proof,
}

#[derive(Default)]
pub enum Proof {
    #[default]
    Absent,
    Running(Ticket),
    Done(Verdicts),
}

impl Workspace {
    pub fn new(read: fn(&Path) -> Result<String, String>) -> Self {
        Self { documents: BTreeMap::new(), read }
    }

    pub fn open(&mut self, uri: Uri, version: i32, text: String) {
        let document = Document {
            path: file_path(&uri),
            uri: uri.clone(),
            version,
            lines: Lines::new(&text),
            text,
            is_stale: true,
            compilation: Arc::default(),
            proof: Proof::Absent,
        };
        self.documents.insert(uri.0.clone(), document);
        self.touch(&uri);
    }

    pub fn change(&mut self, uri: &Uri, version: i32, text: String) {
        let Some(document) = self.documents.get_mut(&uri.0) else { return };
        (document.version, document.lines, document.text) = (version, Lines::new(&text), text);
        self.touch(uri);
    }

    /// Marks as stale the document at `uri`, if it is open, and each that uses it.
    pub fn touch(&mut self, uri: &Uri) {
        let path = file_path(uri);
        for document in self.documents.values_mut() {
            let mut used = document.compilation.uses.iter().map(|(used, _)| Path::new(used));
            document.is_stale |= document.uri == *uri
                || path.as_ref().is_some_and(|path| used.any(|it| is_same_file(it, path)));
        }
    }

    /// Compiles a document again. Its proof is kept only if no source has changed.
    pub fn compile(&mut self, uri: &str) -> Option<&mut Document> {
        // These come first, so that a panic in the compiler is not repeated and leaves no old verdict.
        let document = self.documents.get_mut(uri)?;
        document.is_stale = false;
        let proof = std::mem::take(&mut document.proof);

        let document = self.documents.get(uri)?;
        let compilation =
            vsm_dsl::compile(&document.name(), &document.text, &mut |used| self.load(document, used));
        let document = self.documents.get_mut(uri)?;
        if compilation.sources == document.compilation.sources {
            document.proof = proof;
        }
        document.compilation = Arc::new(compilation);
        Some(document)
    }

    /// The outline that `document` would have with `text`.
    pub fn outline(&self, document: &Document, text: &str, offset: usize) -> Outline {
        Outline::new(&document.name(), text, offset, &mut |used| self.load(document, used))
    }

    /// Where a span is, given that `sources` are those of `document`.
    pub fn locate(&self, document: &Document, sources: &Sources, span: Span) -> Option<Location> {
        let file = sources.file(span)?;
        let open = if span.file == 0 { Some(document) } else { self.open_at(Path::new(&file.path)) };
        Some(match open {
            Some(open) => Location { uri: open.uri.clone(), range: open.lines.range(span) },
            None => Location {
                uri: Uri(Url::from_file_path(&file.path).ok()?.into()),
                range: Lines::new(&file.text).range(span),
            },
        })
    }

    fn load(&self, user: &Document, path: &str) -> Result<String, String> {
        let path = Path::new(path);
        if user.path.is_none() {
            return Err("this buffer is in no folder until it is saved".to_owned());
        }
        match self.open_at(path) {
            Some(open) => Ok(open.text.clone()),
            // Reading a pipe or a device could take for ever.
            None if path.exists() && !path.is_file() => Err("it is not a file".to_owned()),
            None => (self.read)(path),
        }
    }

    fn open_at(&self, path: &Path) -> Option<&Document> {
        self.documents.values().find(|open| open.path.as_ref().is_some_and(|own| is_same_file(own, path)))
    }
}

impl Document {
    pub fn verdicts(&self) -> Option<&Verdicts> {
        if let Proof::Done(verdicts) = &self.proof { Some(verdicts) } else { None }
    }

    fn name(&self) -> String {
        self.path.as_ref().map_or_else(|| "untitled".to_owned(), |path| path.to_string_lossy().into_owned())
    }
}

fn file_path(uri: &Uri) -> Option<PathBuf> {
    Url::parse(&uri.0).ok().filter(|url| url.scheme() == "file")?.to_file_path().ok()
}

/// Some editors resolve links in the paths that they open, and some do not.
fn is_same_file(one: &Path, other: &Path) -> bool {
    one == other || matches!((one.canonicalize(), other.canonicalize()), (Ok(one), Ok(other)) if one == other)
}
