//! The concrete syntax of a file: every token that means something, under the rule that it belongs to.

use std::ops::Range;

use vsm_core::model::{Token, TokenKind};

use super::Rule;
use super::comments::DocLine;
use super::node::{Node, Origin};

/// A rule with its parts, or one token.
pub struct Tree<'text> {
    /// `None` for punctuation.
    pub rule: Option<Rule>,
    pub range: Range<usize>,
    /// Comments within it are blanked out.
    pub text: &'text str,
    pub children: Vec<Tree<'text>>,
}

impl<'text> Tree<'text> {
    /// Leaves out trailing commas, the commas of arms, and each `;` that ends nothing.
    pub fn new(node: &Node<'text>, docs: &[DocLine]) -> Self {
        let (rule, range, text) = (node.rule(), node.range(), node.text());
        let mut tree = Self { rule: Some(rule), range: range.clone(), text, children: Vec::new() };
        let is_token = node.children().next().is_none()
            && rule != Rule::file
            && (rule == Rule::token || !text.starts_with(['(', '[', '{']));
        if is_token {
            return tree;
        }
        let (code, mut done) = (node.0.get_input(), range.start);
        for child in node.children().filter(|child| !child.text().is_empty()) {
            tree.add_punctuation(code, done..child.range().start, docs);
            done = child.range().end;
            tree.children.push(Self::new(&child, docs));
        }
        tree.add_punctuation(code, done..range.end, docs);
        if let [.., comma, closer] = &tree.children[..]
            && comma.is(",")
            && closer.rule.is_none()
        {
            tree.children.remove(tree.children.len() - 2);
        }
        tree
    }

    fn add_punctuation(&mut self, code: &'text str, gap: Range<usize>, docs: &[DocLine]) {
        let mut rest = code.get(gap.clone()).unwrap_or_default().trim_start();
        while let Some(first) = rest.chars().next() {
            let is_pair = ["->", "::", "=>"].iter().any(|pair| rest.starts_with(pair));
            let (text, after) = rest.split_at(if is_pair { 2 } else { first.len_utf8() });
            let start = gap.end - rest.len();
            let is_idle = match (self.rule, text) {
                (Some(Rule::arm), ",") | (Some(Rule::block | Rule::test_block), ";") => true,
                // Such a `;` keeps a doc comment from the item below it.
                (Some(Rule::file), ";") => {
                    docs_within(docs, self.children.last().map_or(0, |last| last.range.end)..start).is_empty()
                }
                _ => false,
            };
            if !is_idle {
                self.children.push(Self {
                    rule: None,
                    range: start..start + text.len(),
                    text,
                    children: Vec::new(),
                });
            }
            rest = after.trim_start();
        }
    }

    /// Whether this is the punctuation `text`.
    pub fn is(&self, text: &str) -> bool {
        self.rule.is_none() && self.text == text
    }

    pub fn child(&self, rule: Rule) -> Option<&Self> {
        self.children.iter().find(|child| child.rule == Some(rule))
    }

    /// What a file says, whatever its layout: its tokens and doc comments, without its tests.
    ///
    /// Stores hold digests of this, so the recipe may never change.
    pub fn essence(&self, docs: &[DocLine]) -> String {
        let (mut essence, mut done) = (String::new(), 0);
        for item in &self.children {
            match item.child(Rule::test_item) {
                Some(_) => done = item.range.end,
                None => item.write_tokens(&mut essence, &mut done, docs),
            }
        }
        essence
    }

    pub fn list_tokens(&self, origin: &Origin<'_>, tokens: &mut Vec<Token>) {
        if self.children.is_empty() {
            let kind = if self.rule == Some(Rule::string) { TokenKind::String } else { TokenKind::Code };
            tokens.push(Token { kind, span: origin.span(self.range.clone()) });
        }
        self.children.iter().for_each(|child| child.list_tokens(origin, tokens));
        if let (Some(Rule::arm), Some(body)) = (self.rule, self.children.last()) {
            tokens.push(Token { kind: TokenKind::Code, span: origin.span(body.range.end..body.range.end) });
        }
    }

    /// Adds each token after `done`, the end of the one before, and each doc comment on the way.
    pub fn write_tokens(&self, out: &mut String, done: &mut usize, docs: &[DocLine]) {
        if self.children.is_empty() {
            for doc in docs_within(docs, *done..self.range.start) {
                out.extend(["/// ", &doc.text, "\n"]);
            }
            out.extend([self.text, " "]);
            *done = self.range.end;
        }
        self.children.iter().for_each(|child| child.write_tokens(out, done, docs));
        if self.rule == Some(Rule::arm) {
            out.push_str(", ");
        }
    }
}

pub fn docs_within(docs: &[DocLine], range: Range<usize>) -> &[DocLine] {
    let from = &docs[docs.partition_point(|line| line.offset < range.start)..];
    &from[..from.partition_point(|line| line.offset < range.end)]
}
