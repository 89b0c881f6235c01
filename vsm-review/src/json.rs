//! The graphs as JSON, for other tools.

use std::collections::HashMap;

use vsm_core::graph::StateGraph;
use vsm_core::model::{Clause, Effect, StateId, Stmt, StmtKind, Target, Transition, TransitionId};
use vsm_core::time::format_duration;
use vsm_core::types::Field;
use vsm_core::{Json, Machine, Span};

use crate::diagram::{declared_types, parts_of};
use crate::run::Run;
use crate::subject::{Problem, Subject};
use crate::wording::quoting::quote;
use crate::wording::{self, Detail};

/// Raised when a member changes its meaning or goes away.
pub const FORMAT: u32 = 1;

impl Subject<'_> {
    /// `detail` decides only what the edges' labels say.
    pub fn json(&self, detail: Detail) -> Json {
        let (machine, problems) = (self.machine, self.all_problems());
        let states = machine.states.iter().map(|state| {
            Json::object([
                ("name", state.name.as_str().into()),
                ("doc", state.doc.as_deref().into()),
                ("final", Json::Bool(state.is_final)),
                ("fields", fields(state.fields.iter().map(|each| &each.field))),
                ("problems", codes_at(state.span, &problems)),
            ])
        });
        let props = machine.props.iter().map(|prop| {
            let (name, roles) = (prop.name.as_str().into(), Json::array(machine.role_names(&prop.roles)));
            Json::object([("name", name), ("parameters", fields(&prop.parameters)), ("by", roles)])
        });
        let listed = problems.iter().map(|problem| {
            Json::object([
                ("severity", if problem.is_error { "error" } else { "warning" }.into()),
                ("code", problem.code.into()),
                ("message", problem.message.as_str().into()),
            ])
        });
        Json::object([
            ("format", Json::number(FORMAT)),
            ("name", machine.name.as_str().into()),
            ("doc", machine.doc.as_deref().into()),
            ("verdict", self.verdict().into()),
            ("variables", fields(machine.variables.iter().map(|variable| &variable.field))),
            ("shared", Json::array(wording::shared_variables(machine))),
            ("states", Json::array(states)),
            (
                "transitions",
                Json::array(machine.transition_ids().map(|id| transition(machine, id, &problems))),
            ),
            ("edges", edges(machine, detail)),
            ("rules", Json::array(machine.rules.iter().map(|each| rule(machine, each)))),
            ("effects", Json::array(machine.effects.iter().map(|each| effect(machine, each)))),
            ("props", Json::array(props)),
            ("properties", self.properties_json()),
            ("problems", Json::array(listed)),
            ("run", self.run.as_ref().map(run).into()),
        ])
    }

    fn properties_json(&self) -> Json {
        Json::array(self.properties().into_iter().map(|(id, finding)| {
            let property = &self.machine[id];
            let steps = finding.and_then(|finding| finding.trace()).map(|trace| &trace.steps);
            Json::object([
                ("kind", property.kind.as_str().into()),
                ("name", property.name.as_str().into()),
                ("verdict", finding.map_or("unchecked", |finding| finding.verdict().as_str()).into()),
                (
                    "trace",
                    steps.map(|steps| Json::array(steps.iter().map(|each| each.step.to_json()))).into(),
                ),
            ])
        }))
    }
}

pub fn types_json(machine: &Machine) -> Json {
    let each = declared_types(machine).into_iter().map(|holder| {
        Json::object([
            ("kind", holder.keyword.into()),
            ("name", holder.name.into()),
            ("doc", holder.doc.as_deref().into()),
            ("definition", Json::array(holder.rows.iter().map(String::as_str))),
            ("uses", Json::array(parts_of(&holder).into_iter().map(|(name, _)| name))),
        ])
    });
    Json::object([
        ("format", Json::number(FORMAT)),
        ("name", machine.name.as_str().into()),
        ("types", Json::array(each)),
    ])
}

