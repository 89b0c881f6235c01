//! Offered transitions, which have no text of their own to compare.

use vsm_core::footprint::Footprint;
use vsm_core::model::{HostCallId, Transition};
use vsm_core::{Machine, Type};

use super::{Change, Edit, Judgement, Shift};

/// The `offer` that would make this transition alone.
pub fn text(machine: &Machine, transition: &Transition, call: HostCallId) -> String {
    let mut states: Vec<_> = transition.sources.iter().map(|&state| machine[state].name.as_str()).collect();
    let mut roles = machine.role_names(&transition.roles);
    states.sort_unstable();
    roles.sort_unstable();
    let by = if roles == ["agent"] { String::new() } else { format!(" by {}", roles.join(" | ")) };
    format!("offer {}: {}{by};", call.name(machine), states.join(" | "))
}

/// A rule's `then` makes an offered query catch its error. That path changes the data just as an answer would, so
/// it allows nothing more, and the versions are compared as if the host always answered.
pub fn without_catches(machine: &Machine) -> Machine {
    let mut copy = machine.clone();
    for transition in copy.transitions.iter_mut().filter(|transition| transition.offers.is_some()) {
        transition.body.retain(|stmt| machine.caught_query(stmt).is_none());
    }
    copy
}

/// Without that `catch`, the caller reads the host's error too, unless the error could tell more than the answer.
pub fn note_errors_passed_on([old, new]: [&Machine; 2], changes: &mut Vec<Change>) {
    let catches =
        |machine: &Machine, it: &Transition| it.body.iter().any(|stmt| machine.caught_query(stmt).is_some());
    for after in new.transitions.iter().filter(|it| it.offers.is_some() && catches(new, it)) {
        let Some(id) = old.transition_named(&after.json_name).filter(|&id| !catches(old, &old[id])) else {
            continue;
        };
        let mut was_withheld = Footprint::of_transition(old, id).reads_hidden(old);
        if let Some(reply) = &old[id].reply {
            reply.walk(&mut |ty| {
                was_withheld |= match ty {
                    Type::Struct(_) => !ty.is_tool_result(),
                    Type::Enum(declared) => declared.has_fields(),
                    _ => false,
                };
                !ty.is_tool_result()
            });
        }
        if !was_withheld {
            continue;
        }
        let is_it = |change: &Change| change.kind == "transition" && change.name == after.name;
        let position = changes.iter().position(is_it).unwrap_or_else(|| {
            let (kind, name, judgement) = ("transition".to_owned(), after.name.clone(), Judgement::default());
            changes.push(Change {
                kind,
                name,
                edit: Edit::Changed,
                lines: Vec::new(),
                causes: Vec::new(),
                judgement,
            });
            changes.len() - 1
        });
        changes[position].judgement.note(Shift::Unknown, "It may pass a host's error on where it did not.");
    }
}
