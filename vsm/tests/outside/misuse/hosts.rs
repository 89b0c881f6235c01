#[derive(vsm::Elicit)]
enum Speed {
    Standard,
    Express,
}

struct Incomplete;

#[vsm::host("courier.vsm")] //~ no method binds `effect dispatch(parcels: 1..=9) -> Text`
impl Incomplete {
    fn speed_for(&self, town: &str) -> Speed {
        Speed::Express
    }
}

struct Misnamed;

#[vsm::host("courier.vsm")]
impl Misnamed {
    #[vsm(idempotent)]
    fn speed_for(&self, town: &str) -> Speed { //~ only an effect can be `idempotent`
        Speed::Express
    }

    fn dispatch(&self, boxes: u8) -> String { //~ the machine passes no argument of this name
        String::new()
    }
}

#[derive(vsm::Elicit)]
#[elicit(range = 1..=5)]
struct Few(u8);

struct Mistyped;

#[vsm::host("courier.vsm")]
impl Mistyped {
    fn speed_for(&self, town: &str) -> bool { //~ this type cannot be read as `Speed`
        true
    }

    fn dispatch(&self, parcels: Few) -> String { //~ this type cannot hold every `parcels`
        String::new()
    }
}

vsm::machine!("missing.vsm"); //~ the path goes from the folder of `Cargo.toml`

fn main() {}
