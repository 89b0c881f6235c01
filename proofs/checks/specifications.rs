//! The names and types in specifications are right.
//!
//! Under plain Rust, the macros of Verus and Creusot drop every specification. Given the settings of those
//! tools, they turn each into Rust for the compiler to check. That takes unstable features, hence `RUSTC_BOOTSTRAP`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;
use vsm_verifiers::Verifier;

use crate::corpus::{PROOFS, files, in_parallel, root, scratch, spoilt};
use crate::rig::{Build, cargo, run, succeed};

const SETTINGS: &str = "--cfg creusot --cfg verus_keep_ghost";
const FEATURES: &str = "register_tool,stmt_expr_attributes,proc_macro_hygiene,rustc_attrs,unsized_fn_params";

static GHOST: LazyLock<Build> =
    LazyLock::new(|| Build::of("ghost", &[("RUSTC_BOOTSTRAP", "1"), ("RUSTFLAGS", SETTINGS)]));

fn type_check(source: &Path, dependencies: &[(&str, &str)]) -> Command {
    let mut rustc = GHOST.type_check(source, dependencies);
    rustc.env("RUSTC_BOOTSTRAP", "1").args(SETTINGS.split(' ')).args(["--allow", "warnings"]);
    rustc.arg(format!("-Zcrate-attr=feature({FEATURES})"));
    rustc.arg("-Zcrate-attr=register_tool(verus,verifier,creusot,why3)");
    rustc
}

#[test]
fn veruss_macro_gives_well_typed_rust() {
    let check = |source: &Path| {
        run(type_check(source, &[("vstd", "ghost")]).args(["--cfg", "verus_keep_ghost_body"]), "")
    };
    in_parallel(&PROOFS, |proof| {
        check(&proof.source(Verifier::Verus)).unwrap_or_else(|it| panic!("{it:.3000}"))
    });
    let complaint =
        check(&spoilt(Verifier::Verus, "s.refunded <= s.paid", "s.refunded <= s.owed")).unwrap_err();
    assert!(complaint.contains("no field `owed`"), "{complaint}");
}

/// Creusot checks no borrows in specifications, and so Rust cannot compile `creusot-std` with them. But it does
/// check their types. So the models become modules of a copy of that crate, and only their errors are read.
#[test]
fn creusots_macros_give_well_typed_rust() {
    let (original, copy) = (creusot_std().join("src"), scratch().join("creusot-std"));
    for file in files(&original) {
        let path = copy.join(file.strip_prefix(&original).unwrap());
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, std::fs::read(file).unwrap()).unwrap();
    }
    let control = spoilt(Verifier::Creusot, "s.refunded@ <= s.paid@", "s.refunded <= s.paid@");
    let sources = PROOFS.iter().map(|proof| proof.source(Verifier::Creusot)).chain([control.clone()]);
    let modules: String = sources
        .enumerate()
        .map(|(number, path)| format!("#[path = {path:?}] mod model_{number};\n"))
        .collect();
    let library = std::fs::read_to_string(original.join("lib.rs")).unwrap();
    std::fs::write(copy.join("lib.rs"), library + &modules).unwrap();

    let dependencies = ["creusot_std_proc", "num_rational"].map(|name| (name, name));
    let mut rustc = type_check(&copy.join("lib.rs"), &dependencies);
    for feature in ["creusot", "nightly", "std"] {
        rustc.arg(format!("--cfg=feature=\"{feature}\""));
    }
    let complaints = run(rustc.arg("--error-format=short"), "").unwrap_err();
    let is_in = |line: &str, path: &Path| line.starts_with(path.to_str().unwrap());
    let is_about_borrowing = |line: &str| ["[E0507]", "[E0508]"].iter().any(|code| line.contains(code));
    let errors = complaints.lines().filter(|line| is_in(line, &scratch()) && !is_in(line, &copy));
    let errors: Vec<_> = errors.filter(|line| !is_about_borrowing(line)).collect();
    assert!(
        matches!(errors[..], [only] if is_in(only, &control) && only.contains("mismatched types")),
        "{errors:#?}\n{complaints:.1000}"
    );
}

fn creusot_std() -> PathBuf {
    let arguments = ["metadata", "--locked", "--format-version=1"];
    let metadata = succeed(cargo(&root().join("proofs/rig"), "rig").args(arguments), "");
    let metadata: Value = serde_json::from_str(&metadata).unwrap();
    let package = metadata["packages"].as_array().unwrap().iter().find(|each| each["name"] == "creusot-std");
    Path::new(package.unwrap()["manifest_path"].as_str().unwrap()).with_file_name("")
}
