//! The language's pages stay true.

use vsm_dsl::Code;

use crate::{compile, rendered};

#[test]
fn every_example_compiles_cleanly_is_formatted_and_passes_its_tests() {
    let pages = [include_str!("../../../docs/language.md"), include_str!("../../../docs/policies.md")];
    let examples: Vec<_> = pages.iter().flat_map(|page| page.split("```vsm\n").skip(1)).collect();
    assert!(examples.len() >= 10);
    for example in examples {
        let text = example.split("```").next().unwrap();
        let compilation = compile(text);
        assert_eq!(rendered(&compilation), "");
        assert_eq!(vsm_dsl::format(text).unwrap(), text);
        if let Some(suite) = &compilation.suite {
            suite.tests.iter().for_each(|test| suite.run(test, &mut Default::default()).unwrap());
        }
    }
}

#[test]
fn the_table_lists_every_code() {
    let rows =
        include_str!("../../../docs/diagnostics.md").lines().filter_map(|line| line.strip_prefix("| `"));
    let listed: Vec<_> = rows.map(|row| Code::from_name(row.split('`').next().unwrap()).unwrap()).collect();
    assert_eq!(listed, Code::ALL);
}
