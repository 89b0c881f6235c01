//! The text of the library and the machine, which the formatter then lays out. What a server wrote goes in
//! only as a comment or a string.

use rmcp::model::Tool;
use vsm_core::show::{literal, visible};
use vsm_core::types::TextType;
use vsm_core::{Type, Value};

use super::names::{Names, snake};
use super::scalars::{LARGEST_NUMBER, LONGEST_TEXT, with_all_decimals};
use super::types::{Declaration, Field, MOST_ITEMS, Types};
use crate::gate::{keywords, spelling};

/// A tool, as a query or effect and the transition that passes it on.
pub(super) struct Call<'t> {
    pub tool: &'t Tool,
    pub name: String,
    pub is_query: bool,
    pub output: Option<Output>,
    parameters: Vec<Field>,
}

/// A second query on a tool, whose answer a rule can look into.
pub(super) struct Output {
    pub query: String,
    ty: String,
}

impl<'t> Call<'t> {
    pub fn new(tool: &'t Tool, names: &mut Names, types: &mut Types) -> Self {
        Self {
            tool,
            name: names.claim(&snake(&tool.name, "tool")),
            is_query: tool.annotations.as_ref().is_some_and(|hints| hints.read_only_hint == Some(true)),
            output: None,
            parameters: types.parameters(&tool.name, &tool.input_schema),
        }
    }

    pub fn type_output(&mut self, names: &mut Names, types: &mut Types) {
        let Some(schema) = self.tool.output_schema.as_deref().filter(|_| self.is_query) else { return };
        let ty = types.output(&self.tool.name, schema);
        self.output = ty.map(|ty| Output { query: names.claim(&format!("{}_output", self.name)), ty });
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
        let parameters =
            self.parameters.iter().map(|field| field.written(&spelling::of_parameter(&field.json_name)));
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
        let title = self.tool.title.as_ref().or_else(|| self.tool.annotations.as_ref()?.title.as_ref());
        let title = title.map(|title| visible(title.trim())).filter(|title| !title.is_empty());
        let title = title.map(|title| format!("/// {}{title}\n", keywords::TITLE)).unwrap_or_default();
        let doc = comment(self.tool.description.as_deref().unwrap_or_default()) + &title;
        let rename = renamed(&self.name, &spelling::of_transition(&self.tool.name));
        format!("{doc}{rename}transition {}{parameters}: Open {{\n{body}\n}}\n", self.name)
    }
}

impl Field {
    pub fn written(&self, json_name: &str) -> String {
        let default = self.default.as_ref().map(|default| format!(" = {default}")).unwrap_or_default();
        format!("{}{}{}: {}{default}", comment(&self.doc), renamed(&self.name, json_name), self.name, self.ty)
    }
}

pub(super) fn library(types: &Types, calls: &[Call]) -> String {
    let least = with_all_decimals(-LARGEST_NUMBER);
    let head = format!(
        "// The server's tools, as `vsm import` found them. Those that it calls read-only are queries.

        // Where a schema sets no bound, these apply. The gate refuses a call that passes one, so widen them as needed.
        const LONGEST_TEXT = {LONGEST_TEXT};
        const MOST_ITEMS = {MOST_ITEMS};
        type String = Text(0..=LONGEST_TEXT);
        type Number = {least}..={LARGEST_NUMBER};

        /// A tool's whole result, images and links included. The gate passes it on as it came.
        struct ToolResult {{
            content: Json,
            #[rename(\"structuredContent\")]
            structured: Json = None,
        }}\n"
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
        comment(instructions.unwrap_or_default()),
        string(library),
    );
    [head].into_iter().chain(calls.iter().map(Call::transition)).collect::<Vec<_>>().join("\n")
}

pub(super) fn string(text: &str) -> String {
    literal(&Value::text(text), &Type::Text(TextType::ANY))
}

pub(super) fn renamed(name: &str, json_name: &str) -> String {
    if name == json_name { String::new() } else { format!("#[rename({})]\n", string(json_name)) }
}

fn comment(text: &str) -> String {
    let line = |line: &str| {
        let parts: Vec<_> = line.trim_end().split('\t').map(visible).collect();
        format!("/// {}", parts.join("\t")).trim_end().to_owned() + "\n"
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
