//! Putting an interview's questions to the person at an MCP client, within one tool call.
//!
//! A legacy client is sent a request while its call waits. A modern one gets the question as its result,
//! and calls again with the answer and a sealed record of the interview so far.

use std::time::Duration;

use rmcp::model::{
    CallToolResponse, ClientResult, CustomRequest, ElicitRequest, ElicitRequestParams, ElicitResult,
    ElicitationAction, InputRequest, InputRequiredResult, InputResponses, ProgressNotificationParam,
    ProtocolVersion, ServerRequest,
};
use rmcp::service::{PeerRequestOptions, RequestContext};
use rmcp::{ErrorData, RoleServer};
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use vsm_core::Json;
use vsm_engine::driver::{Answer, Interview, InterviewState, Kind, Question, Turn};
use vsm_engine::engine::{Error, NoAnswer, Report};
use vsm_engine::wall_clock;

use super::links::{LinkNotifier, url_elicitation};
use super::{forms, respond, sessions};
use crate::members::TakeMember as _;
use crate::sealer::{Sealer, Unsealed};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);
/// Clients give up on a call after ten rounds.
const MOST_ROUNDS: u32 = 8;
/// A client that answers by itself would otherwise go round a machine's loop for ever.
const MOST_PUSHES: u32 = 100;
const SET_ASIDE: &str = "agent";

pub struct Exchange {
    context: RequestContext<RoleServer>,
    sealer: Sealer,
    binding: String,
    /// What a modern client has come back with, until it is unsealed.
    returned: Option<(String, InputResponses)>,
    /// Whether that came by [`Exchange::take_up`].
    is_taken_up: bool,
    /// For the next interview: where it was, with the answer heard.
    resumed: Option<Result<InterviewState, Error>>,
    /// A question that the interview has asked already.
    pub(super) first: Option<Question>,
    /// Sealed with each round and given back by [`Exchange::resume`].
    pub notes: Vec<Json>,
    questions: u32,
    /// If not, the client is asked nothing, whatever it has declared.
    pub(super) may_elicit: bool,
    /// Whether the `requestState` had expired or been used, so that its notes must not be acted on.
    pub staleness: Option<NoAnswer>,
    /// The links that a legacy client is yet to hear the end of.
    completions: Vec<LinkNotifier>,
    /// At a gate, it is cancelled once the host reports progress of its own.
    host_progress: Option<CancellationToken>,
}

pub enum Conducted<Output> {
    Done(Output),
    /// The result to return, so that the client asks and calls again.
    Later(InputRequiredResult),
    Failed(Error),
}

/// The `requestState`.
#[derive(Serialize, Deserialize)]
struct Round {
    /// The name of the one request in `inputRequests`.
    key: String,
    questions: u32,
    state: InterviewState,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    notes: Vec<Json>,
}

impl Exchange {
    /// `binding` names the caller, the tool and the arguments: a `requestState` is good for those alone.
    /// Responses that come without one answer nothing.
    pub fn new(
        context: &RequestContext<RoleServer>,
        request_state: Option<&str>,
        input_responses: Option<&InputResponses>,
        sealer: &Sealer,
        binding: String,
    ) -> Self {
        Self {
            context: context.clone(),
            sealer: sealer.clone(),
            binding,
            returned: request_state
                .map(|state| (state.to_owned(), input_responses.cloned().unwrap_or_default())),
            is_taken_up: false,
            resumed: None,
            first: None,
            notes: Vec::new(),
            questions: 0,
            may_elicit: true,
            staleness: None,
            completions: Vec::new(),
            host_progress: None,
        }
    }

    pub(crate) fn at_gate(self, host_progress: CancellationToken, may_ask: bool) -> Self {
        Self { host_progress: Some(host_progress), may_elicit: self.may_elicit && may_ask, ..self }
    }

    /// Why the `requestState` could not be checked, if it could not.
    pub fn take_failure(&mut self) -> Option<Error> {
        self.resumed.take_if(|resumed| resumed.is_err())?.err()
    }

    /// A name for `text` that a note can have, since the client cannot work it out.
    pub fn digest(&self, text: &str) -> String {
        self.sealer.digest(text)
    }

