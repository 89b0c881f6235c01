//! A harness for each transition, from any state that satisfies the invariant, and one for each `reachable`.

use super::Definition;
use crate::code::Dialect;
use crate::model::{Claim, Model, Transition, Witness};
use crate::{File, Verifier};

const CLAIM: &str = "\
// Each harness takes one step from any state that satisfies `inductive`, with any inputs of the right types.
// Together they show, by induction, that no run of any length breaks a property.";

pub fn files(model: &Model) -> Vec<File> {
    let derives = "#[derive(Clone, Copy)]\n#[cfg_attr(kani, derive(kani::Arbitrary))]\n";
    let mut text =
        model.header(Verifier::Kani, CLAIM) + &model.declarations("", |_| (derives, String::new()));
    let helpers = model.helpers.iter().map(|helper| model.definition(helper, Dialect::Program, 1));
    for Definition { note, head, body } in model.definitions(Dialect::Program, 1).into_iter().chain(helpers) {
        text += &format!("\n{note}pub fn {head} -> bool {{\n{body}}}\n");
    }
    for transition in &model.transitions {
        text += &format!("\n{} {}", model.signature(transition, "Step"), model.body(transition));
    }
    text += &format!("\n#[cfg(kani)]\npub mod proofs {{\n    use super::*;\n{}", check(model));
    text.extend(model.transitions.iter().map(|transition| step_harness(model, transition)));
    text.extend(model.witnesses.iter().map(|witness| run_harness(model, witness)));
    text += "}\n";
    vec![File::new("Cargo.toml", model.manifest(Verifier::Kani, "")), File::new("src/lib.rs", text)]
}

/// One assertion for each property, so that a failure names it.
fn check(model: &Model) -> String {
    let assertions = |claims: &[Claim], depth: usize| -> String {
        let each = claims.iter().map(|Claim { title, holds }| {
            let holds = model.printer(Dialect::Program).expression(holds, depth, 0);
            format!("{}assert!({holds}, {title:?});\n", "    ".repeat(depth))
        });
        each.collect()
    };
    let faults: String = model
        .faults
        .iter()
        .map(|(name, title)| format!("            Step::Fault({name}) => panic!({title:?}),\n"))
        .collect();
    let mut claims = assertions(&model.invariant, 4);
    if !model.step_claims.is_empty() {
        let of_steps = assertions(&model.step_claims, 5);
        claims += &format!("                if let Some(before) = before {{\n{of_steps}                }}\n");
    }
    format!(
        r#"
    fn check(before: Option<Data>, step: Step) {{
        match step {{
            Step::Refused => {{}}
{faults}            Step::Fault(_) => unreachable!(),
            Step::Commit(s) => {{
{claims}            }}
        }}
    }}
"#
    )
}

fn step_harness(model: &Model, transition: &Transition) -> String {
    let (state, before) = match transition.is_start() {
        true => ("", "None"),
        false => (
            "        let before: Data = kani::any();\n        kani::assume(inductive(before));\n",
            "Some(before)",
        ),
    };
    format!(
        r#"
    #[kani::proof]
    pub fn {}() {{
{state}{}        let step = {};
        kani::cover!(matches!(step, Step::Commit(_)));
        check({before}, step);
    }}
"#,
        transition.name,
        inputs(model, transition),
        call(transition, "before"),
    )
}

/// Follows the transitions of the prover's run, and leaves Kani to find inputs that meet the condition.
fn run_harness(model: &Model, witness: &Witness) -> String {
    let Some(run) = &witness.run else {
        let message = format!("no run that meets {} is known", witness.title);
        return format!(
            "\n    #[kani::proof]\n    pub fn {}() {{\n        panic!({message:?});\n    }}\n",
            witness.name
        );
    };
    let steps = run.iter().map(|id| &model.transitions[id.index()]).map(|transition| {
        let (inputs, call) = (inputs(model, transition), call(transition, "s"));
        format!("{inputs}        let Step::Commit(s) = {call} else {{ return }};\n")
    });
    format!(
        "\n    // {}\n    #[kani::proof]\n    pub fn {}() {{\n{}        kani::cover!({});\n    }}\n",
        witness.title,
        witness.name,
        steps.collect::<String>(),
        model.printer(Dialect::Program).expression(&witness.is_met, 2, 15),
    )
}

fn inputs(model: &Model, transition: &Transition) -> String {
    let values = transition
        .inputs
        .iter()
        .map(|input| format!("        let {} = kani::any();\n", model.typed(&input.member)));
    let printer = model.printer(Dialect::Program);
    let premises = transition
        .premises()
        .map(|each| format!("        kani::assume({});\n", printer.expression(each, 2, 15)));
    values.chain(premises).collect()
}

fn call(transition: &Transition, state: &str) -> String {
    let state = (!transition.is_start()).then_some(state);
    let arguments: Vec<_> =
        state.into_iter().chain(transition.inputs.iter().map(|input| &*input.member.name)).collect();
    format!("super::{}({})", transition.name, arguments.join(", "))
}
