//! The formatter keeps comments, is idempotent, and never changes the model.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use vsm_core::Machine;
use vsm_dsl::format;

use crate::{cases, compile, rendered};

const UNTIDY: &str = include_str!("untidy.vsm");

/// Each comment holds a `¶`, which is replaced by a number of its own.
const FILLERS: &[&str] = &[
    " ",
    "\n",
    "\n\n\n",
    "\t",
    " // c¶\n",
    "\n// c¶\n",
    "\n\n// c¶  \n\n",
    " /* c¶ */ ",
    " /* c¶ */\n",
    "\n/* c¶\n  é */ ",
    " /// c¶\n",
    "\n/// c¶\n",
    " /* c¶ */ // \"\n",
];

/// All of the model but its places in the text. A guard without a message quotes its source, so the layout
/// of text is left out too; the essence has every literal exactly.
fn model(machine: &Machine) -> (String, Vec<String>) {
    let whole = format!(
        "{:?}",
        Machine {
            sources: Default::default(),
            syntax: Default::default(),
            essence: Vec::new(),
            ..machine.clone()
        }
    );
    let without_places = whole.split("Span { file").map(|part| part.split_once('}').map_or(part, |it| it.1));
    let mut model: String = without_places.collect();
    model.retain(|c| !matches!(c, ' ' | ','));
    let unquoted =
        model.split("Text(\"`").map(|part| part.split_once("`doesnothold").map_or(part, |it| it.1));
    (unquoted.collect(), machine.essence.clone())
}

fn comments(text: &str) -> Vec<&str> {
    text.split('¶').skip(1).step_by(2).collect()
}

fn without_comments(text: &str) -> String {
    let text: String = text.split("/*").map(|part| part.split_once("*/").map_or(part, |it| it.1)).collect();
    text.lines().map(|line| line.split("//").next().unwrap()).collect::<Vec<_>>().join("\n")
}

/// The offsets at which a space can go without splitting a token.
fn gaps(text: &str) -> Vec<usize> {
    let (mut gaps, mut is_in_text, mut previous) = (Vec::new(), false, ' ');
    for (offset, c) in text.char_indices() {
        if !is_in_text && "(){}[],; \n".contains(c) {
            gaps.extend([offset, offset + 1]);
        }
        is_in_text ^= c == '"' && previous != '\\';
        previous = c;
    }
    gaps
}

#[test]
fn every_construct_has_its_layout() {
    assert_eq!(rendered(&compile(UNTIDY)), "");
    insta::assert_snapshot!(format(UNTIDY).unwrap());
}

#[test]
fn any_layout_and_any_comments_leave_the_model_as_it_is() {
    let texts =
        cases::all().into_iter().map(|(_, text)| text).chain(std::iter::repeat_n(UNTIDY.to_owned(), 8));
    let texts: Vec<_> =
        texts.map(|text| without_comments(&text)).filter(|text| compile(text).machine.is_some()).collect();
    assert!(texts.len() > 50);
    let edits = prop::collection::vec((any::<Index>(), select(FILLERS)), 0..40);
    let cases = std::env::var("PROPTEST_CASES").map_or(120, |cases| cases.parse().unwrap());
    let config =
        Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(config).run(&(select(texts), edits), |(mut text, edits)| {
        let gaps = gaps(&text);
        let mut edits: Vec<_> =
            edits.into_iter().map(|(place, filler)| (*place.get(&gaps), filler)).collect();
        edits.sort();
        for (number, (offset, filler)) in edits.into_iter().enumerate().rev() {
            text.insert_str(offset, &filler.replace('¶', &format!("¶{number}¶")));
        }
        let formatted = format(&text).map_err(|errors| TestCaseError::fail(format!("{errors:?}\n{text}")))?;
        prop_assert_eq!(comments(&formatted), comments(&text));
        prop_assert_eq!(&format(&formatted).unwrap(), &formatted);
        prop_assert!(formatted.lines().all(|line| line == line.trim_end()), "{}", formatted);
        let [before, after] = [&text, &formatted].map(|text| model(&compile(text).machine.unwrap()));
        let from_difference = before.0.split(':').zip(after.0.split(':')).find(|(old, new)| old != new);
        prop_assert!(before == after, "{:?}\n{}", from_difference, formatted);
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn the_comparison_of_models_notices_a_change() {
    let of = |text: &str| model(&compile(text).machine.unwrap());
    for (old, new) in
        [("x*2", "x+2"), ("/// The other.", "/// Another."), ("2*24h", "2*23h"), ("Seen(1);", "Seen(2);")]
    {
        let (before, after) = (of(UNTIDY), of(&UNTIDY.replace(old, new)));
        assert!(before.0 != after.0 && before.1 != after.1, "{new}");
    }
}

#[test]
fn the_essence_leaves_out_tests_and_plain_comments_and_keeps_its_recipe() {
    let text = "/// Doc.\nmachine M; // Plain.\nstate S { x: List<Int,2,> =[] };start->S{match 1{_=>{}}}\n\
                /// Of a test.\ntest \"t\" { call start; }";
    assert_eq!(
        compile(text).machine.unwrap().essence,
        [
            "/// Doc.\nmachine M ; state S { x : List < Int , 2 > = [ ] } start -> S { match 1 { _ => { } , } } "
        ]
    );
}

#[test]
fn a_file_keeps_its_mark_and_line_ends() {
    assert_eq!(
        format("\u{feff}const  A=1;\r\nconst B=\"é\r\n\";").unwrap(),
        "\u{feff}const A = 1;\r\nconst B = \"é\r\n\";\r\n"
    );
    assert_eq!(format("const A=1;\rconst B=2;").unwrap(), "const A = 1;\nconst B = 2;\n");
    assert_eq!(format(" \n").unwrap(), "");
    assert_eq!(format("// Only this.").unwrap(), "// Only this.\n");
}

#[test]
fn a_syntax_error_is_reported_and_a_type_error_is_not() {
    assert_eq!(
        format("const A = 1\nconst B = 2;").unwrap_err()[0].message,
        "expected `;` after this constant"
    );
    assert_eq!(format("const A:Bool=nothing;").unwrap(), "const A: Bool = nothing;\n");
}

#[test]
fn deep_and_long_texts_are_formatted() {
    let deep = format!("const A = {}1{};", "[(".repeat(63), ")]".repeat(63));
    let long = format!("const B = true{};", " && true".repeat(5_000));
    for text in [deep, long] {
        let formatted = format(&text).unwrap();
        assert_eq!(formatted.replace([' ', '\n', ','], ""), text.replace(' ', ""));
    }
}
