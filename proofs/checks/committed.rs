//! `proofs/generated` is what vsm writes today for one example, and every example's export can be repeated.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::corpus::{PROOFS, Proof, files, in_parallel, root, scratch};

const COMMITTED: &str = "machines/refund.vsm";

#[test]
fn the_committed_proofs_are_fresh() {
    let folder = root().join("proofs/generated");
    let proof = PROOFS.iter().find(|proof| proof.path == COMMITTED).unwrap();
    let fresh = contents(&proof.folder, proof.stem());
    if std::env::var_os("VSM_REGENERATE").is_some() {
        std::fs::remove_dir_all(&folder).ok();
        for (path, text) in &fresh {
            std::fs::create_dir_all(folder.join(path).parent().unwrap()).unwrap();
            std::fs::write(folder.join(path), text).unwrap();
        }
    }
    let stale = differences(&fresh, &contents(&folder, ""));
    assert!(
        stale.is_empty(),
        "stale: {stale:#?}\nrun `VSM_REGENERATE=1 cargo test -p proofs --test outside`"
    );
}

#[test]
fn each_example_is_exported_the_same_a_second_time() {
    let (examples, folder) =
        (Vec::from_iter(PROOFS.iter().filter(|proof| proof.is_example())), scratch().join("outputs/again"));
    assert!(examples.len() > 1);
    in_parallel(&examples, |first| {
        let machine = vsm_codegen::load(root(), Path::new(&first.path)).unwrap().machine;
        let second = Proof::of(&first.path, &machine, &folder).ok().unwrap();
        let changed = differences(&contents(&first.folder, ""), &contents(&second.folder, ""));
        assert!(changed.is_empty(), "{}: {changed:#?}", first.path);
    });
}

/// The files that differ, or that only one side has.
fn differences(left: &BTreeMap<PathBuf, String>, right: &BTreeMap<PathBuf, String>) -> Vec<PathBuf> {
    let paths = left.keys().chain(right.keys().filter(|path| !left.contains_key(*path)));
    paths.filter(|path| left.get(*path) != right.get(*path)).cloned().collect()
}

/// Leaves out what running a verifier there leaves behind.
fn contents(folder: &Path, prefix: &str) -> BTreeMap<PathBuf, String> {
    let is_left_behind = |path: &Path| {
        path.iter()
            .any(|part| ["target", "verif", ".why3find", "Cargo.lock"].iter().any(|name| part == *name))
    };
    let all = files(folder);
    let paths =
        all.iter().map(|path| path.strip_prefix(folder).unwrap()).filter(|path| !is_left_behind(path));
    paths
        .map(|path| (Path::new(prefix).join(path), std::fs::read_to_string(folder.join(path)).unwrap()))
        .collect()
}
