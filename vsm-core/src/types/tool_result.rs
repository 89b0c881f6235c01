//! The built-in struct `ToolResult`.

use std::sync::{Arc, LazyLock};

use super::{Field, StructType, Type};
use crate::json::Json;
use crate::source::Span;
use crate::value::Value;

pub const NAME: &str = "ToolResult";
/// The members in JSON, which are those of an MCP result.
pub const CONTENT: &str = "content";
pub const STRUCTURED: &str = "structuredContent";

static DECLARED: LazyLock<Arc<StructType>> = LazyLock::new(|| {
    let field = |name: &str, json_name: &str, default| Field {
        name: name.to_owned(),
        json_name: json_name.to_owned(),
        doc: None,
        span: Span::default(),
        ty: Type::Json,
        default,
        prompts: Vec::new(),
        is_hidden: false,
    };
    let null = Value::Json(Arc::new(Json::Null));
    Arc::new(StructType {
        name: NAME.to_owned(),
        doc: None,
        span: Span::default(),
        fields: vec![field("content", CONTENT, None), field("structured", STRUCTURED, Some(null))],
        refinement: None,
    })
});

impl Type {
    /// The whole result of an MCP tool.
    pub fn tool_result() -> Self {
        Self::Struct(DECLARED.clone())
    }

    /// False for a struct that a machine declares, whatever its name and fields.
    pub fn is_tool_result(&self) -> bool {
        matches!(self.base(), Self::Struct(declared) if Arc::ptr_eq(declared, &DECLARED))
    }
}
