//! Sorts all texts into classes by which of some patterns they match, and counts each class's texts by length.
//!
//! The prover trusts the classes and their counts. `regex-automata` builds the automaton.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;

use regex_automata::dfa::{Automaton as _, StartKind, dense};
use regex_automata::nfa::thompson::{self, WhichCaptures};
use regex_automata::util::start;
use regex_automata::{Anchored, MatchKind};
use regex_syntax::hir::{Hir, Look};

use super::alphabet::Alphabet;

/// A count that stands for this many texts or more.
pub const MANY: u8 = 65;
const MAX_STATES: usize = 20_000;
const MAX_BYTES: usize = 4 << 20;
/// The transitions followed while counting.
const MAX_WORK: usize = 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Undecidable {
    #[error("its automaton is too large")]
    TooLarge,
    #[error("it has an ASCII word boundary")]
    AsciiBoundary,
}

pub struct Automaton {
    alphabet: Alphabet,
    /// For each state and symbol, the next state. The first state is the start.
    next: Vec<Vec<usize>>,
    /// For each state, the class of the texts that end there.
    class_of: Vec<usize>,
    /// None is empty.
    pub classes: Vec<Class>,
}

pub struct Class {
    /// The positions of the patterns that its texts match.
    pub patterns: Vec<usize>,
    pub counts: Counts,
}

/// How many texts there are of each length, up to [`MANY`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Counts {
    /// From length 0 on.
    pub first: Vec<u8>,
    /// For the lengths after those, over and over. Never empty.
    pub repeating: Vec<u8>,
}

impl Automaton {
    /// Each pattern must be valid, and is to cover the whole text.
    pub fn new(patterns: &[&str]) -> Result<Self, Undecidable> {
        let parsed: Option<Vec<Hir>> = patterns.iter().map(|it| regex_syntax::parse(it).ok()).collect();
        let parsed = parsed.ok_or(Undecidable::TooLarge)?;
        let alphabet = Alphabet::of(&parsed).ok_or(Undecidable::TooLarge)?;
        let whole = |pattern| Some(Hir::concat(vec![alphabet.translate(pattern)?, Hir::look(Look::End)]));
        let translated: Option<Vec<Hir>> = parsed.iter().map(whole).collect();
        let dfa = determinise(&translated.ok_or(Undecidable::AsciiBoundary)?).ok_or(Undecidable::TooLarge)?;

        let start = dfa.start_state(&start::Config::new().anchored(Anchored::Yes));
        let (mut states, mut matched) = (Numbering::default(), Numbering::default());
        states.number(start.map_err(|_| Undecidable::TooLarge)?);
        let (mut next, mut class_of) = (Vec::new(), Vec::new());
        while let Some(&state) = states.all.get(next.len()) {
            if next.len() == MAX_STATES {
                return Err(Undecidable::TooLarge);
            }
            next.push(alphabet.0.iter().map(|it| states.number(dfa.next_state(state, it.byte))).collect());
            let end = dfa.next_eoi_state(state);
            let count = if dfa.is_match_state(end) { dfa.match_len(end) } else { 0 };
            let mut patterns: Vec<usize> =
                (0..count).map(|at| dfa.match_pattern(end, at).as_usize()).collect();
            patterns.sort_unstable();
            class_of.push(matched.number(patterns));
        }

        let mut automaton = Self { alphabet, next, class_of, classes: Vec::new() };
        let counts = automaton.count(matched.all.len()).ok_or(Undecidable::TooLarge)?;
        let classes = matched.all.into_iter().zip(counts);
        automaton.classes = classes.map(|(patterns, counts)| Class { patterns, counts }).collect();
        Ok(automaton)
    }

    /// The position of the text's class.
    pub fn class_of(&self, text: &str) -> usize {
        self.class_of[text.chars().fold(0, |state, c| self.next[state][self.alphabet.position(c)])]
    }

