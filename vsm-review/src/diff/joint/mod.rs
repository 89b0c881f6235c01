//! Builds the formulas that compare one call in both versions, from the same data and with the same answers.
//!
//! The version being judged is the `system`, and the other is the `guest`. The guest's data and arguments are
//! replaced by the system's. Anything that only the guest has may take any value.

mod endings;
mod entries;
mod functions;
mod tallies;
mod totals;
mod world;

use std::collections::{BTreeMap, BTreeSet};

use vsm_core::model::{Parameter, StateId};
use vsm_core::types::Field;
use vsm_logic::{Formula, Substitution, Terms};
use vsm_prove::lower::{Cell, Guest, Inputs, Symbolic};
use vsm_prove::system::{Edge, System};

use super::binding::{bind, substituted};
use super::cells::{common_cells, have_same_clock};
use super::comparison::Question;
use super::convert::{Converted, Converter, Origin};
use super::variables::{Pair, pairs};

/// What counts as allowed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// A call that is not refused. So a guard that is dropped is looser even where a property then stops the step.
    Calls,
    /// An effect that is run, or a step that is committed.
    Contract,
    /// A step that breaks no property. Its arguments stand for data.
    Claim,
}

/// What the lowering leaves out, as it takes the person to agree and an effect without `catch` to succeed.
#[derive(Clone)]
pub struct Environment {
    pub agrees: Formula,
    /// Whether each role agrees that either version asks.
    pub approvals: BTreeMap<String, Formula>,
    pub is_rejected: Formula,
    /// In a sample: the step is of a second instance, so a variable that only one version shares differs between them.
    pub is_second_instance: bool,
}

pub struct Joint {
    /// The system allows something that the other does not: the call, its target, or its effect with those arguments.
    pub gains: Formula,
    /// Both take the step, but it leaves other data, says something else, or only the other runs an effect.
    pub differs: Formula,
    /// The system commits the step, and the other faults.
    pub is_stopped: Formula,
    /// The system goes on without a query that the other asks, and whose failure would refuse the call.
    pub skips_query: Formula,
    /// What makes an example easier to believe, from the most that could be asked to the least.
    pub preferences: [Formula; 3],
    /// Turns the guest's formulas into ones over the system's variables.
    pub substitution: Substitution,
    pub other_inputs: Inputs,
}

struct Builder<'b, 'm> {
    system: &'b mut System<'m>,
    guest: &'b Guest<'m>,
    environment: Environment,
    /// The keys of the items that may not mean what they did.
    changed: &'b BTreeSet<String>,
    pairs: Vec<Pair<'m>>,
    substitution: Substitution,
    /// Both hold the same data, and are told the same.
    assumed: Vec<Formula>,
    /// The other version can read the arguments and the answers, and the person lets it go on.
    is_admitted: Vec<Formula>,
    /// What is true of the other version's inputs if the call is admitted. If it is not, they stand for nothing.
    facts: Vec<Formula>,
}

impl Joint {
    /// `other` is `None` if the guest has no such call, from that state or for that role.
    pub fn new<'m>(
        system: &mut System<'m>,
        guest: &Guest<'m>,
        (own, other): (&Edge, Option<&Edge>),
        scope: Scope,
        environment: Environment,
        changed: &BTreeSet<String>,
    ) -> Self {
        let assumed = own.source.map_or_else(Vec::new, |state| system.locations[state.index()].given.clone());
        let pairs = pairs(system.machine, guest.machine, system.encoding.extent);
        let (substitution, is_admitted, facts) = Default::default();
        Builder { system, guest, environment, changed, pairs, substitution, assumed, is_admitted, facts }
            .build(own, other, scope)
    }

    pub fn event(&self, question: Question) -> Formula {
        match question {
            Question::Gains => self.gains,
            Question::Differs => self.differs,
        }
    }
}

