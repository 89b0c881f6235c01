//! `vsm replay --against`: what another version of a machine would have made of the calls in a store.

use std::path::Path;
use std::process::ExitCode;

use vsm_core::show::{excerpt, visible};
use vsm_core::{Json, Machine};
use vsm_engine::operations::{ChangeKey, ChangeKind, ChangedCall, Comparison, Summary};

use super::Arguments;
use crate::cli::instances::for_each;
use crate::cli::stored::exit_code;
use crate::cli::{Failure, load, output};

/// How many calls of each rule the text shows.
const MOST_SHOWN: usize = 10;
/// In characters.
const LONGEST_SHOWN: usize = 200;

pub fn run(arguments: &Arguments, path: &Path) -> Result<ExitCode, Failure> {
    let source = load::one(path)?;
    let new = source.machine()?;
    arguments.store.operate(async |engine| {
        let mut instances = Vec::new();
        let is_complete = for_each(engine, Some(&new.name), async |summary| {
            let is_wanted = arguments.project.as_ref().is_none_or(|project| *project == summary.project);
            instances.extend(is_wanted.then_some(Summary { data: Json::Null, ..summary }));
            Ok(())
        })
        .await?;
        check_selection(arguments, new, &instances)?;
        let is_wanted =
            |id: &str| arguments.instances.is_empty() || arguments.instances.iter().any(|it| it == id);
        let comparison = engine.compare(new, &instances, &is_wanted).await?;
        match arguments.json {
            true => output::print_exactly(format_args!("{}\n", to_json(new, comparison))),
            false => output::print_exactly(to_text(new, &comparison)),
        }
        Ok(exit_code(is_complete))
    })
}

/// With nothing to replay, "no call is refused" would be taken for good news.
fn check_selection(arguments: &Arguments, new: &Machine, instances: &[Summary]) -> Result<(), Failure> {
    let missing = arguments.instances.iter().find(|id| instances.iter().all(|it| it.id != **id));
    let what = match (missing, &arguments.project) {
        (Some(id), _) => format!("no instance `{}` of `{}`", excerpt(id), new.name),
        (None, _) if !instances.is_empty() => return Ok(()),
        (None, Some(project)) => {
            format!("no instance of `{}` in the project `{}`", new.name, excerpt(project))
        }
        (None, None) => format!("no instance of `{}`", new.name),
    };
    Err(Failure::new(format!("the store has {what}")).help(
        "the new version must have the machine's name; `vsm instances --json` lists machines and projects",
    ))
}

fn to_text(new: &Machine, comparison: &Comparison) -> String {
    let mut text = String::new();
    for (key, calls) in &comparison.changes {
        text += &format!("{}: {}\n", heading(key), output::counted(calls.len(), "call", "calls"));
        for ChangedCall { instance, sequence, at, caller, call, arguments, message } in
            calls.iter().take(MOST_SHOWN)
        {
            let arguments = if arguments.is_null() { String::new() } else { format!(" {arguments}") };
            let (caller, call) =
                (excerpt(caller.as_deref().unwrap_or_default()), shown(&format!("{call}{arguments}")));
            text += &format!("  {instance} #{sequence}  {at}  {caller}  {call}\n    {}\n", shown(message));
        }
        if calls.len() > MOST_SHOWN {
            text += &format!("  and {} more, which `--json` lists\n", calls.len() - MOST_SHOWN);
        }
        text.push('\n');
    }
    let counts = KINDS.map(|kind| format!("{} {}", count(comparison, kind), kind.as_str().replace('_', " ")));
    let calls = output::counted(comparison.calls.try_into().unwrap_or(usize::MAX), "call", "calls");
    text += &format!("{}: {calls} replayed: {}.\n", new.name, counts.join(", "));
    if comparison.assumed > 0 {
        text += &format!(
            "The host never got {} of the calls that this version allows. Each is taken to have succeeded.\n",
            comparison.assumed
        );
    }
    text
}

const KINDS: [ChangeKind; 5] = [
    ChangeKind::NewlyRefused,
    ChangeKind::NewlyAllowed,
    ChangeKind::NewlyAsked,
    ChangeKind::NoLongerAsked,
    ChangeKind::Unknown,
];

fn count(comparison: &Comparison, kind: ChangeKind) -> usize {
    let calls = comparison.changes.iter().filter(|(key, _)| key.change == kind).flat_map(|(_, calls)| calls);
    // Two rules may ask about one call.
    calls.map(|call| (&call.instance, call.sequence)).collect::<std::collections::HashSet<_>>().len()
}

fn heading(ChangeKey { change, rule, detail }: &ChangeKey) -> String {
    let by = rule.as_ref().map(|rule| format!(" by rule `{}`", visible(rule)));
    let detail = visible(detail);
    let refuser = by.clone().unwrap_or_else(|| format!(" as `{detail}`"));
    let asked = format!("{}, of `{detail}`", by.unwrap_or_default());
    match change {
        ChangeKind::NewlyRefused => format!("Newly refused{refuser}"),
        ChangeKind::NewlyAllowed => format!("Newly allowed, once refused{refuser}"),
        ChangeKind::NewlyAsked => format!("Newly asked{asked}"),
        ChangeKind::NoLongerAsked => format!("No longer asked{asked}"),
        ChangeKind::Unknown => "Unknown".to_owned(),
    }
}

fn shown(text: &str) -> String {
    match text.char_indices().nth(LONGEST_SHOWN) {
        Some((end, _)) => format!("{}…", visible(&text[..end])),
        None => visible(text),
    }
}

fn to_json(new: &Machine, comparison: Comparison) -> Json {
    let describe = |call: &ChangedCall| {
        Json::object([
            ("instance", call.instance.as_str().into()),
            ("sequence", Json::number(call.sequence)),
            ("at", call.at.as_str().into()),
            ("caller", call.caller.clone().into()),
            ("call", call.call.as_str().into()),
            ("args", call.arguments.clone()),
            ("message", call.message.as_str().into()),
        ])
    };
    let groups = KINDS.map(|kind| {
        let groups = comparison.changes.iter().filter(|(key, _)| key.change == kind).map(|(key, calls)| {
            let detail = match kind {
                ChangeKind::NewlyRefused | ChangeKind::NewlyAllowed => Some("code"),
                ChangeKind::NewlyAsked | ChangeKind::NoLongerAsked => Some("role"),
                ChangeKind::Unknown => None,
            };
            let detail = detail.map(|name| (name, key.detail.as_str().into()));
            let calls = ("calls", Json::array(calls.iter().map(describe)));
            Json::object([("rule", key.rule.clone().into())].into_iter().chain(detail).chain([calls]))
        });
        (kind.as_str(), Json::array(groups))
    });
    let totals = [
        ("machine", new.name.as_str().into()),
        ("calls", Json::number(comparison.calls)),
        ("assumed", Json::number(comparison.assumed)),
    ];
    Json::object(totals.into_iter().chain(groups))
}