    /// Follows how many texts of each length lead to each state. The counts are capped, so they must repeat.
    fn count(&self, classes: usize) -> Option<Vec<Counts>> {
        let cap = |count: usize| count.min(MANY.into());
        let sizes: Vec<usize> =
            self.alphabet.0.iter().map(|it| it.characters().take(MANY.into()).count()).collect();
        let edges = self.next.iter().map(|targets| {
            let mut merged = BTreeMap::<usize, usize>::new();
            targets.iter().zip(&sizes).for_each(|(&target, size)| *merged.entry(target).or_default() += size);
            merged
        });
        let (edges, mut work) = (edges.collect::<Vec<_>>(), 0);
        let (by_length, repeats_from) = until_repeat(BTreeMap::from([(0, 1)]), |reached| {
            let mut further = BTreeMap::new();
            for (&state, &count) in reached {
                work += edges[state].len().max(classes / reached.len());
                for (&target, size) in &edges[state] {
                    let total: &mut usize = further.entry(target).or_default();
                    *total = cap(*total + count * size);
                }
            }
            (work <= MAX_WORK).then_some(further)
        })?;
        let mut counts = vec![vec![0; by_length.len()]; classes];
        for (length, reached) in by_length.iter().enumerate() {
            for (&state, count) in reached {
                let total: &mut u8 = &mut counts[self.class_of[state]][length];
                *total = cap(usize::from(*total) + count) as u8;
            }
        }
        Some(counts.into_iter().map(|counts| Counts::shortest(counts, repeats_from)).collect())
    }

    /// Different texts of one class and length, the plainest first. There are as many as [`Counts`] says, at least.
    pub fn examples(&self, class: usize, length: usize) -> impl Iterator<Item = String> {
        // For each number of characters that are left, the states from which they can lead into the class.
        let ends: Vec<bool> = self.class_of.iter().map(|&own| own == class).collect();
        let mut rounds = 0..length;
        let (hopeful, repeats_from) = until_repeat(ends, |later| {
            let earlier = self.next.iter().map(|targets| targets.iter().any(|&target| later[target]));
            Some(if rounds.next().is_some() { earlier.collect() } else { later.clone() })
        })
        .unwrap_or_default();
        let is_hopeful = move |state: usize, left: usize| {
            let wrapped = |past: usize| repeats_from + past % (hopeful.len() - repeats_from);
            hopeful[left.checked_sub(repeats_from).map_or(left, wrapped)][state]
        };

        let letters = self.alphabet.examples(MANY.into());
        // Each letter of the text by its position in `letters`, with the state before it.
        let (mut spelt, mut resume) = (Vec::<(usize, usize)>::new(), is_hopeful(0, length).then_some((0, 0)));
        std::iter::from_fn(move || {
            let (mut from, mut state) = resume?;
            while spelt.len() < length {
                let fits =
                    |&at: &usize| is_hopeful(self.next[state][letters[at].1], length - spelt.len() - 1);
                (from, state) = match (from..letters.len()).find(fits) {
                    Some(at) => {
                        spelt.push((at, state));
                        (0, self.next[state][letters[at].1])
                    }
                    None => spelt.pop().map(|(at, before)| (at + 1, before))?,
                };
            }
            let text = spelt.iter().map(|&(at, _)| letters[at].0).collect();
            resume = spelt.pop().map(|(at, before)| (at + 1, before));
            Some(text)
        })
    }
}

impl Counts {
    fn shortest(mut first: Vec<u8>, repeats_from: usize) -> Self {
        let mut repeating = first.split_off(repeats_from);
        let is_period = |&period: &usize| repeating.chunks(period).all(|chunk| *chunk == repeating[..period]);
        repeating.truncate((1..repeating.len()).find(is_period).unwrap_or(repeating.len()));
        while first.last() == repeating.last() {
            first.pop();
            repeating.rotate_right(1);
        }
        Self { first, repeating }
    }

    pub fn of_length(&self, length: usize) -> u8 {
        let repeated = || self.repeating[(length - self.first.len()) % self.repeating.len()];
        self.first.get(length).copied().unwrap_or_else(repeated)
    }
}

