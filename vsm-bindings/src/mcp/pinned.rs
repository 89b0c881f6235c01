//! What a query or effect stands for at its server, by the pins beside the file that declares it.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use rmcp::model::{JsonObject, Tool};
use serde::{Deserialize, Serialize};
use vsm_core::{Machine, Span};

/// A request other than a tool's call that a query can stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Method {
    #[serde(rename = "resources/list")]
    ListResources,
    #[serde(rename = "resources/templates/list")]
    ListTemplates,
    #[serde(rename = "resources/read")]
    ReadResource,
    #[serde(rename = "resources/subscribe")]
    Subscribe,
    #[serde(rename = "prompts/list")]
    ListPrompts,
    #[serde(rename = "prompts/get")]
    GetPrompt,
    #[serde(rename = "completion/complete")]
    Complete,
}

#[derive(Clone, Debug)]
pub enum Target {
    Tool(String),
    /// The tool, for a query that reads its structured result by a type.
    TypedOutput(String),
    Request(Method),
}

/// The part of a pins file that says what to call.
#[derive(Default, Deserialize)]
pub struct Targets {
    #[serde(default)]
    tools: Vec<PinnedTool>,
    /// By the query's name.
    #[serde(default)]
    requests: BTreeMap<String, Method>,
    /// How the addresses of the server's resources begin, such as `file`.
    #[serde(default)]
    pub schemes: Vec<String>,
}

#[derive(Deserialize)]
struct PinnedTool {
    name: String,
    output: Option<String>,
    #[serde(default)]
    reconstructed: bool,
    definition: Definition,
}

#[derive(Deserialize, Serialize)]
struct Definition {
    name: String,
    #[serde(flatten)]
    rest: JsonObject,
}

impl Method {
    pub(super) const ALL: [Self; 7] = [
        Self::ListResources,
        Self::ListTemplates,
        Self::ReadResource,
        Self::Subscribe,
        Self::ListPrompts,
        Self::GetPrompt,
        Self::Complete,
    ];

    /// Where among its capabilities a server says that it answers this.
    pub(super) fn capability(self) -> &'static str {
        match self {
            Self::ListResources | Self::ListTemplates | Self::ReadResource => "/resources",
            Self::Subscribe => "/resources/subscribe",
            Self::ListPrompts | Self::GetPrompt => "/prompts",
            Self::Complete => "/completions",
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::ListResources => "resources/list",
            Self::ListTemplates => "resources/templates/list",
            Self::ReadResource => "resources/read",
            Self::Subscribe => "resources/subscribe",
            Self::ListPrompts => "prompts/list",
            Self::GetPrompt => "prompts/get",
            Self::Complete => "completion/complete",
        }
    }
}

impl Targets {
    /// A missing file has no pins.
    pub fn read(path: &Path) -> Result<Self, String> {
        match std::fs::read_to_string(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Self::default()),
            Err(error) => Err(error.to_string()),
            Ok(text) => {
                serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| error.to_string())
            }
        }
    }

    /// What the server said of the tool that the query or effect `name` stands for, if the pins have its own words.
    pub fn definition(&self, name: &str) -> Option<Tool> {
        let name = bare_name(name);
        let pin = self.tools.iter().find(|pin| pin.name == name || pin.output.as_deref() == Some(name))?;
        serde_json::from_value(serde_json::to_value(&pin.definition).ok()?)
            .ok()
            .filter(|_| !pin.reconstructed)
    }

    /// `name` may have its library's name before it.
    pub fn find(&self, name: &str) -> Option<Target> {
        let name = bare_name(name);
        let tool = |is_it: &dyn Fn(&&PinnedTool) -> bool| {
            Some(self.tools.iter().find(is_it)?.definition.name.clone())
        };
        (tool(&|pin| pin.name == name).map(Target::Tool))
            .or_else(|| tool(&|pin| pin.output.as_deref() == Some(name)).map(Target::TypedOutput))
            .or_else(|| self.requests.get(name).copied().map(Target::Request))
    }
}

/// `get` for `crm::get`.
pub fn bare_name(name: &str) -> &str {
    name.rsplit("::").next().unwrap_or(name)
}

/// Where the pins of the declaration at `span` may be: beside its file, and then beside each of the others, since an
/// author may have moved it out of its library.
///
/// A stored machine has the paths that its server was given. If they lead nowhere from here, it is looked for in `folder`.
pub fn paths(machine: &Machine, span: Span, folder: &Path) -> Vec<PathBuf> {
    let files = &machine.sources.files;
    let main = Path::new(files.first().map_or("", |file| &file.path));
    let locate = |path: &Path| match path.strip_prefix(main.parent().unwrap_or(main)) {
        Ok(within) if !main.is_file() => folder.join(within),
        _ => path.to_owned(),
    };
    let others = files.iter().filter(|_| span.file == 0);
    let candidates = machine.sources.file(span).into_iter().chain(others);
    candidates.map(|file| locate(Path::new(&file.path)).with_extension("pins.json")).collect()
}
