//! Machines in another crate's build.

use crate::dependent::Dependent;
use crate::support::{blocks, read, vsm_in};

const SMALL: &[(&str, &[&str])] = &[("dependencies", &[])];

/// `used` stays within its type only while the library's `LIMIT` is at most 10.
const METER: &str = r#"machine Meter;
use "limits.vsm";
var used: 0..=10 = 0;
state Running;
start -> Running;
transition take(units: 1..=6): Running {
    require used + units <= LIMIT;
    used += units;
}
"#;

fn meter(name: &str, tables: &[(&str, &[&str])], main: &str) -> Dependent {
    let dependent = Dependent::new(name, tables);
    dependent.write("meter.vsm", METER).write("limits.vsm", "const LIMIT = 10;").write("src/main.rs", main);
    dependent
}

#[test]
fn the_readme_example_runs_without_an_async_runtime_http_or_a_database() {
    let dependent = Dependent::new("readme", SMALL);
    dependent.write("payout.vsm", blocks(&read("README.md"), "vsm")[0]);
    dependent.write("src/main.rs", blocks(&read("README.md"), "rust")[0]);
    assert_eq!(dependent.output_of("run"), "sent 70.00\n");

    let tree = dependent.output_of("tree --prefix none");
    assert!(tree.contains("vsm-core"));
    for heavy in ["tokio", "futures", "rmcp", "http", "hyper", "reqwest", "rustls", "sqlite", "postgres"] {
        let names = tree.lines().filter_map(|line| line.split(' ').next());
        assert_eq!(names.filter(|name| name.contains(heavy)).collect::<Vec<_>>(), [""; 0]);
    }
}

#[test]
fn serving_leaves_serde_json_as_the_program_has_it() {
    let features: &[&str] = &["generate", "postgres", "review", "sqlite", "web"];
    let dependent = meter("guest", &[("dependencies", features)], "fn main() {}");
    let tree = dependent.output_of("tree --edges features --invert serde_json");
    assert!(tree.contains("vsm-server") && !tree.contains("preserve_order"));
}

#[test]
fn an_edit_to_the_machine_or_its_library_is_built_and_proved_again() {
    let main = r#"vsm::machine!("meter.vsm");
        fn main() { print!("{} {}", meter::LIMIT, meter::start().unwrap().variables().used()); }"#;
    let dependent = meter("edited", SMALL, main);
    assert_eq!(dependent.output_of("run"), "10 0");
    assert_eq!(dependent.write("limits.vsm", "const LIMIT = 9;").output_of("run"), "9 0");
    let saved_on_windows = format!("\u{feff}{}", METER.replace("= 0;", "= 1;").replace('\n', "\r\n"));
    assert_eq!(dependent.write("meter.vsm", &saved_on_windows).output_of("run"), "9 1");

    let refuted = dependent.write("limits.vsm", "const LIMIT = 11;").cargo("run");
    let (message, place) = refuted.stderr.split_once(" --> ").unwrap();
    assert!(place.starts_with("src/main.rs:1:15"), "{place}");
    insta::assert_snapshot!(message.lines().map(str::trim_end).collect::<Vec<_>>().join("\n"));
}

#[test]
fn a_machine_beyond_the_budget_builds_only_if_that_is_allowed() {
    let main = |options: &str| {
        format!(
            r#"vsm::machine!("meter.vsm", {options}); fn main() {{ print!("{{}}", meter::SOURCE.is_proved()); }}"#
        )
    };
    let dependent = meter("budget", SMALL, &main("work = 1"));
    let refused = dependent.cargo("run").stderr;
    assert!(
        refused.contains("the machine `Meter` is unknown") && refused.contains("raise `work`"),
        "{refused}"
    );
    assert_eq!(dependent.write("src/main.rs", &main("work = 1, allow_unproved")).output_of("run"), "false");
}

#[test]
fn machines_that_the_command_writes_together_share_a_librarys_types() {
    let main = r#"
        #![deny(warnings)]
        mod machines;
        fn main() {
            let kind: machines::quote::CashKind = machines::bill::Kind::Travel;
            print!("{kind:?}");
        }"#;
    let dependent = Dependent::new("together", SMALL);
    dependent.write("src/main.rs", main);
    for file in ["bill.vsm", "quote.vsm", "money.vsm"] {
        dependent.write(file, &read(&format!("vsm/tests/fixtures/{file}")));
    }
    let generate =
        |target| vsm_in(&dependent.folder, &["gen", target, "bill.vsm", "quote.vsm", "--out", "src"], "");
    generate("rust").says(0, "machines.rs");
    assert_eq!(dependent.output_of("run"), "Travel");
    generate("smt").says(2, "only `vsm gen rust` takes several machines");
}

#[test]
fn a_build_script_and_the_command_write_the_same_code() {
    let main = r#"
        mod built { include!(concat!(env!("OUT_DIR"), "/meter.rs")); }
        mod meter;
        fn main() {
            println!("{} {}", built::meter::LIMIT, meter::LIMIT);
            print!("{}", include_str!(concat!(env!("OUT_DIR"), "/meter.rs")));
        }"#;
    let dependent = meter("scripted", &[SMALL[0], ("build-dependencies", &["build"])], main);
    let script = r#"fn main() -> Result<(), vsm::build::BuildError> {
        vsm::build::machine("meter.vsm").generate().map(drop)
    }"#;
    dependent.write("build.rs", script);
    let generate = || vsm_in(&dependent.folder, &["gen", "rust", "meter.vsm", "--out", "src"], "");
    assert_eq!(generate().status, 0);

    // The script's copy is wrapped in a `mod`, and so is broken into other lines.
    let words = |code: &str| code.replace(|c: char| !c.is_alphanumeric(), "");
    let written = std::fs::read_to_string(dependent.folder.join("src/meter.rs")).unwrap();
    let (_heading, written) = written.split_once('\n').unwrap();
    assert!(words(&dependent.output_of("run")).ends_with(&words(written)));

    assert!(dependent.write("limits.vsm", "const LIMIT = 9;").output_of("run").starts_with("9 10\n"));
    dependent.write("limits.vsm", "const LIMIT = 11;");
    for refuted in [dependent.cargo("run"), generate()] {
        assert!(refuted.status != 0 && refuted.stderr.contains("meter.vsm:8: used += units;"));
    }
}
