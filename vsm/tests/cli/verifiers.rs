//! `vsm gen kani|verus|creusot` and `vsm check --with`.
//!
//! The verifiers here are scripts that print what the real ones' guides show. They test how vsm starts a
//! verifier and reads its answer, and say nothing of whether a real one accepts the models.

use std::path::Path;
use std::process::Command;

use crate::support::{Finished, blocks, finish, read, root, vsm, vsm_in};

const SOURCES: [(&str, &str); 3] =
    [("kani", "src/lib.rs"), ("verus", "refund.rs"), ("creusot", "src/lib.rs")];

/// The Rust source for each verifier.
fn generate(machine: &str) -> [String; 3] {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("machine.vsm"), machine).unwrap();
    SOURCES.map(|(verifier, source)| {
        let arguments = ["gen", verifier, "machine.vsm", "--work", "10000000", "--out", verifier];
        let finished = vsm_in(folder.path(), &arguments, "");
        assert_eq!(finished.status, 0, "{}", finished.stderr);
        assert_eq!(Path::new(finished.stdout.lines().last().unwrap()), Path::new(verifier).join(source));
        std::fs::read_to_string(folder.path().join(verifier).join(source)).unwrap()
    })
}

fn body<'s>(source: &'s str, function: &str) -> &'s str {
    let rest = source.split_once(&format!("\npub fn {function}(")).unwrap().1;
    rest.split_once("{\n    let mut s").unwrap().1.split_once("\n}\n").unwrap().0
}

#[test]
fn changing_a_guard_changes_the_body_in_all_three() {
    let machine = read("tests/cases/refund.vsm");
    let before = generate(&machine);
    let after = generate(&machine.replace("require amount > 0", "require amount > 12.34"));
    for (old, new) in before.iter().zip(&after) {
        assert_eq!(body(old, "request"), body(&before[0], "request"));
        assert!(body(old, "request").contains("if amount <= 0 { return Step::Refused; }"));
        assert_eq!(body(new, "request"), body(old, "request").replace("amount <= 0", "amount <= 1234"));
        assert_eq!(body(new, "pay"), body(old, "pay"));
    }
}

#[test]
fn no_name_is_one_that_creusot_rewrites() {
    let machine = "machine Refund; var type_: 0..=3 = 0; state A; final state Z; start -> A;
        invariant is__low: type_ < 3; transition open: A -> Z; transition open_(a__b: Bool): A -> Z;";
    for source in generate(machine) {
        let code = source.lines().map(|line| line.split("//").next().unwrap().split('"').next().unwrap());
        let words = code.flat_map(|line| line.split(|it: char| !it.is_alphanumeric() && it != '_'));
        let rewritten: Vec<_> =
            words.filter(|it| it.len() > 1 && (it.ends_with('_') || it.contains("__"))).collect();
        assert!(rewritten.is_empty() && source.contains("pub fn open_3("), "{rewritten:?}");
    }
}

#[test]
fn the_command_writes_what_is_committed() {
    let folder = tempfile::tempdir().unwrap();
    for (target, place) in [("smt", ""), ("kani", "kani"), ("verus", "verus"), ("creusot", "creusot")] {
        let machine = root().join("machines/refund.vsm");
        let arguments =
            ["gen", target, machine.to_str().unwrap(), "--work", "10000000", "--out", &format!("./{place}")];
        let written = vsm_in(folder.path(), &arguments, "").stdout;
        assert!(!written.is_empty());
        for path in written.lines() {
            let text = std::fs::read_to_string(folder.path().join(path)).unwrap();
            assert_eq!(text, read(&format!("proofs/generated/refund/{path}")));
        }
    }
}

#[test]
fn the_page_shows_real_output() {
    let (page, model) = (read("docs/verifiers.md"), read("proofs/generated/refund/kani/src/lib.rs"));
    assert!(model.contains(blocks(&page, "rust")[0]));
}

#[test]
fn layout_comments_and_tests_change_nothing() {
    let machine = read("tests/cases/refund.vsm").replace(" else \"The amount must be more than zero.\"", "");
    let respaced = machine.replace("amount > 0", "amount /* none */ >\n0").replace("///", "/// So:");
    let tested = format!("\u{feff}{}\ntest \"nothing\" {{}}\n", respaced.replace('\n', "\r\n\r\n"));
    assert_eq!(generate(&tested), generate(&machine));
}

#[test]
fn graph_errors_stop_generation() {
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().join("out");
    for (verifier, _) in SOURCES {
        for case in ["tests/cases/invalid/dead_end.vsm", "tests/cases/invalid/unreachable_state.vsm"] {
            let finished = vsm(&["gen", verifier, case, "--out", out.to_str().unwrap()]);
            assert_eq!((finished.status, out.exists()), (1, false), "{}", finished.stderr);
        }
    }
}

#[test]
fn only_generated_files_are_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let write =
        || vsm(&["gen", "creusot", "tests/cases/refund.vsm", "--out", folder.path().to_str().unwrap()]);
    let (settings, source) = (folder.path().join("why3find.json"), folder.path().join("src/lib.rs"));
    assert_eq!(write().status, 0);
    std::fs::write(&settings, "{}").unwrap();
    assert_eq!(write().status, 0);
    std::fs::write(&source, "// Mine.").unwrap();
    let refused = write();
    assert_eq!(refused.status, 1);
    assert!(
        refused.stderr.contains("lib.rs` exists, and was not written by `vsm gen`"),
        "{}",
        refused.stderr
    );
    assert_eq!([settings, source].map(|path| std::fs::read_to_string(path).unwrap()), ["{}", "// Mine."]);
}

