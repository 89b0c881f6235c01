//! Contracts written by hand. What must not compile is in `tests/outside/misuse/`.

use vsm::{And, Established, Prop, ProvableFrom, both};

mod payment {
    use vsm::{Established, Prop};

    #[derive(Prop)]
    #[prop(holds = u32)]
    pub struct Paid;

    pub fn charge(cents: u32) -> Established<Paid> {
        Established::prove(PaidCredential(cents))
    }
}

#[derive(Prop)]
#[prop(holds = Vec<u8>, check = |items: &Vec<u8>| items.is_sorted())]
struct Sorted;

#[derive(Prop)]
struct Shippable;

impl ProvableFrom<Established<And<payment::Paid, Sorted>>> for Shippable {
    fn credential(_: Established<And<payment::Paid, Sorted>>) -> ShippableCredential {
        ShippableCredential(())
    }
}

#[test]
fn a_checked_token_owns_its_value_and_a_failed_check_gives_it_back() {
    assert_eq!(Established::<Sorted>::check(vec![2, 1]).unwrap_err(), [2, 1]);
    let sorted = Established::<Sorted>::check(vec![1, 2]).unwrap();
    assert_eq!(sorted.last(), Some(&2));
    assert_eq!(Established::into_subject(sorted), [1, 2]);
}

#[test]
fn tokens_join_split_and_prove_others() {
    let (paid, sorted) = both(payment::charge(250), Established::<Sorted>::check(vec![7]).unwrap()).split();
    assert_eq!((**paid, sorted.len()), (250, 1));
    let shippable = Established::<Shippable>::prove(both(paid, sorted));
    assert_eq!(format!("{shippable:?}"), "Established<Shippable>");
}
