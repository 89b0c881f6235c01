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

    pub(super) fn syntax(&self, files: &[ast::File]) -> Syntax {
        let items: Vec<_> = files.iter().flat_map(|file| &file.items).filter_map(item).collect();
        let references = self.references.iter().filter_map(|&(span, declared)| {
            let item = items.partition_point(|item| item.span <= declared).checked_sub(1)?;
            let target = items[item].span;
            (target.contains(declared) && !target.contains(span)).then_some(Reference { span, item })
        });
        let mut references: Vec<_> = references.collect();
        references.sort();
        references.dedup();
        let tokens = files.iter().flat_map(|file| &file.tokens).copied().collect();
        Syntax { tokens, items, references }
    }
}

fn item(written: &ast::Item) -> Option<Item> {
    let (kind, name) = match &written.kind {
        ItemKind::Use(_) | ItemKind::Test(_) | ItemKind::Setup(_) => return None,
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
        ItemKind::Invariant(it) => ("invariant", &it.name),
        ItemKind::Reachable(it) => ("reachable", &it.name),
    };
    Some(Item { kind, name: name.text.clone(), span: written.whole })
}