/// With only the programs in `folder` on the path.
fn check(folder: &Path, arguments: &[&str]) -> Finished {
    let mut command = Command::new(env!("CARGO_BIN_EXE_vsm"));
    finish(
        command
            .args(["check", "tests/cases/refund.vsm"])
            .args(arguments)
            .env("PATH", folder)
            .current_dir(root()),
        "",
    )
}

#[test]
fn a_missing_verifier_is_not_run_and_never_a_pass() {
    let nothing = tempfile::tempdir().unwrap();
    let finished = check(nothing.path(), &["--with", "kani,verus,creusot"]);
    assert_eq!(finished.status, 3);
    insta::assert_snapshot!(finished.stdout.split_once("for every run.\n\n").unwrap().1);

    let report = check(nothing.path(), &["--with", "verus", "--json"]).json();
    let (machine, verus) = (&report["machines"][0], &report["machines"][0]["verifiers"][0]);
    assert_eq!([&machine["verdict"], &verus["name"], &verus["status"]], ["proved", "verus", "not run"]);
    assert_eq!(check(nothing.path(), &["--with", "coq"]).status, 2);
}

#[cfg(unix)]
mod with_stand_ins {
    use super::{Finished, check};

    /// `script` is the verifier, once it has answered that it is installed.
    fn ask(verifier: &str, script: &str, flags: &[&str]) -> Finished {
        let folder = tempfile::tempdir().unwrap();
        let program = folder.path().join(if verifier == "verus" { "verus" } else { "cargo" });
        let text = format!(
            "#!/bin/sh\nPATH=/usr/bin:/bin\ncase \"$*\" in *--version|*--help) exit;; esac\n{script}\n"
        );
        // A file that this process had open could still be busy in a child that another test is starting.
        let mut write = std::process::Command::new("sh");
        write.args(["-c", "cat > \"$0\" && chmod +x \"$0\""]).arg(program);
        assert_eq!(crate::support::finish(&mut write, &text).status, 0);
        check(folder.path(), &[&["--with", verifier], flags].concat())
    }

    fn opinion(finished: &Finished) -> String {
        format!(
            "{}exit status {}",
            finished.stdout.split_once("for every run.\n\n").unwrap().1,
            finished.status
        )
    }

    #[test]
    fn each_of_kanis_harnesses_is_reported() {
        let script = r#"grep -q "pub fn ${4#proofs::}()" src/lib.rs || exit 9
            case "$4" in
            *::pay) printf 'Failed Checks: needs send_refund (2)\n\nVERIFICATION:- FAILED\n'; exit 1;;
            *::close) echo 'CBMC failed'; echo 'VERIFICATION:- FAILED'; exit 1;;
            *::reject|*::fully_refunded) echo ' ** 0 of 1 cover properties satisfied';;
            *) echo ' ** 1 of 1 cover properties satisfied';;
            esac
            echo 'VERIFICATION:- SUCCESSFUL'"#;
        insta::assert_snapshot!(opinion(&ask("kani", script, &[])));
    }

    #[test]
    fn each_of_veruss_functions_is_reported() {
        let script = r#"[ "$*" = refund.rs ] && mkdir ran || exit 9
            report() { echo "$1"; echo "   --> refund.rs:$(($(grep -n "^pub fn $2(" refund.rs | cut -d: -f1) + 1)):5"; }
            report 'note: function body check has been running for 2 seconds' reject
            report 'error: postcondition not satisfied' pay
            report 'error: function body check: Resource limit (rlimit) exceeded' close
            echo 'verification results:: 7 verified, 2 errors'; echo 'error: aborting due to 2 previous errors'; exit 1"#;
        insta::assert_snapshot!(opinion(&ask("verus", script, &[])));
        for (from, to) in
            [("7 verified", "6 verified"), ("2 errors", "3 errors"), ("> refund.rs", "> vstd.rs")]
        {
            let unaccounted = opinion(&ask("verus", &script.replace(from, to), &[]));
            assert!(!unaccounted.contains("passed"), "{unaccounted}");
        }
        let passing = ask("verus", "echo 'verification results:: 9 verified, 0 errors'", &["--json"]);
        let verus = &passing.json()["machines"][0]["verifiers"][0];
        assert_eq!(passing.status, 0);
        assert_eq!([&verus["status"], &verus["obligations"][1]["name"]], ["passed", "transition request"]);
    }

    #[test]
    fn each_of_creusots_proofs_is_reported() {
        let script = r#"record() {
                mkdir -p "verif/refund_creusot_rlib/$1"
                echo "{\"proofs\": {\"Coma\": {\"vc_$1\": $2}}}" > "verif/refund_creusot_rlib/$1/proof.json"
            }
            for each in start request approve reject expire withdraw; do record $each '{"prover": "z3", "time": 0.1}'; done
            record pay '{"tactic": "split_vc", "children": [{"prover": "z3", "time": 0.1}, null]}'
            echo "Error: 'why3find prove' failed"; exit 1"#;
        insta::assert_snapshot!(opinion(&ask("creusot", script, &[])));
    }

    #[test]
    fn an_exit_status_alone_is_no_pass() {
        for verifier in ["kani", "verus", "creusot"] {
            let finished = ask(verifier, "exit 0", &[]);
            assert_eq!(
                (finished.status, opinion(&finished).contains("passed")),
                (3, false),
                "{}",
                finished.stdout
            );
        }
    }

    #[test]
    fn a_verifier_that_takes_too_long_is_stopped() {
        // On a loaded machine, even asking whether it is installed may take too long.
        let finished = ask("creusot", "sleep 600", &["--verifier-timeout", "1"]);
        assert_eq!(finished.status, 3);
        assert!(finished.stdout.contains("no answer in 1 s"), "{}", finished.stdout);
    }
}
