//! Transitions, effects and properties, with their rules quoted from the source.

use serde_json::{Value, json};
use vsm_core::footprint::DataFlow;
use vsm_core::model::{
    Clause, Effect, Expr, ExprKind, Query, Stmt, StmtKind, Target, Template, TemplatePart, Transition,
    TransitionId,
};
use vsm_core::time::format_duration;
use vsm_core::{Machine, show};

use super::{merged, types};

const WITHHELD: &str = "(depends on hidden data)";

/// Quotes what reads no hidden data, and gathers the constants and functions that the quotes name.
struct Quoter<'m> {
    machine: &'m Machine,
    flow: DataFlow,
    definitions: Vec<String>,
}

pub(super) fn transition(machine: &Machine, id: TransitionId) -> Value {
    let (transition, mut quoter) = (&machine[id], Quoter::new(machine));
    let parameters = transition.parameters.iter().map(|parameter| {
        merged(
            types::field(&parameter.field),
            json!({"in": parameter.choices.as_ref().map(|it| quoter.quote(it))}),
        )
    });
    let parameters: Vec<_> = parameters.collect();
    let needs: Vec<_> = transition.needs.iter().map(|it| quoter.quote(&it.condition)).collect();
    let mut rules = Rules::default();
    quoter.block(&transition.body, &[], &mut rules);
    let targets = transition.targets.iter().map(|target| match target {
        Target::State(state) => machine[*state].name.as_str(),
        Target::Stay => "self",
    });
    merged(
        json!({"transition": transition.json_name}),
        json!({
            "about": transition.doc.as_deref().map(str::trim),
            "from": transition.sources.iter().map(|&state| &machine[state].name).collect::<Vec<_>>(),
            "to": targets.collect::<Vec<_>>(),
            "by": machine.role_names(&transition.roles),
            "after": transition.after.map(|delay| format_duration(delay.into())),
            "url": transition.url.as_ref().map(|url| quoter.template(url)),
            "parameters": parameters, "needs": needs, "lets": rules.lets, "guards": rules.guards,
            "confirms": rules.confirms, "establishes": rules.establishes, "effects": rules.effects,
            "reply": transition.reply.as_ref().map(ToString::to_string),
            "where": quoter.definitions,
        }),
    )
}

pub(super) fn effect(machine: &Machine, effect: &Effect) -> Value {
    let mut quoter = Quoter::new(machine);
    merged(quoter.effect(effect), json!({"where": quoter.definitions}))
}

pub(super) fn query(query: &Query) -> Value {
    let (about, parameters) = (query.doc.as_deref().map(str::trim), types::fields(&query.parameters));
    merged(
        json!({"query": query.name}),
        json!({"about": about, "parameters": parameters, "result": query.result.to_string()}),
    )
}

/// What the property at `index` says.
pub(super) fn claim(machine: &Machine, index: usize) -> Value {
    let mut quoter = Quoter::new(machine);
    if let Some(predicate) = machine.predicates.iter().find(|it| it.property.index() == index) {
        let states = predicate.states.iter().flatten().map(|&state| &machine[state].name);
        let about = predicate.doc.as_deref().map(str::trim);
        return json!({"about": about, "in": states.collect::<Vec<_>>(), "claim": quoter.quote(&predicate.condition)});
    }
    if let Some(claim) = machine.liveness.iter().find(|it| it.property.index() == index) {
        let states: Vec<_> = claim.states.iter().flatten().map(|&state| &machine[state].name).collect();
        let assumed: Vec<_> = claim.assumed.iter().map(|&id| &machine[id].json_name).collect();
        let about = claim.doc.as_deref().map(str::trim);
        return json!({"about": about, "in": states, "claim": quoter.quote(&claim.condition), "assuming": assumed});
    }
    let mut obligations: Vec<_> = machine.transitions.iter().flat_map(|it| &it.needs).collect();
    obligations.extend(machine.effects.iter().flat_map(|it| &it.clauses).filter_map(|clause| match clause {
        Clause::Needs(obligation) | Clause::Spends(_, obligation) => Some(obligation),
        Clause::Require { .. } => None,
    }));
    let obligation = obligations.into_iter().find(|it| it.property.index() == index);
    json!({"claim": obligation.map(|it| quoter.quote(&it.condition))})
}

/// `by agent or user`, or `after 48h`.
pub(super) fn taker(machine: &Machine, transition: &Transition) -> String {
    match transition.after {
        Some(delay) => format!("after {}", format_duration(delay.into())),
        None => format!("by {}", machine.role_names(&transition.roles).join(" or ")),
    }
}

#[derive(Default)]
struct Rules {
    lets: Vec<String>,
    guards: Vec<Value>,
    confirms: Vec<Value>,
    establishes: Vec<Value>,
    effects: Vec<Value>,
}

