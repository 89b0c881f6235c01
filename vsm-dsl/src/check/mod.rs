//! From syntax trees to the typed model.
//!
//! Items come in any order, so each definition is checked when it is first needed. A method that gives `None`
//! has reported why, or met something whose error was reported before; that is what keeps errors from cascading.

mod arithmetic;
mod attributes;
mod branches;
mod calendar;
mod calls;
mod carried;
mod catches;
mod confirmations;
mod contracts;
mod convert;
mod copies;
mod declare;
mod definitions;
mod deny_lists;
mod entries;
mod exhaustive;
mod expressions;
mod facts;
mod flow;
mod folds;
mod graph;
mod items;
mod liveness;
mod methods;
mod names;
mod offers;
mod open;
mod operators;
mod patterns;
mod quantifiers;
mod query_checks;
mod references;
mod rule_clauses;
mod rules;
mod scope;
mod selections;
mod sizes;
mod statements;
mod structs;
pub mod survey;
mod tests;
mod text;
mod totals;
mod transitions;
mod types;
mod unused_keys;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use vsm_core::model::{
    ConstantId, EffectId, FieldId, FunctionId, PropId, Property, PropertyId, PropertyKind, QueryId, RoleId,
    StateId, split_name,
};
use vsm_core::types::{Field, TextPattern};
use vsm_core::{Machine, Sources, Span, Type};

use crate::diagnostic::{Code, Diagnostic, closest};
use crate::libraries::Library;
use crate::limits::MAX_DIAGNOSTICS;
use crate::syntax::ast;
use crate::testing::Suite;
use declare::Namespace;
use definitions::Definitions;
use facts::Facts;
use scope::Scope;

/// Gives the machine unless there is an error outside the state graph and the tests, or the first file is a library.
pub fn check(
    purpose: crate::Purpose,
    files: &[ast::File],
    libraries: &[Library],
    sources: &Sources,
    diagnostics: &mut Vec<Diagnostic>,
) -> Option<(Machine, Option<Suite>)> {
    let declarations = declare::declarations(files, libraries);
    let items: Vec<_> = files.iter().flat_map(|file| &file.items).collect();
    let check_items = |has_uuid_keys| {
        let mut checker = Checker {
            files,
            libraries,
            diagnostics: diagnostics.clone(),
            has_uuid_keys,
            purpose,
            ..Checker::default()
        };
        checker.machine.sources = sources.clone();
        checker.machine.essence = files.iter().map(|file| file.essence.clone()).collect();
        checker.declare(&items, &declarations);
        checker.items(&items);
        checker
    };
    let mut checker = check_items(false);
    if open::has_uuid_keys(&checker.machine) {
        checker = check_items(true);
    }
    if !checker.diagnostics.iter().any(Diagnostic::is_error) {
        checker.insert_query_checks();
    }
    *diagnostics = std::mem::take(&mut checker.diagnostics);
    if checker.machine.name.is_empty() || diagnostics.iter().any(Diagnostic::is_error) {
        return None;
    }
    checker.machine.carried = checker.carried(&items);
    checker.machine.syntax = checker.syntax().into();
    diagnostics.extend(graph::diagnostics(&checker.machine));
    diagnostics.append(&mut checker.misspelt_styles);
    if !items.iter().any(|item| matches!(item.kind, ast::ItemKind::Test(_) | ast::ItemKind::Setup(_))) {
        return Some((checker.machine, None));
    }
    let (machine, (setup, tests)) = (checker.machine.clone(), checker.tests(&items));
    let is_valid = !checker.diagnostics.iter().any(Diagnostic::is_error);
    diagnostics.append(&mut checker.diagnostics);
    Some((machine, is_valid.then_some(Suite { machine: checker.machine, setup, tests })))
}

