//! The outputs for Verus and Creusot compile with those tools' own crates, and assume nothing on the side.

use std::path::Path;
use std::process::Command;

use vsm_verifiers::Verifier;

use crate::corpus::{PROOFS, in_parallel, root, scratch, spoilt};
use crate::rig::{RIG, cargo, run, succeed};

#[test]
fn each_verus_file_compiles_with_vstd() {
    let compile = |source: &Path| RIG.type_check(source, &[("vstd", "vstd")]);
    in_parallel(&PROOFS, |proof| succeed(&mut compile(&proof.source(Verifier::Verus)), ""));
    assert!(run(&mut compile(&spoilt(Verifier::Verus, "s.refunded <= s.paid", "<= s.paid")), "").is_err());
}

#[test]
fn each_creusot_model_compiles_and_its_specifications_parse() {
    let parse = |source: &Path| run(Command::new(&RIG.artifacts["pearlite"]).arg(source), "");
    in_parallel(&PROOFS, |proof| {
        let (source, text) = (proof.source(Verifier::Creusot), proof.text(Verifier::Creusot));
        succeed(&mut RIG.type_check(&source, &[("creusot_std", "creusot_std")]), "");
        let written =
            ["\n#[requires(", "\n#[ensures(", "\n#[logic("].map(|start| text.matches(start).count());
        assert_eq!(parse(&source), Ok(format!("{}\n", written.iter().sum::<usize>())), "{}", proof.path);
    });
    for (right, wrong) in [("s.refunded@ <= s.paid@", "@s.refunded"), ("is_safe(result)", "==> true")] {
        assert!(parse(&spoilt(Verifier::Creusot, right, wrong)).is_err());
    }
}

#[test]
fn the_examples_crates_build_as_they_stand() {
    for proof in PROOFS.iter().filter(|proof| proof.is_example()) {
        for verifier in [Verifier::Kani, Verifier::Creusot] {
            let folder = scratch().join("crates").join(verifier.name()).join(proof.stem());
            proof.export.write(verifier, &folder).unwrap();
            // The same versions as the rig's, so that nothing new is fetched.
            std::fs::copy(root().join("proofs/rig/Cargo.lock"), folder.join("Cargo.lock")).unwrap();
            succeed(cargo(&folder, "rig").arg("build"), "");
        }
    }
}

#[test]
fn nothing_is_trusted_or_assumed_but_the_invariant_and_the_types() {
    for proof in PROOFS.iter() {
        for verifier in Verifier::ALL {
            for line in proof.text(verifier).lines().map(str::trim).filter(|line| !line.starts_with("//")) {
                let attribute = line.strip_prefix("#[").and_then(|rest| rest.split(['(', ']']).next());
                // It only silences a warning.
                let attribute = attribute.filter(|_| !line.ends_with("(autoderive_clone_without_spec)]"));
                let allowed = "derive cfg cfg_attr kani::proof verifier::nonlinear logic requires ensures";
                assert!(attribute.is_none_or(|name| allowed.split(' ').any(|each| each == name)), "{line}");
                let mut calls = line.split(|each: char| !each.is_alphanumeric() && !"_:(".contains(each));
                assert!(
                    !calls.any(|call| call.starts_with("assume(") || call.starts_with("admit(")),
                    "{line}"
                );
            }
        }
    }
}
