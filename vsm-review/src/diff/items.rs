//! The declarations of two versions side by side, and which of them each one rests on.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use similar::{Algorithm, ChangeTag, capture_diff_slices};
use vsm_core::show::visible;
use vsm_core::{Machine, Type};

use super::Edit;
use crate::wording::source::{Item, Kind, items, key, names, tokens};

pub struct Versions<'m> {
    pub old: Version<'m>,
    pub new: Version<'m>,
    /// The keys of the items that are added, removed, or written otherwise than in layout and comments.
    pub edited: BTreeSet<String>,
    /// The keys of those that differ only in their doc comments, which agents and people read.
    pub reworded: BTreeSet<String>,
}

pub struct Version<'m> {
    pub items: BTreeMap<String, Item<'m>>,
    /// The keys of the items that a name may stand for.
    meanings: HashMap<&'m str, Vec<String>>,
}

impl<'m> Versions<'m> {
    pub fn new(old: &'m Machine, new: &'m Machine) -> Self {
        let (old, new) = (Version::new(old), Version::new(new));
        let differs = |key: &str, part: fn(&'m str) -> Vec<&'m str>| {
            let [old, new] = [&old, &new].map(|version| version.items.get(key).map(|item| part(item.text)));
            old != new
        };
        let keys = old.items.keys().chain(new.items.keys());
        let (edited, reworded) = (keys.filter(|key| differs(key, essence) || differs(key, docs)).cloned())
            .partition(|key| differs(key, essence));
        Self { old, new, edited, reworded }
    }

    /// The edited items that the item `key` rests on in either version. If there are none and it is not edited
    /// itself, it means what it meant.
    pub fn causes(&self, key: &str) -> Vec<String> {
        if self.edited.is_empty() {
            return Vec::new();
        }
        let each = [&self.old, &self.new].into_iter();
        let all: BTreeSet<_> = each
            .filter_map(|version| Some(version.closure(version.items.get(key)?.text)))
            .flatten()
            .collect();
        all.into_iter()
            .filter(|used| *used != key && self.edited.contains(*used))
            .map(str::to_owned)
            .collect()
    }

    /// Whether `text` rests on no edited item.
    pub fn is_settled(&self, text: &str) -> bool {
        [&self.old, &self.new]
            .iter()
            .flat_map(|version| version.closure(text))
            .all(|used| !self.edited.contains(used))
    }

    /// Whether the new item `key` means what the old one did, as far as the offset `end` in its file.
    pub fn begins_alike(&self, key: &str, end: u32) -> bool {
        self.old.items.get(key).zip(self.new.items.get(key)).is_some_and(|(old, new)| {
            let beginning =
                end.checked_sub(new.span.start).and_then(|length| new.text.get(..length as usize));
            beginning
                .is_some_and(|text| essence(old.text).starts_with(&essence(text)) && self.is_settled(text))
        })
    }

    /// The lines that went and came, whatever their indent.
    pub fn lines(&self, key: &str) -> Vec<(Edit, String)> {
        let [old, new] = [&self.old, &self.new].map(|version| {
            let text = version.items.get(key).map_or("", |item| item.text);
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
}

impl<'m> Version<'m> {
    fn new(machine: &'m Machine) -> Self {
        let items: BTreeMap<_, _> = items(machine).into_iter().map(|item| (item.key(), item)).collect();
        let mut meanings: HashMap<_, Vec<_>> = HashMap::new();
        for (key, item) in &items {
            // Nothing uses these by name, and a role is nothing but its name.
            if !matches!(item.keyword, "machine" | "transition" | "invariant" | "reachable" | "role") {
                meanings.entry(item.name).or_default().push(key.clone());
            }
        }
        for ty in &machine.types {
            if let Type::Enum(declared) = ty {
                let variants = declared.variants.iter();
                variants.for_each(|variant| {
                    meanings.entry(&variant.name).or_default().push(key("enum", &declared.name))
                });
            }
        }
        let of_kind = |keyword| items.values().filter(move |item| item.keyword == keyword).map(Item::key);
        meanings.entry("any").or_default().extend(of_kind("state"));
        // `start` gives each variable its first value without naming it.
        meanings.entry("start").or_default().extend(of_kind("var"));
        Self { items, meanings }
    }

    /// Goes by the words in the text, and so may find more than is really used, but never less.
    fn closure(&self, text: &str) -> BTreeSet<&str> {
        let (mut found, mut pending) = (BTreeSet::new(), vec![text]);
        while let Some(text) = pending.pop() {
            let used: BTreeSet<_> = names(text).collect();
            for key in used.iter().filter_map(|name| self.meanings.get(name.as_str())).flatten() {
                pending
                    .extend(self.items.get(key).filter(|_| found.insert(key.as_str())).map(|item| item.text));
            }
        }
        found
    }
}

/// The tokens of a text without its layout, comments and trailing commas.
pub fn essence(text: &str) -> Vec<&str> {
    let mut kept: Vec<&str> = Vec::new();
    for token in tokens(text).filter(|token| !matches!(token.kind, Kind::Space | Kind::Comment | Kind::Doc)) {
        if matches!(token.text, ")" | "]" | "}") && kept.last() == Some(&",") {
            kept.pop();
        }
        kept.push(token.text);
    }
    kept
}

fn docs(text: &str) -> Vec<&str> {
    let comments = tokens(text).filter(|token| token.kind == Kind::Doc);
    comments.flat_map(|token| token.text.trim_start_matches('/').split_whitespace()).collect()
}
