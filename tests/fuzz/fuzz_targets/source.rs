//! Any text compiles, or gets an error that can be shown. A machine that compiles can be called.

#![no_main]

use libfuzzer_sys::fuzz_target;
use vsm_core::Json;
use vsm_core::script::Script;

fuzz_target!(|text: &str| {
    let compilation = vsm_dsl::compile("fuzz.vsm", text, &mut |path| match path {
        "library.vsm" => Ok("type Shared = 0..=3;".to_owned()),
        _ => Err("there is no such file".to_owned()),
    });
    for diagnostic in &compilation.diagnostics {
        assert!(diagnostic.render(&compilation.sources, false).contains(diagnostic.code.as_str()));
    }
    let Some(machine) = &compilation.machine else {
        assert!(compilation.has_errors() || compilation.is_library, "no machine, and no reason");
        return;
    };
    let mut script = Script::new(machine);
    for transition in &machine.transitions {
        let step = Json::object([("call", transition.json_name.as_str().into())]);
        let result = script.run_line(&step.to_string()).unwrap().to_string();
        assert!(!result.contains("a defect in vsm") || text.contains("defect"), "{result}");
    }
});
