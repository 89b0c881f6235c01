//! The handle to a generated machine's shared variables.

use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};

use serde_json::json;
use team::{Asked, Established, Permit, SendEffect, Shared, SharedVariables, State};
use vsm::embed::{Call, Caller, Toolbox};
use vsm::{EffectError, RefusalKind, StepError, Time};

vsm::machine!("tests/fixtures/team.vsm");

const HOUR: i64 = 3_600_000;

type Hook<'h> = Mutex<Option<Box<dyn FnOnce() + Send + 'h>>>;

#[derive(Default)]
struct Bank<'h> {
    clock: i64,
    /// How long the person takes to answer.
    delay: i64,
    failure: Option<EffectError>,
    /// The async effect does not end while this is set.
    is_slow: AtomicBool,
    sent: AtomicI64,
    /// Each runs once, during the first question or effect.
    while_asking: Hook<'h>,
    while_sending: Hook<'h>,
    questions: AtomicI64,
}

fn hook<'h>(action: impl FnOnce() + Send + 'h) -> Hook<'h> {
    Mutex::new(Some(Box::new(action)))
}

fn fire(hook: &Hook<'_>) {
    let action = hook.lock().unwrap().take();
    action.into_iter().for_each(|action| action());
}

impl team::Host for Bank<'_> {
    fn send(&self, permit: Permit<'_, SendEffect>) -> Result<(), EffectError> {
        fire(&self.while_sending);
        std::thread::yield_now();
        self.sent.fetch_add(permit.sum(), Ordering::Relaxed);
        self.failure.clone().map_or(Ok(()), Err)
    }

    fn confirm(&self, _: &[String]) -> bool {
        fire(&self.while_asking);
        self.questions.fetch_add(1, Ordering::Relaxed);
        true
    }

    fn now(&self) -> Time {
        Time { milliseconds: self.clock + self.delay * self.questions.load(Ordering::Relaxed) }
    }
}

impl team::ServedHost for Bank<'_> {
    fn send(&self, _: &vsm::Origin, permit: Permit<'_, SendEffect>) -> Result<(), EffectError> {
        team::Host::send(self, permit)
    }
}

impl team::AsyncHost for Bank<'_> {
    async fn send(&self, permit: Permit<'_, SendEffect>) -> Result<(), EffectError> {
        let answer = |_: &mut Context<'_>| {
            if self.is_slow.load(Ordering::Relaxed) { Poll::Pending } else { Poll::Ready(()) }
        };
        std::future::poll_fn(answer).await;
        team::Host::send(self, permit)
    }

    fn now(&self) -> Time {
        team::Host::now(self)
    }
}

#[derive(Default)]
struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}

fn poll<F: Future + Send>(future: Pin<&mut F>, woken: &Arc<Flag>) -> Poll<F::Output> {
    future.poll(&mut Context::from_waker(&Waker::from(woken.clone())))
}

fn at(clock: i64) -> Bank<'static> {
    Bank { clock, ..Bank::default() }
}

fn slow() -> Bank<'static> {
    Bank { is_slow: true.into(), ..Bank::default() }
}

fn claim(shared: &Shared, amount: i64) -> Established<Asked> {
    team::start(shared, &at(0), amount).unwrap()
}

fn refusal<Token, Next>(error: StepError<Token, Next, ()>) -> (RefusalKind, String) {
    let StepError::Refused(refused) = error else { panic!("it is in doubt") };
    (refused.refusal.kind(), refused.refusal.to_string())
}

#[test]
fn threads_spend_all_of_a_limit_and_no_more() {
    let (shared, bank) = (Shared::new(), at(0));
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                for error in (0..40).filter_map(|_| claim(&shared, 1).pay(&bank).err()) {
                    assert_eq!(refusal(error).1, "Wait an hour.");
                }
            });
        }
    });
    let variables = shared.variables();
    assert_eq!((bank.sent.into_inner(), variables.spent(), variables.claims()), (120, 120, 320));
}

#[test]
fn a_token_spends_from_the_handle_that_started_it() {
    let (first, second) = (Shared::new(), Shared::new());
    let paid = claim(&first.clone(), 30).pay(&at(0)).unwrap();
    assert_eq!([&first, paid.shared(), &second].map(|it| it.variables().spent()), [30, 30, 0]);
}

#[test]
fn an_async_step_waits_for_an_effect_that_it_conflicts_with() {
    let (shared, bank, woken) = (Shared::new(), slow(), Arc::default());
    let mut first = pin!(claim(&shared, 80).pay_async(&bank));
    assert!(poll(first.as_mut(), &Arc::default()).is_pending());
    let other_bank = at(0);
    let mut second = pin!(claim(&shared, 80).pay_async(&other_bank));
    assert!(poll(second.as_mut(), &woken).is_pending());
    // Blocking would stop the thread that must finish the effect.
    let refused = claim(&shared, 1).peek(&at(0)).unwrap_err();
    assert_eq!(refused.refusal.kind(), RefusalKind::Busy);
    assert!(refused.token.drop(&at(0)).is_ok() && !woken.0.load(Ordering::Relaxed));

    bank.is_slow.store(false, Ordering::Relaxed);
    assert!(matches!(poll(first, &Arc::default()), Poll::Ready(Ok(_))) && woken.0.load(Ordering::Relaxed));
    let Poll::Ready(Err(error)) = poll(second, &woken) else { panic!("it was not refused") };
    assert_eq!(refusal(error).1, "Only 70 is left.");
}

