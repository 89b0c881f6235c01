//! What stands between a machine and `proved`, as plain text for a compiler's error or a library's.

use vsm_core::Machine;
use vsm_core::eval::Breach;
use vsm_core::model::PropertyId;
use vsm_core::show::visible;

use crate::trace::{Sequel, Trace};
use crate::{Finding, Report};

const INDENT: &str = "  ";

impl Report<'_> {
    /// Each property that is not proved, with its line and any run that breaks it.
    pub fn objections(&self) -> String {
        let machine = self.machine;
        let mut text = format!("the machine `{}` is {}\n", machine.name, self.verdict().as_str());
        for each in &self.properties {
            let property = &machine[each.property];
            let subject = format!("{} `{}`", property.kind.as_str(), property.name);
            let (headline, span, run) = match &each.finding {
                Finding::Broken { trace, .. } => {
                    let breach = trace.fault().and_then(|fault| fault.breach_of(each.property));
                    let values = trace.conclusion(machine, each.property).unwrap_or_default();
                    let run = format!("\n{}\n{values}", trace.table(machine, INDENT));
                    (format!("a run breaks {subject}"), breach.map_or(property.span, |it| it.span), run)
                }
                Finding::Unreachable(_) => (format!("no run meets {subject}"), property.span, String::new()),
                Finding::Unknown(_) => {
                    (format!("{subject} is neither proved nor refuted"), property.span, String::new())
                }
                Finding::Holds(_) | Finding::Reached(_) => continue,
            };
            let (place, file) = (machine.sources.position(span), machine.sources.file(span));
            let line = file.and_then(|file| file.text.lines().nth(place.line - 1)).map(str::trim);
            let line =
                line.map_or_else(|| machine.sources.quote(span), |line| visible(&line.replace('\t', " ")));
            text += &format!(
                "\n{headline}\n{INDENT}{}:{}: {line}\n{run}",
                file.map_or("", |file| &file.path),
                place.line
            );
        }
        text
    }
}

impl Trace {
    /// How it breaks a property, if it does.
    pub fn conclusion(&self, machine: &Machine, property: PropertyId) -> Option<String> {
        let Some(sequel) = self.sequel else { return Some(self.explain(self.fault()?.breach_of(property)?)) };
        let (condition, last) = (machine.sources.quote(machine[property].span), self.steps.len());
        Some(match sequel {
            Sequel::Rest => format!(
                "{INDENT}After step {last} nothing is due and nobody has to act, so `{condition}` may never hold.\n"
            ),
            Sequel::Loop(from) => format!(
                "{INDENT}The run can go round from step {} for ever, and `{condition}` never holds.\n",
                from + 1
            ),
            Sequel::NoWay => format!("{INDENT}After step {last} no run can make `{condition}` true.\n"),
        })
    }

    /// The clause that its last step broke, with its values.
    pub fn explain(&self, breach: &Breach) -> String {
        let values: String = breach
            .values
            .iter()
            .map(|(text, value)| format!("{INDENT}{INDENT}{text} is {value}\n"))
            .collect();
        let ending = if values.is_empty() { "." } else { ":" };
        format!("{INDENT}In step {}, {}{ending}\n{values}", self.steps.len(), breach.what)
    }
}
