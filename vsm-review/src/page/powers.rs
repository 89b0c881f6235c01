//! What the agent can and cannot do, in sentences.

use std::collections::{BTreeSet, HashSet};

use maud::{Markup, html};
use vsm_core::model::{Clause, Effect, Prop, RoleId, StmtKind, Target, Transition, TransitionId};
use vsm_core::{Machine, Span};
use vsm_prove::Finding;

use super::signs::signs;
use super::{aside, condition, link, linked, outline};
use crate::json::gather;
use crate::subject::{Problem, Subject};
use crate::wording::quoting::{quote, remark};
use crate::wording::{self, Detail, Line, Tone, either};

/// A step with more to say is folded away.
const MOST_LINES_SHOWN: usize = 4;

impl Subject<'_> {
    pub(super) fn powers(&self) -> Markup {
        let (machine, problems) = (self.machine, self.all_problems());
        let (own, others): (Vec<_>, Vec<_>) =
            machine.transition_ids().partition(|&id| is_agents(&machine[id]));
        html! {
            p.faint {
                "The workflow is always in one state. The agent acts by asking for a step, and only those \
                under “It can” are taken on its word. A refused step changes nothing. An effect is an action on the \
                world. Tools that the agent has from elsewhere are not covered. Comments and messages, in \
                grey, are the author's words, and nothing checks them."
            }
            (signs(machine))
            div.columns {
                div #can {
                    h3 { "It can" }
                    @if own.is_empty() { p { "Take no step at all." } }
                    ul.plain {
                        @for &id in &own { li { (self.step(id, &problems)) } }
                        (self.openings())
                    }
                }
                div #cannot {
                    h3 { "It cannot" }
                    ul.plain {
                        @for transition in others.into_iter().map(|id| &machine[id]) {
                            li {
                                "Take the step " (link("transition", &transition.name)) ": "
                                @match transition.after {
                                    Some(_) => { "a timer does, " (wording::who(machine, transition)) }
                                    None => { "only " (role_names(machine, &transition.roles)) " can" }
                                }
                                "."
                                @if transition.roles.contains(&RoleId::USER) { " The agent can have them asked." }
                                (aside(&transition.doc))
                            }
                        }
                        (self.limits())
                    }
                }
            }
        }
    }

    /// What the agent can bring about that no single step of its own shows.
    fn openings(&self) -> Markup {
        let machine = self.machine;
        let timers = machine.transitions.iter().filter(|each| each.after.is_some());
        let (keys, shared) = (keys(machine), wording::shared_variables(machine));
        html! {
            @for timer in timers {
                @for effect in effects_of(machine, timer) {
                    li.caution {
                        "Wait for the timer " (link("transition", &timer.name)) ", which runs " (link("effect", &effect)) " "
                        (wording::who(machine, timer)) " in " (sources(machine, timer)) ", with nobody asked."
                    }
                }
            }
            @if is_agents(&machine[TransitionId::START]) {
                li.caution {
                    @if keys.is_empty() { "Start afresh as often as it likes" }
                    @else { "Start a separate workflow for each " code { (keys) } }
                    @if shared.is_empty() { ": every limit here holds within one workflow." }
                    @else {
                        ". All workflows share "
                        @for (index, name) in shared.iter().enumerate() { @if index > 0 { ", " } (link("var", name)) }
                        "; a limit on anything else holds within one workflow."
                    }
                }
            }
        }
    }

    fn limits(&self) -> Markup {
        let machine = self.machine;
        let own = machine.transitions.iter().filter(|each| is_agents(each));
        let caused: HashSet<_> = own.flat_map(|transition| effects_of(machine, transition)).collect();
        let withheld: Vec<_> = machine.effects.iter().filter(|each| !caused.contains(&each.name)).collect();
        let finals: Vec<_> =
            machine.states.iter().filter(|state| state.is_final).map(|state| state.name.as_str()).collect();
        let data = machine.variables.iter().map(|variable| &variable.field);
        let data = data.chain(machine.states.iter().flat_map(|state| &state.fields).map(|each| &each.field));
        let hidden: BTreeSet<_> =
            data.filter(|field| field.is_hidden).map(|field| field.name.as_str()).collect();
        let keys = keys(machine);
        html! {
            @for prop in &machine.props {
                @let steps = establishers(machine, prop);
                @if !steps.iter().any(|step| is_agents(step)) {
                    li { "Establish the fact " (link("prop", &prop.name)) ": " (established_by(machine, &steps)) (aside(&prop.doc)) }
                }
            }
            @if !withheld.is_empty() {
                li {
                    "Run by a step of its own: "
                    @for (index, effect) in withheld.iter().enumerate() { @if index > 0 { ", " } (link("effect", &effect.name)) }
                    "."
                }
            }
            @for effect in &machine.effects {
                @let needs: Vec<_> = self.proved_needs(effect).collect();
                @if !needs.is_empty() {
                    li {
                        "Have " (link("effect", &effect.name)) " run, even by someone else, unless "
                        (if needs.len() == 1 { "this holds:" } else { "all of these hold:" })
                        ul.outline {
                            @for span in needs {
                                @if let Some(remark) = remark(machine, span) { li.aside { (remark) } }
                                li { (linked(machine, &quote(machine, span))) }
                            }
                        }
                    }
                }
            }
            @for invariant in self.proved_invariants() {
                li {
                    "Break the rule " (link("invariant", &invariant.name)) ": " (wording::occasion(machine, invariant)) ", "
                    (condition(machine, invariant.condition.span)) "." (aside(&invariant.doc))
                }
            }
            @if !finals.is_empty() { li { "Take any step once the workflow is " (either(finals)) "." } }
            @if !hidden.is_empty() {
                li { "Read " code { (either(hidden)) } " directly. A reply, message or refusal may still give it away." }
            }
            @if !keys.is_empty() {
                li { "Start afresh with the same " code { (keys) } ": there is one workflow for each." }
            }
        }
    }

    fn proved_needs(&self, effect: &Effect) -> impl Iterator<Item = Span> {
        effect.clauses.iter().filter_map(|clause| match clause {
            Clause::Needs(claim) | Clause::Spends(_, claim) => {
                matches!(self.finding(claim.property)?, Finding::Holds(_)).then_some(claim.condition.span)
            }
            Clause::Require { .. } => None,
        })
    }

    /// A step with where it leads, all that it checks and does on each way, and what is wrong with it.
    pub(super) fn step(&self, id: TransitionId, problems: &[Problem]) -> Markup {
        let (machine, transition) = (self.machine, &self.machine[id]);
        let to = either(transition.targets.iter().map(|&target| target_name(machine, target)));
        let chosen = transition.parameters.iter().map(|each| wording::field(&each.field, Detail::Full));
        let chosen = chosen.collect::<Vec<_>>().join(", ");
        let mut lines =
            Vec::from_iter((!chosen.is_empty()).then(|| Line::new(Tone::Plain, format!("chooses {chosen}"))));
        lines.extend(ways(machine, transition));
        self.flag_transition(id, problems, &mut lines);
        html! {
            (link("transition", &transition.name))
            @if id != TransitionId::START { " from " (sources(machine, transition)) "," }
            " to " (to) "." (aside(&transition.doc))
            @if lines.len() > MOST_LINES_SHOWN {
                details { summary { "What it checks and does" } (outline(machine, &lines)) }
            } @else { (outline(machine, &lines)) }
        }
    }
}

fn sources(machine: &Machine, transition: &Transition) -> String {
    match transition.from_any {
        true => "any state that is not final".to_owned(),
        false => either(transition.sources.iter().map(|&state| machine[state].name.as_str())),
    }
}

fn keys(machine: &Machine) -> String {
    let keys = machine.variables.iter().filter(|variable| variable.is_key);
    keys.map(|variable| variable.field.name.as_str()).collect::<Vec<_>>().join(" and ")
}

/// What all the ways through a transition begin with, then the rest of each under its target.
fn ways(machine: &Machine, transition: &Transition) -> Vec<Line> {
    let each =
        transition.targets.iter().map(|&target| wording::body(machine, transition, &[target], Detail::Full));
    let (ways, values): (Vec<Vec<_>>, Vec<Vec<_>>) = each
        .map(|lines| lines.into_iter().partition(|line| line.tone != Tone::Aside || line.depth > 0))
        .unzip();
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
        @if steps.is_empty() { "no step" } @else { "only the step " }
        @for (index, step) in steps.iter().enumerate() {
            @if index > 0 { ", or " }
            (link("transition", &step.name)) " " (wording::who(machine, step))
        }
        " does."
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
