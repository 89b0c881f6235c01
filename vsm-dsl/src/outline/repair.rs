//! Repairs a half-typed text so that it parses, and parses the expressions inside its messages.

use crate::files::with_plain_line_ends;
use crate::syntax::tree::Tree;
use crate::syntax::{self, Rule, Scanned};

/// Each repair reads the whole text again.
const MAX_REPAIRS: usize = 8;

/// Blanks the rest of each line on which a quote or comment opens for good, since that would hide every item.
pub fn closed(text: &str) -> String {
    let mut text = with_plain_line_ends(text);
    for _ in 0..MAX_REPAIRS {
        let Some(start) = syntax::unclosed(&text) else { break };
        let length = text[start..].find('\n').unwrap_or(text.len() - start);
        text.replace_range(start..start + length, &" ".repeat(length));
    }
    text
}

/// Like [`syntax::with_tree`], with each `{expression}` of a message as a child of its string.
pub fn with_tree(text: &str, read: impl FnOnce(&Tree<'_>, &Scanned)) {
    syntax::with_tree(text, |tree, scanned| read(&with_holes(tree, false), scanned));
}

/// `is_message` says that the tree is a message, or the arguments of a `format`.
fn with_holes<'t>(tree: &Tree<'t>, is_message: bool) -> Tree<'t> {
    use Rule::{
        arguments, attribute_argument, confirm_clause, confirm_statement, expression, let_statement, operand,
        require_clause, string,
    };
    let children = match tree.rule {
        Some(string) if is_message => holes(tree),
        _ => {
            let mut previous = "";
            let each = tree.children.iter().map(|child| {
                let is_format = std::mem::replace(&mut previous, child.text) == "format";
                let is_message = match (tree.rule, child.rule) {
                    (
                        Some(
                            require_clause | let_statement | confirm_statement | confirm_clause
                            | attribute_argument,
                        ),
                        rule,
                    ) => rule == Some(string),
                    (_, Some(arguments)) => is_format,
                    (_, rule) => is_message && matches!(rule, Some(expression | operand | string)),
                };
                with_holes(child, is_message)
            });
            each.collect()
        }
    };
    Tree { rule: tree.rule, range: tree.range.clone(), text: tree.text, children }
}

fn holes<'t>(string: &Tree<'t>) -> Vec<Tree<'t>> {
    let (mut holes, mut rest) = (Vec::new(), string.text);
    while let Some((_, after)) = rest.split_once('{') {
        rest = after.strip_prefix('{').unwrap_or_else(|| {
            let (inside, outside) = after.split_at(after.find(['}', '"']).unwrap_or(after.len()));
            let offset = string.range.start + string.text.len() - after.len();
            holes.extend(syntax::hole_tree(inside).map(|hole| shifted(hole, offset)));
            outside
        });
    }
    holes
}

fn shifted(tree: Tree<'_>, offset: usize) -> Tree<'_> {
    let children = tree.children.into_iter().map(|child| shifted(child, offset)).collect();
    Tree { range: tree.range.start + offset..tree.range.end + offset, children, ..tree }
}
