//! What the agent can and cannot do, in sentences.

use maud::{Markup, html};
use vsm_core::Machine;
use vsm_core::model::{PredicateKind, Prop, RoleId, StmtKind, Target, Transition};
use vsm_prove::Verdict;

use super::{aside, link, outline, signs};
use crate::json::gather;
use crate::subject::Subject;
use crate::wording::source::quote;
use crate::wording::{self, Detail, Line, Tone, either};

impl Subject<'_> {
    pub(super) fn powers(&self) -> Markup {
        let machine = self.machine;
        let (own, others): (Vec<_>, Vec<_>) = machine.transitions.iter().partition(|each| is_agents(each));
        html! {
            div.columns {
                div #can {
                    h3 { "It can" }
                    @if own.is_empty() { p { "Take no step at all." } }
                    ul.plain { @for transition in &own { li { (step(machine, transition)) } } }
                }
                div #cannot {
                    h3 { "It cannot" }
                    ul.plain {
                        @for transition in others {
                            li {
                                "Take the step " (link("transition", &transition.name)) ": "
                                @match transition.after {
                                    Some(_) => { "a timer does, " (wording::who(machine, transition)) }
                                    None => { "only " (role_names(machine, &transition.roles)) " can" }
                                }
                                "." (aside(&transition.doc))
                            }
                        }
                        (self.limits(&own))
                    }
                    (signs())
                }
            }
        }
    }

    fn limits(&self, own: &[&Transition]) -> Markup {
        let machine = self.machine;
        let runs = |transition: &&Transition| effects_of(machine, transition);
        let caused: Vec<_> = own.iter().flat_map(runs).collect();
        let caused = machine
            .effects
            .iter()
            .map(|effect| effect.name.as_str())
            .filter(|name| caused.iter().any(|each| each == name));
        let caused: Vec<_> = caused.collect();
        let finals: Vec<_> =
            machine.states.iter().filter(|state| state.is_final).map(|state| state.name.as_str()).collect();
        let keys = machine.variables.iter().filter(|variable| variable.is_key);
        let keys: Vec<_> = keys.map(|variable| variable.field.name.as_str()).collect();
        let data = machine.variables.iter().map(|variable| &variable.field);
        let data = data.chain(machine.states.iter().flat_map(|state| &state.fields).map(|each| &each.field));
        let mut hidden: Vec<_> =
            data.filter(|field| field.is_hidden).map(|field| field.name.as_str()).collect();
        hidden.sort_unstable();
        hidden.dedup();
        let is_revealed = self.problems.iter().any(|problem| problem.code == "reveals_hidden");
        html! {
            @for prop in &machine.props {
                @let steps = establishers(machine, prop);
                @if !steps.iter().any(|step| is_agents(step)) {
                    li { "Establish " (link("prop", &prop.name)) ": " (established_by(machine, &steps)) (aside(&prop.doc)) }
                }
            }
            li {
                @if caused.is_empty() { "Run any effect on the world by a step of its own." }
                @else { "Run any effect on the world but " code { (either(caused)) } " by a step of its own." }
            }
            @for predicate in machine.predicates.iter().filter(|each| each.kind != PredicateKind::Reachable) {
                @if self.finding(predicate.property).is_some_and(|finding| finding.verdict() == Verdict::Proved) {
                    li {
                        "Break " (link("invariant", &predicate.name))
                        @if let Some(states) = &predicate.states { " in " (either(states.iter().map(|&state| machine[state].name.as_str()))) }
                        ": " code { (quote(machine, predicate.condition.span)) } "." (aside(&predicate.doc))
                    }
                }
            }
            @if !finals.is_empty() { li { "Take any step once the workflow is " (either(finals)) "." } }
            @if !hidden.is_empty() {
                li {
                    "Read " code { (either(hidden)) } " in the data."
                    @if is_revealed { strong { " A message or reply reveals some of it." } }
                }
            }
            @if !keys.is_empty() {
                li { "Start afresh with the same " code { (keys.join(" and ")) } ": it gets the workflow that it already has." }
            } @else if is_agents(&machine.transitions[0]) {
                li.caution { "It " strong { "can" } " start afresh as often as it likes: each limit here holds within one instance." }
            }
        }
    }
}

