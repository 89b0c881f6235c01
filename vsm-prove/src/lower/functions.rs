//! Built-in functions that the formulas cannot compute. Each result is an input, of which a few facts are known, and
//! equal arguments give equal results within a step.

use vsm_core::Type;
use vsm_core::model::{Builtin, Expr};
use vsm_core::time::Zone;
use vsm_core::types::{TextPattern, TextType};
use vsm_logic::{Formula, Term};

use super::lowering::Lowering;
use super::symbolic::{Symbolic, is_at, within};

/// By the year 2200 every zone has long settled into a yearly rule, and so has shown all its offsets.
const ALL_OFFSETS_SEEN: i128 = 7_258_118_400_000;
/// A sample has only the times before the year 2040.
const SAMPLE_ENDS: i128 = 2_208_988_800_000;

#[derive(Clone, Debug, PartialEq)]
pub enum Function {
    Builtin(Builtin),
    /// A pattern that the text classes do not decide.
    Matches(String),
}

#[derive(Clone, Debug)]
pub struct Application {
    pub function: Function,
    pub arguments: Vec<(Symbolic, Type)>,
    pub result: (Symbolic, Type),
    /// The condition under which it is evaluated. Elsewhere its arguments may be no real values.
    pub is_real: Formula,
}

impl Application {
    /// Types matter where they decide how a value is written or read.
    fn is_like(&self, other: &Self) -> bool {
        let reads_alike =
            |((_, a), (_, b)): (&(Symbolic, Type), &(Symbolic, Type))| match (a.base(), b.base()) {
                (Type::Number(a), Type::Number(b)) => a.unit == b.unit,
                (Type::Text(_), Type::Text(_)) => true,
                (a, b) => a.is_same_as(b),
            };
        let is_get = matches!(self.function, Function::Builtin(Builtin::Get(_)));
        self.function == other.function
            && self.arguments.iter().zip(&other.arguments).all(reads_alike)
            && (!is_get || self.result.1.is_same_as(&other.result.1))
    }

    fn argument_record(&self) -> Symbolic {
        Symbolic::record(self.arguments.iter().map(|(value, _)| value.clone()).collect())
    }
}

