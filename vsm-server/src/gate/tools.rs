//! The gate's tools, and what each says about itself.

use rmcp::model::{Tool, ToolAnnotations};
use serde_json::Value;
use vsm_core::Machine;
use vsm_core::model::{Stmt, StmtKind, Target, Transition, TransitionId};

use super::{keywords, spelling};
use crate::mcp::catalogue::{acting, fixed_prompt, parameters_schema};
use vsm_bindings::mcp::arguments::OTHERS;
use vsm_engine::engine::{Acting, Caller};

pub(super) fn callable<'m>(
    machine: &'m Machine,
    caller: &'m Caller,
) -> impl Iterator<Item = (TransitionId, Acting<'m>)> {
    let steps =
        machine.transition_ids().filter(|&id| id != TransitionId::START && machine[id].after.is_none());
    steps.filter_map(|id| Some((id, acting(caller, machine, id)?)))
}

pub(super) fn describe(machine: &Machine, id: TransitionId, acting: Acting<'_>, styles: &[&str]) -> Tool {
    let transition = &machine[id];
    let mut input = parameters_schema(machine, id, acting, styles);
    keywords::apply(&mut input);
    if input.get("properties").is_some_and(|properties| properties.get(OTHERS).is_some()) {
        input.insert("additionalProperties".to_owned(), true.into());
    }
    if let Some(Value::Object(properties)) = input.get_mut("properties") {
        let spelt = std::mem::take(properties).into_iter().filter(|(name, _)| !spelling::is_gathered(name));
        properties.extend(spelt.map(|(name, schema)| (spelling::of_argument(&name).to_owned(), schema)));
    }
    for name in input.get_mut("required").and_then(Value::as_array_mut).into_iter().flatten() {
        *name = spelling::of_argument(name.as_str().unwrap_or_default()).into();
    }
    let (title, doc) = keywords::titled(transition.doc.as_deref().unwrap_or_default());
    let doc = (!doc.is_empty()).then(|| doc.to_owned()).into_iter();
    let description = doc.chain(fixed_prompt(&transition.prompts, styles)).collect::<Vec<_>>().join("\n");
    let description = (!description.is_empty()).then(|| description.into());
    let annotations =
        ToolAnnotations::new().read_only(only_reads(transition)).destructive(transition.runs_effect());
    let mut tool =
        Tool::new_with_raw(spelling::of_tool(&transition.json_name).to_owned(), description, input);
    tool.title = title.map(str::to_owned);
    tool.with_annotations(annotations)
}

/// A client may call such a tool unasked, so it must leave both the world and the instance as they are.
fn only_reads(transition: &Transition) -> bool {
    let mut changes = transition.targets.iter().any(|target| *target != Target::Stay);
    Stmt::walk(&transition.body, &mut |stmt| {
        changes |= matches!(
            stmt.kind,
            StmtKind::Run { .. } | StmtKind::Change(..) | StmtKind::Establish(..) | StmtKind::Revoke(_)
        );
    });
    !changes
}
