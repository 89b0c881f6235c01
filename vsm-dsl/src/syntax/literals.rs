//! Reads numbers, durations, strings and the expressions that a string interpolates.

use vsm_core::source::string_length;

use super::ast::{Expr, ExprKind, Template, TemplatePart, Text};
use super::node::{Builder, Node, Origin};
use super::{Rule, errors, parse_rule};
use crate::diagnostic::{Code, Diagnostic};
use crate::limits::MAX_DECIMALS;

const DURATION_UNITS: [(&str, i128); 5] =
    [("ms", 1), ("s", 1_000), ("m", 60_000), ("h", 3_600_000), ("d", 86_400_000)];

/// A string's value, with the offset in the parsed text of each of its bytes and of its end.
#[derive(Default)]
struct Unescaped {
    value: String,
    offsets: Vec<usize>,
}

impl Builder<'_> {
    pub fn number(&mut self, node: &Node) -> Option<ExprKind> {
        let span = self.span(node);
        let text = node.text().replace('_', "");
        let radix =
            [("0x", 16), ("0o", 8), ("0b", 2)].into_iter().find(|(prefix, _)| text.starts_with(prefix));
        if let Some(digits) =
            radix.and_then(|(prefix, radix)| i128::from_str_radix(&text[prefix.len()..], radix).ok())
        {
            return Some(ExprKind::Number { digits, decimals: 0 });
        }
        let (figure, unit) =
            text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
        let decimals = figure.split_once('.').map_or(0, |(_, fraction)| fraction.len());
        let Some(decimals) = u8::try_from(decimals).ok().filter(|decimals| *decimals <= MAX_DECIMALS) else {
            let message = format!("this number has more than {MAX_DECIMALS} decimals");
            return self.fail(
                Diagnostic::new(Code::NumberTooLarge, span, message).with_help("write fewer decimals"),
            );
        };
        let scale = DURATION_UNITS.iter().find(|(name, _)| *name == unit).map(|&(_, scale)| scale);
        if scale.is_none() && !unit.is_empty() {
            let error = Diagnostic::new(Code::Syntax, span, format!("`{unit}` is not a unit"));
            return self.fail(
                error.with_help("a duration has one unit, which is `ms`, `s`, `m`, `h` or `d`, as in `90m`"),
            );
        }
        let digits = figure.replace('.', "").parse::<i128>().ok();
        let Some(digits) = digits.and_then(|digits| digits.checked_mul(scale.unwrap_or(1))) else {
            let error = Diagnostic::new(Code::NumberTooLarge, span, "this number does not fit in 128 bits");
            return self.fail(error.with_help("count in a larger unit"));
        };
        let divisor = 10_i128.pow(u32::from(decimals));
        match scale {
            None => Some(ExprKind::Number { digits, decimals }),
            Some(_) if digits % divisor == 0 => Some(ExprKind::Duration { milliseconds: digits / divisor }),
            Some(_) => self.fail(
                Diagnostic::new(Code::Syntax, span, "a duration is a whole number of milliseconds")
                    .with_help("round it"),
            ),
        }
    }

    pub fn text(&mut self, node: &Node) -> Option<Text> {
        Some(Text { value: self.unescape(node)?.value, span: self.span(node) })
    }

    fn unescape(&mut self, node: &Node) -> Option<Unescaped> {
        let literal = node.text();
        let is_raw = literal.starts_with('r');
        let (opening, closing) = (literal.find('"')? + 1, literal.rfind('"')?);
        let end = node.range().start + closing;
        let mut rest = literal.get(opening..closing)?;
        let mut unescaped = Unescaped::default();
        while let Some(first) = rest.chars().next() {
            let offset = end - rest.len();
            let after = &rest[first.len_utf8()..];
            let (character, after) = match first {
                '\\' if !is_raw && after.starts_with('\n') => {
                    rest = after.trim_start();
                    continue;
                }
                '\\' if !is_raw => {
                    let Some(escaped) = escape(after) else {
                        let length = 1 + after.chars().next().map_or(0, char::len_utf8);
                        let message = format!("`{}` is not an escape", &rest[..length]);
                        let error =
                            Diagnostic::new(Code::Syntax, self.origin.span(offset..offset + length), message);
                        return self.fail(
                            error.with_help(r#"write `\\` for a backslash, or use a raw string: `r"\d+"`"#),
                        );
                    };
                    escaped
                }
                _ => (first, after),
            };
            unescaped.value.push(character);
            unescaped.offsets.resize(unescaped.value.len(), offset);
            rest = after;
        }
        unescaped.offsets.push(end);
        Some(unescaped)
    }

    pub fn template(&mut self, node: &Node) -> Option<Template> {
        let span = self.span(node);
        if self.origin.offsets.is_some() {
            let error =
                Diagnostic::new(Code::Syntax, span, "a message cannot be written inside another message");
            return self.fail(error.with_help("only an expression goes between `{` and `}`"));
        }
        let Unescaped { value, offsets } = self.unescape(node)?;
        let (mut parts, mut text, mut rest) = (Vec::new(), String::new(), value.as_str());
        while let Some(brace) = rest.find(['{', '}']) {
            text.push_str(&rest[..brace]);
            rest = &rest[brace..];
            if rest.starts_with("{{") || rest.starts_with("}}") {
                text.push_str(&rest[..1]);
                rest = &rest[2..];
                continue;
            }
            let offsets = &offsets[value.len() - rest.len()..];
            let Some(close) = closing_brace(rest) else {
                let (brace, span) = (&rest[..1], self.origin.span(offsets[0]..offsets[1]));
                let error = Diagnostic::new(Code::Syntax, span, format!("this `{brace}` has no partner"));
                return self.fail(
                    error.with_help(format!("write `{brace}{brace}` for a brace, or `{{name}}` for a value")),
                );
            };
            parts.extend((!text.is_empty()).then(|| TemplatePart::Text(std::mem::take(&mut text))));
            parts.push(TemplatePart::Value(self.hole(&rest[1..close], &offsets[1..=close])?));
            rest = &rest[close + 1..];
        }
        text.push_str(rest);
        parts.extend((!text.is_empty()).then_some(TemplatePart::Text(text)));
        Some(Template { parts, span })
    }

    fn hole(&mut self, text: &str, offsets: &[usize]) -> Option<Expr> {
        let origin = Origin { file: self.origin.file, offsets: Some(offsets) };
        let root = match parse_rule(Rule::hole, text, origin.span(0..text.len())) {
            Ok(root) => root,
            Err(diagnostic) => return self.fail(*diagnostic),
        };
        if let Some(error) = errors::find(&root, &origin).diagnostics.into_iter().next() {
            return self.fail(error);
        }
        let mut builder = Builder::new(origin, &[]);
        let expr = builder.expression_in(&root);
        self.diagnostics.append(&mut builder.diagnostics);
        expr
    }
}

