//! The way back from a host to the caller, while a query or effect is under way.
//!
//! The engine reads none of what travels here. It only decides what may pass, since whatever a host says can hold
//! the same data as its answer.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;
use vsm_core::Json;

use crate::lock;

/// A host and a client that answers by itself could otherwise go on for ever.
const MOST_QUESTIONS: u32 = 100;

/// The caller's end, which comes with a request.
#[derive(Clone)]
pub struct Link {
    /// What a host may want to know of the caller's program, such as which questions it can answer.
    pub client: Arc<Json>,
    /// A message that finds it full is dropped, unless it is a question.
    pub messages: mpsc::Sender<Message>,
    pub cancelled: CancellationToken,
    /// Whether the same step has just been committed, after [`Message::CallAgain`].
    pub is_noted: bool,
}

/// From a host to the caller.
pub enum Message {
    /// The host is still at work. Its own words for that may not pass.
    Working,
    Notice(Json),
    /// Pass it on only once the step has been committed, and has given the caller the host's answer.
    HeldNotice(Json),
    /// The host closes the channel if it no longer wants the answer.
    Question(Json, oneshot::Sender<Json>),
    /// A question was not put, because the step had yet to note the read. Once it has, make the call again.
    CallAgain,
}

/// How much of the host's words may reach the caller before its answer does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Access {
    /// The step does not pass the answer on.
    #[default]
    Closed,
    /// The step changes data, and nothing is stored yet. Notices are held, and no question is put.
    Unnoted,
    /// The step changes data, and its intent or an earlier try is stored. Notices are held.
    Held,
    Open,
}

/// The host's end. The default one leads to nobody.
#[derive(Clone, Default)]
pub struct Relay(Arc<Shared>);

#[derive(Default)]
struct Shared {
    link: Option<Link>,
    access: Access,
    may_cancel: bool,
    questions: AtomicU32,
    pauses: watch::Sender<Pauses>,
    remainder: Mutex<Option<Json>>,
}

#[derive(Clone, Copy, Default)]
struct Pauses {
    open: u32,
    /// When the first of the open ones began.
    since: Option<Instant>,
    /// Of those that have ended.
    total: Duration,
}

/// While it lives, the time of the attempt does not count towards its time-out.
pub struct Pause(Relay);

impl Relay {
    pub fn new(link: Option<Link>, access: Access, may_cancel: bool) -> Self {
        Self(Arc::new(Shared { link, access, may_cancel, ..Shared::default() }))
    }

    pub fn access(&self) -> Access {
        self.0.access
    }

    /// `None` if the caller is not there, as when a person has approved the call later.
    pub fn client(&self) -> Option<&Json> {
        Some(&self.0.link.as_ref()?.client)
    }

    /// How far the host has come. Where its words may not pass, the caller learns only that it is at work.
    pub fn progress(&self, notice: Json) {
        self.send(if self.access() == Access::Open { Message::Notice(notice) } else { Message::Working });
    }

    pub fn notify(&self, notice: Json) {
        match self.access() {
            Access::Closed => {}
            Access::Unnoted | Access::Held => self.send(Message::HeldNotice(notice)),
            Access::Open => self.send(Message::Notice(notice)),
        }
    }

    /// Whether a question may be put. If it could be after the step, the caller is told to call again.
    pub fn admits_question(&self) -> bool {
        if self.access() == Access::Unnoted {
            self.send(Message::CallAgain);
        }
        matches!(self.access(), Access::Held | Access::Open)
            && self.0.questions.load(Ordering::Relaxed) < MOST_QUESTIONS
    }

    /// Marks that a question which may be this call's is being put, and stops the clock for it.
    pub fn begin_question(&self) -> Pause {
        self.0.questions.fetch_add(1, Ordering::Relaxed);
        self.0.pauses.send_modify(|pauses| {
            pauses.open += 1;
            pauses.since.get_or_insert_with(Instant::now);
        });
        Pause(self.clone())
    }

    /// `None` if the caller has gone. A question with any of the host's words in it needs
    /// [`Relay::admits_question`] and [`Relay::begin_question`] first.
    pub async fn ask(&self, question: Json) -> Option<Json> {
        let (answer, answered) = oneshot::channel();
        self.0.link.as_ref()?.messages.send(Message::Question(question, answer)).await.ok()?;
        answered.await.ok()
    }

    /// Ends when the host should be told to stop. That is never, if stopping would leave an effect in doubt.
    pub async fn cancelled(&self) {
        match self.0.link.as_ref().filter(|_| self.0.may_cancel) {
            Some(link) => link.cancelled.cancelled().await,
            None => std::future::pending().await,
        }
    }

    pub fn is_cancelled(&self) -> bool {
        self.0.may_cancel && self.0.link.as_ref().is_some_and(|link| link.cancelled.is_cancelled())
    }

    /// Leaves the part of the host's reply that its [`Answer`](super::Answer) has no room for. The caller gets it if
    /// they get the answer.
    pub fn leave_remainder(&self, remainder: Option<Json>) {
        *lock(&self.0.remainder) = remainder;
    }

    pub fn remainder(&self) -> Option<Json> {
        lock(&self.0.remainder).clone()
    }

    /// Whether the caller has read a question that the step would not note if it were undone.
    pub(crate) fn has_unnoted_question(&self) -> bool {
        self.access() == Access::Held && self.0.questions.load(Ordering::Relaxed) > 0
    }

    fn send(&self, message: Message) {
        if let Some(link) = &self.0.link {
            link.messages.try_send(message).ok();
        }
    }
}

/// Ends at `deadline`, or as much later as the caller takes to answer questions from now on.
pub async fn time_out(relay: Option<&Relay>, deadline: Instant) {
    let Some(relay) = relay else { return sleep_until(deadline).await };
    let mut pauses = relay.0.pauses.subscribe();
    let (before, mut paused) = (pauses.borrow().total, Duration::ZERO);
    loop {
        sleep_until(deadline + paused).await;
        let total = pauses.wait_for(|pauses| pauses.open == 0).await.map_or(before, |pauses| pauses.total);
        if total - before <= paused {
            return;
        }
        paused = total - before;
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        self.0.0.pauses.send_modify(|pauses| {
            pauses.open -= 1;
            let ended = pauses.since.take_if(|_| pauses.open == 0);
            pauses.total += ended.map(|since| since.elapsed()).unwrap_or_default();
        });
    }
}
