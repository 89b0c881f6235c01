//! `vsm test`, `vsm fmt`, saved counterexamples and `--watch`.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::json;
use tempfile::TempDir;

use crate::support::{Finished, read, vsm, vsm_in};

const COUNTER: &str = r#"machine Counter;
var count: 0..=9 = 0;
state Open;
final state Closed;
invariant small: count <= 2;
start -> Open;
transition add(step: 1..=2): Open {
    require count + step <= 2 else "Only {2 - count} more.";
    count += step;
}
transition close: Open -> Closed;
"#;

struct Folder(TempDir);

impl Folder {
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        files.iter().for_each(|(name, text)| folder.write(name, text));
        folder
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.0.path().join(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn vsm(&self, arguments: &str) -> Finished {
        vsm_in(self.0.path(), &arguments.split(' ').collect::<Vec<_>>(), "")
    }
}

fn shown(finished: &Finished) -> String {
    format!("{}{}exit {}", finished.stdout, finished.stderr, finished.status)
}

#[test]
fn every_example_machine_is_formatted_and_has_tests_that_pass() {
    let formatted = vsm(&["fmt", "--check", "machines"]);
    assert_eq!(formatted.status, 0, "{}", shown(&formatted));
    let tested = vsm(&["test", "--json", "machines"]).json();
    assert!(tested["machines"].as_array().unwrap().len() > 10);
    for machine in tested["machines"].as_array().unwrap() {
        assert!(machine["verdict"] == "passed" && machine["tests"][0].is_object(), "{machine:#}");
    }
}

#[test]
fn a_report_shows_failures_or_else_what_is_not_covered() {
    let passing = format!("{COUNTER}test \"adds\" {{\n    call start;\n    call add(2);\n}}\n");
    let failing = format!(
        "{passing}test \"adds twice\" {{\n    call start;\n    call add(1);\n    assert count == 2;\n}}\n"
    );
    let invalid = format!("{COUNTER}test \"slips\" {{ call ad(1); }}\n");
    let folder =
        Folder::with(&[("a.vsm", &passing), ("b.vsm", &failing), ("c.vsm", COUNTER), ("d.vsm", &invalid)]);
    let runs = [
        "a.vsm",
        "a.vsm --deny-uncovered",
        "b.vsm",
        "c.vsm",
        "d.vsm",
        "a.vsm b.vsm --only twice",
        "a.vsm --only x",
    ];
    let runs = runs.map(|arguments| {
        format!("$ vsm test {arguments}\n{}", shown(&folder.vsm(&format!("test {arguments}"))))
    });
    insta::assert_snapshot!(runs.join("\n\n"));

    let report = folder.vsm("test --json");
    let machines = &report.json()["machines"];
    assert_eq!(report.status, 1);
    assert_eq!(
        [0, 1, 3].map(|index| machines[index]["verdict"].as_str().unwrap()),
        ["passed", "failed", "invalid"]
    );
    assert_eq!(machines[1]["tests"][1]["failure"]["line"], 19);
    let gap = json!({"message": "`close` never succeeds", "file": "./a.vsm", "line": 11, "column": 12});
    assert_eq!(machines[0]["transitions"], json!({"total": 3, "covered": 2, "uncovered": [gap]}));
}

#[test]
fn a_saved_counterexample_fails_until_the_machine_is_mended() {
    let refund = read("machines/refund.vsm").split("\ntest ").next().unwrap().replace('\n', "\r\n");
    let (guard, weakened) = ("require refunded + amount <= paid", "require amount <= paid");
    let broken = refund.replace(guard, weakened);
    let folder = Folder::with(&[("refund.vsm", &broken)]);
    assert_eq!(folder.vsm("check refund.vsm --save-tests --work 5000000").status, 1);
    let saved = folder.read("refund.vsm");
    assert!(
        saved.strip_prefix(&broken).unwrap().starts_with("\r\ntest \"needs send_refund survives"),
        "{saved}"
    );
    assert_eq!(folder.vsm("fmt --check").status, 0);

    let again = folder.vsm("check refund.vsm --save-tests --work 5000000");
    assert!(again.stderr.contains("no new counterexample"), "{}", shown(&again));
    assert_eq!(folder.read("refund.vsm"), saved);

    let failed = folder.vsm("test");
    assert!(
        failed.status == 1 && failed.stdout.contains("needs `send_refund` is broken"),
        "{}",
        shown(&failed)
    );
    folder.write("refund.vsm", &saved.replace(weakened, guard));
    assert_eq!(folder.vsm("test").status, 0);
}

#[test]
fn formatting_rewrites_what_it_can_and_leaves_the_rest() {
    let folder = Folder::with(&[
        ("a.vsm", "const A=1;\nconst B = 2;\n"),
        ("b.vsm", "const  A = ;"),
        ("c.vsm", COUNTER),
    ]);
    let checked = folder.vsm("fmt --check a.vsm c.vsm");
    assert_eq!(folder.read("a.vsm"), "const A=1;\nconst B = 2;\n");
    insta::assert_snapshot!(
        [checked, folder.vsm("fmt"), folder.vsm("fmt absent.vsm")].map(|it| shown(&it)).join("\n\n")
    );
    assert_eq!(
        [folder.read("a.vsm"), folder.read("b.vsm")],
        ["const A = 1;\nconst B = 2;\n", "const  A = ;"]
    );
    assert_eq!(std::fs::read_dir(folder.0.path()).unwrap().count(), 3);
    assert_eq!(vsm_in(folder.0.path(), &["fmt", "-"], "const A=1;").stdout, "const A = 1;\n");
}

#[cfg(unix)]
#[test]
fn formatting_keeps_links_and_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = Folder::with(&[("real.txt", "const A=1;")]);
    let (real, link) = (folder.0.path().join("real.txt"), folder.0.path().join("link.vsm"));
    std::fs::set_permissions(&real, PermissionsExt::from_mode(0o640)).unwrap();
    symlink(&real, &link).unwrap();
    assert_eq!(folder.vsm("fmt link.vsm").status, 0);
    assert_eq!(folder.read("real.txt"), "const A = 1;\n");
    assert!(link.is_symlink() && real.metadata().unwrap().permissions().mode() & 0o777 == 0o640);
}

#[test]
fn watching_follows_a_library_and_ends_with_its_reader() {
    let machine = format!("use \"limit.vsm\";\n{}", COUNTER.replace("step <= 2", "step <= LIMIT"));
    let folder = Folder::with(&[("counter.vsm", &machine)]);
    let mut command = Command::new(env!("CARGO_BIN_EXE_vsm"));
    command.args(["check", "counter.vsm", "--watch"]).current_dir(folder.0.path());
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    for (seen, limit) in [("counter.vsm is invalid", 2), ("Counter is proved", 3)] {
        assert!(lines.any(|line| line.unwrap().starts_with(seen)));
        folder.write("limit.vsm", &format!("const LIMIT = {limit};"));
    }
    assert!(lines.any(|line| line.unwrap().starts_with("Counter is refuted")));
    drop(lines);
    folder.write("limit.vsm", "const LIMIT = 1;");
    assert!(child.wait().unwrap().success());
}
