//! The formatter. It moves tokens and comments about, and adds or drops only what the grammar leaves optional.

mod comments;
mod expressions;
mod layout;
mod printer;

use vsm_core::Span;

use crate::diagnostic::{Code, Diagnostic};
use crate::files::with_plain_line_ends;
use crate::limits::MAX_FILE_BYTES;
use crate::syntax::{self, tree::Tree};

/// A comment in an odd place can settle only once the lines around it have.
const MAX_PASSES: usize = 4;

/// The text of one file in the standard layout, or its syntax errors, whose spans are those of a compilation.
///
/// A byte-order mark stays, and so do `\r\n` line ends if the first line has one.
pub fn format(text: &str) -> Result<String, Vec<Diagnostic>> {
    let whole = |code, message: &str, help: &str| {
        vec![Diagnostic::new(code, Span::default(), message).with_help(help)]
    };
    let too_large = |message| whole(Code::FileTooLarge, message, "move some of it into a library");
    if text.len() > MAX_FILE_BYTES {
        return Err(too_large("this file is larger than 4 MiB"));
    }
    stacker::grow(crate::STACK_BYTES, || {
        let mut current = with_plain_line_ends(text);
        let (mut next, content) = pass(&current)?;
        for _ in 0..MAX_PASSES {
            if next == current {
                break;
            }
            if next.len() > MAX_FILE_BYTES {
                return Err(too_large("this file would be larger than 4 MiB once formatted"));
            }
            current = next;
            next =
                pass(&current).ok().filter(|(_, again)| *again == content).map(|(text, _)| text).ok_or_else(
                    || {
                        let message = "formatting would change what this file says, which is a defect in vsm";
                        whole(Code::Syntax, message, "the file is left as it is")
                    },
                )?;
        }
        if text.split_once('\n').is_some_and(|(first, _)| first.ends_with('\r')) {
            current = current.replace('\n', "\r\n");
        }
        Ok(if text.starts_with('\u{feff}') { format!("\u{feff}{current}") } else { current })
    })
}

/// All that laying a text out must keep.
#[derive(PartialEq)]
struct Content {
    tokens: String,
    comments: Vec<String>,
}

/// The text laid out, and its content before that.
fn pass(text: &str) -> Result<(String, Content), Vec<Diagnostic>> {
    let errors = syntax::parse(0, text).diagnostics;
    let laid_out = |tree: &Tree<'_>, scanned: &syntax::Scanned| {
        let mut tokens = String::new();
        tree.children.iter().fold(0, |mut done, item| {
            item.write_tokens(&mut tokens, &mut done, &scanned.docs);
            done
        });
        let comments =
            scanned.comments.iter().map(|range| text[range.clone()].trim_end().to_owned()).collect();
        (printer::print(&layout::lay_out(text, tree, &scanned.comments)), Content { tokens, comments })
    };
    errors.is_empty().then(|| syntax::with_tree(text, laid_out)).flatten().ok_or(errors)
}
