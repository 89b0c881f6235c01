//! What an effect's outcome means for its step.

use std::sync::Arc;

use vsm_core::eval::{self, Refusal, RefusalCode};
use vsm_core::model::{Stmt, StmtKind, TransitionId};
use vsm_core::script::Step;
use vsm_core::types::{Field, TextFormat, TextType};
use vsm_core::{Json, Machine, Type, Value};

use super::collections::MissingKey;
use super::completion::EffectOutcome;
use super::disclosure::only_replies_with;
use super::hosting::{FailureKind, HostFailure};
use super::instance::{Instance, PendingEffect};
use crate::host::result_type;

pub(super) enum Consequence<'o> {
    /// The evaluator has run the step to its end. A failure here counts as the host's rejection.
    Played(Step, eval::Outcome, Option<&'o HostFailure>),
    /// The outcome is unknown, and the binding counts that as done or it makes no difference, so the step was run as a success.
    Assumed(Step, eval::Outcome, &'o HostFailure),
    NotSent(&'o HostFailure),
    /// The outcome is unknown, but no data depends on it, so a gate hands the failure on to its caller.
    HandedOn(&'o HostFailure),
    /// The outcome is unknown, and an operator must settle it.
    Doubt(&'o HostFailure),
    /// It happened, but the step cannot be committed, because it breaks a property that was not proved.
    Stuck(eval::Outcome),
}

impl<'o> Consequence<'o> {
    pub fn of(
        instance: &Instance,
        effect: &PendingEffect,
        id: TransitionId,
        outcome: &'o EffectOutcome,
    ) -> Result<Self, MissingKey> {
        let machine = instance.machine();
        let play = |answer| -> Result<_, MissingKey> {
            let Some(step) = effect.step_with(Some(answer)) else { return Ok(None) };
            let played = step.play_partial(machine, Some(&instance.configuration), 0, None)?;
            Ok(Some((step, instance.judge_for_others(played))))
        };
        let failure = match outcome {
            Ok(result) => {
                let lost = Refusal::new(RefusalCode::InDoubt, "its step is lost");
                return Ok(match play(Ok(result.clone()))? {
                    Some((step, played @ eval::Outcome::Ok(_))) => Self::Played(step, played, None),
                    Some((_, played)) => Self::Stuck(played),
                    None => Self::Stuck(eval::Outcome::Refused(lost)),
                });
            }
            Err(failure) => failure,
        };
        let changes_data = instance.version.footprint(id).changes_data() && !effect.leaves_no_doubt(instance);
        let is_rejection =
            failure.kind == FailureKind::Rejected || (failure.kind == FailureKind::Failed && !changes_data);
        let played = if is_rejection {
            let error = failure.cause.quote.as_deref().unwrap_or(&failure.cause.summary);
            let error = error.chars().take(TextType::ANY.max).collect();
            play(Err(error))?.map(|(step, played)| Self::Played(step, played, Some(failure)))
        } else if failure.kind == FailureKind::NotSent {
            Some(Self::NotSent(failure))
        } else if !changes_data && effect.original.is_some() {
            Some(Self::HandedOn(failure))
        } else {
            let is_offered = effect.original.is_some() && machine[id].offers.is_some();
            let result = (effect.counts_unknown_as_done || is_offered)
                .then(|| stand_in_result(machine, id, &effect.name))
                .flatten();
            let played = result.map(|result| play(Ok(result))).transpose()?.flatten();
            // If the rules have noted all this before, the data is the same whether or not it happened.
            let counts = |after: &eval::Configuration| {
                let before = &instance.configuration;
                effect.counts_unknown_as_done
                    || (&after.variables, &after.props) == (&before.variables, &before.props)
            };
            let succeeded = played.filter(
                |(_, played)| matches!(played, eval::Outcome::Ok(commit) if counts(&commit.configuration)),
            );
            succeeded.map(|(step, played)| Self::Assumed(step, played, failure))
        };
        Ok(played.unwrap_or(Self::Doubt(failure)))
    }
}

/// A result with which to finish a step whose effect counts as done. Nobody is shown it. There is none if the step
/// keeps or tests the result, since made-up data would then be stored.
pub(super) fn stand_in_result(machine: &Machine, id: TransitionId, effect: &str) -> Option<Json> {
    let Some(ty) = result_type(machine, effect) else { return Some(Json::Null) };
    let mut statements = Vec::new();
    Stmt::walk(&machine[id].body, &mut |stmt| statements.push(stmt));
    let is_kept = |stmt: &&Stmt| match stmt.kind {
        StmtKind::Run { result: Some(local), .. } => !only_replies_with(&statements, local),
        _ => false,
    };
    least_value(ty).filter(|_| !statements.iter().any(is_kept)).map(|value| value.to_json(ty))
}

pub(crate) fn least_value(ty: &Type) -> Option<Value> {
    let all = |fields: &[Field]| fields.iter().map(|it| least_value(&it.ty)).collect::<Option<Vec<_>>>();
    Some(match ty.base() {
        Type::Bool => Value::Bool(false),
        Type::Number(number) => Value::Number(0.clamp(number.min, number.max)),
        Type::Text(text) => Value::text(match text.format {
            Some(TextFormat::Uuid | TextFormat::LowerCaseUuid) => uuid::Uuid::nil().to_string(),
            Some(TextFormat::Date) => "1970-01-01".to_owned(),
            Some(TextFormat::Email) => "unknown@example.com".to_owned(),
            Some(TextFormat::Url) => "https://example.com/".to_owned(),
            _ => "?".repeat(text.min),
        }),
        Type::Json => Value::Json(Arc::default()),
        Type::Option(_) => Value::NONE,
        Type::Enum(declared) => Value::Variant(0, all(&declared.variants.first()?.fields)?.into()),
        Type::Struct(declared) => Value::items(all(&declared.fields)?),
        Type::List { min: 0, .. } | Type::Set(_) => Value::items([]),
        Type::List { item, min, .. } => Value::items(vec![least_value(item)?; *min]),
        Type::Map { key, value } => Value::items(vec![least_value(value)?; key.key_count()?]),
        _ => return None,
    })
}
