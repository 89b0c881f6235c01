//! From a draft to the values, or to the next form.

use super::parts::{Part, Walk};
use super::{Draft, Form, Input, label};
use crate::eval::{self, Answers, Call, Configuration};
use crate::json::{Secrets, fields_to_json};
use crate::model::{Expr, ExprKind, LocalId, Parameter, Prompt, QueryId, TransitionId};
use crate::types::Field;
use crate::{Json, Machine, Type, Value};

/// Words and lays out the forms for one audience.
#[derive(Clone, Copy)]
pub struct Surveyor<'s> {
    pub machine: &'s Machine,
    pub configuration: Option<&'s Configuration>,
    /// The styles of prompt, the most wanted first.
    pub styles: &'s [&'s str],
    /// Whether the answers can hold objects and arrays, as a model's can. Each value is then one field.
    pub takes_nested: bool,
}

/// What it takes to get further.
#[derive(Debug)]
pub enum Need {
    Form(Form),
    /// The answer to a query, which some choices depend on.
    Query(QueryId, Vec<Value>),
    /// A parameter has no choices, whatever else is answered.
    Impossible(String),
}

/// A rule beside those of the type. Its error is shown to whoever answers.
pub type Check<'c> = dyn Fn(&Value) -> Result<(), String> + Sync + 'c;

impl Surveyor<'_> {
    /// The arguments of `call`, with any secrets exposed. `call` itself has none yet.
    ///
    /// A parameter whose choices or wording depend on another waits for a later round. Secrets wait for
    /// the last, so that they never have to be kept.
    pub fn arguments(&self, call: &Call, answers: &Answers, draft: &mut Draft) -> Result<Json, Need> {
        let transition = &self.machine[call.transition];
        let mut walk = Walk::new(*self, draft);
        let (mut values, mut open) = (Vec::new(), Vec::new());
        for parameter in &transition.parameters {
            let value = if self.waits_for(parameter, &open) {
                walk.has_later_rounds = true;
                None
            } else {
                let mut part = walk.part_for(&parameter.field, None);
                if let Some(choices) = &parameter.choices {
                    let found = eval::choices(
                        self.machine,
                        self.configuration,
                        (call, answers),
                        &walk.bound,
                        choices,
                    );
                    let found = found.map_err(|(id, arguments)| Need::Query(id, arguments))?;
                    part.choices = found.map(|all| walk.titled(all, &parameter.field.ty));
                }
                if part.choices.as_ref().is_some_and(Vec::is_empty) {
                    let problem = format!("there is no `{}` to choose at present", parameter.field.json_name);
                    let all: Vec<_> = walk.bound.iter().map(|(local, _)| *local).collect();
                    let is_their_doing =
                        parameter.choices.as_ref().is_some_and(|choices| reads(choices, &all));
                    if !is_their_doing || !draft.was_asked("") {
                        return Err(Need::Impossible(problem));
                    }
                    draft.reopen(problem);
                    return self.arguments(call, answers, draft);
                }
                if parameter.field.ty.as_number().is_some() {
                    let narrowed = eval::narrowed(self.machine, self.configuration, transition, &walk.bound);
                    part.bounds = narrowed.get(&parameter.local).copied();
                }
                walk.value(&part)
            };
            match (&value, parameter.field.ty.base()) {
                (_, Type::Secret) => {}
                (Some(value), _) => walk.bound.push((parameter.local, value.clone())),
                (None, _) => open.push(parameter.local),
            }
            values.push(value);
        }
        let Some(values) = values.into_iter().collect::<Option<Vec<_>>>() else {
            if walk.has_later_rounds {
                walk.fields.retain(|field| !matches!(field.input, Input::Secret));
            }
            return Err(Need::Form(walk.into_form(self.invitation(call.transition))));
        };
        Ok(fields_to_json(transition.parameters.iter().map(|it| &it.field), &values, Secrets::Expose))
    }

    /// One value that belongs to no transition. The fields of a struct go by their bare names.
    pub fn value(
        &self,
        field: &Field,
        choices: Option<&[(Value, String)]>,
        check: &Check<'_>,
        draft: &mut Draft,
    ) -> Result<Value, Form> {
        let mut walk = Walk::new(*self, draft);
        let mut part = Part { choices: choices.map(<[_]>::to_vec), ..walk.part_for(field, None) };
        let message =
            self.wording(&field.prompts).or_else(|| field.doc.clone()).unwrap_or(part.title.clone());
        if matches!(field.ty.base(), Type::Struct(_)) && choices.is_none() {
            (part.name, part.title) = Default::default();
        }
        let value = walk.value(&part).and_then(|value| match check(&value) {
            Ok(()) => Some(value),
            Err(problem) => {
                walk.draft.reopen(problem);
                walk.value(&part).and(None)
            }
        });
        value.ok_or_else(|| walk.into_form(message))
    }

    /// What a transition is, for whoever is asked to take it.
    pub fn invitation(&self, id: TransitionId) -> String {
        let transition = &self.machine[id];
        let written = self.wording(&transition.prompts).or_else(|| transition.doc.clone());
        written
            .map(|text| text.trim().to_owned())
            .unwrap_or_else(|| format!("{}: {}", self.machine.name, label(&transition.name).to_lowercase()))
    }

    pub fn wording(&self, prompts: &[Prompt]) -> Option<String> {
        eval::wording(self.machine, self.configuration, &[], eval::styled(prompts, self.styles)?)
    }

    fn waits_for(&self, parameter: &Parameter, open: &[LocalId]) -> bool {
        let worded =
            eval::styled(&parameter.field.prompts, self.styles).into_iter().flat_map(|it| it.values());
        worded.chain(&parameter.choices).any(|expr| reads(expr, open))
    }
}

fn reads(expr: &Expr, locals: &[LocalId]) -> bool {
    let mut found = false;
    expr.walk(&mut |part| found |= matches!(part.kind, ExprKind::Local(local) if locals.contains(&local)));
    found
}
