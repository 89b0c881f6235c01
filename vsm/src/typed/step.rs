//! One call in progress.
//!
//! As in the evaluator, a transition's body never calls the host: it stops with a question, and is run again
//! once the answer is here. One body therefore serves a host that blocks, one that is async, and the
//! resolving of a doubt.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, OnceLock};

use vsm_core::eval::Confirmation;
use vsm_core::show::visible;
use vsm_core::time::{LAST_NOW, format_time};
use vsm_core::types::TextType;

use super::bounds::Site;
use super::sharing::Turn;
use super::{EffectError, InDoubt, Invalid, QueryError, Refusal, RefusalKind, Refused, StepError, Time};

/// What the world has said so far in one step. `Answers` has a [`Memo`] for each query.
pub struct StepContext<Answers, Done> {
    pub answers: Answers,
    pub effect: Option<Result<Done, EffectError>>,
    pub confirmations: Vec<Confirmation>,
    pub key: Key,
    pub(super) is_agreed: bool,
    pub(super) turn: Turn,
    pub(super) now: i64,
    caller: Option<Arc<str>>,
}

/// Why a body did not reach a `goto`.
pub enum Stop<Question> {
    Refused(Refusal),
    /// A fault in an expression, until it is known whose `range` property it breaks.
    Range(Site),
    Ask(Question),
    Confirm,
    /// The step must be tried again, perhaps after another step's effect has ended.
    Retry,
}

/// The answers to one query. The first is kept inline, so that most steps allocate nothing for it.
pub struct Memo<Arguments, Answer> {
    first: Option<(Arguments, Result<Answer, QueryError>)>,
    others: BTreeMap<Arguments, Result<Answer, QueryError>>,
}

/// An idempotency key, made only if someone asks for it.
#[derive(Debug, Default)]
pub struct Key(pub(super) OnceLock<String>);

impl<Answers: Default, Done> Default for StepContext<Answers, Done> {
    #[inline]
    fn default() -> Self {
        let (answers, confirmations, key, turn) = Default::default();
        Self { answers, effect: None, is_agreed: false, confirmations, key, turn, now: 0, caller: None }
    }
}

impl<Answers, Done> StepContext<Answers, Done> {
    #[inline]
    #[must_use]
    pub fn at(mut self, time: Time) -> Self {
        self.now = time.milliseconds.max(0);
        self
    }

    #[inline]
    #[must_use]
    pub fn by(mut self, caller: Arc<str>) -> Self {
        self.caller = Some(caller);
        self
    }

    #[inline]
    pub fn now(&self) -> i64 {
        self.now
    }

    pub fn caller(&self) -> Arc<str> {
        self.caller.clone().unwrap_or_default()
    }

    pub fn caller_or(&self, otherwise: impl FnOnce() -> Arc<str>) -> Arc<str> {
        self.caller.clone().unwrap_or_else(otherwise)
    }

    /// Raises the time to the last step's, and holds it and the caller to what the proofs assume.
    #[inline]
    pub fn admit<Q>(&mut self, last_step: i64) -> Result<(), Stop<Q>> {
        // Other instances may move the clock during an effect, but the step keeps the time at which it ran that.
        if self.effect.is_none() {
            self.now = self.now.max(last_step);
        }
        if self.now > LAST_NOW {
            return Err(Stop::bad_input("now: expected a time before the year 9000"));
        }
        if self.caller.as_deref().is_some_and(|caller| !TextType::ANY.allows(caller)) {
            return Err(Stop::bad_input("caller: expected at most 65536 characters"));
        }
        Ok(())
    }

    #[inline]
    pub fn require_due<Q>(&self, timer: &str, due: i64) -> Result<(), Stop<Q>> {
        if self.now >= due {
            return Ok(());
        }
        Err(Stop::refused(
            RefusalKind::NotDue,
            format!("`{timer}` is not due until {}", format_time(due.into())),
        ))
    }

    pub fn confirm(&mut self, role: Option<&str>, text: impl Into<String>) {
        self.confirmations.push(Confirmation::new(role, text));
    }

