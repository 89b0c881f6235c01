//! Driving a machine over a channel.

use std::fmt;

use vsm_runtime::driver::{self, Drive, Manner, Subject};

use super::channel::Channel;
use super::{Caller, Report, Toolbox, failure};
use crate::Error;

/// Offers the enabled transitions, asks for the chosen one's parameters, and asks for any confirmation.
///
/// A wrong answer is asked for again, with what was wrong. A refusal is a [`Report`], not an error.
pub struct Ask<'c> {
    channel: &'c mut dyn Channel,
    caller: Caller,
    manner: Manner,
}

impl<'c> Ask<'c> {
    /// Asks over a channel of your own, and takes the steps for `caller`. It never asks for a `Secret`.
    pub fn over(channel: &'c mut dyn Channel, caller: Caller) -> Self {
        Self { channel, caller, manner: Manner::default() }
    }

    /// Like [`over`](Self::over), for a channel that may be asked for a `Secret`: it neither shows nor keeps one.
    pub fn over_private(channel: &'c mut dyn Channel, caller: Caller) -> Self {
        Self { channel, caller, manner: Manner { takes_secrets: true, ..Manner::default() } }
    }

    /// Prefers the prompts of this style from now on.
    pub fn style(&mut self, style: impl Into<String>) -> &mut Self {
        self.manner.style = Some(style.into());
        self
    }

    /// Asks for the parameters of the machine's `start`, and then [`drive`](Self::drive)s the instance.
    pub async fn start(&mut self, toolbox: &Toolbox, machine: &str) -> Result<Report, Error> {
        self.conduct(toolbox, Subject::Machine(machine)).await
    }

    /// Takes an instance from state to state, until it ends, a step is refused or it is someone else's move.
    /// The report's `status` says which.
    pub async fn drive(&mut self, toolbox: &Toolbox, instance: &str) -> Result<Report, Error> {
        self.conduct(toolbox, Subject::Instance(instance)).await
    }

    async fn conduct(&mut self, toolbox: &Toolbox, subject: Subject<'_>) -> Result<Report, Error> {
        let mut drive = Drive::new(&toolbox.engine, &self.caller.0, subject, self.manner.clone());
        // Boxed, so that its large future does not become part of the caller's.
        Box::pin(driver::conduct(&mut drive, &mut *self.channel)).await.map_err(failure)
    }
}

impl fmt::Debug for Ask<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ask").field("caller", &self.caller).finish_non_exhaustive()
    }
}
