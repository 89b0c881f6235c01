//! A server may use names that a machine cannot. The machine spells them with one more `_`, which the gate takes off.

const TRANSITIONS: [&str; 1] = ["start"];
const PARAMETERS: [&str; 3] = ["instance", "revision", "request_id"];

pub(crate) fn of_transition(tool: &str) -> String {
    escaped(tool, &TRANSITIONS)
}

pub(crate) fn of_parameter(argument: &str) -> String {
    escaped(argument, &PARAMETERS)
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
