//! `#[derive(Elicit)]`: what it declares, what it refuses, and what a machine can make of it.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::num::NonZero;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use vsm::elicit::{self, Declarations, Valid};
use vsm::{Elicit, ErrorKind};

const MOST_SEATS: u8 = 16;

/// A journey to book.
#[derive(Elicit, Clone, Debug, PartialEq)]
#[prompt("Where {are} you going?")]
#[elicit(where = "from != to")]
pub struct Trip {
    pub from: Airport,
    pub to: Airport,
    #[prompt("How many \"seats\"?")]
    #[prompt("Seats, as an integer.", style = "agent")]
    #[elicit(range = 1..=MOST_SEATS, default = 1)]
    pub seats: u8,
    #[elicit(default = Cabin::Basic)]
    pub cabin: Cabin,
    #[elicit(range = 0.00..=500.00, check(|budget| *budget != 13.0, "Must not be 13."))]
    pub budget: f64,
    #[elicit(format = "email", rename = "e-mail")]
    pub email: Option<String>,
    #[elicit(length = ..3, each(range = -5..5, where = "self % 2 == 0"))]
    pub r#in: Vec<i32>,
    pub pay: Pay,
    #[elicit(skip)]
    pub is_approved: bool,
    #[elicit(skip = 7)]
    pub priority: u8,
}

#[derive(Elicit, Clone, Debug, PartialEq)]
#[elicit(matching = r"[A-Z]{3}\d?")]
pub struct Airport(pub String);

#[derive(Elicit, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[elicit(rename_all = "snake_case")]
pub enum Cabin {
    Basic,
    /// Wider seats.
    #[prompt("Premium economy")]
    PremiumEconomy,
    #[elicit(skip)]
    Crew,
}

#[derive(Elicit, Clone, Debug, PartialEq)]
#[elicit(tag = "by")]
pub enum Pay {
    Cash,
    Card {
        #[elicit(length = 4..=4)]
        last_digits: String,
    },
    Voucher(NonZero<u16>),
}

#[derive(Elicit, Clone, Debug, PartialEq)]
pub struct Page<T, const N: usize> {
    items: [T; N],
}

#[derive(Elicit, Clone, Debug, PartialEq)]
struct Email(bool, char);

#[derive(Elicit, Clone, Debug, PartialEq)]
#[elicit(rename_all = "camelCase")]
pub struct Everything {
    cabins: BTreeSet<Cabin>,
    #[elicit(length = 2..=3)]
    tags: HashSet<String>,
    by_cabin: BTreeMap<Cabin, u64>,
    flags: BTreeMap<bool, Box<i8>>,
    pages: Page<Page<bool, 1>, 2>,
    email: Email,
    small: f32,
    extra: Value,
    wait: Duration,
    at: SystemTime,
    url: url::Url,
    id: uuid::Uuid,
    chrono: Times<chrono::NaiveDate, chrono::DateTime<chrono::Utc>, chrono::TimeDelta>,
    jiff: Times<jiff::civil::Date, jiff::Timestamp, jiff::SignedDuration>,
    time: Times<time::Date, time::OffsetDateTime, time::Duration>,
}

#[derive(Elicit, Clone, Debug, PartialEq)]
struct Times<D, T, S> {
    date: D,
    time: T,
    span: S,
}

fn trip(changes: Value) -> Result<Trip, vsm::Error> {
    let mut trip = json!({"from": "OSL", "to": "LIS", "budget": 99.5, "in": [], "pay": "cash"});
    trip.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    elicit::from_json(trip)
}

#[test]
fn a_declaration_has_every_bound() {
    insta::assert_snapshot!(Declarations::new().with::<Trip>().with::<Cabin>().with::<Everything>());
}

#[test]
fn a_schema_has_every_bound_and_no_skipped_field() {
    let schema = elicit::schema::<Trip>().unwrap();
    assert_eq!(schemars::schema_for!(Valid<Trip>).get("properties"), schema.get("properties"));
    insta::assert_snapshot!(format!("{schema:#}"));
}

