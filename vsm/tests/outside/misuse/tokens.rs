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
    let _ = ours.approve(&theirs.variables().approval().unwrap()); //~ E0308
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

fn permit_made(host: &impl Host, arguments: SendRefund) {
    let _ = host.send_refund(Permit::new(&Default::default(), arguments)); //~ E0624
}

fn permit_used_twice(host: &impl Host, permit: Permit<'_, SendRefund>) {
    let _ = host.send_refund(permit);
    let _ = host.send_refund(permit); //~ E0382
}

fn permit_for_another_sum(host: &impl Host, permit: Permit<'_, SendRefund>, more: Money) {
    let _ = host.send_refund(permit, more); //~ E0061
}

fn sum_in_a_permit_changed(mut permit: Permit<'_, SendRefund>, more: Money) {
    permit.sum = more; //~ private
}

fn arguments_of_another_permit(mut small: Permit<'_, SendRefund>, mut large: Permit<'_, SendRefund>) {
    std::mem::swap(&mut *small, &mut *large); //~ E0596
}

fn approval_without_the_role(ours: Established<Requested>, stored: stored::Established<stored::Requested>) {
    let _ = ours.approve(); //~ E0061
    let _ = stored.approve(); //~ E0061
}

fn caller_taken_for_the_role(ours: Established<Requested>, caller: vsm::Caller) {
    let _ = ours.approve(&caller); //~ E0308
}

fn role_claimed(caller: vsm::Caller) -> vsm::Established<Manager> {
    vsm::Established::prove(caller) //~ E0271
}

fn stored_out_of_order(open: stored::Established<stored::Open>, requested: stored::Established<stored::Requested>) {
    let _ = open.pay(); //~ E0599
    let _ = requested.aprove(); //~ E0599
}

struct Served;

impl AsyncServedHost for Served {
    async fn find_order(&self, _: &vsm::Origin, _: OrderId) -> Result<Option<Order>, vsm::QueryError> {
        Ok(None)
    }

    async fn send_refund(&self, _: &vsm::Origin, _: Permit<'_, SendRefund>) -> Result<std::sync::Arc<str>, vsm::EffectError> {
        Ok("".into())
    }
}

fn host_with_its_own_consent_served(host: impl AsyncHost + Send + Sync + 'static) {
    let _ = bind_async(Served);
    let _ = bind_async(host); //~ E0277
}

fn permit_kept(permit: Permit<'_, SendRefund>) -> Permit<'static, SendRefund> {
    permit //~ lifetime may not live long enough
}

fn main() {}
