//! What it takes to put questions some other way than over MCP: in a chat, a form, or to a model.

pub use async_trait::async_trait;
pub use vsm_core::form::{Choice, Form, FormField, Input};
use vsm_engine::driver;
pub use vsm_engine::driver::{Answer, Kind, Question};

use super::Report;

/// Something that can be asked questions: a terminal, a model, a chat.
#[async_trait]
pub trait Channel: Send {
    /// Answers for the agent if `question.is_for_agent`, and otherwise for the person. A channel that
    /// cannot reach them gives [`Answer::Unreachable`].
    async fn ask(&mut self, question: &Question) -> Answer;

    /// Hears of each step that a drive has taken. The report's `call` names it.
    fn taken(&mut self, _report: &Report) {}
}

/// A channel as the engine uses it.
pub(super) struct Driven<'c>(pub &'c mut dyn Channel);

#[async_trait]
impl driver::Channel for Driven<'_> {
    async fn ask(&mut self, question: &Question) -> Answer {
        self.0.ask(question).await
    }

    fn taken(&mut self, call: &str, report: vsm_engine::engine::Report) {
        self.0.taken(&Report::of(report.with("call", call)));
    }
}
