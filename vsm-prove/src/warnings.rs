//! Exposes proofs that hold for a hollow reason. A warning is given only when it is certain.

use std::collections::BTreeMap;

use vsm_core::model::StateId;
use vsm_core::time::LAST_NOW;
use vsm_core::{Machine, Span};
use vsm_logic::{Formula, Node};

use crate::budget::Budget;
use crate::engines::Workspace;
use crate::engines::projection::{Grain, nodes_with_inputs, project};
use crate::lower::{Cell, Symbolic, premise};
use crate::options::Options;
use crate::proof::Checker;
use crate::report::Warning;
use crate::search::{Plan, Search, Status};
use crate::solver::{Answer, Solver};
use crate::system::{Aim, Goal, System};
use crate::trace::Trace;

/// The work spent on each kind of question. A sound machine that is merely hard costs this much for nothing.
const UNITS_TO_WARN: u64 = 1_000_000;
const UNITS_TO_GET_STUCK: u64 = 300_000;
const UNITS_PER_STATE: u64 = 100_000;

pub fn find(search: &mut Search<'_>, budget: &Budget, options: &Options) -> Vec<Warning> {
    let system = search.workspace.system;
    let machine = system.machine;
    let pursues =
        |aim| subject(machine, aim).is_some_and(|(code, _, allowed)| !is_allowed(machine, allowed, code));
    let until = search.spent() + UNITS_TO_WARN;
    search.pursue(&Plan {
        pursues: &pursues,
        shortens: &|_| false,
        until,
        trusts_enumeration: true,
        goes_on: &|_| true,
    });

    let mut aims: Vec<(Aim, Option<Trace>)> = Vec::new();
    for (goal, status) in system.goals.iter().zip(&search.statuses) {
        aims.extend(matches!(status, Status::Impossible(_)).then_some((goal.aim, None)));
    }
    let stuck = match search.enumerated_dead_ends() {
        // The slots do not say all that decides whether a call goes through.
        _ if !system.is_exact => Vec::new(),
        Some(paths) => paths
            .into_iter()
            .map(|(state, path)| (Aim::Stuck(state), Trace::of_path(system, &path)))
            .collect(),
        None => stuck_runs(&mut search.workspace, budget, options),
    };
    aims.extend(stuck.into_iter().filter(|(_, trace)| trace.is_some()));
    let mut warnings = vacuous_by_type(&mut search.workspace, budget);
    for (aim, trace) in aims.into_iter().filter(|(aim, _)| pursues(*aim)) {
        let warning = describe(machine, aim, trace);
        warnings.extend(
            warning.filter(|new| {
                warnings.iter().all(|old: &Warning| (old.code, old.span) != (new.code, new.span))
            }),
        );
    }
    warnings.sort_by_key(|warning| warning.span);
    warnings
}

/// The code of the warning about `aim`, where it points, and the codes that are silenced there.
fn subject(machine: &Machine, aim: Aim) -> Option<(&'static str, Span, &[String])> {
    Some(match aim {
        Aim::Fires(id) => ("never_fires", machine[id].span, &machine[id].allowed),
        Aim::Enters(id) => ("never_reached", machine[id].span, &machine[id].allowed),
        Aim::Stuck(id) => ("stuck", machine[id].span, &machine[id].allowed),
        Aim::Premise(index) => {
            ("vacuous", machine.predicates[index].span, &machine.predicates[index].allowed)
        }
        Aim::Fault(_) | Aim::Witness(_) | Aim::Lapse(_) => return None,
    })
}

pub fn is_allowed(machine: &Machine, allowed: &[String], code: &str) -> bool {
    allowed.iter().chain(&machine.allowed).any(|silenced| silenced == code)
}

fn describe(machine: &Machine, aim: Aim, trace: Option<Trace>) -> Option<Warning> {
    let (code, span, _) = subject(machine, aim)?;
    let name = machine.sources.text(span);
    let (message, help) = match aim {
        Aim::Fires(id) => {
            (format!("`{}` is refused in every run", machine[id].name), "loosen its guards, or remove it")
        }
        Aim::Enters(_) => {
            (format!("no run reaches `{name}`"), "check the guards on the way to it, or remove it")
        }
        Aim::Premise(index) => {
            let premise = machine.sources.quote(premise(&machine.predicates[index])?.span);
            (format!("`{name}` holds only because `{premise}` never does"), "check the left side of `==>`")
        }
        _ => (
            format!("a run can get stuck in `{name}`, where every call is then refused"),
            "add a way out, or write `#[allow(stuck)]` on the state if this is meant",
        ),
    };
    Some(Warning { code, span, message, help: help.to_owned(), trace })
}

