//! The lowering against the evaluator, one step at a time and in both directions.

use std::collections::BTreeSet;

use test_random::world::{Taken, is_observable};
use vsm_core::eval::{Configuration, EffectOutcome, Outcome, RefusalCode};
use vsm_core::model::QueryId;
use vsm_core::types::{Field, TextType};
use vsm_core::{Machine, Type, Value};
use vsm_logic::{Assignment, Formula, Variable};
use vsm_prove::budget::Budget;
use vsm_prove::lower::{Identities, Symbolic};
use vsm_prove::solver::{Answer, Solver};
use vsm_prove::system::{Aim, EdgeId, Move, Scalar, System, variables_in};
use vsm_prove::trace::Trace;

use super::{Tally, could_be_committed, misses};

const UNITS_PER_MODEL: u64 = 100_000;

/// The direction that proofs rest on: the system has a step with the same outcome as the evaluator's.
/// It is for a system that is exact, where the call and the answers fix every input.
pub fn assert_has_counterpart(system: &mut System<'_>, taken: &Taken) {
    let refusal = if let Outcome::Refused(refusal) = &taken.outcome { Some(refusal.code) } else { None };
    let source = taken.from.as_ref().map(|from| from.state);
    let edge = (system.edges.iter())
        .position(|edge| (edge.transition, edge.source) == (taken.call.transition, source))
        .unwrap();
    // The system leaves out a failure without `catch`, and the wait for a timer when nothing reads the clock.
    let has_clock = system.edges[edge].inputs.now.is_some();
    if matches!(refusal, Some(RefusalCode::EffectFailed | RefusalCode::HostError))
        || (refusal == Some(RefusalCode::NotDue) && !has_clock)
    {
        return;
    }

    let mut identities = system.encoding.identities.clone();
    let mut flatten = |system: &mut System<'_>, configuration: &Configuration| {
        let point = system.flatten(configuration, &mut identities);
        let assignment = system.assignment(&point, &Assignment::new());
        let mut evaluator = assignment.evaluator();
        let given = &system.locations[configuration.state.index()].given;
        let holds = given.iter().all(|&fact| evaluator.formula(&system.terms, fact));
        assert!(holds, "what is given is false of {configuration:?}");
        (configuration.state, point)
    };
    let before = taken.from.as_ref().map_or(system.origin(), |from| flatten(system, from).1);
    let after = taken.reached().map(|reached| flatten(system, reached));
    let assignment = system.assignment(&before, &Assignment::new());
    let inputs = Counterpart { system, identities, assignment, pins: Vec::new() }.of(edge, taken);

    let mut evaluator = inputs.evaluator();
    let mut holds = |formula| evaluator.formula(&system.terms, formula);
    assert_eq!(holds(system.edges[edge].proceeds), refusal.is_none(), "whether it proceeds: {taken:#?}");
    let exits = system.edges[edge].exits.iter().filter(|exit| holds(exit.commits)).count();
    assert_eq!(exits, usize::from(after.is_some()), "the exits taken: {taken:#?}");
    let met = system
        .goals
        .iter()
        .filter(|goal| goal.events.iter().any(|&(own, event)| own == edge && holds(event)));
    let met: BTreeSet<Aim> =
        met.map(|goal| goal.aim).filter(|&aim| is_observable(system.machine, aim)).collect();
    assert_eq!(met, taken.aims(system.machine), "the goals met: {taken:#?}");
    assert_eq!(system.advance(&before, &Move { edge, inputs }), after, "the successor: {taken:#?}");
}

/// Each list of arguments for which the step has an answer to the query, with that answer. A `catch` is told that
/// there was no error wherever the declared query has a value.
pub fn answers_to<'t>(
    machine: &'t Machine,
    query: QueryId,
    taken: &'t Taken,
) -> impl Iterator<Item = (&'t [Value], Value)> {
    taken.answers.queries.iter().filter_map(move |((id, arguments), answer)| match *id == query {
        true => Some((arguments.as_slice(), answer.clone())),
        false => (machine[query].error_of == Some(*id)).then_some((arguments.as_slice(), Value::NONE)),
    })
}

