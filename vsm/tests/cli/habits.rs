//! `vsm new`, `vsm explain`, completions, help, colour and closed pipes.

use std::process::{Command, Stdio};

use crate::support::{finish, root, vsm, vsm_in};

/// What an explanation's example leaves out, unless it has a `machine` line.
const SETTING: &str = "machine Shop;\nstate Open;\nstart -> Open;\ntransition idle: Open;\n";

fn command(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_vsm"));
    command.args(arguments.split(' ')).current_dir(root());
    command
}

pub fn commands() -> Vec<String> {
    let help = vsm(&["--help"]).stdout;
    let rows =
        help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = rows.filter_map(|row| row.split_whitespace().next());
    names.filter(|name| *name != "help").map(str::to_owned).collect()
}

#[test]
fn a_new_machine_is_proved_formatted_covered_and_bound() {
    let scratch = tempfile::tempdir().unwrap();
    insta::assert_snapshot!(vsm_in(scratch.path(), &["new", "office-supplies"], "").stdout);
    let folder = scratch.path().join("office-supplies");
    let succeeds = |arguments: &str, input: &str| {
        let finished = vsm_in(&folder, &arguments.split(' ').collect::<Vec<_>>(), input);
        assert_eq!(finished.status, 0, "{arguments}: {}{}", finished.stdout, finished.stderr);
    };
    succeeds("check --deny-warnings", "");
    succeeds("test --deny-uncovered", "");
    succeeds("fmt --check", "");
    succeeds("run office_supplies.vsm --store memory", "draft\nA lamp\n70\nbuy\nyes\nclose\n");
    let bought = std::fs::read_to_string(folder.join("purchases.jsonl")).unwrap();
    assert_eq!(bought, "{\"item\":\"A lamp\",\"price\":70.00}\n");
}

#[test]
fn a_new_machine_suits_any_folder_and_overwrites_nothing() {
    let scratch = tempfile::tempdir().unwrap();
    for (folder, file) in [("a/My Café", "workflow"), ("2026", "workflow"), ("b/deploy", "deploy")] {
        assert_eq!(vsm_in(scratch.path(), &["new", folder], "").status, 0);
        assert_eq!(vsm_in(scratch.path(), &["test", &format!("{folder}/{file}.vsm")], "").status, 0);
    }
    std::fs::write(scratch.path().join("vsm.toml"), "# mine").unwrap();
    let refused = vsm_in(scratch.path(), &["new", "."], "");
    assert!(refused.status == 1 && refused.stderr.contains("vsm.toml` exists already"), "{}", refused.stderr);
    assert_eq!(std::fs::read_to_string(scratch.path().join("vsm.toml")).unwrap(), "# mine");
    assert_eq!(std::fs::read_dir(scratch.path()).unwrap().count(), 4);
}

#[test]
fn each_explanation_has_an_example_that_raises_its_code_and_a_cure_that_works() {
    let (folder, mut without_example, mut wrong) = (tempfile::tempdir().unwrap(), Vec::new(), Vec::new());
    for heading in vsm(&["explain"]).stdout.lines() {
        let code = heading.split(['[', ']']).nth(1).unwrap();
        let explained = vsm(&["explain", code]).stdout;
        assert!(explained.len() > 100, "{explained}");
        let lines: Vec<_> = explained.lines().filter_map(|line| line.strip_prefix("  ")).collect();
        if lines.is_empty() {
            without_example.push(code.to_owned());
            continue;
        }
        let [mistaken, cured] = ['+', '-'].map(|left_out| {
            let kept = lines.iter().filter(|line| !line.starts_with(left_out));
            let text: String = kept.map(|line| format!("{}\n", &line[2..])).collect();
            let setting = if text.starts_with("machine") { "" } else { SETTING };
            std::fs::write(folder.path().join("shop.vsm"), format!("{setting}{text}")).unwrap();
            let arguments = if code == "test_failed" { &["test"][..] } else { &["check", "--deny-warnings"] };
            vsm_in(folder.path(), &[arguments, &["shop.vsm"]].concat(), "")
        });
        if !(mistaken.stdout.contains(heading) || mistaken.stderr.contains(heading)) || cured.status != 0 {
            wrong.push(format!("{heading}\n{}{}{}", mistaken.stdout, cured.stdout, cured.stderr));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert_eq!(without_example, ["file_too_large", "too_deep", "unknown"]);
}

#[test]
fn an_explanation_reads_well_and_a_misspelt_code_gets_a_suggestion() {
    insta::assert_snapshot!(vsm(&["explain", "never_fires"]).stdout);
    let misspelt = vsm(&["explain", "never_fire"]);
    assert!(misspelt.status == 2 && misspelt.stderr.contains("'never_fires'"), "{}", misspelt.stderr);
}

#[test]
fn every_help_has_an_example_of_its_command() {
    let commands = commands();
    assert!(commands.len() > 20, "{commands:?}");
    for name in commands.iter().map(String::as_str).chain([""]) {
        let help = finish(&mut command(format!("{name} --help").trim()), "").stdout;
        let examples = help.split_once("\nExample").unwrap_or_else(|| panic!("`{name}` has no example")).1;
        assert!(examples.contains(&format!("vsm {name}")), "{help}");
    }
}

#[test]
fn each_shell_gets_every_command() {
    let commands = commands();
    for shell in ["bash", "elvish", "fish", "powershell", "zsh"] {
        let script = vsm(&["completions", shell]).stdout;
        assert!(
            commands.iter().all(|name| script.contains(name)) && script.contains("deny-warnings"),
            "{shell}"
        );
    }
}

#[test]
fn no_color_is_obeyed() {
    for arguments in
        ["check tests/cases/invalid/missing_semicolon.vsm", "explain syntax", "check absent", "--help"]
    {
        let is_coloured = |no_color: &str| {
            let finished =
                finish(command(arguments).env("CLICOLOR_FORCE", "1").env("NO_COLOR", no_color), "");
            (finished.stdout + &finished.stderr).contains('\x1b')
        };
        assert!(is_coloured("") && !is_coloured("1"), "{arguments}");
    }
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let machine = "machines/sql_panel.vsm";
    let on_machine =
        ["check", "check --json", "test", "graph", "simulate"].map(|it| format!("{it} {machine}"));
    for arguments in on_machine.iter().map(String::as_str).chain(["explain", "completions zsh", "--help"]) {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ended = command(arguments).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert!(ended.status.success(), "{arguments}: {ended:?}");
    }
}
