//! A server's tools as a library, with its pins. What a server wrote goes in only as a comment or a string.

use rmcp::model::Tool;
use vsm_bindings::mcp::pinned::Method;
use vsm_core::Machine;
use vsm_core::model::flat_name;
use vsm_core::show::{excerpt, visible};

use super::ServerInfo;
use super::names::{Names, TOOL_ARGUMENTS, snake, stand_in};
use super::types::{Declaration, Field, Remark, Types};
use crate::pins::{Pin, PinFile, Place};

/// In one remark.
const MOST_PLACES: usize = 30;
/// Of a description, in the comment above a tool.
const MOST_CHARACTERS: usize = 96;

const HEAD: &str = "\
// A server's tools, as `vsm import` found them. Those that it calls read-only are queries. You may narrow
// a type here, and `vsm import --update` keeps it. The agent is shown the `.pins.json` file beside this one.

// These stand where a schema sets no bound. They apply only to an argument that a rule reads.
#[assumed]
const LONGEST_TEXT = 4_000_000;
#[assumed]
const MOST_ITEMS = 100;
#[assumed]
const LARGEST_INTEGER = 9_223_372_036_854_775_807;
#[assumed]
const LARGEST_NUMBER = 9_007_199_254_740_991.000000000000000000;

type String = Text(0..=LONGEST_TEXT);
type Integer = -LARGEST_INTEGER..=LARGEST_INTEGER;
type Number = -LARGEST_NUMBER..=LARGEST_NUMBER;
";

pub(super) struct Library {
    pub text: String,
    pub pins: PinFile,
    pub queries: usize,
    /// Lines that say where the gate will differ from the server, or a rule will be blind.
    pub remarks: Vec<String>,
}

/// A tool, as a query or effect.
struct Call<'t> {
    tool: &'t Tool,
    name: String,
    is_query: bool,
    parameters: Vec<Field>,
    /// The name and type of a second query on the tool, whose answer a rule can look into.
    output: Option<(String, String)>,
}

impl Library {
    /// A tool that has an `earlier` pin keeps its name. No other gets a name that is `taken`.
    pub fn new(info: &ServerInfo, earlier: &PinFile, taken: &[String]) -> Self {
        let (mut types, mut names) = (Types::new(), Names::of_calls());
        let kept = earlier.tools.iter().flat_map(|pin| [&pin.name].into_iter().chain(&pin.output));
        kept.chain(earlier.requests.keys()).chain(taken).for_each(|name| names.reserve(name));
        let mut calls: Vec<Call> = Vec::new();
        for tool in &info.tools {
            if tool.name.is_empty() {
                types.remarks.push((Remark::Nameless, "the list of tools".to_owned()));
            } else if calls.iter().all(|call| call.tool.name != tool.name) {
                let name = earlier.of_tool(&tool.name).map(|pin| pin.name.clone());
                calls.push(Call {
                    tool,
                    name: name.unwrap_or_else(|| names.claim(&snake(&tool.name, "tool"))),
                    is_query: tool
                        .annotations
                        .as_ref()
                        .is_some_and(|hints| hints.read_only_hint == Some(true)),
                    parameters: types.parameters(&tool.name, &tool.input_schema),
                    output: None,
                });
            }
        }
        for call in calls.iter_mut().filter(|call| call.is_query) {
            let ty = call.tool.output_schema.as_deref().and_then(|it| types.output(&call.tool.name, it));
            let name = earlier.of_tool(&call.tool.name).and_then(|pin| pin.output.clone());
            call.output =
                ty.map(|ty| (name.unwrap_or_else(|| names.claim(&format!("{}_output", call.name))), ty));
        }
        let requests = info.requests.iter().map(|&method| {
            let kept = earlier.requests.iter().find(|(_, own)| **own == method).map(|(name, _)| name.clone());
            (kept.unwrap_or_else(|| names.claim(signature(method).0)), method)
        });
        let requests: Vec<_> = requests.collect();

        let declared = types.declarations.iter();
        let declared =
            declared.map(|Declaration { keyword, name, body }| format!("{keyword} {name} {body}\n"));
        let asked = requests.iter().map(|(name, method)| {
            format!("// Answers `{}`.\nquery {name}({}) -> Json;\n", method.as_str(), signature(*method).1)
        });
        let parts = [HEAD.to_owned()].into_iter().chain(declared).chain(calls.iter().map(Call::text));
        let text = parts.chain(asked).collect::<Vec<_>>().join("\n");
        let pins = PinFile {
            instructions: info.instructions.clone().filter(|text| !text.trim().is_empty()),
            tools: calls.iter().map(|call| call.pin(earlier.of_tool(&call.tool.name))).collect(),
            requests: requests.into_iter().collect(),
            schemes: info.schemes.clone(),
            ..earlier.clone()
        };
        Self {
            // What cannot be laid out is written all the same, and its errors are shown when it is compiled.
            text: vsm_dsl::format(&text).unwrap_or(text),
            pins,
            queries: calls.iter().filter(|call| call.is_query).count(),
            remarks: remarks(types.remarks),
        }
    }
}

