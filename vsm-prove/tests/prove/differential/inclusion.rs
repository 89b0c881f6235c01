//! Where the system has more runs than the machine, every real step must still be one of its steps.
//!
//! The call and the answers fix only some of the inputs, so the solver looks for the rest. If there are none, some fact
//! of the lowering is false, and anything could be proved.

use std::collections::BTreeSet;

use test_random::store::StoreStep;
use test_random::world::{Taken, World, claims_met};
use vsm_core::eval::{self, Configuration, EffectOutcome, Outcome};
use vsm_core::types::{Field, TextPattern, TextType};
use vsm_core::{Machine, Type, Value};
use vsm_logic::{Assignment, Formula, Node, Substitution, Variable};
use vsm_prove::budget::Budget;
use vsm_prove::lower::{Application, Cell, Function, Identities, Symbolic, constant, updates};
use vsm_prove::solver::{Answer, Solver};
use vsm_prove::system::{Actor, Aim, Edge, EdgeId, Point, Scalar, System, View, variables_in};
use vsm_prove::trace::Decoder;

use super::Tally;
use super::steps::answers_to;

const UNITS_PER_STEP: u64 = 100_000;
/// How often the solver is told the real results of the functions that it has applied.
const MOST_CORRECTIONS: usize = 4;

/// Follows a random instance and random keys through the step.
pub fn assert_included(system: &mut System<'_>, step: &StoreStep, world: &mut World<'_>, tally: &mut Tally) {
    if matches!(step.taken.outcome, Outcome::Refused(_)) {
        return;
    }
    let machine = system.machine;
    let followed =
        if world.random.chance(50) { step.actor } else { world.random.below(step.before.len().max(1)) };
    let all = [step.before.as_slice(), step.after.as_deref().unwrap_or_default()].concat();
    let keys = (0..system.encoding.key_types.len()).map(|ty| {
        let used = world.random.one_of(&keys_in_use(system, ty, &all)).filter(|_| world.random.chance(75));
        used.or_else(|| world.sampler().value(&system.encoding.key_types[ty]))
    });
    let Some(keys) = keys.collect::<Option<Vec<_>>>() else { return };

    // A new instance has no slots before its `start`, so another is followed until then.
    let earlier = if followed < step.before.len() { followed } else { 0 };
    let actor = match step.before.get(step.actor) {
        own if followed != step.actor => Actor::Other { position: 0, source: own.map(|it| it.state) },
        None if !step.before.is_empty() => Actor::Successor,
        _ => Actor::Followed,
    };
    let wanted = (step.taken.call.transition, step.before.get(earlier).map(|it| it.state), actor);
    let mut identities = system.encoding.identities.clone();
    let points = system.flatten_all(&step.before, &keys, &mut identities);
    let before = points.get(earlier).cloned().unwrap_or_else(|| system.origin());
    let after = (step.after.as_ref()).map(|after| {
        (after[followed].state, system.flatten_all(after, &keys, &mut identities).swap_remove(followed))
    });
    let aims = aims_of(machine, step, followed);
    let context =
        || format!("following instance {followed} and the keys {keys:?}, with {aims:?}, in {step:#?}");
    let Some(id) = system.edges.iter().position(|edge| (edge.transition, edge.source, edge.actor) == wanted)
    else {
        let is_idle = aims.is_empty() && after.is_none_or(|(_, after)| after == before);
        return assert!(is_idle, "there is no edge, {}", context());
    };

    let (edge, mut check) =
        (system.edges[id].clone(), Check { system, identities, known: Substitution::new() });
    let mut conditions = check.system.given(id).to_vec();
    conditions.extend(check.inputs(&edge, &step.taken, &before));
    conditions.extend(aims.iter().map(|&aim| check.event(id, aim)));
    if let Some((state, after)) = &after {
        let exits = edge.exits.iter().filter(|exit| exit.target == *state).map(|exit| {
            let arrives = check.leads_to(&exit.updates, &before, after, &[]);
            check.system.terms.and(exit.commits, arrives)
        });
        let exits: Vec<_> = exits.collect();
        conditions.push(check.system.terms.any(exits));
    }
    conditions.extend(check.views(&edge, step, &keys, &before));
    match check.solve(&edge, &conditions) {
        Answer::Sat => tally.count("steps found by the solver"),
        Answer::Unknown => tally.note("steps undecided", &format!("on edge {id}")),
        Answer::Unsat => panic!("the system lacks a real step on edge {id}, {}", context()),
    }
}

