//! The compiler's tests.
#![expect(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod approvals;
mod cases;
mod catching;
mod clauses;
mod compatibility;
mod docs;
mod formatting;
mod input;
mod instances;
mod keys;
mod libraries;
mod limits;
mod meaning;
mod messages;
mod mutations;
mod outline;
mod rules;
mod testing;
mod text;

use vsm_dsl::Compilation;

fn compile(text: &str) -> Compilation {
    vsm_dsl::compile("test.vsm", text, &mut |_| Err("no such file".to_owned()))
}

fn rendered(compilation: &Compilation) -> String {
    let each =
        compilation.diagnostics.iter().map(|diagnostic| diagnostic.render(&compilation.sources, false));
    each.collect::<Vec<_>>().join("\n\n")
}

/// A machine with one state, `S`, and these items.
fn machine_with(items: &str) -> String {
    format!("machine M; state S; start -> S;\n{items}")
}

fn codes(compilation: &Compilation) -> Vec<&'static str> {
    compilation.diagnostics.iter().map(|diagnostic| diagnostic.code.as_str()).collect()
}

/// Starts the machine, takes `steps`, and gives the last result.
fn play(text: &str, steps: &[&str]) -> serde_json::Value {
    let compilation = compile(text);
    assert!(!compilation.has_errors(), "{}", rendered(&compilation));
    let machine = compilation.machine.unwrap();
    let mut script = vsm_core::script::Script::new(&machine);
    let results = [r#"{"call": "start"}"#].iter().chain(steps).map(|step| script.run_line(step).unwrap());
    serde_json::from_str(&results.collect::<Vec<_>>().pop().unwrap().to_string()).unwrap()
}

/// Runs a test of these steps on the machine, and gives what its failure says, or nothing if it passes.
fn failure_of(machine: &str, steps: &str) -> String {
    let compilation = compile(&format!("{machine}\ntest \"t\" {{ {steps} }}"));
    assert_eq!(rendered(&compilation), "");
    let suite = compilation.suite.unwrap();
    suite
        .run(&suite.tests[0], &mut Default::default())
        .err()
        .map(|it| it.diagnostic.message)
        .unwrap_or_default()
}

/// Starts the machine that has these items, and expects the steps to pass.
#[track_caller]
fn passes(items: &str, steps: &str) {
    assert_eq!(failure_of(&machine_with(items), &format!("call start; {steps}")), "", "{items}");
}

const CALL_T: &str = r#"{"call": "t"}"#;
