//! An effect that is in doubt holds only its own keys of a shared map.

use allowance::{Established, Open, Payee, Permit, SendEffect, Shared};
use vsm::{EffectError, QueryError, RefusalKind, StepError};

vsm::machine!("tests/fixtures/allowance.vsm");

/// Never learns what became of a payment to `lost`.
struct Bank;

impl allowance::Host for Bank {
    fn look_up(&self) -> Result<Payee, QueryError> {
        Ok(payee("lost"))
    }

    fn send(&self, permit: Permit<'_, SendEffect>) -> Result<(), EffectError> {
        if permit.to().get() == "lost" { Err(EffectError::Unknown("no answer".to_owned())) } else { Ok(()) }
    }
}

type Payment = fn(&Shared) -> Result<Established<Open>, StepError<Established<Open>, Established<Open>, ()>>;

/// Each way to pay `lost`, and whether that key is known before the step runs.
const PAYMENTS: [(Payment, bool); 5] = [
    (|shared| open(shared, "shop").pay(&Bank, payee("lost")), true),
    (|shared| open(shared, "lost").pay_favourite(&Bank), true),
    (|shared| open(shared, "shop").pay_looked_up(&Bank), false),
    (|shared| open(shared, "shop").pay_new_favourite(&Bank, payee("lost")), false),
    (|shared| open(shared, "shop").pay_corrected(&Bank, payee("shop"), payee("lost")), false),
];

fn payee(name: &str) -> Payee {
    Payee::new(name).unwrap()
}

fn open(shared: &Shared, favourite: &str) -> Established<Open> {
    allowance::start(shared, &Bank, payee(favourite)).unwrap()
}

#[test]
fn a_doubt_refuses_every_way_to_its_key_and_lets_other_keys_pass() {
    for (first, is_known) in PAYMENTS {
        let shared = Shared::new();
        let Err(StepError::InDoubt(doubt)) = first(&shared) else { panic!("it is not in doubt") };
        for (second, _) in PAYMENTS {
            let Err(StepError::Refused(refused)) = second(&shared) else { panic!("it paid twice") };
            assert_eq!(refused.refusal.kind(), RefusalKind::InDoubt);
        }
        assert_eq!(open(&shared, "shop").forgive(&Bank).unwrap_err().refusal.kind(), RefusalKind::InDoubt);
        assert_eq!(open(&shared, "shop").pay_favourite(&Bank).is_ok(), is_known);

        assert!(doubt.resolve(Ok(())).is_ok());
        assert_eq!(first(&shared).unwrap_err().to_string(), "Over the limit.");
        assert_eq!(shared.variables().paid().len(), 1 + usize::from(is_known));
    }
}
