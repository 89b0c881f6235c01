//! Undoing a clock that once jumped ahead.
//!
//! An instance's time never goes back by itself, since the proofs rest on that. So after a jump its timers and
//! windows would stand still until the real time caught up.

use std::collections::BTreeSet;
use std::sync::Arc;

use vsm_core::time::{format_time, parse_time};
use vsm_core::types::{Field, Unit};
use vsm_core::{Json, Machine, Type, Value};

use crate::engine::commit::Writes;
use crate::engine::journal::{Entry, EntryKind};
use crate::engine::{Admission, Engine, Error, Instance, Outcome, Report};
use crate::wall_clock;

impl Engine {
    /// Puts an instance's clock back to the present, with every time in its data that was read from the clock
    /// while it was ahead. `values` sets further variables or fields. The result must fit the machine's proof.
    pub async fn rewind(
        &self,
        id: &str,
        values: &[(String, Json)],
        admission: impl Fn(Arc<Machine>) -> Admission,
    ) -> Result<Report, Error> {
        loop {
            let (mut instance, present) = (self.load_known(id).await?, wall_clock());
            let (machine, was) = (instance.version.machine.clone(), instance.configuration.now);
            if was <= present {
                let time = format_time(was.into());
                return Err(Error::Impossible(format!(
                    "the clock of `{id}` is not ahead: its last step was at {time}"
                )));
            }
            if let Some(effect) = instance.effects.first() {
                let help = "wait for it, or settle it with `vsm resolve`";
                let name = &effect.name;
                return Err(Error::Impossible(format!("its effect `{name}` is not settled\nhelp: {help}")));
            }
            let readings = self.readings_after(&instance, present).await?;
            let mut rewind = Rewind { readings, present, is_ahead: false };
            let configuration = &mut instance.configuration;
            let variables = machine.variables.iter().map(|it| &it.field).zip(&mut configuration.variables);
            let fields =
                machine[configuration.state].fields.iter().map(|it| &it.field).zip(&mut configuration.fields);
            for (Field { json_name: name, ty, .. }, value) in variables.chain(fields) {
                rewind.value(value, ty);
                if std::mem::take(&mut rewind.is_ahead) && values.iter().all(|(set, _)| set != name) {
                    return Err(Error::Impossible(format!(
                        "`{name}` is {}, which may have been worked out from the wrong time\n\
                         help: say what it should be with `--set {name}=JSON`",
                        value.to_json(ty)
                    )));
                }
            }
            for (prop, held) in machine.props.iter().zip(&mut configuration.props) {
                let Some(items) = held else { continue };
                let mut parts = items.to_vec();
                rewind.record(&prop.parameters, &mut parts);
                *items = parts.into();
            }
            (configuration.now, configuration.entered) = (present, configuration.entered.min(present));
            let mut snapshot = instance.snapshot();
            let kept =
                snapshot.data.members().iter().filter(|(name, _)| values.iter().all(|(set, _)| set != name));
            snapshot.data = Json::object(kept.chain(values).cloned());
            let misfit = |reason| {
                let help = "give its times values of today with `--set NAME=JSON`";
                Error::Impossible(format!("`{id}` cannot be put back: {reason}\nhelp: {help}"))
            };
            instance.configuration = snapshot.read(&machine).map_err(misfit)?;
            admission(machine.clone())(instance.configuration.clone()).await.map_err(misfit)?;
            instance.timers.forget_postponements();
            (instance.fixed_time, instance.revision) = (None, instance.revision + 1);
            let entry = Entry::checkpoint(EntryKind::Migration, &instance)
                .with("rewound_from", format_time(was.into()));
            let change = self.change(instance, entry, Writes::default())?;
            if self.commit(&change).await? {
                return Ok(Report::about(&change.instance, Outcome::STATUS, true));
            }
        }
    }

    /// What `now()` gave in the instance's steps, where that is later than `present`.
    async fn readings_after(&self, instance: &Instance, present: i64) -> Result<BTreeSet<i128>, Error> {
        let (mut readings, mut from) = (BTreeSet::from([instance.configuration.now]), 1);
        loop {
            let page = self.log(&instance.id, from).await?;
            let Some(last) = page.last() else { break };
            from = last.sequence + 1;
            let times = page.iter().filter_map(|line| parse_time(line.json.get("now")?.as_str()?, None).ok());
            readings.extend(times.filter(|time| *time > present));
        }
        Ok(readings.into_iter().map(i128::from).collect())
    }
}

struct Rewind {
    readings: BTreeSet<i128>,
    present: i64,
    /// Set by a time that may have been worked out from a wrong reading.
    is_ahead: bool,
}

impl Rewind {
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
            _ => {}
        }
    }
}
