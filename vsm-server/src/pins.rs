//! A server's own definitions of its tools, as an import found them. Those of `x.vsm` are in `x.pins.json`.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use rmcp::model::Tool;
use serde::{Deserialize, Serialize};
use vsm_bindings::mcp::pinned::Method;
use vsm_core::Machine;
use vsm_core::model::{Transition, flat_name, split_name};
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
    /// A second query on the tool, which answers with its structured content.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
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
    #[serde(skip)]
    pub place: Place,
}

/// Where in a machine the library of some pins is.
#[derive(Clone, Debug, Default)]
pub(crate) struct Place {
    file: u32,
    /// What begins the names of its tools, such as `crm_`. It is empty after a plain `use`.
    pub prefix: String,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PinFile {
    pub version: u64,
    /// What the server tells the agent about itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub instructions: Option<String>,
    pub tools: Vec<Pin>,
    /// The request that each query on resources and prompts stands for.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub requests: BTreeMap<String, Method>,
    /// How the addresses of the server's resources begin.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub schemes: Vec<String>,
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

    /// Whether the agent knows this pin's transition by the server's name for the tool.
    pub fn names(&self, transition: &Transition) -> bool {
        let imported = self.transition.as_deref().unwrap_or(&self.definition.name);
        self.place.prefix.is_empty() && (transition.offers.is_some() || transition.json_name == imported)
    }
}

/// The pin of the tool that a transition stands for, even if the author has given it a `#[rename]`.
pub(crate) fn find<'p>(pins: &'p [Pin], machine: &Machine, transition: &Transition) -> Option<&'p Pin> {
    let Some(call) = transition.offers else {
        let is_its = |pin: &&Pin| transition.name.strip_prefix(&pin.place.prefix) == Some(&pin.name);
        return pins.iter().find(|pin| pin.names(transition)).or_else(|| pins.iter().find(is_its));
    };
    let (name, file) = (split_name(call.name(machine)).1, call.span(machine).file);
    // The author may have moved the declaration from a plain library into the machine.
    let is_beside = |place: &Place| place.file == file || file == 0 && place.prefix.is_empty();
    pins.iter().find(|pin| pin.name == name && is_beside(&pin.place))
}

/// The transition's doc comment, or else what the server says about the tool.
pub(crate) fn description<'a>(transition: &'a Transition, pin: Option<&'a Pin>) -> Option<&'a str> {
    let doc = transition.doc.as_deref().map(str::trim).filter(|doc| !doc.is_empty());
    doc.or_else(|| pin?.definition.description.as_deref())
}

pub(crate) fn path(source: &str) -> PathBuf {
    Path::new(source).with_extension("pins.json")
}

/// The pins of the tools, from beside each of the machine's files.
pub(crate) fn of_machine(machine: &Machine) -> Result<Vec<Pin>, PinError> {
    let placed = |(place, file): (Place, PinFile)| {
        file.tools.into_iter().map(move |pin| Pin { place: place.clone(), ..pin })
    };
    Ok(files(machine)?.into_iter().flat_map(placed).collect())
}

/// The machine's doc comment, or else what the servers whose tools it offers say of themselves.
pub(crate) fn instructions(machine: &Machine) -> Result<Option<String>, PinError> {
    if let Some(doc) = &machine.doc {
        return Ok(Some(doc.trim().to_owned()));
    }
    let offered = || machine.transitions.iter().filter_map(|it| Some(it.offers?.span(machine).file));
    let files = files(machine)?.into_iter();
    let in_use =
        files.filter(|(place, _)| place.prefix.is_empty() || offered().any(|file| file == place.file));
    let texts = in_use.filter_map(|(Place { prefix, .. }, file)| match prefix.is_empty() {
        true => file.instructions,
        false => {
            Some(format!("On the tools whose names begin with `{prefix}`:\n\n{}", file.instructions?.trim()))
        }
    });
    Ok(texts.reduce(|all, text| format!("{all}\n\n{text}")))
}

fn files(machine: &Machine) -> Result<Vec<(Place, PinFile)>, PinError> {
    let queries = || machine.queries.iter().map(|it| (&it.name, it.span));
    let calls = || queries().chain(machine.effects.iter().map(|it| (&it.name, it.span)));
    let each = machine.sources.files.iter().zip(0..).map(|(source, file)| {
        let own = calls().find(|(_, span)| span.file == file);
        let prefix = own.map(|(name, _)| flat_name(split_name(name).0)).unwrap_or_default();
        Ok((Place { file, prefix }, PinFile::read(path(&source.path))?))
    });
    each.collect()
}

impl Default for PinFile {
    fn default() -> Self {
        let (instructions, tools, requests, schemes) = Default::default();
        Self { version: VERSION, instructions, tools, requests, schemes }
    }
}

impl PinFile {
    /// A missing file has no pins.
    pub fn read(path: PathBuf) -> Result<Self, PinError> {
        #[derive(Deserialize)]
        struct Header {
            version: u64,
        }
        let unreadable =
            |reason: &dyn ToString| PinError::Unreadable { path: path.clone(), reason: reason.to_string() };
        let text = match std::fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self::default()),
            text => text.map_err(|error| unreadable(&error))?,
        };
        let text = text.trim_start_matches('\u{feff}');
        let Header { version } = serde_json::from_str(text).map_err(|error| unreadable(&error))?;
        if version > VERSION {
            return Err(PinError::LaterVersion { path, found: version });
        }
        serde_json::from_str(text).map_err(|error| unreadable(&error))
    }

    pub fn text(&self) -> String {
        serde_json::to_string_pretty(self).unwrap_or_default() + "\n"
    }

    /// The pin of the tool that the server calls `name`.
    pub fn of_tool(&self, name: &str) -> Option<&Pin> {
        self.tools.iter().find(|pin| pin.definition.name == name)
    }
}