fn vacuous_by_type(workspace: &mut Workspace<'_>, budget: &Budget) -> Vec<Warning> {
    let machine = workspace.system.machine;
    let each = workspace.system.breakable.iter().filter_map(|&(index, is_broken)| {
        let invariant = &machine.predicates[index];
        let is_vacuous = !is_allowed(machine, &invariant.allowed, "vacuous")
            && Solver::new().check(&mut workspace.terms, &[is_broken], &budget.child(UNITS_PER_STATE))
                == Answer::Unsat;
        is_vacuous.then(|| Warning {
            code: "vacuous",
            span: invariant.span,
            message: format!("`{}` is true of every value of its types", invariant.name),
            help: "it says nothing about the machine; state what the types do not, or remove it".to_owned(),
            trace: None,
        })
    });
    each.collect()
}

/// Works out from where some call goes through, and searches for a run to anywhere else.
fn stuck_runs(
    workspace: &mut Workspace<'_>,
    budget: &Budget,
    options: &Options,
) -> Vec<(Aim, Option<Trace>)> {
    let (system, machine) = (workspace.system, workspace.system.machine);
    let states = machine
        .state_ids()
        .filter(|&id| !machine[id].is_final && !is_allowed(machine, &machine[id].allowed, "stuck"));
    let suspects: Vec<_> = states
        .filter_map(|state| Some((state, maybe_stuck(workspace, state, &budget.child(UNITS_PER_STATE))?)))
        .collect();
    if suspects.is_empty() {
        return Vec::new();
    }
    let arrivals = system.arrivals();
    let goal = |(state, region): (StateId, Formula)| {
        let mut ways: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for &(edge, exit) in &arrivals[state.index()] {
            let arrives = exit.substitution().formula(&mut workspace.terms, region);
            ways.entry(edge).or_default().push(workspace.terms.and(exit.commits, arrives));
        }
        let events = ways.into_iter().map(|(edge, ways)| (edge, workspace.terms.any(ways)));
        Goal {
            aim: Aim::Stuck(state),
            events: events.filter(|(_, event)| *event != Formula::FALSE).collect(),
        }
    };
    let goals = suspects.into_iter().map(goal).collect();
    let mut inner = System { terms: workspace.terms.clone(), ..system.clone() };
    inner.set_goals(goals);

    let mut search = Search::new(&inner, budget, Checker::new(None), options.enumerates);
    search.add_lemmas(workspace.lemmas.iter().copied());
    let until = search.spent() + UNITS_TO_GET_STUCK;
    search.pursue(&Plan {
        pursues: &|_| true,
        shortens: &|_| true,
        until,
        trusts_enumeration: true,
        goes_on: &|_| true,
    });
    let statuses = std::mem::take(&mut search.statuses);
    drop(search);
    let found = statuses.into_iter().enumerate().filter_map(|(goal, status)| {
        let Status::Met { trace, .. } = status else { return None };
        Some((inner.goals[goal].aim, trace.filter(|trace| ends_stuck(workspace, &mut inner, trace, budget))))
    });
    found.collect()
}

/// A region that holds every stuck configuration of `state`, or `None` if it has none.
fn maybe_stuck(workspace: &mut Workspace<'_>, state: StateId, budget: &Budget) -> Option<Formula> {
    let system = workspace.system;
    let mut ways: Vec<Formula> =
        system.edges_from(Some(state)).iter().map(|&edge| system.edges[edge].proceeds).collect();
    let with_inputs = nodes_with_inputs(system, &workspace.terms, ways.iter().copied().map(Node::Formula));
    let is_plain = |way: &mut Formula| !with_inputs.contains(&Node::Formula(way.positive()));
    let mut conditions: Vec<Formula> = ways.extract_if(.., is_plain).map(|way| !way).collect();
    // Near the end of the calendar every timer is stuck, which is no fault of the machine.
    if let Some(Symbolic::Number(clock)) = system.encoding.cells.get(&Cell::Clock) {
        conditions.push(workspace.terms.at_most(*clock, i128::from(LAST_NOW / 2).into()));
    }
    let mut solver = workspace.solver_at(Some(state));
    let terms = &mut workspace.terms;
    conditions.iter().for_each(|&condition| solver.assert(terms, condition));
    for way in ways {
        while solver.check(terms, &[way], budget) == Answer::Sat {
            let region = project(system, terms, way, &solver.assignment(), Grain::Coarse);
            let is_outside = !terms.all(region);
            solver.assert(terms, is_outside);
            conditions.push(is_outside);
            budget.spend(50);
        }
    }
    (solver.check(terms, &[], budget) != Answer::Unsat).then(|| terms.all(conditions))
}

/// Judges the configuration that the evaluator reached, which need not be the one that the solver had in mind.
fn ends_stuck(workspace: &mut Workspace<'_>, copy: &mut System<'_>, trace: &Trace, budget: &Budget) -> bool {
    let (system, Some(end)) = (workspace.system, trace.end()) else { return false };
    let point = copy.flatten(end, &mut system.encoding.identities.clone());
    system.edges_from(Some(end.state)).iter().all(|&edge| {
        let inputs =
            workspace.inputs_for(&point, system.edges[edge].proceeds, &budget.child(UNITS_PER_STATE));
        matches!(inputs, Err(Answer::Unsat))
    })
}
