//! The language's two pages stay true.

use vsm_dsl::Code;

use crate::{compile, rendered};

#[test]
fn every_example_compiles_cleanly() {
    let examples: Vec<_> = include_str!("../../../docs/language.md").split("```vsm\n").skip(1).collect();
    assert!(examples.len() >= 3);
    for example in examples {
        assert_eq!(rendered(&compile(example.split("```").next().unwrap())), "");
    }
}

#[test]
fn the_table_lists_every_code() {
    let rows =
        include_str!("../../../docs/diagnostics.md").lines().filter_map(|line| line.strip_prefix("| `"));
    let listed: Vec<_> = rows.map(|row| Code::from_name(row.split('`').next().unwrap()).unwrap()).collect();
    assert_eq!(listed, Code::ALL);
}