#[test]
fn a_host_that_takes_a_conflicting_step_is_refused_and_not_stuck() {
    let shared = Shared::new();
    let again = || assert_eq!(refusal(claim(&shared, 80).pay(&at(0)).unwrap_err()).0, RefusalKind::Busy);
    assert!(claim(&shared, 80).pay(&Bank { while_sending: hook(again), ..Bank::default() }).is_ok());
    assert_eq!(shared.variables().spent(), 80);
}

#[test]
fn a_doubt_holds_its_variables_until_it_is_resolved() {
    for (outcome, spent) in [(Ok(()), 90), (Err("it never arrived".to_owned()), 10)] {
        let (shared, failure) = (Shared::new(), Some(EffectError::Unknown("no answer".to_owned())));
        let Err(StepError::InDoubt(doubt)) = claim(&shared, 80).pay(&Bank { failure, ..Bank::default() })
        else {
            panic!("it is not in doubt")
        };
        let message = "an effect that uses `spent` is in doubt; resolve that step first".to_owned();
        assert_eq!(refusal(claim(&shared, 10).pay(&at(0)).unwrap_err()), (RefusalKind::InDoubt, message));
        assert_eq!(doubt.resolve(outcome.clone()).is_ok(), outcome.is_ok());
        assert!(claim(&shared, 10).pay(&at(0)).is_ok());
        assert_eq!(shared.variables().spent(), spent);
    }
}

#[test]
fn an_effect_that_is_abandoned_stays_in_doubt() {
    let cancel = |claim: Established<Asked>| {
        assert!(poll(pin!(claim.pay_async(&slow())), &Arc::default()).is_pending())
    };
    let crash = |claim: Established<Asked>| {
        let bank = Bank { while_sending: hook(|| panic!("the bank has a bug")), ..Bank::default() };
        assert!(std::thread::spawn(move || drop(claim.pay(&bank))).join().is_err());
    };
    for abandon in [cancel, crash] {
        let shared = Shared::new();
        abandon(claim(&shared, 80));
        assert_eq!(refusal(claim(&shared, 80).pay(&at(0)).unwrap_err()).0, RefusalKind::InDoubt);
    }
}

#[test]
fn a_question_holds_nothing_and_a_yes_covers_only_what_was_asked() {
    for (meanwhile, questions, spent) in [(0, 1, 100), (10, 2, 110), (60, 1, 60)] {
        let shared = Shared::new();
        let other = || assert!(meanwhile == 0 || claim(&shared, meanwhile).pay(&at(0)).is_ok());
        let bank = Bank { while_asking: hook(other), ..Bank::default() };
        assert_eq!(claim(&shared, 100).pay(&bank).is_ok(), spent >= 100);
        assert_eq!((bank.questions.into_inner(), shared.variables().spent()), (questions, spent));
    }
}

#[test]
fn a_step_is_taken_when_the_person_agrees_unless_the_time_is_in_the_question() {
    let (shared, patient) = (Shared::new(), || Bank { delay: HOUR, ..Bank::default() });
    let bank = patient();
    let (_, stamped) = claim(&shared, 1).stamp(&bank).unwrap();
    assert_eq!((stamped.milliseconds, bank.questions.into_inner()), (0, 1));
    assert_eq!(claim(&shared, 100).pay(&patient()).unwrap().at().milliseconds, HOUR);
    assert_eq!(refusal(claim(&shared, 30).pay(&at(HOUR + 1)).unwrap_err()).1, "Wait an hour.");
}

#[test]
fn the_shared_clock_never_goes_back() {
    let shared = Shared::new();
    let pass = || assert!(claim(&shared, 1).drop(&at(2 * HOUR)).is_ok());
    let bank = Bank { clock: HOUR, while_sending: hook(pass), ..Bank::default() };
    // A step keeps the time at which it ran its effect.
    assert_eq!(claim(&shared, 80).pay(&bank).unwrap().at().milliseconds, HOUR);
    assert_eq!(claim(&shared, 60).pay(&at(0)).unwrap().at().milliseconds, 2 * HOUR);
}

#[test]
fn a_copy_of_the_variables_round_trips_without_hidden_data() {
    let shared = Shared::new();
    let paid = claim(&shared, 30).pay(&at(HOUR)).unwrap();
    let recent = json!([{"at": "1970-01-01T01:00:00Z", "amount": 30}]);
    let written = json!({"spent": 30, "claims": 1, "recent": recent, "payees": ["local"]});
    assert_eq!(serde_json::to_value(shared.variables()).unwrap(), written);
    let read: SharedVariables = serde_json::from_value(written.clone()).unwrap();
    assert!(read.payees().contains("local") && read.recent().sum(Time { milliseconds: HOUR }) == 30);
    assert!(!format!("{read:?} {paid:?}").contains("7391"));

    let mut outside = written;
    outside["spent"] = json!(151);
    assert!(
        serde_json::from_value::<SharedVariables>(outside).unwrap_err().to_string().starts_with("spent: ")
    );
    let data =
        json!({"spent": 30, "claims": 1, "recent": {"sum": 30, "count": 1}, "at": "1970-01-01T01:00:00Z"});
    assert_eq!(serde_json::to_value(State::from(paid)).unwrap()["data"], data);
}

#[tokio::test]
async fn a_toolbox_serves_the_machine_with_its_generated_host() {
    let toolbox = Toolbox::builder().generated(team::bind(at(0))).open("memory").await.unwrap();
    let caller = Caller::agent("owner");
    let asked = toolbox.call(&caller, Call::start("Team").arguments(json!({"amount": 80}))).await.unwrap();
    let paid = toolbox.call(&caller, Call::after(&asked, "pay")).await.unwrap();
    assert_eq!(paid.text("state"), Some("Paid"), "{paid:?}");
}
