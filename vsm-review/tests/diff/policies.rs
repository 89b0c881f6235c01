//! Small random machines with open collections, tallies, shared variables and tests of text, and edits to those.

use test_random::Random;

use crate::edits;

struct Variable {
    declaration: &'static str,
    guards: &'static [&'static str],
    updates: &'static [&'static str],
    invariants: &'static [&'static str],
}

const VARIABLES: [Variable; 6] = [
    Variable {
        declaration: "var spent: Map<Key, 0..=5> = [0; Key];",
        guards: &["spent[k] + n <= 3", "spent[k] < 2", "spent[k] <= spent[\"a\"]"],
        updates: &[
            "spent[k] += n;",
            "spent[k] += n;",
            "spent[\"a\"] = n;",
            "spent.remove(k);",
            "spent.clear();",
        ],
        invariants: &[
            ": Key.all(|key| spent[key] <= 3)",
            ": spent.values().sum(|each| each) <= 4",
            ": Key.all(|key| spent[key] <= old(spent[key]) + 1)",
        ],
    },
    Variable {
        declaration: "var seen: Set<Key> = [];",
        guards: &["!seen.contains(k)", "n < 2 || seen.contains(k)", "!seen.contains(\"b\")"],
        updates: &["seen.insert(k);", "seen.insert(k);", "seen.remove(k);", "seen.insert(\"a\");"],
        invariants: &[
            ": seen.len() <= 2",
            ": seen.all(|key| key.starts_with(\"a\"))",
            " in B: !seen.contains(\"b\")",
        ],
    },
    Variable {
        declaration: "var recent: Tally<1..=2, 2h> = [];",
        guards: &["recent.sum() + n <= 3", "recent.count() < 2", "n < 2 || recent.count() > 0"],
        updates: &["recent.add(n);", "recent.add(n);", "recent.add(1);", "recent.clear();"],
        invariants: &[
            ": recent.sum() <= 3",
            " in B: recent.count() < 2",
            ": recent.sum() <= old(recent.sum()) + 1",
        ],
    },
    Variable {
        declaration: "var each: Map<Key, Tally<1..=2, 2h>> = [[]; Key];",
        guards: &["each[k].sum() + n <= 3", "each[k].count() < 1", "each[\"a\"].count() < 2"],
        updates: &["each[k].add(n);", "each[k].add(n);", "each[\"a\"].add(n);", "each[k].clear();"],
        invariants: &[": Key.all(|key| each[key].sum() <= 3)"],
    },
    Variable {
        declaration: "var total: 0..=5 = 0;",
        guards: &["total + n <= 3", "total < 2", "n < 2 || total > 0"],
        updates: &["total += n;", "total += n;", "total = n;", "total = 0;"],
        invariants: &[": total <= 3", " in B: total < 2", ": total >= old(total)"],
    },
    Variable {
        declaration: "var used: Bool = false;",
        guards: &["!used", "n < 2 || used"],
        updates: &["used = true;", "used = true;", "used = false;"],
        invariants: &[" in B: used", " in A: !used"],
    },
];

const TEXT_GUARDS: [&str; 4] =
    ["k.starts_with(\"a\")", "!k.contains(\"b\")", "k.glob(\"a*\")", "\"ab\".starts_with(k)"];

const SWAPS: [(&str, &str); 10] = [
    ("\nvar ", "\nshared var "),
    ("\nvar ", "\nshared var "),
    ("2h", "1h"),
    ("2h", "3h"),
    ("[k]", "[\"a\"]"),
    ("(k)", "(\"b\")"),
    ("\"a\"", "\"b\""),
    ("starts_with", "ends_with"),
    (".sum()", ".count()"),
    ("Text(1..=2)", "Text(1..=1)"),
];

pub fn generate(seed: u64) -> String {
    let random = &mut Random(seed);
    let first = seed as usize % VARIABLES.len();
    let second = (first + 1 + random.below(VARIABLES.len() - 1)) % VARIABLES.len();
    let chosen = [&VARIABLES[first], &VARIABLES[second]];
    let chosen = &chosen[..1 + random.below(2)];
    let mut lines =
        vec!["machine M;\ntype Key = Text(1..=2);\neffect send(note: Text, n: 1..=2);".to_owned()];
    for (index, variable) in chosen.iter().enumerate() {
        lines.push(format!("{}{}", if random.chance(40) { "shared " } else { "" }, variable.declaration));
        lines.extend(
            random.chance(50).then(|| format!("invariant i{index}{};", random.pick(variable.invariants))),
        );
    }
    lines.push("state A;\nstate B;".to_owned());
    let headers = [
        "start(k: Key, n: 1..=2) -> A",
        "transition t(k: Key, n: 1..=2): A",
        "transition u(k: Key, n: 1..=2): A | B -> B",
    ];
    for (index, header) in headers.into_iter().enumerate() {
        if index == 0 && random.chance(70) {
            lines.push("start -> A;".to_owned());
            continue;
        }
        lines.push(format!("{header} {{"));
        lines.extend(random.chance(25).then(|| format!("require {};", random.pick(&TEXT_GUARDS))));
        for variable in chosen {
            lines.extend(random.chance(70).then(|| format!("require {};", random.pick(variable.guards))));
        }
        lines.extend((index > 0 && random.chance(30)).then(|| "run send(format(\"to {k}\"), n);".to_owned()));
        for variable in chosen {
            lines.extend(random.chance(80).then(|| random.pick(variable.updates).to_owned()));
        }
        lines.push("}".to_owned());
    }
    lines.join("\n")
}

pub fn edit(source: &str, random: &mut Random) -> String {
    for _ in 0..2 {
        let (a, b) = random.pick(&SWAPS);
        let from = if source.contains(a) && (random.chance(50) || !source.contains(b)) { a } else { b };
        let places: Vec<_> = source.match_indices(from).map(|(place, _)| place).collect();
        if let Some(place) = random.one_of(&places) {
            return format!(
                "{}{}{}",
                &source[..place],
                if from == a { b } else { a },
                &source[place + from.len()..]
            );
        }
    }
    edits::edit(source, random)
}
