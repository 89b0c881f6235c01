//! Reading pest's tree. A builder method gives `None` where a part is missing, which has been reported already.

use std::ops::Range;

use pest::iterators::Pair;
use vsm_core::Span;

use super::Rule;
use super::ast::Name;
use super::comments::DocLine;
use crate::diagnostic::Diagnostic;

#[derive(Clone)]
pub struct Node<'text>(pub Pair<'text, Rule>);

impl<'text> Node<'text> {
    pub fn rule(&self) -> Rule {
        self.0.as_rule()
    }

    /// The text, without the blanks that pest skipped in search of an optional part.
    pub fn text(&self) -> &'text str {
        self.0.as_str().trim_end()
    }

    pub fn range(&self) -> Range<usize> {
        let start = self.0.as_span().start();
        start..start + self.text().len()
    }

    /// All the text before this node, and all from its start.
    pub fn surroundings(&self) -> (&'text str, &'text str) {
        self.0.get_input().split_at(self.0.as_span().start())
    }

    pub fn children(&self) -> impl Iterator<Item = Node<'text>> + use<'text> {
        self.0.clone().into_inner().map(Node)
    }

    pub fn all(&self, rule: Rule) -> impl Iterator<Item = Node<'text>> + use<'text> {
        self.children().filter(move |child| child.rule() == rule)
    }

    pub fn child(&self, rule: Rule) -> Option<Node<'text>> {
        self.all(rule).next()
    }

    pub fn has(&self, rule: Rule) -> bool {
        self.child(rule).is_some()
    }
}

/// Where parsed text came from.
pub struct Origin<'a> {
    pub file: u32,
    /// For an expression inside a string, the offset in the file of each byte, and of the end.
    pub offsets: Option<&'a [usize]>,
}

impl Origin<'_> {
    pub fn span(&self, range: Range<usize>) -> Span {
        let place = |at: usize| match self.offsets {
            Some(offsets) => offsets.get(at).or(offsets.last()).copied().unwrap_or_default(),
            None => at,
        };
        // INVARIANT: the limit on a file's size keeps every offset within 32 bits.
        Span { file: self.file, start: place(range.start) as u32, end: place(range.end) as u32 }
    }
}

pub struct Builder<'a> {
    pub origin: Origin<'a>,
    pub docs: &'a [DocLine],
    pub diagnostics: Vec<Diagnostic>,
    /// How many prefix and postfix operators enclose the node in hand. The grammar reads them flat.
    pub operator_depth: usize,
    /// Set only for a file that will not be compiled, so that an outline has the types of what is left.
    pub skips_broken_parts: bool,
}

impl<'a> Builder<'a> {
    pub fn new(origin: Origin<'a>, docs: &'a [DocLine]) -> Self {
        Self { origin, docs, diagnostics: Vec::new(), operator_depth: 0, skips_broken_parts: false }
    }

    pub fn span(&self, node: &Node) -> Span {
        self.origin.span(node.range())
    }

    pub fn fail<T>(&mut self, diagnostic: Diagnostic) -> Option<T> {
        self.diagnostics.push(diagnostic);
        None
    }

    pub fn word(&self, node: &Node) -> Name {
        Name { text: node.text().to_owned(), span: self.span(node) }
    }

    /// The first name directly inside `node`.
    pub fn name_in(&self, node: &Node) -> Option<Name> {
        Some(self.word(&node.child(Rule::name)?))
    }

    /// Several words as one name, such as `crm::get`. `None` if there are none.
    pub fn joined<'t>(&self, words: impl IntoIterator<Item = Node<'t>>) -> Option<Name> {
        words.into_iter().map(|word| self.word(&word)).reduce(|mut name, next| {
            name.text.extend(["::", &next.text]);
            Name { text: name.text, span: name.span.through(next.span) }
        })
    }

    /// The name directly inside `node`, which may have a library before it.
    pub fn full_name_in(&self, node: &Node) -> Option<Name> {
        self.joined(node.child(Rule::path).as_ref().unwrap_or(node).all(Rule::name))
    }

    /// The names, and any `self`, in the child `rule` of `node`.
    pub fn names_in(&self, node: &Node, rule: Rule) -> Vec<Name> {
        let words = node.all(rule).flat_map(|list| list.children());
        words
            .filter(|word| matches!(word.rule(), Rule::name | Rule::kw_self))
            .map(|word| self.word(&word))
            .collect()
    }

    /// Builds the child `rule` of `node`, which may be absent.
    pub fn optional<T>(
        &mut self,
        node: &Node,
        rule: Rule,
        build: impl FnOnce(&mut Self, &Node) -> Option<T>,
    ) -> Option<Option<T>> {
        node.child(rule).map_or(Some(None), |child| build(self, &child).map(Some))
    }

    /// Builds every child `rule` of `node`, going on after a failure so that each one is reported.
    pub fn each<T>(
        &mut self,
        node: &Node,
        rule: Rule,
        mut build: impl FnMut(&mut Self, &Node) -> Option<T>,
    ) -> Option<Vec<T>> {
        let built: Vec<_> = node.all(rule).map(|child| build(self, &child)).collect();
        let may_skip =
            self.skips_broken_parts && matches!(rule, Rule::statement | Rule::arm | Rule::test_step);
        built.into_iter().filter(|part| part.is_some() || !may_skip).collect()
    }
}
