//! One small edit to a machine's text, which may not compile.

use test_random::Random;

const SWAPS: [(&str, &str); 13] = [
    (" < ", " <= "),
    (" > ", " >= "),
    (" == ", " != "),
    (" && ", " || "),
    (" + ", " - "),
    (" += ", " -= "),
    ("true", "false"),
    (".all(", ".any("),
    ("needs ", "require "),
    ("spends ", "needs "),
    ("confirm \"", "confirm by manager \""),
    ("confirmed()", "confirmed(manager)"),
    ("by user", "by user | agent"),
];

pub fn edit(source: &str, random: &mut Random) -> String {
    loop {
        let mut lines: Vec<_> = source.lines().map(str::to_owned).collect();
        let at = random.below(lines.len() - 1);
        match random.below(8) {
            0 | 1 => drop(lines.remove(at)),
            2 => lines.swap(at, at + 1),
            3..=5 => {
                let (a, b) = random.pick(&SWAPS);
                let (from, to) = if random.chance(50) { (a, b) } else { (b, a) };
                let places: Vec<_> = source.match_indices(from).map(|(place, _)| place).collect();
                if let Some(place) = random.one_of(&places) {
                    return format!("{}{to}{}", &source[..place], &source[place + from.len()..]);
                }
            }
            // A digit is part of a number, a bound or a name.
            _ => {
                let places: Vec<_> =
                    lines[at].match_indices(|c: char| c.is_ascii_digit()).map(|(place, _)| place).collect();
                if let Some(place) = random.one_of(&places) {
                    let digit = lines[at].as_bytes()[place] - b'0';
                    let other =
                        if digit == 0 || (digit < 9 && random.chance(50)) { digit + 1 } else { digit - 1 };
                    lines[at].replace_range(place..=place, &other.to_string());
                }
            }
        }
        if !lines.iter().eq(source.lines()) {
            return lines.join("\n");
        }
    }
}
