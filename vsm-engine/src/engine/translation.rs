//! Carrying a configuration from one version of a machine to another, by the names that its parts have.
//!
//! Nothing is dropped unless the operator says so: a counter that was renamed would otherwise start afresh.

use std::collections::{BTreeMap, BTreeSet};

use vsm_core::eval::Configuration;
use vsm_core::types::Field;
use vsm_core::{Json, Machine, Type, Value};

use super::instance::Snapshot;

/// How the names of the old version relate to the new. Each name is as declared: that of a state, variable,
/// field, variant, prop or timer. `Owner.name` narrows it to one state, struct, enum, variant or prop.
#[derive(Clone, Debug, Default)]
pub struct Mapping {
    /// From old names to new.
    pub renames: BTreeMap<String, String>,
    /// Values for new data, by its new name.
    pub defaults: BTreeMap<String, Json>,
    /// Old data that may be lost.
    pub drops: BTreeSet<String>,
}

/// A value of the old version, with its field and the name of what holds it.
#[derive(Clone, Copy)]
struct Old<'o> {
    owner: Option<&'o str>,
    field: &'o Field,
    value: &'o Value,
}

type Members = Vec<(String, Json)>;

/// Without `with_shared`, the shared variables get their constants.
pub(crate) fn translate(
    old: &Machine,
    configuration: &Configuration,
    new: &Machine,
    mapping: &Mapping,
    with_shared: bool,
) -> Result<Configuration, String> {
    let old_state = &old[configuration.state];
    let name = mapping.new_name(None, &old_state.name);
    let state = new.state_named(name).map(|id| &new[id]).ok_or_else(|| {
        format!("the new version has no state `{name}`; if it was renamed, pass `--rename {name}=NEW`")
    })?;
    // Data may move between variables and fields.
    let mut variables =
        parts(None, old.variables.iter().map(|variable| &variable.field), &configuration.variables);
    let fields = parts(
        Some(&old_state.name),
        old_state.fields.iter().map(|field| &field.field),
        &configuration.fields,
    );
    let wanted = new.variables.iter().map(|variable| (None, &variable.field));
    let wanted = wanted.chain(state.fields.iter().map(|field| (Some(state.name.as_str()), &field.field)));
    let is_shared = |machine: &Machine, name: &str| {
        machine.variables.iter().any(|it| it.is_shared && it.field.name == name)
    };
    for Old { owner, field, .. } in
        variables.iter().chain(&fields).filter(|it| !mapping.is_dropped(it.owner, &it.field.name))
    {
        let (name, new_name) = (&field.name, mapping.new_name(*owner, &field.name));
        let has_place = wanted.clone().any(|(_, field)| field.name == new_name);
        if has_place && is_shared(old, name) != is_shared(new, new_name) {
            return Err(format!(
                "`{name}` is shared in only one of the versions; pass `--drop {name}` to lose its value, \
                 with `--default {new_name}=JSON` for the value to go on from"
            ));
        }
    }
    variables.retain(|it| with_shared || !is_shared(old, &it.field.name));
    let data = mapping.record([variables, fields].concat(), wanted)?;

    let mut established = Members::new();
    for (prop, held) in old.props.iter().zip(&configuration.props) {
        let Some(values) = held.as_ref().filter(|_| !mapping.is_dropped(None, &prop.name)) else { continue };
        let name = mapping.new_name(None, &prop.name);
        let target =
            new.props.iter().find(|target| target.name == name).ok_or_else(|| would_be_lost(&prop.name))?;
        let wanted = target.parameters.iter().map(|field| (Some(name), field));
        let values = mapping.record(parts(Some(&prop.name), &prop.parameters, values), wanted)?;
        established.push((name.to_owned(), Json::Object(values)));
    }
    let (data, established) = (Json::Object(data), Json::Object(established));
    let Configuration { entered, now, .. } = *configuration;
    Snapshot { state: state.name.clone(), data, established, entered, now }.read(new)
}

