use vsm::{And, Established, Prop, both};

mod payment {
    #[derive(vsm::Prop)]
    pub struct Paid;
}

#[derive(Prop)]
#[prop(holds = u32, check = |number: &u32| number % 2 == 0)]
struct Even;

fn credential_from_another_module() -> Established<payment::Paid> {
    Established::prove(payment::PaidCredential(())) //~ E0603
}

fn proved_from_nothing() {
    let _ = Established::<payment::Paid>::prove::<()>(()); //~ E0271
}

fn proved_without_the_check() {
    let _ = Established::<Even>::prove::<u32>(3); //~ E0271
}

fn changed_after_the_check(mut even: Established<Even>) {
    **even += 1; //~ E0594
}

fn joined_with_itself(paid: Established<payment::Paid>) -> Established<And<payment::Paid, payment::Paid>> {
    both(paid, paid) //~ E0382
}

fn main() {}
