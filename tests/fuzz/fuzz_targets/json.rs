//! Any text is read as JSON, as a value of each type and as a script, or gets an error. What is read survives
//! being written and read again.

#![no_main]

use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use vsm_core::json::{ReadOptions, Reader};
use vsm_core::script::{Script, Step};
use vsm_core::{Json, Machine, Type, eval};

static MACHINE: LazyLock<Machine> = LazyLock::new(|| {
    let text = include_str!("../every_type.vsm");
    let compilation = vsm_dsl::compile("every_type.vsm", text, &mut |_| Err(String::new()));
    compilation.machine.unwrap_or_else(|| panic!("{:?}", compilation.diagnostics))
});

fuzz_target!(|text: &str| {
    for line in text.lines().take(4) {
        match Json::parse(line) {
            Ok(json) => check(&json),
            Err(error) => assert!(!error.to_string().is_empty()),
        }
    }
    if let Ok(json) = Json::parse(&Json::from(text).to_string()) {
        read_as_every_type(&json);
    }
});

fn check(json: &Json) {
    let written = json.to_string();
    assert_eq!(Json::parse(&written).unwrap().to_string(), written);
    assert_eq!(&Json::parse(&format!("{json:#}")).unwrap(), json);
    read_as_every_type(json);

    if let Ok(step) = Step::from_json(json) {
        let again = Step::parse(&step.to_json().to_string()).unwrap();
        let [first, second] = [step, again].map(|step| {
            let mut script = Script::new(&MACHINE);
            script.run_line(r#"{"call": "start"}"#).unwrap();
            let outcome = script.run(&step);
            script.result(&step, &outcome)
        });
        assert_eq!(first, second);
        assert_ne!(first.get("outcome"), Some(&"fault".into()), "{first}");
    }
}

fn read_as_every_type(json: &Json) {
    let fields = MACHINE.types.iter().flat_map(|ty| match ty {
        Type::Struct(declared) => declared.fields.as_slice(),
        _ => &[],
    });
    for ty in MACHINE.types.iter().chain(fields.map(|field| &field.ty)) {
        let from_caller = Reader::for_caller(&MACHINE).value("it", json, ty);
        let lenient = ReadOptions { assumed_offset: Some(-5 * 3600), round: true };
        let from_host = Reader::for_host(&MACHINE, lenient).value("it", json, ty);
        if from_caller.is_ok() {
            assert_eq!(from_caller, from_host, "a host is allowed all that a caller is");
        }
        match from_host {
            Ok(value) => {
                assert_eq!(eval::misfit(&MACHINE, &value, ty), None);
                let written = value.to_json(ty);
                assert_eq!(Reader::for_caller(&MACHINE).value("it", &written, ty), Ok(value), "{written}");
            }
            Err(problems) => {
                let message = problems.to_string();
                assert!(message.starts_with("it") && !message.contains(char::is_control), "{message:?}");
            }
        }
    }
}
