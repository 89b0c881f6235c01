//! Makes up a text for each length and identity in a run.

use std::collections::{BTreeMap, BTreeSet};

use vsm_core::text::{Automaton, MANY};
use vsm_core::types::{TextPattern, TextType};

use crate::lower::{DATES, Identities};

/// How many texts of a class are tried against the patterns that the classes do not decide.
const ATTEMPTS: usize = 256;

/// A text's length and identity.
pub type TextKey = (usize, i128);

/// Gives one key one text throughout a run.
pub struct Speller<'s> {
    identities: &'s Identities,
    /// The patterns that each text must match, or must not, beyond what its class says.
    demands: BTreeMap<TextKey, BTreeMap<String, bool>>,
    spellings: BTreeMap<TextKey, String>,
    taken: BTreeSet<String>,
}

impl<'s> Speller<'s> {
    pub fn new(identities: &'s Identities) -> Self {
        let (demands, spellings, taken) = Default::default();
        let mut speller = Self { identities, demands, spellings, taken };
        speller.forget();
        speller
    }

    /// Forgets the texts made up so far, but not what they must look like.
    pub fn forget(&mut self) {
        let written = self.identities.texts();
        self.spellings =
            written.map(|(text, identity)| ((text.chars().count(), identity), text.to_owned())).collect();
        self.taken = self.spellings.values().cloned().collect();
    }

    pub fn demand(&mut self, key: TextKey, pattern: &str, matches: bool) {
        self.demands.entry(key).or_default().insert(pattern.to_owned(), matches);
    }

    /// Spells `key` so, unless it is spelt already.
    pub fn suggest(&mut self, key: TextKey, text: String) {
        self.taken.insert(self.spellings.entry(key).or_insert(text).clone());
    }

    /// Spells `part` so that it gives a text of the class of `whole` between `before` and `after`.
    pub fn spell_within(
        &mut self,
        (part, whole): (TextKey, TextKey),
        before: &str,
        after: &str,
    ) -> Option<()> {
        let classes = self.identities.classes.as_deref().filter(|_| part.0 > 0)?;
        let (automaton, class) = (&classes.automaton, classes.class_of(whole.1)?);
        let plain =
            self.invent(part).filter(|text| automaton.class_of(&format!("{before}{text}{after}")) == class);
        let cut = |text: String| Some(text.strip_prefix(before)?.strip_suffix(after)?.to_owned());
        let mut cuts: Vec<String> = match self.spellings.get(&whole) {
            Some(spelt) => cut(spelt.clone()).into_iter().collect(),
            None => plain
                .into_iter()
                .chain(automaton.examples(class, whole.0).take(ATTEMPTS).filter_map(cut))
                .collect(),
        };
        cuts.retain(|text| !self.taken.contains(text));
        let is_in_class = |text: &&String| Some(automaton.class_of(text)) == classes.class_of(part.1);
        self.suggest(part, cuts.iter().find(is_in_class).or(cuts.first())?.clone());
        Some(())
    }

    pub fn text(&mut self, key: TextKey, ty: &TextType) -> Option<String> {
        if key.0 == 0 {
            return Some(String::new());
        }
        let pattern = ty.format.as_ref().and_then(|format| format.pattern()).map(TextPattern::as_str);
        let classes = self.identities.classes.as_ref();
        if let Some(pattern) =
            pattern.filter(|pattern| classes.is_none_or(|it| it.members(pattern).is_none()))
        {
            self.demand(key, pattern, true);
        }
        if !self.spellings.contains_key(&key) {
            let text = self.invent(key)?;
            self.suggest(key, text);
        }
        self.spellings.get(&key).cloned()
    }

    fn invent(&self, (length, identity): TextKey) -> Option<String> {
        let classes = self.identities.classes.as_deref();
        if length == 10 && (DATES.0..=DATES.1).contains(&identity) && classes.is_none_or(|it| it.has_dates())
        {
            return Identities::date(identity);
        }
        let demands = self.demands.get(&(length, identity)).into_iter().flatten();
        let demands: Vec<_> = demands
            .filter_map(|(pattern, &wanted)| Some((TextPattern::new(pattern).ok()?, wanted)))
            .collect();
        let suits = |text: &String| demands.iter().all(|(pattern, wanted)| pattern.matches(text) == *wanted);
        let is_usable = |text: &String| !self.taken.contains(text) && suits(text);
        let attempts = ATTEMPTS + self.taken.len();

        let class = classes.and_then(|classes| Some((&classes.automaton, classes.class_of(identity)?)));
        let in_class = class
            .and_then(|(automaton, class)| automaton.examples(class, length).take(attempts).find(is_usable));
        let demanded = || {
            let patterns: Vec<&str> = demands.iter().map(|(pattern, _)| pattern.as_str()).collect();
            let wanted: Vec<usize> = (0..demands.len()).filter(|&at| demands[at].1).collect();
            let automaton = (!demands.is_empty()).then(|| Automaton::new(&patterns).ok())??;
            let class = automaton.classes.iter().position(|class| class.patterns == wanted)?;
            automaton.examples(class, length).take(attempts).find(is_usable)
        };
        // Nothing has tested this text. It must not be one of the few that a class has, which may be needed.
        let is_common = |text: &String| {
            classes.is_none_or(|it| {
                it.automaton.classes[it.automaton.class_of(text)].counts.of_length(length) == MANY
            })
        };
        let any = |attempt: u32| {
            let last = if attempt < 26 { u32::from(b'a') } else { 0x100 } + attempt;
            Some(format!("{}{}", "a".repeat(length.checked_sub(1)?), char::from_u32(last)?))
        };
        in_class
            .or_else(demanded)
            .or_else(|| (0..attempts as u32).filter_map(any).filter(is_common).find(is_usable))
    }
}
