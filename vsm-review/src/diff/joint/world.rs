//! Makes the host and the person give both versions the same answers.

use vsm_core::Type;
use vsm_logic::Formula;
use vsm_prove::lower::{Inputs, QueryInput, Symbolic};

use super::Builder;
use crate::diff::binding::substituted;
use crate::diff::convert::{Converted, Origin};

impl Builder<'_, '_> {
    /// The step is not refused for want of agreement, or for a rejection that it does not catch.
    pub(super) fn is_let_through(&mut self, inputs: &Inputs) -> Formula {
        let (terms, environment) = (&mut self.system.terms, &self.environment);
        let mut conditions = Vec::new();
        for shown in &inputs.confirms {
            let approves = shown.role.as_ref().and_then(|role| environment.approvals.get(role));
            conditions.push(terms.implies(shown.is_reached, *approves.unwrap_or(&environment.agrees)));
        }
        for ran in &inputs.effects {
            if ran.is_rejected == Formula::FALSE {
                conditions.push(terms.implies(ran.is_run, !environment.is_rejected));
            } else {
                self.assumed.push(terms.iff(ran.is_rejected, environment.is_rejected));
            }
        }
        terms.all(conditions)
    }

    pub(super) fn skips_query(&mut self, own: &Inputs, other: &Inputs) -> Formula {
        let mut ways = Vec::new();
        for also in &other.queries {
            let mut conditions = vec![also.is_asked];
            for asked in &own.queries {
                let is_same = self.asks_host_the_same(asked, also, &also.arguments);
                conditions.push(!self.terms().and(asked.is_asked, is_same));
            }
            ways.push(self.terms().all(conditions));
        }
        self.terms().any(ways)
    }

    /// Where both plainly ask the same, one answer serves them. What has not changed is then the same formula in
    /// both, and the solver need not look into it.
    pub(super) fn merge_answers(&mut self, own: &Inputs, other: &Inputs) {
        let (machine, guest) = (self.system.machine, self.guest.machine);
        for also in &other.queries {
            let Some(place) = &also.fresh else { continue };
            let arguments = substituted(&mut self.system.terms, &also.arguments, &mut self.substitution);
            let twin = own.queries.iter().find(|asked| {
                asked.fresh.is_some()
                    && machine[asked.query].catches() == guest[also.query].catches()
                    && self.asks_host_the_same(asked, also, &arguments) == Formula::TRUE
            });
            if let Some((asked, answer)) = twin.and_then(|asked| Some((asked, asked.fresh.as_ref()?))) {
                self.merge((answer, &machine[asked.query].result), (place, &guest[also.query].result));
            }
        }
        for (ran, also) in own.effects.iter().zip(&other.effects) {
            if let Some((from, to)) =
                machine[ran.effect].result.as_ref().zip(guest[also.effect].result.as_ref())
            {
                self.merge((&ran.result, from), (&also.result, to));
            }
            if ran.is_rejected != Formula::FALSE {
                self.bind(
                    &Symbolic::Bool(also.is_rejected),
                    (Symbolic::Bool(ran.is_rejected), Formula::TRUE),
                );
                self.bind(&also.error, (ran.error.clone(), Formula::TRUE));
            }
        }
    }

    /// The other version may ask where the system does not, so its answer must lose no value by this.
    fn merge(&mut self, own: (&Symbolic, &Type), other: (&Symbolic, &Type)) {
        let mut converter = self.converter(Origin::Host);
        if converter.are_alike(own, other) {
            let converted = converter.value(own.0, own.1, other.1);
            self.bind(other.0, converted);
        }
    }

