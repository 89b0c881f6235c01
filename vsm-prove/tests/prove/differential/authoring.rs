//! On random machines, formatting changes nothing, and any run can be saved as a test that repeats it.

use test_random::{Profile, compile, generate, seeds};
use vsm_dsl::testing::{Coverage, counterexample};
use vsm_prove::{Finding, Options, prove};

const DEFAULT_MACHINES: u64 = 25;

#[test]
fn formatted_machines_repeat_their_runs_as_tests() {
    let count = seeds(DEFAULT_MACHINES).count();
    let (mut properties, mut unknown, mut faults, mut witnesses) = (0, 0, 0, 0);
    for seed in seeds(DEFAULT_MACHINES) {
        let source = generate(seed, Profile::Wide);
        let (machine, formatted) = (compile(&source), vsm_dsl::format(&source).unwrap());
        assert_eq!(vsm_dsl::format(&formatted).unwrap(), formatted);
        let mut options = Options::with_work(200_000);
        options.warns = false;
        for each in &prove(&machine, &options).unwrap().properties {
            properties += 1;
            unknown += usize::from(matches!(each.finding, Finding::Unknown(_)));
            let Some(trace) = each.finding.trace() else { continue };
            let steps =
                || trace.steps.iter().map(|step| (&step.call, &step.answers, step.step.instance.as_deref()));
            let test = counterexample(&machine, each.property, steps(), &formatted).unwrap();
            assert_eq!(counterexample(&machine, each.property, steps(), &(formatted.clone() + &test)), None);

            // Every call but a faulting one must succeed, so none is left as a `try`.
            let text = formatted.clone() + &test.replace("\n    try ", "\n    call ");
            let compilation = vsm_dsl::compile("random.vsm", &text, &mut |_| Err(String::new()));
            let suite = compilation.suite.unwrap_or_else(|| panic!("{:?}\n{text}", compilation.diagnostics));
            assert_eq!(compilation.machine.unwrap().essence, machine.essence);
            let result = suite.run(&suite.tests[0], &mut Coverage::default());
            if let Finding::Broken { .. } = each.finding {
                let failure = result.unwrap_err();
                let is_last = text[failure.diagnostic.span.end as usize..].trim() == "}";
                let names_it = failure
                    .diagnostic
                    .message
                    .contains(&format!("`{}` is broken", machine[each.property].name));
                assert!(is_last && names_it, "{failure:?}\n{text}");
                faults += 1;
            } else {
                assert!(result.is_ok(), "{result:?}\n{text}");
                witnesses += 1;
            }
        }
    }
    assert!(faults >= count / 4 && witnesses >= count / 4, "{faults} faults and {witnesses} witnesses");
    println!("{unknown} of {properties} properties are unknown");
    assert!(count < DEFAULT_MACHINES as usize || 100 * unknown <= 3 * properties, "too many are unknown");
}
