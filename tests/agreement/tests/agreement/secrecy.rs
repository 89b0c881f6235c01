//! What generated code shows of hidden data and secrets.

use vsm::{EffectError, QueryError, Secret};

vsm::machine!("machines/hidden.vsm");

/// Fails with a message that it makes from the secret.
struct Echo(fn(&str) -> EffectError);

impl hidden::Host for Echo {
    fn is_allowed(&self, password: Secret) -> Result<bool, QueryError> {
        Err(QueryError::new(self.0(password.expose()).reason()))
    }

    fn sign_in(&self, permit: hidden::Permit<'_, hidden::SignIn>) -> Result<(), EffectError> {
        Err(self.0(permit.password().expose()))
    }
}

#[test]
fn debug_leaves_out_hidden_data() {
    let state = hidden::State::from(hidden::start().unwrap());
    let seen = state.variables().seen().unwrap();
    let shown = format!("{state:?} {:?} {:?}", hidden::Snapshot::from(&state), *seen);
    assert!(!shown.contains("7391") && !shown.contains("swordfish"), "{shown}");
    assert!(shown.contains("tries: 0") && shown.contains("shown: true"), "{shown}");
}

#[test]
fn a_hosts_message_does_not_repeat_a_secret() {
    let hosts = [
        Echo(|secret| EffectError::Rejected(format!("bad: {secret}"))),
        Echo(|secret| EffectError::Rejected(format!("bad: {}...", &secret[..8]))),
        Echo(|secret| EffectError::Unknown(format!("bad: {secret:?}"))),
    ];
    let (open, secret) = (|| hidden::start().unwrap(), || Secret::new("correct \"horse\""));
    for host in &hosts {
        let shown = format!(
            "{:?} {:?} {:?}",
            open().ask(host, secret()),
            open().enter(host, secret()),
            open().attempt(host, secret())
        );
        assert!(!shown.contains("correct"), "{shown}");
    }
    let discreet = Echo(|_| EffectError::Rejected("wrong password".to_owned()));
    assert_eq!(open().enter(&discreet, secret()).unwrap_err().to_string(), "wrong password");
}
