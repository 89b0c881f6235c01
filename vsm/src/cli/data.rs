//! `vsm data`: show shared variables, and the size and keys of open collections.

use std::process::ExitCode;

use vsm_core::Json;
use vsm_core::time::format_time;
use vsm_engine::engine::Engine;
use vsm_engine::operations::StoredKey;

use super::instances::for_each;
use super::stored::{StoreFlag, exit_code, parse_value, print_table};
use super::{Failure, output};

/// Show shared variables, and the size and keys of open collections
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  vsm data --machine Team\n  vsm data HOLDER spent --key ann")]
pub struct Arguments {
    /// An instance, or the id of shared data
    #[arg(requires = "variable")]
    holder: Option<String>,
    /// An open map or set, whose keys are printed as JSON Lines
    variable: Option<String>,
    /// Only this key
    #[arg(long, value_name = "JSON", requires = "variable", value_parser = parse_value)]
    key: Option<Json>,
    /// Only the data of this machine
    #[arg(long, value_name = "NAME", conflicts_with = "holder")]
    machine: Option<String>,
    /// One JSON object a line
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    store: StoreFlag,
}

pub fn run(arguments: Arguments) -> Result<ExitCode, Failure> {
    arguments.store.operate(async |engine| {
        let Some((holder, variable)) = arguments.holder.as_ref().zip(arguments.variable.as_ref()) else {
            return overview(engine, &arguments).await;
        };
        if let Some(key) = &arguments.key {
            print_key(engine.key(holder, variable, key).await?);
            return Ok(ExitCode::SUCCESS);
        }
        let mut next = Some(String::new());
        while let Some(after) = next {
            let page = engine.keys(holder, variable, &after).await?;
            page.keys.into_iter().for_each(print_key);
            next = page.next;
        }
        Ok(ExitCode::SUCCESS)
    })
}

async fn overview(engine: &Engine, arguments: &Arguments) -> Result<ExitCode, Failure> {
    let mut rows = Vec::new();
    let mut add = |[holder, machine, project]: [&str; 3],
                   name: &str,
                   keys: Option<u64>,
                   value: Option<&Json>| {
        if arguments.json {
            let names = [("holder", holder), ("machine", machine), ("project", project), ("variable", name)];
            let content = [keys.map(|it| ("keys", Json::number(it))), value.map(|it| ("value", it.clone()))];
            let members = names
                .map(|(name, text)| (name, text.into()))
                .into_iter()
                .chain(content.into_iter().flatten());
            return output::print_exactly(format_args!("{}\n", Json::object(members)));
        }
        let (keys, value) = (keys.map(|it| it.to_string()), value.map(Json::to_string));
        let cells =
            [holder, machine, project, name, keys.as_deref().unwrap_or(""), value.as_deref().unwrap_or("")];
        rows.push(cells.map(str::to_owned));
    };
    for shared in engine.shared_data(arguments.machine.as_deref()).await? {
        let place = [&*shared.id, &shared.machine, &shared.project];
        shared.data.members().iter().for_each(|(name, value)| add(place, name, None, Some(value)));
        shared.keys.iter().for_each(|(name, count)| add(place, name, Some(*count), None));
    }
    let is_complete = for_each(engine, arguments.machine.as_deref(), async |instance| {
        let place = [&*instance.id, &instance.machine, &instance.project];
        instance.keys.iter().for_each(|(name, count)| add(place, name, Some(*count), None));
        Ok(())
    })
    .await?;
    if !arguments.json {
        print_table(["HOLDER", "MACHINE", "PROJECT", "VARIABLE", "KEYS", "VALUE"], rows);
    }
    Ok(exit_code(is_complete))
}

fn print_key(StoredKey { key, value, changed_at }: StoredKey) {
    let changed = changed_at.map(|time| format_time(time.into())).into();
    output::print_exactly(format_args!(
        "{}\n",
        Json::object([("key", key), ("value", value), ("changed", changed)])
    ));
}
