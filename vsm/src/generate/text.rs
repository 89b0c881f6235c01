//! Text of a length, a format or a pattern.

use super::language::Language;
use vsm_core::time::{format_date, parse_date};
use vsm_core::types::{TextFormat, TextType};

use super::draw::Draw;
use crate::{Error, ErrorKind};

const ATTEMPTS_AT_A_PATTERN: usize = 500;
const LETTERS: &[u8] = b"abcdefghijklmnopqrstuvwxyz";
/// What careless code mishandles.
const AWKWARD: [char; 16] =
    [' ', 'Z', '0', '-', '.', '"', '\'', '\\', '<', '&', '{', '%', '\n', 'é', '字', '𝄞'];

impl Draw<'_> {
    pub fn text(&mut self, allowed: &TextType) -> Result<String, Error> {
        Ok(match &allowed.format {
            None => (0..self.length(allowed.min, allowed.max)).map(|_| self.character()).collect(),
            Some(TextFormat::Email) => format!("{}@{}.example", self.word(), self.word()),
            Some(TextFormat::Url) => format!("https://{}.example/{}", self.word(), self.word()),
            Some(TextFormat::Uuid | TextFormat::LowerCaseUuid) => {
                let digits = format!("{:016x}{:016x}", self.next(), self.next());
                let part = |from: usize, to: usize| &digits[from..to];
                format!("{}-{}-4{}-8{}-{}", part(0, 8), part(8, 12), part(13, 16), part(17, 20), part(20, 32))
            }
            Some(TextFormat::Date) => {
                let day = parse_date("1970-01-01").unwrap_or(0) + self.index(130 * 365) as i64;
                format_date(day).unwrap_or_default()
            }
            Some(TextFormat::Pattern(_)) => self.matching(allowed).ok_or_else(|| {
                let help = "see that the pattern allows that length, or give values through `Source::supply`";
                Error::new(ErrorKind::NoValue, format!("found no `{allowed}`\nhelp: {help}"))
            })?,
        })
    }

    pub fn word(&mut self) -> String {
        (0..=self.index(8)).map(|_| char::from(LETTERS[self.index(LETTERS.len())])).collect()
    }

    fn character(&mut self) -> char {
        match self.index(LETTERS.len() + AWKWARD.len()) {
            index if index < LETTERS.len() => LETTERS[index].into(),
            index => AWKWARD[index - LETTERS.len()],
        }
    }

    fn matching(&mut self, allowed: &TextType) -> Option<String> {
        let language = Language::of(allowed.format.as_ref()?.pattern()?)?;
        let (least, most) = language.lengths();
        let (min, max) = (allowed.min.max(least), allowed.max.min(most));
        if min > max {
            return None;
        }
        (0..ATTEMPTS_AT_A_PATTERN).find_map(|_| {
            let text = language.example(self.length(min, max), self.next());
            if allowed.allows(&text) {
                return Some(text);
            }
            self.unsettle();
            None
        })
    }
}
