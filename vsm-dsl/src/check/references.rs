//! Records the items of the text, and which of them each name was resolved to.

use vsm_core::Span;
use vsm_core::model::{Item, Reference, Syntax};

use super::Checker;
use crate::syntax::ast::{self, ItemKind};

impl Checker<'_> {
    /// Notes that the meaning of `place` depends on the item whose name is at `declared`.
    pub(super) fn refer(&mut self, place: Span, declared: Span) {
        self.references.push((place, declared));
    }

    pub(super) fn syntax(&self) -> Syntax {
        let (files, mut items) = (self.files, Vec::new());
        for library in self.libraries {
            let written = library.files.iter().flat_map(|&file| &files[file].items);
            items.extend(written.filter_map(|written| item(written, &library.prefix)));
        }
        items.sort_by_key(|item| item.span);
        let references = self.references.iter().flat_map(|&(span, declared)| {
            let before = &items[..items.partition_point(|item| item.span <= declared)];
            // A file that has several names has several items in one place.
            let is_target = move |item: &Item| item.span.contains(declared) && !item.span.contains(span);
            let targets = before.iter().enumerate().rev().take_while(move |(_, item)| is_target(item));
            targets.map(move |(item, _)| Reference { span, item })
        });
        let mut references: Vec<_> = references.collect();
        references.sort();
        references.dedup();
        let tokens = files.iter().flat_map(|file| &file.tokens).copied().collect();
        Syntax { tokens, items, references }
    }
}

fn item(written: &ast::Item, library: &str) -> Option<Item> {
    let (kind, name) = match &written.kind {
        ItemKind::Use(..) | ItemKind::Offer(_) | ItemKind::Test(_) | ItemKind::Setup(_) => return None,
        ItemKind::Machine(name) => ("machine", name),
        ItemKind::Role(name) => ("role", name),
        ItemKind::Const(it) => ("const", &it.name),
        ItemKind::Alias(it) => ("type", &it.name),
        ItemKind::Enum(it) => ("type", &it.name),
        ItemKind::Struct(it) => ("type", &it.name),
        ItemKind::Var { field: it, .. } => ("var", &it.name),
        ItemKind::State(it) => ("state", &it.name),
        ItemKind::Prop(it) => ("prop", &it.name),
        ItemKind::Query(it) => ("query", &it.name),
        ItemKind::Effect(it) => ("effect", &it.name),
        ItemKind::Function(it) => ("fn", &it.name),
        ItemKind::Start(it) | ItemKind::Transition(it) => ("transition", &it.name),
        ItemKind::Rule(it) => ("rule", &it.name),
        ItemKind::Invariant(it) => ("invariant", &it.name),
        ItemKind::AlwaysReachable(it) => ("always_reachable", &it.name),
        ItemKind::Eventually(it, _) => ("eventually", &it.name),
        ItemKind::Reachable(it) => ("reachable", &it.name),
    };
    Some(Item { kind, name: format!("{library}{}", name.text), span: written.whole })
}
