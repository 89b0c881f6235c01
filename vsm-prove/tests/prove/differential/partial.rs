//! A store gives a step only the keys that it asks for. The outcome must be that of a step on whole collections.

use std::sync::Arc;

use test_random::world::Taken;
use vsm_core::eval::{self, Configuration, Outcome, Question, RefusalCode};
use vsm_core::model::ExprKind;
use vsm_core::open::OpenValue;
use vsm_core::{Machine, Value};

pub fn assert_partial_step_agrees(machine: &Machine, taken: &Taken) {
    let Some(whole) = taken.from.as_ref().filter(|_| machine.has_open_collections) else { return };
    let mut from = whole.clone();
    for (id, value) in machine.variable_ids().zip(&mut from.variables) {
        if let Value::Open(open) = value {
            let totals = machine.totals_of(id).map(|(total, _)| (total, open.total(total)));
            *open = Arc::new(OpenValue::partial(open.initial().clone(), totals.collect::<Vec<_>>()));
        }
    }
    let mut has_every = false;
    machine.walk_expressions(&mut |expr| has_every |= matches!(expr.kind, ExprKind::Every(_)));
    let outcome = loop {
        match eval::step(machine, Some(&from), &taken.call, &taken.answers) {
            Err(Question::Entry(id, key)) => {
                let value = whole.variables[id.index()].as_open().unwrap().get(&key).unwrap().clone();
                let Value::Open(open) = &mut from.variables[id.index()] else { panic!("it is not open") };
                assert!(open.get(&key).is_none(), "a known key is asked for: {taken:#?}");
                Arc::make_mut(open).load(key, value);
            }
            outcome => break outcome,
        }
    };
    let agrees = match (&taken.outcome, &outcome) {
        (Outcome::Ok(first), Ok(Outcome::Ok(second))) => {
            first.reply == second.reply
                && first.configuration == completed(machine, &second.configuration, whole)
        }
        // Once one argument is not among its choices, no key is fetched to find fault with the others.
        (Outcome::Refused(first), Ok(Outcome::Refused(second))) => {
            first == second
                || (first.code == RefusalCode::BadInput && first.message.starts_with(&second.message))
        }
        // A claim about the keys that were not asked for is left to the proof.
        (Outcome::Fault(_), _) if has_every => true,
        (Outcome::Fault(first), Ok(Outcome::Fault(second))) => {
            first.message(machine) == second.message(machine)
        }
        _ => false,
    };
    assert!(agrees, "with partial collections the step gives {outcome:#?}, and with whole ones {taken:#?}");
}

/// Writes the known keys back, as a store does.
fn completed(machine: &Machine, after: &Configuration, before: &Configuration) -> Configuration {
    let mut completed = after.clone();
    for (id, value) in machine.variable_ids().zip(&mut completed.variables) {
        let Some(known) = value.as_open().filter(|open| open.is_partial()) else { continue };
        let mut open = OpenValue::clone(before.variables[id.index()].as_open().unwrap());
        for (key, value) in known.entries() {
            eval::put(machine, id, &mut open, key.clone(), value.clone()).unwrap();
        }
        assert!(
            machine.totals_of(id).all(|(total, _)| open.total(total) == known.total(total)),
            "a total is wrong"
        );
        *value = Value::Open(Arc::new(open));
    }
    completed
}
