//! The text of the library and the machine, which the formatter then lays out. What a server wrote goes in
//! only as a comment or a string.

use std::collections::BTreeMap;

use rmcp::model::Tool;
use vsm_core::show::visible;

use super::names::{Names, TOOL_ARGUMENTS, renamed, snake, stand_in, string};
use super::scalars::with_all_decimals;
use super::types::{Declaration, Field, Types};
use crate::pins::{LARGEST_NUMBER, LONGEST_TEXT, MOST_ITEMS, Pin};

/// A tool, as a query or effect and the transition that passes it on.
pub(super) struct Call<'t> {
    pub tool: &'t Tool,
    pub name: String,
    pub is_query: bool,
    pub output: Option<Output>,
    parameters: Vec<Field>,
    /// The transition's name in JSON, if it cannot be the tool's.
    stand_in: Option<String>,
}

/// A second query on a tool, whose answer a rule can look into.
pub(super) struct Output {
    pub query: String,
    ty: String,
}

impl<'t> Call<'t> {
    pub fn new(tool: &'t Tool, all: &[Tool], names: &mut Names, types: &mut Types) -> Self {
        Self {
            tool,
            name: names.claim(&snake(&tool.name, "tool")),
            is_query: tool.annotations.as_ref().is_some_and(|hints| hints.read_only_hint == Some(true)),
            output: None,
            parameters: types.parameters(&tool.name, &tool.input_schema),
            stand_in: (tool.name == "start")
                .then(|| stand_in("start", |name| all.iter().any(|it| it.name == name))),
        }
    }

    pub fn type_output(&mut self, names: &mut Names, types: &mut Types) {
        let Some(schema) = self.tool.output_schema.as_deref().filter(|_| self.is_query) else { return };
        let ty = types.output(&self.tool.name, schema);
        self.output = ty.map(|ty| Output { query: names.claim(&format!("{}_output", self.name)), ty });
    }

    pub fn pin(&self) -> Pin {
        Pin {
            name: self.name.clone(),
            transition: self.stand_in.clone(),
            parameters: self.parameter_stand_ins(),
            reconstructed: false,
            definition: self.tool.clone(),
        }
    }

    fn parameter_stand_ins(&self) -> BTreeMap<String, String> {
        let is_taken = |name: &str| self.parameters.iter().any(|field| field.json_name == name);
        let refused = TOOL_ARGUMENTS.into_iter().filter(|name| is_taken(name));
        refused.map(|name| (name.to_owned(), stand_in(name, is_taken))).collect()
    }

    fn declaration(&self) -> String {
        let (kind, name) = (if self.is_query { "query" } else { "effect" }, &self.name);
        let parameter =
            |Field { name, json_name, ty, .. }: &Field| format!("{}{name}: {ty}", renamed(name, json_name));
        let parameters = bracketed(self.parameters.iter().map(parameter).collect());
        let typed = self.output.as_ref().map(|Output { query, ty }| {
            format!("\n/// What `{name}` answers, for a rule to read.\nquery {query}{parameters} -> {ty};\n")
        });
        format!("{kind} {name}{parameters} -> ToolResult;\n{}", typed.unwrap_or_default())
    }

    fn transition(&self) -> String {
        let stand_ins = self.parameter_stand_ins();
        let parameters = self
            .parameters
            .iter()
            .map(|it| it.written(stand_ins.get(&it.json_name).unwrap_or(&it.json_name)));
        let parameters =
            if self.parameters.is_empty() { String::new() } else { bracketed(parameters.collect()) };
        let arguments: Vec<_> = self.parameters.iter().map(|field| field.name.as_str()).collect();
        let call = format!("{}({})", self.name, arguments.join(", "));
        let body = if self.is_query {
            format!("reply {call};")
        } else {
            let mut names = Names::of_fields();
            arguments.iter().for_each(|name| drop(names.claim(name)));
            let result = names.claim("result");
            format!("let {result} = run {call};\nreply {result};")
        };
        // A doc comment would replace the server's description.
        let doc = comment("//", self.tool.description.as_deref().unwrap_or_default());
        let rename = renamed(&self.name, self.stand_in.as_deref().unwrap_or(&self.tool.name));
        format!("{doc}{rename}transition {}{parameters}: Open {{\n{body}\n}}\n", self.name)
    }
}

pub(super) fn library(types: &Types, calls: &[Call]) -> String {
    let least = with_all_decimals(-LARGEST_NUMBER);
    let head = format!(
        "// The server's tools, as `vsm import` found them. Those that it calls read-only are queries.
        // Its own definitions, which the gate shows to the agent, are in the `.pins.json` file beside this one.

        // Where a schema sets no bound, these apply. The gate refuses a call that passes one, so widen them as needed.
        const LONGEST_TEXT = {LONGEST_TEXT};
        const MOST_ITEMS = {MOST_ITEMS};
        type String = Text(0..=LONGEST_TEXT);
        type Number = {least}..={LARGEST_NUMBER};\n"
    );
    let types = types
        .declarations
        .iter()
        .map(|Declaration { keyword, name, body }| format!("{keyword} {name} {body}\n"));
    [head].into_iter().chain(types).chain(calls.iter().map(Call::declaration)).collect::<Vec<_>>().join("\n")
}

pub(super) fn machine(name: &str, instructions: Option<&str>, library: &str, calls: &[Call]) -> String {
    let head = format!(
        "// Every call goes through to the server. Add rules with `require` and `confirm`, or delete a transition to\n\
         // take its tool away. To prove a rule, move the effect here from the library and give it a `needs`.\n\n\
         {}machine {name};\n\nuse {};\n\nstate Open;\n\nstart -> Open;\n",
        comment("///", instructions.unwrap_or_default()),
        string(library),
    );
    [head].into_iter().chain(calls.iter().map(Call::transition)).collect::<Vec<_>>().join("\n")
}

fn comment(marker: &str, text: &str) -> String {
    let line = |line: &str| {
        let parts: Vec<_> = line.trim_end().split('\t').map(visible).collect();
        format!("{marker} {}", parts.join("\t")).trim_end().to_owned() + "\n"
    };
    text.trim().lines().map(line).collect()
}

fn bracketed(parameters: Vec<String>) -> String {
    if parameters.iter().any(|parameter| parameter.contains('\n')) {
        format!("(\n{},\n)", parameters.join(",\n"))
    } else {
        format!("({})", parameters.join(", "))
    }
}