    /// Takes in what a modern client has come back with, if it has. It does so once.
    pub async fn resume(&mut self) -> Result<(), ErrorData> {
        let Some((sealed, responses)) = self.returned.take() else { return Ok(()) };
        let (mut round, no_answer): (Round, _) = match self.sealer.unseal(&sealed, &self.binding).await {
            Ok(Unsealed::Fresh(round)) => (round, None),
            Ok(Unsealed::Expired(round)) => (round, Some(NoAnswer::Unanswered)),
            Ok(Unsealed::Replayed(round)) => (round, Some(NoAnswer::Replayed)),
            Ok(Unsealed::Forged) => {
                let message = match self.is_taken_up {
                    true => {
                        "that question was asked in a call with other arguments; send the same ones again"
                    }
                    false => {
                        "the `requestState` was not issued for this call; make the call again without it"
                    }
                };
                return Err(ErrorData::invalid_params(message, None));
            }
            Err(error) => {
                self.resumed = Some(Err(error));
                return Ok(());
            }
        };
        self.staleness = no_answer;
        let result = responses.get(&round.key).map(ElicitResult::deserialize).transpose();
        match (no_answer, result) {
            (_, Err(error)) => {
                return Err(ErrorData::invalid_params(format!("inputResponses: {error}"), None));
            }
            (Some(no_answer), _) => round.state.give_up(no_answer),
            (None, Ok(Some(result))) => round.state.hear(answer_of(result)),
            // The interview asks again.
            (None, Ok(None)) => {}
        }
        (self.notes, self.questions, self.resumed) = (round.notes, round.questions, Some(Ok(round.state)));
        Ok(())
    }

    pub async fn conduct<I: Interview>(
        &mut self,
        interview: &mut I,
    ) -> Result<Conducted<I::Output>, ErrorData> {
        self.resume().await?;
        match self.resumed.take() {
            Some(Ok(state)) => *interview.state() = state,
            Some(Err(error)) => return Ok(Conducted::Failed(error)),
            None => {}
        }
        // Progress keeps the client's own time-out from running out while the person thinks.
        let (peer, token) = (self.context.peer.clone(), self.context.meta.get_progress_token());
        let host_progress = self.host_progress.clone();
        let send_progress = async {
            let Some(token) = token else { return };
            loop {
                sleep(PROGRESS_INTERVAL).await;
                // The time of day rises from one interview to the next too, as progress must.
                let progress = match &host_progress {
                    None => wall_clock() as f64 / 1000.0,
                    Some(has_begun) if has_begun.is_cancelled() => return,
                    // It stays below the host's, which may follow.
                    Some(_) => wall_clock() as f64 / 1e18,
                };
                let note = ProgressNotificationParam::new(token.clone(), progress);
                peer.notify_progress(note.with_message("Waiting for the person")).await.ok();
            }
        };
        let mut asking = std::pin::pin!(self.ask_all(interview));
        Ok(tokio::select! {
            biased;
            conducted = &mut asking => conducted,
            () = send_progress => asking.await,
        })
    }

    async fn ask_all<I: Interview>(&mut self, interview: &mut I) -> Conducted<I::Output> {
        let version = self.context.protocol_version().unwrap_or(ProtocolVersion::V_2025_06_18);
        let is_legacy = version.has_initialize();
        loop {
            let turn = match self.first.take() {
                Some(question) => Ok(Turn::Ask(question)),
                None => interview.advance().await,
            };
            for completion in &self.completions {
                completion.announce_if_over().await;
            }
            let question = match turn {
                Ok(Turn::Ask(question)) => question,
                Ok(Turn::Done(output)) => return Conducted::Done(output),
                Err(error) => return Conducted::Failed(error),
            };
            self.questions += 1;
            match self.elicitation(&question, &version) {
                None => interview.hear(Answer::Unreachable),
                Some(_) if self.questions > if is_legacy { MOST_PUSHES } else { MOST_ROUNDS } => {
                    interview.state().give_up(NoAnswer::Paused);
                }
                Some(request) if is_legacy => {
                    let answer = self.push(request, &version).await.map_or(Answer::Silence, answer_of);
                    if matches!(answer, Answer::Accept(_)) {
                        self.completions.extend(LinkNotifier::await_for(&question, &self.context.peer));
                    }
                    interview.hear(answer);
                }
                Some(request) => {
                    return Conducted::Later(self.round(&question, request, interview.state()));
                }
            }
        }
    }

