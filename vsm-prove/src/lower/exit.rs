//! One way for a step to end: its updates, and what the predicates then say of each instance.

use vsm_core::model::{PredicateKind, StateId, Target};
use vsm_logic::{Formula, Term, Variable};

use super::edge::Draft;
use super::instances::Cells;
use super::lowering::{Cell, Ending, Owner, Snapshot};
use super::symbolic::{Symbolic, within};
use super::{Builder, premise};
use crate::system::{Actor, Aim, Exit, Scalar};

/// What the predicates say of one instance after a step.
struct Verdicts {
    is_judged: Formula,
    is_bystander: bool,
    passes: Vec<Formula>,
    faults: Vec<(Aim, Formula)>,
    reached: Vec<(Aim, Formula)>,
}

impl Default for Verdicts {
    fn default() -> Self {
        let (passes, faults, reached) = Default::default();
        Self { is_judged: Formula::TRUE, is_bystander: false, passes, faults, reached }
    }
}

impl Builder<'_> {
    pub(super) fn exit(&mut self, draft: &mut Draft, ending: Ending) -> Option<Exit> {
        let (machine, mut changed) = (self.lowering.machine, ending.changed);
        let enters = ending.target != Target::Stay;
        let target = match ending.target {
            Target::Stay => draft.source?,
            Target::State(target) => {
                let left = draft.source.iter().flat_map(|&state| &machine[state].fields);
                changed.extend(left.map(|shared| (Cell::Field(shared.id), Symbolic::Absent)));
                changed.extend(
                    machine[target].fields.iter().map(|shared| Cell::Field(shared.id)).zip(ending.fields),
                );
                changed.extend(self.lowering.inputs.now.map(|now| (Cell::Entered, Symbolic::Number(now))));
                target
            }
        };
        self.recount(draft, target, &mut changed);
        self.lowering.path = ending.path;
        let updates = self.updates(draft, target, &changed);
        let finishes = self.lowering.path;

        let lowering = &mut self.lowering;
        let at = Some(lowering.terms.constant(target.index() as i128));
        lowering.before = Snapshot { is_before: true, writes_seen: Some(0), ..draft.before.clone() };
        lowering.now = Snapshot { at, changed: changed.clone(), ..draft.before.clone() };
        let is_own = self.has_own_goals(draft.actor);
        let mut verdicts = self.judge_predicates(
            target,
            draft.location.filter(|_| draft.actor == Actor::Followed),
            draft.source.is_some(),
            false,
        );
        verdicts.reached.push((Aim::Enters(target), Formula::TRUE));
        let (mut required, mut reached) = (vec![finishes], Vec::new());
        self.take_verdicts(verdicts, is_own, &mut required, &mut reached, &mut draft.events);

        // The others are judged only once the actor has passed, and a `start` with a known key changes nothing.
        let starts = draft.bystanders.iter().filter(|_| draft.source.is_none());
        for bystander in starts {
            let exists = self.lowering.terms.any(bystander.states.iter().map(|(_, is_there)| *is_there));
            let differs = self.lowering.have_different_keys(&changed, &bystander.snapshot.changed);
            required.push(self.lowering.terms.implies(exists, differs));
        }
        let passed = self.lowering.terms.all(required.iter().copied());
        let shared = changed.iter().filter(|(cell, _)| !self.lowering.encoding.is_own(machine, **cell));
        let shared: Cells = shared.map(|(cell, value)| (*cell, value.clone())).collect();
        for bystander in &draft.bystanders {
            for &(state, is_there) in &bystander.states {
                let lowering = &mut self.lowering;
                let snapshot = Snapshot {
                    at: Some(lowering.terms.constant(state.index() as i128)),
                    ..bystander.snapshot.clone()
                };
                lowering.before = Snapshot { is_before: true, writes_seen: Some(0), ..snapshot.clone() };
                lowering.now = snapshot;
                lowering.now.changed.extend(shared.clone().into_iter().chain(bystander.aged.clone()));
                lowering.path = lowering.terms.and(passed, is_there);
                let given_at = draft.location.filter(|_| bystander.snapshot.owner == Owner::Followed);
                let verdicts = self.judge_predicates(state, given_at, true, true);
                self.take_verdicts(verdicts, true, &mut required, &mut reached, &mut draft.events);
            }
        }

        let commits = self.lowering.terms.all(required);
        draft
            .events
            .extend(reached.into_iter().map(|(aim, holds)| (aim, self.lowering.terms.and(commits, holds))));
        let target = if matches!(draft.actor, Actor::Other { .. }) { draft.location? } else { target };
        Some(Exit {
            target,
            commits,
            guards: commits,
            finishes: ending.path,
            enters,
            updates,
            idle_updates: Vec::new(),
        })
    }

    /// Judges an instance that is in `state` after the step. What is given at `given_at` needs no judging.
    fn judge_predicates(
        &mut self,
        state: StateId,
        given_at: Option<StateId>,
        has_before: bool,
        is_bystander: bool,
    ) -> Verdicts {
        let mut verdicts = Verdicts { is_judged: self.lowering.path, is_bystander, ..Verdicts::default() };
        for index in self.predicates[state.index()].clone() {
            let predicate = &self.lowering.machine.predicates[index];
            if (!has_before && predicate.kind == PredicateKind::EveryTransition)
                || (is_bystander && !predicate.binds_others)
            {
                continue;
            }
            let (holds, faults) = self.judge(&predicate.condition);
            let is_reachable = predicate.kind == PredicateKind::Reachable;
            let passes = if is_reachable { !faults } else { holds };
            if !given_at.is_some_and(|state| self.locations[state.index()].given.contains(&passes)) {
                let is_false = self.lowering.terms.and(!passes, !faults);
                verdicts.faults.extend([
                    (Aim::Fault(predicate.property), is_false),
                    (Aim::Fault(predicate.range), faults),
                ]);
                verdicts.passes.push(passes);
            }
            verdicts.reached.extend(is_reachable.then_some((Aim::Witness(predicate.property), holds)));
            verdicts
                .reached
                .extend(premise(predicate).map(|premise| (Aim::Premise(index), self.judge(premise).0)));
        }
        verdicts
    }

    fn take_verdicts(
        &mut self,
        verdicts: Verdicts,
        are_goals: bool,
        required: &mut Vec<Formula>,
        reached: &mut Vec<(Aim, Formula)>,
        events: &mut Vec<(Aim, Formula)>,
    ) {
        let terms = &mut self.lowering.terms;
        let condition = if verdicts.is_bystander { verdicts.is_judged } else { Formula::TRUE };
        required.extend(verdicts.passes.into_iter().map(|passes| terms.implies(condition, passes)));
        if are_goals {
            events.extend(
                verdicts.faults.into_iter().map(|(aim, it)| (aim, terms.and(verdicts.is_judged, it))),
            );
            reached.extend(verdicts.reached.into_iter().map(|(aim, it)| (aim, terms.and(condition, it))));
        }
    }

    /// Moves the actor's shares in each census from what they were to what they are.
    fn recount(&mut self, draft: &Draft, target: StateId, changed: &mut Cells) {
        let lowering = &mut self.lowering;
        if lowering.encoding.censuses.is_empty() {
            return;
        }
        let (lost, gained) = (
            lowering.census_shares(draft.source, &draft.before.changed),
            lowering.census_shares(Some(target), changed),
        );
        for (position, (lost, gained)) in lost.into_iter().zip(gained).enumerate() {
            let cell = Cell::Census(position);
            let before: Term =
                changed.get(&cell).unwrap_or(&lowering.encoding.cells[&cell]).term(&mut lowering.terms);
            let change = lowering.terms.sub(gained, lost);
            changed.insert(cell, Symbolic::Number(lowering.terms.add(before, change)));
        }
    }

    fn updates(&mut self, draft: &Draft, target: StateId, changed: &Cells) -> Vec<(Variable, Scalar)> {
        let lowering = &mut self.lowering;
        let (encoding, mut pairs) = (&lowering.encoding, Vec::new());
        let other = if let Actor::Other { position, .. } = draft.actor {
            Some(encoding.others.get(position))
        } else {
            None
        };
        for (cell, place) in &encoding.cells {
            let is_own = encoding.is_own(lowering.machine, *cell);
            let place = if let (Some(other), true) = (other, is_own) {
                other.map(|it| &it.cells[cell])
            } else {
                Some(place)
            };
            let is_reset = draft.location.is_none() || (is_own && draft.source.is_none());
            pairs.extend(
                place.cloned().zip(changed.get(cell).cloned().or(is_reset.then_some(Symbolic::Absent))),
            );
        }
        let state = Symbolic::Number(lowering.terms.constant(target.index() as i128 + 1));
        pairs.extend(other.flatten().map(|other| (other.state.clone(), state)));
        for other in encoding.others.iter().filter(|_| draft.location.is_none()) {
            pairs.extend(
                other.cells.values().chain([&other.state]).map(|place| (place.clone(), Symbolic::Absent)),
            );
        }
        for bystander in &draft.bystanders {
            let places = lowering.places_of(bystander.snapshot.owner);
            pairs.extend(bystander.aged.iter().map(|(cell, value)| (places[cell].clone(), value.clone())));
        }
        let updates =
            lowering.scalars(&pairs.iter().map(|(place, value)| (place, value)).collect::<Vec<_>>());
        lowering.budget.spend(updates.len() as u64);

        // The compiler's types say that this always holds. Every proof assumes it, so it is proved as well. A total
        // is the exception: its range is more than any store can hold.
        let mut in_range = Vec::new();
        for (slot, update) in &updates {
            if let (Scalar::Number(term), Some((min, max))) = (update, lowering.terms.range(*slot)) {
                let fits = within(&mut lowering.terms, *term, min, max);
                if lowering.slot(*slot).is_total { lowering.fact(fits) } else { in_range.push(fits) }
            }
        }
        let in_range = lowering.terms.all(in_range);
        lowering.demand_in_range(in_range);
        updates
    }
}
