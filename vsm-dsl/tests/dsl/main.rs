//! The compiler's tests.

mod cases;

use vsm_dsl::Compilation;

fn compile(text: &str) -> Compilation {
    vsm_dsl::compile("test.vsm", text, &mut |_| Err("no such file".to_owned()))
}

fn rendered(compilation: &Compilation) -> String {
    let each =
        compilation.diagnostics.iter().map(|diagnostic| diagnostic.render(&compilation.sources, false));
    each.collect::<Vec<_>>().join("\n\n")
}
