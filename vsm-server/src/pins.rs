//! A server's own definitions of its tools, as an import found them. Those of `x.vsm` are in `x.pins.json`.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use rmcp::model::Tool;
use serde::{Deserialize, Serialize};
use vsm_core::Machine;
use vsm_core::model::Transition;
use vsm_core::types::Field;

const VERSION: u64 = 1;

// The bounds that an import sets where a schema has none. The gate does not add them to the schema.
pub(crate) const LONGEST_TEXT: u64 = 4_000_000;
pub(crate) const MOST_ITEMS: u64 = 100;
/// Past this, a double no longer holds every integer.
pub(crate) const LARGEST_NUMBER: f64 = 9_007_199_254_740_991.0;
pub(crate) const DECIMALS: u8 = 18;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Pin {
    /// The query or effect that calls the tool.
    pub name: String,
    /// The transition's name in JSON, if the language refuses the tool's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub transition: Option<String>,
    /// For each argument whose name the language refuses, the name in JSON of the transition's parameter.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub parameters: BTreeMap<String, String>,
    /// Whether an upgrade worked the definition out from a machine, so that the server's may differ.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reconstructed: bool,
    pub definition: Tool,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct PinFile {
    version: u64,
    tools: Vec<Pin>,
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PinError {
    #[error(
        "cannot read the pinned tools in `{}`: {reason}\n\
         help: restore the file, or copy it from a new `vsm import` of the server",
        path.display()
    )]
    Unreadable { path: PathBuf, reason: String },
    #[error(
        "`{}` has format version {found}, and this vsm reads version {VERSION}\nhelp: install a later vsm",
        path.display()
    )]
    LaterVersion { path: PathBuf, found: u64 },
    #[error("`{machine}` is in the old form of an import: {mark}\nhelp: {advice}")]
    OldForm { machine: String, mark: String, advice: String },
}

impl Pin {
    /// The name that the agent has for a transition's parameter.
    pub fn argument<'a>(&'a self, parameter: &'a Field) -> &'a str {
        let respelt = self.parameters.iter().find(|(_, own)| **own == parameter.json_name);
        respelt.map_or(&parameter.json_name, |(argument, _)| argument)
    }

    /// What the server says about a parameter, unless the author has given it a doc comment.
    pub fn argument_description(&self, parameter: &Field) -> Option<&str> {
        let properties =
            self.definition.input_schema.get("properties").filter(|_| parameter.doc.is_none())?;
        properties.get(self.argument(parameter))?.get("description")?.as_str()
    }

    /// Whether the transition is called what the import called it in JSON.
    pub fn names(&self, transition: &Transition) -> bool {
        transition.json_name == self.transition.as_deref().unwrap_or(&self.definition.name)
    }
}

/// The pin of the tool that a transition stands for, even if the author has given it a `#[rename]`.
pub(crate) fn find<'p>(pins: &'p [Pin], transition: &Transition) -> Option<&'p Pin> {
    pins.iter()
        .find(|pin| pin.names(transition))
        .or_else(|| pins.iter().find(|pin| pin.name == transition.name))
}

/// The transition's doc comment, or else what the server says about the tool.
pub(crate) fn description<'a>(transition: &'a Transition, pin: Option<&'a Pin>) -> Option<&'a str> {
    let doc = transition.doc.as_deref().map(str::trim).filter(|doc| !doc.is_empty());
    doc.or_else(|| pin?.definition.description.as_deref())
}

pub(crate) fn path(source: &str) -> PathBuf {
    Path::new(source).with_extension("pins.json")
}

pub(crate) fn text(tools: Vec<Pin>) -> String {
    serde_json::to_string_pretty(&PinFile { version: VERSION, tools }).unwrap_or_default() + "\n"
}

/// The pins beside each of the machine's files.
pub(crate) fn of_machine(machine: &Machine) -> Result<Vec<Pin>, PinError> {
    let each = machine.sources.files.iter().map(|file| read(path(&file.path)));
    Ok(each.collect::<Result<Vec<_>, _>>()?.concat())
}

/// A missing file has no pins.
pub(crate) fn read(path: PathBuf) -> Result<Vec<Pin>, PinError> {
    #[derive(Deserialize)]
    struct Header {
        version: u64,
    }
    let unreadable =
        |reason: &dyn ToString| PinError::Unreadable { path: path.clone(), reason: reason.to_string() };
    let text = match std::fs::read_to_string(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        text => text.map_err(|error| unreadable(&error))?,
    };
    let text = text.trim_start_matches('\u{feff}');
    let Header { version } = serde_json::from_str(text).map_err(|error| unreadable(&error))?;
    if version > VERSION {
        return Err(PinError::LaterVersion { path, found: version });
    }
    serde_json::from_str(text).map(|file: PinFile| file.tools).map_err(|error| unreadable(&error))
}
