//! Every machine in `tests/cases/`, as it is and in the forms that editors save.

use std::path::{Path, PathBuf};

use crate::{compile, rendered};

pub fn all() -> Vec<(PathBuf, String)> {
    let mut folders = vec![Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/cases")];
    let mut cases = Vec::new();
    while let Some(folder) = folders.pop() {
        for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                folders.push(path);
            } else if path.extension().is_some_and(|extension| extension == "vsm") {
                cases.push((path.clone(), std::fs::read_to_string(path).unwrap()));
            }
        }
    }
    cases.sort();
    assert!(cases.len() > 50);
    cases
}

#[test]
fn each_case_is_valid_or_has_its_one_error_however_it_is_saved() {
    for (path, text) in all() {
        let header = text.lines().next().unwrap();
        let wanted: Vec<usize> = header
            .strip_prefix("// expect: invalid ")
            .map(|line| line.parse().unwrap())
            .into_iter()
            .collect();
        let forms = [
            text.clone(),
            format!("\u{feff}{}", text.replace('\n', "\r\n")),
            text.replace('\n', "\r"),
            text.replace("    ", "\t").trim_end().to_owned(),
            text.replace(";\n", "; /* déjà /* 𝄞 */ */ // vu\n"),
        ];
        for form in forms {
            let compilation = compile(&form);
            let lines: Vec<_> =
                compilation.diagnostics.iter().map(|it| it.position(&compilation.sources).line).collect();
            assert_eq!(lines, wanted, "{}\n{}", path.display(), rendered(&compilation));
            assert!(compilation.machine.is_some() || !wanted.is_empty());
        }
    }
}