/// A step with where it leads, and all that it checks and does on each way.
pub fn step(machine: &Machine, transition: &Transition) -> Markup {
    let from = match &transition.sources[..] {
        _ if transition.from_any => " from any state that is not final,".to_owned(),
        [] => String::new(),
        sources => format!(" from {},", either(sources.iter().map(|&state| machine[state].name.as_str()))),
    };
    let to = either(transition.targets.iter().map(|&target| target_name(machine, target)));
    html! {
        (link("transition", &transition.name)) (from) " to " (to) "." (aside(&transition.doc))
        (outline(&ways(machine, transition)))
    }
}

/// What all the ways through a transition begin with, then the rest of each under its target.
fn ways(machine: &Machine, transition: &Transition) -> Vec<Line> {
    let each = transition
        .targets
        .iter()
        .map(|&target| wording::body(machine, transition, &[target], Detail::Standard));
    let (ways, values): (Vec<Vec<_>>, Vec<Vec<_>>) =
        each.map(|lines| lines.into_iter().partition(|line| line.tone != Tone::Aside)).unzip();
    let mut lines = ways[0].clone();
    if ways.iter().any(|way| *way != lines) {
        let same =
            (0..lines.len()).take_while(|&at| ways.iter().all(|way| way.get(at) == lines.get(at))).count();
        // A line stays with the heading that it is under.
        let is_break = |&at: &usize| ways.iter().all(|way| way.get(at).is_none_or(|line| line.depth == 0));
        let shared = (0..=same).rfind(is_break).unwrap_or(0);
        lines.truncate(shared);
        for (way, &target) in ways.iter().zip(&transition.targets) {
            lines.push(Line::new(Tone::Title, format!("to {}", target_name(machine, target))));
            lines.extend(way[shared..].iter().map(|line| Line { depth: line.depth + 1, ..line.clone() }));
        }
    }
    for value in values.into_iter().flatten() {
        if !lines.contains(&value) {
            lines.push(value);
        }
    }
    lines
}

fn target_name(machine: &Machine, target: Target) -> &str {
    if let Target::State(state) = target { &machine[state].name } else { "the same state" }
}

pub fn effects_of(machine: &Machine, transition: &Transition) -> Vec<String> {
    gather(machine, transition, &|stmt| match stmt.kind {
        StmtKind::Run { effect, .. } => Some(machine[effect].name.clone()),
        _ => None,
    })
}

pub fn establishers<'m>(machine: &'m Machine, prop: &Prop) -> Vec<&'m Transition> {
    let establishes = |transition: &&Transition| {
        let names = gather(machine, transition, &|stmt| match stmt.kind {
            StmtKind::Establish(prop, _) => Some(machine[prop].name.clone()),
            _ => None,
        });
        names.contains(&prop.name)
    };
    machine.transitions.iter().filter(establishes).collect()
}

pub fn established_by(machine: &Machine, steps: &[&Transition]) -> Markup {
    html! {
        @if steps.is_empty() { "no step does" } @else { "that takes " }
        @for (index, step) in steps.iter().enumerate() {
            @if index > 0 { ", or " }
            (link("transition", &step.name)) " " (wording::who(machine, step))
        }
        "."
    }
}

pub fn role_names(machine: &Machine, roles: &[RoleId]) -> String {
    either(roles.iter().map(|&role| match role {
        RoleId::AGENT => "the agent",
        RoleId::USER => "the person at the client (user)",
        RoleId::HOST => "the host program or an operator (host)",
        _ => &machine[role].name,
    }))
}

fn is_agents(transition: &Transition) -> bool {
    transition.roles.contains(&RoleId::AGENT)
}