impl Builder<'_, '_> {
    fn build(mut self, own: &Edge, other: Option<&Edge>, scope: Scope) -> Joint {
        let is_let_through = self.is_let_through(&own.inputs);
        let commits = self.terms().any(own.exits.iter().map(|exit| exit.commits));
        let (mut gains, mut differs, mut plausible) =
            (own.proceeds, Formula::FALSE, vec![self.is_in_order()]);
        let (mut other_inputs, mut is_stopped, mut skips_query) =
            (Inputs::default(), Formula::FALSE, Formula::FALSE);
        if let Some(other) = other {
            if let Some(states) = own.source.zip(other.source) {
                self.bind_data(own, states);
            }
            self.bind_call(own, other, if scope == Scope::Claim { Origin::Store } else { Origin::Caller });
            // A key can come from an answer, and a query's argument from what is at a key.
            for _ in 0..2 {
                self.merge_entries(own, other);
                self.merge_applications(&own.inputs, &other.inputs);
                self.merge_answers(&own.inputs, &other.inputs);
            }
            self.link_entries(own, other);
            other_inputs = self.inputs_of(&other.inputs);
            self.link_answers(&own.inputs, &other_inputs);
            self.link_applications(&own.inputs, &other_inputs);
            self.assume_facts(own, other);
            skips_query = self.skips_query(&own.inputs, &other_inputs);
            let conditions = [self.is_let_through(&other_inputs), self.others(other.proceeds)];
            let is_taken = self.system.terms.all(self.is_admitted.iter().copied().chain(conditions));
            let other_commits: Vec<_> = other.exits.iter().map(|exit| self.others(exit.commits)).collect();
            let runs_new_effect = self.runs_new_effect(&own.inputs, &other_inputs);
            let (ends_elsewhere, diverges) = self.compare_endings(own, other, &other_inputs);

            let terms = self.terms();
            let other_faults = !terms.any(other_commits);
            let was_stopped = terms.all([commits, is_taken, other_faults]);
            let was_refused =
                terms.and(if scope == Scope::Calls { own.proceeds } else { commits }, !is_taken);
            let is_another_step = terms.or(ends_elsewhere, runs_new_effect);
            let is_another_step = terms.and(own.proceeds, is_another_step);
            gains = match scope {
                Scope::Calls | Scope::Contract => terms.any([was_stopped, was_refused, is_another_step]),
                Scope::Claim => was_stopped,
            };
            (differs, is_stopped) = (terms.and(is_taken, diverges), was_stopped);
            let guest = self.guest;
            let given = other.source.map_or(&[][..], |state| &guest.locations[state.index()].given);
            plausible.extend(given.iter().map(|&fact| self.others(fact)));
        }
        let (Environment { agrees, approvals, is_rejected, .. }, terms) =
            (self.environment, &mut self.system.terms);
        let agrees = terms.all(approvals.into_values().chain([agrees]));
        let assumed = terms.all(self.assumed.into_iter().chain([is_let_through]));
        let plausible = terms.all(plausible);
        Joint {
            gains: terms.and(assumed, gains),
            differs: terms.and(assumed, differs),
            is_stopped: terms.all([assumed, plausible, is_stopped]),
            skips_query: terms.all([assumed, own.proceeds, skips_query]),
            preferences: [terms.all([plausible, commits, agrees, !is_rejected]), plausible, Formula::TRUE],
            substitution: self.substitution,
            other_inputs,
        }
    }

    /// The guest's formulas include its facts, so the solver could otherwise refuse its call by breaking one.
    fn assume_facts(&mut self, own: &Edge, other: &Edge) {
        let facts = self.terms().all(other.inputs.data.facts.iter().copied());
        let facts = self.others(facts);
        let terms = &mut self.system.terms;
        let is_admitted = terms.all(self.is_admitted.iter().copied());
        let facts = terms.all(self.facts.drain(..).chain([facts]));
        self.assumed.push(terms.implies(is_admitted, facts));

        let has_own_clock = own.source.is_none() || !have_same_clock(self.system.machine, self.guest.machine);
        if let Some(now) = own.inputs.now.filter(|_| has_own_clock && other.source.is_some()) {
            let clock = self.guest.encoding.cells[&Cell::Clock].term(terms);
            let clock = self.substitution.term(terms, clock);
            self.assumed.push(terms.le(clock, now));
        }
    }

    fn others_value(&mut self, value: &Symbolic) -> Symbolic {
        substituted(&mut self.system.terms, value, &mut self.substitution)
    }

    fn terms(&mut self) -> &mut Terms {
        &mut self.system.terms
    }

    fn others(&mut self, formula: Formula) -> Formula {
        self.substitution.formula(&mut self.system.terms, formula)
    }

    fn converter(&mut self, origin: Origin) -> Converter<'_> {
        Converter { terms: &mut self.system.terms, identities: &mut self.system.encoding.identities, origin }
    }

    fn bind(&mut self, place: &Symbolic, (value, fits): Converted) -> Formula {
        bind(&mut self.system.terms, place, &value, &mut self.substitution);
        fits
    }

    /// The state was entered no later than the last step.
    fn is_in_order(&mut self) -> Formula {
        let System { terms, encoding, .. } = self.system;
        let [entered, clock] = [Cell::Entered, Cell::Clock].map(|cell| encoding.cells[&cell].term(terms));
        terms.le(entered, clock)
    }

    /// That the other version can hold the data is assumed, since each step that writes it must show as much.
    fn bind_data(&mut self, own: &Edge, states: (StateId, StateId)) {
        let (guest, is_sample) = (self.guest, self.system.encoding.extent.is_sample());
        let cells = common_cells(self.system.machine, guest.machine, states).into_iter();
        for cell in cells.filter(|cell| cell.is_copied || (is_sample && cell.own == Cell::Clock)) {
            let value = self.system.encoding.cells[&cell.own].clone();
            let converted = cell.convert(&mut self.converter(Origin::Store), &value);
            // Assuming the impossible would make every step look harmless.
            if converted.1 != Formula::FALSE {
                let fits = self.bind(&guest.encoding.cells[&cell.other], converted);
                self.assumed.push(fits);
            }
        }
        if is_sample {
            self.bind_sample(own);
        }
    }

    fn bind_call(&mut self, own: &Edge, other: &Edge, origin: Origin) {
        let (from, to) = (&self.system.machine[own.transition], &self.guest.machine[other.transition]);
        let arguments = Symbolic::record(own.inputs.arguments.clone());
        let converted =
            self.converter(origin).record(&arguments, &fields(&from.parameters), &fields(&to.parameters));
        let fits = self.bind(&Symbolic::record(other.inputs.arguments.clone()), converted);
        self.is_admitted.push(fits);
        let [own, other] =
            [own, other].map(|edge| [edge.inputs.now.map(Symbolic::Number), edge.inputs.caller.clone()]);
        for (value, place) in own.into_iter().zip(other).filter_map(|(value, place)| value.zip(place)) {
            self.bind(&place, (value, Formula::TRUE));
        }
    }
}

pub fn fields(parameters: &[Parameter]) -> Vec<Field> {
    parameters.iter().map(|parameter| parameter.field.clone()).collect()
}