    /// `None` if the client has not declared the mode that the question needs. rmcp would send it anyway.
    /// Also `None` if it would be pushed into a session in which another caller could answer.
    fn elicitation(&self, question: &Question, version: &ProtocolVersion) -> Option<ElicitRequestParams> {
        let modes = self.context.client_capabilities()?.elicitation.filter(|_| self.may_elicit)?;
        let is_rich = *version >= ProtocolVersion::V_2025_11_25;
        match question.kind {
            _ if question.is_for_agent || *version < ProtocolVersion::V_2025_06_18 => None,
            _ if version.has_initialize() && !sessions::is_private(&self.context.extensions) => None,
            Kind::Link { .. } => url_elicitation(question).filter(|_| is_rich && modes.supports_url()),
            _ => forms::elicitation(question, is_rich).filter(|_| !is_rich || modes.supports_form()),
        }
    }

    /// `None` if the client fails, cancels the call, or takes too long.
    async fn push(&self, params: ElicitRequestParams, version: &ProtocolVersion) -> Option<ElicitResult> {
        let request = if *version >= ProtocolVersion::V_2025_11_25 {
            ServerRequest::ElicitRequest(ElicitRequest::new(params))
        } else {
            // rmcp always writes a `mode`, which this revision does not have.
            let mut params = serde_json::to_value(params).ok()?;
            params.as_object_mut()?.take_member("mode");
            ServerRequest::CustomRequest(CustomRequest::new("elicitation/create", Some(params)))
        };
        let sent = self.context.peer.send_cancellable_request(request, PeerRequestOptions::no_options());
        let mut handle = sent.await.ok()?;
        let answered = tokio::select! {
            biased;
            () = self.context.ct.cancelled() => None,
            answer = timeout(self.sealer.lifetime, &mut handle.rx) => answer.ok(),
        };
        match answered {
            Some(Ok(Ok(ClientResult::ElicitResult(result)))) => Some(result),
            Some(_) => None,
            None => {
                // Otherwise the form would stay open, with nobody to hear its answer.
                handle.cancel(Some("the call is no longer waiting".to_owned())).await.ok();
                None
            }
        }
    }

    fn round(
        &self,
        question: &Question,
        params: ElicitRequestParams,
        state: &InterviewState,
    ) -> InputRequiredResult {
        let key = match question.kind {
            Kind::Select => "call",
            Kind::Survey => "arguments",
            Kind::Affirm => "confirm",
            _ => "link",
        };
        let (notes, state) = (self.notes.clone(), state.clone());
        let round = Round { key: key.to_owned(), questions: self.questions, state, notes };
        let request = (key.to_owned(), InputRequest::Elicitation(ElicitRequest::new(params)));
        InputRequiredResult::new(Some([request].into()), Some(self.sealer.seal(&round, &self.binding)))
    }

    /// Seals an interview that a later call of the tool is to take up, with [`Exchange::take_up`].
    pub fn set_aside(&self, state: &InterviewState) -> String {
        let (notes, state) = (self.notes.clone(), state.clone());
        self.sealer.seal(&Round { key: SET_ASIDE.to_owned(), questions: 0, state, notes }, &self.binding)
    }

    /// Goes on from what was set aside. `answer` is the agent's, so no question to the person is ever set aside open.
    pub fn take_up(&mut self, sealed: String, answer: Option<serde_json::Value>) {
        let accepted =
            |content| (SET_ASIDE.to_owned(), serde_json::json!({"action": "accept", "content": content}));
        self.is_taken_up = true;
        self.returned = Some((sealed, answer.map(accepted).into_iter().collect()));
    }

    /// Whether this call has sent a legacy client's person to a link.
    pub(super) fn has_opened_link(&self) -> bool {
        !self.completions.is_empty()
    }
}

impl<Output: Into<Report>> Conducted<Output> {
    pub fn into_response(self) -> CallToolResponse {
        match self {
            Self::Done(report) => respond(Ok(report.into())),
            Self::Later(round) => CallToolResponse::InputRequired(round),
            Self::Failed(error) => respond(Err(error)),
        }
    }
}

fn answer_of(result: ElicitResult) -> Answer {
    match result.action {
        ElicitationAction::Accept => Answer::Accept(result.content.map(Json::from).unwrap_or_default()),
        ElicitationAction::Decline => Answer::Decline,
        _ => Answer::Cancel,
    }
}
