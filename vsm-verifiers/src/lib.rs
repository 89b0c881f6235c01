//! Models of vsm machines for Kani, Verus and Creusot. This crate is internal: depend on `vsm`.
//!
//! [`export`] translates a machine into one flat Rust model, and prints it under a thin layer for each
//! verifier. [`Export::verify`] runs a verifier on its layer, if it is installed.

mod code;
mod layers;
mod model;
mod run;
mod translate;

use std::path::{Path, PathBuf};

pub use model::Origin;
pub use run::{Limits, Outcome};
use vsm_core::model::{PropertyId, TransitionId, Variable};
use vsm_core::{Machine, Span, Type};
use vsm_prove::Report;
use vsm_prove::lower::Identities;

/// Of Creusot and of `creusot-std`, which must be the same.
const CREUSOT_VERSION: &str = "0.15.0";
/// Translating and printing recurse over expressions, as deep as a collection is long.
const STACK_BYTES: usize = 512 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verifier {
    Kani,
    Verus,
    Creusot,
}

/// One machine's obligations, written out for each verifier.
#[non_exhaustive]
pub struct Export {
    /// The transitions in the machine's order, then the `reachable`s, then the helpers.
    pub obligations: Vec<Obligation>,
    /// The numbers that stand for the machine's own texts.
    pub identities: Identities,
    stem: String,
    /// In the order of [`Verifier::ALL`].
    files: [Vec<File>; 3],
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Obligation {
    /// The name of its function or harness.
    pub function: String,
    pub title: String,
    pub subject: Subject,
}

#[derive(Clone, Debug)]
pub enum Subject {
    /// The transition breaks no property and keeps the invariant, whatever these inputs are.
    Transition(TransitionId, Vec<(Origin, Type)>),
    /// Some run meets the `reachable`. Only Kani can be asked for a run.
    Reachable(PropertyId),
    /// A function that bodies call meets its contract. Kani has no contracts, and reads the function itself.
    Helper,
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct File {
    /// Within the output folder.
    pub path: String,
    pub text: String,
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ExportError {
    #[error("`{0}` could not be turned into formulas within the limits")]
    Unfinished(String),
    #[error("with its loops unrolled, the model of `{0}` would have more than {max} parts", max = translate::MAX_SIZE)]
    TooLarge(String),
    #[error("{file}:{line}:{column}: the models for Kani, Verus and Creusot cannot hold {what}")]
    Unsupported { file: String, line: usize, column: usize, what: String },
    #[error("`{}` exists, and was not written by `vsm gen`", .0.display())]
    Occupied(PathBuf),
    #[error("cannot write `{}`: {}", .0.display(), .1)]
    Unwritable(PathBuf, std::io::Error),
}

/// The report must have been made [`with_invariant`](vsm_prove::Options::with_invariant) and
/// [`unrolled`](vsm_prove::Options::unrolled). If its machine is
/// not proved, some obligation is false.
pub fn export(report: &mut Report<'_>) -> Result<Export, ExportError> {
    let (machine, findings) = (report.machine, report.properties.clone());
    check_variables(machine)?;
    let induction = report.induction().ok_or_else(|| ExportError::Unfinished(machine.name.clone()))?;
    let work = || {
        let model = translate::translate(&induction, &findings)?;
        let steps = model.transitions.iter().map(|each| Obligation {
            function: each.name.clone(),
            title: format!("{}{}", if each.is_start() { "" } else { "transition " }, machine[each.id].name),
            subject: Subject::Transition(
                each.id,
                each.inputs.iter().map(|input| (input.origin, input.ty.clone())).collect(),
            ),
        });
        let runs = model.witnesses.iter().map(|each| Obligation {
            function: each.name.clone(),
            title: each.title.clone(),
            subject: Subject::Reachable(each.property),
        });
        let helpers = model.helpers.iter().map(|each| Obligation {
            function: each.name.clone(),
            title: format!("helper {}", each.name),
            subject: Subject::Helper,
        });
        Ok(Export {
            obligations: steps.chain(runs).chain(helpers).collect(),
            stem: model.stem(),
            files: [layers::kani::files, layers::verus::files, layers::creusot::files]
                .map(|files| files(&model)),
            identities: model.identities,
        })
    };
    let export = std::thread::scope(|scope| {
        let finished =
            std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work).ok()?.join();
        Some(finished.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    });
    export.unwrap_or_else(|| Err(ExportError::TooLarge(machine.name.clone())))
}

/// Refuses a machine whose data does not fit in one struct of a fixed size. [`export`] does too, but this needs no proof.
pub fn check_variables(machine: &Machine) -> Result<(), ExportError> {
    for Variable { field, is_shared, .. } in &machine.variables {
        let kind = match field.ty.as_open() {
            _ if *is_shared => "shared variable",
            _ if field.ty.tally().is_some() => "tally",
            Some(open) if open.is_set => "open set",
            Some(_) => "open map",
            None => continue,
        };
        return Err(ExportError::unsupported(machine, field.span, format!("the {kind} `{}`", field.name)));
    }
    Ok(())
}

impl Export {
    /// The Rust source comes last.
    pub fn files(&self, verifier: Verifier) -> &[File] {
        &self.files[verifier as usize]
    }

    /// Writes nothing if that would replace a file of the user's. Their settings for Why3 are kept.
    pub fn write(&self, verifier: Verifier, folder: &Path) -> Result<Vec<PathBuf>, ExportError> {
        let is_generated = |text: &str| text.lines().next().is_some_and(|line| line.contains(layers::MARKER));
        let mut wanted = Vec::new();
        for File { path, text } in self.files(verifier) {
            let path = folder.join(path);
            match std::fs::read(&path).map(|bytes| is_generated(&String::from_utf8_lossy(&bytes))) {
                Ok(false) if is_generated(text) => return Err(ExportError::Occupied(path)),
                Ok(false) => {}
                _ => wanted.push((path, text)),
            }
        }
        let each = wanted.into_iter().map(|(path, text)| {
            match std::fs::create_dir_all(path.parent().unwrap_or(folder))
                .and_then(|()| std::fs::write(&path, text))
            {
                Ok(()) => Ok(path),
                Err(error) => Err(ExportError::Unwritable(path, error)),
            }
        });
        each.collect()
    }
}

impl File {
    fn new(path: impl Into<String>, text: String) -> Self {
        Self { path: path.into(), text }
    }
}

impl Verifier {
    pub const ALL: [Self; 3] = [Self::Kani, Self::Verus, Self::Creusot];

    pub fn name(self) -> &'static str {
        match self {
            Self::Kani => "kani",
            Self::Verus => "verus",
            Self::Creusot => "creusot",
        }
    }

    /// The release that the output is written for.
    pub fn version(self) -> String {
        match self {
            Self::Kani => "Kani 0.68.0".to_owned(),
            Self::Verus => "Verus with vstd 0.0.0-2026-11-29-0413".to_owned(),
            Self::Creusot => format!("Creusot {CREUSOT_VERSION}"),
        }
    }

    /// How to install it.
    pub fn installation(self) -> &'static str {
        match self {
            Self::Kani => "to install it, run `cargo install --locked kani-verifier && cargo kani setup`",
            Self::Verus => {
                "to install it, unpack a release from https://github.com/verus-lang/verus/releases, and put it on PATH"
            }
            Self::Creusot => {
                "to install it, clone https://github.com/creusot-rs/creusot and run its `./INSTALL`"
            }
        }
    }

    /// What verifies the output, from within its folder.
    fn command(self, stem: &str) -> String {
        match self {
            Self::Kani => "cargo kani".to_owned(),
            Self::Verus => format!("verus {stem}.rs"),
            Self::Creusot => "cargo creusot".to_owned(),
        }
    }
}

impl ExportError {
    fn unsupported(machine: &Machine, span: Span, what: String) -> Self {
        let (file, position) = (machine.sources.file(span), machine.sources.position(span));
        let file = file.map(|file| file.path.clone()).unwrap_or_default();
        Self::Unsupported { file, line: position.line, column: position.column, what }
    }

    /// The way out.
    pub fn help(&self) -> &'static str {
        match self {
            Self::Unfinished(_) => "raise `--timeout`, or make its collections smaller",
            Self::TooLarge(_) => "make its collections smaller, or use `vsm gen smt`",
            Self::Unsupported { .. } => {
                "z3 and cvc5 can check the proof of any machine: use `vsm check --solver` or `vsm gen smt`"
            }
            Self::Occupied(_) => "give `--out` a folder of its own",
            Self::Unwritable(..) => "check that the folder can be written to",
        }
    }
}
