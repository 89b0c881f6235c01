//! Holds the manual to the product: its examples run, its commands exist and its links lead somewhere.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::desk::{Client, Desk, MODERN, yes};
use crate::habits::commands;
use crate::support::{blocks, files, read, root, vsm, vsm_in};

/// In `shown`, `...` stands for any text.
#[track_caller]
fn assert_shows(command: &str, output: &str, shown: &str) {
    let mut rest = output;
    for part in shown.split("...").map(|part| part.trim_matches('\n')) {
        rest = rest.split_once(part).unwrap_or_else(|| panic!("`{command}` lacks `{part}`:\n{output}")).1;
    }
}

/// The block's first line is the command, and the rest is its output.
fn run(block: &str, folder: &Path) {
    let (command, shown) = block.split_once('\n').unwrap();
    let arguments: Vec<_> = command.strip_prefix("$ vsm ").unwrap().split(' ').collect();
    assert_shows(command, &vsm_in(folder, &arguments, "").stdout, shown);
}

#[test]
fn the_readme_machine_has_its_bug_and_its_cure() {
    let (page, folder) = (read("README.md"), tempfile::tempdir().unwrap());
    let (file, machine) = (folder.path().join("payout.vsm"), blocks(&page, "vsm")[0]);
    std::fs::write(&file, machine.replace("fee: Open", "fee: any")).unwrap();
    run(blocks(&page, "console")[0], folder.path());
    std::fs::write(&file, machine).unwrap();
    assert_eq!(vsm_in(folder.path(), &["check", "payout.vsm", "--deny-warnings"], "").status, 0);
}

#[test]
fn the_readme_graph_is_that_of_its_machine() {
    let (page, folder) = (read("README.md"), tempfile::tempdir().unwrap());
    std::fs::write(
        folder.path().join("payout.vsm"),
        blocks(&page, "vsm")[0].replace("fee: Open", "fee: any"),
    )
    .unwrap();
    let drawn = vsm_in(folder.path(), &["graph", "payout.vsm", "--detail", "brief"], "");
    assert_eq!(drawn.stdout, blocks(&page, "mermaid")[0]);
}

#[test]
fn each_recipe_is_proved_and_its_promise_rests_on_its_rule() {
    let (page, folder) = (read("docs/cookbook.md"), tempfile::tempdir().unwrap());
    let [machine, recipes @ ..] = &blocks(&page, "vsm")[..] else { panic!("the cookbook is empty") };
    assert_eq!(recipes.len(), 10);
    for recipe in recipes {
        std::fs::write(folder.path().join("office.vsm"), format!("{machine}\n{recipe}")).unwrap();
        vsm_in(folder.path(), &["test", "office.vsm"], "").says(0, "");
        let checked =
            vsm_in(folder.path(), &["check", "office.vsm", "--deny-warnings", "--mutate", "--json"], "");
        let report = &checked.json()["machines"][0];
        assert_eq!((checked.status, report["verdict"].as_str()), (0, Some("proved")), "{recipe}");
        assert!(report["mutations"].as_array().unwrap().iter().any(|it| it["noticed"] == true), "{recipe}");
    }
}

