//! `requires` and `ensures` on each transition, in one file.

use super::Definition;
use crate::code::Dialect;
use crate::model::Model;
use crate::{File, Verifier};

const CLAIM: &str = "\
// Each transition requires `inductive` and inputs of the right types, and ensures `is_safe`.
// Together they show, by induction, that no run of any length breaks a property.";

pub fn files(model: &Model) -> Vec<File> {
    let mut text = model.header(Verifier::Verus, CLAIM) + "use vstd::prelude::*;\n\nverus! {\n\n";
    let derives = "#[verifier::allow(autoderive_clone_without_spec)]\n#[derive(Clone, Copy)]\n";
    text += &model.declarations(derives, |_| (derives, String::new()));
    let definitions = model.definitions(Dialect::Verus, 1).into_iter().chain(model.safety(Dialect::Verus, 1));
    for Definition { note, head, body } in definitions {
        text += &format!("\n{note}pub open spec fn {head} -> bool {{\n{body}}}\n");
    }
    for (Definition { head, body, .. }, claim) in model.helpers(Dialect::Verus, 1) {
        text += &format!("\npub fn {head} -> (result: bool)\n    ensures {claim},\n{{\n{body}}}\n");
    }
    let mut has_nonlinear_claims = false;
    for predicate in &model.predicates {
        predicate.body.walk(&mut |code| has_nonlinear_claims |= code.is_nonlinear());
    }
    for transition in &model.transitions {
        let mut is_nonlinear = has_nonlinear_claims;
        transition.for_each_expression(&mut |code| is_nonlinear |= code.is_nonlinear());
        text += if is_nonlinear { "\n#[verifier::nonlinear]\n" } else { "\n" };
        text += &model.signature(transition, "(step: Step)");
        let contract = model.contract(transition, model.printer(Dialect::Verus), 2, "step");
        for (keyword, clauses) in ["requires", "ensures"].into_iter().zip(contract) {
            match &clauses[..] {
                [] => {}
                [only] => text += &format!("\n    {keyword} {only},"),
                _ => text += &format!("\n    {keyword}\n        {},", clauses.join(",\n        ")),
            }
        }
        text += &format!("\n{}", model.body(transition));
    }
    vec![File::new(format!("{}.rs", model.stem()), text + "\nfn main() {}\n\n} // verus!\n")]
}
