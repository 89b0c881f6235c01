//! A diff for a terminal, a program and a pull request.

mod example;
mod json;
mod markdown;
mod picture;

use super::replay::Example;
use super::{Change, Diff, Edit, Judgement, Shift};
use crate::wording::counted;

/// A longer list of causes is cut short.
const MOST_CAUSES: usize = 8;

/// What an example shows.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    NewlyAllowed,
    NoLongerAllowed,
    Differs,
}

impl Diff<'_> {
    /// `paint` may colour the word for a verdict.
    pub fn text(&self, paint: impl Fn(Shift) -> String) -> String {
        let mut text = String::new();
        for change in &self.changes {
            let verdict =
                change.judgement.shift().map(|shift| format!(": {}", paint(shift))).unwrap_or_default();
            let mut lines = change.edited_lines();
            lines.extend(change.sentences());
            for (purpose, example) in change.judgement.examples() {
                lines.push(format!("{}:", purpose.title()));
                lines.extend(example.lines(purpose).iter().map(|line| format!("  {line}")));
            }
            text += &format!("{} {} {}{verdict}\n", change.edit.as_str(), change.kind, change.name);
            text.extend(lines.iter().map(|line| format!("  {line}\n")));
            text.push('\n');
        }
        text + &format!("{}: {}. {}\n", self.new.name, paint(self.shift()), self.summary())
    }

    fn summary(&self) -> String {
        let meaning = match self.shift() {
            _ if self.changes.is_empty() => return "Nothing has changed.".to_owned(),
            Shift::Same => "allows what the old one did",
            Shift::Stricter => "allows nothing new",
            Shift::Unknown => "may allow more",
            Shift::Looser => "allows more",
            Shift::Both => "allows more in some ways, and less in others",
        };
        format!("With {}, the new version {meaning}.", counted(self.changes.len(), "change", "changes"))
    }
}

impl Change {
    fn edited_lines(&self) -> Vec<String> {
        let sign = |edit| if edit == Edit::Added { '+' } else { '-' };
        self.lines.iter().map(|(edit, line)| format!("{} {line}", sign(*edit))).collect()
    }

    fn sentences(&self) -> Vec<String> {
        let mut causes: Vec<_> =
            self.causes.iter().take(MOST_CAUSES).map(|cause| format!("`{cause}`")).collect();
        if self.causes.len() > MOST_CAUSES {
            causes.push(format!("and {} more", self.causes.len() - MOST_CAUSES));
        }
        let uses = (!causes.is_empty()).then(|| format!("It rests on changes to {}.", causes.join(", ")));
        uses.into_iter().chain(self.judgement.notes.iter().cloned()).collect()
    }
}

impl Judgement {
    fn examples(&self) -> impl Iterator<Item = (Purpose, &Example)> {
        let all = [
            (Purpose::NewlyAllowed, &self.newly_allowed),
            (Purpose::Differs, &self.differs),
            (Purpose::NoLongerAllowed, &self.no_longer_allowed),
        ];
        all.into_iter().filter_map(|(purpose, example)| Some((purpose, example.as_ref()?)))
    }
}

impl Purpose {
    fn title(self) -> &'static str {
        match self {
            Self::NewlyAllowed => "Newly allowed",
            Self::NoLongerAllowed => "No longer allowed",
            Self::Differs => "Different now",
        }
    }

    /// The version that an example's run belongs to, then the other.
    fn versions(self) -> [&'static str; 2] {
        if self == Self::NoLongerAllowed { ["old", "new"] } else { ["new", "old"] }
    }
}