impl Lowering<'_> {
    pub fn apply(&mut self, builtin: &Builtin, arguments: &[Expr], ty: &Type) -> Symbolic {
        let values = self.values(arguments);
        let first = values.first().cloned().unwrap_or(Symbolic::Absent);
        if *builtin == Builtin::DateOfDay {
            return Symbolic::Text { length: self.terms.constant(10), identity: first.term(&mut self.terms) };
        }
        // The same `format` can have other bounds elsewhere, and is still the same function.
        let wide = match ty.base() {
            Type::Text(_) => Type::Text(TextType { min: 0, max: u32::MAX as usize, format: None }),
            _ => ty.clone(),
        };
        let typed =
            values.iter().cloned().zip(arguments.iter().map(|argument| argument.ty.clone())).collect();
        let result = self.apply_unknown(Function::Builtin(builtin.clone()), typed, &wide);
        let mut known = self.validity(&result, ty);
        known.push(self.is_within_bounds(&result, ty));
        match (builtin, &values[..]) {
            (Builtin::Format(pieces), _) => {
                known.extend(self.facts_of_format(pieces, arguments, &values, &result))
            }
            (Builtin::Offset(zone), _) => {
                let (time, offset) = (first.term(&mut self.terms), result.term(&mut self.terms));
                known.push(self.is_offset(zone, time, offset));
            }
            (_, [text, part]) => known.push(self.facts_of_test(builtin, text, part, result.truth())),
            _ => {}
        }
        known.into_iter().for_each(|fact| self.fact(fact));
        result
    }

    pub fn apply_unknown(
        &mut self,
        function: Function,
        arguments: Vec<(Symbolic, Type)>,
        ty: &Type,
    ) -> Symbolic {
        let is_real = self.is_reached();
        let mut new = Application { function, arguments, result: (Symbolic::Absent, ty.clone()), is_real };
        self.budget.spend(self.inputs.applications.len() as u64);
        let is_repeat =
            |old: &&mut Application| old.is_like(&new) && old.argument_record() == new.argument_record();
        if let Some(old) = self.inputs.applications.iter_mut().find(is_repeat) {
            old.is_real = self.terms.or(old.is_real, is_real);
            return old.result.0.clone();
        }
        new.result.0 = self.input("function()", ty);
        self.inputs.applications.push(new.clone());
        new.result.0
    }

    /// Equal arguments give equal results.
    pub fn relate_applications(&mut self) {
        for (index, later) in self.inputs.applications.iter().enumerate() {
            for earlier in self.inputs.applications[..index].iter().filter(|earlier| earlier.is_like(later)) {
                let are_same = earlier.argument_record().equals(&mut self.terms, &later.argument_record());
                let applies = self.terms.all([earlier.is_real, later.is_real, are_same]);
                let agree = earlier.result.0.equals(&mut self.terms, &later.result.0);
                self.facts.push(self.terms.implies(applies, agree));
            }
        }
    }

    fn facts_of_test(&mut self, test: &Builtin, text: &Symbolic, part: &Symbolic, holds: Formula) -> Formula {
        let terms = &mut self.terms;
        let (length, needed, are_same) = (text.length(terms), part.length(terms), text.equals(terms, part));
        let (is_longer, needs_nothing) = (terms.lt(needed, length), is_at(terms, needed, 0));
        let (surely, possibly) = if *test == Builtin::IsUnder {
            // A folder may end in a `/` that the path lacks.
            let reach = terms.offset(length, 1_i128.into());
            let both = [terms.le(needed, reach), !needs_nothing];
            (Formula::FALSE, terms.all(both))
        } else {
            (terms.or(are_same, needs_nothing), terms.or(are_same, is_longer))
        };
        let mut facts = vec![terms.implies(surely, holds), terms.implies(holds, possibly)];
        // These are the cases for which a counterexample's texts can be made up.
        if self.encoding.extent.is_sample() {
            let is_plain_case = terms.any([are_same, needs_nothing, is_longer]);
            facts.push(terms.iff(holds, is_plain_case));
        }
        terms.all(facts)
    }

    fn facts_of_format(
        &mut self,
        pieces: &[String],
        arguments: &[Expr],
        values: &[Symbolic],
        result: &Symbolic,
    ) -> Vec<Formula> {
        let (mut least, mut most) = (pieces.iter().map(|piece| piece.chars().count()).sum::<usize>(), 0);
        let mut unexplained = result.length(&mut self.terms);
        for (argument, value) in arguments.iter().zip(values) {
            if matches!(argument.ty.base(), Type::Text(_)) {
                let length = value.length(&mut self.terms);
                unexplained = self.terms.sub(unexplained, length);
            } else {
                (least, most) = (least + 1, u32::MAX);
            }
        }
        let least = least as i128;
        let mut facts = vec![within(&mut self.terms, unexplained, least, least + i128::from(most))];
        let shape = shape_of(pieces, arguments).and_then(|shape| TextPattern::new(&shape).ok());
        facts.extend(shape.map(|shape| self.matches_pattern(result, &shape)));
        facts
    }

    fn is_offset(&mut self, zone: &Zone, time: Term, offset: Term) -> Formula {
        let terms = &mut self.terms;
        let end = if self.encoding.extent.is_sample() { SAMPLE_ENDS } else { ALL_OFFSETS_SEEN };
        let spans: Vec<_> = zone.offsets().take_while(|(from, _)| *from < end).collect();
        let ends = spans.iter().skip(1).map(|(from, _)| *from).chain([end]);
        let cases = spans.iter().zip(ends).map(|(&(from, own), until)| {
            let is_then =
                if end == SAMPLE_ENDS { within(terms, time, from, until - 1) } else { Formula::TRUE };
            let is_own = within(terms, offset, own, own);
            terms.and(is_then, is_own)
        });
        let cases: Vec<_> = cases.collect();
        terms.any(cases)
    }
}

/// A pattern that every result of this `format` matches, if there is more to say than its length.
pub fn shape_of(pieces: &[String], arguments: &[Expr]) -> Option<String> {
    let hole = |argument: &Expr| match argument.ty.base() {
        // An anchor or a boundary would mean something else in the middle of a longer text.
        Type::Text(text) => (text.format.as_ref().and_then(|format| format.pattern()))
            .filter(|it| {
                regex_syntax::parse(it.as_str()).is_ok_and(|hir| hir.properties().look_set().is_empty())
            })
            .map_or_else(|| "(?s:.*)".to_owned(), |pattern| format!("(?:{})", pattern.as_str())),
        Type::Number(number) if number.unit == vsm_core::types::Unit::INTEGER => "-?[0-9]+".to_owned(),
        _ => "(?s:.+)".to_owned(),
    };
    let holes = arguments.iter().map(hole).chain([String::new()]);
    let shape: String =
        pieces.iter().zip(holes).map(|(piece, hole)| regex_syntax::escape(piece) + &hole).collect();
    regex_syntax::parse(&shape).is_ok().then_some(shape)
}
