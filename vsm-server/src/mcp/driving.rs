//! `vsm_drive`. The person's questions are elicited; the agent's go back as the call's result.

use rmcp::ErrorData;
use rmcp::model::{CallToolResponse, Tool, ToolAnnotations};
use serde_json::json;
use vsm_engine::driver::{DriveReport, PromptOptions, Subject};
use vsm_engine::engine::NoAnswer;

use super::agent::AgentDrive;
use super::catalogue::{Route, into_object};
use super::envelope::revision_schema;
use super::{Conducted, ToolCall, Tools};

pub(super) fn tool(machines: &[&str]) -> Tool {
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

impl Tools {
    pub(super) async fn drive(&self, call: ToolCall<'_>) -> Result<CallToolResponse, ErrorData> {
        let ToolCall { caller, envelope, .. } = call;
        let read =
            envelope.texts(["machine", "ask", "style"], &["answer"]).and_then(|[machine, ask, style]| {
                let machine = machine
                    .map(|name| self.machine_named(name).map_or(name, |machine| machine.name.as_str()));
                let mut served = self.engine.machines();
                let only =
                    served.next().filter(|_| served.next().is_none()).map(|machine| machine.name.as_str());
                let subject = match (envelope.instance.as_deref(), machine) {
                    (Some(id), _) => Subject::Instance(id),
                    (None, Some(name)) => Subject::Machine(name),
                    (None, None) => {
                        let example = only.map(|name| format!(", such as `{name}`")).unwrap_or_default();
                        return Err(format!("expected an `instance`, or a `machine` to start{example}"));
                    }
                };
                match ask {
                    None | Some("agent" | "person") => Ok((subject, ask == Some("person"), style)),
                    Some(_) => Err("ask: expected `agent` or `person`".to_owned()),
                }
            });
        let (subject, asks_person, style) = match read {
            Ok(read) => read,
            Err(problem) => return Ok(self.bad_input(call, Route::Drive, problem).await),
        };
        let options = self.settings.prompt_options(call.context);
        let options =
            PromptOptions { asks_person, style: style.map(str::to_owned).or(options.style), ..options };
        let answer = envelope.arguments.get("answer").filter(|it| !it.is_null() && it.as_str() != Some(""));
        let is_new = call.params.request_state.is_none();
        let mut driving = AgentDrive::new(&self.engine, caller, subject, options).answering(
            answer,
            envelope.revision,
            is_new,
        );
        let mut exchange = self.exchange(call);
        let conducted = exchange.conduct(&mut driving).await?;
        if let Conducted::Done(DriveReport { report, .. }) = &conducted
            && exchange.has_opened_link()
            && report.person() == Some(NoAnswer::Unfinished)
        {
            self.opened_links.note(&caller.name, report);
        }
        Ok(conducted.into_response())
    }
}
