//! Changes to `vsm.toml`. A host can do anything, so only a person can say whether another one allows more.

use std::collections::{BTreeMap, BTreeSet};

use super::{Change, Diff, Edit, Judgement, Shift};

/// For each query, effect or other thing that is configured, its keys and values.
pub type Settings = BTreeMap<String, BTreeMap<String, String>>;

impl Diff<'_> {
    /// Adds the changes to what both versions configure. It shows no value, since one may be a credential.
    pub fn compare_settings(&mut self, old: &Settings, new: &Settings) {
        for (name, before, after) in old.iter().filter_map(|(name, it)| Some((name, it, new.get(name)?))) {
            let mut judgement = Judgement::default();
            for key in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
                match (key.as_str(), [before, after].map(|it| it.get(key).map(String::as_str))) {
                    (_, [was, is]) if was == is => {}
                    ("idempotent", [_, Some("true")]) => {
                        judgement.note(Shift::Looser, "With `idempotent`, it may now be sent twice.");
                    }
                    ("idempotent", [Some("true"), _]) => {
                        judgement.note(
                            Shift::Stricter,
                            "It is no longer `idempotent`, so it is never sent twice.",
                        );
                    }
                    ("idempotent", _) => {}
                    (_, [None, _]) => judgement.note(Shift::Unknown, format!("`{key}` is new.")),
                    (_, [_, None]) => judgement.note(Shift::Unknown, format!("`{key}` is gone.")),
                    _ => judgement.note(Shift::Unknown, format!("`{key}` has another value.")),
                }
            }
            self.changes.extend(judgement.shift().map(|_| Change {
                kind: "binding".to_owned(),
                name: name.clone(),
                edit: Edit::Changed,
                lines: Vec::new(),
                causes: Vec::new(),
                judgement,
            }));
        }
    }
}
