//! The gate's tools, and what each says about itself.

use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use serde_json::Value;
use vsm_bindings::mcp::whole;
use vsm_core::model::{Stmt, StmtKind, Target, Transition, TransitionId};
use vsm_core::{Json, Machine};
use vsm_engine::engine::{Acting, Caller};

use super::{arguments, narrowing};
use crate::mcp::catalogue::{self, fixed_prompt, parameters_schema};
use crate::old_form;
use crate::pins::{self, Pin, PinError};

/// A machine's transitions as tools. One with a pin looks like the server's own.
pub struct Tools {
    /// One for each transition.
    pins: Vec<Option<Pin>>,
    pub(super) instructions: Option<String>,
}

impl Tools {
    /// Reads the pins beside the machine's files.
    pub fn load(machine: &Machine) -> Result<Self, PinError> {
        let pins = pins::of_machine(machine)?;
        if let Some(mark) = old_form::mark(machine, &pins) {
            let (machine, advice) = (machine.name.clone(), whole::upgrade_advice(machine));
            return Err(PinError::OldForm { machine, mark, advice });
        }
        let is_bare =
            |it: &Transition| it.doc.is_none() && it.reply.as_ref().is_some_and(whole::is_whole_result);
        if pins.is_empty() && machine.transitions.iter().any(is_bare) {
            tracing::warn!(
                "`{}` has no `.pins.json` beside its files, so its tools lack the server's descriptions",
                machine.name
            );
        }
        Ok(Self {
            instructions: pins::instructions(machine)?,
            pins: machine.transitions.iter().map(|it| pins::find(&pins, machine, it).cloned()).collect(),
        })
    }

    pub fn list(&self, machine: &Machine, caller: &Caller, styles: &[&str]) -> Vec<Tool> {
        callable(machine, caller).map(|(id, acting)| self.describe(machine, id, acting, styles)).collect()
    }

    pub fn find<'m>(
        &self,
        machine: &'m Machine,
        caller: &'m Caller,
        name: &str,
    ) -> Option<(TransitionId, Acting<'m>)> {
        callable(machine, caller).find(|(id, _)| self.name(machine, *id) == name)
    }

    /// The part of the agent's arguments that the machine reads, or why the call is refused.
    pub fn arguments(
        &self,
        machine: &Machine,
        (id, acting): (TransitionId, Acting<'_>),
        sent: &Json,
    ) -> Result<Json, String> {
        match self.pin(id).filter(|_| acting != Acting::ForPerson) {
            Some(pin) => arguments::for_machine(sent, &machine[id], pin),
            None => Ok(sent.clone()),
        }
    }

    pub(super) fn pin(&self, id: TransitionId) -> Option<&Pin> {
        self.pins.get(id.index())?.as_ref()
    }

    fn name<'a>(&'a self, machine: &'a Machine, id: TransitionId) -> &'a str {
        match self.pin(id).filter(|pin| pin.names(&machine[id])) {
            Some(pin) => &pin.definition.name,
            None => &machine[id].json_name,
        }
    }

    fn describe(&self, machine: &Machine, id: TransitionId, acting: Acting<'_>, styles: &[&str]) -> Tool {
        let (transition, pin) = (&machine[id], self.pin(id));
        let input = match pin.filter(|_| acting != Acting::ForPerson) {
            Some(pin) => narrowing::input_schema(machine, transition, pin, styles),
            None => {
                let mut input = parameters_schema(machine, id, None, acting, styles);
                drop_nulls(&mut input);
                input
            }
        };
        let pinned = pin.map(|pin| &pin.definition);
        let doc = pins::description(transition, pin).map(str::to_owned);
        let lines: Vec<_> = doc.into_iter().chain(fixed_prompt(&transition.prompts, styles)).collect();
        let description = (!lines.is_empty()).then(|| lines.join("\n").into());

        let mut tool = Tool::new_with_raw(self.name(machine, id).to_owned(), description, input);
        tool.title = pinned.and_then(|pinned| pinned.title.clone());
        tool.icons = pinned.and_then(|pinned| pinned.icons.clone());
        tool.meta = pinned.and_then(|pinned| pinned.meta.clone());
        // A client checks results against it, so it is shown only where they are the server's own.
        let passed = vsm_engine::engine::passed_call(machine, id).map(vsm_bindings::mcp::pinned::bare_name);
        let is_whole = transition.reply.as_ref().is_some_and(whole::is_whole_result);
        let own = pin.filter(|pin| is_whole && passed == Some(&pin.name));
        tool.output_schema = own.and_then(|pin| pin.definition.output_schema.clone());
        tool.annotations = match pin.filter(|pin| !pin.reconstructed) {
            Some(pin) => pin.definition.annotations.clone(),
            None => Some(
                ToolAnnotations::new()
                    .read_only(only_reads(transition))
                    .destructive(transition.runs_effect()),
            ),
        };
        // The author has found that the tool acts, whatever the server says.
        if let Some(hints) = tool.annotations.as_mut().filter(|_| transition.runs_effect()) {
            hints.read_only_hint = hints.read_only_hint.map(|_| false);
        }
        tool
    }
}

fn callable<'m>(
    machine: &'m Machine,
    caller: &'m Caller,
) -> impl Iterator<Item = (TransitionId, Acting<'m>)> {
    catalogue::callable(machine, caller).filter(|(id, _)| *id != TransitionId::START)
}

/// An `Option` is shown as optional and no more, since some clients refuse a schema with two types.
fn drop_nulls(schema: &mut JsonObject) {
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        for property in properties.values_mut().filter_map(Value::as_object_mut) {
            narrowing::drop_null(property);
            drop_nulls(property);
        }
    }
    if let Some(Value::Object(items)) = schema.get_mut("items") {
        drop_nulls(items);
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
