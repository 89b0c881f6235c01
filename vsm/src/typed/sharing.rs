//! The data that instances share, and a step's turn at it.
//!
//! Each attempt at a step runs under one lock. An attempt calls no host, so the lock is never kept for long.

use std::any::Any;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::holds::{Access, Hold, Holds, Wait};
use super::step::{StepContext, Stop};
use super::{Refusal, RefusalKind, Time};

/// What a generated handle points to.
pub struct Store<Data> {
    contents: Mutex<Contents<Data>>,
    holds: Arc<Holds>,
}

pub struct Contents<Data> {
    pub variables: Data,
    pub instances: Instances<Data>,
}

/// One instance's invariants, as a function of the shared data before a step, the data after it, and its time.
pub type Check<Data> = Box<dyn Fn(&Data, &Data, i64) -> Result<(), Refusal> + Send>;

/// The invariants that a step of another instance could break. Only a machine that is not proved has any.
pub struct Instances<Data>(Vec<Option<Check<Data>>>);

/// The part of a step that only machines with shared data or tallies use.
#[derive(Default)]
pub(super) struct Turn {
    pub hold: Option<Hold>,
    wait: Option<Wait>,
    /// The texts and the effect that the person was last asked about.
    proposal: Option<Box<dyn Any + Send + Sync>>,
    proposed_at: Option<i64>,
    pub has_waited: bool,
    last_step: i64,
    is_async: bool,
}

impl<Data: Clone> Store<Data> {
    pub fn new(variables: Data) -> Self {
        let contents = Contents { variables, instances: Instances(Vec::new()) };
        Self { contents: Mutex::new(contents), holds: Arc::default() }
    }

    pub fn read(&self) -> Data {
        self.contents.lock().unwrap_or_else(PoisonError::into_inner).variables.clone()
    }
}

impl<Data> Instances<Data> {
    pub fn next_position(&self) -> usize {
        self.0.len()
    }

    pub fn record(&mut self, position: usize, check: Option<Check<Data>>) {
        match self.0.get_mut(position) {
            Some(known) => *known = check,
            None => self.0.push(check),
        }
    }

    pub fn check_others<Q>(&self, own: usize, before: &Data, after: &Data, time: i64) -> Result<(), Stop<Q>> {
        let others = self.0.iter().enumerate().filter(|(position, _)| *position != own);
        let mut checks = others.filter_map(|(_, check)| check.as_ref());
        checks.try_for_each(|check| check(before, after, time)).map_err(Stop::Refused)
    }
}

impl<Answers, Done> StepContext<Answers, Done> {
    /// Tries the step, and tries it again after each effect that is in its way. After any wait, for an effect or
    /// for the person, the step moves on to the time that `clock` gives.
    pub fn attempt<Token, Next, Q>(
        &mut self,
        mut token: Token,
        attempt: &impl Fn(Token, &mut Self) -> Result<Next, (Token, Stop<Q>)>,
        clock: impl Fn() -> Time,
    ) -> Result<Next, (Token, Stop<Q>)> {
        loop {
            self.prepare(&clock);
            token = match attempt(token, self) {
                Err((token, Stop::Retry)) => token,
                ended => return ended,
            };
            if let Some(wait) = self.turn.wait.take() {
                wait.block();
            }
        }
    }

    pub async fn attempt_async<Token, Next, Q>(
        &mut self,
        mut token: Token,
        attempt: &impl Fn(Token, &mut Self) -> Result<Next, (Token, Stop<Q>)>,
        clock: impl Fn() -> Time,
    ) -> Result<Next, (Token, Stop<Q>)> {
        self.turn.is_async = true;
        loop {
            self.prepare(&clock);
            token = match attempt(token, self) {
                Err((token, Stop::Retry)) => token,
                ended => return ended,
            };
            if let Some(wait) = self.turn.wait.take() {
                wait.ended().await;
            }
        }
    }

    fn prepare(&mut self, clock: &impl Fn() -> Time) {
        self.confirmations.clear();
        if std::mem::take(&mut self.turn.has_waited) {
            self.now = self.now.max(clock().milliseconds);
        }
    }

    /// Locks the data for one attempt, unless another step's effect holds a part of `footprint`.
    pub fn lock<'s, Data, Q>(
        &mut self,
        store: &'s Store<Data>,
        footprint: &[Access],
    ) -> Result<MutexGuard<'s, Contents<Data>>, Stop<Q>> {
        let contents = store.contents.lock().map_err(|_| {
            let message =
                "an earlier step panicked while it changed the shared data, which is a defect in vsm";
            Stop::Refused(Refusal::new(RefusalKind::Fault, message))
        })?;
        if self.effect.is_none() {
            self.turn.wait = store.holds.admit(footprint, self.turn.is_async).map_err(Stop::Refused)?;
        }
        self.turn.has_waited = self.turn.wait.is_some();
        if self.turn.has_waited { Err(Stop::Retry) } else { Ok(contents) }
    }

    /// Keeps other steps out of `footprint` until this one ends. The data must still be locked.
    pub fn hold<Data>(&mut self, store: &Store<Data>, footprint: &[Access]) {
        self.turn.hold = Some(store.holds.take(footprint.to_vec(), self.turn.is_async));
    }

    /// The time of the step before this one. Steps that pass this one during its effect come after it.
    pub fn time_before(&mut self, last_step: i64) -> i64 {
        if self.effect.is_none() {
            self.turn.last_step = last_step;
        }
        self.turn.last_step
    }

    /// Forgets the person's yes if the texts or `effect` are no longer what they agreed to.
    pub fn propose<Effect: PartialEq + Send + Sync + 'static, Q>(
        &mut self,
        effect: impl FnOnce() -> Effect,
    ) -> Result<(), Stop<Q>> {
        if self.confirmations.is_empty() || self.effect.is_some() {
            return Ok(());
        }
        let proposal = (self.confirmations.clone(), effect());
        if self.turn.proposal.as_deref().and_then(|it| it.downcast_ref()) == Some(&proposal) {
            return Ok(());
        }
        // If only the time has changed them, the step is taken as of the question. Asking again might never end.
        if let Some(time) = self.turn.proposed_at.take() {
            self.now = time;
            return Err(Stop::Retry);
        }
        self.is_agreed = false;
        self.turn.proposal = Some(Box::new(proposal));
        self.turn.proposed_at = Some(self.now);
        Ok(())
    }
}
