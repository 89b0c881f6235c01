//! Generated, derived and standard types, wherever another of them will do.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::time::{Duration, SystemTime};

use serde_json::json;
use vsm::elicit::{from_json, schema, to_json};
use vsm::embed::{HostCall, Toolbox};
use vsm::review::Graph;
use vsm::{Caller, Decimal, Elicit, Email, ErrorKind, Generator, Machine, Secret, Time};

use crate::stored::{bill, line, quote};

#[derive(Elicit, Debug, PartialEq)]
struct Invoice {
    #[elicit(length = 1..=3)]
    lines: Vec<bill::Line>,
    to: Email,
}

struct Prices;

#[vsm::host("tests/fixtures/quote.vsm")]
impl Prices {
    fn price_of(&self, call: &HostCall<'_>, kind: bill::Kind) -> bill::Line {
        assert_eq!((call.caller(), call.instance(), kind), ("first", None, bill::Kind::Travel));
        line("12.50")
    }
}

#[tokio::test]
async fn two_machines_and_a_host_share_a_librarys_types() {
    let toolbox = Toolbox::builder().machine(&quote::SOURCE, Prices).open("memory").await.unwrap();
    let (to, id) = ("a@shop.test".parse().unwrap(), "67e55044-10b1-426f-9247-bb680e5fe0c8".parse().unwrap());
    let quoted = quote::stored::start(&toolbox.client(Caller::agent("first")), bill::Kind::Travel, to, id)
        .await
        .unwrap();
    let own: &bill::Line = quoted.line();
    assert_eq!((own, quoted.to().get()), (&line("12.50"), "a@shop.test"));
    assert!("a@".parse::<Email>().is_err() && "67e55044".parse::<vsm::Uuid>().is_err());
}

#[test]
fn a_generated_type_keeps_its_rules_inside_a_derived_one() {
    let invoice =
        |sum: u32| json!({"lines": [{"kind": {"kind": "Travel"}, "sum": sum}], "to": "a@shop.test"});
    assert_eq!(from_json::<Invoice>(invoice(900)).unwrap().lines[0].sum().to_string(), "900.00");
    assert_eq!(from_json::<Invoice>(invoice(901)).unwrap_err().kind(), ErrorKind::BadInput);
    insta::assert_snapshot!(vsm::elicit::declaration::<Invoice>());
    assert!(Graph::of_type::<Invoice>().unwrap().dot().contains("struct Line"));

    let mut generator = Generator::seeded(1);
    for _ in 0..50 {
        let (invoice, line): (Invoice, bill::Line) = (generator.value().unwrap(), generator.value().unwrap());
        assert_eq!(from_json::<Invoice>(to_json(&invoice).unwrap()).unwrap(), invoice);
        assert!(line.sum().get() <= bill::MOST);
    }
}

#[derive(Elicit, Clone, Debug, PartialEq)]
#[elicit(try_from = u8, range = 0..=100)]
struct Even {
    half: u8,
}

impl TryFrom<u8> for Even {
    type Error = &'static str;

    fn try_from(number: u8) -> Result<Self, Self::Error> {
        number.is_multiple_of(2).then_some(Self { half: number / 2 }).ok_or("it is odd")
    }
}

impl From<Even> for u8 {
    fn from(even: Even) -> Self {
        even.half * 2
    }
}

#[derive(Elicit, Debug, PartialEq)]
struct Wide {
    labels: HashMap<String, u8>,
    pair: (bool, i8),
    address: IpAddr,
    grid: Vec<Vec<u8>>,
    ratio: f64,
    even: Even,
    #[elicit(parse, matching = r"10\.0\.0\.[1-9]:80")]
    socket: std::net::SocketAddr,
    #[elicit(try_from = i32)]
    level: i16,
    notes: BTreeMap<bool, Option<String>>,
}

fn wide(changes: serde_json::Value) -> Result<Wide, vsm::Error> {
    let mut all = json!({
        "labels": [{"key": "é", "value": 1}], "pair": {"value_1": true, "value_2": -1}, "address": "::1",
        "grid": [[1], [2, 3]], "ratio": 1, "even": 4, "socket": "10.0.0.1:80", "level": 3, "notes": [],
    });
    all.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    from_json(all)
}

