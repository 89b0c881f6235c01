//! Judges the edits that need no solver, such as a new role, a dropped key or another default.

use vsm_core::model::{Clause, Effect, TemplatePart, Transition, TransitionId};
use vsm_core::types::Field;
use vsm_core::{Machine, Type};

use super::convert::left_out;
use super::items::Versions;
use super::joint::fields;
use super::parts::{all_fields, has_new_parts, paired};
use super::{Judgement, Shift, assertions, timers};
use crate::wording::{either, quoting, who};

pub fn judge(
    texts: &Versions<'_>,
    [old, new]: [&Machine; 2],
    (kind, name): (&str, &str),
    judgement: &mut Judgement,
) {
    let versions = [old, new];
    match kind {
        "machine" if old.name != new.name && name == new.name => judgement.note(
            Shift::Unknown,
            format!(
                "This is not `{}`: its tools have other names, and its instances and keys start afresh.",
                old.name
            ),
        ),
        "machine" if old.is_per_session != new.is_per_session => match new.is_per_session {
            true => {
                judgement.note(Shift::Looser, "Each conversation now starts afresh, and so does every limit.")
            }
            false => judgement.note(Shift::Stricter, "A caller now keeps one instance across conversations."),
        },
        "transition" => {
            let [before, after] =
                versions.map(|machine| machine.transition_ids().find(|&id| machine[id].name == name));
            if before.is_some_and(|id| new.transition_named(&old[id].json_name).is_none()) {
                judgement.note(Shift::Stricter, "The old call is gone.");
            }
            match after.map(|id| (old.transition_named(&new[id].json_name), id)) {
                Some((Some(before), after)) => transition(texts, versions, [before, after], judgement),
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
                answer(&before.result, &after.result, judgement);
            }
        }
        "prop" => prop(versions, name, judgement),
        "var" => {
            key(versions, name, judgement);
            sharing(versions, name, judgement);
        }
        _ => {}
    }
}

/// A new way to call counts even if no run can use it today.
fn transition(
    texts: &Versions<'_>,
    [old, new]: [&Machine; 2],
    ids: [TransitionId; 2],
    judgement: &mut Judgement,
) {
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
                timers::delayed(new, ids[1], judgement);
                Shift::Stricter
            } else {
                Shift::Looser
            };
            judgement
                .note(shift, format!("It is fired {}, and was fired {}.", who(new, after), who(old, before)));
        }
        _ => {}
    }
    for (before, after) in paired(&fields(&before.parameters), &fields(&after.parameters)) {
        default(before, after, judgement);
        let parts = before.into_iter().flat_map(|before| all_fields(&before.ty, &after.ty));
        parts.for_each(|(before, after)| default(before, after, judgement));
    }
    if !has_same_address(texts, new, [before, after]) {
        judgement.note(Shift::Unknown, "It may send the person to another address.");
    }
    if after.takes_secret() {
        judgement.note(Shift::Unknown, "It takes a secret, which may now reach the host in another way.");
    }
    if !assertions::are_kept(texts, (old, before), (new, after)) {
        judgement.note(Shift::Unknown, "An `assert` in it may claim less than it did.");
    }
}

fn has_same_address(texts: &Versions<'_>, new: &Machine, [before, after]: [&Transition; 2]) -> bool {
    let (Some(was), Some(is)) = (&before.url, &after.url) else {
        return before.url.is_some() == after.url.is_some();
    };
    let is_alike = |parts: (&TemplatePart, &TemplatePart)| match parts {
        (TemplatePart::Text(was), TemplatePart::Text(is)) => was == is,
        (TemplatePart::Value(was), TemplatePart::Value(is)) => texts.are_alike(was.span, is.span),
        _ => false,
    };
    // It may read the fields of its sources without naming their types.
    let mut states = after.sources.iter().map(|&state| &new[state]).filter(|state| !state.fields.is_empty());
    was.parts.len() == is.parts.len()
        && was.parts.iter().zip(&is.parts).all(is_alike)
        && states.all(|state| texts.is_unchanged(&quoting::key("state", &state.name)))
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
        answer(before, after, judgement);
    }
}

/// The result of a query or effect. The solver takes the host to give each version the fields that it knows.
fn answer(old: &Type, new: &Type, judgement: &mut Judgement) {
    all_fields(old, new).into_iter().for_each(|(before, after)| default(before, after, judgement));
    if has_new_parts(new, old) {
        judgement
            .note(Shift::Unknown, "A part of its result is no longer checked, so more answers may pass.");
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
        [Some(before), Some(after)] if has_new_parts(&before.field.ty, &after.field.ty) => {
            judgement
                .note(Shift::Unknown, "The key has new parts, so one old key may have several instances.");
        }
        _ => {}
    }
}

/// Whether a variable that is newly shared allows more is for the solver to say, at each step that uses it.
fn sharing(versions: [&Machine; 2], name: &str, judgement: &mut Judgement) {
    let variables = versions.map(|machine| machine.variables.iter().find(|each| each.field.name == name));
    if let [Some(before), Some(after)] = variables
        && before.is_shared
        && !after.is_shared
    {
        judgement.note(Shift::Looser, "It is no longer shared, so each instance starts afresh with its own.");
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

pub fn listed(names: Vec<&str>) -> String {
    let quoted: Vec<_> = names.iter().map(|name| format!("`{name}`")).collect();
    either(quoted.iter().map(String::as_str))
}
