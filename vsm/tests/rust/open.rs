//! Open collections and tallies in a generated module. The `agreement` crate compares their steps with the evaluator's.

use ledger::{Established, Open, State};
use serde_json::json;
use vsm::{Decimal, RefusalKind, Time};

vsm::machine!("tests/fixtures/ledger.vsm");
vsm::machine!("../tests/cases/open/uuid_keys.vsm");

struct Clock(i64);

impl ledger::Host for Clock {
    fn now(&self) -> Time {
        Time { milliseconds: self.0 }
    }
}

fn money(text: &str) -> Decimal<2> {
    text.parse().unwrap()
}

fn paid(payments: impl IntoIterator<Item = (i64, &'static str)>) -> Established<Open> {
    let pay =
        |open: Established<Open>, (payee, amount)| open.pay(&Clock(payee), payee, money(amount)).unwrap();
    payments.into_iter().fold(ledger::start(&Clock(0)).unwrap(), pay)
}

#[test]
fn a_refused_step_takes_back_its_changes() {
    let refused = paid([(1, "60")]).pay(&Clock(2), 1, money("60")).unwrap_err();
    assert_eq!(refused.refusal.kind(), RefusalKind::Guard);
    let variables = refused.token.variables();
    assert_eq!(Vec::from_iter(variables.spent().iter()), [(&1, &money("60"))]);
    assert_eq!((*variables.spent().get(&2), variables.flagged().contains(&1)), (money("0"), true));
    let sums = [3_600_000, 3_600_001].map(|milliseconds| variables.recent().sum(Time { milliseconds }).units);
    assert_eq!(sums, [6000, 0]);
}

#[test]
fn another_spelling_of_a_uuid_is_no_new_key() {
    const ORDER: &str = "123e4567-e89b-12d3-a456-426614174000";
    let refunded = uuid_keys::start().unwrap().refund(ORDER.parse().unwrap()).unwrap();
    let again = refunded.refund(ORDER.to_uppercase().parse().unwrap()).unwrap_err().refusal;
    assert_eq!(again.kind(), RefusalKind::BadInput);
    assert!(again.to_string().contains("`Uuid in lower case`"), "{again}");
}

#[test]
fn a_state_serialises_its_collections_but_for_hidden_ones() {
    let data = json!({
        "recent": {"sum": 7.5, "count": 2},
        "spent": [{"key": 1, "value": 2.5}, {"key": 2, "value": 5.0}],
    });
    assert_eq!(serde_json::to_value(State::from(paid([(2, "5"), (1, "2.50")]))).unwrap()["data"], data);
}

/// If a step copied or visited every key or amount, this would take more than a billion visits.
#[test]
fn a_step_visits_only_what_it_changes() {
    let open = paid((0..50_000).map(|payee| (payee, "0.01")));
    assert_eq!(open.variables().spent().len(), 50_000);
    assert_eq!(open.variables().recent().count(Time { milliseconds: 50_000 }), 50_000);
    assert!(ledger::capped(&open.into()));
}
