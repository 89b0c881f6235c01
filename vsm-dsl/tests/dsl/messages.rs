//! What an author sees for each mistake. In `mistakes.txt`, a line `=== CODE…` names all that the text below it raises.

use std::collections::BTreeMap;

use vsm_dsl::Code;

use crate::{codes, compile, machine_with, rendered};

#[test]
fn each_mistake_raises_its_codes_and_no_others() {
    let mut by_code = BTreeMap::<&str, Vec<String>>::new();
    let mut wrong = Vec::new();
    for mistake in include_str!("mistakes.txt").split("=== ").skip(1) {
        let (header, source) = mistake.split_once('\n').unwrap();
        let source = if source.starts_with("machine") { source.to_owned() } else { machine_with(source) };
        let compilation = compile(&source);
        let wanted: Vec<_> = header.split(' ').collect();
        let shown = format!("{source}\n{}", rendered(&compilation));
        if codes(&compilation) != wanted || compilation.diagnostics.iter().any(|it| it.help.is_none()) {
            wrong.push(format!("expected {header}:\n{shown}"));
        }
        by_code.entry(wanted[0]).or_default().push(shown);
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
    let tested_elsewhere = [
        "file_too_large",
        "too_deep",
        "refuted",
        "test_failed",
        "unknown",
        "never_fires",
        "never_reached",
        "stuck",
        "trapped",
        "vacuous",
    ];
    for code in Code::ALL.iter().map(|code| code.as_str()).filter(|code| !tested_elsewhere.contains(code)) {
        insta::assert_snapshot!(code, by_code[code].join("\n\n----------\n\n"));
    }
}

#[test]
fn columns_count_characters() {
    let compilation = compile("\u{feff}machine M; state S; start -> S;\r\n\t/* é𝄞 */ const A = b;");
    let position = compilation.diagnostics[0].position(&compilation.sources);
    assert_eq!((position.line, position.column), (2, 21));
}

#[test]
fn a_machine_with_graph_errors_is_still_given() {
    let compilation = compile("machine M; state S; state Lost; start -> S;");
    assert_eq!(codes(&compilation), ["dead_end", "unreachable_state"]);
    let machine = compilation.machine.unwrap();
    assert_eq!(vsm_core::graph::StateGraph::new(&machine).edges().count(), 1);
}
