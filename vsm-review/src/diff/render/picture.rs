//! The new state graph, with what is gone drawn back in and what has changed marked.

use std::collections::HashMap;

use crate::diagram::{Diagram, Edge, Mark, Node};
use crate::diff::{Change, Diff, Edit, Shift};
use crate::subject::Subject;
use crate::wording::quoting::key;
use crate::wording::{Detail, Line, Tone};

impl Diff<'_> {
    pub(super) fn picture(&self) -> Diagram {
        let [old, mut new] =
            [self.old, self.new].map(|machine| Subject::unproved(machine).states(Detail::Brief));
        let changes: HashMap<_, _> =
            self.changes.iter().map(|each| (key(&each.kind, &each.name), each)).collect();
        let nodes = new.nodes.iter_mut().map(|node| (&node.item, &mut node.lines, &mut node.mark));
        let edges = new.edges.iter_mut().map(|edge| (&edge.item, &mut edge.lines, &mut edge.mark));
        for (item, lines, mark) in nodes.chain(edges) {
            if let Some(change) = item.as_ref().and_then(|item| changes.get(item)) {
                lines.push(Line::new(Tone::Plain, caption(change)));
                *mark = Some(match change.judgement.shift() {
                    Some(Shift::Looser | Shift::Both) => Mark::Broken,
                    Some(Shift::Unknown) => Mark::Warned,
                    Some(Shift::Stricter) => Mark::Good,
                    Some(Shift::Same) | None => Mark::Visited,
                });
            }
        }

        let removed = |lines: &[Line]| [lines, &[Line::new(Tone::Plain, "removed")]].concat();
        let mut positions = Vec::new();
        for node in &old.nodes {
            positions.push(new.nodes.iter().position(|each| each.id == node.id).unwrap_or_else(|| {
                new.nodes.push(Node { lines: removed(&node.lines), mark: Some(Mark::Idle), ..node.clone() });
                new.nodes.len() - 1
            }));
        }
        for edge in old.edges {
            let (from, to) = (positions[edge.from], positions[edge.to]);
            if !new.edges.iter().any(|each| each.item == edge.item && (each.from, each.to) == (from, to)) {
                new.edges.push(Edge {
                    from,
                    to,
                    lines: removed(&edge.lines),
                    mark: Some(Mark::Idle),
                    ..edge
                });
            }
        }
        new
    }
}

fn caption(change: &Change) -> &'static str {
    match change.judgement.shift() {
        Some(shift) if change.edit == Edit::Changed && shift != Shift::Same => shift.as_str(),
        _ => change.edit.as_str(),
    }
}
