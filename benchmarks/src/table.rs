//! Markdown tables.

pub fn print<const COLUMNS: usize>(headings: [&str; COLUMNS], rows: &[[String; COLUMNS]]) {
    println!("| {} |\n|{}", headings.join(" | "), "---|".repeat(COLUMNS));
    rows.iter().for_each(|row| println!("| {} |", row.join(" | ")));
}

/// The work, vsm's figure, the peer's, and how they compare.
pub type Comparison = [String; 4];

pub fn comparison(cells: [&dyn std::fmt::Display; 4]) -> Comparison {
    cells.map(ToString::to_string)
}

pub fn print_comparisons(rows: &[Comparison]) {
    print(["Work", "vsm", "Compared with", "Result"], rows);
}

/// For two figures of which more is better.
pub fn rates(work: &str, own: f64, (peer, theirs): (&str, f64)) -> Comparison {
    let ratio = own / theirs;
    let ratio = if ratio < 10.0 { format!("{ratio:.2}×") } else { format!("{ratio:.0}×") };
    [work.to_owned(), format!("{own:.0} a second"), format!("{peer}: {theirs:.0} a second"), ratio]
}
