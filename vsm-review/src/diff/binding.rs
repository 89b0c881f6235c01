//! Substitutions on whole values.

use std::sync::Arc;

use vsm_logic::{Formula, Node, Substitution, Term, Terms};
use vsm_prove::lower::{Symbolic, within};

/// Has `substitution` put the parts of `value` for the variables of `place`, which is a slot's or an input's layout.
pub fn bind(terms: &mut Terms, place: &Symbolic, value: &Symbolic, substitution: &mut Substitution) {
    match place {
        _ if *value == Symbolic::Absent => {}
        Symbolic::Bool(own) | Symbolic::Option(own, _) => {
            bind_truth(terms, *own, value.truth(), substitution)
        }
        Symbolic::Number(own) | Symbolic::Variant(own, _) | Symbolic::Text { identity: own, .. } => {
            let number = value.term(terms);
            bind_number(terms, *own, number, substitution);
        }
        Symbolic::Set(members) => {
            members
                .iter()
                .for_each(|(key, own)| bind_truth(terms, *own, value.has_member(key), substitution));
        }
        Symbolic::Record(_)
        | Symbolic::List(..)
        | Symbolic::Filtered(_)
        | Symbolic::Outline(_)
        | Symbolic::Absent => {}
    }
    if let Symbolic::Text { length: own, .. } | Symbolic::List(own, _) = place
        && *value != Symbolic::Absent
    {
        let length = value.length(terms);
        bind_number(terms, *own, length, substitution);
    }
    let parts = match place {
        Symbolic::Option(_, held) => std::slice::from_ref(&**held),
        Symbolic::Record(parts) | Symbolic::Variant(_, parts) | Symbolic::List(_, parts) => parts,
        _ => &[],
    };
    parts.iter().enumerate().for_each(|(at, part)| bind(terms, part, value.part(at), substitution));
}

fn bind_truth(terms: &Terms, own: Formula, value: Formula, substitution: &mut Substitution) {
    if let Some(variable) = terms.as_variable(Node::Formula(own)) {
        substitution.set_truth(variable, value);
    }
}

fn bind_number(terms: &mut Terms, own: Term, value: Term, substitution: &mut Substitution) {
    let variable = terms.linear(own).as_atom().and_then(|atom| terms.as_variable(Node::Atom(atom)));
    if let Some((variable, (min, max))) =
        variable.and_then(|variable| Some((variable, terms.range(variable)?)))
    {
        // Formulas were simplified for the variable's range, so even a part that nothing reads must stay in it.
        let (is_within, least) = (within(terms, value, min, max), terms.constant(min));
        substitution.set_number(variable, terms.select(is_within, value, least));
    }
}

pub fn substituted(terms: &mut Terms, value: &Symbolic, substitution: &mut Substitution) -> Symbolic {
    let mut each = |terms: &mut Terms, parts: &[Symbolic]| {
        Arc::new(parts.iter().map(|part| substituted(terms, part, substitution)).collect::<Vec<_>>())
    };
    match value {
        Symbolic::Bool(truth) => Symbolic::Bool(substitution.formula(terms, *truth)),
        Symbolic::Number(number) => Symbolic::Number(substitution.term(terms, *number)),
        Symbolic::Text { length, identity } => Symbolic::Text {
            length: substitution.term(terms, *length),
            identity: substitution.term(terms, *identity),
        },
        Symbolic::Record(parts) => Symbolic::Record(each(terms, parts)),
        Symbolic::Variant(position, records) => {
            let records = each(terms, records);
            Symbolic::Variant(substitution.term(terms, *position), records)
        }
        Symbolic::List(length, items) => {
            let items = each(terms, items);
            Symbolic::List(substitution.term(terms, *length), items)
        }
        Symbolic::Option(is_some, held) => Symbolic::Option(
            substitution.formula(terms, *is_some),
            Arc::new(substituted(terms, held, substitution)),
        ),
        Symbolic::Filtered(entries) => {
            let entries = entries.iter().map(|(is_there, item)| {
                (substitution.formula(terms, *is_there), substituted(terms, item, substitution))
            });
            Symbolic::Filtered(Arc::new(entries.collect()))
        }
        Symbolic::Set(members) => Symbolic::Set(Arc::new(
            members.iter().map(|(key, is_in)| (key.clone(), substitution.formula(terms, *is_in))).collect(),
        )),
        // INVARIANT: versions are compared with their lists unrolled.
        Symbolic::Outline(_) | Symbolic::Absent => Symbolic::Absent,
    }
}
