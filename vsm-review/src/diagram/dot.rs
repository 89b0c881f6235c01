//! DOT, for Graphviz.

use super::{Actor, Diagram, Mark, Shape, wrap};
use crate::wording::Line;

const COLUMNS: usize = 64;
/// Graphviz cannot read a longer string than 16,384 bytes, but it can join shorter ones.
const LONGEST_STRING: usize = 8_000;

impl Diagram {
    pub fn dot(&self) -> String {
        let font = r#"fontname="Helvetica""#;
        let mut rows = vec![
            format!("graph [{font}, labelloc=t, labeljust=l, nodesep=0.5, label={}]", label(&self.heading)),
            format!("node [{font}, shape=box, style=rounded]"),
            format!("edge [{font}, fontsize=11]"),
        ];
        for node in &self.nodes {
            let (shape, mut style) = match node.shape {
                Shape::Start => (", shape=point, width=0.2", "solid"),
                Shape::State => ("", "rounded"),
                Shape::Final => (", peripheries=2", "rounded"),
                Shape::Group => ("", "rounded,dashed"),
                Shape::Type => ("", "solid"),
            };
            if node.mark == Some(Mark::Idle) {
                style = "rounded,dotted";
            }
            let look = match node.mark.map(Mark::colours) {
                Some((line, fill)) => {
                    format!(r#", style="{style},filled", color="{line}", fillcolor="{fill}""#)
                }
                None if style == "rounded" => String::new(),
                None => format!(r#", style="{style}""#),
            };
            rows.push(format!(r#""{}" [label={}{shape}{look}]"#, node.id, label(&node.lines)));
        }
        for edge in &self.edges {
            let look = match (edge.mark, edge.actor) {
                (Some(Mark::Idle), _) => format!(r#", style=dotted, color="{}""#, Mark::Idle.colours().0),
                (Some(mark), _) => format!(r#", penwidth=2, color="{0}", fontcolor="{0}""#, mark.colours().0),
                (None, Actor::Agent) => r##", color="#1f62c4""##.to_owned(),
                (None, Actor::Other) => r##", color="#0d7a70", style=dashed"##.to_owned(),
                (None, Actor::Nobody) => String::new(),
            };
            let (from, to) = (&self.nodes[edge.from].id, &self.nodes[edge.to].id);
            rows.push(format!(r#""{from}" -> "{to}" [label={}{look}]"#, label(&edge.lines)));
        }
        let body: String = rows.iter().map(|row| format!("    {row};\n")).collect();
        format!("digraph \"{}\" {{\n{body}}}\n", super::id_of(&self.name))
    }
}

fn label(lines: &[Line]) -> String {
    let rows = wrap(lines, COLUMNS);
    let ending = if rows.len() > 1 { r"\l" } else { "" };
    let (mut text, mut string_start) = ("\"".to_owned(), 0);
    for (indent, row) in rows {
        if text.len() - string_start > LONGEST_STRING {
            text.push_str("\" + \"");
            string_start = text.len();
        }
        // Graphviz reads HTML's entities even in a plain string.
        let mut escaped = row.text.replace('\\', r"\\").replace('"', "\\\"");
        if escaped.contains(';') {
            escaped = escaped.replace('&', "&amp;");
        }
        text.push_str(&format!("{:indent$}{escaped}{ending}", ""));
    }
    text + "\""
}
