//! The gate's tools, and what each says about itself.

use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use serde_json::Value;
use vsm_core::Machine;
use vsm_core::model::{Stmt, StmtKind, Target, Transition, TransitionId};

use super::spelling;
use crate::engine::{Acting, Caller};
use crate::mcp::catalogue::{acting, fixed_prompt, parameters_schema};

/// A line of a doc comment that begins so holds keywords for the schema, which say what the type cannot.
pub(crate) const KEYWORDS: &str = "JSON Schema: ";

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
    apply_keywords(&mut input);
    if let Some(Value::Object(properties)) = input.get_mut("properties") {
        let spelt = std::mem::take(properties).into_iter();
        properties.extend(spelt.map(|(name, schema)| (spelling::of_argument(&name).to_owned(), schema)));
    }
    for name in input.get_mut("required").and_then(Value::as_array_mut).into_iter().flatten() {
        *name = spelling::of_argument(name.as_str().unwrap_or_default()).into();
    }
    let doc = transition.doc.iter().map(|doc| doc.trim().to_owned());
    let description = doc.chain(fixed_prompt(&transition.prompts, styles)).collect::<Vec<_>>().join("\n");
    let description = (!description.is_empty()).then(|| description.into());
    let annotations =
        ToolAnnotations::new().read_only(only_reads(transition)).destructive(transition.runs_effect());
    Tool::new_with_raw(spelling::of_tool(&transition.json_name).to_owned(), description, input)
        .with_annotations(annotations)
}

/// They only inform the agent: it is the type that a call is held to, so what the type says stays.
fn apply_keywords(schema: &mut JsonObject) {
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        properties.values_mut().filter_map(Value::as_object_mut).for_each(apply_keywords);
    }
    if let Some(Value::Object(items)) = schema.get_mut("items") {
        apply_keywords(items);
    }
    let Some(description) = schema.get("description").and_then(Value::as_str) else { return };
    let (mut prose, mut keywords) = (Vec::new(), JsonObject::new());
    for line in description.lines() {
        match line.strip_prefix(KEYWORDS).and_then(|json| serde_json::from_str::<JsonObject>(json).ok()) {
            Some(given) => keywords.extend(given),
            None => prose.push(line),
        }
    }
    match prose.join("\n") {
        prose if prose.is_empty() => schema.shift_remove("description"),
        prose => schema.insert("description".to_owned(), prose.into()),
    };
    // Only `Json` has no type. There, a null default means no more than that it may be left out.
    if !schema.contains_key("type") && schema.get("default").is_some_and(Value::is_null) {
        schema.shift_remove("default");
    }
    for (keyword, value) in keywords {
        schema.entry(keyword).or_insert(value);
    }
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
