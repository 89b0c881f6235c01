//! Runs the examples of the pages on checking and scripts.

use std::path::Path;

use crate::support::{blocks, read, root, vsm_in};

/// The block's first line is the command. The rest is its output, where `...` stands for any lines.
fn run(block: &str, folder: &Path) {
    let (command, shown) = block.split_once('\n').unwrap();
    let output =
        vsm_in(folder, &command.strip_prefix("$ vsm ").unwrap().split(' ').collect::<Vec<_>>(), "").stdout;
    for part in shown.split("...\n") {
        assert!(output.contains(part), "`{command}` printed:\n{output}");
    }
}

#[test]
fn the_readme_machine_has_its_bug_and_its_cure() {
    let (page, folder) = (read("README.md"), tempfile::tempdir().unwrap());
    let (file, machine) = (folder.path().join("payout.vsm"), blocks(&page, "vsm")[0]);
    std::fs::write(&file, machine).unwrap();
    run(blocks(&page, "console")[0], folder.path());
    std::fs::write(&file, machine.replace("fee: any", "fee: Open")).unwrap();
    assert_eq!(vsm_in(folder.path(), &["check", "payout.vsm", "--deny-warnings"], "").status, 0);
}

#[test]
fn the_readme_graph_is_that_of_its_machine() {
    let (page, folder) = (read("README.md"), tempfile::tempdir().unwrap());
    std::fs::write(folder.path().join("payout.vsm"), blocks(&page, "vsm")[0]).unwrap();
    assert_eq!(vsm_in(folder.path(), &["graph", "payout.vsm"], "").stdout, blocks(&page, "mermaid")[0]);
}

#[test]
fn the_pages_show_real_output() {
    for page in ["docs/proving.md", "docs/scripts.md"].map(read) {
        blocks(&page, "console").into_iter().for_each(|block| run(block, root()));
    }
}
