//! Tests of a text against a pattern.

use vsm_core::text::{Counts, MANY};
use vsm_core::types::{TextPattern, TextType};
use vsm_core::{Type, Value};
use vsm_logic::{Formula, Term};

use super::functions::Function;
use super::identities::{DATES, TextClasses};
use super::lowering::Lowering;
use super::symbolic::{Symbolic, is_at, within};

impl Lowering<'_> {
    /// Whether `text` matches. That a text of its identity and length exists becomes a fact.
    pub fn matches_pattern(&mut self, text: &Symbolic, pattern: &TextPattern) -> Formula {
        let exists = self.text_exists(text, None);
        self.fact(exists);
        self.is_in_language(text, pattern)
    }

    /// What the format of `ty` says of one of its values.
    pub fn has_format(&mut self, text: &Symbolic, ty: &TextType) -> Formula {
        let Some(pattern) = ty.format.as_ref().and_then(|format| format.pattern()) else {
            return Formula::TRUE;
        };
        let (matches, exists) = (self.is_in_language(text, pattern), self.text_exists(text, Some(pattern)));
        self.terms.and(matches, exists)
    }

    fn is_in_language(&mut self, text: &Symbolic, pattern: &TextPattern) -> Formula {
        let (length, identity) = (text.length(&mut self.terms), text.term(&mut self.terms));
        let classes = self.encoding.identities.classes.clone();
        let Some((members, classes)) = classes.and_then(|it| Some((it.members(pattern.as_str())?, it)))
        else {
            return self.undecided(text, pattern);
        };
        let (of_dates, others): (Vec<_>, Vec<_>) =
            (0..members.len()).partition(|&it| classes.is_of_dates(it));
        let mut cases = Vec::new();
        for run in
            others.chunk_by(|&a, &b| a + 1 == b && members[a] == members[b]).filter(|run| members[run[0]])
        {
            let (first, last) =
                (TextClasses::identities(run[0]).0, TextClasses::identities(run[run.len() - 1]).1);
            cases.push(within(&mut self.terms, identity, first, last));
        }
        let is_date = within(&mut self.terms, identity, DATES.0, DATES.1);
        if of_dates.iter().any(|&class| members[class]) && is_date != Formula::FALSE {
            let has_all = of_dates.iter().all(|&class| members[class]);
            let has_this = if has_all { Formula::TRUE } else { self.undecided(text, pattern) };
            cases.push(self.terms.and(is_date, has_this));
        }
        // The empty text has no identity.
        let (is_empty, has_identity) = (is_at(&mut self.terms, length, 0), self.terms.any(cases));
        let matches = self.terms.ite(is_empty, pattern.matches("").into(), has_identity);
        self.encoding.text_tests.entry(matches).or_insert_with(|| (identity, pattern.as_str().to_owned()));
        matches
    }

    /// A test of which nothing is known, but what it says of the texts that the machine spells out.
    fn undecided(&mut self, text: &Symbolic, pattern: &TextPattern) -> Formula {
        let function = Function::Matches(pattern.as_str().to_owned());
        let plain = Type::Text(TextType::ANY);
        let matches = self.apply_unknown(function, vec![(text.clone(), plain.clone())], &Type::Bool).truth();
        for written in self.encoding.written.clone().into_iter().chain([String::new()]) {
            let is_it = self.constant(&Value::text(written.as_str()), &plain).equals(&mut self.terms, text);
            let agrees = self.terms.implies(is_it, matches.negated_if(!pattern.matches(&written)));
            self.fact(agrees);
        }
        matches
    }

    /// That some text has this identity and length. With a pattern, that it is also in a class that may match.
    pub fn text_exists(&mut self, text: &Symbolic, pattern: Option<&TextPattern>) -> Formula {
        let Some(classes) = self.encoding.identities.classes.clone() else { return Formula::TRUE };
        let (length, identity) = (text.length(&mut self.terms), text.term(&mut self.terms));
        let members = pattern.and_then(|pattern| classes.members(pattern.as_str()));
        let mut cases = vec![is_at(&mut self.terms, length, 0)];
        if classes.has_dates() {
            let is_date =
                [within(&mut self.terms, identity, DATES.0, DATES.1), is_at(&mut self.terms, length, 10)];
            cases.push(self.terms.all(is_date));
        }
        for (position, class) in classes.automaton.classes.iter().enumerate() {
            if !classes.is_of_dates(position) && members.as_ref().is_none_or(|members| members[position]) {
                cases.push(self.is_counted(
                    length,
                    identity,
                    TextClasses::identities(position),
                    &class.counts,
                ));
            }
        }
        self.terms.any(cases)
    }

    /// That `identity` is among the first of `identities`, of which there are as many as there are texts of `length`.
    fn is_counted(
        &mut self,
        length: Term,
        identity: Term,
        identities: (i128, i128),
        counts: &Counts,
    ) -> Formula {
        let terms = &mut self.terms;
        let is_in_class = within(terms, identity, identities.0, identities.1);
        if is_in_class == Formula::FALSE {
            return is_in_class;
        }
        self.budget.spend((counts.first.len() + counts.repeating.len()) as u64 / 8);
        let runs = |terms: &mut vsm_logic::Terms, position: Term, counts: &[u8]| {
            let (mut from, mut cases) = (0, Vec::new());
            for run in counts.chunk_by(u8::eq) {
                let (count, to) = (run[0], from + run.len() as i128);
                let last = if count == MANY { identities.1 } else { identities.0 + i128::from(count) - 1 };
                if count > 0 {
                    let both =
                        [within(terms, position, from, to - 1), within(terms, identity, identities.0, last)];
                    cases.push(terms.all(both));
                }
                from = to;
            }
            terms.any(cases)
        };
        let is_early = runs(terms, length, &counts.first);
        let past = terms.offset(length, (-(counts.first.len() as i128)).into());
        let (period, zero) = (terms.constant(counts.repeating.len() as i128), terms.constant(0));
        let phase = if counts.repeating.len() == 1 { zero } else { terms.rem(past, period) };
        let is_late = [terms.le(zero, past), runs(terms, phase, &counts.repeating)];
        let is_late = terms.all(is_late);
        terms.or(is_early, is_late)
    }
}
