//! Turns the solver's numbers into data for each version, and one step for both.

use std::collections::BTreeMap;
use std::sync::Arc;

use vsm_core::eval::{self, Configuration};
use vsm_core::json::{Reader, Secrets, fields_to_json};
use vsm_core::model::{PropId, StateId, VariableId};
use vsm_core::script::{HostEntry, Step};
use vsm_core::types::{Field, TextType};
use vsm_core::{Json, Machine, Type, Value, tally};
use vsm_logic::{Assignment, Evaluator};
use vsm_prove::lower::{Cell, Encoding, Inputs, MAX_ADDITIONS, Symbolic};
use vsm_prove::system::Move;
use vsm_prove::trace::{Decoder, Trace};

use super::binding::substituted;
use super::cells::data;
use super::comparison::{Case, Comparison};
use super::joint::{Scope, fields};
use super::replay::{Scene, Side};

struct Reading<'r> {
    decoder: Decoder<'r>,
    model: Evaluator<'r>,
}

impl<'m> Comparison<'m> {
    /// `path` leads up to the step, unless it is empty.
    pub fn scene(&mut self, case: &mut Case, model: &Assignment, path: &[Move]) -> Option<Scene<'m>> {
        let cells = self.guest.encoding.cells.iter().map(|(cell, value)| {
            (*cell, substituted(&mut self.system.terms, value, &mut case.joint.substitution))
        });
        let cells = cells.collect();
        let mut reading = Reading { decoder: Decoder::new(&self.system), model: model.evaluator() };
        // The first reading learns which formats each text must have.
        self.read(&mut reading, case, &cells);
        reading.decoder.respell();
        let run = match path {
            [] => None,
            _ => Some(Trace::of_path_with(&self.system, path, &mut reading.decoder)?),
        };
        Some(Scene { run, ..self.read(&mut reading, case, &cells)? })
    }

    fn read(
        &self,
        reading: &mut Reading<'_>,
        case: &Case,
        cells: &BTreeMap<Cell, Symbolic>,
    ) -> Option<Scene<'m>> {
        let (machine, guest, edge) = (self.system.machine, self.guest.machine, &self.system.edges[case.edge]);
        let (inputs, other_inputs) = (&edge.inputs, &case.joint.other_inputs);
        let transition = &machine[edge.transition];
        for application in inputs.applications.iter().chain(&other_inputs.applications) {
            reading.decoder.heed(&mut reading.model, application);
        }
        let encoding = &self.system.encoding;
        let from = match edge.source {
            Some(state) => Some(reading.configuration(machine, state, encoding, &encoding.cells)?),
            None => None,
        };
        let caller = match inputs.caller.as_ref().or(other_inputs.caller.as_ref()) {
            Some(caller) => Some(reading.text(caller)?),
            None => None,
        };
        let now = reading.time(&Symbolic::Number(inputs.now?))?;
        let is_rejected = reading.decoder.truth(&mut reading.model, self.environment.is_rejected);
        let is_asked = |role: Option<&String>| {
            inputs.confirms.iter().chain(&other_inputs.confirms).any(|shown| shown.role.as_ref() == role)
        };
        let confirm = reading.decoder.truth(&mut reading.model, self.environment.agrees) || !is_asked(None);
        let mut approved_by = Vec::new();
        for (role, &approves) in self.environment.approvals.iter().filter(|(role, _)| is_asked(Some(role))) {
            if reading.decoder.truth(&mut reading.model, approves) != confirm {
                approved_by.push((role.clone(), (!confirm).then(|| format!("another {role}"))));
            }
        }
        let mut step = Step {
            instance: None,
            call: transition.json_name.clone(),
            args: reading
                .record(&Symbolic::record(inputs.arguments.clone()), &fields(&transition.parameters))?,
            role: Some(machine[case.role].name.clone()),
            caller,
            now: Some(now).filter(|&now| now != from.as_ref().map_or(0, |from| from.now)),
            confirm,
            approved_by,
            host: reading.host(machine, inputs, is_rejected)?,
        };
        for entry in reading.host(guest, other_inputs, is_rejected).unwrap_or_default() {
            match step.host.iter_mut().find(|known| known.name == entry.name && known.args == entry.args) {
                Some(HostEntry { answer: Ok(known), .. }) => {
                    entry.answer.iter().for_each(|more| complete(known, more))
                }
                Some(_) => {}
                None => step.host.push(entry),
            }
        }

        let mut other = Side { machine: guest, from: None, store: None, step: step.clone() };
        match case.other.map(|other| &self.guest.edges[other]) {
            Some(edge) => {
                if let Some(state) = edge.source {
                    other.from = Some(reading.configuration(guest, state, &self.guest.encoding, cells)?);
                }
                if self.scope == Scope::Claim {
                    let arguments = Symbolic::record(other_inputs.arguments.clone());
                    other.step.args =
                        reading.record(&arguments, &fields(&guest[edge.transition].parameters))?;
                }
            }
            // The call is refused before any data is read.
            None => {
                let state = edge.source.and_then(|state| guest.state_named(&machine[state].name));
                let (fields, variables, props) = Default::default();
                other.from =
                    state.map(|state| Configuration { state, fields, variables, props, entered: 0, now: 0 });
            }
        }
        Some(Scene { own: Side { machine, from, store: None, step }, other, scope: self.scope, run: None })
    }
}

