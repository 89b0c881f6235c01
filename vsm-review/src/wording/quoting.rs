//! Quotes a machine's text, by the tokens that the compiler recorded.

use vsm_core::model::{Item, TokenKind};
use vsm_core::show::visible;
use vsm_core::{Machine, Span};

/// All the text under `span`, in pieces. What lies between two tokens is a piece without a kind.
pub fn pieces(machine: &Machine, span: Span) -> Vec<(Option<TokenKind>, &str)> {
    let (mut pieces, mut start) = (Vec::new(), span.start);
    for token in machine.syntax.tokens_in(span) {
        pieces.push((None, machine.sources.text(Span { start, end: token.span.start, ..span })));
        pieces.push((Some(token.kind), machine.sources.text(token.span)));
        start = token.span.end;
    }
    pieces.push((None, machine.sources.text(Span { start, ..span })));
    pieces
}

/// The text under `span` on one line, without comments.
pub fn quote(machine: &Machine, span: Span) -> String {
    let mut line = String::new();
    for (kind, text) in pieces(machine, span) {
        let gap = match kind {
            Some(TokenKind::Code | TokenKind::String) => {
                line.push_str(text);
                continue;
            }
            Some(TokenKind::Comment | TokenKind::DocComment) => " ",
            None => text,
        };
        for character in gap.chars().map(|c| if c.is_whitespace() { ' ' } else { c }) {
            line.extend((character != ' ' || !line.ends_with(' ')).then_some(character));
        }
    }
    visible(line.trim().trim_end_matches(';').trim_end())
}

/// The tokens under `span`, without comments. They are equal for texts that differ only in layout.
pub fn code(machine: &Machine, span: Span) -> impl Iterator<Item = Span> {
    let tokens = machine.syntax.tokens_in(span);
    tokens.filter(|token| matches!(token.kind, TokenKind::Code | TokenKind::String)).map(|token| token.span)
}

/// Whether `word` comes next after the expression at `span`.
pub fn is_followed_by(machine: &Machine, span: Span, word: &str) -> bool {
    let next = code(machine, Span { start: span.end, end: u32::MAX, ..span }).next();
    next.is_some_and(|token| machine.sources.text(token) == word)
}

/// Whether the statement at `span` is written with `=` or `+=`, and not as a method's call. The compiler may turn
/// either into the other.
pub fn is_assignment(machine: &Machine, span: Span) -> bool {
    let pieces =
        pieces(machine, span).into_iter().filter(|(kind, _)| matches!(kind, None | Some(TokenKind::Code)));
    let mut depth = 0;
    pieces.flat_map(|(_, text)| text.chars()).any(|character| {
        depth += i32::from(matches!(character, '(' | '[')) - i32::from(matches!(character, ')' | ']'));
        character == '=' && depth == 0
    })
}

/// The `//` comment right above the clause whose condition is at `span`, if the clause begins its line.
pub fn remark(machine: &Machine, span: Span) -> Option<String> {
    let mut lines =
        machine.sources.files[span.file as usize].text[..span.start as usize].rsplit('\n').map(str::trim);
    lines.next().filter(|own| matches!(*own, "needs" | "spends"))?;
    let mut comments: Vec<_> = lines.map_while(|line| line.strip_prefix("//")).map(str::trim).collect();
    comments.reverse();
    (!comments.is_empty()).then(|| visible(&comments.join(" ")))
}

/// The words of a sentence that may be names. Between quotation marks, only what follows a `{` counts.
pub fn names(sentence: &str) -> Vec<String> {
    let sentence = sentence.replace("\\\"", " ");
    let parts = sentence.split('"').enumerate().map(|(position, part)| match position % 2 {
        0 => part,
        _ => part.split_once('{').map_or("", |(_, values)| values),
    });
    parts.flat_map(|part| part.split(|c| !is_in_name(c))).map(str::to_owned).collect()
}

pub fn is_in_name(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// Names an item among those of a machine, as `state:Open` does.
pub fn key(keyword: &str, name: &str) -> String {
    let kind = if matches!(keyword, "enum" | "struct") { "type" } else { keyword };
    format!("{kind}:{name}")
}

pub fn key_of(item: &Item) -> String {
    key(item.kind, &item.name)
}
