//! Turns a stream of layout instructions into lines, in the manner of Oppen's printer.
//!
//! Spaces and line ends are held back until the next text is written. That way none is doubled or left at the end
//! of a line, and a comment can still be added to the line before.

const WIDTH: usize = 100;
const INDENT: &str = "    ";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Op<'text> {
    Text(&'text str),
    /// A comment that stays at the end of the text before it, however long the line gets.
    Remark(&'text str),
    Space,
    /// A line end if the group around it is broken, and else a space.
    Line,
    /// A line end if the group around it is broken, and else nothing.
    SoftLine,
    /// A line end, which breaks every group around it.
    Break,
    BlankLine,
    /// A comma if the group around it is broken.
    TrailingComma,
    /// Begins a group, which is broken unless it fits on the line.
    Begin,
    End,
    Indent,
    Dedent,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Gap {
    #[default]
    Nothing,
    Space,
    Line,
    BlankLine,
}

#[derive(Default)]
struct Page {
    text: String,
    column: usize,
    indent: usize,
    owed: Gap,
    /// The indentation at the last line end that was asked for.
    next_indent: usize,
}

pub fn print(ops: &[Op<'_>]) -> String {
    let mut page = Page::default();
    // For each open group, whether it is on one line.
    let mut groups = Vec::new();
    for (index, &op) in ops.iter().enumerate() {
        let is_flat = groups.last() == Some(&true);
        match op {
            Op::Text(text) => page.write(text),
            Op::Remark(text) => page.text.extend([" ", text]),
            Op::SoftLine | Op::TrailingComma if is_flat => {}
            Op::Line if is_flat => page.owe(Gap::Space),
            Op::Space => page.owe(Gap::Space),
            Op::Line | Op::SoftLine | Op::Break => page.owe(Gap::Line),
            Op::BlankLine => page.owe(Gap::BlankLine),
            Op::TrailingComma => page.write(","),
            Op::Begin => groups.push(is_flat || page.fits(&ops[index + 1..])),
            Op::End => _ = groups.pop(),
            Op::Indent => page.indent += 1,
            Op::Dedent => page.indent -= 1,
        }
    }
    if page.text.is_empty() { page.text } else { page.text + "\n" }
}

impl Page {
    fn owe(&mut self, gap: Gap) {
        self.owed = self.owed.max(gap);
        if gap >= Gap::Line {
            self.next_indent = self.indent;
        }
    }

    fn write(&mut self, text: &str) {
        match std::mem::take(&mut self.owed) {
            _ if self.text.is_empty() => {}
            Gap::Nothing => {}
            Gap::Space => {
                self.text.push(' ');
                self.column += 1;
            }
            gap => {
                self.text.push_str(if gap == Gap::Line { "\n" } else { "\n\n" });
                self.text.push_str(&INDENT.repeat(self.next_indent));
                self.column = self.next_indent * INDENT.len();
            }
        }
        self.text.push_str(text);
        self.column = match text.rsplit_once('\n') {
            Some((_, last)) => last.chars().count(),
            None => self.column + text.chars().count(),
        };
    }

    /// Whether the group that `ops` begin in fits on this line, with what follows it up to the next chance to break.
    fn fits(&self, ops: &[Op<'_>]) -> bool {
        let is_fresh = self.owed >= Gap::Line;
        let mut column = if is_fresh { self.next_indent * INDENT.len() } else { self.column };
        let (mut owes_space, mut open) = (self.owed == Gap::Space, 1_usize);
        for &op in ops {
            match op {
                Op::Text(text) => {
                    let first_line = text.split('\n').next().unwrap_or_default();
                    column += usize::from(std::mem::take(&mut owes_space))
                        + first_line.chars().take(WIDTH + 1).count();
                    if column > WIDTH || first_line.len() < text.len() {
                        return column <= WIDTH && open == 0;
                    }
                }
                Op::Break | Op::BlankLine => return open == 0,
                Op::Line | Op::SoftLine if open == 0 => return true,
                Op::TrailingComma if open == 0 => return column < WIDTH,
                Op::Space | Op::Line => owes_space = true,
                Op::Begin if open > 0 => open += 1,
                Op::End if open > 0 => open -= 1,
                _ => {}
            }
        }
        true
    }
}