    #[inline]
    pub fn is_confirmed(&self, role: Option<&str>) -> bool {
        self.confirmations.iter().any(|it| it.role.as_deref() == role)
    }

    /// The texts for the person and for each role, in the order of asking.
    pub fn questions(&self) -> Vec<(Option<String>, Vec<String>)> {
        Confirmation::by_role(&self.confirmations)
    }

    /// Asks about the `confirm`s passed so far, unless they have been agreed to.
    #[inline]
    pub fn await_agreement<Q>(&self) -> Result<(), Stop<Q>> {
        if self.is_agreed || self.confirmations.is_empty() { Ok(()) } else { Err(Stop::Confirm) }
    }

    /// Takes the answer of the person, or of a role. A no ends the step.
    pub fn record_agreement<Q>(&mut self, role: Option<&str>, is_agreed: bool) -> Result<(), Stop<Q>> {
        (self.is_agreed, self.turn.has_waited) = (is_agreed, true);
        if is_agreed {
            return Ok(());
        }
        let declined: Vec<_> =
            self.confirmations.iter().filter(|it| it.role.as_deref() == role).cloned().collect();
        Err(Stop::refused(RefusalKind::Declined, vsm_core::eval::Refusal::declined(&declined).message))
    }

    /// Ends a step that can run an effect. If that is in doubt, keeps all that `attempt` needs to run again.
    pub fn conclude<Token, Next, Outcome, Q>(
        mut self,
        ended: Result<Next, (Token, Stop<Q>)>,
        attempt: impl Fn(Token, &mut Self) -> Result<Next, (Token, Stop<Q>)> + Send + Sync + 'static,
        done: fn(Outcome) -> Done,
    ) -> Result<Next, StepError<Token, Next, Outcome>>
    where
        Self: Send + Sync + 'static,
        Token: Send + Sync + 'static,
        Outcome: 'static,
    {
        let (token, refusal) = match ended {
            Ok(next) => {
                self.release();
                return Ok(next);
            }
            Err((token, stop)) => (token, stop.into_refusal()),
        };
        // A fault after the effect is a doubt too: with the token back, the effect could be run twice.
        if matches!(self.effect, None | Some(Err(EffectError::Rejected(_)))) {
            self.release();
            return Err(StepError::Refused(Refused { token, refusal }));
        }
        if let Some(hold) = &self.turn.hold {
            hold.put_in_doubt();
        }
        let key = self.key.get().to_owned();
        let resume = move |outcome: Result<Outcome, String>| {
            self.effect = Some(outcome.map(done).map_err(EffectError::Rejected));
            self.confirmations.clear();
            let ended = attempt(token, &mut self);
            self.conclude(ended, attempt, done)
        };
        Err(StepError::InDoubt(InDoubt { cause: refusal, key, resume: Box::new(resume) }))
    }

    #[inline]
    fn release(&mut self) {
        if let Some(hold) = self.turn.hold.take() {
            hold.release();
        }
    }
}

impl<Question> Stop<Question> {
    #[inline]
    fn refused(kind: RefusalKind, message: impl Into<Cow<'static, str>>) -> Self {
        Self::Refused(Refusal::new(kind, message))
    }

    #[inline]
    pub fn guard(message: impl Into<Cow<'static, str>>) -> Self {
        Self::refused(RefusalKind::Guard, message)
    }

    #[inline]
    pub fn rule(name: &'static str, message: impl Into<Cow<'static, str>>) -> Self {
        Self::Refused(Refusal::of_rule(name, message.into()))
    }

    #[inline]
    pub fn bad_input(message: impl Into<Cow<'static, str>>) -> Self {
        Self::refused(RefusalKind::BadInput, message)
    }

    #[inline]
    pub fn host_error(message: impl Into<Cow<'static, str>>) -> Self {
        Self::refused(RefusalKind::HostError, message)
    }

    #[inline]
    pub fn in_doubt(message: impl Into<Cow<'static, str>>) -> Self {
        Self::refused(RefusalKind::InDoubt, message)
    }

