//! The items of two versions side by side: which were edited, and which depend on one that was.

use std::collections::{BTreeMap, BTreeSet};

use imara_diff::{Algorithm, Diff, InternedInput};
use vsm_core::model::{Clause, TokenKind};
use vsm_core::show::visible;
use vsm_core::{Machine, Span};

use super::{Edit, offers};
use crate::wording::quoting::{code, key, key_of};

pub struct Versions<'m> {
    pub old: Version<'m>,
    pub new: Version<'m>,
    /// The keys of the items that are added, removed, or changed in more than layout and comments.
    pub edited: BTreeSet<String>,
    /// The keys of those that differ only in their doc comments, which agents and people read.
    pub reworded: BTreeSet<String>,
    /// The keys of the rules that are edited, or depend on an item that is.
    affected_rules: BTreeSet<String>,
}

pub struct Version<'m> {
    machine: &'m Machine,
    /// The place of each item, by its key. An offered transition has that of its query or effect.
    pub items: BTreeMap<String, Span>,
    /// By the key of each offered transition.
    offers: BTreeMap<String, Offered>,
    /// The keys of the rules that have clauses in each transition or effect, in order, by its key.
    rules: BTreeMap<String, Vec<String>>,
}

struct Offered {
    text: String,
    /// The keys of its query or effect, and of its states.
    parts: Vec<String>,
}

impl<'m> Versions<'m> {
    pub fn new(old: &'m Machine, new: &'m Machine) -> Self {
        let (old, new) = (Version::new(old), Version::new(new));
        let differs = |key: &str, part: fn(&Version<'m>, Span) -> Vec<&'m str>| {
            let offers = [&old, &new].map(|version| version.offers.get(key).map(|offered| &offered.text));
            let [old, new] =
                [&old, &new].map(|version| version.items.get(key).map(|&span| part(version, span)));
            if offers == [None, None] { old != new } else { offers[0] != offers[1] }
        };
        let keys = old.items.keys().chain(new.items.keys());
        let changed = keys.filter(|key| differs(key, Version::tokens) || differs(key, Version::docs));
        let (edited, reworded) = changed.cloned().partition(|key| differs(key, Version::tokens));
        let mut versions = Self { old, new, edited, reworded, affected_rules: BTreeSet::new() };
        let rules =
            [&versions.old, &versions.new].map(|version| &version.machine.rules).into_iter().flatten();
        let keys = rules.map(|rule| key("rule", &rule.name));
        versions.affected_rules = keys.filter(|rule| !versions.is_unchanged(rule)).collect();
        versions
    }

    /// The edited items that the item `key` depends on in either version.
    pub fn causes(&self, key: &str) -> Vec<String> {
        let mut all = self.causes_but_rules(key);
        for rule in self.changed_rules(key) {
            all.extend(self.causes_but_rules(rule));
            all.insert(rule.clone());
        }
        all.into_iter().collect()
    }

    pub fn causes_but_rules(&self, key: &str) -> BTreeSet<String> {
        let mut all = BTreeSet::new();
        for version in [&self.old, &self.new] {
            all.extend(version.items.get(key).into_iter().flat_map(|&span| self.edits_behind(version, span)));
            let parts = version.offers.get(key).into_iter().flat_map(|offered| &offered.parts);
            all.extend(parts.filter(|part| self.edited.contains(*part)).cloned());
        }
        all.remove(key);
        all
    }

    /// The keys of the rules that may not do to a transition or effect what they did: they have changed, or apply
    /// to it in only one version, or in another order.
    pub fn changed_rules(&self, key: &str) -> BTreeSet<&String> {
        let [old, new] = [&self.old, &self.new].map(|version| version.rules_of(key));
        let [kept_old, kept_new] =
            [(old, new), (new, old)].map(|(own, other)| own.iter().filter(move |rule| other.contains(rule)));
        let moved =
            kept_old.zip(kept_new).filter(|(before, after)| before != after).map(|(before, _)| before);
        let is_changed = |rule: &&String| {
            self.affected_rules.contains(*rule) || !old.contains(rule) || !new.contains(rule)
        };
        old.iter().chain(new).filter(is_changed).chain(moved).collect()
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
            let text = version.offers.get(key).map_or(text, |offered| &offered.text);
            text.lines()
                .map(str::trim)
                .filter(|line| !line.is_empty())
                .flat_map(|line| [line, "\n"])
                .collect::<String>()
        });
        let (input, mut lines) = (InternedInput::new(&*old, &*new), Vec::new());
        for hunk in Diff::compute(Algorithm::Myers, &input).hunks() {
            let line = |token| visible(input.interner[token].trim_end());
            lines.extend(hunk.before.map(|at| (Edit::Removed, line(input.before[at as usize]))));
            lines.extend(hunk.after.map(|at| (Edit::Added, line(input.after[at as usize]))));
        }
        lines
    }

    /// The keys of the edited items that the text under `span` depends on.
    fn edits_behind(&self, version: &Version<'m>, span: Span) -> impl Iterator<Item = String> {
        version.machine.syntax.dependencies(span).map(key_of).filter(|key| self.edited.contains(key))
    }
}

impl<'m> Version<'m> {
    fn new(machine: &'m Machine) -> Self {
        let mut items: BTreeMap<_, _> =
            machine.syntax.items.iter().map(|item| (key_of(item), item.span)).collect();
        let (mut offers, mut rules) = (BTreeMap::new(), BTreeMap::new());
        for transition in &machine.transitions {
            let own = key("transition", &transition.name);
            rules.insert(
                own.clone(),
                machine.rules_of(transition).iter().map(|it| key("rule", &it.name)).collect(),
            );
            let Some(call) = transition.offers else { continue };
            let declaration = key(call.keyword(), call.name(machine));
            items.insert(own.clone(), items.get(&declaration).copied().unwrap_or_default());
            let states = transition.sources.iter().map(|&state| key("state", &machine[state].name));
            let parts = states.chain([declaration]).collect();
            offers.insert(own, Offered { text: offers::text(machine, transition, call), parts });
        }
        for effect in &machine.effects {
            let each = effect.clauses.iter().filter_map(|clause| match clause {
                Clause::Needs(claim) | Clause::Spends(_, claim) => machine.rule_at(claim.condition.span),
                Clause::Require { .. } => None,
            });
            rules.insert(key("effect", &effect.name), each.map(|it| key("rule", &it.name)).collect());
        }
        Self { machine, items, offers, rules }
    }

    pub fn rules_of(&self, key: &str) -> &[String] {
        self.rules.get(key).map_or(&[], Vec::as_slice)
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
