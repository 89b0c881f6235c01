//! A diff for a pull request. The author's names are in code spans, and all their other text is in fences.

use crate::diff::{Change, Diff, Shift};

impl Diff<'_> {
    pub fn markdown(&self) -> String {
        let mut blocks = vec![format!("## `{}`: {}", self.new.name, self.shift().as_str()), self.summary()];
        if !self.changes.is_empty() {
            let rows: String = self.changes.iter().map(row).collect();
            blocks.push(format!("| Item | Change | Verdict |\n|---|---|---|{rows}"));
            blocks.push(fenced("mermaid", self.picture().flowchart().trim_end()));
        }
        for change in &self.changes {
            let verdict =
                change.judgement.shift().map(|shift| format!(": {}", shift.as_str())).unwrap_or_default();
            blocks.push(format!("### {} `{}`{verdict}", change.kind, change.name));
            blocks.extend(
                (!change.lines.is_empty()).then(|| fenced("diff", &change.edited_lines().join("\n"))),
            );
            blocks.extend(Some(change.sentences().join(" ")).filter(|text| !text.is_empty()));
            for (purpose, example) in change.judgement.examples() {
                blocks.extend([
                    format!("{}:", purpose.title()),
                    fenced("text", &example.lines(purpose).join("\n")),
                ]);
            }
        }
        blocks.join("\n\n") + "\n"
    }
}

fn row(change: &Change) -> String {
    let verdict = match change.judgement.shift() {
        Some(shift @ (Shift::Same | Shift::Stricter)) => shift.as_str().to_owned(),
        Some(shift) => format!("**{}**", shift.as_str()),
        None => String::new(),
    };
    format!("\n| {} `{}` | {} | {verdict} |", change.kind, change.name, change.edit.as_str())
}

/// No run of backticks in the text is long enough to end the fence.
fn fenced(language: &str, text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{text}\n{fence}")
}
