//! A trace as a table of steps and what each changed.

use std::collections::{BTreeMap, BTreeSet};

use unicode_width::UnicodeWidthStr;
use vsm_core::eval::{Configuration, EffectOutcome, Outcome, host_answer};
use vsm_core::model::RoleId;
use vsm_core::open::OpenValue;
use vsm_core::time::format_time;
use vsm_core::types::{Field, OpenType};
use vsm_core::{Machine, Type, Value, show};

use super::{Sequel, Trace, TraceStep};

/// A longer trace shows only this many steps from each end.
const STEPS_AT_EACH_END: usize = 30;
const MAX_CELL_CHARACTERS: usize = 72;

/// Each cell may have several lines.
type Row = [Vec<String>; 4];

impl Trace {
    /// Every line begins with `indent` and ends with a newline.
    pub fn table(&self, machine: &Machine, indent: &str) -> String {
        let line = |text: &str| vec![text.to_owned()];
        let mut rows: Vec<Row> = vec![["step", "call", "state", "changes"].map(line)];
        if let Some(from) = &self.from {
            rows.push([
                Vec::new(),
                line("(suppose)"),
                line(&machine[from.state].name),
                changes(machine, None, from, false),
            ]);
        }
        let left_out = STEPS_AT_EACH_END..self.steps.len().saturating_sub(STEPS_AT_EACH_END);
        for (index, step) in self.steps.iter().enumerate() {
            let after = match &step.outcome {
                Outcome::Ok(commit) => Some(&commit.configuration),
                Outcome::Fault(fault) => fault.attempted.as_ref(),
                Outcome::Refused(_) => None,
            };
            if self.sequel == Some(Sequel::Loop(index)) {
                rows.push([Vec::new(), line("(the loop begins)"), Vec::new(), Vec::new()]);
            }
            if !left_out.contains(&index) {
                let state = after.map(|after| line(&machine[after.state].name)).unwrap_or_default();
                let changed = match (after, &step.outcome) {
                    (Some(after), _) => changes(machine, step.before.as_ref(), after, step.call.is_start()),
                    (None, Outcome::Refused(refusal)) => {
                        line(&format!("(refused: {})", show::visible(&refusal.message)))
                    }
                    (None, _) => Vec::new(),
                };
                rows.push([line(&(index + 1).to_string()), call(machine, step), state, changed]);
            } else if index == left_out.start {
                rows.push([
                    line("…"),
                    line(&format!("({} more steps)", left_out.len())),
                    Vec::new(),
                    Vec::new(),
                ]);
            }
        }
        if let Some(Sequel::Loop(from)) = self.sequel {
            rows.push([
                Vec::new(),
                line(&format!("(and again from step {})", from + 1)),
                Vec::new(),
                Vec::new(),
            ]);
        }
        lay_out(rows, indent)
    }
}

fn call(machine: &Machine, TraceStep { step, call, answers, .. }: &TraceStep) -> Vec<String> {
    let transition = &machine[call.transition];
    let mut head =
        step.instance.iter().map(|name| format!("{name}: ")).collect::<String>() + &transition.name;
    if !call.arguments.is_empty() {
        head += &arguments(transition.parameters.iter().map(|parameter| &parameter.field), &call.arguments);
    }
    if call.role != RoleId::AGENT && transition.after.is_none() {
        head += &format!(" by {}", machine[call.role].name);
    }
    let mut notes: Vec<String> =
        step.now.map(|now| format!("at {}", format_time(now.into()))).into_iter().collect();
    notes.extend(step.caller.as_ref().map(|caller| format!("caller() is \"{}\"", show::visible(caller))));
    for ((id, asked), answer) in &answers.queries {
        let query = &machine[*id];
        let question = format!("{}{}", query.name, arguments(&query.parameters, asked));
        notes.extend(host_answer(machine, *id, answer).map(|answer| match answer {
            Ok(value) => format!("{question} is {}", show::literal(value, &query.result)),
            Err(error) => format!("{question} fails with \"{}\"", show::visible(error)),
        }));
    }
    if let Some((entry, outcome)) = step.host.last().zip(answers.effect.as_ref()) {
        notes.push(match (outcome, &entry.answer) {
            (EffectOutcome::Done(Some(_)), Ok(answer)) => format!("{} gives {answer}", entry.name),
            (EffectOutcome::Done(_), _) => format!("{} succeeds", entry.name),
            (EffectOutcome::Rejected(_), _) => format!("{} is rejected", entry.name),
        });
    }
    std::iter::once(head).chain(notes.into_iter().map(|note| format!("  {note}"))).collect()
}

