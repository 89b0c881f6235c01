use vsm::Elicit;

#[derive(Elicit)]
struct RangeOfText {
    #[elicit(range = 1..=16)] //~ range
    name: String,
}

#[derive(Elicit)]
#[elicit(where = "low <= hihg")] //~ hihg
struct Misspelt {
    low: u8,
    high: u8,
}

#[derive(Elicit)]
struct Unaskable {
    file: std::fs::File, //~ is not a type that vsm can check or ask for
}

#[derive(Elicit)]
struct Converted {
    #[serde(deserialize_with = "never")] //~ does not follow serde's `deserialize_with`
    is_admin: bool,
}

#[derive(Elicit)]
struct Tree {
    children: Vec<Tree>, //~ cannot hold itself
}

#[derive(Elicit)]
#[prompt("Which?", style = "humna")] //~ write `human`
struct Styled(u8);

struct Counter(u8);

#[vsm::tools]
impl Counter {
    pub fn count(&mut self) {} //~ a tool takes `&self`
}

fn main() {}