impl<'m> Quoter<'m> {
    fn new(machine: &'m Machine) -> Self {
        Self { machine, flow: DataFlow::default(), definitions: Vec::new() }
    }

    /// `within` has the conditions under which the block is reached.
    fn block(&mut self, block: &[Stmt], within: &[String], rules: &mut Rules) {
        let when = |rule: Value| merged(rule, json!({"when": within}));
        let nested = |condition: String| [within, &[condition]].concat();
        for stmt in block {
            let inputs = self.flow.reads(self.machine, stmt.expressions());
            let is_hidden = inputs.reads_hidden(self.machine);
            self.flow.assign(stmt, &inputs);
            match &stmt.kind {
                StmtKind::Let(local, value) if !is_hidden => {
                    rules.lets.push(format!("{} = {}", self.machine[*local].name, self.quote(value)));
                }
                StmtKind::Require { condition, message } => {
                    rules.guards.push(when(self.guard(condition, message)))
                }
                StmtKind::LetElse { value, .. } => {
                    self.quote(value);
                    let rule =
                        if is_hidden { WITHHELD.to_owned() } else { self.machine.sources.quote(stmt.span) };
                    rules.guards.push(when(json!({"require": rule})));
                }
                StmtKind::Confirm(role, text) => {
                    let mut confirm = json!({"text": self.template(text)});
                    if let Some(role) = self.machine.confirmer_name(*role) {
                        confirm["by"] = role.into();
                    }
                    rules.confirms.push(when(confirm));
                }
                StmtKind::Establish(prop, _) => {
                    rules.establishes.push(when(json!({"prop": self.machine[*prop].name})))
                }
                StmtKind::Run { effect, .. } => rules.effects.push(when(self.effect(&self.machine[*effect]))),
                StmtKind::If(condition, then, otherwise) => {
                    let condition = self.quote(condition);
                    self.block(then, &nested(condition.clone()), rules);
                    self.block(otherwise, &nested(format!("!({condition})")), rules);
                }
                StmtKind::Match(subject, arms) => {
                    let case = nested(format!("in one case of {}", self.quote(subject)));
                    arms.iter().for_each(|arm| self.block(&arm.body, &case, rules));
                }
                StmtKind::For(local, collection, body) => {
                    let each =
                        format!("for each {} in {}", self.machine[*local].name, self.quote(collection));
                    self.block(body, &nested(each), rules);
                }
                _ => {}
            }
        }
    }

    fn effect(&mut self, effect: &Effect) -> Value {
        let clauses = effect.clauses.iter().map(|clause| match clause {
            Clause::Require { condition, message } => self.guard(condition, message),
            Clause::Needs(obligation) => json!({"needs": self.quote(&obligation.condition)}),
            Clause::Spends(_, obligation) => json!({"spends": self.quote(&obligation.condition)}),
        });
        merged(
            json!({"effect": effect.name}),
            json!({
                "about": effect.doc.as_deref().map(str::trim),
                "parameters": types::fields(effect.parameters.iter().map(|it| &it.field)),
                "result": effect.result.as_ref().map(ToString::to_string),
                "contract": clauses.collect::<Vec<_>>(),
            }),
        )
    }

    /// Where the author gave no message, the compiler's quotes the condition.
    fn guard(&mut self, condition: &Expr, message: &Template) -> Value {
        let message = (!self.is_hidden(condition)).then(|| self.template(message));
        merged(json!({"require": self.quote(condition)}), json!({"else": message}))
    }

    fn template(&mut self, template: &Template) -> String {
        let parts = template.parts.iter().map(|part| match part {
            TemplatePart::Text(text) => text.clone(),
            TemplatePart::Value(expr) => format!("{{{}}}", self.quote(expr)),
        });
        parts.collect()
    }

    fn quote(&mut self, expr: &Expr) -> String {
        if self.is_hidden(expr) {
            return WITHHELD.to_owned();
        }
        let machine = self.machine;
        expr.walk(&mut |part| {
            let definition = match part.kind {
                ExprKind::Constant(id) => {
                    format!("{} = {}", machine[id].name, show::literal(&machine[id].value, &machine[id].ty))
                }
                ExprKind::Call(id, _) => {
                    let names: Vec<_> =
                        machine[id].parameters.iter().map(|&it| machine[it].name.as_str()).collect();
                    format!(
                        "{}({}) = {}",
                        machine[id].name,
                        names.join(", "),
                        machine.sources.quote(machine[id].body.span)
                    )
                }
                _ => return,
            };
            if !self.definitions.contains(&definition) {
                self.definitions.push(definition);
                if let ExprKind::Call(id, _) = part.kind {
                    self.quote(&machine[id].body);
                }
            }
        });
        machine.sources.quote(expr.span)
    }

    fn is_hidden(&self, expr: &Expr) -> bool {
        self.flow.reads(self.machine, [expr]).reads_hidden(self.machine)
    }
}
