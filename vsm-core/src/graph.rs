//! The state graph: which state can follow which, going by the transitions' headers alone.

use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{Dfs, EdgeRef as _, Reversed};

use crate::model::{Machine, StateId, Target, TransitionId};

/// A node for each state, and one more, for the moment before `start`.
#[derive(Debug)]
pub struct StateGraph<'m> {
    machine: &'m Machine,
    graph: DiGraph<Option<StateId>, TransitionId>,
}

/// One way in which a transition can move the machine. `start` comes from no state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    pub from: Option<StateId>,
    pub to: StateId,
    pub transition: TransitionId,
}

/// What can be wrong with a state's place in the graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Defect {
    /// No path from `start` leads to it.
    Unreachable,
    /// It is not final, and no transition has it as a source.
    DeadEnd,
    /// The machine has a final state, and no path leads from here to one.
    CannotFinish,
}

fn node(state: Option<StateId>) -> NodeIndex {
    NodeIndex::new(state.map_or(0, |state| state.index() + 1))
}

impl<'m> StateGraph<'m> {
    pub fn new(machine: &'m Machine) -> Self {
        let mut graph = DiGraph::new();
        for state in std::iter::once(None).chain(machine.state_ids().map(Some)) {
            graph.add_node(state);
        }
        for id in machine.transition_ids() {
            let before_start = (id == TransitionId::START).then_some(None);
            for from in machine[id].sources.iter().copied().map(Some).chain(before_start) {
                for target in &machine[id].targets {
                    let to = if let Target::State(state) = target { Some(*state) } else { from };
                    graph.add_edge(node(from), node(to), id);
                }
            }
        }
        Self { machine, graph }
    }

    /// Every edge, in the order in which the transitions are declared.
    pub fn edges(&self) -> impl Iterator<Item = Edge> {
        self.graph.edge_references().filter_map(|edge| {
            Some(Edge {
                from: self.graph[edge.source()],
                to: self.graph[edge.target()]?,
                transition: *edge.weight(),
            })
        })
    }

    /// The gravest defect of each state that has one.
    pub fn defects(&self) -> Vec<(StateId, Defect)> {
        let mut forward = Dfs::new(&self.graph, node(None));
        while forward.next(&self.graph).is_some() {}

        let reversed = Reversed(&self.graph);
        let mut backward = Dfs::empty(reversed);
        let finals = self.machine.state_ids().filter(|&state| self.machine[state].is_final);
        backward.stack.extend(finals.map(|state| node(Some(state))));
        let has_final_state = !backward.stack.is_empty();
        while backward.next(reversed).is_some() {}

        let defect = |state: StateId| {
            let node = node(Some(state));
            if !forward.discovered.contains(node.index()) {
                Some(Defect::Unreachable)
            } else if !self.machine[state].is_final && self.graph.neighbors(node).next().is_none() {
                Some(Defect::DeadEnd)
            } else {
                (has_final_state && !backward.discovered.contains(node.index()))
                    .then_some(Defect::CannotFinish)
            }
        };
        self.machine.state_ids().filter_map(|state| Some((state, defect(state)?))).collect()
    }
}
