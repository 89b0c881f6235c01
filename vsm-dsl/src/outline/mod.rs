//! What an editor asks about a text: what it declares, and what is or could be written at one place.
//!
//! Names and scopes are read from the syntax alone, so that they are there in the middle of an edit.

mod mention;
mod repair;
mod symbols;
mod words;

use vsm_core::{Sources, Span, Type};

use crate::check::survey::{self, Types};
use crate::limits::MAX_FILE_BYTES;
use crate::{STACK_BYTES, files};

/// The names of one machine's files, seen from one place in the first.
pub struct Outline {
    /// Any quote or comment that is never closed is blanked out to the end of its line.
    pub sources: Sources,
    /// An owner comes before its members.
    pub symbols: Vec<Symbol>,
    /// The word at the place, unless it is a new name.
    pub mention: Option<Mention>,
    place: Span,
    types: Types,
}

/// A declaration.
pub struct Symbol {
    pub name: String,
    pub kind: Kind,
    /// The name.
    pub span: Span,
    pub whole: Span,
    /// The declaration as written, without attributes or a body.
    pub header: Span,
    /// The beginning of the header, on one line and without comments.
    pub summary: String,
    pub doc: String,
    /// The position among the symbols of what it is a part of.
    pub owner: Option<usize>,
    /// Where a parameter, a local or a struct's field is in sight.
    scope: Option<Span>,
}

/// A word, and all that could stand in its place.
pub struct Mention {
    pub span: Span,
    /// Positions among the symbols, the likeliest first.
    pub candidates: Vec<usize>,
    /// What the language itself offers.
    pub words: Vec<(Kind, &'static str)>,
    /// It follows a dot, after a value whose type could not be worked out.
    pub is_guess: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Machine,
    Constant,
    Alias,
    Enum,
    Variant,
    Struct,
    Field,
    Variable,
    State,
    StateField,
    Prop,
    Role,
    Query,
    Effect,
    Function,
    Transition,
    Parameter,
    Local,
    Property,
    RuleItem,
    /// The name after `as` in a `use`.
    LibraryName,
    Test,
    Method,
    Keyword,
}

impl Outline {
    /// `offset` counts as spans do. The other arguments are those of [`compile`](crate::compile).
    pub fn new(
        path: &str,
        text: &str,
        offset: usize,
        loader: &mut dyn FnMut(&str) -> Result<String, String>,
    ) -> Self {
        stacker::grow(STACK_BYTES, || {
            let mut loader = |path: &str| loader(path).map(|text| repair::closed(&text));
            let files::Files { sources, trees, libraries, .. } =
                files::load(path, &repair::closed(text), &mut loader);
            let (survey, mut symbols, mut mention) =
                (survey::survey(&trees, &libraries, &sources), Vec::new(), None);
            let mut files = sources.files.iter().zip(0..);
            repair::with_tree(files.next().map_or("", |(own, _)| &own.text), |tree, scanned| {
                symbols::read(0, tree, scanned, &mut symbols);
                for (library, file) in files {
                    repair::with_tree(&library.text, |tree, scanned| {
                        symbols::read(file, tree, scanned, &mut symbols);
                    });
                }
                mention = mention::at(offset, tree, &scanned.code, &symbols, &survey, &libraries);
            });
            Self { sources, symbols, mention, place: span(0, offset..offset), types: survey.types }
        })
    }

    /// The name at the place, and its declaration, which may be that very name.
    pub fn subject(&self) -> Option<(Span, &Symbol)> {
        if let Some(declared) = self.symbols.iter().find(|symbol| contains(symbol.span, self.place)) {
            return Some((declared.span, declared));
        }
        let mention = self.mention.as_ref()?;
        let name = self.sources.text(mention.span);
        Some((mention.span, self.candidates().find(|symbol| symbol.name == name)?))
    }

    /// The declarations that could be named at the place, the likeliest first.
    pub fn candidates(&self) -> impl Iterator<Item = &Symbol> {
        self.mention.iter().flat_map(|mention| &mention.candidates).map(|&index| &self.symbols[index])
    }

    /// The type that the compiler gave a local, if it got that far.
    pub fn type_of(&self, symbol: &Symbol) -> Option<&Type> {
        self.types.get(&(symbol.span.file, symbol.span.end)).filter(|_| symbol.kind == Kind::Local)
    }
}

/// The declarations of one file. An owner comes before its members.
pub fn symbols(text: &str) -> Vec<Symbol> {
    let mut symbols = Vec::new();
    if text.len() <= MAX_FILE_BYTES {
        stacker::grow(STACK_BYTES, || {
            repair::with_tree(&repair::closed(text), |tree, scanned| {
                symbols::read(0, tree, scanned, &mut symbols);
            });
        });
    }
    symbols
}

pub fn contains(outer: Span, inner: Span) -> bool {
    outer.file == inner.file && outer.start <= inner.start && inner.end <= outer.end
}

fn span(file: u32, range: std::ops::Range<usize>) -> Span {
    Span { file, start: range.start as u32, end: range.end as u32 }
}
