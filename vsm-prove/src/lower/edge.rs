//! Lowers one step: what is known before it, its call and its body.

use vsm_core::Type;
use vsm_core::model::{PropId, RoleId, StateId, TransitionId};
use vsm_core::types::NumberType;
use vsm_logic::Formula;

use super::Builder;
use super::instances::{Bystander, Cells};
use super::lowering::{Cell, Lowering, Owner, Snapshot};
use super::open::Key;
use super::symbolic::Symbolic;
use crate::system::{Actor, Aim, Edge, Exit, View};

/// The step that is being lowered.
pub(super) struct Draft {
    pub actor: Actor,
    /// The followed instance's state, and the actor's. `None` before a start.
    pub location: Option<StateId>,
    pub source: Option<StateId>,
    /// The actor's data before the step.
    pub before: Snapshot,
    pub bystanders: Vec<Bystander>,
    pub events: Vec<(Aim, Formula)>,
}

impl Builder<'_> {
    /// Gives the edge, and what it takes to meet each aim there.
    pub fn edge(
        &mut self,
        transition: TransitionId,
        location: Option<StateId>,
        actor: Actor,
    ) -> (Edge, Vec<(Aim, Formula)>) {
        let source = match actor {
            Actor::Followed => location,
            Actor::Successor => None,
            Actor::Other { source, .. } => source,
        };
        self.lowering.begin(Snapshot::default());
        let before = self.lowering.snapshot_of(actor.owner(), source);
        let bystanders = self.lowering.bystanders(actor, location);
        let mut draft = Draft { actor, location, source, before, bystanders, events: Vec::new() };
        self.begin_step(&mut draft, transition);
        let is_due = self.lowering.path;
        self.bind_arguments(transition);
        let declared = &self.lowering.machine[transition];
        declared.needs.iter().for_each(|obligation| self.lowering.oblige(obligation));
        self.lowering.block(&declared.body);

        let endings = std::mem::take(&mut self.lowering.endings);
        let mut ways: Vec<Formula> = endings.iter().map(|ending| ending.path).collect();
        let mut exits: Vec<Exit> = endings.into_iter().filter_map(|it| self.exit(&mut draft, it)).collect();
        for (property, fault) in std::mem::take(&mut self.lowering.faults) {
            draft.events.extend(self.has_own_goals(actor).then_some((Aim::Fault(property), fault)));
            ways.push(fault);
        }
        let proceeds = self.lowering.terms.any(ways);
        draft.events.extend(self.has_own_goals(actor).then_some((Aim::Fires(transition), proceeds)));

        let hazards =
            draft.events.iter().filter(|(aim, _)| aim.is_property()).map(|(_, event)| *event).collect();
        let views = self.end_step(&draft);
        let failures =
            if declared.after.is_some() { self.failures(is_due, &exits) } else { [Formula::FALSE; 2] };
        let terms = &mut self.lowering.terms;
        let facts = terms.all(std::mem::take(&mut self.lowering.facts));
        exits.iter_mut().for_each(|exit| exit.commits = terms.and(exit.commits, facts));
        exits.retain(|exit| exit.commits != Formula::FALSE);
        let mut events: Vec<_> =
            draft.events.into_iter().map(|(aim, event)| (aim, terms.and(event, facts))).collect();
        events.retain(|(_, event)| *event != Formula::FALSE);
        let (proceeds, inputs) = (terms.and(proceeds, facts), std::mem::take(&mut self.lowering.inputs));
        (
            Edge {
                transition,
                source: location,
                actor,
                inputs,
                exits,
                proceeds,
                views,
                hazards,
                failures: failures.map(|failure| terms.and(failure, facts)),
                failure: None,
                events: Vec::new(),
            },
            events,
        )
    }

    /// In the order of [`Failure`](crate::system::Failure).
    fn failures(&mut self, is_due: Formula, exits: &[Exit]) -> [Formula; 2] {
        let Lowering { machine, terms, inputs, .. } = &mut self.lowering;
        let mut dropped = vec![!terms.any(exits.iter().map(|exit| exit.guards))];
        dropped
            .extend(inputs.effects.iter().filter(|it| it.is_rejected == Formula::FALSE).map(|it| it.is_run));
        let mut retried = Vec::new();
        for (position, query) in
            inputs.queries.iter().enumerate().filter(|(_, it)| !machine[it.query].catches())
        {
            let catches = inputs.queries[..position]
                .iter()
                .filter(|it| machine[it.query].error_of == Some(query.query));
            let is_caught =
                terms.any(catches.filter(|it| it.arguments == query.arguments).map(|it| it.is_asked));
            retried.push(terms.and(query.is_asked, !is_caught));
        }
        [dropped, retried].map(|ways| {
            let fails = terms.any(ways);
            terms.and(is_due, fails)
        })
    }

    /// Whether what happens to the actor itself counts.
    pub(super) fn has_own_goals(&self, actor: Actor) -> bool {
        !matches!(actor, Actor::Other { .. }) || self.lowering.encoding.extent.is_sample()
    }

    /// Takes in what is known of each instance, lets time pass, and leaves the lowering at the actor's data.
    fn begin_step(&mut self, draft: &mut Draft, transition: TransitionId) {
        let mut keys = Cells::new();
        for ty in 0..self.lowering.encoding.key_types.len() {
            let (lowering, cell) = (&mut self.lowering, Cell::Keys(ty));
            if draft.location.is_none() {
                let key_type = lowering.encoding.key_types[ty].clone();
                keys.insert(cell, lowering.lay_out_input(|layout| layout.keys(&key_type)));
            }
            let value = keys.get(&cell).unwrap_or(&lowering.encoding.cells[&cell]).part(0).clone();
            lowering.accesses.keys.push(Key { ty, value, is_real: Formula::TRUE });
        }
        self.lowering.add_spare_keys();
        let is_timed = self.pass_time(draft, transition);

        let lowering = &mut self.lowering;
        let mut aged = Cells::new();
        if draft.location.is_some() {
            aged = self.age(&draft.before, |is_shared| is_shared || draft.source.is_some());
            for position in 0..draft.bystanders.len() {
                draft.bystanders[position].aged =
                    self.age(&draft.bystanders[position].snapshot, |is_shared| !is_shared);
            }
            if draft.actor == Actor::Successor {
                let followed = self.lowering.snapshot_of(Owner::Followed, draft.location);
                self.age(&followed, |is_shared| !is_shared);
            }
            self.assume_instances(draft);
        } else {
            lowering.elapsed = None;
        }

        let lowering = &mut self.lowering;
        lowering.before = Snapshot { is_before: true, writes_seen: Some(0), ..draft.before.clone() };
        lowering.now = draft.before.clone();
        lowering.data_inputs().into_iter().for_each(|data| data.aged.clone_from(&aged));
        lowering.now.changed.extend(keys.into_iter().chain(aged));
        for role in (0..lowering.machine.roles.len()).map(RoleId::new).map(Some).chain([None]) {
            lowering.write(Cell::Confirmed(role), Symbolic::Bool(Formula::FALSE));
        }
        lowering.now.changed.extend(lowering.inputs.now.map(|now| (Cell::Clock, Symbolic::Number(now))));
        if draft.source.is_none() {
            self.initialise(draft.location.is_none());
        }
        self.lowering.assume(is_timed);
        self.lowering.range = self.lowering.machine[transition].range;
    }

    /// Gives the condition under which the step's time is possible.
    fn pass_time(&mut self, draft: &Draft, transition: TransitionId) -> Formula {
        let lowering = &mut self.lowering;
        let Some(then) = lowering.encoding.cells.get(&Cell::Clock).cloned() else { return Formula::TRUE };
        let now = lowering.input("now()", &Type::Number(NumberType::NOW)).term(&mut lowering.terms);
        let then = then.term(&mut lowering.terms);
        (lowering.inputs.now, lowering.elapsed, lowering.now) =
            (Some(now), Some((then, now)), draft.before.clone());
        let mut conditions = Vec::from_iter(draft.location.map(|_| lowering.terms.le(then, now)));
        if let Some(delay) = lowering.machine[transition].after {
            let entered = lowering.read(Cell::Entered).term(&mut lowering.terms);
            let due = lowering.terms.offset(entered, i128::from(delay).into());
            conditions.push(lowering.terms.le(due, now));
        }
        lowering.terms.all(conditions)
    }

    /// The variables of an instance that hold tallies, as they are at the step's time.
    fn age(&mut self, snapshot: &Snapshot, is_wanted: impl Fn(bool) -> bool) -> Cells {
        let (lowering, mut aged) = (&mut self.lowering, Cells::new());
        lowering.now = snapshot.clone();
        for id in lowering.machine.variable_ids().filter(|&id| is_wanted(lowering.machine[id].is_shared)) {
            let (ty, before) = (&lowering.machine[id].field.ty, lowering.read(Cell::Variable(id)));
            let after = match ty.as_open() {
                Some(_) => lowering.aged_entries(lowering.collection(snapshot.owner, id), &before),
                None => lowering.aged(&before, ty),
            };
            aged.extend(ty.tally().map(|_| (Cell::Variable(id), after)));
        }
        aged
    }

    /// What holds of the instances before the step, beyond what is given at the location.
    fn assume_instances(&mut self, draft: &Draft) {
        let Some(location) = draft.location else { return };
        let mut known = Vec::new();
        if self.lowering.encoding.extent.is_sample() {
            if let Actor::Other { position, source } = draft.actor {
                known.push(self.lowering.other_is_in(position, source));
                // Instances start in order, which leaves out only runs that differ in their numbering.
                let earlier = position.checked_sub(1).filter(|_| source.is_none());
                known.extend(earlier.map(|earlier| !self.lowering.other_is_in(earlier, None)));
            }
            return self.lowering.facts.extend(known);
        }
        if self.is_given_in_part[location.index()] {
            let followed = self.lowering.snapshot_of(Owner::Followed, Some(location));
            known.extend(self.known_of(followed, location).0);
        }
        if let (Actor::Other { .. }, Some(source)) = (draft.actor, draft.source) {
            known.extend(self.known_of(draft.before.clone(), source).0);
            let lowering = &mut self.lowering;
            known.push(lowering.have_different_keys(&draft.before.changed, &Cells::new()));
            let shares = [
                lowering.census_shares(Some(location), &Cells::new()),
                lowering.census_shares(Some(source), &draft.before.changed),
            ];
            known.extend(lowering.census_facts(&Cells::new(), &shares));
        }
        self.lowering.facts.extend(known);
    }

    /// Gives the actor's variables and props their first values, and with `is_first` the shared variables too.
    fn initialise(&mut self, is_first: bool) {
        let lowering = &mut self.lowering;
        for id in lowering.machine.variable_ids().filter(|&id| is_first || !lowering.machine[id].is_shared) {
            let field = &lowering.machine[id].field;
            if field.ty.as_open().is_some() {
                lowering.clear_entries(id);
            } else {
                let initial = field.default.as_ref().map(|value| lowering.constant(value, &field.ty));
                lowering.write(Cell::Variable(id), initial.unwrap_or(Symbolic::Absent));
            }
        }
        (0..lowering.machine.props.len())
            .for_each(|index| lowering.write(Cell::Prop(PropId::new(index)), Symbolic::none()));
        for position in (0..lowering.encoding.censuses.len()).filter(|_| is_first) {
            let zero = lowering.terms.constant(0);
            lowering.write(Cell::Census(position), Symbolic::Number(zero));
        }
    }

    fn bind_arguments(&mut self, id: TransitionId) {
        let lowering = &mut self.lowering;
        let transition = &lowering.machine[id];
        for parameter in &transition.parameters {
            let argument = lowering.input(&parameter.field.name, &parameter.field.ty);
            lowering.assume_valid(&argument, &parameter.field.ty);
            lowering.inputs.arguments.push(argument);
        }
        for (parameter, argument) in transition.parameters.iter().zip(lowering.inputs.arguments.clone()) {
            if let Some(choices) = &parameter.choices {
                let choices = lowering.value(choices);
                let is_offered = lowering.contains(&choices, &argument);
                lowering.assume(is_offered);
            }
            lowering.bind(parameter.local, argument);
        }
    }

    /// Adds the facts that relate all that the step has met, and gives its views.
    fn end_step(&mut self, draft: &Draft) -> Vec<View> {
        let lowering = &mut self.lowering;
        let mut views = Vec::new();
        if !lowering.encoding.extent.is_sample() {
            lowering.apply_claims();
            lowering.relate_lists();
            lowering.apply_claims();
        }
        if let Some(location) = draft.location.filter(|_| !lowering.encoding.extent.is_sample()) {
            let mut instances = vec![(Owner::Followed, location, Cells::new())];
            let other = draft.source.filter(|_| draft.actor != Actor::Followed);
            instances.extend(other.map(|source| (draft.before.owner, source, draft.before.changed.clone())));
            views = lowering.views(&instances);
            lowering.relate_entries(|lowering, owner, total| {
                let own = draft.before.changed.get(&Cell::Total(total)).filter(|_| owner != Owner::Followed);
                own.unwrap_or(&lowering.encoding.cells[&Cell::Total(total)]).clone()
            });
        }
        lowering.relate_applications();
        lowering.note_entries_and_facts(draft.actor.owner());
        views
    }
}
