//! Which tools there are, and what each says about itself.

use std::collections::HashMap;
use std::sync::Arc;

use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use serde_json::{Value, json};
use vsm_core::model::{Parameter, Prompt, Target, Template, TemplatePart, TransitionId};
use vsm_core::show::alternatives;
use vsm_core::{Machine, eval, schema};
use vsm_engine::engine::{Acting, Caller};

use super::Settings;
use super::definitions::{
    describe_tool, drive_tool, instance_schema, into_object, request_id_schema, revision_schema, status_tool,
};
use crate::pins::{self, Pin};

/// These serve all machines, so no transition's tool may take their names.
const OWN_TOOLS: [(&str, Route<'static>); 3] =
    [("vsm_status", Route::Status), ("vsm_drive", Route::Drive), ("vsm_describe", Route::Describe)];
const LONGEST_NAME: usize = 64;

pub(super) struct Catalogue {
    /// What the name of every tool begins with.
    prefix: String,
    style: Option<String>,
    machines: Vec<Arc<Machine>>,
    /// For each of `machines`.
    pins: Vec<Vec<Pin>>,
    steps: HashMap<String, (Arc<Machine>, TransitionId)>,
}

#[derive(Clone, Copy)]
pub(super) enum Route<'c> {
    Status,
    Drive,
    Describe,
    Step {
        machine: &'c Machine,
        transition: TransitionId,
    },
    /// It is named like a tool of this machine, and so may be a transition of an earlier version.
    Retired {
        machine: &'c Machine,
        call: &'c str,
    },
}

#[derive(Debug, thiserror::Error)]
pub enum CatalogueError {
    #[error(
        "{first} and {second} would both be the tool `{name}`\nhelp: give one another name, or a `#[rename]`"
    )]
    Collision { name: String, first: String, second: String },
    #[error(
        "the tool name `{0}` is longer than {LONGEST_NAME} characters, which some clients refuse\n\
         help: shorten the machine's name, or give the transition a `#[rename]`"
    )]
    TooLong(String),
    #[error(
        "the tool name `{0}` has characters that some clients refuse\n\
         help: keep to ASCII letters, digits, `_` and `-` in the machine's name and the transition's `#[rename]`"
    )]
    Unportable(String),
    #[error("the store is damaged: its sealing key is too short")]
    ShortKey,
}

