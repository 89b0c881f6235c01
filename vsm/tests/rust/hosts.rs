//! Hosts written in Rust behind a toolbox: a generated trait's, and those of `#[vsm::host]`.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::json;
use vsm::embed::channel::{Answer, Channel, Question, async_trait};
use vsm::embed::{Ask, Builder, Call, Caller, HostCall, PendingKind, Report, Toolbox};
use vsm::{EffectError, Elicit, ErrorKind, Machine, Origin, QueryError};

vsm::machine!("tests/fixtures/courier.vsm");

const COURIER: &str = include_str!("../fixtures/courier.vsm");

/// Panics at its first `failures` parcels.
#[derive(Clone, Default)]
pub struct Depot {
    failures: usize,
    keys: Arc<Mutex<Vec<String>>>,
}

impl Depot {
    fn take(&self, key: &str, parcels: i64) -> String {
        self.keys.lock().unwrap().push(key.to_owned());
        assert!(self.keys().len() > self.failures, "the depot has a bug");
        format!("{parcels} on the way")
    }

    fn keys(&self) -> Vec<String> {
        self.keys.lock().unwrap().clone()
    }
}

impl courier::ServedHost for Depot {
    fn speed_for(&self, _: &Origin, _town: Arc<str>) -> Result<courier::Speed, QueryError> {
        Ok(courier::Speed::Express)
    }

    fn dispatch(
        &self,
        _: &Origin,
        permit: courier::Permit<'_, courier::Dispatch>,
    ) -> Result<Arc<str>, EffectError> {
        Ok(self.take(permit.idempotency_key(), permit.parcels()).into())
    }
}

#[derive(Elicit)]
enum Speed {
    Express,
    Standard,
}

struct Van(Depot);

#[vsm::host("tests/fixtures/courier.vsm")]
impl Van {
    #[vsm(timeout = Duration::from_millis(50))]
    async fn speed_for(&self, town: &str) -> Result<Speed, String> {
        match town {
            "Atlantis" => Err("no road leads there".to_owned()),
            "Limbo" => std::future::pending().await,
            "Oslo" => Ok(Speed::Express),
            _ => Ok(Speed::Standard),
        }
    }

    #[vsm(idempotent)]
    fn dispatch(&self, call: &HostCall<'_>, parcels: u8) -> Result<String, EffectError> {
        if parcels == 9 {
            return Err(EffectError::Rejected("the van is full".to_owned()));
        }
        Ok(self.0.take(call.idempotency_key().unwrap(), parcels.into()))
    }
}

pub struct Agreeable;

#[async_trait]
impl Channel for Agreeable {
    async fn ask(&mut self, _: &Question) -> Answer {
        Answer::yes()
    }
}

pub fn generated(depot: &Depot) -> Builder {
    Toolbox::builder().generated(courier::bind(depot.clone()))
}

fn attributed(depot: &Depot) -> Builder {
    let machine = Machine::from_files([("courier.vsm", COURIER)]).unwrap();
    Toolbox::builder().machine(machine, Van(depot.clone()))
}

fn owner() -> Caller {
    Caller::agent("owner")
}

async fn quote(toolbox: &Toolbox, town: &str) -> Report {
    let open = toolbox.call(&owner(), Call::start("Courier")).await.unwrap();
    toolbox.call(&owner(), Call::after(&open, "quote").arguments(json!({"town": town}))).await.unwrap()
}

fn sending(quoted: &Report) -> Call {
    Call::after(quoted, "send").arguments(json!({"parcels": 2}))
}

async fn agreed(toolbox: &Toolbox, call: Call) -> Report {
    Ask::over(&mut Agreeable, owner()).call(toolbox, call).await.unwrap()
}

fn speed(report: &Report) -> Option<&str> {
    report.get("data")?.get("speed")?.as_str()
}

#[tokio::test]
async fn either_kind_of_host_answers_and_a_repeated_call_runs_nothing_twice() {
    for builder in [generated, attributed] {
        let depot = Depot::default();
        let toolbox = builder(&depot).open("memory").await.unwrap();
        let quoted = quote(&toolbox, "Oslo").await;
        assert_eq!(speed(&quoted), Some("Express"));
        for _ in 0..2 {
            let sent = agreed(&toolbox, sending(&quoted).request_id("once")).await;
            assert_eq!(sent.text("reply"), Some("2 on the way"), "{sent:?}");
        }
        assert_eq!(agreed(&toolbox, sending(&quoted)).await.text("code"), Some("conflict"));
        assert_eq!(depot.keys().len(), 1);
    }
}

