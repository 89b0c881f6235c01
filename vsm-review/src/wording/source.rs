//! The tokens and items of a machine's text. The text has compiled, so nothing here can fail.

use vsm_core::show::visible;
use vsm_core::source::{block_comment_length, string_length};
use vsm_core::{Machine, Span};

/// Within an item, these alone can follow a closing brace and be words.
const CONTINUATIONS: [&str; 8] = ["else", "is", "in", "needs", "require", "spends", "then", "where"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Word,
    Text,
    Doc,
    Comment,
    Space,
    Sign,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'t> {
    pub kind: Kind,
    pub text: &'t str,
    pub start: usize,
}

/// One declaration, with its doc comments and attributes.
#[derive(Clone, Debug)]
pub struct Item<'m> {
    /// `state`, `transition` and so on.
    pub keyword: &'m str,
    /// Of `start`, its keyword.
    pub name: &'m str,
    pub span: Span,
    pub text: &'m str,
}

/// Every byte of `text` is in exactly one token.
pub fn tokens(text: &str) -> impl Iterator<Item = Token<'_>> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let (kind, length) = first_token(&text[start..])?;
        let token = Token { kind, text: &text[start..start + length], start };
        start += length;
        Some(token)
    })
}

fn first_token(text: &str) -> Option<(Kind, usize)> {
    let first = text.chars().next()?;
    let until = |ends: fn(char) -> bool| text.find(ends).unwrap_or(text.len());
    Some(if text.starts_with("//") {
        let is_doc = text.starts_with("///") && !text.starts_with("////");
        (if is_doc { Kind::Doc } else { Kind::Comment }, until(|c| c == '\n'))
    } else if text.starts_with("/*") {
        (Kind::Comment, block_comment_length(text).unwrap_or(text.len()))
    } else if first == '"' || (first == 'r' && text[1..].trim_start_matches('#').starts_with('"')) {
        (Kind::Text, string_length(text).unwrap_or(text.len()))
    } else if first.is_whitespace() {
        (Kind::Space, until(|c| !c.is_whitespace()))
    } else if is_in_word(first) {
        (Kind::Word, until(|c| !is_in_word(c)))
    } else {
        (Kind::Sign, first.len_utf8())
    })
}

/// Every sign of the language is ASCII.
fn is_in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || !(c.is_ascii() || c.is_whitespace())
}

/// Everything in `text` that could be a name, even inside a message's `{…}`.
pub fn names(text: &str) -> impl Iterator<Item = String> {
    tokens(text).flat_map(|token| match token.kind {
        Kind::Word => vec![token.text.to_owned()],
        Kind::Text => {
            let text =
                if token.text.starts_with('r') { token.text.to_owned() } else { unescaped(token.text) };
            let words = text.split('{').skip(1).flat_map(|part| part.split(|c| !is_in_word(c)));
            words.filter(|word| !word.is_empty()).map(str::to_owned).collect()
        }
        _ => Vec::new(),
    })
}

/// Escapes are read before a message's `{…}`, so they can spell, join or part names. Control characters become spaces.
fn unescaped(mut text: &str) -> String {
    let mut plain = String::new();
    while let Some((before, escape)) = text.split_once('\\') {
        plain.push_str(before);
        let Some((letter, rest)) = escape.split_at_checked(1) else { break };
        let code = match letter {
            "x" => rest.split_at_checked(2),
            "u" => rest.trim_start_matches('{').split_once('}'),
            _ => None,
        };
        text = match code {
            Some((digits, rest)) => {
                plain.extend(u32::from_str_radix(digits, 16).ok().and_then(char::from_u32));
                rest
            }
            None if matches!(letter, "\n" | "\r") => rest.trim_start(),
            None => {
                plain.push(' ');
                rest
            }
        };
    }
    plain + text
}

/// The text under `span` on one line, without comments.
pub fn quote(machine: &Machine, span: Span) -> String {
    let mut line = String::new();
    for token in tokens(machine.sources.text(span)) {
        match token.kind {
            Kind::Doc | Kind::Comment | Kind::Space if line.ends_with(' ') => {}
            Kind::Doc | Kind::Comment | Kind::Space => line.push(' '),
            _ => line.push_str(token.text),
        }
    }
    visible(line.trim().trim_end_matches(';').trim_end())
}

/// Whether `word` comes next after the expression at `span`.
pub fn is_followed_by(machine: &Machine, span: Span, word: &str) -> bool {
    let mut rest = tokens(&machine.sources.files[span.file as usize].text[span.end as usize..]);
    rest.find(|token| !matches!(token.kind, Kind::Space | Kind::Comment))
        .is_some_and(|token| token.text == word)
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

/// The declarations of the machine's file and of its libraries, without `use`s and tests.
pub fn items(machine: &Machine) -> Vec<Item<'_>> {
    let mut items = Vec::new();
    for (file, source) in machine.sources.files.iter().enumerate() {
        let code: Vec<_> =
            tokens(&source.text).filter(|token| !matches!(token.kind, Kind::Space | Kind::Comment)).collect();
        let (mut depth, mut first, mut words) = (0_usize, 0, Vec::new());
        for (index, token) in code.iter().enumerate() {
            match token.text {
                "(" | "[" | "{" => depth += 1,
                ")" | "]" | "}" => depth = depth.saturating_sub(1),
                word if depth == 0 && token.kind == Kind::Word && (word != "final" || !words.is_empty()) => {
                    words.push(word);
                }
                _ => {}
            }
            if depth > 0 || !ends_item(token, &code[index + 1..]) {
                continue;
            }
            let (start, end) = (code[first].start, token.start + token.text.len());
            let span = Span { file: file as u32, start: start as u32, end: end as u32 };
            match words[..] {
                ["use" | "test", ..] => {}
                [keyword @ "start", ..] => items.push(Item {
                    keyword: "transition",
                    name: keyword,
                    span,
                    text: &source.text[start..end],
                }),
                [keyword, name, ..] => {
                    items.push(Item { keyword, name, span, text: &source.text[start..end] })
                }
                _ => {}
            }
            first = index + 1;
            words.clear();
        }
    }
    items
}

fn ends_item(token: &Token<'_>, rest: &[Token<'_>]) -> bool {
    let next = rest.iter().find(|next| next.kind != Kind::Doc);
    let begins_item = next.is_none_or(|next| {
        next.text == "#" || (next.kind == Kind::Word && !CONTINUATIONS.contains(&next.text))
    });
    token.text == ";" || (token.text == "}" && begins_item)
}

impl Item<'_> {
    /// Names it among the items of a machine, as `state:Open` does.
    pub fn key(&self) -> String {
        key(self.keyword, self.name)
    }
}

pub fn key(keyword: &str, name: &str) -> String {
    let kind = if matches!(keyword, "enum" | "struct") { "type" } else { keyword };
    format!("{kind}:{name}")
}
