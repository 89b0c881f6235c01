//! What an editor is offered at `$`, and what the name there stands for.

use vsm_dsl::outline::Outline;

const ITEMS: &str =
    "machine M; state S; start -> S; var seen: Set<Text>; var spent: Map<Text, Int> = [0; Text];
shared var recent: Tally<1..=9, 1h>; effect send() -> Bool; use \"crm.vsm\" as crm; use \"mail.vsm\" as mail;\n";

/// As the language server does, it puts a letter at the place.
fn outline(items: &str, letter: &str) -> Outline {
    let text = format!("{ITEMS}{items}");
    let mut load = |path: &str| match path {
        "crm.vsm" => {
            Ok("enum Tier { Gold } query get(id: Int) -> Tier; effect delete(id: Int, hard: Bool);"
                .to_owned())
        }
        _ => Ok("enum Tier { Lead } query get() -> Tier; effect post();".to_owned()),
    };
    Outline::new("m.vsm", &text.replace('$', letter), text.find('$').unwrap(), &mut load)
}

#[test]
fn completion_offers_what_fits_the_place() {
    let table = [
        ("$", "shared", "on"),
        ("role boss; transition t: S { confirm by $ \"Sure?\"; }", "boss", "seen"),
        ("role boss; effect e() needs confirmed($);", "boss", "seen"),
        ("var x: $", "Tally", "format"),
        ("transition t(x: Text): S { require x.$; }", "is_under", "hour"),
        ("transition t: S { require now().$; }", "weekday", "glob"),
        ("transition t(j: Json): S { require j.$; }", "get", "len"),
        ("transition t(j: Json): S { reply j.get::<$>(\"\"); }", "Text", "seen"),
        ("transition t: S { recent.$ }", "add", "insert"),
        ("transition t: S { reply recent.$; }", "sum", "add"),
        ("transition t: S { seen.$ }", "insert", "add"),
        ("invariant i: spent.values().$;", "sum", "values"),
        ("invariant i: [1].$;", "zip", "glob"),
        ("invariant i: [1].zip([2]).$;", "all", "filter"),
        ("invariant i: [1].zip([2]).all(|x, y| $);", "y", "run"),
        ("transition t: S { reply $; }", "run", "on"),
        ("transition t(id: Int): S { reply format(\"No. {$}\"); }", "id", "run"),
        ("query q(n: Int) -> Bool $", "require", "spends"),
        ("query q(n: Int) -> Bool let first = n require $ let second = n;", "first", "second"),
        ("effect e(n: Int) let first = n then { let x = $; };", "first", "x"),
        ("test \"t\" { call start $ }", "on", "wait"),
        ("offer $", "crm", "delete"),
        ("offer crm::$", "delete", "post"),
        ("offer crm::{get, $};", "delete", "send"),
        ("offer crm::* $", "except", "require"),
        ("rule r on crm::* $", "confirm", "by"),
        ("rule r on crm::{get, delete} require $;", "id", "post"),
        ("offer crm::*; rule r on crm::* require $;", "id", "hard"),
        ("rule r on crm::delete confirm \"{$}\";", "hard", "post"),
        ("transition t: S { run mail::$(); }", "post", "get"),
        ("transition t: S { reply crm::$; }", "get", "seen"),
        ("transition t: S { reply crm::Tier::$; }", "Gold", "Lead"),
        ("var x: crm::$", "Tier", "Text"),
        ("rule r on send require false; test \"t\" { call t refused $ }", "r", "crm"),
    ];
    for (items, offered, left_out) in table {
        let outline = outline(items, "X");
        let words = outline.mention.iter().flat_map(|mention| &mention.words).map(|(_, word)| *word);
        let all: Vec<_> = outline.candidates().map(|symbol| symbol.name.as_str()).chain(words).collect();
        assert!(all.contains(&offered) && !all.contains(&left_out), "{items}: {all:?}");
    }
}

#[test]
fn a_name_leads_to_its_declaration() {
    let shared = outline("invariant i: $recent.sum() > 0;", "");
    assert_eq!(shared.subject().unwrap().1.summary, "shared var recent: Tally<1..=9, 1h>");
    let summary = |items| outline(items, "").subject().unwrap().1.summary.clone();
    assert_eq!(summary("offer mail::$get;"), "query get() -> Tier");
    assert_eq!(summary("test \"t\" { answer crm::$get = Gold; }"), "query get(id: Int) -> Tier");
    assert_eq!(summary("offer $crm::*;"), "use \"crm.vsm\" as crm");
    assert_eq!(summary("rule r on crm::delete require $hard;"), "hard: Bool");
    let local = outline("effect e(n: 0..=3) let twice = n * 2 needs $twice > 0;", "");
    assert_eq!(local.type_of(local.subject().unwrap().1).unwrap().to_string(), "0..=6");
}
