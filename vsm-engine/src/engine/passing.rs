//! Steps that pass a host's answer on whole, and what else of the host's may then reach a gate's caller.

use vsm_core::Machine;
use vsm_core::footprint::Footprint;
use vsm_core::model::{Expr, ExprKind, Stmt, StmtKind, TransitionId};

use super::Request;
use super::consequence::stand_in_result;
use super::disclosure::{as_local, passes_whole};
use super::versions::Version;
use crate::host::{Access, Relay, result_type};

/// The query or effect whose answer the step replies with, whole and whatever it is.
pub fn passed_call(machine: &Machine, step: TransitionId) -> Option<&str> {
    let footprint = Footprint::of_transition(machine, step);
    let effects = footprint.effects.iter().map(|&id| machine[id].name.as_str());
    let mut names = effects.chain(footprint.queries.iter().map(|&id| machine[id].name.as_str()));
    names.find(|name| result_type(machine, name).is_some() && passes_whole(machine, step, name))
}

/// What is known of a step's [`passed_call`].
pub(super) struct PassedCall {
    pub name: String,
    /// Whether the step asks the host nothing else. What it does to the data then never depends on an answer.
    pub is_only_query: bool,
    /// Whether the host may have been given hidden data, and so could repeat it.
    may_echo_hidden: bool,
}

impl PassedCall {
    pub fn of(machine: &Machine, step: TransitionId, footprint: &Footprint) -> Option<Self> {
        let name = passed_call(machine, step)?;
        let is_only_query =
            footprint.effects.is_empty() && footprint.queries.iter().all(|&id| machine[id].name == name);
        let may_echo_hidden = footprint.reads_hidden(machine) && !takes_only_parameters(machine, step, name);
        Some(Self { name: name.to_owned(), is_only_query, may_echo_hidden })
    }
}

/// The relay for the query or effect `name` in a gated call. `counts_as_done` is its binding's `unknown = "done"`.
pub(super) fn relay(version: &Version, request: &Request, name: &str, counts_as_done: bool) -> Option<Relay> {
    let machine = &*version.machine;
    let step = machine.transition_named(&request.call).filter(|_| request.is_gated())?;
    let is_effect = machine.effects.iter().any(|effect| effect.name == name);
    let changes_data = version.footprint(step).changes_data();
    let access = match (version.passed(step).filter(|passed| passed.name == name), &request.link) {
        (None, _) | (_, None) => Access::Closed,
        (Some(passed), _) if passed.may_echo_hidden || machine[step].takes_secret() => Access::Closed,
        _ if !changes_data => Access::Open,
        (_, Some(link)) if is_effect || link.is_noted => Access::Held,
        _ => Access::Unnoted,
    };
    // A host that stops does not say how far it came.
    let may_cancel =
        !is_effect || !changes_data || (counts_as_done && stand_in_result(machine, step, name).is_some());
    Some(Relay::new(request.link.clone(), access, may_cancel))
}

/// The relay for a call that a report-only gate passes on. No data will depend on it, so nothing is held back.
pub(super) fn unenforced_relay(version: &Version, request: &Request, name: &str) -> Option<Relay> {
    let step = version.machine.transition_named(&request.call)?;
    let is_passed = version.passed(step).is_some_and(|it| it.name == name && !it.may_echo_hidden);
    let is_open = is_passed && request.link.is_some() && !version.machine[step].takes_secret();
    Some(Relay::new(request.link.clone(), if is_open { Access::Open } else { Access::Closed }, true))
}

/// Whether every argument of `name` in the step is one of the step's own parameters.
fn takes_only_parameters(machine: &Machine, step: TransitionId, name: &str) -> bool {
    let transition = &machine[step];
    let is_parameter = |expr: &Expr| transition.parameters.iter().any(|it| Some(it.local) == as_local(expr));
    let mut are_parameters = true;
    Stmt::walk(&transition.body, &mut |stmt| {
        if let StmtKind::Run { effect, arguments, .. } = &stmt.kind {
            are_parameters &= machine[*effect].name != name || arguments.iter().all(is_parameter);
        }
        for expr in stmt.expressions() {
            expr.walk(&mut |expr| {
                if let ExprKind::Query(id, arguments) = &expr.kind {
                    are_parameters &= machine[*id].name != name || arguments.iter().all(is_parameter);
                }
            });
        }
    });
    are_parameters
}
