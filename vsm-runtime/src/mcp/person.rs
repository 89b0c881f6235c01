//! Putting the engine's questions to the person at the client.
//!
//! A legacy client is sent a request while its call waits. A modern one gets the question as its result,
//! and calls again with the answer and a sealed record of the dialogue so far.

use std::time::Duration;

use rmcp::model::{
    CallToolRequestParams, ElicitRequest, ElicitRequestParams, ElicitResult, ElicitationAction, InputRequest,
    InputRequiredResult, ProgressNotificationParam, ProtocolVersion, SealOptions,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer};
use serde::{Deserialize, Serialize};
use tokio::time::sleep;
use uuid::Uuid;
use vsm_core::Json;

use super::Tools;
use super::envelope::Envelope;
use super::forms::{Abilities, Layout, Reading, form};
use crate::engine::{Caller, Dialogue, Error, Question, Silence, wall_clock};

/// How long a person has to answer, in milliseconds.
const TIME_TO_ANSWER: u32 = 15 * 60 * 1000;
const BETWEEN_PROGRESS_NOTES: Duration = Duration::from_secs(10);
/// Well within the ten rounds after which clients give up.
const MOST_QUESTIONS: u32 = 6;
const MOST_BLANKS: u32 = 2;
const ROUND_FORMAT: u32 = 1;

pub(super) struct Conversation<'c> {
    tools: &'c Tools,
    caller: &'c Caller,
    params: &'c CallToolRequestParams,
    envelope: &'c Envelope,
    context: &'c RequestContext<RoleServer>,
    progress: Progress,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Progress {
    dialogue: Dialogue,
    questions: u32,
    blanks: u32,
}

/// The `requestState`. The client can read it, but cannot change it or use it twice.
#[derive(Serialize, Deserialize)]
struct Round {
    ticket: String,
    expires_at: i64,
    layout: Layout,
    /// With the dialogue as it will be if the person says yes.
    progress: Progress,
}

pub(super) enum Turn {
    /// The dialogue has the person's answer, or their silence.
    Taken,
    Later(InputRequiredResult),
}

impl<'c> Conversation<'c> {
    pub(super) fn new(
        tools: &'c Tools,
        caller: &'c Caller,
        params: &'c CallToolRequestParams,
        envelope: &'c Envelope,
        context: &'c RequestContext<RoleServer>,
    ) -> Self {
        Self { tools, caller, params, envelope, context, progress: Progress::default() }
    }

    pub(super) fn dialogue(&self) -> &Dialogue {
        &self.progress.dialogue
    }

    /// Takes in the answer that a modern client has come back with, if it has. Answers that come without a
    /// `requestState` answer nothing. It gives the store's error, if there was one.
    pub(super) async fn resume(&mut self) -> Result<Option<Error>, ErrorData> {
        let Some(sealed) = &self.params.request_state else { return Ok(None) };
        let round: Round =
            self.tools.codec.open_json_with(sealed, self.binding().as_bytes()).map_err(|_| {
                let message =
                    "the `requestState` was not issued for this call; make the call again without it";
                ErrorData::invalid_params(message, None)
            })?;
        let answer = self.params.input_responses.as_ref().and_then(|all| all.get(round.layout.key()));
        let answer = answer.map(ElicitResult::deserialize).transpose();
        let answer =
            answer.map_err(|error| ErrorData::invalid_params(format!("inputResponses: {error}"), None))?;
        self.progress = round.progress;
        match answer {
            _ if wall_clock() > round.expires_at => self.hear_nothing(Some(Silence::Unanswered)),
            None => self.hear_nothing(None),
            Some(answer) => match self.tools.engine.redeem(&round.ticket, round.expires_at).await {
                Ok(true) => self.hear(&round.layout, &answer),
                Ok(false) => self.hear_nothing(Some(Silence::Replayed)),
                Err(error) => return Ok(Some(error)),
            },
        }
        Ok(None)
    }

