//! The definitions of vsm's own tools, and of the arguments that it adds to every transition's tool.

use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use serde_json::{Value, json};

pub(super) const LONGEST_REQUEST_ID: usize = 200;

pub(super) fn status_tool() -> Tool {
    let input = json!({
        "type": "object", "properties": {"instance": instance_schema()}, "required": ["instance"],
        "additionalProperties": false,
    });
    let description = "Shows an instance's state, data and revision, the calls that can be made next, why each \
        other one is blocked, and what the person has yet to answer.";
    Tool::new("vsm_status", description, into_object(input))
        .with_annotations(ToolAnnotations::new().read_only(true).open_world(false))
}

pub(super) fn drive_tool(machines: &[&str]) -> Tool {
    let text = |description: &str| json!({"type": "string", "description": description});
    let input = json!({
        "type": "object",
        "properties": {
            "instance": text("The instance to go on with."),
            "machine": {"type": "string", "enum": machines, "description": "In place of `instance`: the machine to start."},
            "answer": {
                "type": "object", "additionalProperties": true,
                "description": "The answer to the last `question`, fitting its `schema`. A `call` may come with its parameters.",
            },
            "ask": {
                "type": "string", "enum": ["agent", "person"],
                "description": "With `person`, the person chooses your steps and fills them in.",
            },
            "style": text("The style of prompt to prefer."),
            "revision": revision_schema(),
        },
        "additionalProperties": false,
    });
    let description = "Leads through a workflow, state after state, until it ends or waits for someone else. When a \
        step is yours, the result has a `question`: call again with the `instance` and your `answer`. The person is \
        asked directly for their own steps, confirmations and links. `status` says why the call returned.";
    let annotations = ToolAnnotations::new().read_only(false).destructive(true).open_world(true);
    Tool::new("vsm_drive", description, into_object(input)).with_annotations(annotations)
}

pub(super) fn describe_tool() -> Tool {
    let topic = "One of the summary's `topics`: `graph`, `types`, `data`, `proofs`, or the name of a state, \
        transition, type, effect or query.";
    let input = json!({
        "type": "object",
        "properties": {
            "machine": {"type": "string", "description": "Needed only where several have the topic."},
            "topic": {"type": "string", "description": topic},
        },
        "additionalProperties": false,
    });
    let description = "Explains the workflows. Without a `topic` it gives a summary and the topics; with one, a \
        type's fields and bounds, a transition's guards and contract, what was proved, or a graph.";
    Tool::new("vsm_describe", description, into_object(input))
        .with_annotations(ToolAnnotations::new().read_only(true).open_world(false))
}

pub(super) fn instance_schema() -> Value {
    json!({"type": "string", "description": "The `instance` that `start` gave. It does not expire."})
}

pub(super) fn revision_schema() -> Value {
    let description =
        "The `revision` of the latest result. The call is refused if the instance has moved on.";
    json!({"type": "integer", "minimum": 1, "description": description})
}

pub(super) fn request_id_schema() -> Value {
    let description = "Any unique text. Repeating a call with the same one gives the first result again.";
    json!({"type": "string", "maxLength": LONGEST_REQUEST_ID, "description": description})
}

pub(crate) fn into_object(schema: Value) -> JsonObject {
    if let Value::Object(members) = schema { members } else { JsonObject::new() }
}
