//! Groups the characters that some patterns cannot tell apart, and gives each group one byte.
//!
//! An automaton over these bytes takes one step for each character, and `\w` costs it no more than `[a-z]`.

use regex_syntax::hir::{
    Class, ClassBytes, ClassBytesRange, ClassUnicode, ClassUnicodeRange, Hir, HirKind, Look, Repetition,
};

/// Examples are made of these where they can be.
const PLAIN: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-/@:";

pub struct Alphabet(pub Vec<Symbol>);

pub struct Symbol {
    pub byte: u8,
    members: ClassUnicode,
}

impl Alphabet {
    /// `None` if there are more groups than bytes.
    pub fn of(patterns: &[Hir]) -> Option<Self> {
        let mut sets = Vec::new();
        patterns.iter().for_each(|pattern| gather(pattern, &mut sets));
        let has_looks = patterns.iter().any(|pattern| {
            pattern.properties().look_set().iter().any(|look| !matches!(look, Look::Start | Look::End))
        });
        let word = regex_syntax::parse(r"\w").ok().and_then(|word| characters(&word)).filter(|_| has_looks);
        sets.extend(word.iter().flat_map(|word| [word.clone(), only('\n'), only('\r')]));
        sets.sort_by(|a, b| a.ranges().cmp(b.ranges()));
        sets.dedup();

        let mut groups = vec![ClassUnicode::new([ClassUnicodeRange::new('\0', char::MAX)])];
        for set in &sets {
            let halves = groups.into_iter().flat_map(|group| {
                let (mut inside, mut outside) = (group.clone(), group);
                inside.intersect(set);
                outside.difference(set);
                [inside, outside]
            });
            groups = halves.filter(|half| !half.ranges().is_empty()).collect();
            if groups.len() > 256 {
                return None;
            }
        }

        // The automaton judges `\b` and the ends of lines by the byte, so each group needs a byte of its own kind.
        let mut free: Vec<u8> = (0..=u8::MAX).rev().collect();
        let symbol = |members: ClassUnicode| {
            let first = members.ranges().first()?.start();
            let is_alike = |&byte: &u8| match (&word, first) {
                (None, _) => true,
                (_, '\n' | '\r') => char::from(byte) == first,
                (Some(word), _) => {
                    !b"\n\r".contains(&byte) && regex_syntax::is_word_byte(byte) == has(word, first)
                }
            };
            Some(Symbol { byte: free.remove(free.iter().rposition(is_alike)?), members })
        };
        groups.into_iter().map(symbol).collect::<Option<_>>().map(Self)
    }

    /// The pattern over this alphabet's bytes. `None` if it has an ASCII word boundary, which the bytes do not keep.
    pub fn translate(&self, pattern: &Hir) -> Option<Hir> {
        let each = |parts: &[Hir]| parts.iter().map(|part| self.translate(part)).collect::<Option<Vec<_>>>();
        Some(match pattern.kind() {
            HirKind::Empty => Hir::empty(),
            HirKind::Literal(literal) => {
                Hir::concat(str::from_utf8(&literal.0).ok()?.chars().map(|c| self.bytes(&only(c))).collect())
            }
            HirKind::Class(_) => self.bytes(&characters(pattern)?),
            HirKind::Look(look) => Hir::look(match look {
                Look::Start | Look::End | Look::StartLF | Look::EndLF | Look::StartCRLF | Look::EndCRLF => {
                    *look
                }
                Look::WordUnicode => Look::WordAscii,
                Look::WordUnicodeNegate => Look::WordAsciiNegate,
                Look::WordStartUnicode => Look::WordStartAscii,
                Look::WordEndUnicode => Look::WordEndAscii,
                Look::WordStartHalfUnicode => Look::WordStartHalfAscii,
                Look::WordEndHalfUnicode => Look::WordEndHalfAscii,
                _ => return None,
            }),
            HirKind::Repetition(repetition) => {
                Hir::repetition(Repetition { sub: Box::new(self.translate(&repetition.sub)?), ..*repetition })
            }
            HirKind::Capture(capture) => self.translate(&capture.sub)?,
            HirKind::Concat(parts) => Hir::concat(each(parts)?),
            HirKind::Alternation(options) => Hir::alternation(each(options)?),
        })
    }

    fn bytes(&self, set: &ClassUnicode) -> Hir {
        let inside = self.0.iter().filter(|symbol| symbol.characters().take(1).all(|first| has(set, first)));
        Hir::class(Class::Bytes(ClassBytes::new(inside.map(|it| ClassBytesRange::new(it.byte, it.byte)))))
    }

    /// The position of the character's symbol.
    pub fn position(&self, character: char) -> usize {
        self.0.iter().position(|symbol| has(&symbol.members, character)).unwrap_or_default()
    }

    /// At least `count` characters of each symbol that has so many, with its position. The plainest come first.
    pub fn examples(&self, count: usize) -> Vec<(char, usize)> {
        let mut all: Vec<_> = PLAIN.chars().map(|c| (c, self.position(c))).collect();
        for is_control in [false, true] {
            for (position, symbol) in self.0.iter().enumerate() {
                let others = symbol.characters().filter(|&c| !PLAIN.contains(c)).take(count + 65);
                all.extend(others.filter(|c| c.is_control() == is_control).map(|c| (c, position)));
            }
        }
        all
    }
}

impl Symbol {
    pub fn characters(&self) -> impl Iterator<Item = char> {
        self.members.iter().flat_map(|range| range.start()..=range.end())
    }
}

fn gather(pattern: &Hir, sets: &mut Vec<ClassUnicode>) {
    if let HirKind::Literal(literal) = pattern.kind() {
        sets.extend(String::from_utf8_lossy(&literal.0).chars().map(only));
    }
    sets.extend(characters(pattern));
    pattern.kind().subs().iter().for_each(|part| gather(part, sets));
}

fn characters(pattern: &Hir) -> Option<ClassUnicode> {
    match pattern.kind() {
        HirKind::Class(Class::Unicode(class)) => Some(class.clone()),
        HirKind::Class(Class::Bytes(class)) => class.to_unicode_class(),
        _ => None,
    }
}

fn only(character: char) -> ClassUnicode {
    ClassUnicode::new([ClassUnicodeRange::new(character, character)])
}

fn has(set: &ClassUnicode, character: char) -> bool {
    let after = set.ranges().partition_point(|range| range.end() < character);
    set.ranges().get(after).is_some_and(|range| range.start() <= character)
}