/// The other direction: has the solver pick a configuration and inputs for every event, and replays them.
pub fn replay_every_event(system: &mut System<'_>, tally: &mut Tally) -> Vec<Taken> {
    let events =
        system.goals.iter().flat_map(|goal| goal.events.iter().map(|&(edge, event)| (goal.aim, edge, event)));
    let events: Vec<(Aim, EdgeId, Formula)> =
        events.filter(|(aim, ..)| is_observable(system.machine, *aim)).collect();
    let mut replayed = Vec::new();
    for (aim, edge, event) in events {
        let (conditions, mut solver) = ([system.given(edge), &[event]].concat(), Solver::new());
        tally.count("events");
        match solver.check(&mut system.terms, &conditions, &Budget::new(UNITS_PER_MODEL)) {
            Answer::Sat => tally.count("solver's steps"),
            Answer::Unsat => continue,
            Answer::Unknown => {
                tally.note("events undecided", &format!("{aim:?} on edge {edge}"));
                continue;
            }
        }
        let model = solver.assignment();
        let cause = misses::of_step(system, &system.edges[edge], &model);
        tally.add("solver's steps with a function", cause.is_some().into());
        let taken = Trace::of_step(system, &system.edges[edge], &model).map(|trace| Taken::last_of(&trace));
        let begins_well =
            |taken: &Taken| taken.from.iter().all(|from| could_be_committed(system.machine, from));
        match taken {
            Some(taken) if begins_well(&taken) && taken.aims(system.machine).contains(&aim) => {
                replayed.push(taken)
            }
            other => tally.miss(
                "solver's steps that do not replay",
                cause,
                &format!("{aim:?} on edge {edge}: {other:?}"),
            ),
        }
    }
    replayed
}

/// Finds the inputs of the system that stand for a concrete call and its answers.
struct Counterpart<'a, 'm> {
    system: &'a System<'m>,
    identities: Identities,
    assignment: Assignment,
    /// The values that have been settled so far.
    pins: Vec<(Scalar, i128)>,
}

impl Counterpart<'_, '_> {
    fn of(mut self, edge: EdgeId, taken: &Taken) -> Assignment {
        let (machine, inputs, text) =
            (self.system.machine, &self.system.edges[edge].inputs, Type::Text(TextType::ANY));
        let parameters = machine[taken.call.transition].parameters.iter().zip(&taken.call.arguments);
        for (input, (parameter, argument)) in inputs.arguments.iter().zip(parameters) {
            self.pin_value(input, argument, &parameter.field.ty);
        }
        if let Some(now) = inputs.now {
            // The system has no early times, which the evaluator raises.
            self.pin(Scalar::Number(now), taken.call.time(machine, taken.from.as_ref()).into());
        }
        if let Some(caller) = &inputs.caller {
            self.pin_value(caller, &Value::Text(taken.call.caller.clone()), &text);
        }

        let mut asked = BTreeSet::new();
        for input in &inputs.queries {
            if !self.has(Scalar::Truth(input.is_asked), 1) {
                continue;
            }
            let query = &machine[input.query];
            let answered = answers_to(machine, input.query, taken).find(|(arguments, _)| {
                let mut leaves = Vec::new();
                self.record(&input.arguments, arguments, &query.parameters, &mut leaves);
                leaves.into_iter().all(|(leaf, value)| self.has(leaf, value))
            });
            let (question, answer) =
                answered.unwrap_or_else(|| panic!("only the system asks `{}`: {taken:#?}", query.name));
            self.pin_value(&input.answer, &answer, &query.result);
            asked.insert((machine.declared_query(input.query), question));
        }
        let answered =
            taken.answers.queries.keys().map(|(id, it)| (machine.declared_query(*id), it.as_slice()));
        assert_eq!(asked, answered.collect(), "the queries asked: {taken:#?}");

        let ran: Vec<_> =
            inputs.effects.iter().filter(|input| self.has(Scalar::Truth(input.is_run), 1)).collect();
        match (ran.as_slice(), &taken.answers.effect) {
            ([], None) => {}
            ([input], Some(EffectOutcome::Rejected(error))) => {
                self.pin(Scalar::Truth(input.is_rejected), 1);
                self.pin_value(&input.error, &Value::text(error.as_str()), &text);
            }
            ([input], Some(EffectOutcome::Done(result))) => {
                self.pin(Scalar::Truth(input.is_rejected), 0);
                if let Some((result, ty)) = result.as_ref().zip(machine[input.effect].result.as_ref()) {
                    self.pin_value(&input.result, result, ty);
                }
            }
            _ => panic!("the system runs {} effects: {taken:#?}", ran.len()),
        }
        self.assignment
    }

    fn has(&self, scalar: Scalar, value: i128) -> bool {
        scalar.value(&self.system.terms, &mut self.assignment.evaluator()) == Some(value)
    }

