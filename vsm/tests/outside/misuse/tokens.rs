use refund::*;

vsm::machine!("refund.vsm");

fn used_twice(host: &impl Host, approved: Established<Approved>) {
    let _ = approved.pay(host);
    let _ = approved.pay(host); //~ E0382
}

fn cloned(approved: &Established<Approved>) -> Established<Approved> {
    Clone::clone(approved) //~ E0277
}

fn out_of_order(host: &impl Host, open: Established<Open>, requested: Established<Requested>) {
    let _ = open.pay(host); //~ E0599
    let _ = requested.pay(host); //~ E0599
}

fn defaulted() -> Established<Approved> {
    Default::default() //~ E0277
}

fn deserialised<'de, T: vsm::__private::serde::Deserialize<'de>>() {
    deserialised::<State>(); //~ E0277
    deserialised::<Established<Approved>>(); //~ E0277
}

fn state_of_another_instance(mut small: Established<Approved>, mut large: Established<Approved>) {
    std::mem::swap(&mut *small, &mut *large); //~ E0596
}

fn data_of_another_instance(mut small: Established<Approved>, large: Established<Approved>) {
    small.variables = large.variables; //~ E0616
}

fn approval_for_another_instance(host: &impl Host, ours: Established<Requested>, theirs: Established<Approved>) {
    let _ = ours.approve(theirs.variables().approval()); //~ E0061
}

fn approval_kept_after_it_is_spent(host: &impl Host, approved: Established<Approved>) {
    let approval = approved.variables().approval();
    let _ = approved.pay(host); //~ E0505
    drop(approval);
}

fn approval_cloned(approval: &vsm::Established<Approval<'_>>) {
    let _: vsm::Established<Approval<'_>> = Clone::clone(approval); //~ E0277
}

fn token_taken_from_a_doubt(host: &impl Host, approved: Established<Approved>) {
    if let Err(vsm::StepError::InDoubt(doubt)) = approved.pay(host) {
        let _ = doubt.token; //~ E0609
    }
}

fn effect_without_a_permit(host: &impl Host, id: OrderId, sum: Money) {
    let _ = host.send_refund(id, sum); //~ E0061
}

fn permit_made(host: &impl Host, id: OrderId, sum: Money) {
    let _ = host.send_refund(Permit::new(&Default::default()), id, sum); //~ E0624
}

fn permit_used_twice(host: &impl Host, permit: Permit<'_, SendRefund>, id: OrderId, sum: Money) {
    let _ = host.send_refund(permit, id.clone(), sum);
    let _ = host.send_refund(permit, id, sum); //~ E0382
}

fn permit_kept(permit: Permit<'_, SendRefund>) -> Permit<'static, SendRefund> {
    permit //~ lifetime may not live long enough
}

fn main() {}
