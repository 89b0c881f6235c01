//! The marks by which earlier versions kept a server's definitions in a machine's source. They are recognised
//! only to be refused, and to be upgraded.

use rmcp::model::JsonObject;
use vsm_bindings::mcp::whole;
use vsm_core::Machine;
use vsm_core::model::Transition;

use crate::pins::{self, Pin};

pub(crate) const TITLE: &str = "Tool title: ";
pub(crate) const OTHERS: &str = "vsm/others";
/// The parameters that the gate filled in.
pub(crate) const GATHERED: [&str; 2] = [OTHERS, "vsm/nulls"];
/// The names that the language refuses, for a transition and for its parameters.
pub(crate) const TRANSITIONS: [&str; 1] = ["start"];
pub(crate) const PARAMETERS: [&str; 3] = ["instance", "revision", "request_id"];

/// What shows that the machine is in the old form, if anything does.
pub(crate) fn mark(machine: &Machine, pins: &[Pin]) -> Option<String> {
    if let Some(old) = machine.types.iter().find_map(whole::old_struct) {
        return Some(format!("it declares `{}`, and `ToolResult` is now built in", old.name));
    }
    let mut lines = machine.sources.files.iter().flat_map(|file| file.text.lines());
    if lines.any(|line| doc_line(line).and_then(keywords).is_some()) {
        return Some("a doc comment has a `JSON Schema:` line".to_owned());
    }
    let mut unpinned = machine
        .transitions
        .iter()
        .filter(|transition| transition.offers.is_none() && pins::find(pins, machine, transition).is_none());
    let marked = unpinned.find(|transition| is_marked(transition))?;
    Some(format!("`{}` has a title or a name that the gate used to rewrite", marked.name))
}

/// Whether the transition's title or names are in the old form.
pub(crate) fn is_marked(transition: &Transition) -> bool {
    let mut names = transition.parameters.iter().map(|parameter| parameter.field.json_name.as_str());
    title(transition).is_some()
        || unescaped(&transition.json_name, &TRANSITIONS).is_some()
        || names.any(|name| GATHERED.contains(&name) || unescaped(name, &PARAMETERS).is_some())
}

/// The text of a line that is a doc comment.
pub(crate) fn doc_line(line: &str) -> Option<&str> {
    line.trim().strip_prefix("///").map(str::trim)
}

/// The keywords in a line of a doc comment.
pub(crate) fn keywords(line: &str) -> Option<JsonObject> {
    serde_json::from_str(line.strip_prefix("JSON Schema: ")?).ok()
}

pub(crate) fn title(transition: &Transition) -> Option<&str> {
    transition.doc.as_deref()?.trim().lines().last()?.strip_prefix(TITLE)
}

/// The server's name, if the machine has it with one more `_`.
pub(crate) fn unescaped<'n>(name: &'n str, reserved: &[&str]) -> Option<&'n str> {
    name.strip_suffix('_').filter(|rest| reserved.contains(&rest.trim_end_matches('_')))
}
