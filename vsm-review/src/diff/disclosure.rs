//! Whether the new version may show data that the old one hid. Replies are compared by the solver.

use vsm_core::footprint::{DataFlow, Part};
use vsm_core::model::{Expr, Prompt, Stmt, StmtKind, Target, Transition};
use vsm_core::types::Field;
use vsm_core::{Machine, Span, Type};

use super::flow::{Passage, Source, Sources, passages};
use super::items::Versions;
use super::parts::{has_new_parts, pair_types, paired};
use super::{Judgement, Shift};
use crate::wording::quoting::key;

pub fn judge(
    versions: &Versions<'_>,
    [old, new]: [&Machine; 2],
    item: (&str, &str),
    judgement: &mut Judgement,
) {
    let is_hiding = all_data(old).any(|field| field.is_hidden);
    let mut added = Vec::new();
    let before = held(old, item);
    for field in held(new, item) {
        match before.iter().find(|before| before.name == field.name) {
            Some(before) if before.is_hidden && !field.is_hidden => {
                judgement.note(Shift::Looser, format!("`{}` is no longer hidden.", field.name));
            }
            Some(before) if !before.is_hidden && field.is_hidden => {
                judgement.note(Shift::Stricter, format!("`{}` is now hidden.", field.name));
            }
            _ if field.is_hidden => {}
            Some(before) if !has_new_parts(&before.ty, &field.ty) => {}
            _ => added.push(&field.name),
        }
    }
    let [passed_on, passes_on] = [old, new].map(|machine| catches_that_pass_on(machine, item));
    if !passes_on.iter().all(|&new| passed_on.iter().any(|&old| versions.are_alike(old, new))) {
        judgement.note(Shift::Unknown, "It may pass a host's error on where it did not.");
    }
    if !is_hiding {
        return;
    }
    if let ("prop", name) = item
        && let [before, Some(after)] =
            [old, new].map(|machine| machine.props.iter().find(|prop| prop.name == name))
        && before.is_none_or(|before| {
            paired(&before.parameters, &after.parameters)
                .any(|(before, after)| before.is_none_or(|before| has_new_parts(&before.ty, &after.ty)))
        })
    {
        added.push(&after.name);
    }
    for name in added {
        judgement
            .note(Shift::Unknown, format!("`{name}` puts new data in sight, which may be what is hidden."));
    }

    let transition = new.transitions.iter().find(|each| item == ("transition", &each.name));
    if DataFlow::default().reads(new, offered(new, item, transition)).reads_hidden(new) {
        judgement.note(Shift::Unknown, "A prompt, address or choice in it may show hidden data.");
    }
    if transition.is_some_and(|transition| may_tell_more(versions, [old, new], transition)) {
        judgement.note(
            Shift::Unknown,
            "It has changed on the way to a use of hidden data, and may give more away.",
        );
    }
}

/// Even the choice of refusal can tell, so all must be as it was up to the last use of anything hidden.
fn may_tell_more(versions: &Versions<'_>, [old, new]: [&Machine; 2], transition: &Transition) -> bool {
    let (mut hidden, mut hides_arguments) = (Sources::from([Source::Hidden]), false);
    for each in &old.transitions {
        for passage in passages(old, each).iter().filter(|passage| hides(old, passage)) {
            hidden.extend(passage.sources.iter().filter(|source| matches!(source, Source::Query(_))));
            hides_arguments |= each.json_name == transition.json_name && !each.parameters.is_empty();
        }
    }
    // The person who is asked need not be the caller.
    let asks = |kind: &StmtKind| matches!(kind, StmtKind::Confirm(_, text) if text.values().next().is_some());
    let uses = passages(new, transition).into_iter();
    let uses = uses.filter(|each| !each.sources.is_disjoint(&hidden) || (hides_arguments && each.has(asks)));
    // The text of an offer or a rule is elsewhere, so no part of the transition's own can stand for it.
    if transition.offers.is_some() || !versions.changed_rules(&key("transition", &transition.name)).is_empty()
    {
        return uses.count() > 0;
    }
    let own_end = versions.new.items.get(&key("transition", &transition.name)).map_or(0, |item| item.end);
    let end = uses.map(|each| if new.rule_at(each.span).is_some() { own_end } else { each.span.end }).max();
    end.is_some_and(|end| !versions.begins_alike(&key("transition", &transition.name), end))
}

/// The places of the `catch`es in an item that pass a query's error on to the caller.
fn catches_that_pass_on(machine: &Machine, item: (&str, &str)) -> Vec<Span> {
    let mut found = Vec::new();
    for transition in machine.transitions.iter().filter(|each| item == ("transition", &each.name)) {
        Stmt::walk(&transition.body, &mut |stmt| {
            if machine.caught_query(stmt).is_some() {
                Stmt::walk(std::slice::from_ref(stmt), &mut |inner| {
                    found.extend(matches!(inner.kind, StmtKind::PassOn(_)).then_some(stmt.span));
                });
            }
        });
    }
    found
}

/// Whether it writes hidden data.
fn hides(machine: &Machine, passage: &Passage<'_>) -> bool {
    passage.has(|kind| match kind {
        StmtKind::Change(place, _) => Part::of_root(place.root).is_some_and(|part| part.is_hidden(machine)),
        StmtKind::Goto(Target::State(state), _) => {
            machine[*state].fields.iter().any(|each| each.field.is_hidden)
        }
        _ => false,
    })
}

fn all_data(machine: &Machine) -> impl Iterator<Item = &Field> {
    let fields = machine.states.iter().flat_map(|state| &state.fields).map(|shared| &shared.field);
    machine.variables.iter().map(|variable| &variable.field).chain(fields)
}

/// The data that a variable or state declares.
fn held<'m>(machine: &'m Machine, (kind, name): (&str, &str)) -> Vec<&'m Field> {
    match kind {
        "var" => machine
            .variables
            .iter()
            .map(|variable| &variable.field)
            .filter(|field| field.name == name)
            .collect(),
        "state" => {
            let fields = machine.state_named(name).into_iter().flat_map(|state| &machine[state].fields);
            fields.map(|shared| &shared.field).collect()
        }
        _ => Vec::new(),
    }
}

/// The values that an item shows before any call is made.
fn offered<'m>(
    machine: &'m Machine,
    item: (&str, &str),
    transition: Option<&'m Transition>,
) -> Vec<&'m Expr> {
    let (mut fields, mut prompts, mut values) = (held(machine, item), Vec::<&Prompt>::new(), Vec::new());
    prompts.extend(
        machine.states.iter().filter(|each| item == ("state", &each.name)).flat_map(|each| &each.prompts),
    );
    if let Some(transition) = transition {
        prompts.extend(&transition.prompts);
        values.extend(transition.url.iter().flat_map(|url| url.values()));
        values.extend(transition.parameters.iter().filter_map(|parameter| parameter.choices.as_ref()));
        fields.extend(transition.parameters.iter().map(|parameter| &parameter.field));
    }
    for field in fields {
        prompts.extend(&field.prompts);
        pair_types(&field.ty, &field.ty, &mut |ty, _| match ty {
            Type::Struct(declared) => prompts.extend(declared.fields.iter().flat_map(|each| &each.prompts)),
            Type::Enum(declared) => {
                for variant in &declared.variants {
                    prompts
                        .extend(variant.fields.iter().flat_map(|each| &each.prompts).chain(&variant.prompts));
                }
            }
            _ => {}
        });
    }
    values.extend(prompts.into_iter().flat_map(|prompt| prompt.text.values()));
    values
}
