//! Builds the formulas that compare one call in both versions, from the same data and with the same answers.
//!
//! The version being judged is the `system`, and the other is the `guest`. The guest's data and arguments are
//! replaced by the system's. Anything that only the guest has may take any value.

mod endings;
mod world;

use vsm_core::model::{Parameter, StateId};
use vsm_core::types::Field;
use vsm_logic::{Formula, Substitution, Terms};
use vsm_prove::lower::{Cell, Guest, Inputs, Symbolic};
use vsm_prove::system::{Edge, System};

use super::binding::bind;
use super::cells::shared_cells;
use super::convert::{Converted, Converter, Origin};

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
#[derive(Clone, Copy)]
pub struct Environment {
    pub agrees: Formula,
    pub is_rejected: Formula,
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
    substitution: Substitution,
    /// Both hold the same data, and are told the same.
    assumed: Vec<Formula>,
    /// The other version can read the arguments and the answers, and the person lets it go on.
    is_admitted: Vec<Formula>,
}

impl Joint {
    /// `other` is `None` if the guest has no such call, from that state or for that role.
    pub fn new<'m>(
        system: &mut System<'m>,
        guest: &Guest<'m>,
        (own, other): (&Edge, Option<&Edge>),
        scope: Scope,
        environment: Environment,
    ) -> Self {
        let assumed = own.source.map_or_else(Vec::new, |state| system.locations[state.index()].given.clone());
        let substitution = Substitution::new();
        Builder { system, guest, environment, substitution, assumed, is_admitted: Vec::new() }
            .build(own, other, scope)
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
                self.bind_data(states);
            }
            self.bind_call(own, other, if scope == Scope::Claim { Origin::Store } else { Origin::Caller });
            other_inputs = self.share_answers(&own.inputs, &other.inputs);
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
        let (Environment { agrees, is_rejected }, terms) = (self.environment, &mut self.system.terms);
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
    fn bind_data(&mut self, states: (StateId, StateId)) {
        let guest = self.guest;
        for cell in shared_cells(self.system.machine, guest.machine, states) {
            let value = self.system.encoding.cells[&cell.own].clone();
            let converted = cell.convert(&mut self.converter(Origin::Store), &value);
            // Assuming the impossible would make every step look harmless.
            if converted.1 != Formula::FALSE {
                let fits = self.bind(&guest.encoding.cells[&cell.other], converted);
                self.assumed.push(fits);
            }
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