/// What the step does to the followed instance.
fn aims_of(machine: &Machine, step: &StoreStep, followed: usize) -> BTreeSet<Aim> {
    match (&step.after, step.taken.reached()) {
        (Some(after), _) if followed != step.actor => {
            claims_met(machine, &after[followed], |it| it.binds_others).into_iter().collect()
        }
        (None, Some(stepped)) if followed != step.actor => {
            let breaches = eval::breaches_for_other(machine, &step.before[followed], stepped);
            breaches.iter().map(|breach| Aim::Fault(breach.property)).collect()
        }
        _ if followed != step.actor => BTreeSet::new(),
        (None, Some(_)) => BTreeSet::from([Aim::Fires(step.taken.call.transition)]),
        _ => step.taken.aims(machine),
    }
}

fn keys_in_use(system: &System<'_>, ty: usize, all: &[Configuration]) -> Vec<Value> {
    let variables = system.encoding.key_type_of.iter().filter(|(_, own)| **own == ty);
    let collections =
        variables.flat_map(|(id, _)| all.iter().filter_map(|it| it.variables[id.index()].as_open()));
    let keys: BTreeSet<_> = collections.flat_map(|open| open.entries().map(|(key, _)| key.clone())).collect();
    keys.into_iter().collect()
}

struct Check<'a, 'm> {
    system: &'a mut System<'m>,
    identities: Identities,
    /// The values of the slots.
    known: Substitution,
}

impl Check<'_, '_> {
    fn is(&mut self, symbolic: &Symbolic, value: &Value, ty: &Type) -> Formula {
        constant(&mut self.system.terms, &mut self.identities, value, ty)
            .equals(&mut self.system.terms, symbolic)
    }

    fn are(&mut self, record: &Symbolic, values: &[Value], fields: &[Field]) -> Formula {
        let each: Vec<_> =
            (0..fields.len()).map(|at| self.is(record.part(at), &values[at], &fields[at].ty)).collect();
        self.system.terms.all(each)
    }

    fn event(&self, edge: EdgeId, aim: Aim) -> Formula {
        let mut events =
            self.system.goals.iter().filter(|goal| goal.aim == aim).flat_map(|goal| &goal.events);
        events.find(|(own, _)| *own == edge).map_or(Formula::FALSE, |(_, event)| *event)
    }

    /// That the inputs are the step's call and answers.
    fn inputs(&mut self, edge: &Edge, taken: &Taken, before: &[i128]) -> Vec<Formula> {
        let (machine, inputs, text) = (self.system.machine, &edge.inputs, Type::Text(TextType::ANY));
        for (slot, &value) in self.system.slots.iter().zip(before) {
            Scalar::constant(&mut self.system.terms, slot.variable, value)
                .replace(slot.variable, &mut self.known);
        }
        let fields: Vec<_> = machine[edge.transition].parameters.iter().map(|it| it.field.clone()).collect();
        let mut all =
            vec![self.are(&Symbolic::record(inputs.arguments.clone()), &taken.call.arguments, &fields)];
        if let Some(now) = inputs.now {
            let time = self.system.terms.constant(i128::from(taken.call.time(machine, taken.from.as_ref())));
            all.push(self.system.terms.eq(now, time));
        }
        all.extend(
            inputs.caller.iter().map(|it| self.is(it, &Value::Text(taken.call.caller.clone()), &text)),
        );
        for input in &inputs.queries {
            let (query, mut cases) = (&machine[input.query], vec![!input.is_asked]);
            for (arguments, answer) in answers_to(machine, input.query, taken) {
                let is_asked = self.are(&input.arguments, arguments, &query.parameters);
                let is_answered = self.is(&input.answer, &answer, &query.result);
                cases.push(self.system.terms.and(is_asked, is_answered));
            }
            all.push(self.system.terms.any(cases));
        }
        for input in &inputs.effects {
            let mut outcome = Vec::new();
            match (&taken.answers.effect, &machine[input.effect].result) {
                (Some(EffectOutcome::Rejected(error)), _) => {
                    outcome.extend([
                        input.is_rejected,
                        self.is(&input.error, &Value::text(error.as_str()), &text),
                    ]);
                }
                (Some(EffectOutcome::Done(Some(result))), Some(ty))
                    if test_random::values::fits(machine, result, ty) =>
                {
                    outcome.extend([!input.is_rejected, self.is(&input.result, result, ty)]);
                }
                (Some(EffectOutcome::Done(None)), None) => outcome.push(!input.is_rejected),
                _ => outcome.push(Formula::FALSE),
            }
            let outcome = self.system.terms.all(outcome);
            all.push(self.system.terms.implies(input.is_run, outcome));
        }
        all
    }

