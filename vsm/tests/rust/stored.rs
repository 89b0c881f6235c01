//! Typed calls on stored instances.

use std::sync::{Arc, Mutex};

use bill::stored::{self, AfterEnter, Established, Ready, State};
use bill::{Charge, Kind, Line, Money, Permit, Remind};
use vsm::embed::{Ask, Builder, Toolbox};
use vsm::{Caller, Client, EffectError, ErrorKind, Origin, QueryError, RefusalKind};

vsm::machine!("tests/fixtures/bill.vsm", "tests/fixtures/quote.vsm");

/// Notes each effect, and loses the answer to a charge of 13.
#[derive(Default)]
pub struct Bank(Mutex<Vec<String>>);

impl Bank {
    pub fn notes(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }
}

impl bill::AsyncServedHost for Bank {
    async fn limit_of(&self, _: &Origin, _: Arc<str>) -> Result<Money, QueryError> {
        let limit: Result<_, Box<dyn std::error::Error + Send + Sync>> = Ok("500");
        Ok(limit?.parse()?)
    }

    async fn charge(&self, origin: &Origin, permit: Permit<'_, Charge>) -> Result<Arc<str>, EffectError> {
        let sum = permit.line().sum();
        self.0.lock()?.push(format!("{sum} by {} on {}", origin.caller(), origin.instance().unwrap()));
        if sum.to_string() == "13.00" {
            Err(Box::<dyn std::error::Error>::from("the line went dead"))?;
        }
        Ok("R-1".into())
    }

    async fn remind(&self, _: &Origin, _: Permit<'_, Remind>) -> Result<(), EffectError> {
        self.0.lock()?.push("reminder".to_owned());
        tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        Ok(())
    }
}

pub fn builder(bank: &Arc<Bank>) -> Builder {
    Toolbox::builder().generated(bill::bind_async(bank.clone()))
}

pub fn line(sum: &str) -> Line {
    Line::new(Kind::Meal { guests: 2 }, sum.parse().unwrap(), None).unwrap()
}

pub async fn ready(client: &Client, number: i64, sum: &str) -> Established<Ready> {
    let State::Draft(draft) = stored::start(client, number).await.unwrap() else { panic!("it has begun") };
    let (AfterEnter::Ready(ready), None) = draft.enter(line(sum)).await.unwrap() else {
        panic!("it is too much")
    };
    ready
}

fn kind<T: std::fmt::Debug>(result: Result<T, vsm::Error>) -> RefusalKind {
    result.unwrap_err().refusal().unwrap().kind()
}

async fn opened() -> (Toolbox, Client, Arc<Bank>) {
    let bank = Arc::default();
    let toolbox = builder(&bank).open("memory").await.unwrap();
    (toolbox.clone(), toolbox.client(Caller::agent("first")), bank)
}

#[tokio::test]
async fn an_instance_outlives_its_toolbox_and_is_found_by_handle_or_key() {
    let (folder, bank) = (tempfile::tempdir().unwrap(), Arc::default());
    let store = format!("sqlite:{}", folder.path().join("store.db").display());
    let toolbox = builder(&bank).open(&store).await.unwrap();
    let handle = ready(&toolbox.client(Caller::agent("first")), 7, "40").await.handle().to_owned();
    toolbox.close().await;

    let toolbox = builder(&bank).open(&store).await.unwrap();
    let (client, stranger) =
        (toolbox.client(Caller::agent("first")), toolbox.client(Caller::agent("second")));
    assert_eq!(stored::find(&client, 7).await.unwrap().unwrap().handle(), handle);
    assert_eq!(stored::start(&client, 7).await.unwrap().name(), bill::StateName::Ready);
    for missing in [
        stored::find(&client, 8).await,
        stored::find(&stranger, 7).await,
        stored::load(&stranger, &handle).await,
    ] {
        assert!(missing.unwrap().is_none());
    }
    assert_eq!(kind(stored::start(&stranger, 7).await), RefusalKind::Conflict);

    let Some(State::Ready(ready)) = stored::load(&client, &handle).await.unwrap() else {
        panic!("it is not ready")
    };
    assert_eq!((ready.line(), ready.variables().number()), (&line("40"), 7));
    let (paid, receipt) = tokio::spawn(ready.pay()).await.unwrap().unwrap();
    assert_eq!((&*receipt, paid.revision()), ("R-1", 3));
    assert_eq!(bank.notes(), [format!("40.00 by first on {handle}")]);
}

