//! A host that repeats its secrets in a result: the step is taken, and the secrets are not in it.

use std::sync::Arc;

use serde_json::{Value, json};
use vsm::embed::channel::{Answer, Channel, Question, async_trait};
use vsm::embed::{Ask, Call, Caller, Toolbox};
use vsm::{EffectError, Json, QueryError, Secret};

vsm::machine!("tests/fixtures/wallet.vsm");

const SECRETS: [(&str, &str); 3] = [("card", "5500123456789012"), ("pin", "2468"), ("word", "Approved")];

struct Parrot;

impl wallet::Host for Parrot {
    fn look(&self, card: Secret) -> Result<Arc<str>, QueryError> {
        Ok(format!("card {}", card.expose()).into())
    }

    fn charge(&self, permit: wallet::Permit<'_, wallet::Charge>) -> Result<wallet::Receipt, EffectError> {
        let (card, pin, word) = (permit.card().expose(), permit.pin().expose(), permit.word().expose());
        let (card_number, pin_number): (u64, u64) = (card.parse()?, pin.parse()?);
        Ok(serde_json::from_value(json!({
            "note": format!("{word} for {card}"),
            "short": pin,
            "digits": card,
            "numbers": [card, 7],
            "pin": pin_number,
            "amount": pin_number,
            "verdict": word,
            "extra": {card: card_number, "pin": pin_number},
        }))?)
    }
}

impl wallet::ServedHost for Parrot {
    fn look(&self, _: &vsm::Origin, card: Secret) -> Result<Arc<str>, QueryError> {
        wallet::Host::look(self, card)
    }

    fn charge(
        &self,
        _: &vsm::Origin,
        permit: wallet::Permit<'_, wallet::Charge>,
    ) -> Result<wallet::Receipt, EffectError> {
        wallet::Host::charge(self, permit)
    }
}

/// The amount equals the PIN by chance, and the verdict is one of the machine's own words.
fn masked() -> Value {
    json!({
        "seen": "card [secret]",
        "receipt": {
            "note": "[secret] for [secret]",
            "short": "****",
            "digits": "0000000000000000",
            "numbers": [1, 7],
            "pin": 0,
            "amount": 2468,
            "verdict": "Approved",
            "extra": {"[secret]": "[secret]", "pin": "[secret]"},
        },
    })
}

#[test]
fn generated_code_masks_a_result_within_its_type() {
    let [card, pin, word] = SECRETS.map(|(_, secret)| Secret::new(secret));
    let paid = wallet::start().unwrap().pay(&Parrot, card, pin, word).unwrap();
    assert_eq!(json!({"seen": paid.seen(), "receipt": paid.receipt()}), masked());
}

struct Person;

#[async_trait]
impl Channel for Person {
    async fn ask(&mut self, _: &Question) -> Answer {
        Answer::Accept(Json::object(SECRETS.map(|(name, secret)| (name, secret.into()))))
    }
}

#[tokio::test]
async fn a_toolbox_masks_a_result_within_its_type() {
    let toolbox = Toolbox::builder().generated(wallet::bind(Parrot)).open("memory").await.unwrap();
    let open = toolbox.call(&Caller::agent("ann"), Call::start("Wallet")).await.unwrap();
    let mut person = Person;
    let mut ask = Ask::over_private(&mut person, Caller::agent("ann"));
    let paid = ask.call(&toolbox, Call::after(&open, "pay")).await.unwrap();
    assert_eq!(paid.get("data"), Some(&Json::from(masked())), "{paid:?}");
}
