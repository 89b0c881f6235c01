//! Large and deep sources work or name a limit, on a test thread's 2 MiB of stack.

use crate::{CALL_T, codes, compile, machine_with, play, rendered};

fn numbered(count: usize, each: impl Fn(usize) -> String) -> String {
    (0..count).map(each).collect()
}

fn replying(value: &str) -> String {
    format!("transition t(n: 1..=1 = 1, b: Bool = true): S {{ reply {value}; }}")
}

fn nested(open: &str, inner: &str, close: &str, depth: usize) -> String {
    format!("{}{inner}{}", open.repeat(depth), close.repeat(depth))
}

/// Each replies 1, and comes with a size that works and one that is too deep.
type Shape = (fn(usize) -> String, usize, usize);

const SHAPES: [Shape; 12] = [
    (|size| replying(&nested("(", "n", ")", size)), 127, 50_000),
    (|size| replying(&nested("if b { ", "n", " } else { 0 }", size)), 126, 5_000),
    (|size| replying(&nested("match ", "n", " { _ => 1 }", size)), 126, 5_000),
    (|size| replying(&nested("- - ", "n", "", size)), 64, 20_000),
    (|size| replying(&format!("[n]{}[0]", ".map(|x| x)".repeat(size))), 120, 5_000),
    (|size| replying(&format!("n{}", " + 0".repeat(size))), 390, 20_000),
    (|size| replying(&format!("if {}b {{ 1 }} else {{ 0 }}", "b ==> ".repeat(size))), 390, 5_000),
    (|size| format!("transition t: S {{ {} }}", nested("if true { ", "reply 1;", " }", size)), 127, 5_000),
    (
        |size| format!("transition t: S {{ {} }}", nested("for _ in [1] { ", "reply 1;", " }", size)),
        126,
        5_000,
    ),
    (
        |size| {
            numbered(size, |i| format!("fn f{i}() -> Int {{ f{}() }}\n", i + 1))
                + &format!("fn f{size}() -> Int {{ 1 }}")
                + &replying("f0()")
        },
        190,
        3_000,
    ),
    (
        |size| {
            numbered(size, |i| format!("const C{i} = C{};\n", i + 1))
                + &format!("const C{size} = 1;")
                + &replying("C0")
        },
        1_000,
        3_000,
    ),
    (
        |size| numbered(size, |i| format!("type T{} = T{i};\n", i + 1)) + "type T0 = Int;" + &replying("1"),
        120,
        3_000,
    ),
];

#[test]
fn depth_works_up_to_the_limit_and_is_refused_past_it() {
    for (index, (shape, works, too_deep)) in SHAPES.into_iter().enumerate() {
        assert_eq!(play(&machine_with(&shape(works)), &[CALL_T])["reply"], 1, "shape {index}");
        let refused = compile(&machine_with(&shape(too_deep)));
        assert_eq!(codes(&refused).first(), Some(&"too_deep"), "shape {index}");
        assert!(rendered(&refused).len() < 10_000, "shape {index}");
    }
}

#[test]
fn conjunctions_and_ladders_have_no_limit() {
    let conjunction = replying(&format!("{}b", "b && ".repeat(5_000)));
    assert_eq!(play(&machine_with(&conjunction), &[CALL_T])["reply"], true);
    let ladder = numbered(2_000, |i| format!("if n == {i} {{ reply {i}; }} else "));
    let ladder = format!("transition t(n: Int = 1999): S {{ {ladder} {{ reply -1; }} }}");
    assert_eq!(play(&machine_with(&ladder), &[CALL_T])["reply"], 1999);
}

#[test]
fn doubling_is_caught_before_it_is_done() {
    let calls = numbered(80, |i| format!("fn f{}() -> Bool {{ f{i}() && f{i}() }}\n", i + 1))
        + "fn f0() -> Bool { true } const C = f80();";
    let structs = numbered(80, |i| format!("struct T{} {{ a: T{i}, b: T{i} }}\n", i + 1)) + "type T0 = Bool;";
    let lists = replying(&format!(
        "{{ let a0 = 1; {} 1 }}",
        numbered(80, |i| format!("let a{} = [a{i}, a{i}];", i + 1))
    ));
    for items in [calls, structs, lists] {
        assert_eq!(codes(&compile(&machine_with(&items))), ["too_many_values"]);
    }
}

#[test]
fn unclosed_brackets_end_in_an_error() {
    for open in ["(", "[", "{", "f(", "if ", "reply[", "Option<", "P { a: ", "x.all(|x| ", "match x { Some("]
    {
        for before in ["transition t: S { ", "type T = "] {
            assert!(compile(&machine_with(&format!("{before}{}", open.repeat(2_000)))).has_errors());
        }
    }
}

#[test]
fn a_file_past_four_mebibytes_is_not_read() {
    let refused = compile(&" ".repeat(vsm_dsl::MAX_FILE_BYTES + 1));
    assert!(rendered(&refused).starts_with("error[file_too_large]: this file is larger than 4 MiB"));
}

#[test]
fn a_long_pattern_is_refused_before_it_is_compiled() {
    let test =
        |length| format!("transition t(x: Text): S {{ require x.starts_with({:?}); }}", "a".repeat(length));
    assert_eq!(rendered(&compile(&machine_with(&test(4_096)))), "");
    let refused = compile(&machine_with(&test(1_000_000)));
    assert_eq!(
        refused.diagnostics[0].message,
        "this is longer than the 4096 characters that a test may have"
    );
}

#[test]
fn a_thousand_states_compile() {
    let states = numbered(1_000, |i| {
        format!(
            "state S{i} {{ n: 0..=9 }} transition t{i}: S{i} -> S{} {{ require n > 0; }}\n",
            (i + 1) % 1_000
        )
    });
    let compilation = compile(&format!("machine M; start(n: 0..=9) -> S0; {states}"));
    assert_eq!((codes(&compilation).len(), compilation.machine.unwrap().states.len()), (0, 1_000));
}

#[test]
fn a_broken_map_literal_is_not_parsed_twice() {
    assert!(compile(&machine_with(&replying(&nested("{ [0; (", "1", ") }", 40)))).has_errors());
}
