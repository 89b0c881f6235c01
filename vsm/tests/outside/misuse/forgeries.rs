//! rustc looks at the privacy of fields only in a file that has no other error.

use refund::*;

vsm::machine!("refund.vsm");

fn token(variables: Variables, state: Approved) -> Established<Approved> {
    Established { variables, state } //~ E0451
}

fn state(amount: Money) -> Approved {
    Approved { amount } //~ E0451
}

fn state_without_data() -> Closed {
    Closed { sealed: () } //~ E0451
}

fn approval<'i>(variables: &'i Variables, values: &'i (Money,)) -> vsm::Established<Approval<'i>> {
    vsm::Established::prove(Approval { variables, values }) //~ E0451
}

fn permit(key: &vsm::__private::rt::Key, arguments: SendRefund) -> Permit<'_, SendRefund> {
    Permit { key, arguments } //~ E0451
}

fn value_outside_its_bounds() -> Money {
    Money { 0: -1 } //~ E0451
}

fn main() {}
