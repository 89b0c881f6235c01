//! Pulls typed values out of whoever must give them, over any channel.
//!
//! An [`Interview`] runs until it has a [`Question`] and then returns, with all that it knows in its
//! [`InterviewState`]. So one piece of code serves a terminal that answers at once, a protocol that answers in
//! another request to another replica, and a person who answers tomorrow.

mod answering;
mod call;
mod drive;
mod linked;
mod menu;
mod pending;
mod question;
pub(crate) mod state;
pub(crate) mod stored;
mod survey;
mod watch;

use std::time::Duration;

pub use answering::AnswerInterview;
use async_trait::async_trait;
pub use call::CallInterview;
pub use drive::{Drive, DriveReport, DriveStatus, Subject};
pub use linked::{LinkedQuestion, LinkedSurvey};
pub use menu::link_of;
pub use pending::{Pending, PendingKind};
pub use question::{Answer, CALL, Kind, Question};
pub use state::{InterviewState, TakenStep};
pub use stored::is_question_id;
pub use survey::Survey;
use vsm_core::form::Draft;
pub use watch::Watch;

use crate::engine::{Error, Report, Via};

/// Something that can be asked questions: a terminal, a model, a chat.
#[async_trait]
pub trait Channel: Send {
    /// Answers for the agent if `question.is_for_agent`, and otherwise for the person. A channel that
    /// cannot reach them gives [`Answer::Unreachable`].
    async fn ask(&mut self, question: &Question) -> Answer;

    /// Hears of each step that a drive has taken.
    fn taken(&mut self, _call: &str, _report: Report) {}
}

/// Work that needs answers.
pub trait Interview: Send {
    type Output;

    /// Goes as far as it can. Without a `hear` in between, it asks the same again.
    fn advance(&mut self) -> impl Future<Output = Result<Turn<Self::Output>, Error>> + Send;

    /// All that must be kept to go on later, in a new interview of the same making.
    fn state(&mut self) -> &mut InterviewState;

    /// Takes the answer to the last question.
    fn hear(&mut self, answer: Answer) {
        self.state().hear(answer);
    }
}

pub enum Turn<Output> {
    Ask(Question),
    Done(Output),
}

/// How questions are put.
#[derive(Clone, Debug)]
pub struct PromptOptions {
    /// The style of prompt to prefer to the audience's own.
    pub style: Option<String>,
    /// Whether the steps of `agent` go to the person too.
    pub asks_person: bool,
    /// Whether the channel is fit to carry a `Secret`. If not, the person is sent to vsm's own page.
    pub takes_secrets: bool,
    /// The address under which vsm serves its pages.
    pub pages: Option<String>,
    /// How long to wait for what a person does behind a link, before returning without it.
    pub patience: Duration,
    /// Whether an operator's drive offers timers, and moves the engine's clock on to fire them.
    pub skips_time: bool,
    /// Whether the channel answers for every role that must confirm. Only a rehearsal may, as it has no real effects.
    pub plays_roles: bool,
    /// Whether a form is asked again however often it is wrong. That suits only a person who can leave.
    pub forgives_mistakes: bool,
    /// Where the answers come from, and why the person gives the next one, for the journal.
    pub via: Option<Via>,
    pub reason: Option<String>,
}

impl Default for PromptOptions {
    fn default() -> Self {
        Self {
            style: None,
            asks_person: false,
            takes_secrets: false,
            pages: None,
            patience: Duration::from_secs(10),
            skips_time: false,
            plays_roles: false,
            forgives_mistakes: false,
            via: None,
            reason: None,
        }
    }
}

impl PromptOptions {
    fn has_had_enough_of(&self, draft: &Draft) -> bool {
        !self.forgives_mistakes && draft.wrong_answers() >= state::MOST_WRONG_ANSWERS
    }

    fn styles(&self, is_for_agent: bool) -> [&str; 2] {
        let own = if is_for_agent { "agent" } else { "human" };
        [self.style.as_deref().unwrap_or(own), own]
    }
}

/// Puts each of the interview's questions to the channel.
pub async fn conduct<I: Interview>(
    interview: &mut I,
    channel: &mut (impl Channel + ?Sized),
) -> Result<I::Output, Error> {
    loop {
        let turn = interview.advance().await;
        for (call, report) in std::mem::take(&mut interview.state().unreported) {
            channel.taken(&call, report);
        }
        match turn? {
            Turn::Done(output) => return Ok(output),
            Turn::Ask(question) => interview.hear(channel.ask(&question).await),
        }
    }
}
