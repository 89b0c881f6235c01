//! The known reasons for the prover to miss what the evaluator can show. A miss with none of them is a failure.

use std::collections::{BTreeMap, BTreeSet};

use vsm_core::Type;
use vsm_core::model::{PropId, VariableId};
use vsm_core::types::{Field, TextType};
use vsm_logic::{Assignment, Evaluator, Formula, Term};
use vsm_prove::lower::{Cell, Symbolic};
use vsm_prove::system::{Edge, System};
use vsm_prove::{Options, Report, prove};

/// A longer text has so many spellings, in every pattern that the generator writes, that they do not run out.
const LONGEST_SCARCE_TEXT: usize = 2;

#[derive(Clone, Copy, Debug)]
pub enum Cause {
    /// The flat system does not know how many texts a pattern has, so the solver can ask for more different ones
    /// than there are.
    TooFewTexts,
    /// The search for a warning has a fixed allowance of work, and says nothing if that runs out.
    OutOfWork,
}

impl Cause {
    pub const ALL: [Self; 2] = [Self::TooFewTexts, Self::OutOfWork];

    pub fn name(self) -> &'static str {
        match self {
            Self::TooFewTexts => "too few texts",
            Self::OutOfWork => "out of work",
        }
    }
}

/// Why `report`, which was made with `options`, may lack a warning with this code.
pub fn of_warning(report: &Report<'_>, options: &Options, code: &str) -> Option<Cause> {
    // These are the allowances in `src/warnings.rs`. The search for a stuck run begins with the smaller.
    let allowance = if code == "stuck" { 100_000 } else { 1_000_000 };
    let mut silent = options.clone();
    silent.warns = false;
    let spent_on_warnings = report.work - prove(report.machine, &silent).unwrap().work;
    // Enumeration is quick on any machine that the evaluator can search, so it has no excuse.
    (!options.enumerates && spent_on_warnings >= allowance).then_some(Cause::OutOfWork)
}

/// Why the step that `model` picks on `edge` may be no real step.
pub fn of_step(system: &System<'_>, edge: &Edge, model: &Assignment) -> Option<Cause> {
    let mut texts = Texts { system, model: model.evaluator(), found: Vec::new() };
    texts.collect(edge);
    let written = &system.encoding.written;
    let is_written = |length: usize, identity: i128| {
        system
            .encoding
            .identities
            .texts()
            .any(|(text, own)| (text.chars().count(), own) == (length, identity))
    };
    let mut made_up = BTreeMap::<usize, BTreeSet<i128>>::new();
    texts.found.retain(|&(_, length, identity)| !is_written(length, identity));
    for &(_, length, identity) in &texts.found {
        made_up.entry(length).or_default().insert(identity);
    }
    // Texts with different identities must differ from each other, and from those that the machine spells out.
    let runs_out = |(ty, length, _): &(TextType, usize, i128)| {
        let wanted = made_up[length].len();
        let spare = spellings(*length).filter(|text| ty.allows(text) && !written.contains(text));
        spare.take(wanted).count() < wanted
    };
    let mut short = texts.found.iter().filter(|(_, length, _)| (1..=LONGEST_SCARCE_TEXT).contains(length));
    short.any(runs_out).then_some(Cause::TooFewTexts)
}

/// Every text of this length in printable ASCII.
fn spellings(length: usize) -> impl Iterator<Item = String> {
    let alphabet: Vec<char> = (' '..='~').collect();
    let (size, length) = (alphabet.len(), length as u32);
    (0..size.pow(length))
        .map(move |number| (0..length).map(|place| alphabet[number / size.pow(place) % size]).collect())
}

/// Finds the texts in a step that the solver has picked.
struct Texts<'a> {
    system: &'a System<'a>,
    model: Evaluator<'a>,
    /// The type, length and identity of each.
    found: Vec<(TextType, usize, i128)>,
}

impl Texts<'_> {
    fn collect(&mut self, edge: &Edge) {
        let (machine, cells, inputs) = (self.system.machine, &self.system.encoding.cells, &edge.inputs);
        if let Some(state) = edge.source {
            for (index, variable) in machine.variables.iter().enumerate() {
                self.value(&cells[&Cell::Variable(VariableId::new(index))], &variable.field.ty);
            }
            for shared in &machine[state].fields {
                self.value(&cells[&Cell::Field(shared.id)], &shared.field.ty);
            }
            for (index, prop) in machine.props.iter().enumerate() {
                let held = &cells[&Cell::Prop(PropId::new(index))];
                if self.holds(held.truth()) {
                    self.record(held.part(0), &prop.parameters);
                }
            }
        }
        for (argument, parameter) in inputs.arguments.iter().zip(&machine[edge.transition].parameters) {
            self.value(argument, &parameter.field.ty);
        }
        inputs.caller.iter().for_each(|caller| self.value(caller, &Type::Text(TextType::ANY)));
        for input in &inputs.queries {
            if self.holds(input.is_asked) {
                self.value(&input.answer, &machine[input.query].result);
            }
        }
        for input in &inputs.effects {
            if self.holds(input.is_run) && !self.holds(input.is_rejected) {
                machine[input.effect].result.iter().for_each(|ty| self.value(&input.result, ty));
            }
        }
    }

    fn value(&mut self, value: &Symbolic, ty: &Type) {
        match (value, ty.base()) {
            (Symbolic::Text { length, identity }, Type::Text(text)) => {
                let (length, identity) = (self.number(*length), self.number(*identity));
                self.found.push((text.clone(), length as usize, identity));
            }
            (Symbolic::Variant(position, _), Type::Enum(declared)) => {
                let position = self.number(*position) as usize;
                self.record(value.part(position), &declared.variants[position].fields);
            }
            (Symbolic::Record(_), Type::Struct(declared)) => self.record(value, &declared.fields),
            (Symbolic::Option(is_some, held), Type::Option(item)) if self.holds(*is_some) => {
                self.value(held, item)
            }
            (Symbolic::Record(items), _) => {
                items.iter().for_each(|item| self.value(item, ty.item().unwrap()))
            }
            (Symbolic::List(length, items), _) => {
                let length = self.number(*length) as usize;
                items[..length].iter().for_each(|item| self.value(item, ty.item().unwrap()));
            }
            _ => {}
        }
    }

    fn record(&mut self, record: &Symbolic, fields: &[Field]) {
        fields.iter().enumerate().for_each(|(position, field)| self.value(record.part(position), &field.ty));
    }

    fn holds(&mut self, formula: Formula) -> bool {
        self.model.formula(&self.system.terms, formula)
    }

    fn number(&mut self, term: Term) -> i128 {
        self.model.term(&self.system.terms, term).to_i128().unwrap()
    }
}
