//! What can be told from the declarations alone, and what no single step shows.

use std::collections::BTreeSet;

use vsm_core::model::{Clause, Effect, ExprKind, Stmt, StmtKind, Transition, TransitionId};
use vsm_core::types::Field;
use vsm_core::{Machine, Type};

use super::convert::left_out;
use super::items::essence;
use super::joint::fields;
use super::{Judgement, Shift};
use crate::wording::{either, template, who};

pub fn judge(old: &Machine, new: &Machine, (kind, name): (&str, &str), judgement: &mut Judgement) {
    let versions = [old, new];
    match kind {
        "machine" if old.name != new.name && name == new.name => judgement.note(
            Shift::Unknown,
            format!(
                "This is not `{}`: its tools have other names, and its instances and keys start afresh.",
                old.name
            ),
        ),
        "transition" => {
            let [before, after] =
                versions.map(|machine| machine.transition_ids().find(|&id| machine[id].name == name));
            if before.is_some_and(|id| new.transition_named(&old[id].json_name).is_none()) {
                judgement.note(Shift::Stricter, "The old call is gone.");
            }
            match after.map(|id| (old.transition_named(&new[id].json_name), id)) {
                Some((Some(before), after)) => transition(versions, [before, after], judgement),
                Some((None, _)) => judgement.note(Shift::Looser, "It is a new call."),
                None => {}
            }
        }
        "effect" => {
            if let [Some(before), Some(after)] =
                versions.map(|machine| machine.effects.iter().find(|each| each.name == name))
            {
                effect(versions, [before, after], judgement);
            }
        }
        "query" => {
            if let [Some(before), Some(after)] =
                versions.map(|machine| machine.queries.iter().find(|each| each.name == name))
            {
                pair_parts(&before.result, &after.result, &mut |before, after| {
                    default(before, after, judgement)
                });
            }
        }
        "prop" => prop(versions, name, judgement),
        "var" => key(versions, name, judgement),
        _ => {}
    }
}

/// A new way to call counts even if no run can use it today.
fn transition([old, new]: [&Machine; 2], ids: [TransitionId; 2], judgement: &mut Judgement) {
    let (before, after) = (&old[ids[0]], &new[ids[1]]);
    let both = [(old, before), (new, after)];
    let sources =
        both.map(|(machine, each)| each.sources.iter().map(|&state| machine[state].name.as_str()).collect());
    compare(sources, ["It can now be called in", "It can no longer be called in"], judgement);
    match (before.after, after.after) {
        (None, None) => {
            let roles = both.map(|(machine, each)| machine.role_names(&each.roles));
            compare(roles, ["It can now be called by", "It can no longer be called by"], judgement);
        }
        (was, is) if was != is => {
            let shift = if was.is_some_and(|was| is.is_some_and(|is| is > was)) {
                Shift::Stricter
            } else {
                Shift::Looser
            };
            judgement
                .note(shift, format!("It is fired {}, and was fired {}.", who(new, after), who(old, before)));
        }
        _ => {}
    }
    pair_fields(&fields(&before.parameters), &fields(&after.parameters), &mut |before, after| {
        default(before, after, judgement)
    });
    let address =
        |(machine, each): (&Machine, &Transition)| each.url.as_ref().map(|url| template(machine, url));
    let mut is_indirect = false;
    for value in after.url.iter().flat_map(|url| url.values()) {
        value
            .walk(&mut |part| is_indirect |= matches!(part.kind, ExprKind::Constant(_) | ExprKind::Call(..)));
    }
    if is_indirect || address(both[0]) != address(both[1]) {
        judgement.note(Shift::Unknown, "It may send the person to another address.");
    }
    if !confidants(new, after).is_subset(&confidants(old, before)) {
        judgement.note(Shift::Unknown, "It gives a secret to a query that did not get it.");
    }
    if !assertions(old, ids[0]).is_subset(&assertions(new, ids[1])) {
        judgement.note(Shift::Unknown, "An `assert` in it may claim less than it did.");
    }
}

/// The queries that it gives a secret to, each as written.
fn confidants<'m>(machine: &'m Machine, transition: &'m Transition) -> BTreeSet<Vec<&'m str>> {
    let mut roots: Vec<_> = transition.needs.iter().map(|obligation| &obligation.condition).collect();
    roots.extend(transition.parameters.iter().filter_map(|parameter| parameter.choices.as_ref()));
    Stmt::walk(&transition.body, &mut |stmt| roots.extend(stmt.expressions()));
    let mut found = BTreeSet::new();
    for root in roots {
        root.walk(&mut |expr| match &expr.kind {
            ExprKind::Query(_, arguments)
                if arguments.iter().any(|each| matches!(each.ty.base(), Type::Secret)) =>
            {
                found.insert(essence(machine.sources.text(expr.span)));
            }
            _ => {}
        });
    }
    found
}

pub fn assertions(machine: &Machine, id: TransitionId) -> BTreeSet<Vec<&str>> {
    let mut found = BTreeSet::new();
    Stmt::walk(&machine[id].body, &mut |stmt| {
        if let StmtKind::Assert(obligation) = &stmt.kind {
            found.insert(essence(machine.sources.text(obligation.condition.span)));
        }
    });
    found
}

