//! Machines that work on short lists, proved once with the lists as outlines and once with every item unrolled.

use test_random::{Random, compile, seeds};
use vsm_prove::{Finding, Method, Options, Verdict, prove};

use super::Tally;

#[test]
fn outlines_agree_with_unrolled_lists() {
    let mut tally = Tally::default();
    for seed in seeds(100) {
        let source = machine(&mut Random(seed));
        let machine = compile(&source);
        let [outlined, unrolled] = [0, usize::MAX].map(|longest| {
            let mut options = Options::with_work(1_000_000);
            (options.longest_unrolled, options.warns) = (longest, false);
            prove(&machine, &options).unwrap()
        });
        tally.count("machines");
        for (one, other) in outlined.properties.iter().zip(&unrolled.properties) {
            let (verdicts, name) = ([one, other].map(|it| it.finding.verdict()), &machine[one.property].name);
            let is_unknown = verdicts.contains(&Verdict::Unknown);
            assert!(
                is_unknown || verdicts[0] == verdicts[1],
                "machine {seed}, `{name}`: {verdicts:?}\n{source}"
            );
            tally.count(match one.finding {
                _ if is_unknown => "unknown",
                Finding::Holds(Method::Induction { .. }) if name == "claim" => "claims proved by induction",
                Finding::Broken { .. } if name == "claim" => "claims refuted",
                _ => "others",
            });
        }
    }
    println!("{:#?}", tally.counts);
    tally.assert_share("unknown", 0.0..=3.0, "machines");
    tally.assert_share("claims proved by induction", 15.0..=100.0, "machines");
    tally.assert_share("claims refuted", 8.0..=100.0, "machines");
}

#[test]
fn a_costly_outline_leaves_work_for_the_unrolled_lists() {
    let mut options = Options::with_work(1_000_000);
    options.longest_unrolled = 0;
    let machine = compile(include_str!("pinned/finite/costly_outline.vsm"));
    assert_eq!(prove(&machine, &options).unwrap().verdict(), Verdict::Proved);
}

/// Each step is guarded by something like the claim, so that the claim is often true, and often only nearly.
fn machine(random: &mut Random) -> String {
    let (list, other) = random.pick(&[("a", "b"), ("b", "a")]);
    let limit = random.below(4);
    let (claim, guards) = random.pick(&[
        ("L.all(|e| e <= K)", ["v <= K", "v <= K + 1", "O.all(|e| e <= K)"]),
        ("L.all(|e| e <= n)", ["v <= n", "v < n", "v == n"]),
        ("L.sum(|e| e) <= K + 2", ["L.sum(|e| e) + v <= K + 2", "L.sum(|e| e) <= K", "v == 0"]),
        ("L.count(|e| e == K) <= 1", ["!L.contains(v)", "v != K", "!O.contains(v)"]),
        ("L.all(|e| O.contains(e))", ["O.contains(v)", "L.contains(v)", "!O.is_empty()"]),
        ("!L.any(|e| O.contains(e))", ["!O.contains(v) && !L.contains(v)", "!O.contains(v)", "v != K"]),
        ("L.all(|e| L.count(|f| f == e) <= 1)", ["!L.contains(v)", "L.all(|e| e < v)", "v != n"]),
        (
            "L.all(|e| L.filter(|f| f == e).sum(|f| f) <= 3)",
            ["L.filter(|f| f == v).sum(|f| f) + v <= 3", "!L.contains(v)", "v <= K"],
        ),
        ("L.sum(|e| e) >= n", ["v > 0", "v <= K", "L.contains(v)"]),
        ("L.len() <= O.len()", ["L.len() < O.len()", "L.len() <= O.len()", "O.len() == 3"]),
        ("L.is_empty() || L[0] <= K", ["v <= K", "!L.is_empty()", "L.all(|e| e <= K)"]),
        ("L.is_empty() || L[L.len() - 1] == n", ["v == n", "v <= n", "L.is_empty()"]),
        ("L == O || L.len() != O.len()", ["L.len() + 1 != O.len()", "L != O", "v == K"]),
        ("L.map(|e| 3 - e).sum(|e| e) >= L.len()", ["v < 3", "v <= K", "L.contains(0)"]),
    ]);
    let mut text = format!(
        "machine Lists; var a: List<0..=3, 3> = []; var b: List<0..=3, 3> = []; var n: 0..=3 = 0;
        state S; invariant claim: {claim}; start -> S;\n"
    );
    for number in 0..2 + random.below(2) {
        let mut statement = || {
            random.pick(&[
                "if L.len() < 3 { L.push(v); }",
                "require L.len() < 3; L.push(v);",
                "if O.len() < 3 { O.push(v); }",
                "L = L.filter(|e| e != v);",
                "L = L.filter(|e| e <= n);",
                "if true { let gone = L.filter(|e| e == v).sum(|e| e); L = L.filter(|e| e != v); n = if gone < n { n - gone } else { 0 }; }",
                "require L.filter(|e| e > v).sum(|e| e) <= K; L = L.filter(|e| e <= v);",
                "O = O.filter(|e| e > v);",
                "L = L.map(|e| if e > v { v } else { e });",
                "L = L.map(|e| if e == n { v } else { e });",
                "if v < L.len() { L.remove(v); }",
                "if n < L.len() { L[n] = v; }",
                "if v < O.len() && L.len() < 3 { L.push(O[v]); }",
                "L = O;",
                "O = L;",
                "L = [v];",
                "n = v;",
                "if n < v { n = v; }",
            ])
        };
        let body = match number {
            0 => "require L.len() < 3; L.push(v);".to_owned(),
            1 => statement().to_owned(),
            _ => format!("{} {}", statement(), statement()),
        };
        let guard = if random.chance(60) { guards[0] } else { random.pick(&guards) };
        text += &format!("transition t{number}(v: 0..=3): S {{ require {guard}; {body} }}\n");
    }
    let name = |word: &str| match word {
        "L" => list.to_owned(),
        "O" => other.to_owned(),
        "K" => limit.to_string(),
        _ => word.to_owned(),
    };
    let words = text.split_inclusive(|each: char| !each.is_alphanumeric());
    words.map(|word| word.split_at(word.len() - 1)).map(|(word, after)| name(word) + after).collect()
}
