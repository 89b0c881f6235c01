//! A `vsm.toml` in a form that can be compared with another, whatever their layout.

use std::collections::BTreeMap;

use toml::de::{DeTable, DeValue};
use vsm_core::Machine;

use super::Config;
use super::bind::Declaration;

impl Config {
    /// The keys and values that bear on each of the machine's queries and effects, by its name, and on `[http]`,
    /// `[auth]` and `[notify]`. The keys of a stanza's MCP server begin with `mcp.`. Values may hold credentials.
    pub fn settings(&self, machine: &Machine) -> BTreeMap<String, BTreeMap<String, String>> {
        let document = DeTable::parse(&self.source.text).map(toml::Spanned::into_inner).unwrap_or_default();
        let table =
            |path: &[&str]| path.iter().try_fold(&document, |it, key| it.get(*key)?.get_ref().as_table());
        let entries = |table: Option<&DeTable<'_>>, prefix: &str| -> Vec<_> {
            let each = table.into_iter().flatten();
            each.map(|(key, value)| (format!("{prefix}{}", key.get_ref()), plain(value.get_ref()))).collect()
        };
        let bound = Declaration::all(machine).map(|declared| {
            let stanza = declared.stanza_names().iter().find_map(|name| table(&["host", name]));
            let server = stanza.and_then(|stanza| table(&["mcp", stanza.get("mcp")?.get_ref().as_str()?]));
            (declared.name.to_owned(), [entries(stanza, ""), entries(server, "mcp.")].concat())
        });
        let site = ["http", "auth", "notify"].map(|name| (format!("[{name}]"), entries(table(&[name]), "")));
        bound.chain(site).map(|(name, entries)| (name, entries.into_iter().collect())).collect()
    }
}

fn plain(value: &DeValue<'_>) -> String {
    match value {
        DeValue::String(text) => format!("{text:?}"),
        DeValue::Integer(number) => number.to_string(),
        DeValue::Float(number) => number.to_string(),
        DeValue::Boolean(truth) => truth.to_string(),
        DeValue::Datetime(time) => time.to_string(),
        DeValue::Array(items) => {
            format!("[{}]", items.iter().map(|item| plain(item.get_ref())).collect::<Vec<_>>().join(","))
        }
        DeValue::Table(table) => {
            let each =
                table.iter().map(|(key, value)| format!("{:?}={}", key.get_ref(), plain(value.get_ref())));
            let mut entries: Vec<_> = each.collect();
            entries.sort();
            format!("{{{}}}", entries.join(","))
        }
    }
}
