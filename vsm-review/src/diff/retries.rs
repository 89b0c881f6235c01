//! Finds edits that give a caller free retries.
//!
//! A refused call changes nothing. If the old version recorded a failed attempt and the new one refuses it, the
//! attempt is no longer counted, although the edit looks stricter.

use std::collections::BTreeSet;

use vsm_core::model::{Stmt, StmtKind, Transition, TransitionId};
use vsm_core::{Machine, Span};

use super::flow::{Passage, Source, Sources, changes, passages};
use super::items::Versions;
use super::{Judgement, Shift};
use crate::wording::quoting::key;

/// For a transition that may refuse what it used to commit.
pub fn judge(
    versions: &Versions<'_>,
    [old, new]: [&Machine; 2],
    id: TransitionId,
    judgement: &mut Judgement,
) {
    let Some(counterpart) = new.transition_named(&old[id].json_name) else { return };
    let (before, after) = (&old[id], &new[counterpart]);
    for effect in effects(old, before, true).intersection(&effects(new, after, false)) {
        let note = format!(
            "A rejection of `{effect}` is no longer caught, so it changes nothing and can be tried again."
        );
        judgement.note(Shift::Unknown, note);
    }
    // Without a key, a caller could always start again.
    if id == TransitionId::START && !old.variables.iter().any(|variable| variable.is_key) {
        return;
    }
    let (was, is) = (passages(old, before), passages(new, after));
    for (last, passage) in was.iter().enumerate() {
        for query in
            passage.statements.iter().filter_map(|stmt| old.caught_query(stmt)).map(|id| &old[id].name)
        {
            let source = Source::Query(query);
            let (catching, now) = (leading_to(&was[..=last], source), leading_to(&is, source));
            if !now.get(..catching.len()).is_some_and(|now| versions.is_prefix(&catching, now)) {
                let note =
                    format!("A failure of `{query}` may no longer be caught, and would then change nothing.");
                judgement.note(Shift::Unknown, note);
            }
        }
    }
    let only_records = ends_without_effect(&before.body, false) && was.iter().any(|each| each.has(changes));
    let (was_decisive, was_guarded) = (decisive(&was), guarded(&was));
    let is_run = |each: &Passage<'_>| {
        each.statements.first().is_some_and(|stmt| matches!(stmt.kind, StmtKind::Run { .. }))
    };
    let chose_the_way = decisive(&was[..was.iter().position(is_run).unwrap_or(was.len())]);
    for source in &guarded(&is) | &was_decisive {
        // An answer that no longer fits its type refuses the call as a guard would.
        let (name, is_unchanged) = match source {
            Source::Query(name) => (format!("`{name}`"), versions.is_unchanged(&key("query", name))),
            Source::Hidden => ("hidden data".to_owned(), true),
            Source::Clock | Source::Shared => continue,
        };
        let guards = is.iter().rposition(|each| each.can_refuse && each.sources.contains(&source));
        let guarding = leading_to(&is[..guards.map_or(0, |last| last + 1)], source);
        let is_as_before = is_unchanged && versions.is_prefix(&leading_to(&was, source), &guarding);
        // Where the old version already refused on it, only a branch that may miss the effect marks a failure.
        let was_recorded = if was_guarded.contains(&source) {
            chose_the_way.contains(&source)
        } else {
            only_records || was_decisive.contains(&source)
        };
        if was_recorded && !is_as_before {
            let note = format!(
                "It may now refuse on {name} where it recorded the call, so guesses may go uncounted."
            );
            judgement.note(Shift::Unknown, note);
        }
    }
}

/// Whether it may record a failure, which a fault would undo.
pub fn keeps_count(machine: &Machine, transition: &Transition) -> bool {
    !effects(machine, transition, true).is_empty()
        || decisive(&passages(machine, transition))
            .iter()
            .any(|source| matches!(source, Source::Hidden | Source::Query(_)))
}

fn effects<'m>(machine: &'m Machine, transition: &Transition, are_caught: bool) -> BTreeSet<&'m str> {
    let mut found = BTreeSet::new();
    Stmt::walk(&transition.body, &mut |stmt| match &stmt.kind {
        StmtKind::Run { effect, catch, .. } if catch.is_some() == are_caught => {
            found.insert(machine[*effect].name.as_str());
        }
        _ => {}
    });
    found
}

fn decisive<'m>(passages: &[Passage<'m>]) -> Sources<'m> {
    passages.iter().flat_map(|each| &each.decisive).copied().collect()
}

fn guarded<'m>(passages: &[Passage<'m>]) -> Sources<'m> {
    passages.iter().filter(|each| each.can_refuse).flat_map(|each| &each.sources).copied().collect()
}

/// The place of each, but for the `require`s that tell nothing of `source`.
fn leading_to<'m>(passages: &[Passage<'m>], source: Source<'m>) -> Vec<Span> {
    let kept = passages.iter().filter(|each| {
        each.sources.contains(&source)
            || !each.statements.first().is_some_and(|stmt| matches!(stmt.kind, StmtKind::Require { .. }))
    });
    kept.map(|each| each.span).collect()
}

/// `afterwards` says the same of what follows the block.
fn ends_without_effect(block: &[Stmt], afterwards: bool) -> bool {
    block.iter().rev().fold(afterwards, |afterwards, stmt| match &stmt.kind {
        StmtKind::Run { .. } => false,
        StmtKind::Goto(..) => true,
        StmtKind::If(_, then, otherwise) => {
            ends_without_effect(then, afterwards) || ends_without_effect(otherwise, afterwards)
        }
        StmtKind::Match(_, arms) => arms.iter().any(|arm| ends_without_effect(&arm.body, afterwards)),
        StmtKind::For(_, _, body) => afterwards || ends_without_effect(body, false),
        _ => afterwards,
    })
}