#[test]
fn the_inbox_page_words_an_item() {
    let desk = Desk::new();
    desk.write("purchase.vsm", blocks(&read("docs/inbox.md"), "vsm")[0]);
    desk.remove("vsm.toml");
    desk.serve_with("purchase.vsm", MODERN, false)
        .call("purchase_start", serde_json::json!({"what": "desks", "sum": 90}));
    desk.vsm("pending --json").says(0, r#""summary":"May we spend 90.00 on \"desks\"?""#);
}

/// A block that is tagged with a file's name is saved as that file, and a `shell-session` is typed in.
#[test]
fn the_pages_show_real_output() {
    let mut typed = 0;
    for page in files("docs", ".md").iter().map(String::as_str).chain(["machines/README.md"]).map(read) {
        let desk = Desk::empty();
        assert!(
            desk.command("cp").arg("-R").arg(root().join("machines")).arg(".").status().unwrap().success()
        );
        for fenced in page.split("```").skip(1).step_by(2) {
            let (tag, block) = fenced.split_once('\n').unwrap();
            if let Some((_, name)) = tag.split_once(' ') {
                desk.write(name, block);
            }
            for (line, shown) in (tag == "shell-session").then(|| entries(block, "$ ")).into_iter().flatten()
            {
                let ran = desk.type_in(&line, &[]);
                assert_shows(&line, &ran.stdout, &shown);
                assert!(
                    ran.status == 0 || !shown.trim_matches(['.', '\n']).is_empty(),
                    "{line}\n{}",
                    ran.stdout
                );
                typed += 1;
            }
        }
    }
    assert!(typed > 10);
}

/// Each line that begins with `prompt`, and the lines below it.
fn entries(block: &str, prompt: &str) -> Vec<(String, String)> {
    let mut entries = Vec::<(String, String)>::new();
    for line in block.split_inclusive('\n') {
        match line.strip_prefix(prompt) {
            Some(typed) => entries.push((typed.trim_end().to_owned(), String::new())),
            None => entries.last_mut().unwrap().1 += line,
        }
    }
    entries
}

/// Someone who does as the page says, one block after another.
struct Reader {
    desk: Desk,
    machine: String,
    client: Option<Client>,
    instance: String,
}

impl Reader {
    fn follow(&mut self, language: &str, block: &str) {
        match language {
            "vsm" => self.machine += &format!("\n{block}"),
            "diff" => self.edit(block),
            "toml" => self.desk.write("vsm.toml", block),
            "console" => {
                entries(block, "$ ").into_iter().for_each(|(line, shown)| self.type_in(&line, &shown))
            }
            "mcp" => entries(block, "> ").into_iter().for_each(|(line, shown)| self.call(&line, &shown)),
            _ => panic!("nobody follows a block of `{language}`"),
        }
        self.desk.write("expense.vsm", &self.machine);
    }

    fn edit(&mut self, diff: &str) {
        let [old, new] = ['+', '-'].map(|left_out| {
            let kept = diff.split_inclusive('\n').filter(|line| !line.starts_with(left_out));
            kept.map(|line| &line[1..]).collect::<String>()
        });
        assert_eq!(self.machine.matches(&old).count(), 1, "{old}");
        self.machine = self.machine.replace(&old, &new);
    }

    fn type_in(&self, line: &str, shown: &str) {
        let ran = self.desk.type_in(line, &[("ID", &self.instance)]);
        assert_shows(line, &ran.stdout, &shown.replace("$ID", &self.instance));
        assert_eq!(ran.status, i32::from(shown.contains("is false:")), "{line}\n{}", ran.stdout);
    }

    /// `shown` has any question, after `?`, and then some members of the result.
    fn call(&mut self, line: &str, shown: &str) {
        let client = self.client.get_or_insert_with(|| self.desk.serve(MODERN, true));
        let (tool, arguments) = line.split_once(' ').unwrap();
        let arguments = serde_json::from_str(&arguments.replace("$ID", &self.instance)).unwrap();
        let questions: Vec<_> = shown.lines().filter_map(|line| line.strip_prefix("? ")).collect();
        let result = client.call_answering(tool, arguments, &vec![yes(); questions.len()]);
        assert_eq!(Vec::from_iter(client.forms.drain(..).map(|form| form["message"].clone())), questions);
        let members: Value = serde_json::from_str(shown.lines().last().unwrap()).unwrap();
        for (name, value) in members.as_object().unwrap() {
            assert_eq!(&result[name], value, "{line}\n{result}");
        }
        result["instance"].as_str().unwrap().clone_into(&mut self.instance);
    }
}

#[test]
fn the_first_machine_can_be_built() {
    let mut reader =
        Reader { desk: Desk::empty(), machine: String::new(), client: None, instance: String::new() };
    for fenced in read("docs/first-machine.md").split("```").skip(1).step_by(2) {
        let (language, block) = fenced.split_once('\n').unwrap();
        reader.follow(language, block);
    }
    assert_eq!(std::fs::read_to_string(reader.desk.path("transfers.jsonl")).unwrap().lines().count(), 1);
}

fn flags(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| !c.is_ascii_lowercase() && c != '-');
    words.filter(|word| word.starts_with("--") && !["--", "---", "--help"].contains(word))
}

#[test]
fn the_page_of_commands_has_each_command_with_just_its_flags() {
    let page = read("docs/commands.md");
    let sections: Vec<_> = page.split("\n### ").skip(1).filter_map(|it| it.split_once('\n')).collect();
    let mut described = BTreeSet::new();
    for (heading, text) in &sections {
        let Some(name) = heading.strip_prefix("vsm ") else { continue };
        let shared = sections.iter().filter(|(other, _)| {
            !other.starts_with("vsm ") && text.contains(&format!("(#{})", anchor(other)))
        });
        let documented: BTreeSet<_> = flags(text).chain(shared.flat_map(|(_, text)| flags(text))).collect();
        let help = vsm(&[name, "-h"]).stdout;
        let rows = help.lines().filter(|line| line.trim_start().starts_with('-'));
        assert_eq!(documented, rows.filter_map(|row| flags(row).next()).collect(), "{heading}");
        assert!(page.contains(&format!("[`{name}`](#vsm-{name})")), "the first table lacks `{name}`");
        described.insert(name.to_owned());
    }
    assert_eq!(described, commands().into_iter().collect());
}

/// As GitHub makes it from a heading.
fn anchor(heading: &str) -> String {
    let kept = heading.trim().chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
    kept.collect::<String>().to_lowercase().replace(' ', "-")
}

/// The lines of a page that are outside its code blocks.
fn prose(page: &str) -> impl Iterator<Item = &str> {
    let mut is_code = false;
    page.lines().filter(move |line| {
        is_code ^= line.trim_start().starts_with("```");
        !is_code
    })
}

/// Leaves out hidden folders, and those that tools make.
fn pages(folder: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in std::fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let (name, path) = (entry.file_name().into_string().unwrap(), entry.path());
        if name.starts_with('.') || ["target", "node_modules"].contains(&name.as_str()) {
            continue;
        } else if entry.file_type().unwrap().is_dir() {
            found.extend(pages(&path));
        } else if name.ends_with(".md") {
            found.push(path);
        }
    }
    found
}

#[test]
fn every_relative_link_leads_to_a_file_and_a_heading() {
    let (mut followed, mut broken) = (0, Vec::new());
    for page in pages(root()) {
        let text = std::fs::read_to_string(&page).unwrap();
        let links =
            prose(&text).flat_map(|line| line.split("](").skip(1)).filter_map(|it| it.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading = |text: String| {
                let mut headings = prose(&text).filter(|line| line.starts_with('#'));
                headings.any(|heading| anchor(heading.trim_start_matches('#')) == wanted)
            };
            if !(target.exists()
                && (wanted.is_empty() || std::fs::read_to_string(target).is_ok_and(has_heading)))
            {
                broken.push(format!("{}: {link}", page.display()));
            }
            followed += 1;
        }
    }
    assert!(followed > 100 && broken.is_empty(), "of {followed} links:\n{}", broken.join("\n"));
}

#[test]
fn the_readme_lists_every_page() {
    let readme = read("README.md");
    for page in files("docs", ".md") {
        assert!(readme.contains(&format!("]({page}) |")), "{page}");
    }
}
