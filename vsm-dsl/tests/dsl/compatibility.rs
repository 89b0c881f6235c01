//! Stores hold the source of machines, so a word that a later version gave a meaning must still be a name.

use crate::{compile, failure_of};

const NAMES: &str = r#"machine Names;
type Tally = 0..=9;
enum Size { Small, Large }
struct Sums { add: Tally, zip: List<Tally, 2> }
const STOCK: Map<Size, Tally> = [2; Size];
var shared: Tally = 1;
var sums: Sums = Sums { add: 0, zip: [] };
var stock: Map<Size, Tally> = STOCK;
var on: Text = "";
fn format(text: Text) -> Text { text }
query has_host(shared: Tally) -> Bool;
state S;
start -> S;
transition on(add: Tally, wanted: Map<Size, Tally> = STOCK): S {
    require has_host(add);
    shared = add;
    sums.add += shared;
    sums.zip.push(wanted[Large]);
    on = format("{ {unclosed");
}
"#;

#[test]
fn the_newer_words_are_still_names() {
    let steps = r#"answer has_host = true; call start; call on(3) as on;
        assert shared == 3 && sums == Sums { add: 3, zip: [2] } && stock[Small] == 2 && on == "{ {unclosed";"#;
    assert_eq!(failure_of(NAMES, steps), "");
    assert!(!compile(NAMES).machine.unwrap().has_shared_variables());
}

/// The recipe of an essence is the tokens, each with a space after it.
#[test]
fn they_have_the_essence_that_they_had() {
    let text = r#"machine M; type Tally = Bool; var shared: Tally = true; var on: Text = format("{x");
        fn format(add: Text) -> Text { add } query q(a: Tally,) -> Bool; state S; start -> S;"#;
    let essence = r#"machine M ; type Tally = Bool ; var shared : Tally = true ; var on : Text = format ( "{x" ) ; fn format ( add : Text ) -> Text { add } query q ( a : Tally ) -> Bool ; state S ; start -> S ; "#;
    assert_eq!(compile(text).machine.unwrap().essence, [essence]);
}
