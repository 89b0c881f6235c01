//! Says, for expressions, types and patterns, where spaces go and where lines may break.

use super::comments::Blanks;
use super::layout::{Layout, split_before};
use super::printer::Op;
use crate::syntax::Rule;
use crate::syntax::tree::Tree;

const COMPARISON: u8 = 3;

impl<'t> Layout<'t> {
    pub fn expression_part(&mut self, tree: &Tree<'t>, rule: Rule) {
        let parts = &tree.children[..];
        match rule {
            Rule::expression | Rule::condition => self.chain(parts, true),
            Rule::operand | Rule::bare_operand => self.operand(parts),
            Rule::bound_operand
            | Rule::applied_type
            | Rule::attribute
            | Rule::attribute_arguments
            | Rule::base_value
            | Rule::bracketed
            | Rule::index
            | Rule::member
            | Rule::path
            | Rule::pattern_argument
            | Rule::pattern_value
            | Rule::state_test
            | Rule::type_argument => self.tight(parts),
            Rule::list if tree.child(Rule::written_type).is_some() => self.tight(parts),
            Rule::arguments | Rule::test_arguments if is_bracketed_already(tree) => self.tight(parts),
            Rule::list | Rule::arguments | Rule::test_arguments => self.group(|this| this.list(tree)),
            Rule::closure => {
                let Some((body, head)) = parts.split_last() else { return };
                self.tight(head);
                self.hanging(body, Some(Op::SoftLine));
            }
            // The branches of one `if` are all on one line, or none is.
            Rule::if_expression => self.group(|this| {
                for part in parts {
                    this.branch(part);
                }
            }),
            Rule::for_statement | Rule::test_for => self.headed_block(parts),
            Rule::match_expression => {
                let (head, body) = split_before(parts, |part| part.is("{"));
                let [open, arms @ .., close] = body else { return };
                self.head(head);
                self.sequence(open, arms, close, Op::Break);
            }
            _ => self.spaced(parts),
        }
    }

    /// An expression that goes on the next line if it does not fit on this one.
    pub fn hanging(&mut self, expression: &Tree<'t>, after: Option<Op<'t>>) {
        if is_bracketed_already(expression) {
            self.ops.push(Op::Space);
            return self.node(expression);
        }
        self.group(|this| {
            this.indented(|this| {
                this.ops.push(Op::Line);
                this.comments_before(expression.range.start, Blanks::Nowhere);
                this.chain(&expression.children, false);
            });
            this.ops.extend(after);
        });
    }

    /// Operands and operators. The loosest operators are the first to begin a line.
    fn chain(&mut self, parts: &[Tree<'t>], indents: bool) {
        let Some(loosest) = parts.iter().filter_map(precedence).min() else { return self.spaced(parts) };
        let stays_whole = match parts.last() {
            Some(last) if loosest == COMPARISON => {
                last.rule == Some(Rule::variant_test) || is_bracketed_already(last)
            }
            _ => false,
        };
        self.comments_before(parts[0].range.start, Blanks::Nowhere);
        self.group(|this| {
            let mut runs = parts.chunk_by(|_, next| precedence(next) != Some(loosest));
            this.chain(runs.next().unwrap_or_default(), true);
            let indents = indents && !stays_whole;
            this.ops.extend(indents.then_some(Op::Indent));
            for (operator, operand) in runs.filter_map(<[_]>::split_first) {
                this.ops.push(if stays_whole { Op::Space } else { Op::Line });
                this.node(operator);
                this.ops.extend((!operand.is_empty()).then_some(Op::Space));
                this.chain(operand, true);
            }
            this.ops.extend(indents.then_some(Op::Dedent));
        });
    }

    /// Several methods in a row go one to a line if they do not fit on one.
    fn operand(&mut self, parts: &[Tree<'t>]) {
        let is_method =
            |part: &Tree<'_>| part.rule == Some(Rule::member) && part.child(Rule::arguments).is_some();
        if parts.iter().filter(|part| is_method(part)).count() < 2 {
            return self.tight(parts);
        }
        let (receiver, methods) = split_before(parts, is_method);
        self.group(|this| {
            this.tight(receiver);
            this.indented(|this| {
                for part in methods {
                    this.ops.extend(is_method(part).then_some(Op::SoftLine));
                    this.node(part);
                }
            });
        });
    }

    fn branch(&mut self, part: &Tree<'t>) {
        match (part.rule, part.children.split_last()) {
            (Some(Rule::branch), Some((block, head))) => {
                self.head(head);
                self.block(block);
            }
            (Some(Rule::block), _) => self.block(part),
            _ => {
                self.ops.push(Op::Space);
                self.node(part);
                self.ops.push(Op::Space);
            }
        }
    }

    fn headed_block(&mut self, parts: &[Tree<'t>]) {
        let Some((block, head)) = parts.split_last() else { return };
        self.head(head);
        self.node(block);
    }

    /// What comes before a block. If it takes several lines, the brace gets one of its own.
    fn head(&mut self, parts: &[Tree<'t>]) {
        self.group(|this| {
            this.spaced(parts);
            this.ops.push(Op::Line);
        });
    }
}

fn precedence(part: &Tree<'_>) -> Option<u8> {
    Some(match (part.rule?, part.text) {
        (Rule::operator, "==>") => 0,
        (Rule::operator, "||") => 1,
        (Rule::operator, "&&") => 2,
        (Rule::operator, "+" | "-") => 4,
        (Rule::operator, "*" | "/" | "%") => 5,
        (Rule::operator | Rule::variant_test, _) => COMPARISON,
        _ => return None,
    })
}

/// Whether this is one thing that breaks well inside brackets of its own, so that those around it need not.
fn is_bracketed_already(tree: &Tree<'_>) -> bool {
    use Rule::*;
    match (tree.rule, &tree.children[..]) {
        (Some(struct_literal | list | match_expression | block | closure), _) => true,
        (Some(arguments | test_arguments), [_, only, _])
        | (Some(expression | operand | test_argument), [only])
        | (Some(operand), [Tree { rule: Some(path), .. }, only]) => is_bracketed_already(only),
        _ => false,
    }
}
