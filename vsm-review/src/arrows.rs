//! The arrows of the state graph as it is drawn.

use vsm_core::Machine;
use vsm_core::model::{StateId, Target, Transition, TransitionId};

use crate::run::RunStep;

/// A transition with more sources than this is drawn once, from a box that lists them.
const MOST_SOURCES: usize = 3;

pub struct Arrow {
    pub transition: TransitionId,
    pub from: Origin,
    /// `None` if it stays wherever it began.
    pub to: Option<StateId>,
    /// The targets of the `goto`s that it stands for.
    pub targets: Vec<Target>,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Origin {
    Start,
    State(StateId),
    /// Every state that is not final.
    Any,
    /// In the order declared.
    Several(Vec<StateId>),
}

/// In the order of the transitions.
pub fn arrows(machine: &Machine) -> Vec<Arrow> {
    let mut arrows: Vec<Arrow> = Vec::new();
    for transition in machine.transition_ids() {
        for from in origins(&machine[transition]) {
            let first = arrows.len();
            for &target in &machine[transition].targets {
                let to = match (target, &from) {
                    (Target::State(state), _) | (Target::Stay, &Origin::State(state)) => Some(state),
                    (Target::Stay, _) => None,
                };
                match arrows[first..].iter_mut().find(|arrow| arrow.to == to) {
                    Some(arrow) => arrow.targets.push(target),
                    None => arrows.push(Arrow { transition, from: from.clone(), to, targets: vec![target] }),
                }
            }
        }
    }
    arrows
}

fn origins(transition: &Transition) -> Vec<Origin> {
    let mut sources = transition.sources.clone();
    sources.sort();
    match sources.len() {
        1 => vec![Origin::State(sources[0])],
        _ if transition.from_any => vec![Origin::Any],
        0 => vec![Origin::Start],
        2..=MOST_SOURCES => sources.into_iter().map(Origin::State).collect(),
        _ => vec![Origin::Several(sources)],
    }
}

/// The position of the arrow that a step took, or else of the first that it could have taken.
pub fn arrow_of(machine: &Machine, arrows: &[Arrow], step: &RunStep) -> Option<usize> {
    let transition = machine.transition_named(step.call.as_deref()?)?;
    let [from, to] = [&step.from, &step.to].map(|name| machine.state_named(name.as_deref()?));
    let leaves = |arrow: &Arrow| match arrow.from {
        _ if arrow.transition != transition => false,
        Origin::Start => true,
        Origin::State(state) => from == Some(state),
        Origin::Any | Origin::Several(_) => {
            from.is_some_and(|from| machine[transition].sources.contains(&from))
        }
    };
    let arrives = |arrow: &Arrow| arrow.to.or(from) == to;
    let taken = arrows.iter().position(|arrow| leaves(arrow) && arrives(arrow));
    taken.or_else(|| arrows.iter().position(leaves).filter(|_| step.outcome != "ok"))
}
