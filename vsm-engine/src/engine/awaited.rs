//! Whom an instance waits for. It keeps a note of the lists that it is on, so that each commit can bring them up to date.

use serde::{Deserialize, Serialize};
use vsm_core::eval::{obstacle, obstacle_for};
use vsm_core::footprint::Part;
use vsm_core::model::{RoleId, Target, Transition, TransitionId};

use super::answers::Said;
use super::commit::Writes;
use super::facts::Fact;
use super::journal::Entry;
use super::lists::{About, ListEntry, Notice, Tab, entry_name};
use super::{Caller, Instance};
use crate::digest::short_digest;
use crate::format::to_stored;
use crate::store::{Record, StoreError};

/// Beyond this, an item is listed again for those who had their say first.
const MOST_TURNS: usize = 32;
const SOMEONE_ELSE: &str = "someone else";

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Awaited {
    lists: Vec<Listed>,
    /// What an operator has been told of.
    alarms: Vec<About>,
    /// The steps that people have taken since anyone else took one.
    turns: Vec<Turn>,
    /// The calls that were open before the step that is being committed.
    #[serde(skip)]
    pub(super) open_before: Option<Vec<String>>,
}

/// An instance's place on one role's list.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Listed {
    /// Of the entry's record.
    pub name: String,
    pub role: String,
    pub since: i64,
    state: String,
    steps: Vec<String>,
    /// Of the entry's text, which is written again only if it changes.
    digest: String,
}

#[derive(Clone, Serialize, Deserialize)]
struct Turn {
    person: String,
    call: String,
    open_before: Vec<String>,
}

impl Awaited {
    pub(super) fn is_empty(&self) -> bool {
        self.lists.is_empty() && self.alarms.is_empty()
    }
}

impl Instance {
    /// The steps of `role` that the visible data allows.
    pub(crate) fn steps_of_role(&self, role: &str) -> Vec<TransitionId> {
        let steps = self.awaited_steps(|_| false).into_iter();
        steps.filter(|&id| roles_of(&self.machine()[id]).any(|it| self.machine()[it].name == role)).collect()
    }

    /// The steps that `viewer` can take now, or open the link of.
    pub(crate) fn steps_of(&self, viewer: &Caller, with_ways_out: bool) -> Vec<TransitionId> {
        let (machine, sees_hidden) = (self.machine(), viewer.sees_hidden(self.machine()));
        let holds = |role: RoleId| {
            let is_held = viewer.roles.contains(&machine[role].name);
            match role {
                _ if viewer.is_operator => is_held || viewer.roles.is_empty(),
                RoleId::USER => is_held && viewer.name == *self.owner,
                _ => is_held,
            }
        };
        // An operator lists for everyone, and the caller of a link's step is the host.
        let is_allowed = |id: TransitionId| {
            viewer.is_operator
                || machine[id].url.is_some()
                || obstacle_for(machine, &self.configuration, id, &viewer.name, sees_hidden).is_none()
        };
        let mut steps =
            if with_ways_out { self.open_steps(|_| false) } else { self.awaited_steps(|_| false) };
        steps.retain(|&id| roles_of(&machine[id]).any(holds) && self.held_by(id).is_none() && is_allowed(id));
        steps
    }

    /// Whether `viewer` took another step when they could have taken `left`, and it is now someone else's move.
    /// In doubt it is not, since an item on one list too many does less harm than one on none.
    pub(crate) fn has_passed_over(&self, viewer: &Caller, left: TransitionId) -> bool {
        let (machine, configuration) = (self.machine(), &self.configuration);
        let sees_hidden = viewer.sees_hidden(machine);
        let is_open_to_others =
            |id| obstacle_for(machine, configuration, id, SOMEONE_ELSE, sees_hidden).is_none();
        self.awaited.turns.iter().filter(|turn| turn.person == viewer.name).any(|turn| {
            let was_open = |id: TransitionId| turn.open_before.contains(&machine[id].json_name);
            let follows_on = |id: TransitionId| {
                let next = &machine[id];
                // As a second role's approval does, and unlike a way out.
                let is_anothers_part = !next.from_any
                    && next
                        .roles
                        .iter()
                        .all(|&role| ![RoleId::AGENT, RoleId::HOST, RoleId::USER].contains(&role))
                    && next
                        .targets
                        .iter()
                        .any(|&target| !matches!(target, Target::State(state) if machine[state].is_final));
                id != left
                    && next.after.is_none()
                    && (next.json_name == turn.call || !was_open(id) || is_anothers_part)
                    && is_open_to_others(id)
            };
            machine[left].json_name != turn.call
                && was_open(left)
                && is_open_to_others(left)
                && machine.transitions_from(configuration.state).any(follows_on)
        })
    }

