//! What the prover says of liveness, its limits, and the lemmas that it keeps.

use std::path::Path;
use std::process::Command;

use crate::support::{Finished, finish, read, vsm, vsm_in};

#[test]
fn each_kind_of_counterexample_to_liveness_is_explained() {
    let each =
        ["nobody_acts_breaks", "rejected_refund_breaks", "small_rest_breaks", "timer_restarted_breaks"];
    let reports = each.map(|name| vsm(&["check", &format!("tests/proving/liveness/{name}.vsm")]));
    insta::assert_snapshot!(reports.map(|finished| finished.stderr + &finished.stdout).join("\n"));
}

#[test]
fn a_loop_is_marked_in_json_and_on_the_graph() {
    let path = "tests/proving/liveness/timer_restarted_breaks.vsm";
    let report = vsm(&["check", path, "--json"]).json();
    let properties = report["machines"][0]["properties"].as_array().unwrap();
    let claim = properties.iter().find(|it| it["name"] == "decided").unwrap();
    assert_eq!((&claim["loop_from"], &claim["trace"][1]["call"]), (&1.into(), &"remind".into()), "{claim}");
    insta::assert_snapshot!(vsm(&["graph", path, "--property", "decided"]).stdout);
}

#[test]
fn a_run_that_can_no_longer_finish_draws_a_warning() {
    let machine =
        "machine Door;\nvar is_jammed: Bool = false;\nstate Shut;\nfinal state Open;\nstart -> Shut;
transition kick: Shut { is_jammed = true; }\ntransition open: Shut -> Open { require !is_jammed; }\n";
    let folder = tempfile::tempdir().unwrap();
    let check = |text: &str| {
        std::fs::write(folder.path().join("door.vsm"), text).unwrap();
        vsm_in(folder.path(), &["check", "door.vsm"], "").stderr
    };
    insta::assert_snapshot!(check(machine));
    assert_eq!(check(&machine.replace("state Shut", "#[allow(trapped)] state Shut")), "");
}

#[test]
fn an_unknown_names_only_what_ran_out() {
    let check = |flags: &[&str]| vsm(&[&["check", "tests/proving/scale/lockserv_30.vsm"], flags].concat());
    for (flags, words) in [
        (["--timeout", "0"], "a longer `--timeout`"),
        (["--work", "1000"], "more `--work`"),
        (["--memory-limit", "1KB"], "a higher `--memory-limit`"),
    ] {
        let finished = check(&flags);
        finished.says(3, words);
        assert_eq!(finished.stdout.contains("--timeout"), flags[0] == "--timeout", "{}", finished.stdout);
    }
}

fn with_cache(folder: &Path, arguments: &[&str]) -> Finished {
    let mut command = Command::new(env!("CARGO_BIN_EXE_vsm"));
    finish(command.args(arguments).current_dir(folder).env("XDG_CACHE_HOME", folder.join("cache")), "")
}

/// The work that is allowed is enough to check the lemmas, but not to find them.
#[cfg(target_os = "linux")]
#[test]
fn kept_lemmas_make_a_restart_quick_and_are_never_trusted() {
    let (folder, machine) = (tempfile::tempdir().unwrap(), read("tests/proving/scale/refund_percent.vsm"));
    let write = |text: &str| std::fs::write(folder.path().join("m.vsm"), text).unwrap();
    let serve = |flags: &[&str]| {
        with_cache(
            folder.path(),
            &[&["serve", "m.vsm", "--store", "memory", "--work", "10000"], flags].concat(),
        )
    };
    write(&machine);
    serve(&[]).says(3, "is not proved");
    with_cache(folder.path(), &["check", "m.vsm", "--work", "10000000"]).says(0, "proved");
    serve(&[]).says(0, "proved");
    serve(&["--no-cache"]).says(3, "is not proved");

    write(&format!("{machine}\nvar is_new: Bool = false;\ntransition mark: Open {{ is_new = true; }}\n"));
    serve(&[]).says(0, "proved");
    write(&machine.replace("percent / 100", "percent / 99"));
    with_cache(folder.path(), &["check", "m.vsm"]).says(1, "refuted");

    write(&machine);
    let file = std::fs::read_dir(folder.path().join("cache/vsm")).unwrap().next().unwrap().unwrap().path();
    for text in [
        "",
        "{",
        r#"{"format":"vsm lemmas 1","nodes":["and","and 7","sum x",3],"lemmas":["Open !0","No 0"]}"#,
    ] {
        std::fs::write(&file, text).unwrap();
        serve(&[]).says(3, "is not proved");
    }
}

#[test]
fn a_fault_that_takes_many_instances_is_shown_with_short_texts() {
    let path = "tests/proving/holdings/no_capacity_check_breaks.vsm";
    let report = vsm(&["check", path, "--json", "--work", "10000000"]).json();
    let trace = report["machines"][0]["properties"][0]["trace"].as_array().unwrap();
    assert!(trace.len() > 500 / 6);
    assert!(trace.iter().all(|step| step["args"]["event"].as_str().unwrap().len() <= 8));
}
