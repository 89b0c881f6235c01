//! A contract on each transition, in a crate that depends on `creusot-std`.

use super::Definition;
use crate::code::Dialect;
use crate::model::{Model, Struct};
use crate::{CREUSOT_VERSION, File, Verifier};

const CLAIM: &str = "\
// Each transition requires `inductive` and inputs of the right types, and ensures `is_safe`.
// Together they show, by induction, that no run of any length breaks a property.";

/// `cargo creusot` refuses to prove without these settings. A goal gets ten seconds before it is split.
const WHY3FIND: &str = r#"{
  "fast": 1,
  "time": 10,
  "depth": 6,
  "packages": ["creusot"],
  "provers": ["z3", "cvc5", "alt-ergo"],
  "tactics": ["compute_specified", "split_vc"],
  "drivers": [],
  "warnoff": ["unused_variable", "axiom_abstract"]
}
"#;

pub fn files(model: &Model) -> Vec<File> {
    let mut text = model.header(Verifier::Creusot, CLAIM) + "use creusot_std::prelude::*;\n\n";
    text += &model.declarations("", |declared| ("#[derive(Copy)]\n", clone(declared)));
    let definitions =
        model.definitions(Dialect::Pearlite, 2).into_iter().chain(model.safety(Dialect::Pearlite, 2));
    for Definition { note, head, body } in definitions {
        let body = match body.lines().count() {
            1 => format!(" {} ", body.trim()),
            _ => format!("\n{body}    "),
        };
        text += &format!("\n{note}#[logic(open)]\npub fn {head} -> bool {{\n    pearlite! {{{body}}}\n}}\n");
    }
    for (Definition { head, body, .. }, claim) in model.helpers(Dialect::Pearlite, 0) {
        text += &format!("\n#[ensures({claim})]\npub fn {head} -> bool {{\n{body}}}\n");
    }
    for transition in &model.transitions {
        let contract = model.contract(transition, model.printer(Dialect::Pearlite), 0, "result");
        for (keyword, clauses) in ["requires", "ensures"].into_iter().zip(contract) {
            // With an attribute for each clause, expanding them would soon pass the compiler's recursion limit.
            let joint = if clauses.concat().len() < 70 { " && " } else { "\n    && " };
            text.extend((!clauses.is_empty()).then(|| format!("\n#[{keyword}({})]", clauses.join(joint))));
        }
        text += &format!("\n{} {}", model.signature(transition, "Step"), model.body(transition));
    }
    let dependencies = format!("[dependencies]\ncreusot-std = \"={CREUSOT_VERSION}\"\n\n");
    vec![
        File::new("Cargo.toml", model.manifest(Verifier::Creusot, &dependencies)),
        File::new("why3find.json", WHY3FIND.to_owned()),
        File::new("src/lib.rs", text),
    ]
}

/// Creusot's own derive clones field by field, which needs a contract for cloning an array.
fn clone(Struct { name, .. }: &Struct) -> String {
    let bound = if name.ends_with("<T>") { "<T: Copy>" } else { "" };
    format!("impl{bound} Clone for {name} {{ fn clone(&self) -> Self {{ *self }} }}\n")
}