#[test]
fn input_is_read_by_its_type_and_gets_its_defaults() {
    let read =
        trip(json!({"cabin": "Premium Economy", "pay": r#"{"by": "Voucher", "value": "12"}"#})).unwrap();
    assert_eq!((read.seats, read.cabin, read.budget), (1, Cabin::PremiumEconomy, 99.5));
    assert_eq!(
        (&read.pay, read.is_approved, read.priority),
        (&Pay::Voucher(NonZero::new(12).unwrap()), false, 7)
    );
    assert_eq!(elicit::from_json::<Trip>(elicit::to_json(&read).unwrap()).unwrap(), read);
}

#[test]
fn every_bound_is_enforced() {
    let wrong = [
        json!({"seats": 200, "from": "osl"}),
        json!({"seats": 0}),
        json!({"to": "OSL"}),
        json!({"budget": 1.005}),
        json!({"budget": 13}),
        json!({"e-mail": "nobody"}),
        json!({"in": [0, 2, 4]}),
        json!({"in": [0, 1]}),
        json!({"in": [5]}),
        json!({"pay": {"by": "Card", "last_digits": "123"}}),
        json!({"pay": {"by": "Voucher", "value": 0}}),
        json!({"is_approved": true}),
        json!({"cabin": "crew"}),
    ];
    let refusals = wrong.map(|changes| trip(changes).unwrap_err());
    assert!(refusals.iter().all(|error| error.kind() == ErrorKind::BadInput));
    insta::assert_snapshot!(refusals.map(|error| error.to_string()).join("\n"));
    assert!(serde_json::from_value::<Valid<Airport>>(json!("osl")).is_err());
    assert!(elicit::from_json::<BTreeSet<String>>(json!(["a", "a"])).is_err());
}

#[test]
fn a_value_built_outside_its_bounds_is_not_written() {
    let good = trip(json!({})).unwrap();
    for bad in [
        Trip { seats: 17, ..good.clone() },
        Trip { budget: f64::NAN, ..good.clone() },
        Trip { budget: 0.301, ..good.clone() },
        Trip { budget: 13.0, ..good.clone() },
        Trip { cabin: Cabin::Crew, ..good.clone() },
    ] {
        assert_eq!(elicit::to_json(&bad).unwrap_err().kind(), ErrorKind::BadInput, "{bad:?}");
    }
}

#[test]
fn the_types_of_other_crates_keep_their_meaning() {
    let times = json!({"date": "2024-02-29", "time": "2026-01-31T10:00:00.250+01:00", "span": "1h 30m"});
    let read: Everything = elicit::from_json(json!({
        "cabins": ["basic"], "tags": ["a", "b"], "byCabin": {"basic": u64::MAX}, "flags": {"true": -1},
        "pages": {"items": [{"items": [true]}, {"items": [false]}]}, "email": {"value_1": true, "value_2": "𝄞"},
        "small": 0.1, "extra": {"n": u64::MAX}, "wait": "2d", "at": "1970-01-01T00:00:01Z",
        "url": "https://a.example/x", "id": "123E4567-e89b-12d3-a456-426614174000",
        "chrono": times, "jiff": times, "time": times,
    }))
    .unwrap();
    assert_eq!(read.by_cabin, [(Cabin::Basic, u64::MAX)].into());
    assert_eq!((read.small, &read.extra, read.wait.as_secs()), (0.1, &json!({"n": u64::MAX}), 172_800));
    assert_eq!(read.at, SystemTime::UNIX_EPOCH + Duration::from_secs(1));
    assert_eq!((read.url.path(), read.id.as_fields().0), ("/x", 0x123e_4567));
    assert_eq!(
        [read.chrono.date.to_string(), read.jiff.date.to_string(), read.time.date.to_string()],
        ["2024-02-29"; 3]
    );
    let milliseconds = (read.time.time.unix_timestamp_nanos() / 1_000_000) as i64;
    assert_eq!(
        [read.chrono.time.timestamp_millis(), read.jiff.time.as_millisecond(), milliseconds],
        [1_769_850_000_250; 3]
    );
    assert_eq!(
        [read.chrono.span.num_minutes(), read.jiff.span.as_mins(), read.time.span.whole_minutes()],
        [90; 3]
    );
}

#[test]
fn metadata_is_constant() {
    const NAME: &str = Trip::SHAPE.name();
    const THIRD: &elicit::Field = &Trip::SHAPE.fields()[2];
    assert_eq!((NAME, Trip::SHAPE.doc(), Trip::SHAPE.fields().len()), ("Trip", "A journey to book.", 8));
    assert_eq!(THIRD.prompt("agent"), Some("Seats, as an integer."));
    assert_eq!(THIRD.prompt("pirate"), Some("How many \"seats\"?"));
    let labels: [&'static str; 3] =
        [Cabin::PremiumEconomy.label(), Cabin::Crew.label(), Airport(String::new()).label()];
    assert_eq!(labels, ["premium_economy", "crew", "Airport"]);
}

#[test]
fn a_mistake_that_no_macro_can_see_is_an_error_on_first_use() {
    #[derive(Elicit, Debug)]
    #[elicit(where = "trip.sets > 1")]
    struct Group {
        trip: Trip,
    }
    let error = elicit::schema::<Group>().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Invalid);
    assert!(error.to_string().contains("did you mean `seats`?"), "{error}");
}

#[test]
fn money_is_exact_as_a_decimal_and_loses_only_its_noise_as_a_float() {
    #[derive(Elicit)]
    struct Bill {
        #[elicit(range = 0.00..=500.00)]
        exact: vsm::Decimal<2>,
        #[elicit(range = 0.00..=500.00)]
        float: f64,
        unbounded: vsm::Decimal<4>,
    }
    let read =
        |exact: &str| elicit::from_json::<Bill>(json!({"exact": exact, "float": 1, "unbounded": -0.0001}));
    let bill = Bill { float: 1.1 * 3.0, ..read("499.99").unwrap() };
    assert_eq!(elicit::to_json(&bill).unwrap(), json!({"exact": 499.99, "float": 3.3, "unbounded": -0.0001}));
    assert!(read("500.01").is_err() && elicit::to_json(&Bill { float: 3.301, ..bill }).is_err());
}

#[derive(Elicit, serde::Deserialize, Debug, PartialEq)]
#[serde(default, bound(deserialize = ""))]
struct Account {
    #[serde(deserialize_with = "serde::Deserialize::deserialize")]
    #[elicit(ignore_serde)]
    plan: Plan,
    #[serde(skip)]
    is_locked: bool,
    #[serde(rename = "credit", skip_deserializing, default = "welcome_credit")]
    credit: u8,
    #[serde(skip_deserializing)]
    #[serde(default)]
    strikes: u8,
}

#[derive(Elicit, serde::Deserialize, Debug, PartialEq)]
enum Plan {
    Free {
        #[serde(skip)]
        quota: u8,
    },
    #[serde(skip_deserializing)]
    Staff,
}

impl Default for Account {
    fn default() -> Self {
        Self { plan: Plan::Staff, is_locked: true, credit: 1, strikes: 1 }
    }
}

fn welcome_credit() -> u8 {
    5
}

#[test]
fn what_serde_skips_cannot_be_set_and_gets_the_value_that_serde_gives() {
    let by_serde: Account = serde_json::from_value(json!({"plan": {"Free": {}}})).unwrap();
    assert_eq!(elicit::from_json::<Account>(json!({"plan": "Free"})).unwrap(), by_serde);
    for input in [
        json!({"plan": "Free", "is_locked": false}),
        json!({"plan": "Free", "credit": 99}),
        json!({"plan": "Free", "strikes": 0}),
        json!({"plan": {"kind": "Free", "quota": 99}}),
        json!({"plan": "Staff"}),
    ] {
        assert!(elicit::from_json::<Account>(input.clone()).is_err(), "{input}");
    }
}
