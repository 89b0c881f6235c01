//! The assignments that steps make to shared variables, and the states that lie between them.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use vsm_core::model::{
    Access, Arithmetic, Change, Expr, ExprKind, LocalId, Place, Root, StateId, Stmt, StmtKind, Target,
    Transition, VariableId,
};
use vsm_core::{Machine, Value};

pub struct Move<'m> {
    pub transition: &'m Transition,
    pub variable: VariableId,
    pub path: &'m [Access],
    /// What goes into or out of the finite set at `path`.
    pub member: Option<&'m Expr>,
    pub motion: Motion<'m>,
    /// What the names in scope stand for.
    pub locals: Rc<Locals<'m>>,
}

#[derive(Clone, Copy)]
pub enum Motion<'m> {
    Raise(&'m Expr),
    Lower(&'m Expr),
    /// With the new value, if that is a constant.
    Set(Option<&'m Value>),
}

pub type Locals<'m> = HashMap<LocalId, &'m Expr>;

pub static IS_MEMBER: [Value; 2] = [Value::Bool(false), Value::Bool(true)];

/// Those in the transition's body, and in the `then` of the effects that it runs.
pub fn of<'m>(machine: &'m Machine, transition: &'m Transition) -> Vec<Move<'m>> {
    let (mut blocks, mut locals, mut moves) = (vec![&transition.body], Locals::new(), Vec::new());
    let mut effects = BTreeSet::new();
    while let Some(block) = blocks.pop() {
        Stmt::walk(block, &mut |stmt| match &stmt.kind {
            StmtKind::Let(local, value) => _ = locals.insert(*local, value),
            StmtKind::Run { effect, arguments, .. } => {
                locals.extend(machine[*effect].parameters.iter().map(|it| it.local).zip(arguments));
                blocks.extend(effects.insert(*effect).then_some(&machine[*effect].then));
            }
            &StmtKind::Change(Place { root: Root::Variable(variable), ref path }, ref change)
                if machine[variable].is_shared =>
            {
                let (member, motion) = match change {
                    Change::Assign(value) => (None, motion_to(machine, value)),
                    Change::Insert(member) => (Some(member), Motion::Set(IS_MEMBER.last())),
                    Change::Remove(member) => (Some(member), Motion::Set(IS_MEMBER.first())),
                    _ => return,
                };
                moves.push(Move { transition, variable, path, member, motion, locals: Rc::default() });
            }
            _ => {}
        });
    }
    let locals = Rc::new(locals);
    moves.iter_mut().for_each(|it| it.locals = locals.clone());
    moves
}

fn motion_to<'m>(machine: &'m Machine, value: &'m Expr) -> Motion<'m> {
    match &value.kind {
        ExprKind::Fit(inner) => motion_to(machine, inner),
        ExprKind::Arithmetic(Arithmetic::Add, _, amount) => Motion::Raise(amount),
        ExprKind::Arithmetic(Arithmetic::Subtract, _, amount) => Motion::Lower(amount),
        ExprKind::Literal(value) => Motion::Set(Some(value)),
        &ExprKind::Constant(id) => Motion::Set(Some(&machine[id].value)),
        _ => Motion::Set(None),
    }
}

impl Move<'_> {
    /// Whether `other` moves the same number the other way, whatever their keys.
    pub fn undoes(&self, other: &Self) -> bool {
        let field = |access: &Access| if let Access::Member(at) = access { Some(*at) } else { None };
        let is_opposite = match (self.motion, other.motion) {
            (Motion::Raise(_), Motion::Lower(_)) | (Motion::Lower(_), Motion::Raise(_)) => true,
            (Motion::Set(own), Motion::Set(other)) => own != other,
            _ => false,
        };
        is_opposite
            && self.variable == other.variable
            && self.path.iter().map(field).eq(other.path.iter().map(field))
    }

    /// Whether an instance can be in the same state afterwards, so that only its data shows the move.
    pub fn may_stay(&self) -> bool {
        self.transition.sources.iter().any(|&source| self.may_enter(source))
    }

    fn may_enter(&self, state: StateId) -> bool {
        let Transition { sources, targets, .. } = self.transition;
        targets.contains(&Target::State(state))
            || (targets.contains(&Target::Stay) && sources.contains(&state))
    }
}

/// For each state, the transitions that name it as a target.
pub fn arrivals(machine: &Machine) -> Vec<Vec<&Transition>> {
    let mut arrivals = vec![Vec::new(); machine.states.len()];
    for transition in &machine.transitions {
        for target in &transition.targets {
            if let Target::State(state) = target {
                arrivals[state.index()].push(transition);
            }
        }
    }
    arrivals
}

/// Goes back from the states `last` to the `taking` moves, within the states `possible`. `None` if none is met.
pub fn states_since(
    arrivals: &[Vec<&Transition>],
    taking: &[&Move<'_>],
    last: &BTreeSet<StateId>,
    possible: &BTreeSet<StateId>,
) -> Option<Vec<StateId>> {
    let takes = |transition| taking.iter().any(|it| std::ptr::eq(it.transition, transition));
    let (mut states, mut pending) = (BTreeSet::new(), Vec::from_iter(last & possible));
    while let Some(state) = pending.pop() {
        if states.insert(state) {
            let sources = arrivals[state.index()].iter().filter(|&&it| !takes(it)).flat_map(|it| &it.sources);
            pending.extend(sources.filter(|it| possible.contains(it)));
        }
    }
    let is_taken = taking.iter().any(|it| states.iter().any(|&state| it.may_enter(state)));
    is_taken.then(|| Vec::from_iter(states))
}
