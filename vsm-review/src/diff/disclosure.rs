//! Whether the new version may show data that the old one hid. Replies are compared by the solver.

use std::collections::BTreeSet;

use vsm_core::model::{Clause, Expr, ExprKind, LocalId, Prompt, Stmt, StmtKind};
use vsm_core::types::Field;
use vsm_core::{Machine, Type};

use super::items::essence;
use super::rules::{pair_fields, pair_parts};
use super::{Judgement, Shift};

/// What one item puts before an agent or a person.
#[derive(Default)]
struct Exposure<'m> {
    shown: Vec<&'m Expr>,
    /// The caller knows these already.
    parameters: Vec<LocalId>,
    /// Whether any other local may hold something hidden.
    has_hidden_locals: bool,
}

pub fn judge(old: &Machine, new: &Machine, item: (&str, &str), judgement: &mut Judgement) {
    let is_hiding = all_data(old).any(|field| field.is_hidden);
    let is_new = |name: &str, judgement: &mut Judgement| {
        if is_hiding {
            judgement
                .note(Shift::Unknown, format!("`{name}` is new and in sight, and may hold what is hidden."));
        }
    };
    let before = held(old, item);
    for field in held(new, item) {
        match before.iter().find(|before| before.name == field.name) {
            Some(before) if before.is_hidden && !field.is_hidden => {
                judgement.note(Shift::Looser, format!("`{}` is no longer hidden.", field.name));
            }
            Some(before) if !before.is_hidden && field.is_hidden => {
                judgement.note(Shift::Stricter, format!("`{}` is now hidden.", field.name));
            }
            _ if field.is_hidden => {}
            Some(before) => pair_parts(&before.ty, &field.ty, &mut |before, part| {
                if before.is_none() {
                    is_new(&part.name, judgement);
                }
            }),
            None => is_new(&field.name, judgement),
        }
    }
    if item.0 == "prop" {
        match [old, new].map(|machine| machine.props.iter().find(|prop| prop.name == item.1)) {
            [Some(before), Some(after)] => {
                pair_fields(&before.parameters, &after.parameters, &mut |before, part| {
                    if before.is_none() {
                        is_new(&part.name, judgement);
                    }
                })
            }
            [None, Some(after)] => is_new(&after.name, judgement),
            _ => {}
        }
    }

    let known: BTreeSet<_> = Exposure::of(old, item).shown.iter().map(|expr| text(old, expr)).collect();
    let exposure = Exposure::of(new, item);
    let shows_more = |expr: &&Expr| {
        let (mut is_hidden, mut is_indirect) = (reads_hidden(new, expr), false);
        expr.walk(&mut |part| match part.kind {
            ExprKind::Local(id) if exposure.has_hidden_locals && !exposure.parameters.contains(&id) => {
                (is_hidden, is_indirect) = (true, true);
            }
            ExprKind::Call(..) | ExprKind::Constant(_) => is_indirect = true,
            _ => {}
        });
        is_hidden && (is_indirect || !known.contains(&text(new, expr)))
    };
    if is_hiding && exposure.shown.iter().any(shows_more) {
        judgement.note(Shift::Unknown, "A message, prompt, address or choice in it may show hidden data.");
    }
}

fn text<'m>(machine: &'m Machine, expr: &Expr) -> Vec<&'m str> {
    essence(machine.sources.text(expr.span))
}

fn all_data(machine: &Machine) -> impl Iterator<Item = &Field> {
    let fields = machine.states.iter().flat_map(|state| &state.fields).map(|shared| &shared.field);
    machine.variables.iter().map(|variable| &variable.field).chain(fields)
}

/// The data that a variable or state declares.
fn held<'m>(machine: &'m Machine, (kind, name): (&str, &str)) -> Vec<&'m Field> {
    match kind {
        "var" => machine
            .variables
            .iter()
            .map(|variable| &variable.field)
            .filter(|field| field.name == name)
            .collect(),
        "state" => {
            let fields = machine.state_named(name).into_iter().flat_map(|state| &machine[state].fields);
            fields.map(|shared| &shared.field).collect()
        }
        _ => Vec::new(),
    }
}

fn reads_hidden(machine: &Machine, expr: &Expr) -> bool {
    let (mut pending, mut called, mut found) = (vec![expr], BTreeSet::new(), false);
    while let Some(expr) = pending.pop() {
        expr.walk(&mut |part| match part.kind {
            ExprKind::Variable(id) => found |= machine[id].field.is_hidden,
            ExprKind::Field(id) => {
                let mut fields = machine.states.iter().flat_map(|state| &state.fields);
                found |= fields.any(|shared| shared.id == id && shared.field.is_hidden);
            }
            ExprKind::Call(id, _) if called.insert(id) => pending.push(&machine[id].body),
            _ => {}
        });
    }
    found
}

impl<'m> Exposure<'m> {
    fn of(machine: &'m Machine, item @ (kind, name): (&str, &str)) -> Self {
        let mut exposure = Self::default();
        held(machine, item).into_iter().for_each(|field| exposure.add(&field.prompts));
        match kind {
            "state" => {
                machine.state_named(name).into_iter().for_each(|id| exposure.add(&machine[id].prompts))
            }
            "type" => machine.types.iter().for_each(|ty| exposure.add_type(ty, name)),
            "effect" => {
                exposure.has_hidden_locals = true;
                for clause in
                    machine.effects.iter().filter(|each| each.name == name).flat_map(|each| &each.clauses)
                {
                    if let Clause::Require { message, .. } = clause {
                        exposure.shown.extend(message.values());
                    }
                }
            }
            "transition" => {
                for transition in machine.transitions.iter().filter(|each| each.name == name) {
                    exposure.add(&transition.prompts);
                    exposure.shown.extend(transition.url.iter().flat_map(|url| url.values()));
                    for parameter in &transition.parameters {
                        exposure.add(&parameter.field.prompts);
                        exposure.shown.extend(&parameter.choices);
                        exposure.parameters.push(parameter.local);
                    }
                    Stmt::walk(&transition.body, &mut |stmt| exposure.add_statement(machine, stmt));
                }
            }
            _ => {}
        }
        exposure
    }

    fn add(&mut self, prompts: &'m [Prompt]) {
        self.shown.extend(prompts.iter().flat_map(|prompt| prompt.text.values()));
    }

    fn add_type(&mut self, ty: &'m Type, name: &str) {
        match ty {
            Type::Struct(declared) if declared.name == name => {
                declared.fields.iter().for_each(|field| self.add(&field.prompts));
            }
            Type::Enum(declared) if declared.name == name => {
                for variant in &declared.variants {
                    self.add(&variant.prompts);
                    variant.fields.iter().for_each(|field| self.add(&field.prompts));
                }
            }
            _ => {}
        }
    }

    fn add_statement(&mut self, machine: &Machine, stmt: &'m Stmt) {
        self.has_hidden_locals |= stmt.expressions().iter().any(|expr| reads_hidden(machine, expr));
        if let StmtKind::Require { message, .. }
        | StmtKind::LetElse { message, .. }
        | StmtKind::Confirm(message) = &stmt.kind
        {
            self.shown.extend(message.values());
        }
    }
}
