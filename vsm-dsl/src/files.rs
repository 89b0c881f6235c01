//! Reads and parses a file and every file that it uses, each once.

use std::collections::{HashMap, HashSet};

use vsm_core::source::SourceFile;
use vsm_core::{Sources, Span};

use crate::diagnostic::{Code, Diagnostic};
use crate::libraries::{self, Library};
use crate::limits::{MAX_FILE_BYTES, MAX_FILES};
use crate::syntax::{self, ast};

pub struct Files {
    pub sources: Sources,
    /// One for each of the sources.
    pub trees: Vec<ast::File>,
    pub uses: Vec<(String, Span)>,
    pub libraries: Vec<Library>,
    pub diagnostics: Vec<Diagnostic>,
    /// Whether every file was read and understood.
    pub is_complete: bool,
}

pub fn load(path: &str, text: &str, loader: &mut dyn FnMut(&str) -> Result<String, String>) -> Files {
    let mut files = Files {
        sources: Sources::default(),
        trees: Vec::new(),
        uses: Vec::new(),
        libraries: Vec::new(),
        diagnostics: Vec::new(),
        is_complete: true,
    };
    let mut seen = HashSet::from([normalise(path)]);
    let mut wanted = std::collections::VecDeque::from(files.add(path, text));
    while let Some((path, span)) = wanted.pop_front() {
        if !seen.insert(path.clone()) {
            continue;
        }
        if seen.len() > MAX_FILES {
            let message = format!("a machine is made of at most {MAX_FILES} files");
            files.fail(Diagnostic::new(Code::FileTooLarge, span, message).with_help("merge some libraries"));
            break;
        }
        match loader(&path) {
            Ok(text) => wanted.extend(files.add(&path, &text)),
            Err(reason) => files.fail(
                Diagnostic::new(Code::UnreadableFile, span, format!("cannot read `{path}`: {reason}"))
                    .with_help("the path is relative to the folder of the file that has the `use`"),
            ),
        }
    }
    files.find_libraries();
    files
}

impl Files {
    fn find_libraries(&mut self) {
        let positions: HashMap<_, _> =
            self.sources.files.iter().map(|file| normalise(&file.path)).zip(0..).collect();
        let used = self.uses.iter().filter_map(|(path, span)| Some((*span, *positions.get(path)?))).collect();
        let mut errors = Vec::new();
        self.libraries = libraries::resolve(&self.trees, &used, &mut errors);
        errors.into_iter().for_each(|error| self.fail(error));
    }

    /// Parses one more file, and gives the paths that it uses.
    fn add(&mut self, path: &str, text: &str) -> Vec<(String, Span)> {
        let file = self.trees.len() as u32;
        let text = if text.len() > MAX_FILE_BYTES {
            let error = Diagnostic::new(
                Code::FileTooLarge,
                Span { file, start: 0, end: 0 },
                "this file is larger than 4 MiB",
            );
            self.fail(error.with_help("move types, constants and functions into libraries, and `use` them"));
            String::new()
        } else {
            with_plain_line_ends(text)
        };
        let parsed = syntax::parse(file, &text);
        let folder = &path[..path.rfind(std::path::is_separator).map_or(0, |separator| separator + 1)];
        let mut used = Vec::new();
        for item in &parsed.file.items {
            let ast::ItemKind::Use(relative, _) = &item.kind else { continue };
            if std::path::Path::new(&relative.value).has_root() {
                let error = Diagnostic::new(
                    Code::UnreadableFile,
                    relative.span,
                    "the path of a `use` must be relative",
                );
                self.fail(error.with_help("write it from this file's folder, as in `../common/money.vsm`"));
            } else {
                used.push((normalise(&format!("{folder}{}", relative.value)), relative.span));
            }
        }
        self.sources.files.push(SourceFile { path: path.to_owned(), text });
        self.trees.push(parsed.file);
        self.uses.extend_from_slice(&used);
        self.diagnostics.extend(parsed.diagnostics);
        self.is_complete &= parsed.is_complete;
        used
    }

    fn fail(&mut self, error: Diagnostic) {
        self.diagnostics.push(error);
        self.is_complete = false;
    }
}

/// The text that spans count in: without a byte-order mark, and with `\n` for every line end.
pub fn with_plain_line_ends(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")
}

/// Takes out `.` and resolves `..`, so that two spellings of one path are one file.
fn normalise(path: &str) -> String {
    let relative = path.trim_start_matches(std::path::is_separator);
    let mut parts = Vec::new();
    for part in relative.split(std::path::is_separator) {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    format!("{}{}", &path[..path.len() - relative.len()], parts.join("/"))
}
