//! Undoing a clock that once jumped ahead.
//!
//! An instance's time never goes back by itself, since the proofs rest on that. So after a jump its timers and
//! windows would stand still until the real time caught up.

use std::collections::BTreeSet;
use std::sync::Arc;

use vsm_core::tally;
use vsm_core::time::{format_time, parse_time};
use vsm_core::types::{Field, Unit};
use vsm_core::{Json, Machine, Type, Value};

use super::pruning::share_first;
use crate::engine::commit::Writes;
use crate::engine::group::configurations;
use crate::engine::instance::{Snapshot, variables_to_json};
use crate::engine::journal::{Entry, EntryKind};
use crate::engine::{Admission, Engine, Error, Instance, Outcome, Report};
use crate::wall_clock;

impl Engine {
    /// Puts an instance's clock back to the present, with every time in its data that was read from the clock
    /// while it was ahead. `values` sets further variables or fields. The result must fit the machine's proof.
    /// Instances that share data share the clock, and are all put back.
    pub async fn rewind(
        &self,
        id: &str,
        values: &[(String, Json)],
        admission: impl Fn(Arc<Machine>) -> Admission,
    ) -> Result<Report, Error> {
        let shared = self.load_known(id).await?.shared_id().map(str::to_owned);
        let attempt = || async {
            let (instance, present) = (self.load_known(id).await?, wall_clock());
            let (machine, was) = (instance.version.machine.clone(), instance.configuration.now);
            if was <= present {
                let time = format_time(was.into());
                return Err(Error::Impossible(format!(
                    "the clock of `{id}` is not ahead: its last step was at {time}"
                )));
            }
            let readings = self.readings_after(&instance, present).await?;
            let (group, mut rewind) =
                (self.group_of(instance).await?, Rewind { readings, present, is_ahead: false });
            if let Some(effect) = group.instances.iter().flat_map(|it| &it.effects).next() {
                let help = "wait for it, or settle it with `vsm resolve`";
                let name = &effect.name;
                return Err(Error::Impossible(format!("its effect `{name}` is not settled\nhelp: {help}")));
            }
            let mut after = group.instances.clone();
            for (position, instance) in after.iter_mut().enumerate() {
                rewind.instance(instance, values, position == 0)?;
            }
            share_first(&mut after);
            let admitted = (admission(machine).check)(configurations(&after)).await;
            admitted
                .map_err(|(position, reason)| misfit(after.get(position).map_or(id, |it| &it.id), &reason))?;
            let describe = |entry: Entry, _: &Instance| entry.with("rewound_from", format_time(was.into()));
            let change = self.rewrite(&group, after, EntryKind::Migration, describe, Writes::default())?;
            self.commit_or_retry(&change).await?;
            Ok(Report::about(&change.instance, Outcome::STATUS, true))
        };
        self.until_it_wins(shared.as_deref(), attempt).await
    }

    /// What `now()` gave in the steps that share the instance's clock, where that is later than `present`.
    async fn readings_after(&self, instance: &Instance, present: i64) -> Result<BTreeSet<i128>, Error> {
        let (mut readings, mut from) = (BTreeSet::from([instance.configuration.now]), 1);
        loop {
            let page = self.log(instance.shared_id().unwrap_or(&instance.id), from).await?;
            let Some(last) = page.last() else { break };
            from = last.sequence + 1;
            let times = page.iter().filter_map(|line| parse_time(line.json.get("now")?.as_str()?, None).ok());
            readings.extend(times.filter(|time| *time > present));
        }
        Ok(readings.into_iter().map(i128::from).collect())
    }
}

fn misfit(id: &str, reason: &str) -> Error {
    let help = "give its times values of today with `--set NAME=JSON`";
    Error::Impossible(format!("`{id}` cannot be put back: {reason}\nhelp: {help}"))
}

struct Rewind {
    readings: BTreeSet<i128>,
    present: i64,
    /// Set by a time that may have been worked out from a wrong reading.
    is_ahead: bool,
}

