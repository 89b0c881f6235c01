use team::*;

vsm::machine!("team.vsm");

fn started_without_a_handle(host: &impl Host) {
    let _ = start(host, 1); //~ E0061
}

fn started_on_a_copy(host: &impl Host, shared: &Shared) {
    let _ = start(&shared.variables(), host, 1); //~ E0308
}

fn moved_to_another_handle(claim: &mut Established<Asked>) {
    claim.shared = Shared::new(); //~ E0616
}

fn handle_replaced(claim: &mut Established<Asked>) {
    *claim.shared() = Shared::new(); //~ E0594
}

fn reached_into(shared: &Shared) {
    let _ = &shared.0; //~ E0616
}

fn restored_from_a_copy(copy: SharedVariables) -> Shared {
    copy.into() //~ E0277
}

fn deserialised<'de, T: vsm::__private::serde::Deserialize<'de>>() {
    deserialised::<SharedVariables>();
    deserialised::<Shared>(); //~ E0277
}

fn cleared(variables: &mut SharedVariables) {
    variables.recent().clear(); //~ E0596
}

fn main() {}
