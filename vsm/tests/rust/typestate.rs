//! The module that `machine!` makes. The `agreement` crate compares its steps with the evaluator's.

use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};

use refund::{
    AfterRequest, Approved, Established, Money, Order, OrderId, Permit, Reason, Requested, SendRefund, State,
};
use serde_json::json;
use vsm::{EffectError, QueryError, RefusalKind, StepError, Time};

vsm::machine!("../machines/refund.vsm");

const HOUR: i64 = 3_600_000;

#[derive(Default)]
struct Shop {
    failure: Option<EffectError>,
    declines: bool,
    clock: AtomicI64,
    /// The idempotency key of each refund.
    sent: Mutex<Vec<String>>,
}

impl refund::Host for Shop {
    fn find_order(&self, id: OrderId) -> Result<Option<Order>, QueryError> {
        // An order's id is what was paid for it.
        let paid = id.get().parse()?;
        Ok(Some(Order::new(id, paid)))
    }

    fn send_refund(&self, permit: Permit<'_, SendRefund>) -> Result<Arc<str>, EffectError> {
        self.sent.lock().unwrap().push(permit.idempotency_key().to_owned());
        self.failure.clone().map_or(Ok("R-1".into()), Err)
    }

    fn confirm(&self, texts: &[String]) -> bool {
        assert_eq!(texts, [r#"Refund 70.00 for order "80"?"#]);
        !self.declines
    }

    fn now(&self) -> Time {
        Time { milliseconds: self.clock.load(Ordering::Relaxed) }
    }
}

fn requested(shop: &Shop) -> Established<Requested> {
    let open = refund::start(shop, "80".parse().unwrap()).unwrap();
    match open.request(shop, "70".parse().unwrap(), Reason::Damaged).unwrap() {
        AfterRequest::Requested(requested) => requested,
        other => panic!("{other:?}"),
    }
}

fn approved(shop: &Shop) -> Established<Approved> {
    requested(shop).approve(&vsm::Caller::new("duty manager", ["manager"]).in_role().unwrap()).unwrap()
}

#[test]
fn a_prop_is_a_token_from_when_it_is_established_until_it_is_revoked() {
    let shop = Shop::default();
    assert!(requested(&shop).variables().approval().is_none());
    let approved = approved(&shop);
    assert_eq!(approved.variables().approval().unwrap().amount().to_string(), "70.00");
    let (open, receipt) = approved.pay(&shop).unwrap();
    assert!(open.variables().approval().is_none());
    assert_eq!((&*receipt, open.variables().refunded().to_string()), ("R-1", "70.00".to_owned()));
}

#[test]
fn a_refusal_gives_the_instance_back_as_it_was() {
    let rejects = Shop { failure: Some(EffectError::Rejected("no card".to_owned())), ..Shop::default() };
    let declines = Shop { declines: true, ..Shop::default() };
    for (shop, kind, sent) in [(rejects, RefusalKind::EffectFailed, 1), (declines, RefusalKind::Declined, 0)]
    {
        let Err(StepError::Refused(refused)) = approved(&shop).pay(&shop) else { panic!("{kind:?}") };
        assert_eq!((refused.refusal.kind(), shop.sent.lock().unwrap().len()), (kind, sent));
        let data = json!({"order": "80", "paid": 80.0, "refunded": 0.0, "amount": 70.0});
        let expected =
            json!({"state": "Approved", "data": data, "established": {"Approval": {"amount": 70.0}}});
        let actual = serde_json::to_value(State::from(refused.token)).unwrap();
        assert_eq!(vsm::Json::from(actual).canonical(), vsm::Json::from(expected).canonical());
    }
}

#[test]
fn a_doubt_is_resolved_either_way_without_the_effect_running_again() {
    let shop = Shop { failure: Some(EffectError::Unknown("timed out".to_owned())), ..Shop::default() };
    let doubt_of = |approved: Established<Approved>| match approved.pay(&shop) {
        Err(StepError::InDoubt(doubt)) => doubt,
        other => panic!("{other:?}"),
    };
    let first = doubt_of(approved(&shop));
    let Err(StepError::Refused(refused)) = first.resolve(Err("the bank has no record".to_owned())) else {
        panic!("it was not refused")
    };
    let second = doubt_of(refused.token);
    let key = second.idempotency_key().to_owned();
    let (open, _) = second.resolve(Ok("R-2".into())).unwrap();

    assert_eq!(open.variables().refunded().to_string(), "70.00");
    let sent = shop.sent.lock().unwrap();
    assert!(matches!(&sent[..], [earlier, later] if *earlier != key && *later == key), "{sent:?}");
}

#[test]
fn a_query_that_fails_refuses_the_call() {
    let refusal = refund::start(&Shop::default(), "no price".parse().unwrap()).unwrap_err();
    assert_eq!(refusal.kind(), RefusalKind::HostError);
}

#[test]
fn a_timer_goes_by_the_hosts_clock() {
    let shop = Shop::default();
    let requested = requested(&shop);
    shop.clock.store(48 * HOUR - 1, Ordering::Relaxed);
    let early = requested.expire(&shop).unwrap_err();
    assert_eq!(early.refusal.kind(), RefusalKind::NotDue);
    shop.clock.store(48 * HOUR, Ordering::Relaxed);
    assert!(early.token.expire(&shop).is_ok());
}

#[tokio::test]
async fn an_async_step_can_move_between_threads() {
    struct Remote(Shop);

    impl refund::AsyncHost for Remote {
        async fn find_order(&self, id: OrderId) -> Result<Option<Order>, QueryError> {
            refund::Host::find_order(&self.0, id)
        }

        async fn send_refund(&self, permit: Permit<'_, SendRefund>) -> Result<Arc<str>, EffectError> {
            tokio::task::yield_now().await;
            refund::Host::send_refund(&self.0, permit)
        }

        async fn confirm(&self, _: &[String]) -> bool {
            true
        }
    }

    let remote = Remote(Shop::default());
    let approved = approved(&remote.0);
    let (_, receipt) = tokio::spawn(async move { approved.pay_async(&remote).await }).await.unwrap().unwrap();
    assert_eq!(&*receipt, "R-1");
}

#[test]
fn every_way_to_make_a_bounded_value_checks_it() {
    for outside in ["100000.01", "-1", "0.001"] {
        assert!(outside.parse::<Money>().is_err(), "{outside}");
        assert!(serde_json::from_str::<Money>(outside).is_err(), "{outside}");
    }
    assert!(Money::new("100000.01".parse().unwrap()).is_err());
    assert!(OrderId::new("").is_err());
    let refused = serde_json::from_value::<Order>(json!({"id": "", "paid": 1})).unwrap_err();
    assert!(refused.to_string().starts_with("Order.id: "), "{refused}");

    let order = Order::new(OrderId::new("é1").unwrap(), "100000".parse().unwrap());
    assert_eq!(serde_json::from_str::<Order>(&serde_json::to_string(&order).unwrap()).unwrap(), order);
    assert_eq!(schemars::schema_for!(Order).as_value()["properties"]["id"]["maxLength"], 40);
}

#[test]
fn a_predicate_is_a_function_of_the_state() {
    let shop = Shop::default();
    let fresh = State::from(approved(&shop));
    let paid = State::from(approved(&shop).pay(&shop).unwrap().0);
    assert!(refund::never_overpaid(&paid) && !refund::fully_refunded(&paid));
    assert!(refund::never_taken_back(&(&fresh).into(), &paid));
    assert!(!refund::never_taken_back(&(&paid).into(), &fresh));
}
