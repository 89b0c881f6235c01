//! Builds patterns.

use super::Rule;
use super::ast::*;
use super::node::{Builder, Node};

impl Builder<'_> {
    pub fn pattern_in(&mut self, node: &Node) -> Option<Pattern> {
        self.pattern(&node.child(Rule::pattern)?)
    }

    pub fn pattern(&mut self, node: &Node) -> Option<Pattern> {
        let mut alternatives = self.each(node, Rule::pattern_atom, Self::pattern_atom)?;
        if alternatives.len() == 1 {
            return alternatives.pop();
        }
        Some(Pattern { kind: PatternKind::Alternatives(alternatives), span: self.span(node) })
    }

    pub fn pattern_atom(&mut self, node: &Node) -> Option<Pattern> {
        let kind = if let Some(argument) = node.child(Rule::pattern_argument) {
            let inner = self.pattern_in(&argument)?;
            let Some(path) = node.child(Rule::path) else { return Some(inner) };
            PatternKind::Wrapped(self.path(&path)?, Box::new(inner))
        } else if let Some(list) = node.child(Rule::field_patterns) {
            PatternKind::Fields {
                path: self.path(&node.child(Rule::path)?)?,
                fields: self.each(&list, Rule::field_pattern, Self::field_pattern)?,
                has_rest: list.has(Rule::rest_pattern),
            }
        } else if let Some(operator) = node.child(Rule::range_operator) {
            let (mut low, mut high) = (None, None);
            for end in node.all(Rule::pattern_value) {
                let side = if end.range().start < operator.range().start { &mut low } else { &mut high };
                *side = Some(self.operand(&end)?);
            }
            PatternKind::Range { low, high, inclusive: operator.text() == "..=" }
        } else {
            match self.operand(&node.child(Rule::pattern_value)?)? {
                Expr { kind: ExprKind::Path(Path { qualifier: None, name, .. }), .. }
                    if !name.is_capitalised() && !name.text.contains("::") =>
                {
                    binding(name)
                }
                value => PatternKind::Value(value),
            }
        };
        Some(Pattern { kind, span: self.span(node) })
    }

    fn field_pattern(&mut self, node: &Node) -> Option<(Name, Pattern)> {
        let name = self.name_in(node)?;
        let written = self.optional(node, Rule::pattern, Self::pattern)?;
        let pattern = written.unwrap_or_else(|| Pattern { kind: binding(name.clone()), span: name.span });
        Some((name, pattern))
    }
}

fn binding(name: Name) -> PatternKind {
    if name.text == "_" { PatternKind::Wildcard } else { PatternKind::Binding(name) }
}