impl Reading<'_> {
    fn value(&mut self, value: &Symbolic, ty: &Type) -> Option<Value> {
        self.decoder.value(&mut self.model, value, ty)
    }

    fn record(&mut self, record: &Symbolic, fields: &[Field]) -> Option<Json> {
        let values = self.decoder.record(&mut self.model, record, fields)?;
        Some(fields_to_json(fields, &values, Secrets::Expose))
    }

    fn text(&mut self, text: &Symbolic) -> Option<String> {
        match self.value(text, &Type::Text(TextType::ANY))? {
            Value::Text(text) => Some(text.to_string()),
            _ => None,
        }
    }

    fn time(&mut self, time: &Symbolic) -> Option<i64> {
        let Symbolic::Number(term) = time else { return None };
        self.decoder.number(&mut self.model, *term)?.try_into().ok()
    }

    /// An effect's entry answers any arguments, so that it serves both versions.
    fn host(&mut self, machine: &Machine, inputs: &Inputs, is_rejected: bool) -> Option<Vec<HostEntry>> {
        let mut entries: Vec<HostEntry> = Vec::new();
        for asked in &inputs.queries {
            if self.decoder.truth(&mut self.model, asked.is_asked) {
                let query = &machine[asked.query];
                let args = self.record(&asked.arguments, &query.parameters)?;
                let answer = self.value(&asked.answer, &query.result)?;
                if let Some(entry) = HostEntry::of_query(machine, asked.query, args, &answer)
                    && entries.iter().all(|known| known.name != entry.name || known.args != entry.args)
                {
                    entries.push(entry);
                }
            }
        }
        if let Some(ran) = inputs.effects.iter().find(|ran| self.decoder.truth(&mut self.model, ran.is_run)) {
            let effect = &machine[ran.effect];
            let answer = match &effect.result {
                _ if is_rejected => Err(self.text(&ran.error).unwrap_or_default()),
                Some(ty) => Ok(self.value(&ran.result, ty)?.to_json(ty)),
                None => Ok(Json::Null),
            };
            entries.push(HostEntry { name: effect.name.clone(), args: None, answer });
        }
        Some(entries)
    }

    fn configuration(
        &mut self,
        machine: &Machine,
        state: StateId,
        encoding: &Encoding,
        cells: &BTreeMap<Cell, Symbolic>,
    ) -> Option<Configuration> {
        let values = data(machine, state).map(|(cell, field)| match cell {
            Cell::Variable(id) if field.ty.as_open().is_some() => {
                let keys = cells.get(&Cell::Keys(*encoding.key_type_of.get(&id)?))?;
                self.collection(machine, id, keys, cells.get(&cell)?)
            }
            _ => self.stored(machine, cells.get(&cell)?, &field.ty),
        });
        let mut variables: Vec<_> = values.collect::<Option<_>>()?;
        let fields = variables.split_off(machine.variables.len());
        let mut props = Vec::new();
        for (index, prop) in machine.props.iter().enumerate() {
            let held = cells.get(&Cell::Prop(PropId::new(index)))?;
            props.push(if self.decoder.truth(&mut self.model, held.truth()) {
                let each = prop.parameters.iter().enumerate();
                let values = each.map(|(at, field)| self.stored(machine, held.part(0).part(at), &field.ty));
                Some(values.collect::<Option<Vec<_>>>()?.into())
            } else {
                None
            });
        }
        let (entered, now) = (self.time(cells.get(&Cell::Entered)?)?, self.time(cells.get(&Cell::Clock)?)?);
        Some(Configuration { state, fields, variables, props, entered, now })
    }

    /// In a sample, the keys without slots have the initial value. If a key has slots twice, the first counts.
    fn collection(
        &mut self,
        machine: &Machine,
        id: VariableId,
        keys: &Symbolic,
        values: &Symbolic,
    ) -> Option<Value> {
        let (field, Symbolic::Record(keys)) = (&machine[id].field, keys) else { return None };
        let (ty, mut open) = (field.ty.as_open()?, field.default.as_ref()?.as_open()?.clone());
        for (at, key) in keys.iter().enumerate().rev() {
            let value = self.stored(machine, values.part(at), &ty.value)?;
            if value != *open.initial() {
                eval::put(machine, id, &mut open, self.stored(machine, key, &ty.key)?, value)?;
            }
        }
        Some(Value::Open(Arc::new(open)))
    }

    /// Each batch becomes additions at its time, which are as equal as they can be.
    fn tally(&mut self, batches: &[Symbolic]) -> Option<Value> {
        let mut additions = Vec::new();
        for batch in batches {
            let [sum, count, time] = [0, 1, 2].map(|part| match batch.part(part) {
                Symbolic::Number(term) => self.decoder.number(&mut self.model, *term),
                _ => None,
            });
            let (sum, count, time) = (sum?, count.filter(|&count| count <= MAX_ADDITIONS)?, time?);
            additions.extend((0..count).map(|index| (time, (sum + index).div_euclid(count))));
        }
        additions.sort_unstable();
        Some(tally::of(additions))
    }

    /// `None` if it breaks a format or a `where`.
    fn stored(&mut self, machine: &Machine, value: &Symbolic, ty: &Type) -> Option<Value> {
        let value = match (value, ty.base()) {
            (Symbolic::Record(batches), Type::Tally(_)) => self.tally(batches)?,
            (Symbolic::Record(items), Type::Map { value: item, .. }) if item.tally().is_some() => {
                Value::Items(
                    items.iter().map(|each| self.stored(machine, each, item)).collect::<Option<_>>()?,
                )
            }
            _ => self.value(value, ty)?,
        };
        Reader::for_caller(machine).value("", &value.to_json(ty), ty).ok()
    }
}

/// Adds to a host's answer the fields that only the other version reads.
fn complete(known: &mut Json, more: &Json) {
    match (known, more) {
        (Json::Object(members), Json::Object(others)) => {
            for (name, value) in others {
                match members.iter_mut().find(|(known, _)| known == name) {
                    Some((_, known)) => complete(known, value),
                    None => members.push((name.clone(), value.clone())),
                }
            }
        }
        (Json::Array(items), Json::Array(others)) => {
            items.iter_mut().zip(others).for_each(|(known, more)| complete(known, more));
        }
        _ => {}
    }
}
