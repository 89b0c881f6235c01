//! The effects with their contracts, and the properties with their verdicts.

use maud::{Markup, html};
use vsm_core::model::{Clause, Effect, EffectId, HostCallId, PropertyId, PropertyKind};
use vsm_prove::{Finding, Verdict};

use super::powers::{effects_of, established_by, establishers, role_names};
use super::{aside, badge, condition, link, prose};
use crate::subject::{Problem, Subject};
use crate::wording::{self, Detail, counted};

impl Subject<'_> {
    pub(super) fn effects(&self) -> Markup {
        let (machine, problems) = (self.machine, self.all_problems());
        html! {
            @for (index, effect) in machine.effects.iter().enumerate() {
                (self.effect(EffectId::new(index), effect, &problems))
            }
            @if !machine.props.is_empty() {
                h3 { "Facts that only a step can establish" }
                ul.plain {
                    @for prop in &machine.props {
                        li { (link("prop", &prop.name)) ": " (established_by(machine, &establishers(machine, prop))) (aside(&prop.doc)) }
                    }
                }
            }
            @if !machine.queries.is_empty() {
                h3 { "What the machine takes on trust from its host" }
                ul.plain {
                    @for query in &machine.queries {
                        li { (link("query", &query.name)) " gives " code { (query.result) } "." (aside(&query.doc)) }
                    }
                }
            }
        }
    }

    fn effect(&self, id: EffectId, effect: &Effect, problems: &[Problem]) -> Markup {
        let machine = self.machine;
        let parameters = effect.parameters.iter().map(|each| wording::field(&each.field, Detail::Full));
        let causes =
            machine.transition_ids().filter(|&id| effects_of(machine, &machine[id]).contains(&effect.name));
        let causes: Vec<_> = causes.collect();
        let rules: Vec<_> =
            machine.rules.iter().filter(|rule| rule.applies_to(HostCallId::Effect(id))).collect();
        html! {
            article.box {
                h3 { (link("effect", &effect.name)) code { "(" (parameters.collect::<Vec<_>>().join(", ")) ")" } }
                p { (aside(&effect.doc)) }
                @if !effect.clauses.is_empty() || !rules.is_empty() { h4 { "Its contract" } }
                ul.plain.contract {
                    @for rule in rules { li { "The rule " (link("rule", &rule.name)) " applies wherever it is run." } }
                    @for clause in &effect.clauses {
                        li {
                            @match clause {
                                Clause::Require { condition: guard, .. } => {
                                    (badge("guard")) " Refused unless " (condition(machine, guard.span))
                                }
                                Clause::Needs(claim) | Clause::Spends(_, claim) => {
                                    (self.verdict_badge(claim.property)) " Needs " (condition(machine, claim.condition.span))
                                    @if let Clause::Spends(prop, _) = clause { ", and uses up " (link("prop", &machine[*prop].name)) }
                                }
                            }
                        }
                    }
                }
                h4 { "Who can cause it" }
                @if causes.is_empty() { p { "Nobody: no step runs it." } }
                ul.plain.causes {
                    @for id in causes {
                        @let transition = &machine[id];
                        li {
                            strong {
                                @match transition.after {
                                    Some(_) => { "a timer, " (wording::who(machine, transition)) }
                                    None => (role_names(machine, &transition.roles)),
                                }
                            }
                            ", with " (self.step(id, problems))
                        }
                    }
                }
            }
        }
    }

    pub(super) fn verdicts(&self) -> Markup {
        let (trivial, shown): (Vec<_>, Vec<_>) =
            self.properties().into_iter().partition(|&(id, _)| self.is_trivial(id));
        html! {
            @if self.failures().next().is_some() {
                p { "The proved ones rest on the others: a step that breaks any property is never committed." }
            }
            ul.plain.verdicts {
                @for (id, finding) in shown {
                    li id={"property-" (id.index())} {
                        (self.verdict_badge(id))
                        div {
                            strong { (self.title(id)) } div { (self.claim(id)) }
                            @if let Some(purpose) = wording::purpose(self.machine, id) { div.faint { (prose(&purpose)) } }
                        }
                        div.faint {
                            @if let Some((report, finding)) = self.report.zip(finding) {
                                @match finding {
                                    // How far the search got depends on the clock, and the page must not.
                                    Finding::Unknown(_) => "no proof or counterexample was found within the limit",
                                    Finding::Unreachable(_) => { "no run gets there, " (report.method(finding)) }
                                    _ => (report.method(finding)),
                                }
                                @if finding.trace().is_some() {
                                    " " button data-run={"run-" (id.index())} {
                                        "Step through the " @if finding.verdict() == Verdict::Refuted { "counterexample" } @else { "run" }
                                    }
                                }
                            }
                        }
                    }
                }
                @if !trivial.is_empty() {
                    li {
                        (badge("proved"))
                        div { strong { (counted(trivial.len(), "range property", "range properties")) } div { "their values fit their types" } }
                        div.faint { "by simplification" }
                    }
                }
            }
        }
    }

    fn verdict_badge(&self, id: PropertyId) -> Markup {
        badge(self.finding(id).map_or("unchecked", |finding| finding.verdict().as_str()))
    }

    fn claim(&self, id: PropertyId) -> Markup {
        let (machine, property) = (self.machine, &self.machine[id]);
        if let Some(claim) = machine.liveness.iter().find(|each| each.property == id) {
            return html! { (wording::promise(machine, claim)) ", " (condition(machine, property.span)) };
        }
        let Some(predicate) = machine.predicates.iter().find(|each| each.property == id) else {
            return html! {
                @match property.kind {
                    PropertyKind::Range => "every value fits its type, every index exists, and no divisor is zero",
                    _ => { "whenever a run gets there, " (condition(machine, property.span)) }
                }
            };
        };
        html! {
            (wording::occasion(machine, predicate)) ", " (condition(machine, predicate.condition.span))
        }
    }
}