impl Mapping {
    /// Catches a misspelt new name, which would otherwise be ignored without a word.
    pub(super) fn check(&self, new: &Machine) -> Result<(), String> {
        let words = new
            .sources
            .files
            .iter()
            .flat_map(|file| file.text.split(|c: char| !c.is_alphanumeric() && c != '_'));
        let words: BTreeSet<_> = words.collect();
        let mut names = self.renames.values().chain(self.defaults.keys()).flat_map(|name| name.split('.'));
        match names.find(|name| !words.contains(name)) {
            Some(name) => Err(format!("the new version of `{}` has nothing called `{name}`", new.name)),
            None => Ok(()),
        }
    }

    pub(super) fn new_name<'n>(&'n self, owner: Option<&str>, name: &'n str) -> &'n str {
        let renamed = spellings(owner, name).find_map(|spelling| self.renames.get(&spelling));
        renamed.and_then(|renamed| renamed.rsplit('.').next()).unwrap_or(name)
    }

    fn is_dropped(&self, owner: Option<&str>, name: &str) -> bool {
        spellings(owner, name).any(|spelling| self.drops.contains(&spelling))
    }

    fn record<'w>(
        &self,
        mut held: Vec<Old<'_>>,
        wanted: impl Iterator<Item = (Option<&'w str>, &'w Field)>,
    ) -> Result<Members, String> {
        held.retain(|old| !self.is_dropped(old.owner, &old.field.name));
        let (mut members, mut missing) = (Members::new(), None);
        for (owner, field) in wanted {
            let found = held.iter().position(|old| self.new_name(old.owner, &old.field.name) == field.name);
            let value = match found.map(|position| held.remove(position)) {
                Some(old) => Some(self.value(old.value, &old.field.ty, &field.ty)?),
                None => {
                    spellings(owner, &field.name).find_map(|spelling| self.defaults.get(&spelling)).cloned()
                }
            };
            if value.is_none() && field.default.is_none() && !matches!(field.ty.base(), Type::Option(_)) {
                missing.get_or_insert(&field.name);
            }
            members.extend(value.map(|value| (field.json_name.clone(), value)));
        }
        match (held.first(), missing) {
            (Some(old), _) => Err(would_be_lost(&old.field.name)),
            (None, Some(name)) => {
                Err(format!("`{name}` is new and has no default; pass `--default {name}=JSON`"))
            }
            (None, None) => Ok(members),
        }
    }

    /// `value` as the JSON that the type `to` would spell it with. Whether it fits is for the reader to say.
    pub(super) fn value(&self, value: &Value, from: &Type, to: &Type) -> Result<Json, String> {
        Ok(match (value, from.base(), to.base()) {
            (Value::Option(Some(held)), Type::Option(item), _) => self.value(held, item, to)?,
            (_, _, Type::Option(item)) => self.value(value, from, item)?,
            (_, Type::Struct(old), Type::Struct(new)) => {
                let wanted = new.fields.iter().map(|field| (Some(new.name.as_str()), field));
                Json::Object(self.record(parts(Some(&old.name), &old.fields, value.parts()), wanted)?)
            }
            (Value::Variant(position, values), Type::Enum(old), Type::Enum(new)) => {
                let Some(variant) = old.variants.get(*position) else { return Ok(Json::Null) };
                let name = self.new_name(Some(&old.name), &variant.name);
                let target = new.variants.iter().find(|target| target.name == name).ok_or_else(|| {
                    format!(
                        "`{}` has no variant `{name}`; if it was renamed, pass `--rename {name}=NEW`",
                        new.name
                    )
                })?;
                let wanted = target.fields.iter().map(|field| (Some(name), field));
                let mut members = self.record(parts(Some(&variant.name), &variant.fields, values), wanted)?;
                members.push((new.tag.clone(), target.json_name.as_str().into()));
                if new.has_fields() { Json::Object(members) } else { target.json_name.as_str().into() }
            }
            (
                _,
                Type::List { item: old, .. } | Type::Set(old),
                Type::List { item: new, .. } | Type::Set(new),
            ) => Json::Array(
                value.parts().iter().map(|item| self.value(item, old, new)).collect::<Result<_, _>>()?,
            ),
            (Value::Open(open), Type::Open(old), Type::Open(new)) if old.is_set == new.is_set => {
                let item = |(key, value)| {
                    let key = self.value(key, &old.key, &new.key)?;
                    let value = self.value(value, &old.value, &new.value)?;
                    Ok(if new.is_set { key } else { Json::object([("key", key), ("value", value)]) })
                };
                Json::Array(open.entries().map(item).collect::<Result<_, String>>()?)
            }
            (_, Type::Set(old), Type::Open(new)) if new.is_set => Json::Array(
                value.parts().iter().map(|key| self.value(key, old, &new.key)).collect::<Result<_, _>>()?,
            ),
            (Value::Open(open), Type::Open(old), Type::Set(new)) if old.is_set => Json::Array(
                open.entries().map(|(key, _)| self.value(key, &old.key, new)).collect::<Result<_, _>>()?,
            ),
            (_, Type::Map { key: old_key, value: old }, Type::Open(new)) if !new.is_set => {
                let mut items = Vec::new();
                for (key, item) in old_key.keys().zip(value.parts()) {
                    let key = self.value(&key, old_key, &new.key)?;
                    items.push(Json::object([("key", key), ("value", self.value(item, old, &new.value)?)]));
                }
                Json::Array(items)
            }
            (Value::Open(open), Type::Open(old), Type::Map { key: new_key, value: new }) if !old.is_set => {
                let mut members = Members::new();
                for (key, item) in open.entries() {
                    members.push((
                        member_name(&self.value(key, &old.key, new_key)?),
                        self.value(item, &old.value, new)?,
                    ));
                }
                let initial = self.value(open.initial(), &old.value, new)?;
                for name in new_key.keys().map(|key| key.to_json_key(new_key)) {
                    if members.iter().all(|(held, _)| *held != name) {
                        members.push((name, initial.clone()));
                    }
                }
                Json::Object(members)
            }
            (_, Type::Map { key: old_key, value: old }, Type::Map { key: new_key, value: new }) => {
                let mut members = Members::new();
                for (key, item) in old_key.keys().zip(value.parts()) {
                    let key = self.value(&key, old_key, new_key)?;
                    members.push((member_name(&key), self.value(item, old, new)?));
                }
                // A key type that has grown takes its new entries from defaults named after the keys.
                for key in new_key.keys() {
                    let name = key.to_json_key(new_key);
                    let default = self.defaults.get(&vsm_core::show::literal(&key, new_key));
                    if let Some(default) = default.filter(|_| members.iter().all(|(held, _)| *held != name)) {
                        members.push((name, default.clone()));
                    }
                }
                Json::Object(members)
            }
            _ => value.to_json(from),
        })
    }
}

fn member_name(key: &Json) -> String {
    key.as_str().map_or_else(|| key.to_string(), str::to_owned)
}

fn parts<'o>(
    owner: Option<&'o str>,
    fields: impl IntoIterator<Item = &'o Field>,
    values: &'o [Value],
) -> Vec<Old<'o>> {
    fields.into_iter().zip(values).map(|(field, value)| Old { owner, field, value }).collect()
}

/// The narrower first.
fn spellings(owner: Option<&str>, name: &str) -> impl Iterator<Item = String> {
    owner.map(|owner| format!("{owner}.{name}")).into_iter().chain([name.to_owned()])
}

fn would_be_lost(name: &str) -> String {
    format!(
        "the new version has no place for `{name}`; pass `--rename {name}=NEW`, or `--drop {name}` to lose it"
    )
}