    pub(super) async fn ask(&mut self, question: Question) -> Result<Turn, ErrorData> {
        let version = self.context.protocol_version().unwrap_or(ProtocolVersion::V_2025_06_18);
        let elicitation =
            self.context.client_capabilities().and_then(|capabilities| capabilities.elicitation);
        let abilities = Abilities {
            has_defaults: version >= ProtocolVersion::V_2025_11_25,
            has_numbers: self.progress.blanks == 0,
        };
        let form =
            form(&question, abilities).filter(|_| elicitation.is_some_and(|modes| modes.supports_form()));
        self.progress.dialogue = question.dialogue;
        self.progress.questions += 1;
        match form {
            None => self.hear_nothing(Some(Silence::Unreachable)),
            Some(_) if self.progress.questions > MOST_QUESTIONS => self.hear_nothing(Some(Silence::Unusable)),
            Some((form, layout)) if version.has_initialize() => match self.push(form).await {
                Some(answer) => self.hear(&layout, &answer),
                None => self.hear_nothing(Some(Silence::Unanswered)),
            },
            Some((form, layout)) => return self.round(form, layout).map(Turn::Later),
        }
        Ok(Turn::Taken)
    }

    /// `None` if the client fails, cancels the call, or takes too long.
    async fn push(&self, form: ElicitRequestParams) -> Option<ElicitResult> {
        let (peer, limit) = (&self.context.peer, Duration::from_millis(TIME_TO_ANSWER.into()));
        // Progress keeps the client's own time-out from running out while the person thinks.
        let reassure = async {
            for count in 1_u32.. {
                sleep(BETWEEN_PROGRESS_NOTES).await;
                if let Some(token) = self.context.meta.get_progress_token() {
                    let progress = f64::from(self.progress.questions * 1000 + count);
                    peer.notify_progress(ProgressNotificationParam::new(token, progress)).await.ok();
                }
            }
        };
        tokio::select! {
            biased;
            () = self.context.ct.cancelled() => None,
            answer = peer.create_elicitation_with_timeout(form, Some(limit)) => answer.ok(),
            () = reassure => None,
        }
    }

    fn round(&self, form: ElicitRequestParams, layout: Layout) -> Result<InputRequiredResult, ErrorData> {
        let request = (layout.key().to_owned(), InputRequest::Elicitation(ElicitRequest::new(form)));
        let (ticket, expires_at) =
            (Uuid::new_v4().simple().to_string(), wall_clock() + i64::from(TIME_TO_ANSWER));
        let round = Round { ticket, expires_at, layout, progress: self.progress.clone() };
        let binding = self.binding();
        let sealed =
            self.tools.codec.seal_json_with(&round, &SealOptions::new().associated_data(binding.as_bytes()));
        let sealed = sealed.map_err(|error| ErrorData::internal_error(error.to_string(), None))?;
        Ok(InputRequiredResult::new(Some([request].into()), Some(sealed)))
    }

    fn hear(&mut self, layout: &Layout, answer: &ElicitResult) {
        let reading = match answer.action {
            ElicitationAction::Accept => layout.read(answer.content.as_ref()),
            ElicitationAction::Decline => Reading::Disagreed,
            _ => return self.hear_nothing(Some(Silence::Cancelled)),
        };
        match reading {
            Reading::Agreed => {}
            Reading::Disagreed => self.hear_nothing(Some(Silence::Declined)),
            Reading::Arguments(arguments) => self.progress.dialogue.arguments = Some(arguments),
            Reading::Blank => {
                self.progress.blanks += 1;
                self.hear_nothing((self.progress.blanks >= MOST_BLANKS).then_some(Silence::Unusable));
            }
        }
    }

    /// Without a `silence`, the question is asked again.
    fn hear_nothing(&mut self, silence: Option<Silence>) {
        self.progress.dialogue.withhold_consent(silence);
    }

    /// What a `requestState` is good for: this caller making this call.
    fn binding(&self) -> String {
        let Envelope { instance, revision, request_id, arguments } = self.envelope;
        let call = Json::Array(vec![
            Json::number(ROUND_FORMAT),
            self.caller.name.as_str().into(),
            Json::from(&*self.params.name),
            instance.clone().into(),
            revision.map(Json::number).into(),
            request_id.clone().into(),
            arguments.clone(),
        ]);
        call.canonical()
    }
}

impl Layout {
    fn key(&self) -> &'static str {
        match self {
            Self::Confirmation => "confirm",
            Self::Arguments(_) => "arguments",
        }
    }
}