/// The name and parameters of the query that stands for a request.
fn signature(method: Method) -> (&'static str, &'static str) {
    match method {
        Method::ListResources => ("list_resources", "cursor: Option<String>"),
        Method::ListTemplates => ("list_resource_templates", "cursor: Option<String>"),
        Method::ReadResource => ("read_resource", "uri: String"),
        Method::Subscribe => ("subscribe_resource", "uri: String"),
        Method::ListPrompts => ("list_prompts", "cursor: Option<String>"),
        Method::GetPrompt => ("get_prompt", "name: String, arguments: Json = None"),
        Method::Complete => {
            ("complete", r#"#[rename("ref")] reference: Json, argument: Json, context: Json = None"#)
        }
    }
}

/// The names that a library used as `alias` cannot give to a tool, since the machine has a transition, query,
/// effect or function that would clash with it. What the library's own `file` declares does not count.
pub(super) fn names_in_use(machine: &Machine, alias: Option<&str>, file: Option<usize>) -> Vec<String> {
    let queries = machine.queries.iter().map(|it| (&it.name, it.span));
    let effects = machine.effects.iter().map(|it| (&it.name, it.span));
    let functions = machine.functions.iter().map(|it| (&it.name, it.span));
    let others = queries.chain(effects).chain(functions).filter(|(_, span)| Some(span.file as usize) != file);
    let transitions = machine.transitions.iter().map(|it| it.name.clone());
    without_alias(others.map(|(name, _)| flat_name(name)).chain(transitions), alias)
}

pub(super) fn without_alias(names: impl Iterator<Item = String>, alias: Option<&str>) -> Vec<String> {
    let prefix = alias.map(|alias| format!("{alias}_")).unwrap_or_default();
    names.filter_map(|name| name.strip_prefix(&prefix).map(str::to_owned)).collect()
}

impl Call<'_> {
    fn pin(&self, earlier: Option<&Pin>) -> Pin {
        let is_taken = |name: &str| self.parameters.iter().any(|field| field.json_name == name);
        let refused = TOOL_ARGUMENTS.into_iter().filter(|name| is_taken(name));
        let stand_ins = refused.map(|name| (name.to_owned(), stand_in(name, is_taken)));
        Pin {
            name: self.name.clone(),
            output: self.output.as_ref().map(|(name, _)| name.clone()),
            transition: earlier.and_then(|pin| pin.transition.clone()),
            parameters: stand_ins.chain(earlier.into_iter().flat_map(|pin| pin.parameters.clone())).collect(),
            place: Place::default(),
            reconstructed: false,
            definition: self.tool.clone(),
        }
    }

    fn text(&self) -> String {
        let (kind, name) = (if self.is_query { "query" } else { "effect" }, &self.name);
        let parameters: Vec<_> = self.parameters.iter().map(Field::written).collect();
        let parameters = if parameters.iter().any(|parameter| parameter.contains('\n')) {
            format!("(\n{},\n)", parameters.join(",\n"))
        } else {
            format!("({})", parameters.join(", "))
        };
        let typed = self.output.as_ref().map(|(query, ty)| {
            format!("\n/// What `{name}` answers, for a rule to read.\n#[hidden]\nquery {query}{parameters} -> {ty};\n")
        });
        format!("{}{kind} {name}{parameters} -> ToolResult;\n{}", self.comment(), typed.unwrap_or_default())
    }

    /// The description's first sentence. It is no doc comment, which would replace the description.
    fn comment(&self) -> String {
        let line = self.tool.description.as_deref().and_then(|text| text.trim().lines().next());
        let Some(sentence) = line.and_then(|line| line.split_inclusive(". ").next()) else {
            return String::new();
        };
        let start: String = sentence.chars().take(MOST_CHARACTERS).collect();
        let cut = if start.len() < sentence.trim_end().len() { "…" } else { "" };
        format!("// {}{cut}\n", visible(start.trim_end()))
    }
}

fn remarks(mut places: Vec<(Remark, String)>) -> Vec<String> {
    places.sort_by_key(|(remark, _)| *remark);
    let line = |same: &[(Remark, String)]| {
        let what = match same.first()?.0 {
            Remark::Untyped => "These are `Json`, which a rule reads with `get`",
            Remark::Nameless => "Something with an empty name was left out of",
        };
        let mut places: Vec<_> = same.iter().take(MOST_PLACES).map(|(_, place)| excerpt(place)).collect();
        places.extend((same.len() > MOST_PLACES).then(|| format!("and {} more", same.len() - MOST_PLACES)));
        Some(format!("{what}: {}", places.join(", ")))
    };
    places.chunk_by(|first, second| first.0 == second.0).filter_map(line).collect()
}
