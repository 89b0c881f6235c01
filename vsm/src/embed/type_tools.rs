//! A derived type as a tool.

use std::pin::Pin;
use std::sync::Arc;

use heck::ToSnakeCase;
use rmcp::model::{CallToolResult, JsonObject, Tool, ToolAnnotations};
use serde_json::{Value, json};
use vsm_core::show::visible;

use super::conversation::{Conversation, Response};
use crate::elicit::{self, Model};
use crate::{Elicit, Error, ErrorKind};

const LONGEST_NAME: usize = 64;

type Handler = fn(Conversation, JsonObject) -> Pin<Box<dyn Future<Output = Response> + Send>>;

/// A type, before the tools' prefix is known.
pub(super) struct Exposed {
    name: &'static str,
    doc: &'static str,
    model: Result<Arc<Model>, Error>,
    handler: Handler,
}

pub(super) struct TypeTool {
    pub tool: Tool,
    handler: Handler,
}

impl Exposed {
    pub fn of<T: Elicit + Send>() -> Self {
        let handler: Handler = |conversation, arguments| Box::pin(handle::<T>(conversation, arguments));
        Self { name: T::SHAPE.name(), doc: T::SHAPE.doc(), model: Model::of::<T>(), handler }
    }
}

impl TypeTool {
    pub async fn call(&self, conversation: Conversation, arguments: Option<JsonObject>) -> Response {
        (self.handler)(conversation, arguments.unwrap_or_default()).await
    }
}

pub(super) fn of(types: Vec<Exposed>, prefix: &str) -> Result<Vec<TypeTool>, Error> {
    let mut tools: Vec<TypeTool> = Vec::new();
    for Exposed { name, doc, model, handler } in types {
        let tool_name = format!("{prefix}elicit_{}", name.to_snake_case());
        let is_portable = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-');
        let problem = if tools.iter().any(|other| other.tool.name == tool_name) {
            Some("is that of another type too")
        } else {
            let is_fit = tool_name.len() <= LONGEST_NAME && tool_name.bytes().all(is_portable);
            (!is_fit)
                .then_some("is not up to 64 ASCII letters, digits, `_` and `-`, so some clients refuse it")
        };
        if let Some(problem) = problem {
            let help = "change the prefix, or give the type an `#[elicit(rename = \"…\")]`";
            return Err(Error::new(
                ErrorKind::Setup,
                format!("the tool name `{tool_name}` {problem}\nhelp: {help}"),
            ));
        }
        let description =
            format!("{doc}\nAsks the person for a {name}. Given a `value`, checks that instead.");
        let input = json!({"type": "object", "properties": {"value": model?.schema()}, "additionalProperties": false});
        let tool = Tool::new(tool_name, description.trim().to_owned(), rmcp::model::object(input));
        let tool = tool.with_annotations(ToolAnnotations::new().read_only(true).open_world(false));
        tools.push(TypeTool { tool, handler });
    }
    Ok(tools)
}

async fn handle<T: Elicit + Send>(conversation: Conversation, mut arguments: JsonObject) -> Response {
    let given = arguments.remove("value").filter(|value| !value.is_null());
    let answered = conversation.run(async move |mut ask| {
        if let Some(name) = arguments.keys().next() {
            let message = format!("{}: unknown field, expected `value`", visible(name));
            return Err(Error::new(ErrorKind::BadInput, message));
        }
        let (value, by): (T, _) = match given {
            Some(given) => (elicit::from_json(given)?, "agent"),
            None => (ask.elicit().await?, "user"),
        };
        let value: Value = elicit::to_json(&value)?;
        Ok(CallToolResult::structured(json!({"outcome": "ok", "value": value, "by": by})))
    });
    answered.await
}