    /// That `changes` turn one point into the other, but for the `free` slots.
    fn leads_to(
        &mut self,
        changes: &[(Variable, Scalar)],
        from: &[i128],
        to: &[i128],
        free: &[Variable],
    ) -> Formula {
        let (terms, mut all) = (&mut self.system.terms, Vec::new());
        for slot in self.system.slots.iter().map(|slot| slot.variable).filter(|slot| !free.contains(slot)) {
            let wanted = to[slot.index()];
            all.push(match changes.iter().find(|(own, _)| *own == slot) {
                Some((_, value)) => Scalar::constant(terms, slot, wanted).equals(terms, *value),
                None => (from[slot.index()] == wanted).into(),
            });
        }
        terms.all(all)
    }

    /// That each view shows a real instance with real keys. Lemmas are assumed of whatever a view shows.
    fn views(&mut self, edge: &Edge, step: &StoreStep, keys: &[Value], before: &[i128]) -> Vec<Formula> {
        if edge.views.is_empty() {
            return Vec::new();
        }
        let own = self.system.flatten_all(&step.before, keys, &mut self.identities);
        let mut choices = vec![Choice { points: own.clone(), free: Vec::new(), unused: None }];
        for ty in 0..keys.len() {
            let used = keys_in_use(self.system, ty, &step.before);
            for key in &used {
                let keys = [&keys[..ty], std::slice::from_ref(key), &keys[ty + 1..]].concat();
                let points = self.system.flatten_all(&step.before, &keys, &mut self.identities);
                choices.push(Choice { points, free: Vec::new(), unused: None });
            }
            choices.push(self.unused_key(step, keys, ty, used));
        }
        let mut all: Vec<_> =
            edge.views.iter().map(|view| self.is_among(view, &choices, step, before)).collect();
        if let Actor::Other { source: Some(_), .. } = edge.actor {
            // The first view is the only handle on the other instance's data.
            all.push(self.leads_to(&edge.views[0].values, before, &own[step.actor], &[]));
        }
        all
    }

    /// Any key that no collection has, for which every collection is as it began.
    fn unused_key(&mut self, step: &StoreStep, keys: &[Value], ty: usize, used: Vec<Value>) -> Choice {
        let mut points = self.system.flatten_all(&step.before, keys, &mut self.identities);
        let fresh =
            Configuration { state: step.before[0].state, ..Configuration::initial(self.system.machine) };
        let initial = self.system.flatten_all(&[fresh], keys, &mut self.identities).swap_remove(0);
        for (id, _) in self.system.encoding.key_type_of.clone().into_iter().filter(|(_, own)| *own == ty) {
            for slot in self.slots_of(Cell::Variable(id)) {
                points.iter_mut().for_each(|point| point[slot.index()] = initial[slot.index()]);
            }
        }
        let mut free = self.slots_of(Cell::Keys(ty));
        for (position, census) in self.system.encoding.censuses.clone().into_iter().enumerate() {
            if variables_in(&self.system.terms, [Node::Term(census.share)]).iter().any(|it| free.contains(it))
            {
                free.extend(self.slots_of(Cell::Census(position)));
            }
        }
        Choice { points, free, unused: Some((ty, used)) }
    }

    fn slots_of(&mut self, cell: Cell) -> Vec<Variable> {
        let System { terms, slots, encoding, .. } = &mut *self.system;
        let updates = updates(terms, slots, [(&encoding.cells[&cell], &Symbolic::Absent)]);
        updates.into_iter().map(|(slot, _)| slot).collect()
    }

