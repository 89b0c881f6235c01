//! Code that must not compile. In `misuse/`, each wrong line ends in `//~` and the error's code or words.
//!
//! Codes outlast rustc's wording. Every other line must compile, so a case cannot pass for a wrong reason.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::dependent::Dependent;
use crate::support::{files, read};

#[test]
fn each_misuse_is_a_compile_error_on_its_own_line() {
    let dependent = Dependent::new("misuse", &[("dependencies", &["server"])]);
    dependent.write("refund.vsm", &read("machines/refund.vsm"));
    dependent.write("courier.vsm", &read("vsm/tests/fixtures/courier.vsm"));
    dependent.write("team.vsm", &read("vsm/tests/fixtures/team.vsm"));
    let mut expected = BTreeMap::new();
    for path in files("vsm/tests/outside/misuse", ".rs") {
        let (copy, text) = (path.replace("vsm/tests/outside/misuse", "src/bin"), read(&path));
        dependent.write(&copy, &text);
        for (line, number) in text.lines().zip(1..) {
            expected.extend(
                line.split_once("//~ ").map(|(_, error)| (format!("{copy}:{number}"), error.to_owned())),
            );
        }
    }

    let checked = dependent.cargo("check --keep-going --message-format json");
    let mut found: BTreeMap<String, String> = BTreeMap::new();
    for line in checked.stdout.lines() {
        let message = &serde_json::from_str::<Value>(line).unwrap()["message"];
        let spans = message["spans"].as_array().filter(|_| message["level"] == "error");
        if let Some(mut span) = spans.into_iter().flatten().find(|span| span["is_primary"] == true) {
            // A failed `assert!` in a constant is placed within the standard library.
            while span["expansion"].is_object() {
                span = &span["expansion"]["span"];
            }
            let place = format!("{}:{}", span["file_name"].as_str().unwrap(), span["line_start"]);
            *found.entry(place).or_default() += message["rendered"].as_str().unwrap();
        }
    }
    for (place, error) in expected {
        let rendered = found.remove(&place).unwrap_or_else(|| panic!("{place} compiles\n{}", checked.stderr));
        // The quoted source has the words too.
        assert!(rendered.replace(&format!("//~ {error}"), "").contains(&error), "{place}: {rendered}");
    }
    assert!(found.is_empty(), "{}", found.into_values().collect::<String>());
}
