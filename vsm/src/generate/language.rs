//! Spells varied texts that a pattern is likely to match.
//!
//! Anchors and word boundaries are ignored, so each text must be checked.

use regex_syntax::hir::{Class, Hir, HirKind};
use vsm_core::types::TextPattern;

/// A class without plain characters gives one of its first so many.
const MAX_OPTIONS: usize = 64;
/// Examples are made of these where the pattern allows.
const PLAIN: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";

pub struct Language(Hir);

impl Language {
    pub fn of(pattern: &TextPattern) -> Option<Self> {
        regex_syntax::parse(pattern.as_str()).ok().map(Self)
    }

    /// Bounds on a text's length in characters.
    pub fn lengths(&self) -> (usize, usize) {
        lengths(&self.0)
    }

    /// Tries to spell a text of `length` characters. Different seeds tend to give different texts.
    pub fn example(&self, length: usize, seed: u64) -> String {
        let mut text = String::new();
        spell(&self.0, length, &mut { seed }, &mut text);
        text
    }
}

fn lengths(hir: &Hir) -> (usize, usize) {
    match hir.kind() {
        HirKind::Empty | HirKind::Look(_) => (0, 0),
        HirKind::Literal(literal) => {
            let length = String::from_utf8_lossy(&literal.0).chars().count();
            (length, length)
        }
        HirKind::Class(_) => (1, 1),
        HirKind::Capture(capture) => lengths(&capture.sub),
        HirKind::Repetition(repetition) => {
            let (min, max) = lengths(&repetition.sub);
            let most = repetition.max.map_or(usize::MAX, |most| most as usize);
            (min.saturating_mul(repetition.min as usize), max.saturating_mul(most))
        }
        HirKind::Concat(parts) => total_lengths(parts),
        HirKind::Alternation(options) => {
            options.iter().map(lengths).fold((usize::MAX, 0), |(a, b), (min, max)| (a.min(min), b.max(max)))
        }
    }
}

fn total_lengths(parts: &[Hir]) -> (usize, usize) {
    parts
        .iter()
        .map(lengths)
        .fold((0, 0), |(a, b), (min, max)| (a.saturating_add(min), b.saturating_add(max)))
}

fn characters(class: &Class) -> Vec<std::ops::RangeInclusive<char>> {
    match class {
        Class::Unicode(class) => class.iter().map(|range| range.start()..=range.end()).collect(),
        Class::Bytes(class) => class.iter().map(|range| range.start().into()..=range.end().into()).collect(),
    }
}

/// Each choice takes one digit off `seed`.
fn spell(hir: &Hir, length: usize, seed: &mut u64, text: &mut String) {
    match hir.kind() {
        HirKind::Empty | HirKind::Look(_) => {}
        HirKind::Literal(literal) => text.push_str(&String::from_utf8_lossy(&literal.0)),
        HirKind::Class(class) => {
            let ranges = characters(class);
            let mut options: Vec<char> =
                PLAIN.chars().filter(|c| ranges.iter().any(|r| r.contains(c))).collect();
            if options.is_empty() {
                options.extend(ranges.into_iter().flatten().take(MAX_OPTIONS));
            }
            text.extend(options.get(choose(seed, options.len())));
        }
        HirKind::Capture(capture) => spell(&capture.sub, length, seed, text),
        HirKind::Repetition(repetition) => {
            let (min, max) = lengths(&repetition.sub);
            let times = length.div_ceil(max.max(1)).max(repetition.min as usize);
            let mut left = length;
            for later in (0..times).rev() {
                let share = left.saturating_sub(min.saturating_mul(later)).min(max);
                spell(&repetition.sub, share, seed, text);
                left -= share;
            }
        }
        HirKind::Concat(parts) => {
            let mut left = length;
            for (index, part) in parts.iter().enumerate() {
                let ((min, max), (rest_min, rest_max)) = (lengths(part), total_lengths(&parts[index + 1..]));
                let most = left.saturating_sub(rest_min).min(max);
                let least = left.saturating_sub(rest_max).max(min).min(most);
                let share = most - choose(seed, (most - least + 1).min(4));
                spell(part, share, seed, text);
                left -= share;
            }
        }
        HirKind::Alternation(options) => {
            let fits = |option: &&Hir| matches!(lengths(option), (min, max) if (min..=max).contains(&length));
            let fitting: Vec<&Hir> = options.iter().filter(fits).collect();
            if let Some(option) = fitting.get(choose(seed, fitting.len())) {
                spell(option, length, seed, text);
            }
        }
    }
}

fn choose(seed: &mut u64, options: usize) -> usize {
    let options = options.max(1) as u64;
    let choice = *seed % options;
    *seed /= options;
    choice as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    fn language(pattern: &str) -> Language {
        Language::of(&TextPattern::new(pattern).unwrap()).unwrap()
    }

    #[test]
    fn lengths_count_characters() {
        assert_eq!(language("é{2}[a-z]?|𝄞").lengths(), (1, 3));
        assert_eq!(language("a+").lengths(), (1, usize::MAX));
    }

    #[test]
    fn examples_have_the_length_asked_for() {
        assert_eq!(language("[A-Z]{2}-[0-9]+").example(6, 0), "AA-000");
        assert_ne!(language("[a-z]+").example(3, 1), language("[a-z]+").example(3, 2));
    }
}