fn determinise(patterns: &[Hir]) -> Option<dense::DFA<Vec<u32>>> {
    let config = thompson::Config::new().utf8(false).which_captures(WhichCaptures::None);
    let nfa = thompson::Compiler::new()
        .configure(config.nfa_size_limit(Some(MAX_BYTES)))
        .build_many_from_hir(patterns);
    let config =
        dense::Config::new().match_kind(MatchKind::All).start_kind(StartKind::Anchored).accelerate(false);
    let config = config.dfa_size_limit(Some(MAX_BYTES)).determinize_size_limit(Some(MAX_BYTES));
    dense::Builder::new().configure(config).build_from_nfa(&nfa.ok()?).ok()
}

/// The different values that `step` leads through, and the position of the one that comes after the last.
fn until_repeat<T: Clone + Eq + Hash>(
    first: T,
    mut step: impl FnMut(&T) -> Option<T>,
) -> Option<(Vec<T>, usize)> {
    let (mut seen, mut value) = (Numbering::default(), first);
    loop {
        let (count, position) = (seen.all.len(), seen.number(value));
        if position < count {
            return Some((seen.all, position));
        }
        value = step(&seen.all[position])?;
    }
}

struct Numbering<T> {
    all: Vec<T>,
    positions: HashMap<T, usize>,
}

impl<T> Default for Numbering<T> {
    fn default() -> Self {
        Self { all: Vec::new(), positions: HashMap::new() }
    }
}

impl<T: Clone + Eq + Hash> Numbering<T> {
    fn number(&mut self, value: T) -> usize {
        *self.positions.entry(value).or_insert_with_key(|value| {
            self.all.push(value.clone());
            self.all.len() - 1
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::TextPattern;

    const PATTERNS: [&str; 8] =
        ["(ab)+", "(?s).*a.?", r"é|[ab]{2,3}", r".*\bb\b.*", r"(?m)a$\n^.*", "", r"^(?i)A\B.|a^b", r"\W\w*"];

    #[test]
    fn classes_agree_with_the_regex_engine_on_every_short_text() {
        let automaton = Automaton::new(&PATTERNS).unwrap();
        let engines = PATTERNS.map(|pattern| TextPattern::new(pattern).unwrap());
        let mut texts = vec![String::new()];
        for length in 0..=5 {
            let mut seen = vec![0; automaton.classes.len()];
            for text in &texts {
                let matched: Vec<_> = (0..engines.len()).filter(|&at| engines[at].matches(text)).collect();
                assert_eq!(automaton.classes[automaton.class_of(text)].patterns, matched, "{text:?}");
                seen[automaton.class_of(text)] += 1;
            }
            for (position, class) in automaton.classes.iter().enumerate() {
                let count = usize::from(class.counts.of_length(length));
                let examples: std::collections::BTreeSet<_> =
                    automaton.examples(position, length).take(MANY.into()).collect();
                assert!(count >= seen[position].min(MANY.into()) && count == examples.len());
                assert!(
                    examples
                        .iter()
                        .all(|it| automaton.class_of(it) == position && it.chars().count() == length)
                );
            }
            texts =
                texts.iter().flat_map(|text| "abé \n".chars().map(move |c| format!("{text}{c}"))).collect();
        }
    }

    #[test]
    fn lengths_are_known_without_end() {
        let automaton = Automaton::new(&["(ab)+"]).unwrap();
        let class = automaton.class_of("ab");
        assert_eq!(automaton.classes[class].counts, Counts { first: vec![0], repeating: vec![0, 1] });
        assert_eq!(automaton.examples(class, 100_000).next(), Some("ab".repeat(50_000)));
    }

    #[test]
    fn what_cannot_be_decided_is_refused() {
        assert_eq!(Automaton::new(&[".*a.{20}"]).err(), Some(Undecidable::TooLarge));
        assert_eq!(Automaton::new(&[r"(?-u:\b)a"]).err(), Some(Undecidable::AsciiBoundary));
    }
}
