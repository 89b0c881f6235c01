//! `vsm log --rust`: a journal as a Rust test.

use std::path::Path;

use heck::ToSnakeCase;
use vsm_core::script::{Script, Step};
use vsm_core::show::visible;
use vsm_core::{Json, Machine};
use vsm_engine::engine::Engine;

use crate::cli::{Failure, output};

/// What a test holds a step to. Messages are left out, since their wording is free to improve.
const EXPECTED: [&str; 8] =
    ["outcome", "code", "properties", "reply", "failed", "state", "data", "established"];
/// The journal has these itself. The rest comes from running the step again.
const RECORDED: [&str; 3] = ["outcome", "code", "state"];

pub async fn of(engine: &Engine, instance: &str, file: Option<&Path>) -> Result<String, Failure> {
    let mut page = engine.log(instance, 1).await?;
    let first = page.first().filter(|first| first.is_step());
    let Some(version) = first.and_then(|first| first.version.as_deref()) else {
        return Err(Failure::new(format!("the journal of `{instance}` was pruned, so it has no `start`"))
            .help("a test needs every step; make it before `vsm prune`"));
    };
    let machine = engine.machine_of(version).await?;
    let (mut script, mut checks) = (Script::new(&machine), String::new());
    'journal: while let Some(last) = page.last().map(|last| last.sequence) {
        for entry in page {
            if entry.is_checkpoint() {
                let note = "the instance was migrated here, so the test ends before it";
                output::eprint(format_args!("warning: entry {}: {note}\n", entry.sequence));
                break 'journal;
            } else if entry.is_step() {
                checks += &check(&mut script, &entry.json).map_err(|cause| {
                    Failure::new(format!("entry {} cannot be run again: {cause}", entry.sequence))
                        .help("`vsm replay` checks the whole journal")
                })?;
            }
        }
        page = engine.log(instance, last + 1).await?;
    }
    let name = format!("journal_of_{}", instance.to_snake_case());
    let path = path_of(&machine, file);
    Ok(format!(
        "/// What the instance `{instance}` did, with the answers that its host gave.\n\
         #[test]\n\
         fn {name}() -> Result<(), vsm::Error> {{\n    \
             let machine = vsm::Machine::load({path:?})?;\n    \
             let mut script = machine.script();\n\
         {checks}    Ok(())\n}}\n"
    ))
}

fn check(script: &mut Script<'_>, entry: &Json) -> Result<String, String> {
    let step = Step::from_json(entry).map_err(|error| error.to_string())?;
    let outcome = script.run(&step);
    let result = script.result(&step, &outcome);
    if let Some(name) = RECORDED.into_iter().find(|name| entry.get(name) != result.get(name)) {
        return Err(format!("its `{name}` comes out differently"));
    }
    let expected =
        Json::object(EXPECTED.into_iter().filter_map(|name| Some((name, result.get(name)?.clone()))));
    Ok(format!(
        "    script.check(\n        {},\n        {},\n    )?;\n",
        literal(&step.to_json()),
        literal(&expected)
    ))
}

/// JSON as a raw string that nothing in it can end.
fn literal(json: &Json) -> String {
    let mut text = String::new();
    for c in json.to_string().chars() {
        // rustc refuses the characters that reorder text. They can only be within JSON strings.
        if visible(c.encode_utf8(&mut [0; 4])).starts_with(c) {
            text.push(c);
        } else {
            text.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        }
    }
    let longest = text.split('"').map(|after| after.bytes().take_while(|&byte| byte == b'#').count()).max();
    match longest.unwrap_or(0) + 1 {
        count @ ..=255 => format!("r{0}\"{text}\"{0}", "#".repeat(count)),
        _ => format!("{text:?}"),
    }
}

/// Cargo runs a test in its crate's root, which is most likely where this command is run.
fn path_of(machine: &Machine, file: Option<&Path>) -> String {
    let served = Path::new(machine.sources.files.first().map_or("", |file| &file.path));
    let here = std::env::current_dir().unwrap_or_default();
    file.unwrap_or_else(|| served.strip_prefix(here).unwrap_or(served)).display().to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_can_end_its_literal_or_hide() {
        assert_eq!(literal(&"#\u{202e}\u{e0001}".into()), r###"r##""#\u202e\udb40\udc01""##"###);
        assert!(literal(&"#".repeat(300).into()).starts_with("\"\\\"#"));
    }
}
