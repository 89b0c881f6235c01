//! For a gate, each tool against each rule.

use maud::{Markup, html};
use vsm_core::Machine;
use vsm_core::model::{Clause, RoleId, Rule, StmtKind, Transition};

use super::powers::effects_of;
use super::{aside, link};
use crate::json::gather;

/// Empty for a machine that has neither rules nor offers.
pub fn table(machine: &Machine) -> Markup {
    if machine.rules.is_empty() && machine.transitions.iter().all(|each| each.offers.is_none()) {
        return html! {};
    }
    let tools = machine.transitions.iter().skip(1).filter(|each| each.roles.contains(&RoleId::AGENT));
    let rows: Vec<_> =
        tools.map(|tool| (tool, machine.rules_of(tool), doings(machine, tool, None))).collect();
    let has_own = rows.iter().any(|(.., own)| !own.is_empty());
    html! {
        div.wide tabindex="0" role="region" aria-label="Tools against rules" {
            table {
                thead {
                    tr {
                        th scope="col" { "Tool" } th scope="col" { "Kind" }
                        @for rule in &machine.rules { th scope="col" { (link("rule", &rule.name)) } }
                        @if has_own { th scope="col" { "Its own clauses" } }
                    }
                }
                tbody {
                    @for (tool, rules, own) in &rows {
                        @let acts = !effects_of(machine, tool).is_empty();
                        tr {
                            th scope="row" { (link("transition", &tool.name)) }
                            td {
                                @if !acts { "reads" }
                                @else if rules.is_empty() && own.is_empty() { span.caution { "acts, with no rule" } }
                                @else { "acts" }
                            }
                            @for rule in &machine.rules {
                                @let applies = rules.iter().any(|each| each.span == rule.span);
                                td.applies[applies] {
                                    @if applies {
                                        @match doings(machine, tool, Some(rule)).join(", ") {
                                            doings if doings.is_empty() => "is proved",
                                            doings => (doings),
                                        }
                                    }
                                }
                            }
                            @if has_own { td { (own.join(", ")) } }
                        }
                    }
                }
            }
        }
        ul.plain {
            @for rule in machine.rules.iter().filter(|rule| rule.doc.is_some()) { li { (link("rule", &rule.name)) (aside(&rule.doc)) } }
        }
    }
}

/// What the clauses of `rule` do to a call of the tool, or without one, those that are in no rule.
fn doings(machine: &Machine, tool: &Transition, rule: Option<&Rule>) -> Vec<String> {
    let is_its = |span| machine.rule_at(span).map(|each| each.span) == rule.map(|each| each.span);
    let mut doings = gather(machine, tool, &|stmt| match &stmt.kind {
        _ if !is_its(stmt.span) => None,
        StmtKind::Require { .. } | StmtKind::LetElse { .. } => Some("may refuse".to_owned()),
        StmtKind::Confirm(role, _) => {
            Some(format!("may ask {}", machine.confirmer_name(*role).unwrap_or("the person")))
        }
        StmtKind::Change(..) | StmtKind::Establish(..) | StmtKind::Revoke(_) => Some("remembers".to_owned()),
        _ => None,
    });
    let effects = effects_of(machine, tool);
    let mut clauses =
        machine.effects.iter().filter(|each| effects.contains(&each.name)).flat_map(|each| &each.clauses);
    if clauses.any(|clause| matches!(clause, Clause::Require { condition, .. } if is_its(condition.span))) {
        doings.push("may refuse".to_owned());
    }
    doings.sort();
    doings.dedup();
    doings
}
