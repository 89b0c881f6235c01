//! Tests on text.
//!
//! The machine's patterns sort all texts into classes, and each class has a range of identities. So a test against a
//! constant is a test of the identity. A test against another text is an input.

use vsm_core::model::{Builtin, Expr};
use vsm_core::text::{Counts, MANY};
use vsm_core::types::{TextPattern, TextType};
use vsm_core::{Type, Value};
use vsm_prove::lower::{DATES, TextClasses};

use super::Translator;
use super::value::Flat;
use crate::code::{Code, Kind, Operator};
use crate::model::Origin;

const DATE_LENGTH: usize = 10;

/// A test against a text that is not constant, at one place in a body.
#[derive(Clone)]
pub struct TextTest {
    builtin: Builtin,
    /// The locals that keep its two texts. Until it is made both are empty, and then no input decides it.
    texts: Flat,
    outcome: Code,
}

impl Translator<'_> {
    pub fn matches_pattern(&mut self, whole: &Expr, text: &Expr, pattern: &TextPattern) -> Flat {
        let value = self.shared("text", text);
        let value = self.open(&value);
        match self.is_in_language(&value, pattern) {
            Some((matches, may_match)) if may_match.as_truth() == Some(false) => Flat::Scalar(matches),
            Some(_) => self.refuse(whole, "which is true of some dates and false of others"),
            None => self.refuse(whole, "since the machine has too many patterns to decide together"),
        }
    }

    /// The condition under which an opened text surely matches, and that under which it is a date that may match.
    /// `None` if the classes do not decide the pattern.
    fn is_in_language(&mut self, text: &Flat, pattern: &TextPattern) -> Option<(Code, Code)> {
        let classes = self.identities.classes.clone()?;
        let (members, identity) = (classes.members(pattern.as_str())?, text.number());
        let (of_dates, others): (Vec<_>, Vec<_>) =
            (0..members.len()).partition(|&it| classes.is_of_dates(it));
        let runs = others.chunk_by(|&a, &b| a + 1 == b && members[a] == members[b]);
        let mut matches = Code::any(
            runs.filter(|run| members[run[0]])
                .map(|run| self.is_in_classes(&classes, &identity, run[0], run[0] + run.len())),
        );
        let (is_empty, mut may_match) = (self.length(text).is_at(0), Code::truth(false));
        match of_dates.iter().filter(|&&class| members[class]).count() {
            0 => {}
            count if count == of_dates.len() => matches = matches.or(&identity.within(DATES)),
            _ => may_match = is_empty.not().and(&identity.within(DATES)),
        }
        // The empty text has no identity.
        Some((is_empty.select(&Code::truth(pattern.matches("")), &matches), may_match))
    }

    /// That `identity` is in a class from `first` up to `end`, which is left out.
    fn is_in_classes(&mut self, classes: &TextClasses, identity: &Code, first: usize, end: usize) -> Code {
        let bounds = (TextClasses::identities(first).0, TextClasses::identities(end).0 - 1);
        if let Some(settled) = identity.within(bounds).as_truth() {
            return Code::truth(settled);
        }
        let (first, end) = (self.class_constant(classes, first), self.class_constant(classes, end));
        first.compare(Operator::AtMost, identity).and(&identity.compare(Operator::Less, &end))
    }

    /// That some text of type `ty` has the length and identity of an opened text.
    pub fn text_validity(&mut self, text: &Flat, ty: &TextType) -> Code {
        let pattern = ty.format.as_ref().and_then(|format| format.pattern());
        let has_format = pattern.map_or(Code::truth(true), |pattern| {
            let (matches, may_match) =
                self.is_in_language(text, pattern).unwrap_or((Code::truth(false), Code::truth(true)));
            if may_match.as_truth() == Some(false) {
                return matches;
            }
            // Where the classes do not decide, it is only known which of the machine's own texts are left out.
            let written = self.system.encoding.written.iter().map(String::as_str).chain([""]);
            let is_left_out = Code::any(written.filter(|it| !pattern.matches(it)).map(|written| {
                let written = self.constant(&Value::text(written), &Type::Text(TextType::ANY));
                self.equals(text, &written)
            }));
            matches.or(&may_match.and(&is_left_out.not()))
        });
        has_format.and(&self.text_exists(text, pattern))
    }

    /// Within a class, the texts of one length have the first identities. A text that matches `pattern` is given.
    fn text_exists(&mut self, text: &Flat, pattern: Option<&TextPattern>) -> Code {
        let Some(classes) = self.identities.classes.clone() else { return Code::truth(true) };
        let (length, identity) = (self.length(text), text.number());
        let members = pattern.and_then(|pattern| classes.members(pattern.as_str()));
        let mut cases = vec![length.is_at(0)];
        cases.extend(classes.has_dates().then(|| identity.within(DATES).and(&length.is_at(DATE_LENGTH))));
        for (position, class) in classes.automaton.classes.iter().enumerate() {
            if classes.is_of_dates(position) || members.as_ref().is_some_and(|members| !members[position]) {
                continue;
            }
            let Counts { first, repeating } = &class.counts;
            self.spend(first.len() + repeating.len());
            let mut is_counted = |place: &Code, counts: &[u8]| {
                let (mut from, mut cases) = (0, Code::truth(false));
                for run in counts.chunk_by(u8::eq) {
                    let is_there = place.within((from, from + run.len() as i128 - 1));
                    from += run.len() as i128;
                    if run[0] > 0 && is_there.as_truth() != Some(false) {
                        let has_identity = self.is_among_first(&classes, &identity, position, run[0]);
                        cases = cases.or(&is_there.and(&has_identity));
                    }
                }
                cases
            };
            cases.push(is_counted(&length, first));
            let is_late = length.within((first.len() as i128, i128::MAX));
            if is_late.as_truth() != Some(false) {
                let (period, mut by_remainder) = (repeating.len(), repeating.clone());
                by_remainder.rotate_right(first.len() % period);
                let remainder =
                    if period == 1 { Code::number(0) } else { length.divide(&Code::position(period)).1 };
                cases.push(is_late.and(&is_counted(&remainder, &by_remainder)));
            }
        }
        Code::any(cases)
    }

    fn is_among_first(&mut self, classes: &TextClasses, identity: &Code, class: usize, count: u8) -> Code {
        let first = TextClasses::identities(class).0;
        match count {
            MANY => self.is_in_classes(classes, identity, class, class + 1),
            _ => identity.within((first, first + i128::from(count) - 1)),
        }
    }

    pub fn apply(&mut self, whole: &Expr, builtin: &Builtin, arguments: &[Expr]) -> Flat {
        match (builtin, arguments) {
            (Builtin::DateOfDay, [day]) => {
                Flat::Text { length: Code::position(DATE_LENGTH), identity: self.number(day) }
            }
            (Builtin::Format(_), _) => self.refuse(whole, "which builds a text"),
            (Builtin::Get(_), _) => self.refuse(whole, "which looks into `Json`"),
            (Builtin::Offset(_), _) => self.refuse(whole, "in a time zone whose offset changes"),
            (_, [text, part]) if self.frame.is_program => Flat::Scalar(self.text_test(builtin, text, part)),
            _ => self.refuse(whole, "a test against a computed text in a property or a `where`"),
        }
    }

    /// Lengths and equality settle some cases. Otherwise the outcome is that of an earlier test of the same two
    /// texts, or else a new input.
    fn text_test(&mut self, builtin: &Builtin, text: &Expr, part: &Expr) -> Code {
        // A local of this type can hold any text, and the empty one.
        let ty = Type::Text(TextType { min: 0, max: u32::MAX as usize, format: None });
        let values = [self.value(text), self.value(part)];
        let [text, part] = ["text", "part"].map(|name| {
            let empty = self.construct(&Flat::Absent, &ty);
            Flat::Stored(Code::mutable(&self.hoist(name, empty), None), ty.clone())
        });
        let name = match builtin {
            Builtin::StartsWith => "starts_with",
            Builtin::EndsWith => "ends_with",
            Builtin::Contains => "contains",
            _ => "is_under",
        };
        let input = self.new_input(Origin::TextTest, name, &Type::Bool, |_| Code::truth(false)).truth();
        // It changes only before anything reads it, so it does not count as mutable.
        let outcome = Code::new(Kind::Local(self.hoist(&format!("{name}_outcome"), input)), None);
        let texts = Flat::Record(vec![text.clone(), part.clone()]);

        let test = |this: &mut Self| {
            for (place, value) in [&text, &part].into_iter().zip(&values) {
                let value = this.construct(value, &ty);
                this.assign(place.code(), value);
            }
            for earlier in this.frame.text_tests.clone().iter().filter(|it| it.builtin == *builtin) {
                let is_same = this.equals(&earlier.texts, &texts);
                this.branch(&is_same, |this| this.assign(outcome.clone(), earlier.outcome.clone()), |_| {});
            }
            let (length, needed, are_same) =
                (this.length(&text), this.length(&part), this.equals(&text, &part));
            let settled = if *builtin == Builtin::IsUnder {
                // A folder may end in a `/` that the path lacks.
                let can_fit = needed.compare(Operator::AtMost, &length.add(&Code::number(1)));
                needed.exceeds(0).and(&can_fit).and(&outcome)
            } else {
                are_same.or(&needed.is_at(0)).or(&needed.is_below(&length).and(&outcome))
            };
            this.assign(outcome.clone(), settled);
        };
        self.branch(&self.context(), test, |_| {});
        self.frame.text_tests.push(TextTest { builtin: builtin.clone(), texts, outcome: outcome.clone() });
        outcome
    }
}