impl Catalogue {
    pub(super) fn new<'m>(
        machines: impl Iterator<Item = &'m Arc<Machine>>,
        settings: &Settings,
    ) -> Result<Self, CatalogueError> {
        let prefix = settings.prefix.clone();
        OWN_TOOLS.iter().try_for_each(|(name, _)| check_name(&format!("{prefix}{name}")))?;
        let (machines, mut steps): (Vec<_>, HashMap<_, _>) = (machines.cloned().collect(), HashMap::new());
        let label =
            |machine: &Machine, id: TransitionId| format!("`{}` of `{}`", machine[id].name, machine.name);
        for machine in &machines {
            for id in machine.transition_ids().filter(|&id| machine[id].after.is_none()) {
                let name = tool_name(machine, id);
                check_name(&format!("{prefix}{name}"))?;
                let first = match steps.insert(name.clone(), (machine.clone(), id)) {
                    Some((other, other_id)) => label(&other, other_id),
                    None if OWN_TOOLS.iter().any(|(own, _)| *own == name) => "a tool of vsm's own".to_owned(),
                    None => continue,
                };
                return Err(CatalogueError::Collision { name, first, second: label(machine, id) });
            }
        }
        // Without a gate, pins only describe the tools, so an unreadable file does not stop the server.
        let pins = machines.iter().map(|machine| {
            pins::of_machine(machine).inspect_err(|error| tracing::warn!("{error}")).unwrap_or_default()
        });
        let pins: Vec<_> = pins.collect();
        Ok(Self { prefix, style: settings.style.clone(), machines, pins, steps })
    }

    pub(super) fn list(&self, caller: &Caller) -> Vec<Tool> {
        let styles = [self.style.as_deref().unwrap_or("agent"), "agent"];
        let mut tools = Vec::new();
        for (machine, pins) in self.machines.iter().zip(&self.pins) {
            for (id, acting) in callable(machine, caller) {
                let pin = pins::find(pins, machine, &machine[id]).filter(|_| id != TransitionId::START);
                tools.push(step_tool(machine, id, pin, acting, &styles));
            }
        }
        let names: Vec<_> = self.machines.iter().map(|machine| machine.name.as_str()).collect();
        if !names.is_empty() {
            tools.extend([status_tool(), drive_tool(&names)]);
        }
        tools.push(describe_tool());
        for tool in &mut tools {
            tool.name = format!("{}{}", self.prefix, tool.name).into();
        }
        tools
    }

    /// Whether some caller has a tool of this name.
    pub(super) fn has(&self, name: &str) -> bool {
        let is_own = |name| OWN_TOOLS.iter().any(|(own, _)| *own == name);
        name.strip_prefix(&self.prefix).is_some_and(|name| self.steps.contains_key(name) || is_own(name))
    }

    /// The full name of a transition's tool.
    pub(super) fn name_of(&self, machine: &Machine, id: TransitionId) -> String {
        self.prefix.clone() + &tool_name(machine, id)
    }

    pub(super) fn route<'c>(&'c self, name: &'c str, caller: &Caller) -> Option<Route<'c>> {
        let name = name.strip_prefix(&self.prefix)?;
        if let Some((_, route)) = OWN_TOOLS.iter().find(|(own, _)| *own == name) {
            return Some(*route);
        }
        match self.steps.get(name) {
            Some((machine, id)) if caller.acting(machine, *id).is_some() => {
                Some(Route::Step { machine, transition: *id })
            }
            _ => {
                let owners = self
                    .machines
                    .iter()
                    .filter_map(|machine| Some((machine, name.strip_prefix(&prefix(machine))?)));
                owners
                    .min_by_key(|(_, call)| call.len())
                    .map(|(machine, call)| Route::Retired { machine, call })
            }
        }
    }

    pub(super) fn instructions(&self) -> String {
        let outer = &self.prefix;
        let mut text = format!(
            "Each workflow here is a state machine. Its `start` tool gives an `instance`; pass that, and the \
             latest `revision`, to its other tools. Every result has the `state`, the `data`, and in `next` the calls \
             that can be made now and by whom; steps of other roles have to be waited for. A refused call changes \
             nothing, and its `message` says why. `{outer}vsm_drive` leads through a workflow one question at a time, \
             and sends the person to any link that they must open. `{outer}vsm_describe` explains any part of one."
        );
        for machine in &self.machines {
            let about = machine.doc.as_deref().map(|doc| format!(": {}", doc.trim())).unwrap_or_default();
            text.push_str(&format!("\n\n{} (tools `{outer}{}<call>`){about}", machine.name, prefix(machine)));
        }
        text
    }
}

/// The transitions that are tools for `caller`. A secret never comes as a tool's argument, not even from a caller
/// who is the person.
pub(crate) fn callable<'m>(
    machine: &'m Machine,
    caller: &'m Caller,
) -> impl Iterator<Item = (TransitionId, Acting<'m>)> {
    machine.transition_ids().filter(|&id| machine[id].after.is_none()).filter_map(|id| {
        let acting = caller.acting(machine, id)?;
        Some((id, if machine[id].takes_secret() { Acting::ForPerson } else { acting }))
    })
}

fn check_name(name: &str) -> Result<(), CatalogueError> {
    if name.len() > LONGEST_NAME {
        return Err(CatalogueError::TooLong(name.to_owned()));
    }
    let is_portable = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'));
    if is_portable { Ok(()) } else { Err(CatalogueError::Unportable(name.to_owned())) }
}

fn tool_name(machine: &Machine, id: TransitionId) -> String {
    prefix(machine) + &machine[id].json_name
}

/// `link_account_` for `LinkAccount`, and `http_proxy_` for `HTTPProxy`.
fn prefix(machine: &Machine) -> String {
    let letters: Vec<char> = machine.name.chars().collect();
    let mut prefix = String::new();
    for (index, letter) in letters.iter().enumerate() {
        let before =
            index.checked_sub(1).and_then(|index| letters.get(index)).filter(|before| **before != '_');
        let starts_word = letters.get(index + 1).is_some_and(|next| next.is_lowercase());
        if letter.is_uppercase() && before.is_some_and(|before| !before.is_uppercase() || starts_word) {
            prefix.push('_');
        }
        prefix.extend(letter.to_lowercase());
    }
    prefix + "_"
}