#[derive(Default)]
struct Checker<'a> {
    purpose: crate::Purpose,
    /// Errors that leave the machine whole, so that a stored one which has them still loads.
    misspelt_styles: Vec<Diagnostic>,
    files: &'a [ast::File],
    libraries: &'a [Library],
    machine: Machine,
    diagnostics: Vec<Diagnostic>,
    scope: Scope<'a>,
    /// Where the machine has `#[per_session]`.
    per_session: Option<Span>,
    /// It decides what `Uuid` means, and is known only once the items have been checked. They are then checked again.
    has_uuid_keys: bool,

    types: Definitions<'a, Type>,
    constants: Definitions<'a, ConstantId>,
    variables: Definitions<'a, vsm_core::model::Variable>,
    props: Definitions<'a, vsm_core::model::Prop>,
    queries: Definitions<'a, vsm_core::model::Query>,
    functions: Definitions<'a, FunctionId>,
    effects: Definitions<'a, EffectId>,
    /// The definitions being checked, each waiting on the next.
    pending: Vec<&'a ast::Name>,
    /// Each place that refers to an item, with the place of that item's name.
    references: Vec<(Span, Span)>,

    states: Namespace<'a, StateId>,
    roles: HashMap<&'a str, RoleId>,
    /// For each variant's name, with its library, the enums that have it.
    enums_with_variant: HashMap<String, Vec<&'a ast::Name>>,
    /// States that lack a field in the model, because it had an error.
    broken_states: HashSet<StateId>,
    state_fields: HashMap<&'a str, Vec<(Type, FieldId)>>,
    field_count: usize,

    function_facts: Vec<Facts>,
    /// For each effect, what its `then` establishes.
    established_by_effect: HashMap<EffectId, Vec<(PropId, Span)>>,
    /// Of the queries that have clauses.
    query_contracts: HashMap<QueryId, contracts::QueryContract>,
    /// Every query and effect, once all of them have been checked.
    host_calls: selections::HostCalls<'a>,
    rules: rules::Rules<'a>,
    /// The patterns of the tests on text so far.
    patterns: HashMap<String, Arc<TextPattern>>,
    allow_lists: deny_lists::AllowLists,
    copies: copies::Copies,
    /// By the place of the type's name.
    type_measures: HashMap<Span, sizes::Measure>,
    /// Kept only for an outline.
    survey: Option<survey::Types>,
}

impl Checker<'_> {
    fn report(&mut self, diagnostic: Diagnostic) {
        self.diagnostics.push(diagnostic);
    }

    fn complain(&mut self, code: Code, span: Span, message: impl Into<String>, help: impl Into<String>) {
        self.report(Diagnostic::new(code, span, message).with_help(help));
    }

    fn fail<T>(
        &mut self,
        code: Code,
        span: Span,
        message: impl Into<String>,
        help: impl Into<String>,
    ) -> Option<T> {
        self.complain(code, span, message, help);
        None
    }

    /// The error for a name that is none of `known`.
    fn unknown<'k>(
        &self,
        what: &str,
        name: &ast::Name,
        known: impl IntoIterator<Item = &'k str>,
        help: &str,
    ) -> Diagnostic {
        // The search reads every name, so it stops once there are more errors than are shown.
        let near = (self.diagnostics.len() <= MAX_DIAGNOSTICS).then(|| {
            let known: Vec<_> =
                known.into_iter().map(|it| it.strip_prefix(self.scope.library).unwrap_or(it)).collect();
            let is_elsewhere = |it: &&str| *it != name.text && split_name(it).1 == split_name(&name.text).1;
            known.iter().copied().filter(is_elsewhere).min().or_else(|| closest(&name.text, known))
        });
        let near = near.flatten();
        Diagnostic::new(Code::UnknownName, name.span, format!("there is no {what} `{}`", name.text))
            .with_help(near.map_or_else(|| help.to_owned(), |near| format!("did you mean `{near}`?")))
    }

    fn reject<T>(&mut self, diagnostic: Diagnostic) -> Option<T> {
        self.report(diagnostic);
        None
    }

    /// The text under `span`, short enough for a message.
    fn quote(&self, span: Span) -> String {
        const LONGEST_QUOTE: usize = 60;
        let text = self.machine.sources.quote(span);
        text.char_indices()
            .nth(LONGEST_QUOTE)
            .map_or_else(|| text.clone(), |(cut, _)| format!("{}…", &text[..cut]))
    }

    fn property(&mut self, kind: PropertyKind, name: &str, span: Span) -> PropertyId {
        self.machine.properties.push(Property { kind, name: name.to_owned(), span });
        PropertyId::new(self.machine.properties.len() - 1)
    }

    /// Checks each of `parts`, going on after an error so that every one is reported.
    fn each<P, T>(
        &mut self,
        parts: impl IntoIterator<Item = P>,
        mut check: impl FnMut(&mut Self, P) -> Option<T>,
    ) -> Option<Vec<T>> {
        let checked: Vec<_> = parts.into_iter().map(|part| check(self, part)).collect();
        checked.into_iter().collect()
    }
}

fn field_names(fields: &[Field]) -> impl Iterator<Item = &str> {
    fields.iter().map(|field| field.name.as_str())
}