    /// The lists that it is on. One that was stored without them is on those that it would be put on.
    pub(crate) fn lists(&self) -> Vec<Listed> {
        match self.awaited.lists.is_empty() {
            true => self.wanted_lists(false).into_iter().map(|(listed, _)| listed).collect(),
            false => self.awaited.lists.clone(),
        }
    }

    /// Adds to `writes` what has changed in whom it waits for. `entry` is the journal's for the same commit.
    pub(crate) fn update_lists(&mut self, entry: &Entry, writes: &mut Writes) -> Result<(), StoreError> {
        let begins_again = self.note_turn(entry);
        let doubts = self.effects.iter().filter(|it| it.is_in_doubt()).map(|it| About::Doubt(it.key.clone()));
        let alarms: Vec<_> =
            doubts.chain(self.timers.refused().into_iter().map(About::StrandedTimer)).collect();
        let wanted = self.wanted_lists(begins_again);
        if wanted.is_empty() && alarms.is_empty() && self.awaited.is_empty() {
            return Ok(());
        }
        let (scope, old) = (self.scope(), &self.awaited);
        let owned = |record| Record { instance: Some(self.id.to_string()), ..record };
        for (listed, entry) in &wanted {
            if !old.lists.iter().any(|it| (&it.name, &it.digest) == (&listed.name, &listed.digest)) {
                writes.replacing.push(owned(Record::permanent(listed.name.clone(), to_stored(entry)?)));
            }
        }
        let lists: Vec<_> = wanted.into_iter().map(|(listed, _)| listed).collect();
        let gone = old.lists.iter().filter(|it| lists.iter().all(|new| new.name != it.name));
        writes.deleting.extend(gone.map(|it| it.name.clone()));
        let (before, after) = (news(&old.lists, &old.alarms), news(&lists, &alarms));
        let outdated = before.iter().filter(|about| !after.contains(about));
        writes.deleting.extend(outdated.map(|about| Notice::first_name(&scope, &self.id, about)));
        for about in after.into_iter().filter(|about| !before.contains(about)) {
            writes.replacing.push(owned(Notice::record(&scope, (&self.id, self.sequence), about)?));
        }
        (self.awaited.lists, self.awaited.alarms) = (lists, alarms);
        Ok(())
    }

    /// The calls that are open, if `transition` is a person's.
    pub(super) fn open_calls_before(&self, transition: TransitionId) -> Vec<String> {
        let machine = self.machine();
        let open = is_awaited(&machine[transition]).then(|| self.view(false).next());
        open.into_iter().flatten().map(|id| machine[id].json_name.clone()).collect()
    }

    /// Says whether someone else's step has come after people's, who may then have to look again.
    fn note_turn(&mut self, entry: &Entry) -> bool {
        let Some(open_before) = self.awaited.open_before.take() else { return false };
        let turns = &mut self.awaited.turns;
        let own = entry.answers.iter().find(|answer| answer.said == Said::Step).zip(entry.call.clone());
        let Some((answer, call)) = own else { return !std::mem::take(turns).is_empty() };
        turns.push(Turn { person: answer.by.clone(), call, open_before });
        turns.drain(..turns.len().saturating_sub(MOST_TURNS));
        false
    }

