//! `vsm_drive`. The person's questions are elicited; the agent's go back as the call's result.

use rmcp::ErrorData;
use rmcp::model::CallToolResponse;
use vsm_engine::driver::{DriveReport, PromptOptions, Subject};
use vsm_engine::engine::NoAnswer;

use super::agent::AgentDrive;
use super::catalogue::Route;
use super::{Conducted, ToolCall, Tools};

impl Tools {
    pub(super) async fn drive(&self, call: ToolCall<'_>) -> Result<CallToolResponse, ErrorData> {
        let ToolCall { caller, params, envelope, context, .. } = call;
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
                let declared = self.engine.machines().flat_map(|it| &it.styles).map(String::as_str);
                if let Some(meant) = style.and_then(|style| vsm_core::spelling::meant_style(style, declared))
                {
                    return Err(format!("style: no prompt has this style; did you mean `{meant}`?"));
                }
                match ask {
                    None | Some("agent" | "person") => Ok((subject, ask == Some("person"), style)),
                    Some(_) => Err("ask: expected `agent` or `person`".to_owned()),
                }
            });
        let (subject, asks_person, style) = match read {
            Ok(read) => read,
            Err(problem) => return Ok(self.bad_input(call, Route::Drive, problem).await),
        };
        let options = self.settings.prompt_options(context);
        let options =
            PromptOptions { asks_person, style: style.map(str::to_owned).or(options.style), ..options };
        let answer = envelope.arguments.get("answer").filter(|it| !it.is_null() && it.as_str() != Some(""));
        let is_new = params.request_state.is_none();
        let drive = AgentDrive::new(&self.engine, caller, subject, options);
        let mut driving = drive.answering(answer, envelope.revision, is_new);
        let binding = envelope.binding(caller, &params.name);
        let round = (params.request_state.as_deref(), params.input_responses.as_ref());
        let mut exchange = self.settings.exchange(round, context, &self.sealer, binding);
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