    /// The other version's inputs over the system's variables, but for its `data`.
    pub(super) fn inputs_of(&mut self, other: &Inputs) -> Inputs {
        let (mut inputs, terms, substitution) =
            (other.clone(), &mut self.system.terms, &mut self.substitution);
        let (mut truths, mut values): (Vec<_>, Vec<_>) = (Vec::new(), inputs.arguments.iter_mut().collect());
        values.extend(&mut inputs.caller);
        for asked in &mut inputs.queries {
            truths.push(&mut asked.is_asked);
            values.extend([&mut asked.arguments, &mut asked.answer]);
        }
        for ran in &mut inputs.effects {
            truths.extend([&mut ran.is_run, &mut ran.is_rejected]);
            values.extend([&mut ran.arguments, &mut ran.result, &mut ran.error]);
        }
        for application in &mut inputs.applications {
            truths.push(&mut application.is_real);
            let typed = application.arguments.iter_mut().chain([&mut application.result]);
            values.extend(typed.map(|(value, _)| value));
        }
        for shown in inputs.confirms.iter_mut().chain(&mut inputs.replies) {
            truths.push(&mut shown.is_reached);
            values.extend(&mut shown.values);
        }
        truths.into_iter().for_each(|truth| *truth = substitution.formula(terms, *truth));
        values.into_iter().for_each(|value| *value = substituted(terms, value, substitution));
        inputs
    }

    pub(super) fn link_answers(&mut self, own: &Inputs, other: &Inputs) {
        let (machine, guest) = (self.system.machine, self.guest.machine);
        for also in &other.queries {
            for asked in &own.queries {
                let is_same = self.asks_host_the_same(asked, also, &also.arguments);
                let applies = self.terms().all([asked.is_asked, also.is_asked, is_same]);
                let (from, to) = (&machine[asked.query], &guest[also.query]);
                match (from.catches(), to.catches()) {
                    _ if applies == Formula::FALSE => {}
                    // An error that the system catches refuses the other version's call.
                    (true, false) => {
                        self.is_admitted.push(!self.system.terms.and(applies, asked.answer.truth()))
                    }
                    // The system got an answer, so there is no error for the other version to catch.
                    (false, true) => self.assumed.push(!self.system.terms.and(applies, also.answer.truth())),
                    _ => {
                        let converted =
                            self.converter(Origin::Host).value(&asked.answer, &from.result, &to.result);
                        self.link(applies, converted, &also.answer);
                    }
                }
            }
        }
        for (ran, also) in
            own.effects.iter().flat_map(|ran| other.effects.iter().map(move |also| (ran, also)))
        {
            let are_run = self.terms().and(ran.is_run, also.is_run);
            self.link(are_run, (ran.error.clone(), Formula::TRUE), &also.error);
            let succeed = self.system.terms.and(are_run, !self.environment.is_rejected);
            match (&machine[ran.effect].result, &guest[also.effect].result) {
                (Some(from), Some(to)) => {
                    let converted = self.converter(Origin::Host).value(&ran.result, from, to);
                    self.link(succeed, converted, &also.result);
                }
                // Any answer will do now, even one that left the other version in doubt.
                (None, Some(_)) => self.is_admitted.push(!succeed),
                (_, None) => {}
            }
        }
    }

    /// Where `condition` holds, the other version gets the same answer, and refuses it if it does not fit.
    fn link(&mut self, condition: Formula, (value, fits): Converted, answer: &Symbolic) {
        let terms = &mut self.system.terms;
        let (applies, is_same) = (terms.and(condition, fits), value.equals(terms, answer));
        self.assumed.push(terms.implies(applies, is_same));
        self.is_admitted.push(terms.implies(condition, fits));
    }

    /// Either of them may have a `catch`.
    fn asks_host_the_same(
        &mut self,
        asked: &QueryInput,
        also: &QueryInput,
        its_arguments: &Symbolic,
    ) -> Formula {
        let (from, to) = (&self.system.machine[asked.query], &self.guest.machine[also.query]);
        if from.name != to.name {
            return Formula::FALSE;
        }
        let (arguments, fits) =
            self.converter(Origin::Machine).record(&asked.arguments, &from.parameters, &to.parameters);
        let is_same = arguments.equals(self.terms(), its_arguments);
        self.terms().and(fits, is_same)
    }
}
