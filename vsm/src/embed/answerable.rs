//! The parameter through which an agent answers a tool's question.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value, json};

pub(super) const ANSWER: &str = "vsm_answer";

/// The parameters of a tool that [asks the agent](super::Ask::elicit_from_agent): `Parameters<Answerable<T>>` has
/// those of `T` and one more, for the answer. `Parameters<Answerable>` has only that.
#[derive(Clone, Debug)]
pub struct Answerable<T = Map<String, Value>>(pub T);

/// The conversation has taken the answer out by now.
impl<'de, T: Deserialize<'de>> Deserialize<'de> for Answerable<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::deserialize(deserializer).map(Self)
    }
}

impl<T: JsonSchema> JsonSchema for Answerable<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn schema_id() -> Cow<'static, str> {
        std::any::type_name::<Self>().into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = T::json_schema(generator);
        let answer = json!({
            "type": "object",
            "description": "Only when a result of this tool has a `question`: call again with the same arguments, and this.",
            "properties": {
                "id": {"type": "string", "description": "The question's `id`."},
                "answer": {"type": "string", "description": "A JSON object that fits the question's `schema`, written as text."},
            },
            "required": ["id"],
        });
        if let Value::Object(properties) = schema.ensure_object().entry("properties").or_insert(json!({})) {
            properties.insert(ANSWER.to_owned(), answer);
        }
        schema
    }
}