/// A server fires a due timer before any other call, so one that fires less leaves more time for those.
pub fn weakened_timer(old: &Machine, new: &Machine, id: TransitionId, judgement: &mut Judgement) {
    let timer = &old[id];
    let has_rival = |name: &&str| {
        new.state_named(name)
            .is_some_and(|state| new.transitions_from(state).any(|id| new[id].json_name != timer.json_name))
    };
    let states: Vec<_> =
        timer.sources.iter().map(|&state| old[state].name.as_str()).filter(has_rival).collect();
    if timer.after.is_some() && !states.is_empty() {
        let note =
            format!("Where this timer no longer fires, the other calls in {} stay possible.", listed(states));
        judgement.note(Shift::Unknown, note);
    }
}

fn effect(versions: [&Machine; 2], effects: [&Effect; 2], judgement: &mut Judgement) {
    let [before, after] = [0, 1].map(|version| {
        let spent = effects[version].clauses.iter().filter_map(|clause| match clause {
            Clause::Spends(prop, _) => Some(versions[version][*prop].name.as_str()),
            _ => None,
        });
        spent.collect()
    });
    compare([after, before], ["It no longer spends", "It now spends"], judgement);
    if let Some((before, after)) = effects[0].result.as_ref().zip(effects[1].result.as_ref()) {
        pair_parts(before, after, &mut |before, after| default(before, after, judgement));
    }
}

fn prop(versions: [&Machine; 2], name: &str, judgement: &mut Judgement) {
    let roles = versions
        .map(|machine| Some(machine.role_names(&machine.props.iter().find(|prop| prop.name == name)?.roles)));
    let [Some(before), Some(after)] = roles else { return };
    match (before.is_empty(), after.is_empty()) {
        (false, true) => judgement.note(Shift::Looser, "Any role may now establish it."),
        (true, false) => {
            judgement.note(Shift::Stricter, format!("Only {} may now establish it.", listed(after)))
        }
        _ => compare(
            [before, after],
            ["It may now be established by", "It may no longer be established by"],
            judgement,
        ),
    }
}

fn key(versions: [&Machine; 2], name: &str, judgement: &mut Judgement) {
    let keys =
        versions.map(|machine| machine.variables.iter().find(|each| each.is_key && each.field.name == name));
    match keys {
        [Some(_), None] => {
            judgement.note(Shift::Looser, "It is no longer a key, so a caller may be able to start afresh.")
        }
        [None, Some(_)] if versions[0].variables.iter().any(|each| each.is_key) => {
            judgement.note(
                Shift::Looser,
                "It is a new part of the key, so one old key may have several instances.",
            );
        }
        [None, Some(_)] => judgement.note(Shift::Stricter, "There is now one instance for each value of it."),
        [Some(_), Some(after)] => match after.field.ty.base() {
            Type::Bool | Type::Number(_) | Type::Text(_) => {}
            Type::Enum(declared) if !declared.has_fields() => {}
            _ => judgement.note(
                Shift::Unknown,
                "The key may have new parts, so one old key may have several instances.",
            ),
        },
        [None, None] => {}
    }
}

fn default(before: Option<&Field>, after: &Field, judgement: &mut Judgement) {
    let json = |field: &Field| left_out(field).map(|value| value.to_json(&field.ty));
    if before.is_some_and(|before| json(after).is_some() && json(after) != json(before)) {
        judgement.note(
            Shift::Unknown,
            format!("`{}` has a new default, so input that leaves it out means something else.", after.name),
        );
    }
}

/// More names are looser, and fewer are stricter.
fn compare([before, after]: [Vec<&str>; 2], [more, fewer]: [&str; 2], judgement: &mut Judgement) {
    for (these, those, shift, words) in
        [(&after, &before, Shift::Looser, more), (&before, &after, Shift::Stricter, fewer)]
    {
        let extra: Vec<_> = these.iter().copied().filter(|name| !those.contains(name)).collect();
        if !extra.is_empty() {
            judgement.note(shift, format!("{words} {}.", listed(extra)));
        }
    }
}

fn listed(names: Vec<&str>) -> String {
    let quoted: Vec<_> = names.iter().map(|name| format!("`{name}`")).collect();
    either(quoted.iter().map(String::as_str))
}

/// Visits each of the new fields at any depth, with the old one of that name in JSON.
pub fn pair_fields(old: &[Field], new: &[Field], visit: &mut dyn FnMut(Option<&Field>, &Field)) {
    for field in new {
        let before = old.iter().find(|before| before.json_name == field.json_name);
        visit(before, field);
        before.into_iter().for_each(|before| pair_parts(&before.ty, &field.ty, visit));
    }
}

pub fn pair_parts(old: &Type, new: &Type, visit: &mut dyn FnMut(Option<&Field>, &Field)) {
    match (old.base(), new.base()) {
        (Type::Struct(old), Type::Struct(new)) => pair_fields(&old.fields, &new.fields, visit),
        (Type::Enum(old), Type::Enum(new)) => {
            for variant in &new.variants {
                let before = old.variants.iter().find(|before| before.json_name == variant.json_name);
                pair_fields(before.map_or(&[], |before| &before.fields), &variant.fields, visit);
            }
        }
        (Type::Option(old), _) => pair_parts(old, new, visit),
        (_, Type::Option(new)) => pair_parts(old, new, visit),
        _ => old.item().zip(new.item()).into_iter().for_each(|(old, new)| pair_parts(old, new, visit)),
    }
}
