//! From the agent's spelling to the machine's, and back.
//!
//! A server may use names that a machine cannot. The machine has them with one more `_`, which the gate takes off.

use rmcp::model::JsonObject;
use vsm_core::Json;
use vsm_core::model::Transition;

use vsm_bindings::mcp::arguments::{NULLS, OTHERS};
use vsm_bindings::mcp::numbers::unpack;

const TRANSITIONS: [&str; 1] = ["start"];
const PARAMETERS: [&str; 3] = ["instance", "revision", "request_id"];

pub(crate) fn of_transition(tool: &str) -> String {
    escaped(tool, &TRANSITIONS)
}

pub(crate) fn of_parameter(argument: &str) -> String {
    escaped(argument, &PARAMETERS)
}

/// Also fills in [`OTHERS`] and [`NULLS`], where the transition has them.
pub(super) fn of_arguments(mut arguments: JsonObject, transition: &Transition) -> Json {
    let has = |name: &str| transition.parameters.iter().any(|parameter| parameter.field.json_name == name);
    arguments.retain(|name, _| !is_gathered(name));
    if has(OTHERS) {
        let others: JsonObject;
        (arguments, others) = arguments.into_iter().partition(|(name, _)| has(&of_parameter(name)));
        arguments.extend((!others.is_empty()).then(|| (OTHERS.to_owned(), others.into())));
    }
    if has(NULLS) {
        let mut nulls: Vec<_> =
            arguments.iter().filter(|(_, value)| value.is_null()).map(|(name, _)| name.clone()).collect();
        nulls.sort();
        arguments.extend((!nulls.is_empty()).then(|| (NULLS.to_owned(), nulls.into())));
    }
    Json::object(arguments.into_iter().map(|(name, value)| (of_parameter(&name), unpack(value))))
}

/// Whether the gate gives this parameter its value, so that the agent has no such argument.
pub(crate) fn is_gathered(parameter: &str) -> bool {
    [OTHERS, NULLS].contains(&parameter)
}

pub(super) fn of_tool(transition: &str) -> &str {
    unescaped(transition, &TRANSITIONS)
}

pub(super) fn of_argument(parameter: &str) -> &str {
    unescaped(parameter, &PARAMETERS)
}

fn escaped(name: &str, reserved: &[&str]) -> String {
    if reserved.contains(&name.trim_end_matches('_')) { format!("{name}_") } else { name.to_owned() }
}

fn unescaped<'n>(name: &'n str, reserved: &[&str]) -> &'n str {
    name.strip_suffix('_').filter(|rest| reserved.contains(&rest.trim_end_matches('_'))).unwrap_or(name)
}