fn step_tool(
    machine: &Machine,
    id: TransitionId,
    pin: Option<&Pin>,
    acting: Acting<'_>,
    styles: &[&str],
) -> Tool {
    let transition = &machine[id];
    let mut input = parameters_schema(machine, id, pin, acting, styles);
    let mut envelope = vec![("request_id", request_id_schema(), false)];
    if id != TransitionId::START {
        let revision = ("revision", revision_schema(), transition.runs_effect());
        envelope.splice(..0, [("instance", instance_schema(), true), revision]);
    }
    if let Some(Value::Object(properties)) = input.get_mut("properties") {
        properties.extend(envelope.iter().map(|(name, schema, _)| ((*name).to_owned(), schema.clone())));
    }
    if let Some(Value::Array(required)) = input.get_mut("required") {
        required
            .extend(envelope.iter().filter(|(.., is_required)| *is_required).map(|(name, ..)| json!(name)));
    }
    let has_effect = transition.runs_effect();
    let annotations = ToolAnnotations::new().read_only(false).destructive(has_effect).open_world(has_effect);
    Tool::new(tool_name(machine, id), description(machine, id, pin, acting, styles), input)
        .with_annotations(annotations)
}

pub(crate) fn parameters_schema(
    machine: &Machine,
    id: TransitionId,
    pin: Option<&Pin>,
    acting: Acting<'_>,
    styles: &[&str],
) -> JsonObject {
    let parameters = if acting == Acting::ForPerson { &[][..] } else { &machine[id].parameters };
    let mut input = schema::of_fields(machine, parameters.iter().map(|parameter| &parameter.field));
    if let Some(Value::Object(properties)) = input.get_mut("properties") {
        for parameter in parameters {
            let field = &parameter.field;
            let mut described = schema::of_field(machine, field);
            schema::describe(&mut described, pin.and_then(|pin| pin.argument_description(field)));
            for note in parameter_notes(machine, parameter, styles).iter().rev() {
                schema::describe(&mut described, Some(note.as_str()));
            }
            properties.insert(field.json_name.clone(), described.into());
        }
    }
    into_object(input.into())
}

/// What an agent is told about a parameter beyond its doc comment: its prompt, and its choices.
pub(crate) fn parameter_notes(machine: &Machine, parameter: &Parameter, styles: &[&str]) -> Vec<String> {
    let choices =
        parameter.choices.as_ref().map(|it| format!("Must be in `{}`.", machine.sources.quote(it.span)));
    fixed_prompt(&parameter.field.prompts, styles).into_iter().chain(choices).collect()
}

fn description(
    machine: &Machine,
    id: TransitionId,
    pin: Option<&Pin>,
    acting: Acting<'_>,
    styles: &[&str],
) -> String {
    let transition = &machine[id];
    let mut lines: Vec<String> =
        pins::description(transition, pin).iter().map(|doc| doc.trim().to_owned()).collect();
    lines.extend(fixed_prompt(&transition.prompts, styles));
    let targets = alternatives(transition.targets.iter().map(|target| match target {
        Target::State(state) => machine[*state].name.clone(),
        Target::Stay => "the same state".to_owned(),
    }));
    if id == TransitionId::START {
        lines.splice(..0, machine.doc.iter().map(|doc| doc.trim().to_owned()));
        lines.push(format!("Starts an instance of {}, in {targets}.", machine.name));
        let keys: Vec<_> = machine.variables.iter().filter(|variable| variable.is_key).collect();
        if !keys.is_empty() {
            let names: Vec<_> = keys.iter().map(|key| format!("`{}`", key.field.json_name)).collect();
            lines.push(format!(
                "There is one for each {}: starting again gives it back.",
                names.join(" and ")
            ));
        }
    } else if transition.from_any {
        lines.push(format!("Goes from any state that is not final to {targets}."));
    } else {
        let sources = alternatives(transition.sources.iter().map(|&state| machine[state].name.clone()));
        lines.push(format!("Goes from {sources} to {targets}."));
    }
    if acting == Acting::ForPerson {
        lines.push("This step is the person's: calling it asks them.".to_owned());
    } else if transition.confirmers().contains(&None) {
        lines.push("The person may be asked to confirm.".to_owned());
    }
    for role in transition.confirmers().into_iter().flatten() {
        lines.push(format!("It may have to wait for approval by `{}`.", machine[role].name));
    }
    lines.join("\n")
}

/// The wording for agents, if it does not depend on an instance.
pub(crate) fn fixed_prompt(prompts: &[Prompt], styles: &[&str]) -> Option<String> {
    let Template { parts } = eval::styled(prompts, styles)?;
    parts
        .iter()
        .map(|part| if let TemplatePart::Text(text) = part { Some(text.as_str()) } else { None })
        .collect()
}
