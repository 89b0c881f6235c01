//! The entries of all instances that meet some criteria, for an audit.

use std::process::ExitCode;

use vsm_core::Json;
use vsm_core::eval::RefusalCode;
use vsm_core::time::{parse_duration, parse_time};
use vsm_engine::engine::{Engine, LogEntry};
use vsm_engine::wall_clock;

use super::{to_json, to_row};
use crate::cli::instances::for_each;
use crate::cli::stored::{exit_code, print_table};
use crate::cli::{Failure, output};

#[derive(clap::Args)]
pub struct Criteria {
    /// Only entries from this time on: 2026-01-31T09:00:00Z, a date in UTC, or an age such as 24h
    #[arg(long, value_name = "TIME", value_parser = parse_moment)]
    since: Option<i64>,
    /// Only entries before this time
    #[arg(long, value_name = "TIME", value_parser = parse_moment)]
    until: Option<i64>,
    /// Only the calls that this caller made, answered or settled
    #[arg(long, value_name = "NAME")]
    caller: Option<String>,
    /// Only `ok`, `refused`, `fault` or `error`, or a refusal's code such as `declined`; may be repeated
    #[arg(long, value_parser = parse_outcome)]
    outcome: Vec<String>,
}

impl Criteria {
    pub fn take(&self, entry: &LogEntry) -> bool {
        let has_part = |name: &str| {
            entry.caller.as_deref() == Some(name)
                || entry.answers.iter().any(|answer| answer.by == name)
                || entry.json.get("resolved_by").and_then(Json::as_str) == Some(name)
        };
        let ends_so = |wanted: &String| {
            entry.outcome.is_some_and(|it| it.as_str() == wanted) || entry.code.as_ref() == Some(wanted)
        };
        (self.since.unwrap_or(i64::MIN)..self.until.unwrap_or(i64::MAX)).contains(&time_of(entry))
            && self.caller.as_deref().is_none_or(has_part)
            && (self.outcome.is_empty() || self.outcome.iter().any(ends_so))
    }
}

/// It holds only what it will print.
pub async fn all(
    engine: &Engine,
    machine: Option<&str>,
    criteria: &Criteria,
    as_json: bool,
) -> Result<ExitCode, Failure> {
    let (mut lines, mut rows, mut instances) = (Vec::new(), Vec::new(), 0);
    let is_complete = for_each(engine, machine, async |summary| {
        let (mut from, mut latest) = (1, 0);
        instances += 1;
        loop {
            let page = engine.log(&summary.id, from).await?;
            let Some(last) = page.last() else { return Ok(()) };
            from = last.sequence + 1;
            for entry in page.into_iter().filter(|entry| criteria.take(entry)) {
                // Replicas' clocks differ, but one instance's entries must stay in their order.
                latest = time_of(&entry).max(latest);
                if as_json {
                    let whose = [("instance", &summary.id), ("machine", &summary.machine)]
                        .map(|(name, it)| (name.to_owned(), it.as_str().into()));
                    lines.push((
                        latest,
                        Json::Object([&whose, to_json(entry).members()].concat()).to_string(),
                    ));
                } else {
                    let [_, at, caller, role, call, outcome, state, detail] = to_row(&entry);
                    rows.push((
                        latest,
                        [
                            at,
                            summary.machine.clone(),
                            summary.id.clone(),
                            caller,
                            role,
                            call,
                            outcome,
                            state,
                            detail,
                        ],
                    ));
                }
            }
        }
    })
    .await?;
    if let Some(machine) = machine.filter(|_| instances == 0) {
        output::eprint(format_args!(
            "warning: the store has no instance of `{}`\n",
            vsm_core::show::visible(machine)
        ));
    }
    lines.sort_by_key(|(time, _)| *time);
    lines.iter().for_each(|(_, line)| output::print_exactly(format_args!("{line}\n")));
    if !as_json {
        rows.sort_by_key(|(time, _)| *time);
        let heading = ["TIME", "MACHINE", "INSTANCE", "CALLER", "ROLE", "CALL", "OUTCOME", "STATE", "DETAIL"];
        print_table(heading, rows.into_iter().map(|(_, row)| row).collect());
    }
    Ok(exit_code(is_complete))
}

fn time_of(entry: &LogEntry) -> i64 {
    parse_time(&entry.at, None).unwrap_or_default()
}

fn parse_moment(text: &str) -> Result<i64, &'static str> {
    let ago = parse_duration(text).and_then(|age| i64::try_from(i128::from(wall_clock()) - age).ok());
    let time = parse_time(text, None).or_else(|_| parse_time(&format!("{text}T00:00:00Z"), None));
    time.ok().or(ago).ok_or("expected a time such as `2026-01-31T09:00:00Z`, a date, or an age such as `24h`")
}

fn parse_outcome(text: &str) -> Result<String, &'static str> {
    let is_known =
        ["ok", "refused", "fault", "error"].contains(&text) || RefusalCode::from_name(text).is_some();
    is_known
        .then(|| text.to_owned())
        .ok_or("expected `ok`, `refused`, `fault`, `error`, or a code such as `guard` or `declined`")
}