impl Rewind {
    /// The instance that the operator `is_named` takes all of `values`, and the shared data with it. Another takes
    /// only those that it needs.
    fn instance(
        &mut self,
        instance: &mut Instance,
        values: &[(String, Json)],
        is_named: bool,
    ) -> Result<(), Error> {
        let machine = instance.version.machine.clone();
        if !is_named {
            instance.configuration = instance.own_configuration();
        }
        let (configuration, mut set) =
            (&mut instance.configuration, if is_named { values.to_vec() } else { Vec::new() });
        let variables = machine.variables.iter().map(|it| &it.field).zip(&mut configuration.variables);
        let fields =
            machine[configuration.state].fields.iter().map(|it| &it.field).zip(&mut configuration.fields);
        for (Field { json_name: name, ty, .. }, value) in variables.chain(fields) {
            self.value(value, ty);
            match (std::mem::take(&mut self.is_ahead), values.iter().find(|(set, _)| set == name)) {
                (true, None) => {
                    return Err(Error::Impossible(format!(
                        "`{name}` is {}, which may have been worked out from the wrong time\n\
                         help: say what it should be with `--set {name}=JSON`",
                        value.to_json(ty)
                    )));
                }
                (true, Some(given)) if !is_named => set.push(given.clone()),
                _ => {}
            }
        }
        for (prop, held) in machine.props.iter().zip(&mut configuration.props) {
            let Some(items) = held else { continue };
            let mut parts = items.to_vec();
            self.record(&prop.parameters, &mut parts);
            *items = parts.into();
        }
        configuration.entered = configuration.entered.min(self.present);
        let mut snapshot = Snapshot { now: self.present, ..Snapshot::whole(instance) };
        let shared = variables_to_json(&machine, &instance.configuration, |variable| variable.is_shared);
        let kept = snapshot
            .data
            .members()
            .iter()
            .chain(&shared)
            .filter(|(name, _)| set.iter().all(|(set, _)| set != name));
        snapshot.data = Json::object(kept.chain(&set).cloned());
        instance.configuration = snapshot.read(&machine).map_err(|reason| misfit(&instance.id, &reason))?;
        instance.timers.forget_postponements();
        instance.stepped_at = instance.stepped_at.min(self.present);
        (instance.fixed_time, instance.revision) = (None, instance.revision + 1);
        Ok(())
    }

    fn record<'f>(&mut self, fields: impl IntoIterator<Item = &'f Field>, values: &mut [Value]) {
        fields.into_iter().zip(values).for_each(|(field, value)| self.value(value, &field.ty));
    }

    fn value(&mut self, value: &mut Value, ty: &Type) {
        match (value, ty.base()) {
            (Value::Number(time), Type::Number(number)) if number.unit == Unit::Time => {
                if self.readings.contains(time) {
                    *time = self.present.into();
                } else if self.readings.first().is_some_and(|first| *time > *first) {
                    self.is_ahead = true;
                }
            }
            (Value::Option(Some(held)), Type::Option(item)) => self.value(Arc::make_mut(held), item),
            (Value::Variant(position, items), Type::Enum(declared)) => {
                let fields = declared.variants.get(*position).into_iter().flat_map(|variant| &variant.fields);
                items.edit(|parts| self.record(fields, parts));
            }
            (Value::Items(items), Type::Struct(declared)) => {
                items.edit(|parts| self.record(&declared.fields, parts))
            }
            (Value::Items(items), Type::List { item, .. } | Type::Map { value: item, .. }) => {
                items.edit(|parts| parts.iter_mut().for_each(|part| self.value(part, item)));
            }
            (value, Type::Tally(_)) => {
                let latest = i128::from(self.present);
                *value = tally::of(tally::additions(value).map(|(time, amount)| (time.min(latest), amount)));
            }
            // The totals are added up again when the result is read.
            (Value::Open(open), Type::Open(ty)) => {
                let entries: Vec<_> =
                    open.entries().map(|(key, value)| (key.clone(), value.clone())).collect();
                for (key, mut value) in entries {
                    self.value(&mut value, &ty.value);
                    Arc::make_mut(open).load(key, value);
                }
            }
            _ => {}
        }
    }
}