fn transition(machine: &Machine, id: TransitionId, problems: &[Problem]) -> Json {
    let transition = &machine[id];
    let name = |state: &StateId| machine[*state].name.as_str();
    let targets = transition
        .targets
        .iter()
        .map(|target| if let Target::State(to) = target { name(to) } else { "self" });
    let gather = |of: &dyn Fn(&Stmt) -> Option<String>| Json::array(gather(machine, transition, of));
    Json::object([
        ("name", transition.name.as_str().into()),
        ("call", transition.json_name.as_str().into()),
        ("doc", transition.doc.as_deref().into()),
        ("parameters", fields(transition.parameters.iter().map(|each| &each.field))),
        ("from", Json::array(transition.sources.iter().map(name))),
        ("from_any", Json::Bool(transition.from_any)),
        ("to", Json::array(targets)),
        ("offers", transition.offers.map(|call| call.name(machine)).into()),
        ("by", Json::array(machine.role_names(&transition.roles))),
        ("after", transition.after.map(|delay| format_duration(delay.into())).into()),
        ("needs", Json::array(transition.needs.iter().map(|each| quote(machine, each.condition.span)))),
        (
            "guards",
            gather(&|stmt| match &stmt.kind {
                StmtKind::Require { condition, .. } => Some(quote(machine, condition.span)),
                StmtKind::LetElse { .. } => Some(quote(machine, stmt.span)),
                _ => None,
            }),
        ),
        (
            "confirms",
            gather(&|stmt| {
                if let StmtKind::Confirm(role, text) = &stmt.kind {
                    let text = wording::template(machine, text);
                    Some(vsm_core::eval::Confirmation::new(machine.confirmer_name(*role), text).to_string())
                } else {
                    None
                }
            }),
        ),
        (
            "effects",
            gather(&|stmt| {
                if let StmtKind::Run { effect, .. } = stmt.kind {
                    Some(machine[effect].name.clone())
                } else {
                    None
                }
            }),
        ),
        (
            "establishes",
            gather(&|stmt| {
                if let StmtKind::Establish(prop, _) = stmt.kind {
                    Some(machine[prop].name.clone())
                } else {
                    None
                }
            }),
        ),
        (
            "revokes",
            gather(&|stmt| {
                if let StmtKind::Revoke(prop) = stmt.kind { Some(machine[prop].name.clone()) } else { None }
            }),
        ),
        ("changes_shared", Json::array(wording::shared_changes(machine, id))),
        ("problems", codes_at(transition.span, problems)),
    ])
}

/// What `of` makes of each statement that a transition can reach, its effects' `then`s included, each once.
pub fn gather(
    machine: &Machine,
    transition: &Transition,
    of: &dyn Fn(&Stmt) -> Option<String>,
) -> Vec<String> {
    let mut found = Vec::new();
    let mut visit = |stmt: &Stmt| found.extend(of(stmt).filter(|new| !found.contains(new)));
    Stmt::walk(&transition.body, &mut |stmt| {
        visit(stmt);
        if let StmtKind::Run { effect, .. } = stmt.kind {
            Stmt::walk(&machine[effect].then, &mut visit);
        }
    });
    found
}

fn edges(machine: &Machine, detail: Detail) -> Json {
    // The edges from many sources to one target share a label, which is slow to word.
    let mut labels = HashMap::new();
    Json::array(StateGraph::new(machine).edges().map(|edge| {
        let (transition, stays) = (&machine[edge.transition], edge.from == Some(edge.to));
        let label = labels.entry((edge.transition, edge.to, stays)).or_insert_with(|| {
            let mut targets = vec![Target::State(edge.to)];
            targets.extend(stays.then_some(Target::Stay));
            let lines = wording::body(machine, transition, &targets, detail);
            Json::array(lines.into_iter().map(|line| "  ".repeat(line.depth) + &line.text))
        });
        Json::object([
            ("from", edge.from.map(|state| machine[state].name.as_str()).into()),
            ("to", machine[edge.to].name.as_str().into()),
            ("transition", transition.name.as_str().into()),
            ("label", label.clone()),
        ])
    }))
}

fn rule(machine: &Machine, rule: &vsm_core::model::Rule) -> Json {
    let targets = Json::array(rule.targets.iter().map(|call| call.name(machine)));
    Json::object([
        ("name", rule.name.as_str().into()),
        ("doc", rule.doc.as_deref().into()),
        ("applies_to", targets),
    ])
}

fn effect(machine: &Machine, effect: &Effect) -> Json {
    let contract = effect.clauses.iter().map(|clause| {
        let (kind, condition) = match clause {
            Clause::Require { condition, .. } => ("require", condition),
            Clause::Needs(claim) => ("needs", &claim.condition),
            Clause::Spends(_, claim) => ("spends", &claim.condition),
        };
        Json::object([("kind", kind.into()), ("condition", quote(machine, condition.span).into())])
    });
    Json::object([
        ("name", effect.name.as_str().into()),
        ("doc", effect.doc.as_deref().into()),
        ("parameters", fields(effect.parameters.iter().map(|each| &each.field))),
        ("contract", Json::array(contract)),
    ])
}

fn run(run: &Run) -> Json {
    Json::array(run.steps.iter().map(|step| {
        Json::object([
            ("call", step.call.as_deref().into()),
            ("instance", step.instance.as_deref().into()),
            ("outcome", step.outcome.as_str().into()),
            ("from", step.from.as_deref().into()),
            ("to", step.to.as_deref().into()),
            ("message", step.message.as_deref().into()),
        ])
    }))
}

fn fields<'f>(fields: impl IntoIterator<Item = &'f Field>) -> Json {
    Json::array(fields.into_iter().map(|field| {
        Json::object([("name", field.name.as_str().into()), ("type", field.ty.to_string().into())])
    }))
}

fn codes_at(span: Span, problems: &[Problem]) -> Json {
    Json::array(problems.iter().filter(|problem| problem.span == span).map(|problem| problem.code))
}
