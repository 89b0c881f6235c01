//! Text, its length and its formats.

use std::fmt;
use std::sync::{Arc, LazyLock};

use regex::Regex;

use crate::time;

/// Text of `min` to `max` Unicode scalar values.
#[derive(Clone, Debug)]
pub struct TextType {
    pub min: usize,
    pub max: usize,
    pub format: Option<TextFormat>,
}

#[derive(Clone, Debug)]
pub enum TextFormat {
    Email,
    Url,
    Uuid,
    /// What `Uuid` means in a machine that has one in the keys of an open collection. Otherwise one id in two
    /// spellings would be two keys.
    LowerCaseUuid,
    Date,
    Pattern(Arc<TextPattern>),
}

/// A regular expression that the whole text must match.
#[derive(Debug)]
pub struct TextPattern {
    written: String,
    whole: Regex,
}

impl TextType {
    /// Plain `Text`.
    pub const ANY: Self = Self { min: 0, max: 65_536, format: None };

    /// `Email`, `Url`, `Uuid` or `Date`, with the lengths that the format allows.
    pub fn of_format(format: TextFormat) -> Self {
        let (min, max) = match format {
            TextFormat::Email => (3, 254),
            TextFormat::Url => (3, Self::ANY.max),
            TextFormat::Uuid | TextFormat::LowerCaseUuid => (36, 36),
            TextFormat::Date => (10, 10),
            TextFormat::Pattern(_) => (0, Self::ANY.max),
        };
        Self { min, max, format: Some(format) }
    }

    pub fn allows(&self, text: &str) -> bool {
        // A character takes from one to four bytes, so few texts need counting.
        let surely_fits = self.min <= text.len() / 4 && text.len() <= self.max;
        (surely_fits || (self.min..=self.max).contains(&text.chars().count()))
            && self.format.as_ref().is_none_or(|format| format.allows(text))
    }

    pub fn fits_in(&self, other: &TextType) -> bool {
        other.min <= self.min
            && self.max <= other.max
            && (other.format.is_none() || self.format == other.format)
    }
}

impl TextFormat {
    pub fn allows(&self, text: &str) -> bool {
        match self {
            Self::Date => time::parse_date(text).is_some(),
            _ => self.pattern().is_some_and(|pattern| pattern.matches(text)),
        }
    }

    /// The pattern that defines this format. `Date` has none, since it needs a calendar.
    pub fn pattern(&self) -> Option<&TextPattern> {
        static EMAIL: LazyLock<Option<TextPattern>> = LazyLock::new(|| {
            let label = r"[^\x00-\x2c./:-@\[-`{-\xa0\s]+";
            TextPattern::new(&format!(r#"[^\x00-\x20"(),:;<>@\[-\]\x7f-\xa0\s]+@{label}(\.{label})*"#)).ok()
        });
        static URL: LazyLock<Option<TextPattern>> =
            LazyLock::new(|| TextPattern::new(r#"[A-Za-z][A-Za-z0-9+.-]*:[^\x00-\x20"<>\x7f-\xa0\s]+"#).ok());
        static UUID: LazyLock<Option<TextPattern>> =
            LazyLock::new(|| TextPattern::new("[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}").ok());
        static LOWER_CASE_UUID: LazyLock<Option<TextPattern>> =
            LazyLock::new(|| TextPattern::new("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}").ok());
        match self {
            Self::Email => EMAIL.as_ref(),
            Self::Url => URL.as_ref(),
            Self::Uuid => UUID.as_ref(),
            Self::LowerCaseUuid => LOWER_CASE_UUID.as_ref(),
            Self::Date => None,
            Self::Pattern(pattern) => Some(pattern),
        }
    }
}

/// Two patterns are the same format only if they are the same declaration.
impl PartialEq for TextFormat {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Pattern(a), Self::Pattern(b)) => Arc::ptr_eq(a, b),
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }
}

impl TextPattern {
    pub fn new(written: &str) -> Result<Self, regex::Error> {
        // On its own first, so that `a)|(b` cannot break out of the anchors.
        Regex::new(written)?;
        Ok(Self { written: written.to_owned(), whole: Regex::new(&format!(r"\A(?:{written})\z"))? })
    }

    pub fn matches(&self, text: &str) -> bool {
        self.whole.is_match(text)
    }

    /// The pattern as written, without anchors.
    pub fn as_str(&self) -> &str {
        &self.written
    }
}

impl fmt::Display for TextType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.format {
            Some(TextFormat::Email) => return f.write_str("Email"),
            Some(TextFormat::Url) => return f.write_str("Url"),
            Some(TextFormat::Uuid) => return f.write_str("Uuid"),
            Some(TextFormat::LowerCaseUuid) => return f.write_str("Uuid in lower case"),
            Some(TextFormat::Date) => return f.write_str("Date"),
            Some(TextFormat::Pattern(_)) | None => "Text",
        })?;
        if (self.min, self.max) != (Self::ANY.min, Self::ANY.max) {
            write!(f, "({}..={})", self.min, self.max)?;
        }
        match &self.format {
            Some(TextFormat::Pattern(pattern)) => write!(f, " matching {:?}", pattern.written),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formats_take_what_they_should() {
        let cases = [
            (
                TextFormat::Email,
                ["a.b+c@mail-1.example", "zoë@bücher.example"],
                ["a@", "a b@c", "a@b..c", "a@b@c"],
            ),
            (
                TextFormat::Url,
                ["https://a.example/?q=1#x", "urn:x"],
                ["a.example", "https://a b", "1:x", "a:"],
            ),
            (
                TextFormat::Date,
                ["2024-02-29", "0001-01-01"],
                ["2026-02-29", "2026-1-31", "20260131", "2026-01-3١"],
            ),
        ];
        for (format, good, bad) in cases {
            assert!(good.iter().all(|text| format.allows(text)), "{format:?}");
            assert!(!bad.iter().any(|text| format.allows(text)), "{format:?}");
        }
        assert!(TextFormat::Uuid.allows("123e4567-e89b-12d3-A456-426614174000"));
        assert!(!TextFormat::Uuid.allows("123e4567e89b12d3a456426614174000"));
    }

    #[test]
    fn a_pattern_covers_the_whole_text() {
        let format = TextFormat::Pattern(Arc::new(TextPattern::new("a|bc").unwrap()));
        assert!(format.allows("bc") && !format.allows("ab") && !format.allows("a\n"));
        assert!(TextPattern::new("a)|(b").is_err());
    }
}