    pub fn effect_failed(reason: &str) -> Self {
        Self::refused(RefusalKind::EffectFailed, visible(reason))
    }

    /// The `error` of a `catch`, which the proofs take to be a `Text`.
    pub fn caught(reason: &str) -> Arc<str> {
        reason.chars().take(TextType::ANY.max).collect::<String>().into()
    }

    /// A property that the step has broken.
    #[inline]
    pub fn broken(kind: &'static str, name: &'static str, site: Site) -> Self {
        Self::Refused(Refusal::fault(kind, name, site))
    }

    /// Makes a fault in an expression a breach of the `range` property of `owner`.
    #[inline]
    #[must_use]
    pub fn blame(self, owner: &'static str) -> Self {
        match self {
            Self::Range(site) => Self::broken("range", owner, site),
            other => other,
        }
    }

    #[inline]
    pub fn into_refusal(self) -> Refusal {
        match self {
            Self::Refused(refusal) => refusal,
            // INVARIANT: every question is answered and every fault blamed before a step ends.
            _ => Refusal::new(RefusalKind::Fault, "the step ended early, which is a defect in vsm"),
        }
    }

    #[inline]
    pub fn give_back<Token>((token, stop): (Token, Self)) -> Refused<Token> {
        Refused { token, refusal: stop.into_refusal() }
    }
}

impl<Question> From<Site> for Stop<Question> {
    #[inline]
    fn from(site: Site) -> Self {
        Self::Range(site)
    }
}

impl<Question> From<Invalid> for Stop<Question> {
    #[inline]
    fn from(invalid: Invalid) -> Self {
        Self::bad_input(invalid.0)
    }
}

impl<Arguments, Answer> Default for Memo<Arguments, Answer> {
    #[inline]
    fn default() -> Self {
        Self { first: None, others: BTreeMap::new() }
    }
}

impl<Arguments: Ord, Answer> Memo<Arguments, Answer> {
    pub fn insert(&mut self, arguments: Arguments, answer: Result<Answer, QueryError>) {
        match self.first {
            None => self.first = Some((arguments, answer)),
            Some(_) => drop(self.others.insert(arguments, answer)),
        }
    }

    /// The answer of the query `name` for `arguments`, or else the question to ask.
    pub fn get<Q>(
        &self,
        name: &str,
        arguments: Arguments,
        ask: fn(Arguments) -> Q,
    ) -> Result<&Answer, Stop<Q>> {
        match self.find(&arguments) {
            Some(Ok(answer)) => Ok(answer),
            Some(Err(error)) => {
                Err(Stop::host_error(format!("`{name}` failed: {}", visible(error.reason()))))
            }
            None => Err(Stop::Ask(ask(arguments))),
        }
    }

    /// What a `catch` gets: the host's error, or the reason why `read` refuses the answer.
    pub fn error<Q>(
        &self,
        arguments: Arguments,
        read: impl FnOnce(Arguments) -> Result<Answer, Stop<Q>>,
    ) -> Result<Option<Arc<str>>, Stop<Q>> {
        if let Some(Err(error)) = self.find(&arguments) {
            return Ok(Some(Stop::<Q>::caught(error.reason())));
        }
        match read(arguments) {
            Ok(_) => Ok(None),
            Err(Stop::Refused(refusal)) => Ok(Some(Stop::<Q>::caught(&refusal.message()))),
            Err(stop) => Err(stop),
        }
    }

    fn find(&self, arguments: &Arguments) -> Option<&Result<Answer, QueryError>> {
        let first = self.first.as_ref().filter(|(asked, _)| asked == arguments);
        first.map(|(_, answer)| answer).or_else(|| self.others.get(arguments))
    }
}

impl Key {
    pub fn get(&self) -> &str {
        // The standard library seeds these hashers from the operating system, and gives no two the same keys.
        let half = |part: u8| RandomState::new().hash_one((part, std::process::id(), Time::now()));
        self.0.get_or_init(|| format!("{:016x}{:016x}", half(0), half(1)))
    }
}
