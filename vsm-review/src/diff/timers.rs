//! Judges edits to timers.
//!
//! A server fires each timer once, as soon as it is due, and before any call. So a timer that fires later or less
//! often leaves more time for other calls, which a comparison of single steps does not show.

use vsm_core::Machine;
use vsm_core::footprint::Footprint;
use vsm_core::model::{Change, StmtKind, Target, TransitionId};

use super::declarations::listed;
use super::flow::{Source, passages};
use super::{Judgement, Shift};

/// Of timers that are due together, the one that is written first fires first.
pub fn order(old: &Machine, new: &Machine, name: &str, judgement: &mut Judgement) {
    let mut timers = new.transitions.iter().filter(|each| each.after.is_some());
    let Some(timer) = timers.find(|each| each.name == name) else { return };
    let Some(place) = old.transition_named(&timer.json_name) else { return };
    let overtaken = timers.filter(|other| {
        other.after == timer.after
            && other.sources.iter().any(|state| timer.sources.contains(state))
            && old.transition_named(&other.json_name).is_some_and(|other| other < place)
    });
    for other in overtaken {
        let note = format!("It is due together with `{}`, and now fires first.", other.name);
        judgement.note(Shift::Unknown, note);
    }
}

/// For the new version of a timer whose delay has grown.
pub fn delayed(machine: &Machine, id: TransitionId, judgement: &mut Judgement) {
    let reads_world = |timer: TransitionId| {
        let passages = passages(machine, &machine[timer]);
        // An addition to a tally keeps its time.
        passages.iter().any(|each| each.has(|kind| matches!(kind, StmtKind::Change(_, Change::Add(_)))))
            || passages.iter().flat_map(|each| &each.sources).any(|source| *source != Source::Hidden)
    };
    if reads_world(id) {
        let note = "It reads the clock, a query or shared data later, and so may act where it did not.";
        judgement.note(Shift::Unknown, note);
    }
    // A timer counts from the entry into its state, so each one that follows this one is delayed too.
    let (mut seen, mut pending) = (vec![id], vec![id]);
    while let Some(timer) = pending.pop() {
        for target in &machine[timer].targets {
            let Target::State(state) = *target else { continue };
            let has_rival = machine.transitions_from(state).count() > 1;
            for next in
                machine.transitions_from(state).filter(|&next| machine[next].after.is_some() && next != id)
            {
                if has_rival || reads_world(next) {
                    let (next, state) = (&machine[next].name, &machine[state].name);
                    let note = format!(
                        "It delays `{next}` too, so steps in `{state}` are possible later than before."
                    );
                    judgement.note(Shift::Unknown, note);
                }
                if !seen.contains(&next) {
                    seen.push(next);
                    pending.push(next);
                }
            }
        }
    }
}

/// What is at stake if this transition of the old version fires less, where it is a timer with rivals.
pub fn warning(old: &Machine, new: &Machine, id: TransitionId) -> Option<String> {
    let timer = &old[id];
    // The rivals of a timer that changes shared data are the steps of all the other instances.
    if timer.after.is_some() && changes_shared_data(old, id) {
        return Some("Where this timer no longer fires, other instances do not see its changes.".to_owned());
    }
    let has_rival = |name: &&str| {
        new.state_named(name)
            .is_some_and(|state| new.transitions_from(state).any(|id| new[id].json_name != timer.json_name))
    };
    let states: Vec<_> =
        timer.sources.iter().map(|&state| old[state].name.as_str()).filter(has_rival).collect();
    (timer.after.is_some() && !states.is_empty()).then(|| {
        format!("Where this timer no longer fires, the other calls in {} stay possible.", listed(states))
    })
}

/// It may also lead to a timer that does.
fn changes_shared_data(machine: &Machine, id: TransitionId) -> bool {
    let (mut seen, mut pending) = (vec![id], vec![id]);
    while let Some(timer) = pending.pop() {
        if Footprint::of_transition(machine, timer).writes.iter().any(|part| part.is_shared(machine)) {
            return true;
        }
        for target in &machine[timer].targets {
            let Target::State(state) = *target else { continue };
            for next in machine.transitions_from(state).filter(|&next| machine[next].after.is_some()) {
                if !seen.contains(&next) {
                    seen.push(next);
                    pending.push(next);
                }
            }
        }
    }
    false
}