#[tokio::test]
async fn a_method_that_fails_or_hangs_refuses_the_step() {
    let toolbox = attributed(&Depot::default()).open("memory").await.unwrap();
    for (town, words) in [("Atlantis", "rejected it"), ("Limbo", "50ms")] {
        let refused = quote(&toolbox, town).await;
        assert_eq!(refused.text("code"), Some("host_error"));
        assert!(refused.text("message").unwrap().contains(words), "{refused:?}");
    }
    let too_many = sending(&quote(&toolbox, "Oslo").await).arguments(json!({"parcels": 9}));
    assert_eq!(agreed(&toolbox, too_many).await.text("code"), Some("effect_failed"));
}

#[tokio::test]
async fn a_panic_leaves_a_doubt_that_the_program_resolves() {
    let depot = Depot { failures: 1, ..Depot::default() };
    let toolbox = generated(&depot).open("memory").await.unwrap();
    let doubted = agreed(&toolbox, sending(&quote(&toolbox, "Oslo").await)).await;
    assert_eq!(doubted.text("code"), Some("in_doubt"));
    let resolved =
        toolbox.resolve("operator", doubted.instance().unwrap(), Ok("found".into())).await.unwrap();
    assert_eq!((resolved.state(), depot.keys().len()), (Some("Sent"), 1));
}

#[tokio::test]
async fn an_idempotent_effect_is_sent_again_with_its_key() {
    let marked =
        |depot: &Depot| Toolbox::builder().generated(courier::bind(depot.clone()).idempotent("dispatch"));
    for builder in [marked, attributed] {
        let depot = Depot { failures: 1, ..Depot::default() };
        let toolbox = builder(&depot).open("memory").await.unwrap();
        assert_eq!(agreed(&toolbox, sending(&quote(&toolbox, "Oslo").await)).await.state(), Some("Sent"));
        assert!(matches!(&depot.keys()[..], [first, second] if first == second));
    }
    let misspelt = Toolbox::builder().generated(courier::bind(Depot::default()).idempotent("despatch"));
    assert_eq!(misspelt.open("memory").await.unwrap_err().kind(), ErrorKind::Setup);
}

#[tokio::test]
async fn a_confirmation_with_nobody_to_ask_is_kept_for_later() {
    let depot = Depot::default();
    let toolbox = generated(&depot).open("memory").await.unwrap();
    let waiting = toolbox.call(&owner(), sending(&quote(&toolbox, "Oslo").await)).await.unwrap();
    assert_eq!((waiting.text("code"), depot.keys().len()), (Some("awaiting_person"), 0));

    let person = Caller::new("owner", ["user"]);
    let [pending] = &toolbox.pending(&person).await.unwrap()[..] else { panic!("expected one question") };
    assert_eq!((pending.kind, pending.prompt.as_str()), (PendingKind::Confirmation, "Send 2?"));
    Ask::over(&mut Agreeable, person).answer(&toolbox, &pending.id).await.unwrap();
    let sent = toolbox.status(&owner(), waiting.instance().unwrap()).await.unwrap();
    assert_eq!((sent.state(), depot.keys().len()), (Some("Sent"), 1));
}

#[tokio::test]
async fn a_generated_host_means_the_same_to_an_instance_of_an_earlier_version() {
    let folder = tempfile::tempdir().unwrap();
    let store = format!("sqlite:{}", folder.path().join("store.db").display());
    let earlier =
        Machine::from_files([("courier.vsm", COURIER.replace("Standard, Express", "Express, Standard"))]);
    let toolbox =
        Toolbox::builder().machine(earlier.unwrap(), Van(Depot::default())).open(&store).await.unwrap();
    let open = toolbox.call(&owner(), Call::start("Courier")).await.unwrap();
    toolbox.close().await;

    let toolbox = generated(&Depot::default()).keep_old_versions().open(&store).await.unwrap();
    let call = Call::after(&open, "quote").arguments(json!({"town": "Oslo"}));
    assert_eq!(speed(&toolbox.call(&owner(), call).await.unwrap()), Some("Express"));
}

#[tokio::test]
async fn a_proof_rests_on_the_bounds_of_a_derived_type() {
    #[derive(Elicit)]
    struct Booking {
        #[elicit(range = 1..=16)]
        seats: u8,
    }

    let open = async |seats: u8| {
        let coach = format!(
            r#"machine Coach; use "booking.vsm"; var taken: 0..={seats}; final state Booked;
            start(booking: Booking) -> Booked {{ taken = booking.seats; }}"#
        );
        let files = [("coach.vsm", coach), ("booking.vsm", vsm::elicit::declaration::<Booking>())];
        Toolbox::builder().machine(Machine::from_files(files).unwrap(), ()).open("memory").await
    };
    assert!(open(16).await.is_ok());
    let refuted = open(15).await.unwrap_err();
    assert_eq!(refuted.kind(), ErrorKind::Refuted);
    assert!(refuted.to_string().contains("seats: 16"), "{refuted}");
}