    fn pin_value(&mut self, input: &Symbolic, value: &Value, ty: &Type) {
        let mut leaves = Vec::new();
        self.leaves(input, value, ty, &mut leaves);
        leaves.into_iter().for_each(|(leaf, value)| self.pin(leaf, value));
    }

    /// A query's answer is a choice between several inputs, so each is tried.
    fn pin(&mut self, leaf: Scalar, value: i128) {
        self.pins.push((leaf, value));
        let terms = &self.system.terms;
        let is_candidate = |variable: &Variable| {
            let (min, max) = terms.range(*variable).unwrap_or((0, 1));
            !self.system.is_slot(*variable) && (min..=max).contains(&value)
        };
        let candidates: Vec<_> =
            variables_in(terms, [leaf.node()]).into_iter().filter(is_candidate).collect();
        for variable in candidates.into_iter().rev() {
            if self.has(leaf, value) {
                return;
            }
            let earlier = self.assignment.get(terms, variable);
            self.assignment.set(variable, value);
            let mut evaluator = self.assignment.evaluator();
            if !self.pins.iter().all(|(leaf, value)| leaf.value(terms, &mut evaluator) == Some(*value)) {
                self.assignment.set(variable, earlier);
            }
        }
        assert!(self.has(leaf, value), "no input gives {leaf:?} the value {value}");
    }

    /// What each part of `symbolic` must be, for it to stand for `value`.
    fn leaves(&mut self, symbolic: &Symbolic, value: &Value, ty: &Type, found: &mut Vec<(Scalar, i128)>) {
        match (symbolic, value, ty.base()) {
            (Symbolic::Bool(leaf), Value::Bool(truth), _) => {
                found.push((Scalar::Truth(*leaf), (*truth).into()))
            }
            (Symbolic::Number(leaf), Value::Number(number), _) => {
                found.push((Scalar::Number(*leaf), *number))
            }
            (Symbolic::Number(leaf), ..) => found.push((Scalar::Number(*leaf), self.identities.of(value))),
            (Symbolic::Text { length, identity }, Value::Text(text), _) => {
                found.push((Scalar::Number(*length), text.chars().count() as i128));
                found.extend(
                    (!text.is_empty()).then(|| (Scalar::Number(*identity), self.identities.of(value))),
                );
            }
            (Symbolic::Variant(leaf, _), Value::Variant(position, parts), Type::Enum(declared)) => {
                found.push((Scalar::Number(*leaf), *position as i128));
                self.record(symbolic.part(*position), parts, &declared.variants[*position].fields, found);
            }
            (Symbolic::Option(leaf, inside), Value::Option(held), Type::Option(item)) => {
                found.push((Scalar::Truth(*leaf), held.is_some().into()));
                held.iter().for_each(|held| self.leaves(inside, held, item, found));
            }
            (Symbolic::Record(_), _, Type::Struct(declared)) => {
                self.record(symbolic, value.parts(), &declared.fields, found);
            }
            (Symbolic::Record(items) | Symbolic::List(_, items), ..) => {
                if let Symbolic::List(length, _) = symbolic {
                    found.push((Scalar::Number(*length), value.parts().len() as i128));
                }
                for (item, part) in items.iter().zip(value.parts()) {
                    self.leaves(item, part, ty.item().unwrap(), found);
                }
            }
            (Symbolic::Filtered(entries), ..) => {
                let kept = entries.iter().filter(|(is_there, _)| self.has(Scalar::Truth(*is_there), 1));
                let kept: Vec<_> = kept.map(|(_, item)| item.clone()).collect();
                found.push((Scalar::Truth((kept.len() == value.parts().len()).into()), 1));
                self.leaves(&Symbolic::record(kept), value, ty, found);
            }
            (Symbolic::Set(_), _, Type::Set(key)) => {
                let membership =
                    |key| (Scalar::Truth(symbolic.has_member(&key)), value.parts().contains(&key).into());
                found.extend(key.keys().map(membership));
            }
            _ => found.push((Scalar::Truth(Formula::FALSE), 1)),
        }
    }

    fn record(
        &mut self,
        record: &Symbolic,
        values: &[Value],
        fields: &[Field],
        found: &mut Vec<(Scalar, i128)>,
    ) {
        for (position, (value, field)) in values.iter().zip(fields).enumerate() {
            self.leaves(record.part(position), value, &field.ty, found);
        }
    }
}
