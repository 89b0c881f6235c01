//! Turns the solver's numbers into data for each version, and one step for both.

use std::collections::BTreeMap;

use vsm_core::eval::Configuration;
use vsm_core::json::{Reader, Secrets, fields_to_json};
use vsm_core::model::{PropId, StateId};
use vsm_core::script::{HostEntry, Step};
use vsm_core::types::{Field, TextType};
use vsm_core::{Json, Machine, Type, Value};
use vsm_logic::{Assignment, Evaluator};
use vsm_prove::lower::{Cell, Inputs, Symbolic};
use vsm_prove::trace::Decoder;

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
    pub fn scene(&mut self, case: &mut Case, model: &Assignment) -> Option<Scene<'m>> {
        let cells = self.guest.encoding.cells.iter().map(|(cell, value)| {
            (*cell, substituted(&mut self.system.terms, value, &mut case.joint.substitution))
        });
        let cells = cells.collect();
        let mut reading = Reading { decoder: Decoder::new(&self.system), model: model.evaluator() };
        // The first reading learns which formats each text must have.
        self.read(&mut reading, case, &cells);
        reading.decoder.respell();
        self.read(&mut reading, case, &cells)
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
        let from = match edge.source {
            Some(state) => Some(reading.decoder.configuration(&mut reading.model, state)?),
            None => None,
        };
        let caller = match inputs.caller.as_ref().or(other_inputs.caller.as_ref()) {
            Some(caller) => Some(reading.text(caller)?),
            None => None,
        };
        let now = reading.time(&Symbolic::Number(inputs.now?))?;
        let is_rejected = reading.decoder.truth(&mut reading.model, self.environment.is_rejected);
        let mut step = Step {
            instance: None,
            call: transition.json_name.clone(),
            args: reading
                .record(&Symbolic::record(inputs.arguments.clone()), &fields(&transition.parameters))?,
            role: Some(machine[case.role].name.clone()),
            caller,
            now: Some(now).filter(|&now| now != from.as_ref().map_or(0, |from| from.now)),
            confirm: reading.decoder.truth(&mut reading.model, self.environment.agrees)
                || inputs.confirms.len() + other_inputs.confirms.len() == 0,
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

        let mut other = Side { machine: guest, from: None, step: step.clone() };
        match case.other.map(|other| &self.guest.edges[other]) {
            Some(edge) => {
                if let Some(state) = edge.source {
                    other.from = Some(reading.configuration(guest, state, cells)?);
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
        Some(Scene { own: Side { machine, from, step }, other, scope: self.scope })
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
        cells: &BTreeMap<Cell, Symbolic>,
    ) -> Option<Configuration> {
        let values = data(machine, state).map(|(cell, field)| self.stored(machine, cells.get(&cell)?, field));
        let mut variables: Vec<_> = values.collect::<Option<_>>()?;
        let fields = variables.split_off(machine.variables.len());
        let mut props = Vec::new();
        for (index, prop) in machine.props.iter().enumerate() {
            let held = cells.get(&Cell::Prop(PropId::new(index)))?;
            props.push(if self.decoder.truth(&mut self.model, held.truth()) {
                let each = prop.parameters.iter().enumerate();
                let values = each.map(|(at, field)| self.stored(machine, held.part(0).part(at), field));
                Some(values.collect::<Option<Vec<_>>>()?.into())
            } else {
                None
            });
        }
        let (entered, now) = (self.time(cells.get(&Cell::Entered)?)?, self.time(cells.get(&Cell::Clock)?)?);
        Some(Configuration { state, fields, variables, props, entered, now })
    }

    /// `None` if it breaks a format or a `where`.
    fn stored(&mut self, machine: &Machine, value: &Symbolic, field: &Field) -> Option<Value> {
        let json = self.value(value, &field.ty)?.to_json(&field.ty);
        Reader::for_caller(machine).value("", &json, &field.ty).ok()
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
