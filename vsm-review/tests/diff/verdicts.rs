//! Chosen edits, and the verdict on the whole machine when each is made and when it is undone.

use vsm_review::Diff;

use crate::{LIMITS, compile};

/// Each row has the text to replace, its replacement, and the two verdicts.
#[track_caller]
fn assert_verdicts(source: &str, rows: &[(&str, &str, &str, &str)]) {
    let mut wrong = Vec::new();
    for &(from, to, forward, backward) in rows {
        assert!(source.contains(from), "there is no `{from}`");
        let (original, edited) = (compile(source), compile(&source.replace(from, to)));
        for (old, new, expected) in [(&original, &edited, forward), (&edited, &original, backward)] {
            let diff = Diff::new(old, new, LIMITS);
            if diff.shift().as_str() != expected {
                let text = diff.text(|shift| shift.as_str().to_owned());
                wrong.push(format!("`{from}` to `{to}`: expected {expected}\n{text}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn an_instance_for_each_conversation_is_looser() {
    assert_verdicts(
        "machine M; state A; start -> A; transition t: A;",
        &[("machine M", "#[per_session] machine M", "looser", "stricter")],
    );
}