    fn is_among(&mut self, view: &View, choices: &[Choice], step: &StoreStep, before: &[i128]) -> Formula {
        let (mut cases, mut through_view) = (vec![!view.applies], Substitution::new());
        view.values.iter().for_each(|(slot, value)| value.replace(*slot, &mut through_view));
        for Choice { points, free, unused } in choices {
            let mut is_new = Vec::new();
            for (ty, used) in unused.iter() {
                let encoding = &self.system.encoding;
                let (place, ty) =
                    (encoding.cells[&Cell::Keys(*ty)].part(0).clone(), encoding.key_types[*ty].clone());
                is_new.extend(used.iter().map(|key| !self.is(&place, key, &ty)));
            }
            let is_new = self.system.terms.all(is_new);
            let is_new = through_view.formula(&mut self.system.terms, is_new);
            for (_, point) in step.before.iter().zip(points).filter(|(it, _)| it.state == view.state) {
                let shows_it = self.leads_to(&view.values, before, point, free);
                cases.push(self.system.terms.and(is_new, shows_it));
            }
        }
        self.system.terms.any(cases)
    }

    fn solve(&mut self, edge: &Edge, conditions: &[Formula]) -> Answer {
        let (mut solver, budget) = (Solver::new(), Budget::new(UNITS_PER_STEP));
        let mut pending = conditions.to_vec();
        for _ in 0..=MOST_CORRECTIONS {
            for condition in pending.drain(..) {
                let condition = self.known.formula(&mut self.system.terms, condition);
                solver.assert(&mut self.system.terms, condition);
            }
            let answer = solver.check(&mut self.system.terms, &[], &budget);
            if answer != Answer::Sat {
                return answer;
            }
            let model = self.with_slots(solver.assignment());
            pending.extend(edge.inputs.applications.iter().filter_map(|it| self.correction(it, &model)));
            if pending.is_empty() {
                break;
            }
        }
        Answer::Sat
    }

    fn with_slots(&mut self, mut model: Assignment) -> Assignment {
        let (terms, nothing) = (&mut self.system.terms, Assignment::new());
        for slot in &self.system.slots {
            let value = Scalar::of(terms, slot.variable).substitute(terms, &mut self.known);
            model.set(slot.variable, value.value(terms, &mut nothing.evaluator()).unwrap());
        }
        model
    }

    /// The real result for the arguments that the solver chose, if it chose another.
    fn correction(&mut self, application: &Application, model: &Assignment) -> Option<Formula> {
        let Application { function, arguments, result: (result, ty), is_real } = application;
        model.evaluator().formula(&self.system.terms, *is_real).then_some(())?;
        // The decoder is to know the step's own texts.
        std::mem::swap(&mut self.system.encoding.identities, &mut self.identities);
        let mut decoder = Decoder::new(self.system);
        let values =
            arguments.iter().map(|(it, ty)| Some((decoder.value(&mut model.evaluator(), it, ty)?, ty)));
        let values = values.collect::<Option<Vec<_>>>();
        std::mem::swap(&mut self.system.encoding.identities, &mut self.identities);
        let values = values?;
        let real = match (function, &values[0].0) {
            (Function::Builtin(builtin), _) => builtin.apply(self.system.machine, &values, ty)?,
            (Function::Matches(pattern), Value::Text(text)) => {
                Value::Bool(TextPattern::new(pattern).ok()?.matches(text))
            }
            _ => return None,
        };
        let mut cases = vec![!*is_real, self.is(result, &real, ty)];
        cases.extend(arguments.iter().zip(&values).map(|((it, ty), (value, _))| !self.is(it, value, ty)));
        let is_right = self.system.terms.any(cases);
        (!model.evaluator().formula(&self.system.terms, is_right)).then_some(is_right)
    }
}

/// Some followed keys, and the slots that each instance has with them.
struct Choice {
    points: Vec<Point>,
    /// The slots that depend on which unused key is followed.
    free: Vec<Variable>,
    /// That key's type, and the keys that it is not.
    unused: Option<(usize, Vec<Value>)>,
}
