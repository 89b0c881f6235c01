//! Generates every example, every case and some random machines, each with a harness that calls it by number.
#![allow(clippy::unwrap_used, clippy::expect_used, reason = "it is part of a test")]

mod harness;

use std::path::{Path, PathBuf};

use quote::{format_ident, quote};
use test_random::{Profile, compile, generate, seeds};
use vsm_core::Machine;

fn main() {
    let mut machines = Vec::new();
    for folder in ["../../machines", "../cases", "machines"] {
        println!("cargo::rerun-if-changed={folder}");
        machines.extend(files(Path::new(folder)).iter().filter_map(|file| load(file)));
    }
    println!("cargo::rerun-if-env-changed=VSM_FIRST_SEED");
    println!("cargo::rerun-if-env-changed=VSM_MACHINES");
    for seed in seeds(6) {
        for profile in [Profile::Finite, Profile::Wide, Profile::Open] {
            let mut machine = compile(&generate(seed, profile));
            machine.sources.files[0].path = format!("{profile:?}_{seed}.vsm");
            machines.push(machine);
        }
    }

    let out = PathBuf::from(std::env::var_os("OUT_DIR").unwrap());
    let names: Vec<_> = (0..machines.len()).map(|position| format_ident!("machine_{position}")).collect();
    let modules = machines.iter().zip(&names).map(|(machine, name)| {
        // The code of a proved machine leaves some checks to the proof, so both kinds are compared.
        let is_proved = machine.sources.files[0].text.starts_with("// expect: proved");
        let path = vsm_codegen::Module::new(machine, is_proved).named(name.clone()).write(&out).unwrap();
        let harness =
            harness::of(machine, &syn::parse_file(&std::fs::read_to_string(&path).unwrap()).unwrap());
        let path = path.to_str().unwrap();
        // Public, since some lints pass over what a crate keeps to itself.
        quote!(pub mod #name { #[path = #path] pub mod generated; #harness })
    });
    let all =
        quote!(#(#modules)* const ALL: &[fn() -> Counts] = &[#(compare::<#names::generated::State>),*];);
    std::fs::write(out.join("all.rs"), prettyplease::unparse(&syn::parse2(all).unwrap())).unwrap();
}

/// Only libraries, and the cases that are meant to be invalid, have no code.
fn load(file: &Path) -> Option<Machine> {
    match vsm_codegen::load(Path::new(""), file) {
        Ok(loaded) => Some(loaded.machine),
        Err(error) => {
            let is_library = error.to_string().starts_with(&format!("`{}` is a library", file.display()));
            assert!(is_library || file.starts_with("../cases/invalid"), "{error}");
            None
        }
    }
}

fn files(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = std::fs::read_dir(path) else {
        return path.extension().filter(|it| *it == "vsm").map(|_| path.to_owned()).into_iter().collect();
    };
    let mut all: Vec<_> = entries.flat_map(|entry| files(&entry.unwrap().path())).collect();
    all.sort();
    all
}
