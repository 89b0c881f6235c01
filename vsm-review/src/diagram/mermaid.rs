//! Mermaid text.

use super::{Diagram, Edge, Mark, Node, Shape};
use crate::wording::{Line, Tone};

/// A state diagram reads a word that begins with one of these as a keyword, in any letter case.
const KEYWORDS: [&str; 14] = [
    "accdescr",
    "acctitle",
    "as",
    "class",
    "click",
    "default",
    "direction",
    "end",
    "hide",
    "href",
    "note",
    "scale",
    "state",
    "style",
];

impl Diagram {
    /// A state diagram, or a flowchart if there is no `start`.
    pub fn mermaid(&self) -> String {
        if self.nodes.iter().any(|node| node.shape == Shape::Start) {
            self.state_diagram()
        } else {
            self.flowchart()
        }
    }

    fn state_diagram(&self) -> String {
        let ids: Vec<_> = self.nodes.iter().map(state_id).collect();
        let mut rows = Vec::new();
        rows.extend(self.notice().map(|notice| format!("state \"{notice}\" as notice")));
        for (node, id) in self.nodes.iter().zip(&ids).filter(|(node, _)| node.shape != Shape::Start) {
            let text = label(&node.lines);
            rows.push(if text == *id { text } else { format!("state \"{text}\" as {id}") });
        }
        for (edge, text) in self.labelled_edges() {
            rows.push(format!("{} --> {} : {text}", ids[edge.from], ids[edge.to]));
        }
        let finals = self.nodes.iter().zip(&ids).filter(|(node, _)| node.shape == Shape::Final);
        rows.extend(finals.map(|(_, id)| format!("{id} --> [*]")));
        rows.extend(self.classes(&ids));
        document("stateDiagram-v2", rows)
    }

    /// Unlike a state diagram, it can colour an arrow.
    pub(crate) fn flowchart(&self) -> String {
        let ids: Vec<_> = self.nodes.iter().map(|node| format!("n_{}", node.id)).collect();
        let mut rows = Vec::new();
        rows.extend(self.notice().map(|notice| format!("notice[\"{notice}\"]")));
        for (node, id) in self.nodes.iter().zip(&ids) {
            let text = label(&node.lines);
            rows.push(match node.shape {
                Shape::Start => format!("{id}((\" \"))"),
                Shape::State => format!("{id}(\"{text}\")"),
                Shape::Final => format!("{id}[[\"{text}\"]]"),
                Shape::Group => format!("{id}{{{{\"{text}\"}}}}"),
                Shape::Type => format!("{id}[\"{text}\"]"),
            });
        }
        let mut styles = Vec::new();
        for (index, (edge, text)) in self.labelled_edges().into_iter().enumerate() {
            let arrow = if edge.mark == Some(Mark::Idle) { "-.->" } else { "-->" };
            let text = if text.is_empty() { text } else { format!("|\"{text}\"|") };
            rows.push(format!("{} {arrow}{text} {}", ids[edge.from], ids[edge.to]));
            styles.extend(
                edge.mark
                    .map(|mark| format!("linkStyle {index} stroke:{},stroke-width:3px", mark.colours().0)),
            );
        }
        rows.extend(styles.into_iter().chain(self.classes(&ids)));
        document("flowchart TB", rows)
    }

    /// What the heading says of problems and runs. A sound machine's graph is left bare, for use in a document.
    fn notice(&self) -> Option<String> {
        let is_news = |line: &&Line| matches!(line.tone, Tone::Alarm | Tone::Warning | Tone::Run);
        let lines: Vec<_> = self.heading.iter().filter(is_news).cloned().collect();
        (!lines.is_empty()).then(|| label(&lines))
    }

    /// Mermaid draws one loop on a node and drops the rest, so a node's loops share a label.
    fn labelled_edges(&self) -> Vec<(Edge, String)> {
        let mut all: Vec<(Edge, String)> = Vec::new();
        let mut loops: Vec<Option<usize>> = vec![None; self.nodes.len()];
        for edge in &self.edges {
            match loops[edge.from].filter(|_| edge.from == edge.to) {
                Some(position) => {
                    let (shared, text) = &mut all[position];
                    shared.mark = shared.mark.max(edge.mark);
                    text.push_str(&format!("<br/>— or —<br/>{}", label(&edge.lines)));
                }
                None => {
                    if edge.from == edge.to {
                        loops[edge.from] = Some(all.len());
                    }
                    all.push((edge.clone(), label(&edge.lines)));
                }
            }
        }
        all
    }

    fn classes(&self, ids: &[String]) -> Vec<String> {
        let mut rows = Vec::new();
        if self.notice().is_some() {
            // Without this it would look like a state.
            rows.push("classDef memo fill:#fff8c5,stroke:none,color:#1c2128".to_owned());
            rows.push("class notice memo".to_owned());
        }
        for mark in Mark::ALL {
            let marked = self.nodes.iter().zip(ids).filter(|(node, _)| node.mark == Some(mark));
            let marked: Vec<_> = marked.map(|(_, id)| format!("class {id} {}", mark.class())).collect();
            if !marked.is_empty() {
                let (stroke, fill) = mark.colours();
                rows.push(format!("classDef {} fill:{fill},stroke:{stroke},color:#1c2128", mark.class()));
                rows.extend(marked);
            }
        }
        rows
    }
}

fn document(kind: &str, rows: Vec<String>) -> String {
    rows.iter().fold(format!("{kind}\n"), |text, row| text + "    " + row + "\n")
}

fn state_id(node: &Node) -> String {
    let lower_case = node.id.to_lowercase();
    match node.shape {
        Shape::Start => "[*]".to_owned(),
        // Mermaid looks for `direction` anywhere in a line, and reads on into the next.
        _ if lower_case.ends_with("direction")
            || KEYWORDS.iter().any(|word| lower_case.starts_with(word)) =>
        {
            format!("s_{}_", node.id)
        }
        _ => node.id.clone(),
    }
}

fn label(lines: &[Line]) -> String {
    let mut text = String::new();
    for line in lines {
        if !text.is_empty() {
            text.push_str(if line.tone == Tone::Who { " " } else { "<br/>" });
        }
        text.push_str(&"↳ ".repeat(line.depth));
        text.push_str(&escape(&line.text));
    }
    text
}

/// A label is read as Mermaid, then as Markdown, then as HTML. A numbered entity is plain text in all three.
fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for (at, c) in text.char_indices() {
        let (before, after) = (text[..at].chars().next_back(), &text[at + c.len_utf8()..]);
        let is_plain = match c {
            'd' | 'D' => !after.get(..8).is_some_and(|rest| rest.eq_ignore_ascii_case("irection")),
            '_' => before.is_some_and(char::is_alphanumeric) && after.starts_with(char::is_alphanumeric),
            // These could begin a list or a rule.
            '-' | '+' | '=' | '.' | ')' => !text[..at].chars().all(|c| c.is_ascii_digit()),
            ' ' | ',' | '(' | '/' | '?' | '!' | '\'' | '…' | '“' | '”' => true,
            _ => c.is_alphanumeric() && c != '\u{fb02}',
        };
        if is_plain {
            escaped.push(c);
        } else {
            escaped.push_str(&format!("#{};", u32::from(c)));
        }
    }
    escaped
}