/// Reads the escape that follows a backslash, and gives the text after it too.
fn escape(text: &str) -> Option<(char, &str)> {
    let (letter, rest) = text.split_at_checked(1)?;
    let from_hex = |digits: &str| char::from_u32(u32::from_str_radix(digits, 16).ok()?);
    let character = match letter {
        "n" => '\n',
        "r" => '\r',
        "t" => '\t',
        "0" => '\0',
        "\\" | "\"" | "'" => letter.chars().next()?,
        "x" => {
            let (digits, rest) = rest.split_at_checked(2)?;
            return Some((from_hex(digits).filter(char::is_ascii)?, rest));
        }
        "u" => {
            let (digits, rest) = rest.strip_prefix('{')?.split_once('}')?;
            return Some((from_hex(digits)?, rest));
        }
        _ => return None,
    };
    Some((character, rest))
}

/// The offset of the `}` that closes the `{` at the start of `text`.
fn closing_brace(text: &str) -> Option<usize> {
    let (mut depth, mut at) = (0_usize, 0);
    loop {
        match text.as_bytes().get(at)? {
            b'{' => depth += 1,
            b'}' if depth == 1 => return Some(at),
            b'}' => depth = depth.checked_sub(1)?,
            b'"' => at += string_length(&text[at..])? - 1,
            _ => {}
        }
        at += 1;
    }
}
