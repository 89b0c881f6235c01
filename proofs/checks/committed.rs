//! `proofs/generated` is what vsm writes today for the machines in `machines/`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::corpus::{PROOFS, files, root};

#[test]
fn the_committed_proofs_are_fresh() {
    let folder = root().join("proofs/generated");
    let examples = PROOFS.iter().filter(|proof| proof.is_example());
    let fresh: BTreeMap<_, _> = examples.flat_map(|proof| contents(&proof.folder, proof.stem())).collect();
    if std::env::var_os("VSM_REGENERATE").is_some() {
        std::fs::remove_dir_all(&folder).ok();
        for (path, text) in &fresh {
            std::fs::create_dir_all(folder.join(path).parent().unwrap()).unwrap();
            std::fs::write(folder.join(path), text).unwrap();
        }
    }
    let committed = contents(&folder, "");
    let paths = fresh.keys().chain(committed.keys().filter(|path| !fresh.contains_key(*path)));
    let stale: Vec<_> = paths.filter(|path| fresh.get(*path) != committed.get(*path)).collect();
    assert!(
        stale.is_empty(),
        "stale: {stale:#?}\nrun `VSM_REGENERATE=1 cargo test -p proofs --test outside`"
    );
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