#[test]
fn the_derive_takes_maps_tuples_addresses_nested_lists_and_conversions() {
    let value = wide(json!({})).unwrap();
    assert_eq!(
        (value.labels["é"], value.pair, &value.grid[1], value.even.half),
        (1, (true, -1), &vec![2, 3], 2)
    );
    let wrong = [
        json!({"labels": [{"key": "a", "value": 1}, {"key": "a", "value": 2}]}),
        json!({"address": ":::"}),
        json!({"even": 3}),
        json!({"level": 70000}),
        json!({"ratio": 1e19}),
    ];
    insta::assert_snapshot!(wrong.map(|changes| wide(changes).unwrap_err().to_string()).join("\n"));
    assert_eq!(schema::<Wide>().unwrap()["properties"]["even"]["maximum"], 100);

    let mut generator = Generator::seeded(2);
    for _ in 0..20 {
        let (address, grid): (IpAddr, Vec<Vec<Even>>) = generator.value().unwrap();
        assert_eq!(
            from_json::<(IpAddr, Vec<Vec<Even>>)>(to_json(&(address, grid.clone())).unwrap()).unwrap(),
            (address, grid)
        );
    }
}

#[test]
fn an_ordinary_float_keeps_its_digits() {
    for ratio in [std::f64::consts::PI, 59.913_868_8, -1e-12, 6e17, 1.0 / 3.0] {
        let value = wide(json!({"ratio": ratio})).unwrap();
        assert_eq!(
            (value.ratio, &to_json(&value).unwrap()["ratio"].to_string().replace('"', "").parse()),
            (ratio, &Ok(ratio))
        );
    }
    assert_eq!(from_json::<f64>(json!(1.234_567_890_123_456_7e-5)).unwrap(), 0.000_012_345_678_901_235);
    assert_eq!(to_json(&(1.1_f64 * 3.0)).unwrap(), json!(3.3));
}

#[test]
fn a_secret_is_read_but_never_written_or_quoted() {
    #[derive(Elicit, Debug)]
    struct Login {
        pin: u8,
        password: Secret,
    }

    let login: Login = from_json(json!({"pin": 1, "password": "hunter2"})).unwrap();
    assert_eq!((login.pin, login.password.expose()), (1, "hunter2"));
    let wrong = from_json::<Login>(json!({"pin": "hunter2", "password": "x"})).unwrap_err();
    for shown in [format!("{login:?}"), to_json(&login).unwrap_err().to_string(), wrong.to_string()] {
        assert!(!shown.contains("hunter2"), "{shown}");
    }
}

#[test]
fn decimals_and_times_calculate_exactly() {
    let money = |text: &str| text.parse::<Decimal<2>>().unwrap();
    assert_eq!(
        [money("0.10"), money("0.20")].into_iter().sum::<Decimal<2>>() * 3 - money("0.90"),
        money("0")
    );
    assert_eq!(money("10").checked_div_rem(3), Some((money("3.33"), money("0.01"))));
    let rate: Decimal<3> = "0.175".parse().unwrap();
    assert_eq!(
        [money("0.20"), -money("0.20")].map(|it| it.mul_rounded(rate)),
        [money("0.04"), money("-0.04")].map(Some)
    );
    assert_eq!(Decimal::<2> { units: i64::MAX }.checked_add(money("0.01")), None);

    let time: Time = "1970-01-01T00:01:00Z".parse().unwrap();
    assert_eq!(SystemTime::from(time), SystemTime::UNIX_EPOCH + Duration::from_secs(60));
    assert_eq!(Duration::from(time - Time::default()), Duration::from_secs(60));
}

#[tokio::test]
async fn a_misspelt_style_is_an_error() {
    let door = r#"machine Door; final state Open; #[prompt("Go?", style = "terse")] start -> Open;"#;
    let open = async |style| {
        Toolbox::builder()
            .machine(Machine::from_files([("door.vsm", door)]).unwrap(), ())
            .style(style)
            .open("memory")
            .await
    };
    assert!(open("terse").await.is_ok());
    assert_eq!(
        open("trese").await.unwrap_err().to_string(),
        "no prompt has the style `trese`\nhelp: did you mean `terse`?"
    );
}
