//! Markdown tables.

pub fn print<const COLUMNS: usize>(headings: [&str; COLUMNS], rows: &[[String; COLUMNS]]) {
    println!("| {} |\n|{}", headings.join(" | "), "---|".repeat(COLUMNS));
    rows.iter().for_each(|row| println!("| {} |", row.join(" | ")));
}

/// A measurement of vsm, what it is compared with, and whether that meets its target.
pub type Comparison = [String; 6];

pub fn comparison(cells: [&dyn std::fmt::Display; 5], is_met: bool) -> Comparison {
    let [work, own, peer, result, target] = cells.map(ToString::to_string);
    [work, own, peer, result, target, if is_met { "yes" } else { "**no**" }.to_owned()]
}
