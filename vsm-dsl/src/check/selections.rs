//! Finds the queries and effects that an `offer` or a `rule` names.

use std::collections::{BTreeMap, HashMap};

use vsm_core::Span;
use vsm_core::model::{HostCallId, QueryId};

use super::Checker;
use crate::diagnostic::{Code, Diagnostic};
use crate::syntax::ast::{self, ItemKind, Name};
use crate::syntax::rules::{Selection, Selector};

#[derive(Default)]
pub struct HostCalls<'a> {
    /// In the order of their declarations.
    all: Vec<HostCall<'a>>,
    positions: HashMap<&'a str, usize>,
    /// Whether any of them has an error, so that the model's tables cannot be trusted.
    has_errors: bool,
}

#[derive(Clone, Copy)]
pub struct HostCall<'a> {
    pub id: HostCallId,
    /// With its library.
    pub name: &'a Name,
    pub notes: &'a ast::Notes,
    pub parameters: &'a [ast::Field],
}

#[derive(Clone, Copy)]
pub struct Selected<'a> {
    pub call: HostCall<'a>,
    /// The name or the wildcard that selects it.
    pub span: Span,
    pub is_named: bool,
}

impl HostCall<'_> {
    pub fn is_query(&self) -> bool {
        matches!(self.id, HostCallId::Query(_))
    }

    pub fn has_parameter(&self, name: &str) -> bool {
        self.parameters.iter().any(|parameter| parameter.name.text == name)
    }
}

impl<'a> Checker<'a> {
    pub(super) fn list_host_calls(&mut self) {
        let (queries, effects) = (self.queries.items(), self.effects.items());
        let has_errors =
            self.machine.queries.len() < queries.len() || self.machine.effects.len() < effects.len();
        let mut all = Vec::new();
        for (position, (name, item)) in queries.into_iter().enumerate().chain(effects.into_iter().enumerate())
        {
            let (id, parameters) = match &item.kind {
                ItemKind::Query(query) => {
                    (Some(HostCallId::Query(QueryId::new(position))), &query.parameters)
                }
                ItemKind::Effect(effect) => {
                    (self.effect(position, name.span).map(HostCallId::Effect), &effect.parameters)
                }
                _ => continue,
            };
            all.extend(id.map(|id| HostCall { id, name, notes: &item.notes, parameters }));
        }
        all.sort_by_key(|call| (vsm_core::model::split_name(&call.name.text).0, call.name.span));
        let positions = all.iter().map(|call| call.name.text.as_str()).zip(0..).collect();
        self.host_calls = HostCalls { all, positions, has_errors };
    }

    /// In the order of their declarations. `owner` is `offer` or `rule`.
    pub(super) fn select(&mut self, selection: &Selection, owner: &str) -> Option<Vec<Selected<'a>>> {
        if self.host_calls.has_errors {
            return None;
        }
        let (included, excluded) =
            (self.each(&selection.included, Self::matches), self.each(&selection.excluded, Self::matches));
        let mut selected = BTreeMap::new();
        for (selector, positions) in selection.included.iter().zip(included?) {
            let (span, is_named) = (selector.span(), matches!(selector, Selector::Named(_)));
            for position in positions {
                if is_named || !selected.contains_key(&position) {
                    selected
                        .insert(position, Selected { call: self.host_calls.all[position], span, is_named });
                }
            }
        }
        let excluded = excluded?;
        self.each(selection.excluded.iter().zip(&excluded), |checker, (selector, positions)| {
            if positions.iter().any(|position| selected.contains_key(position)) {
                return Some(());
            }
            let message =
                format!("`{}` is not among what this {owner} names", checker.quote(selector.span()));
            checker.fail(Code::EmptySelection, selector.span(), message, "remove it from the `except`")
        })?;
        excluded.iter().flatten().for_each(|position| _ = selected.remove(position));
        if selected.is_empty() {
            let help = format!("name a query or an effect, or remove the {owner}");
            return self.fail(
                Code::EmptySelection,
                selection.span,
                format!("this {owner} names nothing"),
                help,
            );
        }
        Some(selected.into_values().collect())
    }

    /// Positions among the host calls. There is at least one.
    fn matches(&mut self, selector: &Selector) -> Option<Vec<usize>> {
        let calls = &self.host_calls;
        let (library, takes_queries, takes_effects, span) = match selector {
            Selector::Wildcard { library, takes_queries, takes_effects, span } => {
                (library, *takes_queries, *takes_effects, *span)
            }
            Selector::Named(name) => {
                if let Some(&position) = calls.positions.get(name.text.as_str()) {
                    return Some(vec![position]);
                }
                let known = calls.all.iter().map(|call| call.name.text.as_str());
                let mut error =
                    self.unknown("query or effect", name, known, "declare it, or `use` its library");
                if self.library_names().any(|library| library == name.text) {
                    error.help = Some(format!("for all of that library, write `{}::*`", name.text));
                }
                return self.reject(error);
            }
        };
        if let Some(name) = library.as_ref().filter(|name| self.library_names().all(|it| it != name.text)) {
            let help = format!("name one with `use \"file.vsm\" as {};`", name.text);
            return self.reject(self.unknown("library", name, self.library_names(), &help));
        }
        let prefix = library.as_ref().map(|name| format!("{}::", name.text)).unwrap_or_default();
        let fits = |call: &HostCall<'_>| {
            call.name.text.starts_with(&prefix) && if call.is_query() { takes_queries } else { takes_effects }
        };
        let found: Vec<_> = (0..calls.all.len()).filter(|&position| fits(&calls.all[position])).collect();
        if found.is_empty() {
            let error = Diagnostic::new(
                Code::EmptySelection,
                span,
                format!("`{}` matches nothing", self.quote(span)),
            );
            return self
                .reject(error.with_help("`*` stands for queries and effects; declare one, or remove this"));
        }
        Some(found)
    }

    fn library_names(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.libraries.iter().filter_map(|library| library.prefix.strip_suffix("::"))
    }
}
