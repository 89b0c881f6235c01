//! Puts comments and blank lines back between the tokens that they stood between.

use super::layout::Layout;
use super::printer::Op;

/// Where the blank lines in a gap are kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Blanks {
    Nowhere,
    /// The gap follows an opening bracket.
    AfterComments,
    Everywhere,
}

impl Layout<'_> {
    /// Lays out the comments that remain before `offset`, and says where blank lines are kept after them.
    pub fn comments_before(&mut self, offset: usize, mut blanks: Blanks) -> Blanks {
        while let Some(range) =
            self.comments.split_first().map(|(first, _)| first).filter(|it| it.start < offset)
        {
            self.comments = &self.comments[1..];
            let comment = self.source[range.clone()].trim_end();
            let (before, after) = (&self.source[..range.start], &self.source[range.end..]);
            let ends_line = comment.starts_with("//") || leading_space(after).contains('\n');
            // A doc comment belongs to what follows it, so it never joins the line before.
            let is_doc = comment.starts_with("///") && !comment.starts_with("////");
            let follows_text = !trailing_space(before).contains('\n') && !is_doc && self.has_text;
            if ends_line && follows_text && !self.has_remark_on_line() {
                self.ops.extend([Op::Remark(comment), Op::Break]);
                continue;
            }
            self.blank_line_before(range.start, blanks);
            if blanks == Blanks::AfterComments {
                blanks = Blanks::Everywhere;
            }
            if ends_line {
                self.ops.extend([Op::Break, Op::Text(comment), Op::Break]);
            } else {
                let is_tight = after.trim_start().starts_with([',', ';', ')', ']']);
                self.ops.extend((!before.trim_end().ends_with(['(', '['])).then_some(Op::Space));
                self.ops.push(Op::Text(comment));
                self.ops.extend((!is_tight).then_some(Op::Space));
            }
            self.has_text = true;
        }
        blanks
    }

    /// Whether the last thing written is a comment that ends its line, as it is where a comma has been dropped.
    fn has_remark_on_line(&self) -> bool {
        let last = self.ops.iter().rev().find(|op| matches!(op, Op::Text(_) | Op::Remark(_)));
        matches!(last, Some(Op::Remark(_))) || matches!(last, Some(Op::Text(text)) if text.starts_with("//"))
    }

    pub fn blank_line_before(&mut self, offset: usize, blanks: Blanks) {
        if blanks == Blanks::Everywhere
            && trailing_space(&self.source[..offset]).matches('\n').nth(1).is_some()
        {
            self.ops.push(Op::BlankLine);
        }
    }

    pub fn has_comment_before(&self, offset: usize) -> bool {
        self.comments.first().is_some_and(|comment| comment.start < offset)
    }

    pub fn is_line_end(&self, offset: usize) -> bool {
        leading_space(&self.source[offset..]).contains('\n')
    }
}

fn leading_space(text: &str) -> &str {
    &text[..text.len() - text.trim_start().len()]
}

fn trailing_space(text: &str) -> &str {
    &text[text.trim_end().len()..]
}
