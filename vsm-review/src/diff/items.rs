//! The items of two versions side by side: which were edited, and which depend on one that was.

use std::collections::{BTreeMap, BTreeSet};

use similar::{Algorithm, ChangeTag, capture_diff_slices};
use vsm_core::model::TokenKind;
use vsm_core::show::visible;
use vsm_core::{Machine, Span};

use super::Edit;
use crate::wording::quoting::{code, key_of};

pub struct Versions<'m> {
    pub old: Version<'m>,
    pub new: Version<'m>,
    /// The keys of the items that are added, removed, or changed in more than layout and comments.
    pub edited: BTreeSet<String>,
    /// The keys of those that differ only in their doc comments, which agents and people read.
    pub reworded: BTreeSet<String>,
}

pub struct Version<'m> {
    machine: &'m Machine,
    /// The place of each item, by its key.
    pub items: BTreeMap<String, Span>,
}

impl<'m> Versions<'m> {
    pub fn new(old: &'m Machine, new: &'m Machine) -> Self {
        let (old, new) = (Version::new(old), Version::new(new));
        let differs = |key: &str, part: fn(&Version<'m>, Span) -> Vec<&'m str>| {
            let [old, new] =
                [&old, &new].map(|version| version.items.get(key).map(|&span| part(version, span)));
            old != new
        };
        let keys = old.items.keys().chain(new.items.keys());
        let changed = keys.filter(|key| differs(key, Version::tokens) || differs(key, Version::docs));
        let (edited, reworded) = changed.cloned().partition(|key| differs(key, Version::tokens));
        Self { old, new, edited, reworded }
    }

    /// The edited items that the item `key` depends on in either version.
    pub fn causes(&self, key: &str) -> Vec<String> {
        let each = [&self.old, &self.new].into_iter();
        let each = each.filter_map(|version| Some(self.edits_behind(version, *version.items.get(key)?)));
        let all: BTreeSet<_> = each.flatten().filter(|cause| cause != key).collect();
        all.into_iter().collect()
    }

    /// Whether the item `key` means what it meant: neither it nor anything that it depends on is edited.
    pub fn is_unchanged(&self, key: &str) -> bool {
        !self.edited.contains(key) && self.causes(key).is_empty()
    }

    /// Whether a piece of the old text and a piece of the new have the same tokens, and depend on no edited item.
    pub fn are_alike(&self, old: Span, new: Span) -> bool {
        self.old.tokens(old) == self.new.tokens(new)
            && self.edits_behind(&self.old, old).chain(self.edits_behind(&self.new, new)).next().is_none()
    }

    /// Whether each piece of `new` is like the piece at the same position in `old`, which may have more.
    pub fn is_prefix(&self, old: &[Span], new: &[Span]) -> bool {
        new.len() <= old.len() && old.iter().zip(new).all(|(&old, &new)| self.are_alike(old, new))
    }

    /// Whether the new item `key` means what the old one did, as far as the offset `end` in its file.
    pub fn begins_alike(&self, key: &str, end: u32) -> bool {
        self.old.items.get(key).zip(self.new.items.get(key)).is_some_and(|(&old, &new)| {
            let new = Span { end, ..new };
            let last = code(self.old.machine, old).take(self.new.tokens(new).len()).last();
            last.is_some_and(|last| self.are_alike(old.through(last), new))
        })
    }

    /// The lines that were removed and added, whatever their indent.
    pub fn lines(&self, key: &str) -> Vec<(Edit, String)> {
        let [old, new] = [&self.old, &self.new].map(|version| {
            let text = version.items.get(key).map_or("", |&span| version.machine.sources.text(span));
            text.lines().map(str::trim).filter(|line| !line.is_empty()).collect::<Vec<_>>()
        });
        let operations = capture_diff_slices(Algorithm::Myers, &old, &new);
        let changes = operations.iter().flat_map(|operation| operation.iter_changes(&old, &new));
        let each = changes.filter_map(|change| match change.tag() {
            ChangeTag::Delete => Some((Edit::Removed, visible(change.value()))),
            ChangeTag::Insert => Some((Edit::Added, visible(change.value()))),
            ChangeTag::Equal => None,
        });
        each.collect()
    }

    /// The keys of the edited items that the text under `span` depends on.
    fn edits_behind(&self, version: &Version<'m>, span: Span) -> impl Iterator<Item = String> {
        version.machine.syntax.dependencies(span).map(key_of).filter(|key| self.edited.contains(key))
    }
}

impl<'m> Version<'m> {
    fn new(machine: &'m Machine) -> Self {
        Self { machine, items: machine.syntax.items.iter().map(|item| (key_of(item), item.span)).collect() }
    }

    fn tokens(&self, span: Span) -> Vec<&'m str> {
        code(self.machine, span).map(|token| self.machine.sources.text(token)).collect()
    }

    /// The words of the doc comments.
    fn docs(&self, span: Span) -> Vec<&'m str> {
        let machine = self.machine;
        let comments = machine.syntax.tokens_in(span).filter(|token| token.kind == TokenKind::DocComment);
        comments
            .flat_map(|token| machine.sources.text(token.span).trim_start_matches('/').split_whitespace())
            .collect()
    }
}