    /// A list must hold all that waits, though another instance's step may open a step of this one without a commit here.
    fn wanted_lists(&self, begins_again: bool) -> Vec<(Listed, ListEntry)> {
        let machine = self.machine();
        let is_elsewhere = |part: &Part| {
            part.is_shared(machine)
                || matches!(*part, Part::Variable(id) if machine[id].field.ty.as_open().is_some())
        };
        let steps = self.awaited_steps(|id| self.version.footprint(id).reads.iter().any(is_elsewhere));
        let mut roles: Vec<_> = steps.iter().flat_map(|&id| roles_of(&machine[id])).collect();
        roles.sort();
        roles.dedup();
        let list = |role: RoleId| {
            let steps: Vec<_> =
                steps.iter().copied().filter(|&id| roles_of(&machine[id]).any(|it| it == role)).collect();
            let (role, state, values) =
                (machine[role].name.clone(), self.state().to_owned(), self.searchable_values().join(" "));
            let texts = [&self.owner, &*machine.name, &self.summary(&steps), &values];
            let entry =
                ListEntry::new(&self.id, Some(&state), &texts, &Fact::of(machine, &self.configuration));
            let steps: Vec<_> = steps.into_iter().map(|id| machine[id].name.clone()).collect();
            // It keeps its place, and nobody is told again, unless something new is asked.
            let is_same = |old: &&Listed| {
                !begins_again && old.state == state && steps.iter().all(|it| old.steps.contains(it))
            };
            // Its time tells it from the item before, even within one millisecond.
            let before = self.awaited.lists.iter().find(|old| old.role == role);
            let anew = before.map_or(self.stepped_at, |old| self.stepped_at.max(old.since + 1));
            let since = before.filter(is_same).map_or(anew, |old| old.since);
            let name = entry_name(&Tab::Waiting.list(&self.scope(), &role, &self.owner), since, &self.id);
            let digest = short_digest([&*entry.text]);
            (
                Listed { name, role, since, state, steps, digest },
                ListEntry { sequence: self.sequence, ..entry },
            )
        };
        roles.into_iter().map(list).collect()
    }

    /// The steps that no agent can take. Where `is_unsettled`, the data at hand does not show whether one is open.
    fn open_steps(&self, is_unsettled: impl Fn(TransitionId) -> bool) -> Vec<TransitionId> {
        let (machine, leaving) = (self.machine(), self.machine().transitions_from(self.configuration.state));
        leaving.filter(|&id| is_awaited(&machine[id]) && (is_unsettled(id) || self.is_open(id))).collect()
    }

    /// A way out that is open in `any` state waits for nobody, unless there is no other way on but a timer.
    fn awaited_steps(&self, is_unsettled: impl Fn(TransitionId) -> bool) -> Vec<TransitionId> {
        let (machine, mut steps) = (self.machine(), self.open_steps(&is_unsettled));
        let is_way_on = |id: TransitionId| {
            !machine[id].from_any && machine[id].after.is_none() && !is_unsettled(id) && self.is_open(id)
        };
        if steps.iter().any(|&id| machine[id].from_any)
            && machine.transitions_from(self.configuration.state).any(is_way_on)
        {
            steps.retain(|&id| !machine[id].from_any);
        }
        steps
    }

    fn is_open(&self, id: TransitionId) -> bool {
        obstacle(self.machine(), &self.configuration, id).is_none()
    }
}

fn is_awaited(transition: &Transition) -> bool {
    transition.after.is_none() && !transition.roles.contains(&RoleId::AGENT)
}

/// A link is the person's to open.
fn roles_of(transition: &Transition) -> impl Iterator<Item = RoleId> {
    transition.roles.iter().copied().chain(transition.url.as_ref().map(|_| RoleId::USER))
}

/// A step of `host` waits for a program, which is not told.
fn news(lists: &[Listed], alarms: &[About]) -> Vec<About> {
    let for_people = lists.iter().filter(|it| it.role != "host");
    for_people.map(|it| About::Waiting(it.name.clone())).chain(alarms.iter().cloned()).collect()
}