fn arguments<'f>(fields: impl IntoIterator<Item = &'f Field>, values: &[Value]) -> String {
    let each = fields
        .into_iter()
        .zip(values)
        .map(|(field, value)| format!("{}: {}", field.name, show::literal(value, &field.ty)));
    format!("({})", each.collect::<Vec<_>>().join(", "))
}

fn changes(
    machine: &Machine,
    before: Option<&Configuration>,
    after: &Configuration,
    is_start: bool,
) -> Vec<String> {
    let is_kept =
        |name: &str| !is_start || machine.variables.iter().any(|it| it.is_shared && it.field.name == name);
    let old = before
        .into_iter()
        .flat_map(|before| data(machine, before))
        .map(|(field, value)| (&*field.name, value));
    let old: BTreeMap<&str, &Value> = old.filter(|(name, _)| is_kept(name)).collect();
    let before = before.filter(|_| !is_start);
    let mut lines = Vec::new();
    for (field, value) in data(machine, after) {
        differences(&field.name, old.get(&*field.name).copied(), value, &field.ty, &mut lines);
    }
    for (index, (prop, held)) in machine.props.iter().zip(&after.props).enumerate() {
        if before.and_then(|before| before.props[index].as_ref()) != held.as_ref() {
            lines.push(match held.as_deref() {
                None => format!("revoke {}", prop.name),
                Some([]) => format!("establish {}", prop.name),
                Some(values) => format!("establish {}{}", prop.name, arguments(&prop.parameters, values)),
            });
        }
    }
    lines
}

fn data<'d>(
    machine: &'d Machine,
    configuration: &'d Configuration,
) -> impl Iterator<Item = (&'d Field, &'d Value)> {
    let variables = machine.variables.iter().map(|variable| &variable.field).zip(&configuration.variables);
    variables.chain(
        machine[configuration.state].fields.iter().map(|shared| &shared.field).zip(&configuration.fields),
    )
}

/// Of a map or struct, only the parts that changed.
fn differences(name: &str, old: Option<&Value>, new: &Value, ty: &Type, lines: &mut Vec<String>) {
    let parts: Vec<(String, &Type)> = match ty.base() {
        _ if old == Some(new) => return,
        Type::Open(ty) => return entry_differences(name, old.and_then(Value::as_open), new, ty, lines),
        Type::Map { key, value } if old.is_some() => {
            key.keys().map(|own| (format!("{name}[{}]", show::literal(&own, key)), &**value)).collect()
        }
        Type::Struct(declared) if old.is_some() => {
            declared.fields.iter().map(|field| (format!("{name}.{}", field.name), &field.ty)).collect()
        }
        _ => return lines.push(format!("{name} = {}", show::literal(new, ty))),
    };
    for (index, ((name, ty), part)) in parts.into_iter().zip(new.parts()).enumerate() {
        differences(&name, old.and_then(|old| old.parts().get(index)), part, ty, lines);
    }
}

fn entry_differences(
    name: &str,
    old: Option<&OpenValue>,
    new: &Value,
    ty: &OpenType,
    lines: &mut Vec<String>,
) {
    let Some(new) = new.as_open() else { return };
    let keys: BTreeSet<&Value> =
        old.into_iter().chain([new]).flat_map(OpenValue::entries).map(|it| it.0).collect();
    for key in keys {
        let [before, after] =
            [old, Some(new)].map(|open| open.and_then(|it| it.get(key)).unwrap_or(new.initial()));
        let key = show::literal(key, &ty.key);
        if !ty.is_set {
            differences(&format!("{name}[{key}]"), Some(before), after, &ty.value, lines);
        } else if before != after {
            lines.push(format!("{name}.{}({key})", if after == new.initial() { "remove" } else { "insert" }));
        }
    }
}

fn lay_out(mut rows: Vec<Row>, indent: &str) -> String {
    for line in rows.iter_mut().flatten().flatten() {
        if let Some((end, _)) = line.char_indices().nth(MAX_CELL_CHARACTERS) {
            line.replace_range(end.., "…");
        }
    }
    let width =
        |column: usize| rows.iter().flat_map(|row| &row[column]).map(|line| line.width()).max().unwrap_or(0);
    let widths = [0, 1, 2, 3].map(width);
    let mut table = String::new();
    for row in &rows {
        for index in 0..row.iter().map(Vec::len).max().unwrap_or(0) {
            let cells = row.iter().zip(widths).map(|(cell, width)| {
                let line = cell.get(index).map_or("", String::as_str);
                format!("{line}{}", " ".repeat(width - line.width() + 2))
            });
            table += &format!("{indent}{}\n", cells.collect::<String>().trim_end());
        }
    }
    table
}