#[tokio::test]
async fn a_stale_token_is_a_conflict_and_never_a_second_effect() {
    let (_, client, bank) = opened().await;
    let ready = ready(&client, 1, "40").await;
    // This effect changes no data, so only the revision keeps the copies apart.
    let (one, other) = tokio::join!(ready.clone().nudge(), ready.clone().nudge());
    let nudged = one.or(other).unwrap();
    assert_eq!(kind(ready.nudge().await), RefusalKind::Conflict);
    assert_eq!(bank.notes(), ["reminder"]);

    nudged.clone().pay().await.unwrap();
    assert_eq!(kind(nudged.pay().await), RefusalKind::Conflict);
    assert_eq!(bank.notes().len(), 2);
}

#[tokio::test]
async fn copies_of_a_token_cannot_run_different_effects_side_by_side() {
    let (_, client, bank) = opened().await;
    let ready = ready(&client, 1, "40").await;
    let (nudged, paid) = tokio::join!(ready.clone().nudge(), ready.pay());
    assert_eq!((nudged.is_ok() != paid.is_ok(), bank.notes().len()), (true, 1));
}

#[tokio::test]
async fn a_result_that_a_person_brought_about_is_not_taken_for_a_later_calls() {
    let (toolbox, client, bank) = opened().await;
    let (mut token, person) = (ready(&client, 1, "40").await, Caller::new("first", ["user"]));
    for round in 1..=3 {
        assert_eq!(kind(token.clone().nudge_if_sure().await), RefusalKind::AwaitingPerson);
        let question = toolbox.pending(&person).await.unwrap().remove(0).id;
        Ask::over(&mut crate::hosts::Agreeable, person.clone()).answer(&toolbox, &question).await.unwrap();
        assert_eq!(bank.notes().len(), round);
        if round == 2 {
            assert_eq!(kind(token.nudge_if_sure().await), RefusalKind::Conflict);
        }
        let Some(State::Ready(fresh)) = stored::find(&client, 1).await.unwrap() else {
            panic!("it is not ready")
        };
        token = fresh;
    }
}

#[tokio::test]
async fn replies_and_refusals_are_typed() {
    let (_, client, bank) = opened().await;
    let State::Draft(draft) = stored::start(&client, 1).await.unwrap() else { panic!("it has begun") };
    let refused = draft.clone().enter(line("0")).await.unwrap_err();
    assert_eq!((refused.kind(), refused.to_string()), (ErrorKind::Refused, "Enter a sum.".to_owned()));
    let (next, reply) = draft.enter(line("600")).await.unwrap();
    assert!(matches!((next, reply.as_deref()), (AfterEnter::Stayed(_), Some("too much"))));
    assert_eq!(kind(stored::start(&client, 1000).await), RefusalKind::BadInput);

    let unlucky = ready(&client, 2, "13").await;
    assert_eq!(kind(unlucky.clone().pay_if_sure().await), RefusalKind::AwaitingPerson);
    for _ in 0..2 {
        assert_eq!(kind(unlucky.clone().pay().await), RefusalKind::InDoubt);
    }
    assert_eq!(bank.notes().len(), 1);
}

#[tokio::test]
async fn a_role_acts_under_its_own_name_and_shows_the_token_nothing_hidden() {
    let (toolbox, client, _) = opened().await;
    let (manager, auditor) = (Caller::new("second", ["manager"]), Caller::new("third", ["auditor"]));
    let refusal = auditor.in_role::<bill::Manager>().unwrap_err();
    assert_eq!(refusal.to_string(), "`third` does not have the role `manager`");

    let checked = ready(&client, 1, "40").await.check(&manager.in_role().unwrap()).await.unwrap();
    let data = checked.variables();
    assert_eq!(
        (data.checker(), data.limit(), data.checked().map(|it| it.sum())),
        ("second", None, Some(line("40").sum()))
    );
    let seen = stored::find(&toolbox.client(manager), 1).await.unwrap().unwrap();
    assert_eq!(seen.variables().limit(), Some("500".parse().unwrap()));
    assert!(!format!("{seen:?}").contains("500.00"));
    checked.void(&auditor.in_role().unwrap()).await.unwrap();
}

#[tokio::test]
async fn a_module_works_only_with_a_toolbox_that_serves_it() {
    let (_, client, _) = opened().await;
    let handle = ready(&client, 1, "40").await.handle().to_owned();
    assert_eq!(quote::stored::load(&client, &handle).await.unwrap_err().kind(), ErrorKind::Setup);
}
