//! Boxes and arrows with lines of text, which each format then writes in its own way.

mod dot;
mod layout;
mod mermaid;
mod states;
mod svg;
mod types;

use std::fmt::Write as _;

pub use layout::TooLargeError;
pub(crate) use svg::STYLE;
pub(crate) use types::{declared_types, parts_of};
pub use types::{types, types_from};
use unicode_width::UnicodeWidthChar;

use crate::wording::{Line, Tone};

/// A graph that is ready to be written.
#[derive(Clone, Debug)]
pub struct Diagram {
    pub(crate) name: String,
    /// What is said of the whole: a title, a verdict, problems, a run.
    pub(crate) heading: Vec<Line>,
    pub(crate) nodes: Vec<Node>,
    pub(crate) edges: Vec<Edge>,
    /// Whether the steps that stay in a state stand side by side.
    pub(crate) is_compact: bool,
}

#[derive(Clone, Debug)]
pub struct Node {
    /// ASCII letters, digits and `_`. It depends on the node's name alone, so that output diffs well.
    pub id: String,
    /// The item that it shows, if there is one.
    pub item: Option<String>,
    pub shape: Shape,
    pub lines: Vec<Line>,
    pub mark: Option<Mark>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Start,
    State,
    Final,
    /// Stands for several states.
    Group,
    Type,
}

#[derive(Clone, Debug)]
pub struct Edge {
    pub from: usize,
    pub to: usize,
    pub item: Option<String>,
    pub lines: Vec<Line>,
    pub actor: Actor,
    pub mark: Option<Mark>,
}

/// Who takes a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Actor {
    Agent,
    /// A role other than the agent's.
    Other,
    Nobody,
}

/// A colour that draws the eye. A line of the label always says the same in words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mark {
    Idle,
    Good,
    Visited,
    Warned,
    Broken,
}

impl Mark {
    pub(crate) const ALL: [Self; 5] = [Self::Idle, Self::Good, Self::Visited, Self::Warned, Self::Broken];

    pub(crate) fn class(self) -> &'static str {
        match self {
            Self::Idle => "idle",
            Self::Good => "good",
            Self::Visited => "visited",
            Self::Warned => "warned",
            Self::Broken => "broken",
        }
    }

    /// A line's colour and a fill for dark text, for the formats that have no dark theme.
    fn colours(self) -> (&'static str, &'static str) {
        match self {
            Self::Idle => ("#8a919c", "#eef0f2"),
            Self::Good => ("#1a7f45", "#dff5e6"),
            Self::Visited => ("#7b45c8", "#efe6fc"),
            Self::Warned => ("#a86800", "#fdf0d2"),
            Self::Broken => ("#c8282f", "#fde6e6"),
        }
    }
}

/// The id for the name of a state or type. Those begin with a capital, and no other id does.
pub fn id_of(name: &str) -> String {
    if name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        return name.to_owned();
    }
    name.chars().fold("u".to_owned(), |mut id, c| {
        // Writing to a string cannot fail.
        let _ =
            if c.is_ascii_alphanumeric() { write!(id, "{c}") } else { write!(id, "_{:x}_", u32::from(c)) };
        id
    })
}

/// The columns that a monospaced font needs. Scripts that such fonts lack get room for a wider stand-in.
fn columns(text: &str) -> usize {
    let of = |c: char| match c.width().unwrap_or(1) {
        1 if c >= '\u{530}' => 2,
        width => width,
    };
    text.chars().map(of).sum()
}

/// Breaks lines at spaces; a word too long for a row after a `(`; failing that, anywhere.
/// Each row has its indent in columns.
fn wrap(lines: &[Line], width: usize) -> Vec<(usize, Line)> {
    let mut rows = Vec::new();
    for line in lines {
        let first_indent = (2 * line.depth).min(width / 2);
        let hanging = first_indent + if line.tone == Tone::Aside { 0 } else { 4 };
        let fits = |text: &str| hanging + columns(text.trim_end()) <= width;
        let pieces = (line.text.split_inclusive(' '))
            .flat_map(|word| word.split_inclusive(split_unless(fits(word), |c| c == '(')))
            .flat_map(|part| part.split_inclusive(split_unless(fits(part), |_| true)));
        let (mut indent, mut taken, mut row) = (first_indent, 0, String::new());
        for piece in pieces {
            if taken > 0 && piece != " " && indent + taken + columns(piece.trim_end()) > width {
                rows.push((indent, Line { text: row.trim_end().to_owned(), ..*line }));
                (indent, taken, row) = (hanging, 0, String::new());
            }
            taken += columns(piece);
            row.push_str(piece);
        }
        rows.push((indent, Line { text: row.trim_end().to_owned(), ..*line }));
    }
    rows
}

fn split_unless(fits: bool, is_break: fn(char) -> bool) -> impl Fn(char) -> bool {
    move |c| !fits && is_break(c)
}
