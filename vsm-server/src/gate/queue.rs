//! Calls on one instance take turns, since an agent that sends several at once expects none to be `busy`.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use vsm_core::eval::RefusalCode;

use vsm_engine::driver::{Interview, Progress, Step, Turn};
use vsm_engine::engine::report::refused;
use vsm_engine::engine::{Engine, Error, Report};

const BETWEEN_LOOKS: Duration = Duration::from_millis(25);
/// A call that is `busy` for this many turns is being kept out by something other than effects.
const MOST_TURNS: u32 = 32;

/// An instance, and the line of calls for it within this process.
pub(super) struct Session {
    pub instance: String,
    line: Mutex<()>,
}

/// A step that waits for its turn. It leaves the line while the person is being asked.
pub(super) struct Queued<'q> {
    pub engine: &'q Engine,
    pub session: &'q Session,
    pub step: Step<'q>,
    pub cancelled: &'q CancellationToken,
    /// Whether this call may repeat one that a person answers elsewhere, even while its own form is open.
    pub may_be_answered: bool,
}

impl Session {
    pub fn new(instance: String) -> Arc<Self> {
        Arc::new(Self { instance, line: Mutex::default() })
    }

    /// Waits out an effect that a replica, an operator or an abandoned call is performing.
    async fn idle(&self, engine: &Engine) -> Result<(), Error> {
        while let Some(effect) = engine.load(&self.instance).await?.and_then(|instance| instance.effect) {
            if engine.is_closing() || engine.effect_status(&effect).await?.doubt.is_some() {
                break;
            }
            sleep(BETWEEN_LOOKS).await;
        }
        Ok(())
    }
}

impl Interview for Queued<'_> {
    type Output = Report;

    async fn advance(&mut self) -> Result<Turn<Report>, Error> {
        let given_up = || {
            Turn::Done(Report::without_instance(None, refused(RefusalCode::Busy, "the call was cancelled")))
        };
        let Some(_turn) = self.cancelled.run_until_cancelled(self.session.line.lock()).await else {
            return Ok(given_up());
        };
        let mut turns = 0;
        loop {
            turns += 1;
            if self.may_be_answered
                && let Some(report) = self.step.take_answer().await?
            {
                return Ok(Turn::Done(report));
            }
            self.step.catch_up().await?;
            let turn = self.step.advance().await?;
            let is_busy = matches!(&turn, Turn::Done(report) if report.text("code") == Some("busy"));
            if !is_busy || turns == MOST_TURNS || self.engine.is_closing() {
                return Ok(turn);
            }
            match self.cancelled.run_until_cancelled(self.session.idle(self.engine)).await {
                Some(waited) => waited?,
                None => return Ok(given_up()),
            }
        }
    }

    fn progress(&mut self) -> &mut Progress {
        self.step.progress()
    }
}
