//! What changed between two versions of a machine, and whether the new one allows more.
//!
//! If nothing is `looser`, `both` or `unknown`, then every run of the new version is a run of the old one, with the
//! same effects. The proof is by induction on runs: from the same data, each step that the new version takes is one
//! that the old one takes, and leaves the same data again. Anything short of a checked proof of that is `unknown`.
//!
//! The data need not be quite the same where a tally has another window, or a variable is shared in only one version.
//! There the proof is that one version always has at least as much in it.

mod assertions;
mod binding;
mod cells;
mod comparison;
mod convert;
mod declarations;
mod disclosure;
mod examples;
mod flow;
mod items;
mod joint;
mod judge;
mod offers;
mod parts;
mod probe;
mod render;
mod replay;
mod retries;
mod rules;
mod runs;
mod scene;
mod settings;
mod timers;
mod variables;

use std::time::Duration;

use replay::Example;
pub use settings::Settings;
use vsm_core::Machine;

pub struct Diff<'d> {
    old: &'d Machine,
    new: &'d Machine,
    changes: Vec<Change>,
}

/// How hard the solver tries.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// For each question, in the prover's units.
    pub work: u64,
    /// For all of them.
    pub timeout: Option<Duration>,
}

/// How what is allowed has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shift {
    Same,
    Stricter,
    /// It may be looser.
    Unknown,
    Looser,
    Both,
}

struct Change {
    /// `transition`, `state` and so on.
    kind: String,
    name: String,
    edit: Edit,
    /// The lines of its text that went and came.
    lines: Vec<(Edit, String)>,
    /// The edited items that it uses, directly or not, as `const LIMIT`.
    causes: Vec<String>,
    judgement: Judgement,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Edit {
    Added,
    Removed,
    Changed,
}

/// Empty for an item that allows nothing by itself, such as a constant.
#[derive(Default)]
struct Judgement {
    shifts: Vec<Shift>,
    /// They hold no text of the author's but names.
    notes: Vec<String>,
    newly_allowed: Option<Example>,
    no_longer_allowed: Option<Example>,
    /// A call that both versions allow, and that does something else now.
    differs: Option<Example>,
}

impl<'d> Diff<'d> {
    /// Both machines must be valid. Neither need be proved.
    pub fn new(old: &'d Machine, new: &'d Machine, limits: Limits) -> Self {
        let [before, after] = [old, new].map(offers::without_catches);
        let mut changes = judge::changes(&before, &after, limits);
        offers::note_errors_passed_on([old, new], &mut changes);
        Self { old, new, changes }
    }

    /// Of the whole machine.
    pub fn shift(&self) -> Shift {
        let all: Vec<_> = self.changes.iter().flat_map(|change| change.judgement.shifts.clone()).collect();
        Shift::of(&all)
    }
}

impl Shift {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Same => "same",
            Self::Stricter => "stricter",
            Self::Unknown => "unknown",
            Self::Looser => "looser",
            Self::Both => "both",
        }
    }

    /// Of several findings together.
    fn of(all: &[Self]) -> Self {
        match [Self::Looser, Self::Unknown, Self::Stricter].map(|shift| all.contains(&shift)) {
            [true, _, true] => Self::Both,
            [true, ..] => Self::Looser,
            [_, true, _] => Self::Unknown,
            [.., true] => Self::Stricter,
            _ => Self::Same,
        }
    }
}

impl Edit {
    fn as_str(self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Removed => "removed",
            Self::Changed => "changed",
        }
    }
}

impl Judgement {
    fn shift(&self) -> Option<Shift> {
        (!self.shifts.is_empty()).then(|| Shift::of(&self.shifts))
    }

    fn is_looser(&self) -> bool {
        self.shifts.contains(&Shift::Looser)
    }

    fn note(&mut self, shift: Shift, note: impl Into<String>) {
        let note = note.into();
        self.shifts.push(shift);
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }
}
