//! Turns defects of the state graph, such as an unreachable state, into diagnostics.

use vsm_core::Machine;
use vsm_core::graph::{Defect, StateGraph};

use crate::diagnostic::{Code, Diagnostic};

pub fn diagnostics(machine: &Machine) -> Vec<Diagnostic> {
    let describe = |(id, defect)| {
        let state: &vsm_core::model::State = &machine[id];
        let name = &state.name;
        let (code, message, help) = match defect {
            Defect::Unreachable => (
                Code::UnreachableState,
                format!("no path from `start` leads to `{name}`"),
                format!(
                    "add a transition with `-> {name}` from a state that is reached, or remove the state"
                ),
            ),
            Defect::DeadEnd => (
                Code::DeadEnd,
                format!("`{name}` is not final, and no transition leaves it"),
                format!("write `final state {name}`, or add a transition from it"),
            ),
            Defect::CannotFinish => (
                Code::CannotFinish,
                format!("no path leads from `{name}` to a final state"),
                "add a way out, or put `#[allow(cannot_finish)]` on the state".to_owned(),
            ),
        };
        let is_allowed = machine.allowed.iter().chain(&state.allowed).any(|allowed| allowed == code.as_str());
        (!is_allowed).then(|| Diagnostic::new(code, state.span, message).with_help(help))
    };
    let mut all: Vec<_> = StateGraph::new(machine).defects().into_iter().filter_map(describe).collect();
    // A missing transition is also why other states cannot finish, so the error says enough.
    if all.iter().any(Diagnostic::is_error) {
        all.retain(Diagnostic::is_error);
    }
    all
}
