//! Gives the editor's outline the types and built-in names that the checker knows.

use std::collections::HashMap;

use vsm_core::model::Expr;
use vsm_core::{Sources, Span, Type};

use super::Checker;
pub use super::calls::BUILT_IN_FUNCTIONS;
pub use super::declare::BUILT_IN_ROLES;
pub use super::tests::REFUSALS;
pub use super::types::BUILT_IN_TYPES;
use crate::diagnostic::Diagnostic;
use crate::libraries::Library;
use crate::syntax::ast;

/// By file and offset, the type of the innermost expression, or of the local's name, that ends there.
pub type Types = HashMap<(u32, u32), Type>;

pub struct Survey {
    pub types: Types,
    /// The place of each rule, with that of each parameter that it sees.
    pub rule_parameters: Vec<(Span, Span)>,
}

/// Checks whatever could be parsed, for the sake of its types and names alone.
pub fn survey(files: &[ast::File], libraries: &[Library], sources: &Sources) -> Survey {
    let declarations = super::declare::declarations(files, libraries);
    let mut checker = Checker { libraries, survey: Some(Types::new()), ..Checker::default() };
    checker.machine.sources = sources.clone();
    let items: Vec<_> = files.iter().flat_map(|file| &file.items).collect();
    checker.declare(&items, &declarations);
    checker.items(&items);
    // Tests are checked only against a whole machine.
    if !checker.machine.name.is_empty() && !checker.diagnostics.iter().any(Diagnostic::is_error) {
        checker.tests(&items);
    }
    let rules = checker.machine.rules.iter().zip(&checker.rules.all);
    let rule_parameters = rules
        .flat_map(|(rule, declared)| declared.parameters.iter().map(|name| (rule.span, name.span)))
        .collect();
    let mut types = checker.survey.unwrap_or_default();
    for local in checker.machine.locals {
        types.entry((local.span.file, local.span.end)).or_insert(local.ty);
    }
    Survey { types, rule_parameters }
}

pub fn methods(ty: &Type) -> impl Iterator<Item = &'static str> + use<> {
    super::methods::operations(ty).map(|(name, _)| name)
}

/// What can follow a call of `method` that gives no value of its own. `ty` is the type noted for the call.
pub fn folds_after(method: &str, ty: Option<&Type>) -> Option<impl Iterator<Item = &'static str> + use<>> {
    let folds = match method {
        "zip" => super::folds::PAIR_FOLDS,
        "values" if ty?.as_open().is_some() => super::folds::OPEN_FOLDS,
        _ => return None,
    };
    Some(folds.iter().map(|(name, _)| *name))
}

pub fn attributes() -> impl Iterator<Item = &'static str> {
    super::attributes::KNOWN.iter().map(|(name, ..)| *name)
}

impl Checker<'_> {
    pub(super) fn note_type(&mut self, expr: &Expr) {
        if let Some(types) = &mut self.survey {
            types.entry((expr.span.file, expr.span.end)).or_insert_with(|| expr.ty.clone());
        }
    }
}
